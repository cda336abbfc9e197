"""Simulated data sets, and the model fitted to each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


@dataclass(frozen=True)
class Workload:
    """Correlated numbers on several scales, factors with uneven levels, and a response."""

    rows: int
    numeric: int
    levels: tuple[int, ...]
    family: str
    link: str | None = None
    interactions: tuple[tuple[str, str], ...] = ()
    as_text: bool = False

    @property
    def numbers(self) -> list[str]:
        return [f"x{j}" for j in range(self.numeric)]

    @property
    def factors(self) -> list[str]:
        return [f"f{j}" for j in range(len(self.levels))]

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join([*self.numbers, *self.factors, *map(":".join, self.interactions)])

    @property
    def columns(self) -> int:
        widths = dict.fromkeys(self.numbers, 1) | {
            name: k - 1 for name, k in zip(self.factors, self.levels, strict=True)
        }
        return 1 + sum(widths.values()) + sum(widths[a] * widths[b] for a, b in self.interactions)

    def frame(self, seed: int = 1981) -> pd.DataFrame:
        rng, n = np.random.default_rng(seed), self.rows
        common, eta, columns = rng.standard_normal(n), np.full(n, -0.5), {}
        for j, name in enumerate(self.numbers):
            x = 0.5 * common + rng.standard_normal(n)
            eta += x * rng.normal(0, 0.7 / np.sqrt(self.numeric))
            columns[name] = x * 10.0 ** (j % 3) + j
        for name, k in zip(self.factors, self.levels, strict=True):
            share = 1 / np.sqrt(np.arange(1, k + 1))
            codes = rng.choice(k, n, p=share / share.sum())
            eta += rng.normal(0, 0.3, k)[codes]
            labels = pd.Series(pd.Categorical.from_codes(codes, [f"L{i:04d}" for i in range(k)]))
            columns[name] = labels.astype(str) if self.as_text else labels
        return pd.DataFrame({"y": self._response(eta, rng), **columns})

    def _response(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.family == "binomial":
            return rng.binomial(1, ndtr(eta) if self.link == "probit" else expit(eta))
        return rng.poisson(np.exp(eta)) if self.family == "poisson" else rng.gamma(2, np.exp(eta) / 2)


WORKLOADS = {
    "small": Workload(200, 3, (3,), "binomial"),
    "cells": Workload(1_000_000, 0, (2, 5, 8), "binomial"),
    "dense": Workload(1_000_000, 30, (), "binomial"),
    "mixed": Workload(500_000, 4, (5, 10, 20, 50), "poisson"),
    "levels": Workload(500_000, 5, (2000,), "binomial"),
    "wide": Workload(50_000, 400, (), "binomial"),
}

SHAPES = {
    "2,000 rows": Workload(2_000, 8, (4, 6), "binomial"),
    "20,000 rows": Workload(20_000, 10, (5, 12), "binomial"),
    "100,000 rows": Workload(100_000, 20, (), "poisson"),
    "three large factors": Workload(300_000, 2, (1000, 300, 100), "poisson"),
    "factor by number": Workload(300_000, 3, (50,), "binomial", interactions=(("x0", "f0"), ("x1", "f0"))),
    "factor by factor": Workload(300_000, 2, (20, 15), "binomial", interactions=(("f0", "f1"),)),
    "text columns": Workload(500_000, 4, (5, 20, 100), "binomial", as_text=True),
    "probit": Workload(500_000, 10, (8,), "binomial", "probit"),
    "Gamma": Workload(500_000, 10, (8,), "Gamma", "log"),
}
