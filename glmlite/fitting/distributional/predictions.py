"""Predictions of a distributional model, each of which is a function f of a row's linear predictors.

With f's gradient g and Hessian H, the summed prediction has the gradient Σ J'g. With a dot for the slope in a column of
the data, its own slope is Σ g'η̇, whose gradient is Σ (J̇'g + J'Hη̇).
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmlite.arrays import Floats, constant
from glmlite.engine.rows import Block
from glmlite.families.distributions import Distribution
from glmlite.families.taylor import FAR, Taylor
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted
from glmlite.solve.covariance import Covariance
from glmlite.solve.distributional.density import Density
from glmlite.solve.distributional.likelihood import Distributional
from glmlite.solve.solution import Solution

SCORED = 4
"""How many columns `Predictions.scored` gives."""


class Predicting(Density):
    """A density that also says what it predicts. This is all the mathematics that a kind gives."""

    @abstractmethod
    def log_prediction(self, scale: str, eta: Floats) -> Taylor:
        """The logarithm of the mean, for "response", or of another of the kind's `scales`."""

    @abstractmethod
    def distribution(self, block: Block, eta: Floats) -> Distribution:
        """That of each row's response."""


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

    def scored(self, block: Block) -> Floats:
        """The mean, the log density of the response times its prior weight, the response, and the weight."""
        once = replace(block, freq_weights=constant(1.0, len(block)))
        logs = self.density.log_density(block, self.eta(block)).value
        is_ruled_out = (logs < -FAR / 2) & self._limiting.limits(block).any(axis=0)
        logs = np.where(block.weights > 0, np.where(is_ruled_out, -np.inf, logs) * self.density.weights(once), 0.0)
        return np.array([self.values(block), logs, block.y, block.weights])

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
        own, likelihood = self.at(block), self.likelihood
        gradient = self.gradients(own)
        halves = (
            (likelihood.times(block.design.take(rows), covariance.root) * gradient[:, rows]).sum(axis=1)
            for rows in block.design.slices(len(covariance.root) * len(gradient))
        )
        variances = np.concatenate(list(map(covariance.of_halves, halves)))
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
