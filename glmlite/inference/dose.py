"""The value of a column at which the mean reaches a target: a dose-response curve, read backwards.

With η(x) the marginal mean on the link scale, the dose solves η(x) = g(p), and has the standard error se(η) / |η′|.
Its interval is the stretch around it in which η's own interval holds g(p). For a straight line that is Fieller's, and
it is the same whether the column is the dose or its logarithm.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, listed_names
from glmlite.arrays import Floats
from glmlite.effects.chosen_values import chosen_values, value_label
from glmlite.effects.columns import ColumnSummary, require_formula, summary_of
from glmlite.effects.delta import index_of, level_names
from glmlite.effects.emmeans import emmeans
from glmlite.errors import GlmliteError, GlmliteWarning, plural, warn
from glmlite.fitting.capabilities import HasMean, IsBinary
from glmlite.fitting.fitted import has
from glmlite.fitting.result import Result, state_of
from glmlite.refusals import knows_habits
from glmlite.report import TitledFrame

# The column's range is scanned in so many steps, and beyond it the steps double so many times.
_STEPS, _DOUBLINGS = 128, 40
# So many halvings reach the small doses that a logarithm spreads out.
_HALVINGS = 128
# Each round cuts a bracket into so many pieces, until a chord is the curve to within rounding.
_PIECES, _ROUNDS = 16, 4
# Over the last bracket, a continuous curve rises by far less than this share of its rise over the first.
_JUMP = 0.25
_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]

_Curve = Callable[[Floats], Floats]
"""For rising values of the column, the `_COLUMNS` of η less its target, as columns × values."""


@knows_habits
def effective_dose(
    model: Result,
    variable: str,
    p: float | Sequence[float] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Find the value of a column that gives a probability, such as the LD50, as ``MASS::dose.p`` does.

    Parameters
    ----------
    model : fitted model
        One of a mean with a link. The column may enter through any terms, such as ``log(dose)`` or a spline.
    variable : str
        A column of numbers. The estimates are in its units.
    p : float or list of float
        The probabilities, 0.5 by default; for any other response, the means.
    by, at
        As for `emmeans`, which also sets the other columns. Two values of `variable` in `at` confine the search,
        for a curve that reaches `p` more than once.
    level : float, default 0.95

    Returns
    -------
    pandas.DataFrame
        The standard error is the delta method's. The interval is Fieller's, and has no end on a side where the data
        allow a flat curve. NaN, with a warning, unless the curve reaches `p` once.

    Examples
    --------
    >>> model = gl.fit("cbind(dead, 20 - dead) ~ sex + ldose", gl.datasets.budworm(), "binomial")
    >>> gl.effective_dose(model, "ldose", by="sex")["estimate"].round(2).to_dict()
    {('F', '0.5'): 3.26, ('M', '0.5'): 2.23}
    """
    fitted = state_of(model, "effective_dose", HasMean).require_errors("effective_dose")
    require_formula(fitted.require_baseline("effective_dose"))
    summary, (means, targets) = _column(fitted, variable), _targets(fitted, p)
    if not isinstance(at, Mapping | None):
        raise GlmliteError("at must be a dict of columns and their values, such as {'age': 30}.")
    others, groups = dict(at or {}), listed_names(by, "by")
    points, low, high = _scanned(summary, ends := others.pop(variable, None))

    def table_at(values: Floats) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=GlmliteWarning), np.errstate(all="ignore"):
            return emmeans(model, variable, by=groups, at={**others, variable: values}, type="link", level=level)

    # This one, inside the data, gives the groups, the heading and any warnings.
    first = cast(TitledFrame, emmeans(model, variable, by=groups, at={**others, variable: summary.mean}, type="link"))
    scan = table_at(points)

    def curve_of(group: int, target: float) -> _Curve:
        def curve(values: Floats) -> Floats:
            table = scan if values is points else table_at(values)
            own = table[_COLUMNS].to_numpy().reshape(len(first), len(values), -1)[group]
            return np.asarray((own - [target, 0, target, target]).T)

        return curve

    curves = (curve_of(group, own) for group in range(len(first)) for own in targets)
    found = [_dose(curve, points, low, high, is_confined=ends is not None) for curve in curves]
    shown = first.index.to_frame().iloc[:, :-1]
    keys = [(*key, value_label(mean)) for key in shown.to_numpy().tolist() for mean in means]
    table = pd.DataFrame(found, index_of(keys, [*level_names(fitted, list(shown.columns), "p"), "p"]), _COLUMNS)
    if unknown := int(table["estimate"].isna().sum()):
        way_out = (
            "Separation has made it a step: fit with method='firth' or prior=."
            if fitted.separation
            else f"See gl.plot(model, 'effects'). To choose among crossings, pass at={{{variable!r}: [low, high]}}."
        )
        warn(f"The dose is NaN where the curve does not cross p exactly once, in {plural(unknown, 'row')}. {way_out}")
    notes = [*first.notes, "Intervals: Fieller's."]
    if ((table["estimate"] < summary.low) | (table["estimate"] > summary.high)).any():
        notes.append(f"Estimates outside the data's range, {summary.low:g} to {summary.high:g}, are extrapolated.")
    title = f"Values of {variable} at which the {'probability' if has(fitted, IsBinary) else 'mean'} is p"
    return TitledFrame.of(table, [title, *first.heading[1:]], notes=notes)


def _column(fitted: HasMean, variable: str) -> ColumnSummary:
    if not isinstance(variable, str):
        raise GlmliteError("variable must be the name of one column, as in gl.effective_dose(model, 'dose', p=0.5).")
    summary = summary_of(fitted, variable)
    if summary.levels or summary.column.in_days is not None or not summary.low < summary.high:
        raise GlmliteError(
            f"effective_dose needs a column of numbers that vary, which {variable} is not in this model."
        )
    return summary


def _targets(fitted: HasMean, p: Any) -> tuple[Floats, Floats]:
    """The means that are asked for, and the same on the link scale."""
    is_binary = has(fitted, IsBinary)
    if p is None and not is_binary:
        raise GlmliteError("effective_dose needs p=, the mean to reach, as this response is no probability.")
    try:
        means = np.array(as_list(0.5 if p is None else p), dtype=float)
    except (TypeError, ValueError):
        means = np.empty(0)
    low, high = (0, 1) if is_binary else fitted.link.mean_range
    if means.ndim != 1 or not len(means) or not ((low < means) & (means < high)).all():
        raise GlmliteError(f"p={p!r} must be a number between {low:g} and {high:g}, or a list of them.")
    return means, fitted.link.link(means)


def _scanned(summary: ColumnSummary, ends: Any) -> tuple[Floats, float, float]:
    """The values at which to look, and the ends of the stretch that is searched first."""
    low, high = summary.low, summary.high
    if ends is not None:
        given = sorted(set(chosen_values(summary, ends, "at")))
        if len(given) != 2:
            raise GlmliteError(
                f"at= gives {summary.column.name} the two ends of the search, as in [{low:g}, {high:g}]."
            )
        low, high = given
    beyond = 2.0 ** np.arange(_DOUBLINGS) * (high - low) / _STEPS
    near_zero = high / 2.0 ** np.arange(_HALVINGS if low >= 0 else 0)
    points = np.unique(np.r_[low - beyond, near_zero, np.linspace(low, high, _STEPS + 1), high + beyond])
    return points, low, high


def _dose(curve: _Curve, points: Floats, low: float, high: float, *, is_confined: bool) -> list[float]:
    """The `_COLUMNS` of one dose. Unless it `is_confined`, a crossing beyond the ends counts if none is between."""
    eta, _, below, above = curve(points)
    is_above = eta > 0
    crossings = np.flatnonzero((is_above[:-1] != is_above[1:]) & np.isfinite(eta[:-1]) & np.isfinite(eta[1:]))
    inside = crossings[(points[crossings + 1] > low) & (points[crossings] < high)]
    if len(crossings := inside if len(inside) or is_confined else crossings) != 1:
        return [np.nan] * len(_COLUMNS)
    at = int(crossings[0])
    dose, slope = _root(lambda values: curve(values)[0], points[at], points[at + 1])
    if np.isnan(dose) or np.isnan(error := curve(np.array([dose]))[1, 0] / abs(slope)):
        return [dose, np.nan, np.nan, np.nan]
    excess = np.maximum(below, -above)
    lower = _bound(curve, dose, points[at::-1], excess[at::-1], -np.inf)
    return [dose, error, lower, _bound(curve, dose, points[at + 1 :], excess[at + 1 :], np.inf)]


def _bound(curve: _Curve, dose: float, outward: Floats, excess: Floats, limit: float) -> float:
    """Where the target first leaves η's interval, by an `excess` above zero, or else where the curve ends."""

    def excess_at(values: Floats) -> Floats:
        below, above = curve(values)[2:]
        return np.asarray(np.maximum(below, -above))

    if not len(left := np.flatnonzero(~(excess <= 0))):
        return limit
    at = int(left[0])
    last = float(outward[at - 1]) if at else dose
    return last if np.isnan(excess[at]) else _root(excess_at, *sorted([last, outward[at]]))[0]


def _root(function: Callable[[Floats], Floats], low: float, high: float) -> tuple[float, float]:
    """The root in a bracket and the slope there, or NaN if the function jumps over zero."""
    rises = []
    for _ in range(_ROUNDS):
        values = function(points := np.unique(np.linspace(low, high, _PIECES + 1)))
        if not len(changes := np.flatnonzero((values[:-1] > 0) != (values[1:] > 0))):
            # Rounding has moved a root that lies at an end.
            changes = np.array([0 if abs(values[0]) < abs(values[-1]) else len(points) - 2])
        (low, high), (start, end) = points[changes[0] :][:2], values[changes[0] :][:2]
        rises.append(abs(end - start))
    if not rises[-1] < _JUMP * rises[0]:
        return np.nan, np.nan
    slope = (end - start) / (high - low)
    return float(low - start / slope), float(slope)
