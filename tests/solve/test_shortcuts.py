"""The shortcuts of IRLS leave its iterations as they are with R's plain passes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.engine.design import Design
from glmlite.solve.glm import driver, estimate, shortcuts
from glmlite.solve.glm.irls import Passes, iterate_as_r
from glmlite.solve.glm.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")


class Run(NamedTuple):
    model: object
    deviances: list
    """Of each iterate."""
    passes: int
    grams: list
    """For each X'WX, whether it was in single precision."""


def run(passes, *arguments, **options):
    deviances, evaluations, grams = [], [], []
    evaluate, gram = Problem.evaluate, Design.gram

    def recorded(*arguments):
        for state in iterate_as_r(*arguments):
            deviances.append(state.point.deviance)
            yield state

    with pytest.MonkeyPatch.context() as patch:
        for module in driver, estimate:
            patch.setattr(module, "QuickPasses", passes)
        patch.setattr(estimate, "iterate_as_r", recorded)
        patch.setattr(Problem, "evaluate", lambda *given, **named: evaluations.append(1) or evaluate(*given, **named))
        patch.setattr(Design, "gram", lambda *given, **named: grams.append(named.get("rough")) or gram(*given, **named))
        model = gl.fit(*arguments, **options)
        return Run(model, deviances, len(evaluations), grams)


def both_ways(*arguments, **options):
    quick, plain = (run(passes, *arguments, **options) for passes in (shortcuts.QuickPasses, Passes))
    assert (quick.model.iterations, quick.model.converged) == (plain.model.iterations, plain.model.converged)
    return quick, plain


def assert_the_same_to_the_bit(quick, plain):
    assert quick.model.params.equals(plain.model.params)
    assert quick.model.bse.equals(plain.model.bse)
    assert quick.deviances[:-1] == plain.deviances[:-1]
    assert quick.deviances[-1] == pytest.approx(plain.deviances[-1], rel=1e-13)


def simulated(rows, numbers):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    frame["g"] = pd.Categorical(rng.integers(3, size=rows))
    return frame.assign(y=rng.binomial(1, 1 / (1 + np.exp(0.5 - frame["x0"]))))


@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("quasipoisson", "log")])
@pytest.mark.parametrize(
    "change", [{}, {"x1": lambda d: d.x2 + 1e-4 * d.x1}, {"x1": lambda d: 1e-25 * d.x1}, {"x1": 3.3}]
)
@pytest.mark.parametrize("maxit", [None, 2])
def test_early_solves_in_single_precision(monkeypatch, family, link, change, maxit):
    monkeypatch.setattr(shortcuts, "_COSTLY_PRODUCTS", 0)
    frame = simulated(5000, 18).assign(**change)
    quick, plain = both_ways("y ~ .", frame, family, link=link, control=gl.Control(maxit=maxit))
    # An ill conditioned or badly scaled design gives up after the first try.
    assert quick.grams.count(True) == 1 if change else quick.grams.count(True) > 1
    assert not any(plain.grams)
    assert_allclose(quick.deviances, plain.deviances, rtol=1e-6)
    assert_allclose(quick.model.bse, plain.model.bse, rtol=1e-4 if maxit else 1e-8)
    assert_allclose(quick.model.tvalues, plain.model.tvalues, atol=1e-3 if maxit else 1e-8)


@pytest.mark.parametrize("family", ["binomial", "quasibinomial", "poisson", "quasipoisson"])
def test_a_last_step_without_a_pass(family):
    spared = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        rows = int(10 ** rng.uniform(1.5, 4))
        x, group, weights = rng.standard_t(4, rows), rng.choice(list("abc"), rows), rng.integers(0, 4, rows)
        y = rng.random(rows) < 1 / (1 + np.exp(-rng.normal() * x - 3 * rng.normal() * (group == "c")))
        quick, plain = both_ways("y ~ x + g", {"y": y.astype(float), "x": x, "g": group}, family, weights=weights)
        assert_the_same_to_the_bit(quick, plain)
        spared.append(quick.passes < plain.passes)
    assert any(spared) and not all(spared)


def test_no_information_at_the_last_point():
    quick, plain = both_ways("y ~ .", simulated(500, 2), "binomial", link="probit")
    assert_the_same_to_the_bit(quick, plain)
    assert len(quick.grams) == len(plain.grams) - 1 == quick.model.iterations


@pytest.mark.parametrize(("family", "link"), [("Gamma", "log"), ("gaussian", "identity")])
def test_constant_weights_give_one_information(family, link):
    quick, plain = both_ways("I(exp(x0) + y) ~ x1 + g", simulated(500, 2), family, link=link)
    assert_the_same_to_the_bit(quick, plain)
    assert (len(quick.grams), len(plain.grams)) == (1, plain.model.iterations + 1)


def test_halved_steps():
    x = np.arange(12.0)
    data = {"x": x, "y": [1, 0, 0, 1, 0, 2, 1, 4, 3, 9, 12, 30]}
    quick, plain = both_ways("y ~ x", data, "poisson", link="identity", start=[5, 1])
    assert_the_same_to_the_bit(quick, plain)
    assert plain.passes > len(plain.deviances) + 1
