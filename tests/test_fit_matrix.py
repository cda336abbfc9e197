"""A ready-made matrix gives the fit that its formula gives."""

import formulaic
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmlite as gl

DATA = gl.datasets.birthwt().assign(size=lambda data: np.where(data["low"] == 1, "small", "normal"))
RIGHT = "C(race) + age + smoke"
MODEL = gl.fit(f"low ~ {RIGHT}", DATA, "binomial")
FRAME = gl.model_matrix(MODEL.formula, DATA)
ARRAY = FRAME.to_numpy()
BUILDERS = {
    "patsy": lambda formula: patsy.dmatrices(formula, DATA),
    "patsy frames": lambda formula: patsy.dmatrices(formula, DATA, return_type="dataframe"),
    "formulaic": lambda formula: formulaic.model_matrix(formula, DATA),
    "formulaic arrays": lambda formula: formulaic.model_matrix(formula, DATA, output="numpy"),
    "formulaic sparse": lambda formula: formulaic.model_matrix(formula, DATA, output="sparse"),
}


def assert_same_fit(model, expected=MODEL):
    for name in ("params", "bse", "deviance", "null_deviance", "df_null", "aic", "iterations"):
        assert_allclose(getattr(model, name), getattr(expected, name), err_msg=name)


@pytest.mark.parametrize("response", ["low", "size"])
@pytest.mark.parametrize("library", BUILDERS)
def test_matrices_of_formula_libraries(library, response):
    y, X = BUILDERS[library](f"{response} ~ {RIGHT}")
    model = gl.fit_matrix(X, y, "binomial")
    assert list(model.params.index) == ["Intercept", "C(race)[T.2]", "C(race)[T.3]", "age", "smoke"]
    assert_same_fit(model)
    assert_allclose(model.predict(X), MODEL.fittedvalues)


@pytest.mark.parametrize("X", [FRAME, pl.from_pandas(FRAME), ARRAY, ARRAY.tolist()], ids=lambda X: type(X).__module__)
def test_frames_and_arrays(X):
    assert_same_fit(gl.fit_matrix(X, DATA["low"], "binomial"))


def test_successes_and_failures():
    assert_same_fit(gl.fit_matrix(ARRAY, np.c_[DATA["low"], 1 - DATA["low"]], "binomial"))


def test_weights_offset_and_subset():
    options = {"weights": DATA["ftv"] + 1, "offset": DATA["lwt"] / 100, "subset": DATA["age"] > 18}
    assert_same_fit(gl.fit_matrix(FRAME, DATA["bwt"], **options), gl.fit(f"bwt ~ {RIGHT}", DATA, **options))


def test_prediction_matches_columns_by_name():
    model = gl.fit_matrix(FRAME, DATA["low"], "binomial")
    assert_allclose(model.predict(FRAME.iloc[:, ::-1]), MODEL.fittedvalues)
    assert_allclose(model.predict(ARRAY[3]), MODEL.fittedvalues[[3]])
    with pytest.raises(gl.DataError, match="5 columns"):
        model.predict(FRAME.drop(columns="age"))


def test_masked_entries_are_missing():
    model = gl.fit_matrix(np.ma.masked_greater(ARRAY, 30), DATA["low"], "binomial")
    assert_same_fit(model, gl.fit(MODEL.formula, DATA, "binomial", subset="age <= 30"))


def test_any_column_names_are_kept():
    names = ["", ".", "y", "a + `b`", "1"]
    model = gl.fit_matrix(FRAME.iloc[:, ::-1].set_axis(names, axis=1), DATA["low"], "binomial")
    pd.testing.assert_series_equal(model.params, MODEL.params[::-1].set_axis(names))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (ARRAY * 1j, {}, "real numbers"),
        ([[1, 2], [3]], {}, "rectangle"),
        (DATA[["age", "size"]], {}, "'size' holds labels"),
        (ARRAY[:5], {}, "y has length 189"),
        (FRAME, {"weights": "age"}, "as an array"),
    ],
)
def test_bad_input_names_the_fault(X, options, message):
    with pytest.raises(gl.DataError, match=message):
        gl.fit_matrix(X, DATA["low"].to_numpy(), **options)
