# Records mixed models of simulated data: by glmmTMB under Laplace's approximation, by lmerTest, and by glmer's quadrature.
#
#     Rscript tests/reference/mixed_fits.R
suppressWarnings(suppressMessages({library(glmmTMB); library(lmerTest)}))
set.seed(15)
n <- 360
d <- data.frame(
  school = sample(sprintf("s%02d", 1:18), n, TRUE, prob = rexp(18) + 0.3), room = sample(3, n, TRUE),
  rater = sample(letters[1:8], n, TRUE), x = round(rnorm(n), 2), t = round(rlnorm(n, 0, 0.5), 2),
  f = sample(c("lo", "hi"), n, TRUE), w = sample(3, n, TRUE), trials = sample(6, n, TRUE)
)
effect <- function(g, sd) rnorm(nlevels(factor(g)), 0, sd)[factor(g)]
eta <- with(d, 0.3 * x + effect(school, 0.6) + x * effect(school, 0.4) + effect(rater, 0.4) + effect(paste(school, room), 0.4))
d <- transform(
  d, hit = rbinom(n, 1, plogis(1.5 * eta)), hits = rbinom(n, trials, plogis(eta)), count = rnbinom(n, 4, mu = t * exp(1 + eta)),
  cost = round(rgamma(n, 4, 4 / exp(eta / 2)), 3), score = round(10 + 2 * eta + rnorm(n), 2)
)
d$x[c(5, 50)] <- NA
d$rater[7] <- NA

described <- function(model, formula, family, options, params, cov, variances, more = list()) c(list(
  formula = formula, family = family, options = options, names = I(names(params)), params = I(unname(params)),
  bse = I(unname(sqrt(diag(as.matrix(cov))))), cov_re = lapply(variances, function(v) I(as.vector(v))),
  npar = attr(logLik(model), "df")
), more)

laplace <- function(formula, family, weights = FALSE) {
  named <- eval(str2lang(sub("negative.binomial", "nbinom2", family)))
  model <- glmmTMB(as.formula(formula), d, named, weights = if (weights) w, control = glmmTMBControl(
    optCtrl = list(rel.tol = 1e-13, x.tol = 1e-12, sing.tol = 1e-16, iter.max = 1000, eval.max = 1000), conv_check = "skip"
  ))
  described(model, formula, family, c(list(quadrature = 1), if (weights) list(weights = "w")), fixef(model)$cond,
            vcov(model)$cond, VarCorr(model)$cond, list(llf = -model$fit$objective, sigma = sigma(model)))
}

tight <- list(rhoend = 1e-10)
linear <- function(formula, reml = TRUE, weights = FALSE, profile = FALSE) {
  call <- bquote(lmer(.(as.formula(formula)), d, REML = .(reml), control = lmerControl(optimizer = "bobyqa", optCtrl = tight)))
  if (weights) call$weights <- quote(w)
  model <- eval(call)
  effects <- as.data.frame(ranef(model))
  more <- list(
    llf = c(logLik(model)), sigma = sigma(model), df = I(unname(coef(summary(model))[, "df"])),
    effects = as.list(transform(effects, term = as.character(term), grp = as.character(grp)))
  )
  own <- described(model, formula, "gaussian", c(list(reml = reml), if (weights) list(weights = "w")), fixef(model),
                   vcov(model), VarCorr(model), more)
  if (profile) own$bounds <- as.list(as.data.frame(t(suppressMessages(confint(model, signames = FALSE)))))
  own
}

quadrature <- function(formula, family, nodes, profile = FALSE) {
  control <- glmerControl(optimizer = "bobyqa", optCtrl = tight, tolPwrss = 1e-12)
  model <- eval(bquote(glmer(.(as.formula(formula)), d, .(family), nAGQ = .(nodes), control = control)))
  own <- described(model, formula, family, list(quadrature = nodes), fixef(model), vcov(model), VarCorr(model))
  if (profile) own$bounds <- as.list(as.data.frame(t(suppressMessages(confint(model, signames = FALSE)))))
  own
}

cases <- list(
  laplace("hit ~ x + f + (1 | school)", "binomial()"),
  laplace("hit ~ x + (x | school) + (1 | rater)", "binomial('probit')"),
  laplace("cbind(hits, trials - hits) ~ x + (1 | school/room)", "binomial('cloglog')"),
  laplace("cbind(hits, trials - hits) ~ x + (1 | school) + (1 | rater)", "binomial()", weights = TRUE),
  laplace("count ~ x + offset(log(t)) + (x | school) + (1 | school:room) + (1 | rater)", "poisson()"),
  laplace("count ~ x + (0 + f | school)", "poisson()"),
  laplace("count ~ x + offset(log(t)) + (1 | school) + (1 | rater)", "negative.binomial()"),
  laplace("count ~ x + (x | school)", "negative.binomial()", weights = TRUE),
  laplace("cost ~ x + (x | school)", "Gamma('log')"),
  laplace("cost ~ x + (1 | school)", "Gamma('log')", weights = TRUE),
  laplace("score ~ x + (1 | school) + (1 | rater)", "gaussian('log')"),
  linear("score ~ x + f + (x | school)", profile = TRUE),
  linear("score ~ x + (1 | rater) + (x || school)"),
  linear("score ~ x * f + (1 | school/room) + (1 | rater)", reml = FALSE),
  linear("score ~ x + (x | school) + (1 | rater)", weights = TRUE),
  quadrature("hit ~ x + (1 | school)", "binomial", 1, profile = TRUE),
  quadrature("hit ~ x + (1 | school:room)", "binomial", 3),
  quadrature("count ~ x + (0 + x | school)", "poisson", 9)
)
rows <- vapply(cases, function(case) jsonlite::toJSON(case, auto_unbox = TRUE, digits = I(10)), "")
data <- jsonlite::toJSON(d, dataframe = "columns", na = "null")
writeLines(c('{"data":', data, ', "cases": [', paste(rows, collapse = ",\n"), "]}"), "tests/reference/mixed_fits.json")
