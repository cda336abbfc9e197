# Records what R's plot(glm) draws. Run from this folder.
fit <- glm(Claims ~ District + Group + Age + offset(log(Holders)), poisson, MASS::Insurance)
eta <- predict(fit)
pearson <- residuals(fit, "pearson")
standardised <- rstandard(fit, type = "pearson")
size <- abs(rstandard(fit))
panel <- function(x, y, extremity) {
  list(x = unname(x), y = unname(y), smooth = lowess(x, y, iter = 0, delta = 0),
       named = order(-abs(extremity))[1:3] - 1)
}
jsonlite::write_json(list(
  panel(eta, pearson, pearson),
  panel(qnorm((1 + ppoints(size)) / 2)[rank(size)], size, size)[-3],
  panel(eta, sqrt(abs(standardised)), standardised),
  panel(hatvalues(fit), standardised, cooks.distance(fit))
), "plots.json", digits = 6)
