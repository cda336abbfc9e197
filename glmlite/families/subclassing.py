"""What a user's subclass of a family or a link may change, and when two of them are the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, listing

# Where two formulas are compared, as shares of a bounded range or as distances into an unbounded one. A saved file
# holds the values of a user's formulas at these means.
_SHARES = np.r_[0.001, 0.01, np.linspace(0.05, 0.95, 13), 0.99, 0.999]
# From small rates to large amounts.
_DISTANCES = np.geomspace(1e-3, 1e5, 17)


def refuse_new_formulas(subclass: type, root: type, *formulas: str) -> None:
    """Refuse new `formulas` in a subclass of a built-in class, whose shortcuts would go on using the old ones."""
    parent = next(base for base in subclass.__mro__ if base.__module__.startswith("glmlite."))
    changed = [name for name in formulas if getattr(subclass, name) is not getattr(parent, name)]
    if changed and parent is not root:
        raise GlmliteError(
            f"{subclass.__name__} redefines {listing(changed, quote=False)}, but {parent.__name__} computes with "
            f"shortcuts for its own. Subclass gl.{root.__name__} instead, and define {listing(formulas, quote=False)}."
        )


def refuse_values_for_each_row(owner: object, formula: Callable[[Floats], Floats], mean: float) -> None:
    """Refuse a formula that holds a value for each row, since rows reach it merged, in blocks and in any order."""
    with np.errstate(all="ignore"):
        size = np.size(formula(np.array([mean])))
    if size != 1:
        raise GlmliteError(
            f"{type(owner).__name__} gives {size:,} values for one mean, but a family or link must be the same in "
            "every row. Put what differs between rows in weights= or offset=; for days of exposure, use the cloglog "
            "link with offset(log(days))."
        )


def means_within(low: float, high: float) -> Floats:
    """Means at which to try a formula: from near one bound to near the other, or over many powers of ten."""
    if np.isfinite(high - low):
        return np.asarray(low + (high - low) * _SHARES)
    return high - _DISTANCES if np.isfinite(high) else (low if np.isfinite(low) else 0.0) + _DISTANCES


def are_alike(one: Any, other: Any, formula: Callable[[Floats], Floats], others: Callable[[Floats], Floats]) -> bool:
    """Whether two families or links have one class, equal options and, as a user's may omit those, equal values."""
    if type(one) is not type(other) or repr(one.options()) != repr(other.options()):
        return False
    means = means_within(*one.mean_range)
    with np.errstate(all="ignore"):
        return np.array_equal(formula(means), others(means), equal_nan=True)
