"""A survey's design: as a user states it, as it is bound to the data, and as stages of strata and units.

The stages are counted on all the data's rows, so a subset or a missing value takes no unit out of the design.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import as_factor, is_missing, numbers
from glmlite.errors import DataError, GlmliteError, listing, plural, type_name
from glmlite.fitting.frames.clusters import Clusters, cluster_ids, clusters_in, first_split
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.formula.binding import Binding
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, computed
from glmlite.formula.roles import Sampling, bound_role
from glmlite.refusals import knows_habits
from glmlite.solve.survey import Stage

# A stratum of which less than this share was left undrawn was taken whole, as in R.
_WHOLE = 1e-7


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """How a sample was drawn, as R's ``survey::svydesign``, for ``gl.fit(..., survey=)``.

    Each argument is a column, an R expression or an array, with a value in every row of the data. For several stages
    of sampling, give the last three as lists, or as ``"district + school"``.

    Parameters
    ----------
    weights : str or array_like, optional
        The sampling weights: how many of the population each row stands for. Without them, they follow from `fpc`,
        or are equal.
    cluster : str, array_like or list, optional
        The units that were drawn, as ``ids``. The default is the rows. A label may be used again in another stratum.
    strata : str, array_like or list, optional
    fpc : str, array_like or list, optional
        The number of units in the population of the row's stratum, or the share of them that was drawn. Without it,
        units are taken as drawn with replacement, and only the first stage counts.

    Examples
    --------
    >>> design = gl.Survey(weights="ifelse(race == 1, 3, 1)", strata="race")
    >>> gl.fit("low ~ smoke", gl.datasets.birthwt(), "binomial", survey=design).df_resid
    185
    """

    weights: Any = None
    cluster: Any = None
    strata: Any = None
    fpc: Any = None


Survey.__init__ = knows_habits(Survey.__init__)  # type: ignore[method-assign]


def parts_of(survey: Any) -> dict[str, Clusters]:
    """What each of its arguments gives for each stage, from a user's `Survey` or an earlier fit's."""
    if isinstance(survey, Sampling):
        weights = [survey.weights] if survey.weights and survey.are_weights_given else []
        bound = {"weights": weights, "cluster": survey.units, "strata": survey.strata, "fpc": survey.fpc}
        return {role: [(each.label, each) for each in own] for role, own in bound.items()}
    if not isinstance(survey, Survey):
        raise GlmliteError(f"survey must be a gl.Survey, such as gl.Survey(weights='w'), not {type_name(survey)}.")
    given = survey.weights.strip().removeprefix("~") if isinstance(survey.weights, str) else survey.weights
    parts = {"weights": [] if given is None else [("weights", given)]}
    for role in ("cluster", "strata", "fpc"):
        # R's ids = ~1 says that there are no clusters.
        stages = [
            own for _, own in clusters_in(getattr(survey, role)) if not (isinstance(own, str) and own in ("0", "1"))
        ]
        parts[role] = [(role, own) for own in stages]
    return parts


def bound_survey(binding: Binding, survey: Any, subset: Expression | None) -> Sampling:
    """The design's expressions, once they are checked on every row."""
    if not isinstance(table := binding.sample.source, Table):
        raise DataError("survey= needs the whole design in memory, so it takes no Dask frame. Call .compute().")
    given, units, strata, fpc = (
        tuple(_complete(bound_role(binding, own, f"survey's {role}", label), role, table) for label, own in part)
        for role, part in parts_of(survey).items()
    )
    if max(len(strata), len(fpc)) > max(len(units), 1):
        raise GlmliteError(
            "The survey has more strata or fpc than stages of clusters. Give one for each stage; for the combinations "
            "of two columns, write strata='a:b'."
        )
    sampling = Sampling(given[0] if given else None, 1.0, units, strata, fpc, bool(given))
    if fpc and not given:
        shares = np.prod([stage.shares[stage.strata] for stage in _stages(sampling, table)][: len(fpc)], axis=0)
        sampling = replace(sampling, weights=binding.array(1 / shares, "survey's weights", "weights"))
    if not sampling.weights:
        return sampling
    weights, rows = numbers(computed(sampling.weights, table), "weights"), Selection((), subset).rows(table)
    if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
        raise DataError(
            f"A survey's weights must be finite, and not negative. Row {_label(table, bad)} has {weights[bad[0]]:g}."
        )
    used = weights if rows is None else weights[rows]
    return replace(sampling, mean_weight=float(used.mean()) if used.any() else 1.0)


def _complete(expression: Expression, role: str, table: Table) -> Expression:
    if len(gaps := np.flatnonzero(is_missing(computed(expression, table)))):
        way_out = "Give such rows a weight of 0" if role == "weights" else "Fill these in"
        raise DataError(
            f"The survey's {role}, {expression.label}, is missing in {plural(len(gaps), 'row')}, first in row "
            f"{_label(table, gaps)}. Every row is part of the design. {way_out}, or drop any that were not sampled."
        )
    return expression


def _label(table: Table, rows: Ints) -> str:
    return repr(table.index[rows[:1]].tolist()[0])


class _Drawn(NamedTuple):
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


def _stages(sampling: Sampling, table: Table) -> Iterator[_Drawn]:
    within: Ints = np.zeros(len(table), dtype=np.intp)
    reach: Floats = np.ones(1)
    named_by: list[Expression] = []
    for unit, stratum, fpc in zip_longest(sampling.units or [None], sampling.strata, sampling.fpc):
        strata, parents = _nested(within, stratum, table) if stratum else (within, np.arange(len(reach)))
        units, of_units = _nested(strata, unit, table) if unit else (None, strata)
        named_by = [*named_by, *filter(None, [stratum])]
        stage = _Drawn(strata, units, np.bincount(of_units), np.zeros(len(parents)), reach[parents], named_by)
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


def _shares(stage: _Drawn, fpc: Expression, table: Table) -> Floats:
    """The share of each stratum's units that was drawn."""
    values, given = numbers(computed(fpc, table), fpc.label).astype(float), np.empty(len(stage.counts))
    given[stage.strata] = values
    if (row := first_split(stage.strata, values)) is not None:
        name = stage.names(table, np.arange(len(given)) == stage.strata[row])
        raise DataError(f"The survey's fpc, {fpc.label}, must be the same throughout a stratum, and is not in {name}.")
    shares = stage.counts / given if (given > 1).any() else given
    if (is_wrong := (shares > 1 + _WHOLE) | (given <= 0)).any():
        raise DataError(
            f"The survey's fpc, {fpc.label}, is less than the number of units that were drawn from "
            f"{stage.names(table, is_wrong)}. Give each stratum's number of units in the population, or for all of "
            "them the share that was drawn."
        )
    return np.where(shares > 1 - _WHOLE, 1.0, shares)


class Sample(NamedTuple):
    """The design, as it bears on the rows of a fit."""

    stages: list[Stage]
    df: int
    """The first stage's units that have a row with weight, less their strata."""
    words: str

    @classmethod
    def of(cls, frame: MemoryFrame) -> "Sample":
        sampling, table, rows = frame.schema.roles.survey, frame.source, frame.positions
        assert sampling
        first, *_ = drawn = list(_stages(sampling, table))
        weighted = rows[numbers(computed(sampling.weights, table), "weights")[rows] > 0] if sampling.weights else rows
        strata, units = (
            len(weighted) if own is None else int(np.count_nonzero(np.bincount(own[weighted])))
            for own in (first.strata, first.units)
        )
        words = [plural(units, "cluster" if sampling.units else "row")]
        words += [f"of {' + '.join(own.label for own in sampling.units)}"] * bool(sampling.units)
        words += [f"in {strata:,} {'stratum' if strata == 1 else 'strata'}"] * bool(sampling.strata)
        beside = [
            f", weighted by {sampling.weights.label if sampling.are_weights_given and sampling.weights else 'fpc'}"
        ]
        ending = beside * bool(sampling.weights) + [", from a finite population"] * bool(sampling.fpc)
        return cls(
            [_for_rows(own, table, rows, weighted) for own in drawn], units - strata, " ".join(words) + "".join(ending)
        )


def _for_rows(stage: _Drawn, table: Table, rows: Ints, weighted: Ints) -> Stage:
    counts, spread = stage.counts, stage.reach * (1 - stage.shares)
    is_used = np.bincount(stage.strata[weighted], minlength=len(counts)) > 0
    if (is_lonely := (counts == 1) & (spread > 0) & is_used).any():
        raise DataError(
            f"Only one unit was drawn from {'the stratum ' * bool(stage.named_by)}{stage.names(table, is_lonely)}, and "
            "one shows no variance. Merge such a stratum with a similar one; or if its unit was certain to be drawn, "
            "say so with fpc."
        )
    factors = spread * counts / np.maximum(counts - 1, 1)
    if stage.units is None or counts.sum() == len(table):
        return Stage(None, stage.strata[rows], counts, factors)
    strata = np.empty(counts.sum(), dtype=np.intp)
    strata[stage.units] = stage.strata
    return Stage(stage.units[rows], strata, counts, factors)
