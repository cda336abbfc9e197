"""Independent normal and t priors on the user's coefficients.

With d a coefficient less its prior's location, s the scale and ν the degrees of freedom, let

    c = (ν + 1) / (ν s²),    t = 1 / (ν s²),    u = t d²,

which for a normal prior are 1 / s², 0 and 0. The penalty is −2 log density, less its least value, so that no
normalising constant enters a test:

    P = (c / t) log(1 + u),    or c d² where t = 0.

Its score is −w d, with the weight w = c / (1 + u), and its curvature is w (1 − u) / (1 + u), which is negative in the
tails, down to −c / 8. The normal prior of precision w has the same score, and its penalty rises faster on both sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout
from glmlite.solve.penalty import Penalty


class Prior(NamedTuple):
    """A t distribution, which is normal if `df` is infinite."""

    location: float
    scale: float
    df: float

    def __str__(self) -> str:
        own = f"{self.location:.10g}, {self.scale:.10g}"
        return {np.inf: f"normal({own})", 1.0: f"Cauchy({own})"}.get(self.df, f"t({self.df:.10g}, {own})")


@dataclass(frozen=True, eq=False)
class Priors(Penalty):
    """Each array has an entry for every coefficient. Those without a prior have a `precision` of zero."""

    layout: Layout
    location: Floats
    precision: Floats
    """c, times any dispersion."""
    tail: Floats
    """t."""

    @classmethod
    def of(cls, layout: Layout, priors: Sequence[Prior | None]) -> Self:
        location, scale, df = np.array([prior or (0.0, np.inf, np.inf) for prior in priors]).T
        return cls(layout, location, (1 + 1 / df) / scale**2, 1 / (df * scale**2))

    @property
    def is_convex(self) -> bool:
        return not self.tail.any()

    def flat_among(self, columns: Ints) -> Ints:
        """Those of some columns that have no prior."""
        return np.asarray(columns[self.precision[columns] == 0])

    def scaled(self, dispersion: float) -> Self:
        """The priors as they weigh against a deviance that is not divided by its dispersion."""
        return replace(self, precision=self.precision * dispersion)

    def beyond(self, origin: Floats) -> Self:
        """The priors of what is added to some centred coefficients."""
        return replace(self, location=-self.distances(origin))

    def distances(self, coefficients: Floats) -> Floats:
        """d, from the centred coefficients."""
        return self.layout.uncentred(coefficients) - self.location

    def penalties(self, distances: Floats) -> Floats:
        """Each coefficient's P."""
        squares = np.square(distances)
        return self.precision * np.divide(np.log1p(self.tail * squares), self.tail, out=squares, where=self.tail > 0)

    def value(self, coefficients: Floats) -> float:
        return float(self.penalties(self.distances(coefficients)).sum())

    def weights(self, coefficients: Floats) -> Floats:
        """Each coefficient's w."""
        return self.precision / (1 + self.tail * np.square(self.distances(coefficients)))

    def curvatures(self, coefficients: Floats) -> Floats:
        return self.weights(coefficients) * (2 / (1 + self.tail * np.square(self.distances(coefficients))) - 1)

    def score(self, coefficients: Floats) -> Floats:
        """That of the centred coefficients."""
        own = -self.weights(coefficients) * self.distances(coefficients)
        return own - own[self.layout.intercepts] @ self.layout.intercept_shifts

    def evaluate(self, coefficients: Floats, information: Gram) -> tuple[float, Floats]:
        return self.value(coefficients), self.score(coefficients)

    def add_to(self, information: Gram, coefficients: Floats) -> Gram:
        return self.with_precisions(information, self.curvatures(coefficients))

    def with_precisions(self, information: Gram, precisions: Floats) -> Gram:
        """The information of all the centred coefficients, with a precision added for each of the user's."""
        rest, intercepts = information.rest, self.layout.intercepts
        is_intercept = rest == intercepts[:, None]
        # A user's intercept is the centred one less its shifts, so its precision spreads over the dense columns.
        gradients = is_intercept - self.layout.intercept_shifts[:, rest]
        square = information.square + (gradients.T * precisions[intercepts]) @ gradients
        square[np.diag_indices_from(square)] += precisions[rest] * ~is_intercept.any(axis=0)
        return replace(information, square=square, diagonal=information.diagonal + precisions[information.apart])
