"""The mean of an inverse link over a normal effect, against adaptive integration."""

import numpy as np
import pytest
import scipy

import glmlite as gl
from glmlite.families.normal_means import NormalMean


class Asinh(gl.Link):
    def link(self, mu):
        return np.arcsinh(mu)

    def inverse(self, eta):
        return np.sinh(eta)

    def slope(self, eta):
        return np.cosh(eta)


BOUNDED = [gl.Logit(), gl.Probit(), gl.CLogLog(), gl.LogLog(), gl.Cauchit()]
OF_DISTRIBUTIONS = [gl.CDFLink(own) for own in (scipy.stats.uniform(-1, 3), scipy.stats.laplace())]


def means(link, eta, spread, order=0):
    with np.errstate(all="ignore"):
        return NormalMean.of(link)(*np.broadcast_arrays(np.array(eta, float), float(spread)), order)


def integrated(link, eta, spread):
    bends = np.array([-300, -100, -30, -10, -3, -1, 0, 1, 2, 3, 10, 30, 100, 300])
    ends = np.unique(np.r_[-12:13:3, ((bends - eta) / spread).clip(-12, 12)])
    with np.errstate(all="ignore"):
        pieces, _ = scipy.integrate.quad_vec(
            lambda t: (
                np.diff(ends) * link.inverse(eta + spread * (z := ends[:-1] + t * np.diff(ends))) * np.exp(-z * z / 2)
            ),
            0,
            1,
            epsrel=1e-12,
        )
    return pieces.sum() / np.sqrt(2 * np.pi)


@pytest.mark.parametrize("link", BOUNDED + OF_DISTRIBUTIONS, ids=repr)
@pytest.mark.parametrize("spread", [1e-9, 0.05, 0.3, 0.45, 1, 2, 4.8, 7.2, 16, 17, 100])
def test_probabilities_are_exact_at_any_spread(link, spread):
    eta = [-14, -5.3, -0.9, 0, 0.4, 2.2, 9]
    expected = [integrated(link, own, spread) for own in eta]
    np.testing.assert_allclose(means(link, eta, spread)[0], expected, rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("spread", [0, 0.7, 10])
def test_a_link_of_the_users_may_be_unbounded(spread):
    eta = np.array([-2, 0.3, 5])
    np.testing.assert_allclose(means(Asinh(), eta, spread)[0], np.sinh(eta) * np.exp(spread**2 / 2), rtol=1e-9)


@pytest.mark.parametrize("link", [*BOUNDED, *OF_DISTRIBUTIONS, gl.Log(), gl.Sqrt(), Asinh()], ids=repr)
@pytest.mark.parametrize("spread", [0.3, 3])
def test_each_derivative_is_the_slope_of_the_one_before(link, spread):
    eta, step = np.array([-2.1, 0.3, 1.7]), 1e-4
    differences = (means(link, eta + step, spread, 3) - means(link, eta - step, spread, 3)) / (2 * step)
    np.testing.assert_allclose(means(link, eta, spread, 4)[1:], differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("link", BOUNDED, ids=repr)
def test_an_infinite_predictor_is_a_limit(link):
    found = means(link, [-np.inf, np.inf, np.nan], 2, 1)
    np.testing.assert_array_equal(found, [[0, 1, np.nan], [0, 0, np.nan]])


@pytest.mark.parametrize(("link", "spread"), [(gl.Inverse(), 1), (gl.InverseSquared(), 1), (Asinh(), 28)], ids=repr)
def test_a_mean_that_cannot_be_had_is_refused(link, spread):
    with pytest.raises(gl.GlmliteError, match="link has none"):
        means(link, [1.0], spread)
