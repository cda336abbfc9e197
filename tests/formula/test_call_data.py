"""Calls without data, and look-ups such as d$x."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.data.table import Table
from glmlite.formula.binding import Binding
from glmlite.formula.call_data import source_for
from glmlite.formula.parser import parse_expression
from glmlite.formula.sample import Sample


def simulated(seed=0, rows=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"y": rng.poisson(3, rows), "x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    frame["g"], frame["a b"], frame["w"] = rng.choice(list("abc"), rows), rng.random(rows), rng.integers(1, 4, rows)
    return frame.assign(unused="a secret").set_axis(rng.permutation(rows))


@pytest.fixture
def d():
    return simulated()


@pytest.mark.parametrize("convert", [pd.Series.to_numpy, list, tuple, pd.Series.copy, lambda own: pl.Series(list(own))])
def test_vectors_stand_for_data(d, convert):
    y, x, g, w = (convert(d[name]) for name in "yxgw")  # noqa: RUF059
    knots = [-0.5, 0.5]  # noqa: F841
    formula = "y ~ ns(x, knots = knots) + g"
    found, expected = gl.fit(formula, family="poisson", weights="w"), gl.fit(formula, d, "poisson", weights="w")
    pd.testing.assert_series_equal(found.params, expected.params)
    assert_allclose(found.predict(simulated(1)), expected.predict(simulated(1)))
    assert_allclose(gl.avg_slopes(found, "x")["estimate"], gl.avg_slopes(expected, "x")["estimate"])
    assert list(gl.augment(found)["g"]) == list(d["g"])


def test_other_kinds_take_vectors(d):
    g, x, w = d["g"], d["x"], d["w"]  # noqa: F841
    assert_allclose(gl.fit_multinomial("g ~ x").params, gl.fit_multinomial("g ~ x", d).params)
    assert_allclose(gl.fit_ordinal("w ~ x").params, gl.fit_ordinal("w ~ x", d).params)
    pd.testing.assert_frame_equal(gl.model_matrix("~ x + g"), gl.model_matrix("~ x + g", d))


def test_a_matrix_is_a_variable_and_so_are_its_columns(d):
    y, X = d["y"].to_numpy(), d[["x", "z"]].to_numpy()  # noqa: F841
    model, expected = gl.fit("y ~ X"), gl.fit("y ~ x + z", d)
    assert list(model.params.index) == ["(Intercept)", "X1", "X2"]
    assert_allclose(model.predict({"X": X[:3]}), expected.fittedvalues.iloc[:3])
    assert_allclose(gl.fit("y ~ X[, 1] + X[, 2]").params, expected.params)


def test_a_dict_may_hold_a_matrix_that_the_formula_names(d):
    data = {"y": d["y"].to_numpy(), "X": d[["x", "z"]].to_numpy()}
    assert_allclose(gl.fit("y ~ X", data).params, gl.fit("y ~ x + z", d).params)
    with pytest.raises(gl.DataError, match="do not form a table"):
        gl.fit("y ~ .", data)


def test_later_changes_to_a_vector_change_no_result(d):
    y, x = d["y"].to_numpy(), d["x"].to_numpy().copy()  # noqa: F841
    model = gl.fit("y ~ x")
    x[:] = 0
    assert_allclose(gl.update(model, ". ~ . + I(x^2)").params, gl.fit("y ~ x + I(x^2)", d).params)


def test_series_in_another_order_are_matched_by_label_with_a_warning(d):
    y, x = d["y"], d["x"].sort_values()  # noqa: F841
    with pytest.warns(gl.DataWarning, match="matched by label"):
        assert_allclose(gl.fit("y ~ x").params, gl.fit("y ~ x", d).params)
    z = d["z"].to_numpy()  # noqa: F841
    with pytest.raises(gl.DataError, match="cannot be matched"):
        gl.fit("y ~ x + z")
    x = x.set_axis(range(100, 160))
    with pytest.raises(gl.DataError, match="cannot be matched"):
        gl.fit("y ~ x")


def test_a_series_beside_arrays_is_matched_by_position(d):
    y, x, z = d["y"].to_numpy(), d["x"].to_numpy(), d["z"]  # noqa: F841
    assert_allclose(gl.fit("y ~ x", weights=d["w"]).params, gl.fit("y ~ x", d, weights="w").params)
    assert_allclose(gl.update(gl.fit("y ~ x"), ". ~ . + z").params, gl.fit("y ~ x + z", d).params)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ short", "no vector 'short' of length 60.*has length 30"),
        ("y ~ log(short)", "has 30 values, but there are 60 rows"),
        ("y ~ I(y * short)", "short has 30 values"),
        ("y ~ absent", "No data was given.*'absent'"),
        ("a ~ b", "no vector named 'a', 'b'. Pass data="),
        ("y ~ .", "Pass data="),
    ],
)
def test_a_call_without_data_says_what_it_lacks(d, formula, message):
    y, short = d["y"], d["x"].iloc[:30]  # noqa: F841
    with pytest.raises(gl.GlmliteError, match=message):
        gl.fit(formula)


@pytest.mark.parametrize("family", ["binomial", "stats::Gamma(log)", gl.Poisson(), gl.Poisson])
def test_a_family_in_the_place_of_the_data_is_named(family):
    with pytest.raises(gl.DataError, match="family="):
        gl.fit("y ~ x", family)


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas, lambda own: own.to_dict("list")])
@pytest.mark.parametrize(
    ("written", "label"),
    [
        ("d$x", "d$x"),
        ("d $ 'x'", "d$x"),
        ("d[,'x']", 'd[, "x"]'),
        ("d[['x']]", 'd[["x"]]'),
        ("d['x']", 'd["x"]'),
        ("d[,2]", "d[, 2]"),
        ("d[[2]]", "d[[2]]"),
        ("d[,column]", "d[, column]"),
    ],
)
def test_a_look_up_is_the_column_under_rs_label(d, written, label, convert, with_data):
    expected, column = gl.fit("y ~ x + log(`a b`)", d, "poisson"), "x"  # noqa: F841
    d = convert(d)
    model = gl.fit(f"d$y ~ {written} + log(d$`a b`)", d if with_data else None, "poisson")
    assert list(model.params.index) == ["(Intercept)", label, "log(d$`a b`)"]
    assert_allclose(model.params, expected.params)
    assert_allclose(model.predict(simulated(1, 7)), expected.predict(simulated(1, 7)))


def test_look_ups_serve_in_every_role(d):
    found = gl.fit("y ~ x", d, "poisson", weights="d$w", offset="d$z", subset="d[, 'x'] > -1", cluster="d$g")
    expected = gl.fit("y ~ x", d, "poisson", weights="w", offset="z", subset="x > -1", cluster="g")
    assert_allclose(found.bse, expected.bse)
    assert_allclose(found.predict(simulated(1)), expected.predict(simulated(1)))


def test_the_dot_leaves_out_a_response_that_is_looked_up(d):
    d = d[["y", "x"]]
    for response in ("d$y", 'd[, "y"]'):
        assert list(gl.fit(f"{response} ~ .", d).params.index) == ["(Intercept)", "x"]
    assert Binding(Sample(Table.of(d)), {"d": d}).dot_columns("d[, 1] ~ .") == ["x"]


@pytest.mark.parametrize("attribute", ["shape", "T", "__class__", "values", "un"])
def test_a_look_up_reaches_no_attribute_and_no_longer_name(d, attribute):
    with pytest.raises(gl.DataError, match=f"d has no column '{attribute}'"):
        gl.fit(f"d$y ~ d${attribute}")
    d[attribute] = d["x"]
    assert_allclose(gl.fit(f"d$y ~ d${attribute}").params, gl.fit("y ~ x", d).params)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("np$pi", "must be a frame or a dict of your code, but it is a module"),
        ("e$x", "no such variable"),
        ("d[, 0]", "from 1 to 7"),
        ("d[1]", "must name one column"),
        ("d[d$x > 0, 'x']", "subset="),
        ("d$x[1]", "subset="),
        ("d$x$y", "as in d\\$x"),
    ],
)
def test_other_indexing_is_refused(d, term, message):
    with pytest.raises(gl.FormulaError, match=message):
        gl.fit(f"y ~ {term}", d)


def test_a_dict_may_hold_constants(d):
    settings = {"df": 3}  # noqa: F841
    assert_allclose(gl.fit("y ~ ns(x, settings$df)", d).params, gl.fit("y ~ ns(x, 3)", d).params)


def test_a_column_of_another_frame_is_not_the_datas(d):
    other = d.assign(x=d["z"]).sort_index()  # noqa: F841
    model = gl.fit("y ~ x + other$x", d)
    assert_allclose(model.params, gl.fit("y ~ x + z", d).params)
    with pytest.raises(gl.DataError, match="outside its data"):
        model.predict(d)


def test_a_plain_name_is_not_the_look_up(d):
    x, expected = d["z"], gl.fit("y ~ x + z", d)  # noqa: F841
    assert_allclose(gl.fit("d$y ~ d$x + x").params, expected.params)
    assert_allclose(gl.update(gl.fit("d$y ~ d$x"), ". ~ . + x").params, expected.params)
    assert_allclose(gl.update(gl.fit("d$y ~ x"), ". ~ d$x + .").params, expected.params)


@pytest.mark.parametrize("with_data", [False, True])
def test_verbs_work_after_look_ups(d, with_data, tmp_path):
    model = gl.update(gl.fit("d$y ~ d$x + d$g", d if with_data else None, "poisson"), ". ~ . + d$z")
    expected, new = gl.fit("y ~ x + g + z", d, "poisson"), simulated(1)
    for name in ("x", "d$x"):
        assert_allclose(gl.avg_slopes(model, name)["estimate"], gl.avg_slopes(expected, "x")["estimate"])
    assert_allclose(gl.add1(model, "~ . + d$w").iloc[:, 1], gl.add1(expected, "~ . + w").iloc[:, 1])
    assert_allclose(gl.step(model).aic, gl.step(expected).aic)
    model.save(tmp_path / "model.json")
    pickled = pickle.dumps(model)
    assert b"secret" not in pickled
    for again in (model, gl.load(tmp_path / "model.json"), pickle.loads(pickled)):
        assert_allclose(again.predict(new), expected.predict(new))


def test_look_ups_are_bound_again_without_the_frame(d):
    other = simulated(1).set_axis(d.index)
    table, texts = source_for("y ~ d[, 2]", d, {"d": d}), ["d[, 2]", "other$x"]
    for text in texts:
        Binding(Sample(table), {"other": other}).variable(parse_expression(text), text)
    some = table.take(np.arange(5))
    for text, frame in zip(texts, (d, other), strict=True):
        assert_allclose(Binding(Sample(some), {}).argument(text, "offset").evaluate(some), frame["x"].iloc[:5])
    new = source_for("y ~ d[, 2]", other[["x"]], {"d": d}, instead_of=table)
    assert_allclose(Binding(Sample(new), {"d": d}).argument("d[, 2]", "offset").evaluate(new), other["x"])


def test_a_look_up_into_a_dask_frame_that_is_the_data(d):
    expected = gl.fit("y ~ x", d)
    d = pytest.importorskip("dask.dataframe").from_pandas(d, 3)
    assert_allclose(gl.fit("d$y ~ d$x", d).params, expected.params)
    with pytest.raises(gl.DataError, match="Fit with data=d"):
        gl.fit("d$y ~ d$x")


@pytest.mark.parametrize(
    "term",
    [
        "x.astype(float)", "I((x > 1).astype(int))", "x.values", "d.x", "x[1:]", "x[0]", "I(lambda v: v)", "{x + 1}",
        "cr(x, df=3)", "te(x, z)", "np.digitize(x, [0])", "np.euler_gamma", "I(x if z else 0)", "I(x // 2)", "I(x % 2)",
        "I(~(x > 0))", "I(x > 0 and z > 0)", "I(not x)", "I(0 < x < 1)", "bs(x, df=4, include_intercept=True)",
        "C(g, Simple)", "C(g, Sum(omit='a'))", "bs(x, knots=(0, 1))", "g.str.upper()", "np.round(x, decimals=1)",
    ],
)  # fmt: skip
def test_errors_about_python_name_the_engines(d, term):
    with pytest.raises(gl.GlmliteError, match='engine="patsy"'):
        gl.fit(f"y ~ {term}", d)


def test_errors_outside_the_formula_name_no_engine(d):
    with pytest.raises(gl.FormulaError) as raised:
        gl.fit("y ~ x", d, subset="x > 0 and z > 0")
    assert "engine" not in str(raised.value)


def test_the_dot_leaves_out_a_response_that_is_looked_up_by_position(d):
    d = d[["y", "x"]]
    assert list(gl.fit("d[, 1] ~ .", d).params.index) == ["(Intercept)", "x"]


@pytest.mark.parametrize("with_data", [False, True])
def test_other_data_takes_the_place_of_the_frame(d, with_data):
    settings, new = {"df": 2}, simulated(1).set_axis(d.index)
    model = gl.fit("d$y ~ ns(d[, 2], settings$df)", d if with_data else None, weights="d$w")
    settings["df"] = 4
    assert_allclose(gl.update(model, data=new).params, gl.fit("y ~ ns(x, 2)", new, weights="w").params)
    with pytest.raises(gl.DataError, match="no column 'x'"):
        gl.update(model, data=new.drop(columns="x"))


def test_an_argument_that_is_given_anew_is_read_anew(d):
    y, x, w, other = d["y"], d["x"], d["w"], {"v": d["w"]}  # noqa: F841
    models = {"w": gl.fit("y ~ x", weights="w"), "other$v": gl.fit("y ~ x", d, weights="other$v")}
    w = other["v"] = d["a b"]
    for text, model in models.items():
        assert_allclose(gl.update(model, weights=text).params, gl.fit("y ~ x", d, weights=w).params)


def test_a_pickle_holds_no_other_column_of_a_matrix(d):
    y, X, scale = d["y"].to_numpy(), d[["x", "z"]].to_numpy(), "a secret"  # noqa: F841
    pickled = pickle.dumps(gl.fit("y ~ scale(X[, 1])"))
    assert X[0, 1].tobytes() not in pickled
    assert b"secret" not in pickled


def test_a_new_look_up_goes_into_the_data_that_took_its_frames_place(d):
    model, new = gl.fit("d$y ~ d$x"), simulated(1)[:20]
    expected = gl.fit("y ~ x + z", new, weights="w").params
    assert_allclose(gl.update(model, ". ~ . + d$z", data=new, weights="d$w").params, expected)
    assert_allclose(gl.update(gl.update(model, data=new), ". ~ . + d$z", weights="d$w").params, expected)


def test_length_counts_every_row(d):
    d = d.assign(z=d["z"].mask(d["x"] > 0))
    assert_allclose(gl.model_matrix("~ I(x / length(z))", d).iloc[:, 1], d["x"] / len(d))
