"""An exposure is the offset of its log."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.after_fit import DATA

import glmlite as gl


@pytest.mark.parametrize(
    ("response", "family"), [("count", "poisson"), ("count", "negative.binomial"), ("yes", "binomial(cloglog)")]
)
def test_it_is_an_offset_in_every_figure(response, family, tmp_path):
    model = gl.fit(f"{response} ~ x + f", DATA, family, exposure="z", offset="e")
    expected = gl.fit(f"{response} ~ x + f + offset(log(z) + e)", DATA, family)
    assert_allclose(gl.glance(model), gl.glance(expected))
    assert_allclose(gl.avg_slopes(model, "z"), gl.avg_slopes(expected, "z"))
    assert_allclose(gl.emmeans(model, "f", at={"z": 2}), gl.emmeans(expected, "f", at={"z": 2}))
    model.save(tmp_path / "model.json")
    assert_allclose(gl.load(tmp_path / "model.json").predict(DATA), expected.fittedvalues)


def test_an_array_serves_a_matrix():
    X = gl.model_matrix("~ x", DATA)
    found = gl.fit_matrix(X, DATA["count"], "poisson", exposure=DATA["z"])
    assert_allclose(found.params, gl.fit("count ~ x", DATA, "poisson", offset=np.log(DATA["z"])).params)


@pytest.mark.parametrize(("value", "message"), [(0.0, "log of zero"), (-1.0, "negative in 1 row")])
def test_it_must_be_positive_in_the_rows_that_are_used(value, message):
    data = DATA.assign(years=[value, *DATA["z"][1:]])
    with pytest.raises(gl.DataError, match=message):
        gl.fit("count ~ x", data, "poisson", exposure="years")
    assert gl.fit("count ~ x", data, "poisson", exposure="years", subset="years > 0").nobs == len(DATA) - 1


def test_it_needs_a_link_under_which_it_multiplies():
    with pytest.raises(gl.GlmliteError, match="not the logit link"):
        gl.fit("yes ~ x", DATA, "binomial", exposure="z")


def test_the_summary_shows_it_beside_any_offset():
    assert "e + log(z)" in str(gl.fit("count ~ x", DATA, "poisson", exposure="z", offset="e").summary())
