"""Quantile residuals, the dispersion test, and their plots."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import glmlite as gl

R = json.loads((Path(__file__).parents[1] / "reference" / "checks.json").read_text("utf-8"))
DATA = pd.DataFrame(R["data"])
TIGHT = gl.Control(epsilon=1e-13, maxit=100)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def grouped(rng, groups, size, noise=0.0):
    data = pd.DataFrame({"x": rng.normal(size=groups * size), "g": np.repeat(np.arange(groups), size)})
    eta = 1 + 0.5 * data["x"] + 0.8 * rng.normal(size=groups)[data["g"]] + noise * rng.normal(size=len(data))
    return data.assign(y=rng.poisson(np.exp(eta)))


@pytest.mark.parametrize(
    ("name", "formula", "family", "weights"),
    [
        ("gaussian", "y ~ x + z", "gaussian", "w"),
        ("gamma", "amount ~ z", gl.Gamma("log"), "w"),
        ("inverse", "large ~ z", gl.InverseGaussian("log"), None),
    ],
)
def test_residuals_of_measurements_are_statmods(name, formula, family, weights):
    model = gl.fit(formula, DATA, family, weights=weights, control=TIGHT)
    assert_allclose(gl.quantile_residuals(model), R[name], atol=1e-6)


def test_a_counts_residual_lies_within_its_own_probability_however_far_out():
    data = pd.DataFrame({"y": [0, 3, 9000, 2999, np.nan, 7], "w": [1, 1, 1, 1, 1, 0]}, list("abcdef"))
    model = gl.fit("y ~ 1", data, "poisson", weights="w")
    found = gl.quantile_residuals(model, rng=0)
    assert found.index.equals(model.fittedvalues.index) and np.isnan(found["f"])
    masses = stats.poisson(model.fittedvalues["a"]).logpmf(np.arange(20_000))
    assert masses[:3].max() < special.log_ndtr(found["b"]) < special.logsumexp(masses[:4])
    assert special.logsumexp(masses[9001:]) < special.log_ndtr(-found["c"]) < special.logsumexp(masses[9000:])
    assert -78 < found["a"] < -77


@pytest.mark.parametrize("case", ["binary", "rates", "negative binomial", "Tweedie"])
def test_residuals_are_normal_under_the_true_model(case):
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=3000), rng.uniform(0.3, 5, 3000)
    family, y, weights = {
        "binary": ("binomial", rng.random(3000) < special.expit(x - 2), None),
        "rates": ("poisson", rng.poisson(w * np.exp(x - 1)) / w, w),
        "negative binomial": ("negative.binomial", rng.poisson(rng.gamma(0.4, np.exp(x))), None),
        "Tweedie": (gl.Tweedie(1.5), rng.gamma(rng.poisson(np.exp(x / 2)), np.exp(x / 2)), None),
    }[case]
    if case == "rates":
        with pytest.warns(gl.DataWarning, match="fractions"):
            model = gl.fit("y ~ x", {"x": x, "y": y}, family, weights=weights)
    else:
        model = gl.fit("y ~ x", {"x": x, "y": y}, family)
    assert stats.kstest(gl.quantile_residuals(model, rng=0), "norm").pvalue > 0.05


def test_drawn_effects_undo_the_shrinkage_of_a_mixed_models_residuals():
    model = gl.fit_mixed("y ~ x + (1 | g)", grouped(np.random.default_rng(0), 1500, 2), "poisson")
    found = gl.quantile_residuals(model, rng=0).to_numpy()
    assert abs(found.std() - 1) < 0.03 and abs(found.mean()) < 0.03
    assert abs(np.corrcoef(found[::2], found[1::2])[0, 1]) < 0.06
    assert gl.quantile_residuals(model, random=True, rng=0).std() < 0.85
    marginal = gl.quantile_residuals(model, random="marginal", rng=0).to_numpy()
    assert abs(marginal.std() - 1) < 0.03 and np.corrcoef(marginal[::2], marginal[1::2])[0, 1] > 0.5


def test_drawn_effects_of_crossed_groups_and_slopes():
    rng = np.random.default_rng(2)
    g, h, x = rng.integers(300, size=1200), rng.integers(100, size=1200), rng.normal(size=1200) + 1
    y = rng.normal(size=300)[g] + x * rng.normal(size=300)[g] + rng.normal(size=100)[h] + 0.5 * rng.normal(size=1200)
    model = gl.fit_mixed("y ~ x + (x | g) + (1 | h)", {"y": y, "x": x, "g": g, "h": h})
    assert np.mean([gl.quantile_residuals(model, rng=seed).var() for seed in range(10)]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("alternative", ["greater", "less", "two-sided"])
def test_a_poisson_test_is_aers(alternative):
    formula = "large ~ z" if alternative == "two-sided" else "sparse ~ z + offset(log(t))"
    test = gl.dispersion_test(gl.fit(formula, DATA, "poisson", control=TIGHT), alternative=alternative)
    assert_allclose([test.statistic, test.pvalue, test.dispersion], R[alternative.replace("-", "_")], rtol=1e-6)
    assert ("negative.binomial" in repr(test)) == (alternative == "two-sided")
    assert "dispersion" in test.to_markdown()


@pytest.mark.parametrize(("formula", "family"), [("large ~ z", "poisson"), ("cbind(sparse, w) ~ z", "binomial")])
def test_frequency_weights_are_repeated_rows(formula, family):
    models = (
        gl.fit(formula, DATA, family, freq_weights="w"),
        gl.fit(formula, DATA.loc[DATA.index.repeat(DATA["w"])], family),
    )
    counted, repeated = map(gl.dispersion_test, models)
    assert_allclose([counted.statistic, counted.pvalue], [repeated.statistic, repeated.pvalue], rtol=1e-5)
    bars = [[bar.get_y() for bar in gl.plot(own, "rootogram").axes[0].patches] for own in models]
    assert_allclose(*bars, atol=1e-5)
    assert len(gl.plot(models[0], "quantile").axes[1].collections[0].get_offsets()) == DATA["w"].sum()


def test_a_binomial_test_has_its_size_and_finds_extra_variance():
    rng, x, trials = np.random.default_rng(0), np.linspace(-1, 1, 24), np.tile([1, 4, 30], 8)

    def test(shares):
        data = {"k": rng.binomial(trials, shares), "n": trials, "x": x}
        return gl.dispersion_test(gl.fit("cbind(k, n - k) ~ poly(x, 3)", data, "binomial"))

    pvalues = np.array([test(special.expit(x)).pvalue for _ in range(400)])
    assert 0.025 < (pvalues < 0.05).mean() < 0.08 and 0.43 < (pvalues < 0.5).mean() < 0.57
    assert "fit_beta_binomial" in test(rng.beta(1, 1, 24)).advice


def test_a_mixed_models_test_allows_for_what_the_effects_take_up():
    rng = np.random.default_rng(0)
    right, wrong = (gl.fit_mixed("y ~ x + (1 | g)", grouped(rng, 100, 3, own), "poisson") for own in (0, 0.4))
    assert right.pearson_chi2 / right.nobs < 0.8
    test = gl.dispersion_test(right, alternative="two-sided", n=39, rng=0)
    assert test.pvalue > 0.1 and test.dispersion == pytest.approx(1, abs=0.15) and not test.advice
    test = gl.dispersion_test(wrong, n=39, rng=0)
    assert test.pvalue == 1 / 40 and "negative.binomial" in test.advice


def test_a_rootogram_hangs_the_observed_from_the_expected():
    model = gl.fit("y ~ 1", {"y": [0] * 12 + [2, 3, 3, 4, 5, 5, 6, 8]}, "poisson")
    bars = gl.plot(model, "rootogram").axes[0].patches
    assert_allclose([bar.get_height() ** 2 for bar in bars], [12, 0, 1, 2, 1, 2, 1, 0, 1, 0])
    expected = 20 * np.r_[stats.poisson(1.8).pmf(range(9)), stats.poisson(1.8).sf(8)]
    assert_allclose([(bar.get_y() + bar.get_height()) ** 2 for bar in bars], expected, rtol=1e-6)
    assert bars[0].get_facecolor() != bars[3].get_facecolor()
    wide = gl.plot(gl.fit("large ~ z", DATA, "negative.binomial"), "rootogram", bins=12).axes[0].patches
    assert len(wide) == 12 and sum(bar.get_height() ** 2 for bar in wide) == pytest.approx(40)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.dispersion_test(gl.fit("I(w > 2) ~ z", DATA, "binomial")), "several trials"),
        (lambda: gl.dispersion_test(gl.fit("large ~ z", DATA, "quasipoisson")), "estimates its dispersion"),
        (lambda: gl.dispersion_test(gl.fit("large ~ z", DATA.head(2), "poisson")), "fits every row"),
        (lambda: gl.dispersion_test(gl.fit("cbind(w, 3) ~ z", DATA, "binomial", weights="w")), "freq_weights"),
        (lambda: gl.dispersion_test(gl.fit("large ~ z", DATA, "negative.binomial", weights="w")), "freq_weights"),
        (lambda: gl.dispersion_test(gl.fit("w ~ z", DATA, "poisson"), alternative="two.sided"), "two-sided"),
        (lambda: gl.quantile_residuals(gl.fit("w ~ z", DATA, "poisson", weights="t")), "is a fraction"),
        (lambda: gl.quantile_residuals(gl.fit("w ~ z", DATA, "poisson"), random=True), "fit_mixed"),
        (lambda: gl.plot(gl.fit("y ~ z", DATA), "rootogram"), "kind='quantile'"),
        (lambda: gl.plot(gl.fit("w ~ z", DATA, "quasipoisson"), "quantile"), "no distribution"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()
    assert not plt.get_fignums()
