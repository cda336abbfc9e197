"""Random problems for the elastic net, and a judge of its optimality conditions that shares no code with its solver."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import glmlite as gl

# Each has the mean, its slope in η, and the variance.
FAMILIES = {
    "gaussian": (lambda eta: eta, np.ones_like, np.ones_like),
    "binomial": (special.expit, stats.logistic.pdf, None),
    "binomial(link='probit')": (special.ndtr, stats.norm.pdf, None),
    "binomial(link='cauchit')": (stats.cauchy.cdf, stats.cauchy.pdf, None),
    "poisson": (np.exp, np.exp, lambda mu: mu),
    "Gamma(link='log')": (np.exp, np.exp, np.square),
    "Gamma": (np.reciprocal, lambda eta: -(eta**-2.0), np.square),
    "gaussian(link='log')": (np.exp, np.exp, np.ones_like),
    "inverse.gaussian(link='log')": (np.exp, np.exp, lambda mu: mu**3),
    "negative.binomial(2)": (np.exp, np.exp, lambda mu: mu + mu**2 / 2),
}


class Case(NamedTuple):
    formula: str
    data: pd.DataFrame
    family: str
    options: dict

    def fit(self, **changes):
        return gl.fit_regularized(self.formula, self.data, self.family, **self.options | changes)


def random_case(seed, rows=None):
    """Simulated: skewed, correlated and badly scaled columns, rare levels, twins, a constant, weights and an offset."""
    rng = np.random.default_rng(seed)
    family = list(FAMILIES)[seed % len(FAMILIES)]
    rows, count = rows or rng.choice([30, 80, 400]), rng.choice([2, 8, 90])
    x = rng.normal(size=(rows, count)) + rng.choice([0, 1, 10]) * rng.normal(size=(rows, 1))
    data = pd.DataFrame(x * 10.0 ** rng.integers(-4, 5, count), columns=[f"x{at}" for at in range(count)])
    data["skewed"], data["far"], data["one"] = rng.lognormal(0, 1.5, rows), 1e6 + rng.normal(size=rows), 0.1
    data["twin"] = -3 * data["x0"]
    data["g"] = pd.Categorical(np.minimum(rng.geometric(rng.choice([0.05, 0.5]), rows), 60))
    data["h"] = rng.choice(["p", "q"], rows)
    terms = [*data, *["g:h"] * (rng.random() < 0.2), *["x1:g"] * (rng.random() < 0.2)]
    data["w"] = rng.integers(0, 4, rows) + (rng.random() < 0.5)
    data["o"] = 0.2 * rng.normal(size=rows) * (family != "Gamma")
    eta = x[:, 0] / x[:, 0].std() + 0.8 * (data["g"] == 1) - 0.5 * (data["h"] == "p") + data["o"]
    if family.startswith("binomial"):
        data["y"] = eta > rng.logistic(size=rows)
    elif family in ("poisson", "negative.binomial(2)"):
        data["y"] = rng.poisson(np.exp(eta) * rng.choice([1, 100]))
    elif family == "gaussian":
        data["y"] = (eta + rng.normal(size=rows)) * 10.0 ** rng.integers(-5, 6)
    else:
        data["y"] = rng.gamma(5, np.exp(eta / 2)) * 10.0 ** rng.integers(-3, 4)
    options = {
        "weights": "w",
        "l1_ratio": rng.choice([0, 0.05, 0.5, 1, 1]),
        "standardize": rng.random() < 0.8,
        "unpenalized": ["x1"] * (rng.random() < 0.3),
    }
    return Case(f"y ~ {' + '.join(terms)} + offset(o)", data, family, options)


def row_scores(family, y, eta):
    mean, slope, variance = FAMILIES[family]
    if variance:
        return (y - mean(eta)) * slope(eta) / variance(mean(eta))
    # These links are symmetric, so neither tail loses its digits.
    sign = 2 * y - 1
    return sign * slope(eta) / mean(sign * eta)


def violations(case, model, path):
    """For each penalty, how far the worst column is from its condition, in units of the null score's spread."""
    data, options = case.data, case.options
    design, weights = gl.model_matrix(model).to_numpy(), data["w"].to_numpy() / data["w"].sum()
    y, offset, ratio = data["y"].to_numpy(dtype=float), data["o"].to_numpy(), options["l1_ratio"]
    means = weights @ design[:, 1:]
    centred = design[:, 1:] - means
    deviations = np.sqrt(weights @ centred**2)
    varies = deviations > 1e-12 * np.abs(means)
    scales = deviations if options["standardize"] else np.ones(len(means))
    is_penalised = ~model.params.index[1:].isin(options["unpenalized"])
    factors = is_penalised / is_penalised.mean()
    spread = np.sqrt(np.cov(y - offset, aweights=weights, ddof=0)) if case.family == "gaussian" else 1.0
    found, unit = [], None
    for penalty, (intercept, *slopes) in zip(path.index, path.to_numpy(), strict=True):
        slopes = np.array(slopes)
        eta = (intercept + means @ slopes) + centred @ slopes + offset
        scores = np.where(weights > 0, row_scores(case.family, y, np.where(weights > 0, eta, 1.0)), 0.0)
        unit = unit or np.sqrt(weights @ scores**2)
        pull = (weights * scores) @ centred - penalty * (1 - ratio) * factors * scales**2 * slopes / spread
        bound = penalty * ratio * factors * scales
        gaps = np.where(slopes == 0, np.maximum(np.abs(pull) - bound, 0), np.abs(pull - bound * np.sign(slopes)))
        assert not slopes[~varies].any()
        found.append(max(abs(weights @ scores), (gaps[varies] / deviations[varies]).max()) / unit)
    return np.array(found)
