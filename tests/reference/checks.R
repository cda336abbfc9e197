# Records checks.json: prediction intervals, quantile residuals and dispersion tests on skewed, badly scaled data.
set.seed(11)
n <- 40
d <- data.frame(x = round(rlnorm(n, 12, 1)), z = round(rnorm(n), 3), w = sample(1:4, n, TRUE), t = round(rlnorm(n), 2) + 0.1)
d$y <- signif(2e-6 * d$x + d$z + rnorm(n) / sqrt(d$w), 6)
d$amount <- signif(rgamma(n, 0.7 * d$w, 0.7 * d$w / exp(9 + d$z)), 6)
d$sparse <- rpois(n, d$t * exp(-1.5 + d$z))
d$large <- rnbinom(n, 30, mu = exp(9 + d$z))
new <- data.frame(x = c(1e3, 2e5, 9e6), z = c(0, 1, -3), w = c(1, 5, 0.2))
tight <- glm.control(1e-13, 100)
tested <- function(formula, alternative) {
  test <- AER::dispersiontest(glm(formula, poisson, d, control = tight), alternative = alternative)
  unname(c(test$statistic, test$p.value, test$estimate))
}
# qresiduals estimates this family's dispersion in another way than summary does.
inverse <- glm(large ~ z, inverse.gaussian("log"), d, control = tight)
found <- list(
  data = d, new = new,
  plain = unname(predict(lm(y ~ x + z, d), new, interval = "prediction")),
  weighted = unname(predict(lm(y ~ x + z, d, weights = w), new, interval = "prediction", weights = ~w, level = 0.8)),
  one_df = unname(predict(lm(y ~ x + z, d[1:4, ]), new, interval = "prediction", level = 0.99)),
  gaussian = unname(statmod::qresiduals(glm(y ~ x + z, gaussian, d, weights = w))),
  gamma = unname(statmod::qresiduals(glm(amount ~ z, Gamma("log"), d, weights = w, control = tight))),
  inverse = unname(qnorm(statmod::pinvgauss(d$large, fitted(inverse), dispersion = summary(inverse)$dispersion))),
  greater = tested(sparse ~ z + offset(log(t)), "greater"),
  less = tested(sparse ~ z + offset(log(t)), "less"),
  two_sided = tested(large ~ z, "two.sided")
)
jsonlite::write_json(found, "checks.json", digits = NA, dataframe = "columns")
