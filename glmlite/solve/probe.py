"""Directions in coefficient space, and which rows of a design they move."""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats
from glmlite.design.layout import Layout
from glmlite.design.matrix import Design


@dataclass(frozen=True, eq=False)
class Probe:
    """Directions, in order of precedence, each with the size below which its effect on a row is rounding."""

    directions: Floats
    tolerances: Floats

    @classmethod
    def of(cls, directions: Floats, spread: Floats, layout: Layout) -> "Probe":
        """`spread` is the root mean square of each stored column."""
        directions = np.atleast_2d(directions)
        return cls(directions, np.abs(directions) @ (1e-9 * spread + 1e-13 * np.abs(layout.centre)))

    def then(self, later: "Probe") -> "Probe":
        return Probe(np.vstack([self.directions, later.directions]), np.r_[self.tolerances, later.tolerances])

    def signs(self, design: Design) -> Floats:
        """For each row, the sign of the first direction that moves it, or 0."""
        return self.first_signs(design.times(self.directions))

    def first_signs(self, effects: Floats) -> Floats:
        """As `signs`, from each direction's effects."""
        signs = np.zeros(effects.shape[1:])
        for effect, tolerance in zip(effects[::-1], self.tolerances[::-1], strict=True):
            signs = np.where(np.abs(effect) > tolerance, np.sign(effect), signs)
        return signs
