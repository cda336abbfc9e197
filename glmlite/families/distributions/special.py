"""A beta variable's tail and draws, in forms that keep their digits at vast and at tiny shapes."""

import numpy as np
import scipy

from glmlite.arrays import Floats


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
