"""Many rows as few marks: thinned scatter plots, means in bins, a rug, and a smoother.

The smoother is Cleveland's, without robustness iterations. At each point it fits a line by least squares with the
tricube weights (1 − |d / h|³)³, where d is a row's distance and the bandwidth h takes in the nearest two thirds.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glmlite.arrays import TINY, Floats, Ints
from glmlite.plots.style import GREY

# More points than this overlap too much to be told apart, and are thinned.
_ALL_DRAWN = 5000
# Along each axis of the grid that thins them, so that a cell is about as large as a point.
_CELLS = 200
# The smoother's weights take points × rows, so more rows than this are first pooled into as many bins.
_MOST_SMOOTHED = 1000
# Keeps a whole number of neighbours from rounding down to one fewer.
_COUNT_ROUNDING = 1e-7
# The bandwidth is widened by this share, so that neighbours which all lie at its edge still have some weight.
_WIDENING = 1e-9
# Neighbours whose variance is below this share of x's squared range give no usable slope, so their mean is taken.
_LEAST_VARIANCE = 1e-6
# As a share of the panel's height: just clear of the axis.
_RUG_HEIGHT = 0.012


def scatter(ax: Axes, x: Floats, y: Floats, colour: Any, *, weights: Floats | None = None, **style: Any) -> Any:
    """Draw the finite points, larger where they weigh more. Points that would overlap become one darker point."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    kept, counts = thinned(ax.xaxis.get_transform().transform(x[rows]), ax.yaxis.get_transform().transform(y[rows]))
    shown = rows[kept]
    is_many = len(rows) > _ALL_DRAWN
    if is_many:
        # A point on its own may be an outlier, and must be easy to see.
        areas = np.where(counts == 1, 9.0, 4.0)
        opacity = 0.55 + 0.45 * np.log(counts) / np.log(counts.max() + 1)
    else:
        areas = relative_areas(np.ones(len(shown)) if weights is None else weights[shown]) * (
            18 if len(rows) <= 500 else 8
        )
        opacity = 0.55
    style = {"s": areas, "alpha": opacity, "linewidths": 0, "rasterized": is_many, **style}
    return ax.scatter(x[shown], y[shown], color=colour, **style)


def rug(ax: Axes, x: Floats) -> None:
    """Ticks along the x axis where there are rows."""
    if len(x := x[np.isfinite(x)]):
        x = x[np.unique(equal_width_bins(x, 600).astype(np.int16), return_index=True)[1]]
        ax.plot(x, np.full(len(x), _RUG_HEIGHT), "|", color=GREY, alpha=0.5, transform=ax.get_xaxis_transform())


def thinned(x: Floats, y: Floats, cells: int = _CELLS) -> tuple[Ints, Ints]:
    """A point from each occupied cell of a fine grid, with the extremes, and how many each stands for."""
    if len(x) <= _ALL_DRAWN:
        return np.arange(len(x)), np.ones(len(x), dtype=np.intp)
    cell = equal_width_bins(x, cells) * cells + equal_width_bins(y, cells)
    chosen = np.full(cells * cells, -1)
    chosen[cell] = np.arange(len(x))
    kept = np.union1d(chosen[chosen >= 0], [x.argmin(), x.argmax(), y.argmin(), y.argmax()])
    return kept, np.bincount(cell)[cell[kept]]


def relative_areas(weights: Floats) -> Floats:
    """Areas in proportion to weights, about 1, and neither invisible nor huge."""
    return np.clip(weights / (weights.mean() if len(weights) else 1.0), 0.25, 6)


def equal_width_bins(values: Floats, count: int) -> Ints:
    """Each value's bin, when their range is cut into `count` equal parts."""
    shares: Floats = (values - values.min()) / (np.ptp(values) or 1.0)
    return np.minimum((shares * count).astype(np.intp), count - 1)


def bin_means(x: Floats, weights: Floats, bins: int, *values: Floats) -> Floats:
    """In bins of x of about equal weight: the weight, then the mean of x and of each of `values`. Ties share a bin."""
    distinct, which = np.unique(x, return_inverse=True)
    if len(distinct) > bins:
        own = np.bincount(which, weights)
        which = np.minimum(((own.cumsum() - own / 2) / own.sum() * bins).astype(np.intp), bins - 1)[which]
    sums = np.array([np.bincount(which, weights * each) for each in (np.ones(1), x, *values)], dtype=float)
    sums = sums[:, sums[0] > 0]
    return np.vstack([sums[0], sums[1:] / sums[0]])


def smoothed(x: Floats, y: Floats, freq_weights: Floats) -> tuple[Floats, Floats]:
    """Points along x, and the local linear regression's value at each."""
    if len(x) > _MOST_SMOOTHED:
        freq_weights, x, y = bin_means(x, freq_weights, _MOST_SMOOTHED, y)
    # Only where there are rows: between clusters the fit can swing.
    at = np.sort(x)[np.unique(equal_width_bins(np.sort(x), 100), return_index=True)[1]]
    at = np.union1d(at, [x.max()])
    gaps = x - at[:, None]
    order = np.argsort(np.abs(gaps), axis=1)
    # Weights that sum to less than the rows are shares, not repeats.
    repeats = freq_weights * max(1.0, len(freq_weights) / freq_weights.sum())
    last = (repeats[order].cumsum(axis=1) >= np.floor(repeats.sum() * 2 / 3 + _COUNT_ROUNDING)).argmax(axis=1)
    bandwidths = np.abs(np.take_along_axis(gaps, order, axis=1))[np.arange(len(at)), last] * (1 + _WIDENING) + TINY
    weights = freq_weights * np.maximum(1 - np.abs(gaps / bandwidths[:, None]) ** 3, 0) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    mean_gaps = (weights * gaps).sum(axis=1)
    centred = gaps - mean_gaps[:, None]
    variances = (weights * centred**2).sum(axis=1)
    slopes = np.where(variances > _LEAST_VARIANCE * np.ptp(x) ** 2, (weights * centred) @ y / variances, 0.0)
    return at, weights @ y - slopes * mean_gaps
