"""The array types that every layer passes around, and a few operations on them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

EPS = float(np.finfo(float).eps)
TINY = 1e-300
"""Stands in for zero in a divisor or a logarithm. It and its reciprocal are just inside the range of floats."""


def constant(value: float, length: int) -> Floats:
    """A column of one repeated value, which takes no memory."""
    return np.ndarray((length,), float, np.float64(value).tobytes(), strides=(0,))


def is_constant(column: Floats, value: float) -> bool:
    """Whether `column` is `constant(value, ...)`."""
    return column.strides == (0,) and bool(len(column) == 0 or column[0] == value)


def taken(column: Floats, rows: Ints | slice) -> Floats:
    """Some of a column's values. A `constant` stays one."""
    if column.strides == (0,) and len(column) and not isinstance(rows, slice):
        return constant(column[0], len(rows))
    return column[..., rows]


def finite_or_zero(values: Floats) -> Floats:
    """Replace the 0/0 and ∞ of a vanished density by the zero that they contribute."""
    return np.where(np.isfinite(values), values, 0.0)
