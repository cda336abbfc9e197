# Records R's numbers for validation: boot, pROC, mice and MuMIn.
#
#     Rscript tests/reference/validation.R
set.seed(1)
births <- MASS::birthwt
is_odd <- seq_len(nrow(births)) %% 2 == 1

# Identical rows can differ in their last bit, which pROC would not count as a tie.
curve <- function(fit, rows) pROC::roc(rows$low, round(predict(fit, rows), 10), direction = "<", quiet = TRUE)
delong <- function(train, test) {
  curves <- lapply(c(low ~ lwt + smoke, low ~ smoke + ui), function(formula) curve(glm(formula, binomial, train), test))
  found <- pROC::roc.test(curves[[1]], curves[[2]], method = "delong")
  list(z = unname(found$statistic), p = found$p.value, aucs = unname(found$estimate), interval = found$conf.int[1:2])
}

# Each imputation fills the weights of the youngest mothers in its own way.
filled <- lapply(1:4, function(i) transform(births, lwt = ifelse(age < 20, 60 + 15 * i + (i - 2) * bwt / 100, lwt)))
pooled <- function(formula, family) {
  found <- mice::pool(lapply(filled, function(rows) glm(formula, family, rows)))
  table <- summary(found, conf.int = TRUE)
  cbind(table[c("estimate", "std.error", "statistic", "df", "p.value", "2.5 %", "97.5 %")], found$pooled$fmi)
}

# Rows with a missing value are in no fit, but give their ages to the knots.
gappy <- transform(births, lwt = ifelse(age > 31, NA, lwt))
folds <- seq_len(nrow(gappy)) %% 4
out_of_fold <- numeric(nrow(gappy))
for (fold in 0:3) {
  fit <- glm(bwt ~ splines::ns(age, 3) + lwt, Gamma("log"), gappy[folds != fold, ])
  out_of_fold[folds == fold] <- predict(fit, gappy[folds == fold, ], type = "response")
}

held <- MASS::Insurance[c(FALSE, FALSE, TRUE), ]
claims <- glm(Claims ~ factor(District) + offset(log(Holders)), poisson, MASS::Insurance[c(TRUE, TRUE, FALSE), ])
mu <- predict(claims, held, type = "response")

drawn <- boot::boot(births, function(rows, at) coef(glm(low ~ lwt + smoke, binomial, rows[at, ])), 20000)

jsonlite::write_json(
  list(
    aicc = list(
      binomial = MuMIn::AICc(glm(low ~ lwt + smoke, binomial, births)),
      gaussian = MuMIn::AICc(glm(bwt ~ lwt + smoke, gaussian, births)),
      negative.binomial = MuMIn::AICc(MASS::glm.nb(Days ~ Eth + Age, MASS::quine))
    ),
    delong = list(own = delong(births, births), new = delong(births[is_odd, ], births[!is_odd, ])),
    pool = lapply(list(binomial = pooled(low ~ lwt + smoke, binomial), gaussian = pooled(bwt ~ lwt + smoke, gaussian)), as.matrix),
    leave_one_out = boot::cv.glm(births, glm(low ~ lwt + smoke, binomial, births))$delta[1],
    out_of_fold = out_of_fold[!is.na(gappy$lwt)],
    held_out = list(
      deviance = sum(poisson()$dev.resids(held$Claims, mu, 1)),
      null_deviance = deviance(glm(Claims ~ offset(log(Holders)), poisson, held)),
      rmse = sqrt(mean((held$Claims - mu)^2)), mae = mean(abs(held$Claims - mu))
    ),
    bootstrap = list(
      std_error = apply(drawn$t, 2, sd),
      interval = t(sapply(1:3, function(at) boot::boot.ci(drawn, type = "perc", index = at)$percent[4:5]))
    )
  ),
  "tests/reference/validation.json", digits = 12, auto_unbox = TRUE
)
