"""What a fit found, as arrays that hold no rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.design.layout import Layout
from glmlite.design.matrix import Design
from glmlite.solve.covariance import Covariance
from glmlite.solve.probe import Probe


@dataclass(frozen=True, eq=False)
class Solution:
    """Estimates, in centred coefficients.

    Under separation the estimate is a limit: `coefficients` fit the rows that are not separated, and the
    estimate runs off from there along the directions of `limit`.
    """

    layout: Layout
    coefficients: Floats
    """Always finite, and zero for columns that take no part."""
    aliased: Bools
    infinite: Floats
    """+1 or −1 for each of the user's coefficients whose estimate is infinite, else 0."""
    null: Probe | None
    """Moves the rows whose η the data cannot tell."""
    limit: Probe | None
    """Moves the rows whose η is infinite."""
    deviance: float
    iterations: int
    converged: bool
    boundary: bool = False
    penalty: float = 0.0
    """What Firth's method adds to the deviance."""

    @property
    def rank(self) -> int:
        return len(self.aliased) - int(np.count_nonzero(self.aliased))

    @cached_property
    def estimates(self) -> Floats:
        """The user's coefficients: NaN where aliased and ±∞ under separation."""
        values = self.layout.uncentred(self.coefficients)
        values[self.aliased] = np.nan
        if self.limit:
            values[self.infinite > 0], values[self.infinite < 0] = np.inf, -np.inf
        return values

    def uncentred(self, covariance: Covariance) -> Covariance:
        """A covariance of the centred coefficients as that of the user's."""
        return replace(covariance, root=self.layout.uncentred(covariance.root))

    def linear(self, design: Design) -> Floats:
        """Xβ at the estimate: ±∞ where that is a limit, and NaN where it is not estimable."""
        return self.evaluate(design.times)

    def combinations(self, rows: Floats) -> Floats:
        """As `linear`, for the rows of a matrix over the centred coefficients."""
        return self.evaluate(lambda vectors: vectors @ rows.T)

    def evaluate(self, times: Callable[[Floats], Floats]) -> Floats:
        """As `linear`, for any linear function of a vector of coefficients that also takes a stack of them."""
        values = times(self.coefficients)
        if self.limit:
            signs = self.limit.first_signs(times(self.limit.directions))
            values[signs > 0], values[signs < 0] = np.inf, -np.inf
        if self.null:
            values[self.null.first_signs(times(self.null.directions)) != 0] = np.nan
        return values
