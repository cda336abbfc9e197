# Fits each case of awkward.py with glmmTMB. Argument: their file.
suppressWarnings(library(glmmTMB))
fit <- function(case) {
  family <- if (case$family == "negative.binomial") nbinom2 else get(case$family)
  warned <- FALSE
  model <- withCallingHandlers(
    try(glmmTMB(as.formula(case$formula), as.data.frame(case$frame), family(case$link)), silent = TRUE),
    warning = function(w) {
      warned <<- TRUE
      invokeRestart("muffleWarning")
    }
  )
  # logLik gives NA where the Hessian is not positive definite, so the objective itself is read.
  if (inherits(model, "try-error")) list(llf = NA, warned = TRUE)
  else list(llf = -model$fit$objective, warned = warned, parameters = unname(model$fit$par))
}
cases <- jsonlite::read_json(commandArgs(TRUE)[1], simplifyVector = TRUE, simplifyDataFrame = FALSE)
cat(jsonlite::toJSON(list(fits = lapply(cases, fit)), digits = NA, auto_unbox = TRUE, na = "null"))
