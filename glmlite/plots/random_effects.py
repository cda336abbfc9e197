"""A caterpillar plot: each group's effect with its interval, in order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from glmlite.arguments import as_list
from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, listing, suggestion
from glmlite.fitting.estimates import normal_quantile
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.plots.canvas import MOST_PANELS, Canvas
from glmlite.plots.coefficients import MOST_LINES
from glmlite.plots.style import (
    GREY,
    PLAIN,
    guide,
    ink,
    label_axes,
    label_ticks,
    look,
    percent,
    plain_log_ticks,
    shortened,
)

# A panel has about this many rows of pixels, so more intervals would only cover each other.
_MOST_INTERVALS = 400
# Of too many groups to name, so many are named at each end.
_EXTREMES = 3


class _Panel(NamedTuple):
    """One column of one grouping."""

    grouping: str
    column: str
    labels: Sequence[object]
    modes: Floats
    errors: Floats


def random_effects(
    fitted: HasRandomEffects,
    canvas: Canvas,
    *,
    groups: str | Sequence[str] | None = None,
    terms: str | Sequence[str] | None = None,
    exponentiate: bool = False,
    level: float = 0.95,
) -> None:
    """The conditional modes, with normal intervals from their conditional standard deviations."""
    panels = _panels(fitted, groups, terms)
    if len(panels) > (most := MOST_PANELS if groups is None and terms is None else 3 * MOST_PANELS):
        canvas.note(f"These are the first {most} of {len(panels)} panels. Choose others with groups= and terms=.")
        panels = panels[:most]
    named = [panel.labels for panel in panels if len(panel.labels) <= MOST_LINES]
    lines = max(map(len, named), default=0)
    longest = max((len(shortened(label)) for labels in named for label in labels), default=0)
    height = max(3.2, 1.2 + (0.2 if lines < 20 else 0.14) * lines)
    axes = canvas.panels(len(panels), 3.8 + 0.07 * longest, height, advice=", or choose with groups= and terms=")
    what = fitted.ratio_name if exponentiate else "Effect"
    for ax, panel in zip(axes, panels, strict=True):
        _draw(ax, canvas, panel, normal_quantile(level), as_ratios=exponentiate)
        side = panel.grouping if len(panel.labels) <= MOST_LINES else f"Rank of {panel.grouping}"
        label_axes(ax, f"{what}, {percent(level)} interval", side, f"{panel.column} | {panel.grouping}")
    canvas.note("The intervals take the model's parameters as known.")


def _panels(
    fitted: HasRandomEffects, groups: str | Sequence[str] | None, terms: str | Sequence[str] | None
) -> list[_Panel]:
    of_terms = zip(fitted.random_terms, fitted.solution.random_effects, fitted.components.errors, strict=True)
    panels = [
        _Panel(term.grouping.name, column, term.grouping.labels, *own)
        for term, modes, errors in of_terms
        for column, *own in zip(term.design.names, modes, errors, strict=True)
    ]
    panels = _chosen(panels, [panel.grouping for panel in panels], groups, "groups")
    return _chosen(panels, [panel.column for panel in panels], terms, "terms")


def _chosen(panels: list[_Panel], names: list[str], wanted: str | Sequence[str] | None, argument: str) -> list[_Panel]:
    if wanted is None:
        return panels
    known, asked = dict.fromkeys(names), list(map(str, as_list(wanted)))
    for name in asked or [""]:
        if name not in known:
            raise GlmliteError(f"{argument}= has {name!r}.{suggestion(name, known)} Choose from {listing(known, 12)}.")
    return [panel for name in dict.fromkeys(asked) for panel, own in zip(panels, names, strict=True) if own == name]


def _draw(ax: Axes, canvas: Canvas, panel: _Panel, quantile: float, *, as_ratios: bool) -> None:
    order, count = np.argsort(panel.modes, kind="stable"), len(panel.modes)
    table = panel.modes[order] + np.array([[0], [-quantile], [quantile]]) * panel.errors[order]
    modes, lower, upper = np.exp(table) if as_ratios else table
    colour = look(ax).colour
    if as_ratios:
        ax.set_xscale("log")
    if count <= MOST_LINES:
        ax.hlines(range(count), lower, upper, color=colour)
        ax.plot(modes, range(count), "o", color=colour, markersize=5 if count < 20 else 3.5)
        label_ticks(ax.yaxis, [panel.labels[at] for at in order], fontsize="small" if count < 20 else "x-small")
        ax.set_ylim(-0.6, count - 0.4)
    else:
        shown = np.linspace(0, count - 1, min(count, _MOST_INTERVALS)).round().astype(int)
        ax.hlines(shown + 1, lower[shown], upper[shown], color=colour, linewidth=0.6, alpha=0.45)
        ax.plot(modes, np.arange(count) + 1, color=ink(ax), linewidth=1.2)
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.set_ylim(-0.12 * count, 1.12 * count)
        ax.set_yticks([1, *(tick for tick in ax.get_yticks() if 0.05 * count < tick <= count)])
        if len(shown) < count:
            canvas.note(f"Of more than {_MOST_INTERVALS} groups, intervals are drawn at evenly spaced ranks.")
        if panel.modes.any():
            _name_extremes(ax, [shortened(panel.labels[at], 16) for at in np.r_[order[:_EXTREMES], order[-_EXTREMES:]]])
    ax.axvline(float(as_ratios), **guide())
    if as_ratios:
        plain_log_ticks(ax.xaxis)
    if not panel.errors.any():
        ax.set_xticks([float(as_ratios)])
        ax.text(0.55, 0.5, "No variance", transform=ax.transAxes, color=GREY, style="italic", **PLAIN)


def _name_extremes(ax: Axes, names: list[str]) -> None:
    """Below and above the intervals. `names` are in rising order."""
    style = {"transform": ax.transAxes, "size": 8, "color": ink(ax), "va": "center", **PLAIN}
    ax.text(0.02, 0.045, f"Lowest: {', '.join(names[:_EXTREMES])}", **style)
    ax.text(0.98, 0.955, f"Highest: {', '.join(names[::-1][:_EXTREMES])}", ha="right", **style)
