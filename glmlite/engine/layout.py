"""Which columns of a design are stored as numbers and which as factor codes, and views of some of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats, Ints

# Below this many columns, eliminating a diagonal block saves less than it costs.
_WORTH_ELIMINATING = 30


@dataclass(frozen=True, eq=False)
class Group:
    """Columns that depend on a row only through the code of its cell, times an optional number."""

    columns: Ints
    coding: Any
    """A sparse matrix, cells × columns, with each cell's entries."""

    @property
    def cells(self) -> int:
        return int(self.coding.shape[0])

    @cached_property
    def coding_transposed(self) -> Any:
        return self.coding.T.tocsr()

    @property
    def is_indicator(self) -> bool:
        """Whether no row has an entry in two of the columns, which makes their block of X'WX diagonal."""
        return bool(np.diff(self.coding.indptr).max() <= 1)


@dataclass(frozen=True, eq=False)
class Layout:
    """The storage of a design, shared by all its blocks.

    With an intercept, which is column 0, dense columns are stored less their `centre`. Coefficients of
    the stored columns are called centred; they differ from the user's only in the intercept.
    """

    dense: Ints
    groups: tuple[Group, ...]
    centre: Floats
    intercept: bool
    shifts: tuple[Ints, Floats] | None = None
    """For a model with several intercepts: these, and for each what centring adds to it for each coefficient."""

    @classmethod
    def all_dense(cls, centre: Floats, intercept: bool) -> "Layout":
        return cls(np.arange(len(centre)), (), centre, intercept)

    @classmethod
    def of_coefficients(cls, centre: Floats, intercepts: Ints, shifts: Floats) -> "Layout":
        """The layout of a model whose intercepts are the `intercepts`."""
        return cls(np.arange(len(centre)), (), centre, False, (intercepts, shifts))

    @property
    def intercepts(self) -> Ints:
        """The coefficients that absorb the centring."""
        return self.shifts[0] if self.shifts else np.arange(int(self.intercept))

    @property
    def intercept_shifts(self) -> Floats:
        """Anchors × coefficients."""
        return self.shifts[1] if self.shifts else self.centre[None][: int(self.intercept)]

    @property
    def width(self) -> int:
        return len(self.centre)

    @cached_property
    def diagonal_group(self) -> int | None:
        """The largest group whose block of X'WX is diagonal, if it is worth keeping apart."""
        sizes = [len(group.columns) * group.is_indicator for group in self.groups]
        return int(np.argmax(sizes)) if max(sizes, default=0) >= _WORTH_ELIMINATING else None

    @cached_property
    def gram_cells(self) -> int:
        """How many numbers one block's sums for X'WX hold."""
        sizes = [len(self.dense), *(group.cells for group in self.groups)]
        return (sum(sizes) ** 2 - sum(size * size for size in sizes)) // 2 + sizes[0] ** 2

    def centred(self, coefficients: Floats) -> Floats:
        """The user's coefficients, along the last axis, as those of the stored columns."""
        return self._shift(coefficients, 1.0)

    def uncentred(self, coefficients: Floats) -> Floats:
        """The inverse of `centred`."""
        return self._shift(coefficients, -1.0)

    def _shift(self, coefficients: Floats, sign: float) -> Floats:
        shifted = np.array(coefficients, dtype=float)
        shifted[..., self.intercepts] += sign * (coefficients @ self.intercept_shifts.T)
        return shifted


@dataclass(slots=True, eq=False)
class View:
    """Some of a design's columns, in order. Sub-models and refits are views: no data is copied.

    Centring borrows from the intercept. A view without the intercept gives that back through `held_intercepts`, so
    that the user's intercept stays where it is while the view's coefficients move.
    """

    width: int
    columns: Ints
    held_intercepts: tuple[Ints, Floats] | None = None
    """The intercepts that are held, and how far each moves with each of the view's coefficients."""

    @classmethod
    def of(cls, layout: Layout, columns: Ints | None = None, held: Ints | None = None) -> "View":
        """`held` are the columns whose values matter; the default is all that are left out."""
        if columns is None:
            return cls(layout.width, np.arange(layout.width))
        tied = np.isin(layout.intercepts, columns, invert=True) if held is None else np.isin(layout.intercepts, held)
        held_intercepts = (layout.intercepts[tied], layout.intercept_shifts[tied][:, columns]) if tied.any() else None
        return cls(layout.width, columns, held_intercepts)

    def __len__(self) -> int:
        return len(self.columns)

    def only(self, positions: Ints) -> "View":
        """The view of some of these columns, by their positions here."""
        return View(
            self.width,
            self.columns[positions],
            self.held_intercepts and (self.held_intercepts[0], self.held_intercepts[1][:, positions]),
        )

    def left_out(self) -> Bools:
        """Which of the design's columns are not in the view."""
        is_out = np.ones(self.width, dtype=bool)
        is_out[self.columns] = False
        return is_out

    def expand(self, values: Floats) -> Floats:
        """Coefficients of the view, along the last axis, as coefficients of the whole design."""
        if len(self.columns) == self.width:
            return values
        whole = np.zeros((*values.shape[:-1], self.width))
        whole[..., self.columns] = values
        if self.held_intercepts is not None:
            whole[..., self.held_intercepts[0]] = values @ self.held_intercepts[1].T
        return whole

    def restrict(self, score: Floats) -> Floats:
        """X'v of the whole design as that of the view."""
        own = score if len(self.columns) == self.width else score[self.columns]
        return own if self.held_intercepts is None else own + score[self.held_intercepts[0]] @ self.held_intercepts[1]
