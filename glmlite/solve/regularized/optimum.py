"""The elastic net's fit at one penalty, and its effective degrees of freedom.

These are the trace of the hat matrix of the active columns, tr (H + R)⁻¹H, for the ridge's diagonal R: the rank of
these columns under the lasso, and fewer under any ridge. With more columns than rows, it is Σ d / (1 + d) over the
eigenvalues d of Z R⁻¹ Z', where Z is W^½ X less its part along the unpenalised columns, each of which counts 1.
"""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from glmlite.arrays import TINY, Bools, Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.errors import GlmliteError
from glmlite.solve.cholesky import invert, weighted_gram
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.driver import ProblemOptimum
from glmlite.solve.glm.problem import working_at
from glmlite.solve.optimum import Refit
from glmlite.solve.regularized.working_set import WorkingSet
from glmlite.solve.solution import Solution

# A ridge of this share of each column's square takes 1 from the trace for each dependent column, and nothing else.
_DAMPING = 1e-11
_NO_TESTS = "A regularized fit has no tests and no standard errors. For these, use gl.fit with prior=."


@dataclass(frozen=True, eq=False)
class NetOptimum(ProblemOptimum):
    """Its `inverse` covers no column: one that was shrunk, and chosen by the data, has no standard error."""

    null: Solution
    ridge: Floats

    def covariance(self) -> Covariance:
        width = self.solution.layout.width
        return Covariance(np.empty((0, width)), np.empty(0), np.full(width, np.nan))

    def objective(self, view: View) -> None:
        """The lasso's has kinks, at which it has no score."""

    def refit(self, view: View, origin: Floats) -> NoReturn:
        raise GlmliteError(_NO_TESTS)

    def score_statistic(self, smaller: Refit, view: View) -> NoReturn:
        raise GlmliteError(_NO_TESTS)

    @property
    def scores(self) -> NoReturn:
        raise GlmliteError(_NO_TESTS)

    def effective_df(self) -> float:
        solution = self.solution
        is_active = solution.coefficients != 0
        is_active[solution.layout.intercepts] = True
        count = int(np.count_nonzero(is_active | (solution.infinite != 0)))
        is_lasso = not self.ridge[is_active].any()
        working, finite = WorkingSet.of(solution.layout, is_active), self.finite
        family, coefficients = finite.family, solution.coefficients
        rows = finite.rows.map(
            lambda block: replace(
                block, design=working.design(block.design), weights=working_at(family, block, coefficients).weight
            )
        )
        ridge, is_active = self.ridge[working.columns], is_active[working.columns]
        if len(working.dense) > finite.totals.stored:
            return float(finite.totals.stored if is_lasso else count - _shrunk_in_rows(rows, is_active, ridge))
        gram = weighted_gram(working.layout, rows, lambda block: block.weights)[0]
        gram = gram.restrict(View.of(working.layout, np.flatnonzero(is_active), np.empty(0, dtype=np.intp)))
        added = ridge[is_active] + _DAMPING * np.square(gram.norms()) + TINY
        total = replace(
            gram, square=gram.square + np.diag(added[gram.rest]), diagonal=gram.diagonal + added[gram.apart]
        )
        inverse = invert(total, np.inf)
        found = count - added @ inverse.covariance().variances()[is_active] if inverse else np.nan
        return float(np.rint(found) if is_lasso else found)


def _shrunk_in_rows(rows: Rows[Block], is_active: Bools, ridge: Floats) -> float:
    """The degrees of freedom that the ridge takes away."""
    whole = np.vstack(rows.reduce(lambda block: [block.design.to_array() * np.sqrt(block.weights)[:, None]]))
    is_shrunk = is_active & (ridge > 0)
    free = np.linalg.qr(whole[:, is_active & ~is_shrunk])[0]
    shrunk = whole[:, is_shrunk] / np.sqrt(ridge[is_shrunk])
    shrunk -= free @ (free.T @ shrunk)
    eigenvalues = np.maximum(np.linalg.eigvalsh(shrunk @ shrunk.T), 0.0)
    return float(np.count_nonzero(is_shrunk) - (eigenvalues / (1 + eigenvalues)).sum())
