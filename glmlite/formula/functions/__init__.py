"""The operators and functions that a formula may use.

A function has two halves. Its binder runs once, sees the whole sample, and returns a learned expression.
Its kernel is what that expression applies to rows.
"""

from glmlite.formula.functions import (
    among_rows,
    arithmetic,
    bases,
    comparisons,
    conversions,
    cut,
    distributions,
    factors,
    restricted_splines,
    summaries,
)
from glmlite.formula.functions.registry import BINDERS

__all__ = [
    "BINDERS",
    "among_rows",
    "arithmetic",
    "bases",
    "comparisons",
    "conversions",
    "cut",
    "distributions",
    "factors",
    "restricted_splines",
    "summaries",
]
