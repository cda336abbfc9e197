"""Smooths beside a factor whose block of X'WX is eliminated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.schools import peak_numbers, schools, with_plain_columns

import glmlite as gl
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.solve.cholesky import invert
from glmlite.solve.smooth.traces import times_squares, traces_with

pytestmark = pytest.mark.filterwarnings("ignore::glmlite.SeparationWarning")


def test_traces_are_those_of_the_whole_matrices():
    rng, columns = np.random.default_rng(0), np.arange(9)
    rest, apart = columns[[0, 1, 8]], columns[2:8]

    def gram(shift):
        square, diagonal = rng.normal(size=(3, 3)), rng.normal(size=6) + shift
        square = square + square.T + shift * np.eye(3)
        return Gram(View(9, columns), rest, square, apart, diagonal, rng.normal(size=(3, 6)))

    inverse, grams, vectors = invert(gram(10)).covariance(), [gram(0), gram(0)], rng.normal(size=(2, 9))
    whole = inverse.matrix()
    products = [whole @ own.to_array() for own in grams]
    traces, diagonals = traces_with(inverse, grams)
    assert_allclose(traces, [[np.trace(one @ other) for one in products] for other in products])
    assert_allclose(diagonals, [np.diag(own @ whole) for own in products])
    assert_allclose(times_squares(inverse, vectors), vectors @ np.square(whole))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("score ~ s(x) + stamp + f + size", "gaussian"),
        ("passed ~ s(x) + stamp + f + size", "binomial"),
        ("visits ~ s(x) + s(v) + f", "negative.binomial"),
        ('passed ~ s(x, bs = "cc") + s(h, bs = "re") + s(g, bs = "re") + f', "binomial"),
        ('score ~ s(x, bs = "cc") + s(h, bs = "re") + s(h, v, bs = "re") + f', "gaussian"),
    ],
)
def test_a_factor_gives_what_its_plain_columns_do(formula, family):
    data = schools(60, 40)
    plain_formula, plain_data = with_plain_columns(formula, data)
    own, plain = gl.fit_smooth(formula, data, family), gl.fit_smooth(plain_formula, plain_data, family)
    assert len(own._state.optimum.inverse.gram.apart) > 30
    assert_allclose(own.params, plain.params, rtol=1e-5, atol=1e-6)
    assert_allclose(own.bse, plain.bse, rtol=1e-5, atol=1e-6)
    assert_allclose([own.aic, own.reml, own.edf], [plain.aic, plain.reml, plain.edf], rtol=1e-7)
    assert_allclose(own.smooths, plain.smooths, rtol=1e-4, atol=1e-6)
    assert_allclose(own.predict_interval(data), plain.predict_interval(plain_data), rtol=1e-5, atol=1e-6)


def test_no_matrix_of_levels_by_levels_is_formed(tmp_path):
    data = schools(3000, 6, awkward=False)

    def everything():
        model = gl.fit_smooth('visits ~ s(x) + s(h, bs = "re") + v + f', data, "poisson")
        assert "s(x)" in str(model.summary())
        assert np.isfinite(model.aic)
        assert "f" in gl.anova(model).index
        assert np.isfinite(model.predict_interval(data)["se"]).any()
        model.save(tmp_path / "model.json")

    assert peak_numbers(everything) < 3000**2 / 2
