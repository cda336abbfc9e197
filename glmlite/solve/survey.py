"""The covariance of an estimate over samples that are drawn by one design, by linearisation (Binder, 1983).

It is a sandwich. In a stratum, n units were drawn, which are the share f of its population. With their weighted scores
s, whose sum is t, it adds (1 − f) n / (n − 1) (Σ ss' − tt' / n) to the meat. A unit that has no row in the fit has a
score of zero, and still counts in n. A later stage's strata lie within the earlier units, and what they add is
multiplied by the shares f of these.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.rows import Block, blocks_in, merge_all
from glmlite.engine.split import SplitRows
from glmlite.engine.threads import map_in_order
from glmlite.solve.bread import STEP_ALLOWANCE, Bread, Meat, Squares
from glmlite.solve.covariance import Covariance
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.optimum import Optimum
from glmlite.solve.sandwich import ByCluster


class Stage(NamedTuple):
    """One stage of sampling, for the rows of a fit."""

    units: Ints | None
    """Each row's, numbered from 0; None if each row is one."""
    strata: Ints
    """Each unit's."""
    counts: Ints
    """Each stratum's n."""
    factors: Floats
    """What multiplies each stratum's sum of squares."""


def design_sandwich(optimum: Optimum, stages: Sequence[Stage]) -> Covariance:
    """For a GLM whose blocks are in memory, and have the stages' rows in order."""
    scores, bread, blocks = optimum.scores, optimum.bread(), blocks_in(optimum.rows)
    assert isinstance(scores, GLMScores)
    working = list(map_in_order(scores.working, blocks))

    def meat_of(multipliers: list[Floats]) -> Meat:
        meats = [_meat(blocks, multipliers, bread, stage) for stage in stages]
        return merge_all(meats)._replace(total=meats[0].total)

    def noise_of(step: Floats) -> Squares:
        left = meat_of([own * block.design.times(step) for block, (own, _) in zip(blocks, working, strict=True)])
        largest = max(stage.factors.max() for stage in stages)
        return left.unsigned.scaled(STEP_ALLOWANCE**2) + scores.rounding_meat(optimum.rows, bread).scaled(largest)

    meat = meat_of([weights * residuals for weights, residuals in working])
    return bread.sandwich(meat, noise_of) if meat.unsigned.all_sizes().any() else bread.around(meat.signed)


def _meat(blocks: Sequence[Block], multipliers: Sequence[Floats], bread: Bread, stage: Stage) -> Meat:
    """Each row's score is its row of the design times its multiplier."""
    # Where the rows are the units, their squares are an X'WX, and only the strata need sums.
    codes = np.split(stage.strata if stage.units is None else stage.units, np.cumsum(list(map(len, blocks)))[:-1])

    def of_block(each: tuple[Block, Floats, Ints]) -> tuple[ByCluster, GramSums | Gram | None]:
        block, values, own = each
        is_present = np.bincount(own - own.min()) > 0
        groups, ids = (np.cumsum(is_present) - 1)[own - own.min()], np.flatnonzero(is_present) + own.min()
        squares = bread.row_sums(block.design, values**2 * stage.factors[own]) if stage.units is None else None
        return ByCluster([(ids, SplitRows.of_sums(block.design, values, groups, len(ids)))]), squares

    by_code, of_rows = merge_all(map_in_order(of_block, list(zip(blocks, multipliers, codes, strict=True))))
    ids, sums = by_code.totals()
    if of_rows:
        squares = bread.assembled(blocks[0].design.layout, of_rows)
    else:
        squares = bread.square(sums.scaled(np.sqrt(stage.factors[stage.strata[ids]])))
        ids, sums = ByCluster([(stage.strata[ids], sums)]).totals()
    of_means = bread.square(sums.scaled(np.sqrt(stage.factors / stage.counts)[ids]))
    return Meat(squares, of_means, sums.crossprod(np.ones(len(sums))), len(stage.strata))
