"""The mean that a link gives when a normal effect is added to η: m(η, s) = E h(η + sZ), for the inverse link h.

    log       exp(η + s²/2)
    probit    Φ(η / √(1 + s²))
    sqrt      η² + s²

Any other link takes quadrature. For an analytic h the trapezoidal rule converges geometrically, but a large s makes h
a step, so its nodes must grow in proportion to s. Where they would be too many, or h may have kinks, the line is cut
into panels, both where the normal density bends and where h does, and each panel gets Gauss and Legendre's rule.

The derivatives in η need only h′, by Stein's identity: m⁽ᵏ⁺¹⁾ = E[h′(η + sZ) Heₖ(Z)] / sᵏ for Hermite's polynomials.
They give those in the variance too, as ∂m/∂s² = m″/2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import scipy
from numpy.polynomial import legendre

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError
from glmlite.families.distribution_links import Cauchit, CLogLog, DistributionLink, Logit, LogLog, Probit
from glmlite.families.links import Link, Log, Power, Sqrt

# So many even steps on each side are good to ten digits, for each multiple of these standard deviations.
_STEPS = 16
_SMOOTH_UP_TO: dict[type[Link], float] = {Logit: 1.0, CLogLog: 0.45, LogLog: 0.45, Cauchit: 0.3}
# Beyond this multiple, panels are the quicker.
_MOST_MULTIPLES = 16
_PANEL_NODES = 10
# A distribution function is cut at the quantiles with these log odds, of either sign.
_CUT_LOG_ODDS = np.r_[np.arange(0, 13, 1.5), 16, 22, 30]
# Nothing is known of any other link's scale, so it is cut at each of these, of either sign.
_CUT_ANYWHERE = np.r_[0, 2.0 ** np.arange(-6, 9)]
# Panels are at most two standard deviations wide. They reach further if h may grow as fast as the density falls.
_PANEL_WIDTH, _BOUNDED_REACH, _UNBOUNDED_REACH = 2, 10, 30
# The integral has not ended if its outermost nodes still give this share of it.
_LEFT_OUT = 1e-11
# Stein's identity divides by s, which is raised to this share of the link's scale. That moves m by about its square.
_LEAST_SPREAD = 3e-6
# Rows are integrated so many at a time, whose nodes stay within the cache.
_ROWS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class NormalMean:
    """m(η, s) for one link."""

    link: Link
    of_finite: Callable[[Floats, Floats, int], Floats]

    @classmethod
    def of(cls, link: Link) -> "NormalMean":
        """Refuses a link under which there is none."""
        if isinstance(link, Log | Probit):
            return cls(link, _of_log if isinstance(link, Log) else _of_probit)
        if link in (Sqrt(), Power(0.5)):
            return cls(link, _of_square_root)
        return cls(link, partial(_by_quadrature, link, _cuts(link)))

    def __call__(self, eta: Floats, spread: Floats, order: int = 0) -> Floats:
        """The mean in each row, and under it its derivatives in η, up to an order of 4. An infinite η is a limit."""
        is_finite = np.isfinite(eta + spread)
        found = np.zeros((order + 1, len(eta)))
        found[:, is_finite] = self.of_finite(eta[is_finite], spread[is_finite], order)[: order + 1]
        found[0, ~is_finite] = self.link.inverse(eta[~is_finite])
        found[:, np.isnan(eta) | ~np.isfinite(spread)] = np.nan
        return found


def _of_log(eta: Floats, spread: Floats, order: int) -> Floats:
    return np.tile(np.exp(eta + spread**2 / 2), (order + 1, 1))


def _of_probit(eta: Floats, spread: Floats, order: int) -> Floats:
    total = np.hypot(1, spread)
    x = eta / total
    mean, density = Probit().mean(x)
    return np.array([mean, *(density * scipy.special.eval_hermitenorm(k, -x) / total ** (k + 1) for k in range(order))])


def _of_square_root(eta: Floats, spread: Floats, order: int) -> Floats:
    return np.array(np.broadcast_arrays(eta**2 + spread**2, 2 * eta, 2.0, 0.0, 0.0))


def _cuts(link: Link) -> Floats:
    """The values of η between which the inverse link is nearly a polynomial, in order."""
    if isinstance(link, DistributionLink):
        cuts = np.r_[link.link(scipy.special.expit(np.r_[_CUT_LOG_ODDS, -_CUT_LOG_ODDS])), link.support]
        return np.unique(cuts[np.isfinite(cuts)])
    cuts = np.unique(np.r_[_CUT_ANYWHERE, -_CUT_ANYWHERE])
    with np.errstate(all="ignore"):
        steps = np.diff(link.inverse(cuts))
    if isinstance(link, Power) or not (np.isfinite(steps).all() and ((steps >= 0).all() or (steps <= 0).all())):
        raise _no_mean(link, "some of them give a linear predictor that has no valid mean")
    return cuts


def _no_mean(link: Link, reason: str) -> GlmliteError:
    return GlmliteError(
        f"random='marginal' needs a mean over normal effects, and the {link.name} link has none: {reason}. Use "
        "random=False, which is the median over the groups, or refit with the log link."
    )


def _by_quadrature(link: Link, cuts: Floats, eta: Floats, spread: Floats, order: int) -> Floats:
    spread = np.maximum(spread, _LEAST_SPREAD * _scale(link))
    distinct, places = np.unique(eta + 1j * spread, return_inverse=True)
    eta, spread, found = distinct.real, distinct.imag, np.empty((order + 1, len(distinct)))
    # A multiple of 0 stands for panels.
    multiples = np.ceil(spread / _SMOOTH_UP_TO.get(type(link), np.inf))
    multiples[multiples > _MOST_MULTIPLES] = 0
    reach = _BOUNDED_REACH if isinstance(link, DistributionLink) else _UNBOUNDED_REACH
    for multiple in np.unique(multiples):
        own = np.flatnonzero(multiples == multiple)
        for start in range(0, len(own), _ROWS_AT_ONCE):
            rows = own[start : start + _ROWS_AT_ONCE]
            centre, scale = eta[rows, None], spread[rows, None]
            rule = _trapezoids(int(multiple) * _STEPS) if multiple else _panels((cuts - centre) / scale, reach)
            found[:, rows] = _integrals(link, centre, scale, *rule, order)
    found[0] = found[0].clip(*link.mean_range)
    return found[:, places]


def _scale(link: Link) -> float:
    """About how far η must move to change the mean."""
    return float(np.ptp(link.link(np.array([0.4, 0.6])))) if isinstance(link, DistributionLink) else 1.0


@cache
def _trapezoids(steps: int) -> tuple[Floats, Floats]:
    nodes = np.linspace(-_BOUNDED_REACH, _BOUNDED_REACH, 2 * steps + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


_legendre = cache(legendre.leggauss)


def _panels(cuts: Floats, reach: int) -> tuple[Floats, Floats]:
    """Each row's nodes and weights for a standard normal variable, with panels that end at that row's `cuts` too."""
    even = np.arange(-reach, reach + 1, _PANEL_WIDTH)
    within = cuts[:, (np.abs(cuts) < reach).any(axis=0)].clip(-reach, reach)
    ends = np.sort(np.hstack([np.tile(even, (len(cuts), 1)), within]))[..., None]
    halves, (points, shares) = np.diff(ends, axis=1) / 2, _legendre(_PANEL_NODES)
    nodes = (ends[:, :-1] + halves * (1 + points)).reshape(len(cuts), -1)
    return nodes, (halves * shares).reshape(nodes.shape) * np.exp(-(nodes**2) / 2) / np.sqrt(2 * np.pi)


def _integrals(link: Link, eta: Floats, spread: Floats, nodes: Floats, weights: Floats, order: int) -> Floats:
    """As `NormalMean`, for columns of η and s."""
    at = eta + spread * nodes
    means, slopes = link.mean(at) if order else (link.inverse(at), 0.0)
    parts = means * weights
    if not isinstance(link, DistributionLink):
        sizes = np.abs(parts)
        outermost = np.where(np.abs(nodes) > _UNBOUNDED_REACH - 1, sizes, 0.0)
        if not (np.isfinite(sizes).all() and (outermost.sum(axis=1) <= _LEFT_OUT * sizes.sum(axis=1)).all()):
            raise _no_mean(link, "its inverse grows too fast for effects as large as these")
    found, weighted = [parts.sum(axis=1)], slopes * weights
    before: Floats | float = 0.0
    for k in range(order):
        found.append(weighted.sum(axis=1) / spread[:, 0] ** k)
        before, weighted = weighted, nodes * weighted - k * before
    return np.array(found)
