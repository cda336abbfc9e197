# Records distributional.json: pscl, betareg and glmmTMB on simulated data that is skewed, sparse and badly scaled.
suppressMessages({library(pscl); library(betareg); library(glmmTMB); library(sandwich); library(emmeans); library(marginaleffects)})
set.seed(5)
n <- 300
d <- data.frame(
  x = round(rnorm(n), 3), income = round(rlnorm(n, 10, 1)), year = sample(2001:2020, n, TRUE),
  g = sample(c("a", "b", "c"), n, TRUE, c(0.6, 0.3, 0.1)), t = round(rlnorm(n), 2) + 0.05, w = sample(1:3, n, TRUE),
  site = sample(25, n, TRUE), trials = sample(c(1, 2, 10, 5000), n, TRUE)
)
eta <- with(d, 0.5 * x + 0.04 * (year - 2010) + 0.6 * (g == "b"))
kept <- runif(n) > with(d, plogis(-0.5 + 0.8 * x - (g == "b")))
d$small <- rnbinom(n, 2, mu = d$t * exp(0.5 + eta)) * kept
d$large <- rnbinom(n, 5, mu = exp(8 + eta + 4e-6 * d$income)) * kept
phi <- exp(2 + 0.5 * d$x)
d$share <- signif(rbeta(n, phi * plogis(eta - 1), phi * plogis(1 - eta)), 8)
d$rare <- signif(rbeta(n, 3 * exp(eta), 1e5), 8)
d$k <- rbinom(n, d$trials, d$share)
d$gappy <- replace(d$x, seq(3, n, 7), NA)
new <- head(d, 4)

# R's optimisers need columns of about unit size, so they get these, and their estimates are scaled back.
scaled <- transform(d, income = income / 1e4, year = (year - 2010) / 10)
unscaling <- function(names) {
  back <- diag(ifelse(grepl("income", names), 1e-4, ifelse(grepl("year", names), 0.1, 1)), length(names))
  for (at in grep("year", names)) back[names == sub("year", "(Intercept)", names[at], fixed = TRUE), at] <- -201
  back
}
errors <- function(v, back) unname(sqrt(diag(back %*% v %*% t(back))))
recorded <- function(kind, formula, options, b, v, model, more) {
  back <- unscaling(names(b))
  c(list(kind = kind, formula = formula, options = options, names = names(b), params = drop(back %*% b),
         bse = errors(v, back), llf = as.numeric(logLik(model)), aic = AIC(model)), more(back))
}
predicted <- function(model, types) sapply(types, function(type) unname(predict(model, head(scaled, 4), type = type)), simplify = FALSE)

counts <- function(kind, formula, dist, weighted = FALSE) {
  scaled$own <- if (weighted) scaled$w else 1
  fit <- list(zero_inflated = zeroinfl, hurdle = hurdle)[[kind]]
  m <- first <- fit(as.formula(formula), scaled, weights = own, dist = dist, reltol = 1e-15, maxit = 1e4)
  if (weighted && kind == "zero_inflated" && dist == "negbin") {
    # With weights, pscl stops short of this model's maximum. It reaches it on the rows repeated.
    m <- fit(as.formula(formula), scaled[rep(1:n, d$w), ], dist = dist, reltol = 1e-15, maxit = 1e4)
    stopifnot(m$loglik > first$loglik + 0.5)
  }
  options <- c(list(family = dist), if (weighted) list(weights = "w"))
  recorded(kind, formula, options, coef(m), vcov(m), m, function(back) c(
    list(predicted = predicted(m, c("response", "count", "zero"))),
    if (identical(m, first)) list(pearson = unname(head(residuals(m, "pearson"), 4))),
    if (dist == "negbin") list(theta = unname(m$theta), log_theta_se = unname(m$SE.logtheta)),
    if (dist == "poisson" && !grepl("gappy", formula)) list(HC0 = errors(sandwich(m), back), clustered = errors(vcovCL(m, d$site), back))
  ))
}
shares <- function(formula, link = "logit", weighted = FALSE) {
  scaled$own <- if (weighted) scaled$w else 1
  m <- betareg(as.formula(formula), scaled, weights = own, link = link, link.phi = "log")
  recorded("beta", formula, c(list(link = link), if (weighted) list(weights = "w")), coef(m), vcov(m), m, function(back) list(
    predicted = predicted(m, c("response", "link", "precision")), pearson = unname(head(residuals(m, "pearson"), 4)),
    HC0 = errors(sandwich(m), back), pseudo_r_squared = m$pseudo.r.squared
  ))
}
successes <- function(mean, precision, link = "logit", weighted = FALSE) {
  scaled$own <- if (weighted) scaled$w else 1
  first <- paste("cbind(k, trials - k) ~", mean)
  tight <- glmmTMBControl(optCtrl = list(rel.tol = 1e-14, iter.max = 1e3, eval.max = 1e3))
  m <- suppressWarnings(glmmTMB(as.formula(first), scaled, betabinomial(link), dispformula = reformulate(precision), control = tight))
  b <- c(fixef(m)$cond, setNames(fixef(m)$disp, paste0("(phi)_", names(fixef(m)$disp))))
  recorded("beta_binomial", paste(first, "|", precision), list(link = link), b, vcov(m, full = TRUE), m, function(back) list(
    predicted = predicted(m, c("response", "link"))
  ))
}

fits <- list()
for (kind in c("zero_inflated", "hurdle")) {
  for (dist in c("poisson", "negbin")) {
    fits <- c(fits, list(
      counts(kind, "small ~ x + year + offset(log(t)) | g + x", dist),
      counts(kind, "small ~ g + offset(log(t)) | x + offset(-log(t) / 4)", dist, weighted = TRUE),
      counts(kind, "small ~ 0 + g + x | 0 + x", dist),
      counts(kind, "small ~ gappy + g + log(t)", dist)
    ))
  }
  fits <- c(fits, list(counts(kind, "large ~ income + year + g * x | x + income", "negbin")))
}
fits <- c(fits, lapply(c("logit", "probit", "cloglog", "cauchit", "loglog"), shares, formula = "share ~ x + year + g | x + income"), list(
  shares("share ~ x + offset(x / 4) | 0 + g + gappy", weighted = TRUE), shares("rare ~ x + year + g | 1"), shares("rare ~ x | g", "log"),
  successes("x + year + g", "x + income"), successes("x + offset(x / 4)", "g", "cloglog"), successes("0 + g + gappy", "1", "probit")
))

columns <- function(table, ...) unname(as.list(as.data.frame(table)[c(...)]))
zip <- zeroinfl(small ~ x + g | x + g, d, reltol = 1e-15)
hurdled <- hurdle(small ~ x + g | x, d, reltol = 1e-15)
beta <- betareg(share ~ x + g | x, d)
both <- glmmTMB(cbind(k, trials - k) ~ x + g, d, betabinomial)
effects <- function(m) list(
  slope = columns(avg_slopes(m, variables = "x"), "estimate", "std.error"),
  comparisons = columns(avg_comparisons(m, variables = "g"), "estimate", "std.error")
)
means <- function(m, ...) columns(summary(emmeans(m, "g", ...)), 2, 3)
after <- list(
  zero_inflated = c(effects(zip), list(means = means(zip))),
  hurdle = c(effects(hurdled), list(means = means(hurdled))),
  beta = c(effects(beta), list(means = means(beta), link_means = means(beta, mode = "link"))),
  beta_binomial = list(
    means = means(both, type = "response"), link_means = means(both),
    profile = unname(confint(both, parm = 1:4, method = "uniroot")[, 1:2])
  )
)
jsonlite::write_json(list(data = as.list(d), fits = fits, after = after), "distributional.json", digits = NA, auto_unbox = TRUE, na = "null")
