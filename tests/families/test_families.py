"""Each derivative of a link or a family against a numerical one, and each likelihood against scipy's."""

import numpy as np
import pytest
from scipy import special, stats

import glmlite as gl
from glmlite.families.distribution_links import LINKS
from glmlite.solve.glm.rescue import Softened

MEANS = np.array([0.03, 0.2, 0.45, 0.7, 0.96])
Y = np.array([0.1, 0.6, 0.3, 0.9, 0.5])
WEIGHTS = np.array([1.0, 2.0, 0.5, 3.0, 1.0])
CDF_LINKS = [gl.CDFLink(error) for error in (stats.t(4), stats.beta(2, 5), stats.expon())]
EVERY_LINK = [*LINKS.values(), gl.Power(1 / 3), *CDF_LINKS]
FAMILIES = [
    *(gl.Binomial(link) for link in ("logit", "probit", "cauchit", "cloglog", "loglog", "log", "identity", *CDF_LINKS)),
    *(gl.Poisson(link) for link in ("log", "sqrt", "identity")),
    gl.Gaussian("log"),
    gl.Gamma(),
    gl.InverseGaussian(),
    gl.NegativeBinomial(2.5),
    gl.Tweedie(1.5),
    gl.Quasi("log", "mu^2"),
]


def assert_derivative(function, derivative, at):
    np.testing.assert_allclose(derivative, (function(at + 1e-6) - function(at - 1e-6)) / 2e-6, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("link", EVERY_LINK, ids=repr)
def test_a_link_agrees_with_itself(link):
    eta = link.link(MEANS)
    np.testing.assert_allclose(link.probability(eta), [MEANS, 1 - MEANS, link.slope(eta)])
    np.testing.assert_allclose(np.exp(link.log_probability(eta)), np.abs(link.probability(eta)))
    assert_derivative(link.inverse, link.slope(eta), eta)
    assert_derivative(lambda eta: np.log(np.abs(link.slope(eta))), link.log_slope_derivative(eta), eta)


def test_a_softened_link_is_smooth_across_the_ends_of_the_support():
    link, eta = Softened(gl.CDFLink(stats.uniform()), 0.1), np.array([-0.1, 0.0, 0.05, 0.5, 1.0, 1.1])
    assert_derivative(link.inverse, link.slope(eta), eta)
    assert_derivative(lambda eta: np.log(link.slope(eta)), link.log_slope_derivative(eta), eta)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_a_family_agrees_with_itself(family):
    link = family.link
    eta = link.link(MEANS)
    working = family.working(Y, WEIGHTS, eta)
    np.testing.assert_allclose(working.deviance, WEIGHTS * family.unit_deviance(Y, MEANS))
    np.testing.assert_allclose(family.working_in_tails(Y, WEIGHTS, eta), working)
    assert_derivative(lambda eta: family.working(Y, WEIGHTS, eta).deviance, -2 * working.score, eta)
    # Where y is the mean, the observed information is the expected.
    assert_derivative(lambda eta: family.working(MEANS, WEIGHTS, eta).score, -working.weight, eta)
    assert_derivative(family.variance, family.variance_slope(MEANS), MEANS)
    assert_derivative(lambda eta: np.log(family.variance(link.inverse(eta))), family.log_variance_derivative(eta), eta)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog"])
@np.errstate(all="ignore")
def test_the_score_is_right_where_probabilities_underflow(link):
    family, y, eta = (
        gl.Binomial(link),
        np.array([1.0, 0.0]),
        np.array([-9.0, 9.0] if "loglog" in link else [-90.0, 90.0]),
    )
    score = family.working_in_tails(y, 1.0, eta).score
    assert_derivative(lambda eta: family.working_in_tails(y, 1.0, eta).deviance, -2 * score, eta)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (gl.Gaussian(), lambda y, mu: stats.norm.logpdf(y, mu, np.sqrt(0.5))),
        (gl.Gamma(), lambda y, mu: stats.gamma.logpdf(y, 2, scale=mu / 2)),
        (gl.InverseGaussian(), lambda y, mu: stats.invgauss.logpdf(y, mu / 2, scale=2)),
        (gl.Poisson(), stats.poisson.logpmf),
        (gl.NegativeBinomial(3), lambda y, mu: stats.nbinom.logpmf(y, 3, 3 / (3 + mu))),
    ],
)
def test_log_densities(family, expected):
    y, ones = np.arange(1.0, 6.0), np.ones(5)
    np.testing.assert_allclose(family.log_density(y, 5 * MEANS, ones, ones, 0.5), expected(y, 5 * MEANS))


@pytest.mark.parametrize("exponent", [np.int64(2), np.float32(2)])
def test_a_power_link_takes_numpys_numbers(exponent):
    assert gl.Power(exponent) == gl.Power(2)


@pytest.mark.parametrize(
    "family", [*FAMILIES, gl.NegativeBinomial(0.3), gl.QuasiPoisson(), gl.QuasiBinomial()], ids=repr
)
def test_gentle_weights_are_claimed_only_for_canonical_logits_and_counts(family):
    eta = family.link.link(MEANS)
    is_canonical = np.allclose(family.link.slope(eta), family.variance(MEANS))
    assert family.gentle_weights == (is_canonical and family.link.name in ("logit", "log"))


@pytest.mark.parametrize(
    ("parent", "formula", "root"),
    [(gl.Poisson, "variance", "Family"), (gl.QuasiBinomial, "unit_deviance", "Family"), (gl.Logit, "inverse", "Link")],
)
def test_a_built_in_formula_cannot_be_redefined(parent, formula, root):
    renamed = type("Renamed", (parent,), {"name": "mine"})
    assert renamed().name == "mine"
    with pytest.raises(
        gl.GlmliteError, match=f"Changed redefines {formula}, but {parent.__name__} .* gl.{root} instead"
    ):
        type("Changed", (renamed,), {formula: lambda self, *values: values[0]})


class Daily(gl.Link):
    """The logistic-exposure link: a daily chance of survival, raised to a number of days."""

    mean_range = (0, 1)

    def __init__(self, days):
        self.days = days
        self.helper = object()

    def link(self, mu):
        return special.logit(mu ** (1 / self.days))

    def inverse(self, eta):
        return special.expit(eta) ** self.days

    def slope(self, eta):
        return self.days * self.inverse(eta) * special.expit(-eta)


@pytest.mark.parametrize(
    "make",
    [
        gl.Tweedie,
        gl.NegativeBinomial,
        lambda value: gl.Gamma(gl.Power(value)),
        lambda value: gl.Binomial(gl.CDFLink(stats.t(value))),
        lambda value: gl.Binomial(Daily(value)),
    ],
)
def test_families_that_differ_in_a_parameter_are_not_equal(make):
    used = make(1.5)
    assert used.eta_range
    assert used == make(1.5)
    assert used != make(1.5000001)


@pytest.mark.parametrize(
    ("family", "line"),
    [
        (gl.Tweedie(1.37), "Tweedie(power = 1.37), log link"),
        (gl.Quasi("log", "mu^2"), "quasi(variance = mu^2), log link"),
        (gl.NegativeBinomial(2e-5), "Negative Binomial(2e-05), log link"),
    ],
)
def test_the_summary_states_a_familys_parameters(family, line):
    assert line in str(gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), family).summary())


def test_a_link_with_a_value_for_each_row_is_refused():
    with pytest.raises(gl.GlmliteError, match="Daily gives 4 values for one mean"):
        gl.fit("y ~ 1", {"y": [0, 1, 1, 0]}, "binomial", link=Daily(np.arange(1, 5)))


def test_a_link_may_be_undefined_at_the_ends_of_its_range():
    class Canonical(gl.Link):
        mean_range = (0, np.inf)

        def link(self, mu):
            return np.log(mu / (mu + 2))

        def inverse(self, eta):
            return 2 / np.expm1(-eta)

        def slope(self, eta):
            return 2 * np.exp(eta) / np.expm1(eta) ** 2

    data = {"y": [1, 4, 2, 5, 9, 3, 12, 8], "g": list("aaaabbbb")}
    model = gl.fit("y ~ g", data, gl.NegativeBinomial(2), link=Canonical())
    np.testing.assert_allclose(model.fittedvalues, np.repeat([3, 8], 4), rtol=1e-6)
