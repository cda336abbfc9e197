# Times geeglm, svyglm or mlogit at its default tolerance. The design and the index are made beforehand.
arguments <- commandArgs(TRUE)
source("read_frame.R")
frame <- read_frame(arguments[1])
formula <- as.formula(arguments[3])
option <- arguments[4]
suppressMessages(library(arguments[2], character.only = TRUE))
fit <- switch(arguments[2],
  geepack = function() geeglm(formula, binomial, frame, id = id, waves = visit, corstr = option),
  survey = {
    design <- svydesign(as.formula(option), strata = ~stratum, weights = ~weight, data = frame)
    function() svyglm(formula, design, family = quasibinomial)
  },
  mlogit = {
    indexed <- dfidx(frame, idx = list(c("occasion", "person"), "option"))
    random <- setNames(rep("n", as.integer(option)), paste0("x", seq_len(as.integer(option)) - 1))
    function() mlogit(formula, indexed, rpar = random, R = as.integer(arguments[5]), halton = NA, panel = TRUE)
  }
)

times <- c()
while (sum(times) < 4 || (length(times) < 3 && times[1] < 10)) {
  started <- Sys.time()
  model <- fit()
  errors <- sqrt(diag(vcov(model)))
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
found <- list(seconds = median(times), params = as.numeric(coef(model)), bse = as.numeric(errors))
cat(jsonlite::toJSON(found, digits = NA, auto_unbox = TRUE))
