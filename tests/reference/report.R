# Records what R prints for random coefficient tables, footers and vectors.
#
#     LC_ALL=en_US.UTF-8 Rscript tests/reference/report.R [cases of each kind] [output file]
#
# To test against a larger sample, set GLMLITE_REPORT_REFERENCE to its output file.
# Some of its tables near 1e-110 will then differ in a last digit, where R breaks a tie the other way.
arguments <- commandArgs(trailingOnly = TRUE)
cases <- if (length(arguments) >= 1) as.integer(arguments[1]) else 40
output <- if (length(arguments) >= 2) arguments[2] else "tests/reference/report.json"
options(width = 10000)
set.seed(1)

pick <- function(x, n = 1) x[sample.int(length(x), n, replace = TRUE)]
# Seventeen digits give back the same double, and strings can carry Inf and NaN.
exact <- function(x) I(sub("^NA$", "NaN", sprintf("%.17g", x)))

random_numbers <- function(n, scale = pick(c(0, 0, 0, 0, -2, 2, -5, 5, -12, 12, -110, 110))) {
  x <- rnorm(n) * 10^(scale + pick(c(0, 0.5, 1, 3)) * rnorm(n))
  if (runif(1) < 0.25) x <- signif(x, pick(1:6))
  awkward <- runif(n) < 0.05
  x[awkward] <- pick(c(0, 1, 0.1, 0.001, 1e5, 99999.5, 9.9996, 0.99995, 1234.5, 0.125), sum(awkward))
  x
}

printed_from <- function(summary, start) {
  lines <- capture.output(print(summary))
  lines[grep(start, lines)[1]:length(lines)]
}
glm_summary <- summary(glm(breaks ~ wool, poisson, warpbreaks))
nb_summary <- summary(MASS::glm.nb(Days ~ Sex, MASS::quine))

table_case <- function() {
  n <- pick(1:6)
  estimate <- random_numbers(n)
  std_error <- abs(estimate * 10^rnorm(n, pick(c(-2, -0.5, 0, 1)), 0.5))
  if (runif(1) < 0.2) std_error <- abs(random_numbers(n))
  if (runif(1) < 0.05) std_error[] <- NaN
  statistic <- estimate / std_error
  p_value <- 2 * pnorm(-abs(statistic))
  near <- !is.na(p_value) & runif(n) < 0.15
  limits <- c(.Machine$double.eps, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.1, 0.5)
  p_value[near] <- pick(limits, sum(near)) * (1 + pick(c(0, 1e-9, -1e-9, 1e-3, -1e-3), sum(near)))
  letter <- pick(c("z", "t"))
  names <- pick(c("(Intercept)", "x", "poly(age, 2)1", "city東京", "cafe\u0301", "größe", "g\U1F600"), n)
  table <- cbind(estimate, std_error, statistic, p_value)
  dimnames(table) <- list(names, c("Estimate", "Std. Error", sprintf(c("%s value", "Pr(>|%s|)"), letter)))
  table[runif(n) < 0.08, ] <- NA
  list(
    names = I(names), estimate = exact(table[, 1]), std_error = exact(table[, 2]),
    statistic = exact(table[, 3]), p_value = exact(table[, 4]), statistic_name = letter,
    lines = I(capture.output(printCoefmat(table, digits = 4, na.print = "NA")))
  )
}

footer_case <- function() {
  s <- glm_summary
  s$dispersion <- pick(c(1, NaN, abs(random_numbers(4))))
  s[c("null.deviance", "deviance")] <- abs(random_numbers(2))
  s$df.null <- pick(c(10L, 101L, 100000L, 3000000L, 1234567L))
  s$df.residual <- s$df.null - pick(c(0L, 1L, 10L))
  if (runif(1) < 0.1) s[c("df.null", "df.residual")] <- c(s$df.null, s$df.residual) + 0.25
  s$aic <- pick(c(NA, Inf, random_numbers(6)))
  rows_missing <- pick(c(0, 0, 1, 12, 1000))
  if (rows_missing) s$na.action <- structure(seq_len(rows_missing), class = "omit")
  list(
    numbers = lapply(list(
      dispersion = s$dispersion, null_deviance = s$null.deviance, deviance = s$deviance,
      df_null = s$df.null, df_resid = s$df.residual, aic = s$aic
    ), function(x) unclass(exact(x))),
    rows_missing = rows_missing, iterations = s$iter, lines = head(printed_from(s, "^.Dispersion"), -1)
  )
}

theta_case <- function() {
  s <- nb_summary
  s$theta <- 10^rnorm(1, 0, 2)
  s$SE.theta <- s$theta * 10^rnorm(1, -1, 1)
  s$twologlik <- -10^runif(1, 0, 8)
  list(numbers = exact(c(s$theta, s$SE.theta, s$twologlik / 2)), lines = printed_from(s, "^Number of")[-1])
}

vector_case <- function() {
  x <- c(random_numbers(pick(1:4)), if (runif(1) < 0.1) pick(c(NaN, Inf, -Inf)))
  digits <- pick(1:7)
  list(values = exact(x), digits = digits, texts = I(format(x, digits = digits)))
}

makers <- list(tables = table_case, footers = footer_case, thetas = theta_case, vectors = vector_case)
sections <- vapply(names(makers), function(kind) {
  rows <- replicate(cases, jsonlite::toJSON(makers[[kind]](), auto_unbox = TRUE))
  sprintf('"%s": [\n%s\n]', kind, paste(rows, collapse = ",\n"))
}, "")
writeLines(c("{", paste(sections, collapse = ",\n"), "}"), output)
