"""R's polynomial and spline bases, each columns × rows.

`poly` gives the products of each variable's orthonormal polynomials, up to a total degree. `bs` gives B-splines whose
boundary knots are repeated degree + 1 times. `ns` gives the cubic ones with f'' = 0 at both boundary knots, by a QR
decomposition of that constraint, and is linear beyond them.
"""

from itertools import product
from math import prod
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.data.text import numbered
from glmlite.data.values import Matrix, Value
from glmlite.engine.machine import require_memory
from glmlite.formula.expression import Constant, Expression, Operand, kernel
from glmlite.formula.functions.registry import Site, binder
from glmlite.formula.polynomials import learn_recurrence, orthonormal
from glmlite.limits import MOST_COLUMNS

# Far more than a model needs. They stop a mistyped argument before it takes much time or memory.
_MOST_DEGREE = 100
MOST_KNOTS = 1000


@binder("poly")
def _bind_poly(
    site: Site,
    *operands: Expression,
    degree: Expression | None = None,
    raw: Expression | None = None,
    simple: Expression | None = None,
) -> Expression:
    if degree is None and len(operands) > 1 and isinstance(operands[-1], Constant):
        operands, degree = operands[:-1], operands[-1]
    top = site.sample.whole(degree, f"In {site.label}, the degree", 1, _MOST_DEGREE) if degree else 1
    if (top + 1) ** len(operands) > MOST_COLUMNS:
        raise site.error("that is too many columns. Use fewer variables or a lower degree.")
    recurrences = None if site.sample.flag(raw, False) else [_recurrence(site, x, top) for x in operands]
    return site.apply("poly", *operands, degree=top, recurrences=recurrences)


def _recurrence(site: Site, x: Expression, degree: int) -> Floats:
    # This refuses infinite values, and a column with none.
    site.sample.extent(x)
    recurrence = learn_recurrence(lambda statistic: site.sample.reduce(x, statistic), degree)
    if recurrence is None:
        raise site.error(f"the degree must be less than the number of distinct values of {x.label}.")
    return recurrence


@kernel("poly")
def _poly(label: str, *operands: Operand, degree: int, recurrences: list[Floats] | None) -> Value:
    if recurrences is None:
        bases = [x.numbers ** np.arange(1.0, degree + 1)[:, None] for x in operands]
    else:
        bases = [orthonormal(x.numbers, recurrence)[1:] for x, recurrence in zip(operands, recurrences, strict=True)]
    if len(bases) == 1:
        return Matrix(bases[0], numbered(degree))
    powers = exponents(len(bases), degree)
    columns = [prod(basis[power - 1] for basis, power in zip(bases, cell, strict=True) if power) for cell in powers]
    return Matrix(np.array(np.broadcast_arrays(*columns)), tuple(".".join(map(str, cell)) for cell in powers))


def exponents(variables: int, degree: int) -> list[tuple[int, ...]]:
    """For each of a polynomial's columns, its degree in each variable."""
    return [cell[::-1] for cell in product(range(degree + 1), repeat=variables) if 0 < sum(cell) <= degree]


@binder("bs")
def _bind_bs(
    site: Site,
    x: Expression,
    df: Expression | None = None,
    knots: Expression | None = None,
    degree: Expression | None = None,
    intercept: Expression | None = None,
    boundary_knots: Expression | None = None,
) -> Expression:
    power = site.sample.whole(degree, f"In {site.label}, the degree", 1, _MOST_DEGREE) if degree else 3
    return _spline(site, x, df, knots, intercept, boundary_knots, power, natural=False)


@binder("ns")
def _bind_ns(
    site: Site,
    x: Expression,
    df: Expression | None = None,
    knots: Expression | None = None,
    intercept: Expression | None = None,
    boundary_knots: Expression | None = None,
) -> Expression:
    return _spline(site, x, df, knots, intercept, boundary_knots, 3, natural=True)


def _spline(
    site: Site,
    x: Expression,
    df: Expression | None,
    knots: Expression | None,
    intercept: Expression | None,
    boundary_knots: Expression | None,
    degree: int,
    *,
    natural: bool,
) -> Expression:
    sample = site.sample
    with_intercept = sample.flag(intercept, False)
    extent = sample.extent(x)
    ends = np.sort(sample.numbers(boundary_knots)) if boundary_knots else np.array([extent.low, extent.high])
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise site.error(f"a spline needs two different boundary knots, and so {x.label} must vary.")
    inner = np.sort(sample.numbers(knots)) if knots else np.empty(0)
    if df and not knots:
        least = (1 if natural else degree) + with_intercept
        wanted = sample.whole(df, f"In {site.label}, df", 1, MOST_KNOTS)
        if wanted < least:
            sample.notices.append(f"In {site.label}, df is too small, so {least} is used.")
        if wanted > least:
            shares = np.linspace(0, 1, wanted - least + 2)[1:-1]
            inner = _off_the_ends(sample.quantiles(x, shares, (ends[0], ends[1])), ends)
    if len(inner) > MOST_KNOTS or (len(inner) and not ends[0] <= inner[0] <= inner[-1] < ends[1]):
        raise site.error(
            f"the knots must be at least {ends[0]:g} and below {ends[1]:g}, the boundary knots. "
            "Use fewer, or move them."
        )
    padded = np.r_[[ends[0]] * (degree + 1), inner, [ends[1]] * (degree + 1)]
    return site.apply("spline", x, knots=padded, degree=degree, intercept=with_intercept, natural=natural)


def _off_the_ends(knots: Floats, ends: Floats) -> Floats:
    """Move knots that lie on a boundary inward, by an eighth of the gap to the next knot."""
    for end, other in (ends, ends[::-1]):
        on_end = knots == end
        nearest = min(knots[~on_end], key=lambda knot: abs(knot - end), default=other)
        knots = np.where(on_end, end + (nearest - end) / 8, knots)
    return knots


def spline_of(knots: Floats, degree: int, intercept: bool, natural: bool) -> Any:
    """A basis between its boundary knots, as one scipy spline with a value for each column."""
    ends = knots[[0, -1]]
    # Each further knot on the lower boundary adds a basis function that is zero everywhere.
    empty = int(np.count_nonzero(knots == ends[0])) - degree - 1
    coefficients = np.eye(len(knots) - degree - 1)[empty:, 0 if intercept else 1 :]
    spline = scipy.interpolate.BSpline(knots[empty:], coefficients, degree)
    if not natural:
        return spline
    # The null space of the second derivatives at the two ends.
    null_space = np.linalg.qr(spline(ends, 2).T, mode="complete")[0][:, 2:]
    return scipy.interpolate.BSpline(knots[empty:], coefficients @ null_space, degree)


@kernel("spline")
def _spline_basis(label: str, x: Operand, knots: Floats, degree: int, intercept: bool, natural: bool) -> Value:
    values = x.numbers
    spline = spline_of(knots, degree, intercept, natural)
    width = spline.c.shape[1]
    require_memory(2 * len(values) * width, label, "Use fewer knots.")
    if not natural:
        return Matrix(spline(values).T, numbered(width))
    # A natural spline goes on as a straight line.
    inside = np.clip(values, knots[0], knots[-1])
    basis = spline(inside)
    if (beyond := np.abs(values - inside) > 0).any():
        basis[beyond] += spline(inside[beyond], 1) * (values - inside)[beyond, None]
    return Matrix(basis.T, numbered(width))
