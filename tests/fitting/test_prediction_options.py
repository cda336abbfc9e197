"""`predict` with another offset or exposure, and with levels that the fit never saw."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.terms import DATA, NEW

import glmlite as gl

LOG_T = np.log(NEW.t)
UNSEEN = pd.DataFrame({"x": [2.0, 2.0, 2.0, np.nan], "g": ["b", "new", None, "new"], "h": "M", "w": [1, 7, None, 7]})


def counts(formula="", **options):
    return gl.fit(f"count ~ x + z {formula}", DATA, "poisson", **options)


def offset_in(model, rows=NEW, **options):
    """What a prediction adds to xβ."""
    return model.predict(rows, type="link", **options) - gl.model_matrix(model, rows) @ model.params


@pytest.mark.parametrize(
    ("formula", "fit", "given", "expected"),
    [
        ("", {}, {"offset": 0.5}, 0.5),
        ("", {}, {"exposure": "t", "offset": [1, 2, 3]}, LOG_T + np.array([1, 2, 3])),
        ("", {"offset": "log(t)"}, {"offset": 0}, 0),
        ("", {"offset": np.log(DATA.t)}, {"offset": LOG_T[::-1]}, LOG_T),
        ("", {"offset": np.log(DATA.t)}, {"exposure": NEW.t.to_numpy()}, LOG_T),
        ("+ offset(log(t))", {}, {"offset": "log(2 * t)"}, LOG_T + np.log(2)),
        ("+ offset(log(t))", {}, {"exposure": 1}, 0),
        ("+ offset(log(t))", {"offset": "w / 9"}, {"offset": 1}, LOG_T + 1),
        ("", {"exposure": DATA.t}, {"exposure": np.int64(100)}, np.log(100)),
        ("", {"exposure": "t"}, {"exposure": "t", "offset": 1}, LOG_T + 1),
        ("+ offset(w / 9)", {"exposure": "t"}, {"exposure": 1}, NEW.w / 9),
        ("", {"exposure": "t", "offset": "w / 9"}, {"offset": 0}, LOG_T),
    ],
)
def test_what_each_option_replaces(formula, fit, given, expected):
    assert_allclose(offset_in(counts(formula, **fit), **given), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "fit", "given", "message"),
    [
        ("", {"exposure": "t"}, {"offset": 0}, "Pass exposure= too"),
        ("+ offset(log(t))", {"offset": "w / 9"}, {"exposure": 1}, "could stand for any"),
        ("", {"offset": np.log(DATA.t)}, {}, r"predict\(data, offset=values\)"),
        ("", {"exposure": DATA.t}, {}, r"predict\(data, exposure=values\)"),
        ("", {"link": "sqrt"}, {"exposure": 2}, "needs a model with the log link"),
        ("", {}, {"exposure": 0}, "above 0"),
        ("", {}, {"exposure": [1, -1, 1]}, "is negative"),
        ("", {}, {"offset": np.nan}, "finite number"),
        ("", {}, {"offset": [1, 2]}, "has length 2"),
        ("", {}, {"offset": "g"}, "numbers"),
        ("", {}, {"unseen": "drop"}, "is not known"),
    ],
)
def test_refusals(formula, fit, given, message):
    model = counts(formula, **fit)
    with pytest.raises(gl.GlmliteError, match=message):
        model.predict(NEW, **given)


def test_a_replaced_offset_needs_no_column_and_changes_nothing(tmp_path):
    model, new = counts("+ offset(log(t))"), NEW[["x", "z"]]
    before = model.predict_interval(NEW)
    model.save(tmp_path / "model.json")
    for each in (model, gl.load(tmp_path / "model.json")):
        assert_allclose(each.predict_interval(new, exposure=1), before.div(NEW.t, axis=0))
    assert model.predict(new, exposure=[1, np.nan, 1]).isna().tolist() == [False, True, False]
    assert model.predict_interval(NEW).equals(before) and list(new) == ["x", "z"]


@pytest.mark.parametrize("exposure", [1, "w + 1", (DATA.w + 1).to_numpy()], ids=["number", "expression", "array"])
def test_the_rows_of_the_fit_take_another_exposure(exposure):
    model = counts("+ offset(log(t))", subset="g != 'a'")
    expected = (model.fittedvalues / DATA.t * (1 if np.isscalar(exposure) and exposure == 1 else DATA.w + 1)).dropna()
    pd.testing.assert_series_equal(model.predict(exposure=exposure), expected, check_names=False)


def test_dask_frames_stay_lazy():
    frame = dd.from_pandas(DATA, npartitions=3)
    model, on_dask = counts("+ offset(log(t))"), gl.fit("count ~ x + z + offset(log(t))", frame, "poisson")
    for given in ({"exposure": 10}, {"offset": "w / 9"}):
        assert_allclose(model.predict(frame, **given).compute(), model.predict(DATA, **given))
        assert_allclose(on_dask.predict(**given).compute(), model.predict(**given))
    with pytest.raises(gl.DataError, match="With a Dask frame, offset must be"):
        model.predict(frame, offset=DATA.t)


def test_a_query_gives_only_the_columns_in_use():
    pl = pytest.importorskip("polars")
    model = counts("+ offset(log(t))")
    query = pl.from_pandas(NEW).lazy().with_columns(fails=pl.col("g").cast(int))
    for given in ({}, {"exposure": "w + 1"}, {"type": "terms"}):
        assert_allclose(model.predict(query, **given), model.predict(NEW, **given))
    assert_allclose(gl.model_matrix(model, query), gl.model_matrix(model, NEW))


def test_offsets_of_other_kinds():
    model = gl.fit_ordinal("w ~ x + offset(t / 9)", DATA)
    assert_allclose(model.predict(NEW, offset=1), model.predict(NEW.assign(t=9)))
    trips = gl.datasets.travel_mode()
    model = gl.fit_choice("choice ~ wait + offset(gcost / 99)", trips, chooser="individual", alternative="mode")
    for rows in (trips, None):
        assert_allclose(model.predict(rows, offset=trips.wait / 99), model.predict(trips.assign(gcost=trips.wait)))
    with pytest.raises(gl.GlmliteError, match=r"^offset= needs"):
        gl.fit_multinomial("w ~ x", DATA).predict(NEW, offset=1)


@pytest.mark.parametrize("copies", [1, 9000], ids=["dense", "codes"])
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("terms", "zeros"),
    [
        ("x + g", "^g"),
        ("x * g + h", "g"),
        ("0 + g + x", "^g"),
        ("g + h + x:h + I(x^2):g", "g"),
        ("x * C(g, sum) + h", "g"),
        ("x + ordered(g)", "g"),
        ("x + factor(w)", "w"),
        ("x + relevel(factor(g), 'c')", "g"),
        ("x + interaction(g, h)", "g"),
    ],
)
def test_an_unseen_level_is_missing_or_has_zeros_for_its_columns(terms, zeros, dtype, copies):
    model = gl.fit(f"count ~ {terms}", DATA.astype({"g": dtype}), "poisson")
    new = pd.concat([UNSEEN] * copies, ignore_index=True).astype({"g": dtype})
    row = gl.model_matrix(model, UNSEEN[:1]).iloc[0]
    seen, without = row @ model.params, row.mask(row.index.str.contains(zeros), 0) @ model.params
    assert_allclose(model.predict(new, type="link", unseen="nan")[-4:], [seen, np.nan, np.nan, np.nan])
    assert_allclose(model.predict(new, type="link", unseen="zero")[-4:], [seen, without, np.nan, np.nan])
    with pytest.raises(gl.DataError, match=r"never saw.*unseen="):
        model.predict(new)


def test_an_empty_interval_is_unseen_and_a_value_beyond_the_breaks_is_missing():
    model = gl.fit("count ~ cut(x, c(-5, 0, 10, 999))", DATA, "poisson")
    assert_allclose(model.predict({"x": [-1, -9]}, unseen="zero"), [np.exp(model.params.iloc[0]), np.nan])


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_ordinal, gl.fit_multinomial])
def test_zeros_are_the_reference_level_in_every_kind_and_frame(fit):
    model = fit("w ~ x * g", DATA)
    expected = model.predict(UNSEEN.replace("new", "a"))
    assert_allclose(model.predict(UNSEEN, unseen="zero"), expected)
    assert_allclose(model.predict(dd.from_pandas(UNSEEN, npartitions=2), unseen="zero").compute(), expected)


def test_unseen_levels_in_intervals_terms_and_choices():
    model, as_reference = counts("+ g + offset(log(t))"), UNSEEN.assign(z=1e4).replace("new", "a")
    new = UNSEEN.assign(z=1e4)
    assert model.predict_interval(new, unseen="zero", exposure=2).equals(
        model.predict_interval(as_reference, exposure=2)
    )
    assert model.predict(new, type="terms", unseen="zero").equals(model.predict(as_reference, type="terms"))
    with pytest.raises(gl.GlmliteError, match="unseen= is for new data"):
        model.predict(unseen="nan")
    trips = gl.datasets.travel_mode().assign(band=lambda rows: np.where(rows.income > 30, "high", "low"))
    model = gl.fit_choice("choice ~ wait | band", trips, chooser="individual", alternative="mode")
    assert model.predict(trips.assign(band="new"), unseen="zero").equals(model.predict(trips.assign(band="high")))
    assert model.predict(trips.assign(band="new"), unseen="nan").isna().all(axis=None)


def test_a_new_group_has_the_overall_mean():
    births = gl.datasets.birthwt()
    model = gl.fit("bwt ~ ave(lwt, race)", births)
    assert model.predict({"race": [9]}, unseen="zero").item() == pytest.approx(births["bwt"].mean())
