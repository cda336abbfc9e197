"""What a fit found, as arrays that hold no rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.split import SplitRows
from glmlite.solve.covariance import Covariance

# A direction's effect on a row is rounding below the first share of its terms' typical sizes, which allows for the
# error of the direction itself, plus the second share of the centres, whose subtraction rounded the columns.
_DIRECTION_ROUNDING, _CENTRING_ROUNDING = 1e-9, 1e-13


@dataclass(frozen=True, eq=False)
class Directions:
    """Directions, in order of precedence, each with the size below which its effect on a row is rounding."""

    vectors: Floats
    """Directions × coefficients."""
    tolerances: Floats

    @classmethod
    def of(cls, directions: Floats, rms: Floats, layout: Layout) -> "Directions":
        """`rms` is the root mean square of each stored column."""
        directions = np.atleast_2d(directions)
        return cls(
            directions, np.abs(directions) @ (_DIRECTION_ROUNDING * rms + _CENTRING_ROUNDING * np.abs(layout.centre))
        )

    def then(self, later: "Directions") -> "Directions":
        return Directions(np.vstack([self.vectors, later.vectors]), np.r_[self.tolerances, later.tolerances])

    def signs(self, design: Design | SplitRows) -> Floats:
        """For each row, the sign of the first direction that moves it, or 0."""
        return self.first_signs(design.times(self.vectors))

    def first_signs(self, effects: Floats) -> Floats:
        """As `signs`, from each direction's effects."""
        signs = np.zeros(effects.shape[1:])
        for effect, tolerance in zip(effects[::-1], self.tolerances[::-1], strict=True):
            signs = np.where(np.abs(effect) > tolerance, np.sign(effect), signs)
        return signs


@dataclass(frozen=True, eq=False)
class Solution:
    """Estimates, in centred coefficients.

    Under separation the estimate is a limit: `coefficients` fit the rows that are not separated, and the
    estimate diverges from there along the directions of `recession`.
    """

    layout: Layout
    coefficients: Floats
    """Always finite, and zero for columns that take no part."""
    aliased: Bools
    infinite: Floats
    """+1 or −1 for each of the user's coefficients whose estimate is infinite, else 0."""
    null_space: Directions | None
    """Directions in the design's null space. A new row that is not orthogonal to them is not estimable."""
    recession: Directions | None
    """The directions of recession. A row that is not orthogonal to them has an infinite η."""
    deviance: float
    iterations: int
    converged: bool
    boundary: bool = False
    penalty: float = 0.0
    """What a penalty adds to the deviance."""
    undetermined: Bools | None = None
    """Coefficients that are not to be reported: a limit leaves them free, or aliasing gives them another meaning."""
    random_effects: tuple[Floats, ...] = ()
    """A mixed model's conditional modes b: for each term, columns × groups."""
    shrinkage: float = 0
    """The degrees of freedom that priors give back."""

    @property
    def rank(self) -> int:
        return len(self.aliased) - int(np.count_nonzero(self.aliased))

    @property
    def df(self) -> float:
        """The effective degrees of freedom."""
        return self.rank - self.shrinkage

    @cached_property
    def estimates(self) -> Floats:
        """The user's coefficients: NaN where aliased and ±∞ under separation."""
        values = self.layout.uncentred(self.coefficients)
        values[self.aliased] = np.nan
        if self.recession:
            values[self.infinite > 0], values[self.infinite < 0] = np.inf, -np.inf
        if self.undetermined is not None:
            values[self.undetermined] = np.nan
        return values

    def of_first(self, count: int) -> "Solution":
        """That of the first few coefficients, which make a linear predictor of their own."""
        layout, is_own = self.layout, self.layout.intercepts < count
        null_space, recession = (
            own and Directions(own.vectors[:, :count], own.tolerances) for own in (self.null_space, self.recession)
        )
        return replace(
            self,
            layout=Layout.of_coefficients(
                layout.centre[:count], layout.intercepts[is_own], layout.intercept_shifts[is_own, :count]
            ),
            coefficients=self.coefficients[:count],
            aliased=self.aliased[:count],
            infinite=self.infinite[:count],
            undetermined=None if self.undetermined is None else self.undetermined[:count],
            null_space=null_space,
            recession=recession,
        )

    def uncentred(self, covariance: Covariance) -> Covariance:
        """A covariance of the centred coefficients as that of the user's."""
        return replace(covariance, root=self.layout.uncentred(covariance.root))

    def linear(self, design: Design) -> Floats:
        """Xβ + Zb at the estimate: ±∞ where that is a limit, and NaN where it is not estimable."""
        values = self.evaluate(design.times)
        return values + self.random_part(design) if design.random else values

    def random_part(self, design: Design) -> Floats | float:
        """Zb. It is zero unless the rows have groups and the solution has their effects."""
        return sum(
            (rows.times(effects) for rows, effects in zip(design.random, self.random_effects, strict=False)), 0.0
        )

    def combinations(self, rows: Floats) -> Floats:
        """As `linear`, for the rows of a matrix over the centred coefficients."""
        return self.evaluate(lambda vectors: vectors @ rows.T)

    def evaluate(self, times: Callable[[Floats], Floats]) -> Floats:
        """As `linear`, for any linear function of a vector of coefficients that also takes a stack of them."""
        values = times(self.coefficients)
        if self.recession:
            signs = self.recession.first_signs(times(self.recession.vectors))
            values[signs > 0], values[signs < 0] = np.inf, -np.inf
        if self.null_space:
            values[self.null_space.first_signs(times(self.null_space.vectors)) != 0] = np.nan
        return values
