"""Simulated data for the timings of the elastic net. Each frame has its ten folds in a column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

_LEVELS = (2, 3, 5, 10, 15, 20, 35, 50, 60, 100)


class Workload(NamedTuple):
    """A frame of predictors with ``y``, ``fold`` and perhaps ``exposure``. Factors have treatment contrasts."""

    frame: pd.DataFrame
    family: str
    l1_ratio: float = 1.0

    @property
    def predictors(self) -> list[str]:
        """The columns that are penalised."""
        return [name for name in self.frame if name not in ("y", "fold", "exposure")]


def logistic(rows: int, columns: int, signals: int, size: float, seed: int) -> Workload:
    """Numbers on unequal scales, of which neighbours correlate at 0.5 and a few have an effect."""
    random = np.random.RandomState(seed)
    x = random.standard_normal((rows, columns))
    for at in range(1, columns):
        x[:, at] = 0.5 * x[:, at - 1] + 0.75**0.5 * x[:, at]
    effects = np.zeros(columns)
    effects[random.choice(columns, signals, replace=False)] = size * random.standard_normal(signals)
    y = random.uniform(size=rows) < 1 / (1 + np.exp(0.5 - x @ effects))
    frame = pd.DataFrame(x * random.uniform(0.5, 3, columns), columns=[f"x{at}" for at in range(columns)])
    rest = pd.DataFrame({"y": y.astype(float), "fold": random.permutation(rows) % 10 + 1})
    return Workload(pd.concat([frame, rest], axis=1), "binomial")


def factors(rows: int = 300_000) -> Workload:
    """Claims with an exposure, on ten factors whose levels are unevenly filled. One level in three has an effect."""
    random = np.random.RandomState(3)
    columns, eta = {}, np.full(rows, -1.5)
    for at, count in enumerate(_LEVELS):
        codes = random.choice(count, rows, p=random.dirichlet(np.full(count, 3.0)))
        eta += (0.25 * random.standard_normal(count) * (random.uniform(size=count) < 1 / 3))[codes]
        columns[f"f{at}"] = pd.Categorical(codes)
    exposure = random.uniform(0.1, 1.5, rows)
    y = random.poisson(exposure * np.exp(eta)).astype(float)
    return Workload(
        pd.DataFrame(columns).assign(exposure=exposure, y=y, fold=random.permutation(rows) % 10 + 1), "poisson"
    )


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "tall": lambda: logistic(100_000, 50, 15, 0.4, 2),
    "factors": factors,
    "wide": lambda: logistic(500, 5_000, 20, 1.0, 4),
    "wide, l1_ratio 0.1": lambda: logistic(500, 5_000, 20, 1.0, 4)._replace(l1_ratio=0.1),
    "small": lambda: logistic(200, 7, 3, 1.0, 1),
}
