"""A balanced grid of a model's columns.

Crossed columns take every combination of their values. A nested factor takes only the levels that occur with those of
the factors around it. A mean gives the same weight to each value of each column that is not shown, within the columns
before it: to each area, and within an area to each of its sites.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arguments import as_list
from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.columns import label_of
from glmlite.data.table import Table
from glmlite.data.text import number_label
from glmlite.data.values import Value, taken
from glmlite.effects.columns import ColumnSummary, input_columns, require_formula, summary_of
from glmlite.effects.delta import Key
from glmlite.effects.nested_factors import Nest, distinct_rows, nests_of, positions_among, ranks_of
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, LimitError, listing
from glmlite.fitting.fitted import Fitted

# The cells multiply with each column, and every one becomes a row of data.
_MOST_CELLS = 1_000_000
FEWER_CELLS = "Choose fewer values with at=, or use gl.avg_predictions."


class Cells(NamedTuple):
    """Combinations of some columns' values, in groups that share the shown ones."""

    names: list[str]
    positions: Ints
    """Among each column's values, as cells × columns."""
    groups: Ints
    weights: Floats
    """They add up to 1 in each group, and are NaN where a nested factor has no level."""
    of_keys: Ints
    """The group of each of the grid's keys, or −1."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The values that each column takes. `at` has set the `chosen` columns, and means are given by the `shown`."""

    fitted: Fitted
    summaries: dict[str, ColumnSummary]
    values: dict[str, Sequence[Any]]
    chosen: list[str]
    found_nests: dict[str, Nest]
    shown: Sequence[str] = ()

    @classmethod
    def of(cls, fitted: Fitted, at: Mapping[str, Any] | None = None) -> "Grid":
        """The grid of all the columns that a prediction reads. `at` replaces the default values of some."""
        require_formula(fitted)
        if not isinstance(at, Mapping | None):
            raise GlmliteError("at must be a dict of columns and their values, such as {'age': [20, 30]}.")
        summaries = {name: summary_of(fitted, name) for name in input_columns(fitted)}
        chosen: dict[str, Sequence[Any]] = {}
        for name, given in (at or {}).items():
            own = summaries.get(name) or summary_of(fitted, name)
            if own.column.name in chosen:
                raise GlmliteError(f"at= names {own.column.name!r} twice. Give all its values in one list.")
            chosen[own.column.name] = _chosen_values(own, given)
        values = {name: _default_values(summary) for name, summary in summaries.items()} | chosen
        grid = cls(fitted, summaries, values, list(chosen), nests_of(fitted, summaries))
        for name in chosen:
            if summaries[name].levels and (unknown := grid._codes(name) < 0).any():
                raise DataError(
                    f"at= gives {name} {listing(np.array(values[name])[unknown])}, which the fit never saw. "
                    f"Its levels are {listing(summaries[name].categories)}."
                )
        return grid

    def name_of(self, name: str) -> str:
        """The column behind a name as the data or the formula writes it."""
        return name if name in self.summaries else summary_of(self.fitted, name).column.name

    def showing(self, names: Sequence[str], values: Mapping[str, Sequence[Any]] | None = None) -> "Grid":
        """The grid with these columns shown, and perhaps other values for some."""
        return replace(self, shown=names, values={**self.values, **(values or {})})

    @cached_property
    def nests(self) -> dict[str, Nest]:
        """The nests, with cells as positions among the values. A number that is set between its two is in none."""
        positions = {}
        for name in {name for inner, nest in self.found_nests.items() for name in (inner, *nest.outer)}:
            if ((codes := self._codes(name)) >= 0).all():
                positions[name] = np.full(len(self.summaries[name].categories), -1)
                positions[name][codes] = np.arange(len(codes))
        nests = {}
        for inner, nest in self.found_nests.items():
            if inner in positions and (outer := tuple(name for name in nest.outer if name in positions)):
                codes_of = dict(zip((*nest.outer, inner), nest.cells.T, strict=True))
                cells = np.column_stack([positions[name][codes_of[name]] for name in (*outer, inner)])
                nests[inner] = Nest(outer, distinct_rows(cells[(cells >= 0).all(axis=1)]))
        return nests

    def outer(self, *names: str) -> list[str]:
        """The factors in which any of some columns is nested."""
        return list(dict.fromkeys(each for name in names if name in self.nests for each in self.nests[name].outer))

    @cached_property
    def positions(self) -> Ints:
        """The shown combinations, as keys × shown columns, with the last column varying fastest."""
        names, positions, _ = self._combinations(self.shown)
        return distinct_rows(positions[:, [names.index(name) for name in self.shown]])

    @property
    def keys(self) -> list[Key]:
        """The labels of the shown combinations."""
        labels = [
            np.array([each if isinstance(each, str) else number_label(each) for each in self.values[name]], object)[at]
            for name, at in zip(self.shown, self.positions.T, strict=True)
        ]
        return list(zip(*labels, strict=True))

    def cells(self, used: Collection[str]) -> Cells:
        """The cells over which to average something that depends on these columns alone."""
        if set(used) - set(self.values):
            raise GlmliteError("Marginal means need every variable to be a column of the data. Add them, and refit.")
        # Choosing or showing some sites also restricts the areas to theirs.
        narrowed = [name for name in self.nests if self._is_narrowed(name) and set(self.outer(name)) - set(self.shown)]
        restricts_outer = {*used, *self.outer(*used)} & set(self.outer(*narrowed))
        names, positions, is_empty = self._combinations([*used, *(narrowed if restricts_outer else ())])
        shown = [name for name in self.shown if name in names]
        shared = positions[:, [names.index(name) for name in shown]]
        groups = coarse = ranks_of(shared)
        weights = np.where(is_empty, np.nan, 1.0)
        # Each column that is not shown divides the weight so far equally among its values.
        for name, column in zip(names, positions.T, strict=True):
            if name not in shown:
                fine = ranks_of(np.column_stack([coarse, column]))
                parents = np.zeros(fine.max() + 1, dtype=np.intp)
                parents[fine] = coarse
                weights, coarse = weights / np.bincount(parents)[coarse], fine
        keys = self.positions[:, [self.shown.index(name) for name in shown]]
        return Cells(names, positions, groups, weights, positions_among(distinct_rows(shared), keys))

    def table(self, names: Sequence[str], positions: Ints) -> Table:
        """Some cells as rows of data."""
        columns = {name: taken(self._columns[name], own) for name, own in zip(names, positions.T, strict=True)}
        return Table(pd.DataFrame(index=pd.RangeIndex(len(positions))), columns)

    @cached_property
    def _columns(self) -> dict[str, Value]:
        head = self.fitted.frame.source.head
        return {name: self.summaries[name].holding(values, head.column(name)) for name, values in self.values.items()}

    def _codes(self, name: str) -> Ints:
        return self.summaries[name].codes(self.table([name], np.arange(len(self.values[name]))[:, None]))

    def _is_narrowed(self, name: str) -> bool:
        """Whether a mean is over fewer than all of a factor's levels."""
        return name in self.shown or len(self.values[name]) < len(self.summaries[name].categories)

    def _combinations(self, wanted: Collection[str]) -> tuple[list[str], Ints, Bools]:
        """Some columns after those that they are nested in, their cells, and which of these stand for an empty nest."""
        names = sorted(dict.fromkeys([*wanted, *self.outer(*wanted)]), key=lambda name: len(self.outer(name)))
        positions, is_empty = np.empty((1, 0), dtype=np.intp), np.zeros(1, dtype=bool)
        for name in names:
            own = self.nests[name].cells if name in self.nests else np.arange(len(self.values[name]))[:, None]
            sizes = np.bincount(ranks_of(own[:, :-1]))
            around = positions[:, [names.index(each) for each in self.outer(name)]]
            nests = positions_among(distinct_rows(own[:, :-1]), around)
            # An empty nest keeps one cell, so that means which need it are seen to be unknown.
            repeats = np.r_[sizes, int(not self._is_narrowed(name))][nests]
            _require_room(names, int(repeats.sum()))
            rows = np.repeat(np.arange(len(positions)), repeats)
            within = np.arange(len(rows)) - (repeats.cumsum() - repeats)[rows]
            levels = np.r_[own[:, -1], 0][np.r_[0, sizes.cumsum()][nests][rows] + within]
            positions, is_empty = np.column_stack([positions[rows], levels]), (is_empty | (nests < 0))[rows]
        return names, positions, is_empty


def _require_room(names: list[str], count: int) -> None:
    columns = listing(names, 12, quote=False)
    if not count:
        raise GlmliteError(f"The chosen levels of {columns} never occur together. Choose others with at=.")
    if count > _MOST_CELLS:
        raise LimitError(
            f"The grid of {columns} has at least {count:,} cells, and the limit is {_MOST_CELLS:,}. {FEWER_CELLS}"
        )
    require_memory(count * (3 * len(names) + 8), f"The grid of {columns}", FEWER_CELLS)


def _default_values(summary: ColumnSummary) -> Sequence[Any]:
    """Each value of a factor or of a two-valued number, and the mean of another number."""
    return summary.categories or [summary.mean]


def _chosen_values(summary: ColumnSummary, given: Any) -> list[Any]:
    """What `at` asks for in one column."""
    listed = as_list(given)
    column = summary.column
    try:
        if not listed or pd.isna(listed).any():
            raise ValueError
        if summary.levels:
            return list(dict.fromkeys(map(label_of, listed)))
        if column.in_days is None:
            return list(map(float, listed))
        if not column.since_1970:
            unit = pd.Timedelta(seconds=summary.seconds_per_unit)
            return [each if _is_number(each) else pd.Timedelta(each) / unit for each in listed]
        return [
            each if _is_number(each) else pd.Timestamp(each).isoformat().removesuffix("T00:00:00") for each in listed
        ]
    except (TypeError, ValueError):
        quantities = "numbers" if column.in_days is None else "dates" if column.since_1970 else "durations"
        kind = "levels" if summary.levels else quantities
        raise GlmliteError(f"at= needs one or more {kind} for {column.name!r}, not {given!r}.") from None


def _is_number(value: object) -> bool:
    """To numpy a duration is an integer too."""
    return pd.api.types.is_number(value) and not isinstance(value, np.timedelta64)
