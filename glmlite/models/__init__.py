"""The `fit` functions and their frozen results."""
