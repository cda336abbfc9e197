"""Fits on which plain scoring fails, judged by exact arithmetic and by the conditions for a maximum."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, special, stats
from support.likelihoods import gain_from_search, log_likelihood, simulated

import glmlite as gl


def exact_least_squares(matrix, y):
    rows = np.vectorize(Fraction, otypes="O")(np.c_[matrix, y])
    system = rows[:, :-1].T @ rows
    for pivot in range(len(system)):
        unit = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], unit)
        system[pivot] = unit
    return system[:, -1].astype(float)


def awkward_columns():
    data, rng = simulated(0), np.random.default_rng(1)
    start, duration = 1.7e9 + rng.integers(0, 86400, len(data)), rng.integers(1, 600, len(data))
    return data.assign(k=data.index % 21, start=start, end=start + duration, duration=duration, tenth=0.1)


@pytest.fixture(params=["dense", "coded"])
def storage(request, monkeypatch):
    if request.param == "coded":
        monkeypatch.setattr("glmlite.formula.model_matrix.SMALL_DESIGN", 0)


@pytest.mark.parametrize(
    "terms", [" + ".join(f"I(k^{power})" for power in range(1, 9)), "start * g", "I(x * 1e-8) * I(z * 1e8) + g"]
)
def test_ill_conditioned_designs_keep_their_digits(terms, storage):
    data = awkward_columns()
    model = gl.fit(f"amount ~ {terms}", data)
    exact = exact_least_squares(gl.model_matrix(f"~ {terms}", data).to_numpy(), data.amount)
    assert (abs(model.params - exact) / model.bse).max(skipna=False) < 1e-5


@pytest.mark.parametrize(
    ("terms", "aliased"), [("start + end + duration + x", "duration"), ("0 + g + start + tenth", "tenth")]
)
def test_aliasing_is_found_through_cancellation(terms, aliased, storage):
    params = gl.fit(f"hit ~ {terms}", awkward_columns(), "binomial").params
    assert list(params.index[params.isna()]) == [aliased]


@pytest.mark.filterwarnings("ignore::glmlite.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("terms", ["x + z", "0 + h + x"])
@pytest.mark.parametrize(
    ("response", "family", "link", "low", "high"),
    [
        ("hit", "binomial", "log", -np.inf, 0),
        ("hit", "binomial", "identity", 0, 1),
        ("count", "poisson", "identity", 0, np.inf),
        ("count", "poisson", "sqrt", 0, np.inf),
        ("amount", "Gamma", "identity", 0, np.inf),
    ],
)
def test_bounded_links_meet_the_kuhn_tucker_conditions(response, family, link, low, high, terms, seed):
    data = simulated(seed)
    model = gl.fit(f"{response} ~ {terms}", data, family, link=link, offset="o")
    matrix = gl.model_matrix(f"~ {terms}", data).to_numpy()
    y, eta = data[response].to_numpy(), matrix @ model.params.to_numpy() + data.o.to_numpy()
    slopes = (log_likelihood(family, link, y, eta + 1e-6) - log_likelihood(family, link, y, eta - 1e-6)) / 2e-6
    normals = np.r_[-matrix[eta < low + 1e-5], matrix[eta > high - 1e-5], np.zeros((1, 3))]
    assert model.converged
    assert low - 1e-12 <= eta.min() and eta.max() <= high + 1e-12
    # The score is zero, or pushes straight out through the boundaries that are touched.
    assert optimize.nnls(normals.T, slopes @ matrix)[1] < 1e-2


def test_an_estimate_on_the_boundary_is_announced():
    data = {"dose": [0, 1, 2], "dead": [2, 7, 10], "alive": [8, 3, 0]}
    with pytest.warns(gl.ConvergenceWarning, match="boundary"):
        model = gl.fit("cbind(dead, alive) ~ dose", data, "binomial", link="log")
    assert model.converged
    assert model.fittedvalues.iloc[2] == pytest.approx(1, abs=1e-7)


def test_a_model_with_no_valid_coefficients_is_refused():
    with pytest.raises(gl.DataError, match="No coefficients"):
        gl.fit("count ~ 0 + x", simulated(0), "poisson", link="identity")


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("trouble", ["outlier", "offset"])
def test_extreme_predictors(link, trouble):
    data = simulated(3)
    if trouble == "outlier":
        data.loc[:1, "x"] *= 100
    else:
        data["o"] = (data.z - 0.5) * (12 if link == "cloglog" else 60)
    model = gl.fit("hit ~ x + offset(o)", data, "binomial", link=link)
    y, x, offset = data[["hit", "x", "o"]].to_numpy().T
    gain = gain_from_search(lambda b: log_likelihood("binomial", link, y, b[0] + b[1] * x + offset).sum(), model.params)
    assert gain < 1e-5


@pytest.mark.parametrize("scale", [1e-12, 1e-6, 1e12])
@pytest.mark.parametrize("family", ["gaussian", "Gamma", "inverse.gaussian", "quasipoisson"])
def test_the_scale_of_the_response_moves_only_the_intercept(family, scale):
    data = simulated(4)
    plain = gl.fit("amount ~ x", data, family, link="log")
    scaled = gl.fit("amount ~ x", data.assign(amount=data.amount * scale), family, link="log")
    np.testing.assert_allclose(scaled.params - [np.log(scale), 0], plain.params, atol=1e-4)


@pytest.mark.parametrize("error", [stats.uniform(), stats.expon(), stats.beta(2, 2)], ids=lambda e: e.dist.name)
@pytest.mark.parametrize("failure_weight", [1, 1000])
def test_bounded_distributions_as_links(error, failure_weight):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=200))
    y = (rng.random(200) < error.cdf(error.median() + 2 * error.std() * x)).astype(int)
    # With heavy failures, this success has a probability near zero, at the very end of the support.
    y[10] = 1
    weights = np.where(y, 1, failure_weight)
    model = gl.fit("y ~ x", {"x": x, "y": y}, "binomial", link=gl.CDFLink(error), weights=weights)
    assert (
        gain_from_search(lambda b: weights @ log_likelihood("binomial", error, y, b[0] + b[1] * x), model.params) < 1e-4
    )
    assert model.fittedvalues.iloc[0] == 0


def test_an_offset_may_put_rows_beyond_the_support():
    data = {"y": [0, 1, 0, 0, 0, 1], "o": [0, 0, 0, 0, -20, 5]}
    model = gl.fit("y ~ offset(o)", data, "binomial", link=gl.CDFLink(stats.uniform()))
    np.testing.assert_allclose(model.fittedvalues, [0.25, 0.25, 0.25, 0.25, 0, 1], atol=1e-6)


@pytest.mark.parametrize(("theta", "mean"), [(0.02, 10), (1, 1e6), (5000, 1e4)])
def test_negative_binomial_at_extreme_theta(theta, mean):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.poisson(rng.gamma(theta, mean * np.exp(x / 2) / theta))
    model = gl.fit("y ~ x", {"x": x, "y": y}, "negative.binomial")

    def likelihood(b):
        return stats.nbinom.logpmf(y, np.exp(b[2]), special.expit(b[2] - b[0] - b[1] * x)).sum()

    assert model.converged is True
    assert gain_from_search(likelihood, [*model.params, np.log(model.theta)]) < 1e-5


@pytest.mark.parametrize("link", ["logit", "log"])
def test_maxit_caps_all_iterations_and_is_reported(link):
    with pytest.warns(gl.ConvergenceWarning, match="did not converge"):
        model = gl.fit("hit ~ x", simulated(0), "binomial", link=link, control=gl.Control(maxit=2))
    assert (model.converged, model.iterations) == (False, 2)
    assert "did not converge" in str(model.summary())
