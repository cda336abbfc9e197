"""A survey's design, as a user states it and as it is bound to the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlite.arrays import Ints
from glmlite.data.table import Table
from glmlite.data.values import is_missing, numbers
from glmlite.errors import DataError, GlmliteError, plural, type_name
from glmlite.fitting.frames.clusters import Clusters, clusters_in
from glmlite.fitting.stages import stages_of
from glmlite.formula.binding import Binding
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, computed
from glmlite.formula.roles import Sampling, bound_role
from glmlite.refusals import knows_habits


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
        tuple(_complete(bound_role(binding, own, "survey", label), role, table) for label, own in part)
        for role, part in parts_of(survey).items()
    )
    if max(len(strata), len(fpc)) > max(len(units), 1):
        raise GlmliteError(
            "The survey has more strata or fpc than stages of clusters. Give one for each stage; for the combinations "
            "of two columns, write strata='a:b'."
        )
    sampling = Sampling(given[0] if given else None, 1.0, units, strata, fpc, bool(given))
    if fpc and not given:
        shares = np.prod([stage.shares[stage.strata] for stage in stages_of(sampling, table)][: len(fpc)], axis=0)
        sampling = replace(sampling, weights=binding.array(1 / shares, "survey", "weights"))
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
