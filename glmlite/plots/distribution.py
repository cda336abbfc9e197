"""The responses against their fitted distribution: Tukey's hanging rootogram, and quantile residuals."""

from typing import Any

import numpy as np
import scipy
from matplotlib import ticker
from matplotlib.axes import Axes

from glmlite.arguments import require_count
from glmlite.arrays import Floats
from glmlite.engine.threads import map_in_order
from glmlite.errors import GlmliteError
from glmlite.families.distributions import Binomial
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.fitted import has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.inference.quantile_residuals import Observed, distribution_for_residuals, normal_scores, own_stream
from glmlite.plots.canvas import Canvas
from glmlite.plots.scatter import scatter
from glmlite.plots.style import GREY, guide, label_axes, look, percent, plain_log_ticks
from glmlite.plots.variables import response_name

_BARS, _MOST_BARS = 40, 500
# Bars up to this wide are kept even, since the rounding of their widths would show.
_WIDEST_EVEN = 8
# The last bar has everything beyond the value that leaves this share of the responses above it.
_IN_LAST_BAR = 0.005
# Repeated rows are drawn one by one, up to about so many in all.
_MOST_REPEATS = 200_000
# The band of the Q-Q plot is computed at so many ranks.
_BAND_POINTS = 200
# The quartiles are taken in so many bins of the mean at most, each with at least so many rows.
_MOST_BINS, _LEAST_IN_BIN = 20, 25
# Means that span more than this ratio go on a log axis.
_LOG_AXIS_FROM = 30


def rootogram(
    fitted: HasDistribution, canvas: Canvas, *, bins: int = _BARS, level: float = 0.95, rng: Any = None
) -> None:
    """How often each value occurs, hung from how often it is expected, on the scale of square roots."""
    require_count("bins", bins, 3, _MOST_BARS)
    observed = Observed.of(fitted, "plot")
    distribution = distribution_for_residuals(fitted, observed.rows, None, own_stream(rng))
    is_used = observed.repeats > 0
    distribution, y, repeats = distribution.take(is_used), observed.y[is_used], observed.repeats[is_used]
    if not distribution.is_discrete or np.any(distribution.points_per_unit != 1):
        raise GlmliteError("kind='rootogram' needs a model of whole counts, without weights. Use kind='quantile'.")
    order = np.argsort(y)
    usual = y[order][np.searchsorted(repeats[order].cumsum(), (1 - _IN_LAST_BAR) * repeats.sum())]
    tops = _tops(y.min(), y.max() if y.max() < bins else usual, np.max(distribution.support[1]), bins)
    counts = np.bincount(np.searchsorted(tops, y), repeats, len(tops) + 1)
    expected, variances, before = np.empty(len(counts)), np.empty(len(counts)), np.zeros(len(y))
    for at, up_to in enumerate(map_in_order(distribution.cdf, [*tops, np.inf])):
        shares = up_to - before
        expected[at], variances[at], before = shares @ repeats, shares * (1 - shares) @ repeats, up_to
    expected = np.maximum(expected, 0)
    low, high = _count_bounds(expected, variances, level)
    is_outside, roots, x = (counts < low) | (counts > high), np.sqrt(expected), np.arange(len(counts))

    ax = canvas.panel(7.0, 4.2)
    colours = [look(ax, int(own)).colour for own in is_outside]
    ax.bar(x, np.sqrt(counts), 0.85, roots - np.sqrt(counts), color=colours, alpha=0.6)
    lower, upper = (np.repeat(roots - np.sqrt(own), 2) for own in (high, low))
    ax.fill_between(np.add.outer(x, [-0.5, 0.5]).ravel(), lower, upper, color=GREY, alpha=0.3, linewidth=0, zorder=0)
    ax.plot(x, roots, "o-", color=look(ax, 6).colour, markersize=3, linewidth=1)
    ax.axhline(0, **guide(linestyle="-"))
    ax.use_sticky_edges = False
    _label_counts(ax, tops, is_open=bool(np.max(distribution.support[1]) > tops[-1] + 1))
    name = "Successes" if fitted.trials_response else response_name(fitted)
    label_axes(ax, name, "√(number of rows)", f"Rootogram: {distribution.name}")
    canvas.note(
        "The observed bars hang from the expected line, so one that ends below zero has too many rows. "
        f"Shaded: where {percent(level)} of bars end if the model is right. Outside: {is_outside.sum()} of {len(x)}."
    )
    if (np.diff(tops, prepend=-1) > 1).any():
        canvas.note("A bar has the values from its label up to the next bar's.")
    _note_drawn_effects(fitted, canvas)


def _tops(least: float, largest: float, most: float, bins: int) -> Floats:
    """The greatest value in each bar but the last. Many values share bars, and very many, bars that widen."""
    largest = max(min(largest, most - 1), 0)
    if largest < bins - 1:
        return np.arange(largest + 1)
    least = min(least - 1, largest - 2) if least > largest / bins else 0
    if (width := np.ceil((largest - least) / (bins - 2))) <= _WIDEST_EVEN:
        return np.arange(least, min(largest + width, most), width)
    return np.unique(np.rint(np.linspace(np.sqrt(least), np.sqrt(largest), bins - 1) ** 2))


def _count_bounds(expected: Floats, variances: Floats, level: float) -> tuple[Floats, Floats]:
    """For a sum of unequal trials, by the binomial that has about its mean and variance."""
    trials = np.ceil(np.nan_to_num(expected / (1 - variances / expected).clip(1e-9), nan=1.0)).clip(1)
    counts, share = Binomial(trials, np.minimum(expected / trials, 1)), upper_share(level)
    return counts.ppf(1 - share), counts.ppf(share)


def _label_counts(ax: Axes, tops: Floats, *, is_open: bool) -> None:
    names = [f"{value:,.0f}" for value in np.r_[0, tops + 1]]
    names[-1] += "+" * is_open
    step = int(np.ceil(len(names) * (len(names[-1]) + 1) / 64))
    places = [*range(0, len(names) - step, step), len(names) - 1]
    ax.set_xticks(places, [names[at] for at in places])


def quantile(
    fitted: HasDistribution, canvas: Canvas, *, random: bool | str | None = None, level: float = 0.95, rng: Any = None
) -> None:
    """Quantile residuals against normal quantiles, and against the fitted mean."""
    observed, generator = Observed.of(fitted, "plot"), own_stream(rng)
    distribution = distribution_for_residuals(fitted, observed.rows, random, generator)
    rows, weights, shares = _one_by_one(observed.repeats, generator)
    scores = normal_scores(distribution.take(rows), observed.y[rows], shares)
    # Those of the drawn effects, since the estimated ones go with the residuals.
    means = (distribution.mean() / (distribution.support[1] if fitted.trials_response else 1))[rows]
    is_shown = np.isfinite(scores)
    scores, weights, means = scores[is_shown], weights[is_shown], means[is_shown]

    left, right = canvas.panels(2, 4.4, 3.8)
    _normal_plot(left, scores, weights, level)
    label_axes(left, "Normal quantile", "Quantile residual", f"Q-Q: {observed.distribution.name}")
    if is_wide := (means > 0).all() and means.max() > _LOG_AXIS_FROM * means.min() and not fitted.trials_response:
        right.set_xscale("log")
    scatter(right, means, scores, look(right).colour)
    has_quartiles = _quartiles(right, means, scores, weights)
    if is_wide:
        plain_log_ticks(right.xaxis)
    else:
        right.xaxis.set_major_locator(ticker.MaxNLocator(5))
    what = "Fitted probability" if fitted.trials_response else f"Fitted mean of {response_name(fitted)}"
    label_axes(right, what, "Quantile residual", "Residuals vs fitted")
    canvas.note(f"Shaded: where each point falls {percent(level)} of the time if the model is right.")
    if has_quartiles:
        canvas.note("Lines: the residuals' quartiles, which should follow the dotted ones.")
    if random in (None, "drawn"):
        _note_drawn_effects(fitted, canvas)


def _one_by_one(repeats: Floats, rng: np.random.Generator) -> tuple[Any, Floats, Floats]:
    """Each observation's row, weight and uniform number. If there are too many, evenly spread ones stand for them."""
    share = min(1.0, max(_MOST_REPEATS, len(repeats)) / repeats.sum())
    pieces = np.ceil(repeats * share).astype(np.intp)
    rows = np.repeat(np.arange(len(repeats)), pieces)
    uniform = rng.random(len(rows))
    if share < 1:
        uniform = (np.arange(len(rows)) - (pieces.cumsum() - pieces)[rows] + uniform) / pieces[rows]
    return rows, repeats[rows] / pieces[rows], uniform


def _normal_plot(ax: Axes, scores: Floats, weights: Floats, level: float) -> None:
    """The kth of n uniform numbers has the distribution Beta(k, n + 1 − k), which gives the band."""
    order, special = np.argsort(scores), scipy.special
    # Weights that sum to less than the rows are shares, not repeats.
    weights = weights[order] * max(1.0, len(order) / weights.sum())
    total = weights.sum()
    x = special.ndtri((weights.cumsum() - weights / 2) / total)
    along = np.linspace(x[0], x[-1], _BAND_POINTS)
    ranks, share = special.ndtr(along) * total + 0.5, upper_share(level)
    band = (special.ndtri(special.betaincinv(ranks, total + 1 - ranks, own)) for own in (1 - share, share))
    ax.fill_between(along, *band, color=GREY, alpha=0.3, linewidth=0)
    ax.plot(along, along, **guide())
    scatter(ax, x, scores[order], look(ax).colour)


def _quartiles(ax: Axes, means: Floats, scores: Floats, weights: Floats) -> bool:
    """Draw them in bins of the mean, if there are rows enough for two. Equal means share a bin."""
    for share in (0.25, 0.5, 0.75):
        ax.axhline(scipy.special.ndtri(share), **guide(zorder=3, color=look(ax, 6).colour))
    bins = min(_MOST_BINS, int(np.sqrt(len(scores) / _LEAST_IN_BIN) * 1.5))
    which = np.unique(means.astype(np.float32), return_inverse=True)[1]
    own = np.bincount(which, weights)
    which = ((own.cumsum() - own / 2) / own.sum() * bins).astype(np.intp)[which]
    points = []
    for rows in (np.flatnonzero(which == each) for each in np.unique(which)):
        rows = rows[np.argsort(scores[rows])]
        shares = (weights[rows].cumsum() - weights[rows] / 2) / weights[rows].sum()
        points.append([np.median(means[rows]), *np.interp([0.25, 0.5, 0.75], shares, scores[rows])])
    if len(points) > 1:
        ax.plot(np.array(points)[:, 0], np.array(points)[:, 1:], color=look(ax, 1).colour, linewidth=1.5, zorder=4)
    return len(points) > 1


def _note_drawn_effects(fitted: HasDistribution, canvas: Canvas) -> None:
    if has(fitted, HasRandomEffects):
        canvas.note("The groups have one draw of their effects, given the data.")
