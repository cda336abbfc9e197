"""The groups of a fit's rows that a `by` argument names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from glmlite.arrays import Ints
from glmlite.errors import DataError, LimitError, listing
from glmlite.formula.binding import Binding
from glmlite.formula.sample import Sample
from glmlite.formula.table import Table
from glmlite.inference.cells import occurring_cells, positions_among
from glmlite.inference.columns import Profile, column_name, levels_of
from glmlite.inference.estimate_tables import Key
from glmlite.models.arguments import listed_names
from glmlite.models.result import Result

_MOST_GROUPS = 10_000


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' levels that occur. Without columns, all the rows are one group."""

    profiles: tuple[Profile, ...] = ()
    cells: Ints = field(default_factory=lambda: np.empty((1, 0), dtype=np.intp))
    """Each group's position among each column's levels."""

    @classmethod
    def of(cls, model: Result, by: str | Sequence[str] | None) -> "Groups":
        head = model.observations.source.head
        names = dict.fromkeys(name if name in head else column_name(model, name) for name in listed_names(by, "by"))
        if not names:
            return cls()
        binding = Binding(Sample(model.observations.source), {})
        columns = (binding.column(name, name) for name in names)
        profiles = tuple(Profile(column, levels_of(model, column).occurring()) for column in columns)
        if not len(cells := occurring_cells(model, profiles)):
            raise DataError(f"by={listing(names)} is missing in every row of the fit. Group by another column.")
        if len(cells) > _MOST_GROUPS:
            raise LimitError(
                f"by= makes {len(cells):,} groups, and the limit is {_MOST_GROUPS:,}. "
                "Group by a factor, or bin the numbers first."
            )
        return cls(profiles, cells)

    @property
    def names(self) -> list[str]:
        return [profile.column.name for profile in self.profiles]

    @property
    def keys(self) -> list[Key]:
        levels = [profile.categories for profile in self.profiles]
        return [tuple(own[code] for own, code in zip(levels, cell, strict=True)) for cell in self.cells]

    def split(self, table: Table, rows: Ints) -> list[Ints]:
        """The rows of each group, in the order of `keys`. A row with a missing value is in none."""
        if not self.profiles:
            return [rows]
        codes = np.array([profile.codes(table)[rows] for profile in self.profiles])
        groups = positions_among(self.cells, codes.T)
        order = np.argsort(groups, kind="stable")
        return np.split(rows[order], groups[order].searchsorted(np.arange(len(self.cells))))[1:]
