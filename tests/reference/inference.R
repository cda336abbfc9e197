# Records what R computes after random fits: LC_ALL=en_US.UTF-8 Rscript inference.R, in this folder.
source("mixed_data.R")
suppressMessages({library(sandwich); library(car); library(emmeans); library(marginaleffects)})
set.seed(setting(2, 1))
options(marginaleffects_numDeriv = list(method = "Richardson"), marginaleffects_safe = FALSE)
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)
n <- 120
d <- within(simulate_rows(n), {
  w <- sample(1:3, n, TRUE)
  times <- sample(0:3, n, TRUE, c(1, 4, 3, 2))
  e <- round(runif(n, 0, 0.05), 3)
  site <- sample(20, n, TRUE)
  year <- sample(15, n, TRUE)
  yes <- rbinom(n, 1, plogis(0.6 * x - 0.4))
  trials <- sample(8:15, n, TRUE)
  wins <- rbinom(n, trials, plogis(0.2 * x - 0.4))
  count <- rnbinom(n, 4, mu = exp(2 + 0.1 * x))
  amount <- round(rgamma(n, 12, 12 / exp(1 + 0.1 * x)), 2)
})

kinds <- strsplit(c("binomial logit", "poisson log", "gaussian identity", "Gamma inverse", "quasibinomial probit",
                    "negative.binomial log", "inverse.gaussian log", "binomial cloglog", "quasipoisson sqrt",
                    "gaussian log"), " ")
pieces <- c("f:x", "I(f == 'hi')", "m", "b * h", "I(x^2)", "o", "b/z", "I(2 * x)", "poly(z, 2, raw = TRUE)", "h",
            "z", "b", "log(z)", "I(k > 1)", "offset(e)")
frame <- function(x) {
  x <- as.data.frame(x, check.names = FALSE)
  list(index = I(rownames(x)), columns = I(names(x)), data = unname(signif(as.matrix(x), 8)))
}
estimates <- function(x, columns) unname(signif(as.matrix(as.data.frame(x)[columns]), 8))
tested <- c("estimate", "std.error")

one <- function(i) {
  name <- kinds[[(i - 1) %% length(kinds) + 1]][1]
  link <- kinds[[(i - 1) %% length(kinds) + 1]][2]
  left <- if (grepl("^(quasi)?binomial", name)) pick(c("yes", "cbind(wins, trials - wins)"))
    else if (grepl("poisson|negative", name)) "count" else "amount"
  right <- c(if (i %% 7 == 3) "0", "f", "x", pieces[(i - 1) %% length(pieces) + 1], pick(pieces))
  case <- list(formula = paste(left, "~", paste(right, collapse = " + ")), family = name, link = link)
  given <- list(weights = "w", offset = "e", freq_weights = "times")[runif(3) < 0.3]
  rows <- d[complete.cases(d[all.vars(as.formula(case$formula))]), ]
  if (!is.null(given$freq_weights)) rows <- rows[rep(seq_len(nrow(rows)), rows$times), ]
  rows <<- rows
  # Any tighter, and R no longer finds aliased columns.
  call <- c(list(as.formula(case$formula, globalenv()), data = quote(rows), control = glm.control(1e-11, 200)),
            lapply(given[names(given) != "freq_weights"], str2lang))
  is_nb <- name == "negative.binomial"
  m <<- if (is_nb) do.call("glm.nb", call, envir = globalenv())
    else do.call("glm", c(call, family = call(name, link)), envir = globalenv())
  test <- if (name %in% c("binomial", "poisson") || is_nb) "Chisq" else "F"
  first <- head(which(!grepl(".", rownames(rows), fixed = TRUE)), 4)
  known <- !is.na(coef(m))
  errors <- function(v) sqrt(diag(v))
  wanted <- alist(
    conf_int = frame(confint(profile(m, del = 0.1, maxsteps = 60))[known, ]),
    anova = frame(anova(m, test = test)),
    anova_rao = frame(anova(m, test = "Rao")),
    nested = if (!is_nb) frame(anova(update(m, . ~ . - x), m, test = test)),
    type2 = frame(Anova(m)),
    type2_f = frame(Anova(m, test.statistic = "F")),
    type2_wald = frame(Anova(m, test.statistic = "Wald")),
    type3 = frame(Anova(m, type = 3, singular.ok = TRUE)),
    drop1 = frame(drop1(m, test = "Chisq")),
    drop1_f = if (test == "F") frame(drop1(m, test = "F")),
    # R's own statistic supposes an intercept.
    drop1_rao = if (right[1] != "0") frame(drop1(m, test = "Rao")),
    add1 = frame(add1(m, ~ . + g + k + f:x, test = test)),
    step = I(as.character(step(m, ~ . + g + k + f:x, trace = 0)$anova$Step)),
    robust = c(lapply(setNames(nm = paste0("HC", 0:3)), function(type) errors(vcovHC(m, type))),
               list(one_way = errors(vcovCL(m, rows["site"], type = "HC0")),
                    two_way = errors(vcovCL(m, rows[c("site", "year")], type = "HC1")))),
    influence = frame(cbind(hat = hatvalues(m), cooks_distance = cooks.distance(m), rstandard = rstandard(m),
                            rstudent = rstudent(m))[first, ]),
    dfbetas = frame(dfbetas(m)[first[1:2], ]),
    vif = as.matrix(vif(m))[, 1],
    wald_test = linearHypothesis(m, c("fmid = fhi", "x = 0.1"), singular.ok = TRUE)$Chisq[2],
    delta_method = estimates(deltaMethod(coef(m)[known], "exp(fhi) * x", vcov(m)[known, known]), c("Estimate", "SE")),
    avg_slopes = estimates(avg_slopes(m, variables = "x"), tested),
    avg_comparisons = estimates(avg_comparisons(m, variables = "x", comparison = "ratioavg"), tested),
    avg_predictions = estimates(avg_predictions(m, by = "f", type = "response"), tested),
    emmeans = estimates(summary(emmeans(m, "f", type = "response", offset = 0, nesting = NULL)), c(2, 3, 5, 6)),
    pairwise = estimates(summary(pairs(emmeans(m, "f", nesting = NULL))), c(2, 3, 6)))
  # Where R fails, it is no reference.
  found <- lapply(wanted, function(x) tryCatch(suppressMessages(suppressWarnings(eval(x))), error = function(e) NULL))
  c(case, list(options = given), Filter(length, found))
}
cases <- lapply(seq_len(setting(1, length(kinds))), function(i) tryCatch(one(i), warning = function(e) NULL))

# marginaleffects learns a spline's knots again from each changed column, so these come from predict itself.
spline <- glm(yes ~ ns(x, 3) + f, binomial("probit"), d)
mean_at <- function(shift) mean(predict(spline, transform(d, x = x + shift), type = "response"))
spline <- list(slope = (mean_at(1e-5) - mean_at(-1e-5)) / 2e-5, plus_one = mean_at(1) - mean_at(0),
               by_group = as.list(tapply(fitted(spline), d$f, mean)))

crossed <- glm(yes ~ x * f + b, binomial, d)
estimates <- function(table) unname(as.matrix(as.data.frame(table)[c("estimate", "std.error")]))
slopes <- marginaleffects::avg_slopes(crossed, variables = "x", by = "f")
ratios <- marginaleffects::avg_comparisons(crossed, variables = "f", by = "b", comparison = "ratioavg")
ratios <- ratios[order(match(sub("^mean.(\\w+).*", "\\1", ratios$contrast), levels(d$f)), ratios$b), ]
within <- list(levels = as.character(slopes$f), slopes = estimates(slopes), ratios = estimates(ratios))

transformed <- lapply(c("log(z)", "log10(z)", "log1p(z)", "log(z + 2)", "sqrt(z)", "sqrt(z + 1)"), function(left) {
  means <- emmeans(glm(as.formula(paste(left, "~ f + x")), gaussian, d), "f", type = "response")
  numbers <- function(table, columns) unname(as.matrix(as.data.frame(table)[columns]))
  list(left = left, means = numbers(means, c(2, 3, 5, 6)), pairs = numbers(pairs(means), 2:3))
})
record(list(data = d, spline = spline, within = within, transformed = transformed, cases = Filter(length, cases)), "inference.json")
