"""Orthonormal polynomials by the Stieltjes procedure, which needs only sums over the data.

With frequency weights w and u = x − mean(x), the three-term recurrence is

    bₖ pₖ = (u − aₖ) pₖ₋₁ − bₖ₋₁ pₖ₋₂,    aₖ = Σ w u pₖ₋₁²,

where p₀ is constant, p₋₁ = 0, and the norm bₖ makes Σ w pₖ² = 1. A recurrence is (degree + 1) × 2, with rows (aₖ, bₖ),
and a basis is (degree + 1) × rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats

# A norm below this share of the standard deviation means that the degree adds nothing. It is R's tolerance for rank.
_RANK_TOLERANCE = 1e-7
# A norm below this share of the mean, a few roundings, is what centring leaves of a constant.
_CENTRING_ERROR = 1e-15


def learn_recurrence(reduce: Callable[[Callable[[Floats, Floats], Any]], Any], degree: int) -> Floats | None:
    """A row (centre, norm) for each degree; None if there are too few distinct values.

    `reduce` merges a function of values and their weights over the data. Row 0 holds the mean, from which the
    later centres are measured.
    """
    count, total = reduce(lambda x, weights: (weights.sum(), weights @ x))
    recurrence = np.array([[total / count, np.sqrt(count)]])
    centre = reduce(lambda x, weights: weights @ (x - recurrence[0, 0])) / count
    for _ in range(degree):
        recurrence = np.vstack([recurrence, [centre, 1.0]])
        squares, moment = reduce(partial(_sums, recurrence))
        recurrence[-1, 1] = np.sqrt(squares)
        if not recurrence[-1, 1] > max(_RANK_TOLERANCE * recurrence[1, 1], _CENTRING_ERROR * abs(recurrence[0, 0])):
            return None
        centre = moment / squares
    return recurrence


def _sums(recurrence: Floats, x: Floats, weights: Floats) -> tuple[float, float]:
    weighted = weights * np.square(orthonormal(x, recurrence)[-1])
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
