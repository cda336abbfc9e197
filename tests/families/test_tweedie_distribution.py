"""The Tweedie distribution's tails, against the tweedie package's, the mixture that defines them, and their limits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from glmlite.families.distributions import Tweedie

POINTS = pd.DataFrame(json.loads((Path(__file__).parents[1] / "reference" / "tweedie.json").read_text())["points"])
POWERS = [1.001, 1.05, 1.5, 1.9, 1.99]
LEVELS = np.array([1e-30, 1e-6, 0.03, 0.5, 0.9, 1 - 1e-12])[:, None]


def scattered(power, least=-1.5, rows=30):
    rng = np.random.default_rng(3)
    mu = 10 ** rng.uniform(-20, 20, rows)
    return Tweedie(mu, mu ** (2 - power) * 10 ** rng.uniform(least, 2, rows), power)


def test_the_cdf_is_that_of_rs_package():
    for power, own in POINTS.groupby("power"):
        found = Tweedie(own["mu"].to_numpy(), own["phi"].to_numpy(), power).cdf(own["y"])
        assert_allclose(found, own["cdf"], atol=1e-9)


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("ratio", [1e-9, 0.3, 1, 1.01, 8])
def test_both_tails_are_those_of_the_mixture(power, ratio):
    own, counts = scattered(power), np.arange(1, 5000)[:, None]
    y, events = own.mu * ratio, own.mu ** (2 - power) / own.dispersion / (2 - power)
    shape = (2 - power) / (power - 1)
    amounts, shares = stats.gamma(counts * shape, scale=own.mu / events / shape), stats.poisson.pmf(counts, events)
    assert_allclose(own.cdf(y), np.exp(-events) + (shares * amounts.cdf(y)).sum(axis=0), rtol=1e-9, atol=1e-280)
    assert_allclose(own.sf(y), (shares * amounts.sf(y)).sum(axis=0), rtol=1e-9, atol=1e-280)


@pytest.mark.parametrize("power", [1.02, 1.5, 2 - 1e-8])
@pytest.mark.parametrize("dispersion", [1e-3, 1.2e-5, 8e-6, 1e-12])
def test_narrow_tails_are_the_integrals_of_the_density(power, dispersion):
    own, deviation = Tweedie(np.ones(1), np.array([dispersion]), power), np.sqrt(dispersion)
    for score in (-8, -1, -1e-3, 0, 2, 8):
        side = 1 if score > 0 else -1
        y = 1 + deviation * (score + side * np.linspace(0, 10, 4097))
        area = integrate.romb(np.exp(own.log_density(y)), deviation * 10 / 4096)
        assert (own.sf if side > 0 else own.cdf)(y[0]) == pytest.approx(area, rel=1e-6, abs=0)


def test_tails_that_underflow_keep_their_logs():
    own = Tweedie(np.ones(1), np.array([1e-3]), 1.5)
    for tail, y in ((own.log_sf, np.linspace(9, 9.1, 20_001)), (own.log_cdf, np.linspace(0.01, 0.009, 20_001))):
        summed = special.logsumexp(own.log_density((y[1:] + y[:-1]) / 2)) + np.log(abs(y[1] - y[0]))
        assert summed < -1000
        assert tail(y[0]) == pytest.approx(summed, abs=1e-2)
    assert_allclose(own.log_cdf([0, 1e-300]), -2000)


def test_rare_amounts_keep_their_digits():
    own = Tweedie(np.ones(1), np.array([2e20]), 1.5)
    assert_allclose(own.sf([0, 0.5, 1e20]), [1e-20, 1e-20, 1e-20 / np.e], rtol=1e-12)


@pytest.mark.parametrize("power", POWERS)
def test_quantiles_invert_the_tails_above_the_mass_at_zero(power):
    own = scattered(power, least=-7)
    y = own.ppf(LEVELS)
    levels, is_zero = LEVELS + 0 * y, own.cdf(0) >= LEVELS
    assert (y[is_zero] == 0).all()
    # Near 2, the lowest quantiles of a small shape are below the least float.
    is_held = ~is_zero & (y > 1e-300)
    assert (own.cdf(1e-300) >= levels)[~is_zero & ~is_held].all()
    assert_allclose(np.minimum(own.cdf(y), own.sf(y))[is_held], np.minimum(levels, 1 - levels)[is_held], rtol=1e-6)


@pytest.mark.parametrize("dispersion", [3.0, 0.1, 1e-20])
def test_draws_follow_the_cdf(dispersion):
    own = Tweedie(np.array([2.0]), np.array([dispersion]), 1.3)
    draws, y = own.rvs(np.random.default_rng(0), (40_000,)), own.ppf(LEVELS[2:5])
    assert_allclose((draws <= y).mean(axis=1), own.cdf(y[:, 0]), atol=0.01)
    assert_allclose([draws.mean(), draws.var()], [*own.mean(), *own.var()], rtol=0.05)


def test_a_mean_of_zero_is_certain_and_a_missing_one_unknown():
    own = Tweedie(np.array([0, np.nan]), np.ones(2), 1.5)
    for found, wanted in ((own.cdf(0), 1), (own.sf(2), 0), (own.log_mass(0), 0), (own.ppf(0.9), 0)):
        assert_allclose(found, [wanted, np.nan])
