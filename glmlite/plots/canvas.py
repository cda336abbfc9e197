"""The figure and axes of a plot: new ones, or the caller's."""

import textwrap
from functools import partial
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glmlite.errors import GlmliteError, visible
from glmlite.plots.style import PLAIN, add_legend

# The notes' font size.
_NOTE_POINTS = 8
MOST_PANELS = 12
"""Four rows of three panels fill a page. Those that are asked for by name may take three times as many."""


class Canvas:
    """Hands out panels, and collects the notes that go below them.

    Ask for the panels last, so that a refusal leaves no empty figure behind.
    """

    def __init__(self, given: Any) -> None:
        self._given = None if given is None else list(np.ravel(np.array(given, dtype=object)))
        if self._given is not None and not all(isinstance(each, Axes) for each in self._given):
            raise GlmliteError("ax must be a matplotlib Axes, or an array of them, as plt.subplots returns.")
        self._axes: list[Axes] = []
        self._notes: list[str] = []

    def panel(self, width: float = 6.0, height: float = 4.2) -> Axes:
        """The only panel. Sizes are in inches."""
        return self.panels(1, width, height)[0]

    def panels(self, count: int, width: float, height: float, *, advice: str = "") -> list[Axes]:
        """Panels of about this size each."""
        if self._given is None:
            self._axes = _new_axes(count, width, height)
        elif len(self._given) >= count:
            self._axes = self._given[:count]
        else:
            raise GlmliteError(
                f"This plot needs {count} axes, but ax has {len(self._given)}. Pass an array of them, as "
                f"plt.subplots returns{advice}."
            )
        return self._axes

    def note(self, sentence: str) -> None:
        """Say something that the reader needs in order to read the plot."""
        if sentence not in self._notes:
            self._notes.append(sentence)

    def legend(self, entries: list[tuple[Any, str]], title: str) -> None:
        """One legend for all the panels: above them in a figure of our own."""
        if self._given is not None:
            add_legend(self._axes[0], entries, title)
            return
        figure = self._axes[0].figure
        # As many columns as fit.
        for columns in range(min(len(entries), 4), 0, -1):
            add_legend(figure, entries, title, loc="outside upper center", ncols=columns)
            if columns == 1 or figure.legends[-1].get_window_extent().width <= figure.bbox.width:
                return
            figure.legends[-1].remove()

    def finished(self) -> Figure:
        """The figure, with its notes."""
        first = self._axes[0]
        figure: Figure = first.figure.figure
        inches = (figure if self._given is None else first).bbox.width / figure.dpi
        text = textwrap.fill(visible(" ".join(self._notes)), max(int(inches * 128 / _NOTE_POINTS), 30))
        style: dict[str, Any] = {"fontsize": _NOTE_POINTS, "color": first.xaxis.label.get_color(), **PLAIN}
        if text and self._given is None:
            figure.supxlabel(text, **style)
        elif text:
            style |= {"xycoords": first.xaxis.label, "xytext": (0, -4), "textcoords": "offset points"}
            first.annotate(text, (0.5, 0), ha="center", va="top", **style)
        vars(figure)["_repr_mimebundle_"] = partial(_show_once, figure)
        return figure


def _new_axes(count: int, width: float, height: float) -> list[Axes]:
    from matplotlib import pyplot

    columns = 2 if count == 4 else min(count, 3)
    rows = ceil(count / columns)
    figure = pyplot.figure(figsize=(max(columns * width, 5.2), rows * height + 0.4), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def _show_once(figure: Figure, **_: Any) -> None:
    """A notebook shows a cell's value and then each open figure, so one that is shown as a value is closed."""
    if "inline" in matplotlib.get_backend():
        from matplotlib import pyplot

        pyplot.close(figure)
