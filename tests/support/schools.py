"""Data with a factor of many levels, the same factor as plain columns, and the memory that a call takes."""

import tracemalloc

import numpy as np
import pandas as pd
from scipy.special import expit


def schools(levels, rows, seed=0, *, awkward=True):
    """Pupils in the classes `g` of schools `f`, with markers `h` crossed with both, and a response of each kind.

    If `awkward`, the schools differ in size, two have one pupil, and one has no events.
    """
    rng, count = np.random.default_rng(seed), levels * rows
    f = np.arange(count) % levels
    if awkward:
        shares = np.r_[rng.uniform(0.2, 2, levels - 2), 0, 0]
        f[levels:] = rng.choice(levels, count - levels, p=shares / shares.sum())
    g, h = 3 * f + rng.integers(0, 3, count), rng.integers(0, 6, count)
    x, v = rng.normal(size=(2, count))
    eta = np.sin(2 * x) + 0.3 * v + rng.normal(0, 0.3, levels)[f] + rng.normal(0, 0.7, 3 * levels)[g] + 0.25 * h - 0.6
    has_events = (f != 5) | (not awkward)
    columns = {
        "f": pd.Categorical(f),
        "g": pd.Categorical(g),
        "h": pd.Categorical(h),
        "x": x,
        "v": v,
        "stamp": 1e9 + 1e4 * v,
        "size": np.bincount(f)[f].astype(float),
        "w": rng.uniform(0.5, 2, count),
        "score": eta + rng.normal(size=count),
        "passed": rng.binomial(1, expit(eta)) * has_events,
        "visits": rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, count)) * has_events,
    }
    return pd.DataFrame(columns)


def with_plain_columns(formula, data):
    """The formula and the data with 0/1 columns in place of the term `f`, so that nothing is eliminated."""
    plain = pd.get_dummies(data["f"], prefix="f", prefix_sep="", drop_first=True, dtype=float)
    assert " f " in formula + " "
    return (formula + " ").replace(" f ", f" {' + '.join(plain)} ", 1), data.join(plain)


def peak_numbers(call):
    """The most numbers of eight bytes that a call holds at once."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 8
    finally:
        tracemalloc.stop()
