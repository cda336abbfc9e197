"""Changing a model's formula, by hand or stepwise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import DataWarning, FormulaError, GlmliteError, listing, require_choice, warn
from glmlite.fitting.result import Model, Result, announced, require_model
from glmlite.formula.update import ExpandedFormula, TermKey
from glmlite.inference.identity import identities
from glmlite.inference.single_terms import additions, deletions, expanded_scope, on_complete_rows, require_penalty
from glmlite.inference.statistics import note_ignored_covariance
from glmlite.report import TitledFrame

# A move must lower AIC by more than rounding could.
_TIE = 1e-7

_Floors = dict[TermKey, float]
"""The deviance without each term, which dropping other terms as well cannot lower."""


class _Move(NamedTuple):
    """A term added or dropped: what it does to the criterion, its name in the path, and the terms after it."""

    change: float
    name: str
    terms: list[TermKey]


def update(model: Model, formula: str = ". ~ .", **changes: Any) -> Model:
    """Refit with a changed formula, on the rows and data of the model.

    Parameters
    ----------
    model : fitted model
    formula : str
        On each side, ``.`` stands for what is there now, as in ``". ~ . - age + log(lwt)"``. Rows in which a
        new variable is missing are left out, with a warning.
    **changes
        Other settings to change, such as ``family``, ``link``, ``method``, ``cov_type``, ``cluster`` or ``control``.
        The rest stay as they are. A family that is only named keeps the ``link`` that the model was given.

    Returns
    -------
    fitted model
    """
    require_model(model, "update")
    expanded, notices = model.expanded.updated(formula)
    with model.computing("Fitting"):
        updated = model.refit(str(expanded), **changes)
    if (lost := updated.description.rows_missing - model.description.rows_missing) > 0:
        notices.append(f"The new variables are missing in {lost:,} of the model's rows, which are left out.")
    for notice in notices:
        warn(notice, DataWarning)
    return announced(updated)


def step(model: Model, scope: Any = None, *, direction: str | None = None, k: float = 2) -> Model:
    """Choose terms by AIC, one move at a time, as R's ``step`` does.

    Every model is fitted to the same rows: those of `model` in which no variable of the scope is missing.

    Parameters
    ----------
    model : fitted model
        Where to start. Its family must have a likelihood.
    scope : str, dict or fitted model, optional
        The largest formula, in which ``.`` stands for the model's, or ``{"lower": ..., "upper": ...}``.
    direction : {"both", "backward", "forward"}, optional
        The default is "both" with a scope, and otherwise "backward".
    k : float, default 2
        The penalty for each coefficient; ``log(model.nobs)`` gives BIC.

    Returns
    -------
    fitted model
        Its ``path`` lists the moves. Its p-values take no account of the selection.
    """
    require_model(model, "step")
    require_penalty(k)
    direction = direction or ("backward" if scope is None else "both")
    require_choice("direction", direction, ["both", "backward", "forward"])
    if not np.isfinite(model.aic):
        raise GlmliteError(
            f"step needs a finite AIC, and this model's is {model.aic}. "
            "For a quasi family, use gl.drop1(model, test='F')."
        )
    if direction == "forward" and scope is None:
        raise GlmliteError("A forward search needs terms to add. Name them in scope, as in '~ . + age + race'.")
    note_ignored_covariance(model, "AIC comes", "Use gl.drop1(model, test='Wald')")
    lower, upper = _bounds(model, scope)
    new = [term for term in upper.terms if not model.expanded.has(term)]
    if not new and (direction == "forward" or (scope is not None and not model.expanded.terms)):
        warn("scope has no term that the model lacks. Its dot stands for the model's terms, not all the columns.")
    if direction == "backward" and not isinstance(scope, Mapping) and _identity(upper) != _identity(model.expanded):
        warn("A backward search has no use for the largest model. For terms to keep, pass scope={'lower': ...}.")
    with model.computing("Stepwise selection"):
        if direction != "backward" and new:
            model = on_complete_rows(model, new, "step")
        smallest = None if direction == "forward" else lower
        largest = None if direction == "backward" else upper
        chosen, path = _search(model, smallest, largest, k)
    return announced(replace(_with_rows_noted(chosen), path=path))


def _bounds(model: Result, scope: Any) -> tuple[ExpandedFormula, ExpandedFormula]:
    """The smallest and the largest model."""
    own = model.expanded
    if not isinstance(scope, Mapping):
        return own.with_terms([]), own if scope is None else expanded_scope(model, scope)
    if set(scope) - {"lower", "upper"}:
        raise GlmliteError(f"scope may have the keys 'lower' and 'upper', not {listing(scope)}.")
    lower = expanded_scope(model, scope["lower"]) if "lower" in scope else own.with_terms([])
    if absent := [term for term in lower.terms if not own.has(term)]:
        raise FormulaError(
            f"The lower scope has {listing(absent)}, which the model lacks. Add it with gl.update first."
        )
    return lower, expanded_scope(model, scope["upper"]) if "upper" in scope else own


def _search(
    model: Model, lower: ExpandedFormula | None, upper: ExpandedFormula | None, k: float
) -> tuple[Model, pd.DataFrame]:
    """The model at which no move helps, and the path to it. A bound of None forbids moves towards it."""
    path = [_path_row("", model, k)]
    visited = {_identity(model.expanded)}
    floors: _Floors = {}
    while move := _best_move(model, lower, upper, k, floors):
        expanded = model.expanded.with_terms(move.terms)
        moved = model.refit(str(expanded))
        # Dropping a term's columns is not always the smaller formula, so the table's promise is checked.
        is_worse = _criterion(moved, k) >= _criterion(model, k) + _TIE and not model.solution.penalty
        if is_worse or _identity(expanded) in visited:
            break
        visited.add(_identity(expanded))
        path.append(_path_row(move.name, moved, k))
        if not _is_as_promised(model, moved, floors):
            floors.clear()
        model = moved
    return model, _path_table(path)


def _best_move(
    model: Result, lower: ExpandedFormula | None, upper: ExpandedFormula | None, k: float, floors: _Floors
) -> _Move | None:
    moves = _drops(model, lower, k, floors) if lower else []
    # A term that is wholly aliased goes first, and of several the last.
    if aliased := [move for move in moves if move.change == -np.inf]:
        return aliased[-1]
    if upper:
        moves += _adds(model, upper, k)
    best = min(moves, key=lambda move: move.change, default=None)
    return best if best and best.change < -_TIE else None


def _drops(model: Result, lower: ExpandedFormula, k: float, floors: _Floors) -> list[_Move]:
    """The deletions that may help. Their deviances are added to `floors`."""
    expanded = model.expanded
    terms = [term for term in expanded.droppable() if not lower.has(term) and not _must_stay(model, term, floors, k)]
    if not terms:
        return []
    table = deletions(model, terms, "none", k)
    floors.update(zip(terms, table["Deviance"].iloc[1:], strict=True))
    return [
        _Move(change, f"- {term}", [other for other in expanded.terms if other is not term])
        for change, term in zip(_changes(table, if_aliased=-np.inf), terms, strict=True)
    ]


def _adds(model: Result, upper: ExpandedFormula, k: float) -> list[_Move]:
    expanded = model.expanded
    if not (terms := expanded.addable(upper)):
        return []
    changes = _changes(additions(model, terms, "none", k), if_aliased=np.inf)
    return [_Move(change, f"+ {term}", [*expanded.terms, term]) for change, term in zip(changes, terms, strict=True)]


def _changes(table: pd.DataFrame, *, if_aliased: float) -> Floats:
    """What each term of a table of deletions or additions does to the criterion."""
    return np.where(table["Df"] == 0, if_aliased, table["AIC"] - table["AIC"].iloc[0])[1:]


def _must_stay(model: Result, term: TermKey, floors: _Floors, k: float) -> bool:
    """Whether an earlier refit already shows that dropping a term would raise the criterion."""
    if term not in floors:
        return False
    without, with_it = model.scaled_deviance(np.array([floors[term], model.deviance]))
    return bool(without - with_it > k * len(model.estimates.terms[str(term)]) + 1)


def _is_as_promised(before: Result, after: Result, floors: _Floors) -> bool:
    """Whether a move only took columns away, with no change of coding, θ or penalty, so that `floors` still hold."""
    gone = [floors.get(term, np.nan) for term in before.expanded.terms if not after.expanded.has(term)]
    kept, earlier = map(set, identities([after, before]))
    is_fixed = not after.theta_is_estimated and not after.solution.penalty
    return kept < earlier and is_fixed and bool(np.allclose(gone, after.deviance, rtol=1e-7, atol=0))


def _identity(expanded: ExpandedFormula) -> frozenset[tuple[int, frozenset[str]]]:
    return frozenset((term.part, frozenset(term.variables)) for term in expanded.terms)


def _criterion(model: Result, k: float) -> float:
    return model.aic + (k - 2) * model.solution.rank


def _path_row(name: str, model: Result, k: float) -> tuple[str, float, float, float]:
    return name, model.df_resid, model.deviance, _criterion(model, k)


def _path_table(path: list[tuple[str, float, float, float]]) -> pd.DataFrame:
    residual_df, deviance, aic = np.array([row[1:] for row in path], dtype=float).T
    columns = {
        "Step": [row[0] for row in path],
        "Df": np.r_[np.nan, np.diff(residual_df)],
        "Deviance": np.r_[np.nan, np.abs(np.diff(deviance))],
        "Resid. Df": residual_df,
        "Resid. Dev": deviance,
        "AIC": aic,
    }
    return TitledFrame.of(pd.DataFrame(columns, pd.RangeIndex(1, len(path) + 1)), [], gap="")


def _with_rows_noted(model: Model) -> Model:
    description = model.description
    if not description.rows_missing:
        return model
    remark = (
        f"Selected on the {model.nobs:,} observations that are complete in every variable considered "
        "(see .fittedvalues.index)."
    )
    return replace(model, description=replace(description, remarks=(*description.remarks, remark)))
