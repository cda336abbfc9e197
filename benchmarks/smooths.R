# Times one of mgcv's fitters by REML, at its default tolerance.
arguments <- commandArgs(TRUE)
source("read_frame.R")
suppressMessages(library(mgcv))
frame <- read_frame(arguments[1])
formula <- as.formula(arguments[2])
fit <- switch(arguments[3],
  gam = function() gam(formula, binomial, frame, method = "REML"),
  bam = function() bam(formula, binomial, frame, discrete = TRUE),
  "bam, 2 threads" = function() bam(formula, binomial, frame, discrete = TRUE, nthreads = 2)
)

times <- c()
while (sum(times) < 4 || (length(times) < 3 && times[1] < 10)) {
  started <- Sys.time()
  model <- fit()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
link <- predict(model, head(frame, as.integer(arguments[4])), discrete = FALSE)
cat(jsonlite::toJSON(list(seconds = median(times), link = as.numeric(link)), digits = NA, auto_unbox = TRUE))
