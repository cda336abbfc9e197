"""Products of a design stored as factor codes, against those of its dense matrix."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from glmlite.arrays import constant
from glmlite.engine import design as square
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Group, Layout, View
from glmlite.engine.rows import MemoryRows, merge_all
from glmlite.solve.cholesky import invert, invert_by_qr

ROWS = 400
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, ROWS)


@pytest.fixture(params=[4, 40], ids=["few levels", "eliminated levels"])
def both(request):
    """An intercept, a number, a factor with treatment contrasts, and a number times a factor with sum contrasts."""
    rng, levels = np.random.default_rng(0), request.param
    x, z, first, second = (
        rng.normal(size=ROWS),
        rng.normal(size=ROWS),
        np.arange(ROWS) % levels,
        rng.integers(0, 3, ROWS),
    )
    treatment, sums = np.eye(levels)[:, 1:], np.array([[1.0, 0], [0, 1], [-1, -1]])
    matrix = np.c_[np.ones(ROWS), treatment[first], x, sums[second] * z[:, None]]
    groups = (
        Group(np.arange(1, levels), sparse.csr_array(treatment)),
        Group(levels + np.array([1, 2]), sparse.csr_array(sums)),
    )
    centre = 3.0 * (np.arange(levels + 3) == levels)
    layout = Layout(np.array([0, levels]), groups, centre, intercept=True)
    assert (layout.diagonal_group is not None) == (levels == 40)
    return Design(layout, np.array([np.ones(ROWS), x]), (first, second), (None, z)), matrix


def test_products(both):
    design, matrix = both
    vectors, groups = np.random.default_rng(2).normal(size=(3, matrix.shape[1])), np.arange(ROWS) % 7
    assert_allclose(design.to_array(), matrix)
    assert_allclose(design.times(vectors), vectors @ matrix.T)
    assert_allclose(design.times(vectors[0]), matrix @ vectors[0])
    assert_allclose(design.crossprod(WEIGHTS), WEIGHTS @ matrix)
    assert_allclose(design.crossprod_by(WEIGHTS, groups, 7), np.eye(7)[groups].T * WEIGHTS @ matrix, atol=1e-12)


def test_the_information_adds_over_blocks(both):
    design, matrix = both
    sums = merge_all(design.take(part).gram(WEIGHTS[part]) for part in (slice(0, 9), slice(9, None)))
    whole = Gram.assemble(design.layout, sums).times(np.eye(matrix.shape[1]))
    assert_allclose(whole, matrix.T * WEIGHTS @ matrix, atol=1e-10)


def test_a_view_without_the_intercept_sees_uncentred_columns(both):
    design, matrix = both
    view = View.of(design.layout, np.arange(2, matrix.shape[1]))
    columns = (matrix + design.layout.centre)[:, 2:]
    gram = Gram.assemble(design.layout, design.gram(WEIGHTS)).restrict(view)
    assert_allclose(gram.times(np.eye(len(view))), columns.T * WEIGHTS @ columns, atol=1e-10)
    assert_allclose(view.restrict(design.crossprod(WEIGHTS)), WEIGHTS @ columns)


@pytest.mark.parametrize("by_qr", [False, True])
def test_the_inverse(both, by_qr):
    design, matrix = both
    gram, information = Gram.assemble(design.layout, design.gram(WEIGHTS)), matrix.T * WEIGHTS @ matrix
    block = SimpleNamespace(design=design)
    inverse = invert_by_qr(gram, MemoryRows([block]), lambda _: WEIGHTS) if by_qr else invert(gram)
    expected = np.linalg.inv(information)
    assert_allclose(inverse.covariance().matrix(), expected, atol=1e-12)
    assert_allclose(inverse.covariance().of_rows(design), (matrix @ expected * matrix).sum(axis=1))
    assert_allclose(inverse.solve(matrix[5]), expected @ matrix[5], atol=1e-12)
    assert inverse.log_determinant() == pytest.approx(np.linalg.slogdet(information)[1])


@pytest.mark.parametrize("small_kernels", [False, True])
@pytest.mark.parametrize(("width", "rows"), [(0, 2048), (1, 2048), (7, 2049), (32, 5000), (33, 5000), (4, 30)])
def test_every_way_to_the_dense_square_agrees(width, rows, small_kernels, monkeypatch):
    monkeypatch.setattr(square, "has_small_kernels", lambda: small_kernels)
    rng = np.random.default_rng(3)
    columns, signed = rng.normal(size=(width, rows + 5))[:, 5:], rng.normal(size=rows)
    for weights in (signed**2, constant(1.0, rows)):
        exact = square.weighted_square(columns, weights)
        assert_allclose(exact, np.einsum("ik,k,jk", columns, weights, columns), atol=1e-13 * rows)
        assert_allclose(square.weighted_square(columns, weights, rough=True), exact, atol=2e-6 * rows)
    expected = np.einsum("ik,k,jk", columns, signed, columns)
    assert_allclose(square.weighted_square(columns, signed, signed=True), expected, atol=1e-13 * rows)
