"""The covariance of an estimate over samples that are drawn by one design, by linearisation (Binder, 1983).

It is a sandwich. In a stratum, n units were drawn, which are the share f of its population. With their weighted scores
s, whose sum is t, it adds (1 − f) n / (n − 1) (Σ ss' − tt' / n) to the meat. A unit that has no row in the fit has a
score of zero, and still counts in n. A later stage's strata lie within the earlier units, and what they add is
multiplied by the shares f of these.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block, MemoryRows, blocks_in, merge_all
from glmlite.engine.threads import map_in_order
from glmlite.solve.bread import STEP_ALLOWANCE, Bread, Meat
from glmlite.solve.covariance import Covariance
from glmlite.solve.optimum import Optimum
from glmlite.solve.sandwich import ByCluster, GroupScores, sums_by_cluster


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
    """For an optimum whose blocks are in memory, and have the stages' rows in order."""
    scores, bread = optimum.scores, optimum.bread()
    blocks = blocks_in(optimum.rows)

    def meat_of(sums: GroupScores) -> Meat:
        meats = [_meat(blocks, bread, sums, stage) for stage in stages]
        return merge_all(meats)._replace(total=meats[0].total)

    def noise_of(step: Floats) -> Floats:
        left = meat_of(partial(scores.removed_by, step)).unsigned
        largest = max(stage.factors.max() for stage in stages)
        return np.asarray(STEP_ALLOWANCE**2 * left + largest * scores.rounding_meat(optimum.rows, bread))

    meat = meat_of(scores.sums)
    return bread.sandwich(meat, noise_of) if meat.unsigned.any() else bread.around(meat.matrix)


def _meat(blocks: Sequence[Block], bread: Bread, sums: GroupScores, stage: Stage) -> Meat:
    roots, starts = np.sqrt(stage.factors), np.cumsum([0, *map(len, blocks)])
    codes = np.split(stage.strata if stage.units is None else stage.units, starts[1:-1])

    def of_units(scores: Floats, strata: Ints) -> tuple[Floats, ByCluster]:
        """Their sum of squares, and each stratum's sum."""
        return bread.square(scores * roots[strata, None]), ByCluster([ByCluster([(strata, scores)]).totals()])

    def of_rows(pair: tuple[Block, Ints]) -> tuple[Floats, ByCluster]:
        block, strata = pair
        parts = [(block.take(part), strata[part]) for part in block.design.slices(block.design.layout.width)]
        return merge_all(of_units(sums(part, np.arange(len(part)), len(part)), own) for part, own in parts)

    if stage.units is None:
        squares, by_stratum = merge_all(map_in_order(of_rows, list(zip(blocks, codes, strict=True))))
    else:
        rows = MemoryRows([replace(block, clusters=(own,)) for block, own in zip(blocks, codes, strict=True)])
        units, scores = sums_by_cluster(rows, sums, [0])
        squares, by_stratum = of_units(scores, stage.strata[units])
    strata, totals = by_stratum.totals()
    of_means = bread.square(totals * (roots / np.sqrt(stage.counts))[strata, None])
    return Meat(squares - of_means, of_means, totals.sum(axis=0), len(stage.strata))
