"""Colours that suit light and dark backgrounds, and titles, ticks and legends in which names stay plain text."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import FigureBase

from glmlite.errors import visible
from glmlite.fitting.fitted import Fitted

# Okabe and Ito's palette. Its yellow is too faint on white, so the colour of the text takes its place.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_LINES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))
_MARKERS = "os^DvPX*"
GREY = "#888888"
MOST_LEVELS = 30
"""More levels' names do not fit along a panel's axis."""

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which neither mathtext nor TeX reads a string."""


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
    # Light text means a dark background, on which the paler blue goes first.
    if sum(to_rgb(ink(ax))) > 1.5:
        colours[0], colours[5] = colours[5], colours[0]
    return Look(colours[number % len(colours)], _LINES[number % len(_LINES)], _MARKERS[number % len(_MARKERS)])


def guide(**changes: Any) -> dict[str, Any]:
    """The properties of a reference line."""
    return {"color": GREY, "linestyle": ":", "linewidth": 1, "zorder": 1, **changes}


def shortened(name: object, most: int = 40) -> str:
    """A name on one line. A long one loses its middle, since levels differ at the end."""
    text = visible(" ".join(str(name).split()))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def index_names(index: "pd.Index[Any]") -> list[str]:
    """An index's labels as pandas prints them, with those of several levels joined."""
    levels = [index.get_level_values(level).astype(str) for level in range(index.nlevels)]
    return [", ".join(map(str, parts)) for parts in zip(*levels, strict=True)]


def percent(level: float) -> str:
    """A confidence level, as in "95%"."""
    return f"{100 * level:g}%"


def interval_note(level: float, fitted: Fitted) -> str:
    """What a plot's bands are."""
    if not fitted.has_errors:
        return "A regularized fit has no confidence intervals."
    robust = fitted.description.robust
    return f"{percent(level)} confidence intervals{f' ({robust})' if robust else ''}."


def label_axes(ax: Axes, x: str, y: str = "", title: str = "") -> None:
    """Name the axes, and the panel."""
    ax.set_xlabel(textwrap.fill(shortened(x, 90), 45), **PLAIN)
    ax.set_ylabel(textwrap.fill(shortened(y, 70), 35), **PLAIN)
    if title:
        ax.set_title(shortened(title, 56), fontsize="medium", **PLAIN)


def label_ticks(axis: Axis, names: Sequence[object], **style: Any) -> None:
    """Name the positions 0, 1, 2 and so on."""
    axis.set_ticks(range(len(names)), [shortened(name) for name in names], **PLAIN, **style)


def label_levels(ax: Axes, names: Sequence[object]) -> None:
    """Name the positions along x, slanted if they would collide."""
    is_crowded = len(names) * (max(len(str(name)) for name in names) + 1) > 36
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "fontsize": 6 if len(names) > 15 else "small"}
    label_ticks(ax.xaxis, [shortened(name, 20) for name in names], **(slanted if is_crowded else {}))
    ax.set_xlim(-0.5, len(names) - 0.5)


def plain_log_ticks(axis: Axis) -> None:
    """Plain numbers along a log axis whose limits are set, and enough of them however short it is."""
    low, high = axis.get_view_interval()
    if high < 1000 * low:
        even = ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10])
        axis.set_major_locator(even if high < 8 * low else ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(ticker.NullLocator())


def add_legend(owner: Axes | FigureBase, entries: Sequence[tuple[Any, str]], title: str = "", **style: Any) -> None:
    """A legend of artists and their names."""
    # The names go in afterwards, because matplotlib drops those that start with an underscore.
    legend = owner.legend(
        [artist for artist, _ in entries], ["name"] * len(entries), fontsize="small", framealpha=0.7, **style
    )
    legend.get_frame().set_linewidth(0)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=shortened(name, 50), **PLAIN)
    legend.set_title(shortened(title))
    legend.get_title().set(fontsize="small", **PLAIN)
