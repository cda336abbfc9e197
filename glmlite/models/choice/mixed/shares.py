"""A mixed logit's predictions: each alternative's probability P, averaged over the population's tastes.

At one draw, a parameter moves the coefficient of a column x at the rate u, so ∂Pₐ = Pₐ (xₐ − x̄) u, where x̄ = Σ Pⱼ xⱼ.
With a dot for the slope in a column of the data, Ṗₐ = Pₐ (V̇ₐ − Σ Pⱼ V̇ⱼ), and its gradient is the slope of that of Pₐ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.rows import merge_all
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted
from glmlite.fitting.predictions.probabilities import where_estimable
from glmlite.models.choice.likelihood import ChoiceBlock, Conditional
from glmlite.models.choice.mixed.people import NEVER
from glmlite.models.choice.mixed.tastes import Tastes
from glmlite.models.choice.shares import ChoicePredictor
from glmlite.solve.solution import Solution

# The base-2 logarithm of the number of points, for one taste, for two, and for more.
_POINTS = (9, 11, 12)
_PIECE_ENTRIES = 2**17


class _Piece(NamedTuple):
    """Some sets of one size. Arrays are sets × alternatives, and then columns or draws."""

    rows: Ints
    columns: Floats
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class MixedPredictor(ChoicePredictor):
    """Every chooser has the same points, which no seed changes. So a prediction depends on its own rows alone."""

    tastes: Tastes

    @cached_property
    def _draws(self) -> tuple[Floats, Floats]:
        """The coefficients at each point, and each parameter's rate."""
        tastes, theta, count = self.tastes, self.solution.coefficients, len(self.tastes.columns)
        points = scipy.stats.qmc.Sobol(count, scramble=False).random_base2(_POINTS[min(count, len(_POINTS)) - 1])
        z = scipy.special.ndtri(points.T + 0.5 / len(points))
        coefficients, values = np.tile(theta[: tastes.width, None], len(points)), tastes.at(theta, z)
        coefficients[tastes.columns] = values
        return coefficients, tastes.multipliers(z, values)[tastes.multiplier_of]

    @cached_property
    def _linear(self) -> tuple[Conditional, Solution]:
        """What is aliased and separated, which is as in the conditional logit."""
        solution = self.solution.of_first(self.tastes.width)
        return Conditional(self.tastes.width, recession=solution.recession), solution

    def _pieces(self, block: ChoiceBlock, coefficients: Floats) -> Iterator[_Piece]:
        is_open, design = self._linear[0].open_outcomes(block), _from_first(block, block.design)
        offsets = block.offset if is_open is None else np.where(is_open[0], block.offset, NEVER)
        for _, members in block.sets.by_size():
            step = max(_PIECE_ENTRIES // (coefficients.shape[1] * members.shape[1]), 1)
            for rows in np.split(members, range(step, len(members), step)):
                shares = design[rows] @ coefficients + offsets[rows, None]
                shares -= shares.max(axis=1, keepdims=True)
                np.exp(shares, out=shares)
                shares *= 1 / shares.sum(axis=1, keepdims=True)
                yield _Piece(rows, design[rows], shares)

    def probabilities(self, block: ChoiceBlock) -> Floats:
        found = np.empty(len(block))
        for piece in self._pieces(block, self._draws[0]):
            found[piece.rows] = piece.probabilities.mean(axis=-1)
        return where_estimable(*self._linear, block, found)

    def _gradients(self, weights: Floats, columns: Floats, centres: Floats) -> Floats:
        """The mean over the draws of weight · (x − centre) · u, where each parameter has its own x and centre."""
        rates, moved = self._draws[1], self.tastes.moved
        own = columns[..., moved] * (weights @ rates.T)
        return np.asarray((own - weights @ (centres[:, moved] * rates).swapaxes(1, 2)) / rates.shape[1])

    def _summed(self, block: ChoiceBlock, piece: _Piece, values: Floats, gradients: Floats) -> Predicted:
        """By alternative, with each set counted by its frequency weight."""
        rows, repeats = piece.rows.ravel(), block.freq_weights[piece.rows]
        cells = (repeats.ravel(), (block.alternatives[rows], np.arange(len(rows))))
        members = scipy.sparse.csr_array(cells, (len(self.menu.alternatives), len(rows)))
        return Predicted(repeats[:, 0].sum(), members @ values.ravel(), members @ gradients.reshape(len(rows), -1))

    def block_sums(self, block: ChoiceBlock) -> Predicted:
        unknown = where_estimable(*self._linear, block, np.zeros(len(block)))

        def of_piece(piece: _Piece) -> Predicted:
            _, columns, shares = piece
            gradients = self._gradients(shares, columns, columns.swapaxes(1, 2) @ shares)
            return self._summed(block, piece, shares.mean(axis=-1) + unknown[piece.rows], gradients)

        return merge_all(map(of_piece, self._pieces(block, self._draws[0])))

    def block_slopes(self, block: ChoiceBlock, slopes: DesignSlopes) -> Predicted:
        moves, coefficients = _from_first(block, slopes.design), self._draws[0]
        linear = slopes.at_estimate(self._linear[1], lambda vectors: vectors @ moves.T)
        unknown = where_estimable(*self._linear, block, block.sets.total(np.where(np.isnan(linear), np.nan, 0.0)))

        def of_piece(piece: _Piece) -> Predicted:
            rows, columns, shares = piece
            rises = moves[rows] @ coefficients + slopes.offset[rows, None]
            rises *= shares
            rises -= shares * rises.sum(axis=1, keepdims=True)
            across = columns.swapaxes(1, 2)
            gradients = self._gradients(rises, columns, across @ shares)
            gradients += self._gradients(shares, moves[rows], across @ rises + moves[rows].swapaxes(1, 2) @ shares)
            return self._summed(block, piece, rises.mean(axis=-1) + unknown[rows], gradients)

        return merge_all(map(of_piece, self._pieces(block, coefficients)))

    def given_tastes(self, block: ChoiceBlock, values: Floats) -> Floats:
        """The probabilities for people whose tastes are known, as tastes × rows."""
        tastes, (likelihood, _) = self.tastes, self._linear
        own = np.einsum("nd,dn->n", _from_first(block, block.design)[:, tastes.columns], values)
        shifted = replace(block, offset=block.offset + own)
        return np.asarray(likelihood.probabilities(shifted, tastes.fixed(self.solution.coefficients))[0])


def _from_first(block: ChoiceBlock, design: Design) -> Floats:
    """Rows × columns, less each set's first row."""
    columns = design.to_array().T
    return (columns - block.sets.first(columns)).T
