# Records geepack, survival's clogit, survey and sandwich's corrections for few clusters, on simulated data.
#
#     Rscript tests/reference/dependent.R
suppressMessages({
  library(geepack)
  library(survival)
  library(survey)
  library(sandwich)
  library(emmeans)
  library(marginaleffects)
})
set.seed(5)
# 48 people in 12 clinics of 4 regions, each at some of 7 visits.
data <- expand.grid(visit = 1:7, id = 1:48)
data <- data[runif(nrow(data)) < 0.72, ]
rows <- nrow(data)
data <- transform(data,
  clinic = (id - 1) %/% 4 %% 3 + 1, region = (id - 1) %/% 12 + 1, x = round(rnorm(rows), 3), z = round(rlnorm(rows, 8, 1)),
  g = sample(letters[1:3], rows, TRUE), arm = c("new", "old")[id %% 2 + 1], n = sample(1:6, rows, TRUE),
  w = round(rlnorm(48, 3, 0.8)[id] * runif(rows, 0.8, 1.2), 1), t = round(runif(rows, 0.5, 2), 2)
)
eta <- with(data, 0.5 * x + 0.3 * (g == "b") - 0.1 * visit + rnorm(48, 0, 0.7)[id])
data <- transform(data,
  y = round(eta + rnorm(rows), 3), hit = rbinom(rows, 1, plogis(eta)), k = rbinom(rows, n, plogis(eta)),
  count = rpois(rows, t * exp(eta + 0.5)), amount = signif(exp(eta) * rgamma(rows, 3, 3), 4),
  gappy = ifelse(runif(rows) < 0.1, NA, x), clinics = c(5, 30, 3, 8)[region], people = 4 + 3 * (clinic - 1),
  share = c(0.5, 0.1, 0.02, 0.3)[region], site = 3 * region + clinic
)
plain <- function(values) unname(as.numeric(values))
estimates <- function(model) list(params = as.list(coef(model)), bse = plain(sqrt(diag(vcov(model)))))

gee <- function(formula, family, correlation, weights = NULL) {
  on <- transform(data, prior = if (is.null(weights)) 1 else data[[weights]])
  on <- on[complete.cases(on[all.vars(as.formula(formula))]), ]
  model <- geeglm(as.formula(formula), eval(str2lang(family)), on, prior,
    id = id, waves = visit, corstr = correlation, control = geese.control(1e-12, 200)
  )
  c(
    list(formula = formula, family = family, correlation = correlation, weights = weights), estimates(model),
    list(alpha = sum(model$geese$alpha), scale = plain(model$geese$gamma))
  )
}
gees <- unlist(recursive = FALSE, lapply(c("independence", "exchangeable", "ar1"), function(correlation) {
  list(
    gee("y ~ x + z + g * arm", "gaussian()", correlation),
    gee("y ~ gappy + visit", "gaussian()", correlation, "t"),
    gee("hit ~ gappy + arm", 'binomial("probit")', correlation),
    gee("cbind(k, n - k) ~ x + g", "binomial()", correlation),
    gee("count ~ x + visit + offset(log(t))", "poisson()", correlation),
    gee("amount ~ x + g", 'Gamma("log")', correlation)
  )
}))
sequential <- anova(geeglm(count ~ x + g, poisson, data, id = id, corstr = "exchangeable", control = geese.control(1e-12, 200)))

conditional <- function(formula) {
  model <- clogit(as.formula(formula), data, control = coxph.control(eps = 1e-12, toler.chol = 1e-13))
  c(list(formula = formula), estimates(model), list(llf = model$loglik[2], llnull = model$loglik[1], score = model$score, bic = BIC(model)))
}
conditionals <- lapply(c(
  "hit ~ x + z + g + strata(id)", "hit ~ gappy + offset(t) + strata(region)", "hit ~ x + x:arm + strata(clinic, region)",
  "I(count > 0) ~ poly(x, 2) + strata(arm) + strata(g)"
), conditional)

survey <- function(formula, family, design, subset = NULL) {
  arguments <- lapply(design, function(own) as.formula(paste("~", own)))
  whole <- svydesign(if (is.null(design$cluster)) ~1 else arguments$cluster,
    strata = arguments$strata, weights = arguments$weights, fpc = arguments$fpc, data = data, nest = TRUE
  )
  part <- if (is.null(subset)) whole else whole[eval(str2lang(subset), data), ]
  model <- svyglm(as.formula(formula), part, family = eval(str2lang(family)))
  c(
    list(formula = formula, family = family, design = design, subset = subset), estimates(model),
    list(df = model$df.residual, lower = plain(confint(model)[, 1]), deviance = deviance(model))
  )
}
clustered <- list(weights = "w", cluster = "id", strata = "region")
surveys <- list(
  survey("y ~ x + z", "gaussian()", list(weights = "w")),
  survey("hit ~ x + g", "quasibinomial()", list(weights = "w", strata = "region", fpc = "share")),
  survey("hit ~ gappy + g", "quasibinomial()", clustered, "id %% 12 < 7 & region != 2"),
  survey("cbind(k, n - k) ~ x", 'quasibinomial("probit")', clustered, "id == 1 | id > 12"),
  survey("count ~ x + offset(log(t))", "quasipoisson()", list(weights = "w", cluster = "clinic", strata = "region", fpc = "clinics")),
  survey("amount ~ x", 'Gamma("log")', list(cluster = "clinic + id", strata = "region", fpc = "clinics + people")),
  survey("y ~ x", "gaussian()", list(weights = "w", cluster = "clinic + id", strata = "region"))
)
model <- svyglm(hit ~ x + g, svydesign(~id, strata = ~region, weights = ~w, data = data), family = quasibinomial)
joint <- regTermTest(model, ~g)
slope <- avg_slopes(model, variables = "x", newdata = data, wts = "w", df = model$df.residual)
means <- as.data.frame(emmeans(model, "g", df = model$df.residual))
after <- list(
  joint = plain(c(joint$Ftest, joint$df, joint$ddf, joint$p)), dispersion = plain(summary(model)$dispersion),
  slope = plain(slope[c("estimate", "std.error", "conf.low")]), means = means$emmean, means_low = means$lower.CL
)

corrected <- function(formula, family, cluster) {
  model <- glm(as.formula(formula), eval(str2lang(family)), data)
  errors <- function(type) plain(sqrt(diag(vcovCL(model, data[strsplit(cluster, " + ", TRUE)[[1]]], type))))
  list(formula = formula, family = family, cluster = cluster, HC2 = errors("HC2"), HC3 = errors("HC3"))
}
few <- list(
  corrected("y ~ x + z + g", "gaussian()", "region"), corrected("hit ~ x + arm", "binomial()", "site"),
  corrected("cbind(k, n - k) ~ x + g", "binomial()", "id"), corrected("count ~ x + g", "poisson()", "id + visit")
)

jsonlite::write_json(
  list(data = data, gee = gees, gee_anova = sequential$X2, conditional = conditionals, survey = surveys, after = after, few = few),
  "tests/reference/dependent.json",
  digits = I(11), auto_unbox = TRUE, null = "null", na = "null", dataframe = "columns"
)
