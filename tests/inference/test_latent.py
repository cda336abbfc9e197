"""A binary outcome as a choice: links as errors, latent utility, and simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import glmlite as gl

BATCHES = gl.datasets.batches()
LOOMS = gl.datasets.warpbreaks().assign(w=np.tile([1, 2, 4], 18))
ERRORS = [stats.t(1.5), stats.laplace(), stats.expon(), stats.uniform(), stats.beta(2, 5), stats.lognorm(1)]
LINKS = [gl.Logit(), gl.Probit(), gl.CLogLog(), gl.LogLog(), *map(gl.CDFLink, ERRORS)]


def faults(link):
    return gl.fit("fault ~ process + purity", BATCHES, "binomial", link=link)


def test_two_groups_of_choosers_give_back_their_utilities():
    group = np.repeat([0, 1], 100_000)
    utility = special.logit(np.where(group, 2 / 3, 1 / 3)) - np.random.default_rng(0).logistic(size=len(group))
    model = gl.fit("y ~ group", {"y": utility > 0, "group": group}, "binomial")
    assert_allclose(model.params, [-0.69, 1.39], atol=0.025)
    cells = [group, utility > 0]
    assert_allclose(
        gl.latent_utility(model).groupby(cells).mean(), pd.Series(utility).groupby(cells).mean(), atol=0.025
    )
    again = gl.fit("y ~ group", {"y": gl.simulate(model, rng=1)["sim_1"], "group": group}, "binomial")
    assert_allclose(again.params, model.params, atol=0.03)


@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.name)
def test_a_link_recovers_the_utility_behind_its_error(link):
    rng, error = np.random.default_rng(1), link.distribution
    x = rng.integers(0, 5, 50_000)
    low, high = error.ppf([0.1, 0.8])
    chose = low + (high - low) * x / 4 - error.rvs(len(x), random_state=rng) > 0
    model = gl.fit("chose ~ x", {"chose": chose, "x": x}, "binomial", link=link)
    assert np.all(np.abs(model.params - [low, (high - low) / 4]) < 4 * model.bse)


@pytest.mark.parametrize(
    ("error", "name"),
    [(stats.logistic, "logit"), (stats.norm, "probit"), (stats.gumbel_l, "cloglog"), (stats.gumbel_r, "loglog")],
)
def test_named_links_are_these_errors(error, name):
    assert_allclose(faults(gl.CDFLink(error)).params, faults(name).params, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:scipy")
@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.name)
def test_latent_utility_is_the_truncated_mean(link):
    model, error = faults(link), link.distribution
    eta, utility = model.linear_predictor, gl.latent_utility(model)
    assert ((utility > 0) == BATCHES["fault"]).all()
    for row in (BATCHES["fault"].idxmin(), BATCHES["fault"].idxmax()):
        side = {"ub" if BATCHES["fault"][row] else "lb": eta[row]}
        assert utility[row] == pytest.approx(eta[row] - error.expect(conditional=True, **side), abs=1e-6)


@pytest.mark.parametrize(
    ("link", "exact"),
    [
        ("logit", lambda t: np.logaddexp(0, t.clip(-40)) / special.expit(t.clip(-40))),
        ("probit", lambda t: t + np.sqrt(2 / np.pi) / special.erfcx(-t / np.sqrt(2))),
    ],
)
def test_latent_utility_far_into_the_tails(link, exact):
    far = np.geomspace(0.01, 800, 60)
    rows = pd.DataFrame({"eta": np.tile(np.r_[-far, far], 2), "y": np.repeat([0, 1], 120)})
    model, sign = gl.fit("y ~ offset(eta)", rows, "binomial", link=link), 2 * rows["y"] - 1
    assert_allclose(gl.latent_utility(model), sign * exact(sign * model.linear_predictor), rtol=1e-6)


@pytest.mark.parametrize(("centre", "scale"), [(0, 1e-6), (0, 1e6), (1000, 1e-3)])
def test_utility_is_in_the_units_of_the_error(centre, scale):
    scaled = gl.latent_utility(faults(gl.CDFLink(stats.norm(centre, scale))))
    assert_allclose(scaled / scale, gl.latent_utility(faults("probit")), rtol=1e-6)


def test_a_grouped_row_gets_the_mean_of_its_trials():
    keys = ["process", "purity"]
    groups = BATCHES.groupby(keys, observed=True)["fault"].agg(k="sum", n="size").reset_index()
    grouped = gl.fit("cbind(k, n - k) ~ process + purity", groups, "binomial")
    single = BATCHES.assign(u=gl.latent_utility(faults("logit"))).groupby(keys, observed=True)["u"].mean()
    assert_allclose(gl.latent_utility(grouped), single, atol=1e-6)


def test_separated_rows_have_infinite_utility():
    rows = pd.DataFrame({"y": [0, 0, 0, 1], "f": list("aabb")}, list("wxyz"))
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ f", rows, "binomial")
    expected = {"w": -np.inf, "x": -np.inf, "y": -np.log(4), "z": np.log(4)}
    assert gl.latent_utility(model).to_dict() == pytest.approx(expected)
    assert not gl.simulate(model, 20, rng=0).loc[["w", "x"]].any(axis=None)


def test_the_linear_probability_model():
    model = gl.fit("fault ~ process + purity", BATCHES)
    assert_allclose(gl.latent_utility(model), (model.fittedvalues + BATCHES["fault"] - 1) / 2)
    with pytest.warns(gl.GlmliteWarning, match=r"outside \[0, 1\] in 1 row"):
        model.predict({"process": ["standard"] * 2, "purity": [7, 20]})


@pytest.mark.parametrize(
    "family",
    ["gaussian", "poisson", "Gamma", "inverse.gaussian", "negative.binomial", *map(gl.Tweedie, (0, 1, 1.4, 2, 3))],
    ids=str,
)
def test_draws_have_the_fitted_mean_and_variance(family):
    model = gl.fit("breaks ~ tension", LOOMS, family, weights="w")
    mean = model.fittedvalues.to_numpy()[:, None]
    spread = np.sqrt(model._state.distribution_dispersion * model.family.variance(mean) / LOOMS[["w"]].to_numpy())
    scores = (gl.simulate(model, 1000, rng=0).to_numpy() - mean) / spread
    assert_allclose([scores.mean(), scores.var()], [0, 1], atol=0.03)


def test_grouped_draws_are_counts():
    model = gl.fit("cbind(dead, 20 - dead) ~ sex + ldose", gl.datasets.budworm(), "binomial")
    draws = gl.simulate(model, 2000, rng=0)
    assert draws.to_numpy().dtype == np.int64
    assert_allclose(draws.mean(axis=1), 20 * model.fittedvalues, atol=0.2)
    assert draws.equals(gl.simulate(model, 2000, rng=np.random.default_rng(0)))


@pytest.mark.parametrize("family", ["gaussian", "Gamma", "inverse.gaussian"])
def test_a_perfect_fit_draws_its_own_data(family):
    assert_allclose(gl.simulate(gl.fit("y ~ 1", {"y": [1.0] * 4}, family), 2, rng=0), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.latent_utility(faults("cauchit")), "no mean"),
        (lambda: gl.latent_utility(gl.fit("breaks ~ 1", LOOMS)), "yes/no"),
        (lambda: gl.CDFLink(stats.poisson(2)), "continuous"),
        (lambda: gl.CDFLink(stats.t(-1)), "not valid"),
        (lambda: gl.simulate(gl.fit("breaks ~ 1", LOOMS, "quasipoisson")), "no distribution"),
        (lambda: gl.simulate(gl.fit("breaks ~ 1", LOOMS, gl.Tweedie(2.5))), "power"),
        (lambda: gl.simulate(faults("logit"), 0), "n=0"),
        (lambda: gl.simulate(faults("logit"), rng=-1), "rng=-1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()
