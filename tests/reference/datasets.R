# Records the shape of R's own copies of the data sets.
#
#     Rscript tests/reference/datasets.R
sets <- list(
  birthwt = MASS::birthwt, insurance = MASS::Insurance, housing = MASS::housing, quine = MASS::quine,
  warpbreaks = warpbreaks, esoph = esoph, cbpp = lme4::cbpp, sleepstudy = lme4::sleepstudy, toenail = lme4::toenail
)
# Weighting by row number makes the sum depend on the order of the rows too.
describe <- function(x) list(
  levels = I(as.character(levels(x))), ordered = is.ordered(x), checksum = sum(as.numeric(x) * seq_along(x))
)
rows <- vapply(sets, function(set) jsonlite::toJSON(lapply(set, describe), auto_unbox = TRUE, digits = NA), "")
writeLines(c("{", paste(sprintf('"%s": %s', names(sets), rows), collapse = ",\n"), "}"), "tests/reference/datasets.json")
