"""A balanced grid of a model's columns, and the model's means over it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, LimitError
from glmlite.formula.building import Builder
from glmlite.formula.columns import label_of
from glmlite.formula.expression import columns_of
from glmlite.formula.labels import number_label
from glmlite.formula.specification import Specification, Term
from glmlite.formula.table import Table
from glmlite.formula.values import Dates, Factor, Value
from glmlite.inference.columns import Profile, input_columns, profile_of, require_formula
from glmlite.inference.counterfactual import require_defined
from glmlite.inference.estimate_tables import Key
from glmlite.inference.means import Mean
from glmlite.models.arguments import as_list
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import Result

_MOST_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """The values that each column takes. Means are wanted for each combination of the `shown` ones."""

    model: Result
    profiles: dict[str, Profile]
    values: dict[str, Sequence[Any]]
    shown: list[str]

    @classmethod
    def of(cls, model: Result, shown: Sequence[str], at: Mapping[str, Any] | None = None) -> "Grid":
        """The grid of all the columns that a prediction reads. `at` replaces the default values of some."""
        require_formula(model)
        if not isinstance(at, Mapping | None):
            raise GlmliteError("at must be a dict of columns and their values, such as {'age': [20, 30]}.")
        profiles = {name: profile_of(model, name) for name in input_columns(model)}
        values = {name: _default_values(profile) for name, profile in profiles.items()}
        for name, given in (at or {}).items():
            own = profile_of(model, name)
            values[own.column.name] = _chosen_values(own, given)
        names = [name if name in profiles else profile_of(model, name).column.name for name in shown]
        if len(set(names)) < len(names):
            raise GlmliteError("A column can be named only once among the factor and by=.")
        return cls(model, profiles, values, names)

    @property
    def keys(self) -> list[Key]:
        """The shown combinations, with the last column varying fastest."""
        labels = (
            [value if isinstance(value, str) else number_label(value) for value in self.values[name]]
            for name in self.shown
        )
        return list(product(*labels))

    def table(self, names: Sequence[str]) -> Table:
        """Every combination of these columns' values, with the last varying fastest."""
        sizes = [len(self.values[name]) for name in names]
        if (count := prod(sizes)) > _MOST_CELLS:
            raise LimitError(
                f"The grid of {', '.join(names)} has {count:,} cells, and the limit is {_MOST_CELLS:,}. "
                "Use gl.avg_predictions."
            )
        head = self.model.observations.source.head
        table = Table(pd.DataFrame(index=pd.RangeIndex(count)))
        for name, positions in zip(names, np.unravel_index(np.arange(count), sizes or [1]), strict=False):
            column = _blank_like(head.column(name), count)
            for position, value in enumerate(self.values[name]):
                column = self.profiles[name].set_to(value)(column, positions == position)
            table.extras[name] = column
        return table

    def design_rows(self, model: GLMResult) -> Floats:
        """The mean centred design row of each key. Each term is averaged over its own columns alone."""
        specification = model.description.specification
        shape = [len(self.values[name]) for name in self.shown]
        rows = np.ones((*shape, specification.width))
        for term, start in zip(specification.terms, specification.starts, strict=False):
            rows[..., start : start + term.width] = self._term_means(term)
        return rows.reshape(-1, specification.width) - model.solution.layout.centre

    def _term_means(self, term: Term) -> Floats:
        """A term's mean entries, with an axis for each shown column, of length 1 if the term does not use it."""
        used = columns_of(*(variable.expression for variable in term.variables))
        if set(used) - set(self.values):
            raise GlmliteError("Marginal means need every variable to be a column of the data. Add them, and refit.")
        hidden = [name for name in used if name not in self.shown]
        table = self.table([*(name for name in self.shown if name in used), *hidden])
        readings = {variable: variable.read(table) for variable in term.variables}
        builder = Builder.plan(Specification((term,), False, ()), len(table))
        entries = builder.build(readings, slice(None), len(table)).to_array()
        shape = [len(self.values[name]) if name in used else 1 for name in self.shown]
        means: Floats = entries.reshape(*shape, -1, term.width).mean(axis=-2)
        return means

    def probabilities(self) -> list[Mean]:
        """Each key's mean prediction over the other columns, for a model of several outcomes."""
        table = self.table([*self.shown, *(name for name in self.values if name not in self.shown)])
        predictor = self.model.predictor("response")
        every = np.arange(len(table))
        require_defined(predictor, table, every)
        sums = [predictor.sums(table, rows, None) for rows in np.split(every, len(self.keys))]
        return [Mean.of(self.model, each) for each in sums]


def _default_values(profile: Profile) -> Sequence[Any]:
    """Each value of a factor or of a two-valued number, and the mean of another number."""
    return profile.levels or ([profile.low, profile.high] if profile.has_two_values else [profile.mean])


def _chosen_values(profile: Profile, given: Any) -> list[Any]:
    """What `at` asks for in one column."""
    listed = as_list(given)
    column = profile.column
    try:
        if not listed or pd.isna(listed).any():
            raise ValueError
        if profile.levels:
            return list(map(label_of, listed))
        if column.in_days is None:
            return list(map(float, listed))
        if not column.since_1970:
            unit = pd.Timedelta(seconds=profile.seconds_per_unit)
            return [each if _is_number(each) else pd.Timedelta(each) / unit for each in listed]
        return [
            each if _is_number(each) else pd.Timestamp(each).isoformat().removesuffix("T00:00:00") for each in listed
        ]
    except (TypeError, ValueError):
        quantities = "numbers" if column.in_days is None else "dates" if column.since_1970 else "durations"
        kind = "levels" if profile.levels else quantities
        raise GlmliteError(f"at= needs one or more {kind} for {column.name!r}, not {given!r}.") from None


def _is_number(value: object) -> bool:
    """To numpy a duration is an integer too."""
    return pd.api.types.is_number(value) and not isinstance(value, np.timedelta64)


def _blank_like(like: Value, count: int) -> Value:
    """A column of the same type, with every row missing."""
    if isinstance(like, Factor):
        return replace(like, codes=np.full(count, -1))
    missing = np.full(count, np.nan)
    return replace(like, seconds=missing, wall_seconds=missing) if isinstance(like, Dates) else missing
