"""A balanced grid of a model's columns.

Crossed columns take every combination of their values. A nested factor takes only the levels that occur with those of
the factors around it. A mean gives the same weight to each value of each column that is not shown, within the columns
before it: to each area, and within an area to each of its sites.

Proportional weights are instead the shares that the combinations of the hidden factors have in the data, the same for
every mean. A factor that is nested in a shown one has its shares within the factors around it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Value, taken
from glmlite.effects.chosen_values import value_label, values_at
from glmlite.effects.columns import ColumnSummary, input_columns, require_formula, summary_of
from glmlite.effects.delta import FEWER_CELLS, Key
from glmlite.effects.nested_factors import Nest, distinct_rows, nests_of, positions_among, ranks_of
from glmlite.engine.machine import require_memory
from glmlite.errors import GlmliteError, LimitError, listing
from glmlite.fitting.fitted import Fitted

# The cells multiply with each column, and every one becomes a row of data.
_MOST_CELLS = 1_000_000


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
    is_proportional: bool = False

    @classmethod
    def of(cls, fitted: Fitted, at: Mapping[str, Any] | None = None) -> "Grid":
        """The grid of all the columns that a prediction reads. `at` replaces the default values of some."""
        require_formula(fitted)
        summaries = {name: summary_of(fitted, name) for name in input_columns(fitted)}
        asked = values_at(at, lambda name: summaries.get(name) or summary_of(fitted, name))
        chosen = {summary.column.name: own for summary, own in asked.items()}
        values = {name: _default_values(summary) for name, summary in summaries.items()} | chosen
        return cls(fitted, summaries, values, list(chosen), nests_of(fitted, summaries))

    def name_of(self, name: str) -> str:
        """The column behind a name as the data or the formula writes it."""
        return name if name in self.summaries else summary_of(self.fitted, name).column.name

    def showing(self, names: Sequence[str], values: Mapping[str, Sequence[Any]] | None = None) -> "Grid":
        """The grid with these columns shown, and perhaps other values for some."""
        return replace(self, shown=names, values={**self.values, **(values or {})})

    @cached_property
    def _places(self) -> dict[str, Ints]:
        """For each column whose values are all among its categories, each category's position among them, or −1."""
        places = {}
        for name, summary in self.summaries.items():
            if summary.categories and ((codes := self._codes(name)) >= 0).all():
                places[name] = np.full(len(summary.categories), -1)
                places[name][codes] = np.arange(len(codes))
        return places

    @cached_property
    def nests(self) -> dict[str, Nest]:
        """The nests, with cells as positions among the values. A number that is set between its two is in none."""
        positions = self._places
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
            np.array(list(map(value_label, self.values[name])), object)[at]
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
        weights = np.where(is_empty, np.nan, 1.0)
        counted = [name for name in names if self.is_proportional and name in self._places and name not in shown]
        if counted:
            # A combination that never occurs has no part in a mean, even if it cannot be estimated.
            shares = self._shares(counted, names, positions)
            positions, weights = positions[shares != 0], (weights * shares)[shares != 0]
        shared = positions[:, [names.index(name) for name in shown]]
        groups = ranks_of(shared)
        coarse = ranks_of(positions[:, [names.index(name) for name in (*shown, *counted)]])
        # Each other column that is not shown divides the weight so far equally among its values.
        for name, column in zip(names, positions.T, strict=True):
            if name not in (*shown, *counted):
                fine = ranks_of(np.column_stack([coarse, column]))
                parents = np.zeros(fine.max() + 1, dtype=np.intp)
                parents[fine] = coarse
                weights, coarse = weights / np.bincount(parents)[coarse], fine
        keys = self.positions[:, [self.shown.index(name) for name in shown]]
        return Cells(names, positions, groups, weights, positions_among(distinct_rows(shared), keys))

    def _shares(self, counted: list[str], names: list[str], positions: Ints) -> Floats:
        """The proportional weight that some hidden factors give to each cell of the columns `names`."""
        seen, counts = self._counts

        def count(columns: Sequence[str]) -> Floats:
            own = seen[:, [list(self._places).index(name) for name in columns]]
            found = positions_among(distinct_rows(own), positions[:, [names.index(name) for name in columns]])
            return np.asarray(np.r_[np.bincount(ranks_of(own), counts), 0.0][found])

        inner = [name for name in counted if set(self.outer(name)) & set(self.shown)]
        shares = count([name for name in counted if name not in inner]) / counts.sum()
        for name in inner:
            shares = np.where(shares == 0, 0.0, shares * count([*self.outer(name), name]) / count(self.outer(name)))
        return np.asarray(shares)

    @cached_property
    def _counts(self) -> tuple[Ints, Floats]:
        """The cells of `_places` that occur in the fit, and their sums of weights, trials and frequencies."""
        places, preparation = self._places, self.fitted.frame.preparation
        summaries = [self.summaries[name] for name in places]

        def of_table(table: Table, rows: Ints) -> list[tuple[Ints, Any]]:
            cells = np.array([np.r_[places[each.column.name], -1][each.codes(table)[rows]] for each in summaries]).T
            weights = preparation.values(table, rows, lambda block: block.total_weights)
            in_grid = (cells >= 0).all(axis=1)
            return [(distinct_rows(cells[in_grid]), np.bincount(ranks_of(cells[in_grid]), weights[in_grid]))]

        cells, counts = map(np.concatenate, zip(*self.fitted.frame.over_tables(of_table), strict=True))
        if not len(cells):
            raise GlmliteError(
                "No row of the fit has the levels that at= chooses, so there are no proportions. Choose others."
            )
        return cells, counts

    def table(self, names: Sequence[str], positions: Ints) -> Table:
        """Some cells as rows of data."""
        columns = {name: taken(self._columns[name], own) for name, own in zip(names, positions.T, strict=True)}
        return Table(pd.DataFrame(index=pd.RangeIndex(len(positions))), columns)

    @cached_property
    def _columns(self) -> dict[str, Value]:
        return {name: own.holding(self.values[name], own.like) for name, own in self.summaries.items()}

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
