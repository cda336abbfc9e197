"""A million simulated proportions under an empirical prior."""

import numpy as np

import glmlite as gl
from benchmarks.measure import in_fresh_process, median_seconds, print_table

ITEMS = 1_000_000


def _million(median_trials: int, spread: float) -> dict[str, str]:
    """The time grows with the number of distinct counts, so the trials are log-normal with a given spread."""
    rng = np.random.default_rng(0)
    trials = rng.lognormal(np.log(median_trials), spread, ITEMS).astype(int)
    successes = rng.binomial(trials, rng.beta(2, 200, ITEMS))
    estimates, _ = median_seconds(lambda: gl.proportion(successes, trials, prior="empirical").estimate)
    table, _ = median_seconds(lambda: gl.proportion(successes, trials, prior="empirical").to_frame())
    return {
        "median trials": f"{median_trials:,}",
        "most trials": f"{trials.max():,}",
        "prior and estimates": f"{estimates:.2g}",
        "with intervals": f"{table:.2g}",
    }


def run() -> None:
    """Print the table."""
    print_table(
        'Seconds for a million items with prior="empirical"',
        [in_fresh_process(_million, *trials) for trials in ((100, 1.0), (1000, 2.0))],
    )
