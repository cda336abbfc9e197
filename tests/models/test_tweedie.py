"""A Tweedie fit's likelihood, and its estimated power."""

import json
import pickle
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmlite as gl
from glmlite.families import as_family
from glmlite.families.tweedie_series import correction
from glmlite.sklearn import GLMRegressor
from glmlite.solve.glm.tweedie_likelihood import ONE_PEAK_FROM, TweedieLikelihood, TweedieSums

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "tweedie.json").read_text())
DATA = pd.DataFrame(RECORDED["data"])
ESTIMATED = gl.Tweedie(power=None)


def simulated(power, dispersion, rows=300, seed=0, mean=3.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": gl.Tweedie(power).sample(mean * np.exp(x / 2), np.ones(rows), dispersion, rng)})


def highest_by_search(model, y, weights=None):
    """Over a fine grid of dispersions, with the density summed row by row."""
    y, mu = np.asarray(y, dtype=float), model.fittedvalues.to_numpy()
    weights = np.ones(len(y)) if weights is None else weights

    def misfit(log):
        return -model.family.log_density(y, mu, weights, weights, np.exp(log)).sum()

    grid = np.log(model.dispersion) + np.linspace(-3, 2, 1001 if model.family.power < 1.1 else 21)
    at = np.argmin(list(map(misfit, grid)))
    return -optimize.minimize_scalar(misfit, grid[at - 1 : at + 2].tolist()).fun


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: f"{case['formula']}-{case['given']}")
def test_the_fit_is_glmmtmbs(case):
    model = gl.fit(case["formula"], DATA, gl.Tweedie(case["given"]), weights=case["weights"])
    assert model.family.power == pytest.approx(case["power"], abs=1e-5)
    assert_allclose(model.params, case["params"], atol=1e-4)
    assert model._state.distribution_dispersion == pytest.approx(case["dispersion"], rel=1e-4)
    for name in ("llf", "aic", "bic"):
        assert getattr(model, name) == pytest.approx(case[name], abs=1e-6), name
    # glmmTMB stops short of a limit at 2, which one null model has.
    assert -1e-6 < model.llnull - case["llnull"] < 1e-4
    if not case["given"]:
        assert model.power_se == pytest.approx(case["power_se"], rel=1e-3)


def test_the_rest_of_the_fit_is_the_glms_at_that_power():
    model = gl.fit("plain ~ x + g", DATA, ESTIMATED)
    given = gl.fit("plain ~ x + g", DATA, model.family, control=gl.Control(epsilon=1e-14))
    assert_allclose([*model.params, *model.bse, model.llf], [*given.params, *given.bse, given.llf], rtol=1e-6)
    assert model.aic == pytest.approx(given.aic + 2)
    assert not hasattr(given, "power_se")
    assert f"Power:  {model.family.power:.4f}" in str(model.summary())
    assert gl.glance(model)["power"] == model.family.power


def test_a_given_power_leaves_the_likelihood_until_it_is_asked_for():
    model = gl.fit("plain ~ x", DATA, gl.Tweedie(1.5))
    assert "llf" not in model._state.figures


@pytest.mark.parametrize("power", [0, 1.01, 1.1, 1.5, 1.999, 2, 3])
def test_llf_is_the_highest_sum_of_the_rows_densities(power):
    data = simulated(2, 0.1, 3000 if power > 1.1 else 150)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(data))
    model = gl.fit("y ~ x", data, gl.Tweedie(power), weights=weights)
    assert model.llf == pytest.approx(highest_by_search(model, data["y"], weights), abs=1e-7)
    assert model.n_parameters == 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("power", [1.005, 1.04])
def test_the_highest_of_many_peaks_in_the_dispersion_is_found(power, seed):
    data = simulated(1.3, 1.0, 60, seed).round(seed % 2)
    model = gl.fit("y ~ x", data, gl.Tweedie(power))
    assert model.llf == pytest.approx(highest_by_search(model, data["y"]), abs=1e-7)


def test_where_there_is_no_scan_every_stationary_point_in_the_dispersion_is_a_peak():
    v = np.linspace(-10, 10, 2001)
    for power in np.linspace(ONE_PEAK_FROM, 2, 9):
        own = correction(v, power)
        assert (own.curvature < own.slope + 0.5).all()


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
def test_the_likelihoods_derivatives_are_its_differences(power):
    block = gl.fit("weighted ~ x", DATA, gl.Tweedie(), weights="w")._state.frame.rows.blocks[0]

    def likelihood(power):
        return TweedieLikelihood(power, TweedieSums.of(power, block, np.linspace(1, 2, len(block)), in_power=True))

    step, own = 1e-6, likelihood(power)
    assert_allclose(own.at(0.3)[1:], np.subtract(own.at(0.3 + step), own.at(0.3 - step))[:2] / (2 * step), rtol=1e-6)
    above, below = (likelihood(power + shift).at(0.3)[0] for shift in (step, -step))
    assert own.in_power(0.3) == pytest.approx((above - below) / (2 * step), rel=1e-6)


@pytest.mark.parametrize("power", [1, 2.5])
def test_other_powers_have_no_likelihood(power):
    assert np.isnan(gl.fit("tight ~ x", DATA, gl.Tweedie(power)).aic)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_responses_unit_moves_only_the_intercept_and_the_likelihood(scale):
    one, other = (gl.fit("y ~ x", DATA.assign(y=DATA["plain"] * each), ESTIMATED) for each in (1, scale))
    assert other.family.power == pytest.approx(one.family.power, abs=1e-6)
    assert other.llf == pytest.approx(one.llf - np.log(scale) * np.count_nonzero(DATA["plain"]), abs=1e-6)


@pytest.mark.parametrize("family", [gl.Tweedie(1.4), ESTIMATED], ids=["given", "estimated"])
def test_frequencies_partitions_and_files_give_the_same_fit(family, tmp_path):
    data = DATA.assign(k=np.random.default_rng(2).integers(0, 4, len(DATA)))
    repeated = data.loc[data.index.repeat(data["k"])].reset_index(drop=True)
    model = gl.fit("plain ~ x + g", repeated, family, weights="w")
    model.save(tmp_path / "model.json")
    for other in (
        gl.fit("plain ~ x + g", data, family, weights="w", freq_weights="k"),
        gl.fit("plain ~ x + g", dd.from_pandas(repeated, npartitions=3), family, weights="w"),
        gl.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
    ):
        found, wanted = ([own.family.power, own.llf, own.llnull, own.bic, *own.bse] for own in (other, model))
        assert_allclose(found, wanted, rtol=1e-6)
        assert getattr(other, "power_se", 0) == pytest.approx(getattr(model, "power_se", 0), rel=1e-4)


def test_single_terms_have_the_aic_of_their_own_fits():
    model = gl.fit("plain ~ x + g", DATA, gl.Tweedie(1.4))
    changed = [gl.update(model, f". ~ . {change}").aic for change in ("- x", "- g", "+ z", "+ t")]
    assert_allclose([*gl.drop1(model)["AIC"][1:], *gl.add1(model, "~ . + z + t")["AIC"][1:]], changed, rtol=1e-9)
    assert_allclose(
        gl.drop1(model, test="Chisq")["scaled dev."][1:] * model.dispersion + model.deviance,
        gl.drop1(model)["Deviance"][1:],
    )


@pytest.mark.parametrize("family", [gl.Tweedie(1.4), ESTIMATED], ids=["given", "estimated"])
def test_step_finds_the_terms_that_made_the_data(family):
    chosen = gl.step(gl.fit("plain ~ x + t + w", DATA, family), "~ . + g", k=np.log(len(DATA)))
    assert chosen.formula == "plain ~ x + g"
    assert chosen.aic == pytest.approx(gl.fit(chosen.formula, DATA, family).aic)


def test_anova_of_two_estimated_powers_is_a_likelihood_ratio():
    smaller = gl.fit("sparse ~ x", DATA, ESTIMATED)
    larger = gl.update(smaller, ". ~ . + g")
    assert larger.family.power != smaller.family.power
    assert gl.anova(smaller, larger)["Pr(>Chi)"][2] == pytest.approx(stats.chi2.sf(2 * (larger.llf - smaller.llf), 2))


def test_anova_refuses_a_negative_binomial_beside_a_tweedie():
    one, other = (gl.fit("Days ~ Eth", gl.datasets.quine(), own) for own in (ESTIMATED, "negative.binomial"))
    for rival in (other, gl.fit_mixed("Days ~ Eth + (1 | Age)", gl.datasets.quine(), "negative.binomial")):
        with pytest.raises(gl.GlmliteError, match="different kinds"):
            gl.anova(one, rival)


def test_resampling_estimates_the_power_again():
    model = gl.fit("plain ~ x", DATA, ESTIMATED)
    seen = []
    gl.bootstrap(model, n=8, statistic=lambda own: seen.append(own.family.power) or seen[-1], rng=0)
    assert 0.3 < np.std(seen) / model.power_se < 3


@pytest.mark.parametrize(
    "fit",
    [
        partial(gl.fit, family=ESTIMATED),
        partial(gl.fit, family=gl.Tweedie(1.7)),
        partial(gl.fit_regularized, family=gl.Tweedie(1.7), penalty=0.05),
    ],
    ids=["estimated", "given", "regularized"],
)
def test_the_distribution_is_that_of_the_likelihood(fit, tmp_path):
    model = fit("sparse ~ x + g", DATA)
    assert model.distribution().logpdf(DATA["sparse"]).sum() == pytest.approx(model.llf, abs=1e-7)
    model.save(tmp_path / "model.json")
    assert_allclose(gl.load(tmp_path / "model.json").distribution(DATA).cdf(0), model.distribution().cdf(0))
    assert (gl.simulate(model, 200, rng=0) == 0).mean(axis=None) == pytest.approx(
        model.distribution().cdf(0).mean(), abs=0.01
    )


@pytest.mark.parametrize("options", [{}, {"exposure": 3.0}, {"unseen": "zero"}], ids=str)
@pytest.mark.parametrize("fit", [gl.fit, partial(gl.fit_regularized, penalty=0.05)], ids=["plain", "regularized"])
def test_a_prediction_may_be_the_first_to_need_the_likelihood(fit, options):
    model, other = (fit("sparse ~ x + g", DATA, gl.Tweedie(1.6), exposure="t") for _ in range(2))
    new, llf = DATA[:5].assign(g="new") if "unseen" in options else None, other.llf
    assert_allclose(model.distribution(new, **options).var(), other.distribution(new, **options).var())
    assert model.llf == llf


def test_intervals_and_residuals_are_calibrated():
    model, new = gl.fit("y ~ x", simulated(1.6, 3.0, 2000), ESTIMATED), simulated(1.6, 3.0, 1000, seed=1)
    bounds = model.predict_interval(new, kind="observation", level=0.8)
    assert (new["y"] > bounds["upper"]).mean() == pytest.approx(0.1, abs=0.025)
    assert stats.kstest(gl.quantile_residuals(model, rng=0), "norm").pvalue > 0.05


def test_without_zeros_the_limit_is_the_gamma():
    data = simulated(3, 0.2)
    with pytest.warns(gl.DataWarning, match="limit of power 2"):
        model = gl.fit("y ~ x", data, ESTIMATED)
    assert model.family.power == 2
    assert np.isnan(model.power_se)
    assert model.llf == pytest.approx(gl.fit("y ~ x", data, gl.Tweedie(2)).llf)


def test_counts_are_left_at_the_least_power():
    with pytest.warns(gl.DataWarning, match="falls towards 1.*'poisson'"):
        model = gl.fit("y ~ x", simulated(1, 1.0), ESTIMATED)
    assert model.family.power == 1.01
    assert np.isnan(model.power_se)


def test_a_limit_that_rounding_makes_names_the_other_peak():
    with pytest.warns(gl.DataWarning, match=r"falls towards 1.*a lower peak is at gl.Tweedie\(power=1\.[23]"):
        gl.fit("y ~ x", simulated(1.5, 1.5, mean=4.0).round(), ESTIMATED)


@pytest.mark.parametrize("power", [1.5, 3])
def test_a_level_of_zeros_does_not_bear_on_the_power(power):
    data = simulated(power, 1.0).assign(g="a")
    with_zeros = pd.concat([data, data[:20].assign(y=0.0, g="b")], ignore_index=True)
    with pytest.warns(gl.GlmliteWarning):
        model, plain = gl.fit("y ~ x + g", with_zeros, ESTIMATED), gl.fit("y ~ x", data, ESTIMATED)
    assert model.params["gb"] == -np.inf
    assert_allclose([model.family.power, model.llf], [plain.family.power, plain.llf], rtol=1e-4)


def test_a_cap_on_the_iterations_is_reported():
    with pytest.warns(gl.ConvergenceWarning):
        assert not gl.fit("plain ~ x", DATA, ESTIMATED, control=gl.Control(maxit=6)).converged


def test_a_regularized_fit_has_the_same_likelihood():
    free = gl.fit_regularized("plain ~ x + g", DATA, gl.Tweedie(1.4), penalty=1e-9)
    plain = gl.fit("plain ~ x + g", DATA, gl.Tweedie(1.4))
    assert_allclose([free.llf, free.llnull, free.aic], [plain.llf, plain.llnull, plain.aic], rtol=1e-7)


def test_scikit_learn_estimates_the_power():
    found = GLMRegressor(family=ESTIMATED).fit(DATA[["x"]], DATA["plain"]).predict(DATA[["x"]])
    assert_allclose(found, gl.fit("plain ~ x", DATA, ESTIMATED).fittedvalues, rtol=1e-7)


@pytest.mark.parametrize("text", ["mgcv::tw()", "tw", 'glmmTMB::tweedie(link = "log")', "Tweedie(power=None)"])
def test_the_calls_that_estimate_the_power_in_r_do_so_here(text):
    assert as_family(text) == ESTIMATED != as_family("tweedie")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.fit("plain ~ x", DATA, ESTIMATED, prior=stats.norm(0, 1)), "prior= cannot estimate.*Give one"),
        (lambda: gl.fit("plain ~ x", DATA, ESTIMATED, method="firth"), "binomial and Poisson"),
        (lambda: gl.fit_regularized("plain ~ x + z", DATA, ESTIMATED), "cannot estimate.*Give one"),
        (lambda: gl.fit_mixed("plain ~ x + (1 | g)", DATA, ESTIMATED), "no Tweedie family.*cluster="),
        (lambda: gl.fit_mixed("plain ~ x + (1 | g)", DATA, gl.Tweedie(1.5)), "no Tweedie family.*cluster="),
        (lambda: gl.fit("I(0 * x) ~ z", DATA, ESTIMATED), "Every response is zero"),
        (lambda: gl.fit("exp(x) ~ x", DATA, ESTIMATED), "fits every response exactly"),
        (lambda: gl.fit("tight ~ x", DATA[:2], ESTIMATED), "fits every response exactly"),
        (lambda: gl.fit("x ~ z", DATA, ESTIMATED), "cannot be negative"),
    ],
)
def test_what_cannot_be_estimated_is_refused(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()
