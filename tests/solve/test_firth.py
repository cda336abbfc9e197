"""Firth's method, judged by closed forms and by a direct search of the penalised likelihood."""

import numpy as np
import pytest
from scipy import stats
from support.likelihoods import ERRORS, gain_from_search, log_likelihood, simulated

import glmlite as gl

CELLS = {"g": list("abc"), "yes": np.array([0, 3, 10]), "no": np.array([10, 7, 0])}


def test_a_saturated_logit_adds_a_half_to_every_cell():
    model = gl.fit("cbind(yes, no) ~ g", CELLS, "binomial", method="firth")
    np.testing.assert_allclose(model.fittedvalues, (CELLS["yes"] + 0.5) / 11, rtol=1e-6)


def test_a_saturated_poisson_adds_a_half_to_every_count():
    model = gl.fit("yes ~ g", CELLS, "poisson", method="firth")
    np.testing.assert_allclose(model.fittedvalues, CELLS["yes"] + 0.5, rtol=1e-6)


@pytest.mark.parametrize("link", [*ERRORS, "log"])
def test_the_penalised_likelihood_is_at_its_maximum(link):
    data = simulated(0, rows=30)
    family, y = ("poisson", data["count"]) if link == "log" else ("binomial", data.hit)
    data["y"] = y * (data.h == "u")
    model = gl.fit("y ~ x + I(2 * x) + h", data, family, link=link, weights="w", offset="o", method="firth")
    matrix, (y, weights, offset) = gl.model_matrix("~ x + h", data).to_numpy(), data[["y", "w", "o"]].to_numpy().T

    def penalised(coefficients):
        eta, error = matrix @ coefficients + offset, ERRORS.get(link)
        information = np.exp(2 * error.logpdf(eta) - error.logcdf(eta) - error.logsf(eta) if error else eta)
        penalty = np.linalg.slogdet(matrix.T * (weights * information) @ matrix)[1] / 2
        return weights @ log_likelihood(family, link, y, eta) + penalty

    assert list(model.params.isna()) == [False, False, True, False]
    assert gain_from_search(penalised, model.params.dropna()) < 1e-8


def test_hundreds_of_levels_stored_as_codes():
    data = simulated(1, rows=3000).assign(g=np.arange(3000) % 300)
    model = gl.fit("hit ~ factor(g)", data, "binomial", method="firth")
    np.testing.assert_allclose(model.fittedvalues, (data.groupby("g").hit.transform("sum") + 0.5) / 11, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::glmlite.ConvergenceWarning")
def test_a_constant_penalty_leaves_even_a_boundary_estimate_alone():
    model = gl.fit("yes ~ g", CELLS, "poisson", link="sqrt", method="firth")
    np.testing.assert_allclose(model.fittedvalues, CELLS["yes"], atol=1e-6)


@pytest.mark.parametrize("link", ["log", "identity", gl.CDFLink(stats.uniform())], ids=str)
def test_a_pole_of_the_prior_is_refused_at_once(link):
    with pytest.raises(gl.DataError, match="no maximum"):
        gl.fit("cbind(yes, no) ~ g", CELLS, "binomial", link=link, method="firth", control=gl.Control(maxit=60))


def test_other_families_are_refused():
    with pytest.raises(gl.GlmliteError, match="binomial and Poisson"):
        gl.fit("yes ~ g", CELLS, method="firth")
