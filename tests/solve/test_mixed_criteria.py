"""The mixed models' factorisation against dense algebra, and their gradients against differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import glmlite as gl
from glmlite.engine.design import RandomRows
from glmlite.engine.threads import computing
from glmlite.solve.mixed import border, quadrature
from glmlite.solve.mixed.cholesky import Elimination
from glmlite.solve.mixed.quadrature import Quadrature
from glmlite.solve.mixed.terms import RandomTerms


def random_design(rng):
    """Up to three nested factors and two crossed ones, of one to three columns, some of whose groups are empty."""
    rows, finest = 150, rng.integers(44, size=150)
    groups = [(finest // 4**level, 48 // 4**level) for level in range(rng.integers(1, 4))]
    groups += [(rng.integers(count, size=rows), count) for count in rng.integers(2, 7, rng.integers(3))]
    groups += groups[: rng.integers(2)]
    terms = [RandomRows(codes, rng.normal(size=(rng.integers(1, 4), rows))) for codes, _ in groups]
    return RandomTerms.of(terms, [count for _, count in groups])


@pytest.mark.parametrize("advantage", [0, np.inf], ids=["sparse", "dense"])
@pytest.mark.parametrize("seed", range(25))
def test_the_factorisation_is_that_of_the_whole_matrix(seed, advantage, monkeypatch):
    monkeypatch.setattr(border, "_BLAS_ADVANTAGE", advantage)
    monkeypatch.setattr(border, "_PIECE", 64)
    rng = np.random.default_rng(seed)
    design = random_design(rng).design
    weights, identity = rng.gamma(1, size=150), np.eye(design.size)
    loading = linalg.block_diag(*(rng.normal(size=(len(own.columns),) * 2) for own in design.factors))
    a = design.times(design.loaded(loading, identity))
    whole = identity + a.T * weights @ a
    cholesky = Elimination(design).factored(design.gram(weights), loading)
    assert cholesky.log_determinant == pytest.approx(np.linalg.slogdet(whole)[1])
    assert_allclose(cholesky.solve(whole), identity, atol=1e-9)
    assert_allclose(cholesky.solve(whole[0]), identity[0], atol=1e-9)
    forms = design.quadratic_forms(design.between(loading, cholesky.inverse()))
    assert_allclose(forms, np.einsum("ij,ji->i", a, np.linalg.solve(whole, a.T)), atol=1e-9)


def simulated():
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(12, size=200), rng.integers(5, size=200), rng.uniform(-1, 1, 200)
    mean = np.exp(1.5 + 0.1 * x + 0.15 * rng.normal(size=12)[g] + 0.1 * rng.normal(size=5)[h])
    columns = {"k": rng.binomial(6, mean / 12), "count": rng.poisson(mean * rng.gamma(5, 0.2, 200))}
    return pd.DataFrame(
        {"g": g, "h": h, "x": x, "w": rng.uniform(0.5, 2, 200), "cost": mean * rng.gamma(20, 0.05, 200), **columns}
    )


DATA = simulated()
MODELS = [
    *(("cbind(k, 6 - k)", "binomial", link) for link in ("logit", "probit", "cloglog", "loglog", "cauchit", "log")),
    ("cbind(k, 6 - k)", "binomial", gl.CDFLink(stats.t(5))),
    *(("count", family, link) for family in ("poisson", "negative.binomial") for link in ("log", "sqrt", "identity")),
    *(("cost", family, link) for family in ("Gamma", "inverse.gaussian", "gaussian") for link in ("log", "inverse")),
    ("cost", "inverse.gaussian", "1/mu^2"),
]


def near_the_estimate(model):
    """A fit's criterion, and a vector a little off its estimate with no variance of zero."""
    optimum = model._state.optimum
    _, criterion, point = optimum.resumed(optimum.glm, np.zeros(len(model.params)))
    moves = np.random.default_rng(1).normal(size=len(point.vector))
    return criterion, point.vector + 0.02 * min(criterion.space.unit, 1) * moves


def assert_gradient(criterion, vector):
    step = 1e-5 * min(criterion.space.unit, 1)
    values = [
        [criterion.at(vector + side * move, None, 1e-9).value for move in step * np.eye(len(vector))]
        for side in (1, -1)
    ]
    gradient = criterion.at(vector, None, 1e-9).gradient
    assert_allclose(gradient, np.subtract(*values) / (2 * step), atol=1e-5 * np.abs(gradient).max())


@pytest.mark.parametrize(("response", "family", "link"), MODELS, ids=str)
def test_laplaces_gradient(response, family, link):
    model = gl.fit_mixed(f"{response} ~ x + (x | g) + (1 | h)", DATA, family, link=link, weights="w", quadrature=1)
    with computing("Testing"):
        criterion, vector = near_the_estimate(model)
        assert_gradient(criterion, vector)
        assert_gradient(replace(criterion, is_expected=True), vector)


@pytest.mark.parametrize("term", ["1", "0 + x"])
@pytest.mark.parametrize(("response", "family", "link"), [MODELS[at] for at in (0, 2, 10, 13)], ids=str)
def test_quadratures_gradient_and_louiss_hessian(response, family, link, term):
    model = gl.fit_mixed(f"{response} ~ x + ({term} | g)", DATA, family, link=link, quadrature=1)
    with computing("Testing"):
        laplace, vector = near_the_estimate(model)
        assert_gradient(Quadrature.of(laplace, 2), vector)
        assert Quadrature.of(laplace, 1).at(vector, None, 1e-9).value == pytest.approx(
            laplace.at(vector, None, 1e-9).value
        )
        by_differences, by_louis = (
            Quadrature.of(laplace, 1).with_nodes(15, is_nearly_normal=own) for own in (False, True)
        )
        point, axes = by_louis.at(vector, None, 1e-9), 0.05 * np.eye(len(vector))
        by_louis.information(point)
        assert_allclose(by_louis.hessian(point, axes), by_differences.hessian(point, axes), 1e-3, 1e-4)


def test_quadrature_does_not_depend_on_how_groups_and_nodes_are_cut(monkeypatch):
    data = DATA.assign(w=DATA.w * (DATA.g != DATA.g.iloc[0]))
    model = gl.fit_mixed("count ~ x + (0 + x | g)", data, "negative.binomial", weights="w", quadrature=1)

    def evaluated():
        criterion = Quadrature.of(laplace, 1).with_nodes(9, is_nearly_normal=True)
        criterion.information(point := criterion.at(vector, None, 1e-9))
        return len(criterion.slabs), np.r_[point.value, point.gradient, criterion.hessian(point, axes).ravel()]

    with computing("Testing"):
        laplace, vector = near_the_estimate(model)
        axes = 0.05 * np.eye(len(vector))
        one, whole = evaluated()
        monkeypatch.setattr(quadrature, "_SLAB", 25)
        monkeypatch.setattr(quadrature, "_BATCH", 60)
        several, cut = evaluated()
    assert one == 1 < several
    assert_allclose(cut, whole, 1e-6, 1e-8)


@pytest.mark.parametrize("reml", [True, False])
def test_a_linear_models_criterion_is_the_normal_likelihood(reml):
    model = gl.fit_mixed("cost ~ x + (x | g) + (1 | h)", DATA, weights="w", reml=reml)
    with computing("Testing"):
        assert_gradient(*near_the_estimate(model))
    g, h, columns = DATA.g.to_numpy(), DATA.h.to_numpy(), np.c_[np.ones(200), DATA.x]
    covariance = (g[:, None] == g) * (columns @ model.cov_re["g"].to_numpy() @ columns.T)
    covariance += (h[:, None] == h) * model.cov_re["h"].iloc[0, 0] + np.diag(model.dispersion / DATA.w)
    information = columns.T @ np.linalg.solve(covariance, columns)
    llf = stats.multivariate_normal.logpdf(DATA.cost, columns @ model.params, covariance)
    assert model.llf == pytest.approx(llf - reml * np.linalg.slogdet(information / (2 * np.pi))[1] / 2)
    assert_allclose(model.cov_params(), np.linalg.inv(information), 1e-6)
