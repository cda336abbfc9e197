"""A binary model's ROC curve, its accuracy at each threshold, and the density of its latent utility."""

from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.data.quantiles import order_statistics
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.families import latent_error
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.fitted import has
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.inference.binary_measures import ranked_trials
from glmlite.inference.classification import roc as roc_curve
from glmlite.inference.groups import notes_on_groups
from glmlite.plots.canvas import Canvas
from glmlite.plots.scatter import thinned
from glmlite.plots.style import GREY, PLAIN, add_legend, guide, index_names, ink, label_axes, label_ticks, look, percent
from glmlite.plots.variables import event_name

# So many thresholds are evenly spaced, and as many lie at the probabilities' quantiles.
_THRESHOLDS = 1001
# Each row's density takes a strip of the figure.
_MOST_ROWS = 12
# Densities are shown between these quantiles of the error, beyond which they are too low to see.
_SHOWN_TAILS = (0.002, 0.998)
# Nor do they go past Tukey's outer fences, so many interquartile ranges out, or heavy tails would squeeze the middle.
_FENCE = 3
# The quantiles of η that stand for the rows of the fit.
_TYPICAL = {"10th percentile": 0.1, "median": 0.5, "90th percentile": 0.9}


def roc(fitted: IsBinary, canvas: Canvas, *, data: Any = None, level: float = 0.95) -> None:
    """Sensitivity against the false positive rate. Curves drawn on the same axes share a legend."""
    found = roc_curve(fitted.as_result(), data, level=level)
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
    label_axes(ax, "1 − specificity", "Sensitivity", f"ROC curve: {event_name(fitted)}")
    if interval and not earlier:
        canvas.note(f"In brackets: {found.method}'s {percent(level)} interval.")
    for note in found.notes:
        canvas.note(note)


def accuracy(fitted: IsBinary, canvas: Canvas, *, data: Any = None) -> None:
    """The shares of all the trials, of the events and of the others that `confusion` gets right at each threshold."""
    ranked = ranked_trials(fitted, data, "plot")
    order = np.argsort(ranked.probability)
    thresholds = np.union1d(
        np.linspace(0, 1, _THRESHOLDS), np.quantile(ranked.probability.clip(0, 1), np.linspace(0, 1, _THRESHOLDS))
    )
    below = ranked.probability[order].searchsorted(thresholds, "right")
    missed, rejected = (np.r_[0, own[order].cumsum()][below] for own in (ranked.events, ranked.non_events))
    events, others = ranked.events.sum(), ranked.non_events.sum()
    shares = {
        "Accuracy": (events - missed + rejected, events + others),
        "Sensitivity": (events - missed, events),
        "Specificity": (rejected, others),
    }
    ax, lines = canvas.panel(), []
    for number, (name, (right, total)) in enumerate(shares.items()):
        if total:
            colour, dashes, _ = look(ax, number)
            lines.append((ax.step(thresholds, right / total, where="post", color=colour, linestyle=dashes)[0], name))
    add_legend(ax, lines, loc="lower center")
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    label_axes(ax, "Threshold", "Share predicted rightly", f"Accuracy: {event_name(fitted)}")
    for note in notes_on_groups(fitted, is_own_rows=data is None):
        canvas.note(note)


def latent(fitted: IsBinary, canvas: Canvas, *, data: Any = None) -> None:
    """For each of a few rows, the density of U = η − e, shaded where the event happens."""
    names, etas = _typical_rows(fitted) if data is None else _given_rows(fitted, data)
    error = latent_error(fitted.link)
    least, most = _shown_range(error)
    ends = _utility_range(etas, least, most)
    peak = error.pdf(error.ppf(np.linspace(0.02, 0.98, 97))).max()

    ax = canvas.panel(6.4, 1.6 + 0.8 * len(etas))
    colour = look(ax).colour
    for line, eta in enumerate(etas):
        chance = np.clip(fitted.link.inverse(np.array([eta]))[0], 0, 1)
        if np.isfinite(eta):
            utility = np.unique(np.r_[np.linspace(ends[0], ends[1], 400), eta - np.linspace(least, most, 400), 0.0])
            height = line - np.minimum(0.8 * error.pdf(eta - utility) / peak, 0.95)
            ax.plot(utility, height, color=colour)
            ax.fill_between(utility, line, height, where=utility >= 0, color=colour, alpha=0.4, linewidth=0)
        ax.axhline(line, color=GREY, linewidth=0.5)
        text = "no prediction" if np.isnan(eta) else f"η = {eta:.3g}\nP = {chance:.3g}".replace("= -", "= −")
        ax.text(1.01, line - 0.1, text, transform=ax.get_yaxis_transform(), size="small", color=ink(ax), **PLAIN)
    ax.axvline(0, color=ink(ax), linestyle="--", linewidth=1)
    label_ticks(ax.yaxis, names)
    ax.set(xlim=ends, ylim=(len(etas) - 0.95, -1))
    title = f"Latent utility: {event_name(fitted)} ({fitted.link.name} link)"
    label_axes(ax, "Utility U = η − e", "Row, by its η" if data is None else "Row", title)
    canvas.note("The event happens when U is above the threshold at 0, so the shaded area is its probability P.")
    if has(fitted, HasRandomEffects):
        canvas.note("η has the estimated effects of the row's groups.")
    if np.isinf(etas).any():
        canvas.note("Where separation makes η infinite, U has no density.")


def _shown_range(error: Any) -> tuple[float, float]:
    """The part of the error's range to show."""
    least, most, low, high = error.ppf([*_SHOWN_TAILS, 0.25, 0.75])
    return max(least, low - _FENCE * (high - low)), min(most, high + _FENCE * (high - low))


def _utility_range(etas: Floats, least: float, most: float) -> Floats:
    """Room for every density, and for the threshold."""
    finite = etas[np.isfinite(etas)]
    centres = finite if len(finite) else np.zeros(1)
    ends = np.array([min(centres.min() - most, 0), max(centres.max() - least, 0)])
    ends += np.array([-0.04, 0.04]) * np.ptp(ends)
    return ends


def _typical_rows(fitted: IsBinary) -> tuple[list[str], Floats]:
    def columns(block: Block) -> Floats:
        return np.array([linear_predictor(fitted.solution, block), block.total_weights])

    eta, weights = fitted.observed(columns, None, "plot")
    kept = (weights > 0) & ~np.isnan(eta)
    etas = order_statistics(eta[kept], weights[kept], np.array(list(_TYPICAL.values())) * weights[kept].sum())
    return (["median"], etas[:1]) if etas[0] == etas[-1] else (list(_TYPICAL), etas)


def _given_rows(fitted: IsBinary, data: Any) -> tuple[list[str], Floats]:
    eta = fitted.predict(data, "link")
    if not (isinstance(eta, pd.Series) and 1 <= len(eta) <= _MOST_ROWS):
        raise GlmliteError(
            f"kind='latent' draws a density for each row of data=. Pass 1 to {_MOST_ROWS} rows, in memory."
        )
    return index_names(eta.index), eta.to_numpy()
