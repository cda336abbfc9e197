"""What the search for a higher peak costs, on simulated data that has only one."""

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import median_seconds, print_table

MODELS = {
    "probit (concave)": ("hit", {"family": "binomial", "link": "probit"}),
    "cauchit": ("hit", {"family": "binomial", "link": "cauchit"}),
    "Gaussian, log": ("amount", {"link": "log"}),
    "negative binomial": ("count", {"family": "negative.binomial"}),
    "Firth": ("hit", {"family": "binomial", "method": "firth"}),
}


def _milliseconds(rows: int) -> dict[str, str]:
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    mean = np.exp(numbers @ rng.normal(0, 0.3, 5))
    amount = rng.gamma(5, mean / 5)
    data = numbers.assign(hit=rng.random(rows) < mean / (1 + mean), amount=amount, count=rng.poisson(3 * amount))

    def timed(response: str, options: dict[str, str]) -> str:
        seconds, _ = median_seconds(lambda: gl.fit(f"{response} ~ a + b + c + d + e", data, **options).bse, seconds=2)
        return f"{1000 * seconds:.3g}"

    return {"rows": f"{rows:,}", **{label: timed(*model) for label, model in MODELS.items()}}


def run() -> None:
    """Print the table."""
    print_table("Milliseconds for a fit of five numbers", [_milliseconds(rows) for rows in (200, 200_000)])
