"""Tests of a mixed model's terms, and between models."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

import glmlite as gl

R = json.loads((Path(__file__).parents[1] / "reference" / "mixed_tests.json").read_text("utf-8"))
DATA = pd.DataFrame(R["data"])
P = "Pr(>Chisq)"


def fit(formula, family="gaussian", data=DATA, **options):
    return (gl.fit_mixed if "|" in formula else gl.fit)(formula, data, family, **options)


def laplace(formula, family):
    return fit(formula, family, **({"quadrature": 1} if "|" in formula else {}))


def recorded(table):
    return pd.DataFrame(np.array(table["values"], dtype=float), table["rows"], table["columns"])


def assert_as_in_r(table, expected, rtol=2e-4):
    assert list(map(str, table.index)) == list(expected.index)
    assert list(table.columns) == list(expected.columns)
    assert_allclose(table, expected, rtol=rtol, atol=1e-5)


def loaded(model, folder):
    model.save(folder / "model.json")
    return gl.load(folder / "model.json")


def formula_of(case):
    return case["formula"]


# One model's terms.


@pytest.mark.parametrize("case", R["f_tests"], ids=formula_of)
def test_f_tests_are_lmertests(case, tmp_path):
    model = fit(case["formula"], **case["options"])
    for own in (model, loaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        for kind, expected in enumerate(case["types"], 1):
            assert_as_in_r(gl.anova(own, type=kind), recorded(expected))
        assert_as_in_r(gl.drop1(own, test="F"), recorded(case["drop1"]))


@pytest.mark.parametrize("case", R["of_terms"], ids=formula_of)
@pytest.mark.filterwarnings("ignore:Type 3 tests depend")
def test_deletions_are_lme4s_and_wald_tests_are_cars(case):
    model = laplace(case["formula"], case["family"])
    assert_as_in_r(gl.drop1(model, test="Chisq", k=3), recorded(case["drop1"]))
    for kind, expected in zip((2, 3), map(recorded, case["wald"]), strict=True):
        assert_as_in_r(gl.anova(model, type=kind, test="Wald")[expected.columns], expected, rtol=2e-3)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "gaussian"), ("count", "negative.binomial"), ("hit", "binomial")]
)
def test_likelihood_ratios_of_terms_are_those_of_whole_fits(response, family):
    method = {"reml": False} if family == "gaussian" else {"quadrature": 5}
    sides = ["1", "a", "a + x", "x", "a * x"]
    fits = {side: fit(f"{response} ~ {side} + (1 | g)", family, **method) for side in sides}
    model = fit(f"{response} ~ a * x + (1 | g)") if family == "gaussian" else fits["a * x"]

    def ratio(smaller, larger):
        return 2 * (fits[larger].llf - fits[smaller].llf)

    in_order = gl.anova(model, test="Chisq")
    assert_allclose(in_order["AIC"], [fits[side].aic for side in ("1", "a", "a + x", "a * x")])
    assert in_order["Df"].tolist()[1:] == [2, 1, 2]
    expected = [ratio("x", "a + x"), ratio("a", "a + x"), ratio("a + x", "a * x")]
    assert_allclose(gl.anova(model, type=2, test="Chisq")["LR Chisq"], expected, atol=1e-5)
    added = gl.add1(gl.update(model, ". ~ . - a * x"), ["a", "x"], test="Chisq")
    assert_allclose(added["AIC"], [fits[side].aic for side in ("1", "a", "x")])
    assert_allclose(added["LRT"][1:], [ratio("1", "a"), ratio("1", "x")], atol=1e-5)
    assert ("instead of REML" in in_order.heading[-1]) == (family == "gaussian")


def test_f_tests_do_not_depend_on_units_or_on_how_rows_are_repeated():
    expected = gl.anova(fit("y ~ a * x + arm + (1 | g)", data=DATA.loc[DATA.index.repeat(DATA.w)]))
    moved = DATA.assign(x=1.7e9 + 1e4 * DATA.x, y=DATA.y * 1e-4)
    table = gl.anova(fit("y ~ a * x + arm + (1 | g)", data=moved, freq_weights="w"))
    assert_allclose(table[["NumDF", "F value"]], expected[["NumDF", "F value"]], rtol=1e-4)
    assert_allclose(table["DenDF"], expected["DenDF"], rtol=1e-2)


def test_type_3_tests_a_factor_over_all_the_levels_that_are_nested_in_it():
    nested, crossed = (gl.anova(fit(f"y ~ arm {sign} a + (1 | g)"), type=3).loc["arm"] for sign in "/*")
    assert nested["F value"] == pytest.approx(crossed["F value"], rel=1e-5)


def test_f_tests_leave_out_aliased_columns():
    table = gl.anova(fit("y ~ x + twice + a + (1 | g)"))
    assert table.loc["twice", "NumDF"] == 0
    assert_allclose(table.drop("twice"), gl.anova(fit("y ~ x + a + (1 | g)")), rtol=1e-5)


def test_type_3_has_no_test_of_means_that_an_empty_cell_leaves_unknown():
    model = fit("y ~ a * b + (1 | g)", subset="a != 'b' | b != 'v'")
    with pytest.warns(gl.GlmliteWarning, match="no type 3 test"):
        table = gl.anova(model, type=3)
    assert table.loc[["a", "b"], "Pr(>F)"].isna().all()
    assert_allclose(table.loc["a:b"], gl.anova(model, type=2).loc["a:b"])
    assert table.loc["a:b", "NumDF"] == 3


def test_only_type_3_depends_on_where_a_numbers_zero_is_and_says_so():
    plain, scaled = (fit(f"y ~ a * {number} + (1 | g)") for number in ("x", "scale(x)"))
    assert_allclose(gl.anova(plain, type=2), gl.anova(scaled, type=2), rtol=1e-4)
    assert gl.anova(plain, type=3).notes == ("a is tested at zero of x.",)


def test_f_and_wald_tests_agree_wherever_they_are_asked_for():
    small, large = fit("y ~ x + (1 | g)"), fit("y ~ x + arm + (1 | g)")
    for test, column in (("F", "Pr(>F)"), ("Wald", P)):
        expected = gl.anova(large, type=2, test=test).loc["arm", column]
        tables = gl.anova(large, small, test=test), gl.add1(small, "arm", test=test), gl.drop1(large, test=test)
        assert_allclose([table[column].iloc[-1] for table in tables], expected, rtol=1e-6)
    assert gl.wald_test(large, ["armq", "armr"]).pvalue == pytest.approx(expected)
    assert gl.delta_method(large, "2 * x")["std_error"].item() == pytest.approx(2 * large.bse["x"])
    with pytest.raises(gl.GlmliteError, match="same random terms"):
        gl.anova(small, fit("y ~ x + (z | g)"), test="Wald")


@pytest.mark.parametrize(("test", "message"), [("Rao", "Rao's test needs"), ("F", "An F test of a mixed model needs")])
def test_tests_that_do_not_apply_are_refused(test, message):
    model, plain = fit("hit ~ x + (1 | g)", "binomial"), fit("hit ~ x", "binomial")
    for verb, others in ((gl.anova, ()), (gl.anova, (plain,)), (gl.drop1, ()), (gl.add1, ("z",))):
        with pytest.raises(gl.GlmliteError, match=message):
            verb(model, *others, test=test)


@pytest.mark.parametrize(
    ("verb", "scope"),
    [
        (gl.drop1, "(1 | g)"),
        (gl.drop1, "~ x + (1 | g)"),
        (gl.add1, "~ . + z + (1 | h)"),
        (gl.step, "~ . + z - (1 | g)"),
        (gl.step, {"upper": "~ . + (0 + z | g)"}),
    ],
)
def test_a_scope_cannot_move_a_random_term(verb, scope):
    with pytest.raises(gl.FormulaError, match="scope is for fixed effects"):
        verb(fit("y ~ x + (1 | g)"), scope)


def test_a_scope_may_have_the_random_terms_that_stay():
    model = fit("y ~ x + (1 | g)")
    for scope in ("~ . + z", "~ x + z + (1|g)", fit("y ~ x + z + (1 | g)")):
        assert list(gl.add1(model, scope).index) == ["<none>", "z"]
    assert list(gl.drop1(model, "~ .").index) == ["<none>", "x"]


def test_step_searches_by_maximum_likelihood_and_ends_under_the_models_method():
    gaps = DATA.assign(z=DATA.z.mask(DATA.index < 5))
    with pytest.warns(gl.DataWarning, match="155 of the model's 160"):
        chosen = gl.step(fit("y ~ b + w + (1 | g)", data=gaps), "~ . + x + z + a")
    assert (chosen.reml, chosen.nobs) == (True, 155)
    assert chosen.llf == pytest.approx(fit(chosen.formula, data=gaps.dropna()).llf)
    assert "+ x" in chosen.path["Step"].tolist()
    assert chosen.path["AIC"].iloc[-1] == pytest.approx(gl.update(chosen, reml=False).aic)
    assert gl.drop1(chosen)["AIC"].idxmin() == "<none>"


def test_step_drops_the_best_term_each_time():
    model = fit("count ~ a + b + x + z + w + arm + (1 | g)", "poisson", quadrature=3)
    chosen = gl.step(model, k=8)
    for move, aic in chosen.path[["Step", "AIC"]].to_numpy()[1:]:
        criteria = gl.drop1(model, k=8)["AIC"]
        assert (move, aic) == (f"- {criteria.idxmin()}", pytest.approx(criteria.min()))
        model = gl.update(model, f". ~ . {move}")
    assert len(chosen.path) > 2
    assert (chosen.quadrature, gl.drop1(model, k=8)["AIC"].idxmin()) == (3, "<none>")


# Several models.


@pytest.mark.parametrize("case", R["of_models"], ids=lambda case: case["formulas"][0])
def test_comparisons_are_lme4s_but_for_the_boundary(case):
    expected = recorded(case["table"])
    if "|" not in case["formulas"][1]:
        expected.iloc[-1, -1] /= 2
    table = gl.anova(*(laplace(formula, case["family"]) for formula in case["formulas"]))
    assert_as_in_r(table, expected)
    assert_allclose(table[P], expected[P], rtol=1e-3)
    assert ("instead of REML" in table.heading[-1]) == (case["family"] == "gaussian")


@pytest.mark.parametrize(
    ("larger", "df", "words"), [("(1 | h)", 1, "is from"), ("b + (1 | h)", 3, "is from"), ("(z | g)", 3, "upper bound")]
)
def test_a_plain_model_is_tested_at_the_boundary_in_either_order(larger, df, words):
    models = fit("y ~ x"), fit(f"y ~ x + {larger}")
    for table in (gl.anova(*models), gl.anova(*models[::-1])):
        ratio = table["Chisq"].iloc[1]
        expected = (chi2.sf(ratio, df) + (chi2.sf(ratio, df - 1) if df > 1 else 0)) / 2
        assert_allclose(table[P].iloc[1], expected)
        assert words in table.notes[0]


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("exp(y / 3)", "Gamma(log)"),
        ("exp(y / 3)", "inverse.gaussian(log)"),
        ("count", "negative.binomial"),
        ("count", gl.NegativeBinomial(2)),
        ("I(count / 3)", "poisson"),
        ("plogis(y)", "binomial"),
    ],
)
@pytest.mark.filterwarnings("ignore::glmlite.DataWarning")
def test_a_variance_of_zero_gains_nothing_over_the_plain_model(response, family):
    copies = pd.concat([DATA.assign(copy=number) for number in range(3)], ignore_index=True)
    models = [fit(f"{response} ~ x{term}", family, copies, weights="w - 1") for term in ("", " + (1 | copy)")]
    table = gl.anova(*models)
    assert table["logLik"].iloc[0] == pytest.approx(table["logLik"].iloc[1], abs=1e-6)
    assert table.iloc[1][["Df", P]].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("smaller", "larger", "note"),
    [
        ("(1 | g)", "(z | g)", "a variance is tested"),
        ("(1 | g)", "(0 + a | g)", "2 variances are tested"),
        ("(1 | g)", "(1 | g / a)", "a variance is tested"),
        ("(1 | g)", "(1 | g:arm) + (1 | h)", "a variance is tested"),
        ("(1 | I(g + 1))", "(I(z + 1e6) | g)", "a variance is tested"),
        ("(z || g)", "(z | g)", None),
        ("(1 | g / a)", "(a | g)", None),
    ],
)
def test_nested_random_terms_get_lme4s_p_value_and_a_note_at_the_boundary(smaller, larger, note):
    table = gl.anova(fit(f"y ~ x + {smaller}"), fit(f"y ~ x + {larger}"))
    assert_allclose(table[P].iloc[1], chi2.sf(*table.iloc[1][["Chisq", "Df"]]))
    assert [note in line and "conservative" in line for line in table.notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x + (1 | g)", "x + a + (1 | h)"),
        ("x + (1 | g)", "x + a + (1 | g:a)"),
        ("x + (z | g)", "x + a + (z || g)"),
        ("x + (0 + x | g)", "x + (z | g)"),
        ("z + (1 | g)", "x + a + (1 | g)"),
        ("x + (1 | g)", "x + factor(g)"),
        ("z", "x + (1 | g)"),
    ],
)
def test_models_that_are_not_nested_get_no_test(one, other):
    with pytest.warns(gl.GlmliteWarning, match="not nested"):
        assert gl.anova(fit(f"y ~ {one}"), fit(f"y ~ {other}"))[P].isna().all()


def test_nesting_is_found_in_rows_of_another_order():
    renamed = DATA.rename(columns={"g": "school"}).sample(frac=1, random_state=1)
    table = gl.anova(fit("y ~ x + (1 | school)", data=renamed), fit("y ~ x + (z | g)"))
    assert_allclose(table, gl.anova(fit("y ~ x + (1 | g)"), fit("y ~ x + (z | g)")), rtol=1e-5)


def test_fits_are_compared_under_one_method():
    small, large = (fit(f"hit ~ {side} + (1 | g)", "binomial", quadrature=n) for side, n in (("1", 1), ("x", 9)))
    table = gl.anova(small, large)
    assert_allclose(table["logLik"], [gl.update(small, quadrature=9).llf, large.llf])
    assert "Model 1 is refitted by adaptive Gauss-Hermite quadrature, 9 nodes" in table.heading[-1]
    table = gl.anova(large, fit("hit ~ x + (1 | g) + (1 | h)", "binomial"))
    assert table["logLik"].iloc[0] == pytest.approx(gl.update(large, quadrature=1).llf)
    assert "Model 1 is refitted by Laplace's" in table.heading[-1]


@pytest.mark.parametrize("first_id", [0, 10**14])
def test_other_groups_or_slopes_under_the_same_name_are_refused(first_id):
    data = DATA.assign(g=DATA.g + first_id)
    for column in ("g", "z"):
        other = data.assign(**{column: np.roll(data[column], 1)})
        with pytest.raises(gl.GlmliteError, match="different data"):
            gl.anova(fit("y ~ (z | g)", data=other), fit("y ~ x + (z | g)", data=data))


def test_other_rows_and_other_kinds_are_refused():
    model = fit("count ~ x + (1 | g)", "poisson")
    with pytest.raises(gl.GlmliteError, match="different rows"):
        gl.anova(model, fit("count ~ x", "poisson", DATA[1:]))
    for family, options in (("quasipoisson", {}), ("poisson(sqrt)", {}), ("poisson", {"method": "firth"})):
        with pytest.raises(gl.GlmliteError, match="different kinds"):
            gl.anova(fit("count ~ x", family, **options), model)


def test_loaded_models_are_compared_unless_that_needs_the_data(tmp_path):
    models = [fit("y ~ x"), fit("y ~ x + (1 | g)", reml=False), fit("y ~ x + a + (z | g)", reml=False)]
    table = gl.anova(*(loaded(model, tmp_path) for model in models))
    assert_allclose(table, gl.anova(*models))
    assert "holds no rows" in table.notes[-1]
    for other, message in (
        (fit("y ~ (1 | g)"), "refit model 1 with reml=False"),
        (fit("y ~ (1 | h)", reml=False), "whether they are nested"),
        (fit("y ~ z + (1 | g)", reml=False), "whether they are nested"),
        (fit("z ~ (1 | g)", reml=False), "differ in their responses"),
        (fit("y ~ (1 | g)", data=DATA.assign(g=DATA.g // 2), reml=False), "differ in their groups of g"),
    ):
        with pytest.raises(gl.GlmliteError, match=message):
            gl.anova(loaded(other, tmp_path), loaded(models[2], tmp_path))


# Updates.


def test_update_changes_random_terms_and_methods():
    model = fit("count ~ x + (1 | g) + (1 | h)")
    for formula, changes, expected in (
        (". ~ . - (1|h)", {}, fit("count ~ x + (1 | g)")),
        (". ~ . + (0 + z|g)", {"reml": False}, fit("count ~ x + (z || g) + (1 | h)", reml=False)),
        (". ~ . - (1|h)", {"family": "poisson", "quadrature": 7}, fit("count ~ x + (1 | g)", "poisson", quadrature=7)),
        (". ~ .", {"data": DATA[40:]}, fit(model.formula, data=DATA[40:])),
    ):
        assert gl.update(model, formula, **changes).llf == pytest.approx(expected.llf)


def test_without_its_last_random_term_a_model_is_a_glm_on_the_same_rows():
    gaps = DATA.assign(g=DATA.g.mask(DATA.index < 7))
    model = fit("count ~ x + (1 | g)", "negative.binomial", gaps, exposure="w")
    plain = gl.update(model, ". ~ . - (1 | g)")
    assert isinstance(plain, gl.GLMResult)
    assert plain.llf == pytest.approx(fit("count ~ x", "negative.binomial", gaps.dropna(), exposure="w").llf)
    assert gl.anova(plain, model)["Df"].iloc[1] == 1
