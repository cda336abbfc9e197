# Records doses, tests of fit, expected frequencies and the like for simulated data: Rscript after_fit.R, in this folder.
source("mixed_data.R")
suppressMessages({library(AER); library(pscl); library(nnet); library(lme4)})
set.seed(setting(2, 5))
n <- 120
d <- data.frame(dose = rep(c(1, 2, 4, 8, 16, 32), 20), g = rep(c("a", "b"), each = 60), x = round(rnorm(n), 2),
                z = round(rnorm(n), 2), site = rep(1:10, each = 12), plot = rep(1:30, each = 4))
d$hit <- rbinom(n, 80, plogis(log(d$dose) - 2 + 0.7 * (d$g == "b")))
d$visits <- rnbinom(n, 1.5, mu = exp(1 + 0.6 * d$x + 0.15 * d$z)) * rbinom(n, 1, 0.8)
d$grade <- findInterval(1.5 * d$x + rlogis(n), c(-1, 1))
d$score <- round(d$x + rnorm(10)[d$site] + rnorm(30)[d$plot] + rnorm(n), 2)
d$total <- rpois(n, exp(3 + 0.3 * d$x))
doses <- function(link) {
  m <- glm(cbind(hit, 80 - hit) ~ 0 + g + log(dose), binomial(link), d)
  own <- lapply(1:2, function(at) dose.p(m, c(at, 3), c(0.1, 0.5, 0.99)))
  list(link = link, log_dose = unlist(lapply(own, as.vector)), se = unlist(lapply(own, attr, "SE")))
}
plain <- glm(visits ~ x + z, poisson, d)
spread <- function(power) with(dispersiontest(plain, trafo = power), list(power = power, found = unname(c(estimate, statistic, p.value))))
nb <- glm.nb(visits ~ x + z, d)
rows <- function(table) unname(as.matrix(table))
zeros <- zeroinfl(visits ~ x | 1, d, dist = "negbin", reltol = 1e-14)
cells <- glm(total ~ x, poisson, d)
classes <- list(multinomial = multinom(grade ~ x + g, d, trace = FALSE, reltol = 1e-14), ordinal = polr(factor(grade) ~ x + g, d))
nested <- lmer(score ~ x + (1 | site / plot), d)
record(list(
  data = d, doses = lapply(c("logit", "probit", "cloglog"), doses), dispersion = lapply(c(1, 1.5, 2), spread),
  dropped = rows(dropterm(nb, test = "Chisq")), added = rows(addterm(nb, ~ . + g + x:z, test = "Chisq")),
  chosen = attr(terms(stepAIC(nb, ~ (x + z + g)^2, trace = 0)), "term.labels"),
  expected = list(poisson = sapply(0:5, function(k) sum(dpois(k, fitted(plain)))), zeros = unname(colSums(predict(zeros, type = "prob"))[1:6])),
  misfit = c(deviance(cells), sum(residuals(cells, "pearson")^2)),
  classes = lapply(classes, function(m) as.character(predict(m))),
  by_site = unname(predict(nested, re.form = ~ (1 | site)))), "after_fit.json")
