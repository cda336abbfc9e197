"""Linear programs with a constraint for every row of the data, by the cutting-plane method.

To maximise g'x within bounds, subject to aᵢ'x + bᵢ ≥ 0 for every row i: solve with the constraints known so far, find
in one pass those that the answer violates most, add them, and repeat until there are none. The solver sees few rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints

# Enough for a few passes to do, and few enough for the solver to stay quick.
_CUTS_PER_PASS = 300
# Only a program that cycles takes so many.
_MOST_PASSES = 1000
# The tightest tolerance that HiGHS accepts. A cut must be violated by clearly more, or adding it would change nothing.
_FEASIBLE = 1e-10
_VIOLATED = 5 * _FEASIBLE
# Answers that agree to this share differ only by rounding.
_UNMOVED = 1e-12


@dataclass(frozen=True, eq=False)
class Cuts:
    """The most violated constraints `normals` · x + `constants` ≥ 0, with their values at the last x."""

    normals: Floats
    constants: Floats
    values: Floats

    def __add__(self, other: "Cuts") -> "Cuts":
        values = np.r_[self.values, other.values]
        worst = most_violated(values)
        normals = np.vstack([self.normals, other.normals])
        constants = np.r_[self.constants, other.constants]
        return Cuts(normals[worst], constants[worst], values[worst])


def most_violated(values: Floats) -> Ints:
    """The positions of the lowest negative values, one for each distinct value, since rows often repeat."""
    violated = np.flatnonzero(values < -_VIOLATED)
    return violated[np.unique(values[violated], return_index=True)[1][:_CUTS_PER_PASS]]


class LinearProgram:
    """Constraints found by `violated`, one pass over the data at a time, and kept for later objectives."""

    def __init__(self, bounds: list[tuple[float, float]], violated: Callable[[Floats], Cuts]) -> None:
        self._bounds = bounds
        self._violated = violated
        self._normals = np.zeros((1, len(bounds)))
        self._constants = np.zeros(1)

    def maximise(self, gains: Floats) -> Floats | None:
        """The best point that meets every constraint, or None if the solver finds none."""
        last = None
        for _ in range(_MOST_PASSES):
            answer = scipy.optimize.linprog(
                -gains,
                -self._normals,
                self._constants,
                bounds=self._bounds,
                method="highs-ds",
                options={"primal_feasibility_tolerance": _FEASIBLE},
            )
            if answer.x is None:
                break
            cuts = self._violated(answer.x)
            # A point that its own cuts did not move violates them only by rounding.
            if not len(cuts.values) or (last is not None and np.allclose(answer.x, last, _UNMOVED, 0)):
                return np.asarray(answer.x)
            last = answer.x
            self._normals = np.vstack([self._normals, cuts.normals])
            self._constants = np.r_[self._constants, cuts.constants]
        return None
