"""A fit that is called converged is at the highest peak, and so is every refit."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support.peaks import MODELS, fitted, least_deviance, misses, skewed

import glmlite as gl
from glmlite.families.distribution_links import LINKS

at_edges = pytest.mark.filterwarnings(
    "ignore:The likelihood is highest:glmlite.DataWarning",
    "ignore::glmlite.ConvergenceWarning",
    "ignore::glmlite.SeparationWarning",
)

OUTLIER = pd.DataFrame(
    {
        "x": [0.1, 0.5, -1.0, 0.7, -0.4, -1.6, -0.6, 0.6, 0.3, -1.1, 0.6, -0.1, 0.4, 0.3],
        "z": [-1.2, 0.4, -0.6, 1.5, 0.7, 0.0, -1.0, 0.1, 0.2, -1.2, 2.2, 0.4, 1.7, -1.1],
        "y": [420.0, 4.0, 5.2, 2.2, 14.1, 6.3, 3.2, 10.4, 7.1, 7.0, 7.5, 9.6, 7.9, 7.7],
    }
)


def least_from(objective, starts):
    with np.errstate(all="ignore"):
        return np.nanmin([optimize.minimize(objective, start).fun for start in starts])


def one_outlier(rows=40, far=40):
    rng = np.random.RandomState(11)
    x = rng.randn(rows)
    return pd.DataFrame({"x": np.r_[x, far], "y": np.r_[rng.rand(rows) < special.expit(3 * x), 0].astype(int)})


def cauchit_deviance(data):
    return lambda b: -2 * stats.cauchy.logcdf((2 * data.y.to_numpy() - 1) * (b[0] + b[1] * data.x.to_numpy())).sum()


@at_edges
@pytest.mark.parametrize("seed", range(len(MODELS)), ids=[" ".join(model) for model in MODELS])
def test_no_search_from_many_starts_beats_a_fit_or_a_refit(seed):
    assert misses(seed) == []


@pytest.mark.parametrize("link", ["log", "inverse", "identity", "sqrt"])
@pytest.mark.parametrize(
    "family", ["gaussian", "Gamma", "inverse.gaussian", gl.Tweedie(2.5), gl.Quasi(variance="mu^3")]
)
@pytest.mark.parametrize("levels", [2, 60])
def test_each_levels_mean_is_its_average_however_skewed(family, link, levels):
    y = np.r_[[1e-4, 1e-3, 0.01, 50], np.tile([1, 2, 3, 400], levels - 1) * np.repeat(np.arange(1, levels), 4)]
    data = pd.DataFrame({"y": y, "g": np.repeat(np.arange(levels), 4)})
    model = gl.fit("y ~ factor(g)", data, family, link=link)
    np.testing.assert_allclose(model.fittedvalues, data.groupby("g").y.transform("mean"), rtol=1e-3)


@pytest.mark.parametrize("family", ["binomial", "quasibinomial", "poisson", "quasipoisson"])
def test_a_small_group_beside_a_huge_one_is_finished(family):
    data = {"g": list("aabb"), "y": [1, 0, 1, 0], "n": [3e10, 7e10, 1, 999]}
    model = gl.fit("y ~ 0 + g", data, family, freq_weights="n")
    np.testing.assert_allclose(model.predict({"g": ["a", "b"]}), [0.3, 0.001], rtol=3e-3)


def test_the_dispersion_survives_means_near_zero():
    model = gl.fit("y ~ x + z", OUTLIER, link="log")
    assert model.fittedvalues.min() < 1e-20
    assert model.dispersion == pytest.approx(model.deviance / model.df_resid, rel=5e-3)
    assert gl.anova(model)["Resid. Dev"].is_monotonic_decreasing
    assert gl.anova(model)["Resid. Dev"].iloc[0] == pytest.approx(model.null_deviance)


@pytest.mark.parametrize("low", [[-3, -1, -2], [-5, 1, 2], [0, 0, 0]])
def test_a_level_whose_average_is_not_positive_has_a_mean_of_zero_under_the_log_link(low):
    data = pd.DataFrame({"g": list("aaabbb"), "y": [4, 5, 9, *low]})
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ g", data, link="log")
    residuals = data.y - np.repeat([6, 0], 3)
    squares = residuals @ residuals
    np.testing.assert_allclose(model.params, [np.log(6), -np.inf], rtol=1e-6)
    np.testing.assert_allclose(model.resid_pearson, residuals, atol=1e-5)
    assert (model.deviance, model.dispersion) == pytest.approx((squares, squares / 4), rel=1e-4)
    assert model.llf == pytest.approx(stats.norm.logpdf(residuals, scale=np.sqrt(squares / 6)).sum())


@pytest.mark.parametrize("power", [1.5, 1.9])
def test_a_tweedie_level_of_zeros_adds_no_deviance_on_the_boundary(power):
    data = pd.DataFrame({"g": list("aaabb"), "y": [4, 5, 9, 0, 0]})
    with pytest.warns(gl.ConvergenceWarning, match="boundary"):
        model = gl.fit("y ~ g", data, gl.Tweedie(power, "identity"))
    assert model.deviance == pytest.approx(gl.fit("y ~ 1", data[:3], gl.Tweedie(power)).deviance)


def test_zeros_under_a_squared_variance_meet_the_estimating_equations():
    data = {"y": [0, 1e-4, 1e-3, 0.01, 50, 0, 0.2, 0.1], "g": list("aaaaabbb")}
    model = gl.fit("y ~ g", data, gl.Quasi("log", "mu^2"))
    np.testing.assert_allclose(model.predict({"g": ["a", "b"]}), [10.00222, 0.1], rtol=1e-4)


@pytest.mark.parametrize(("rows", "far"), [(40, 40), (20_000, 1e5)])
def test_a_heavy_tailed_link_gives_up_on_an_outlier(rows, far):
    data = one_outlier(rows, far)
    model = gl.fit("y ~ x", data, "binomial", link="cauchit")
    assert model.deviance == pytest.approx(least_from(cauchit_deviance(data), [[0, 0], [0, 3]]), rel=1e-7)
    assert model.params.x > 1
    assert gl.fit_ordinal("y ~ x", data, link="cauchit").deviance == pytest.approx(model.deviance, rel=1e-7)


def test_a_profile_follows_the_highest_peak_at_each_value():
    data = one_outlier(12)
    model, deviance = gl.fit("y ~ x", data, "binomial", link="cauchit"), cauchit_deviance(data)
    for bound in model.conf_int("(Intercept)", level=0.999).iloc[0]:
        least = least_from(lambda b, held=bound: deviance([held, b[0]]), [[-1], [0], [1], [5], [50], [250]])
        assert least - model.deviance == pytest.approx(stats.chi2.ppf(0.999, 1), abs=1e-2)


@pytest.mark.parametrize(("seed", "link"), [(226, "logit"), (566, "logit"), (241, "probit"), (18, "cauchit")])
def test_firths_method_finds_its_highest_peak(seed, link):
    data, error = skewed(seed), LINKS[link].distribution
    matrix = np.c_[np.ones(len(data)), data.x, data.z]

    def objective(b):
        eta = matrix @ b
        weights = np.exp(2 * error.logpdf(eta) - error.logcdf(eta) - error.logsf(eta))
        return (
            -2 * error.logcdf((2 * data.hit.to_numpy() - 1) * eta).sum()
            - np.linalg.slogdet(matrix.T * weights @ matrix)[1]
        )

    model = gl.fit("hit ~ x + z", data, "binomial", link=link, method="firth")
    starts = np.random.default_rng(0).normal(0, 0.2, (4, 3))
    assert objective(model.params.to_numpy()) < least_from(objective, starts) + 1e-6


@pytest.mark.filterwarnings("ignore:.*outside:glmlite.GlmliteWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_nested_logit_finds_its_highest_peak(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 3))
    chosen = (0.2 * x + rng.gumbel(size=(60, 3))).argmax(axis=1)

    def deviance(b):
        within = (b[0] * x[:, :2] + [0, b[1]]) / b[3]
        inclusive = special.logsumexp(within, axis=1, keepdims=True)
        nests = special.log_softmax(np.c_[b[3] * inclusive, b[0] * x[:, 2] + b[2]], axis=1)
        return -2 * np.c_[within - inclusive + nests[:, :1], nests[:, 1]][np.arange(60), chosen].sum()

    data = {"id": np.repeat(range(60), 3), "mode": list("abc") * 60, "x": x.ravel(), "y": np.eye(3)[chosen].ravel()}
    model = gl.fit_choice("y ~ x", data, chooser="id", alternative="mode", nests={"near": ["a", "b"], "far": ["c"]})
    assert model.deviance < least_from(deviance, [[0, 0, 0, scale] for scale in (-2, -0.5, 0.2, 1, 5)]) + 1e-5


@pytest.mark.filterwarnings("ignore::glmlite.DataWarning", "ignore::glmlite.SeparationWarning")
@pytest.mark.parametrize("seed", range(12))
def test_theta_is_at_its_highest_peak_though_one_group_is_precise(seed):
    rng = np.random.default_rng(seed)
    x, is_precise = rng.normal(size=12), np.arange(12) < 3
    y = rng.poisson(np.where(is_precise, 500, rng.gamma(0.5, 6, 12)))
    matrix = np.c_[np.ones(12), x, is_precise]

    def deviance(b):
        return -2 * stats.nbinom.logpmf(y, np.exp(b[3]), special.expit(b[3] - matrix @ b[:3])).sum()

    model = gl.fit("y ~ x + g", {"y": y, "x": x, "g": is_precise}, "negative.binomial")
    assert model.converged
    assert -2 * model.llf < least_from(deviance, [[1, 0, 5, log_theta] for log_theta in (-1, 5)]) + 1e-5


@pytest.mark.parametrize("maxit", [1, 3, 6])
def test_maxit_caps_a_negative_binomials_iterations_together(maxit):
    with pytest.warns(gl.ConvergenceWarning, match="did not converge"):
        model = gl.fit("Days ~ Eth + Age", gl.datasets.quine(), "negative.binomial", control=gl.Control(maxit=maxit))
    assert model.iterations == maxit


@pytest.mark.parametrize("family", ["gaussian", "quasi", gl.Gaussian("log"), "quasipoisson"])
def test_a_response_with_many_constant_digits_converges(family):
    tenths = np.array([4, 3, 5, 3, 5, 3, 5, 3, 2, 4, 2, 4, 2, 4, 5, 4, 6, 4, 6, 4, 6])
    model = gl.fit("y ~ g", {"y": 1e12 + tenths / 10, "g": np.repeat(list("abc"), 7)}, family)
    np.testing.assert_allclose(model.predict({"g": list("abc")}) - 1e12, [0.4, 0.3, 0.5], atol=0.01)


@pytest.mark.parametrize(("degree", "digits"), [(5, 9), (6, 8), (8, 4)])
def test_an_exact_polynomial_keeps_its_digits(degree, digits):
    x = np.arange(21.0)
    model = gl.fit(f"y ~ poly(x, {degree}, raw = TRUE)", {"x": x, "y": np.polyval(np.ones(degree + 1), x)})
    np.testing.assert_allclose(model.params, 1, rtol=10.0**-digits)


@pytest.mark.parametrize("power", [0, 1, 1.5, 2, 2.5, 3])
@pytest.mark.parametrize(
    ("link", "exponent"), [("identity", 1), ("sqrt", 0.5), ("log", 0), ("inverse", -1), ("1/mu^2", -2)]
)
def test_concavity_follows_the_powers_of_the_variance_and_the_link(power, link, exponent):
    assert gl.Tweedie(power, link).is_concave == (1 <= power + exponent <= 2)


@pytest.mark.parametrize("seed", [70, 211, 280])
@at_edges
def test_a_profile_that_levels_off_has_an_infinite_bound(seed):
    family, link = MODELS[seed % len(MODELS)]
    model = fitted(family, link, data := skewed(seed))
    side = 2 * (seed % 2) - 1
    far = least_deviance(family, link, data, ["z"], (model.params.x + side * 100 * model.bse.x) * data.x.to_numpy())
    assert far - model.deviance < 3.84 * model.dispersion
    assert model.conf_int("x").iloc[0, seed % 2] == side * np.inf


def test_a_start_far_out_on_straight_tails_is_left_behind():
    data = skewed(3).assign(far=lambda frame: 300 * frame.z)
    model = gl.fit("count ~ x + offset(far)", data, gl.NegativeBinomial(2))
    assert model.converged
    assert model.deviance < least_deviance("negative.binomial(2)", "log", data, ["x"], data.far.to_numpy()) * (1 + 1e-7)


@pytest.mark.parametrize("df", [4, 40, 60])
def test_a_tail_that_turns_heavy_only_far_out_is_searched_too(df):
    data = {"dose": [-2, -1, 0, 1, 2, 4000], "dead": [0, 2e3, 5e3, 8e3, 1e4, 0], "alive": [1e4, 8e3, 5e3, 2e3, 0, 1]}
    model = gl.fit("cbind(dead, alive) ~ dose", data, "binomial", link=gl.CDFLink(stats.t(df)))
    assert model.params.dose > 0.9


@pytest.mark.parametrize(
    "error", [stats.norm(3, 50), stats.laplace(), stats.gumbel_r(), stats.expon(), stats.beta(2, 2)]
)
def test_light_tails_need_no_search(error):
    assert gl.Binomial(gl.CDFLink(error)).is_concave


@at_edges
@pytest.mark.parametrize("family", ["binomial", gl.Quasi(variance="mu(1-mu)")])
def test_a_group_that_runs_far_does_not_make_another_look_separated(family):
    data = skewed(51336).assign(g=np.random.default_rng(1336).choice(list("abc"), 20))
    # Group a's weights end up as rounding, which the order of the rows changes.
    for rows in (data, *(data.sample(frac=1, random_state=seed) for seed in range(20))):
        model = gl.fit("hit ~ x * g", rows, family, link="cauchit")
        assert set(data.g[model.separation.rows]) == {"a"}


def test_a_refit_is_not_lost_where_the_whole_models_coefficients_are_extreme():
    data = {
        "x": [1.1, 0.6, 3.2, 0.3, 3.2, 0.9, 1.1, 0.4, 2.1, 0.8, 2.1, 0.1, 0.2, 0.4, 0.7],
        "z": [0.8, 0.3, 0.8, -0.6, 0.1, -0.4, 0.8, 0.1, -1.8, -1.0, 1.5, 1.0, 0.1, -0.8, -1.8],
        "g": list("aaacbabbcccaabc"),
        "y": [14, 8, 83, 5, 17, 7, 71, 11, 6, 14, 6, 2466, 14, 21, 11],
    }
    model = gl.fit("y ~ x + z + g", data, link="log")
    least = gl.fit("y ~ x + z", data, link="log").deviance
    assert (gl.drop1(model)["Deviance"]["g"], gl.anova(model)["Resid. Dev"]["z"]) == pytest.approx((least, least))


def test_the_dispersion_does_not_collapse_at_a_peak_that_gives_up_on_rows():
    rng = np.random.default_rng(88)
    data = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
    with pytest.warns(gl.DataWarning, match="over 100 times the largest response"):
        model = gl.fit("y ~ a + b + c", data.assign(y=rng.wald(np.exp(1 + 0.3 * data.a), 1.0)), "inverse.gaussian(log)")
    assert model.dispersion == pytest.approx(model.deviance / model.df_resid)
    lower, upper = model.conf_int("b").iloc[0]
    assert lower < 0 < upper
