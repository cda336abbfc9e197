"""Sample quantiles with frequency weights, by Hyndman and Fan's nine definitions.

Each value is repeated by its weight. Among the n sorted values, definitions 4 to 9 put the quantile p at the rank
(n + 1 − α − β) p + α − 1, from 0, and interpolate. `values` and `weights` have one entry for each row.

Weights below 1 are shares. They are measured in units of the least, so that their scale does not matter and every
value occurs at least once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats

# Hyndman and Fan's α and β, for the definitions that interpolate.
_PLOTTING_POSITIONS = {4: (0, 1), 5: (1 / 2, 1 / 2), 6: (0, 0), 7: (1, 1), 8: (1 / 3, 1 / 3), 9: (3 / 8, 3 / 8)}
# Five digits of this many bits cover a float's 64.
_BITS = 13
_SIGN = np.uint64(2**63)
# A finer unit than this share of the total would be lost in the rounding of a sum.
_FINEST_SHARE = 1e-12
# Rescaling leaves a whole weight within this share of itself.
_ROUNDING = 1e-12
# To so many decimals a rank such as 100 × 0.07 is whole, which decides the definitions that do not interpolate.
_RANK_DECIMALS = 9


def count_unit(least: float, total: float) -> float:
    """The weight that stands for one observation, from the least positive weight and the sum."""
    return min(1.0, max(least, _FINEST_SHARE * total))


def in_units(weights: Floats, unit: float) -> Floats:
    """Positive weights as repeats. Those in whole ratios come out whole."""
    repeats = np.maximum(weights / unit, 1)
    whole = np.rint(repeats)
    return np.where(np.abs(repeats - whole) < _ROUNDING * whole, whole, repeats)


def quantile_ranks(count: float, shares: Floats, definition: int = 7) -> Floats:
    """Where quantiles fall among sorted values, from 0, by Hyndman and Fan's nine definitions."""
    if definition <= 3:
        at = np.round(count * shares, _RANK_DECIMALS)
        ranks = (np.ceil(at), (np.ceil(at) + np.floor(at) + 1) / 2, np.rint(at))[definition - 1] - 1
    else:
        low, high = _PLOTTING_POSITIONS[definition]
        ranks = (count + 1 - low - high) * shares + (low - 1)
    return np.asarray(np.clip(ranks, 0, max(count - 1, 0)))


def interpolated(at_ranks: Callable[[Floats], Floats], ranks: Floats) -> Floats:
    """The values at fractional ranks, from those at whole ones."""
    below, above = np.split(at_ranks(np.r_[np.floor(ranks), np.ceil(ranks)]), 2)
    return np.where(below == above, below, (1 - ranks % 1) * below + ranks % 1 * above)


def order_statistics(values: Floats, weights: Floats, ranks: Floats) -> Floats:
    """The values at whole ranks."""
    order = np.argsort(values)
    return values[order[np.minimum(np.cumsum(weights[order]).searchsorted(ranks, "right"), len(order) - 1)]]


def narrowed_to_ranks(reduce: Callable[[Callable[[Floats, Floats], Any]], Any], ranks: Floats) -> Floats:
    """As `order_statistics`, exactly, by radix selection over partitions.

    `reduce` merges a function of values and their weights. Each pass settles some more bits of each answer.
    """
    found = np.zeros(len(ranks), dtype=np.uint64)
    left = ranks.copy()
    for unknown in range(65, 0, -_BITS):
        prefixes, which = np.unique(found, return_inverse=True)
        histograms = reduce(partial(_histograms, prefixes, unknown - _BITS))
        for position, histogram in enumerate(histograms[which]):
            totals = histogram.cumsum()
            digit = min(totals.searchsorted(left[position], "right"), np.flatnonzero(histogram)[-1])
            left[position] -= totals[digit] - histogram[digit]
            found[position] = int(found[position]) << _BITS | int(digit)
    return np.where(found & _SIGN, found ^ _SIGN, ~found).view(float)


def _histograms(prefixes: Any, shift: int, values: Floats, weights: Floats) -> Floats:
    """For each prefix, the total weight of each digit that follows it, in keys that sort as the values do."""
    bits = (values + 0.0).view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)
    heads = keys >> np.uint64(_BITS)
    digits = (keys & np.uint64(2**_BITS - 1)).astype(np.intp)
    which = prefixes.searchsorted(heads).clip(max=len(prefixes) - 1)
    histograms = np.bincount(which << _BITS | digits, weights * (prefixes[which] == heads), len(prefixes) << _BITS)
    return histograms.reshape(len(prefixes), -1).astype(float)


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """R's default quantiles, for positive weights."""
    repeats = in_units(weights, count_unit(weights.min(), weights.sum()))
    return interpolated(partial(order_statistics, values, repeats), quantile_ranks(np.ceil(repeats.sum()), shares))
