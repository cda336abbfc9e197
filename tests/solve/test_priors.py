"""Posterior modes and their curvature, against the log posterior written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support.posteriors import MEANS, Posterior, negative_binomial_mode

import glmlite as gl

NORMAL, CAUCHY = stats.norm(0, 2.5), stats.cauchy(0, 2.5)
# A family and its link, with an intercept that keeps the means valid.
MODELS = [
    *(("binomial", link, -0.3) for link in ("logit", "probit", "cloglog", "cauchit")),
    ("binomial", "log", -1.2),
    ("quasibinomial", "logit", 0.0),
    *(("poisson", link, 3.0) for link in ("log", "identity", "sqrt")),
    ("quasipoisson", "log", 1.0),
    *(("gaussian", link, 2.0) for link in ("identity", "log", "inverse")),
    *(("Gamma", link, 2.0) for link in ("inverse", "log", "identity")),
    ("inverse.gaussian", "1/mu^2", 2.0),
    ("inverse.gaussian", "log", 0.0),
]


def design(data, *columns):
    return np.c_[np.ones(len(data)), data[list(columns)]]


def simulated(family, link, intercept, rows=60):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.uniform(0, 2, rows), "z": rng.uniform(-1, 1, rows), "o": rng.uniform(0, 0.1, rows)})
    mu = MEANS[link](intercept + 0.2 * data.x - 0.3 * data.z + data.o)
    data["w"], data["f"] = rng.integers(1, 6, rows), rng.integers(0, 4, rows)
    if family.endswith("binomial"):
        return data.assign(y=rng.binomial(data.w, mu) / data.w)
    return data.assign(y=rng.poisson(mu) if family.endswith("poisson") else mu * rng.gamma(20, 1 / 20, rows))


@pytest.mark.parametrize(("family", "link", "intercept"), MODELS)
@pytest.mark.parametrize("named", [False, True])
def test_the_mode_and_its_curvature(family, link, intercept, named):
    data = simulated(family, link, intercept)
    priors = [stats.t(4, intercept, 0.5), stats.cauchy(0.1, 0.2), stats.norm(0, 0.1)]
    prior = dict(zip(["(Intercept)", "x", "z"], priors, strict=True)) if named else priors[2]
    model = gl.fit("y ~ x + z", data, family, link=link, weights="w", freq_weights="f", offset="o", prior=prior)
    priors = priors if named else [None, prior, prior]
    weights, offset = (data.w * data.f).to_numpy(), data.o.to_numpy()
    judge = Posterior(
        design(data, "x", "z"), data.y.to_numpy(), family, link, priors, weights, offset, model.dispersion
    )
    found, errors = model.params.to_numpy(), model.bse.to_numpy()
    assert_allclose((judge.climb(found + errors / 10, errors) - found) / errors, 0, atol=1e-5)
    assert_allclose(errors, judge.errors(found, errors), rtol=2e-4)
    if family not in ("binomial", "poisson"):
        assert model.dispersion == pytest.approx(judge.pearson(found) / model.df_resid, rel=1e-7)
    assert model.df_resid == pytest.approx(model.nobs - (gl.influence(model)["hat"] * data.f).sum())


@pytest.mark.parametrize("family", ["gaussian", "Gamma", "poisson", "negative.binomial"])
def test_a_very_wide_prior_changes_nothing(family):
    plain = gl.fit("breaks ~ wool * tension", gl.datasets.warpbreaks(), family, control=gl.Control(epsilon=1e-13))
    model = gl.update(plain, prior=stats.t(3, 0, 1e7), control=None)
    assert_allclose(model.params, plain.params, rtol=1e-6)
    assert_allclose(model.bse, plain.bse, rtol=1e-5)
    assert_allclose([model.aic, model.df_resid, model.dispersion], [plain.aic, plain.df_resid, plain.dispersion])
    assert_allclose(model.conf_int(), plain.conf_int(), rtol=1e-4)
    assert_allclose(gl.anova(model), gl.anova(plain), rtol=1e-5)
    # Without a prior, the table's AIC is at the larger model's dispersion or θ.
    assert_allclose(
        *(gl.drop1(own, test="Rao").drop(columns="AIC", errors="ignore") for own in (model, plain)), rtol=1e-4
    )


@pytest.mark.parametrize("unit", [1e-8, 1e9])
@pytest.mark.parametrize("family", ["gaussian", "Gamma"])
def test_the_response_may_have_any_units(family, unit):
    data = simulated(family, "identity", 2.0)
    first, second = (
        gl.fit("y ~ x + z", data.assign(y=data.y * each), family, link="identity", prior=stats.t(3, 0, 0.1 * each))
        for each in (1, unit)
    )
    assert_allclose(second.params / unit, first.params, rtol=1e-6)
    assert_allclose(second.bse / unit, first.bse, rtol=1e-6)
    assert_allclose(second.conf_int() / unit, first.conf_int(), rtol=1e-4)


@pytest.mark.parametrize(("rows", "prevails"), [(20, "prior"), (150, "data")])
def test_the_dispersion_has_the_highest_marginal_likelihood(rows, prevails):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = 50 * x + rng.normal(size=rows)
    model = gl.fit("y ~ 0 + x", {"x": x, "y": y}, prior=NORMAL)
    grid = np.geomspace(0.1, 1e4, 4000)
    spread = grid + 2.5**2 * (x @ x)
    along = (x @ y) ** 2 / (x @ x)
    marginal = (rows - 1) * np.log(grid) + (y @ y - along) / grid + np.log(spread) + along / spread
    assert model.dispersion == pytest.approx(grid[marginal.argmin()], rel=3e-3)
    assert (model.params["x"] > 45) == (prevails == "data")


@pytest.mark.parametrize("prior", [stats.norm(0, 0.2), stats.cauchy(0, 0.1)])
def test_theta_is_estimated_with_the_mode(prior):
    model = gl.fit("Days ~ Eth + Sex + Lrn", data := gl.datasets.quine(), "negative.binomial", prior=prior)
    X = gl.model_matrix(model).to_numpy()
    coefficients, theta, _ = negative_binomial_mode(X, data.Days.to_numpy(), prior, np.array([3, -0.5, 0, 0, 0]))
    assert_allclose(model.params, coefficients, atol=1e-5)
    assert model.theta == pytest.approx(theta, rel=1e-5)


def test_a_mode_on_a_boundary():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [0, 0, 0, 1, 3, 5, 8, 9]})
    with pytest.warns(gl.ConvergenceWarning, match="boundary"):
        model = gl.fit("y ~ x", data, "poisson", link="identity", prior=stats.norm(0, 0.5))
    # With the intercept at zero, the slope solves 26 / b − 28 − 4 b = 0.
    assert_allclose(model.params, [0, np.roots([4, 28, -26]).max()], atol=1e-7)
    assert model.conf_int().loc["x"].between(0.4, 1.3).all()


def binary(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    return data.assign(y=rng.binomial(1, special.expit(data.x)), g=rng.choice(list("abc"), rows))


@pytest.mark.parametrize("unit", [1.0, 1e7])
def test_equal_columns_share_their_effect(unit):
    data = binary().assign(x=lambda d: d.x * unit, copy=lambda d: d.x)
    model = gl.fit("y ~ x + copy + z", data, "binomial", prior=NORMAL)
    single = gl.fit("y ~ x + z", data, "binomial", prior={"x": stats.norm(0, 2.5 * 2**0.5), "z": NORMAL})
    assert model.params["x"] + model.params["copy"] == pytest.approx(single.params["x"], rel=1e-7)
    assert model.params["x"] == pytest.approx(model.params["copy"], abs=1e-6)
    assert model.bse["x"] == pytest.approx(np.sqrt(single.bse["x"] ** 2 + 2 * 2.5**2) / 2, rel=1e-6)
    assert_allclose(model.predict_interval()["se"], single.predict_interval()["se"], rtol=1e-6)


def test_only_columns_without_a_prior_are_aliased():
    data = binary().assign(copy=lambda d: d.x, again=lambda d: d.x)
    model = gl.fit("y ~ x + copy + again", data, "binomial", prior={"x": stats.norm(3, 2)})
    plain = gl.fit("y ~ x", data, "binomial")
    assert_allclose(model.params, [plain.params.iloc[0], 3, plain.params["x"] - 3, np.nan], rtol=1e-6)
    assert model.bse["x"] == pytest.approx(2)


def test_an_empty_cell_has_its_prior():
    data = binary().assign(h=lambda d: np.where((d.z > 0) & (d.g != "c"), "v", "u"))
    model = gl.fit("y ~ g * h", data, "binomial", prior=stats.norm(1, 2))
    assert_allclose([model.params["gc:hv"], model.bse["gc:hv"]], [1, 2])
    assert_allclose(model.conf_int("gc:hv").iloc[0], stats.norm(1, 2).interval(0.95), rtol=1e-5)
    assert np.isfinite(model.predict({"g": ["c"], "h": ["v"]})).all()


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
@pytest.mark.parametrize("prior", [stats.norm(0, 1), stats.t(3, 0, 0.5)])
def test_more_columns_than_rows(family, prior):
    rng = np.random.default_rng(2)
    X = np.c_[np.ones(12), rng.normal(size=(12, 20))]
    y = (X[:, 1] + rng.normal(size=12) > 0).astype(float)
    model = gl.fit_matrix(X, y, family, prior=prior)
    link = "logit" if family == "binomial" else "identity"
    judge = Posterior(X, y, family, link, [None, *[prior] * 20], dispersion=model.dispersion)
    assert_allclose(model.params, judge.climb(np.zeros(21)), atol=1e-5)
    assert model.df_resid > 0
    assert (model.bse > 0.1).all()
    assert ("dispersion rests on the prior" in str(model.summary())) == (family == "gaussian")


def test_separation_among_the_terms_without_a_prior():
    data = binary().assign(rare=lambda d: (d.y == 1) & (d.z > 0.8))
    with pytest.warns(gl.SeparationWarning, match="infinite for rareTRUE.*prior="):
        model = gl.fit("y ~ x + rare", data, "binomial", prior={"x": stats.norm(0, 0.3)})
    rest = gl.fit("y ~ x", data[~data.rare], "binomial", prior=stats.norm(0, 0.3))
    assert_allclose(model.params, [*rest.params, np.inf])
    assert_allclose(model.conf_int("x"), rest.conf_int("x"), rtol=1e-4)
    assert list(model.separation.rows) == list(data.index[data.rare])
    lower, upper = model.conf_int("rareTRUE").iloc[0]
    assert 0 < lower < upper == np.inf


@pytest.mark.parametrize("family", ["binomial", "poisson", "quasipoisson", "negative.binomial"])
def test_only_its_own_prior_keeps_the_intercept_finite(family):
    data = binary().assign(y=0)
    with pytest.warns(gl.GlmliteWarning):
        model = gl.fit("y ~ x", data, family, prior=stats.cauchy(1, 2))
    assert_allclose(model.params, [-np.inf, 1], atol=1e-9)
    if family in ("binomial", "poisson"):
        assert np.isfinite(gl.update(model, prior={"(Intercept)": NORMAL, "x": NORMAL}).params).all()


def test_a_negative_level_under_the_log_link():
    data = binary().assign(y=lambda d: np.where(d.g == "c", -1, np.exp(d.x / 2)) + d.z / 5)
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ x + g", data, link="log", prior={"x": NORMAL})
    assert model.params["gc"] == -np.inf
    assert model.params["x"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_fit(slope):
    x = np.arange(10.0)
    model = gl.fit("y ~ x", {"x": x, "y": 3 + slope * x}, prior=CAUCHY)
    assert_allclose([*model.params, *model.bse], [3, slope, 0, 0], atol=1e-8)


def test_separation_takes_away_a_quasibinomial_dispersion():
    with pytest.warns(gl.DataWarning, match="Use family='binomial'"):
        gl.fit("I(x > 0) ~ x", {"x": np.arange(10) - 4.5}, "quasibinomial", prior=NORMAL)


def test_far_shifted_columns():
    data = binary()
    far = data.assign(x=data.x + 1e9, z=data.z + 1e8)
    near = far.assign(x=far.x - 1e9, z=far.z - 1e8)
    model, expected = (gl.fit("y ~ x + z", own, "binomial", prior=CAUCHY) for own in (far, near))
    assert_allclose(model.params[1:], expected.params[1:], rtol=1e-7)
    # The reported intercept's prior then ties the slopes together: 10 x + z is next to zero.
    tied = gl.update(model, prior={"(Intercept)": NORMAL})
    one = gl.fit("y ~ I(x - 10 * z)", near, "binomial", control=gl.Control(epsilon=1e-13))
    assert_allclose(tied.params, [0, one.params.iloc[1], -10 * one.params.iloc[1]], atol=1e-5)
    assert_allclose(tied.bse, [2.5, one.bse.iloc[1], 10 * one.bse.iloc[1]], rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_the_higher_of_conflicting_modes(seed):
    rng = np.random.default_rng(seed)
    family, link = [("binomial", "logit"), ("poisson", "log")][seed % 2]
    X = np.c_[np.ones(40), rng.normal(size=(40, 1)) + 0.7 * rng.normal(size=(40, 3))]
    mu = MEANS[link](X @ np.r_[0, rng.normal(size=3) * (0.3 if seed % 2 else 1.5)])
    y = rng.poisson(mu) if seed % 2 else rng.binomial(1, mu)
    prior = stats.cauchy(0, 0.02 if seed % 2 else 0.1)
    model, judge = gl.fit_matrix(X, y, family, prior=prior), Posterior(X, y, family, link, [None, *[prior] * 3])
    best = judge.highest([[0], *([0, own] for own in gl.fit_matrix(X, y, family).params[1:])])
    assert judge.loss(model.params.to_numpy()) <= judge.loss(best) + 1e-8


def test_equal_columns_do_not_stop_between_their_modes():
    data = binary(400).assign(copy=lambda d: d.x)
    model = gl.fit("y ~ x + copy", data, "binomial", prior=stats.cauchy(0, 0.1))
    assert model.params["x"] > 0.7 > 0.02 > model.params["copy"] > 0


def test_an_interval_reaches_a_mode_that_is_nearly_as_high():
    prior, data = stats.cauchy(0, 0.003), {"y": [143], "x": [1], "t": [100]}
    model = gl.fit("y ~ 0 + x", data, "poisson", exposure="t", prior=prior)
    grid = np.linspace(-0.2, 1, 120_001)
    heights = 2 * (stats.poisson.logpmf(143, 100 * np.exp(grid)) + prior.logpdf(grid))
    inside = grid[heights > heights.max() - stats.chi2.ppf(0.99, 1)]
    assert np.diff(inside).max() > 0.02
    assert model.params["x"] == pytest.approx(grid[heights.argmax()], abs=1e-5)
    assert_allclose(model.conf_int(level=0.99).iloc[0], inside[[0, -1]], atol=1e-4)


def test_each_of_3000_levels_is_at_its_highest_mode():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(3000), 4)
    x = rng.normal(size=len(codes))
    y = rng.poisson(np.exp(1 + 0.2 * x + 0.8 * rng.normal(size=3000)[codes]))
    prior = stats.cauchy(0, 0.05)
    model = gl.fit("y ~ x + factor(g)", {"y": y, "x": x, "g": codes}, "poisson", prior={"factor(g)": prior})
    intercept, slope, *levels = model.params
    counts, exposures = np.bincount(codes, y)[1:], np.bincount(codes, np.exp(intercept + slope * x))[1:]

    def heights(effects):
        return counts * effects - exposures * np.exp(effects) + prior.logpdf(effects)

    assert (heights(np.array(levels)) >= heights(np.linspace(-4, 4, 801)[:, None]).max(axis=0) - 1e-9).all()
    assert len(model._state.covariance.root) == 2
