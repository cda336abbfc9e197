"""A GLM's rows as whole clusters, and what the estimating equations sum over them.

With the working weights w and the Pearson residuals r, a cluster's rows of √w X and its r are whitened by its
working correlation. The equations for β are then those of least squares. A large factor that is constant within
clusters stays a code, with the whitened √w as its multiplier. Any other factor's columns become dense.

As in geepack, α is the least-squares fit of ρ(α) to rᵢrⱼ / (φ √(mᵢmⱼ)) over all pairs within clusters, for the prior
weights m. A pair counts mᵢmⱼ times, and φ = Σ r² / Σ m. With P(α; v) = Σ ρᵢⱼ vᵢvⱼ over the pairs, and since ρ(α)² =
ρ(α²), it solves

    U(α) = P′(α; √m r) / φ − α P′(α²; m) = 0.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints, constant
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Extent, block_ranges, blocks_in
from glmlite.engine.runs import Runs
from glmlite.engine.split import SplitRows
from glmlite.engine.threads import map_in_order
from glmlite.families import Family
from glmlite.solve.gee.correlations import Autoregressive, Correlation, Exchangeable
from glmlite.solve.glm.problem import Problem, working


class Order(NamedTuple):
    """Some rows of a problem, by cluster and time."""

    rows: Ints
    clusters: Runs
    gaps: Floats | None
    """Under AR(1), the time since the row before; 0 in a cluster's first row."""


class Residuals(NamedTuple):
    """Some clusters at one β."""

    part: "Part"
    eta: Floats
    roots: Floats
    """√w."""
    pearson: Floats
    deviance: float

    def whitened(self, alpha: float) -> Block:
        """The least-squares problem whose solution is the next step."""
        block, correlation = self.part.block, self.part.correlation
        design, layout = block.design, self.part.layout
        columns = design.dense
        if design.codes:
            columns = SplitRows.of(design).dense if layout.groups else design.to_array().T
        whitened = Design(layout, correlation.whitened(alpha, columns * self.roots))
        if layout.groups and (at := design.layout.diagonal_group) is not None:
            scale = design.scales[at]
            multipliers = correlation.whitened(alpha, self.roots if scale is None else self.roots * scale)
            whitened = replace(whitened, codes=(design.codes[at],), scales=(multipliers,))
        ones, zeros = constant(1.0, len(block)), constant(0.0, len(block))
        return Block(
            whitened, correlation.whitened(alpha, self.pearson), ones, self.part.repeats, ones, zeros, block.clusters
        )

    @property
    def paired(self) -> Floats:
        """√m r."""
        return np.sqrt(self.part.block.weights) * self.pearson

    def pair_terms(self, alpha: float, scale: float) -> Floats:
        """Each row's part in U, in −U′, in the expectation of that, and in P′(α; √m r) / φ."""
        correlation, weights, paired = self.part.correlation, self.part.block.weights, self.paired
        slope, bend = (paired * own / scale for own in correlation.earlier(alpha, paired))
        first, second = (weights * own for own in correlation.earlier(alpha**2, weights))
        second *= alpha**2
        return np.array([slope - alpha * first, first + 2 * second - bend, first + second, slope])


@dataclass(frozen=True, eq=False)
class Part:
    """Whole clusters. A frequency weight repeats a cluster, so it is kept out of the block."""

    block: Block
    repeats: Floats
    correlation: Correlation
    layout: Layout
    """That of the whitened rows."""

    def at(self, family: Family, eta: Floats) -> Residuals | None:
        """None where the means are invalid."""
        if not (extent := Extent.of(eta)).within(family.eta_range):
            return None
        deviance, score, weight = working(family, self.block, eta, extent, clamp=False)
        roots = np.sqrt(weight)
        pearson = np.divide(score, roots, out=np.zeros(len(eta)), where=roots > 0)
        return Residuals(self, eta, roots, pearson, float(self.repeats @ deviance))


def whitened_layout(problem: Problem, order: Order, *, is_correlated: bool) -> Layout:
    """How the whitened rows are stored. The problem's blocks must be in memory."""
    layout = problem.layout
    if (at := layout.diagonal_group) is not None:
        codes = np.concatenate([block.design.codes[at] for block in blocks_in(problem.rows)])[order.rows]
        if not is_correlated or np.array_equal(codes, codes[order.clusters.starts][order.clusters.owners]):
            return Layout(layout.rest, (layout.groups[at],), layout.centre, intercept=False)
    return Layout.all_dense(layout.centre, intercept=False)


def parts_of(problem: Problem, order: Order, layout: Layout) -> list[Part]:
    """The problem's blocks must be in memory."""
    blocks = blocks_in(problem.rows)
    whole = replace(Block.joined(blocks), clusters=(np.concatenate([block.clusters[0] for block in blocks]),))
    size = block_ranges(len(order.rows), layout)[0].stop + 1

    def part(rows: slice) -> Part:
        block, clusters = whole.take(order.rows[rows]), Runs.of(order.clusters.owners[rows])
        correlation = Exchangeable(clusters) if order.gaps is None else Autoregressive(clusters, order.gaps[rows])
        return Part(replace(block, freq_weights=constant(1.0, len(block))), block.freq_weights, correlation, layout)

    return list(map_in_order(part, order.clusters.cut(size)))
