"""A survey's stages of strata and units.

They are counted on all the data's rows, so a subset or a missing value takes no unit out of the design.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import as_factor, numbers
from glmlite.errors import DataError, listing
from glmlite.fitting.frames.clusters import cluster_ids, first_split
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.formula.expression import Expression, computed
from glmlite.formula.roles import Sampling
from glmlite.solve.survey import Stage

# A stratum of which less than this share was left undrawn was taken whole, as in R.
_WHOLE = 1e-7


class Drawn(NamedTuple):
    """One stage, on all the data's rows."""

    strata: Ints
    units: Ints | None
    """These two are for each row. The others are for each stratum."""
    counts: Ints
    shares: Floats
    reach: Floats
    """The product of the earlier stages' shares."""
    named_by: list[Expression]

    def names(self, table: Table, is_named: Bools) -> str:
        """Of some strata, by the user's labels."""
        rows = np.unique(self.strata, return_index=True)[1][is_named]
        labels = [[f"{own.label} = {each}" for each in _labels(own, table)[rows]] for own in self.named_by]
        return listing(map(", ".join, zip(*labels, strict=True)), quote=False) or "the whole sample"


def _labels(expression: Expression, table: Table) -> Any:
    return as_factor(computed(expression, table), expression.label).labels()


def stages_of(sampling: Sampling, table: Table) -> Iterator[Drawn]:
    """Up to the first that has no `fpc`, after which none adds to the variance."""
    within: Ints = np.zeros(len(table), dtype=np.intp)
    reach: Floats = np.ones(1)
    named_by: list[Expression] = []
    for unit, stratum, fpc in zip_longest(sampling.units or [None], sampling.strata, sampling.fpc):
        strata, parents = _nested(within, stratum, table) if stratum else (within, np.arange(len(reach)))
        units, of_units = _nested(strata, unit, table) if unit else (None, strata)
        named_by = [*named_by, *filter(None, [stratum])]
        stage = Drawn(strata, units, np.bincount(of_units), np.zeros(len(parents)), reach[parents], named_by)
        if not fpc:
            yield stage
            return
        yield (stage := stage._replace(shares=_shares(stage, fpc, table)))
        if unit and units is not None:
            within, reach, named_by = units, (stage.reach * stage.shares)[of_units], [*named_by, unit]


def _nested(outer: Ints, inner: Expression, table: Table) -> tuple[Ints, Ints]:
    """Each row's code for a label within an outer group, and the outer group of each code."""
    codes, distinct = pd.factorize(cluster_ids(computed(inner, table), inner.label))
    codes, pairs = pd.factorize(outer * len(distinct) + codes)
    return codes, pairs // len(distinct)


def _shares(stage: Drawn, fpc: Expression, table: Table) -> Floats:
    """The share of each stratum's units that was drawn."""
    values, given = numbers(computed(fpc, table), fpc.label).astype(float), np.empty(len(stage.counts))
    given[stage.strata] = values
    if (row := first_split(stage.strata, values)) is not None:
        name = stage.names(table, np.arange(len(given)) == stage.strata[row])
        raise DataError(f"The survey's fpc, {fpc.label}, must be the same throughout a stratum, and is not in {name}.")
    shares = stage.counts / given if (given > 1).any() else given
    if (is_wrong := (shares > 1 + _WHOLE) | (given < 0)).any():
        raise DataError(
            f"The survey's fpc, {fpc.label}, is less than the number of units that were drawn from "
            f"{stage.names(table, is_wrong)}. Give each stratum's number of units in the population, or for all of "
            "them the share that was drawn."
        )
    return np.where(shares > 1 - _WHOLE, 1.0, shares)


class FittedDesign(NamedTuple):
    """The design, as it bears on the rows of a fit."""

    stages: list[Stage]
    df: int
    """The first stage's units that have a row with weight, less their strata."""
    words: str

    @classmethod
    def of(cls, frame: MemoryFrame) -> "FittedDesign":
        sampling, table, rows = frame.schema.roles.survey, frame.source, frame.positions
        assert sampling
        first, *_ = drawn = list(stages_of(sampling, table))
        weighted = rows[numbers(computed(sampling.weights, table), "weights")[rows] > 0] if sampling.weights else rows
        strata, units = (
            len(weighted) if own is None else int(np.count_nonzero(np.bincount(own[weighted])))
            for own in (first.strata, first.units)
        )
        stages = [_for_rows(own, table, rows, weighted) for own in drawn]
        return cls(stages, units - strata, sampling.in_words(units, strata))


def _for_rows(stage: Drawn, table: Table, rows: Ints, weighted: Ints) -> Stage:
    counts, spread = stage.counts, stage.reach * (1 - stage.shares)
    is_used = np.bincount(stage.strata[weighted], minlength=len(counts)) > 0
    if (is_lonely := (counts == 1) & (spread > 0) & is_used).any():
        raise DataError(
            f"A stratum has only one sampling unit, which shows no variance: {stage.names(table, is_lonely)}. Merge it "
            "with a similar stratum; or if its unit was certain to be drawn, say so with fpc."
        )
    factors = spread * counts / np.maximum(counts - 1, 1)
    if stage.units is None or counts.sum() == len(table):
        return Stage(None, stage.strata[rows], counts, factors)
    strata = np.empty(counts.sum(), dtype=np.intp)
    strata[stage.units] = stage.strata
    return Stage(stage.units[rows], strata, counts, factors)
