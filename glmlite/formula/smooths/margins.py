"""A margin's basis from its variables' distinct values, and its columns as mgcv scales them.

    tp    a thin plate, with columns of root mean square 1
    cr    natural cubic splines through k even quantiles of the distinct values
    cc    likewise, but the last knot is the first again

In a tensor product, a thin plate of one variable has its heights at evenly spaced points as its coefficients, as the
others have at their knots. The other margins' penalties are then sums over these points.
"""

from dataclasses import dataclass

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.errors import DataError
from glmlite.formula.functions.smooth_bases import Cubics, ThinPlate
from glmlite.formula.smooths.calls import Margin, Request
from glmlite.formula.smooths.coordinates import Roughness
from glmlite.formula.smooths.knots import thinned
from glmlite.formula.smooths.thin_plate import thin_plate

# Beyond this condition number, a thin plate's heights at even points do not determine it.
_MOST_CONDITION = EPS**-0.66
_QUANTILES = 257


@dataclass(frozen=True, eq=False)
class MarginBasis:
    """A margin, as learned."""

    margin: Margin
    basis: Cubics | ThinPlate
    distinct: int
    quantiles: Floats
    """Of the distinct points, for each variable, from the least to the greatest."""

    @classmethod
    def learn(cls, request: Request, margin: Margin, points: Floats, centre: Floats) -> "MarginBasis":
        _require_points(request, margin, points)
        quantiles = np.array([spread(np.sort(own, kind="stable"), _QUANTILES) for own in points])
        if margin.basis != "tp":
            cubics = Cubics.cardinal(_knots(request, margin, points[0]), cyclic=margin.basis == "cc")
            return cls(margin, cubics, points.shape[1], quantiles)
        knots = thinned(points, centre) if margin.knots is None else np.unique(margin.knots, axis=1)
        if knots.shape[1] < margin.k:
            raise request.error(f"knots gives {knots.shape[1]} points, and k = {margin.k} needs at least as many.")
        return cls(margin, thin_plate(knots, centre, margin.k), points.shape[1], quantiles)

    @property
    def ranges(self) -> Floats:
        """Each variable's least and greatest value, or the ends of its period."""
        return (self.basis.knots[None] if self.margin.basis == "cc" else self.quantiles)[:, [0, -1]]

    def roughness(self, function: str, sums: Floats, mean_squares: Floats) -> Roughness:
        """For a margin of the `function` s, te or ti, from its columns' moments over the rows."""
        basis, variables = self.basis, len(self.quantiles)
        own = Roughness(np.eye(basis.width), basis.root(), self._flat())
        if self.margin.basis == "tp":
            own = own.in_terms_of(np.diag(mean_squares**-0.5))
        if function == "ti":
            own = own.centred(sums)
        if function == "s" or self.margin.basis != "tp" or variables > 1:
            return own
        even = np.linspace(self.quantiles[0, 0], self.quantiles[0, -1], own.combinations.shape[1])
        heights = basis(even[None]).T @ own.combinations
        if np.linalg.cond(heights) > _MOST_CONDITION:
            return own
        return own.in_terms_of(np.asarray(np.linalg.inv(heights), float))

    def _flat(self) -> Floats:
        width, knots = self.basis.width, self.basis.knots
        if self.margin.basis == "tp":
            return np.eye(width)[:, -1 - len(self.quantiles) :]
        return np.c_[np.ones(width), knots - knots.mean()] if self.margin.basis == "cr" else np.ones((width, 1))


def _require_points(request: Request, margin: Margin, points: Floats) -> None:
    names, count = " and ".join(margin.variables), points.shape[1]
    if len(points) == 2 and np.linalg.matrix_rank(np.nan_to_num(np.corrcoef(points)), 1e-12) < 2:
        raise DataError(f"In {request.call.text}: {names} lie on one line, so they have no surface. Smooth just one.")
    if count >= margin.k:
        return
    least = 2 + len(points) + (margin.basis == "cc")
    has = f"{names} has only {count} distinct {'value' if count == 1 else 'values'}"
    has = has if len(points) == 1 else f"{names} have only {count} distinct pairs"
    ordinary = " + ".join(margin.variables)
    advice = f"Write k = {count} or less" if count >= least else f"Write {ordinary} as an ordinary term"
    raise DataError(f"In {request.call.text}: {has}, too few for k = {margin.k}. {advice}.")


def _knots(request: Request, margin: Margin, distinct: Floats) -> Floats:
    """A cyclic smooth may be given just the ends of its period."""
    if margin.knots is not None:
        given = np.unique(margin.knots)
        if len(given) == margin.k:
            return given
        if margin.basis != "cc" or len(given) != 2:
            ends = ", or just the two ends of the period" * (margin.basis == "cc")
            raise request.error(f"knots gives {len(given)} values. Give k = {margin.k} different ones{ends}.")
        if distinct[0] < given[0] or distinct[-1] > given[1]:
            raise request.error(
                f"{margin.variables[0]} runs from {distinct[0]:g} to {distinct[-1]:g}, outside the period that knots "
                "gives. Widen that, or bring the values into it with %%."
            )
        distinct = np.union1d(distinct, given)
    return spread(distinct, margin.k)


def spread(ordered: Floats, count: int) -> Floats:
    """Even quantiles of some sorted values, from the least to the greatest."""
    shares, below = np.modf(np.linspace(0, len(ordered) - 1, count))
    lower, upper = (ordered[np.minimum(below.astype(np.intp) + up, len(ordered) - 1)] for up in (0, 1))
    return np.asarray(lower + shares * (upper - lower))
