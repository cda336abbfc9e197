# Times glmmTMB from a frame to standard errors. Arguments: the folder of the data, the formula, the family.
arguments <- commandArgs(TRUE)
suppressWarnings(library(glmmTMB))
source("read_frame.R")
data <- read_frame(arguments[1])
times <- c()
while (sum(times) < 4) {
  times <- c(times, system.time({
    model <- glmmTMB(as.formula(arguments[2]), data, arguments[3])
    errors <- sqrt(diag(vcov(model)$cond))
  })[["elapsed"]])
}
cat(jsonlite::toJSON(
  list(seconds = median(times), params = unname(fixef(model)$cond), errors = unname(errors), llf = c(logLik(model))),
  digits = NA, auto_unbox = TRUE
))
