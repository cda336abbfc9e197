"""A forest plot of a model's coefficients."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from glmlite.arrays import Bools, Floats, Ints
from glmlite.errors import GlmliteError, listing
from glmlite.fitting.capabilities import HasPenaltyPath
from glmlite.fitting.estimates import wanted_columns
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.inference.significance import NO_COLUMNS
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import (
    GREY,
    PLAIN,
    guide,
    interval_note,
    label_axes,
    label_ticks,
    look,
    percent,
    plain_log_ticks,
    shortened,
)
from glmlite.plots.variables import response_name

# Rows × coefficients × intervals. Beyond it, profiling takes more than a few seconds.
_MOST_PROFILED = 2e7
# A mixed model's refit costs about as much as this many of a GLM.
_MIXED_WORK = 40
# A forest plot of more lines is taller than a page.
MOST_LINES = 50
# The log of the largest ratio that an axis shows. Anything beyond it gets an arrow.
_FARTHEST = 100.0


def coefficients(
    fitted: Fitted,
    canvas: Canvas,
    *,
    terms: str | Sequence[str] | None = None,
    exponentiate: bool = False,
    method: str | None = None,
    level: float = 0.95,
) -> None:
    """Each coefficient with its interval."""
    fitted = fitted.for_tables
    estimates, robust = fitted.estimates, fitted.description.robust
    columns = _columns(fitted, canvas, terms)
    names = [estimates.names[column] for column in columns]
    if method is None and not fitted.has_errors:
        table = np.tile(estimates.values[columns], (3, 1))
        ax = forest(canvas, names, table, null=0.0, absent="aliased", as_ratios=exponentiate)
        label_axes(ax, fitted.ratio_name if exponentiate else "Coefficient", title=response_name(fitted))
        canvas.note(interval_note(level, fitted))
        return
    if method is None:
        work = fitted.frame.rows_held * len(estimates.names) * len(names) if fitted.holds_rows else np.inf
        work *= _MIXED_WORK if has(fitted, HasRandomEffects) else 1
        method = "wald" if not fitted.converged or work > _MOST_PROFILED else fitted.interval_method(None)
    bounds = fitted.intervals_of(columns.tolist(), level, method).to_numpy()
    table = np.vstack([estimates.values[columns], bounds.T])
    ax = forest(canvas, names, table, null=0.0, absent="aliased", as_ratios=exponentiate)
    what = fitted.ratio_name if exponentiate else "Coefficient"
    interval = f"{percent(level)} {'Wald' if method == 'wald' else method} interval"
    label_axes(ax, f"{what}, {interval}", title=response_name(fitted))
    if robust and method == "wald":
        canvas.note(f"Covariance: {robust}.")


def _columns(fitted: Fitted, canvas: Canvas, terms: str | Sequence[str] | None) -> Ints:
    """By default those of the terms, since intercepts and cut-points are on another scale."""
    estimates = fitted.estimates
    every = np.arange(len(estimates.names))
    if terms is not None:
        columns = np.array(wanted_columns(estimates, terms), dtype=np.intp)
    elif len(columns := np.sort(np.concatenate([NO_COLUMNS, *estimates.terms.values()]))):
        if hidden := [shortened(estimates.names[column]) for column in np.setdiff1d(every, columns)]:
            canvas.note(f"Not shown: {listing(hidden, 4, quote=False)}.")
    else:
        columns = every
    if not len(columns):
        raise GlmliteError("There is no coefficient to plot. Name some with terms=, or fit a model that has one.")
    if len(columns) > MOST_LINES and (is_zero := estimates.values[columns] == 0).any() and not is_zero.all():
        canvas.note(f"Not shown: {is_zero.sum():,} that are zero.")
        columns = columns[~is_zero]
    if len(columns) > MOST_LINES and has(fitted, HasPenaltyPath):
        canvas.note(f"These are the {MOST_LINES} of {len(columns):,} that do most for a standard deviation.")
        strength = np.abs(estimates.values * fitted.deviations)[columns]
    elif len(columns) > MOST_LINES:
        canvas.note(f"These are the {MOST_LINES} of {len(columns):,} coefficients most standard errors from zero.")
        # An infinite estimate has no standard error. It ranks as just significant, so that many cannot crowd out all.
        strength = np.where(np.isinf(estimates.values), 2.0, np.abs(estimates.statistics))[columns]
    else:
        return columns
    return columns[np.sort(np.argsort(-strength, kind="stable")[:MOST_LINES])]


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
        at_left = ax.get_yaxis_transform()
        ax.text(0.02, line, absent, transform=at_left, va="center", color=GREY, style="italic", **PLAIN)
    if null is not None:
        ax.axvline(float(place(null)), **guide())
    ax.set(xlim=place(edges + np.array([-0.02, 0.02]) * np.ptp(edges)), ylim=(len(names) - 0.4, -0.6))
    if as_ratios:
        plain_log_ticks(ax.xaxis)
    label_ticks(ax.yaxis, names, fontsize="medium" if len(names) < 20 else "small")
    return ax


def _edges(table: Floats, is_inside: Bools, null: float | None) -> Floats:
    """Where the scale ends, with more room if there will be arrows."""
    finite = np.r_[table[is_inside], [] if null is None else null]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    has_arrows = (~is_inside & ~np.isnan(table)).any()
    room = (0.15 if has_arrows else 0.03) * (high - low or 10.0)
    return np.array([low - room, high + room])
