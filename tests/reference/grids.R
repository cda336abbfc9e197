# Marginal means with nested factors, empty cells and exposures, on simulated data. Writes grids.json.
suppressMessages({library(emmeans); library(jsonlite); library(nnet)})
set.seed(12)

# Areas have different numbers of sites, and sites of plots. `number` and `bed` count them again within each.
plots <- data.frame(
  area = rep(c("east", "north", "west"), c(5, 3, 7)),
  site = rep(paste0("s", c(4, 1, 6, 2, 7, 3, 5)), c(2, 3, 3, 2, 1, 2, 2)),
  number = rep(paste0("n", c(1, 2, 1, 1, 2, 3, 4)), c(2, 3, 3, 2, 1, 2, 2)),
  plot = sprintf("p%02d", sample(15)),
  bed = paste0("b", c(1, 2, 1, 2, 3, 1, 2, 3, 1, 2, 1, 1, 2, 1, 2)))
d <- plots[rep(1:15, sample(8:13, 15, TRUE)), ]
n <- nrow(d)
d <- transform(d, feed = rep_len(c("hay", "oats"), n), g = sample(c("a", "b", "c", "d"), n, TRUE),
               x = round(rnorm(n), 2), t = round(rexp(n) + 0.2, 2), u = round(runif(n, 1, 3), 2),
               wet = as.numeric(site %in% c("s1", "s2", "s6")), row.names = NULL)
d$h <- ifelse(d$g == "d", "u", sample(c("u", "v"), n, TRUE))
d$y <- round(rnorm(n, d$x + (d$area == "west") + (d$g == "b") / 2), 2)
d$count <- rpois(n, d$t * (4 + (d$area == "east")))
d$grade <- sample(1:3, n, TRUE)

case <- function(formula, factor, by = NULL, at = list(), kind = "gaussian") {
  data <- transform(d, grade = factor(grade))
  form <- as.formula(formula)
  several <- kind == "multinomial"
  model <- if (several) multinom(form, data, trace = FALSE, reltol = 1e-15, maxit = 1000) else glm(form, kind, data)
  grid <- if (several) ref_grid(model, at = at, mode = "prob", data = data) else ref_grid(model, at = at, data = data)
  means <- emmeans(grid, factor, by = c(by, if (several) "grade"), type = "response")
  listed <- function(table) {
    table <- as.data.frame(table)
    # A group with one mean has a row that compares nothing.
    if (!is.null(table$contrast)) table <- table[table$contrast != "(nothing)", ]
    is_label <- seq_along(table) < match("SE", names(table)) - 1
    numbers <- table[!is_label & !names(table) %in% c("df", "null")]
    names(numbers) <- c("estimate", "std_error", "conf_low", "conf_high", "statistic", "p_value")
    data.frame(lapply(table[is_label], as.character), numbers)
  }
  list(formula = formula, factor = I(factor), by = I(as.character(by)), at = at, kind = kind,
       means = listed(summary(means, infer = TRUE)),
       pairs = if (!several) listed(summary(pairs(means), infer = TRUE)))
}

cases <- suppressMessages(list(
  case("count ~ area / site", "area", kind = "poisson"),
  case("y ~ area + site + x", "area"),
  case("y ~ site + area + x", "site"),
  case("y ~ area + site + feed", "feed"),
  case("y ~ area + site * feed", "feed", by = "area"),
  case("y ~ area + site * feed", "feed", by = "site"),
  case("count ~ area + site * feed", c("feed", "site"), kind = "poisson"),
  case("y ~ area + site * x", "site", by = "area", at = list(x = 1)),
  case("y ~ area / number", "area"),
  case("y ~ area / number", "number"),
  case("y ~ feed / h", "h"),
  case("y ~ feed * (area / number)", c("area", "feed")),
  case("y ~ area / number / bed", "area"),
  case("y ~ area / number / bed", "number", by = "area"),
  case("count ~ area / number / bed", "bed", kind = "poisson"),
  case("y ~ area + site + plot + x", "area"),
  case("y ~ plot + site + area", "site"),
  case("count ~ area + site + plot", "plot", kind = "poisson"),
  case("y ~ area + site / bed", "area"),
  case("y ~ wet + site", "wet"),
  case("y ~ area + site", "area", at = list(site = c("s1", "s4", "s6", "s2", "s3"))),
  case("y ~ area + site + feed", "feed", at = list(area = c("east", "west"))),
  case("y ~ g * h", "g"),
  case("y ~ g * h + area", "area"),
  case("y ~ g * h", "g", by = "h"),
  case("y ~ g * h", c("g", "h")),
  case("count ~ g * h + offset(log(t))", "g", by = "h", at = list(t = 100), kind = "poisson"),
  case("count ~ g + offset(log(t))", "g", by = "t", at = list(t = c(1, 10, 50)), kind = "poisson"),
  case("count ~ g + offset(log(t))", "g", at = list(t = c(10, 1000)), kind = "poisson"),
  case("count ~ g + t + offset(log(t)) + offset(log(u))", "g", at = list(t = 2), kind = "poisson"),
  case("grade ~ area + site", "area", kind = "multinomial"),
  case("grade ~ area / number + feed", "feed", kind = "multinomial")))
text <- toJSON(list(data = d, cases = cases), dataframe = "columns", auto_unbox = TRUE, digits = I(8), na = "null",
               null = "null")
writeLines(gsub('{"formula"', '\n{"formula"', text, fixed = TRUE), "grids.json")
