# Records random multinomial, ordinal and choice models: LC_ALL=en_US.UTF-8 Rscript categorical.R, in this folder.
source("mixed_data.R")
suppressMessages({library(nnet); library(ordinal); library(survival); library(sandwich); library(marginaleffects)})
set.seed(setting(2, 1))
options(marginaleffects_safe = FALSE)
n <- 160
d <- within(simulate_rows(n), {
  times <- sample(0:3, n, TRUE, c(1, 4, 3, 2))
  e <- round(runif(n, 0, 0.5), 2)
  site <- sample(20, n, TRUE)
  party <- c("green", "blue", "red")[max.col(cbind(0, 0.6 * x, -0.4 * x) - log(rexp(3 * n)))]
  grade <- findInterval(0.8 * x + rlogis(n), c(-1, 0, 1.2)) * 4 + 1
  A <- rpois(n, 2) + 1
  B <- rpois(n, exp(0.3 * x))
  C <- rpois(n, 1)
})
long <- merge(data.frame(id = 1:90, d[1:90, c("x", "b", "times", "site")]), data.frame(mode = c("air", "bus", "car")))
long <- within(long[long$mode == "car" | runif(nrow(long)) < 0.85, ], {
  cost <- round(runif(length(id), 1, 4), 1)
  wait <- round(rexp(length(id)), 1)
  seat <- sample(c("hard", "soft", "none"), length(id), TRUE)
  e <- round(runif(length(id)), 1)
  chosen <- ave(-0.6 * cost - log(rexp(length(id))), id, FUN = function(utility) utility == max(utility))
})

pieces <- c("f:x", "m", "b * h", "o", "poly(z, 2, raw = TRUE)", "h", "log(z)", "I(k > 1)", "g")
short <- function(x) unname(signif(x, 8))
errors <- function(v) short(sqrt(diag(v)))
repeated <- function(rows, options) if (is.null(options$freq_weights)) rows else rows[rep(seq_len(nrow(rows)), rows$times), ]
used <- function(formula, options) {
  rows <- d[complete.cases(d[all.vars(formula)]), ]
  repeated(if (is.null(options$subset)) rows else rows[rows$z < 4.7, ], options)
}
some <- function(...) { given <- list(...); given[runif(length(given)) < 0.4] }
right_side <- function(i) paste("f + x +", pieces[(i - 1) %% length(pieces) + 1])
slopes <- function(m, rows) short(as.matrix(as.data.frame(avg_slopes(m, newdata = rows, variables = "x"))[c("estimate", "std.error")]))

multinomial <- function(i) {
  counts <- i %% 3 == 0
  text <- paste(if (counts) "cbind(A, B, C)" else "party", "~", if (i %% 4 == 2) "0 +", right_side(i))
  options <- some(freq_weights = "times", subset = "z < 4.7", reference = if (!counts) "red")
  options <- Filter(length, options)
  rows <<- used(as.formula(text), options)
  rows$party <<- relevel(factor(rows$party), if (is.null(options$reference)) "blue" else "red")
  fit <- function(formula) do.call("multinom", list(formula, quote(rows), trace = FALSE, Hess = TRUE, maxit = 5000,
                                                    reltol = 1e-16, abstol = 0), envir = globalenv())
  m <- fit(as.formula(text))
  list(formula = text, model = "multinomial", options = options, names = rownames(vcov(m)),
       params = short(c(t(coef(m)))), bse = errors(vcov(m)), deviance = deviance(m), aic = AIC(m),
       predicted = short(predict(m, d[complete.cases(d), ][1:3, ], "probs")[, sort(colnames(fitted(m)))]),
       without_last = deviance(fit(update(as.formula(text), paste(". ~ . -", tail(labels(terms(m)), 1))))),
       last = tail(labels(terms(m)), 1), slopes = if (!counts && is.null(options$reference)) slopes(m, rows))
}

ordinal <- function(i) {
  link <- c("logit", "probit", "cloglog", "loglog", "cauchit")[(i - 1) %% 5 + 1]
  text <- paste("grade ~", right_side(i), if (i %% 2 == 0) "+ offset(e)")
  options <- c(some(freq_weights = "times", subset = "z < 4.7"), link = link)
  rows <<- transform(used(as.formula(text), options), grade = ordered(grade))
  m <- do.call("clm", list(as.formula(text), data = quote(rows), link = link, gradTol = 1e-10), envir = globalenv())
  order <- c(names(m$beta), names(m$alpha))
  peer <- if (link == "logit") do.call("polr", list(as.formula(text), quote(rows), Hess = TRUE,
    start = unname(coef(m)[order]), control = list(reltol = 1e-15)), envir = globalenv())
  new <- d[complete.cases(d), setdiff(names(d), "grade")][1:3, ]
  last <- tail(labels(terms(m)), 1)
  list(formula = text, model = "ordinal", options = options, names = order, params = short(coef(m)[order]),
       bse = errors(vcov(m)[order, order]), deviance = -2 * m$logLik, aic = AIC(m),
       # Both packages leave an offset out of predictions.
       predicted = if (i %% 2) short(predict(m, new)$fit),
       without_last = -2 * update(m, paste(". ~ . -", last))$logLik, last = last,
       conf_int = short(confint(profile(m, step.warn = 0, nsteps = 40))),
       clustered = if (!is.null(peer) && i %% 2) errors(vcovCL(peer, rows["site"], type = "HC0")),
       slopes = if (!is.null(peer) && i %% 2) slopes(peer, rows))
}

# Each three-part formula, with its columns spelt out for clogit.
own <- function(name, modes) sprintf("I(%s * (mode == '%s'))", name, modes)
others <- c("bus", "car")
spelt_out <- list(
  "cost + wait" = c(own(1, others), "cost", "wait"),
  "cost + offset(e) | x | wait" = c(own(1, others), "cost", "offset(e)", own("x", others), own("wait", c("air", others))),
  "seat + log(cost) | 0" = c("seat", "log(cost)"),
  "0 | b + x" = c(own(1, others), own("b", others), own("x", others)),
  "wait | 0 | cost" = c("wait", own("cost", c("air", others))))
choice <- function(i) {
  at <- (i - 1) %% length(spelt_out) + 1
  options <- some(freq_weights = "times")
  rows <- repeated(long, options)
  rows$set <- paste(rows$id, ave(rows$id, rows$id, rows$mode, FUN = seq_along))
  rows <<- rows
  formula <- reformulate(c(spelt_out[[at]], "strata(set)"), "chosen")
  m <- clogit(formula, rows, method = "breslow", eps = 1e-11)
  scores <- rowsum(residuals(m, "dfbeta"), rows$site)
  list(formula = paste("chosen ~", names(spelt_out)[at]), model = "choice", options = options, params = short(coef(m)),
       bse = errors(vcov(m)), deviance = -2 * m$loglik[2], aic = AIC(m),
       clustered = errors(crossprod(scores) * nrow(scores) / (nrow(scores) - 1)))
}

each <- function(model) lapply(seq_len(setting(1, 6)), function(i) Filter(length, model(i)))
record(list(data = d, long = long, cases = c(each(multinomial), each(ordinal), each(choice))), "categorical.json")
