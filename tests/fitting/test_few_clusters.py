"""HC2 and HC3 for clusters, against vcovCL and against the jackknife."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.recorded import dependent

import glmlite as gl

RECORDED, DATA = dependent()


def jackknife(model, groups):
    """The errors from one scoring step without each cluster, for least squares or a Poisson fit."""
    design, residuals = gl.model_matrix(model).to_numpy(), model.resid_response.to_numpy()
    weights = model.family.variance(model.fittedvalues.to_numpy())
    others = (np.asarray(groups != own) for own in np.unique(groups))
    steps = [
        np.linalg.solve(design[own].T * weights[own] @ design[own], design[own].T @ residuals[own]) for own in others
    ]
    return np.linalg.norm(steps, axis=0)


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
@pytest.mark.parametrize("case", RECORDED["few"], ids=lambda case: case["formula"])
def test_as_vcovcl(case, cov_type):
    for data in (DATA, dd.from_pandas(DATA, 3)):
        model = gl.fit(case["formula"], data, case["family"], cluster=case["cluster"], cov_type=cov_type)
        assert_allclose(model.bse, case[cov_type], rtol=1e-7)


def test_skewed_counts_get_the_jackknife_where_vcovcl_is_many_times_too_large():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": np.arange(240) // 30, "x": rng.normal(size=240)})
    rows["y"] = rng.poisson(np.exp(2 * rows["x"] + 0.3 * rng.normal(size=8)[rows["g"]]))
    model = gl.fit("y ~ x", rows, "poisson", cluster="g", cov_type="HC3", control=gl.Control(epsilon=1e-14))
    assert_allclose(model.bse, jackknife(model, rows["g"]), rtol=1e-6)
    assert "Bell and McCaffrey" in str(model.summary())


def test_clusters_too_large_for_a_matrix_beside_a_large_factor():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"g": np.arange(240_000) % 3, "x": rng.normal(size=240_000), "f": rng.integers(0, 35, 240_000)})
    rows["y"] = rows["x"] * (1 + rows["g"] / 50) + rng.normal(size=240_000)
    model = gl.fit("y ~ x + factor(f)", rows, cluster="g", cov_type="HC3")
    assert_allclose(model.bse, jackknife(model, rows["g"]), rtol=1e-6)


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
def test_frequency_weights_are_repeated_rows_and_zero_weights_are_none(cov_type):
    rows, options = DATA.assign(weight=1.0 * (DATA["id"] > 6)), {"cluster": "site", "cov_type": cov_type}
    model = gl.fit("hit ~ x", rows, "binomial", freq_weights="k", weights="weight", **options)
    repeated = gl.fit("hit ~ x", rows.loc[rows.index.repeat(rows["k"] * (rows["id"] > 6))], "binomial", **options)
    assert_allclose(model.bse, repeated.bse)


def test_what_one_cluster_decides_has_no_error_and_the_rest_keep_theirs():
    with pytest.warns(gl.GlmliteWarning, match="one cluster alone decides"):
        model = gl.fit("y ~ x + factor(site)", DATA, cluster="site", cov_type="HC3")
    within = DATA.assign(**(DATA[["x", "y"]] - DATA.groupby("site")[["x", "y"]].transform("mean")))
    assert model.bse.drop("x").isna().all()
    assert model.bse["x"] == pytest.approx(jackknife(gl.fit("y ~ 0 + x", within), DATA["site"]).item())


def test_a_parametric_bootstrap_does_not_ignore_clusters():
    with pytest.raises(gl.GlmliteError, match="ignores the fit's clusters"):
        gl.bootstrap(gl.fit("y ~ x", DATA, cluster="site"), 5, parametric=True)
