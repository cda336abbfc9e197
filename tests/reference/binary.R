# Records R's numbers for proportions and for binary classification.
#
#     Rscript tests/reference/binary.R
counts <- list(c(0, 100, 0.03), c(7, 20, 0.5), c(20, 20, 0.9), c(3, 11, 0.6), c(5, 10, 0.5), c(682, 925, 0.75))
proportions <- lapply(counts, function(case) {
  k <- case[1]; n <- case[2]; p <- case[3]
  list(
    k = k, n = n, p = p, exact = binom.test(k, n, conf.level = 0.9)$conf.int[1:2],
    wilson = suppressWarnings(prop.test(k, n, conf.level = 0.9, correct = FALSE))$conf.int[1:2],
    jeffreys = qbeta(c(0.05, 0.95), k + 0.5, n - k + 0.5),
    p_values = sapply(c("two.sided", "less", "greater"), function(side) binom.test(k, n, p, side)$p.value, simplify = FALSE)
  )
})

# Odd rows train the model, and even rows are new to it.
train <- MASS::birthwt[c(TRUE, FALSE), ]
fit <- glm(low ~ lwt + smoke, binomial, train)
score <- function(rows) {
  y <- rows$low
  # Identical rows can differ in their last bit, which pROC would not count as a tie.
  p <- signif(predict(fit, rows, type = "response"), 12)
  eta <- qlogis(p)
  curve <- pROC::roc(y, p, direction = "<", quiet = TRUE)
  bin <- cut(p, quantile(p, 0:5 / 5), include.lowest = TRUE)
  observed <- rowsum(cbind(1 - y, y), bin)
  expected <- rowsum(cbind(1 - p, p), bin)
  full <- sum(dbinom(y, 1, p, log = TRUE))
  null <- sum(dbinom(y, 1, mean(y), log = TRUE))
  spread <- mean((eta - mean(eta))^2)
  list(
    auc = as.numeric(pROC::ci.auc(curve, method = "delong")),
    sensitivity = curve$sensitivities, specificity = curve$specificities,
    confusion = unclass(table(y, p > 0.3)), trials = unname(rowSums(observed)), events = unname(observed[, 2]),
    hosmer_lemeshow = sum((observed - expected)^2 / expected),
    measures = list(
      r2_mcfadden = 1 - full / null,
      r2_nagelkerke = (1 - exp(2 * (null - full) / length(y))) / (1 - exp(2 * null / length(y))),
      r2_tjur = mean(p[y == 1]) - mean(p[y == 0]), r2_mckelvey_zavoina = spread / (spread + pi^2 / 3),
      brier = mean((y - p)^2)
    )
  )
}
parts <- list(proportions = proportions, train = score(train), new = score(MASS::birthwt[c(FALSE, TRUE), ]))
rows <- vapply(parts, function(part) jsonlite::toJSON(part, auto_unbox = TRUE, digits = I(12)), "")
writeLines(c("{", paste(sprintf('"%s": %s', names(parts), rows), collapse = ",\n"), "}"), "tests/reference/binary.json")
