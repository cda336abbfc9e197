"""Small data sets for examples. Each function returns a new pandas DataFrame."""

from glmlite.datasets.published import (
    birthwt,
    budworm,
    cbpp,
    esoph,
    housing,
    insurance,
    quine,
    sleepstudy,
    toenail,
    travel_mode,
    warpbreaks,
)
from glmlite.datasets.simulated import batches, policies

__all__ = [
    "batches",
    "birthwt",
    "budworm",
    "cbpp",
    "esoph",
    "housing",
    "insurance",
    "policies",
    "quine",
    "sleepstudy",
    "toenail",
    "travel_mode",
    "warpbreaks",
]
