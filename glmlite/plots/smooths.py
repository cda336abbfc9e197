"""Each smooth of a model: a curve with its band, a surface, or a random effect against normal quantiles."""

from collections.abc import Sequence

import numpy as np
import scipy
from matplotlib.axes import Axes

from glmlite.arrays import Floats
from glmlite.effects.columns import ColumnSummary
from glmlite.families import Identity
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.expression import Column
from glmlite.formula.specification import Smooth, Term, Variable
from glmlite.plots.canvas import MOST_PANELS, Canvas
from glmlite.plots.scatter import rug, scatter, thinned
from glmlite.plots.style import guide, interval_note, label_axes, look, shortened
from glmlite.plots.variables import PlottedColumn, dates, response_name

# A curve is drawn through so many even steps, and as many of the sorted rows, for a skewed variable.
_CURVE_POINTS = 200
_SURFACE_POINTS = 70
# As in mgcv, a surface is left blank further than this from any row, in units of the variables' ranges.
_TOO_FAR = 0.1
_CONTOURS = 9
# The colours stop short of the darkest, on which the contours' labels could not be read.
_HEADROOM = 1.35


def smooths(
    fitted: HasSmooths, canvas: Canvas, *, terms: str | Sequence[str] | None = None, level: float = 0.95
) -> None:
    """A panel for each."""
    by_label = {term.label: (term, term.smooth) for term in fitted.specification.terms if term.smooth}
    labels = list(dict.fromkeys(fitted.labels_named(terms, "terms") if terms else by_label))
    if len(labels) > (most := MOST_PANELS * (3 if terms else 1)):
        canvas.note("There is no room for the other smooths: name them with terms=.")
    chosen, edf = [by_label[label] for label in labels[:most]], fitted.smooth_frame()["edf"]
    scale = "" if isinstance(fitted.link, Identity) else f" ({fitted.link.name} scale)"
    effect, size = f"Effect on {response_name(fitted)}{scale}", (6.0, 4.2) if len(chosen) == 1 else (3.8, 3.1)
    axes = canvas.panels(len(chosen), *size, advice=", or name one smooth with terms=")
    for ax, (term, smooth) in zip(axes, chosen, strict=True):
        title, names = f"{term.label}, edf {edf[term.label]:.2f}", [own.label for own in smooth.covariates]
        if fitted.solution.infinite[fitted.specification.term_columns()[term.label]].any():
            ax.text(0.5, 0.5, "Infinite, by separation", transform=ax.transAxes, ha="center", style="italic")
            label_axes(ax, names[0], effect, title)
        elif smooth.is_random:
            _effects(ax, fitted, term)
            label_axes(ax, "Normal quantile", effect, title)
        elif len(names) == 1:
            _curve(ax, fitted, term, smooth, fitted.estimates.critical_value(level))
            per = [own.label for own in term.variables[1:] if own.levels is None]
            label_axes(ax, names[0], f"Slope in {per[0]}{scale}" if per else effect, title)
            canvas.note(interval_note(level, fitted))
        else:
            _surface(ax, canvas, fitted, term, smooth)
            label_axes(ax, names[0], names[1], title)
            canvas.note(f"Contours: {effect[0].lower()}{effect[1:]}.")


def _observed(fitted: HasSmooths, term: Term, smooth: Smooth) -> Floats:
    """Covariates × the rows to which the smooth applies; none if the model holds no rows."""
    if not fitted.holds_rows:
        return np.empty((len(smooth.covariates), 0))
    frame = fitted.frame.in_memory("plot")
    table, rows = frame.source, frame.positions
    for by in (own for own in term.variables[1:] if own.levels):
        rows = rows[by.coding(False).entries(by.read(table, rows)[rows])[0] != 0]
    return np.array([own.read(table)[0, rows] for own in smooth.covariates], dtype=float)


def _axis(variable: Variable) -> PlottedColumn:
    """What places a covariate's values, which may be dates."""
    own = variable.expression
    column = own if isinstance(own, Column) else Column(own.label, own.label)
    return PlottedColumn(ColumnSummary(column, None), np.empty(0), column.in_days is not None and column.since_1970)


def _curve(ax: Axes, fitted: HasSmooths, term: Term, smooth: Smooth, critical: float) -> None:
    assert smooth.ranges is not None
    (observed,), axis, colour = _observed(fitted, term, smooth), _axis(smooth.covariates[0]), look(ax).colour
    quantiles = np.quantile(observed, np.linspace(0, 1, _CURVE_POINTS)) if len(observed) else observed
    x = np.union1d(np.linspace(smooth.ranges[0, 0], smooth.ranges[0, 1], _CURVE_POINTS), quantiles)
    values, errors = fitted.smooth_at(term, x[None])
    ax.fill_between(
        axis.placed(x), values - critical * errors, values + critical * errors, color=colour, alpha=0.2, lw=0
    )
    ax.plot(axis.placed(x), values, color=colour)
    ax.axhline(0, **guide())
    ax.margins(y=0.08)
    rug(ax, axis.placed(observed))
    axis.format_axis(ax)


def _surface(ax: Axes, canvas: Canvas, fitted: HasSmooths, term: Term, smooth: Smooth) -> None:
    """Of the first two covariates, with any others held."""
    assert smooth.ranges is not None
    observed, (low, high) = _observed(fitted, term, smooth), smooth.ranges.T
    shares = np.array(np.meshgrid(*[np.linspace(0, 1, _SURFACE_POINTS)] * 2)).reshape(2, -1)
    points = np.tile((np.median(observed, axis=1) if observed.size else (low + high) / 2)[:, None], shares.shape[1])
    points[:2] = low[:2, None] + shares * (high - low)[:2, None]
    for own, value in zip(smooth.covariates[2:], points[2:, 0], strict=True):
        canvas.note(f"In {shortened(term.label)}, {shortened(own.label)} is held at {_axis(own).text(value)}.")
    values, (across, up) = fitted.smooth_at(term, points)[0], map(_axis, smooth.covariates[:2])
    shown = observed[:2, thinned(observed[0], observed[1])[0]] if observed.size else observed[:2]
    if observed.size:
        distances = scipy.spatial.KDTree((shown.T - low[:2]) / (high - low)[:2]).query(shares.T)[0]
        values = np.where(distances > _TOO_FAR, np.nan, values)
        canvas.note("A surface is blank far from the data, which are its dots.")
    grid = np.reshape([across.placed(points[0]), up.placed(points[1]), values], (3, _SURFACE_POINTS, -1))
    reach = _HEADROOM * np.nanmax(np.abs(values)) or 1.0
    ax.pcolormesh(*grid, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
    if np.nanmin(values) < np.nanmax(values):
        ax.clabel(ax.contour(*grid, _CONTOURS, colors="black", linewidths=0.7), fontsize="x-small")
    ax.plot(across.placed(shown[0]), up.placed(shown[1]), ".", color="black", markersize=1.5, alpha=0.25)
    across.format_axis(ax)
    if up.is_date:
        ax.yaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.yaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _effects(ax: Axes, fitted: HasSmooths, term: Term) -> None:
    """Those of the levels that have rows."""
    columns = fitted.specification.term_columns()[term.label]
    effects = fitted.solution.estimates[columns]
    effects = np.sort(effects[effects != 0] if effects.any() else effects)
    quantiles = scipy.special.ndtri((np.arange(len(effects)) + 0.5) / len(effects))
    ax.plot(quantiles, effects.mean() + effects.std() * quantiles, **guide())
    scatter(ax, quantiles, effects, look(ax).colour)
