"""Small, awkward, simulated data sets: glmlite's Laplace log-likelihood against glmmTMB's, and glmlite's warnings."""

import json
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import has_r, print_table, run_r

_TERMS = (
    "(1 | g)",
    "(1 | g)",
    "(0 + x | g)",
    "(x | g)",
    "(x || g)",
    "(x + z | g)",
    "(1 | g/h)",
    "(1 | g) + (1 | h)",
    "(x | g) + (1 | h)",
)
_FAMILIES = (
    ("binomial", "logit"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("poisson", "log"),
    ("negative.binomial", "log"),
    ("Gamma", "log"),
    ("gaussian", "identity"),
)
# Log-likelihoods that differ by less are the same.
_SAME = 1e-5


class Case(NamedTuple):
    """A model and its data."""

    formula: str
    frame: pd.DataFrame
    family: str
    link: str


def case(seed: int) -> Case:
    """Few and uneven groups, variances from zero to large, rare outcomes, and skewed, badly scaled predictors."""
    rng = np.random.default_rng(seed)
    (family, link), terms = _FAMILIES[rng.integers(len(_FAMILIES))], _TERMS[rng.integers(len(_TERMS))]
    groups = rng.choice([3, 5, 8, 15, 40])
    sizes = 1 + rng.poisson(rng.choice([2, 5, 15]) * rng.gamma(1.5, 1 / 1.5, groups))
    g = np.repeat(np.arange(groups), np.maximum(sizes, np.ceil(16 / groups).astype(int)))
    count = len(g)
    h, z = rng.integers(rng.choice([3, 6]), size=count), rng.normal(size=count)
    x = rng.normal(size=count) if rng.random() < 0.6 else rng.lognormal(size=count) / 2
    spreads = rng.choice([0, 0.2, 0.7, 2.0], 3)
    eta = rng.choice([-2, 0, 1]) + 0.4 * x + rng.normal(0, spreads[0], groups)[g]
    eta += ("x" in terms) * rng.normal(0, spreads[1] / 2, groups)[g] * x + ("h" in terms) * rng.normal(
        0, spreads[2], 6
    )[h]
    trials = rng.integers(1, rng.choice([2, 2, 12]), count)
    mean = gl.Binomial(link).link.inverse(eta.clip(-30, 6)) if family != "gaussian" else eta
    y = {
        "binomial": lambda: rng.binomial(trials, mean),
        "poisson": lambda: rng.poisson(mean),
        "negative.binomial": lambda: rng.poisson(
            mean * rng.gamma(*(lambda k: (k, 1 / k))(rng.choice([0.5, 3, 100])), count)
        ),
        "Gamma": lambda: mean * rng.gamma(2, 0.5, count),
        "gaussian": lambda: (mean + rng.standard_t(4, count)) * rng.choice([1e-3, 1, 1e4]),
    }[family]()
    frame = pd.DataFrame({"y": y, "n": trials, "x": x * rng.choice([1, 1, 0.01, 100]), "z": z + rng.choice([0, 20])})
    response = "cbind(y, n - y)" if family == "binomial" else "y"
    return Case(f"{response} ~ x + z + {terms}", frame.assign(g=g, h=h), family, link)


def in_r(cases: list[Case]) -> list[dict]:
    """The fits of glmmTMB."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cases.json")
        file.write_text(json.dumps([own._asdict() | {"frame": own.frame.to_dict("list")} for own in cases]))
        return run_r("awkward.R", file)["fits"]


def _fitted(own: Case) -> tuple[float, list[str]]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = gl.fit_mixed(own.formula, own.frame, own.family, link=own.link, reml=False, quadrature=1)
    return model.llf, [" ".join(str(each.message).split()[:3]) for each in caught]


def run(count: int = 200) -> None:
    """Print how the log-likelihoods compare, and how often each package warns."""
    cases = list(map(case, range(count)))
    ours, messages = zip(*map(_fitted, cases), strict=True)
    tally = Counter(f"glmlite warns: {message} ..." for own in messages for message in own)
    if has_r("glmmTMB"):
        theirs = in_r(cases)
        gains = np.array(ours) - np.array([fit["llf"] for fit in theirs], dtype=float)
        tally["glmlite's log-likelihood is higher"] = int((gains > _SAME).sum())
        tally["They are the same"] = int((np.abs(gains) <= _SAME).sum())
        tally["glmmTMB's is higher"] = int((gains < -_SAME).sum())
        tally["glmmTMB gives none"] = int(np.isnan(gains).sum())
        tally["glmmTMB warns"] = sum(fit["warned"] for fit in theirs)
    print_table(f"Of {count} data sets", [{"": label, "Fits": str(number)} for label, number in tally.items()])
