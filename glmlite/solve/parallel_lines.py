"""Rao's score test of an ordinal model against one in which some slopes differ between the cut-points."""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.design.gram import Gram
from glmlite.design.layout import Layout
from glmlite.design.matrix import Design
from glmlite.design.merge import merge_all
from glmlite.design.rows import Block, Rows
from glmlite.solve.inverse import invert
from glmlite.solve.ordinal import Ordinal
from glmlite.solve.symmetric import inverse_root, scaled_spectrum


@dataclass(frozen=True, eq=False)
class SeparateSlopes:
    """The score, cut-points × axes, and the expected information, if each cut-point had its own slopes."""

    score: Floats
    information: Floats
    columns: Floats
    """Each of the design's columns in terms of the axes, which are those columns unless they are nearly dependent."""

    @classmethod
    def at(cls, rows: Rows[Block], likelihood: Ordinal, coefficients: Floats, estimated: Ints) -> "SeparateSlopes":
        """`estimated` are the design's columns that are not aliased."""
        square = rows.reduce(lambda block: block.design.square(block.mass))[np.ix_(estimated, estimated)]
        columns = np.eye(likelihood.design.width)
        if invert(Gram.whole(square)):
            score, information = rows.reduce(lambda block: _sums(likelihood, coefficients, block, block.design))
            return cls(score, information, columns)
        root = inverse_root(square)
        axes = root @ columns[estimated]
        layout = Layout.all_dense(np.zeros(len(root)), intercept=False)

        def along_axes(block: Block) -> tuple[Floats, Floats]:
            parts = map(block.take, block.design.slices(len(axes)))
            return merge_all(
                _sums(likelihood, coefficients, part, Design(layout, part.design.times(axes))) for part in parts
            )

        score, information = rows.reduce(along_axes)
        return cls(score, information, columns[:, estimated] @ np.linalg.inv(root))

    def test(self, freed: Ints) -> tuple[float, int]:
        """The statistic for freeing some of the design's columns, and its degrees of freedom."""
        statistic, rank = self._quadratic(np.r_[0, freed])
        df = rank - self._quadratic(np.array([0]))[1]
        return statistic if df else 0.0, df

    def _quadratic(self, freed: Ints) -> tuple[float, int]:
        cuts = len(self.score)
        own, common = np.split(np.linalg.qr(self.columns[freed].T, "complete")[0].T, [len(freed)])
        axes = np.vstack([np.tile(common, cuts), np.kron(np.eye(cuts), own)])
        norms, values, vectors = scaled_spectrum(axes @ self.information @ axes.T)
        kept = values > 1e-12 * len(values)
        parts = vectors[kept] @ (axes @ self.score.ravel() / norms)
        return float(np.square(parts) @ (1 / values[kept])), int(kept.sum())


def _sums(likelihood: Ordinal, coefficients: Floats, block: Block, design: Design) -> tuple[Floats, Floats]:
    """A block's score and information, in the columns of `design`."""
    cuts = likelihood.outcomes - 1
    width = design.layout.width
    probabilities, densities = likelihood.distribution(block, coefficients)
    precisions = np.where(probabilities > 1e-300, block.mass / probabilities, 0.0)
    seen = precisions * (np.arange(cuts + 1)[:, None] == block.y)
    information = np.zeros((cuts, width, cuts, width))
    for cut, density in enumerate(densities):
        information[cut, :, cut] = design.square(density**2 * (precisions[cut] + precisions[cut + 1]))
        if cut:
            shared = -design.square(density * densities[cut - 1] * precisions[cut])
            information[cut, :, cut - 1] = information[cut - 1, :, cut] = shared
    score = np.array([design.pull(own) for own in densities * (seen[:-1] - seen[1:])])
    return score, information.reshape(cuts * width, cuts * width)
