"""Each likelihood's analytic score and Hessian, against differences of its deviance and score."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from support.outcomes import DATA, LONG, assert_close

import glmlite as gl

pytestmark = pytest.mark.filterwarnings("ignore:.*nest's parameter")

ordinal = partial(gl.fit_ordinal, "grade ~ x + f", DATA, offset="e")
choice = partial(gl.fit_choice, "chosen ~ cost + offset(e) | x", LONG, chooser="id", alternative="mode")
trips = partial(
    gl.fit_choice, "choice ~ scale(wait)", gl.datasets.travel_mode(), chooser="individual", alternative="mode"
)
MODELS = {
    "labels": partial(gl.fit_multinomial, "party ~ x + f", DATA, reference="green", freq_weights="times"),
    "counts": partial(gl.fit_multinomial, "cbind(A, B, C) ~ 0 + x + z", DATA),
    **{
        link: partial(ordinal, link=link, freq_weights="times")
        for link in ("logit", "probit", "cloglog", "loglog", "cauchit")
    },
    "student": partial(ordinal, link=gl.CDFLink(stats.t(3))),
    "conditional": partial(choice, freq_weights="times"),
    "nested": partial(choice, freq_weights="times", nests={"public": ["air", "bus"], "private": ["car"]}),
    "two nests": partial(trips, nests={"fast": ["air", "train"], "slow": ["bus", "car"]}),
}


@pytest.mark.parametrize("name", MODELS)
@np.errstate(all="ignore")
def test_derivatives(name):
    optimum = MODELS[name]()._state.optimum
    problem, estimate = optimum.problem, optimum.solution.coefficients
    axes = np.eye(len(estimate))
    at = estimate + np.random.default_rng(0).normal(0, 0.05, len(estimate))
    found = problem.evaluate(at, True)
    pairs = [(problem.evaluate(at + step, False), problem.evaluate(at - step, False)) for step in 1e-5 * axes]
    hessian = np.array([up.score - down.score for up, down in pairs]) / 2e-5
    assert_close(found.score, [(down.deviance - up.deviance) / 4e-5 for up, down in pairs], 1e-5)
    assert_close(found.information.to_array(), -hessian, 1e-5)
    by_chain_rule = problem.parts.reduce(
        lambda part: problem.likelihood.information_along(part, problem.likelihood.derivatives(part, at), axes)
    )
    assert_close(by_chain_rule, -hessian, 1e-5)
    assert_close(problem.evaluate(estimate, False).score, 0 * estimate, 1e-5)
