# Reads what measure.write_for_r wrote: each column as doubles, with the levels of the factors beside them.
read_frame <- function(folder) {
  columns <- jsonlite::read_json(file.path(folder, "columns.json"), simplifyVector = TRUE)
  file <- file.path(folder, "columns.bin")
  values <- matrix(readBin(file, "double", file.size(file) / 8), ncol = length(columns))
  frame <- lapply(seq_along(columns), function(j) {
    if (length(columns[[j]])) factor(columns[[j]][values[, j] + 1], columns[[j]]) else values[, j]
  })
  as.data.frame(setNames(frame, names(columns)))
}
