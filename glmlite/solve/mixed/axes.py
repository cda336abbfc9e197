"""The fixed effects of a search, as a model's coefficients.

They lie along axes in which a GLM's information is a multiple of the identity. Each level of a factor that stays
eliminated is such an axis by itself, and comes first. The others are clear of that factor.
"""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import Layout
from glmlite.solve.covariance import Covariance


@dataclass(frozen=True, eq=False)
class Axes:
    """Those of one setting."""

    layout: Layout
    levels: Ints
    """The design's columns that stay eliminated."""
    lengths: Floats
    """The coefficient of each of these for a unit along its axis."""
    dense: Floats
    """Each other axis as centred coefficients."""

    @classmethod
    def of(cls, layout: Layout, covariance: Covariance, length: float, *, eliminates: bool) -> "Axes":
        """From a GLM's unscaled covariance, with each axis so many standard errors long."""
        apart = np.flatnonzero(covariance.diagonal)
        dense, lengths = covariance.root * length, np.sqrt(covariance.diagonal[apart]) * length
        if eliminates:
            return cls(layout, apart, lengths, dense)
        of_levels = lengths[:, None] * (apart[:, None] == np.arange(layout.width))
        return cls(layout, apart[:0], lengths[:0], np.vstack([dense, of_levels]))

    def __len__(self) -> int:
        return len(self.levels) + len(self.dense)

    def coefficients(self, fixed: Floats) -> Floats:
        """The centred ones of some fixed effects, along the last axis."""
        count = len(self.levels)
        return np.asarray(fixed[..., count:] @ self.dense + self.of_levels(fixed[..., :count]))

    def of_levels(self, fixed: Floats) -> Floats:
        """As `coefficients`, for the levels alone."""
        coefficients = np.zeros((*fixed.shape[:-1], self.layout.width))
        coefficients[..., self.levels] = fixed * self.lengths
        return coefficients

    def nearest(self, coefficients: Floats) -> Floats:
        """The inverse of `coefficients`, by least squares."""
        others = np.delete(np.arange(self.layout.width), self.levels)
        dense = np.linalg.lstsq(self.dense.T[others], coefficients[others], rcond=None)[0]
        return np.concatenate([(coefficients - dense @ self.dense)[self.levels] / self.lengths, dense])

    def covariance(self, own: Covariance) -> Covariance:
        """That of the centred coefficients, from that of a vector which starts with the fixed effects."""
        diagonal = self.of_levels(own.diagonal[: len(self.levels)] * self.lengths)
        return Covariance(self.coefficients(own.root[:, : len(self)]), own.scales, diagonal)

    def log_volume(self, estimated: Ints) -> float:
        """That of the axes' unit cube among the `estimated` coefficients."""
        others = np.setdiff1d(estimated, self.levels)
        return float(np.linalg.slogdet(self.dense[:, others])[1] + np.log(self.lengths).sum())

    def in_errors(self, move: Floats, covariance: Covariance) -> float:
        """The most standard errors by which a move of all the parameters changes one that is reported."""
        fixed, rest = self.covariance(covariance), slice(len(self), None)
        of_fixed = Covariance(self.layout.uncentred(fixed.root), fixed.scales, fixed.diagonal).variances()
        errors = np.sqrt(np.concatenate([of_fixed, covariance.variances()[rest]]))
        changes = np.concatenate([self.layout.uncentred(self.coefficients(move[: len(self)])), move[rest]])
        return float(np.max(np.abs(changes) / errors, initial=0.0, where=errors > 0))
