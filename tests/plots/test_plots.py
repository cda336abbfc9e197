"""What the plots draw and say."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glmlite as gl

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
plt = pytest.importorskip("matplotlib.pyplot")

BIRTHS = gl.datasets.birthwt()
LOW = gl.fit("low ~ lwt + factor(race) + smoke", BIRTHS, family="binomial")
CLAIMS = gl.fit("Claims ~ District + Group + Age + offset(log(Holders))", gl.datasets.insurance(), family="poisson")
KINDS = ["diagnostics", "effects", "coefficients", "roc", "calibration", "binned", "latent"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(owner):
    return [text for text in owner.findobj(matplotlib.text.Text) if text.get_text()]


def words(owner):
    return " ".join(" ".join(text.get_text().split()) for text in texts(owner))


def curves(ax):
    return [line.get_xydata() for line in ax.lines if line.get_linestyle() != "None" and len(line.get_xdata()) > 2]


def marks(ax, marker="o"):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def segments(ax):
    return np.array(ax.findobj(matplotlib.collections.LineCollection)[0].get_segments())


def band_at(ax, x):
    corners = ax.findobj(matplotlib.collections.PolyCollection)[0].get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def points(ax):
    return np.array(ax.findobj(matplotlib.collections.PathCollection)[0].get_offsets())


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return figure


def travel_model(trips):
    return gl.fit_choice("choice ~ wait + gcost | income", trips, chooser="individual", alternative="mode")


def test_diagnostics_are_those_of_r():
    recorded = json.loads((Path(__file__).parents[1] / "reference" / "plots.json").read_text())
    for ax, panel in zip(gl.plot(CLAIMS).axes, recorded, strict=True):
        assert_allclose(points(ax), np.c_[panel["x"], panel["y"]], atol=1e-5)
        assert [text.get_text() for text in ax.texts[:3]] == list(map(str, panel["named"]))
        if smooth := panel.get("smooth"):
            x, y = curves(ax)[0].T
            assert_allclose(y, np.interp(x, smooth["x"], smooth["y"]), atol=1e-4)


def test_contours_are_of_cooks_distance():
    hat, residual = curves(gl.plot(CLAIMS).axes[3])[1].T
    assert_allclose(residual**2 * hat / (1 - hat) / len(CLAIMS.params), 0.5)


def test_frequency_weights_smooth_as_repeats_and_weightless_rows_are_absent():
    counted = BIRTHS.assign(n=np.random.default_rng(0).integers(0, 4, len(BIRTHS)))
    weighted = gl.plot(gl.fit("bwt ~ lwt + age", counted, freq_weights="n")).axes[0]
    repeated = gl.plot(gl.fit("bwt ~ lwt + age", counted.loc[counted.index.repeat(counted.n)])).axes[0]
    assert len(points(weighted)) == (counted.n > 0).sum()
    assert_allclose(curves(weighted)[0], curves(repeated)[0], atol=1e-3)


def test_many_rows_are_thinned_but_keep_their_outliers():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60_000), "y": rng.normal(size=60_000)})
    data.loc[[5, 50, 500, 5000], "y"] = [9, -10, 11, 12]
    model = gl.fit("y ~ x", data)
    ax = gl.plot(model).axes[0]
    assert len(points(ax)) < 15_000
    assert (np.abs(points(ax)[:, 1]) > 8).sum() == 4
    assert [text.get_text() for text in ax.texts] == ["5000", "500", "50"]
    assert (np.abs(points(gl.plot(model, "effects").axes[0])[:, 1]) > 8).sum() == 4


def test_effects_average_over_the_rows():
    figure = gl.plot(LOW, "effects")
    axes = {ax.get_xlabel(): ax for ax in figure.axes}
    assert set(axes) == {"lwt", "race", "smoke"}
    for x, y in curves(axes["lwt"])[0][::25]:
        assert y == pytest.approx(LOW.predict(BIRTHS.assign(lwt=x)).mean())
    assert_allclose(marks(axes["race"])[:, 1], [LOW.predict(BIRTHS.assign(race=race)).mean() for race in (1, 2, 3)])
    assert_allclose(points(axes["race"])[:, 1], BIRTHS.groupby("race").low.mean())
    assert "averaged over the rows" in words(figure)


def test_held_effects_are_marginal_means():
    figure = gl.plot(LOW, "effects", variable="factor(race)", others="held", level=0.9)
    expected = gl.emmeans(LOW, "race", level=0.9)
    assert_allclose(marks(figure.axes[0])[:, 1], expected.estimate)
    assert_allclose(segments(figure.axes[0])[..., 1], expected[["conf_low", "conf_high"]])
    assert "held at lwt = 129.8; balanced over smoke" in words(figure)


@pytest.mark.parametrize("others", ["averaged", "held"])
@pytest.mark.parametrize("cov_type", [None, "HC3"])
def test_bands_by_group_are_the_intervals_of_predictions(others, cov_type):
    model = gl.fit("cbind(dead, 20 - dead) ~ sex * ldose", gl.datasets.budworm(), family="binomial", cov_type=cov_type)
    figure = gl.plot(model, "effects", by="sex", others=others)
    expected = model.predict_interval({"sex": ["F"], "ldose": [5]})
    assert_allclose(band_at(figure.axes[0], 5), expected[["lower", "upper"]].iloc[0])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["F", "M"]
    assert figure.axes[0].get_ylabel() == "Probability of dead"
    assert ("HC3" in words(figure)) == bool(cov_type)


def test_rates_are_per_unit_of_exposure():
    policies = gl.datasets.insurance()
    ax = gl.plot(CLAIMS, "effects", variable="Age").axes[0]
    assert ax.get_ylabel() == "Claims per unit of Holders"
    assert_allclose(points(ax)[:, 1], policies.Claims / policies.Holders)
    assert marks(ax)[0, 1] == pytest.approx(CLAIMS.predict(policies.assign(Age="<25")).sum() / policies.Holders.sum())


def test_at_sets_the_range_and_the_other_columns():
    figure = gl.plot(LOW, "effects", variable="lwt", at={"lwt": [100, 300], "race": 2, "smoke": 1})
    expected = LOW.predict({"lwt": [100, 300], "race": [2, 2], "smoke": [1, 1]})
    assert_allclose(curves(figure.axes[0])[0][[0, -1]], np.c_[[100, 300], expected])
    assert "race = 2" in words(figure)


@pytest.mark.parametrize("others", ["averaged", "held"])
def test_at_sets_the_exposure(others):
    model = gl.fit("Claims ~ Age + offset(log(Holders))", gl.datasets.insurance(), family="poisson")
    figure = gl.plot(model, "effects", at={"Holders": 100}, others=others)
    assert_allclose(marks(figure.axes[0])[:, 1], 100 * gl.emmeans(model, "Age").estimate)
    assert figure.axes[0].get_ylabel() == "Claims"
    assert "Holders = 100" in words(figure)


def test_effects_of_nested_factors():
    data = BIRTHS.assign(ward=[f"{race}{row % (race + 1)}" for row, race in enumerate(BIRTHS.race.astype(int))])
    model = gl.fit("bwt ~ factor(race) + ward + lwt", data)
    races, wards, _ = gl.plot(model, "effects").axes
    assert_allclose(marks(races)[:, 1], gl.emmeans(model, "race").estimate)
    assert_allclose(marks(wards)[:, 1], gl.emmeans(model, "ward").estimate)
    first = marks(gl.plot(model, "effects", variable="ward", by="race").axes[0])[:, 1]
    assert_allclose(first, [*gl.emmeans(model, "ward").estimate[:2], *[np.nan] * 7])
    assert "averaged over the rows" in words(gl.plot(model, "effects", variable="lwt"))


def test_a_setting_that_no_panel_follows_is_refused():
    with pytest.raises(gl.GlmliteError, match="range of 'lwt'"):
        gl.plot(LOW, "effects", variable="lwt", at={"lwt": 100})
    with pytest.raises(gl.GlmliteError, match="none is plotted"):
        gl.plot(travel_model(gl.datasets.travel_mode()), "effects", variable="income", alternative="train")


@pytest.mark.parametrize("step", ["3D", "7h"])
def test_dates_are_drawn_as_dates(step):
    when = pd.date_range("2024-03-01", periods=40, freq=step)
    model = gl.fit("y ~ when", {"when": when, "y": np.sqrt(np.arange(40))})
    ax = rendered(gl.plot(model, "effects")).axes[0]
    assert_allclose(curves(ax)[0][-1], [matplotlib.dates.date2num(when[-1]), model.fittedvalues.iloc[-1]])
    assert "Mar" in words(ax)


@pytest.mark.parametrize("fit", [gl.fit_multinomial, gl.fit_ordinal])
def test_effects_on_several_outcomes(fit):
    homes = gl.datasets.housing()
    model = fit("Sat ~ Infl + Cont", homes, freq_weights="Freq")
    figure = gl.plot(model, "effects", variable="Infl", by="Cont")
    assert [ax.get_title() for ax in figure.axes] == ["Cont = Low", "Cont = High"]
    expected = model.predict({"Infl": ["Low", "Medium", "High"], "Cont": ["High"] * 3})
    assert_allclose(marks(figure.axes[1], "s")[:, 1], expected["Medium"])
    assert_allclose(marks(gl.plot(model, "coefficients", terms="Cont").axes[0])[:, 0], model.params.filter(like="Cont"))


def test_shares_as_an_attribute_or_a_chooser_changes():
    trips = gl.datasets.travel_mode()
    model = travel_model(trips)
    cost, income = gl.plot(model, "effects", variable=["gcost", "income"], alternative="train").axes
    assert cost.get_xlabel() == "gcost of train"
    x, shares = curves(cost)[0][-1, 0], [curve[-1, 1] for curve in curves(cost)]
    assert_allclose(shares, model.predict(trips.assign(gcost=trips.gcost.mask(trips["mode"] == "train", x))).mean())
    assert_allclose([curve[-1, 1] for curve in curves(income)], model.predict(trips.assign(income=72)).mean())


def test_a_sample_of_many_choosers_keeps_their_sets_whole():
    trips = gl.datasets.travel_mode()
    many = pd.concat([trips.assign(individual=trips.individual.astype(int) + 1000 * copy) for copy in range(15)])
    model = travel_model(many.sample(frac=1, random_state=0))
    figure = gl.plot(model, "effects", variable="income")
    expected = model.predict(trips.assign(income=72)).mean()
    assert_allclose([curve[-1, 1] for curve in curves(figure.axes[0])], expected, atol=0.01)
    assert "a sample of the choosers" in words(figure)


@pytest.mark.parametrize("function", [gl.emmeans, gl.pairwise])
def test_marginal_means_refuse_a_choice_model(function):
    with pytest.raises(gl.GlmliteError, match="avg_predictions"):
        function(travel_model(gl.datasets.travel_mode()), "income")


def test_odds_ratios_on_a_log_axis():
    ax = gl.plot(LOW, "coefficients", exponentiate=True).axes[0]
    expected = gl.tidy(LOW, conf_int=True, exponentiate=True).iloc[1:]
    assert [label.get_text() for label in ax.get_yticklabels()] == list(expected.index)
    assert_allclose(marks(ax)[:, 0], expected.estimate)
    assert_allclose(segments(ax)[..., 0], expected[["conf_low", "conf_high"]])
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio, 95% profile interval")


def test_infinite_estimates_are_arrows_and_aliased_ones_are_marked():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("low ~ lwt + I(2 * lwt) + I(ftv == 6)", BIRTHS, family="binomial")
    ax = gl.plot(model, "coefficients").axes[0]
    assert (marks(ax)[:, 1].tolist(), marks(ax, "<")[:, 1].tolist()) == ([0], [2])
    assert ax.collections[0].get_segments()[2][1, 0] == pytest.approx(model.conf_int().iloc[-1, 1])
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("aliased", 1)]
    assert "1 row that separation" in words(gl.plot(model))


def test_thousands_of_coefficients_are_limited_in_plain_sight():
    rng = np.random.default_rng(2)
    x = rng.normal(size=6000)
    model = gl.fit("y ~ factor(g) + x", {"g": np.arange(6000) % 2000, "x": x, "y": x + rng.normal(size=6000)})
    figure = gl.plot(model, "coefficients")
    assert figure.axes[0].get_yticklabels()[-1].get_text() == "x"
    assert "50 of 2,000" in words(figure)
    assert "Of the 2,000 levels of g" in words(gl.plot(model, "effects", variable="g"))


def test_roc_and_calibration_on_new_rows():
    new, ax = BIRTHS[::2], plt.subplot()
    assert gl.plot(LOW, "roc", ax=ax) is gl.plot(LOW, "roc", data=new, ax=ax) is ax.figure
    for (x, y), data in zip((curve.T for curve in curves(ax)), (None, new), strict=True):
        assert -scipy.integrate.trapezoid(y, x) == pytest.approx(auc := gl.roc(LOW, data).auc)
        assert f"AUC {auc:.3f}" in words(ax.get_legend())
    drawn = marks(gl.plot(LOW, "calibration", data=new, bins=4).axes[0])
    assert_allclose(drawn, gl.calibration(LOW, new, bins=4)[["predicted", "observed"]])


def test_binned_residuals_count_grouped_rows_as_their_trials():
    worms = gl.datasets.budworm()
    model = gl.fit("cbind(dead, 20 - dead) ~ ldose", worms, family="binomial")
    ax, p = gl.plot(model, "binned", variable="ldose").axes[0], model.fittedvalues.iloc[0]
    assert_allclose(marks(ax)[:, 1], model.resid_response.groupby(worms.ldose).mean())
    assert band_at(ax, 0)[1] == pytest.approx(1.959964 * np.sqrt(p * (1 - p) / 40))


def test_binned_residuals_show_a_missing_curve():
    rng = np.random.default_rng(3)
    x = rng.uniform(-2, 2, 4000)
    data = {"x": x, "y": rng.random(4000) < scipy.special.expit(x + x**2 - 1)}
    wrong, right = (gl.fit(formula, data, family="binomial") for formula in ("y ~ x", "y ~ poly(x, 2)"))
    assert (
        len(marks(gl.plot(wrong, "binned").axes[0], "s")) > 30 > 8 > len(marks(gl.plot(right, "binned").axes[0], "s"))
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", gl.CDFLink(scipy.stats.skewnorm(3))], ids=str)
def test_the_shaded_share_of_the_utility_is_the_probability(link):
    model, row = gl.fit("low ~ lwt", BIRTHS, family="binomial", link=link), BIRTHS.iloc[[3]]
    utility, height = curves(gl.plot(model, "latent", data=row).axes[0])[0].T
    above, whole = (scipy.integrate.trapezoid(height[part], utility[part]) for part in (utility >= 0, slice(None)))
    assert above / whole == pytest.approx(model.predict(row).iloc[0], abs=0.003)


def test_priors_and_posteriors():
    ax = gl.plot(gl.proportion(pd.Series({"_a": 0, "b": 7}), 20, prior=(2, 3))).axes[0]
    for (x, y), shapes in zip((curve.T for curve in curves(ax)), [(2, 3), (2, 23), (9, 16)], strict=True):
        assert_allclose(y, scipy.stats.beta.pdf(x, *shapes))
    assert [text.get_text() for text in ax.get_legend().get_texts()][1:] == ["_a: 0 of 20", "b: 7 of 20"]


def test_shrinkage_and_intervals_of_many_proportions():
    rng = np.random.default_rng(4)
    n = np.r_[0, rng.geometric(0.01, 99)]
    k = rng.binomial(n, rng.beta(1, 60, 100))
    rates = gl.proportion(k, n, prior="empirical")
    figure = rendered(gl.plot(rates))
    assert_allclose(segments(figure.axes[0])[..., 1], np.c_[k[1:] / n[1:], rates.estimate[1:]])
    assert "1 item with no trials" in words(figure)
    assert "50 of 99 items" in words(gl.plot(gl.proportion(k, n)))
    one = gl.proportion(3, 10)
    assert_allclose(segments(gl.plot(one).axes[0])[0, :, 0], [one.lower, one.upper])


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_plain_text(kind):
    data = BIRTHS.assign(
        **{"$y^^$": BIRTHS.low, "$x^^$": BIRTHS.lwt, "_g^^": BIRTHS.smoke.map({0: "_no^^", 1: r"$\yes^^$"})}
    ).rename(index=lambda row: f"$^^{row}$")
    model = gl.fit("`$y^^$` ~ `$x^^$` + `_g^^`", data, family="binomial")
    options = {"effects": {"by": "_g^^"}, "latent": {"data": data[:2]}}.get(kind, {})
    assert "$y^^$" in words(rendered(gl.plot(model, kind, **options)))
    with matplotlib.rc_context({"text.usetex": True}):
        named = [text for text in texts(gl.plot(model, kind, **options)) if "^^" in text.get_text()]
    assert named
    assert not any(text.get_usetex() or text.get_parse_math() for text in named)
    assert kind != "effects" or {"_no^^", r"$\yes^^$"} <= {text.get_text() for text in named}


@pytest.mark.parametrize("kind", KINDS)
def test_complete_separation_draws_without_warnings(kind):
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ x", {"x": range(10), "y": [0] * 5 + [1] * 5}, family="binomial")
    for ax in rendered(gl.plot(model, kind)).axes:
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_rows_with_several_index_levels_and_items_with_equal_trials():
    data = BIRTHS.set_index([BIRTHS.race, pd.date_range("2020", periods=len(BIRTHS))])
    model = gl.fit("bwt ~ lwt", data)
    race, day = model.resid_pearson.abs().idxmax()
    assert gl.plot(model).axes[0].texts[0].get_text() == f"{race}, {day:%Y-%m-%d}"
    low, high = rendered(gl.plot(gl.proportion(range(9), 10, prior="laplace"))).axes[0].get_xlim()
    assert low < 10 < high


def test_a_dark_style_gets_light_text_and_settings_are_left_alone():
    with plt.style.context("dark_background"):
        before = dict(matplotlib.rcParams)
        figure = gl.plot(CLAIMS)
        assert dict(matplotlib.rcParams) == before
    assert min(sum(matplotlib.colors.to_rgb(text.get_color())) for text in texts(figure)) > 1.5


def test_drawing_on_given_axes():
    figure, axes = plt.subplots(2, 2)
    assert gl.plot(LOW, ax=axes) is figure
    assert axes[1, 1].get_xlabel() == "Leverage"
    assert plt.get_fignums() == [figure.number]
    with pytest.raises(gl.GlmliteError, match="needs 4 axes"):
        gl.plot(LOW, ax=axes[0, 0])


def test_a_figure_that_a_notebook_has_shown_is_not_left_to_be_shown_again(monkeypatch):
    figure = gl.plot(LOW, "roc")
    figure._repr_mimebundle_()
    assert plt.get_fignums() == [figure.number]
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert not plt.get_fignums()


def test_a_loaded_model_plots_what_needs_no_rows(tmp_path):
    LOW.save(tmp_path / "low.json")
    loaded = gl.load(tmp_path / "low.json")
    assert "Wald" in gl.plot(loaded).axes[0].get_xlabel()
    assert f"{gl.roc(LOW).auc:.3f}" in words(gl.plot(loaded, "roc", data=BIRTHS))
    with pytest.raises(gl.GlmliteError, match=r"loaded model.*pass some as data=.*are 'coefficients'\.$"):
        gl.plot(loaded, "roc")


@pytest.mark.parametrize(
    ("subject", "kind", "options", "message"),
    [
        (BIRTHS, None, {}, "not a DataFrame"),
        (LOW, "effect", {}, "Did you mean 'effects'"),
        (CLAIMS, "roc", {}, "yes/no.*'diagnostics', 'effects', 'coefficients', 'calibration'"),
        (gl.fit_matrix(BIRTHS[["lwt"]], BIRTHS.bwt), "effects", {}, "needs a formula"),
        (gl.proportion(1, 2), "posterior", {}, "needs a prior"),
        (LOW, "roc", {"bins": 3}, "no argument 'bins'"),
        (LOW, "roc", {"ax": 1}, "must be a matplotlib Axes"),
        (LOW, "binned", {"bins": 0}, "whole number"),
        (LOW, "latent", {"data": BIRTHS}, "1 to 12 rows"),
        (LOW, "effects", {"level": 95}, "between 0 and 1"),
        (LOW, "effects", {"variable": "lwtt"}, "Did you mean 'lwt'"),
        (LOW, "effects", {"variable": "lwt", "by": "lwt"}, "both"),
        (LOW, "effects", {"variable": "lwt", "at": {"race": [1, 2]}}, "one value"),
        (LOW, "effects", {"alternative": "bus"}, "fit_choice"),
        (CLAIMS, "effects", {"variable": "Holders"}, "in no term"),
    ],
)
def test_refusals_leave_no_figure(subject, kind, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.plot(subject, kind, **options)
    assert not plt.get_fignums()


def test_matplotlib_is_optional():
    script = (
        "import sys, glmlite as gl; assert 'matplotlib' not in sys.modules; sys.modules['matplotlib'] = None\n"
        "gl.plot(gl.proportion(1, 2))"
    )
    last_line = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "GlmliteError" in last_line
    assert "plot extra" in last_line
