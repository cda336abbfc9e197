# Times glmnet's path and its cross-validation on a ready matrix, at its default tolerance.
arguments <- commandArgs(TRUE)
source("read_frame.R")
suppressMessages(library(glmnet))
frame <- read_frame(arguments[1])
predictors <- frame[setdiff(names(frame), c("y", "fold", "exposure"))]
x <- if (is.factor(predictors[[1]])) Matrix::sparse.model.matrix(~., predictors)[, -1] else as.matrix(predictors)
given <- list(x = x, y = frame$y, family = arguments[2], alpha = as.numeric(arguments[3]))
if (!is.null(frame$exposure)) given$offset <- log(frame$exposure)

timed <- function(call) {
  times <- c()
  while (sum(times) < 4 || (length(times) < 3 && times[1] < 10)) {
    started <- Sys.time()
    result <- call()
    times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
  }
  list(seconds = median(times), result = result)
}
# By name, since do.call would put the whole matrix in the call that glmnet keeps.
path <- timed(function() with(given, glmnet(x, y, family, alpha = alpha, offset = given$offset)))
cv <- timed(function() with(given, cv.glmnet(x, y, family = family, alpha = alpha, offset = given$offset, foldid = frame$fold)))

cat(jsonlite::toJSON(
  list(
    path = path$seconds, cv = cv$seconds, penalties = path$result$lambda,
    slopes = t(as.matrix(path$result$beta)), losses = cv$result$cvm
  ),
  digits = NA, auto_unbox = TRUE
))
