# Times one of pscl, betareg and glmmTMB at its defaults. Each computes its standard errors as it fits.
arguments <- commandArgs(TRUE)
source("read_frame.R")
frame <- read_frame(arguments[1])
name <- arguments[2]
first <- as.formula(arguments[3])
both <- as.formula(paste(arguments[3], "|", arguments[4]))
count <- if (grepl("Poisson", name)) "poisson" else "negbin"

fit <- function(rows) {
  switch(sub(" .*", "", name),
    "zero-inflated" = pscl::zeroinfl(both, rows, dist = count),
    hurdle = pscl::hurdle(both, rows, dist = count),
    beta = betareg::betareg(both, rows),
    "beta-binomial" = glmmTMB::glmmTMB(first, rows, glmmTMB::betabinomial(), dispformula = reformulate(arguments[4])),
    Tweedie = glmmTMB::glmmTMB(first, rows, glmmTMB::tweedie())
  )
}
invisible(suppressWarnings(fit(head(frame, 2000))))
times <- c()
while (sum(times) < 4 || (length(times) < 3 && times[1] < 10)) {
  started <- Sys.time()
  model <- fit(frame)
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
estimates <- if (inherits(model, "glmmTMB")) glmmTMB::fixef(model)$cond else coef(model)
cat(jsonlite::toJSON(
  list(seconds = median(times), slopes = unname(estimates[2:9]), llf = as.numeric(logLik(model))),
  digits = NA, auto_unbox = TRUE
))
