"""Formulas that patsy or formulaic read. The library makes the matrix, and makes each term again on other rows."""
