"""R's four residual panels, and Gelman and Hill's binned residuals."""

from typing import Any

import numpy as np
import pandas as pd
import scipy
from matplotlib.axes import Axes

from glmlite.arguments import require_count
from glmlite.arrays import Bools, Floats, Ints
from glmlite.effects.columns import require_formula, summary_of
from glmlite.engine.rows import Block
from glmlite.errors import listing, plural
from glmlite.fitting.capabilities import HasFamily, HasLeverage, IsBinary
from glmlite.fitting.estimates import normal_quantile
from glmlite.fitting.fitted import has
from glmlite.fitting.predictions.mean import linear_predictor, residuals
from glmlite.inference.calibration import MOST_BINS
from glmlite.inference.diagnostics import influence
from glmlite.plots.canvas import Canvas
from glmlite.plots.scatter import bin_means, scatter, smoothed
from glmlite.plots.style import GREY, PLAIN, guide, index_names, ink, label_axes, label_levels, look, percent, shortened
from glmlite.plots.variables import PlottedColumn, event_name, response_name

# The distances that R's plot marks.
_COOKS_CONTOURS = (0.5, 1.0)
# An x whose range is below this share of its size is constant but for the fit's inexactness, and gets no smoother.
_CONSTANT_X = 1e-6
# Where the band has no width, a bin's mean within this share of the largest residual is only rounding.
_ROUNDING = 1e-12


def diagnostics(fitted: HasLeverage, canvas: Canvas, *, labels: int = 3) -> None:
    """Residuals against η, their half-normal quantiles, their spread, and their leverage."""
    require_count("labels", labels, 0, 100)
    index, (eta, pearson, freq_weights, hat, cooks, deviance) = _rows(fitted, canvas)
    standardised = np.where(np.isnan(deviance), np.nan, pearson / np.sqrt(fitted.dispersion * (1 - hat)))
    size = np.abs(deviance)
    quantiles = _half_normal_quantiles(size, freq_weights)
    x_name = f"Linear predictor of {response_name(fitted)}"
    # Each has its x, its y, the measure by which rows are named, and its titles.
    panels = [
        (eta, pearson, pearson, (x_name, "Pearson residual", "Residuals vs fitted")),
        (quantiles, size, size, ("Half-normal quantile", "|Std. deviance residual|", "Q-Q residuals")),
        (eta, np.sqrt(np.abs(standardised)), standardised, (x_name, "√|Std. Pearson residual|", "Scale-location")),
        (hat, standardised, cooks, ("Leverage", "Std. Pearson residual", "Residuals vs leverage")),
    ]
    axes = canvas.panels(4, 4.4, 3.4)
    for ax, (x, y, extremity, titles) in zip(axes, panels, strict=True):
        known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        scatter(ax, x, y, look(ax).colour, weights=freq_weights)
        if x is not quantiles and len(known) > 3 and np.ptp(x[known]) > _CONSTANT_X * np.abs(x[known]).max():
            ax.plot(*smoothed(x[known], y[known], freq_weights[known]), color=look(ax, 1).colour, scaley=False)
        label_axes(ax, *titles)
        if not len(known):
            ax.set(xticks=[], yticks=[])
            ax.text(0.5, 0.6, "Every row is fitted exactly", transform=ax.transAxes, ha="center", color=GREY, **PLAIN)
        ax.margins(y=0.08)
        ax.autoscale_view()
        _name_rows(ax, x, y, index, known[_largest(np.abs(extremity[known]), labels)])
    for ax in axes[0], axes[3]:
        ax.axhline(0, **guide())
    _quartile_line(axes[1], quantiles, size)
    axes[2].set_ylim(bottom=0)
    axes[3].locator_params(axis="x", nbins=4)  # Many rows have tiny leverages, whose labels are long.
    _cooks_contours(canvas, axes[3], hat[np.isfinite(standardised)], fitted.solution.df)


def _rows(fitted: HasLeverage, canvas: Canvas) -> tuple["pd.Index[Any]", Floats]:
    """Of the rows with weight and a finite η: that, Pearson residuals, frequency weights and three of `influence`."""

    def columns(block: Block) -> Floats:
        pearson = residuals("pearson", fitted.family, fitted.solution, block)
        return np.array([block.total_weights, linear_predictor(fitted.solution, block), pearson, block.freq_weights])

    values = fitted.observed(columns, None, "plot")
    measures = influence(fitted.as_result())
    has_weight, is_finite = values[0] > 0, np.isfinite(values[1])
    if separated := int((has_weight & ~is_finite).sum()):
        canvas.note(f"Not shown: {plural(separated, 'row')} that separation fits perfectly.")
    kept = has_weight & is_finite
    if len(alone := measures.index[kept & (measures["hat"].to_numpy() == 1)]):
        canvas.note(f"Rows of leverage 1 have no standardised residual: {listing(map(shortened, alone), quote=False)}.")
    return measures.index[kept], np.vstack([values[1:], measures[["hat", "cooks_distance", "rstandard"]].T])[:, kept]


def _half_normal_quantiles(sizes: Floats, freq_weights: Floats) -> Floats:
    """Where each size is expected. A repeated row stands at the middle of its ranks."""
    order = np.argsort(sizes)[: np.count_nonzero(~np.isnan(sizes))]
    repeats = freq_weights[order] * max(1.0, len(order) / freq_weights[order].sum())
    total = repeats.sum()
    quantiles = np.full(len(sizes), np.nan)
    # Blom's plotting positions suit small samples better.
    extra = 0.25 if total <= 10 else 0.0
    quantiles[order] = scipy.special.ndtri((1 + (repeats.cumsum() - repeats / 2 + extra / 2) / (total + extra)) / 2)
    return quantiles


def _quartile_line(ax: Axes, quantiles: Floats, sizes: Floats) -> None:
    if (known := np.isfinite(sizes)).sum() > 1:
        x = scipy.special.ndtri([0.625, 0.875])
        y = np.interp(x, np.sort(quantiles[known]), np.sort(sizes[known]))
        ax.set(xlim=(0, ax.get_xlim()[1]), ylim=(0, ax.get_ylim()[1]))
        ax.axline((x[0], y[0]), (x[1], y[1]), **guide())


def _largest(values: Floats, count: int) -> Ints:
    top = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    return top[np.argsort(-values[top])]


def _name_rows(ax: Axes, x: Floats, y: Floats, index: "pd.Index[Any]", rows: Ints) -> None:
    """Write rows' labels beside their points, on the inner side, moving a label that would cover another."""
    taken: list[tuple[float, float]] = []
    points = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    for row, name in zip(rows, index_names(index[rows]), strict=True):
        across, up = ax.transLimits.transform((x[row], y[row]))
        left, height = points * (across, up)
        text = shortened(name, 24)
        shift = 0.0
        while any(abs(left - a) < 6 * len(text) + 4 and abs(height + shift - b) < 8 for a, b in taken):
            shift += -3 if up > 0.5 else 3
        taken.append((left, height + shift))
        side: dict[str, Any] = {"xytext": (-4 if across > 0.5 else 4, shift), "ha": "right" if across > 0.5 else "left"}
        ax.annotate(
            text, (x[row], y[row]), textcoords="offset points", va="center", size=8, color=ink(ax), **side, **PLAIN
        )


def _cooks_contours(canvas: Canvas, ax: Axes, hat: Floats, rank: float) -> None:
    """Where Cook's distance, r² h / (rank (1 − h)), is 0.5 and 1."""
    if not hat.any():
        return
    right = min(1.08 * hat.max(), 1.0)
    low, high = ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(low, high))
    leverages = np.linspace(0, right, 200)[1:]
    for distance in _COOKS_CONTOURS:
        for sign in (1, -1):
            residual = sign * np.sqrt(distance * rank * (1 - leverages) / leverages)
            if len(seen := np.flatnonzero((0.9 * low < residual) & (residual < 0.9 * high))):
                ax.plot(leverages, residual, **guide(linestyle="--"))
                spot = seen[len(seen) // 3]
                ax.text(leverages[spot], residual[spot], f"{distance:g}", size=8, color=GREY, clip_on=True, **PLAIN)
                canvas.note("Dashed: contours of Cook's distance.")


def binned(
    fitted: HasFamily, canvas: Canvas, *, variable: str | None = None, bins: int | None = None, level: float = 0.95
) -> None:
    """The mean of y − μ in bins of μ or of a column, within the bounds that the model's variance gives it."""

    def columns(block: Block) -> Floats:
        mu = fitted.link.inverse(linear_predictor(fitted.solution, block))
        return np.array([block.total_weights, block.freq_weights, mu, block.y - mu, fitted.family.variance(mu)])

    column = None
    if variable is not None:
        require_formula(fitted)
        column = PlottedColumn.read(fitted, summary_of(fitted, str(variable)))
    levels = column.summary.levels if column else None
    values = fitted.observed(columns, None, "plot")
    values = np.vstack([values, column.placed(column.values) if column else values[2]])
    is_shown = (values[0] > 0) & np.isfinite(values).all(axis=0)
    total_weights, freq_weights, _, residual, variances, x = values[:, is_shown]
    if bins is None:
        observations = (total_weights if fitted.family.takes_trials else freq_weights).sum()
        bins = int(np.clip(np.sqrt(observations), 5, 100))
    require_count("bins", bins, 1, MOST_BINS)
    # Equal predictions can differ in their last bits, and must still share a bin.
    x = x if column else x.astype(np.float32).astype(float)
    weight, x, means, variances = bin_means(x, total_weights, len(levels) if levels else bins, residual, variances)
    half_width = normal_quantile(level) * np.sqrt(fitted.dispersion * variances / weight)
    is_outside = np.abs(means) > half_width + _ROUNDING * np.abs(residual).max()

    ax = canvas.panel()
    _draw_bins(ax, x, means, half_width, is_outside, as_bars=bool(levels) or len(x) == 1)
    if levels:
        label_levels(ax, levels)
    elif column:
        column.format_axis(ax)
    x_name = "Predicted probability" if has(fitted, IsBinary) else "Fitted mean"
    response = event_name(fitted) if has(fitted, IsBinary) else response_name(fitted)
    label_axes(ax, column.label if column else x_name, "Mean residual", f"Binned residuals: {response}")
    canvas.note(
        f"Shaded: where {percent(level)} of bins fall if the model is right. Outside: {is_outside.sum()} of {len(x)}."
    )


def _draw_bins(ax: Axes, x: Floats, means: Floats, half_width: Floats, is_outside: Bools, *, as_bars: bool) -> None:
    """The means, over a band that goes `half_width` to each side of zero."""
    if as_bars:
        ax.bar(x, 2 * half_width, 0.5, -half_width, color=GREY, alpha=0.2)
    else:
        ax.fill_between(x, -half_width, half_width, color=GREY, alpha=0.2, linewidth=0)
    ax.axhline(0, **guide())
    for number, rows in enumerate((~is_outside, is_outside)):
        colour, _, marker = look(ax, number)
        ax.plot(x[rows], means[rows], marker, color=colour, markersize=5)
    ax.use_sticky_edges = False
    if not (half_width.any() or is_outside.any()):
        ax.set_ylim(-1, 1)
