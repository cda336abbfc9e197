"""Simulated data with a large factor, and the dense route against which its elimination is held."""

import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

from glmlite.engine import layout
from glmlite.solve import cholesky


def frame(levels, rows=25, seed=0):
    """The levels of `f` differ in size. `within` is nested in it, it is nested in `around`, and the others cross it."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(levels), rng.integers(rows * 3 // 5, rows * 7 // 5 + 1, levels)))
    n = len(codes)
    x, z, a = rng.normal(size=n), rng.lognormal(size=n), rng.integers(0, 4, n)
    eta = 0.5 * x - 0.1 * z + 0.2 * a + rng.normal(0, 0.3, levels)[codes]
    share = rng.beta(8 * expit(eta), 8 * expit(-eta)).clip(1e-4, 1 - 1e-4)
    counts, successes = rng.poisson(np.exp(eta + 1)), rng.binomial(10, share)
    return pd.DataFrame(
        {
            "f": pd.Categorical.from_codes(codes, [f"L{level:04}" for level in range(levels)]),
            "a": pd.Categorical.from_codes(a, list("abcd")),
            "x": x,
            "z": 1e4 * z + 3e5,
            "y": rng.binomial(1, expit(eta)),
            "normal": eta + rng.normal(size=n) * (1 + x**2),
            "counts": counts,
            "inflated": counts * (rng.random(n) < 0.6),
            "share": share,
            "s": successes,
            "t": 10 - successes,
            "grade": pd.Categorical(np.digitize(eta + rng.logistic(size=n), [-0.5, 0.8]), ordered=True),
            "within": codes * 5 + rng.integers(0, 5, n),
            "around": codes // 4,
            "few": rng.integers(0, 12, n),
            "many": rng.integers(0, n // 4, n),
            "visit": np.arange(n),
            "w": rng.uniform(1, 3, n),
        }
    )


@contextmanager
def nothing_eliminated():
    with mock.patch.object(layout, "_WORTH_ELIMINATING", np.inf):
        yield


def both_ways(work):
    """What it gives with the factor eliminated and without, each with the warnings' texts."""

    def noted():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return work(), [str(warning.message) for warning in caught]

    with mock.patch.object(cholesky, "_over_block", wraps=cholesky._over_block) as solves:
        eliminated = noted()
    assert solves.called, "The design is too small for its factor to be eliminated."
    with nothing_eliminated():
        return eliminated, noted()
