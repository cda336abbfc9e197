# Records glmnet's paths and cross-validations, converged far past its default, on simulated data.
#
#     Rscript tests/reference/regularized.R
library(glmnet)
set.seed(1)
rows <- 90
data <- data.frame(
  x = round(rnorm(rows), 3), z = round(rlnorm(rows) * 1000), u = round(runif(rows), 3),
  g = sample(letters[1:5], rows, TRUE, 5:1), h = sample(c("p", "q"), rows, TRUE),
  w = sample(1:4, rows, TRUE) / 2, o = round(rnorm(rows, 0, 0.3), 3), fold = sample(rep(1:5, length.out = rows))
)
eta <- with(data, x - z / 3000 + (g == "b") - 0.5 * (h == "p") + o)
data$amount <- round(10 * (eta + rnorm(rows)), 2)
data$hit <- rbinom(rows, 1, plogis(eta))
data$count <- rpois(rows, exp(eta))
data$dead <- rbinom(rows, 6, plogis(eta))
columns <- makeX(transform(data[c("x", "z", "u", "g", "h")], g = factor(g), h = factor(h)))

# `options` are glmlite's, and the other arguments are glmnet's for the same model.
case <- function(response, family, options, y = data[[response]], r_family = family, folds = data$fold, ...) {
  fit <- cv.glmnet(columns, y, family = r_family, foldid = folds, control = list(thresh = 1e-18, epsnr = 1e-14, mxitnr = 500), ...)
  every <- seq(1, length(fit$lambda), 6)
  list(
    response = response, family = family, options = options, count = length(fit$lambda), penalty = fit$lambda[every],
    loss = fit$cvm[every], std_error = fit$cvsd[every], min = fit$lambda.min, "1se" = fit$lambda.1se,
    params = as.vector(coef(fit, s = "lambda.min"))
  )
}
cases <- list(
  gaussian = case("amount", "gaussian", list(l1_ratio = 1)),
  "gaussian net" = case("amount", "gaussian", list(l1_ratio = 0.3, weights = "w", offset = "o"), alpha = 0.3, weights = data$w, offset = data$o),
  "gaussian ridge" = case("amount", "gaussian", list(l1_ratio = 0), alpha = 0),
  binomial = case("hit", "binomial", list(weights = "w"), weights = data$w),
  "binomial ridge" = case("hit", "binomial", list(l1_ratio = 0), alpha = 0),
  trials = case("cbind(dead, 6 - dead)", "binomial", list(l1_ratio = 0.5), cbind(6 - data$dead, data$dead), alpha = 0.5),
  probit = case("hit", "binomial(link = 'probit')", list(l1_ratio = 0.5), r_family = binomial("probit"), alpha = 0.5),
  poisson = case("count", "poisson", list(offset = "o"), offset = data$o),
  unpenalised = case("count", "poisson", list(unpenalized = "u", l1_ratio = 0.8), penalty.factor = colnames(columns) != "u", alpha = 0.8),
  unscaled = case("amount", "gaussian", list(standardize = FALSE, l1_ratio = 0.5), standardize = FALSE, alpha = 0.5),
  grid = case("hit", "binomial", list(grid = 0.3 / 1.5^(0:19)), lambda = 0.3 / 1.5^(0:19)),
  "two rows to a fold" = case("amount", "gaussian", list(folds = seq_len(rows) %% 45, l1_ratio = 0.5), folds = seq_len(rows) %% 45 + 1, alpha = 0.5, grouped = FALSE)
)
jsonlite::write_json(list(data = data, cases = cases), "tests/reference/regularized.json", digits = NA, auto_unbox = TRUE)
