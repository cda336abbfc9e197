"""What a mixed model's fit found besides its fixed effects, in the user's units."""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats


@dataclass(frozen=True, eq=False)
class VarianceComponents:
    """It holds no rows, and its fields are part of the saved format. A tuple of arrays has one for each term."""

    roots: tuple[Floats, ...]
    """R, for which RR' is the covariance of the term's effects: its columns × those that are not aliased."""
    root_changes: tuple[Floats, ...]
    """What goes with each row of the root of the fixed effects' covariance. Together they are the joint one's."""
    errors: tuple[Floats, ...]
    """The conditional standard deviations of the effects, columns × groups."""
    groups: tuple[int, ...]
    """How many of each term's groups have a row of some weight."""
    dispersion: float
    """φ, which is 1 where it is fixed."""
    theta: tuple[float, float] | None
    """The negative binomial's shape and its standard error, where that was estimated."""
    variance_slopes: Floats | None
    """For Satterthwaite's method: the change in the covariance of the fixed effects, in the axes of its root, for a
    standard error along each axis of the variance parameters."""
    reml: bool
    nodes: int
    is_expected: bool
    """Whether Laplace's approximation has the expected information, as the observed gave it no smooth peak."""
    laplace_error: float
    """The most standard errors by which Laplace's approximation moves an estimate: as measured, where the fit went on
    to quadrature unasked; as gauged, where it has several terms; and otherwise zero."""
    is_settled: bool
    """False if the most nodes were then still too few."""
    singular: tuple[int, ...]
    """The terms with a variance of zero, or a correlation of ±1."""
    undetermined: tuple[int, ...]
    """Those whose covariance can change without changing the likelihood."""
    unbounded: tuple[int, ...]
    """Those whose variance runs off to infinity."""
    level_slopes: Floats | None = None
    """Where a large factor is eliminated, what `variance_slopes` leaves out: for each of its axes, the change in the
    levels' columns of the root, and below that the change in the diagonal part."""

    def to_plain(self) -> dict[str, object]:
        """Its fields, but for an optional one that it lacks."""
        return {name: own for name, own in vars(self).items() if own is not None or name != "level_slopes"}

    @property
    def covariances(self) -> list[Floats]:
        return [root @ root.T for root in self.roots]

    @property
    def is_scalar(self) -> bool:
        """Whether each group has one effect, in one term, as quadrature needs."""
        return self.count == 1

    @property
    def count(self) -> int:
        """How many parameters the terms have."""
        return sum(rank * (rank + 1) // 2 for _, rank in map(np.shape, self.roots))
