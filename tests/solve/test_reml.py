"""The REML criterion's derivatives, and the tails of weighted sums of χ²."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmlite as gl
from glmlite.solve.smooth.laplace import Laplace
from glmlite.solve.smooth.significance import weighted_chi_squared_tail
from glmlite.solve.smooth.spread import Spread


@pytest.mark.parametrize("family", ["binomial('probit')", "poisson('sqrt')", "gaussian", "Gamma('log')", "nb", "tw()"])
def test_derivatives_are_the_differences(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.random(150), "z": rng.random(150), "g": rng.integers(0, 40, 150).astype(str)})
    amounts = np.exp(1.5 + np.sin(4 * data["x"]) * data["z"]) * rng.gamma(4, 1 / 4, 150)
    response = {"binomial": amounts > 4, "poisson": rng.poisson(amounts), "nb": rng.poisson(amounts)}
    response["tw"] = amounts * (rng.random(150) < 0.8)
    data["y"] = response.get(family.partition("(")[0], amounts)
    optimum = gl.fit_smooth("y ~ te(x, z, k = 4) + s(factor(g), bs = 're')", data, family)._state.optimum
    own, spread = optimum.smoothness, Spread.of(optimum.problem.with_family(optimum.asked))
    penalties = own.penalties.balanced(optimum.state.point.gram)
    criterion = Laplace(
        optimum.finite, optimum.inverse.gram.view, penalties, spread, 0.0, optimum.solution.coefficients
    )
    at = np.r_[1, 0, 3, [np.log(own.dispersion) + 0.2] * spread.has_dispersion, own.own + 0.2]
    here, steps = criterion(at), 1e-2 * np.eye(len(at))
    pairs = [(criterion(at + step), criterion(at - step)) for step in steps]
    assert_allclose(here.gradient, [(up.value - down.value) / 2e-2 for up, down in pairs], 1e-3, 1e-4)
    assert_allclose(here.hessian(exact=True), [(up.gradient - down.gradient) / 2e-2 for up, down in pairs], 2e-3, 1e-3)


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
@pytest.mark.parametrize("p_value", [1 - 1e-9, 0.9, 0.3, 1e-3, 1e-100])
def test_equal_weights_give_chi_squared_and_f(count, p_value):
    ones = np.ones(count)
    assert_allclose(weighted_chi_squared_tail(stats.chi2.isf(p_value, count), ones, ones), p_value, 1e-7)
    for df in (3, 10**6):
        ratio = 1 / stats.beta.ppf(p_value, df / 2, count / 2) - 1
        found = weighted_chi_squared_tail(0.0, np.r_[ones, -ratio], np.r_[ones, df])
        assert_allclose(found, stats.f.sf(ratio * df / count, count, df), 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_unequal_weights_on_two_degrees_of_freedom_give_a_mixture_of_exponentials(seed):
    rng = np.random.default_rng(seed)
    weights, x = np.r_[1, rng.random(3) ** 4], 10 ** rng.uniform(-1, 2.5)
    shares = [np.prod([own / (own - other) for other in weights if other != own]) for own in weights]
    assert_allclose(weighted_chi_squared_tail(x, weights, np.full(4, 2)), shares @ np.exp(-x / 2 / weights), 1e-7)
