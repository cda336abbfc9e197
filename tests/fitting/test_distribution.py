"""A result's distribution, and intervals for a new observation."""

import json
import pickle
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import glmlite as gl
from glmlite.families.base import distribution_of
from glmlite.families.mixtures import over_normal

R = json.loads((Path(__file__).parents[1] / "reference" / "checks.json").read_text("utf-8"))
DATA, NEW = pd.DataFrame(R["data"]), pd.DataFrame(R["new"])
BUDWORM, CBPP = gl.datasets.budworm(), gl.datasets.cbpp()


@cache
def herds():
    return gl.fit_mixed("cbind(incidence, size - incidence) ~ period + (1 | herd)", CBPP, "binomial")


def test_least_squares_gives_rs_prediction_intervals():
    def found(data, level, **options):
        table = gl.fit("y ~ x + z", data, **options).predict_interval(NEW, kind="observation", level=level)
        return table[["fit", "lower", "upper"]]

    assert_allclose(found(DATA, 0.95), R["plain"])
    assert_allclose(found(DATA, 0.8, weights="w"), R["weighted"])
    assert_allclose(found(DATA.head(4), 0.99), R["one_df"])


def test_new_rows_keep_their_places_and_broadcast(tmp_path):
    model = gl.fit("sparse ~ z", DATA, "poisson", exposure="t")
    model.save(tmp_path / "model.json")
    new = pd.DataFrame({"z": [0, np.nan, 2], "t": [1, 1, 5]}, list("abc"))
    counts = np.arange(4)[:, None]
    for own in (model, gl.load(tmp_path / "model.json")):
        found = pickle.loads(pickle.dumps(own.distribution(new, exposure=3)))
        assert_allclose(found.pmf(counts), stats.poisson(model.predict(new, exposure=3)).pmf(counts))
        assert found.index.equals(new.index) and "Poisson" in repr(found)
        assert own.predict_interval(new, kind="observation").isna().all(axis=1).tolist() == [False, True, False]
    assert np.isnan(model.distribution(new[1:2]).ppf(0.5)).all()
    assert model.distribution(new[:0]).cdf(1).shape == model.predict_interval(new[:0], kind="observation")["se"].shape
    assert model.distribution(new[:1]).rvs(7, rng=0).shape == model.distribution(new[:1]).pmf(range(7)).shape == (7,)


def test_the_distribution_is_the_likelihoods_over_several_blocks():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=70_000), "y": rng.negative_binomial(2, 0.3, 70_000)})
    model = gl.fit("y ~ x", data, "negative.binomial")
    assert model.distribution().logpmf(data["y"]).sum() == pytest.approx(model.llf)
    assert_array_equal(gl.simulate(model, 2, rng=1).T, model.distribution().rvs((2, 70_000), random_state=1))


def test_trials_come_from_the_response_the_weights_or_the_call():
    data = BUDWORM.assign(n=20, share=BUDWORM["dead"] / 20)
    counted = gl.fit("cbind(dead, n - dead) ~ ldose", data, "binomial")
    weighted = gl.fit("share ~ ldose", data, "binomial", weights="n")
    new = pd.DataFrame({"ldose": [1, 2], "n": [5, 8]})
    means = counted.predict(new) * new["n"]
    for model in (counted, weighted):
        assert_allclose(model.distribution(new).mean(), means)
        assert_allclose(model.distribution(new.assign(dead=[np.nan, 1])).mean(), means)
        assert_allclose(model.distribution(new, trials="2 * n").mean(), 2 * means)
        assert_allclose(model.distribution(trials=1).pmf(1), model.fittedvalues)
        with pytest.raises(gl.DataError, match="Pass trials="):
            model.distribution(new[["ldose"]])
        with pytest.raises(gl.DataError, match="whole numbers"):
            model.distribution(new, trials=2.5)


def test_a_prior_weight_divides_the_variance():
    model = gl.fit("amount ~ z", DATA, gl.Gamma("log"), weights="w")
    assert_allclose(model.distribution(NEW).var(), model.dispersion * model.predict(NEW) ** 2 / NEW["w"])
    assert np.isnan(model.distribution(NEW, weights=[0, 1, np.nan]).mean()).tolist() == [True, False, True]
    with pytest.raises(gl.DataError, match="Pass weights="):
        model.distribution(NEW[["z"]])


def test_separated_and_impossible_means():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ g", {"y": [0, 0, 2, 4], "g": list("aabb")}, "poisson")
    assert_allclose(model.distribution().pmf(0), np.exp([0, 0, -3, -3]))
    line = gl.fit("y ~ x", {"y": [1, 3, 4, 7], "x": [1, 2, 3, 4]}, gl.Poisson("identity"))
    assert np.isnan(line.distribution({"x": [-9, 2]}).cdf(1)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("family", "eta", "weights", "scale"),
    [
        (gl.Poisson(), -3, 1, 1),
        (gl.Poisson(), 9, 1, 1),
        (gl.Poisson(), 1, 7, 1),
        (gl.NegativeBinomial(2), 4, 1, 1),
        (gl.Binomial(), 2, 1, 1),
        (gl.Binomial("cloglog"), -2, 500, 1),
        (gl.Gamma("log"), 3, 1, 0.01),
        (gl.Gamma("log"), 3, 1, 2),
        (gl.Tweedie(1.5), 0, 1, 2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("spread", [0.02, 1.5])
def test_a_mixture_over_eta_agrees_with_a_fine_grid(family, eta, weights, scale, spread):
    mixture = over_normal(family, *(np.array([float(own)]) for own in (eta, spread, weights)), scale)
    z = np.linspace(-7, 7, 601 if isinstance(family, gl.Tweedie) else 20_001)
    shares = special.softmax(-(z**2) / 2)
    parts = distribution_of(family, family.link.inverse(eta + spread * z), np.full(len(z), float(weights)), scale)
    levels = np.array([[0.001], [0.3], [0.99]])
    y = mixture.ppf(levels)
    for method in ("cdf", "sf"):
        assert_allclose(getattr(mixture, method)(y)[:, 0], getattr(parts, method)(y) @ shares, rtol=1e-4)
    assert_allclose(np.exp(mixture.log_density(y))[:, 0], np.exp(parts.log_density(y)) @ shares, rtol=1e-3)
    assert (mixture.cdf(y) >= levels - 1e-9).all() and (np.exp(mixture.log_below(y)) <= levels + 1e-9).all()
    assert_allclose(mixture.mean(), parts.mean() @ shares, rtol=1e-5)


def test_a_mixed_model_mixes_over_the_groups_that_it_does_not_know():
    model, new = herds(), pd.DataFrame({"period": ["1", "1"], "herd": ["1", "new"], "size": 30})
    for random in (True, False, "marginal"):
        assert_allclose(model.distribution(random=random).mean(), model.predict(random=random) * CBPP["size"])
    known, marginal = model.distribution(new[:1]), model.distribution(new[["period", "size"]], random="marginal")
    assert_allclose(model.distribution(new, unseen="zero").cdf(6), [known.cdf(6)[0], marginal.cdf(6)[0]], rtol=1e-6)
    assert np.isnan(model.distribution(new, unseen="nan").cdf(6)).tolist() == [False, True]
    drawn = gl.simulate(model, 20_000, rng=0)
    assert_allclose((drawn <= 1).mean(axis=1), model.distribution(random="marginal").cdf(1), atol=0.015)
    plain = model.distribution(random="marginal").interval()
    wider = model.predict_interval(kind="observation", random="marginal")
    assert (wider["upper"] >= plain[1]).all() and (wider["upper"] > plain[1]).any()


def test_a_loaded_mixed_model_keeps_the_weight_that_its_dispersion_is_for(tmp_path):
    data = gl.datasets.sleepstudy().assign(w=np.tile([2.0, 6.0], 90))
    model = gl.fit_mixed("Reaction ~ Days + (1 | Subject)", data, gl.Gamma("log"), weights="w")
    model.save(tmp_path / "model.json")
    expected = model.dispersion * model.fittedvalues**2 * 4 / data["w"]
    assert_allclose(gl.load(tmp_path / "model.json").distribution(data).var(), expected)


@pytest.mark.parametrize("family", ["poisson", gl.Gamma("log")], ids=str)
def test_intervals_cover_where_the_estimates_error_matters(family):
    rng, x, hits = np.random.default_rng(0), np.r_[np.linspace(0, 1, 8), np.full(50, 2.0)], []
    for _ in range(80):
        y = rng.poisson(np.exp(4 + x)) if family == "poisson" else rng.gamma(5, np.exp(x) / 5)
        model = gl.fit("y ~ x", {"x": x[:8], "y": y[:8]}, family)
        ends = [model.predict_interval({"x": [2]}, kind="observation", level=0.8).iloc[0, 2:]]
        ends.append(np.ravel(model.distribution({"x": [2]}).interval(0.8)))
        hits.append([((low <= y[8:]) & (y[8:] <= high)).mean() for low, high in ends])
    allowed_for, taken_as_known = np.mean(hits, axis=0)
    assert 0.73 < allowed_for < 0.87 and taken_as_known < 0.6


def test_a_model_of_two_parts_at_its_glm_has_that_ones_intervals():
    rows, new = DATA.assign(k=DATA["large"] + 1), NEW.assign(t=300.0)
    with pytest.warns(gl.SeparationWarning):
        models = (
            gl.fit("k ~ z + x", rows, "poisson", exposure="t"),
            gl.fit_zero_inflated("k ~ z + x | 1", rows, exposure="t"),
        )
    own, general = (model.predict_interval(new, kind="observation", level=0.9).to_numpy().T for model in models)
    assert_allclose(general[:2], own[:2], rtol=5e-3)
    assert (np.abs(general[2:] - own[2:]) < 0.25 * own[1]).all()


def test_a_family_that_can_only_sample_is_simulated_by_its_own_draws():
    class Doubled(gl.Poisson):
        def sample(self, mu, weights, scale, rng):
            return 2 * super().sample(mu / 2, weights, scale, rng)

    model = gl.fit("large ~ z", DATA, Doubled())
    assert not (gl.simulate(model, 5, rng=0) % 2).any(axis=None)
    with pytest.raises(gl.GlmliteError, match="states no probabilities"):
        model.distribution().cdf(1)


def test_a_parametric_bootstrap_has_the_models_own_errors():
    model = gl.fit("cbind(dead, 20 - dead) ~ ldose", BUDWORM, "binomial")
    found = gl.bootstrap(model, 300, parametric=True, rng=0)
    assert_allclose(found.table["std_error"], model.bse, rtol=0.15)
    assert "Parametric" in repr(found) and "singular" not in found.troubles


def test_outcomes_are_drawn_with_their_probabilities():
    trips = gl.datasets.travel_mode()
    trips = trips[(trips["choice"] == "yes") | (np.arange(len(trips)) % 7 > 0)]
    model = gl.fit_choice("choice ~ wait + gcost", trips, chooser="individual", alternative="mode")
    drawn = gl.simulate(model, 400, rng=0)
    for outcome, expected in model.fittedvalues.items():
        shares = (drawn == outcome).mean(axis=1)
        assert_allclose(shares, expected, atol=0.1)
        assert not shares[expected == 0].any()


def test_a_two_part_models_interval_is_wider_for_the_estimates_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    model = gl.fit_zero_inflated("y ~ x | 1", {"x": x, "y": rng.poisson(np.exp(3 + x / 2)) * (rng.random(40) > 0.3)})
    new = {"x": [7, np.nan]}
    found = model.predict_interval(new, kind="observation")
    count = model.predict_interval(new, type="count")
    assert found["lower"][0] == 0 and found.loc[1].isna().all()
    # So far out, the error of the count's mean is nearly all of the spread.
    assert found["upper"][0] == pytest.approx(count["upper"][0], rel=0.1)
    assert model.distribution(new).ppf(0.975)[0] < 0.75 * found["upper"][0]


def counts():
    return gl.fit("sparse ~ z", DATA, "poisson")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.fit("sparse ~ z", DATA, "quasipoisson").distribution(), "no distribution.*negative.binomial"),
        (lambda: gl.fit("I(w > 2) ~ z", DATA, "quasibinomial").distribution(), "fit_beta_binomial"),
        (lambda: counts().distribution(dd.from_pandas(DATA, 2)), "Dask"),
        (lambda: counts().distribution(trials=3), "trials= is for"),
        (lambda: counts().distribution(weights=-1), "from 0 up"),
        (lambda: counts().distribution(weights=[1, 2]), "weights"),
        (lambda: counts().distribution().pmf(range(5)), "as a column"),
        (lambda: counts().distribution().pmf("a"), "takes numbers"),
        (lambda: counts().distribution().pdf(1), "Use pmf"),
        (lambda: counts().distribution().ppf(90), "from 0 to 1"),
        (lambda: counts().distribution().rvs(9), r"\(1000, 40\)"),
        (lambda: gl.fit("y ~ z", DATA).distribution().pmf(1), "Use pdf"),
        (lambda: counts().predict_interval(kind="observation", type="link"), "no link scale"),
        (lambda: counts().predict_interval(weights=2), "kind='observation'"),
        (lambda: counts().predict_interval(kind="prediction"), "kind='observation'"),
        (lambda: herds().predict_interval(kind="observation"), "random='marginal'"),
        (lambda: gl.bootstrap(herds(), parametric=False), "Leave out parametric="),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()


def test_an_observations_error_is_smooth_under_a_link_with_a_pole():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=15)
    model, new = gl.fit("y ~ x", {"x": x, "y": rng.gamma(2, 0.5 / (2 - x))}, "Gamma"), {"x": np.linspace(1, 1.1, 11)}
    expected = np.hypot(model.distribution(new).std(), model.predict_interval(new)["se"])
    assert_allclose(model.predict_interval(new, kind="observation")["se"], expected)


def test_a_tweedie_of_a_whole_power_has_its_familys_intervals_or_only_draws():
    looms = gl.datasets.warpbreaks()
    own, plain = (gl.fit("breaks ~ tension", looms, each) for each in (gl.Tweedie(0, "identity"), "gaussian"))
    assert_allclose(*(each.predict_interval(kind="observation") for each in (own, plain)))
    with pytest.raises(gl.GlmliteError, match="states no probabilities"):
        gl.quantile_residuals(gl.update(own, family=gl.Tweedie(1)))


def test_a_beta_draw_is_a_valid_response():
    model = gl.fit_beta("y ~ 1", {"y": [1e-9, 1 - 1e-9, 1e-14, 1 - 1e-15, 0.3]})
    draws = gl.simulate(model, 200, rng=0).to_numpy()
    assert 0 < draws.min() < 1e-16 and draws.max() < 1
