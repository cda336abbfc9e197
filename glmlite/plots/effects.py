"""Predictions against each column, with confidence bands, over the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from glmlite.arguments import listed_names
from glmlite.arrays import Bools, Floats
from glmlite.effects.mixed import as_asked
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.families import Identity, Log
from glmlite.fitting.capabilities import HasChoosers, HasMean, IsBinary
from glmlite.fitting.fitted import Fitted, has
from glmlite.formula.expression import Apply
from glmlite.plots.canvas import MOST_PANELS, Canvas
from glmlite.plots.effect_data import EffectPlan, Panel, term_columns
from glmlite.plots.scatter import bin_means, relative_areas, rug, scatter
from glmlite.plots.style import GREY, Look, interval_note, label_axes, label_levels, look
from glmlite.plots.variables import event_name, response_name
from glmlite.refusals import require_choice

# More observed rates than this hide the curve, so they are pooled in bins.
_MOST_RATES = 500
# More curves in one panel cannot be told apart.
_MOST_OUTCOMES = 12


@dataclass(frozen=True, eq=False)
class _Observed:
    """The response in each row of a fit, on the scale of the curves, and each row's weight."""

    y: Floats
    """Numbers, an outcome's position, or each outcome's share as outcomes × rows."""
    weights: Floats
    has_codes: bool = False
    is_binned: bool = False
    """Single yes/no outcomes, and rates over short exposures, say nothing until they are pooled."""

    @classmethod
    def of(cls, fitted: Fitted, *, without_offset: bool) -> "_Observed | None":
        """None where no row's response can be compared with a curve."""
        frame = fitted.frame.in_memory("plot")
        if has(fitted, HasChoosers):
            return None

        def columns(block: Block) -> Floats:
            return np.vstack([block.total_weights, np.atleast_2d(block.offset)[0], block.y])

        values = frame.values(columns)
        weights, offset, y = values[0], values[1], values[2:]
        if fitted.outcomes:
            return cls(y, weights, has_codes=len(y) == 1, is_binned=True)
        is_binned = has(fitted, IsBinary) and (len(weights) > _MOST_RATES or not (y * (1 - y)).any())
        if not (has(fitted, HasMean) and without_offset and offset.any()):
            return cls(y, weights, is_binned=is_binned)
        if isinstance(fitted.link, Log):
            return cls(y / np.exp(offset), weights * np.exp(offset), is_binned=is_binned or len(weights) > _MOST_RATES)
        return cls(y - offset, weights) if isinstance(fitted.link, Identity) else None

    def draw(self, ax: Axes, x: Floats, rows: Bools, outcome: int, style: Look, width: float) -> None:
        """Draw some rows. Those of a factor's level are pooled, or jittered over a `width`, which is 0 for a number."""
        rows = rows & (self.weights > 0) & np.isfinite(x)
        if not rows.any():
            return
        x, weights = x[rows], self.weights[rows]
        y = (self.y[0, rows] == outcome).astype(float) if self.has_codes else self.y[outcome, rows]
        if self.is_binned:
            bins = len(x) if width else int(np.clip(np.sqrt(max(len(x), weights.sum())) / 2, 3, 20))
            weights, x, y = bin_means(x, weights, bins, y)
            hollow = {"facecolors": "none", "edgecolors": style.colour, "linewidths": 0.8, "alpha": 0.8}
            ax.scatter(x + 0.6 * width, y, 24 * relative_areas(weights), marker=style.marker, **hollow)
        else:
            jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(x)) * width
            scatter(ax, x + jitter, y, style.colour, weights=weights, marker=style.marker, zorder=1)


class _Series(NamedTuple):
    """One curve: its name in the legend, and its place among a panel's groups and outcomes."""

    name: str
    group: int
    outcome: int


def effects(
    fitted: Fitted,
    canvas: Canvas,
    *,
    variable: str | Sequence[str] | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    others: str | None = None,
    alternative: str | None = None,
    random: bool | str | None = None,
    points: bool = True,
    level: float = 0.95,
) -> None:
    """A panel for each column. Its curves are the groups of `by`; or the outcomes, with a panel for each group."""
    if len(grouping := listed_names(by, "by")) > 1:
        raise GlmliteError("by takes one column. Set the others with at=.")
    if alternative is not None:
        if not has(fitted, HasChoosers):
            raise GlmliteError("alternative= is for a model from gl.fit_choice. Leave it out.")
        alternative = str(alternative)
        require_choice("alternative", alternative, fitted.outcomes)
    fitted, notes = as_asked(fitted, random, default=False)
    if random is True or (random == "marginal" and others == "held"):
        raise GlmliteError(
            "The curves are at random effects of zero, or with random='marginal' averaged over them and over the rows. "
            f"Leave out {'random=True' if random is True else 'others='}."
        )
    others = others or ("averaged" if random == "marginal" else None)
    plan = EffectPlan(fitted, canvas, listed_names(variable, "variable"), grouping[0] if grouping else None, at, others)
    panels = _panels(plan, alternative, level)
    _require_used(plan, panels, alternative)
    plan.note_others(list({panel.variable.name for panel in panels}))
    for note in notes:
        canvas.note(note)
    observed = _Observed.of(fitted, without_offset=plan.is_without_offset) if points else None
    _note_marks(fitted, canvas, observed, plan.is_without_offset, level)
    _draw(plan, panels, observed, with_rugs=points and (observed is None or observed.is_binned))


def _panels(plan: EffectPlan, alternative: str | None, level: float) -> list[Panel]:
    by = plan.by.name if plan.by else None
    every = [name for name in term_columns(plan.fitted) if name != by]
    varying = [name for name in every if plan.grid.summaries[name].low != plan.grid.summaries[name].high]
    names = plan.asked or varying or every
    if by in names or not names:
        raise GlmliteError(f"{by!r} cannot be both the variable and by=. Leave out by=, or name another column.")
    wanted = ((each, *target) for each in map(plan.variable, names) for target in plan.targets(each, alternative))
    most = MOST_PANELS * (3 if plan.asked else 1) // (len(plan.groups) if by and plan.fitted.outcomes else 1)
    panels = [plan.panel(*each, level) for each in islice(wanted, most)]
    if next(wanted, None):
        plan.canvas.note("There is no room for the other variables' panels.")
    if any(np.isnan(panel.curves[0]).any() for panel in panels):
        plan.canvas.note("Predictions that the data cannot tell are left out.")
    if plan.fitted.solution.recession:
        plan.canvas.note("Separation: predictions at their limit have no interval.")
    return panels


def _require_used(plan: EffectPlan, panels: list[Panel], alternative: str | None) -> None:
    """Refuse a setting that no panel follows."""
    if alternative is not None and not any(panel.target for panel in panels):
        raise GlmliteError(
            "alternative= is for a variable that differs between a chooser's alternatives, and none is plotted. "
            "Leave it out."
        )
    name = panels[0].variable.name
    is_alone = all(panel.variable.name == name for panel in panels) and not panels[0].is_discrete
    if is_alone and name in plan.chosen and len(set(plan.grid.values[name])) == 1:
        raise GlmliteError(f"at= gives the range of {name!r}, which is on the axis. Give two values, or leave it out.")


def _draw(plan: EffectPlan, panels: list[Panel], observed: _Observed | None, *, with_rugs: bool) -> None:
    """Draw every panel, on one scale."""
    fitted, canvas = plan.fitted, plan.canvas
    groups = [plan.by.text(value) for value in plan.groups] if plan.by else [""]
    if fitted.outcomes:
        outcomes = _main_outcomes(canvas, panels)
        layouts = [[_Series(fitted.outcomes[each], group, each) for each in outcomes] for group in range(len(groups))]
    else:
        layouts = [[_Series(name, group, 0) for group, name in enumerate(groups)]]
    cells = [(panel, series) for panel in panels for series in layouts]
    size = (6.0, 4.2) if len(cells) == 1 else (3.8, 3.0)
    axes = canvas.panels(len(cells), *size, advice=", or name one column with variable=")
    members = _members(plan)
    for ax, (panel, series) in zip(axes, cells, strict=True):
        entries = _draw_panel(ax, panel, series, observed, members)
        variable, group = panel.variable, series[0].group
        if with_rugs and not panel.is_discrete:
            rug(ax, variable.placed(variable.values[panel.rows & members[group]]))
        title = f"{plan.by.name} = {groups[group]}" if plan.by and fitted.outcomes else ""
        name = f"{variable.label} of {panel.target}" if panel.target else variable.label
        label_axes(ax, name, _prediction_name(fitted, plan.is_without_offset), title)
        if ax is axes[0] and (plan.by or fitted.outcomes):
            canvas.legend(entries, _legend_title(plan))
    limits = np.array([ax.get_ylim() for ax in axes])
    for ax in axes:
        ax.set_ylim(limits.min(), limits.max())


def _main_outcomes(canvas: Canvas, panels: list[Panel]) -> list[int]:
    shares = np.nansum(panels[0].curves[0], axis=(0, 1))
    if len(shares) > _MOST_OUTCOMES:
        canvas.note(f"Of the {len(shares)} outcomes, these {_MOST_OUTCOMES} are the likeliest.")
    return sorted(np.argsort(-shares)[:_MOST_OUTCOMES].tolist())


def _members(plan: EffectPlan) -> list[Bools]:
    """The rows of each group: those of its level, or those nearest to its number."""
    if plan.by is None:
        return [np.ones(plan.fitted.frame.rows_held, dtype=bool)]
    gaps = np.abs(plan.by.values - np.array([plan.by.number(value) for value in plan.groups])[:, None])
    return list(gaps == (0 if plan.by.summary.levels else gaps.min(axis=0)))


def _draw_panel(
    ax: Axes, panel: Panel, series: list[_Series], observed: _Observed | None, members: list[Bools]
) -> list[tuple[Any, str]]:
    """Draw the curves over their data, and give the legend's entries."""
    variable = panel.variable
    values = np.array([variable.number(value) for value in panel.values])
    if panel.is_discrete:
        at = np.arange(len(values), dtype=float)
        rows_at = np.select([variable.values == value for value in values], list(at), np.nan)
        width = min(0.3, 0.5 / len(series))
        label_levels(ax, [variable.text(value) for value in panel.values])
    else:
        at = variable.placed(values)
        rows_at = variable.placed(variable.values)
        width = 0.0
        variable.format_axis(ax)
    entries = []
    for number, (name, group, outcome) in enumerate(series):
        style = look(ax, number)
        shift = (number - (len(series) - 1) / 2) * 1.4 * width
        if observed:
            faint = style if len(series) > 1 else style._replace(colour=GREY)
            observed.draw(ax, rows_at + shift, members[group], outcome, faint, width)
        artist = _draw_series(ax, at + shift, panel.curves[:, group, :, outcome], style, panel.is_discrete)
        entries.append((artist, name))
    return entries


def _draw_series(ax: Axes, x: Floats, curves: Floats, style: Look, is_discrete: bool) -> Any:
    """Draw an estimate with its bounds, and give what stands for it in a legend."""
    estimate, lower, upper = curves
    if is_discrete:
        ax.vlines(x, lower, upper, color=style.colour, linewidth=1.8)
        ax.plot(x, estimate, style.marker, color=style.colour)
    else:
        ax.fill_between(x, lower, upper, color=style.colour, alpha=0.2, linewidth=0)
        ax.plot(x, estimate, color=style.colour, linestyle=style.line, linewidth=1.8)
    return Line2D([], [], color=style.colour, linestyle=style.line, marker=style.marker, markersize=5)


def _note_marks(
    fitted: Fitted, canvas: Canvas, observed: _Observed | None, is_without_offset: bool, level: float
) -> None:
    if is_without_offset:
        canvas.note("The offset is taken out.")
    canvas.note(interval_note(level, fitted))
    if observed and observed.is_binned:
        canvas.note("Hollow marks: observed rates, not adjusted.")


def _legend_title(plan: EffectPlan) -> str:
    if has(plan.fitted, HasChoosers):
        return plan.fitted.alternative.label
    return plan.by.name if plan.by and not plan.fitted.outcomes else response_name(plan.fitted)


def _prediction_name(fitted: Fitted, is_without_offset: bool) -> str:
    response = response_name(fitted)
    if fitted.outcomes:
        return "Share of choosers" if has(fitted, HasChoosers) else f"Probability of {response}"
    if has(fitted, IsBinary):
        return f"Probability of {event_name(fitted)}"
    if not (is_without_offset and has(fitted, HasMean) and isinstance(fitted.link, Log)):
        return response
    first, *more = (offset.expression for offset in fitted.specification.offsets)
    logged = first.operands[0] if isinstance(first, Apply) and first.options.get("name") == "log" and not more else None
    return f"{response} per unit of {logged.label if logged else 'exposure'}"
