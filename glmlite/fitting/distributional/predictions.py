"""Predictions of a distributional model, each of which is a function f of a row's linear predictors.

With f's gradient g and Hessian H, the summed prediction has the gradient Σ J'g. With a dot for the slope in a column of
the data, its own slope is Σ g'η̇, whose gradient is Σ (J̇'g + J'Hη̇).

A new observation's distribution is the mixture over the normal error of its linear predictors, whose covariance is V.
Near a plateau, the standard error of log θ, log φ or the zero part is vast, although the data rule out one side of it.
So V is tempered to (V⁻¹ + D)⁻¹, where the diagonal D is 1 for all but the first. That keeps their errors below 1, and
hardly changes a small one.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.engine.split import scaled_rows
from glmlite.families.distributions import Distribution
from glmlite.families.mixtures import EqualMixture
from glmlite.families.taylor import FAR, Taylor
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted
from glmlite.solve.covariance import Covariance
from glmlite.solve.distributional.density import Density
from glmlite.solve.distributional.likelihood import Distributional
from glmlite.solve.solution import Solution

# So many pairs of opposite points stand for the error of a row's linear predictors.
_PAIRS = 48


class ScoredRows(NamedTuple):
    """Rows' predictions, beside their responses."""

    means: Floats
    log_densities: Floats
    """Each times its prior weight."""
    y: Floats
    weights: Floats
    freq_weights: Floats


class Predicting(Density):
    """A density that also says what it predicts. This is all the mathematics that a kind gives."""

    @abstractmethod
    def log_prediction(self, scale: str, eta: Floats) -> Taylor:
        """The logarithm of the mean, for "response", or of another of the kind's `scales`."""

    @abstractmethod
    def distribution(self, block: Block, eta: Floats) -> Distribution:
        """That of each row's response."""

    def observations(self, block: Block) -> Floats:
        """The response on the scale of its distribution."""
        return block.y


@dataclass(frozen=True, eq=False)
class Predictions:
    """A fit's predictions on one scale, for any block. It holds no rows."""

    density: Predicting
    likelihood: Distributional
    solution: Solution
    scale: str

    @cached_property
    def _limiting(self) -> Distributional:
        return replace(self.likelihood, recession=self.solution.recession)

    def eta(self, block: Block) -> Floats:
        """NaN where not estimable, unless a limit in another linear predictor leaves it no bearing on the response."""
        likelihood = self._limiting
        eta = likelihood.eta(block, self.solution.coefficients)
        if null_space := self.solution.null_space:
            is_unknown = null_space.first_signs(likelihood.predictors(block, null_space.vectors)) != 0
            if self.scale == "response":
                is_unknown &= ~self.density.idle(likelihood.limits(block))[: len(eta)]
            eta[is_unknown] = np.nan
        return eta

    def at(self, block: Block) -> Taylor:
        """In each row. What a limit has taken to 0 or to ∞ is exactly that, and has no slope."""
        eta = self.eta(block)
        if self.scale == "link":
            own = np.where(np.isnan(eta[0]), np.nan, self._first(block))
            return Taylor(own, {0: np.isfinite(own).astype(float)}, {})
        log = self.density.log_prediction(self.scale, eta)
        value = np.exp(log.value)
        if self.solution.recession is None:
            return log.then(value, value, value)
        is_settled = (np.abs(log.value) > FAR / 2) & self._limiting.limits(block).any(axis=0)
        slope = np.where(is_settled, 0.0, value)
        return log.then(np.where(is_settled, np.where(value < 1, 0.0, np.inf), value), slope, slope)

    def _first(self, block: Block) -> Floats:
        eta = replace(self.solution, null_space=None).evaluate(partial(self.likelihood.predictors, block))
        return np.asarray(self.likelihood.with_offsets(eta, block.offset)[0])

    def values(self, block: Block) -> Floats:
        return self.at(block).value

    def distribution(self, block: Block) -> Distribution:
        return self.density.distribution(block, self.eta(block))

    def of_observation(self, covariance: Covariance, level: float, block: Block) -> Floats:
        """The mean of a new observation, its standard deviation and its bounds, with the estimates' error."""
        eta, share = self.eta(block), upper_share(level)
        typical = self.density.distribution(block, eta)
        parts = [self.density.distribution(block, eta + move) for move in self._errors(covariance, block)]
        mixture = EqualMixture.of(typical, parts)
        return np.array([typical.mean(), np.sqrt(mixture.var()), mixture.ppf(1 - share), mixture.ppf(share)])

    def _errors(self, covariance: Covariance, block: Block) -> Floats:
        """Points × k × rows, which have the linear predictors' covariance, once that is tempered."""
        count = self.density.predictors
        own = np.empty((len(block), count, count))
        for rows, halves, of_levels in self._halves(covariance, block):
            own[rows] = np.einsum("r,rin,rjn->nij", np.nan_to_num(covariance.scales), halves, halves)
            if of_levels:
                root, scales = covariance.of_levels()
                each = [jacobian @ root.T for jacobian in of_levels]
                products = [[(one * other) @ np.nan_to_num(scales) for one in each] for other in each]
                own[rows] += np.transpose(products, (2, 0, 1))
        tempered = np.linalg.solve(np.eye(count) + own * (np.arange(count) > 0), own)
        sizes, axes = np.linalg.eigh(tempered)
        # Any rotation has the right covariance. A random one makes every combination nearly normal.
        points = np.sqrt(_PAIRS) * np.linalg.qr(np.random.default_rng(0).normal(size=(_PAIRS, count)))[0]
        return np.asarray(np.einsum("pa,nia,na->pin", np.vstack([points, -points]), axes, np.sqrt(sizes.clip(0))))

    def _halves(self, covariance: Covariance, block: Block) -> Iterator[tuple[slice, Floats, list[Any]]]:
        """For some rows at a time, the linear predictors of each vector in the covariance's dense root.

        If it has `levels`, also each predictor's gradients in these, as a sparse matrix.
        """
        count, levels, likelihood = self.density.predictors, covariance.levels, self.likelihood
        for rows in block.design.slices(len(covariance.root) * count):
            design, of_levels = block.design.take(rows), []
            if len(levels):
                jacobian = likelihood.placement(design).rows(design, partial(likelihood.times, design)).only(levels)
                of_levels = [jacobian[at * len(design) : (at + 1) * len(design)] for at in range(count)]
            yield rows, likelihood.times(design, covariance.root), of_levels

    def scored(self, block: Block) -> Floats:
        """The columns of `ScoredRows`."""
        density, eta = self.density, self.eta(block)
        own, limits = density.log_density(block, eta), self._limiting.limits(block)
        # A response that a limit rules out has no mass, or a log density that is still falling towards the limit.
        falls = sum(limits[at] * slope for at, slope in own.gradient.items()) < -0.5
        has_none = np.isneginf(density.distribution(block, eta).log_density(density.observations(block)))
        logs = np.where(falls | has_none, -np.inf, own.value) * density.weights(block) / block.freq_weights
        logs[block.absent] = 0.0
        return np.array(ScoredRows(self.values(block), logs, block.y, block.weights, block.freq_weights))

    def gradients(self, own: Taylor) -> Floats:
        """A prediction's slope in each linear predictor, k × rows."""
        gradient = np.zeros((self.density.predictors, len(own.value)))
        for at, values in own.gradient.items():
            gradient[at] = (
                np.where(np.abs(values) < np.exp(-FAR / 2), 0.0, values) if self.solution.recession else values
            )
        return gradient

    def with_errors(self, covariance: Covariance, block: Block) -> tuple[Floats, Floats]:
        """Each row's prediction and its standard error, which is NaN where a limit has settled it."""
        gradient = self.gradients(own := self.at(block))
        variances = np.empty(len(block))
        for rows, halves, of_levels in self._halves(covariance, block):
            in_levels = sum(map(scaled_rows, of_levels, gradient[:, rows]))
            variances[rows] = covariance.of_halves((halves * gradient[:, rows]).sum(axis=1), in_levels)
        return own.value, np.where(gradient.any(axis=0), np.sqrt(variances), np.nan)

    def sums(self, block: Block) -> Predicted:
        own = self.at(block).times(block.freq_weights)
        gradient = self.likelihood.crossprod(block, self.gradients(own))
        return Predicted(block.freq_weights.sum(), np.array([own.value.sum()]), gradient)

    def slope_sums(self, block: Block, slopes: DesignSlopes) -> Predicted:
        likelihood, own = self.likelihood, self.at(block).times(block.freq_weights)
        gradient = self.gradients(own)
        moves = slopes.at_estimate(self.solution, partial(likelihood.times, slopes.design))
        moves = np.where(gradient == 0, 0.0, likelihood.with_offsets(moves, slopes.offset))
        of_both = likelihood.transposed_times(slopes.design, gradient) + likelihood.crossprod(
            block, own.hessian_times(moves)
        )
        return Predicted(block.freq_weights.sum(), np.array([(gradient * moves).sum()]), of_both)
