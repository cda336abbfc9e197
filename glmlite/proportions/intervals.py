"""Intervals and the exact test for binomial proportions, on flat arrays of k successes in n trials.

A bound at probability q, with z = Φ⁻¹(q), ñ = n + z² and p̃ = (k + z² / 2) / ñ, is

    Clopper-Pearson    the q quantile of Beta(k, n − k + 1) below, and of Beta(k + 1, n − k) above
    Wilson             p̃ + z √(k (n − k) / n + z² / 4) / ñ
    Agresti-Coull      p̃ + z √(p̃ (1 − p̃) / ñ)
    Wald               the same, with n for ñ and k / n for p̃

The two-sided p-value is the probability of all the outcomes that are no likelier than k.
"""

import numpy as np
import scipy

from glmlite.arrays import Floats

INTERVALS = {"exact": "Clopper-Pearson", "wilson": "Wilson", "agresti-coull": "Agresti-Coull", "wald": "Wald"}

# Outcomes whose probabilities differ by less than this share are equally likely but for rounding, as in binom.test.
_TIE_TOLERANCE = 1e-7


def beta_quantile(a: Floats, b: Floats, q: float) -> Floats:
    """Quantiles of beta distributions. Each distinct one is inverted once, since counts repeat."""
    distinct, positions = np.unique(a + 1j * b, return_inverse=True)
    return np.asarray(scipy.special.betaincinv(distinct.real, distinct.imag, q)[positions].reshape(a.shape))


def confidence_bound(k: Floats, n: Floats, method: str, q: float) -> Floats:
    """The lower end of an interval if `q` is below a half, and else the upper."""
    is_upper = q > 0.5
    if method == "exact":
        bound = beta_quantile(k + 1, n - k, q) if is_upper else beta_quantile(k, n - k + 1, q)
    else:
        z = scipy.special.ndtri(q)
        adjusted_n = n if method == "wald" else n + z * z
        centre = (k + (adjusted_n - n) / 2) / adjusted_n
        if method == "wilson":
            variance = (k * (n - k) / n + z * z / 4) / adjusted_n**2
        else:
            variance = centre * (1 - centre) / adjusted_n
        bound = np.clip(centre + z * np.sqrt(variance), 0, 1)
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
    likelihood = binom.pmf(k, n, p) * (1 + _TIE_TOLERANCE)
    likelier = np.maximum(np.ceil(n * p) - 1, k)
    far = n + 1
    while (far - likelier > 1).any():
        middle = np.ceil((likelier + far) / 2)
        is_likelier = binom.pmf(middle, n, p) > likelihood
        likelier = np.where(is_likelier, middle, likelier)
        far = np.where(is_likelier, far, middle)
    return np.asarray(np.minimum(binom.cdf(k, n, p) + binom.sf(far - 1, n, p), 1.0))
