"""A row far out in a predictor, and fitted all but exactly, must not stop the iterations short of the estimate."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmlite as gl


@pytest.mark.parametrize("far", [1e6, 1e8, 1e10])
@pytest.mark.parametrize(("rows", "partitions"), [(20_000, 0), (120_000, 3)])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_estimate_is_that_of_the_other_rows(far, rows, partitions, family):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    others = pd.DataFrame({"x": x, "z": z, "y": (rng.random(rows) < 1 / (1 + np.exp(0.05 * x - z))) * 1})
    data = pd.concat([others, pd.DataFrame({"x": [far], "z": [0.0], "y": [0]})], ignore_index=True)
    found = gl.fit("y ~ x + z", dd.from_pandas(data, partitions) if partitions else data, family)
    expected = gl.fit("y ~ x + z", others, family)
    assert found.converged and found.separation is None
    assert ((found.params - expected.params) / expected.bse).abs().max() < 1e-3
    np.testing.assert_allclose(found.bse, expected.bse, rtol=1e-3)
