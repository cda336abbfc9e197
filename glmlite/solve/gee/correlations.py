"""Working correlations. All that is asked of one takes time linear in a cluster's size.

Two rows of a cluster have the correlation ρ(α): α itself if they are exchangeable, and α to the power of the time
between them under AR(1). With R as a cluster's matrix of these, `whitened` is the product with a T for which
T'T = R⁻¹:

    exchangeable    (Tv)ᵢ = (vᵢ − θ v̄) / √(1 − α),    θ = 1 − √((1 − α) / (1 + (n − 1) α)),
    AR(1)           (Tv)ᵢ = (vᵢ − cᵢ vᵢ₋₁) / √(1 − cᵢ²),    cᵢ = ρ of row i and the one before it.

Under AR(1), bᵢ = Σ ρᵢⱼ vⱼ over j ≤ i follows bᵢ = cᵢ bᵢ₋₁ + vᵢ, and so do its derivatives in α, with other right sides.
Each is one solve with a bidiagonal matrix, for all the clusters at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.runs import Runs


@dataclass(frozen=True, eq=False)
class Correlation(ABC):
    """That of some whole clusters, whose rows are in order of time."""

    clusters: Runs

    @abstractmethod
    def whitened(self, alpha: float, values: Floats) -> Floats:
        """Tv, along the last axis."""

    @abstractmethod
    def earlier(self, alpha: float, values: Floats) -> tuple[Floats, Floats]:
        """For each row, Σ ρ′v and Σ ρ″v over other rows, such that each pair of a cluster counts once."""

    @abstractmethod
    def others(self, alpha: float, values: Floats) -> Floats:
        """For each row, Σ ρ′v over all the other rows of its cluster."""


class Exchangeable(Correlation):
    """Every two rows of a cluster are alike."""

    def whitened(self, alpha: float, values: Floats) -> Floats:
        if not alpha:
            return values
        sizes = self.clusters.sizes
        shares = (1 - np.sqrt((1 - alpha) / (1 + (sizes - 1) * alpha))) / sizes
        whitened = values - np.repeat(self.clusters.sums(values) * shares, sizes, axis=-1)
        whitened /= np.sqrt(1 - alpha)
        return np.asarray(whitened)

    def earlier(self, alpha: float, values: Floats) -> tuple[Floats, Floats]:
        return self.others(alpha, values) / 2, np.zeros(len(values))

    def others(self, alpha: float, values: Floats) -> Floats:
        return self.clusters.total(values) - values


@dataclass(frozen=True, eq=False)
class Autoregressive(Correlation):
    """The correlation falls off with the time between two rows."""

    gaps: Floats
    """The time since the row before; 0 in a cluster's first row."""

    @cached_property
    def _distinct(self) -> tuple[Floats, Ints]:
        """Powers are slow, and most panels have few gaps."""
        distinct = np.unique(self.gaps)
        return distinct, distinct.searchsorted(self.gaps)

    def _steps(self, alpha: float, order: int) -> Floats:
        """A derivative of each row's c."""
        gaps, codes = self._distinct
        factors = (gaps > 0) * np.prod(gaps - np.arange(order)[:, None], axis=0)
        return np.asarray((factors * alpha ** np.where(factors == 0, 0.0, gaps - order)).take(codes))

    def whitened(self, alpha: float, values: Floats) -> Floats:
        steps = self._steps(alpha, 0)
        whitened = np.empty_like(values)
        whitened[..., 0] = 0.0
        np.multiply(values[..., :-1], -steps[1:], out=whitened[..., 1:])
        whitened += values
        whitened *= 1 / np.sqrt((1 - steps) * (1 + steps))
        return whitened

    def earlier(self, alpha: float, values: Floats) -> tuple[Floats, Floats]:
        steps, slopes, bends = (self._steps(alpha, order) for order in range(3))
        band = np.ones((2, len(values)), order="F")
        band[1, :-1] = -steps[1:]

        def carried(added: Floats) -> Floats:
            return np.asarray(scipy.linalg.lapack.dtbtrs(band, added[:, None], "L", diag="U")[0][:, 0])

        before = np.roll(carried(values), 1)
        first = carried(slopes * before)
        return first, carried(2 * slopes * np.roll(first, 1) + bends * before)

    def others(self, alpha: float, values: Floats) -> Floats:
        # `earlier` looks only at the gaps.
        backwards = Autoregressive(self.clusters, np.roll(self.gaps[::-1], 1))
        return self.earlier(alpha, values)[0] + backwards.earlier(alpha, values[::-1])[0][::-1]
