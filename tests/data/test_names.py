"""A column is a column, whatever its name."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.likelihoods import simulated

import glmlite as gl
from glmlite.sklearn import GLMRegressor

INTERNAL = ["<VOL>", "<offset>", "offset", "<weights>", "weights", "<cluster>", "<present>", "<X>", "X", "<y>", "y"]


@pytest.mark.parametrize("name", INTERNAL)
def test_a_column_beside_arrays_given_as_arguments(name, tmp_path):
    data = simulated(0).assign(gappy=lambda frame: frame.z.where(frame.index > 2))
    arrays = {"offset": data.o.to_numpy(), "weights": data.w.to_numpy(), "cluster": np.arange(80) % 20}
    plain = gl.fit("count ~ x + gappy - gappy", data, "poisson", **arrays)
    data = data.rename(columns={"x": name})
    model = pickle.loads(pickle.dumps(gl.fit(f"count ~ `{name}` + gappy - gappy", data, "poisson", **arrays)))
    assert_allclose([model.params, model.bse], [plain.params, plain.bse])
    assert_allclose(gl.avg_slopes(model), gl.avg_slopes(plain))
    model.save(tmp_path / "model.json")
    with pytest.raises(gl.DataError, match="offset was an array"):
        gl.load(tmp_path / "model.json").predict(data)


@pytest.mark.parametrize("name", ["<offset>", "<present>"])
def test_a_column_in_a_saved_file_and_in_a_dask_pickle(name, tmp_path):
    data = simulated(0).assign(z=lambda frame: frame.z.where(frame.index > 2)).rename(columns={"x": name})
    model = gl.fit(f"count ~ `{name}` + z - z", dd.from_pandas(data, npartitions=2), "poisson")
    model.save(tmp_path / "model.json")
    assert_allclose(gl.load(tmp_path / "model.json").predict(data), model.predict(data))
    assert_allclose(gl.drop1(pickle.loads(pickle.dumps(model))), gl.drop1(model))


@pytest.mark.parametrize("names", [["offset", "weights"], ["y", "X"], ["wave", "wave"]])
def test_a_clusters_name_replaces_no_other_input(names):
    data, ways = simulated(0), np.c_[np.arange(80) % 20, np.arange(80) // 4]
    matrix = np.c_[np.ones(80), data.x]
    named, plain = (
        gl.fit_matrix(matrix, data["count"], "poisson", offset=data.o, weights=data.w, cluster=cluster)
        for cluster in (pd.DataFrame(ways, columns=names), list(ways.T))
    )
    assert_allclose([named.params, named.bse], [plain.params, plain.bse])


def test_predictors_named_like_the_response():
    data = simulated(0)
    predictors = pd.DataFrame({"y": data.x, "<y>": data.z})
    expected = gl.fit("amount ~ x + z", data).fittedvalues
    assert_allclose(gl.fit_matrix(predictors.assign(one=1), data.amount).fittedvalues, expected)
    assert_allclose(GLMRegressor().fit(predictors, data.amount).predict(predictors), expected)


def test_a_matrix_has_an_intercept_only_while_it_keeps_its_column_of_ones():
    data = simulated(0)
    model = gl.fit_matrix(data[["x"]].assign(one=1), data.amount)
    assert (model.df_null, gl.update(model, ". ~ . - one").df_null) == (79, 80)


@pytest.mark.parametrize("term", ["I(x > k)", "ns(x, k + 2)", "cut(x, k + 2)"])
def test_one_label_for_two_variables_is_refused_in_anova(term):
    data = simulated(0)

    def fitted(formula, k):
        return gl.fit(formula, data)

    smaller = fitted(f"amount ~ {term}", 0)
    assert gl.anova(smaller, fitted(f"amount ~ {term} + z", 0)).iloc[1]["Df"] == 1
    with pytest.raises(gl.GlmliteError, match="has other values in each model"):
        gl.anova(smaller, fitted(f"amount ~ {term} + z", 1))


def test_a_local_name_where_an_estimator_is_fitted_goes_before_a_global_one():
    data = simulated(0)
    scope = {"GLMRegressor": GLMRegressor, "degree": 1}
    estimator = eval("GLMRegressor('~ poly(x, degree)')", scope)

    def coefficients(degree):
        return len(estimator.fit(data[["x"]], data.amount).result_.params)

    assert [coefficients(2), coefficients(3)] == [3, 4]
