"""Skewed, simulated problems with outliers, and their least deviances by a search that shares no code with glmlite.

The tests try one problem for each family and link. To try more: python tests/support/peaks.py 2000
"""

import sys
import warnings
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import glmlite as gl

# Each link's function, its inverse, and whether η must be positive.
POWERS = {
    "identity": (lambda mu: mu, lambda eta: eta, False),
    "log": (np.log, np.exp, False),
    "inverse": (np.reciprocal, np.reciprocal, False),
    "sqrt": (np.sqrt, np.square, True),
    "1/mu^2": (lambda mu: mu**-2.0, lambda eta: eta**-0.5, True),
}
# The logarithms of each latent error's distribution and survival functions.
TAILS = {
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cauchit": lambda eta: (np.log(np.arctan2(1, -eta) / np.pi), np.log(np.arctan2(1, eta) / np.pi)),
    "cloglog": lambda eta: (np.log(-np.expm1(-np.exp(eta))), -np.exp(eta)),
    "loglog": lambda eta: (-np.exp(-eta), np.log(-np.expm1(-np.exp(-eta)))),
    "t(2)": lambda eta: (np.log(special.stdtr(2, eta)), np.log(special.stdtr(2, -eta))),
    "log": lambda eta: (eta, np.log(-np.expm1(eta))),
    "identity": lambda eta: (np.log(eta), np.log1p(-eta)),
}


def tweedie(p):
    return lambda y, mu: 2 * (y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p))


def poisson(y, mu):
    return 2 * (special.xlogy(y, y / mu) - y + mu)


def gamma(y, mu):
    return 2 * (y / mu - 1 - np.log(y / mu))


# Each family, its unit deviance, and the kind of response that it is given.
FAMILIES = {
    "gaussian": (gl.Gaussian(), lambda y, mu: (y - mu) ** 2, "amount"),
    "Gamma": (gl.Gamma(), gamma, "amount"),
    "inverse.gaussian": (gl.InverseGaussian(), lambda y, mu: (y / mu - 1) ** 2 / y, "amount"),
    "poisson": (gl.Poisson(), poisson, "count"),
    "quasipoisson": (gl.QuasiPoisson(), poisson, "amount"),
    "quasi(mu^2)": (gl.Quasi(variance="mu^2"), gamma, "amount"),
    "tweedie(1.5)": (gl.Tweedie(1.5), tweedie(1.5), "count"),
    "tweedie(2.5)": (gl.Tweedie(2.5), tweedie(2.5), "amount"),
    "negative.binomial(2)": (
        gl.NegativeBinomial(2),
        lambda y, mu: 2 * (special.xlogy(y, y / mu) - (y + 2) * np.log((y + 2) / (mu + 2))),
        "count",
    ),
    "binomial": (gl.Binomial(), None, "hit"),
    "quasibinomial": (gl.QuasiBinomial(), None, "hit"),
    "quasi(mu(1-mu))": (gl.Quasi(variance="mu(1-mu)"), None, "hit"),
}
MODELS = [(family, link) for family, (_, unit, _) in FAMILIES.items() for link in (POWERS if unit else TAILS)]


def skewed(seed):
    """A few dozen rows, with outliers among the predictors and the responses."""
    rng = np.random.default_rng(seed)
    rows = rng.choice([12, 20, 40])
    x, z = rng.normal(size=rows), rng.lognormal(size=rows) if rng.random() < 0.5 else rng.normal(size=rows)
    mu = np.exp(1.5 + rng.normal() * x + 0.3 * rng.normal() * z.clip(max=5))
    shape = rng.choice([0.5, 2, 10])
    amount, count = mu * rng.gamma(shape, 1 / shape, rows), rng.poisson(mu * rng.gamma(shape, 1 / shape, rows))
    hit = (rng.random(rows) < special.expit(rng.normal(0, 2) * x + rng.normal() * z)).astype(int)
    for row in range(rng.integers(3)):
        amount[row] *= rng.choice([1e-3, 0.03, 30, 300])
        count[row] *= rng.choice([0, 30])
        hit[row] = 1 - hit[row]
        x[row] *= rng.choice([1, 3, 15])
    hit[-2:], count[-1] = (0, 1), count[-1] + 1
    return pd.DataFrame({"x": x, "z": z, "amount": amount, "count": count, "hit": hit})


def fitted(family, link, data, terms="x + z"):
    kind, _, response = FAMILIES[family]
    return gl.fit(f"{response} ~ {terms}", data, kind, link=gl.CDFLink(stats.t(2)) if link == "t(2)" else link)


def deviance_function(family, link, y):
    """The deviance of linear predictors, along their last axis; infinite where these are invalid."""
    unit = FAMILIES[family][1]

    def deviance(eta):
        if unit is None:
            below, above = TAILS[link](eta)
            each = np.where(np.isnan(below + above), np.inf, -2 * np.where(y, below, above))
        else:
            _, inverse, must_be_positive = POWERS[link]
            mu = inverse(eta)
            is_valid = (eta > 0) if must_be_positive else (mu > 0) | (family == "gaussian")
            each = np.where(is_valid, unit(y, mu), np.inf)
        return np.fmin(each.sum(axis=-1), np.inf)

    return deviance


@np.errstate(all="ignore")
def least_deviance(family, link, data, columns, held=0.0, starts=12):
    """By Nelder and Mead's method, from the best and from some others of many exact fits to a few rows each."""
    rng = np.random.default_rng(1)
    y = data[FAMILIES[family][2]].to_numpy(float)
    deviance, matrix = deviance_function(family, link, y), np.c_[np.ones(len(y)), data[columns]]
    if link in POWERS:
        means = y + 0.1 * (y == 0) if FAMILIES[family][1] else 0.1 + 0.8 * y
        targets, level = POWERS[link][0](means), POWERS[link][0](means.mean())
    else:
        targets, level = 4 * (2 * y - 1), 0.0
    subsets = rng.permutation(list(combinations(range(len(y)), matrix.shape[1])))[:500]
    exact = np.linalg.solve(matrix[subsets], (targets - held)[subsets, None])[..., 0]
    flat = np.linalg.lstsq(matrix, np.full(len(y), level) - held, rcond=None)[0]
    points = np.vstack([flat, *(flat + share * (exact - flat) for share in (1, 0.2, 0.01))])
    heights = deviance(points @ matrix.T + held)
    valid = np.argsort(heights)[: np.isfinite(heights).sum()]
    if not len(valid):
        return np.inf
    chosen = {*valid[: starts // 2], *rng.choice(valid, starts // 2), *valid[valid == 0]}

    def search(point):
        return optimize.minimize(
            lambda b: deviance(matrix @ b + held), point, method="Nelder-Mead", options={"xatol": np.inf, "fatol": 1e-9}
        )

    return search(min((search(points[start]) for start in chosen), key=lambda found: found.fun).x).fun


def misses(seed):
    """Which of one problem's fit and refits are unfinished, misreport their deviance, or are beaten by the search."""
    family, link = MODELS[seed % len(MODELS)]
    data = skewed(seed)
    model = fitted(family, link, data)
    dropped, sequential = gl.drop1(model)["Deviance"], gl.anova(model)["Resid. Dev"]
    x, z, both = (least_deviance(family, link, data, columns) for columns in (["x"], ["z"], ["x", "z"]))
    pairs = {
        "fit": (model.deviance if model.converged else np.nan, both),
        "drop1 x": (dropped["x"], z),
        "drop1 z": (dropped["z"], x),
        "anova x": (sequential["x"], x),
        "anova NULL": (sequential["NULL"], model.null_deviance),
    }
    if model.converged and not model.separation and np.isfinite(bound := model.conf_int("x").iloc[0, seed % 2]):
        held = least_deviance(family, link, data, ["z"], bound * data.x.to_numpy())
        pairs["profile"] = (model.deviance + 0.999 * stats.chi2.ppf(0.95, 1) * model.dispersion, held)
    found = [name for name, (ours, least) in pairs.items() if not 0 <= ours <= least * (1 + 1e-5) + 1e-7]
    if not model.separation:
        with np.errstate(all="ignore"):
            actual = deviance_function(family, link, data[FAMILIES[family][2]].to_numpy(float))(
                model.linear_predictor.to_numpy()
            )
        found += ["deviance"] * (not np.isclose(model.deviance, actual, rtol=1e-4, atol=1e-3))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore", gl.GlmliteWarning)
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        if found := misses(seed):
            print(seed, *MODELS[seed % len(MODELS)], found, flush=True)
        counts.update(found or ["all right"])
    print(dict(counts))
