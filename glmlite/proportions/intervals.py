"""Intervals and the exact test for binomial proportions, on arrays."""

import numpy as np
import scipy

from glmlite.arrays import Floats

INTERVALS = {"exact": "Clopper-Pearson", "wilson": "Wilson", "agresti-coull": "Agresti-Coull", "wald": "Wald"}


def beta_quantile(a: Floats, b: Floats, share: float) -> Floats:
    """Quantiles of beta distributions. Each distinct one is inverted once, since counts repeat."""
    distinct, positions = np.unique(a + 1j * b, return_inverse=True)
    return np.asarray(scipy.special.betaincinv(distinct.real, distinct.imag, share)[positions].reshape(a.shape))


def confidence_bound(k: Floats, n: Floats, method: str, share: float) -> Floats:
    """The lower end of an interval if `share` is below a half, and else the upper."""
    is_upper = share > 0.5
    if method == "exact":
        bound = beta_quantile(k + 1, n - k, share) if is_upper else beta_quantile(k, n - k + 1, share)
    else:
        z = scipy.special.ndtri(share)
        widened = n if method == "wald" else n + z * z
        middle = (k + (widened - n) / 2) / widened
        variance = (k * (n - k) / n + z * z / 4) / widened**2 if method == "wilson" else middle * (1 - middle) / widened
        bound = np.clip(middle + z * np.sqrt(variance), 0, 1)
    if is_upper:
        return np.where(n - k == 0, 1.0, bound)
    return np.where((k == 0) & np.isfinite(n), 0.0, bound)


def exact_p_value(k: Floats, n: Floats, p: Floats, alternative: str) -> Floats:
    """As `scipy.stats.binomtest`, which takes one count at a time."""
    binom = scipy.stats.binom
    if alternative != "two-sided":
        return np.asarray(binom.cdf(k, n, p) if alternative == "less" else binom.sf(k - 1, n, p))
    # Mirror the counts above the mean, then bisect the far tail for the first outcome that is no likelier.
    above = k > n * p
    k, p = np.where(above, n - k, k), np.where(above, 1 - p, p)
    likelihood = binom.pmf(k, n, p) * (1 + 1e-7)
    likelier = np.maximum(np.ceil(n * p) - 1, k)
    far = n + 1
    while (far - likelier > 1).any():
        middle = np.ceil((likelier + far) / 2)
        is_likelier = binom.pmf(middle, n, p) > likelihood
        likelier = np.where(is_likelier, middle, likelier)
        far = np.where(is_likelier, far, middle)
    return np.asarray(np.minimum(binom.cdf(k, n, p) + binom.sf(far - 1, n, p), 1.0))
