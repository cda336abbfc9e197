"""Component-plus-residual plots: each term's part of η, and that plus the working residual.

The smooth is of the residuals, with the working weights, and is added to the component. So it follows a term that
fits, however much that bends.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmlite.arguments import listed_names
from glmlite.arrays import Floats, Ints
from glmlite.data.values import Factor, Matrix, as_factor
from glmlite.effects.columns import ColumnSummary, changed_table, input_columns, is_made_factor, levels_of
from glmlite.effects.mixed import at_zero
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError, listing, plural, suggestion
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.fitted import has
from glmlite.fitting.predictions.mean import linear_predictor, residuals
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.expression import columns_of, computed
from glmlite.formula.specification import Term
from glmlite.plots.canvas import MOST_PANELS, Canvas
from glmlite.plots.scatter import rug, scatter, smoothed
from glmlite.plots.style import GREY, MOST_LEVELS, label_axes, label_levels, look, shortened
from glmlite.plots.variables import PlottedColumn, response_name

# A component is drawn through so many even steps of the axis, and as many of the sorted rows, for a skewed x.
_CURVE_POINTS = 400
# How much of the gap between two levels their points take.
_JITTER = 0.5


class _Across(NamedTuple):
    """What a panel has along its x axis. Of a factor's rows, those of levels that are not shown are NaN."""

    label: str
    x: Floats
    levels: Sequence[str] = ()
    column: PlottedColumn | None = None


def partial(
    fitted: HasFamily, canvas: Canvas, *, terms: str | Sequence[str] | None = None, points: bool = True
) -> None:
    """A panel for each term."""
    chosen = _chosen(fitted, canvas, listed_names(terms, "terms"))
    repeats, weights, residual, *components = _rows(fitted, canvas, chosen)
    panels = []
    for term, component in zip(chosen, components, strict=True):
        if np.isinf(component).any():
            canvas.note(f"Not shown: {shortened(term.label)}, which separation makes infinite.")
        else:
            panels.append((term, component, _across(fitted, canvas, term, component)))
    if not panels:
        raise GlmliteError("Separation makes these terms infinite, so they have no partial residuals to plot.")
    canvas.note("Solid: the term's part of the linear predictor.")
    if has(fitted, HasRandomEffects):
        canvas.note("The groups' estimated effects are taken out.")
    size = (6.0, 4.2) if len(panels) == 1 else (3.8, 3.0)
    axes = canvas.panels(len(panels), *size, advice=", or name one term with terms=")
    for ax, (term, component, across) in zip(axes, panels, strict=True):
        shown = np.isfinite(across.x) & np.isfinite(component + residual)
        x, component = across.x[shown], component[shown]
        if points:
            jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(x)) * (_JITTER if across.levels else 0.0)
            scatter(ax, x + jitter, component + residual[shown], GREY, weights=repeats[shown], zorder=1)
        if across.levels:
            _draw_levels(ax, across.levels, x, component)
        elif _draw_curves(ax, _curve(fitted, term, across, x, component), x, residual[shown], weights[shown]):
            canvas.note("Dashed: a smooth of the partial residuals.")
        if across.column:
            across.column.format_axis(ax)
        if not (points or across.levels):
            rug(ax, x)
        title = "" if term.label == across.label else term.label
        label_axes(ax, across.label, f"Partial residual of {response_name(fitted)}", title)


def _chosen(fitted: HasFamily, canvas: Canvas, asked: Sequence[str]) -> list[Term]:
    by_label = {term.label: term for term in fitted.specification.terms}
    for name in asked:
        if name not in by_label:
            raise GlmliteError(
                f"{name!r} is not a term of the model.{suggestion(name, by_label)} Its terms are "
                f"{listing(by_label, 12)}."
            )
    names, most = list(dict.fromkeys(asked or by_label)), MOST_PANELS * (3 if asked else 1)
    if len(names) > most:
        canvas.note("There is no room for the other terms' panels.")
    return [by_label[name] for name in names[:most]]


def _rows(fitted: HasFamily, canvas: Canvas, terms: Sequence[Term]) -> Floats:
    """Frequency weights, working weights, residuals, and the terms. A row that took no part has no residual."""
    family, solution, contributions = fitted.family, fitted.solution, fitted.contributions()
    wanted = list(map(fitted.specification.terms.index, terms))
    require_memory(2 * (len(terms) + 3) * fitted.frame.rows_held, "This plot", "Name fewer terms with terms=.")

    def columns(block: Block) -> Floats:
        eta = linear_predictor(solution, block)
        weights = family.working_in_tails(block.y, block.total_weights, eta)[2]
        residual = np.where(block.total_weights > 0, residuals("working", family, solution, block), np.nan)
        residual[np.isinf(eta) & (block.total_weights > 0)] = np.inf
        return np.vstack([block.freq_weights, weights, residual, contributions(block)[wanted]])

    values = fitted.observed(columns, None, "plot")
    if separated := int(np.isinf(values[2]).sum()):
        canvas.note(f"Not shown: {plural(separated, 'row')} that separation fits perfectly.")
    return values


def _across(fitted: HasFamily, canvas: Canvas, term: Term, component: Floats) -> _Across:
    """A factor's levels; else the term's one column of the data, its one column of the design, or its own value."""
    frame = fitted.frame.in_memory("plot")
    first, *others = term.variables
    if term.smooth and not term.smooth.is_random and others and others[0].levels:
        # A curve for one level is drawn over that level's rows.
        is_own = others[0].coding(False).entries(others[0].read(frame.source, frame.positions)[frame.positions])[0]
        whole = _across(fitted, canvas, Term((first,), (False,)), component)
        return whole._replace(x=np.where(is_own, whole.x, np.nan))
    if first.levels and not others:
        codes = first.read(frame.source, frame.positions)[frame.positions].astype(np.intp)
        return _commonest(canvas, term.label, codes, first.levels)
    name, *more = columns_of(*(variable.expression for variable in term.variables))
    column = None if more else input_columns(fitted).get(name)
    if column and is_made_factor(name, [variable.expression for variable in term.variables]):
        found = levels_of(frame, column).occurring()
        codes = as_factor(computed(column, frame.source), name).recoded(found).codes[frame.positions].astype(np.intp)
        if (codes >= 0).all():
            return _commonest(canvas, name, codes, found)
    if column and not isinstance(frame.source.column(name), Factor | Matrix):
        plotted = PlottedColumn.read(fitted, ColumnSummary(column, None))
        if len(distinct := pd.unique(plotted.values)) == 2 and not np.isnan(distinct).any():
            levels = list(map(plotted.text, np.sort(distinct)))
            return _Across(plotted.label, (plotted.values == distinct.max()).astype(float), levels)
        return _Across(plotted.label, plotted.placed(plotted.values), column=plotted)
    if not others and term.width == 1:
        return _Across(term.label, first.read(frame.source)[0, frame.positions].astype(float))
    return _Across("The term's part of the linear predictor", component)


def _commonest(canvas: Canvas, label: str, codes: Ints, levels: Sequence[str]) -> _Across:
    kept = np.sort(np.argsort(-np.bincount(codes, minlength=len(levels)), kind="stable")[:MOST_LEVELS])
    if len(kept) < len(levels):
        canvas.note(f"Of the {len(levels):,} levels of {shortened(label)}, these {MOST_LEVELS} have the most rows.")
    places = np.full(len(levels), np.nan)
    places[kept] = np.arange(len(kept))
    return _Across(label, places[codes], [levels[code] for code in kept])


def _draw_levels(ax: Axes, levels: Sequence[str], x: Floats, component: Floats) -> None:
    at, rows = np.unique(x, return_index=True)
    ax.hlines(component[rows], at - 0.7 * _JITTER, at + 0.7 * _JITTER, color=look(ax).colour, linewidth=1.8)
    label_levels(ax, levels)


def _curve(fitted: HasFamily, term: Term, across: _Across, x: Floats, component: Floats) -> tuple[Floats, Floats]:
    """Points of the component: at some rows, and at even steps across the gaps that a skewed column leaves."""
    order = np.argsort(x)
    rows = np.r_[order[:: len(x) // _CURVE_POINTS + 1], order[-1:]]
    at, values = x[rows], component[rows]
    if (plotted := across.column) and len(x) and not any(own.levels for own in term.variables if term.smooth):
        frame, summary = fitted.frame.in_memory("plot"), plotted.summary
        steps = np.linspace(np.nanmin(plotted.values), np.nanmax(plotted.values), _CURVE_POINTS)
        table = frame.source.take(np.repeat(frame.positions[:1], len(steps)))
        table = changed_table(table, plotted.name, summary.holding(steps.tolist(), table.column(plotted.name)))
        # A function of the caller's that looks at other rows has no values but those of the fit.
        with suppress(DataError):
            between = at_zero(fitted).by_term(fitted.contributions(), table)[term.label].to_numpy()
            at, values = np.r_[at, plotted.placed(steps)], np.r_[values, between]
    at, first = np.unique(at, return_index=True)
    return at, values[first]


def _draw_curves(ax: Axes, curve: tuple[Floats, Floats], x: Floats, residual: Floats, weights: Floats) -> bool:
    """Draw the component, and the smooth if x has enough values for one. Say whether it has."""
    ax.plot(*curve, color=look(ax).colour, linewidth=1.8)
    if len(np.unique(x)) < 3 or not weights.any():
        return False
    at, smooth = smoothed(x, residual, weights / weights.mean())
    colour, line, _ = look(ax, 1)
    ax.plot(
        curve[0],
        curve[1] + np.interp(curve[0], at, smooth, np.nan, np.nan),
        color=colour,
        linestyle=line,
        linewidth=1.8,
    )
    return True
