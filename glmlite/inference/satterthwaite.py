"""F tests of a linear mixed model's fixed effects, with Satterthwaite's degrees of freedom, as lmerTest has them.

For q hypotheses Lβ = 0, F is Wald's statistic over q. The eigenvectors of L V L' split it into independent t
statistics, each on its own ν degrees of freedom. The F distribution with the same mean has 2 + q / Σ 1/(ν − 2) in its
denominator (Fai and Cornelius, 1996). That depends a little on how L is written, so each type has lmerTest's rows:

    Type 1   a term's rows of the unit triangular factor of X'X, which clear it of the terms before it
    Type 2   the same, with the terms that contain it after it and all others before
    Type 3   its levels against the first, averaged equally over the other factors of the terms that contain it

In type 3, a numeric variable that the term lacks is held at zero. lmerTest does that in type 2 as well, unless the
variable is a matrix such as scale(x); here type 2 never depends on where zero is.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.errors import listing, warn
from glmlite.fitting.display import describe
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.specification import Term, Variable
from glmlite.inference.significance import NO_COLUMNS, f_tail, wald_statistic
from glmlite.report import TitledFrame

METHOD = "F tests with Satterthwaite's degrees of freedom"


class FTest(NamedTuple):
    """A row of the table. Its mean square is F times the residual variance."""

    mean_square: float
    df: float
    denominator_df: float
    statistic: float


NO_TEST = FTest(np.nan, np.nan, np.nan, np.nan)


def f_tests_of_terms(fitted: HasRandomEffects, kind: int) -> pd.DataFrame:
    """The table of `anova`, of type 1, 2 or 3."""
    terms = fitted.specification.terms
    # The types agree on a model's only term, which lmerTest writes in the first way.
    hypotheses = {1: _sequential, 2: _after_others, 3: _equally_weighted}[kind if len(terms) > 1 else 1]
    tests = [NO_TEST if (rows := hypotheses(fitted, term)) is None else _f_test(fitted, rows) for term in terms]
    title = f"Analysis of variance: {'terms added in order' if kind == 1 else f'type {kind} tests'}"
    notes = _notes_of_origin(fitted) if kind == 3 else []
    return titled_f_table(f_table(tests, [term.label for term in terms]), title, fitted, notes)


def f_test_of_columns(fitted: Fitted, columns: Ints) -> FTest:
    """For some coefficients being zero, leaving out the aliased."""
    return _f_test(fitted, _own_rows(fitted, columns))


def f_table(tests: Sequence[FTest], labels: list[str] | None) -> pd.DataFrame:
    """With lmerTest's columns."""
    squares, df, denominator_df, statistics = np.reshape(tests, (len(tests), 4)).T
    columns = {"Sum Sq": squares * df, "Mean Sq": squares, "NumDF": df, "DenDF": denominator_df, "F value": statistics}
    return pd.DataFrame(columns | {"Pr(>F)": f_tail(statistics, df, denominator_df)}, labels)


def titled_f_table(table: pd.DataFrame, title: str, fitted: Fitted, notes: Sequence[str] = ()) -> pd.DataFrame:
    """Under a heading that names the model and the method."""
    return TitledFrame.of(table, [title, *describe(fitted), METHOD], gap="", notes=notes, rows="term")


def _f_test(fitted: Fitted, rows: Floats) -> FTest:
    """For the independent combinations in `rows` being zero. They have no part in an aliased coefficient."""
    estimates = fitted.estimates
    assert estimates.satterthwaite is not None, "Only a linear mixed model is given this test."
    if not len(rows):
        return NO_TEST._replace(df=0)
    covariance = estimates.covariance.of_combinations(rows)
    statistic = wald_statistic(fitted, rows @ np.nan_to_num(estimates.values), covariance) / len(rows)
    each = estimates.satterthwaite.of_principal_axes(estimates.covariance, rows)
    # F has no mean to match unless every t has a variance.
    pooled = 2 + np.divide(len(each), np.sum(1 / (each - 2))) if (each > 2).all() else min(2, each.max())
    return FTest(statistic * fitted.dispersion, len(rows), pooled, statistic)


def _estimated(fitted: Fitted, columns: Ints) -> Ints:
    return columns[~fitted.solution.aliased[columns]]


def _columns(fitted: Fitted, terms: Sequence[Term]) -> Ints:
    return np.concatenate([NO_COLUMNS, *(fitted.estimates.terms[term.label] for term in terms)])


def _own_rows(fitted: Fitted, columns: Ints) -> Floats:
    return np.asarray(_estimated(fitted, columns)[:, None] == np.arange(len(fitted.estimates.names)), dtype=float)


def _sequential(fitted: HasRandomEffects, term: Term) -> Floats:
    terms = fitted.specification.terms
    return _before(fitted, term, terms[terms.index(term) + 1 :])


def _after_others(fitted: HasRandomEffects, term: Term) -> Floats:
    later = _containing(fitted, term)
    return _before(fitted, term, later) if later else _own_rows(fitted, _columns(fitted, [term]))


def _before(fitted: HasRandomEffects, term: Term, later: Sequence[Term]) -> Floats:
    """A term's rows of the unit triangular factor of X'X, where only the `later` terms follow it."""
    own, after = (_estimated(fitted, _columns(fitted, terms)) for terms in ([term], later))
    last = np.r_[own, after]
    first = np.setdiff1d(np.flatnonzero(~fitted.solution.aliased), last)
    whole = np.asarray(np.linalg.qr(fitted.design_root.matrix()[:, np.r_[first, last]], mode="r"))
    triangle = whole[len(first) :, len(first) :]
    rows = np.zeros((len(own), len(fitted.estimates.names)))
    rows[:, last] = (triangle / triangle.diagonal()[:, None])[: len(own)]
    return rows


def _equally_weighted(fitted: HasRandomEffects, term: Term) -> Floats | None:
    """They do not depend on the contrasts. None, with a warning, where a mean that they need has no estimate."""
    own = _columns(fitted, [term])
    containing = [other for other in _containing(fitted, term) if _numeric(other) == _numeric(term)]
    family, aliased = [term, *containing], fitted.solution.aliased
    if not aliased[_columns(fitted, family)].any():
        blocks = np.hstack([_means_in(term, other) for other in family])
        if len(blocks) > len(own):
            # The contrasts were given with fewer columns than the levels allow.
            blocks = blocks[:, : len(own)].T @ blocks
        return np.asarray(blocks @ _own_rows(fitted, _columns(fitted, family)))
    if not containing:
        return _own_rows(fitted, own)
    warn(
        f"{term.label} has no type 3 test: its means need coefficients that are aliased, as when some combinations of "
        "levels have no rows. Use type=2."
    )
    return None


def _means_in(term: Term, other: Term) -> Floats:
    """What the coefficients of a term, or of one that contains it, add to the contrasts among the term's means."""
    blocks = {}
    for variable, is_full in zip(other.variables, other.full, strict=True):
        block = (
            np.eye(len(variable.suffixes)) if variable.levels is None else variable.coding(is_full).sparse().toarray()
        )
        if variable not in term.variables:
            block = block.mean(axis=0, keepdims=True)
        elif variable.levels is not None and not term.full[term.variables.index(variable)]:
            block = block[1:] - block[0]
        blocks[variable] = block
    # All terms have their variables in one order, and the first varies fastest.
    return np.asarray(reduce(np.kron, reversed(blocks.values())))


def _numeric(term: Term) -> set[Variable]:
    return {variable for variable in term.variables if variable.levels is None}


def _containing(fitted: Fitted, term: Term) -> list[Term]:
    return [other for other in fitted.specification.terms if set(term.variables) < set(other.variables)]


def _notes_of_origin(fitted: Fitted) -> list[str]:
    """A term that interacts with a number is tested where that is zero, which may be far from the data."""
    notes = []
    for term in fitted.specification.terms:
        wider = _containing(fitted, term)
        if numbers := sorted({variable.label for other in wider for variable in _numeric(other) - _numeric(term)}):
            notes.append(f"{term.label} is tested at zero of {listing(numbers, quote=False)}.")
    return notes
