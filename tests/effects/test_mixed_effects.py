"""Predictions, marginal means and average effects of mixed models."""

import json
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "mixed_effects.json").read_text("utf-8"))
DATA, NEW = pd.DataFrame(RECORDED["data"]), pd.DataFrame(RECORDED["new"])
SLOPED = "passed ~ x + I(x^2) + g + (x | school) + (0 + w | kind:school)"


@cache
def recorded(name):
    if name == "linear":
        return gl.fit_mixed(RECORDED["formulas"][name], DATA)
    return gl.fit_mixed(RECORDED["formulas"][name], DATA, name, quadrature=1)


@cache
def sloped(link="logit"):
    return gl.fit_mixed(SLOPED, DATA, gl.Binomial(link))


# Predictions.


def test_a_new_group_loses_only_its_own_effect():
    model, expected = recorded("linear"), RECORDED["predictions"]
    assert_allclose(model.predict(NEW, unseen="zero"), expected["zero"], atol=1e-5)
    assert_allclose(model.predict(NEW[["x", "g", "kind"]], random=False), expected["fixed"], atol=1e-5)
    assert_allclose(model.predict(NEW, unseen="nan"), [expected["zero"][0], *[np.nan] * 3], atol=1e-5)


@pytest.mark.parametrize("dtype", [float, str, "Int64", "category", object])
def test_ids_may_change_their_type(dtype):
    model = recorded("linear")
    assert_allclose(model.predict(DATA.astype({"school": dtype})), model.fittedvalues)


@pytest.mark.parametrize("unseen", ["raise", "nan", "zero"])
def test_a_missing_group_has_no_prediction_of_its_own(unseen):
    model, rows = recorded("poisson"), DATA.head(2).assign(school=[np.nan, DATA["school"][1]])
    assert_allclose(model.predict(rows, unseen=unseen), [np.nan, model.fittedvalues[1]])
    assert model.predict(rows, unseen=unseen, random="marginal").notna().all()


def test_terms_and_the_model_matrix_are_the_fixed_effects():
    model, rows = recorded("linear"), NEW[["x", "g", "kind"]]
    terms, fixed = model.predict(rows, type="terms"), model.predict(rows, random=False)
    assert_allclose(terms.sum(axis=1) + terms.attrs["constant"], fixed)
    assert_allclose(gl.model_matrix(model, rows) @ model.params, fixed)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_marginal_mean_integrates_over_every_term(link):
    model, rows = sloped(link), pd.DataFrame({"x": [0.1, 2, 30], "w": [0, -2, 40], "g": "q"})
    z = np.column_stack([np.ones(3), rows["x"]])
    variances = (z @ model.cov_re["school"].to_numpy() * z).sum(axis=1) + rows["w"] ** 2 * model.cov_re[
        "kind:school"
    ].iloc[0, 0]
    u = np.linspace(-9, 9, 40_001)[:, None]
    eta = model.predict(rows, type="link", random=False).to_numpy() + u * np.sqrt(variances.to_numpy())
    with np.errstate(over="ignore"):
        expected = np.average(model.family.link.inverse(eta), axis=0, weights=np.exp(-(u[:, 0] ** 2) / 2))
    assert_allclose(model.predict(rows, random="marginal"), expected, rtol=1e-8, atol=1e-12)


def test_the_marginal_mean_takes_every_option_and_source(tmp_path):
    model, rows = recorded("poisson"), DATA[["x", "g", "t"]]
    own = model.predict(random="marginal")
    model.save(tmp_path / "model.json")
    assert_allclose(gl.load(tmp_path / "model.json").predict(rows, random="marginal"), own)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(random="marginal"), own)
    assert_allclose(model.predict(dd.from_pandas(rows, 3), random="marginal").compute(), own)
    assert_allclose(model.predict(random="marginal", exposure=1) * DATA["t"], own)
    assert_allclose(model.predict(rows, random="marginal", offset="log(2 * t)"), 2 * own)
    assert model.predict(rows.assign(g="new"), random="marginal", unseen="nan").isna().all()
    assert model.predict_interval(rows.assign(x=np.nan), random="marginal").isna().all(axis=None)


def test_the_marginal_means_error_is_that_of_glmmtmbs_joint_covariance():
    table = recorded("poisson").predict_interval(pd.DataFrame({"x": range(4), "g": "p", "t": 1}), random="marginal")
    assert_allclose(table[["fit", "se"]], RECORDED["predictions"]["marginal"], rtol=1e-3)


def test_a_slope_in_a_timestamp_keeps_its_digits():
    moved = gl.fit_mixed(RECORDED["formulas"]["poisson"], DATA.assign(x=1.7e9 + 1000 * DATA["x"]), "poisson")
    assert_allclose(
        moved.predict_interval(random="marginal"), recorded("poisson").predict_interval(random="marginal"), rtol=1e-4
    )


def test_a_separated_level_stays_at_its_limit():
    rows = DATA.assign(passed=DATA["passed"].where(DATA["g"] != "s", 1))
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit_mixed("passed ~ x + g + (x | school)", rows, "binomial")
    assert (model.predict(random="marginal")[rows["g"] == "s"] == 1).all()
    table = gl.avg_slopes(model, "x", by="g", random="marginal", adjust="holm")
    assert table["estimate"].iloc[-1] == 0
    assert table["std_error"].isna().tolist() == [False, False, False, True]


def test_what_has_no_right_answer_is_refused():
    model = recorded("poisson")
    with pytest.raises(gl.GlmliteError, match="no type='link'"):
        model.predict(type="link", random="marginal")
    with pytest.raises(gl.GlmliteError, match="predict_interval needs random=False"):
        model.predict_interval()
    with pytest.raises(gl.GlmliteError, match="inverse link has none"):
        gl.fit_mixed("I(y + 10) ~ x + (1 | school)", DATA, "Gamma").predict(random="marginal")


# Marginal means.


@pytest.mark.parametrize("case", RECORDED["means"][:-1], ids=lambda case: f"{case['contrast']} {case['adjust']}")
def test_each_mean_and_contrast_has_its_own_degrees_of_freedom(case):
    table = gl.emmeans(recorded("linear"), **{name: own for name, own in case.items() if name != "table"})
    assert_allclose(table.drop(columns="statistic"), case["table"], rtol=1e-3, atol=1e-5)


def test_tukeys_bounds_hold_among_many_degrees_of_freedom():
    table = gl.pairwise(recorded("linear"), ["g", "kind"])
    assert_allclose(table.drop(columns="statistic"), RECORDED["means"][-1]["table"], rtol=1e-3, atol=1e-3)


def test_the_multivariate_adjustment_uses_each_rows_own():
    table = gl.emmeans(recorded("linear"), ["kind", "g"], at={"g": ["p", "q"]}, contrast="trt.vs.ctrl")
    alone = 2 * scipy.stats.t.sf(table["statistic"].abs(), table["df"])
    reach = (table["conf_high"] - table["estimate"]) / table["std_error"]
    assert ((alone < table["p_value"]) & (table["p_value"] < 5 * alone)).all()
    assert (np.diff(reach.iloc[np.argsort(table["df"].to_numpy())]) < 0).all()


def test_a_prediction_at_zero_is_the_marginal_mean_of_its_cell():
    model = recorded("linear")
    means = gl.emmeans(model, "kind", at={"g": "q", "x": 2})
    rows = model.predict_interval({"kind": ["u", "v", "w"], "g": ["q"] * 3, "x": [2] * 3}, random=False)
    assert_allclose(rows, means[["estimate", "std_error", "conf_low", "conf_high"]])


def test_the_grid_has_only_the_fixed_effects():
    table = gl.emmeans(sloped(), "g")
    assert "df" not in table
    assert [line for line in table.heading if line.startswith(("Held", "Averaged"))] == [
        f"Held at: x = {DATA['x'].mean():.4g} (mean)"
    ]
    assert "at zero" in table.notes[0]
    for name in ("school", "w"):
        with pytest.raises(gl.FormulaError, match="groups of random effects"):
            gl.emmeans(sloped(), name)


# Average effects.


@pytest.mark.parametrize("case", RECORDED["averages"], ids=lambda case: f"{case['model']} {case['random']}")
def test_averages_are_those_of_marginaleffects(case):
    model, random = recorded(case["model"]), case["random"]
    tables = {
        "slope": gl.avg_slopes(model, "x", random=random),
        "comparisons": gl.avg_comparisons(model, "g", random=random),
        "predictions": gl.avg_predictions(model, by="kind", random=random),
    }
    for name, table in tables.items():
        assert_allclose(table["estimate"], case[name]["estimate"], rtol=1e-3, atol=1e-5)
        assert_allclose(table["std_error"], case[name]["std.error"], rtol=1e-3)


@pytest.mark.parametrize("random", [True, "marginal"])
@pytest.mark.parametrize("name", ["x", "w"])
def test_a_slope_includes_the_random_ones(random, name):
    model, step = sloped(), 1e-5
    low, high = (model.predict(DATA.assign(**{name: DATA[name] + own}), random=random) for own in (-step, step))
    assert_allclose(gl.avg_slopes(model, name, random=random)["estimate"], (high - low).mean() / (2 * step), atol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_marginal_errors_allow_for_the_variances(link):
    model, step = sloped(link), 1e-4
    state = model._state

    def estimates(model):
        tables = [gl.avg_slopes(model, random="marginal"), gl.elasticities(model, "x", random="marginal")]
        rows = model.predict_interval(DATA.head(3), random="marginal")
        return np.vstack([*(own[["estimate", "std_error"]] for own in tables), rows[["fit", "se"]]])

    def moved(axis, size):
        own, coefficients = state.components, state.solution.coefficients + size * state.covariance.root[axis]
        roots = tuple(root + size * changes[axis] for root, changes in zip(own.roots, own.root_changes, strict=True))
        solution = replace(state.solution, coefficients=coefficients)
        return estimates(replace(state, solution=solution, components=replace(own, roots=roots)).as_result())[:, 0]

    changes = [(moved(axis, step) - moved(axis, -step)) / (2 * step) for axis in range(len(state.covariance.root))]
    assert_allclose(estimates(model)[:, 1], np.linalg.norm(changes, axis=0), rtol=1e-6)


def test_an_effect_that_is_all_random_has_no_conditional_test():
    assert gl.avg_slopes(recorded("linear"), "w")[["std_error", "p_value"]].isna().all(axis=None)
    assert gl.elasticities(sloped(), "w")["std_error"].isna().all()
    assert gl.avg_comparisons(sloped(), "w", random="marginal")["std_error"].iloc[0] > 0


def test_groups_can_split_an_average_but_are_not_varied():
    model = sloped()
    assert list(gl.avg_slopes(model).index.unique("term")) == ["x", "g", "w"]
    assert set(gl.avg_slopes(model, random=False).index.get_level_values("term")) == {"x", "g"}
    table = gl.avg_predictions(model, by="school")
    assert_allclose(table["estimate"], model.fittedvalues.groupby(DATA["school"]).mean())
    assert "take as known" in table.notes[0]
    with pytest.raises(gl.GlmliteError, match="cannot compare the groups of 'school'"):
        gl.avg_predictions(model, by="school", contrast="consec")
    with pytest.raises(gl.FormulaError, match="cannot be set or varied"):
        gl.avg_comparisons(model, "school")
    with pytest.raises(gl.FormulaError, match="cannot be set or varied"):
        gl.avg_predictions(model, at={"school": 3})


@pytest.mark.parametrize("data", [None, DATA, dd.from_pandas(DATA, 2)], ids=["own", "pandas", "dask"])
def test_rows_stay_in_their_groups_when_a_grouping_column_changes(data):
    model = gl.fit_mixed("y ~ school + kind + (1 | school) + (1 | kind:room)", DATA)
    assert_allclose(gl.avg_slopes(model, data=data)["estimate"], model.params.iloc[1:])
    assert_allclose(gl.avg_comparisons(model, data=data)["std_error"], model.bse.iloc[1:])
    table = gl.avg_predictions(model, at={"kind": ["u", "v", "w"]}, data=data, contrast="trt.vs.ctrl")
    assert_allclose(table["estimate"], model.params.iloc[2:])


def test_a_loaded_model_averages_over_rows_without_groups(tmp_path):
    sloped().save(tmp_path / "model.json")
    loaded = gl.avg_slopes(gl.load(tmp_path / "model.json"), data=DATA[["x", "w", "g"]], random="marginal")
    assert_allclose(loaded, gl.avg_slopes(sloped(), random="marginal"))


def test_random_needs_random_effects():
    with pytest.raises(gl.GlmliteError, match="random= needs a model from"):
        gl.avg_slopes(gl.fit("y ~ x", DATA), random=False)
