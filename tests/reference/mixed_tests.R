# Records tests of terms and of models by lme4, lmerTest and car, on simulated, unbalanced data. Run from this folder.
suppressMessages(library(lmerTest))
set.seed(15)
n <- 160
d <- data.frame(a = sample(letters[1:3], n, TRUE, 3:1), b = sample(c("u", "v", "w"), n, TRUE, c(2, 2, 3)),
                x = round(rexp(n), 2), z = round(rnorm(n), 2), g = sample(18, n, TRUE, 4 + 1:18), h = sample(7, n, TRUE),
                w = sample(4, n, TRUE))
d$arm <- c("p", "q", "r")[d$g %% 3 + 1]
d$twice <- 2 * d$x
eta <- 0.4 * d$x + 0.5 * (d$a == "b") + rnorm(18, 0, 0.8)[d$g] + rnorm(18, 0, 0.4)[d$g] * d$z + rnorm(7, 0, 0.4)[d$h]
d$y <- round(eta + rnorm(n), 2)
d$hit <- rbinom(n, 1, plogis(eta - 0.5))
d$count <- rpois(n, exp(eta))

tight <- list(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
fit <- function(formula, family = "gaussian", weights = NULL, ...) {
  call <- list(as.formula(formula), quote(d), weights = if (!is.null(weights)) d[[weights]], ...)
  if (!grepl("|", formula, fixed = TRUE)) return(if (family == "gaussian") do.call(lm, call) else glm(formula, family, d))
  if (family == "gaussian") return(do.call("lmer", c(call, control = list(do.call(lmerControl, tight)))))
  do.call("glmer", c(call, family = family, control = list(do.call(glmerControl, c(tight, tolPwrss = 1e-12)))))
}
plain <- function(table) list(rows = I(rownames(table)), columns = I(colnames(table)), values = unname(as.matrix(table)))

f_tests <- function(formula, weights = NULL, contrasts = NULL, reml = TRUE) {
  m <- fit(formula, weights = weights, contrasts = contrasts, REML = reml)
  list(formula = formula, options = list(weights = weights, contrasts = contrasts, reml = reml),
       types = lapply(1:3, function(type) plain(anova(m, type = type))), drop1 = plain(drop1(m)))
}
of_terms <- function(formula, family) {
  m <- fit(formula, family)
  own <- if (family == "gaussian") as(m, "lmerMod") else m
  list(formula = formula, family = family, drop1 = plain(drop1(own, test = "Chisq", k = 3)),
       wald = lapply(2:3, function(type) plain(car::Anova(m, type = type))))
}
of_models <- function(family, ...) {
  fits <- lapply(c(...), fit, family)
  list(formulas = c(...), family = family, table = plain(anova(fits[[1]], fits[[2]], fits[[3]], model.names = paste(1:3))))
}

jsonlite::write_json(list(
  data = d,
  f_tests = list(
    f_tests("y ~ a * b + x + (1 | g)"), f_tests("y ~ arm * a * scale(x) + (z | g) + (1 | h)"),
    f_tests("y ~ a * arm + (1 | g)", "w", list(a = "contr.sum", arm = "contr.helmert")),
    f_tests("y ~ arm + (1 | g)"), f_tests("y ~ arm + a * poly(x, 2) + (1 | g)", reml = FALSE),
    f_tests("y ~ 0 + arm + b + scale(x) * scale(z) + (1 | g)"), f_tests("y ~ arm * a * ordered(w > 2) + (1 | g)")),
  of_terms = list(of_terms("y ~ a * x + arm + (z | g)", "gaussian"), of_terms("hit ~ a * x + z + (1 | g)", "binomial"),
                  of_terms("count ~ a + x + (1 | g) + (1 | h)", "poisson")),
  of_models = list(
    of_models("gaussian", "y ~ x + a + (z | g)", "y ~ x + (1 | g)", "y ~ x + (z || g)"),
    of_models("poisson", "count ~ x + (1 | g) + (1 | h)", "count ~ x + (1 | g)", "count ~ 1 + (1 | g)"),
    of_models("gaussian", "y ~ x + (1 | g)", "y ~ x", "y ~ 1"), of_models("binomial", "hit ~ x + (1 | g)", "hit ~ x", "hit ~ 1"))
), "mixed_tests.json", digits = 8, auto_unbox = TRUE, dataframe = "columns", na = "null", null = "null")
