"""An odds ratio or a rate ratio along a column, against a reference value.

With d the design's row at a value less its row at the reference, the log ratio is d'β and its variance d'Vd. Terms
without the column cancel, so only the columns that share a term with it have to be held somewhere.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glmlite.arguments import listed_names
from glmlite.arrays import Floats
from glmlite.data.values import numbers
from glmlite.effects.columns import is_between_sets, require_within_sets
from glmlite.effects.grid import Grid
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.fitting.estimates import critical_values
from glmlite.fitting.fitted import has
from glmlite.fitting.frames.new_data import per_new_row
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.terms import HasTerms
from glmlite.formula.expression import columns_of, computed
from glmlite.formula.specification import Specification, Term
from glmlite.formula.unseen import admitting_unseen
from glmlite.plots.canvas import MOST_PANELS, Canvas
from glmlite.plots.effect_data import EffectPlan, term_columns
from glmlite.plots.scatter import rug
from glmlite.plots.style import guide, interval_note, label_axes, look, plain_log_ticks, shortened
from glmlite.plots.variables import PlottedColumn

# Enough for a step, as of cut(), to look upright.
_CURVE_POINTS = 201
# In log ratios. A band may widen without end where rows are few, and the axis follows it this far past the curves.
_MOST_BAND = np.log(20)
# A ratio beyond the exponential of this is no number.
_MOST_LOG_RATIO = 600


@dataclass(frozen=True, eq=False)
class _Ratios:
    """One column's curves."""

    variable: PlottedColumn
    reference: str | float
    values: Floats
    held: list[str]
    """The other columns in its terms."""
    curves: Floats
    """The log ratio and its two bounds × groups × values."""


def ratio(
    fitted: HasTerms,
    canvas: Canvas,
    *,
    variable: str | Sequence[str] | None = None,
    reference: Any = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
) -> None:
    """A panel for each column of numbers, with a curve for each group of `by`."""
    if len(grouping := listed_names(by, "by")) > 1:
        raise GlmliteError("by takes one column. Set the others with at=.")
    if has(fitted, HasRandomEffects):
        fitted = fitted.with_random(False)
        canvas.note("The ratios are within a group, whose random effects are zero.")
    plan = EffectPlan(fitted, canvas, listed_names(variable, "variable"), grouping[0] if grouping else None, at, "held")
    variables = _variables(plan)
    if reference is not None and len(variables) > 1:
        raise GlmliteError("reference= is a value of one column. Name that with variable=.")
    panels = [_ratios(fitted, plan, each, _reference(plan, each, reference), level) for each in variables]
    _require_used(plan, panels)
    _note(plan, panels, level)
    size = (6.0, 4.2) if len(panels) == 1 else (3.8, 3.0)
    axes = canvas.panels(len(panels), *size, advice=", or name one column with variable=")
    for ax, panel in zip(axes, panels, strict=True):
        lines = _draw(ax, panel)
        column = panel.variable
        label_axes(ax, column.label, fitted.ratio_name, f"Against {column.name} = {column.text(panel.reference)}")
        if plan.by and ax is axes[0]:
            canvas.legend(list(zip(lines, map(plan.by.text, plan.groups), strict=True)), plan.by.name)


def _terms_with(specification: Specification, name: str) -> dict[Term, list[str]]:
    """The terms that read a column, with all the columns of each."""
    reads = {term: columns_of(*(each.expression for each in term.variables)) for term in specification.terms}
    return {term: names for term, names in reads.items() if name in names}


def _partners(specification: Specification, name: str) -> list[str]:
    found = (other for names in _terms_with(specification, name).values() for other in names if other != name)
    return list(dict.fromkeys(found))


def _variables(plan: EffectPlan) -> list[PlottedColumn]:
    """Those asked for; or else the numbers that take several values and, if there is a `by`, depend on it."""
    summaries, by = plan.grid.summaries, plan.by.name if plan.by else None
    if by in plan.asked:
        raise GlmliteError(f"{by!r} cannot be both the variable and by=. Leave out by=, or name another column.")
    along = [name for name in term_columns(plan.fitted) if summaries[name].low < summaries[name].high and name != by]
    for name in plan.asked or ():
        require_within_sets(plan.fitted, name)
    along = [name for name in along if not is_between_sets(plan.fitted, name)]
    several = [name for name in along if not summaries[name].has_two_values] or along
    crossed = [name for name in several if by in _partners(plan.fitted.specification, name)]
    names, most = plan.asked or crossed or several, MOST_PANELS * (3 if plan.asked else 1)
    variables = list(map(plan.variable, names[:most]))
    if not variables or any(each.name not in along for each in variables):
        known = f"Use one of {listing(along, 12)}" if along else "The model has none"
        raise GlmliteError(
            f"kind='ratio' is drawn along a column of numbers that vary. {known}; for a factor's ratios, use "
            "kind='coefficients' with exponentiate=True."
        )
    if len(names) > most:
        plan.canvas.note("There is no room for the other variables' panels.")
    return variables


def _reference(plan: EffectPlan, variable: PlottedColumn, given: Any) -> str | float:
    """The value given, read as `at` would read it; or else the median, which is a value that some row has."""
    if given is None:
        frame = plan.fitted.frame.in_memory("plot")
        repeats, known = frame.schema.roles.repeats, np.flatnonzero(~np.isnan(variable.values))
        weights = numbers(computed(repeats, frame.source), "")[frame.positions] if repeats else 1 + 0 * variable.values
        order = known[np.argsort(variable.values[known])]
        totals = weights[order].cumsum()
        return float(variable.values[order[totals.searchsorted(totals[-1] / 2)]])
    try:
        (value,) = Grid.of(plan.fitted, {variable.name: given}).values[variable.name]
    except ValueError:
        value = np.nan
    if not np.isfinite(variable.number(value)):
        raise GlmliteError(f"reference= needs one value of {variable.name!r}, not {given!r}.")
    if not variable.summary.low <= variable.number(value) <= variable.summary.high:
        plan.canvas.note("The reference lies outside the data.")
    return value  # type: ignore[no-any-return]


def _ratios(fitted: HasTerms, plan: EffectPlan, variable: PlottedColumn, reference: Any, level: float) -> _Ratios:
    name, origin = variable.name, variable.number(reference)
    ends = list(map(variable.number, plan.grid.values[name])) if name in plan.chosen else []
    low, high = (min(ends), max(ends)) if len(set(ends)) > 1 else (variable.summary.low, variable.summary.high)
    values = np.union1d(np.linspace(low, high, _CURVE_POINTS), [origin] * (low <= origin <= high))
    by = {plan.by.name: plan.groups} if plan.by else {}
    held = [other for other in _partners(fitted.specification, name) if other not in by]
    grid = plan.grid.showing([], {**by, name: [origin, *values]})
    shape = (len(plan.groups) or 1, len(values) + 1)
    rows = _design_rows(fitted, grid, name, held, list(by), shape)
    if np.isnan(rows[:, 0]).any():
        raise DataError(
            f"The formula is undefined at {name} = {variable.text(reference)}"
            f"{''.join(f', {_setting(plan, other)}' for other in held)}. Choose another reference=, or use at=."
        )
    differences = (rows[:, 1:] - rows[:, :1]).reshape(-1, rows.shape[-1])
    estimates = fitted.solution.combinations(differences)
    estimates[~(np.abs(estimates) < _MOST_LOG_RATIO)] = np.nan
    margins = critical_values(level, fitted.df_of(differences)) * np.sqrt(fitted.covariance.of_each(differences))
    curves = np.array([estimates, estimates - margins, estimates + margins]).clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)
    return _Ratios(variable, reference, values, held, curves.reshape(3, shape[0], -1))


def _design_rows(
    fitted: HasTerms, grid: Grid, name: str, held: list[str], by: list[str], shape: tuple[int, int]
) -> Floats:
    """The entries of a column's terms, as groups × values × coefficients; NaN where the formula is undefined."""
    width, count = fitted.solution.layout.width, shape[0] * shape[1]
    require_memory(4 * count * width, "This plot", "Choose fewer groups with at=.")
    groups, places = np.indices(shape).reshape(2, -1)
    table = grid.table([name, *by, *held], np.column_stack([places, *[groups] * len(by), *[0 * places] * len(held)]))
    terms = tuple(_terms_with(fitted.specification, name))
    own = admitting_unseen(Specification(terms, False, ()), as_zero=False)
    entries = per_new_row(table, own, None, lambda block: block.design.to_array().T, own.names).to_numpy()
    rows = np.zeros((count, width))
    rows[:, np.concatenate([fitted.estimates.terms[term.label] for term in terms])] = entries
    return np.where(np.isfinite(rows), rows, np.nan).reshape(*shape, width)


def _require_used(plan: EffectPlan, panels: list[_Ratios]) -> None:
    """Refuse a setting that would change no curve, or that one curve cannot follow."""
    names, held = [panel.variable.name for panel in panels], {name for panel in panels for name in panel.held}
    partners = {other for name in names for other in _partners(plan.fitted.specification, name)}
    by = [plan.by.name] if plan.by else []
    for name in (*by, *plan.chosen):
        count = len(set(plan.grid.values[name]))
        if name not in partners and name not in names:
            raise GlmliteError(
                f"{name!r} shares no term with {listing(names)}, so the ratio is the same at all its values. "
                "Leave it out of by= and at=, or add the interaction to the model."
            )
        if name in held and count > 1 and name not in names:
            raise GlmliteError(f"at= takes one value for {name!r}. For several, add by={name!r}.")
        if name in names and name not in held and count == 1:
            raise GlmliteError(
                f"at= gives the range of {name!r}, which is on the axis. Give two values, or use reference=."
            )


def _setting(plan: EffectPlan, name: str) -> str:
    return f"{shortened(name)} = {plan.variable(name).text(plan.grid.values[name][0])}"


def _note(plan: EffectPlan, panels: list[_Ratios], level: float) -> None:
    fitted, canvas = plan.fitted, plan.canvas
    for panel in panels:
        if panel.held:
            whose = f"For {shortened(panel.variable.name)}, held" if len(panels) > 1 else "Held"
            canvas.note(f"{whose} at {', '.join(_setting(plan, name) for name in panel.held)}.")
        if panel.variable.name in columns_of(*(offset.expression for offset in fitted.specification.offsets)):
            canvas.note("The offset is taken out.")
        if np.isnan(panel.curves[0]).any():
            canvas.note("Ratios that the data cannot tell, or that are infinite or zero, are left out.")
    if fitted.outcomes:
        canvas.note("The ratios are for a higher outcome.")
    canvas.note(interval_note(level, fitted))


def _draw(ax: Axes, panel: _Ratios) -> list[Any]:
    """Draw the curves with their bands, and give the lines."""
    variable, lines = panel.variable, []
    x = variable.placed(panel.values)
    ax.set_yscale("log")
    for number, (estimate, lower, upper) in enumerate(np.exp(panel.curves).transpose(1, 0, 2)):
        style = look(ax, number)
        ax.fill_between(x, lower, upper, color=style.colour, alpha=0.2, linewidth=0)
        lines += ax.plot(x, estimate, color=style.colour, linestyle=style.line, linewidth=1.8)
    ax.axhline(1, **guide())
    low = max(np.nanmin(panel.curves, initial=0), np.nanmin(panel.curves[0], initial=0) - _MOST_BAND)
    high = min(np.nanmax(panel.curves, initial=0), np.nanmax(panel.curves[0], initial=0) + _MOST_BAND)
    margin = 0.06 * (high - low) or 0.1
    ax.set_ylim(np.exp(low - margin), np.exp(high + margin))
    plain_log_ticks(ax.yaxis)
    rows = variable.placed(variable.values)
    rug(ax, rows[(x[0] <= rows) & (rows <= x[-1])])
    variable.format_axis(ax)
    return lines
