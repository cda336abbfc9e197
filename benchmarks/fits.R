# Times glm or fixest::feglm. Arguments: which, the folder of the data, the formula, the family, the link or "default".
arguments <- commandArgs(TRUE)
source("read_frame.R")
data <- read_frame(arguments[2])
family <- if (arguments[5] == "default") get(arguments[4])() else get(arguments[4])(arguments[5])
fit <- if (arguments[1] == "glm") {
  function() summary(model <<- glm(as.formula(arguments[3]), family, data))$coefficients[, 2]
} else {
  fixest::setFixest_nthreads(parallel::detectCores())
  function() fixest::se(model <<- fixest::feglm(as.formula(arguments[3]), data, family, vcov = "iid", notes = FALSE))
}
before <- sum(gc(reset = TRUE)[, 2])
times <- c()
while (length(times) < 500 && (sum(times) < 4 || (length(times) < 3 && times[1] < 4))) {
  model <- NULL
  started <- Sys.time()
  errors <- fit()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  if (length(times) == 1) megabytes <- sum(gc()[, 6]) - before
}
cat(jsonlite::toJSON(
  list(seconds = median(times), megabytes = megabytes, fitted = head(fitted(model), 200), errors = errors),
  digits = NA, auto_unbox = TRUE
))
