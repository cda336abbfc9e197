"""Fits give R's numbers and R's report."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support.recorded import load

import glmlite as gl
from glmlite.fitting.frames import identical_rows
from glmlite.formula import model_matrix

DATA, NEW, CASES = load("fit.json")
FAMILIES = {"theta": gl.NegativeBinomial(theta=3), "quasi": gl.Quasi(variance="mu"), "tweedie": gl.Tweedie(power=1.5)}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['family']}-{case['link']}")


def fit_case(case, data=DATA, **options):
    family = FAMILIES.get(case["family"], case["family"])
    return gl.fit(case["formula"], data, family, link=case["link"], **dict(case["options"]) | options)


def floats(values):
    return np.array(values, dtype=float)


@each_case
@pytest.mark.parametrize("small_design", [model_matrix.SMALL_DESIGN, 0], ids=["dense", "codes"])
def test_fit_is_rs(case, small_design, monkeypatch):
    monkeypatch.setattr(model_matrix, "SMALL_DESIGN", small_design)
    model = fit_case(case)
    # glm.nb stops its search for theta early.
    tolerance = 2e-4 if case["family"] == "negative.binomial" else 1e-7
    close = {"rtol": tolerance, "atol": tolerance / 10}
    assert list(model.params.index) == case["names"]
    assert_allclose(model.params, floats(case["params"]), **close)
    assert_allclose(model.bse.dropna(), case["bse"], **close)
    # R's glm has no likelihood for a Tweedie.
    lacking = ("aic", "llf", "bic") if case["family"] == "tweedie" else ()
    for name, value in case["figures"].items():
        if name in lacking:
            continue
        found = getattr(model, name)
        # JSON has null for both Inf and NA.
        assert_allclose(np.nan if np.isinf(found) else found, floats(value), err_msg=name, **close)
    for kind, value in case["cubed_residuals"].items():
        times = DATA["times"] if "freq_weights" in case["options"] else 1
        assert_allclose((getattr(model, f"resid_{kind}") ** 3 * times).sum(), value, 10 * tolerance, 1e-8, err_msg=kind)
    predicted = model.predict_interval(NEW, type="link")
    assert_allclose(predicted["fit"], floats(case["eta"]), **close)
    assert_allclose(predicted["se"], floats(case["se"]), **close)
    if case["family"] != "negative.binomial":
        assert model.iterations == case["iterations"]
        text = re.sub("AIC: .*", "AIC: NA", str(model.summary())) if lacking else str(model.summary())
        assert text[text.index("Coefficients:") :].strip() == case["summary"].strip()


@each_case
def test_collapsed_rows_give_the_same_fit(case, monkeypatch):
    data = pd.concat([DATA] * 20, ignore_index=True)
    collapsed = fit_case(case, data)
    monkeypatch.setattr(identical_rows, "FEWEST_ROWS", np.inf)
    plain = fit_case(case, data)
    for name in ("params", "bse", "deviance", "null_deviance", "aic", "nobs", "iterations", "resid_deviance"):
        assert_allclose(getattr(collapsed, name), getattr(plain, name), rtol=1e-6, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("small_design", [model_matrix.SMALL_DESIGN, 0], ids=["dense", "codes"])
def test_a_linear_contrast_alone_is_a_trend(small_design, monkeypatch):
    monkeypatch.setattr(model_matrix, "SMALL_DESIGN", small_design)
    contrast, trend = (gl.fit(f"count ~ x * {term}", DATA, "poisson") for term in ("C(o, poly, 1)", "as.numeric(o)"))
    assert_allclose(contrast.predict_interval(NEW), trend.predict_interval(NEW))


class OwnLog(gl.Link):
    def link(self, mu):
        return np.log(mu)

    def inverse(self, eta):
        return np.exp(eta)

    slope = inverse


class OwnGamma(gl.Family):
    mean_range = (0, np.inf)

    def variance(self, mu):
        return mu**2

    def unit_deviance(self, y, mu):
        return 2 * ((y - mu) / mu - np.log(y / mu))


def test_own_family_and_link():
    own = gl.fit("amount ~ x + f", DATA, OwnGamma(OwnLog()))
    built_in = gl.fit("amount ~ x + f", DATA, "Gamma", link="log")
    assert_allclose(own.predict_interval(NEW), built_in.predict_interval(NEW))
    assert_allclose(own.null_deviance, built_in.null_deviance)
    assert "owngamma, ownlog link" in str(own.summary())


def test_loglog_mirrors_cloglog():
    mirrored = gl.fit("I(1 - yes) ~ x + f", DATA, "binomial", link="cloglog")
    assert_allclose(gl.fit("yes ~ x + f", DATA, "binomial", link="loglog").params, -mirrored.params)


@pytest.mark.parametrize(
    ("family", "quantile"), [("poisson", stats.norm.ppf(0.95)), ("quasipoisson", stats.t.ppf(0.95, 118))]
)
def test_intervals(family, quantile):
    model = gl.fit("count ~ x", DATA, family)
    wald = model.conf_int(level=0.9, method="wald")
    assert list(wald) == ["5 %", "95 %"]
    assert_allclose(wald["95 %"], model.params + stats.norm.ppf(0.95) * model.bse)
    link = model.predict_interval(NEW, type="link")
    assert_allclose(model.predict_interval(NEW, level=0.9)["upper"], np.exp(link["fit"] + quantile * link["se"]))


def test_start_by_name():
    first = gl.fit("count ~ x", DATA, "poisson")
    again = gl.fit("count ~ x", DATA, "poisson", start=first.params[::-1].to_dict())
    assert again.iterations == 1


def test_the_result_and_the_data_are_independent():
    data = DATA.copy()
    model = gl.fit("amount ~ x + g", data)
    pd.testing.assert_frame_equal(data, DATA)
    data.loc[:, "x"] = 0.0
    assert_allclose(model.fittedvalues, model.predict(DATA))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": ["a", "b"]}, "start must hold a number"),
        ({"start": [[1, 2], [3]]}, "start must hold a number"),
        ({"start": [1]}, "2 coefficients"),
        ({"contrasts": np.eye(2)}, "contrasts must be a dict"),
        ({"weights": "-w"}, "weights cannot be negative"),
        ({"family": "poison"}, "poisson"),
        ({"missing": "raise"}, "m in 2 rows"),
    ],
)
def test_bad_options_name_the_fault(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.fit("count ~ m", DATA, **options)


def test_working_residuals_are_the_response_residuals_on_the_links_scale():
    model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
    assert_allclose(model.resid_working, model.resid_response / model.fittedvalues)
