"""Infinite estimates, judged by a linear program on the whole matrix and by fits without the separated rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support.likelihoods import ERRORS, simulated

import glmlite as gl
from glmlite.engine.rows import MemoryRows

pytestmark = pytest.mark.filterwarnings("ignore::glmlite.SeparationWarning")


def separated_rows(matrix, y):
    rows, width = matrix.shape
    answer = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(rows)],
        np.c_[matrix * (1 - 2 * y[:, None]), np.eye(rows)],
        np.zeros(rows),
        bounds=[(None, None)] * width + [(0, 1)] * rows,
    )
    return answer.x[width:] > 0.5


def emptied(data, level):
    return data.assign(hit=data.hit * (data.g != level), count=data["count"] * (data.g != level))


@pytest.mark.parametrize("link", ERRORS)
@pytest.mark.parametrize("terms", ["x + g", "g * h", "x * h + z", "x + z + I(x + z) + g"])
def test_separated_rows_are_those_of_the_linear_program(link, terms):
    for seed in range(5):
        data = simulated(seed, rows=16)
        model = gl.fit(f"hit ~ {terms}", data, "binomial", link=link, weights="w", offset="o")
        expected = separated_rows(gl.model_matrix(f"~ {terms}", data).to_numpy(), data.hit.to_numpy())
        np.testing.assert_array_equal(np.isinf(model.linear_predictor), expected)
        np.testing.assert_array_equal(model.fittedvalues[expected], data.hit[expected])


@pytest.mark.parametrize(("response", "family"), [("hit", "binomial"), ("count", "poisson")])
@pytest.mark.parametrize(
    ("level", "infinite"),
    [("c", {"gc": -np.inf}), ("a", {"(Intercept)": -np.inf, "gb": np.inf, "gc": np.inf, "gd": np.inf})],
)
def test_an_empty_level_leaves_the_rest_right(response, family, level, infinite):
    data = emptied(simulated(1), level)
    with pytest.warns(gl.SeparationWarning, match="firth"):
        model = gl.fit(f"{response} ~ g + x", data, family)
    rest = gl.fit(f"{response} ~ g + x", data[data.g != level], family)
    assert model.params[np.isinf(model.params)].to_dict() == infinite
    assert model.bse[list(infinite)].isna().all()
    assert list(model.separation.rows) == list(data.index[data.g == level])
    assert (model.params.x, model.bse.x, model.deviance) == pytest.approx(
        (rest.params.x, rest.bse.x, rest.deviance), rel=1e-3
    )


def test_one_overlapping_pair_is_not_separation():
    data = pd.DataFrame({"x": [-300, -2, -1, 1e-4, -1e-4, 1, 2, 300], "y": [0, 0, 0, 0, 1, 1, 1, 1]})
    assert gl.fit("y ~ x", data, "binomial").separation is None
    assert gl.fit("y ~ x", data, "binomial", weights=[1, 1, 1, 0, 0, 1, 1, 1]).params.x == np.inf


@pytest.mark.filterwarnings("ignore::glmlite.ConvergenceWarning")
def test_separation_together_with_a_boundary():
    cells = {"g": list("abbcdd"), "h": list("uuvvuv"), "yes": [0, 1, 1, 4, 0, 4], "no": [4, 4, 0, 6, 3, 1]}
    model = gl.fit("cbind(yes, no) ~ g * h", cells, "binomial", link="log")
    assert model.converged and model.iterations < 60
    assert list(model.separation.rows) == [0, 4]
    np.testing.assert_allclose(model.fittedvalues, [0, 0.2, 1, 0.4, 0, 0.8], atol=1e-7)


@pytest.mark.parametrize("link", ERRORS)
def test_separation_is_named_within_the_usual_cap(link):
    data = {"x": np.arange(20), "y": np.arange(20) > 9}
    model = gl.fit("y ~ x", data, "binomial", link=link, control=gl.Control(maxit=20))
    assert list(model.params) == [-np.inf, np.inf]


@pytest.mark.parametrize("level", [0, 7])
def test_an_empty_level_among_many_costs_few_passes(level, monkeypatch):
    data = simulated(2, rows=20_000)
    data["g"] = pd.Categorical(data.index % 200)
    passes, reduce = [], MemoryRows.reduce
    monkeypatch.setattr(MemoryRows, "reduce", lambda rows, statistic: passes.append(1) or reduce(rows, statistic))
    rest = gl.fit("hit ~ g + x", data[data.g != level], "binomial")
    ordinary = len(passes)
    model = gl.fit("hit ~ g + x", emptied(data, level), "binomial")
    assert len(passes) - ordinary < 3 * ordinary
    assert np.isinf(model.params).sum() == (1 if level else 200)
    assert model.params.x == pytest.approx(rest.params.x, rel=1e-6)
