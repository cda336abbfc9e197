"""Which columns of a design are stored as numbers and which as factor codes, and views of some of them.

A model with an intercept stores each dense column less its centre c, which keeps X'WX well conditioned. Since

    β₀ + x'β = (β₀ + c'β) + (x − c)'β,

the centred coefficients differ from the user's only in the intercept. With k intercepts and p coefficients in all,
the centred intercepts are β₀ + Sβ, where S is the (k, p) array `intercept_shifts`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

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
    """The storage of a design, shared by all its blocks. An intercept is column 0."""

    dense: Ints
    groups: tuple[Group, ...]
    centre: Floats
    intercept: bool
    shifts: tuple[Ints, Floats] | None = None
    """For a model with several intercepts: their positions, and `intercept_shifts`."""

    @classmethod
    def all_dense(cls, centre: Floats, intercept: bool) -> "Layout":
        return cls(np.arange(len(centre)), (), centre, intercept)

    @classmethod
    def of_coefficients(cls, centre: Floats, intercepts: Ints, shifts: Floats) -> "Layout":
        """A layout of coefficients alone, for a model with intercepts at these positions."""
        return cls(np.arange(len(centre)), (), centre, False, (intercepts, shifts))

    @property
    def intercepts(self) -> Ints:
        """The coefficients that absorb the centring."""
        return self.shifts[0] if self.shifts else np.arange(int(self.intercept))

    @property
    def intercept_shifts(self) -> Floats:
        """What centring adds to each intercept for a unit of each coefficient, intercepts × coefficients."""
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
    def apart(self) -> Ints:
        """The columns of that group."""
        return self.dense[:0] if self.diagonal_group is None else self.groups[self.diagonal_group].columns

    @cached_property
    def rest(self) -> Ints:
        """All the others."""
        return np.delete(np.arange(self.width), self.apart)

    @cached_property
    def cells_to_columns(self) -> Any:
        """C' for all the groups, columns × cells, with nothing for the dense columns."""
        own = scipy.sparse.block_diag([group.coding_transposed for group in self.groups], format="coo")
        columns = np.concatenate([group.columns for group in self.groups])
        return scipy.sparse.csr_array((own.data, (columns[own.row], own.col)), (self.width, own.shape[1]))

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
        # A slice is quicker than a list of one.
        intercepts = self.shifts[0] if self.shifts else slice(int(self.intercept))
        shifted[..., intercepts] += sign * (coefficients @ self.intercept_shifts.T)
        return shifted


@dataclass(slots=True, eq=False)
class View:
    """Some of a design's columns, in order. Sub-models and refits are views: no data is copied.

    To hold the user's intercept β₀ fixed, the centred one β₀ + c'β must move with the other coefficients. A view that
    leaves the intercept out does this through `held_intercepts`.
    """

    width: int
    columns: Ints
    held_intercepts: tuple[Ints, Floats] | None = None
    """The positions of the intercepts that are held, and their shifts, held intercepts × the view's columns."""

    @classmethod
    def of(cls, layout: Layout, columns: Ints | None = None, held: Ints | None = None) -> "View":
        """`held` are the columns whose uncentred coefficients must stay fixed; by default, all that are left out."""
        if columns is None:
            return cls(layout.width, np.arange(layout.width))
        intercepts = layout.intercepts
        is_held = np.isin(intercepts, columns, invert=True) if held is None else np.isin(intercepts, held)
        if not is_held.any():
            return cls(layout.width, columns)
        return cls(layout.width, columns, (intercepts[is_held], layout.intercept_shifts[is_held][:, columns]))

    def __len__(self) -> int:
        return len(self.columns)

    def only(self, positions: Ints) -> "View":
        """The view of some of these columns, by their positions here."""
        held = self.held_intercepts
        return View(self.width, self.columns[positions], held and (held[0], held[1][:, positions]))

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
