"""The penalty seam, with a ridge, whose estimate, covariance and refits are known in other ways."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import glmlite as gl
from glmlite.engine.layout import View
from glmlite.solve.glm.penalised import solve_penalised
from glmlite.solve.newton import Budget, Control, descend
from glmlite.solve.penalty import Penalised, Penalty
from glmlite.solve.rank import Basis
from glmlite.solve.refit import Refits

RNG = np.random.default_rng(5)
DATA = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["a", "b", "c"])
DATA["y"] = RNG.random(60) < special.expit(2 * DATA["a"] - DATA["b"])
DESIGN = np.c_[np.ones(60), DATA[["a", "b", "c"]], 2 * DATA["a"]]
STRENGTHS = np.array([0, 3.0, 3, 3, 3])


@dataclass(frozen=True)
class Ridge(Penalty):
    strengths: np.ndarray

    def evaluate(self, coefficients, information):
        return self.strengths @ coefficients**2, -self.strengths * coefficients

    def add_to(self, information, coefficients):
        return replace(information, square=information.square + np.diag(self.strengths))


def penalised_deviance(coefficients):
    eta = DESIGN @ coefficients
    return 2 * (np.logaddexp(0, eta) - DATA["y"] * eta).sum() + STRENGTHS @ coefficients**2


def least(free):
    """Over some columns, with the others at zero."""
    return optimize.minimize(lambda own: penalised_deviance(own @ np.eye(5)[free]), np.zeros(len(free)))


@pytest.fixture(scope="module")
def optimum():
    """The last column is twice the second, so only the penalty identifies it."""
    plain = gl.fit("y ~ a + b + c + I(2 * a)", DATA, "binomial")._state.optimum
    basis = Basis.whole(View.of(plain.solution.layout))
    return solve_penalised(plain.problem, Ridge(STRENGTHS), Budget(Control()), basis, np.ones(5), np.zeros(5))


def test_the_estimate_is_the_mode(optimum):
    solution, expected = optimum.solution, least(range(5))
    assert_allclose(solution.estimates, expected.x, atol=1e-5)
    assert solution.deviance + solution.penalty == pytest.approx(expected.fun)
    assert solution.penalty == pytest.approx(STRENGTHS @ solution.estimates**2)


def test_the_covariance_has_the_penaltys_curvature(optimum):
    chances = special.expit(DESIGN @ optimum.solution.estimates)
    information = DESIGN.T * (chances * (1 - chances)) @ DESIGN + np.diag(STRENGTHS)
    assert_allclose(optimum.solution.uncentred(optimum.inverse.covariance()).matrix(), np.linalg.inv(information), 1e-8)


@pytest.mark.parametrize("column", [0, 1, 3])
def test_refits_keep_the_penalty(optimum, column):
    expected = least([other for other in range(5) if other != column]).fun
    assert Refits(optimum, 1.0).without(np.array([column])).deviance == pytest.approx(expected)


def test_a_penalty_wraps_a_likelihood_too():
    plain = gl.fit_multinomial("y ~ a + b + c + I(2 * a)", DATA)._state.optimum
    view = View.of(plain.solution.layout)
    objective = Penalised(plain.objective(view), view, Ridge(STRENGTHS))
    found = descend(objective, np.zeros(5), Budget(Control()), lambda drop, _: drop < 1e-14)
    assert_allclose(plain.solution.layout.uncentred(found.coefficients), least(range(5)).x, atol=1e-5)


def test_a_sub_models_own_deviance_leaves_the_penalty_out(optimum):
    found = least([0, 1])
    view = View.of(optimum.solution.layout, np.array([0, 1]))
    assert optimum.deviance_with_only(view) == pytest.approx(found.fun - STRENGTHS[1] * found.x[1] ** 2)
