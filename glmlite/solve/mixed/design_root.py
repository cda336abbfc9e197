"""A root R of the fixed effects' unweighted X'X = R'R, from which the hypotheses of F tests are written.

With the A, B and D of a `Gram`, and T'T for the Schur complement, it is kept in parts:

    R = | T         0   |
        | D^(−½)B'  D^½ |
"""

from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.solve.cholesky import schur_triangle, weighted_gram


class DesignRoot(NamedTuple):
    """For the user's columns, which are not centred."""

    triangle: Floats
    """T."""
    levels: Floats | None
    """A row for each column of D, if there are any: its position, its entry of D^½, and its row of D^(−½)B'."""

    @classmethod
    def of(cls, layout: Layout, rows: Rows[Block]) -> "DesignRoot":
        gram = weighted_gram(layout, rows, _repeats)[0]
        norms, coupling = np.sqrt(gram.diagonal), finite_or_zero(gram.cross / gram.diagonal)
        triangle = schur_triangle(gram, coupling, rows, _repeats) if len(gram.rest) else gram.square
        triangle, cross = (own + own[:, :1] * layout.centre[gram.rest] for own in (triangle, (coupling * norms).T))
        return cls(triangle, np.column_stack([gram.apart, norms, cross]) if len(norms) else None)

    def matrix(self) -> Floats:
        if self.levels is None:
            return self.triangle
        apart, (count, others) = self.levels[:, 0].astype(np.intp), self.triangle.shape
        root = np.zeros((count + len(apart), others + len(apart)))
        root[:, np.delete(np.arange(root.shape[1]), apart)] = np.vstack([self.triangle, self.levels[:, 2:]])
        root[count + np.arange(len(apart)), apart] = self.levels[:, 1]
        return root


def _repeats(block: Block) -> Floats:
    return np.asarray(block.freq_weights * (block.weights > 0))
