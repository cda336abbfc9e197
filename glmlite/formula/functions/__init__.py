"""The operators and functions that a formula may use.

A function has two halves. Its binder runs once, sees the whole sample, and returns a learned expression.
Its kernel is what that expression applies to rows. The rarer ones wait for `import_rarer_functions`.
"""

from glmlite.formula.functions import arithmetic, bases, comparisons, cut, factors, summaries
from glmlite.formula.functions.registry import BINDERS

__all__ = ["BINDERS", "arithmetic", "bases", "comparisons", "cut", "factors", "summaries"]
