"""A ready-made matrix gives the fit that its formula gives."""

import formulaic
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
import scipy.sparse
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


def rename_age(X, name):
    X.columns = [name if old == "age" else old for old in X.columns]


@pytest.mark.parametrize("library", ["patsy frames", "formulaic"])
@pytest.mark.parametrize(
    ("change", "terms"),
    [
        (lambda X: X.insert(5, "lwt", DATA["lwt"]), {"C(race)": 2, "age": 1, "smoke": 1, "lwt": 1}),
        (lambda X: X.insert(1, "lwt", DATA["lwt"]), {"lwt": 1, "C(race)": 2, "age": 1, "smoke": 1}),
        (lambda X: X.pop("C(race)[T.2]"), {"C(race)": 1, "age": 1, "smoke": 1}),
        (lambda X: X.pop("Intercept"), {"C(race)": 2, "age": 1, "smoke": 1}),
        (lambda X: X.insert(1, "smoke", X.pop("smoke")), {"smoke": 1, "C(race)": 2, "age": 1}),
        (lambda X: X.insert(2, "age", X.pop("age")), {"C(race)[T.2]": 1, "age": 1, "C(race)[T.3]": 1, "smoke": 1}),
        (lambda X: rename_age(X, "years"), {"C(race)": 2, "years": 1, "smoke": 1}),
        (
            lambda X: rename_age(X, "C(race)"),
            {"C(race)[T.2]": 1, "C(race)[T.3]": 1, "C(race)": 1, "smoke": 1},
        ),
    ],
)
def test_a_frame_that_changed_since_its_library_made_it(library, change, terms):
    y, X = BUILDERS[library](f"low ~ {RIGHT}")
    change(X)
    model = gl.fit_matrix(X, y, "binomial")
    assert list(model.params.index) == list(X.columns)
    assert_same_fit(model, gl.fit_matrix(X.to_numpy(), DATA["low"], "binomial"))
    found = gl.anova(model)["Df"].iloc[1:]
    assert [(label.strip("`"), df) for label, df in found.items()] == list(terms.items())


@pytest.mark.parametrize("library", BUILDERS)
def test_a_library_keeps_the_order_of_successes_and_failures(library):
    y, X = BUILDERS[library](f"np.c_[low, 1 - low] ~ {RIGHT}")
    assert_same_fit(gl.fit_matrix(X, y, "binomial"))


@pytest.mark.parametrize("names", [["", " ", "  ", "a", "b"], ["design_info", "model_spec", "toarray", "a", "b"]])
def test_no_name_loses_a_column(names):
    model = gl.fit_matrix(FRAME.iloc[:, ::-1].set_axis(names, axis=1), DATA["low"], "binomial")
    pd.testing.assert_series_equal(model.params, MODEL.params[::-1].set_axis(names))


def test_a_repeated_name_is_refused_in_fit_and_prediction():
    twice = pd.concat([2 * FRAME[["age"]], FRAME], axis=1)
    model = gl.fit_matrix(FRAME, DATA["low"], "binomial")
    for call in (lambda: gl.fit_matrix(twice, DATA["low"], "binomial"), lambda: model.predict(twice)):
        with pytest.raises(gl.DataError, match="several columns named 'age'"):
            call()


@pytest.mark.parametrize(
    ("shape", "message"), [((10, 2**22), "limit is 100,000"), ((10, 30_000), "20,000 terms"), ((2**40, 5), "memory")]
)
def test_a_sparse_matrix_past_a_limit_is_refused_before_it_is_dense(shape, message):
    with pytest.raises(gl.LimitError, match=message):
        gl.fit_matrix(scipy.sparse.coo_array(([1.0], ([0], [0])), shape), np.ones(10))


def test_a_sparse_response_or_new_matrix_past_the_memory_is_refused():
    vast = scipy.sparse.coo_array(([1.0], ([0], [0])), (2**40, 5))
    for call in (lambda: gl.fit_matrix(ARRAY, vast), lambda: gl.fit_matrix(ARRAY, DATA["low"]).predict(vast)):
        with pytest.raises(gl.LimitError, match="memory"):
            call()
