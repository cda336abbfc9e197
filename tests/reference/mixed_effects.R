# Predictions, marginal means and average effects of mixed models, on simulated data. Writes mixed_effects.json.
suppressMessages({library(lmerTest); library(glmmTMB); library(emmeans); library(marginaleffects); library(jsonlite)})
options(marginaleffects_safe = FALSE)
set.seed(15)
n <- 260
d <- data.frame(school = sample(12, n, TRUE, 1:12 + 2), room = sample(c("a", "b", "c"), n, TRUE),
                rater = sample(letters[1:7], n, TRUE), x = round(rexp(n), 2), w = round(rnorm(n), 2),
                g = sample(c("p", "q", "r", "s"), n, TRUE, c(5, 3, 2, 1)), t = round(runif(n, 0.5, 3), 2))
d$kind <- c("u", "v", "w")[d$school %% 3 + 1]
rooms <- as.integer(interaction(d$school, d$room))
eta <- with(d, 0.4 * x + (g == "q") / 2 + rnorm(12)[school] + w * rnorm(12, 0, 0.6)[school] + rnorm(36, 0, 0.6)[rooms] +
              rnorm(7, 0, 0.5)[factor(rater)] + x * rnorm(12, 0, 0.4)[school])
d <- transform(d, y = round(eta + rnorm(n), 2), passed = rbinom(n, 1, plogis(eta - 0.5)), count = rpois(n, t * exp(eta / 2)))

exact <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
formulas <- list(linear = "y ~ x + g * kind + (w | school) + (1 | school:room) + (1 | rater)",
                 binomial = "passed ~ x + g + (1 | school)", poisson = "count ~ x + g + offset(log(t)) + (x | school)")
linear <- lmer(as.formula(formulas$linear), d, control = exact)
models <- lapply(c(binomial = "binomial", poisson = "poisson"), function(own) glmmTMB(as.formula(formulas[[own]]), d, own))

# A known room; a new room in a known school; a new school; and a new rater.
new <- data.frame(school = c(12, 12, 99, 11), room = c("a", "z", "a", "b"), rater = c("a", "b", "c", "z"),
                  x = 1:4, w = c(-1, 2, 1, 0.5), g = "q", kind = "u")
predictions <- list(zero = predict(linear, new, allow.new.levels = TRUE), fixed = predict(linear, new, re.form = NA))

means <- function(factor, contrast = NULL, adjust = "none", by = NULL) {
  grid <- suppressMessages(emmeans(linear, factor, by = by, lmer.df = "satterthwaite"))
  table <- summary(if (is.null(contrast)) grid else contrast(grid, contrast), infer = TRUE, adjust = adjust)
  list(factor = factor, by = by, contrast = contrast, adjust = adjust, table = unname(as.matrix(
    table[c(attr(table, "estName"), "SE", "df", "p.value", "lower.CL", "upper.CL")])))
}
marginal_means <- list(
  means("g"), means("kind", adjust = "sidak"), means("g", "pairwise", "tukey", "kind"), means(c("g", "kind"), "consec", "holm"),
  means("kind", "pairwise", "bonferroni"), means("g", "poly", "fdr"), means(c("g", "kind"), "pairwise", "tukey"))

averages <- function(name, random) {
  model <- if (name == "linear") linear else models[[name]]
  own <- function(verb, ...) as.data.frame(verb(model, ..., re.form = if (!random) NA, numderiv = "richardson"))[c("estimate", "std.error")]
  list(model = name, random = random, slope = own(avg_slopes, variables = "x"),
       comparisons = own(avg_comparisons, variables = "g"), predictions = own(avg_predictions, by = "kind"))
}
average_effects <- lapply(c(TRUE, FALSE), averages, name = "linear")
# glmmTMB moves the groups' effects with the coefficients, so its errors are comparable only without them.
average_effects <- c(average_effects, lapply(names(models), averages, random = FALSE))
# The Poisson model's mean over the effects, with the delta method in all of its parameters.
population_mean <- function(p, x = 0:3) {
  spread <- exp(p[6:7])
  covariance <- p[8] / sqrt(1 + p[8]^2) * prod(spread)
  exp(p[1] + p[2] * x + (spread[1]^2 + 2 * x * covariance + x^2 * spread[2]^2) / 2)
}
fit <- models$poisson$fit$par
gradients <- numDeriv::jacobian(population_mean, fit)
predictions$marginal <- cbind(population_mean(fit), sqrt(diag(gradients %*% vcov(models$poisson, full = TRUE) %*% t(gradients))))
writeLines(toJSON(list(data = d, new = new, formulas = formulas, predictions = predictions, means = marginal_means,
                       averages = average_effects), dataframe = "columns", auto_unbox = TRUE, digits = I(8), null = "null"),
           "mixed_effects.json")
