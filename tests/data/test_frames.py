"""Every kind of frame, column and index gives the same fit, and no fit shares its data with the user."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.data.table import Table

ROWS = 60
rng = np.random.default_rng(0)
PLAIN = pd.DataFrame(
    {
        "y": rng.normal(size=ROWS),
        "x": rng.integers(-40, 40, ROWS) / 8,
        "k": rng.integers(1, 4, ROWS) * 40,
        "g": rng.choice(["b", "a", "c"], ROWS),
        "flag": rng.random(ROWS) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
    }
)
FORMULA = "y ~ x + k + I(k^2) + x:k + g + flag + day"
FIRST = np.arange(ROWS) == 0


def assert_same_fit(found, expected):
    assert list(found.params.index) == list(expected.params.index)
    for name in ("params", "bse", "fittedvalues", "resid_pearson", "aic", "null_deviance"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-10)


def polars_frame(frame):
    columns = {name: column.tolist() if name == "g" else column.to_numpy() for name, column in frame.items()}
    return pytest.importorskip("polars").DataFrame(columns)


def arrow_backed(frame):
    pytest.importorskip("pyarrow")
    return frame.convert_dtypes(dtype_backend="pyarrow")


FRAMES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": arrow_backed,
    "object": lambda frame: frame.astype(object),
    "sparse": lambda frame: frame.astype({"x": "Sparse[float]", "k": "Sparse[int]", "flag": "Sparse[bool]"}),
    "small": lambda frame: frame.astype({"x": "float32", "k": "int8"}),
    "unsigned": lambda frame: frame.astype({"x": "float16", "k": "uint8"}),
    "big-endian": lambda frame: frame.astype({"x": ">f8", "k": ">i4"}),
    "categorical": lambda frame: frame.astype({"g": "category", "flag": "category"}),
    "decimals": lambda frame: frame.assign(x=frame.x.map(Decimal)),
    "bytes": lambda frame: frame.assign(g=[label.encode() for label in frame.g]),
    "dates": lambda frame: frame.assign(day=frame.day.dt.date),
    "zoned": lambda frame: frame.assign(day=frame.day.dt.tz_localize("Europe/Paris")),
    "daily periods": lambda frame: frame.assign(day=frame.day.dt.to_period("D")),
    "dict of lists": lambda frame: {name: column.tolist() for name, column in frame.items()},
    "records": lambda frame: frame.to_records(),
    "polars": polars_frame,
    "dict of polars": lambda frame: polars_frame(frame).to_dict(),
    "arrow": lambda frame: pytest.importorskip("pyarrow").Table.from_pandas(frame),
    "arrow batch": lambda frame: pytest.importorskip("pyarrow").RecordBatch.from_pandas(frame),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_each_kind_fits_predicts_and_pickles_as_plain_pandas_does(kind):
    data, expected = FRAMES[kind](PLAIN), gl.fit(FORMULA, PLAIN)
    found = gl.fit(FORMULA, data)
    assert_same_fit(found, expected)
    assert_same_fit(pickle.loads(pickle.dumps(found)), expected)
    assert_allclose(found.predict(PLAIN), expected.fittedvalues, atol=1e-9)
    assert_allclose(expected.predict(data), expected.fittedvalues, atol=1e-9)


@pytest.mark.parametrize("name", ["x", "k", "g", "flag", "day"])
@pytest.mark.parametrize("kind", ["nullable", "arrow-backed", "object", "polars"])
def test_a_missing_value_of_any_kind_drops_its_row(kind, name):
    data = FRAMES[kind](PLAIN)
    if kind == "polars":
        data[0, name] = None
    else:
        data.loc[0, name] = None
    model = gl.fit(FORMULA, data)
    assert_same_fit(model, gl.fit(FORMULA, PLAIN[1:]))
    assert list(model.predict(data).isna()) == list(FIRST)


@pytest.mark.parametrize(
    "index",
    [pd.MultiIndex.from_frame(PLAIN[["g", "day"]]), pd.Index(np.arange(ROWS) % 7), pd.DatetimeIndex(PLAIN.day)],
    ids=["multi", "duplicate", "datetime"],
)
def test_any_index_labels_the_results(index):
    data = PLAIN.set_axis(index)
    model = gl.fit("y ~ x", data, weights=data.k, subset=data.flag)
    assert_same_fit(model, gl.fit("y ~ x", PLAIN[PLAIN.flag], weights="k"))
    assert model.fittedvalues.index.equals(index[PLAIN.flag])
    assert model.predict(data).index.equals(index)
    with pytest.raises(gl.GlmliteError, match=r"index of weights.*to_numpy"):
        gl.fit("y ~ x", data, weights=PLAIN.k)


def test_a_series_is_matched_by_label():
    assert_same_fit(gl.fit("y ~ x", PLAIN, weights=PLAIN.k.sort_values()), gl.fit("y ~ x", PLAIN, weights="k"))


@pytest.mark.parametrize("convert", [lambda v: v.astype("float32"), lambda v: v.astype(str), pd.Categorical])
def test_a_numeric_factor_is_recognised_in_another_type(convert):
    data = PLAIN.assign(dose=PLAIN.k / 400)
    expected, other = gl.fit("y ~ factor(dose)", data), data.assign(dose=convert(data.dose))
    assert_same_fit(gl.fit("y ~ factor(dose)", other), expected)
    assert_allclose(expected.predict(other), expected.fittedvalues)


def test_declared_orders_are_kept():
    def names(values):
        return list(gl.model_matrix("~ v", {"v": values}))[1:]

    assert names(pd.IntervalIndex.from_breaks([2, 5, 10, 20])) == ["v(5, 10]", "v(10, 20]"]
    assert names(pd.PeriodIndex(["2024Q2", "2023Q4"], freq="Q")) == ["v2024Q2"]
    assert names(pd.Categorical(["a", "b"], ["unused", "b", "a"])) == ["va"]
    polars = pytest.importorskip("polars")
    assert names(polars.Series(["a", "b"], dtype=polars.Enum(["b", "a"]))) == ["va"]


def timed(*nanoseconds):
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.repeat(nanoseconds, 2), unit="ns")
    return pd.DataFrame({"t": times, "y": np.arange(len(times)) ** 2.0})


@pytest.mark.parametrize("convert", [lambda times: times, pd.Categorical], ids=["times", "categories"])
def test_a_times_label_has_no_more_than_it_needs(convert):
    data = timed(0, 1000, 5e7, 6e10, 864e11)
    model = gl.fit("y ~ 0 + factor(t)", data.assign(t=convert(data.t)))
    ends = ["01", "01 00:00:00.000001", "01 00:00:00.05", "01 00:01:00", "02"]
    assert list(model.params.index) == [f"factor(t)2020-01-{end}" for end in ends]
    assert model.predict({"t": convert(data.t.head(1))}).item() == pytest.approx(0.5)


def test_a_time_is_one_level_however_it_is_written():
    model = gl.fit("y ~ factor(t, levels = c('2020-01-01 00:00:00.050', '2020-01-01 00:00:00'))", timed(0, 5e7))
    assert model.params.tolist() == pytest.approx([6.5, -6])


def test_times_that_would_merge_are_refused_as_levels():
    data = timed(0, 50, 1e9)
    with pytest.raises(gl.DataError, match=r"microsecond.*astype"):
        gl.fit("y ~ factor(t)", data)
    assert len(gl.fit("y ~ t", data).params) == 2
    assert len(gl.fit("y ~ t", data.astype({"t": "category"})).params) == 3
    assert len(gl.fit("y ~ factor(t)", timed(0, 5050, 1e9)).params) == 3


def test_dates_count_days_and_times_count_seconds():
    days = [datetime.datetime(1970, 1, 2), datetime.datetime(1970, 1, 4)]
    assert list(gl.model_matrix("~ t", {"t": days}).t) == [1, 3]
    assert list(gl.model_matrix("~ t", {"t": [days[0], datetime.datetime(1970, 1, 1, 1)]}).t) == [86400, 3600]


def test_long_identifiers_are_never_merged():
    ids = (PLAIN.k // 40 + 2**60).astype("Int64")
    assert len(gl.fit("y ~ factor(id)", PLAIN.assign(id=ids)).params) == 3
    with pytest.raises(gl.GlmliteError, match="id holds integers too long"):
        gl.fit("y ~ x", PLAIN.assign(id=ids.mask(FIRST)), cluster="id")


def test_clusters_may_be_a_polars_frame():
    data = polars_frame(PLAIN.assign(a=np.arange(ROWS) % 15, b=np.arange(ROWS) // 4))
    assert_same_fit(gl.fit("y ~ x", data, cluster=data.select("a", "b")), gl.fit("y ~ x", data, cluster=["a", "b"]))


@pytest.mark.parametrize("repeats", [1, 50], ids=["plain", "merged rows"])
@pytest.mark.parametrize("kind", ["pandas", "dict", "polars", "pyarrow"])
def test_later_changes_reach_no_result(kind, repeats):
    arrays = {name: np.tile(PLAIN[name].to_numpy(float), repeats) for name in ("k", "flag")}
    weights = np.tile([1.0, 2.0], ROWS * repeats // 2)
    expected = gl.fit("k ~ flag", {name: array.copy() for name, array in arrays.items()}, weights=weights.copy())
    module = None if kind == "dict" else pytest.importorskip(kind)
    data = module.table(arrays) if kind == "pyarrow" else module.DataFrame(arrays) if module else arrays
    model = gl.fit("k ~ flag", data, weights=weights)
    for array in (*arrays.values(), weights):
        array[:] = 7
    if kind == "pandas":
        data.loc[:, ["k", "flag"]] = 7.0
    assert_same_fit(pickle.loads(pickle.dumps(model)), expected)
    assert_same_fit(model, expected)


def test_the_users_data_is_never_changed():
    def doubled(values):
        values *= 2
        return values

    data, weights = PLAIN.assign(x=PLAIN.x.mask(FIRST)), np.arange(ROWS, dtype=float)
    before = data.copy(deep=True)
    model = gl.fit("y ~ doubled(x) + scale(k) + g + day", data, weights=weights, offset=data.x)
    model.summary()
    pd.testing.assert_frame_equal(data, before)
    assert list(weights) == list(range(ROWS))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ . - note"])
def test_a_pickle_holds_only_what_the_model_uses(formula):
    data = PLAIN[["y", "x"]].assign(note=pd.Series("CONFIDENTIAL", PLAIN.index).mask(FIRST))
    data.attrs["source"] = "CONFIDENTIAL"
    model = gl.fit(formula, data)
    saved = pickle.dumps(model)
    assert b"CONFIDENTIAL" not in saved
    restored = pickle.loads(pickle.dumps(pickle.loads(saved)))
    assert_same_fit(restored, model)
    assert str(restored.summary()) == str(model.summary())


def test_arrow_string_views_are_text():
    arrow = pytest.importorskip("pyarrow", minversion="18")
    views = pd.arrays.ArrowExtensionArray(arrow.array(list(PLAIN.g), arrow.string_view()))
    assert_same_fit(gl.fit("y ~ g", PLAIN.assign(g=views)), gl.fit("y ~ g", PLAIN))


ARROW_COLUMNS = {
    "categories in their own order": pd.Categorical(PLAIN.g, ["c", "a", "b"]),
    "ordered categories": pd.Categorical(PLAIN.g, ["c", "a", "b"], ordered=True),
    "categories of numbers": pd.Categorical(PLAIN.k),
    "zoned dates": PLAIN.day.dt.tz_localize("Europe/Paris"),
    "plain dates": PLAIN.day.dt.date,
    "durations": PLAIN.day - PLAIN.day.min(),
    "decimals": PLAIN.x.map(Decimal),
    "text": PLAIN.g,
    "flags": PLAIN.flag.astype("boolean"),
    "integers": PLAIN.k.astype("Int16"),
}


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("kind", ARROW_COLUMNS)
def test_an_arrow_column_keeps_its_gaps_order_and_zone(kind, gap):
    pyarrow = pytest.importorskip("pyarrow")
    frame = PLAIN[["y"]].assign(v=ARROW_COLUMNS[kind])
    frame["v"] = frame["v"].mask(FIRST & gap)
    whole, expected = pyarrow.table(frame), gl.fit("y ~ v", frame)
    in_chunks = pyarrow.concat_tables([whole.slice(0, 7), whole.slice(7)])
    for data in (whole, in_chunks, whole.to_batches()[0], {"y": whole["y"], "v": whole["v"]}):
        assert_same_fit(gl.fit("y ~ v", data), expected)
        assert_allclose(expected.predict(data), expected.predict(frame))


def test_columns_are_read_without_a_copy_and_cannot_be_written_to():
    frame = pd.DataFrame({"x": [1.0, 2.0], "k": [3, 4], "g": pd.Categorical(["b", "a"])})
    table = Table(frame)
    for name in ("x", "k"):
        assert np.shares_memory(table.column(name), frame[name].to_numpy()) and not table.column(name).flags.writeable
    assert table.column("g").labels().tolist() == ["b", "a"]
    frame.loc[0, "x"] = 5.0
    assert frame["x"].tolist() == [5.0, 2.0]
