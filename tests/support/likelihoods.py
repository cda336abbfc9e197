"""Likelihoods written from their definitions, and simulated data, against which fits are judged."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

ERRORS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cauchit": stats.cauchy,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
}
MEANS = {"log": np.exp, "identity": lambda eta: eta, "sqrt": np.square}


def simulated(seed, rows=80):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=rows), rng.uniform(size=rows)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.resize(list("abcd"), rows),
            "h": rng.choice(list("uv"), rows),
            "w": rng.integers(1, 4, rows),
            "o": rng.uniform(0, 0.2, rows),
            "hit": (rng.random(rows) < special.expit(x)).astype(int),
            "count": rng.poisson(np.exp(0.7 + 0.6 * x)),
            "amount": rng.gamma(5, np.exp(0.4 * x)),
        }
    )


def log_likelihood(family, link, y, eta):
    """Each row's, up to a constant. `link` is a name or a scipy distribution."""
    with np.errstate(all="ignore"):
        if link not in MEANS:
            error = ERRORS.get(link, link)
            return np.where(y == 1, error.logcdf(eta), error.logsf(eta))
        mu = MEANS[link](eta)
        if family == "binomial":
            return special.xlogy(y, mu) + special.xlog1py(1 - y, -mu)
        return special.xlogy(y, mu) - mu if family == "poisson" else -y / mu - np.log(mu)


def gain_from_search(objective, start):
    """How much higher a search without derivatives gets than `start`, where the objective must be finite."""
    start = np.asarray(start)
    assert np.isfinite(objective(start))
    with np.errstate(all="ignore"):
        found = optimize.minimize(lambda b: np.nan_to_num(-objective(b), nan=np.inf), start, method="Nelder-Mead")
    return -found.fun - objective(start)
