"""Rao's score test of an ordinal model against one in which some slopes differ between the cut-points.

The larger model is P(y ≤ k) = F(θₖ − xβₖ). With the density fₖ at cut-point k and the outcomes' probabilities p, its
expected information is block tridiagonal: X' diag(fₖ² (1/pₖ + 1/pₖ₊₁)) X beside −X' diag(fₖ fₖ₋₁ / pₖ) X.
"""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import TINY, Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows, merge_all
from glmlite.models.ordinal.likelihood import Ordinal
from glmlite.solve.cholesky import invert
from glmlite.solve.spectra import inverse_root, scaled_spectrum

# For each of its columns, the share of a unit that rounding leaves in a scaled information's zero eigenvalues.
_ROUNDING = 1e-12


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
        square = rows.reduce(lambda block: block.design.square(block.total_weights))[np.ix_(estimated, estimated)]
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
        kept = values > _ROUNDING * len(values)
        parts = vectors[kept] @ (axes @ self.score.ravel() / norms)
        return float(np.square(parts) @ (1 / values[kept])), int(kept.sum())


def _sums(likelihood: Ordinal, coefficients: Floats, block: Block, design: Design) -> tuple[Floats, Floats]:
    """A block's score and information, in the columns of `design`."""
    cuts = likelihood.outcomes - 1
    width = design.layout.width
    probabilities, densities = likelihood.distribution(block, coefficients)
    precisions = np.where(probabilities > TINY, block.total_weights / probabilities, 0.0)
    seen = precisions * (np.arange(cuts + 1)[:, None] == block.y)
    information = np.zeros((cuts, width, cuts, width))
    for cut, density in enumerate(densities):
        information[cut, :, cut] = design.square(density**2 * (precisions[cut] + precisions[cut + 1]))
        if cut:
            shared = -design.square(density * densities[cut - 1] * precisions[cut])
            information[cut, :, cut - 1] = information[cut - 1, :, cut] = shared
    score = np.array([design.crossprod(own) for own in densities * (seen[:-1] - seen[1:])])
    return score, information.reshape(cuts * width, cuts * width)
