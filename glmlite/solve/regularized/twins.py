"""Columns that are equal, or opposite, once they are scaled. With an intercept, they may differ by a constant too.

The two levels of a factor are such twins. The lasso is indifferent to how they split their effect, so only the first is
fitted, and then they share it equally. That is the elastic net's limit, and does not depend on their order.
"""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.solve.regularized.scaling import Scaling

# Twins' products with a random vector agree to this share of their norms.
_SAME = 1e-9


@dataclass(frozen=True, eq=False)
class Twins:
    """Each of the `later` columns is its `first` one times a `ratio`, plus a `shift`."""

    width: int
    later: Ints
    first: Ints
    ratio: Floats
    shift: Floats

    @classmethod
    def among(cls, scaling: Scaling, scales: Floats, *, has_intercept: bool) -> "Twins":
        """Of the columns whose scale is not zero."""
        means = scaling.sums.sum(axis=0) / scaling.weights.sum() if has_intercept else -scaling.centre
        products = scaling.probes[:, :-1] - scaling.probes[:, -1:] * means
        columns = np.flatnonzero(scales)
        columns = columns[np.argsort(np.abs(products[0, columns]) / scales[columns])]
        keys = np.abs(products[:, columns]) / scales[columns]
        tolerances = _SAME * np.sqrt(scaling.squares.sum(axis=0))[columns] / scales[columns]
        is_new = (np.abs(np.diff(keys, prepend=-np.inf)) > tolerances).any(axis=0)
        first = np.minimum.reduceat(columns, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
        later, first = columns[columns != first], first[columns != first]
        ratio = np.sign((products[:, later] * products[:, first]).sum(axis=0)) * scales[later] / scales[first]
        return cls(len(scales), later, first, ratio, (means[later] - ratio * means[first]) * has_intercept)

    @property
    def is_later(self) -> Bools:
        return np.isin(np.arange(self.width), self.later)

    def shared(self, coefficients: Floats) -> Floats:
        """From coefficients, along the last axis, in which the first twins have all."""
        shared = coefficients / (1 + np.bincount(self.first, minlength=self.width))
        # Adding zero drops the sign of -0.0.
        shared[..., self.later] = shared[..., self.first] / self.ratio + 0.0
        shared[..., :1] -= shared[..., self.later] @ self.shift[:, None]
        return np.asarray(shared)

    def gathered(self, shared: Floats) -> Floats:
        """The inverse of `shared`, for one vector."""
        coefficients = shared * (1 + np.bincount(self.first, minlength=self.width)) * ~self.is_later
        coefficients[:1] += shared[self.later] @ self.shift
        return np.asarray(coefficients)
