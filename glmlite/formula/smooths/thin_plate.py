"""Thin-plate regression splines (Wood 2003, JRSS B 65, 95).

The full spline has a weight δᵢ for each distinct point uᵢ, with δ ⊥ T = [1, u]. Of the matrix E of the radial function
between the points, the k eigenvectors U with the largest eigenvalues in size are kept. The basis has δ = UZ, where Z
spans the null space of T'U, and then T itself.

In one variable the radial function is |r|³, so each column is a piecewise cubic and Eδ takes linear time. It is moved
to knots that halve its range until seven digits agree, so that a model keeps none of the variable's values.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats
from glmlite.formula.functions.smooth_bases import Cubics, ThinPlate, radial

# Up to so many points, all the eigenvectors take less time than Lanczos' iteration does.
_FEW_POINTS = 120
_FIRST_PIECES = 128
# As a share of each column's interquartile range. Where that is tiny, the column's own rounding is the limit.
_TOLERANCE, _ROUNDING = 1e-7, 1000 * EPS
# A bound for points that are all but equal, whose pieces no halving would mend.
_MOST_HALVINGS = 40
# As a share of a constraint's largest entry. It is above the error of the least eigenvectors that are kept.
_ZERO_BY_SYMMETRY = 1e-9


def thin_plate(points: Floats, centre: Floats, k: int) -> Cubics | ThinPlate:
    """The basis on some distinct points, as variables × points. Its last columns are 1 and the centred variables."""
    if len(points) == 1:
        return _of_one(np.sort(points[0]), float(centre[0]), k)
    knots = points - centre[:, None]
    deltas = _deltas(partial(np.dot, radial(knots, knots)), knots, k)
    return ThinPlate(centre, knots, scipy.linalg.block_diag(deltas, np.eye(3)))


def _deltas(product: Callable[[Floats], Floats], knots: Floats, k: int) -> Floats:
    """UZ, from the product of E with a vector or a matrix."""
    count, linalg = knots.shape[1], scipy.sparse.linalg
    if count <= max(_FEW_POINTS, 3 * k):
        values, vectors = np.linalg.eigh(product(np.eye(count)))
    else:
        operator = linalg.LinearOperator((count, count), product, dtype=float)
        values, vectors = linalg.eigsh(operator, k, v0=np.random.default_rng(0).standard_normal(count), tol=1e-12)
    kept = np.argsort(-np.abs(values))[:k]
    vectors = vectors[:, kept[np.argsort(-values[kept])]]
    vectors *= np.where(np.cumsum(vectors, axis=0).sum(axis=0) < 0, -1, 1)
    constraints = np.vstack([np.ones(count), knots]) @ vectors
    # On symmetric points, such as whole years, half of these are zero, and rounding would choose a reflection's sign.
    constraints[np.abs(constraints) < _ZERO_BY_SYMMETRY * np.abs(constraints).max(axis=1, keepdims=True)] = 0
    # Reflections onto the last columns give mgcv's own Z, on which its corrected AIC depends.
    null_space = np.linalg.qr(constraints.T[::-1], mode="complete")[0][::-1, : len(constraints) - 1 : -1]
    return np.asarray(vectors @ null_space)


def _of_one(points: Floats, centre: float, k: int) -> Cubics:
    span = points[-1] - points[0]
    u, gaps = (points - centre) / span, np.diff(points) / span
    deltas = _deltas(lambda weights: _cubes(u, gaps, weights.T)[0].T, u[None], k)
    derivatives = _cubes(u, gaps, deltas.T)
    lower, upper = np.sort(derivatives[0], axis=1)[:, [len(u) // 4, 3 * len(u) // 4]].T
    tolerance = _TOLERANCE * (upper - lower) + _ROUNDING * np.abs(derivatives[0]).max(axis=1)

    def exact(at: Floats) -> tuple[Floats, Floats]:
        below = (points.searchsorted(at, "right") - 1).clip(0)
        (height, slope, second, third), step = derivatives[:, :, below], (at - points[below]) / span
        heights = height + step * (slope + step * (second / 2 + step * third / 6))
        return heights.T, (slope + step * (second + step * third / 2)).T / span

    knots = _halved(exact, np.unique(np.linspace(points[0], points[-1], _FIRST_PIECES + 1)), tolerance)
    (heights, slopes), ones = exact(knots), np.ones(len(knots))
    return Cubics(knots, np.c_[heights, ones, (knots - centre) / span], np.c_[slopes, 0 * ones, ones / span], False)


def _cubes(u: Floats, gaps: Floats, weights: Floats) -> Floats:
    """Σ δᵢ |x − uᵢ|³ and its three derivatives just above each u, each the integral of the next."""
    third, second, slope, height = derivatives = np.empty((4, *weights.shape))
    np.cumsum(12 * weights, axis=-1, out=third)
    third -= third[..., -1:] / 2
    reach = u - u[0]
    second[..., 0], slope[..., 0], height[..., 0] = (weights @ own for own in (6 * reach, -3 * reach**2, reach**3))
    second[..., 1:] = rise = gaps * third[..., :-1]
    np.cumsum(second, axis=-1, out=second)
    slope[..., 1:] = gaps * (second[..., :-1] + rise / 2)
    np.cumsum(slope, axis=-1, out=slope)
    height[..., 1:] = gaps * (slope[..., :-1] + gaps * (second[..., :-1] / 2 + rise / 6))
    np.cumsum(height, axis=-1, out=height)
    return derivatives[::-1]


def _halved(exact: Callable[[Floats], tuple[Floats, Floats]], knots: Floats, tolerance: Floats) -> Floats:
    """More knots, until the cubic between each two agrees in the middle with some `exact` heights and slopes."""
    found, low, high = [knots], knots[:-1], knots[1:]
    for _ in range(_MOST_HALVINGS):
        middle = (low + high) / 2
        (below, here, above), (leaving, slope, arriving) = (np.split(own, 3) for own in exact(np.r_[low, middle, high]))
        # Far from zero, as a timestamp is, the middle is itself rounded.
        here += slope * (((high - middle) - (middle - low)) / 2)[:, None]
        errors = (below + above) / 2 + (high - low)[:, None] * (leaving - arriving) / 8 - here
        is_off = (np.abs(errors) > tolerance).any(axis=1) & (low < middle) & (middle < high)
        if not is_off.any():
            break
        found.append(middle[is_off])
        low, high = np.r_[low[is_off], middle[is_off]], np.r_[middle[is_off], high[is_off]]
    return np.sort(np.concatenate(found))
