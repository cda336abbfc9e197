"""Colours, with a second cue for each, that suit light and dark backgrounds."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

# Okabe and Ito's palette. Its yellow is too faint on white, so the colour of the text takes its place.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_LINES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))
_MARKERS = "os^DvPX*"
GREY = "#888888"


class Look(NamedTuple):
    """How one series is drawn."""

    colour: Any
    line: Any
    marker: str


def ink(ax: Axes) -> Any:
    """The colour of the axes' text."""
    return ax.xaxis.label.get_color()


def look(ax: Axes, number: int = 0) -> Look:
    """The look of a series. The cycles differ in length, so that looks repeat late."""
    colours = [*_COLOURS, ink(ax)]
    if sum(to_rgb(ink(ax))) > 1.5:
        colours[0], colours[5] = colours[5], colours[0]
    return Look(colours[number % len(colours)], _LINES[number % len(_LINES)], _MARKERS[number % len(_MARKERS)])


def guide(**changes: Any) -> dict[str, Any]:
    """The properties of a reference line."""
    return {"color": GREY, "linestyle": ":", "linewidth": 1, "zorder": 1, **changes}
