"""What a formula learns under frequency weights that are shares, and not counts."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.lognormal(size=60), "y": rng.normal(size=60), "n": np.arange(60) % 4})
REPEATED = DATA.loc[DATA.index.repeat(DATA["n"])]


def schema(summary, data, weights=None):
    """The value of a summary, read from a prediction that is all offset."""
    model = gl.fit(f"y ~ 1 + offset(x * {summary})", data, freq_weights=weights)
    return np.diff(model.predict({"x": [0.0, 1.0]})).item()


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("median(x)", REPEATED["x"].median()),
        ("quantile(x, 0.9)", REPEATED["x"].quantile(0.9)),
        ("quantile(x, 0.3, type = 6)", np.quantile(REPEATED["x"], 0.3, method="weibull")),
        ("sd(x)", REPEATED["x"].std()),
        ("mean(x, trim = 0.1)", np.sort(REPEATED["x"])[9:-9].mean()),
    ],
)
@pytest.mark.parametrize("weights", ["n", "n / 90", "n / 7", "n * 1e-9"])
def test_shares_in_whole_ratios_learn_as_repeated_rows(summary, expected, weights):
    assert schema(summary, DATA, weights) == pytest.approx(expected)


@pytest.mark.parametrize("spread", [0.1, 3, 30])
def test_the_extreme_quantiles_are_the_extremes(spread):
    weights = np.exp(spread * np.random.default_rng(1).normal(size=60))
    weights[[DATA["x"].argmin(), DATA["x"].argmax()]] = weights.min()
    found = [schema(f"quantile(x, {share})", DATA, weights / weights.sum()) for share in (0, 1)]
    assert_allclose(found, [DATA["x"].min(), DATA["x"].max()])


def test_partitions_learn_the_same_knots():
    shares = gl.fit("y ~ ns(x, 3)", dd.from_pandas(DATA, npartitions=3), freq_weights="n / 90")
    assert_allclose(shares.params, gl.fit("y ~ ns(x, 3)", REPEATED).params)
