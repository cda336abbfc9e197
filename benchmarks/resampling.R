# Times boot with glm on a logistic model. Arguments: the folder of the data, the formula, the number of draws.
arguments <- commandArgs(TRUE)
source("read_frame.R")
data <- read_frame(arguments[1])
formula <- as.formula(arguments[2])
coefficients_of <- function(data, rows) unname(coef(suppressWarnings(glm(formula, binomial, data[rows, ]))))
set.seed(1)
seconds <- system.time(drawn <- boot::boot(data, coefficients_of, as.integer(arguments[3])))[["elapsed"]]
samples <- jsonlite::read_json(file.path(arguments[1], "samples.json"), simplifyVector = TRUE)
cat(jsonlite::toJSON(
  list(seconds = seconds, draws = drawn$t, refits = t(apply(samples + 1, 1, coefficients_of, data = data))),
  digits = NA, auto_unbox = TRUE
))
