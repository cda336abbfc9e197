# Records term predictions, partial residuals, null likelihoods and ratios along a spline. Run from this folder.
library(splines)
set.seed(14)
n <- 80
d <- data.frame(x = round(rexp(n) * 10 + 1, 2), z = round(rnorm(n, 1e4, 3), 2), g = sample(letters[1:3], n, TRUE),
                h = sample(c("F", "M"), n, TRUE), w = sample(0:3, n, TRUE, c(1, 4, 4, 4)), t = round(runif(n, 1, 9), 1))
d$hit <- rbinom(n, 1, plogis(sin(d$x / 6) + (d$g == "b") - 0.5))
d$count <- rnbinom(n, 3, mu = d$t * exp(d$x / 30))
d$amount <- round(rgamma(n, 3, 3 / (1 + d$x / 10)), 3)
d$twice <- 2 * d$x
d$z[5] <- NA
new <- transform(d[c(2, 9, 30), ], x = x + 1, twice = twice + 2)

case <- function(formula, family, weights = NULL) {
  d$prior <- if (is.null(weights)) rep(1, n) else eval(str2lang(weights), d)
  fit <- function(f, data) {
    if (family == "negative.binomial") return(MASS::glm.nb(f, data, weights = prior, epsilon = 1e-11, maxit = 100))
    glm(f, eval(str2lang(family)), data, weights = prior, epsilon = 1e-11, maxit = 100)
  }
  m <- fit(as.formula(formula), d)
  used <- d[rownames(m$model), ]
  used$o <- if (is.null(m$offset)) 0 else m$offset
  null <- fit(update(formula(m), if (attr(terms(m), "intercept")) . ~ 1 else . ~ 0) |>
                (\(f) reformulate(c(attr(terms(f), "intercept"), "offset(o)"), f[[2]]))(), used)
  terms <- suppressWarnings(predict(m, new, type = "terms"))
  list(formula = formula, family = family, weights = weights, labels = I(colnames(terms)), terms = unname(terms[, , drop = FALSE]),
       constant = attr(terms, "constant"), partial = unname(residuals(m, "partial")[1:6, , drop = FALSE]),
       matrix = unname(model.matrix(m)[1:6, ]), pearson = sum(residuals(m, "pearson")^2),
       llnull = as.numeric(logLik(null)), df_model = m$df.null - m$df.residual, theta_se = m$SE.theta)
}
cases <- list(
  case("hit ~ ns(x, 3) + g * h + z", "binomial()"),
  case("hit ~ x * g + twice", "binomial('probit')", "w"),
  case("count ~ log(x) + g + offset(log(t))", "poisson()", "w"),
  case("count ~ 0 + g + x + offset(log(t))", "poisson()"),
  case("count ~ x + h + offset(log(t))", "negative.binomial"),
  case("count ~ x + h", "negative.binomial", "w + 1"),
  case("amount ~ poly(x, 2) + ordered(g)", "Gamma('log')", "t"),
  case("amount ~ x:z + h", "gaussian()", "t"),
  case("amount ~ x + h", "inverse.gaussian('log')")
)

library(emmeans)
m <- glm(hit ~ ns(x, 3) * h + g, binomial, d, epsilon = 1e-11)
means <- emmeans(m, ~ x | h, at = list(x = c(10, 2, 16, 30)))
ratios <- confint(contrast(means, "trt.vs.ctrl", adjust = "none"), type = "response")
jsonlite::write_json(list(data = d, new = new, cases = cases, ratios = unname(as.matrix(ratios[, c(3, 6, 7)]))),
                     "terms.json", digits = 10, auto_unbox = TRUE, dataframe = "columns", na = "null", null = "null")
