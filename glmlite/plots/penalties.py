"""A regularized fit along its penalties: the coefficients, and the held-out loss."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.fitting.capabilities import HasPenaltyPath
from glmlite.fitting.estimates import wanted_columns
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import GREY, PLAIN, add_legend, guide, ink, label_axes, look
from glmlite.plots.variables import response_name

# As many as there are colours.
_MOST_NAMED = 7
_COUNTS_SHOWN = 7


def path(
    fitted: HasPenaltyPath, canvas: Canvas, *, terms: str | Sequence[str] | None = None, standardized: bool = False
) -> None:
    """Each coefficient against the penalty."""
    estimates = fitted.estimates
    penalties, coefficients = fitted.coefficients_by_penalty()
    penalties, coefficients = penalties[penalties > 0], coefficients[penalties > 0]
    columns = np.array(wanted_columns(estimates, terms), dtype=np.intp)[
        fitted.specification.intercept * (terms is None) :
    ]
    columns = columns[np.isfinite(coefficients[:, columns]).all(axis=0) & coefficients[:, columns].any(axis=0)]
    if len(penalties) < 2 or not len(columns):
        raise GlmliteError("There is no path to plot: these coefficients are zero at every penalty. Name other terms=.")
    per_deviation = coefficients[:, columns] * fitted.deviations[columns]
    shown = per_deviation if standardized else coefficients[:, columns]
    # Those that are largest in the fit itself, and then those that enter first.
    own = np.abs(np.nan_to_num(estimates.values[columns]) * fitted.deviations[columns])
    order = np.lexsort((-np.abs(per_deviation).sum(axis=0), -own))
    named, others = order[:_MOST_NAMED], order[_MOST_NAMED:]
    ax = canvas.panel(7.0, 4.4)
    faint = max(0.08, min(0.6, 4 / np.sqrt(len(others) + 1)))
    curves = [np.c_[penalties, shown[:, at]] for at in others]
    ax.add_collection(LineCollection(curves, colors=GREY, linewidths=0.6, alpha=faint, zorder=1.5))
    entries = []
    for number, at in enumerate(named):
        style = look(ax, number)
        (line,) = ax.plot(penalties, shown[:, at], color=style.colour, linestyle=style.line, linewidth=1.6)
        entries.append((line, estimates.names[columns[at]]))
    ax.axhline(0, **guide())
    if fitted.penalty > 0:
        ax.axvline(fitted.penalty, color=ink(ax), linestyle="--", linewidth=1)
        canvas.note(f"The upright line is this fit's penalty, {fitted.penalty:.4g}.")
    if len(others):
        canvas.note(f"Grey lines are {len(others):,} other coefficients.")
    _along_penalties(ax, fitted, penalties, coefficients, "Coefficient" + " × SD of its column" * standardized)
    add_legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))


def cv(fitted: HasPenaltyPath, canvas: Canvas) -> None:
    """The held-out loss against the penalty, with the two that the rules choose."""
    losses = fitted.losses
    assert losses
    ax = canvas.panel(6.0, 4.4)
    colour, means, errors = look(ax).colour, losses.means, losses.errors
    ax.vlines(losses.penalties, means - errors, means + errors, color=GREY, linewidth=0.8)
    ax.plot(losses.penalties, means, "o", color=colour, markersize=3.5)
    entries = []
    for rule, line in (("1se", "--"), ("min", ":")):
        penalty = losses.penalties[losses.chosen(rule)]
        entries.append((ax.axvline(penalty, color=ink(ax), linestyle=line, linewidth=1), f"{rule}: {penalty:.4g}"))
    add_legend(ax, entries)
    _along_penalties(ax, fitted, *fitted.coefficients_by_penalty(), f"Held-out {fitted.loss_name}")
    canvas.note(f"{losses.folds:,}-fold cross-validation, with one standard error on each side.")
    if overflowed := np.count_nonzero(np.isinf(means)):
        canvas.note(f"The loss is infinite at {overflowed} of the penalties.")


def _along_penalties(ax: Axes, fitted: HasPenaltyPath, penalties: Floats, coefficients: Floats, what: str) -> None:
    """A log axis on which the model grows to the right, with the number of nonzero coefficients above."""
    ax.set_xscale("log")
    ax.autoscale_view()
    ax.invert_xaxis()
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("{x:.2g}" if penalties[0] < 10 * penalties[-1] else "")
    label_axes(ax, "Penalty", what, f"{response_name(fitted)}: {fitted.shrinkage_name}")
    places = np.geomspace(penalties[0], penalties[-1], _COUNTS_SHOWN)
    at = np.unique(np.abs(np.log(penalties / places[:, None])).argmin(axis=1))
    above = ax.secondary_xaxis("top")
    above.set_xticks(penalties[at], [f"{count:,}" for count in fitted.count_nonzero(coefficients[at])], **PLAIN)
    above.set_xticks([], minor=True)
    above.tick_params(labelsize="small")
    above.set_xlabel("Nonzero coefficients", fontsize="small", **PLAIN)
