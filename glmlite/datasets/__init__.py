"""Small data sets for examples. Each function returns a new pandas DataFrame."""

from glmlite.datasets.published import birthwt, budworm, esoph, housing, insurance, quine, travel_mode, warpbreaks
from glmlite.datasets.simulated import batches

__all__ = [
    "batches",
    "birthwt",
    "budworm",
    "esoph",
    "housing",
    "insurance",
    "quine",
    "travel_mode",
    "warpbreaks",
]
