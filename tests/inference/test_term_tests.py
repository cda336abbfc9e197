"""anova, drop1, add1, step, update, and tests of hypotheses."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support.after_fit import DATA, TRIAL, assert_close, assert_table, births, each_case, fitted, separated

import glmlite as gl
from glmlite.inference import stepwise

SCOPE = "~ . + g + k + f:x"
TABLES = {
    "anova": gl.anova,
    "anova_rao": lambda model: gl.anova(model, test="Rao"),
    "nested": lambda model: gl.anova(gl.update(model, ". ~ . - x"), model),
    "type2": lambda model: gl.anova(model, type=2),
    "type2_f": lambda model: gl.anova(model, type=2, test="F"),
    "type2_wald": lambda model: gl.anova(model, type=2, test="Wald"),
    "type3": lambda model: gl.anova(model, type=3),
    "drop1": lambda model: gl.drop1(model, test="Chisq"),
    "drop1_f": lambda model: gl.drop1(model, test="F"),
    "drop1_rao": lambda model: gl.drop1(model, test="Rao"),
    "add1": lambda model: gl.add1(model, SCOPE, test="Chisq" if model.family.fixed_dispersion else "F"),
}


@pytest.mark.parametrize(
    ("key", "number", "expected"),
    [pytest.param(key, *case.values, id=f"{key}-{case.id}") for key in TABLES for case in each_case(key).args[1]],
)
def test_table_is_rs(key, number, expected):
    model = fitted(number)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Type 3 tests")
        table = TABLES[key](model)
    if hasattr(model, "theta") and "AIC" in table:
        # R counts theta in AIC(), but not here.
        table["AIC"] -= 2
    if key == "anova" and np.isinf(table["Resid. Dev"].iloc[0]):
        # R has NaN for a null model without valid means, and for its test.
        table.iloc[0, 3] = table.iloc[1, [1, 4, 5]] = np.nan
    assert_table(table, expected, 1e-4)


@each_case("step")
def test_step_takes_rs_path(number, expected):
    assert gl.step(fitted(number), SCOPE).path["Step"].tolist() == expected


@each_case("wald_test")
def test_wald_test_is_cars(number, expected):
    assert_close(gl.wald_test(fitted(number), ["fmid = fhi", "x = 0.1"]).statistic, expected)


@each_case("delta_method")
def test_delta_method_is_cars(number, expected):
    assert_close(gl.delta_method(fitted(number), "exp(fhi) * x")[["estimate", "std_error"]], expected)


def test_rao_without_an_intercept_is_the_score_test():
    model = gl.fit("yes ~ 0 + x + z", DATA, "binomial")
    mu, X = gl.update(model, ". ~ . - z").fittedvalues.to_numpy(), DATA[["x", "z"]].to_numpy()
    score = X.T @ (DATA["yes"] - mu)
    expected = score @ np.linalg.solve((X.T * mu * (1 - mu)) @ X, score)
    assert_close(gl.drop1(model, test="Rao").loc["z", "Rao score"], expected)


@pytest.mark.parametrize("test", ["F", "Rao"])
def test_a_sub_model_without_valid_means_has_infinite_deviance(test):
    table = gl.anova(gl.fit("amount ~ 0 + f + x", DATA, "Gamma"), test=test)
    assert table["Resid. Dev"].iloc[0] == np.inf
    assert_close(table.loc["x"], gl.anova(gl.fit("amount ~ f + x", DATA, "Gamma"), test=test).loc["x"], 1e-4)


def test_likelihood_ratio_under_separation():
    model = separated()
    assert_close(gl.drop1(model, test="Chisq").loc["arm", "LRT"], model.null_deviance)
    with pytest.raises(gl.GlmliteError, match="infinite"):
        gl.wald_test(model, "armc")
    assert gl.delta_method(model, ["armc", "armb"])["estimate"].isna().tolist() == [True, False]


def test_firth_tests_agree_with_each_other_and_with_the_interval():
    model = gl.fit("cbind(cured, ill) ~ I(arm == 'c')", TRIAL, "binomial", method="firth")
    table = gl.drop1(model, test="Chisq")
    p_value = table["Pr(>Chi)"].iloc[1]
    assert "penalty" in repr(table)
    assert_close(gl.anova(gl.update(model, ". ~ 1"), model)["Pr(>Chi)"].iloc[1], p_value)
    assert model.conf_int(level=1 - p_value).iloc[1, 1] == pytest.approx(0, abs=1e-4)


def test_nested_negative_binomials_each_have_their_theta():
    larger = gl.fit("Days ~ Eth + Age", gl.datasets.quine(), "negative.binomial")
    smaller = gl.update(larger, ". ~ Eth")
    assert smaller.theta != larger.theta
    assert_close(gl.anova(smaller, larger)["Deviance"].iloc[1], 2 * (larger.llf - smaller.llf))


@pytest.mark.parametrize(("smaller", "larger"), [("x", "ns(x, 3)"), ("I(f == 'hi')", "f"), ("1", "0 + f")])
def test_nesting_is_not_judged_by_labels(smaller, larger):
    table = gl.anova(*(gl.fit(f"amount ~ {right}", DATA) for right in (smaller, larger)))
    assert 0 < table["Pr(>F)"].iloc[1] < 1


@pytest.mark.parametrize(("smaller", "larger"), [("x", "f + z"), ("log(z)", "poly(z, 2)"), ("1", "0 + x + z")])
def test_models_that_are_not_nested_have_no_test(smaller, larger):
    with pytest.warns(gl.GlmliteWarning, match="not nested"):
        table = gl.anova(*(gl.fit(f"amount ~ {right}", DATA) for right in (smaller, larger)))
    assert table["Pr(>F)"].isna().all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("count ~ x + m", {}, "different rows"),
        ("wins ~ x + z", {}, "responses"),
        ("count ~ x + z", {"weights": "w"}, "weights"),
        ("count ~ x + z", {"link": "sqrt"}, "different kinds"),
    ],
)
def test_models_that_cannot_be_compared(formula, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.anova(gl.fit("count ~ x", DATA, "poisson"), gl.fit(formula, DATA, "poisson", **options))


def test_type_3_warns_of_treatment_contrasts():
    with pytest.warns(gl.GlmliteWarning, match="contr.sum"):
        gl.anova(gl.fit("amount ~ f * x", DATA), type=3)
    assert len(gl.anova(gl.fit("amount ~ f * x", DATA, contrasts={"f": "contr.sum"}), type=3)) == 3


def test_update_keeps_the_rows_and_the_data():
    data = DATA.copy()
    model = gl.fit("count ~ x + m", data, "poisson", weights="w")
    data["z"] = 0.0
    expected = gl.fit("count ~ x + z", DATA.dropna(subset="m"), "poisson", weights="w")
    pd.testing.assert_series_equal(gl.update(model, ". ~ . - m + z").params, expected.params)


def test_update_says_when_there_is_nothing_to_remove():
    with pytest.warns(gl.DataWarning, match="removes 'race'"):
        gl.update(births(), ". ~ . - race + ht")


def test_step_stays_on_one_set_of_rows():
    with pytest.warns(gl.DataWarning, match="118 of the model's 120"):
        chosen = gl.step(gl.fit("yes ~ z", DATA, "binomial"), "~ . + m + x")
    assert chosen.nobs == 118
    assert chosen.path["AIC"].is_monotonic_decreasing
    assert "Selected on the 118" in str(chosen.summary())


def test_step_keeps_the_lower_scope():
    chosen = gl.step(births(), {"lower": "~ age"}, k=30)
    assert list(chosen.params.index) == ["(Intercept)", "age"]


@pytest.mark.parametrize("seed", range(6))
def test_the_refits_that_step_skips_change_nothing(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 6)) + 2 * rng.normal(size=(80, 1))
    data = pd.DataFrame(X, columns=list("abcdef")).assign(y=rng.poisson(np.exp(1 + X @ rng.normal(0, 0.08, 6))))
    model = gl.fit("y ~ a * b + c + d + e + f", data, ["poisson", "gaussian"][seed % 2])
    path = gl.step(model, "~ . + c:d", k=4).path
    monkeypatch.setattr(stepwise, "_must_stay", lambda *_: False)
    pd.testing.assert_frame_equal(path, gl.step(model, "~ . + c:d", k=4).path)


def test_ld50():
    # MASS::dose.p, for females.
    model = gl.fit("cbind(dead, 20 - dead) ~ 0 + sex + ldose", gl.datasets.budworm(), "binomial")
    assert_close(gl.delta_method(model, "-sexF / ldose").iloc[0, :2], [3.263587, 0.2297539])


def test_a_summary_of_coefficients_has_its_gradient():
    table = gl.delta_method(births(), ["smoke / max(age, lwt)", "smoke / lwt"])
    assert_close(table.iloc[0], table.iloc[1])


def test_wald_test_of_a_term():
    expected = gl.drop1(births(), test="Wald").loc["factor(race)", "Pr(>Chisq)"]
    assert_close(gl.wald_test(births(), "factor(race)").pvalue, expected)
    assert gl.wald_test(births(), ["age = lwt", "lwt = smoke", "age = smoke"]).df == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: gl.anova([model, model]), "fitted model"),
        (lambda model: gl.anova(model, test="t"), "Rao"),
        (lambda model: gl.anova(model, model, type=2), "one model"),
        (lambda model: gl.drop1(model, "race"), r"factor\(race\)"),
        (lambda model: gl.add1(model, "age"), "no term"),
        (lambda model: gl.add1(model, "height"), "no column"),
        (lambda model: gl.step(model, k="bic"), r"log\(n\)"),
        (lambda model: gl.step(model, direction="forward"), "scope"),
        (lambda model: gl.step(model, {"lower": "~ ht"}), "lacks"),
        (lambda model: gl.step(gl.update(model, family="quasibinomial")), "finite AIC"),
        (lambda model: gl.update(model, nests={}), "update has no argument"),
        (lambda model: gl.wald_test(model, "agee = 0"), "mean 'age'"),
        (lambda model: gl.wald_test(model, ["age = 0", "age = 1"]), "contradict"),
        (lambda model: gl.wald_test(model, "age = lwt = 0"), "more than one"),
        (lambda model: gl.delta_method(model, "1 + 1"), "does not depend"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call(births())


@pytest.mark.parametrize("change", [". ~ .^2", ". ~ . * Age"])
def test_crossing_a_models_terms_keeps_its_offset(change):
    data = gl.datasets.insurance()
    start = "District + Age" if "^" in change else "District"
    model = gl.fit(f"Claims ~ {start} + offset(log(Holders))", data, "poisson")
    crossed = gl.fit("Claims ~ District * Age + offset(log(Holders))", data, "poisson")
    assert gl.update(model, change).deviance == pytest.approx(crossed.deviance)


def test_a_model_or_its_formula_is_a_scope():
    data = gl.datasets.birthwt()[["low", "age", "lwt", "smoke", "ht"]]
    null, full = gl.fit("low ~ 1", data, "binomial"), gl.fit("low ~ .", data, "binomial")
    assert full.formula == "low ~ age + lwt + smoke + ht"
    expected = gl.step(null, "~ age + lwt + smoke + ht", direction="forward")
    assert len(expected.path) > 2
    for scope in (full, full.formula, {"lower": null, "upper": full}):
        assert gl.step(null, scope, direction="forward").path.equals(expected.path)
    with pytest.warns(gl.GlmliteWarning, match="no term that the model lacks"):
        gl.step(null, "low ~ .", direction="forward")


def test_an_f_test_of_type_2_needs_a_glm():
    with pytest.raises(gl.GlmliteError, match="An F test of type 2 needs a model from"):
        gl.anova(gl.fit_multinomial("f ~ x", DATA), type=2, test="F")


@pytest.mark.parametrize("function", [gl.delta_method, gl.wald_test])
def test_an_error_in_an_expression_shows_its_place(function):
    with pytest.raises(gl.FormulaError, match=r"\n  1 \+ nosuch\(age\)\n      \^$"):
        function(births(), "1 + nosuch(age)")
