"""fit_smooth against mgcv, on awkward data, and in what a user does with its result."""

import json
import pickle
import warnings
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "smooths.json").read_text("utf-8"))
DATA, NEW, AFTER = pd.DataFrame(RECORDED["data"]), pd.DataFrame(RECORDED["new"]), RECORDED["after"]


def many():
    i = np.arange(1, 2301)
    x, u, noise = i * 0.7548777 % 1, i * 0.5698403 % 1, i**2 * 0.618034 % 1
    return pd.DataFrame({"x": x, "u": u, "y": np.sin(5 * x) * (1 + u) + 3 * noise})


def fit(formula, family="gaussian", data=DATA, **options):
    return gl.fit_smooth(formula, data, family, **options)


@cache
def nested(number=2):
    return fit(AFTER["formulas"][number], "Gamma('log')")


def assert_same_fit(one, other, rows=NEW):
    assert_allclose(one.predict_interval(rows), other.predict_interval(rows), 1e-4)
    assert_allclose(one.smooths, other.smooths, 1e-3, 1e-5)
    assert one.aic == pytest.approx(other.aic, abs=1e-3)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: f"{case['family']} {case['formula']}")
def test_mgcvs_numbers(case):
    data = many() if case["is_many"] else DATA
    model = fit(case["formula"], case["family"], data, weights=case["weights"], knots=case["knots"])
    predicted, table = model.predict_interval(NEW, type="link"), np.array(case["table"])
    assert list(model.params.index) == case["names"] and list(model.smooths.index) == case["labels"]
    assert_allclose((predicted["fit"] - case["fit"]) / case["se"], 0, atol=2e-4)
    assert_allclose(predicted["se"], case["se"], 2e-4)
    assert_allclose(model.smooths.iloc[:, :3], table[:, :3], 1e-3, 1e-4)
    # mgcv's tails are good only to about this.
    assert_allclose(model.smooths["p_value"], table[:, 3], 1e-3, 2e-5)
    if not (case["weights"] and case["family"].startswith("Gamma")):
        assert_allclose(model.aic, np.array(case["aic"], float), 0, 2e-3)
    found = [model.reml, model.dispersion, model.rsquared_adj, model.deviance_explained]
    assert_allclose(found, [case[name] for name in ("reml", "dispersion", "r_squared", "explained")], 2e-5)


def test_the_summary_has_mgcvs_layout():
    text = str(nested().summary())
    found, expected = text[text.index("Parametric") :].splitlines(), AFTER["summary"]
    assert len(found) == len(expected)
    for own, theirs in zip(found, expected, strict=True):
        # The p-values of smooths have more digits than mgcv's.
        width = 28 if own.startswith("s(") or "Ref.df" in own else None
        assert own[:width].rstrip() == theirs[:width].rstrip()


def test_anova_terms_exclusion_and_leverages_are_mgcvs():
    model, plain = nested(), gl.fit(AFTER["formulas"][0], DATA, "Gamma('log')")
    for first in (nested(0), plain):
        assert_allclose(gl.anova(first, nested(1), model), np.array(AFTER["anova"], float), 2e-3)
    assert_allclose(gl.anova(model).loc["g"].iloc[1:], AFTER["g"], 1e-4)
    terms = model.predict(NEW, type="terms")
    assert_allclose(terms, AFTER["terms"], atol=1e-5)
    assert terms.attrs["constant"] == pytest.approx(model.params["(Intercept)"])
    assert_allclose(model.predict(NEW.drop(columns="site"), type="link", exclude="s(site)"), AFTER["excluded"], 1e-5)
    assert_allclose(model.predict(exclude="s(site, bs='re')"), model.predict(DATA.assign(site="new"), unseen="zero"))
    assert_allclose(gl.influence(model)["hat"][:5], AFTER["leverages"], 1e-4)


def test_a_straight_line_is_the_glm():
    model = fit("I(hour + u) ~ s(hour)")
    plain = gl.fit("I(hour + u) ~ hour", DATA)
    assert model.smooths.loc["s(hour)", "edf"] == pytest.approx(1, abs=1e-6) and model.converged
    assert_allclose(model.predict_interval(NEW), plain.predict_interval(NEW), 1e-5)
    # mgcv would test a fall of 1e-7 on 1e-7 degrees of freedom, and find it significant.
    table = gl.anova(fit("I(hour + u) ~ hour"), fit("I(hour + u) ~ s(hour)"))
    assert table["Pr(>F)"].iloc[1] > 0.9 and "tested on 0.5" in str(table)


@pytest.mark.parametrize("seed", range(4))
def test_units_and_the_order_of_rows_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    formula = ["count ~ s(x) + s(z, bs = 'cr')", "count ~ te(x, z) + s(site, bs = 're')"][seed % 2]
    scale, shift = 10.0 ** rng.integers(-8, 9), 10.0 ** rng.integers(0, 7)

    def changed(rows):
        return rows.assign(x=(rows["x"] + shift) * scale, z=rows["z"] / scale)

    model, other = fit(formula, "poisson"), fit(formula, "poisson", changed(DATA.sample(frac=1, random_state=rng)))
    assert_allclose(other.predict_interval(changed(NEW)), model.predict_interval(NEW), 1e-4)
    assert_allclose(other.smooths, model.smooths, 1e-3)


@pytest.mark.parametrize("response", ["y * 1e-12", "y + 1e8"])
def test_the_responses_units_do_not_matter(response):
    assert_allclose(fit(f"I({response}) ~ s(x) + s(z)").smooths, fit("y ~ s(x) + s(z)").smooths, 1e-4)


@pytest.mark.parametrize("family", ["Gamma('log')", "nb"])
def test_frequency_weights_repeat_rows(family):
    formula, counts = "I(spread + 1) ~ s(x) + ti(z, u, k = 3)", np.arange(len(DATA)) % 3
    assert_same_fit(
        fit(formula, family, freq_weights=counts), fit(formula, family, DATA.loc[DATA.index.repeat(counts)])
    )


def test_partitions_give_the_same_fit():
    formula = "count ~ g + s(gappy, by = g, k = 5) + s(u) + te(z, u, k = 3) + s(site, bs = 're')"
    model = fit(formula, "poisson", dd.from_pandas(DATA.sort_values("g").reset_index(), npartitions=3))
    assert_same_fit(model, fit(formula, "poisson"))


def test_the_lower_of_two_minima_is_found():
    """A slow wave and a quick one each give a minimum. The criterion here is written out, for a fixed basis."""
    rng = np.random.default_rng(4)
    x = np.linspace(0, 1, 200)
    y = 2 * np.sin(3 * x) + 0.5 * np.sin(50 * x) + rng.normal(0, 0.5, 200)
    model = fit("y ~ s(x, bs = 'cr', k = 30)", data={"x": x, "y": y})
    design = gl.model_matrix(model).to_numpy()
    penalty = np.r_[0, model._state.specification.constructions[0].penalties[0]]

    def criterion(log):
        matrix = design.T @ design + np.diag(np.exp(log) * penalty)
        coefficients = np.linalg.solve(matrix, design.T @ y)
        return 198 * np.log(y @ (y - design @ coefficients)) + np.linalg.slogdet(matrix)[1] - 28 * log

    logs = np.arange(-5, 20, 0.02)
    values = np.array([criterion(log) for log in logs])
    assert np.count_nonzero(np.diff(np.sign(np.diff(values))) > 0) == 2
    gram = design.T @ design
    edf = np.trace(np.linalg.solve(gram + np.diag(np.exp(logs[values.argmin()]) * penalty), gram))
    assert model.edf == pytest.approx(edf, abs=0.1)


def test_separation_in_the_unpenalised_part_is_a_glms():
    data = DATA.assign(hit=DATA["hit"] * (DATA["g"] != "c"))
    with pytest.warns(gl.SeparationWarning, match="g gives a perfect prediction"):
        model = fit("hit ~ g + s(x, bs = 'cr', k = 4)", "binomial", data, knots={"x": [0, 0.3, 0.6, 1]})
    others = gl.update(model, subset="g != 'c'")
    assert model.params["gc"] == -np.inf and model.separation.count == (DATA["g"] == "c").sum()
    assert_allclose(model.predict(DATA.query("g != 'c'")), others.fittedvalues, 1e-4)
    with pytest.warns(gl.SeparationWarning, match=r"s\(x\) gives a perfect"):
        assert np.isnan(fit("I(x > 0.5) ~ s(x)", "binomial").smooths["p_value"]).all()


def test_a_curve_that_separates_is_named():
    with pytest.warns(gl.SeparationWarning, match=r"^s\(x\) all but separates"):
        fit("I(abs(x - 0.5) < 0.2) ~ s(x) + s(u)", "binomial")


def test_a_boundary_is_reached_and_named():
    data = DATA.assign(hit=(DATA["x"] > 0.7) | (DATA["hit"] > 0) & (DATA["x"] > 0.2))
    with pytest.warns(gl.ConvergenceWarning, match="on the boundary.*logit link"):
        model = fit("hit ~ s(x, k = 5)", "binomial('log')", data)
    assert model.converged and model.fittedvalues.max() == pytest.approx(1, abs=1e-6)


def test_limits_of_theta_and_of_the_dispersion():
    with pytest.warns(gl.DataWarning, match="theta is infinite"):
        model = fit("hit ~ s(x)", "nb")
    assert_allclose(model.fittedvalues, fit("hit ~ s(x)", "poisson").fittedvalues, 1e-4)
    exact = fit("I(2 * x + 1) ~ s(x)")
    assert exact.converged and exact.predict({"x": [3]})[0] == pytest.approx(7)


def test_a_small_basis_is_remarked_on():
    data = DATA.assign(quick=np.sin(50 * DATA["x"]) + DATA["u"] / 4)
    assert "too small for s(x)." in str(fit("quick ~ s(x) + s(z)", data=data).summary())
    assert "too small for s(x)." in str(fit("y ~ s(x, k = 3)").summary())
    for formula in ("quick ~ s(x, k = 50)", "y ~ s(x) + s(z)", "I(n^2 + u) ~ s(n, k = 8)"):
        assert "too small" not in str(fit(formula, data=data).summary())


def test_curves_by_a_factor_without_its_means_are_remarked_on():
    assert "Add g to the formula" in str(fit("y ~ s(x, by = g)").summary())
    assert "Add" not in str(fit("y ~ g + s(x, by = ordered(g))").summary())


def test_slopes_are_the_predictions():
    model = fit(
        "count ~ g + s(x, by = g) + s(x, u, k = 8) + te(log(z), x, k = 3) + s(hour, by = x, bs = 'cc')", "poisson"
    )
    for name in ("x", "z", "hour"):
        above, below = (model.predict(DATA.assign(**{name: DATA[name] + step})).mean() for step in (1e-6, -1e-6))
        assert gl.avg_slopes(model, name)["estimate"].iloc[0] == pytest.approx((above - below) / 2e-6, 1e-4)


def test_marginal_means_have_no_random_effects():
    model, at = nested(), DATA[["x", "z"]].mean()
    expected = model.predict_interval(pd.DataFrame({"g": list("abc"), **at}), type="link", exclude="s(site)")
    assert_allclose(gl.emmeans(model, "g", type="link")[["estimate", "std_error"]], expected[["fit", "se"]])
    assert gl.emmeans(model, "site")["estimate"].nunique() == DATA["site"].nunique()


def test_terms_are_dropped_and_added_by_whole_fits():
    model = fit("count ~ g + s(x, by = g, k = 5) + s(time)", "poisson")
    dropped, smaller = gl.drop1(model, test="Chisq"), gl.update(model, ". ~ . - s(x, by = g, k = 5)")
    expected = gl.anova(smaller, model).iloc[1]
    row = dropped.loc["s(x, by = g, k = 5)"]
    assert_allclose(row[["AIC", "Df", "LRT", "Pr(>Chi)"]], [smaller.aic, *expected[["Df", "Deviance", "Pr(>Chi)"]]])
    assert gl.step(smaller, "~ . + s(x)").path["Step"].tolist() == ["", "+ s(x)", "- g"]
    with pytest.warns(gl.DataWarning, match=f"uses the {DATA['gappy'].count()} of"):
        gl.add1(smaller, "~ . + s(gappy)")
    with pytest.warns(gl.GlmliteWarning, match="not nested"):
        assert gl.anova(fit("y ~ s(x)"), fit("y ~ s(z)"))["Pr(>F)"].isna().all()


def test_tables_have_the_ordinary_coefficients_and_tests_the_summarys():
    model = nested()
    assert list(gl.tidy(model).index) == list(gl.bootstrap(nested(1), 3, rng=0).table.index)
    assert list(gl.tidy(model).index) == ["(Intercept)", "gb", "gc"]
    assert float(gl.compare(model).loc["edf: s(x)"].iloc[0]) == pytest.approx(model.smooths["edf"].iloc[0], abs=0.01)
    assert gl.wald_test(model, "s(z, k=5)").pvalue == model.smooths.loc["s(z)", "p_value"]


def test_each_fold_learns_its_own_basis():
    formula, folds = "count ~ s(x, bs = 'cr') + s(site, bs = 're')", DATA["site"] < "s07"
    found = gl.cross_validate(fit(formula, "poisson"), folds=folds).predictions
    expected = fit(formula, "poisson", DATA[folds]).predict(DATA[~folds], exclude="s(site)")
    assert_allclose(found[~folds], expected, 1e-6)


def test_settings_come_from_the_caller_and_stay():
    models = [gl.fit_smooth("y ~ s(x, k = k)", DATA) for k in (4, 6)]  # The data has a column k too.
    again = [gl.update(pickle.loads(pickle.dumps(model)), subset="x > 0.1") for model in models]
    assert [len(model.params) for model in again] == [4, 6]


def test_a_saved_curve_holds_none_of_its_variables_values(tmp_path):
    fit("y ~ s(time)").save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert sum(f"{float(time)}" in text for time in DATA["time"]) == 2


def test_plots_show_the_terms():
    plt.switch_backend("Agg")
    data = DATA.assign(day=pd.to_datetime(DATA["time"], unit="s").dt.normalize())
    model = fit("y ~ g + s(x, by = g) + te(z, u) + s(day) + s(site, bs = 're')", data=data)
    figure = gl.plot(model, level=0.9)
    assert [ax.get_title().partition(", edf")[0] for ax in figure.axes] == list(model.smooths.index)
    (curve, _, rug), band = figure.axes[1].lines, figure.axes[1].collections[0].get_paths()[0].vertices
    grid = pd.DataFrame({**data.iloc[0], "g": "b", "x": curve.get_xdata()})
    assert_allclose(curve.get_ydata(), model.predict(grid, type="terms")["s(x):gb"], atol=1e-10)
    own = model.params.index.str.startswith("s(x):gb")
    row = gl.model_matrix(model, grid.head(1)).to_numpy()[0, own]
    width = 2 * stats.t.ppf(0.95, model.df_resid) * np.sqrt(row @ model.cov_params().to_numpy()[np.ix_(own, own)] @ row)
    assert np.ptp(band[band[:, 0] == grid["x"][0], 1]) == pytest.approx(width)
    assert set(rug.get_xdata()) <= set(DATA.query("g == 'b'")["x"])
    assert figure.axes[0].get_xlim()[1] < 1.1 and figure.axes[4].get_xlim()[0] > 19_000
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ s(n)", {}, r"s\(n\): n has only 8 distinct values, too few for k = 10. Write k = 8"),
        ("y ~ s(hit)", {}, "Write hit as an ordinary term"),
        ("y ~ s(x, bs = 'ps')", {}, r's\(x, bs = "ps"\).*Write bs = "cr"'),
        ("y ~ s(g)", {}, "g is a factor"),
        ("y ~ s(x, z, u)", {}, r"Write te\(x, z, u\)"),
        ("y ~ s(x, I(2 * x))", {}, "lie on one line"),
        ("y ~ s(x):g", {}, r"g \+ s\(x, by = g\)"),
        ("y ~ s(x, sp = 1)", {}, "fx = TRUE"),
        ("y ~ s(x, k = n)", {}, "n must be a constant"),
        ("y ~ s(x, k = 2)", {}, "For a straight line"),
        ("y ~ te(x, z, u, k = 20)", {}, "limit is 3,000"),
        ("y ~ s(x, k = 3, by = factor(time))", {}, "limit is 100"),
        ("y ~ s(x)", {"method": "GCV.Cp"}, 'several minima.*method = "REML"'),
        ("y ~ s(x)", {"knots": {"z": [0, 1]}}, "'z', which is in no smooth"),
        ("y ~ s(hour, bs = 'cc')", {"knots": {"hour": [0, 12]}}, "outside the period"),
        ("y ~ s(x)", {"select": True}, "gl.drop1"),
        ("claims ~ s(x)", {"family": "quasi('log', 'mu^2')"}, "infinite deviance"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises((gl.GlmliteError, TypeError), match=message):
        fit(formula, **options)


def test_other_fits_name_the_way():
    for other in (gl.fit, gl.fit_ordinal, gl.fit_regularized):
        with pytest.raises(gl.FormulaError, match="fit_smooth"):
            other("count ~ s(x)", DATA)


def test_a_callers_function_named_s_is_no_smooth_in_a_glm():
    def s(u):
        return np.where(u > 0, u, np.nan)

    with pytest.warns(gl.DataWarning) as caught:
        gl.add1(gl.fit("y ~ x", DATA), "~ . + s(u)")
    assert any(f"uses the {(DATA['u'] > 0).sum()} of" in str(own.message) for own in caught)


def test_too_few_clusters_give_no_test():
    with pytest.warns(gl.GlmliteWarning, match=r"no test of s\(x\)"):
        assert np.isnan(fit("y ~ s(x)", cluster="g").smooths["p_value"]).all()
    assert fit("y ~ s(x)", cluster="site").smooths["p_value"].iloc[0] < 1e-3


def test_a_pickle_holds_a_setting_and_not_where_it_came_from():
    settings = {"k": 6, "password": "SECRET"}
    model = gl.fit_smooth("y ~ s(x, k = settings$k)", DATA)
    assert len(model.params) == settings["k"] and b"SECRET" not in pickle.dumps(model)


@pytest.mark.parametrize(
    ("smaller", "larger", "is_nested"),
    [
        ("s(x)", "g + s(x, by = g)", True),
        ("s(x) + z", "s(x) + poly(z, 2)", True),
        ("s(x) + log(z)", "te(x, z)", True),
        ("te(x, z)", "s(x) + s(z) + ti(x, z)", True),
        ("x:u", "s(x, by = u)", True),
        ("s(x) + s(site, bs = 're')", "s(x) + site", True),
        ("s(x) + I(u^2)", "s(x) + u + g", False),
        ("s(x)", "s(x, by = u) + g", False),
        ("s(x) + s(z)", "ti(x, z) + g", False),
        ("s(x) + g", "s(x) + s(site, bs = 're')", False),
    ],
)
def test_only_nested_models_are_tested(smaller, larger, is_nested):
    models = fit(f"y ~ {smaller}"), fit(f"y ~ {larger}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gl.anova(*models)
    assert any("not nested" in str(own.message) for own in caught) != is_nested


def test_a_weighted_gammas_likelihood_is_on_a_glms_scale():
    formula, weights = "amount ~ x + g", np.full(len(DATA), 10)
    own, plain = fit(formula, "Gamma('log')", weights=weights), gl.fit(formula, DATA, "Gamma('log')", weights=weights)
    assert own.llnull < own.llf == pytest.approx(plain.llf, rel=0.005)


def test_vif_and_pool_see_the_smooths():
    data = DATA.assign(near=DATA["x"] + DATA["u"] / 50)
    assert gl.vif(fit("y ~ near + g + s(x)", data=data)).loc["near", "GVIF"] > 100
    with pytest.raises(gl.GlmliteError, match="differ in their smooths"):
        gl.pool([fit("y ~ g + s(x)"), fit("y ~ g + s(z)")])


@pytest.mark.parametrize("outlier", [1e3, 1e5])
def test_an_outlier_does_not_hide_the_curve_in_the_other_rows(outlier):
    rng = np.random.default_rng(3)
    x = rng.normal(size=300)
    data = pd.DataFrame({"x": np.r_[outlier, x[1:]], "y": np.sin(2 * x) + rng.normal(0, 0.3, 300)})
    assert fit("y ~ s(x)", data=data).deviance < 1.1 * fit("y ~ s(x, fx = TRUE)", data=data).deviance


def test_the_criterion_is_descended_from_a_rough_start_too(monkeypatch):
    """On few binary rows, the working model can hide the lower minimum."""
    x = np.linspace(0, 1, 60)
    data = {"x": x, "y": np.random.default_rng(122).random(60) < 1 / (1 + np.exp(-3 * np.sin(12 * x)))}
    found = fit("y ~ s(x)", "binomial('cauchit')", data)
    monkeypatch.setattr("glmlite.solve.smooth.driver._LITTLE_INFORMATION", 0)
    assert found.reml < fit("y ~ s(x)", "binomial('cauchit')", data).reml - 0.5


def test_separated_rows_count_in_the_dispersion_as_their_limits():
    data = DATA.assign(count=DATA["count"] * (DATA["g"] != "c"))
    with pytest.warns(gl.SeparationWarning):
        model = fit("count ~ g + s(x)", "quasipoisson", data)
    skew = (data["count"] / model.fittedvalues).fillna(0).mean() - 1
    assert model.dispersion == pytest.approx(model.pearson_chi2 / model.df_resid / (1 + skew))


def test_levels_that_differ_by_a_space_are_told_apart():
    model = fit("y ~ g + s(x, by = g, k = 4)", data=DATA.assign(g=DATA["g"].map({"a": "p q", "b": "pq", "c": "r"})))
    is_changed = ~np.isclose(model.predict(exclude="s(x):gpq"), model.fittedvalues)
    assert set(DATA["g"][is_changed]) == {"b"}


@pytest.mark.parametrize(("count", "k"), [(100, 20), (200, 10)])
def test_on_evenly_spaced_values_the_test_and_aic_do_not_depend_on_rounding(count, k):
    x = np.tile(np.arange(count), 2000 // count + 1)
    y = np.random.RandomState(count).poisson(np.exp(np.sin(7 * x / count)))
    fits = [fit(f"y ~ s(x, k = {k})", "poisson", {"x": own, "y": y}) for own in (x, 0.1 * x + 3, 7 * x - 2, x / 3 + 1)]
    found = np.array([[model.smooths.iloc[0, 2], model.aic] for model in fits])
    assert_allclose(found, found[[0, 0, 0, 0]], rtol=1e-7)
