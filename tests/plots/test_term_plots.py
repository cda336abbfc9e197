"""The plots of partial residuals, and of a ratio along a column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plots.test_plots import band_at, close_figures, curves, plt, points, segments, words  # noqa: F401
from support.terms import DATA, RECORDED

import glmlite as gl

SPLINE = gl.fit("hit ~ ns(x, 3) * h + g", DATA, "binomial", control=gl.Control(epsilon=1e-11))


def test_a_panel_holds_the_partial_residuals_and_the_component():
    model = gl.fit("count ~ log(x) + g + I(t / x) + x:h + I(0 + (w > 1))", DATA, "poisson")
    residuals, terms = model.resid_partial, model.predict(type="terms")
    by_column, by_level, by_value, *_, by_part = gl.plot(model, "partial").axes
    assert_allclose(points(by_column), np.c_[DATA.x, residuals["log(x)"]])
    assert_allclose(np.interp(DATA.x, *curves(by_column)[0].T), terms["log(x)"])
    assert_allclose(points(by_level).round()[:, 0], DATA.g.map({"a": 0, "b": 1, "c": 2}))
    assert_allclose(segments(by_level)[:, 0, 1], terms["g"].groupby(DATA.g).first())
    assert_allclose(points(by_value)[:, 0], DATA.t / DATA.x)
    assert_allclose(points(by_part), np.c_[terms["x:h"], residuals["x:h"]])


def test_the_smooth_shows_a_missing_square_and_follows_a_term_that_fits():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 30_000)
    rows = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(x**2 / 4))})
    gaps = []
    for formula in ("y ~ x", "y ~ poly(x, 2)"):
        (ax,) = gl.plot(gl.fit(formula, rows, "poisson"), "partial").axes
        component, smooth = curves(ax)
        gaps.append(np.nanmax(np.abs(smooth - component)))
        assert len(points(ax)) < len(rows) / 2
    assert gaps[0] > 0.5 and gaps[1] < 0.05


def test_partial_residuals_leave_out_what_took_no_part():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("hit ~ x + g", DATA.assign(hit=DATA.hit * (DATA.g != "c")), "binomial", weights="w")
    figure = gl.plot(model, "partial")
    assert len(points(*figure.axes)) == ((DATA.g != "c") & (DATA.w > 0)).sum()
    assert "g, which separation makes infinite" in words(figure)


def test_partial_residuals_of_a_given_matrix():
    model = gl.fit_matrix(gl.model_matrix("~ x + h", DATA), DATA.hit, "binomial")
    assert_allclose(points(*gl.plot(model, "partial", terms="x").axes), np.c_[DATA.x, model.resid_partial["x"]])


def test_ratios_are_the_contrasts_of_emmeans():
    for group, expected in zip("FM", np.reshape(RECORDED["ratios"], (2, 3, 3)), strict=True):
        figure = gl.plot(SPLINE, "ratio", reference=10, at={"x": [2, 30], "h": group})
        (ax,) = figure.axes
        found = [[np.interp(x, *curves(ax)[0].T), *band_at(ax, x)] for x in curves(ax)[0][:, 0]]
        at = np.abs(curves(ax)[0][:, 0] - np.c_[[2, 16, 30, 10]]).argmin(axis=1)
        assert_allclose(np.array(found)[at], [*expected, [1, 1, 1]], rtol=1e-4)
        assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "Odds ratio")
        assert f"Held at h = {group}" in words(figure) and "Against x = 10" in words(figure)


def test_each_group_has_a_curve_against_its_own_reference():
    together = curves(*gl.plot(SPLINE, "ratio", by="h").axes)
    assert_allclose(together, [curves(*gl.plot(SPLINE, "ratio", at={"h": group}).axes)[0] for group in "FM"])


@pytest.mark.parametrize("terms", ["x + I(x^2)", "log(x) * t", "cut(x, 3)", "x + I(2 * x) + offset(log(x))"])
def test_a_ratio_takes_in_every_term_of_its_column(terms):
    model = gl.fit(f"count ~ g + {terms}", DATA, "poisson", freq_weights="w")
    x, found = curves(*gl.plot(model, "ratio", variable="x").axes)[0].T
    median = np.quantile(DATA.x.repeat(DATA.w), 0.5, method="lower")
    means = model.predict(pd.DataFrame({"x": [median, *x], "g": "b", "t": DATA.t.repeat(DATA.w).mean()}), offset=0)
    assert_allclose(found, means[1:] / means[0])


def test_an_ordinal_models_ratio_uses_its_covariance():
    model = gl.fit_ordinal("w ~ x + g", DATA, cov_type="HC0")
    (ax,) = gl.plot(model, "ratio", reference=5, at={"x": [5, 6]}, level=0.9).axes
    assert_allclose(band_at(ax, 6), np.exp(model.conf_int(level=0.9).loc["x"]))


def test_a_ratio_that_the_data_cannot_tell_is_left_out():
    figure = gl.plot(gl.fit("count ~ x + twice", DATA, "poisson"), "ratio", variable="x")
    assert np.isfinite(curves(*figure.axes)[0][:, 1]).sum() == 1 and "cannot tell" in words(figure)


@pytest.mark.parametrize(
    ("model", "kind", "options", "message"),
    [
        (SPLINE, "partial", {"terms": "x"}, "is not a term"),
        (gl.fit("hit ~ 1", DATA), "partial", {}, "needs a model with a term"),
        (gl.fit("hit ~ x", DATA), "ratio", {}, "needs a link"),
        (gl.fit_multinomial("w ~ x", DATA), "ratio", {}, "needs a model with one linear predictor"),
        (SPLINE, "ratio", {"variable": "g"}, "along a column of numbers"),
        (SPLINE, "ratio", {"by": "g"}, "shares no term"),
        (SPLINE, "ratio", {"at": {"g": "a"}}, "shares no term"),
        (SPLINE, "ratio", {"at": {"h": ["F", "M"]}}, "add by="),
        (SPLINE, "ratio", {"at": {"x": 3}}, "use reference="),
        (SPLINE, "ratio", {"reference": [1, 2]}, "needs one value"),
        (SPLINE, "ratio", {"reference": "high"}, "needs one value"),
        (gl.fit("count ~ log(x)", DATA, "poisson"), "ratio", {"reference": 0}, "undefined at x = 0"),
        (gl.fit("count ~ x + t", DATA, "poisson"), "ratio", {"reference": 2}, "Name that with variable="),
    ],
)
def test_refusals(model, kind, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.plot(model, kind, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("kind", ["ratio", "effects"])
def test_a_legend_of_long_names_fits_the_figure(kind):
    rows = DATA.assign(g="Never worked, or long unemployed: " + DATA.g.astype(str))
    figure = gl.plot(gl.fit("hit ~ x * g", rows, "binomial"), kind, variable="x", by="g")
    (legend,) = figure.legends
    assert legend.get_window_extent().width <= figure.bbox.width
