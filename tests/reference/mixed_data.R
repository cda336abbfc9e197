# Simulated columns of every kind, and random formulas over them. Sourced by formula.R and fit.R.
suppressMessages({library(splines); library(MASS); library(jsonlite)})
pick <- function(x) x[[sample.int(length(x), 1)]]

simulate_rows <- function(n, spread = 1) {
  d <- data.frame(
    x = round(rnorm(n, 0, spread), 2), z = round(runif(n, 2 - spread, 4 + spread), 2),
    k = sample(rep_len(c(0, 0, 0, 1, 2, 3, 5, 10), n)), m = round(rnorm(n, 5), 1),
    f = factor(sample(rep_len(c("lo", "mid", "hi"), n)), c("lo", "mid", "hi")),
    o = factor(sample(rep_len(c("s", "m", "l", "xl"), n)), c("s", "m", "l", "xl"), ordered = TRUE),
    g = sample(rep_len(c("b", "A", "_c", "\u00e9"), n)), h = sample(rep_len(c("u10", "u2"), n)),
    b = sample(rep_len(c(TRUE, FALSE), n)), `my var` = round(runif(n), 2), check.names = FALSE)
  d$m[sample(n, 2)] <- NA
  d$h[sample(n, 1)] <- NA
  d
}

# Records a sample. For a larger one: Rscript SCRIPT COUNT SEED FILE
run <- commandArgs(TRUE)
setting <- function(position, default) if (length(run) >= position) run[position] else default
record <- function(content, file) {
  text <- toJSON(content, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
  writeLines(gsub('{"formula"', '\n{"formula"', text, fixed = TRUE), setting(3, file))
}
