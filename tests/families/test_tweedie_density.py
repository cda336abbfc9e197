"""The Tweedie density against mgcv's, the mixture that defines it, and its limits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import glmlite as gl
from glmlite.families.tweedie_series import correction, deviance_in_power, exact_deviance

POINTS = pd.DataFrame(json.loads((Path(__file__).parents[1] / "reference" / "tweedie.json").read_text())["points"])


def log_density(y, mu, dispersion, power):
    y, mu, weights = np.broadcast_arrays(*np.atleast_1d(y, mu, 1 / np.asarray(dispersion)))
    return gl.Tweedie(power).log_density(y.astype(float), mu.astype(float), weights, weights, 1.0)


def test_it_is_mgcvs():
    for power, own in POINTS.groupby("power"):
        assert_allclose(log_density(own["y"], own["mu"], own["phi"], power), own["log_density"], rtol=1e-9)


@pytest.mark.parametrize("power", [1.0001, 1.02, 1.2, 1.5, 1.9, 1.995])
def test_it_is_a_poisson_mixture_of_gammas(power):
    rng = np.random.default_rng(1)
    mu = 10 ** rng.uniform(-40, 40, 40)
    y, dispersion = mu * rng.lognormal(size=40), mu ** (2 - power) * 10 ** rng.uniform(-1.5, 3, 40)
    y[:5] *= 1e-60
    counts = np.arange(1, 12_000)[:, None]
    amounts = stats.gamma(counts * (2 - power) / (power - 1), scale=dispersion * (power - 1) * mu ** (power - 1))
    terms = stats.poisson.logpmf(counts, mu ** (2 - power) / dispersion / (2 - power)) + amounts.logpdf(y)
    assert_allclose(log_density(y, mu, dispersion, power), special.logsumexp(terms, axis=0), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("power", [1.001, 1.5, 2 - 1e-9, 2, 3])
@pytest.mark.parametrize("dispersion", [1e-4, 1e-7, 1e-8, 1e-14])
def test_a_narrow_density_integrates_to_one(power, dispersion):
    y = 1 + np.sqrt(dispersion) * np.linspace(-12, 12, 401)
    rounding = 1e-12 + 1e-15 / np.sqrt(dispersion)
    assert integrate.trapezoid(np.exp(log_density(y, 1.0, dispersion, power)), y) == pytest.approx(1, abs=rounding)


def test_whole_powers_are_their_own_distributions_and_the_limit_of_the_series():
    y, mu, dispersion = np.array([1e-5, 0.7, 30.0]), 2.0, np.array([20.0, 0.3, 0.01])
    gamma = stats.gamma.logpdf(y, 1 / dispersion, scale=mu * dispersion)
    assert_allclose(log_density(y, mu, dispersion, 2), gamma, rtol=1e-12)
    assert_allclose(log_density(y, mu, dispersion, 2 - 1e-12), gamma, rtol=1e-10)
    assert_allclose(log_density(-y, mu, dispersion, 0), stats.norm.logpdf(-y, mu, np.sqrt(dispersion)))
    assert_allclose(log_density(y, mu, dispersion, 3), stats.invgauss.logpdf(y, mu * dispersion, scale=1 / dispersion))
    for power in (1, 2.5, 4, None):
        assert np.isnan(log_density(y, mu, dispersion, power)).all()


def test_the_edges_of_the_support():
    found = log_density([-1, 0, 0, 1, np.inf, 1e300, 1e-300], [1, 4, 0, 0, 1, 1e-300, 1e300], 2.0, 1.5)
    assert_allclose(found, [-np.inf, -2, 0, -np.inf, -np.inf, -np.inf, -1e150])


@pytest.mark.parametrize("power", [1.01, 1.15, 1.5, 1.97, 2])
def test_the_corrections_derivatives_are_its_differences(power):
    v, step = np.r_[np.linspace(-30, 16, 93), 18.0], 1e-4 * (power - 1)
    own, above, below = (correction(v + shift, power, in_power=True) for shift in (0, step, -step))
    assert_allclose(own.slope, (above.value - below.value) / (2 * step), rtol=1e-6, atol=1e-7)
    assert_allclose(own.curvature, (above.slope - below.slope) / (2 * step), rtol=1e-5, atol=1e-4)
    if power < 2:
        above, below = (correction(v, power + shift).value for shift in (1e-6, -1e-6))
        assert_allclose(own.in_power, (above - below) / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("power", [1.01, 1.5, 1.99])
def test_the_deviances_derivative_is_its_difference(power):
    y, mu = np.array([0, 1e-9, 2.999, 3, 5, 1e6]), np.full(6, 3.0)
    above, below = (exact_deviance(y, mu, power + shift) for shift in (1e-5, -1e-5))
    assert_allclose(deviance_in_power(y, mu, exact_deviance(y, mu, power), power), (above - below) / 2e-5, rtol=1e-5)


@pytest.mark.parametrize(("power", "whole"), [(1 + 1e-13, gl.Poisson()), (2 - 1e-13, gl.Gamma())])
def test_the_deviance_keeps_its_digits_beside_a_whole_power(power, whole):
    y, mu = np.array([0.1, 2.0, 70.0]), np.full(3, 3.0)
    assert_allclose(gl.Tweedie(power).unit_deviance(y, mu), whole.unit_deviance(y, mu), rtol=1e-11)
