"""Changing a model's formula, by hand or stepwise.

The search takes the addition or deletion that most lowers −2 log-likelihood + k · rank, until none does. Dropping
columns cannot lower the deviance, so the deviance without a term bounds that without it and others too. A deletion that
this bound rules out is not refitted.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import DataWarning, FormulaError, GlmliteError, listing, warn
from glmlite.fitting.fitted import F, Fitted, has
from glmlite.fitting.result import R, state_of, tested_state_of
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.parser import names_in, parse_formula
from glmlite.formula.update import ExpandedFormula, TermKey
from glmlite.inference.same_coefficients import coefficient_keys
from glmlite.inference.significance import method_lines, note_ignored_covariance
from glmlite.inference.single_terms import (
    additions,
    criterion,
    deletions,
    expanded_scope,
    on_complete_rows,
    require_penalty,
)
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import TitledFrame

# A move must lower AIC by more than rounding could.
_TIE = 1e-7
# A refit and a whole fit of one model agree to this share, which is ten times R's own tolerance.
_SAME_DEVIANCE = 1e-7
# A floor must rule a deletion out by this much of the criterion, so that a refit's inexactness cannot decide.
_FLOOR_MARGIN = 1

_Floors = dict[TermKey, float]
"""For each term, a lower bound on the deviance without it, from an earlier refit."""
_PathRow = tuple[str, float, float, float]
"""A move's name, and the residual degrees of freedom, the deviance and the criterion after it."""


class _Move(NamedTuple):
    """A term added or dropped: what it does to the criterion, its name in the path, and the terms after it."""

    change: float
    name: str
    terms: list[TermKey]


def update(model: R, formula: str = ". ~ .", **changes: Any) -> R:
    """Refit with a changed formula, other rows or other settings.

    Parameters
    ----------
    model : fitted model
    formula : str
        On each side, ``.`` stands for what is there now, as in ``". ~ . - age + log(lwt)"``. Rows in which a
        new variable is missing are left out, with a warning. A mixed model that loses its last random term
        becomes a plain GLM.
    **changes
        Other arguments of the fit, each of which replaces the one that it had. ``family``, ``link``, ``method``,
        ``prior``, ``reml``, ``quadrature``, ``cov_type``, ``cluster`` and ``control`` keep the model's rows and knots,
        and a family that is only named keeps the ``link`` that the model was given. ``data``, ``subset``, ``weights``,
        ``freq_weights``, ``offset``, ``exposure``, ``contrasts`` and ``missing`` make a new fit, which finds its rows,
        levels and knots again.

    Returns
    -------
    fitted model

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.update(model, ". ~ . - smoke + age").formula
    'low ~ lwt + age'
    >>> gl.update(model, subset="age > 25").nobs
    54
    """
    fitted = state_of(model, "update", Fitted)
    expanded, notices = fitted.expanded.updated(formula)
    if fitted.expanded.random and not expanded.random and "." not in names_in(parse_formula(formula)[1]):
        notices.append(
            "The formula has no dot on its right side, so the random effects go and the model is a plain GLM. To keep "
            f"them, add {' + '.join(fitted.expanded.random)} to it."
        )
    with fitted.computing("Fitting"):
        updated = fitted.suited_to(expanded).refit(str(expanded), changes)
    is_on_same_rows = changes.keys().isdisjoint(fitted.training.model.arguments)
    if is_on_same_rows and (lost := updated.description.rows_missing - fitted.description.rows_missing) > 0:
        notices.append(f"The new variables are missing in {lost:,} of the model's rows, which are left out.")
    for notice in (*notices, *_lost_names(fitted, updated, changes)):
        warn(notice, DataWarning)
    return cast(R, updated.announced())


def _lost_names(before: Fitted, after: Fitted, changes: Mapping[str, Any]) -> Iterator[str]:
    """A name may go with its term. But if new coefficients come as it goes, they may be the same under other names."""
    for setting, names in before.named_in.items():
        lost = sorted(names - after.named_in.get(setting, names))
        if lost and setting not in changes and not set.issubset(*map(set, coefficient_keys([after, before]))):
            yield (
                f"{setting}= names {listing(lost)}, which the model no longer has. If that was to apply to the new "
                f"coefficients, pass {setting}= again."
            )


@knows_habits
def step(model: R, scope: Any = None, *, direction: str | None = None, k: float = 2, refit: bool = False) -> R:
    """Choose terms by AIC, one move at a time, as R's ``step`` does.

    Every model is fitted to the same rows: those of `model` in which no variable of the scope is missing. A mixed
    model keeps its random terms. It is searched by maximum likelihood, and the choice is fitted by its own method.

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
    refit : bool, default False
        Whether each candidate has its own θ or Tweedie power, as in ``MASS::stepAIC``. By default only the models that
        the search moves to have.

    Returns
    -------
    fitted model
        Its ``path`` lists the moves. Its p-values take no account of the selection.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.step(model, "~ . + age + ht + ftv").formula
    'low ~ lwt + smoke + ht'
    """
    fitted = tested_state_of(model, "step").require_likelihood("step")
    require_penalty(k)
    require_choice("refit", refit, [True, False])
    direction = direction or ("backward" if scope is None else "both")
    require_choice("direction", direction, ["both", "backward", "forward"])
    if not np.isfinite(fitted.aic):
        raise GlmliteError(
            f"step needs a finite AIC, and this model's is {fitted.aic}. "
            "For a quasi family, use gl.drop1(model, test='F')."
        )
    if direction == "forward" and scope is None:
        raise GlmliteError("A forward search needs terms to add. Name them in scope, as in '~ . + age + race'.")
    note_ignored_covariance(fitted, "AIC comes", "Use gl.drop1(model, test='Wald')")
    lower, upper = _scope_ends(fitted, scope)
    new = [term for term in upper.terms if not fitted.expanded.has(term)]
    if not new and (direction == "forward" or (scope is not None and not fitted.expanded.terms)):
        warn("scope has no term that the model lacks. Its dot stands for the model's terms, not all the columns.")
    if direction == "backward" and not isinstance(scope, Mapping) and _term_set(upper) != _term_set(fitted.expanded):
        warn("A backward search has no use for the largest model. For terms to keep, pass scope={'lower': ...}.")
    with fitted.computing("Stepwise selection"):
        if direction != "backward" and new:
            fitted = on_complete_rows(fitted, new, "step")
        smallest = None if direction == "forward" else lower
        largest = None if direction == "backward" else upper
        chosen, path = _search(fitted.comparable, smallest, largest, k, refit=refit)
        if fitted.comparable_method:
            chosen = fitted.refit(str(chosen.expanded))
    return cast(R, replace(_with_rows_noted(chosen), path=_path_table(path, fitted)).announced())


def _scope_ends(fitted: Fitted, scope: Any) -> tuple[ExpandedFormula, ExpandedFormula]:
    """The smallest and the largest model."""
    own = fitted.expanded
    if not isinstance(scope, Mapping):
        return own.with_terms([]), own if scope is None else expanded_scope(fitted, scope)
    if set(scope) - {"lower", "upper"}:
        raise GlmliteError(f"scope may have the keys 'lower' and 'upper', not {listing(scope)}.")
    lower = expanded_scope(fitted, scope["lower"]) if "lower" in scope else own.with_terms([])
    if absent := [term for term in lower.terms if not own.has(term)]:
        raise FormulaError(
            f"The lower scope has {listing(absent)}, which the model lacks. Add it with gl.update first."
        )
    return lower, expanded_scope(fitted, scope["upper"]) if "upper" in scope else own


def _search(
    fitted: F, lower: ExpandedFormula | None, upper: ExpandedFormula | None, k: float, *, refit: bool
) -> tuple[F, list[_PathRow]]:
    """The model at which no move helps, and the path to it. A bound of None forbids moves towards it."""
    path = [_path_row("", fitted, k)]
    visited = {_term_set(fitted.expanded)}
    floors: _Floors = {}
    # Firth's moves are judged under the larger model's penalty, which their own AIC lacks.
    is_by_firth = fitted.solution.penalty and not any(fitted.priors)
    while move := _best_move(fitted, lower, upper, k, floors, refit=refit):
        expanded = fitted.expanded.with_terms(move.terms)
        moved = fitted.refit(str(expanded), fitted.comparable_method)
        # Dropping a term's columns is not always the smaller formula, so the move is judged by its own fit.
        is_worse = criterion(moved, k) >= criterion(fitted, k) + _TIE and not is_by_firth
        if is_worse or _term_set(expanded) in visited:
            break
        visited.add(_term_set(expanded))
        path.append(_path_row(move.name, moved, k))
        if not _floors_hold(fitted, moved, floors):
            floors.clear()
        fitted = moved
    return fitted, path


def _best_move(
    fitted: Fitted,
    lower: ExpandedFormula | None,
    upper: ExpandedFormula | None,
    k: float,
    floors: _Floors,
    *,
    refit: bool,
) -> _Move | None:
    moves = _drops(fitted, lower, k, floors, refit=refit) if lower else []
    # A term that is wholly aliased goes first, and of several the last.
    if aliased := [move for move in moves if move.change == -np.inf]:
        return aliased[-1]
    if upper:
        moves += _adds(fitted, upper, k, refit=refit)
    best = min(moves, key=lambda move: move.change, default=None)
    return best if best and best.change < -_TIE else None


def _drops(fitted: Fitted, lower: ExpandedFormula, k: float, floors: _Floors, *, refit: bool) -> list[_Move]:
    """The deletions that may help. Their deviances are added to `floors`."""
    expanded = fitted.expanded
    terms = [term for term in expanded.droppable() if not lower.has(term) and not _must_stay(fitted, term, floors, k)]
    if not terms:
        return []
    table = deletions(fitted, terms, "none", k, refit=refit)
    if "Deviance" in table:
        floors.update(zip(terms, table["Deviance"].iloc[1:], strict=True))
    return [
        _Move(change, f"- {term}", [other for other in expanded.terms if other is not term])
        for change, term in zip(_changes(table, if_aliased=-np.inf), terms, strict=True)
    ]


def _adds(fitted: Fitted, upper: ExpandedFormula, k: float, *, refit: bool) -> list[_Move]:
    expanded = fitted.expanded
    if not (terms := expanded.addable(upper)):
        return []
    changes = _changes(additions(fitted, terms, "none", k, refit=refit), if_aliased=np.inf)
    return [_Move(change, f"+ {term}", [*expanded.terms, term]) for change, term in zip(changes, terms, strict=True)]


def _changes(table: pd.DataFrame, *, if_aliased: float) -> Floats:
    """What each term of a table of deletions or additions does to the criterion."""
    return np.where(table["Df"] == 0, if_aliased, table["AIC"] - table["AIC"].iloc[0])[1:]


def _must_stay(fitted: Fitted, term: TermKey, floors: _Floors, k: float) -> bool:
    """Whether an earlier refit already shows that dropping a term would raise the criterion."""
    if term not in floors:
        return False
    without, with_it = fitted.aic_deviance(np.array([floors[term], fitted.solution.deviance]))
    return bool(without - with_it > k * len(fitted.estimates.terms[str(term)]) + _FLOOR_MARGIN)


def _floors_hold(before: Fitted, after: Fitted, floors: _Floors) -> bool:
    """Whether a move only took columns away, with no change of coding, θ or penalty, so that `floors` still hold."""
    gone = [floors.get(term, np.nan) for term in before.expanded.terms if not after.expanded.has(term)]
    kept, earlier = map(set, coefficient_keys([after, before]))
    is_fixed = not (after.estimates.has_fitted_auxiliary or after.solution.penalty or has(after, HasSmooths))
    return kept < earlier and is_fixed and bool(np.allclose(gone, after.solution.deviance, rtol=_SAME_DEVIANCE, atol=0))


def _term_set(expanded: ExpandedFormula) -> frozenset[tuple[int, frozenset[str]]]:
    return frozenset((term.part, frozenset(term.variables)) for term in expanded.terms)


def _path_row(name: str, fitted: Fitted, k: float) -> _PathRow:
    return name, fitted.df_resid, fitted.solution.deviance, criterion(fitted, k)


def _path_table(path: list[_PathRow], start: Fitted) -> TitledFrame:
    residual_df, deviance, aic = np.array([row[1:] for row in path], dtype=float).T
    columns = {
        "Step": [row[0] for row in path],
        "Df": np.r_[np.nan, np.diff(residual_df)],
        "Deviance": np.r_[np.nan, np.abs(np.diff(deviance))],
        "Resid. Df": residual_df,
        "Resid. Dev": deviance,
        "AIC": aic,
    }
    return TitledFrame.of(pd.DataFrame(columns, pd.RangeIndex(1, len(path) + 1)), method_lines(start), gap="")


def _with_rows_noted(fitted: F) -> F:
    """With a remark for the summary, if the selection left rows out."""
    description = fitted.description
    if not description.rows_missing:
        return fitted
    remark = (
        f"Selected on the {fitted.nobs:,} observations that are complete in every variable considered "
        "(see .fittedvalues.index)."
    )
    return replace(fitted, description=replace(description, remarks=(*description.remarks, remark)))
