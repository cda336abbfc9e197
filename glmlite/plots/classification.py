"""A binary model's ROC curve and calibration."""

from typing import Any

import numpy as np

from glmlite.inference.classification import calibration as calibration_table
from glmlite.inference.roc import roc as roc_of
from glmlite.models.glm_result import GLMResult
from glmlite.plots.bulk import thinned
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import guide, look
from glmlite.plots.text import add_legend, label_axes, percent
from glmlite.plots.variables import event_name


def roc(model: GLMResult, canvas: Canvas, *, data: Any = None, level: float = 0.95) -> None:
    """Sensitivity against the false positive rate. Curves drawn on the same axes share a legend."""
    found = roc_of(model, data, level=level)
    x, y = 1 - found.curve["specificity"].to_numpy(), found.curve["sensitivity"].to_numpy()
    kept = np.union1d(thinned(x, y, 1000)[0], [0, len(x) - 1])
    ax = canvas.panel(4.8, 4.4)
    earlier = [line for line in ax.lines if line.get_gid() == "roc"]
    colour, dashes, _ = look(ax, len(earlier))
    interval = f" [{found.lower:.3f}, {found.upper:.3f}]" if np.isfinite(found.lower) else ""
    name = f"{'AUC' if data is None else 'New rows: AUC'} {found.auc:.3f}{interval}"
    ax.plot([0, 1], [0, 1], **guide())
    curves = earlier + ax.plot(x[kept], y[kept], color=colour, linestyle=dashes, label=name, gid="roc")
    add_legend(ax, [(curve, str(curve.get_label())) for curve in curves], loc="lower right")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    label_axes(ax, "1 − specificity", "Sensitivity", f"ROC curve: {event_name(model)}")
    if interval and not earlier:
        canvas.note(f"In brackets: DeLong's {percent(level)} interval.")


def calibration(model: GLMResult, canvas: Canvas, *, data: Any = None, bins: int = 10, level: float = 0.95) -> None:
    """Observed against predicted rates."""
    table = calibration_table(model, data, bins=bins, level=level)
    ax = canvas.panel(4.8, 4.4)
    colour = look(ax).colour
    ax.vlines(table["predicted"], table["lower"], table["upper"], color=colour, linewidth=1)
    ax.plot(table["predicted"], table["observed"], "o", color=colour, markersize=5)
    rates = table[["predicted", "lower", "upper"]].to_numpy()
    ends = [rates.min(), rates.max()]
    ax.plot(ends, ends, **guide())
    ax.set_aspect("equal")
    ax.locator_params(nbins=5)
    title = f"Calibration{'' if data is None else ' on new rows'}: {event_name(model)}"
    label_axes(ax, "Predicted probability", "Observed rate", title)
    canvas.note(f"Bins of about equally many trials, with {percent(level)} Wilson intervals.")
