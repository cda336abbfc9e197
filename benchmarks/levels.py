"""How time and memory grow with a factor's levels, on simulated data with 50 rows for each."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from scipy.special import expit

import glmlite as gl
from benchmarks.measure import print_table

LEVELS, ROWS_FOR_EACH = (300, 3000), 50
_TURNS = 3
_TERMS = "x + z + a + f"


def _frame(levels: int) -> pd.DataFrame:
    """`room` is nested in the factor `f`. `year` and `firm` cross it, and the firms are as many as the levels."""
    rng, rows = np.random.default_rng(0), levels * ROWS_FOR_EACH
    f, a = rng.permutation(np.arange(rows) % levels), rng.integers(4, size=rows)
    room, (x, z) = 5 * f + rng.integers(5, size=rows), rng.normal(size=(2, rows))
    eta = 0.5 * x - 0.3 * z + 0.2 * a - 0.3 + rng.normal(0, 0.3, levels)[f] + rng.normal(0, 0.3, 5 * levels)[room]
    count, share = rng.poisson(np.exp(eta + 0.5)), rng.beta(10 * expit(eta), 10 * expit(-eta)).clip(1e-6, 1 - 1e-6)
    columns = {
        "f": pd.Categorical(f),
        "a": pd.Categorical(a),
        "x": x,
        "z": z,
        "room": room,
        "year": rng.integers(50, size=rows),
        "firm": rng.integers(levels, size=rows),
        "weight": rng.uniform(1, 3, rows),
        "y": rng.binomial(1, expit(eta)),
        "score": eta + rng.normal(size=rows),
        "grade": pd.Categorical(np.digitize(eta + rng.logistic(size=rows), [-1, 0, 1]), ordered=True),
        "count": count * (rng.random(rows) < 0.75),
        "share": share,
        "hits": rng.binomial(10, share),
    }
    return pd.DataFrame(columns)


_logistic = partial(gl.fit, f"y ~ {_TERMS}", family="binomial")
FITS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "Logistic": _logistic,
    "HC3": partial(_logistic, cov_type="HC3"),
    "Clustered by the factor": partial(_logistic, cluster="f"),
    "Clustered by rooms": partial(_logistic, cluster="room"),
    "Clustered by firms": partial(_logistic, cluster="firm"),
    "Clustered by firms and years": partial(_logistic, cluster=["firm", "year"]),
    "HC3, clustered by rooms": partial(_logistic, cluster="room", cov_type="HC3"),
    "A survey of firms": partial(_logistic, survey=gl.Survey(weights="weight", cluster="firm")),
    "A normal prior": partial(_logistic, prior=scipy.stats.norm(0, 2.5)),
    "`fit_ordinal`": partial(gl.fit_ordinal, f"grade ~ {_TERMS}"),
    "`fit_multinomial`": partial(gl.fit_multinomial, f"grade ~ {_TERMS}"),
    "`fit_zero_inflated`": partial(gl.fit_zero_inflated, f"count ~ {_TERMS} | x"),
    "`fit_hurdle`": partial(gl.fit_hurdle, f"count ~ {_TERMS}"),
    "`fit_beta`": partial(gl.fit_beta, f"share ~ {_TERMS}"),
    "`fit_beta_binomial`": partial(gl.fit_beta_binomial, f"cbind(hits, 10 - hits) ~ {_TERMS}"),
    "`fit_gee` by rooms": partial(
        gl.fit_gee, f"y ~ {_TERMS}", family="binomial", cluster="room", correlation="exchangeable"
    ),
    "`fit_smooth`": partial(gl.fit_smooth, "y ~ s(x) + z + a + f", family="binomial"),
    "`fit_mixed`, linear, with rooms": partial(gl.fit_mixed, f"score ~ {_TERMS} + (1 | room)"),
    "`fit_mixed`, logistic, with rooms": partial(gl.fit_mixed, f"y ~ {_TERMS} + (1 | room)", family="binomial"),
}
VERBS: dict[str, Callable[[Any], Any]] = {
    "`vif`": gl.vif,
    "`wald_test` of the factor": lambda model: gl.wald_test(model, "f"),
    "`emmeans` of another factor": lambda model: gl.emmeans(model, "a"),
    "`emmeans` of the factor": lambda model: gl.emmeans(model, "f"),
}


def _row(label: str, calls: list[Callable[[], Any]]) -> dict[str, str]:
    """The sizes take turns, so that both see the same machine."""
    calls[0]()
    times = np.empty((_TURNS, len(calls)))
    for turn, size in np.ndindex(times.shape):
        started = time.perf_counter()
        calls[size]()
        times[turn, size] = time.perf_counter() - started
    tracemalloc.start()
    calls[-1]()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    fewer, more = np.median(times, axis=0)
    sizes = {f"{levels:,} levels": f"{seconds:.2g}" for levels, seconds in zip(LEVELS, (fewer, more), strict=True)}
    return {"Seconds": label, **sizes, "Ratio": f"{more / fewer:.1f}", "Peak MB": f"{peak:.0f}"}


def run() -> None:
    """Print the table."""
    frames = list(map(_frame, LEVELS))
    with warnings.catch_warnings(action="ignore", category=gl.GlmliteWarning):
        rows = [
            _row(label, [lambda fit=fit, frame=frame: fit(frame).bse for frame in frames])
            for label, fit in FITS.items()
        ]
        for ending, fit in (("", FITS["Logistic"]), (", with HC3", FITS["HC3"])):
            models = list(map(fit, frames))
            rows += [_row(label + ending, [partial(verb, model) for model in models]) for label, verb in VERBS.items()]
    print_table("A fit with its standard errors, or what follows it", rows)
