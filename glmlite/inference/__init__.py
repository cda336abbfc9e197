"""Functions that take a fitted model."""
