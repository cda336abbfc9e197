# Records mgcv's fits by REML, converged far past its default, on simulated data.
#
#     Rscript tests/reference/smooths.R
library(mgcv)
set.seed(2)
rows <- 200
data <- data.frame(
  x = round(runif(rows), 3), z = round(rlnorm(rows), 3), u = round(rnorm(rows), 3), hour = round(runif(rows, 0, 24), 2),
  g = sample(letters[1:3], rows, TRUE), site = sample(sprintf("s%02d", 1:12), rows, TRUE),
  w = sample(1:4, rows, TRUE) / 2, t = round(runif(rows, 0.5, 2), 2), n = sample(1:8, rows, TRUE),
  time = 1.7e9 + sample(3e7, rows), stringsAsFactors = TRUE
)
eta <- with(data, sin(5 * x) + 0.3 * log(z) + 0.3 * cos(hour * pi / 12) + 0.4 * u * x + rnorm(12, 0, 0.3)[site])
data <- transform(data,
  y = round(eta + rnorm(rows, 0, 0.6), 3), hit = rbinom(rows, 1, plogis(eta)), k = rbinom(rows, n, plogis(eta)),
  count = rpois(rows, t * exp(eta)), spread = rnbinom(rows, 2, mu = exp(eta + 1)), large = rpois(rows, 25 + 8 * eta),
  amount = signif(exp(eta) * rgamma(rows, 3, 3), 4), gappy = ifelse(runif(rows) < 0.1, NA, x),
  claims = signif(rgamma(rows, 2 * rpois(rows, exp(eta / 2)), scale = exp(eta / 2) / 2), 4)
)
# The first rows lie beyond the data.
new <- transform(data[1:5, ], x = c(-0.3, 1.2, x[3:5]), z = c(z[1], 40, z[3:5]), hour = c(30, hour[2:5]), gappy = 0.2 * 1:5)
# More distinct values than a thin plate takes. The tests compute the same.
many <- with(list(i = 1:2300), data.frame(x = (i * 0.7548777) %% 1, u = (i * 0.5698403) %% 1, noise = (i^2 * 0.618034) %% 1))
many$y <- with(many, sin(5 * x) * (1 + u) + 3 * noise)

tight <- gam.control(epsilon = 1e-12, newton = list(conv.tol = 1e-11))
fit <- function(formula, family = "gaussian", weights = NULL, knots = NULL, on = data) {
  on$prior <- if (is.null(weights)) 1 else on[[weights]]
  gam(as.formula(formula), eval(str2lang(family)), on, weights = prior, knots = knots, method = "REML", control = tight)
}
case <- function(formula, family = "gaussian", weights = NULL, knots = NULL, is_many = FALSE) {
  model <- fit(formula, family, weights, knots, if (is_many) many else data)
  summary <- summary(model)
  predicted <- lapply(predict(model, new, se.fit = TRUE), as.numeric)
  list(
    formula = formula, family = family, weights = weights, knots = knots, is_many = is_many, fit = predicted$fit,
    se = predicted$se.fit, names = names(coef(model)), labels = I(rownames(summary$s.table)),
    table = unname(summary$s.table), aic = AIC(model), reml = as.numeric(model$gcv.ubre), dispersion = model$sig2,
    r_squared = summary$r.sq, explained = summary$dev.expl
  )
}
cases <- list(
  case("y ~ s(x) + s(z) + s(time) + g", weights = "w"),
  case("y ~ s(gappy) + s(log(z), bs = 'cr', k = 6) + s(hour, bs = 'cc')", knots = list(hour = c(0, 24))),
  case("y ~ s(x) + s(u) + s(x, u, k = 20)"),
  case("y ~ s(u, bs = 'cr', k = 5) + te(x, u)"),
  case("y ~ te(x, u, hour, k = c(4, 3, 4), bs = c('cr', 'tp', 'cc'))"),
  case("y ~ te(x, u, z, d = c(2, 1), k = c(10, 3))"),
  case("y ~ ti(x) + ti(u) + ti(x, u)"),
  case("y ~ 0 + g + s(x, by = g) + s(x, by = u)"),
  case("y ~ g + s(x, fx = TRUE, k = 6) + s(z, by = ordered(g))"),
  case("y ~ s(x) + s(hour, bs = 'cc') + s(site, bs = 're') + s(site, u, bs = 're')"),
  case("y ~ s(x) + s(u, bs = 'cr')", is_many = TRUE),
  case("y ~ s(x, u)", is_many = TRUE),
  case("hit ~ s(x) + s(z)", "binomial"),
  case("hit ~ s(x) + s(hour, bs = 'cc')", "binomial('cloglog')"),
  case("cbind(k, n - k) ~ s(x) + s(site, bs = 're')", "binomial('cauchit')"),
  case("cbind(k, n - k) ~ s(x) + te(z, u)", "quasibinomial"),
  case("count ~ s(x) + s(z) + offset(log(t))", "poisson"),
  case("count ~ s(x) + s(site, bs = 're')", "quasipoisson", "w"),
  case("large ~ s(x) + s(z)", "poisson('identity')"),
  case("spread ~ s(x) + s(z)", "nb()", "w"),
  case("spread ~ s(x) + s(z)", "negbin(2)"),
  case("amount ~ s(x) + s(z)", "Gamma('log')", "w"),
  case("amount ~ s(x)", "Gamma"),
  case("claims ~ s(x) + s(z)", "tw()"),
  case("claims ~ s(x) + s(z)", "Tweedie(1.4, 'log')")
)

formulas <- c("amount ~ g + x", "amount ~ g + s(x)", "amount ~ g + s(x) + s(z, k = 5) + s(site, bs = 're')")
nested <- lapply(formulas, fit, "Gamma('log')")
largest <- nested[[3]]
printed <- capture.output(summary(largest))
after <- list(
  formulas = formulas, summary = printed[grep("^Parametric", printed):length(printed)],
  anova = unname(as.matrix(anova(nested[[1]], nested[[2]], largest, test = "F"))), g = as.numeric(anova(largest)$pTerms.table),
  terms = unname(predict(largest, new, type = "terms")), excluded = as.numeric(predict(largest, new, exclude = "s(site)")),
  leverages = as.numeric(influence(largest))[1:5]
)
recorded <- list(data = data, new = new, cases = cases, after = after)
jsonlite::write_json(recorded, "tests/reference/smooths.json", digits = NA, auto_unbox = TRUE, na = "null", null = "null", dataframe = "columns")
