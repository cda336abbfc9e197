"""Distributional regression: each parameter of a row's distribution has a linear predictor of its own."""
