"""Proportions: their posteriors, their shrinkage towards a prior, and their intervals."""

from typing import Any

import numpy as np
import scipy
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from glmlite.arrays import Bools, Ints
from glmlite.errors import DataError, plural
from glmlite.plots.canvas import Canvas
from glmlite.plots.coefficients import MOST_LINES, forest
from glmlite.plots.scatter import scatter
from glmlite.plots.style import (
    GREY,
    add_legend,
    guide,
    index_names,
    ink,
    label_axes,
    look,
    percent,
    plain_log_ticks,
    shortened,
)
from glmlite.proportions.counts import Counts
from glmlite.proportions.proportion import Proportion, counts_of, select_items

# There are this many line styles by which to tell densities apart.
MOST_DENSITIES = 6
# With more items, the lines from raw to shrunk rates would hide the points.
_MOST_JOINED = 300
# The axis covers every posterior between these quantiles, beyond which a density is too low to see.
_SHOWN_TAILS = (0.001, 0.999)
# A density can be infinite at 0 or 1, so its height is read at least this many standard deviations inside.
_EDGE_MARGIN = 1e-3


def posterior(rates: Proportion, canvas: Canvas) -> None:
    """The prior's density and each item's posterior, with its credible interval shaded."""
    assert rates.prior
    a, b = rates.prior
    counts = counts_of(rates)
    items = _known(canvas, ~np.isnan(counts.trials), "missing counts")
    tallies = zip(counts.successes[items], counts.trials[items], strict=True)
    densities = [scipy.stats.beta(a + k, b + n - k) for k, n in tallies]
    tails = np.array([density.ppf(_SHOWN_TAILS) for density in densities])
    ends = np.clip([tails.min(), tails.max()] + np.array([-0.15, 0.15]) * np.ptp(tails), 0, 1)
    bounds = np.array([np.ravel(rates.lower), np.ravel(rates.upper)]).T[items]
    x = np.unique(
        np.r_[np.linspace(ends[0], ends[1], 400), np.linspace(tails[:, 0], tails[:, 1], 200).ravel(), bounds.ravel()]
    )
    x = x[(x > 0) & (x < 1)]

    ax = canvas.panel()
    (prior,) = ax.plot(x, scipy.stats.beta.pdf(x, a, b), **guide(linewidth=1.5))
    entries = [(prior, f"Prior: Beta({a:.3g}, {b:.3g})")]
    names = _item_names(counts, items)
    for number, (density, name, (low, high)) in enumerate(zip(densities, names, bounds, strict=True)):
        colour, dashes, _ = look(ax, number)
        (curve,) = ax.plot(x, density.pdf(x), color=colour, linestyle=dashes)
        entries.append((curve, name))
        ax.fill_between(x, density.pdf(x), where=(x >= low) & (x <= high), color=colour, alpha=0.15, linewidth=0)
    ax.set(xlim=ends, ylim=(0, 1.3 * max(map(_height, densities))))
    add_legend(ax, entries)
    label_axes(ax, "Probability of success", "Density", "Prior and posterior")
    canvas.note(f"Shaded: {percent(rates.level)} credible intervals.")


def shrinkage(rates: Proportion, canvas: Canvas) -> None:
    """Raw rates and posterior means against the number of trials."""
    assert rates.prior
    a, b = rates.prior
    counts = counts_of(rates)
    items = _known(canvas, counts.trials > 0, "no trials")
    trials = counts.trials[items]
    raw = counts.successes[items] / trials
    shrunk = np.ravel(rates.estimate)[items]
    mean = a / (a + b)

    ax = canvas.panel()
    ax.set(xscale="log", xlim=(trials.min() / 1.5, trials.max() * 1.5))
    plain_log_ticks(ax.xaxis)
    if is_rare := raw.max() > 10 * np.median(shrunk):
        _root_axis(ax, max(raw.max(), mean))
    if len(items) <= _MOST_JOINED:
        ax.vlines(trials, raw, shrunk, color=GREY, linewidth=0.5, zorder=1)
    entries = []
    for number, values, name in ((1, raw, "Observed k / n"), (0, shrunk, "Posterior mean")):
        colour, _, marker = look(ax, number)
        scatter(ax, trials, values, colour, marker=marker)
        entries.append((Line2D([], [], color=colour, marker=marker, markersize=5, linestyle=""), name))
    entries.append((ax.axhline(mean, color=ink(ax), linestyle="--", linewidth=1), f"Prior mean {mean:.3g}"))
    add_legend(ax, entries, loc="upper right" if mean < (raw.min() + raw.max()) / 2 else "lower right")
    y_name = "Rate (square-root scale)" if is_rare else "Rate"
    label_axes(ax, "Trials", y_name, f"Shrinkage towards Beta({a:.3g}, {b:.3g})")


def intervals(rates: Proportion, canvas: Canvas) -> None:
    """Each item's estimate and interval. Of many, an even spread from the highest to the lowest."""
    counts = counts_of(rates)
    estimates = np.ravel(rates.estimate)
    items = _known(canvas, ~np.isnan(estimates), "no trials")
    if len(items) > MOST_LINES:
        canvas.note(f"These are {MOST_LINES} of {len(items):,} items, evenly spaced in rank from highest to lowest.")
        items = items[np.argsort(-estimates[items])[np.linspace(0, len(items) - 1, MOST_LINES).round().astype(int)]]
    shown = select_items(rates, items)
    table = np.array([shown.estimate, shown.lower, shown.upper])
    ax = forest(canvas, _item_names(counts, items), table, null=None, absent="")
    kind = rates.interval or "credible"
    if kind not in ("credible", "exact"):
        kind = kind.title()
    label_axes(ax, f"Proportion, {percent(rates.level)} {kind} interval")


def _known(canvas: Canvas, is_known: Bools, lack: str) -> Ints:
    if not is_known.any():
        raise DataError(f"There is nothing to plot: every item has {lack}.")
    if left_out := int((~is_known).sum()):
        canvas.note(f"Not shown: {plural(left_out, 'item')} with {lack}.")
    return np.flatnonzero(is_known)


def _item_names(counts: Counts, items: Ints) -> list[str]:
    tallies = [f"{counts.successes[item]:,.0f} of {counts.trials[item]:,.0f}" for item in items]
    if counts.index is None:
        return tallies
    return [
        f"{shortened(name, 24)}: {tally}" for name, tally in zip(index_names(counts.index[items]), tallies, strict=True)
    ]


def _height(density: Any) -> float:
    """A density's greatest value between its quartiles."""
    margin = _EDGE_MARGIN * density.std()
    return float(density.pdf(density.ppf(np.linspace(0.25, 0.75, 11)).clip(margin, 1 - margin)).max())


def _root_axis(ax: Axes, top: float) -> None:
    """A scale that spreads small rates and still has a place for zero."""
    ax.set_yscale("function", functions=(lambda y: np.sign(y) * np.sqrt(np.abs(y)), lambda y: y * np.abs(y)))
    round_values = np.outer(10.0 ** np.arange(-12, 1), [1, 2, 5]).ravel()
    nearest = np.abs(np.sqrt(round_values / top) - np.linspace(0.15, 1, 7)[:, None]).argmin(axis=1)
    ax.yaxis.set_major_locator(ticker.FixedLocator([0.0, *round_values[np.unique(nearest)]]))
    ax.yaxis.set_major_formatter("{x:g}")
