"""The multinomial logit, on a row for each observation."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.design.layout import Layout
from glmlite.design.rows import Block, Rows
from glmlite.solve.likelihood import Groups, Local, pulled
from glmlite.solve.softmax import Softmax


@dataclass(frozen=True, eq=False)
class Multinomial(Softmax):
    """A vector of coefficients for each outcome but the reference. y holds codes, or shares as outcomes × rows."""

    design: Layout
    outcomes: int
    reference: int

    @cached_property
    def layout(self) -> Layout:
        design = self.design
        others = self.outcomes - 1
        anchors = np.arange(others * design.intercept) * design.width
        shifts = scipy.linalg.block_diag(*[design.centre[None]] * others)[: len(anchors)]
        return Layout.of_coefficients(np.tile(design.centre, others), anchors, shifts)

    def start(self, rows: Rows[Block]) -> Floats:
        start = np.zeros(self.layout.width)
        if self.design.intercept:
            totals = rows.reduce(lambda block: self.observed(block).sum(axis=1))
            logs = np.log(np.where(totals > 0, totals, totals.mean()))
            start[self.layout.anchors] = np.delete(logs - logs[self.reference], self.reference)
        return start

    def within_sets(self, operation: np.ufunc, block: Block, values: Floats) -> Floats:
        return np.asarray(operation.reduce(values, axis=-2, keepdims=True))

    def observed(self, block: Block) -> Floats:
        return block.mass * (block.y if block.y.ndim == 2 else np.arange(self.outcomes)[:, None] == block.y)

    def forms(self, block: Block, vectors: Floats) -> Floats:
        stack = vectors.shape[:-1]
        every = np.insert(vectors.reshape(*stack, self.outcomes - 1, self.design.width), self.reference, 0.0, axis=-2)
        flat = every.reshape(int(np.prod(every.shape[:-1])), self.design.width)
        return block.design.times(flat).reshape(*stack, self.outcomes, len(block))

    def pull(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        return np.hstack([pulled(block.design, own, groups) for own in np.delete(gradient, self.reference, axis=0)])

    def _local(self, block: Block, shares: Floats, logs: Floats) -> Local:
        return super()._local(block, shares, logs)._replace(information=partial(self._information, block, shares))

    def _information(self, block: Block, shares: Floats) -> Floats:
        shares = np.delete(shares, self.reference, axis=0)
        if len(block) and (shares == shares[:, :1]).all():
            # At the start every row has the same shares, so one product serves all the pairs.
            alike = shares[:, 0]
            between = np.where(np.eye(len(alike)), alike * (1 - alike), -np.outer(alike, alike))
            return np.asarray(np.kron(between, block.design.square(block.mass)), dtype=float)
        width = self.design.width
        blocks = np.empty((len(shares), width, len(shares), width))
        for one, other in combinations_with_replacement(range(len(shares)), 2):
            weights = block.mass * shares[one] * (1 - shares[one] if one == other else shares[other])
            blocks[one, :, other] = blocks[other, :, one] = block.design.square(weights) * (1 if one == other else -1)
        return blocks.reshape(self.layout.width, self.layout.width)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        forms = self.forms(block, vectors)
        chosen = forms[..., self.observed(block).argmax(axis=0), np.arange(len(block))]
        return np.asarray(chosen[..., None, :] - forms)
