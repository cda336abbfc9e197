"""Families as R's code."""

import pytest

import glmlite as gl
from glmlite.families import as_family

SPELLINGS = {
    'stats::binomial("probit")': gl.Binomial("probit"),
    "binomial(link=probit)": gl.Binomial("probit"),
    " binomial ( li = 'probit', ) ": gl.Binomial("probit"),
    'binomial(link = c("probit"))': gl.Binomial("probit"),
    'binomial(make.link("cloglog"))': gl.Binomial("cloglog"),
    "stats::poisson": gl.Poisson(),
    "poisson(power(0.5))": gl.Poisson("sqrt"),
    "poisson(stats::power(lambda = 0))": gl.Poisson("log"),
    'Gamma(link = "log")': gl.Gamma("log"),
    'inverse.gaussian(link = "1/mu^2")': gl.InverseGaussian(),
    "gaussian(1 / mu^2)": gl.Gaussian("1/mu^2"),
    "negative.binomial(2L)": gl.NegativeBinomial(2),
    "negative.binomial(sqrt)": gl.NegativeBinomial(link="sqrt"),
    'negative.binomial(link = "sqrt", 1/4)': gl.NegativeBinomial(0.25, "sqrt"),
    'MASS::negative.binomial(theta = 2, link = "sqrt")': gl.NegativeBinomial(2, "sqrt"),
    'quasi(link = "log", variance = "mu")': gl.Quasi("log", "mu"),
    "quasi(log, mu(1-mu))": gl.Quasi("log", "mu(1-mu)"),
    'quasi(var = "mu(1 - mu)", "logit")': gl.Quasi("logit", "mu(1-mu)"),
    'quasi(link = power(1/3), variance = "mu^2")': gl.Quasi(gl.Power(1 / 3), "mu^2"),
    "statmod::tweedie(var.power = 1.5, link.power = 0)": gl.Tweedie(1.5, "log"),
    "tweedie(1.5, 0)": gl.Tweedie(1.5, "log"),
    "tweedie(var.power = 1.5)": gl.Tweedie(1.5, gl.Power(-0.5)),
    "tweedie(2)": gl.Tweedie(2, "inverse"),
    "tweedie(1)": gl.Tweedie(1, "log"),
    'tweedie(1.2, link.power = "identity")': gl.Tweedie(1.2, "identity"),
    "statmod::tweedie()": gl.Tweedie(0, "identity"),
    "mgcv::Tweedie(p = 1.2, link = power(0.1))": gl.Tweedie(1.2, gl.Power(0.1)),
    "Tweedie(1.2)": gl.Tweedie(1.2, "log"),
    "tweedie": gl.Tweedie(),
    "tweedie(sqrt)": gl.Tweedie(link="sqrt"),
}


def described(family):
    return type(family), family.options(), type(family.link), family.link.options()


@pytest.mark.parametrize("text", SPELLINGS)
def test_rs_spellings(text):
    assert described(as_family(text)) == described(SPELLINGS[text])


def test_link_replaces_that_of_the_call():
    assert described(as_family("binomial(probit)", 'make.link("cloglog")')) == described(gl.Binomial("cloglog"))
    assert described(as_family(gl.Poisson(), "power(1/3)")) == described(gl.Poisson(gl.Power(1 / 3)))


def test_a_given_theta_has_the_dispersion_of_rs_summary():
    assert gl.fit("Days ~ Sex", gl.datasets.quine(), "negative.binomial(2)").dispersion == pytest.approx(1.759054)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("binomial(logit, probit)", "too many arguments"),
        ("binomial(theta = 2)", "cannot take 'theta'"),
        ("quasi(link = log, link = sqrt)", "cannot take 'link'"),
        ("binomial(2)", "link='2' is not known"),
        ("binomial(logit", "is not known"),
        ("binomial(logit) + poisson(log)", "is not known"),
        ("negative.binomial(k)", "f-string"),
        ("negative.binomial(1/0)", "as a number"),
        ("negative.binomial(-1)", "positive number"),
        ("poisson(power(-1))", "R takes power"),
        ("quasi(log, mu^4)", "variance="),
        ("tweedie(0.5)", "No Tweedie"),
    ],
)
def test_bad_calls_are_refused(text, message):
    with pytest.raises(gl.GlmliteError, match=message):
        as_family(text)


def test_statsmodels_families_are_told_their_spelling():
    families = pytest.importorskip("statsmodels.genmod.families")
    spellings = {
        families.Binomial: "family='binomial'.",
        families.Binomial(families.links.Probit()): "family='binomial', link='probit'",
        families.Gamma(): "family='gamma', link='inverse'",
        families.InverseGaussian(): "family='inverse.gaussian', link='1/mu^2'",
        families.NegativeBinomial(alpha=0.5): "family=gl.NegativeBinomial(theta=2), link='log'",
        families.Tweedie(families.links.Power(0.3), 1.2): "family=gl.Tweedie(power=1.2), link=gl.Power(0.3)",
    }
    for family, spelling in spellings.items():
        with pytest.raises(gl.GlmliteError) as raised:
            as_family(family)
        assert spelling in str(raised.value)
