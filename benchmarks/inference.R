# Times confint, drop1 and step on a logistic model. Arguments: the folder of the data, the formula.
arguments <- commandArgs(TRUE)
source("read_frame.R")
data <- read_frame(arguments[1])
model <- glm(as.formula(arguments[2]), binomial, data)
timed <- function(answer) list(seconds = system.time(answer)[["elapsed"]], answer = I(answer))
cat(jsonlite::toJSON(
  list(
    conf_int = timed(unname(suppressMessages(confint(model)))),
    drop1 = timed(drop1(model, test = "Chisq")$LRT[-1]),
    step = timed(as.character(step(model, trace = 0)$anova$Step))
  ),
  digits = NA, auto_unbox = TRUE
))
