"""A binary model as a choice: y = 1 when the utility U = η − e is positive.

The error e has the inverse link F as its distribution function, so that P(y = 1) = F(η). Integrating by parts,

    E[U | y = 1] = E[η − e | e < η] = ∫ F(t) dt / F(η),    with t from −∞ to η.

A non-event's is minus the same, for −e at −η. The integral is taken by Gauss-Legendre quadrature between the points of
one grid, and interpolated to the rows by a cubic Hermite spline, as its derivative F is known.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, finite_or_zero
from glmlite.engine.rows import Block
from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError
from glmlite.families import Link, latent_error
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.frames.blocks import labelled
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.result import Result, state_of
from glmlite.refusals import knows_habits

# The grid has this many quantiles of the rows' η, so that it is fine wherever there are rows.
_ROW_QUANTILES = 2001
# It has the error's quantiles too, evenly spaced in log odds and out to about 1e-11, so that it follows each tail.
_TAIL_SHARES = 1 / (1 + np.exp(np.linspace(25, 0, 501)))


@knows_habits
def latent_utility(model: Result) -> Any:
    """Estimate each row's latent utility, given its outcome.

    Parameters
    ----------
    model : GLMResult or MixedResult
        A binary model whose link has an error with a mean, which the cauchit's has not. A mixed model's η has its
        groups' estimated effects, which are taken as known, so e is still the link's own error.

    Returns
    -------
    pandas.Series
        E[U | y, x], where U = η − e: positive for events and negative otherwise. A grouped row gets the mean
        over its trials. A separated row gets ±inf, and an outcome that a bounded error rules out gets 0.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial", link="probit")
    >>> gl.latent_utility(model).iloc[[0, -1]].round(2).tolist()
    [-1.35, 0.71]
    """
    fitted = state_of(model, "latent_utility", IsBinary)
    link, solution = fitted.link, fitted.solution
    if (error := latent_error(link)) is None:
        raise GlmliteError(f"The {link.name} link names no distribution for the latent error. Use gl.CDFLink.")
    if not np.isfinite(error.mean()):
        raise GlmliteError(
            f"The error of the {link.name} link has no mean, so neither has the utility. "
            "For heavy tails with a mean, use gl.CDFLink(scipy.stats.t(3))."
        )

    def columns(block: Block) -> Floats:
        return np.array([linear_predictor(solution, block), block.y])

    with computing("Integrating"):
        eta, y = fitted.observed(columns, None, "latent_utility")
        finite = np.isfinite(eta)
        utility = np.where(finite, 0.0, eta)
        for sign, shares in ((1, y), (-1, 1 - y)):
            if (rows := finite & (shares > 0)).any():
                side = _Side(error, link, sign)
                utility[rows] += sign * shares[rows] * side.mean_excess(sign * eta[rows])
    return labelled(utility, fitted.frame.in_memory("latent_utility").index, "latent_utility")


@dataclass(frozen=True)
class _Side:
    """The error e for events, and with `sign` −1 its mirror image for non-events."""

    error: Any
    link: Link
    sign: int

    def cdf(self, points: Floats) -> Floats:
        return np.asarray(self.error.cdf(points) if self.sign > 0 else self.error.sf(-points))

    def mean_excess(self, points: Floats) -> Floats:
        """E[t − e | e < t] at each point t. It is the integral of the distribution function F up to t, over F(t)."""
        ends = np.array(self.error.support())
        knots = self.sign * np.r_[self.error.ppf(_TAIL_SHARES), self.error.isf(_TAIL_SHARES[:-1]), ends]
        knots = knots[np.isfinite(knots)]
        first = knots.min()
        is_bounded = np.isfinite((self.sign * ends).min())
        quantiles = np.quantile(points, np.linspace(0, 1, _ROW_QUANTILES), method="lower")
        grid = np.unique(np.r_[knots, quantiles.clip(first)])
        nodes, weights = np.polynomial.legendre.leggauss(6)
        half_widths = np.diff(grid) / 2
        heights = self.cdf(grid)
        pieces = self.cdf(grid[:-1, None] + half_widths[:, None] * (nodes + 1)) @ weights * half_widths
        before = 0.0 if is_bounded else heights[0] * self._excess_in_tail(grid[:1])[0]
        integral = scipy.interpolate.CubicHermiteSpline(grid, np.cumsum(np.r_[before, pieces]), heights)
        shares = self.cdf(points)
        excess: Floats = np.divide(integral(points), shares, out=np.zeros_like(points), where=shares > 0)
        if not is_bounded and (far := points < first).any():
            excess[far] = self._excess_in_tail(points[far])
        return excess

    def _excess_in_tail(self, points: Floats) -> Floats:
        """The same in logarithms, as F may underflow, by the exp-sinh rule, which suits light and heavy tails."""
        side = int(self.sign < 0)
        step = 1 / 12
        logs = self.link.log_probability(self.sign * points)
        scale = np.exp(logs[side] - logs[2])
        total = np.zeros_like(points)
        for node in np.arange(-4, 6, step):
            distance = scale * np.exp(np.pi / 2 * np.sinh(node))
            ratio = np.exp(self.link.log_probability(self.sign * (points - distance))[side] - logs[side])
            total += finite_or_zero(ratio * distance * np.cosh(node))
        return total * (step * np.pi / 2)
