# Records R's fits of random models: LC_ALL=en_US.UTF-8 Rscript fit.R, in this folder.
source("mixed_data.R")
set.seed(setting(2, 1))
options(width = 200)
n <- 120
more <- function(d) within(d, {
  w <- sample(1:3, nrow(d), TRUE)
  times <- sample(0:3, nrow(d), TRUE, c(1, 4, 3, 2))
  e <- round(runif(nrow(d), 0, 0.05), 3)
})
d <- within(more(simulate_rows(n)), {
  yes <- rbinom(n, 1, plogis(0.3 * x - 0.4))
  label <- ifelse(yes == 1, "sick", "fine")
  trials <- sample(8:15, n, TRUE)
  wins <- rbinom(n, trials, plogis(0.2 * x - 0.4))
  count <- rnbinom(n, 4, mu = exp(2 + 0.1 * x))
  amount <- round(rgamma(n, 12, 12 / exp(1 + 0.1 * x)), 2)
})
new <- more(simulate_rows(8))

links <- list(
  gaussian = c("identity", "log", "inverse"), binomial = c("logit", "probit", "cauchit", "cloglog", "log"),
  poisson = c("log", "sqrt", "identity"), Gamma = c("inverse", "log", "identity"),
  inverse.gaussian = c("1/mu^2", "log", "inverse", "identity"), quasibinomial = c("logit", "probit"),
  quasipoisson = c("log", "sqrt"), negative.binomial = c("log", "sqrt", "identity"), theta = "log",
  quasi = c("log", "sqrt"), tweedie = c("log", "identity"))
pairs <- stack(links)
pieces <- c("x", "z", "m", "f", "o", "g", "h", "b", "f * x", "b * h", "b/z", "poly(z, 2)", "ns(x, 3)", "log(z)",
            "x + I(2 * x)", "f + I(f == 'hi')", "factor(k > 1)", "scale(z)", "offset(e)", "`my var`", "f:b")

one <- function(i) {
  pair <- pairs[(i - 1) %% nrow(pairs) + 1, ]
  name <- as.character(pair$ind)
  link <- pair$values
  left <- if (grepl("^(quasi)?binomial", name)) pick(c("yes", "factor(label)", "cbind(wins, trials - wins)", "wins/trials"))
    else if (grepl("poisson|negative|theta|quasi|tweedie", name)) "count" else "amount"
  right <- c(if (runif(1) < 0.15) "0 + f", sample(pieces, pick(1:3)))
  case <- list(formula = paste(left, "~", paste(right, collapse = " + ")), family = name, link = link)
  given <- list(weights = "w", offset = "e", subset = "z > 1.5 & g != 'A'", freq_weights = "times")[runif(4) < 0.25]
  if (left == "wins/trials") given$weights <- "trials"
  rows <- d
  if (!is.null(given$freq_weights)) rows <- d[rep(seq_len(n), d$times), ]
  call <- c(list(as.formula(case$formula), data = rows), lapply(given[names(given) != "freq_weights"], str2lang))
  m <- if (name == "negative.binomial") do.call(glm.nb, c(call, link = as.name(link)))
    else do.call(glm, c(call, list(family = switch(name,
      theta = negative.binomial(3), quasi = do.call(quasi, list(link, "mu")),
      tweedie = statmod::tweedie(1.5, link == "identity"), do.call(name, list(link))))))
  report <- summary(m)
  text <- capture.output(report)
  predicted <- suppressWarnings(predict(m, new, se.fit = TRUE))
  squares <- sapply(c("deviance", "pearson", "working", "response"), function(kind) sum(residuals(m, kind)^3))
  c(case, list(
    options = given, names = I(names(coef(m))), params = I(unname(coef(m))),
    bse = I(unname(report$coefficients[, 2])), iterations = m$iter,
    figures = list(deviance = m$deviance, null_deviance = m$null.deviance, df_resid = m$df.residual,
                   df_null = m$df.null, aic = m$aic, dispersion = report$dispersion),
    cubed_residuals = as.list(squares), eta = unname(predicted$fit), se = unname(predicted$se.fit),
    summary = paste(text[grep("^Coefficients", text):length(text)], collapse = "\n")))
}
# Where R fails or warns, its answer is no reference.
cases <- lapply(seq_len(setting(1, nrow(pairs))), function(i) tryCatch(one(i), condition = function(e) NULL))
record(list(data = d, new = new, cases = Filter(length, cases)), "fit.json")
