"""The values that `at=` and `values=` give to some of a model's columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import as_list
from glmlite.data.columns import label_of
from glmlite.data.table import Source, Table
from glmlite.data.values import LOGICAL_LEVELS, Value, taken
from glmlite.effects.columns import ColumnSummary, changed_table, require_formula, summary_of
from glmlite.effects.delta import Key
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.fitting.fitted import Fitted


@dataclass(frozen=True, eq=False)
class Settings:
    """Every combination of some columns' values, with the last column varying fastest. No columns make one."""

    labels: dict[str, list[str]]
    columns: dict[str, Value]

    @classmethod
    def of(cls, fitted: Fitted, at: Mapping[str, Any] | None, source: Source | None) -> "Settings":
        """`source` is as for `summary_of`."""
        chosen = {
            summary: list(dict.fromkeys(values))
            for summary, values in values_at(at, lambda name: _summary(fitted, name, source)).items()
        }
        return cls(
            {summary.column.name: list(map(value_label, values)) for summary, values in chosen.items()},
            {summary.column.name: summary.holding(values, summary.like) for summary, values in chosen.items()},
        )

    @property
    def names(self) -> list[str]:
        return list(self.labels)

    @property
    def keys(self) -> list[Key]:
        return list(product(*self.labels.values()))

    def tables(self, table: Table) -> Iterator[Table]:
        """A table under each combination in turn, which is set in all its rows."""
        for positions in product(*(range(len(own)) for own in self.labels.values())):
            changed = table
            for (name, column), position in zip(self.columns.items(), positions, strict=True):
                changed = changed_table(changed, name, taken(column, np.full(len(table), position)))
            yield changed


def _summary(fitted: Fitted, name: str, source: Source | None) -> ColumnSummary:
    require_formula(fitted)
    return summary_of(fitted, name, source, to_be_set=True)


def value_label(value: str | float) -> str:
    """A level, a date or a number, as a table shows it."""
    return value if isinstance(value, str) else label_of(value)


def held_line(labels: Mapping[str, Sequence[str]], *others: str) -> list[str]:
    """A heading's line for the values at which columns were held, or none."""
    held = [*(f"{name} = {listing(own, quote=False)}" for name, own in labels.items()), *others]
    return [f"Held at: {'; '.join(held)}"] if held else []


def values_at(
    at: Mapping[str, Any] | None, summarise: Callable[[str], ColumnSummary]
) -> dict[ColumnSummary, list[Any]]:
    """What `at` asks for in each of its columns."""
    if not isinstance(at, Mapping | None):
        raise GlmliteError("at must be a dict of columns and their values, such as {'age': [20, 30]}.")
    chosen: dict[ColumnSummary, list[Any]] = {}
    for name, given in (at or {}).items():
        summary = summarise(name)
        if any(other.column.name == summary.column.name for other in chosen):
            raise GlmliteError(f"at= names {summary.column.name!r} twice. Give all its values in one list.")
        chosen[summary] = chosen_values(summary, given, "at")
    return chosen


def chosen_values(summary: ColumnSummary, given: Any, argument: str) -> list[Any]:
    """One value for a column or several, as its levels, as numbers, or as dates in ISO's form."""
    listed, column = as_list(given), summary.column
    try:
        if not listed or isinstance(given, Mapping) or any(map(pd.api.types.is_list_like, listed)):
            raise TypeError
        if pd.isna(listed).any():
            raise ValueError
        values = listed if summary.levels else [_quantity(summary, each) for each in listed]
    except (TypeError, ValueError):
        quantities = "finite numbers" if column.in_days is None else "dates" if column.since_1970 else "durations"
        kind = "levels" if summary.levels else quantities
        raise GlmliteError(f"{argument}= needs one or more {kind} for {column.name!r}, not {given!r}.") from None
    if not summary.levels:
        return values
    levels = [_level(summary, each) for each in values]
    if unknown := [label_of(each) for each, level in zip(values, levels, strict=True) if level is None]:
        raise DataError(
            f"{argument}= gives {column.name} {listing(unknown)}, which the fit never saw. "
            f"Its levels are {listing(summary.levels)}."
        )
    return list(dict.fromkeys(levels))


def chosen_step(summary: ColumnSummary, given: Any) -> float:
    """An amount to add to a column, in the units in which the model counts it."""
    name = summary.column.name
    if summary.levels:
        raise GlmliteError(
            f"values={given!r} is a step, and {name} is a factor. Give two of its levels, as in "
            f"values={summary.levels[:2]!r}."
        )
    try:
        step = float(given) if _is_number(given) or summary.column.in_days is None else _in_units(summary, given)
    except (TypeError, ValueError):
        step = np.nan
    if not 0 < abs(step) < np.inf:
        raise GlmliteError(f"values= needs a step in {name!r} other than zero, or a pair (from, to), not {given!r}.")
    return step


def _level(summary: ColumnSummary, value: Any) -> str | None:
    """The level that a value is, however it is written."""
    if summary.levels == LOGICAL_LEVELS and value in (0, 1):
        value = bool(value)
    if (label := label_of(value)) in summary.categories:
        return label
    try:
        held = summary.holding([label], summary.like)
    except ValueError:
        return None
    code = summary.codes(Table(pd.DataFrame(index=[0]), {summary.column.name: held}))[0]
    return None if code < 0 else str(summary.categories[code])


def _quantity(summary: ColumnSummary, value: Any) -> float | str:
    column = summary.column
    if column.in_days is None or _is_number(value):
        if not np.isfinite(number := float(value)):
            raise ValueError
        return number
    return pd.Timestamp(value).isoformat().removesuffix("T00:00:00") if column.since_1970 else _in_units(summary, value)


def _in_units(summary: ColumnSummary, duration: Any) -> float:
    return float(pd.Timedelta(duration) / pd.Timedelta(seconds=summary.seconds_per_unit))


def _is_number(value: object) -> bool:
    """To numpy a duration is an integer too."""
    return pd.api.types.is_number(value) and not isinstance(value, np.timedelta64)
