"""R's iteratively reweighted least squares, and what finds the estimate where that does not."""
