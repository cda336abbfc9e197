"""Expected frequencies, tests of fit, refitted θ, likeliest outcomes and some groupings' predictions, against R's."""

import json
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "after_fit.json").read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"])
POISSON, SPREAD = (gl.fit("visits ~ x + z", DATA, family) for family in ("poisson", "negative.binomial"))
FITS = {"multinomial": gl.fit_multinomial, "ordinal": gl.fit_ordinal}


def test_expected_frequencies():
    table = gl.frequencies(POISSON, 5)
    assert_allclose(table["expected"], RECORDED["expected"]["poisson"], rtol=1e-7)
    assert table["observed"].tolist() == np.bincount(DATA["visits"])[:6].tolist()
    assert f"Above 5: {(DATA['visits'] > 5).sum()} observed, {120 - table['expected'].sum():.1f} expected" in str(table)
    zeros = gl.fit_zero_inflated("visits ~ x | 1", DATA, "negative.binomial")
    assert_allclose(gl.frequencies(zeros)["expected"][:6], RECORDED["expected"]["zeros"], rtol=1e-5)


def test_frequency_weights_count_as_rows():
    weighted, repeated = gl.update(POISSON, freq_weights="grade"), DATA.loc[DATA.index.repeat(DATA["grade"])]
    for verb in (gl.frequencies, lambda model: gl.dispersion_test(model, power=2).statistic):
        assert_allclose(verb(weighted), verb(gl.update(POISSON, data=repeated)), rtol=1e-6)


def test_a_mixed_models_frequencies_are_over_all_groups():
    model = gl.fit_mixed("hit ~ x + (1 | dose)", DATA, "poisson")
    expected = model.distribution(random="marginal").pmf(np.arange(21)[:, None]).sum(axis=1)
    assert_allclose(gl.frequencies(model, 20)["expected"], expected)


def test_goodness_of_fit():
    table = gl.goodness_of_fit(gl.fit("total ~ x", DATA, "poisson"))
    assert_allclose(table.T, [RECORDED["misfit"], [118, 118], stats.chi2.sf(RECORDED["misfit"], 118)], rtol=1e-7)
    counted = gl.fit("cbind(hit, 80 - hit) ~ g + log(dose)", DATA, "binomial")
    shares = gl.fit("hit / 80 ~ g + log(dose)", DATA, "binomial", weights=np.full(120, 80))
    assert_allclose(gl.goodness_of_fit(shares), gl.goodness_of_fit(counted))
    assert_allclose(gl.goodness_of_fit(gl.update(counted, data=dd.from_pandas(DATA, 2))), gl.goodness_of_fit(counted))
    with pytest.warns(gl.GlmliteWarning, match="rows expect fewer than 5"):
        gl.goodness_of_fit(POISSON)


@pytest.mark.parametrize("case", RECORDED["dispersion"], ids=lambda case: str(case["power"]))
def test_dispersion_against_a_power_of_the_mean(case):
    test = gl.dispersion_test(POISSON, power=case["power"])
    assert_allclose([test.alpha, test.statistic, test.pvalue], case["found"], rtol=1e-6)
    assert "alpha" in str(test) and "alpha" in test.to_markdown()
    assert gl.dispersion_test(POISSON).alpha is None


def test_refit_estimates_theta_in_each_model():
    dropped, added = (
        gl.drop1(SPREAD, test="Chisq", refit=True),
        gl.add1(SPREAD, "~ . + g + x:z", test="Chisq", refit=True),
    )
    for table, recorded in ((dropped, RECORDED["dropped"]), (added, RECORDED["added"])):
        # MASS leaves θ out of this AIC.
        assert_allclose(table.assign(AIC=table["AIC"] - 2), np.array(recorded, dtype=float), rtol=1e-4, atol=1e-6)
    assert "its own theta" in str(dropped) and "this model's theta" in str(gl.drop1(SPREAD))
    chosen = gl.step(SPREAD, "~ (x + z + g)^2", refit=True)
    assert chosen.formula == "visits ~ " + " + ".join(np.atleast_1d(RECORDED["chosen"]))
    assert gl.drop1(POISSON, refit=True).equals(gl.drop1(POISSON))


def test_refit_finds_a_move_that_holding_theta_hides():
    model = gl.update(SPREAD, ". ~ x")
    held, own = (gl.drop1(model, test="Chisq", refit=refit).loc["x", "LRT"] for refit in (False, True))
    k = (held + own) / 2
    formulas = [gl.step(model, k=k, refit=refit).formula for refit in (False, True)]
    assert formulas == ["visits ~ x", "visits ~ 1"]


@pytest.mark.parametrize("kind", FITS)
def test_the_likeliest_outcome(kind):
    model, expected = FITS[kind]("grade ~ x + g", DATA), RECORDED["classes"][kind]
    classes = model.predict(type="class")
    assert classes.tolist() == expected and classes.cat.ordered == (kind == "ordinal")
    assert model.predict(dd.from_pandas(DATA, 2), type="class").compute().tolist() == expected
    assert model.predict({"x": [np.nan, 9], "g": ["a", "a"]}, type="class").cat.codes.tolist() == [-1, 2]
    assert_allclose(gl.confusion(model), pd.crosstab(DATA["grade"], np.array(expected)))
    assert_allclose(gl.confusion(model, DATA[:50]), pd.crosstab(DATA["grade"][:50], np.array(expected[:50])))


def test_confusion_of_counted_rows_and_of_choosers():
    tenants = gl.fit_multinomial("Sat ~ Infl + Type", gl.datasets.housing(), freq_weights="Freq")
    assert gl.confusion(tenants).sum(axis=1).tolist() == [567, 446, 668]
    trips = gl.datasets.travel_mode()
    modes = gl.fit_choice("choice ~ wait + gcost", trips, chooser="individual", alternative="mode")
    table = gl.confusion(modes)
    assert table.sum().to_dict() == modes.predict(type="class").value_counts().to_dict()
    assert np.trace(table) / 210 == pytest.approx(gl.glance(modes, trips)["accuracy"])


def test_predictions_with_some_groupings():
    model = gl.fit_mixed("score ~ x + (1 | site/plot)", DATA)
    assert_allclose(model.predict(DATA[["x", "site"]], random=["site"]), RECORDED["by_site"], atol=1e-4)
    assert_allclose(model.predict(random=["site"]), RECORDED["by_site"], atol=1e-4)
    assert_allclose(model.predict(random=["site", "plot:site"]), model.fittedvalues)
    inner = model.fittedvalues - model.predict(random=["site"]) + model.predict(random=False)
    assert_allclose(model.predict(DATA, random=["plot:site"]), inner)
    new = {"x": [0], "site": [99]}
    assert_allclose(model.predict(new, random=["site"], unseen="zero"), model.params["(Intercept)"])
    with pytest.raises(gl.GlmliteError, match="groupings are 'plot:site', 'site'"):
        model.predict(random=["plot"])


def test_the_plot_of_accuracy_agrees_with_confusion():
    plt.switch_backend("Agg")
    model = gl.fit("cbind(hit, 80 - hit) ~ log(dose) + x", DATA[:60], "binomial")
    lines = gl.plot(model, "accuracy", data=DATA[60:]).axes[0].lines
    plt.close("all")
    for at in (100, 700, 1500):
        table = gl.confusion(model, DATA[60:], threshold=lines[0].get_xdata()[at]).to_numpy()
        shares = [np.trace(table) / table.sum(), *(np.diag(table) / table.sum(axis=1))[::-1]]
        assert_allclose([line.get_ydata()[at] for line in lines], shares, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.frequencies(gl.fit("score ~ x", DATA)), "whole counts"),
        (lambda: gl.frequencies(POISSON, -1), "from 0 to"),
        (lambda: gl.goodness_of_fit(SPREAD), "Poisson or binomial"),
        (lambda: gl.goodness_of_fit(gl.update(POISSON, family="quasipoisson")), "Poisson or binomial"),
        (lambda: gl.goodness_of_fit(gl.fit("I(x > 0) ~ z", DATA, "binomial")), "hosmer_lemeshow"),
        (lambda: gl.goodness_of_fit(gl.fit("total ~ x", DATA[:2], "poisson")), "has none"),
        (lambda: gl.dispersion_test(SPREAD, power=2), "Poisson GLM"),
        (lambda: gl.dispersion_test(POISSON, power="2"), "must be a number"),
        (lambda: gl.drop1(SPREAD, test="Rao", refit=True), "test='Chisq'"),
        (lambda: gl.confusion(gl.fit_ordinal("grade ~ x", DATA), threshold=0.3), "likeliest"),
        (lambda: POISSON.predict(type="class"), "not known"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()
