"""Whether one model's random effects are a special case of another's.

A term with the covariance G gives the linear predictor the covariance Z (I ⊗ G) Z', which is linear in G. So one model
is within another if the larger's matrices can give each of the smaller's. They are too large to form, and are known by
their quadratic forms v'Z (I ⊗ G) Z'v = Σ s'Gs, over each group's sums s = Z'v, at a few random vectors v.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.design import RandomRows
from glmlite.errors import GlmliteError
from glmlite.fitting.estimates import coefficients_of
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.expression import columns_of
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.specification import RandomTerm, Specification
from glmlite.inference.nested_models import UNKNOWN_NESTING
from glmlite.inference.same_rows import row_for_row

# One vector more than there are parameters almost surely tells two spans apart; a few make a near miss as unlikely.
_SPARE_VECTORS = 8
# A smaller share of a quadratic form or of a covariance is rounding. One row astray among millions leaves more.
_ROUNDING = 1e-7


def variances_at_zero(smaller: Fitted, larger: Fitted) -> int | None:
    """How many of the larger model's variances the smaller holds at zero; None if it is no special case."""
    if not has(larger, HasRandomEffects):
        return None if has(smaller, HasRandomEffects) else 0
    if not has(smaller, HasRandomEffects):
        return sum(_ranks(larger))
    if all(any(_is_within(term, other) for other in larger.random_terms) for term in smaller.random_terms):
        return max(sum(_ranks(larger)) - sum(_ranks(smaller)), 0)
    if not (smaller.kept and larger.kept):
        raise GlmliteError(UNKNOWN_NESTING)
    return _by_values(smaller, larger)


def _ranks(fitted: HasRandomEffects) -> list[int]:
    """How many of each term's columns are not aliased."""
    return [root.shape[1] for root in fitted.components.roots]


def _is_within(term: RandomTerm, other: RandomTerm) -> bool:
    """By labels, which do not show that (1 | g) is within (0 + f | g), or that two groupings are one."""
    groups, others = ({each.label for each in own.grouping.expressions} for own in (term, other))
    return groups == others and set(coefficients_of(term.design)) <= set(coefficients_of(other.design))


def _by_values(smaller: HasRandomEffects, larger: HasRandomEffects) -> int | None:
    """The larger's covariances that give each of the smaller's effects a variance of 1 show which must be zero."""
    table, rows = larger.frame.over_tables(lambda *both: both)
    terms = _orthonormal(smaller, *_same_rows(smaller, larger, table, rows)) + _orthonormal(larger, table, rows)
    random, count = np.random.default_rng(0), len(smaller.random_terms)
    vectors = (random.standard_normal(len(rows)) for _ in range(larger.components.count + _SPARE_VECTORS))
    forms = [np.array(own) for own in zip(*([_forms(term, each) for term in terms] for each in vectors), strict=True)]
    wanted, offered = np.hstack(forms[:count]), np.hstack(forms[count:])
    solved = np.linalg.lstsq(offered, wanted, rcond=_ROUNDING**2)[0]
    if (np.linalg.norm(offered @ solved - wanted, axis=0) > _ROUNDING * np.linalg.norm(wanted, axis=0)).any():
        return None
    entries = solved @ np.concatenate([np.eye(rank).ravel() for rank in _ranks(smaller)])
    ranks = _ranks(larger)
    matrices = np.split(entries, np.cumsum(np.square(ranks))[:-1])
    values = np.concatenate(
        [np.linalg.eigvalsh(own.reshape(rank, rank)) for own, rank in zip(matrices, ranks, strict=True)]
    )
    zero = _ROUNDING * values.max()
    return None if values.min() < -zero else int(np.count_nonzero(values < zero))


def _same_rows(smaller: Fitted, larger: Fitted, table: Table, rows: Ints) -> tuple[Table, Ints]:
    """Where the smaller model can read the larger's rows, in their order."""
    if set(columns_of(*_random_part(smaller).inputs)) <= set(columns_of(*larger.specification.inputs)):
        return table, rows
    own, other = (each.frame.in_memory("anova") for each in (smaller, larger))
    order = row_for_row(other, own)
    return own.source, own.positions[slice(None) if order is None else order][np.isin(other.positions, rows)]


def _random_part(fitted: Fitted) -> Specification:
    return replace(fitted.specification, terms=(), intercept=True, offsets=())


def _orthonormal(fitted: HasRandomEffects, table: Table, rows: Ints) -> list[RandomRows]:
    """Each term's groups, and an orthonormal basis of its columns."""
    preparation = Preparation(DesignBuilder.plan(_random_part(fitted), len(rows)))
    blocks = preparation.visit(table, rows, lambda block: block.design.random)
    return [_joined(parts, rank) for parts, rank in zip(zip(*blocks, strict=True), _ranks(fitted), strict=True)]


def _joined(parts: Sequence[RandomRows], rank: int) -> RandomRows:
    columns = np.hstack([part.columns for part in parts])
    norms = np.linalg.norm(columns, axis=1)
    basis = np.linalg.svd(columns[norms > 0] / norms[norms > 0, None], full_matrices=False)[2][:rank]
    return RandomRows(np.concatenate([part.codes for part in parts]), basis)


def _forms(term: RandomRows, vector: Floats) -> Floats:
    """What each entry of a term's covariance multiplies in the quadratic form at a vector."""
    sums = np.array([np.bincount(term.codes, column * vector) for column in term.columns])
    return np.asarray(sums @ sums.T).ravel()
