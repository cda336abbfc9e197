# Records Tweedie densities, probabilities and fits, with R 4.3, glmmTMB 1.1.9 and tweedie 2.3.5. Run from this folder.
library(glmmTMB)
set.seed(31)
n <- 250
d <- data.frame(x = round(rnorm(n), 2), z = round(rlnorm(n, 0, 0.7), 2), g = sample(letters[1:3], n, TRUE),
                w = round(rlnorm(n), 2) + 0.05, t = round(runif(n, 0.1, 2), 2))
draw <- function(mu, power, phi) signif(tweedie::rtweedie(n, power = power, mu = mu, phi = phi), 7)
mu <- exp(0.5 * d$x - 0.2 * d$z + 0.6 * (d$g == "b"))
d$plain <- draw(3 * mu, 1.4, 1.5)
d$sparse <- draw(200 * mu * d$t, 1.6, 150)
d$skewed <- draw(mu, 1.9, 3)
d$tiny <- draw(1e-6 * mu, 1.3, 1e-4)
d$huge <- draw(1e8 * mu, 1.7, 300)
d$lumpy <- draw(2 * mu, 1.06, 1)
d$tight <- draw(50 * mu, 1.5, 0.02)
d$weighted <- draw(mu, 1.5, 2 / d$w)

case <- function(formula, weights = NULL, power = NULL, from = 1.5) {
  d$log_phi <- if (is.null(weights)) 0 else -log(d[[weights]])
  fit <- function(f) {
    start <- glm(f, statmod::tweedie(from, 0), d, weights = exp(-log_phi), maxit = 100)
    glmmTMB(f, d, glmmTMB::tweedie(), dispformula = ~ offset(log_phi), map = if (!is.null(power)) list(psi = factor(NA)),
            start = list(beta = unname(coef(start)), betad = log(summary(start)$dispersion),
                         psi = qlogis((if (is.null(power)) from else power) - 1)),
            control = glmmTMBControl(optCtrl = list(rel.tol = 1e-12, iter.max = 1000, eval.max = 1000)))
  }
  f <- as.formula(formula)
  environment(f) <- environment()
  m <- fit(f)
  null <- fit(update(f, if (grepl("offset", formula)) . ~ offset(log(t)) else . ~ 1))
  p <- unname(family_params(m))
  list(formula = formula, weights = weights, given = power, power = p, params = unname(fixef(m)$cond),
       power_se = if (is.null(power)) sqrt(m$sdr$cov.fixed["psi", "psi"]) * (p - 1) * (2 - p),
       dispersion = exp(unname(fixef(m)$disp)), llf = c(logLik(m)), llnull = c(logLik(null)), aic = AIC(m), bic = BIC(m))
}
cases <- list(
  case("plain ~ x + z + g"), case("sparse ~ x + g + offset(log(t))"), case("skewed ~ x + z", from = 1.8),
  case("tiny ~ x + g"), case("huge ~ x * g"), case("lumpy ~ x + z + g", from = 1.06), case("tight ~ x + z + g"),
  case("weighted ~ x + g", "w"), case("plain ~ x", power = 1.25), case("weighted ~ x + g", "w", 1.8)
)

points <- expand.grid(ratio = c(0, 0.01, 0.6, 1, 2.5), mu = c(0.02, 40), phi = c(0.3, 5), power = c(1.03, 1.3, 1.6, 1.95))
points$y <- points$ratio * points$mu
each <- function(f) mapply(f, points$y, points$mu, points$phi, points$power)
points$log_density <- each(function(y, mu, phi, p) mgcv::ldTweedie(y, mu, p, phi)[1])
points$cdf <- each(function(y, mu, phi, p) tweedie::ptweedie.series(y, p, mu, phi))
jsonlite::write_json(list(data = d, cases = cases, points = points[-1]), "tweedie.json", digits = I(12),
                     auto_unbox = TRUE, dataframe = "columns", na = "null", null = "null")
