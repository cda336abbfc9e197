"""Observed against predicted means, in bins."""

from typing import Any

import numpy as np

from glmlite.fitting.capabilities import HasFamily, IsBinary
from glmlite.fitting.fitted import has
from glmlite.inference.calibration import calibration as calibration_table
from glmlite.inference.groups import notes_on_groups
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import guide, label_axes, look, percent
from glmlite.plots.variables import event_name


def calibration(fitted: HasFamily, canvas: Canvas, *, data: Any = None, bins: int = 10, level: float = 0.95) -> None:
    """Observed against predicted means, rates or probabilities."""
    table = calibration_table(fitted.as_result(), data, bins=bins, level=level)
    ax = canvas.panel(4.8, 4.4)
    colour = look(ax).colour
    ax.vlines(table["predicted"], table["lower"], table["upper"], color=colour, linewidth=1)
    ax.plot(table["predicted"], table["observed"], "o", color=colour, markersize=5)
    shown = table[["predicted", "observed", "lower", "upper"]].to_numpy()
    ends = [shown[np.isfinite(shown)].min(), shown[np.isfinite(shown)].max()]
    ax.plot(ends, ends, **guide())
    ax.set_aspect("equal")
    ax.locator_params(nbins=5)
    title = f"Calibration{'' if data is None else ' on new rows'}"
    if has(fitted, IsBinary):
        label_axes(ax, "Predicted probability", "Observed rate", f"{title}: {event_name(fitted)}")
        canvas.note(f"Bins of about equally many trials, with {percent(level)} Wilson intervals.")
    else:
        size, noun = ("exposure", "rate") if "exposure" in table else ("weight", "mean")
        label_axes(ax, f"Predicted {noun}", f"Observed {noun}", f"{title}: {fitted.description.response}")
        canvas.note(f"Bins of about equal {size}, with {percent(level)} intervals from the model's variance.")
    for note in notes_on_groups(fitted, is_own_rows=data is None):
        canvas.note(note)
