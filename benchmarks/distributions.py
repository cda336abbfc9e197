"""Zero-inflated, hurdle, beta, beta-binomial and Tweedie fits with their standard errors, on simulated data.

Each has 200,000 rows and 10 terms: eight numbers and two factors. Two-part models have all ten in both parts, or a
constant second part.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import glmlite as gl
from benchmarks.measure import has_r, in_fresh_process, median_seconds, print_table, run_r, write_for_r

ROWS = 200_000
TERMS = " + ".join([*(f"x{number}" for number in range(8)), "f", "g"])
# The peers stop at their own default tolerances. In standard errors, and in log-likelihood.
_SAME_ESTIMATE, _SAME_LIKELIHOOD = 0.1, 0.01
# For statsmodels' optimisers, whose own caps stop BFGS short of the answer.
_MOST_STEPS = {"bfgs": 500, "newton": 12}


class Contest(NamedTuple):
    """A response, glmlite's call for it, and the R package that has the model."""

    response: str
    fit: Callable[..., Any]
    package: str


_NEGATIVE_BINOMIAL = {"family": "negative.binomial"}
CONTESTS = {
    "zero-inflated Poisson": Contest("poisson", gl.fit_zero_inflated, "pscl"),
    "zero-inflated negative binomial": Contest("negbin", partial(gl.fit_zero_inflated, **_NEGATIVE_BINOMIAL), "pscl"),
    "hurdle Poisson": Contest("poisson", gl.fit_hurdle, "pscl"),
    "hurdle negative binomial": Contest("negbin", partial(gl.fit_hurdle, **_NEGATIVE_BINOMIAL), "pscl"),
    "beta": Contest("share", gl.fit_beta, "betareg"),
    "beta-binomial": Contest("cbind(k, n - k)", gl.fit_beta_binomial, "glmmTMB"),
    "Tweedie": Contest("amount", partial(gl.fit, family=gl.Tweedie(power=None)), "glmmTMB"),
}


def simulated(rows: int = ROWS) -> pd.DataFrame:
    """The terms, and a response for each kind of model."""
    rng = np.random.default_rng(17)
    numbers, f, g = rng.normal(size=(8, rows)), rng.integers(3, size=rows), rng.integers(4, size=rows)
    first, second = (rng.normal(0, 0.2, 8) @ numbers + 0.2 * f - 0.1 * g for _ in range(2))
    mean, is_kept, precision = np.exp(0.8 + first), rng.random(rows) > expit(second - 1), np.exp(2 + second)
    share = rng.beta(precision * expit(first), precision * expit(-first)).clip(1e-12, 1 - 1e-12)
    trials = rng.integers(5, 50, rows)
    columns = {f"x{number}": column for number, column in enumerate(numbers)}
    return pd.DataFrame(columns).assign(
        f=pd.Categorical.from_codes(f, list("abc")),
        g=pd.Categorical.from_codes(g, list("abcd")),
        poisson=rng.poisson(mean) * is_kept,
        negbin=rng.poisson(rng.gamma(2, mean / 2)) * is_kept,
        share=share,
        n=trials,
        k=rng.binomial(trials, share),
        amount=rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
    )


def _formula(name: str, second: str | None) -> str:
    return f"{CONTESTS[name].response} ~ {TERMS}" + (f" | {second}" if second else "")


def _time_glmlite(name: str, second: str | None) -> dict[str, Any]:
    frame, fit = simulated(), partial(CONTESTS[name].fit, _formula(name, second))

    def with_errors(rows: pd.DataFrame) -> tuple[Any, ...]:
        model = fit(rows)
        return model.params, model.bse, model.llf

    with_errors(frame.head(2000))
    seconds, (params, errors, llf) = median_seconds(partial(with_errors, frame))
    # The slopes of the numbers in the first part have the same order in every package.
    return {"seconds": seconds, "slopes": params.to_numpy()[1:9], "errors": errors.to_numpy()[1:9], "llf": llf}


def _time_r(name: str, second: str | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        write_for_r(simulated(), Path(folder))
        return run_r("distributions.R", folder, name, f"{CONTESTS[name].response} ~ {TERMS}", second or "1")


def _time_statsmodels(name: str, second: str | None) -> dict[str, Any] | None:
    """On ready matrices, by the quicker of its optimisers that converge.

    Its own hurdle has another zero part, so ours is put together from its logit and its truncated counts.
    """
    import statsmodels.api as sm
    from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson
    from statsmodels.othermod.betareg import BetaModel

    warnings.simplefilter("ignore")
    frame = simulated()
    x, z = (gl.model_matrix(f"~ {terms}", frame).to_numpy() for terms in (TERMS, second or "1"))
    y = frame.get(CONTESTS[name].response, frame["k"]).to_numpy()
    makers = {
        "zero-inflated Poisson": lambda: [sm.ZeroInflatedPoisson(y, x, z)],
        "zero-inflated negative binomial": lambda: [sm.ZeroInflatedNegativeBinomialP(y, x, z)],
        "hurdle Poisson": lambda: [TruncatedLFPoisson(y, x), sm.Logit(y > 0, z)],
        "hurdle negative binomial": lambda: [TruncatedLFNegativeBinomialP(y, x), sm.Logit(y > 0, z)],
        "beta": lambda: [BetaModel(y, x, exog_precision=z)],
    }
    if name not in makers:
        return None

    def with_errors(method: str) -> dict[str, Any]:
        results = [model.fit(method=method, maxiter=_MOST_STEPS[method], disp=False) for model in makers[name]()]
        slopes = slice(first := 1 + z.shape[1] * name.startswith("zero"), first + 8)
        errors = [result.bse for result in results]
        return {"slopes": results[0].params[slopes], "errors": errors, "llf": sum(result.llf for result in results)}

    runs = [median_seconds(partial(with_errors, method)) for method in _MOST_STEPS]
    best = np.nanmax([found["llf"] for _, found in runs])
    seconds, found = min((run for run in runs if run[1]["llf"] > best - _SAME_LIKELIHOOD), key=lambda run: run[0])
    return found | {"seconds": seconds}


def _contest(name: str, second: str | None) -> dict[str, str]:
    print(f"timing {name}", file=sys.stderr)
    package, ours = CONTESTS[name].package, in_fresh_process(_time_glmlite, name, second)
    peers = {"R": _time_r(name, second) if has_r(package) else None}
    peers["statsmodels"] = in_fresh_process(_time_statsmodels, name, second) if find_spec("statsmodels") else None
    row = {"Model": name, "Second part": {None: "", "1": "constant"}.get(second, "10 terms")}
    row |= {"glmlite": f"{ours['seconds']:.3g}", "R's package": package}
    for peer, theirs in peers.items():
        if theirs:
            gaps = (theirs["slopes"] - ours["slopes"]) / ours["errors"]
            np.testing.assert_allclose(gaps, 0, atol=_SAME_ESTIMATE, err_msg=peer)
            np.testing.assert_allclose(theirs["llf"], ours["llf"], 0, _SAME_LIKELIHOOD, err_msg=peer)
            row[peer] = f"{theirs['seconds']:.3g} ({theirs['seconds'] / ours['seconds']:.1f})"
    return row


def run() -> None:
    """Print the times, with their ratios to glmlite's in brackets. It takes about a quarter of an hour."""
    seconds = {name: (None,) if name == "Tweedie" else (TERMS, "1") for name in CONTESTS}
    print_table("Seconds (the answers agree)", [_contest(name, own) for name in CONTESTS for own in seconds[name]])
