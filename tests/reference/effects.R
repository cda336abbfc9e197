# Average effects at chosen values, over other rows and with weights; and contrasts with their adjustments.
# The data is simulated. Writes effects.json.
suppressMessages({library(emmeans); library(marginaleffects); library(mvtnorm); library(sandwich); library(jsonlite)})
options(marginaleffects_safe = FALSE)
set.seed(14)

n <- 140
d <- data.frame(g = sample(letters[1:4], n, TRUE, c(8, 4, 2, 2)), h = sample(c("u", "v"), n, TRUE, c(3, 1)),
                k = sample(c("p", "q", "r"), n, TRUE, c(1, 2, 4)), x = round(rexp(n) + 0.1, 2),
                z = round(rnorm(n, 50, 9)), b = rbinom(n, 1, 0.3), t = round(rlnorm(n), 2), w = round(rexp(n) + 0.05, 2))
d$hit <- rbinom(n, 1, plogis(-1 + d$x / 2 + (d$g == "b") + d$b))
d$count <- rpois(n, d$t * exp(1 + 0.3 * log(d$x) + (d$g == "c") / 2))
d$y <- round(rgamma(n, 4, 4 / exp(1 + (d$g == "d") + d$x / 5)), 2)
d$grade <- cut(d$x / 2 + (d$g == "b") + rlogis(n), c(-Inf, 0, 1.5, Inf), labels = FALSE)

models <- list(
  logit = list(formula = "hit ~ log(x) * h + g + z + b", family = "binomial"),
  rates = list(formula = "count ~ x + I(x^2) + g * b + h + offset(log(t))", family = "poisson", cov_type = "HC0"),
  linear = list(formula = "y ~ g * h + x + k", family = "gaussian"),
  logged = list(formula = "log(y) ~ g + h * k + b + x", family = "gaussian", weights = "w"),
  trials = list(formula = "cbind(count, z) ~ g + h * k", family = "binomial"),
  ordinal = list(formula = "grade ~ g + x + h", family = "ordinal"))
fits <- lapply(models, function(own) {
  if (own$family == "ordinal") {
    return(MASS::polr(factor(grade) ~ g + x + h, d, Hess = TRUE, control = list(reltol = 1e-15)))
  }
  do.call(glm, list(as.formula(own$formula), own$family, quote(d), weights = if (!is.null(own$weights)) d$w,
                    control = list(epsilon = 1e-14)))
})
covariance <- function(model) if (is.null(models[[model]]$cov_type)) vcov(fits[[model]]) else vcovHC(fits[[model]], "HC0")

cases <- list()
record <- function(model, verb, arguments, numbers, rows = NULL) {
  cases[[length(cases) + 1]] <<- list(model = model, verb = verb, arguments = arguments, rows = rows, numbers = numbers)
}

# `arguments` are glmlite's, and the rest are marginaleffects'.
average <- function(model, verb, arguments, ..., rows = NULL, order = NULL) {
  found <- as.data.frame(get(verb)(fits[[model]], ..., vcov = covariance(model), numderiv = "richardson"))
  if (!is.null(order)) found <- found[do.call(base::order, found[order]), ]
  record(model, verb, arguments, data.frame(estimate = found$estimate, std_error = found$std.error), rows)
}
for (model in c("logit", "rates")) {
  average(model, "avg_predictions", list(at = list(b = 0:1, x = c(0.5, 3)), by = "h"),
          variables = list(b = 0:1, x = c(0.5, 3)), by = c("b", "x", "h"), order = c("b", "x", "h"))
  average(model, "avg_predictions", list(at = list(g = letters[1:4]), weights = "w / t"), variables = "g",
          newdata = transform(d, own = w / t)[d$z > 50, ], wts = "own", rows = "z > 50", order = "g")
  average(model, "avg_slopes", list(variable = "x", at = list(x = 2, b = 1), weights = "w"), variables = "x",
          newdata = transform(d, x = 2, b = 1), wts = "w")
  average(model, "avg_comparisons", list(variable = "g", values = c("c", "b"), comparison = "lnratio", by = "h"),
          variables = list(g = c("c", "b")), comparison = "lnratioavg", by = "h", order = "h")
  average(model, "avg_comparisons", list(variable = "x", values = c(3, 1), comparison = "ratio"),
          variables = list(x = data.frame(rep(3, n), rep(1, n))), comparison = "ratioavg")
  average(model, "avg_comparisons", list(variable = "x", values = 0.25), variables = list(x = 0.25),
          newdata = d[d$b == 1, ], rows = "b == 1")
  average(model, "avg_comparisons", list(variable = "b", by = "h", contrast = "revpairwise"), variables = "b", by = "h",
          hypothesis = "b2 - b1 = 0")
  average(model, "avg_comparisons", list(variable = c("b", "h"), contrast = list(own = c(1, -2))),
          variables = c("b", "h"), hypothesis = "b1 - 2 * b2 = 0")
}
average("ordinal", "avg_predictions", list(at = list(h = c("u", "v")), weights = "w"), variables = "h",
        newdata = d, wts = "w", order = c("h", "group"))

# emmeans draws its "mvt" at random, to three digits. For three contrasts, TVPACK gives each corner of the box exactly.
largest <- function(bound, correlation, df) {
  below <- function(signs) {
    prod(signs) * pmvt(upper = bound * signs, corr = correlation, df = if (is.finite(df)) df else 0,
                       algorithm = TVPACK(1e-14))[1]
  }
  1 - sum(apply(expand.grid(rep(list(c(-1, 1)), 3)), 1, function(signs) below(unname(signs))))
}
means <- function(model, factor, contrast = NULL, adjust = "none", by = NULL, weights = "equal", at = list()) {
  type <- if (adjust == "mvt") "link" else "response"
  grid <- suppressMessages(emmeans(fits[[model]], factor, by = by, at = at, weights = weights, type = type,
                                   vcov. = covariance(model), offset = 0))
  if (!is.null(contrast)) grid <- emmeans::contrast(grid, contrast)
  found <- as.data.frame(summary(grid, infer = TRUE, adjust = if (adjust == "mvt") "none" else adjust))
  at_error <- match("SE", names(found))
  numbers <- setNames(found[c(at_error + c(-1, 0, 2, 3), ncol(found))],
                      c("estimate", "std_error", "conf_low", "conf_high", "p_value"))
  if (adjust == "mvt") {
    tail <- function(bound) largest(bound, cov2cor(vcov(grid)), found$df[1])
    half <- uniroot(function(bound) tail(bound) - 0.05, c(2, 3), tol = 1e-8)$root * numbers$std_error
    numbers <- transform(numbers, p_value = sapply(abs(estimate / std_error), tail), conf_low = estimate - half,
                         conf_high = estimate + half)
  }
  if (is.character(contrast)) numbers$contrast <- as.character(found$contrast)
  arguments <- list(factor = factor, by = by, at = at, weights = weights, contrast = contrast, adjust = adjust, type = type)
  record(model, "emmeans", Filter(length, arguments), numbers)
}
for (model in c("logit", "linear", "logged")) {
  means(model, "g", "revpairwise", "tukey", by = "h")
  means(model, "g", "pairwise", "holm")
  means(model, c("g", "h"), "consec", "fdr")
  means(model, "g", "poly", "sidak", by = "h")
  means(model, "g", list(first = c(3, -1, -1, -1), last = c(0, 0.5, 0.5, -1)), "bonferroni")
  means(model, "g", list(total = c(1, 1, 0, 0), gap = c(1, -1, 0, 0)))
  means(model, "g", adjust = "sidak", by = "h", weights = "proportional")
  means(model, "g", "trt.vs.ctrl", "mvt")
  means(model, "g", "consec", "mvt")
}
means("rates", "g", "trt.vs.ctrl", "mvt")
means("logit", "x", "poly", at = list(x = 1:8))
means("trials", "g", weights = "proportional")
means("logged", "g", weights = "proportional", at = list(k = c("p", "r"), g = c("a", "c"), x = 1:2))
means("linear", "h", "pairwise", weights = "proportional")

write_json(list(data = d, models = models, cases = cases), "effects.json", dataframe = "columns", digits = I(12),
           auto_unbox = TRUE, null = "null")
