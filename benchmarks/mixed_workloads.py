"""Simulated data sets with random effects. Each function gives a frame, a formula and a family.

`scale` multiplies the rows and the groups.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Workload(NamedTuple):
    """A model and its data."""

    frame: pd.DataFrame
    formula: str
    family: str


class _Draws:
    """Standard normal predictors with fixed coefficients, to whose η the groups' effects are then added."""

    def __init__(self, seed: int, rows: int, predictors: int) -> None:
        self.rng, self.rows = np.random.RandomState(seed), rows
        order = np.arange(predictors)
        self.frame = pd.DataFrame(self.rng.standard_normal((rows, predictors)), columns=[f"x{j + 1}" for j in order])
        self.eta = self.frame.to_numpy() @ (np.cos(order) / np.sqrt(1 + order) / 2)
        self.fixed = " + ".join(self.frame)

    def groups(self, count: int) -> np.ndarray:
        return self.rng.randint(count, size=self.rows)

    def effects(self, codes: np.ndarray, count: int, spread: float) -> np.ndarray:
        return spread * self.rng.standard_normal(count)[codes]

    def workload(self, added: np.ndarray, terms: str, family: str = "binomial", **groups: np.ndarray) -> Workload:
        eta = self.eta + added
        y = self.rng.poisson(np.exp(eta)) if family == "poisson" else self.rng.random_sample(self.rows) < expit(eta)
        return Workload(self.frame.assign(**groups, y=y.astype(int)), f"y ~ {self.fixed} + {terms}", family)


def _one_factor(seed: int, rows: int, predictors: int, count: int, intercept: float, spread: float) -> Workload:
    draws = _Draws(seed, rows, predictors)
    g = draws.groups(count)
    return draws.workload(intercept + draws.effects(g, count, spread), "(1 | g)", g=g)


def small(scale: int = 1) -> Workload:
    """500 rows in 40 groups."""
    return _one_factor(1, 500 * scale, 3, 40 * scale, -0.3, 0.9)


def one_factor(scale: int = 1) -> Workload:
    """200,000 rows in 10,000 groups."""
    return _one_factor(2, 200_000 * scale, 10, 10_000 * scale, -0.5, 0.8)


def slopes(scale: int = 1) -> Workload:
    """50,000 rows in 1,000 groups, with a correlated slope."""
    draws, count = _Draws(3, 50_000 * scale, 4), 1000 * scale
    g = draws.groups(count)
    effects = draws.rng.standard_normal((count, 2)) @ np.linalg.cholesky([[0.81, 0.18], [0.18, 0.25]]).T
    return draws.workload(-0.3 + effects[g, 0] + effects[g, 1] * draws.frame["x1"].to_numpy(), "(1 + x1 | g)", g=g)


def nested(scale: int = 1) -> Workload:
    """100,000 counts in 4,000 rooms of 200 schools."""
    draws = _Draws(4, 100_000 * scale, 4)
    cell = draws.groups(4000 * scale)
    school, room = np.divmod(cell, 20)
    added = 0.3 + draws.effects(school, 200 * scale, 0.4) + draws.effects(cell, 4000 * scale, 0.25)
    return draws.workload(added, "(1 | school/room)", "poisson", school=school, room=room)


def crossed(scale: int = 1, items: int | None = None) -> Workload:
    """100,000 rows of 2,000 subjects and 300 items."""
    draws, subjects, items = _Draws(5, 100_000 * scale, 4), 2000 * scale, items or 300 * scale
    subject, item = draws.groups(subjects), draws.groups(items)
    added = 0.2 + draws.effects(subject, subjects, 0.9) + draws.effects(item, items, 0.6)
    return draws.workload(added, "(1 | subject) + (1 | item)", subject=subject, item=item)


WORKLOADS = {own.__name__: own for own in (small, one_factor, slopes, nested, crossed)}
