"""Doses against MASS's and against Fieller's formula, on curves of any shape."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "after_fit.json").read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"]).assign(ldose=lambda own: np.log(own["dose"]))
P = [0.1, 0.5, 0.99]


def fit(terms, link="logit", **options):
    return gl.fit(f"cbind(hit, 80 - hit) ~ {terms}", DATA, "binomial", link=link, **options)


@pytest.mark.parametrize("case", RECORDED["doses"], ids=lambda case: case["link"])
def test_doses_are_masss_in_the_units_of_the_column(case):
    logs = gl.effective_dose(fit("g + ldose", case["link"]), "ldose", P, by="g")
    assert list(logs.index) == [(g, str(p)) for g in "ab" for p in P]
    assert_allclose(logs[["estimate", "std_error"]].T, [case["log_dose"], case["se"]], rtol=1e-6)
    plain = gl.effective_dose(fit("g + log(dose)", case["link"]), "dose", P, by="g")
    ends = ["estimate", "conf_low", "conf_high"]
    assert_allclose(plain[ends], np.exp(logs[ends]), rtol=1e-8)
    assert_allclose(plain["std_error"], plain["estimate"] * logs["std_error"], rtol=1e-5)
    assert "extrapolated" in str(plain)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}], ids=str)
def test_the_interval_is_fiellers(options):
    model = fit("ldose", **options)
    (a, b), v, z2 = model.params, model.cov_params().to_numpy(), stats.norm.ppf(0.95) ** 2
    ends = np.sort(np.roots([b * b - z2 * v[1, 1], 2 * (a * b - z2 * v[0, 1]), a * a - z2 * v[0, 0]]))
    assert_allclose(gl.effective_dose(model, "ldose", level=0.9).iloc[0, 2:], ends, rtol=1e-8)


def test_a_slope_that_may_be_zero_leaves_the_interval_open():
    model = gl.fit("I(grade > 0) ~ z", DATA, "binomial")
    assert model.pvalues["z"] > 0.05
    assert np.isinf(gl.effective_dose(model, "z").iloc[0, 2:]).any()


@pytest.mark.parametrize("terms", ["ns(dose, 3)", "bs(dose, 4)", "sqrt(dose) * g + x", "I(1 / dose)"])
def test_the_prediction_at_the_dose_is_p(terms):
    model, at = fit(terms), {"g": "b", "x": 1.0} if "g" in terms else {}
    dose = gl.effective_dose(model, "dose", 0.4, at=at)["estimate"]
    assert model.predict({"dose": dose.tolist(), **at}).item() == pytest.approx(0.4, abs=1e-9)


def test_a_mean_that_is_no_probability():
    model = gl.fit("total ~ x", DATA, "poisson")
    expected = gl.delta_method(model, "(log(25) - (Intercept)) / x")
    assert_allclose(gl.effective_dose(model, "x", 25).iloc[:, :2], expected.iloc[:, :2], rtol=1e-6)


def test_a_curve_that_turns_back_needs_a_range():
    model = gl.fit("y ~ x + I(x^2)", DATA.assign(y=DATA["x"] ** 2 + DATA["z"] / 100))
    with pytest.warns(gl.GlmliteWarning, match="exactly once, in 2 rows"):
        assert gl.effective_dose(model, "x", [1, -1]).isna().all(axis=None)
    assert gl.effective_dose(model, "x", 1, at={"x": [-2, 0]})["estimate"].item() == pytest.approx(-1, abs=0.01)


def test_doses_that_span_many_powers_of_ten():
    wide = gl.update(fit("ldose"), ". ~ log(wide)", data=DATA.assign(wide=DATA["dose"] ** 10))
    assert_allclose(
        np.log(gl.effective_dose(wide, "wide", 0.01)["estimate"]) / 10,
        gl.effective_dose(fit("ldose"), "ldose", 0.01)["estimate"],
    )


def test_a_separated_curve_has_no_dose():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("I(dose > 5) ~ dose", DATA, "binomial")
    with pytest.warns(gl.GlmliteWarning, match="method='firth'"):
        assert gl.effective_dose(model, "dose").isna().all(axis=None)


def test_a_jump_over_p_is_no_dose():
    with pytest.warns(gl.GlmliteWarning, match="exactly once"):
        assert gl.effective_dose(fit("I(dose > 5) + I(dose / 1e4)"), "dose", 0.45).isna().all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["g"], {}, "column of numbers"),
        (["dose", 50], {}, "between 0 and 1"),
        (["dose", "half"], {}, "between 0 and 1"),
        ([[1, 3]], {}, "name of one column"),
        (["dose"], {"at": {"dose": 3}}, "two ends"),
        (["dose"], {"cf": [1, 3]}, "variable="),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.effective_dose(fit("g + dose"), *arguments, **options)


def test_the_ends_confine_the_search():
    model = gl.fit("cbind(dead, 20 - dead) ~ ldose", gl.datasets.budworm(), "binomial")
    assert gl.effective_dose(model, "ldose", at={"ldose": [2, 4]})["estimate"].between(2, 4).all()
    with pytest.warns(gl.GlmliteWarning, match="does not cross"):
        assert gl.effective_dose(model, "ldose", at={"ldose": [0, 1]})["estimate"].isna().all()
