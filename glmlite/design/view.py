"""The columns of a design whose coefficients are free to move."""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.design.layout import Layout


@dataclass(slots=True, eq=False)
class View:
    """Some of a design's columns, in order. Sub-models and refits are views: no data is copied.

    Centring borrows from the intercept. A view without the intercept gives that back through `tie`, so
    that the user's intercept stays where it is while the view's coefficients move.
    """

    width: int
    columns: Ints
    tie: tuple[Ints, Floats] | None = None
    """The intercepts that are held, and how far each moves with each of the view's coefficients."""

    @classmethod
    def of(cls, layout: Layout, columns: Ints | None = None, held: Ints | None = None) -> "View":
        """`held` are the columns whose values matter; the default is all that are left out."""
        if columns is None:
            return cls(layout.width, np.arange(layout.width))
        tied = np.isin(layout.anchors, columns, invert=True) if held is None else np.isin(layout.anchors, held)
        tie = (layout.anchors[tied], layout.anchor_shifts[tied][:, columns]) if tied.any() else None
        return cls(layout.width, columns, tie)

    def __len__(self) -> int:
        return len(self.columns)

    def only(self, positions: Ints) -> "View":
        """The view of some of these columns, by their positions here."""
        return View(self.width, self.columns[positions], self.tie and (self.tie[0], self.tie[1][:, positions]))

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
        if self.tie is not None:
            whole[..., self.tie[0]] = values @ self.tie[1].T
        return whole

    def restrict(self, score: Floats) -> Floats:
        """X'v of the whole design as that of the view."""
        own = score if len(self.columns) == self.width else score[self.columns]
        return own if self.tie is None else own + score[self.tie[0]] @ self.tie[1]
