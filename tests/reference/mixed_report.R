# Records lme4's and lmerTest's summaries, performance's ICC and R², and broom.mixed's tables.
#
#     LC_ALL=en_US.UTF-8 Rscript tests/reference/mixed_report.R
suppressMessages({
  library(lmerTest)
  library(broom.mixed)
})
set.seed(15)

# Simulated: 25 groups g of 8 rows, crossed with 10 groups h.
n <- 200
d <- data.frame(g = sprintf("g%02d", rep(1:25, each = 8)), h = sample(letters[1:10], n, TRUE))
d$town <- sample(c("Ash", "New York City", "Old Town Road", "UPPER CASE"), n, TRUE)
d$x <- round(rnorm(n), 2)
d$z <- round(rexp(n), 2)
d$w <- sample(1:4, n, TRUE)
by_g <- function(sd) rnorm(25, 0, sd)[factor(d$g)]
eta <- 0.4 * d$x + by_g(0.7) + rnorm(10, 0, 0.4)[factor(d$h)]
d$y <- round(10 + 3 * eta + by_g(1.5) * d$x + by_g(1.5) * d$z + rnorm(n), 2)
d$count <- rnbinom(n, mu = exp(1 + eta), size = 4)
d$yes <- rbinom(n, 1, plogis(1.5 * eta))
d$flat <- round(rnorm(n), 2)
d$flat <- d$flat - ave(d$flat, d$g) + 5
d$id <- 1:n
d$side <- ifelse(d$x > 0, "right", "left")

quietly <- function(value) suppressWarnings(suppressMessages(value))
linear <- function(formula, ...) {
  control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
  quietly(do.call(lmer, list(as.formula(formula), d, control = control, ...)))
}
general <- function(formula, family) {
  control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10))
  quietly(do.call(glmer, list(as.formula(formula), d, family, control = control)))
}

printed <- function(model) {
  lines <- trimws(capture.output(print(summary(model))), "right")
  last <- c(grep("^(optimizer|fit warnings|Correlation matrix not)", lines), length(lines) + 1)[1] - 1
  lines[grep("AIC|REML criterion", lines)[1]:last]
}
case <- function(formula, options = NULL, model = linear(formula)) {
  list(formula = formula, options = options, lines = printed(model))
}
summaries <- list(
  case("y ~ x + (x | g)"),
  case("y ~ x + z + (x + z | g) + (1 | h)"),
  case("y ~ x + (x || g)", list(reml = FALSE), linear("y ~ x + (x || g)", REML = FALSE)),
  case("y ~ 1 + (1 | g/side)"),
  case("y ~ town * x + poly(z, 3) + (1 | g)"),
  case("y ~ town * x * z + (1 | g)"),
  case("y ~ x + I(2 * x) + z + (1 | g)"),
  case("I(y / 1000) ~ x + (1 | g)"),
  case("flat ~ 1 + (1 | g)"),
  case("y ~ x + (1 | g)", list(weights = "w"), linear("y ~ x + (1 | g)", weights = d$w)),
  case("count ~ x + (1 | g) + (1 | h)", list(family = "poisson"), general("count ~ x + (1 | g) + (1 | h)", poisson)),
  case("yes ~ x + (1 | g)", list(family = "binomial", quadrature = 1), general("yes ~ x + (1 | g)", binomial))
)

shares <- function(formula, family = "gaussian", link = "identity", model) {
  r2 <- quietly(performance::r2_nakagawa(model))
  measures <- list(
    icc = quietly(performance::icc(model))$ICC_adjusted,
    r2_marginal = unname(r2$R2_marginal), r2_conditional = unname(r2$R2_conditional)
  )
  list(formula = formula, family = family, link = link, measures = measures)
}
by_tmb <- function(formula, family, link, own) {
  shares(formula, family, link, quietly(do.call(glmmTMB::glmmTMB, list(as.formula(formula), quote(d), own))))
}
measures <- list(
  shares("y ~ x + (x | g) + (1 | h)", model = linear("y ~ x + (x | g) + (1 | h)")),
  by_tmb("yes ~ x + (1 | g)", "binomial", "logit", binomial()),
  by_tmb("yes ~ x + (1 | g)", "binomial", "probit", binomial("probit")),
  by_tmb("yes ~ x + (1 | g)", "binomial", "cloglog", binomial("cloglog")),
  by_tmb("count ~ x + (1 | g) + (1 | h)", "poisson", "log", poisson()),
  by_tmb("count ~ x + (1 | g) + (1 | id)", "poisson", "log", poisson()),
  by_tmb("I(count + 9) ~ x + (1 | g)", "poisson", "sqrt", poisson("sqrt")),
  by_tmb("count ~ x + (1 | g)", "negative.binomial", "log", glmmTMB::nbinom2()),
  by_tmb("I(count + 1) ~ x + (1 | g)", "Gamma", "log", Gamma("log"))
)

model <- linear("y ~ x + (x | g) + (1 | h)")
tables <- list(
  fixed = tidy(model, "fixed"), ran_pars = tidy(model, "ran_pars"), ran_vals = tidy(model, "ran_vals", conf.int = TRUE),
  coef = coef(model)$g, augment = as.data.frame(augment(model))[1:5, c(".fitted", ".fixed", ".resid")],
  vif = unname(car::vif(linear("y ~ town + x * z + (1 | g)"))[, 1])
)

jsonlite::write_json(
  list(data = d, summaries = summaries, measures = measures, tables = tables), "tests/reference/mixed_report.json",
  dataframe = "columns", auto_unbox = TRUE, digits = 10, null = "null"
)
