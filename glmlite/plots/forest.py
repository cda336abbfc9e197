"""Named estimates with their intervals, one to a line."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from glmlite.arrays import Bools, Floats
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import GREY, guide, look
from glmlite.plots.text import PLAIN, label_ticks, plain_log_ticks, shortened

MOST_LINES = 50
# The log of the largest ratio that an axis shows. Anything beyond it gets an arrow.
_FARTHEST = 100.0


def forest(
    canvas: Canvas, names: Sequence[str], table: Floats, *, null: float | None, absent: str, as_ratios: bool = False
) -> Axes:
    """Draw a table whose rows are the estimates and their two bounds. `absent` is written for a NaN estimate."""
    longest = max(len(shortened(name)) for name in names)
    ax = canvas.panel(5.0 + 0.07 * longest, 1.2 + (0.3 if len(names) < 20 else 0.2) * len(names))
    colour = look(ax).colour
    lines = np.arange(len(names))
    is_inside = np.abs(table) < (_FARTHEST if as_ratios else np.inf)
    edges = _edges(table, is_inside, null)
    place = np.exp if as_ratios else np.asarray
    estimates, lower, upper = place(table.clip(*edges))
    if as_ratios:
        ax.set_xscale("log")
    ax.hlines(lines, lower, upper, color=colour)
    ax.plot(estimates[is_inside[0]], lines[is_inside[0]], "o", color=colour, markersize=5)
    for edge, arrow, is_beyond in zip(place(edges), "<>", (table < edges[0], table > edges[1]), strict=True):
        if len(rows := lines[is_beyond.any(axis=0)]):
            ax.plot(np.full(len(rows), edge), rows, arrow, color=colour)
            canvas.note("Arrows mark bounds that are infinite or off the scale; with no dot, so is the estimate.")
    for line in lines[np.isnan(table[0])]:
        ax.text(
            0.02, line, absent, transform=ax.get_yaxis_transform(), va="center", color=GREY, style="italic", **PLAIN
        )
    if null is not None:
        ax.axvline(float(place(null)), **guide())
    ax.set(xlim=place(edges + np.array([-0.02, 0.02]) * np.ptp(edges)), ylim=(len(names) - 0.4, -0.6))
    if as_ratios:
        plain_log_ticks(ax)
    label_ticks(ax.yaxis, names, fontsize="medium" if len(names) < 20 else "small")
    return ax


def _edges(table: Floats, is_inside: Bools, null: float | None) -> Floats:
    """Where the scale ends, with more room if there will be arrows."""
    finite = np.r_[table[is_inside], [] if null is None else null]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    has_arrows = (~is_inside & ~np.isnan(table)).any()
    room = (0.15 if has_arrows else 0.03) * (high - low or 10.0)
    return np.array([low - room, high + room])
