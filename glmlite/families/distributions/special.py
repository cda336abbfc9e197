"""Gamma and beta functions in forms that keep their digits at vast and at tiny arguments."""

import numpy as np
import scipy

from glmlite.arrays import Floats

# From here on, four terms of Stirling's series are exact to rounding.
_SERIES_FROM = 20.0
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def stirling_error(x: Floats) -> Floats:
    """What log Γ(x) has beyond (x − ½) log x − x + log √(2π)."""
    r = 1 / (x * x)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x
    return np.where(x < _SERIES_FROM, scipy.special.gammaln(x) - (x - 0.5) * np.log(x) + x - _LOG_ROOT_TWO_PI, series)


def log_rising(a: Floats, k: Floats) -> Floats:
    """The log of a (a + 1) … (a + k − 1) / aᵏ, which tends to 0 as a grows."""
    return np.asarray((a + k - 0.5) * np.log1p(k / a) - k + stirling_error(a + k) - stirling_error(a))


def log_gamma_peak(a: Floats) -> Floats:
    """The greatest log density of the log of a gamma variable with this shape."""
    return np.asarray(0.5 * np.log(a) - _LOG_ROOT_TWO_PI - stirling_error(a))


def log_beta_peak(a: Floats, b: Floats) -> Floats:
    """The greatest log density of the logit of a beta variable with these shapes."""
    return log_gamma_peak(a) + log_gamma_peak(b) - log_gamma_peak(a + b)


def beta_tail(a: Floats, b: Floats, x: Floats, complement: Floats) -> Floats:
    """P(X ≤ x) for a beta variable, from whichever of x and 1 − x has more digits."""
    a, b, x, complement = np.broadcast_arrays(a, b, x, complement)
    tail = np.asarray(scipy.special.betainc(a, b, x))
    # The complementary function is many times slower, and is needed only where rounding x would show.
    is_rounded = complement < 1e-4
    tail[is_rounded] = scipy.special.betaincc(b[is_rounded], a[is_rounded], complement[is_rounded])
    return tail


def beta_draws(a: Floats, b: Floats, rng: np.random.Generator) -> Floats:
    """By the logs of gamma variables, which underflow at a small shape: G(a) = G(a + 1) U^(1/a)."""
    first, second = (np.log(rng.gamma(own + 1)) - rng.exponential(size=len(own)) / own for own in (a, b))
    return np.asarray(scipy.special.expit(first - second))
