"""The distribution over people of the willingness to pay, −β / β_price.

For a lognormal price with the index X, 1 / β_price = ± exp(−X). Multiplying by exp(−kX) tilts a normal index Y: its
mean falls by k Cov(X, Y), and everything is scaled by E exp(−kX). That gives the first two moments of the ratio
exactly. A normal price has values near zero, so the ratio has no mean.
"""

import numpy as np

from glmlite.arrays import Floats
from glmlite.models.choice.mixed.tastes import Tastes

# Complex steps give derivatives with no cancellation.
_STEP = 1e-30


def willingness(tastes: Tastes, theta: Floats, price: int) -> tuple[Floats, Floats, Floats]:
    """For each coefficient: the mean, its gradient in θ, and the standard deviation."""
    means, squares = (_moment(tastes, theta, price, power).real for power in (1, 2))
    gradients = [_moment(tastes, theta + 1j * _STEP * own, price, 1).imag / _STEP for own in np.eye(len(theta))]
    is_same_for_all = ~np.isin(np.arange(tastes.width), tastes.columns) & (price not in tastes.columns)
    return means, np.transpose(gradients), np.where(is_same_for_all, 0.0, np.sqrt(np.maximum(squares - means**2, 0)))


def _moment(tastes: Tastes, theta: Floats, price: int, power: int) -> Floats:
    root, signs = np.zeros((tastes.width, len(tastes.columns)), theta.dtype), np.zeros(tastes.width)
    root[tastes.columns[tastes.cells[0]], tastes.cells[1]], signs[tastes.columns] = theta[tastes.width :], tastes.signs
    means, variances = theta[: tastes.width], np.square(root).sum(axis=1)
    if signs[price]:
        factor = (-signs[price]) ** power * np.exp(-power * means[price] + power**2 * variances[price] / 2)
        means = means - power * root @ root[price]
    else:
        factor = (-1 / means[price]) ** power
    lognormal = signs**power * np.exp(np.where(signs == 0, 0, power * means + power**2 * variances / 2))
    return np.asarray(factor * np.where(signs == 0, means**power + (power - 1) * variances, lognormal))
