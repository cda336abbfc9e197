"""A GLM's log posterior under `Priors`: the climb to a mode, and the two matrices that describe one.

With the dispersion φ, a mode minimises D(β) + φ P(β). Its curvature is X'W₀X + φ C, with the rows' observed information
W₀ and the priors' curvatures C. The mode is also the end of IRLS with a ridge, whose matrix X'WX + φ Ω has the expected
information and the priors' weights. That one is positive definite everywhere, and gives the leverages.

Where either is too ill conditioned for Cholesky, each prior is one more row in the QR factorisation. Rows of negative
weight enter by their size. In the axes that whiten that sum, their part N is then taken out twice: I − 2N.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.design import weighted_square
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Extent, merge_all
from glmlite.solve.cholesky import STEP_INFLATION, InverseGram, invert, invert_by_qr, residual_vectors, weighted_gram
from glmlite.solve.glm.problem import Point, Problem, predictor, working, working_at
from glmlite.solve.glm.rescue import Deviance, ascend, is_plausible
from glmlite.solve.newton import Budget, Evaluation
from glmlite.solve.penalty import Penalised
from glmlite.solve.prior import Priors

Weigh = Callable[[Block], Floats]


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior of a view's coefficients. No rows are separated, and the priors hold the dispersion."""

    problem: Problem
    view: View
    priors: Priors

    def objective(self, deviance: Deviance | None = None) -> Penalised:
        """With the problem's own deviance, or a relaxed one."""
        return _Objective(deviance or Deviance(self.problem, self.view), self.view, self.priors)

    def climb(self, start: Floats, budget: Budget, first_stage: int = 0) -> "Mode":
        """The mode above valid coefficients."""
        return Mode(self, *ascend(self.problem, self.view, start, budget, first_stage, self.objective))

    def inverted(self, information: Gram, weigh: Weigh, precisions: Floats) -> InverseGram:
        """The inverse of an information, whose weights are positive, plus positive precisions."""
        gram = self.priors.with_precisions(information, precisions).restrict(self.view)
        return invert(gram) or self._by_qr(gram, weigh, precisions)

    def ridge_inverse(self, point: Point) -> InverseGram:
        """(X'WX + φ Ω)⁻¹."""
        family, coefficients = self.problem.family, point.coefficients
        assert point.gram
        assert coefficients is not None
        return self.inverted(
            point.gram, lambda block: working_at(family, block, coefficients).weight, self.priors.weights(coefficients)
        )

    def curvature_inverse(self, coefficients: Floats) -> InverseGram | None:
        """(X'W₀X + φ C)⁻¹; None unless that is positive definite."""
        family, here = self.problem.family, self.objective()(coefficients, True)
        if not (here and here.gram) or not ((gram := here.gram.restrict(self.view)).diagonal > 0).all():
            return None

        def observed(block: Block) -> Floats:
            eta = predictor(family, block, coefficients)
            _, score, weight = working(family, block, eta, Extent.of(eta), False)
            return family.observed_weight(eta, score, weight)

        return invert(gram) or self._signed_by_qr(gram, observed, self.priors.curvatures(coefficients))

    def _by_qr(self, gram: Gram, weigh: Weigh, precisions: Floats) -> InverseGram:
        layout, roots = self.priors.layout, np.sqrt(precisions)
        return invert_by_qr(gram, self.problem.rows, weigh, lambda vectors: (layout.uncentred(vectors) * roots).T)

    def _signed_by_qr(self, gram: Gram, weigh: Weigh, precisions: Floats) -> InverseGram | None:
        if not (gram.square.diagonal() > 0).all():
            return None
        unsigned = self._by_qr(gram, lambda block: np.abs(weigh(block)), np.abs(precisions))
        axes = self.view.expand(residual_vectors(gram, unsigned.coupling, unsigned.root))

        def negative_part(block: Block) -> Floats:
            weights = weigh(block)
            design, sizes = block.design.take(np.flatnonzero(weights < 0)), -weights[weights < 0]
            parts = design.slices(len(axes))
            return merge_all(weighted_square(design.take(part).times(axes), sizes[part]) for part in parts)

        own = weighted_square(self.priors.layout.uncentred(axes), np.maximum(-precisions, 0))
        whitened = np.eye(len(axes)) - 2 * (self.problem.rows.reduce(negative_part) + own)
        factor, failed = scipy.linalg.lapack.dpotrf(whitened, lower=True)
        if failed:
            return None
        return replace(unsigned, root=scipy.linalg.solve_triangular(factor, unsigned.root, lower=True))


@dataclass(frozen=True, eq=False)
class Mode:
    """Where a climb ended."""

    posterior: Posterior
    point: Point
    converged: bool
    boundary: bool

    @property
    def coefficients(self) -> Floats:
        assert self.point.coefficients is not None
        return self.point.coefficients

    @cached_property
    def deviance(self) -> float:
        """D + φ P."""
        return self.point.deviance + self.posterior.priors.value(self.coefficients)

    @cached_property
    def ridge_inverse(self) -> InverseGram:
        return self.posterior.ridge_inverse(self.point)

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of `ridge_inverse`, for the user's coefficients."""
        covariance = self.ridge_inverse.covariance()
        return replace(covariance, root=self.posterior.priors.layout.uncentred(covariance.root)).variances()

    @property
    def shrinkage(self) -> float:
        """The degrees of freedom that the priors give back: the rank less the sum of the leverages."""
        return float(self.posterior.priors.weights(self.coefficients) @ self.variances)


@dataclass(frozen=True, eq=False)
class _Objective(Penalised):
    """Newton's steps where the posterior is concave, and otherwise those of a positive substitute."""

    objective: Deviance
    penalty: Priors

    def inverse(self, coefficients: Floats, own: Evaluation, total: Evaluation) -> InverseGram:
        assert own.gram
        assert total.gram
        view, weights = self.view, self.penalty.weights(coefficients)

        def positive(*, secant: bool) -> InverseGram:
            problem, weigh = self.objective.problem, self.objective.positive_weights(coefficients, secant=secant)
            information = weighted_gram(problem.layout, problem.rows, weigh)[0]
            return Posterior(problem, view, self.penalty).inverted(information, weigh, weights)

        newton = (
            invert(total.gram.restrict(view), STEP_INFLATION)
            or invert(self.penalty.with_precisions(own.gram, weights).restrict(view), STEP_INFLATION)
            or positive(secant=False)
        )
        return newton if is_plausible(newton, total.score, total.deviance) else positive(secant=True)
