"""Many rows as few marks: thinning, bins and a smoother."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glmlite.arrays import Floats, Ints

_ALL_DRAWN = 5000
_CELLS = 200


def steps(values: Floats, count: int) -> Ints:
    """Which of so many equal steps of their range values fall in."""
    shares: Floats = (values - values.min()) / (np.ptp(values) or 1.0)
    return np.minimum((shares * count).astype(np.intp), count - 1)


def thinned(x: Floats, y: Floats, cells: int = _CELLS) -> tuple[Ints, Ints]:
    """A point from each occupied cell of a fine grid, with the extremes, and how many each stands for."""
    if len(x) <= _ALL_DRAWN:
        return np.arange(len(x)), np.ones(len(x), dtype=np.intp)
    cell = steps(x, cells) * cells + steps(y, cells)
    chosen = np.full(cells * cells, -1)
    chosen[cell] = np.arange(len(x))
    kept = np.union1d(chosen[chosen >= 0], [x.argmin(), x.argmax(), y.argmin(), y.argmax()])
    return kept, np.bincount(cell)[cell[kept]]


def scatter(ax: Axes, x: Floats, y: Floats, colour: Any, *, weights: Floats | None = None, **style: Any) -> Any:
    """Draw the finite points, larger where they weigh more. Points that would overlap become one darker point."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    kept, crowds = thinned(ax.xaxis.get_transform().transform(x[rows]), ax.yaxis.get_transform().transform(y[rows]))
    shown = rows[kept]
    is_many = len(rows) > _ALL_DRAWN
    if is_many:
        # A point on its own may be an outlier, and must be easy to see.
        areas = np.where(crowds == 1, 9.0, 4.0)
        opacity = 0.55 + 0.45 * np.log(crowds) / np.log(crowds.max() + 1)
    else:
        areas = sizes(np.ones(len(shown)) if weights is None else weights[shown]) * (18 if len(rows) <= 500 else 8)
        opacity = 0.55
    style = {"s": areas, "alpha": opacity, "linewidths": 0, "rasterized": is_many, **style}
    return ax.scatter(x[shown], y[shown], color=colour, **style)


def sizes(weights: Floats) -> Floats:
    """Areas in proportion to weights, about 1, and neither invisible nor huge."""
    return np.clip(weights / (weights.mean() if len(weights) else 1.0), 0.25, 6)


def bin_means(x: Floats, weights: Floats, bins: int, *values: Floats) -> Floats:
    """In bins of x of about equal weight: the weight, then the mean of x and of each of `values`. Ties share a bin."""
    distinct, which = np.unique(x, return_inverse=True)
    if len(distinct) > bins:
        own = np.bincount(which, weights)
        which = np.minimum(((own.cumsum() - own / 2) / own.sum() * bins).astype(np.intp), bins - 1)[which]
    sums = np.array([np.bincount(which, weights * each) for each in (np.ones(1), x, *values)], dtype=float)
    sums = sums[:, sums[0] > 0]
    return np.vstack([sums[0], sums[1:] / sums[0]])


def smoothed(x: Floats, y: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Cleveland's local linear regression, with tricube weights over the nearest two thirds of the observations."""
    if len(x) > 1000:
        counts, x, y = bin_means(x, counts, 1000, y)
    # Only where there are rows: between clusters the fit can swing.
    at = np.sort(x)[np.unique(steps(np.sort(x), 100), return_index=True)[1]]
    at = np.union1d(at, [x.max()])
    gaps = x - at[:, None]
    order = np.argsort(np.abs(gaps), axis=1)
    # Counts that sum to less than the rows are shares, not repeats.
    repeats = counts * max(1.0, len(counts) / counts.sum())
    last = (repeats[order].cumsum(axis=1) >= np.floor(repeats.sum() * 2 / 3 + 1e-7)).argmax(axis=1)
    reach = np.abs(np.take_along_axis(gaps, order, axis=1))[np.arange(len(at)), last]
    weights = counts * np.maximum(1 - np.abs(gaps / (reach[:, None] * (1 + 1e-9) + 1e-300)) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    middle = (weights * gaps).sum(axis=1)
    centred = gaps - middle[:, None]
    spread = (weights * centred**2).sum(axis=1)
    slopes = np.where(spread > 1e-6 * np.ptp(x) ** 2, (weights * centred) @ y / spread, 0.0)
    return at, weights @ y - slopes * middle
