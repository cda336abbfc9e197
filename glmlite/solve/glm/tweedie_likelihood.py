"""A Tweedie fit's log-likelihood, at the dispersion φ that maximises it.

With the deviance D, the n responses that are not zero, and the correction C of `families.tweedie_series`,

    ℓ = −½ Σ log(2π yᵖ / w) − (n / 2) log φ − D / 2φ + Σ C(u − log φ),    where u = log(w y²⁻ᵖ).

C is smooth on the scale of p − 1, so within each short panel of u it is a polynomial, to about eleven digits. The rows
of a panel then count only as weights on a few nodes, and one pass over the data serves every φ.

Each response is a sum of at least one amount, and on average of at most m + 1. So with k = 1 / (p − 1), every peak has

    D / 2kn ≤ φ ≤ D / 2kn + Σ eᵘ / n (2 − p).

There is only one if k Var(j) < E(j) in every row, as for all powers from 1.22. Nearer to 1, the density has a bump for
each number of amounts, and ℓ a peak wherever the bumps meet the responses. So that range of φ is scanned.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block
from glmlite.families.tweedie_series import LOG_TWO_PI, correction, deviance_in_power, exact_deviance

ONE_PEAK_FROM = 1.25
"""A power from which the likelihood has one peak in the dispersion."""
# In units of p − 1, in which C's nearest singularity is π from the real line.
_PANEL, _SCAN_STEP = 0.5, 0.25
_NODES = -np.cos(np.pi * (np.arange(8) + 0.5) / 8)  # Chebyshev's.
_FROM_MOMENTS = np.linalg.inv(np.vander(_NODES, increasing=True))
# The scan interpolates linearly, which moves a row's C by less than this. Of the peaks that are level within that
# error, so many are climbed.
_SCAN_ERROR, _MOST_PEAKS = 0.01, 8
# The scan's steps are longer only for a power within about 1e-4 of 1.
_MOST_SCANNED = 2**19
# In log φ and units of p − 1: a Newton step this short leaves an error of about its square.
_LAST_STEP = 1e-6
# Bisection alone would end within this many.
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Values of u in ascending order, with weights that give the sum over the rows of any function as smooth as C."""

    u: Floats
    weights: Floats
    """A row for the sum itself, and perhaps one for the sum of the function times log y."""

    @classmethod
    def merged(cls, u: Floats, weights: Floats) -> "_Nodes":
        distinct, at = np.unique(u, return_inverse=True)
        return cls(distinct, np.array([np.bincount(at, own, len(distinct)) for own in weights]))

    @classmethod
    def of(cls, u: Floats, weights: Floats, width: float) -> "_Nodes":
        if len(u) <= len(_NODES):
            return cls.merged(u, weights)
        starts = np.floor(places := u / width)
        panels, at = _numbered(starts)
        if len(u) <= len(panels) * len(_NODES):
            return cls.merged(u, weights)
        x, terms = 2 * (places - starts) - 1, weights.copy()
        moments = np.empty((len(weights), len(panels), len(_NODES)))
        for degree in range(len(_NODES)):
            moments[..., degree] = [np.bincount(at, own, len(panels)) for own in terms]
            terms *= x
        nodes = (panels[:, None] + (_NODES + 1) / 2) * width
        return cls(nodes.ravel(), (moments @ _FROM_MOMENTS).reshape(len(weights), -1))

    def __add__(self, other: "_Nodes") -> "_Nodes":
        return _Nodes.merged(np.r_[self.u, other.u], np.hstack([self.weights, other.weights]))


def _numbered(whole: Floats) -> tuple[Floats, Ints]:
    """As `np.unique` with its inverse, but without a sort where the numbers are close together."""
    if (span := whole.max() - (low := whole.min())) > len(whole):
        return np.unique(whole, return_inverse=True)
    at = (whole - low).astype(np.intp)
    is_used = np.zeros(int(span) + 1, dtype=bool)
    is_used[at] = True
    return np.flatnonzero(is_used) + low, (np.cumsum(is_used) - 1)[at]


class TweedieSums(NamedTuple):
    """All that the likelihood needs of the rows, at one power."""

    deviance: float
    rows: float
    """n."""
    constant: float
    """−½ Σ log(2π yᵖ / w)."""
    nodes: _Nodes
    deviance_in_power: float

    @classmethod
    def of(cls, power: float, block: Block, mu: Floats, *, in_power: bool = False) -> "TweedieSums":
        """A block's part. With `in_power`, it serves for the derivative in the power too."""
        y, weights, counts = block.y, block.weights, block.freq_weights
        if len(block.absent):
            y, weights, counts, mu = (np.delete(column, block.absent) for column in (y, weights, counts, mu))
        deviances, total_weights = exact_deviance(y, mu, power), weights * counts
        slope = total_weights @ deviance_in_power(y, mu, deviances, power) if in_power else np.nan
        inside = np.flatnonzero(y) if power else np.arange(len(y))
        counts, log_weights = counts[inside].astype(float), np.log(weights[inside])
        log_y = np.log(y[inside]) if power else np.zeros(len(y))
        constant = counts @ (log_weights - power * log_y - LOG_TWO_PI) / 2
        u, sets = log_weights + (2 - power) * log_y, np.array([counts, counts * log_y] if in_power else [counts])
        nodes = _Nodes.of(u, sets, _PANEL * (power - 1)) if 1 < power <= 2 else _Nodes(u[:0], sets[:, :0])
        return cls(float(total_weights @ deviances), float(counts.sum()), float(constant), nodes, float(slope))


class Peak(NamedTuple):
    """The highest point over the dispersion."""

    log_likelihood: float
    dispersion: float


@dataclass(frozen=True, eq=False)
class TweedieLikelihood:
    """ℓ as a function of log φ."""

    power: float
    sums: TweedieSums

    def with_deviance(self, deviance: float) -> "TweedieLikelihood":
        """That of other means for the same rows."""
        return TweedieLikelihood(self.power, self.sums._replace(deviance=deviance))

    def at(self, log_dispersion: float) -> tuple[float, float, float]:
        """ℓ, and its first two derivatives."""
        sums, nodes = self.sums, self.sums.nodes
        value, slope, curvature = np.array(correction(nodes.u - log_dispersion, self.power)[:3]) @ nodes.weights[0]
        misfit = sums.deviance / 2 * np.exp(-log_dispersion)
        return float(self._saddlepoint(log_dispersion) + value), misfit - sums.rows / 2 - slope, curvature - misfit

    def _saddlepoint(self, log_dispersion: Floats | float) -> Floats:
        sums = self.sums
        return np.asarray(sums.constant - (sums.rows * log_dispersion + sums.deviance * np.exp(-log_dispersion)) / 2)

    def in_power(self, log_dispersion: float) -> float:
        """∂ℓ/∂p, at fixed means."""
        sums, (counts, log_y) = self.sums, self.sums.nodes.weights
        own = correction(sums.nodes.u - log_dispersion, self.power, in_power=True)
        misfit = sums.deviance_in_power / 2 * np.exp(-log_dispersion)
        return float(counts @ own.in_power - log_y @ (own.slope + 0.5) - misfit)

    def highest(self) -> Peak:
        """Zeros alone are certain at an infinite dispersion, and an exact fit has no bound."""
        sums, power = self.sums, self.power
        if not sums.rows:
            return Peak(0.0, np.inf)
        if not 0 < sums.deviance < np.inf:
            return Peak(np.inf, 0.0) if sums.deviance == 0 else Peak(-sums.deviance, np.nan)
        start = float(np.log(sums.deviance / sums.rows))
        if power in (0, 3):
            return Peak(float(self._saddlepoint(start)), sums.deviance / sums.rows)
        low, high = self._bounds(start)
        if power >= ONE_PEAK_FROM:
            return self._climbed(low, min(start, high), high)
        return max(self._climbed(low, near, high) for near in self._scanned(low, high))

    def _bounds(self, start: float) -> tuple[float, float]:
        power, nodes = self.power, self.sums.nodes
        low = start + np.log((power - 1) / 2)
        if power == 2:
            return low, start
        amounts = np.log(nodes.weights[0] @ np.exp(nodes.u - nodes.u[-1]) / self.sums.rows) + nodes.u[-1]
        # The peak can be within rounding of either bound.
        return low - (power - 1), float(np.logaddexp(low, amounts - np.log(2 - power))) + (power - 1)

    def _climbed(self, low: float, here: float, high: float) -> Peak:
        """Newton's method, within a bracket that it narrows."""
        unit = self.power - 1
        reach = unit
        for _ in range(_MOST_STEPS):
            value, slope, curvature = self.at(here)
            step = -slope / curvature if curvature < 0 else np.copysign(np.inf, slope)
            if abs(step) < _LAST_STEP * unit:
                return Peak(float(value + slope * step / 2), float(np.exp(here + step)))
            low, high = (here, high) if slope > 0 else (low, here)
            if high - low < _LAST_STEP**2:
                break
            if abs(step) > reach:
                step, reach = np.copysign(reach, step), 2 * reach
            here = here + step if low < here + step < high else (low + high) / 2
        return Peak(value, float(np.exp(here)))

    def _scanned(self, low: float, high: float) -> Floats:
        """Where ℓ may be highest. On even grids of u and log φ, the sums of C are a convolution."""
        u, counts = self.sums.nodes.u, self.sums.nodes.weights[0]
        step = max(_SCAN_STEP * (self.power - 1), (u[-1] - u[0] + high - low) / _MOST_SCANNED)
        shares, cells = np.modf((u - u[0]) / step)
        size, at = int(cells[-1]) + 2, cells.astype(np.intp)
        binned = np.bincount(at, counts * (1 - shares), size) + np.bincount(at + 1, counts * shares, size)
        grid = high - step * np.arange(int((high - low) / step) + 1)
        corrections = correction(u[0] - high + step * np.arange(size + len(grid) - 1), self.power).value
        length = scipy.fft.next_fast_len(len(corrections), real=True)
        sums = np.fft.irfft(np.fft.rfft(corrections, length) * np.fft.rfft(binned, length).conj(), length)
        heights = self._saddlepoint(grid) + sums[: len(grid)]
        is_peak = (heights >= np.r_[-np.inf, heights[:-1]]) & (heights >= np.r_[heights[1:], -np.inf])
        error = _SCAN_ERROR * self.sums.rows * (step / (_SCAN_STEP * (self.power - 1))) ** 2
        peaks = np.flatnonzero(is_peak & (heights >= heights.max() - 2 * error))
        return grid[peaks[np.argsort(-heights[peaks])[:_MOST_PEAKS]]]
