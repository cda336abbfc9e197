"""Measures and calibration on new rows, AICc, and the test between two ROC curves."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from inference.test_bootstrap import BIRTHS, CHOICE, DATA, FITS, R, simulated
from numpy.testing import assert_allclose

import glmlite as gl

NEW = simulated(90, seed=1)


def test_aicc():
    models = {
        "binomial": gl.fit("low ~ lwt + smoke", BIRTHS, "binomial"),
        "gaussian": gl.fit("bwt ~ lwt + smoke", BIRTHS),
        "negative.binomial": gl.fit("Days ~ Eth + Age", gl.datasets.quine(), "negative.binomial"),
    }
    assert {name: gl.glance(model)["aicc"] for name, model in models.items()} == pytest.approx(R["aicc"], 1e-8)
    assert gl.glance(gl.fit("amount ~ x", DATA.head(4)))["aicc"] == np.inf


def test_measures_with_an_exposure_agree_with_r(tmp_path):
    claims = gl.datasets.insurance()
    is_held = np.arange(len(claims)) % 3 == 2
    model = gl.fit("Claims ~ factor(District)", claims[~is_held], "poisson", exposure="Holders")
    model.save(tmp_path / "model.json")
    for own in (model, gl.load(tmp_path / "model.json")):
        assert gl.glance(own, claims[is_held])[list(R["held_out"])].to_dict() == pytest.approx(R["held_out"], 1e-7)


@pytest.mark.parametrize("name", [name for name in FITS if name not in ("subset", "firth")])
def test_the_rows_of_the_fit_as_new_data_give_its_own_figures(name):
    model = FITS[name](DATA)
    found = gl.glance(model, pd.concat([DATA, DATA.head(5).assign(x=np.nan)]))
    shared = found.index.intersection(gl.glance(model).index)
    assert len(shared) >= 2
    assert_allclose(found[shared], gl.glance(model)[shared], 1e-7)


def test_choices_on_new_rows():
    trips = gl.datasets.travel_mode()
    model = CHOICE(trips)
    found = gl.glance(model, trips.sample(frac=1, random_state=0))
    chosen = trips.pivot(index="individual", columns="mode", values="choice").isin(["yes", 1])[list(model.outcomes)]
    assert_allclose(found[["nobs", "deviance"]], [210, model.deviance])
    assert_allclose(found["brier"], np.square(model.predict() - chosen.to_numpy()).sum(axis=1).mean())
    assert_allclose(found["accuracy"], np.mean(model.predict().idxmax(axis=1) == chosen.idxmax(axis=1)))


@pytest.mark.parametrize("formula", ["count ~ x + g", "count ~ g"])
def test_gini_is_a_ratio_of_sums_over_pairs(formula):
    model = gl.fit(formula, DATA, "poisson", exposure="w")
    predicted, rates = (model.predict(NEW) / NEW["w"]).round(10).to_numpy(), (NEW["count"] / NEW["w"]).to_numpy()
    gaps = np.outer(NEW["w"], NEW["w"]) * (rates[:, None] - rates)
    expected = (gaps * np.sign(predicted[:, None] - predicted)).sum() / np.abs(gaps).sum()
    assert_allclose(gl.glance(model, NEW)["gini"], expected)
    as_rates = gl.fit(formula.replace("count", "I(count / w)"), DATA, "quasipoisson", weights="w")
    assert_allclose(gl.glance(as_rates, NEW)["gini"], expected)
    assert_allclose(*(gl.calibration(own, NEW)[["predicted", "observed"]] for own in (model, as_rates)), 1e-6)


def test_gini_of_trials_follows_the_area():
    model = FITS["trials"](DATA)
    assert_allclose(gl.glance(model, NEW)[["gini", "auc"]], np.array([2, 1]) * gl.roc(model, NEW).auc - [1, 0])


def test_predictions_that_cannot_be_scored_are_reported():
    model = gl.fit("count ~ x", DATA, "poisson", link="identity")
    with pytest.warns(gl.GlmliteWarning, match="infinite deviance: in 1 row"):
        assert gl.glance(model, {"x": [-50, 0], "count": [0, 2]})["deviance"] == np.inf
    aliased = gl.fit("amount ~ x + z", DATA.assign(z=DATA["x"]))
    with pytest.warns(gl.GlmliteWarning, match="leaves out 1 row"):
        assert gl.glance(aliased, {"x": [0, 1], "z": [0, 2], "amount": [1, 2]})["nobs"] == 1
    with pytest.raises(gl.DataError, match="no rows"):
        gl.glance(aliased, {"x": [np.nan], "z": [0], "amount": [1]})


def test_calibration_of_means():
    model = gl.fit("amount ~ g", DATA, "Gamma", weights="w")
    table = gl.calibration(model)
    expected = model.predict_interval({"g": list("abc")}).sort_values("fit")
    assert_allclose(table["observed"], expected["fit"])
    assert_allclose(table["upper"] - table["observed"], 1.97623 * expected["se"], 1e-4)
    assert_allclose(table["weight"].sum(), DATA["w"].sum())


def test_calibration_intervals_cover_a_true_model():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40_000), "years": rng.lognormal(size=40_000)})
    data["y"] = rng.poisson(data["years"] * np.exp(data["x"] - 1))
    table = gl.calibration(gl.fit("y ~ x + offset(log(years))", data, "poisson"), bins=400, level=0.8)
    assert 0.74 < table["predicted"].between(table["lower"], table["upper"]).mean() < 0.86
    assert_allclose(table["exposure"] @ table["observed"], data["y"].sum())


def test_calibration_plot_of_rates():
    plt.switch_backend("Agg")
    model = FITS["offset"](DATA)
    ax = gl.plot(model, "calibration", data=NEW, bins=4).axes[0]
    assert_allclose(ax.lines[0].get_xydata(), gl.calibration(model, NEW, bins=4)[["predicted", "observed"]])
    assert ax.get_xlabel() == "Predicted rate"
    plt.close("all")


def two_models(data, **options):
    return [gl.fit(formula, data, "binomial", **options) for formula in ("low ~ lwt + smoke", "low ~ smoke + ui")]


@pytest.mark.parametrize("rows", ["own", "new"])
def test_roc_test_agrees_with_proc(rows):
    found = gl.roc_test(*two_models(BIRTHS)) if rows == "own" else gl.roc_test(*two_models(BIRTHS[::2]), BIRTHS[1::2])
    expected = R["delong"][rows]
    assert_allclose(
        [found.statistic, found.pvalue, *found.aucs], [expected["z"], expected["p"], *expected["aucs"]], 1e-9
    )
    assert_allclose([found.lower, found.upper], expected["interval"], 1e-9)
    assert "Areas" in repr(found)


def test_roc_test_counts_grouped_and_repeated_rows_as_trials():
    expected = R["delong"]["own"]["z"]
    counted = BIRTHS.groupby(["low", "lwt", "smoke", "ui"], as_index=False).size()
    assert_allclose(gl.roc_test(*two_models(counted, freq_weights="size")).statistic, expected)
    grouped = BIRTHS.groupby(["lwt", "smoke", "ui"], as_index=False).agg(low=("low", "mean"), n=("low", "size"))
    assert_allclose(gl.roc_test(*two_models(grouped, weights="n")).statistic, expected)


def test_roc_test_pairs_rows():
    one, other = two_models(BIRTHS)
    shuffled = BIRTHS.sample(frac=1, random_state=0)
    assert_allclose(gl.roc_test(one, two_models(shuffled)[1]).statistic, R["delong"]["own"]["z"])
    assert gl.roc_test(one, one).pvalue == 1
    gappy = BIRTHS.assign(lwt=BIRTHS["lwt"].mask(BIRTHS["age"] > 31))
    assert gl.roc_test(one, other, gappy).statistic == gl.roc_test(one, other, gappy.dropna()).statistic
    for rows in (shuffled.sort_values("low").set_axis(BIRTHS.index), gappy.dropna()):
        with pytest.raises(gl.GlmliteError, match="fitted to different ones"):
            gl.roc_test(one, two_models(rows)[1])
    with pytest.raises(gl.GlmliteError, match="same outcome"):
        gl.roc_test(one, gl.fit("ui ~ lwt", BIRTHS, "binomial"))
    with pytest.raises(gl.GlmliteError, match="roc_test needs a model of a yes/no"):
        gl.roc_test(one, gl.fit("bwt ~ lwt", BIRTHS))
