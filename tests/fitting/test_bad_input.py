"""Bad input raises a GlmliteError that names the cause."""

import numpy as np
import pandas as pd
import pytest

import glmlite as gl

ROWS = 24
rng = np.random.default_rng(3)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=ROWS),
        "x": rng.uniform(1, 2, ROWS),
        "count": np.arange(ROWS) % 4,
        "group": np.resize(["a", "b", "c"], ROWS),
        "day": pd.date_range("2024-01-01", periods=ROWS),
    }
)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "No data was given"),
        ("file.csv", "cannot be a str.*read_csv"),
        (DATA.iloc[0], r"cannot be a Series.*iloc\[\[0\]\]"),
        (DATA.to_numpy(), "cannot be a ndarray"),
        (DATA[:0], "no rows"),
        ({"y": [1, 2, 3], "x": [1, 2]}, r"y \(3,\), x \(2,\)"),
        ({"y": [1, 2, 3], "x": [[1], [1, 2]]}, r"y \(3,\), x \(2,\)"),
        ({"y": [1, 2, 3], "x": np.ones((3, 2, 2))}, r"x \(3, 2, 2\)"),
        (DATA.rename(columns={"x": "xx"}), "Did you mean 'xx'"),
        (DATA.set_index("x"), "reset_index"),
        (DATA.groupby("group").agg({"y": ["mean"], "x": ["mean"]}), "several rows of names"),
        (DATA[["y", "x", "x"]], "2 columns named 'x'"),
        (DATA.assign(x=np.nan), "x in 24 rows"),
        (DATA.assign(x=DATA.x.mask(DATA.index == 5, np.inf)), "x is infinite.*row 5"),
        (DATA.assign(x="a"), "only the level 'a'"),
        (DATA.assign(x=1j), "complex"),
        (DATA.assign(x=[[1]] * ROWS), "lists"),
    ],
)
def test_bad_data(data, cause):
    with pytest.raises(gl.GlmliteError, match=cause):
        gl.fit("y ~ x", data)


def test_arguments_in_the_order_of_r():
    with pytest.raises(gl.GlmliteError, match=r"not a DataFrame\. It comes after the data"):
        gl.fit("count ~ x", "poisson", DATA)


@pytest.mark.parametrize(
    ("options", "way_out"),
    [
        ({"family": "multinomial"}, "gl.fit_multinomial"),
        ({"family": "Ordinal"}, "gl.fit_ordinal"),
        ({"family": "probit"}, "link='probit'"),
        ({"cov_type": "cluster"}, "cluster='firm'"),
        ({"cov_type": "robust"}, "cov_type='robust'.*HC0"),
    ],
)
def test_habits_from_other_packages(options, way_out):
    with pytest.raises(gl.GlmliteError, match=way_out):
        gl.fit("count ~ x", DATA, **options)


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("~ x", "gaussian", "no response"),
        ("group ~ x", "gaussian", "group holds labels"),
        ("group ~ x", "binomial", "has 3: 'a', 'b', 'c'"),
        ("count ~ x", "binomial", "cbind"),
        ("cbind(count, 2 - count) ~ x", "binomial", "negative failures.*Row 3"),
        ("cbind(count, count) ~ x", "poisson", "2 columns"),
        ("y ~ x", "poisson", "negative"),
        ("count ~ x", "Gamma", "positive.*Row 0"),
        ("y ~ log(count)", "gaussian", r"log\(count\) is infinite"),
        ("y ~ log(factor(count))", "gaussian", "is categorical"),
    ],
)
def test_bad_variables(formula, family, cause):
    with pytest.raises(gl.GlmliteError, match=cause):
        gl.fit(formula, DATA, family)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "y"}, "weights cannot be negative"),
        ({"freq_weights": "y"}, "freq_weights cannot be negative"),
        ({"weights": np.ones(7)}, "length 7, but the data has 24"),
        ({"weights": np.zeros(ROWS)}, "weight of zero"),
        ({"weights": np.ones((ROWS, 2))}, "2 columns"),
        ({"weights": DATA.x[1:]}, "lacks the data's labels '0'"),
        ({"weights": "group"}, "holds labels"),
        ({"offset": "log(count)"}, "infinite"),
        ({"subset": "count"}, "true or false"),
        ({"subset": "x > 5"}, "No rows are left"),
        ({"missing": "omit"}, "'drop', 'raise'"),
        ({"missing": "raise", "weights": DATA.x.shift()}, "weights in 1 row"),
        ({"contrasts": {"x": "contr.sum"}}, "not a factor"),
        ({"cov_type": "HC9"}, "'HC3'"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(gl.GlmliteError, match=cause):
        gl.fit("y ~ x", DATA, **options)


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (DATA.drop(columns="x"), "no column 'x'"),
        (DATA.assign(group="zebra"), "'zebra', which the fit never saw"),
        (DATA.assign(x="1.5"), "x holds numbers as text"),
        (DATA.assign(x=pd.Categorical(DATA["count"])), "x is categorical"),
        (DATA.assign(day="2024-01-01"), "day held dates"),
        (DATA.assign(day=pd.Timedelta(days=3)), "day held dates in the fit, but here it holds durations"),
        (DATA.assign(x=DATA["day"]), "x held numbers or labels in the fit, but here it holds dates"),
    ],
)
def test_bad_new_data(new, cause):
    with pytest.raises(gl.GlmliteError, match=cause):
        gl.fit("y ~ x + group + day", DATA).predict(new)


def test_a_duration_is_not_predicted_from_dates(tmp_path):
    waits = DATA.assign(day=DATA["day"] - DATA["day"].min())
    gl.fit("y ~ day", waits).save(tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    assert model.predict(waits).to_numpy() == pytest.approx(gl.fit("y ~ day", DATA).fittedvalues.to_numpy())
    with pytest.raises(gl.DataError, match=r"held durations.*to_timedelta"):
        model.predict(DATA)


def test_a_logical_is_not_predicted_from_other_numbers():
    model = gl.fit("y ~ b", {"y": [1.0, 2, 4, 6], "b": [True, False, True, False]})
    assert model.predict({"b": [1, 0]}).tolist() == pytest.approx([2.5, 4])
    with pytest.raises(gl.DataError, match="never saw"):
        model.predict({"b": [2]})


def test_dropped_rows_count_by_their_frequency_weights():
    data = {"y": [1.0, 2, 4, 6, None], "x": [1, 2, 3, 5, 8], "n": [1, 1, 2, 1, 3]}
    assert "3 observations deleted" in str(gl.fit("y ~ x", data, freq_weights="n").summary())
