"""Average effects and marginal means."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support.after_fit import DATA, RECORDED, assert_close, births, each_case, fitted, separated

import glmlite as gl

ESTIMATES = ["estimate", "std_error"]


@each_case("avg_slopes")
def test_slopes_are_marginaleffects(number, expected):
    assert_close(gl.avg_slopes(fitted(number), "x")[ESTIMATES], expected, 1e-4)


@each_case("avg_comparisons")
def test_ratios_are_marginaleffects(number, expected):
    assert_close(gl.avg_comparisons(fitted(number), "x", comparison="ratio")[ESTIMATES], expected, 1e-4)


@each_case("avg_predictions")
def test_predictions_are_marginaleffects(number, expected):
    assert_close(gl.avg_predictions(fitted(number), by="f")[ESTIMATES], expected, 1e-4)


@each_case("emmeans")
def test_means_are_emmeans(number, expected):
    assert_close(gl.emmeans(fitted(number), "f")[[*ESTIMATES, "conf_low", "conf_high"]], expected, 1e-4)


@each_case("pairwise")
def test_pairs_are_emmeans(number, expected):
    assert_close(gl.pairwise(fitted(number), "f", type="link")[[*ESTIMATES, "p_value"]], expected, 1e-4)


def test_a_spline_keeps_its_knots_as_in_rs_predict():
    model, expected = gl.fit("yes ~ ns(x, 3) + f", DATA, "binomial", link="probit"), RECORDED["spline"]
    assert_close(gl.avg_slopes(model, "x")["estimate"], [expected["slope"]], 1e-6)
    assert_close(gl.avg_comparisons(model, "x")["estimate"], [expected["plus_one"]], 1e-6)
    assert gl.avg_predictions(model, by="f")["estimate"].to_dict() == pytest.approx(expected["by_group"], 1e-6)


@pytest.mark.parametrize(
    ("comparison", "function"),
    [
        ("difference", lambda high, low: high - low),
        ("ratio", lambda high, low: high / low),
        ("lnratio", lambda high, low: np.log(high / low)),
        ("lnor", lambda high, low: np.log(high * (1 - low) / (low * (1 - high)))),
    ],
)
def test_comparisons_are_of_average_predictions(comparison, function):
    low, *others = (births().predict(gl.datasets.birthwt().assign(race=race)).mean() for race in (1, 2, 3))
    table = gl.avg_comparisons(births(), "factor(race)", comparison=comparison)
    assert_close(table["estimate"], function(np.array(others), low))


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_a_slope_follows_the_units(scale, shift):
    plain, moved = (
        gl.avg_slopes(gl.fit("yes ~ poly(x, 2) * b", data, "binomial"), "x")[ESTIMATES]
        for data in (DATA, DATA.assign(x=DATA["x"] * scale + shift))
    )
    assert_close(moved * scale, plain, 1e-4)


def test_dates_count_days():
    data = DATA.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA["site"], "D"))
    by_date, by_number = (gl.fit(f"count ~ f + {name}", data, "poisson") for name in ("day", "site"))
    assert_close(gl.avg_slopes(by_date, "day"), gl.avg_slopes(by_number, "site"))
    expected = gl.emmeans(by_number, "f", at={"site": 4})
    for day in ("2020-01-05", pd.Timestamp("2020-01-05")):
        assert_close(gl.emmeans(by_date, "f", at={"day": day}), expected)


def test_means_at_a_duration():
    by_time = gl.fit("count ~ f + wait", DATA.assign(wait=pd.to_timedelta(DATA["site"], "D")), "poisson")
    expected = gl.emmeans(gl.fit("count ~ f + site", DATA, "poisson"), "f", at={"site": 1.5})
    for wait in (1.5, "36h", pd.Timedelta(hours=36), np.timedelta64(36, "h")):
        assert_close(gl.emmeans(by_time, "f", at={"wait": wait}), expected)
    assert list(gl.avg_predictions(by_time, by="wait").index[:2]) == ["1", "2"]


def test_effects_within_groups_are_marginaleffects():
    model, expected = gl.fit("yes ~ x * f + b", DATA, "binomial"), RECORDED["within"]
    slopes = gl.avg_slopes(model, "x", by="f")
    assert list(slopes.index) == [("x", "dY/dX", level) for level in expected["levels"]]
    assert_close(slopes[ESTIMATES], expected["slopes"], 1e-4)
    assert_close(gl.avg_comparisons(model, "f", by="b", comparison="ratio")[ESTIMATES], expected["ratios"], 1e-4)


@pytest.mark.parametrize("expected", RECORDED["transformed"], ids=lambda expected: expected["left"])
def test_a_transformed_response_is_undone_as_in_emmeans(expected):
    model = gl.fit(f"{expected['left']} ~ f + x", DATA)
    means = gl.emmeans(model, "f")
    assert_close(means[[*ESTIMATES, "conf_low", "conf_high"]], expected["means"])
    assert f"transformed back from {expected['left']}" in repr(means)
    assert_close(gl.pairwise(model, "f")[ESTIMATES], expected["pairs"])


def test_an_empty_cell_is_not_estimable():
    model = gl.fit("amount ~ f * b", DATA, subset="!(f == 'hi' & b)")
    assert gl.emmeans(model, "f")["estimate"].isna().tolist() == [False, False, True]
    assert gl.pairwise(model, "f")["estimate"].isna().tolist() == [False, True, True]
    assert gl.avg_comparisons(model, "f")["estimate"].isna().tolist() == [False, True]


def test_a_mean_at_its_limit_has_no_standard_error():
    model, error = separated(), np.sqrt(0.024)
    assert_close(gl.avg_predictions(model, by="arm")[ESTIMATES], [[0.4, error], [0.6, error], [0, np.nan]])
    assert_close(gl.avg_comparisons(model)[ESTIMATES], [[0.2, np.sqrt(2) * error], [-0.4, np.nan]])


def test_means_at_chosen_values_are_predictions():
    model = gl.fit("count ~ f * x + offset(log(w))", DATA, "poisson")
    table = gl.emmeans(model, "f", by="x", at={"x": [-1, 2], "f": ["hi"]})
    assert list(table.index) == [("-1", "hi"), ("2", "hi")]
    assert_close(table["estimate"], model.predict({"f": ["hi", "hi"], "x": [-1, 2], "w": [1, 1]}))


def test_pairs_on_the_response_scale_are_odds_ratios():
    assert_close(gl.pairwise(births(), "race").loc["1 / 2", "estimate"], np.exp(-births().params["factor(race)2"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: gl.avg_slopes(model, "ht"), "not a column that the model uses"),
        (lambda model: gl.avg_slopes(model, {"age": 10}), "name"),
        (lambda model: gl.avg_slopes(gl.update(model, ". ~ log(lwt)"), "log(lwt)"), "computed from 'lwt'"),
        (lambda model: gl.avg_slopes(gl.fit_matrix(DATA[["x"]], DATA["z"])), "formula"),
        (lambda model: gl.avg_comparisons(model, comparison="odds"), "lnor"),
        (lambda model: gl.avg_comparisons(gl.fit("count ~ x", DATA), comparison="lnor"), "probabilities"),
        (lambda model: gl.avg_predictions(model, by=DATA["k"]), "name"),
        (lambda model: gl.avg_slopes(gl.fit("z ~ x", DATA.assign(gap=np.nan)), by="gap"), "missing in every row"),
        (lambda model: gl.emmeans(model, "~ race | smoke"), "as a list"),
        (lambda model: gl.pairwise(gl.fit_ordinal("o ~ f", DATA), "f", type="link"), "on its probabilities"),
        (lambda model: gl.emmeans(model, []), "Name the column"),
        (lambda model: gl.emmeans(gl.update(model, ". ~ cut(age, 2)"), "cut(age, 2)"), "computed from 'age'"),
        (lambda model: gl.emmeans(model, "race", by="race"), "only once"),
        (lambda model: gl.emmeans(model, "race", at=[20]), "dict"),
        (lambda model: gl.emmeans(model, "race", at={"age": "old"}), "numbers"),
        (lambda model: gl.emmeans(model, "race", at={"age": []}), "one or more"),
        (lambda model: gl.emmeans(model, "race", at={"race": 7}), "never saw"),
        (lambda model: gl.pairwise(model, "age"), "at="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call(births())


def test_groups_are_those_that_occur():
    county = np.arange(1000) % 250
    data = pd.DataFrame({"x": np.sin(np.arange(1000)), "y": county % 7, "county": county, "state": county // 5})
    for frame in (data, dd.from_pandas(data, 7)):
        table = gl.avg_predictions(gl.fit("y ~ x", frame, "poisson"), by=["state", "county"])
        assert list(table.index) == [(str(each // 5), str(each)) for each in range(250)]
        assert_close(table["estimate"], gl.fit("y ~ x", data, "poisson").fittedvalues.groupby(county).mean())


def test_too_many_groups_are_refused():
    rows = np.arange(10_100)
    model = gl.fit("y ~ 1", {"y": rows % 3, "a": rows % 100, "b": rows // 100})
    with pytest.raises(gl.LimitError, match="10,100 groups"):
        gl.avg_predictions(model, by=["a", "b"])
