"""The densities' derivatives, their limits and their peaks, against judges that share no code with glmlite."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmlite as gl
from glmlite.engine.design import Design
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block
from glmlite.families.log_gamma import log_multichoose, stirling_remainder
from glmlite.models.beta import Beta
from glmlite.models.beta_binomial import BetaBinomial
from glmlite.models.hurdle import Hurdle
from glmlite.models.zero_inflated import ZeroInflated

LINKS = [gl.Logit(), gl.Probit(), gl.CLogLog(), gl.LogLog(), gl.Cauchit()]
DENSITIES = [
    *(kind(has_theta) for kind in (ZeroInflated, Hurdle) for has_theta in (False, True)),
    *(kind(link) for kind in (Beta, BetaBinomial) for link in LINKS),
]
each_density = pytest.mark.parametrize("density", DENSITIES, ids=repr)


def drawn(density, rows=60):
    """A block with responses of all sizes, and linear predictors for it."""
    rng = np.random.default_rng(1)
    eta = rng.normal(size=(density.predictors, rows)) * [[0.8], [2.0], [0.0]][: density.predictors] + 0.3
    trials = rng.choice([1.0, 3, 40, 9000], rows) if isinstance(density, BetaBinomial) else np.ones(rows)
    y = rng.choice([0.0, 0, 1, 2, 7, 60], rows)
    y = rng.beta(1, 2, rows) if isinstance(density, Beta) else y
    y = rng.binomial(trials.astype(int), rng.beta(0.5, 0.5, rows)) / trials if isinstance(density, BetaBinomial) else y
    design = Design(Layout.all_dense(np.zeros(0), intercept=False), np.empty((0, rows)))
    return Block(design, y, trials, np.ones(rows), trials, np.zeros(rows)), eta


def assert_derivatives(function, eta, step=1e-5):
    own = function(eta)
    for at, move in enumerate(step * np.eye(len(eta))[..., None]):
        above, below = function(eta + move), function(eta - move)
        assert_allclose(own.gradient.get(at, 0) - (above.value - below.value) / (2 * step), 0, atol=2e-6)
        for other in range(len(eta)):
            change = (above.gradient.get(other, 0) - below.gradient.get(other, 0)) / (2 * step)
            assert_allclose(own.hessian.get((min(at, other), max(at, other)), 0) - change, 0, atol=2e-6)


@each_density
def test_a_log_densitys_derivatives_are_the_numerical_ones(density):
    block, eta = drawn(density)
    assert_derivatives(lambda at: density.log_density(block, at), eta)


@each_density
def test_a_predictions_derivatives_are_the_numerical_ones(density):
    for scale in ("response", "precision") if hasattr(density, "link") else ("response", "count", "zero"):
        assert_derivatives(lambda at, scale=scale: density.log_prediction(scale, at), drawn(density)[1])


@each_density
def test_the_expected_information_is_the_mean_of_the_observed(density):
    block, eta = drawn(density, 4)
    eta[1] = np.abs(eta[1])  # A lower precision would round some shares to 1.
    expected, rows = density.expected_hessian(block, eta), np.repeat(np.arange(4), 20_000)
    many, eta = block.take(rows), eta[:, rows]
    shares = np.tile((np.arange(20_000) + 0.5) / 20_000, 4)
    y = np.clip(
        density.distribution(many, eta).ppf(shares) / many.trials,
        *((1e-300, 1 - 1e-16) if isinstance(density, Beta) else (0, None)),
    )
    for pair, observed in density.log_density(replace(many, y=y), eta).hessian.items():
        assert_allclose(observed.reshape(4, -1).mean(axis=1), expected[pair], rtol=0.02, atol=0.02)


@pytest.mark.parametrize("log_shape", [-700, -40, -1, 2.3, 2.31, 9, 40, 700])
def test_the_gamma_ratio_keeps_its_digits_at_any_shape(log_shape):
    counts = np.array([0.0, 1, 2, 30, 1500])
    logs = np.logaddexp(log_shape, np.log(np.arange(1500) + 1e-320))
    share = np.exp(log_shape - logs)
    sums = np.cumsum([logs - np.log(np.arange(1, 1501)), share, share * (1 - share)], axis=1)
    expected = np.c_[np.zeros(3), sums][:, counts.astype(int)]
    for shapes in (1, len(counts)):
        assert_allclose(log_multichoose(np.full(shapes, float(log_shape)), counts), expected, rtol=1e-11, atol=1e-11)


def test_stirlings_remainder_is_scipys_on_both_sides_of_its_series():
    x = np.geomspace(1e-3, 50, 200)
    expected = [
        special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2,
        x * (special.digamma(x) - np.log(x)) + 0.5,
        x * x * special.polygamma(1, x) - x - 0.5,
    ]
    assert_allclose(stirling_remainder(x), expected, atol=5e-13)


def simulated(seed=2, rows=240):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "g": np.resize(list("abc"), rows), "n": 12})
    chance = special.expit(frame["x"] / 2)
    return frame.assign(
        even=rng.binomial(6, chance),
        k=np.rint(12 * chance + rng.uniform(-1, 1, rows)).astype(int),
        spread=rng.binomial(12, rng.beta(3 * chance, 3 - 3 * chance)),
        inflated=rng.poisson(np.exp(1 + frame["x"] / 3)) * (rng.random(rows) < 0.6),
    )


DATA = simulated()


def at_a_limit(fit, formula, data=DATA, match="Separation", **options):
    with pytest.warns(gl.GlmliteWarning) as caught:
        model = fit(formula, data, **options)
    assert model.converged and any(match in str(each.message) for each in caught)
    return model


def assert_same_fit(model, simpler, first=0):
    own = slice(first, first + len(simpler.params))
    assert_allclose([model.params[own], model.bse[own]], [simpler.params, simpler.bse], rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negative.binomial"])
@pytest.mark.parametrize("zero", ["1", "g"])
def test_without_excess_zeros_the_fit_is_the_glms(family, zero):
    model = at_a_limit(gl.fit_zero_inflated, f"even ~ x | {zero}", match="no excess zeros", family=family)
    plain = gl.fit("even ~ x", DATA, "poisson")
    assert_same_fit(model, plain)
    assert model.llf == pytest.approx(plain.llf, rel=1e-12)
    assert model.separation.coefficients == ("zero_(Intercept)",) and model.params.iloc[3:].isna().all()
    far = {"x": [-9, 9], "g": ["b", "c"]}
    assert_allclose(model.predict(far), plain.predict(far))
    assert_allclose(model.distribution(far).pmf(2), plain.distribution(far).pmf(2))
    assert_allclose(gl.avg_slopes(model, "x")["std_error"], gl.avg_slopes(plain, "x")["std_error"], rtol=1e-5)
    assert family == "poisson" or model.theta == np.inf


def test_the_one_bound_of_an_infinite_intercept_is_where_the_likelihood_ratio_puts_it():
    model = at_a_limit(gl.fit_zero_inflated, "even ~ x | 1", match="no excess zeros")
    lower, upper = model.conf_int("zero_(Intercept)").iloc[0]
    held = gl.fit_zero_inflated(f"even ~ x | 0 + offset(0 * x + {upper})", DATA)
    assert lower == -np.inf and 2 * (model.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize("link", LINKS, ids=repr)
def test_without_extra_spread_the_fit_is_the_binomials(link):
    model = at_a_limit(gl.fit_beta_binomial, "cbind(k, n - k) ~ x", match="no extra spread", link=link)
    plain = gl.fit("cbind(k, n - k) ~ x", DATA, gl.Binomial(link), control=gl.Control(epsilon=1e-13))
    assert_allclose([*model.params, model.llf], [*plain.params, np.inf, plain.llf], rtol=1e-6)
    assert gl.anova(plain, model).iloc[1, -1] == 1
    assert (model.predict(type="precision") == np.inf).all()


def test_one_level_can_be_at_a_limit_alone():
    rows = DATA.assign(
        k=DATA["k"].where(DATA["g"] == "b", DATA["spread"]), y=DATA["even"].where(DATA["g"] == "b", DATA["inflated"])
    )
    model = at_a_limit(gl.fit_beta_binomial, "cbind(k, n - k) ~ 0 + g + g:x | g", rows, "no extra spread")
    assert model.separation.coefficients == ("(phi)_gb",) and model.separation.rows.equals(rows.index[rows["g"] == "b"])
    assert_allclose(
        model.params[["gb", "gb:x"]], gl.fit("cbind(k, n - k) ~ x", rows, "binomial", subset="g == 'b'").params, 1e-6
    )
    model = at_a_limit(gl.fit_zero_inflated, "y ~ 0 + g + g:x | g", rows, "no excess zeros for 80 observations")
    assert model.params["zero_gb"] == -np.inf and np.isfinite(model.params.drop("zero_gb")).all()


@pytest.mark.parametrize("fit", [gl.fit_zero_inflated, gl.fit_hurdle])
def test_a_level_of_only_zeros_leaves_the_others_their_fit(fit):
    rows = DATA.assign(y=DATA["inflated"] * (DATA["g"] != "c"))
    model, others = at_a_limit(fit, "y ~ x + g | g", rows), fit("y ~ x + g | g", rows, subset="g != 'c'")
    assert_allclose([*model.params[others.params.index], model.llf], [*others.params, others.llf], rtol=1e-6)
    assert np.isinf(model.params["zero_gc"]) and not np.isfinite(model.params["count_gc"])
    assert (model.fittedvalues[rows["g"] == "c"] == 0).all()
    assert (model.distribution().pmf(0)[rows["g"] == "c"] == 1).all()


def test_a_hurdles_zero_part_separates_as_a_logistic_regression_does():
    rows = DATA.assign(y=(DATA["inflated"] + 1) * (DATA["x"] > 0))
    model = at_a_limit(gl.fit_hurdle, "y ~ x", rows)
    assert model.params["zero_x"] == np.inf and model.separation.count == len(rows)
    above = at_a_limit(gl.fit_hurdle, "y ~ x | 1", rows[rows["y"] > 0], "no zeros")
    assert_allclose([*model.params[:2], model.llf], [*above.params[:2], above.llf], rtol=1e-7)


def test_a_hurdles_counts_can_tend_to_the_logarithmic_series():
    y = np.r_[np.zeros(50), np.ones(150), 2, 2, 3, 9, 40, 300]
    model = at_a_limit(gl.fit_hurdle, "y ~ 1", {"y": y}, "logarithmic series", family="negative.binomial")
    best = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y[50:], p).sum(), bounds=(0, 1), options={"xatol": 1e-12}
    )
    assert model.theta == 0 and model.params.iloc[0] == -np.inf
    assert model.llf == pytest.approx(stats.bernoulli.logpmf(y > 0, np.mean(y > 0)).sum() - best.fun)
    assert model.fittedvalues[0] == pytest.approx(y.mean())
    assert model.distribution().pmf(3)[0] == pytest.approx(np.mean(y > 0) * stats.logser.pmf(3, best.x))


def test_all_or_nothing_is_a_precision_of_zero():
    rows = DATA.assign(k=12 * (DATA["even"] > 3))
    model, plain = (
        at_a_limit(gl.fit_beta_binomial, "cbind(k, n - k) ~ x", rows),
        gl.fit("I(k > 0) ~ x", rows, "binomial"),
    )
    assert model.params.iloc[-1] == -np.inf and model.llf == pytest.approx(plain.llf)
    assert_same_fit(model, plain)


def test_a_limit_is_saved_whole(tmp_path):
    model = at_a_limit(gl.fit_zero_inflated, "even ~ x | g", match="theta is infinite", family="negative.binomial")
    model.save(tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert str(loaded.summary()) == str(model.summary()) and loaded.predict(DATA).equals(model.fittedvalues)


def test_the_units_of_a_column_change_only_its_coefficients():
    plain = gl.fit_zero_inflated("inflated ~ x | x", DATA)
    model = gl.fit_zero_inflated("inflated ~ z | z", DATA.assign(z=1.7e9 + 1e6 * DATA["x"]))
    assert_allclose([*1e6 * model.params[1::2], model.llf], [*plain.params[1::2], plain.llf], rtol=1e-7)


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(gl.ConvergenceWarning):
        assert not gl.fit_beta_binomial("cbind(spread, n - spread) ~ x", DATA, control=gl.Control(maxit=1)).converged


@pytest.mark.parametrize("seed", range(12))
def test_no_other_start_finds_a_higher_peak(seed):
    """Excess zeros and a small θ can each explain the same rows."""
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=80), rng.integers(2, size=80)
    y = rng.poisson(rng.gamma(0.7, np.exp(1.5 + x) / 0.7)) * (rng.random(80) > 0.3 * g)

    def deviance(own):
        excess, theta = special.expit(own[2] + own[3] * g), np.exp(np.clip(own[4], -9, 9))
        count = stats.nbinom.pmf(y, theta, theta / (theta + np.exp(own[0] + own[1] * x)))
        return -2 * np.log(excess * (y == 0) + (1 - excess) * count + 1e-300).sum()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = gl.fit_zero_inflated("y ~ x | g", {"y": y, "x": x, "g": g}, "negative.binomial")
        ends = [optimize.minimize(deviance, [1.5, 1, *rng.normal(0, 2, 3)]).fun for _ in range(4)]
    assert model.converged and model.deviance == pytest.approx(np.nanmin(ends), abs=1e-3)
