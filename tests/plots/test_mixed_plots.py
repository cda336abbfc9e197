"""The caterpillar plot, and what the other plots make of a mixed model."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
plt = pytest.importorskip("matplotlib.pyplot")

CBPP = gl.datasets.cbpp()
HERDS = gl.fit_mixed("cbind(incidence, size - incidence) ~ period + (1 | herd)", CBPP, "binomial")
SLEEP = gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy())


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def ends_in(ax):
    return np.array(ax.collections[0].get_segments())[:, :, 0]


def test_each_column_has_a_panel_of_its_groups_in_order():
    table = gl.tidy(SLEEP, effects="ran_vals", conf_int=True, level=0.8).reset_index()
    for ax, (term, rows) in zip(gl.plot(SLEEP, level=0.8).axes, table.groupby("term", sort=False), strict=True):
        ordered = rows.sort_values("estimate")
        assert ax.get_title() == f"{term} | Subject"
        assert [label.get_text() for label in ax.get_yticklabels()] == ordered["level"].tolist()
        assert_allclose(ax.lines[0].get_xdata(), ordered["estimate"])
        assert_allclose(ends_in(ax), ordered[["conf_low", "conf_high"]])


def test_a_loaded_model_draws_ratios_on_a_log_axis(tmp_path):
    HERDS.save(tmp_path / "herds.json")
    (ax,) = gl.plot(gl.load(tmp_path / "herds.json"), "random_effects", exponentiate=True).axes
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio, 95% interval")
    assert_allclose(ends_in(ax), np.exp(ends_in(gl.plot(HERDS).axes[0])))


def test_panels_are_chosen_by_name():
    (ax,) = gl.plot(SLEEP, groups="Subject", terms=["Days"]).axes
    assert ax.get_title() == "Days | Subject"
    for options, message in ({"groups": "subject"}, "Did you mean 'Subject'"), ({"terms": []}, "Choose from"):
        with pytest.raises(gl.GlmliteError, match=message):
            gl.plot(SLEEP, **options)


def test_many_groups_are_ranked_and_their_extremes_named_as_text():
    rng = np.random.default_rng(0)
    codes = np.arange(10_000).repeat(2)
    data = pd.DataFrame({"g": [rf"$\no{code}$" for code in codes], "y": rng.normal(size=10_000)[codes]})
    model = gl.fit_mixed("y ~ (1 | g)", data.assign(y=data["y"] + rng.normal(size=len(data))))
    figure, modes = gl.plot(model), model.random_effects["g"]["(Intercept)"].sort_values()
    figure.savefig(io.BytesIO())
    (ax,) = figure.axes
    assert [text.get_text() for text in ax.texts] == [
        f"Lowest: {', '.join(modes.index[:3])}",
        f"Highest: {', '.join(modes.index[:-4:-1])}",
    ]
    assert_allclose(ends_in(ax).mean(axis=1)[[0, -1]], modes.iloc[[0, -1]])
    assert len(ends_in(ax)) < 1000
    assert figure.get_figheight() < 6


def test_a_variance_of_zero_is_said():
    model = gl.fit_mixed("y ~ (1 | g)", {"y": [1, 3, 3, 1, 0, 4], "g": list("aabbcc")})
    assert [text.get_text() for text in gl.plot(model, exponentiate=True).axes[0].texts] == ["No variance"]


@pytest.mark.parametrize("kind", ["diagnostics", "binned", "calibration"])
def test_plots_that_shrinkage_would_distort_are_refused(kind):
    with pytest.raises(gl.GlmliteError, match=f"^kind='{kind}' needs"):
        gl.plot(HERDS, kind)


def test_plots_of_predictions_say_which_these_are():
    def note(kind, **options):
        return " ".join(gl.plot(HERDS, kind, **options).get_supxlabel().split())

    assert "Obuchowski's" in note("roc")
    assert "from these same rows" in note("roc")
    assert "new groups" in note("calibration", data=CBPP)
    assert "effects of the row's groups" in note("latent")
