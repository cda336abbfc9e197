"""The effect, ratio and partial-residual plots of mixed models."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import glmlite as gl


@pytest.fixture(scope="module")
def nails():
    return gl.fit_mixed("outcome ~ time + (1 | patientID)", gl.datasets.toenail(), "binomial", quadrature=1)


@pytest.fixture(scope="module")
def sleep():
    return gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy().iloc[7:150])


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def assert_follows(figure, model, column, random):
    """The one curve and its band are the model's predictions with their intervals."""
    ax = figure.axes[0]
    x, y = max(ax.lines, key=lambda line: line.get_linewidth()).get_data()
    band = next(own for own in ax.collections if "Poly" in type(own).__name__).get_paths()[0].vertices
    bounds = pd.Series(band[:, 1]).groupby(band[:, 0]).agg(["min", "max"])
    expected = model.predict_interval({column: x}, random=random)
    assert_allclose(np.column_stack([y, bounds]), expected[["fit", "lower", "upper"]], rtol=1e-7)


@pytest.mark.parametrize("others", ["averaged", "held"])
def test_curves_are_at_zero_with_their_own_degrees_of_freedom(sleep, others):
    figure = gl.plot(sleep, "effects", others=others)
    assert_follows(figure, sleep, "Days", False)
    assert "Random effects: at zero" in words(figure)


def test_curves_can_be_the_populations(nails):
    figure = gl.plot(nails, "effects", random="marginal")
    assert_follows(figure, nails, "time", "marginal")
    assert "Probability of outcome" in words(figure)


@pytest.mark.parametrize("options", [{"random": True}, {"random": "marginal", "others": "held"}])
def test_other_curves_are_refused(nails, options):
    with pytest.raises(gl.GlmliteError, match="The curves are at random effects of zero"):
        gl.plot(nails, "effects", **options)


def test_ratios_are_within_a_group(nails):
    figure = gl.plot(nails, "ratio", reference=0)
    x, y = figure.axes[0].lines[0].get_data()
    assert_allclose(np.log(y), nails.params["time"] * x, atol=1e-12)
    assert "within a group" in words(figure)


def test_partial_residuals_leave_out_the_groups_effects(sleep):
    points = gl.plot(sleep, "partial").axes[0].collections[0].get_offsets()
    assert_allclose(np.sort(points[:, 1]), np.sort(sleep.predict(type="terms")["Days"] + sleep.resid_response))
