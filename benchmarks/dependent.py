"""GEE, a survey and a mixed logit on simulated data, against geepack, statsmodels, survey, mlogit and xlogit."""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import has_r, in_fresh_process, median_seconds, peak_megabytes, print_table, run_r, write_for_r

_ROWS = 200_000
_FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 + g"
_ATTRIBUTES = [f"x{number}" for number in range(6)]
_CHOICE = f"chosen ~ {' + '.join(_ATTRIBUTES)} | 0"
# The rows of a cluster, and the working correlation. statsmodels' AR(1) has another estimator of α.
_GEES = ((5, "exchangeable"), (5, "ar1"), (50, "exchangeable"), (50, "ar1"))
# The numbers of random tastes and of draws.
_MIXED_LOGITS = ((2, 200), (6, 200), (6, 1000))
# In standard errors. R's GEE stops early; and the others' plain draws leave them this far from the exact estimate.
_SAME = {"geepack": 0.01, "statsmodels": 1.0, "survey": 1e-4, "mlogit": 3.0, "xlogit": 3.0}


def panel(size: int) -> pd.DataFrame:
    """Clusters of one size with a binary response, in 100 strata, with skewed weights."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(_ROWS, 5)), columns=_ATTRIBUTES[:5])
    frame = frame.assign(id=np.arange(_ROWS) // size, visit=np.arange(_ROWS) % size + 1)
    frame = frame.assign(g=pd.Categorical(rng.choice(list("abcd"), _ROWS)), stratum=frame["id"] % 100)
    eta = frame[_ATTRIBUTES[:5]] @ [0.5, -0.3, 0.2, 0, 0.1] + rng.normal(size=_ROWS // size)[frame["id"]]
    return frame.assign(y=(rng.logistic(eta) > 0.5).astype(float), weight=rng.lognormal(4, 0.7, _ROWS))


def choices(tastes: int) -> pd.DataFrame:
    """400 people, who each choose ten times among four options."""
    rng = np.random.default_rng(2)
    rows = np.arange(400 * 10 * 4)
    frame = pd.DataFrame(rng.normal(size=(len(rows), 6)), columns=_ATTRIBUTES)
    own = np.linspace(-1, 1, 6) + 0.8 * rng.normal(size=(400, 6)) * (np.arange(6) < tastes)
    utilities = ((frame.to_numpy() * own[rows // 40]).sum(axis=1) + rng.gumbel(size=len(rows))).reshape(-1, 4)
    chosen = (utilities == utilities.max(axis=1, keepdims=True)).ravel().astype(int)
    return frame.assign(occasion=rows // 4, person=rows // 40, option=rows % 4, chosen=chosen)


def _timed(fit: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> dict[str, Any]:
    def call() -> dict[str, Any]:
        model = fit(frame)
        return {"params": np.asarray(model.params), "bse": np.asarray(model.bse)}

    fit(frame.head(len(frame) // 20))
    megabytes, (seconds, found) = peak_megabytes(call), median_seconds(call)
    return found | {"seconds": seconds, "megabytes": megabytes}


def _statsmodels(correlation: str, frame: pd.DataFrame) -> dict[str, Any]:
    import statsmodels.api as sm

    structure = (
        sm.cov_struct.Exchangeable
        if correlation == "exchangeable"
        else partial(sm.cov_struct.Autoregressive, grid=True)
    )

    def call() -> Any:
        return sm.GEE.from_formula(_FORMULA, "id", frame, family=sm.families.Binomial(), cov_struct=structure()).fit()

    seconds, model = median_seconds(call)
    # patsy puts the factor first.
    order = [0, *range(4, 9), 1, 2, 3]
    return {"seconds": seconds, "params": model.params.to_numpy()[order]}


def _xlogit(tastes: int, draws: int, frame: pd.DataFrame) -> dict[str, Any]:
    from xlogit import MixedLogit

    def call() -> Any:
        model, random = MixedLogit(), dict.fromkeys(_ATTRIBUTES[:tastes], "n")
        ids = {"alts": frame["option"], "ids": frame["occasion"], "panels": frame["person"]}
        model.fit(frame[_ATTRIBUTES], frame["chosen"], _ATTRIBUTES, **ids, randvars=random, n_draws=draws, verbose=0)
        return model.coeff_

    with warnings.catch_warnings(action="ignore"):
        seconds, params = median_seconds(call)
    return {"seconds": seconds, "params": params}


def _in_r(package: str, frame: pd.DataFrame, *arguments: object) -> dict[str, dict[str, Any]]:
    if not has_r(package):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        write_for_r(frame, Path(folder))
        return {package: run_r("dependent.R", folder, package, *arguments)}


def _row(ours: dict[str, Any], peers: dict[str, dict[str, Any]], exact: Any = None) -> dict[str, str]:
    """The times, once the answers agree with ours, or with an `exact` fit's."""

    def distance(found: dict[str, Any]) -> float:
        params, errors = (ours["params"], ours["bse"]) if exact is None else (exact.params, exact.bse)
        # A spread's sign means nothing.
        return float(np.abs((np.abs(found["params"]) - np.abs(params)) / errors).max())

    row = {"glmlite": f"{ours['seconds']:.3g}", "MB": f"{ours['megabytes']:.0f}"}
    row |= {} if exact is None else {"glmlite is off by": f"{distance(ours):.2g}"}
    for name, theirs in peers.items():
        np.testing.assert_array_less(distance(theirs), _SAME[name], name)
        if exact is None and "bse" in theirs:
            np.testing.assert_allclose(theirs["bse"], ours["bse"], rtol=1e-4, err_msg=name)
        row[name] = f"{theirs['seconds']:.3g} ({theirs['seconds'] / ours['seconds']:.1f})"
        row[f"{name} is off by"] = f"{distance(theirs):.2g}"
    return row


def _gee(size: int, correlation: str) -> dict[str, str]:
    print(f"timing {correlation} clusters of {size}", file=sys.stderr)
    frame = panel(size)
    fit = partial(gl.fit_gee, _FORMULA, family="binomial", cluster="id", correlation=correlation, time="visit")
    peers = _in_r("geepack", frame, _FORMULA, correlation)
    peers["statsmodels"] = in_fresh_process(_statsmodels, correlation, frame)
    return {"Cluster": str(size), "Correlation": correlation} | _row(in_fresh_process(_timed, fit, frame), peers)


def _survey(cluster: str | None) -> dict[str, str]:
    print("timing a survey", file=sys.stderr)
    frame, design = panel(50), gl.Survey(weights="weight", cluster=cluster, strata="stratum")
    ours = in_fresh_process(_timed, partial(gl.fit, _FORMULA, family="quasibinomial", survey=design), frame)
    return {"Units": "clusters" if cluster else "rows"} | _row(
        ours, _in_r("survey", frame, _FORMULA, f"~ {cluster or 1}")
    )


def _mixed_logit(tastes: int, draws: int) -> dict[str, str]:
    print(f"timing {tastes} tastes with {draws} draws", file=sys.stderr)
    frame, random = choices(tastes), dict.fromkeys(_ATTRIBUTES[:tastes], "normal")
    fit = partial(gl.fit_choice, _CHOICE, chooser="occasion", alternative="option", random=random, panel="person")
    peers = _in_r("mlogit", frame, _CHOICE, tastes, draws) | {"xlogit": in_fresh_process(_xlogit, tastes, draws, frame)}
    row = _row(in_fresh_process(_timed, partial(fit, draws=draws), frame), peers, fit(frame, draws=2**14, rng=1))
    seconds, default = median_seconds(partial(fit, frame))
    return {"Tastes": str(tastes), "Draws": str(draws)} | row | {"By default": f"{seconds:.3g}, {default.draws} draws"}


def run() -> None:
    """Print the times, with their ratios to glmlite's in brackets. It takes ten minutes."""
    print_table("GEE, seconds", [_gee(*own) for own in _GEES])
    print_table("A survey, seconds", [_survey(own) for own in ("id", None)])
    print_table("Mixed logit, seconds", [_mixed_logit(*own) for own in _MIXED_LOGITS])
