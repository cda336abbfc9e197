"""Distributions on arrays, against scipy.stats and against sums of their own masses."""

import numpy as np
import pytest
from scipy import special, stats

from glmlite.families import distributions as d

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
ROWS = 60
MU, SHAPE = np.exp(RNG.uniform(-5, 9, ROWS)), np.exp(RNG.uniform(-2, 5, ROWS))
P, TRIALS = special.expit(RNG.normal(0, 2, ROWS)), np.rint(np.exp(RNG.uniform(0, 8, ROWS)))
LEVELS = np.array([1e-6, 0.03, 0.4, 0.9, 1 - 1e-6])[:, None]
PAIRS = [
    (d.Normal(MU, SHAPE), stats.norm(MU, SHAPE)),
    (d.Gamma(MU, SHAPE), stats.gamma(SHAPE, scale=MU / SHAPE)),
    (d.InverseGaussian(MU, MU * SHAPE), stats.invgauss(1 / SHAPE, scale=MU * SHAPE)),
    (d.Beta(P, SHAPE + 80), stats.beta(P * (SHAPE + 80), (1 - P) * (SHAPE + 80))),
    (d.Poisson(MU), stats.poisson(MU)),
    (d.NegativeBinomial(MU, SHAPE), stats.nbinom(SHAPE, SHAPE / (SHAPE + MU))),
    (d.Binomial(TRIALS, P), stats.binom(TRIALS, P)),
    (d.BetaBinomial(TRIALS, P, SHAPE), stats.betabinom(TRIALS, P * SHAPE, (1 - P) * SHAPE)),
]


def one(*values):
    return [np.array([float(value)]) for value in values]


@pytest.mark.parametrize(("own", "theirs"), PAIRS, ids=[own.name for own, _ in PAIRS])
def test_agrees_with_scipy(own, theirs):
    y = own.ppf(LEVELS)
    if own.is_discrete:
        assert (theirs.cdf(y) >= LEVELS - 1e-9).all()
        assert (theirs.cdf(y - 1) < LEVELS).all()
    else:
        np.testing.assert_allclose(theirs.cdf(y), LEVELS + 0 * y, rtol=1e-6)
    np.testing.assert_allclose(own.log_density(y), (theirs.logpmf if own.is_discrete else theirs.logpdf)(y), atol=1e-7)
    np.testing.assert_allclose(own.cdf(y), theirs.cdf(y), rtol=1e-7)
    np.testing.assert_allclose(own.sf(y), theirs.sf(y), rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose([own.mean(), own.var()], [theirs.mean(), theirs.var()], rtol=1e-9)


COUNTS = {
    "inflated": d.ZeroInflated(d.NegativeBinomial(*one(7, 2)), *one(0.3)),
    "never inflated": d.ZeroInflated(d.Poisson(*one(900)), *one(0)),
    "always inflated": d.ZeroInflated(d.Poisson(*one(3)), *one(1)),
    "hurdle": d.Hurdle(d.Poisson(*one(0.4)), *one(0.7)),
    "far hurdle": d.Hurdle(d.Poisson(*one(900)), *one(1)),
    "never crossed": d.Hurdle(d.Poisson(*one(2)), *one(0)),
    "only ones": d.Hurdle(d.NegativeBinomial(*one(1e-88, 1e43)), *one(0.6)),
    "logarithmic": d.Hurdle(d.NegativeBinomial(*one(3e-44, 1e-44)), *one(1)),
    "Poisson limit": d.NegativeBinomial(*one(40, 1e43)),
    "nothing": d.NegativeBinomial(*one(0, 2)),
    "certain": d.Binomial(*one(9, 1)),
    "no trials": d.BetaBinomial(*one(0, 0.3, 2)),
    **{
        f"beta-binomial {n} {mu} {precision}": d.BetaBinomial(*one(n, mu, precision))
        for n in (12, 2000)
        for mu in (0, 1e-4, 0.3, 1)
        for precision in (1e-44, 0.5, 300, 1e9, 1e43)
    },
}


@pytest.mark.parametrize("own", COUNTS.values(), ids=COUNTS)
def test_tails_moments_and_draws_follow_from_the_masses(own):
    y = np.arange(4000.0)
    logs = own.log_density(y)
    masses = np.exp(logs)
    below, above = np.logaddexp.accumulate(logs), np.logaddexp.accumulate(logs[::-1])[::-1]
    assert masses.sum() == pytest.approx(1, abs=1e-8)
    for found, summed in ((own.log_cdf(y), below), (own.log_sf(y - 1), above)):
        np.testing.assert_allclose(found[:2100], summed[:2100], rtol=1e-5, atol=1e-6)
    mean, variance = masses @ y, masses @ (y - masses @ y) ** 2
    np.testing.assert_allclose([own.mean()[0], own.var()[0]], [mean, variance], rtol=1e-6, atol=1e-9)
    np.testing.assert_array_equal(own.ppf(LEVELS)[:, 0], np.searchsorted(np.exp(below), LEVELS[:, 0]))
    draws = own.rvs(np.random.default_rng(1), (20_000, 1))
    assert (
        np.abs(np.bincount(draws[:, 0].astype(int), minlength=4000).cumsum() / 20_000 - masses.cumsum()).max() < 0.015
    )


def test_limits_are_the_simpler_distributions():
    y = np.arange(1.0, 13)
    np.testing.assert_allclose(COUNTS["logarithmic"].log_density(y), stats.logser(0.75).logpmf(y))
    np.testing.assert_allclose(COUNTS["Poisson limit"].log_density(y), stats.poisson(40).logpmf(y))
    np.testing.assert_allclose(COUNTS["only ones"].cdf([0, 1]), [0.4, 1])
    np.testing.assert_allclose(COUNTS["beta-binomial 12 0.3 1e-44"].cdf([0, 11, 12]), [0.7, 0.7, 1])
    np.testing.assert_allclose(d.Beta(np.array([0, 0.3, 1]), 1e43).ppf(0.2), [0, 0.3, 1])


def test_far_tails_of_measurements_stay_finite():
    np.testing.assert_allclose(d.Gamma(*one(1, 2)).log_sf(1000), np.log(2001) - 2000, rtol=1e-6)
    np.testing.assert_allclose(d.Gamma(*one(1, 2)).log_cdf(1e-200), np.log(2) + 2 * np.log(1e-200), rtol=1e-8)
    np.testing.assert_allclose(d.Beta(*one(1 / 501, 501)).log_sf(0.9), 500 * np.log(0.1), rtol=1e-5)
    np.testing.assert_allclose(d.InverseGaussian(*one(1, 1)).log_sf(4000), stats.invgauss(1).logsf(4000), rtol=1e-8)


def test_undefined_rows_give_nan_and_leave_the_others():
    own = d.Hurdle(d.NegativeBinomial(np.array([2, np.nan, 2]), 1.5), np.array([0.5, 0.5, np.nan]))
    for found in (own.cdf(1), own.log_density(-1), own.ppf(0.3), own.mean(), own.rvs(np.random.default_rng(0))):
        assert np.isnan(found).tolist() == [False, True, True]


def test_an_average_of_counts_has_mass_at_fractions():
    own = d.Averaged(d.Poisson(*one(6)), *one(49))
    np.testing.assert_allclose(own.log_mass(1 / 49), stats.poisson(6).logpmf(1))
    np.testing.assert_allclose(own.log_below(1 / 49), -6)
