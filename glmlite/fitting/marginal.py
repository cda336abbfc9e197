"""A mixed model's mean over the distribution of its effects, which is the mean of a row whose groups are not known.

A term with the covariance RR' and the columns z adds w'u to η, for w = R'z and standard normal u. So the mean is
m(η, s) with s² = Σ w'w over the terms. With primes for derivatives in η, its gradient is m′x in the coefficients and
m″zw' in a root R. With a dot for the slope in a column of the data and a = Σ w'ẇ, its own slope is m′η̇ + m″a, which has

    in the coefficients    m′ẋ + (m″η̇ + m‴a) x
    in a root              z ((m‴η̇ + m⁗a) w + m″ẇ)' + m″żw'

Gradients have the entries of the roots after the coefficients, and so standard errors allow for the variances.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.design import NO_EFFECT, Design
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.families.normal_means import NormalMean
from glmlite.fitting.capabilities import HasFamily, IsBinary
from glmlite.fitting.estimates import Estimates, normal_quantile
from glmlite.fitting.fitted import SCALES, has
from glmlite.fitting.frames.blocks import PerRow
from glmlite.fitting.predictions.mean import bounds_of_mean, linear_predictor
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted, Predictor, RowPredictor
from glmlite.formula.grouping import Grouping
from glmlite.refusals import require_choice
from glmlite.solve.covariance import Covariance
from glmlite.solve.mixed.components import VarianceComponents
from glmlite.solve.solution import Solution


class AnyGroup(Grouping):
    """It reads no column, so a term with it gives each row its columns of Z and no more."""

    def read(self, table: Table, rows: Ints | None = None) -> Ints:
        return np.full(len(table), NO_EFFECT)


@dataclass(frozen=True, eq=False)
class _Means:
    """Computes the means of any block. It holds no rows."""

    solution: Solution
    roots: tuple[Floats, ...]
    mean: NormalMean

    def __call__(self, block: Block) -> Floats:
        return np.asarray(self._derivatives(block, 0)[0][0])

    def _loadings(self, design: Design) -> list[Floats]:
        """Each term's w, as columns × rows. z'Σz itself would lose twice the digits to a column such as a timestamp."""
        return [root.T @ rows.columns for root, rows in zip(self.roots, design.random, strict=True)]

    def _derivatives(self, block: Block, order: int) -> tuple[Floats, list[Floats]]:
        loadings = self._loadings(block.design)
        spread = np.linalg.norm(np.vstack(loadings), axis=0)
        return self.mean(linear_predictor(self.solution, block), spread, order), loadings

    def interval(self, covariance: Covariance, critical: float, block: Block) -> Floats:
        """The mean, its standard error and its bounds, from the joint covariance."""
        (mean, first, second), loadings = self._derivatives(block, 2)
        design, errors = block.design, np.empty(len(block))
        (root, diagonal), width = covariance.root_and_diagonal(), self.solution.layout.width
        of_coefficients, of_roots = np.hsplit(root, [width])
        for rows in design.slices(len(root) + of_roots.shape[1]):
            pairs = (z.columns[:, None, rows] * w[:, rows] for z, w in zip(design.random, loadings, strict=True))
            products = np.vstack([np.concatenate(own) for own in pairs])
            halves = first[rows] * design.take(rows).times(of_coefficients) + second[rows] * (of_roots @ products)
            errors[rows] = np.linalg.norm(halves, axis=0)
        if diagonal.any():
            errors = np.hypot(errors, first * design.times(np.sqrt(diagonal[:width])))
        errors[np.isinf(linear_predictor(self.solution, block))] = np.nan
        return np.array([mean, errors, *bounds_of_mean(self.mean.link, mean, errors, critical)])

    def sums(self, block: Block) -> Predicted:
        derivatives, loadings = self._derivatives(block, 2)
        mean, first, second = derivatives * block.freq_weights
        of_roots = (z.columns @ (second * w).T for z, w in zip(block.design.random, loadings, strict=True))
        return _predicted(block, mean, block.design.crossprod(first), *of_roots)

    def slope_sums(self, block: Block, slopes: DesignSlopes) -> Predicted:
        (derivatives, loadings), changes = self._derivatives(block, 4), self._loadings(slopes.design)
        _, first, second, third, fourth = derivatives * block.freq_weights
        of_eta = slopes.at_estimate(self.solution, slopes.design.times) + slopes.offset
        # A mean that separation has put at its limit stays there.
        is_limit = np.isinf(linear_predictor(self.solution, block))
        of_eta[is_limit] = np.where(np.isfinite(derivatives[0, is_limit]), 0.0, np.nan)
        widening = (np.vstack(loadings) * np.vstack(changes)).sum(axis=0)
        of_roots = (
            z.columns @ ((third * of_eta + fourth * widening) * w + second * dw).T + dz.columns @ (second * w).T
            for z, dz, w, dw in zip(block.design.random, slopes.design.random, loadings, changes, strict=True)
        )
        gradient = slopes.design.crossprod(first) + block.design.crossprod(second * of_eta + third * widening)
        return _predicted(block, first * of_eta + second * widening, gradient, *of_roots)


def _predicted(block: Block, values: Floats, *gradients: Floats) -> Predicted:
    return Predicted(block.freq_weights.sum(), np.array([values.sum()]), np.concatenate(gradients, axis=None)[None])


@dataclass(frozen=True, eq=False, repr=False)
class Marginal(IsBinary):
    """A mixed model that serves only to predict these means. Its `covariance` has the roots' entries too."""

    conditional: HasFamily
    means: _Means

    @classmethod
    def around(cls, fitted: HasFamily, components: VarianceComponents) -> "Marginal":
        anywhere = AnyGroup((), (), np.empty((0, 0), dtype=np.intp))
        terms = tuple(replace(term, grouping=anywhere) for term in fitted.specification.random)
        description = replace(fitted.description, parts=(replace(fitted.specification, random=terms),))
        solution, own = replace(fitted.solution, random_effects=()), fitted.covariance
        changes = (np.hstack(list(each.transpose(1, 0, 2))) for each in components.root_changes)
        root = np.hstack([own.root, *changes])
        covariance = Covariance(root, own.scales, np.pad(own.diagonal, (0, root.shape[1] - len(own.diagonal))))
        means = _Means(solution, components.roots, NormalMean.of(fitted.link))
        return cls(
            description,
            solution,
            covariance,
            fitted.figures,
            fitted.kept,
            fitted.response,
            fitted.family,
            fitted,
            means,
        )

    @cached_property
    def estimates(self) -> Estimates:
        return self.conditional.estimates

    def predictor(self, scale: str) -> Predictor:
        _require_response(scale)
        return RowPredictor(self.specification, self.means.sums, self.means.slope_sums)

    def _predicted(self, data: Any, scale: str) -> Any:
        _require_response(scale)
        return self.per_row(self.means, "fit", data)

    def _interval(self, scale: str, level: float, lacking: list[Floats]) -> PerRow:
        _require_response(scale)
        return partial(self.means.interval, self.covariance, normal_quantile(level))

    def has_binary_response(self) -> bool:
        return has(self.conditional, IsBinary) and self.conditional.has_binary_response()


def _require_response(scale: str) -> None:
    require_choice("type", scale, SCALES)
    if scale == "link":
        raise GlmliteError(
            "random='marginal' is a mean of the response, so it has no type='link'. For the mean of the linear "
            "predictor, use random=False; for the link of this mean, apply model.family.link.link to it."
        )
