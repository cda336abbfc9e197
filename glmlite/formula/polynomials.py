"""Orthonormal polynomials by their three-term recurrence, which needs only sums over the data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats


def learn_recurrence(reduce: Callable[[Callable[[Floats, Floats], Any]], Any], degree: int) -> Floats | None:
    """A row (centre, norm) for each degree; None if the values cannot carry so many.

    `reduce` merges a function of values and their counts over the data. Row 0 holds the mean, from which the
    later centres are measured.
    """
    count, total = reduce(lambda x, counts: (counts.sum(), counts @ x))
    recurrence = np.array([[total / count, np.sqrt(count)]])
    centre = reduce(lambda x, counts: counts @ (x - recurrence[0, 0])) / count
    for _ in range(degree):
        recurrence = np.vstack([recurrence, [centre, 1.0]])
        squares, moment = reduce(partial(_sums, recurrence))
        recurrence[-1, 1] = np.sqrt(squares)
        if not recurrence[-1, 1] > max(1e-7 * recurrence[1, 1], 1e-15 * abs(recurrence[0, 0])):
            return None
        centre = moment / squares
    return recurrence


def _sums(recurrence: Floats, x: Floats, counts: Floats) -> tuple[float, float]:
    weighted = counts * np.square(orthonormal(x, recurrence)[-1])
    return weighted.sum(), weighted @ (x - recurrence[0, 0])


def orthonormal(x: Floats, recurrence: Floats) -> Floats:
    """The polynomials at x, one in each row, starting with the constant."""
    shifted = x - recurrence[0, 0]
    norms = recurrence[:, 1]
    basis = np.empty((len(recurrence), len(x)))
    basis[0] = 1 / norms[0]
    for degree in range(1, len(recurrence)):
        raised = (shifted - recurrence[degree, 0]) * basis[degree - 1]
        basis[degree] = (raised - norms[degree - 1] * basis[degree - 2] if degree > 1 else raised) / norms[degree]
    return basis


def orthonormal_slopes(x: Floats, recurrence: Floats, basis: Floats) -> Floats:
    """The derivatives of the polynomials, whose values at x are `basis`."""
    shifted = x - recurrence[0, 0]
    norms = recurrence[:, 1]
    slopes = np.zeros(basis.shape)
    for degree in range(1, len(recurrence)):
        raised = basis[degree - 1] + (shifted - recurrence[degree, 0]) * slopes[degree - 1]
        slopes[degree] = (raised - norms[degree - 1] * slopes[degree - 2] if degree > 1 else raised) / norms[degree]
    return slopes
