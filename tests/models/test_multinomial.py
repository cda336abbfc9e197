"""The multinomial logit against nnet::multinom, and against models that must equal it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special
from support.outcomes import (
    DATA,
    assert_as_in_r,
    assert_close,
    assert_inference_agrees_with_refits,
    assert_same_fit,
    each_case,
)

import glmlite as gl


def fit(formula, data=DATA, **options):
    return gl.fit_multinomial(formula, data, **options)


@each_case("multinomial")
def test_as_in_r(case):
    assert_as_in_r(fit, case)


@pytest.mark.parametrize("start", ["party ~ f", "cbind(A, B, C) ~ 0 + f"])
def test_inference(start):
    full = fit(f"{start} + x")
    assert_inference_agrees_with_refits(full, fit(start))


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "site"}])
def test_two_outcomes_are_logistic_regression(options):
    found, binary = fit("b ~ x + f", **options), gl.fit("b ~ x + f", DATA, "binomial", **options)
    assert_close(np.c_[found.params, found.bse], np.c_[binary.params, binary.bse], 1e-4)
    assert_close(found.conf_int(), binary.conf_int(), 1e-4)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "site"}])
def test_frequency_weights_repeat_rows(options):
    repeated = DATA.loc[DATA.index.repeat(DATA["times"])].sample(frac=1, random_state=0)
    assert_same_fit(fit("party ~ x + m", freq_weights="times", **options), fit("party ~ x + m", repeated, **options))


def test_counts_are_repeated_labels():
    long = DATA.melt(["x"], ["A", "B", "C"])
    assert_same_fit(fit("cbind(A, B, C) ~ x"), fit("variable ~ x", long, freq_weights="value"))


def test_reference_changes_only_the_coefficients():
    first = fit("party ~ x")
    other = gl.update(first, reference="red")
    assert_close(other.params["blue:x"], -first.params["red:x"])
    assert_close(other.predict(), first.predict())
    assert_close(other.predict(type="link")["blue"], np.log(first.predict().eval("blue / red")))


def test_polars_and_missing_inputs():
    model = fit("party ~ x + m", pl.from_pandas(DATA))
    assert_same_fit(model, fit("party ~ x + m"))
    assert model.predict(DATA).isna().all(axis=1).equals(DATA["m"].isna())


def test_aliased_column():
    model = fit("party ~ x + z", DATA.assign(z=2 * DATA["x"] + 1))
    assert_close(model.params.dropna(), fit("party ~ x").params)
    assert model.predict({"x": [1, 1], "z": [3, 0]})["red"].isna().tolist() == [False, True]


@pytest.mark.parametrize("right", ["x", "x * f", "0 + f + x"])
def test_timestamps(right):
    plain, stamped = fit(f"party ~ {right}"), fit(f"party ~ {right}", DATA.assign(x=1.7e9 + 100 * DATA["x"]))
    assert_close(stamped.predict(), plain.predict())
    assert_close(100 * stamped.conf_int("red:x"), plain.conf_int("red:x"), 1e-4)
    assert_close(gl.anova(stamped, test="Rao")["Rao"], gl.anova(plain, test="Rao")["Rao"], 1e-4)


def test_many_levels_equal_their_dummies():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.integers(0, 3, 30_000), "g": rng.integers(0, 40, 30_000)})
    dummies = pd.get_dummies(data, columns=["g"], drop_first=True, dtype=float)
    assert_same_fit(fit("y ~ factor(g)", data, cov_type="HC0"), fit("y ~ .", dummies, cov_type="HC0"))


def test_empty_cell():
    table = {"g": ["a", "b"], "A": [5, 4], "B": [3, 6], "C": [2, 0]}
    with pytest.warns(gl.SeparationWarning, match="C:gb"):
        model = fit("cbind(A, B, C) ~ g", table)
    assert_close(model.params, [np.log(3 / 5), np.log(6 / 4 * 5 / 3), np.log(2 / 5), -np.inf])
    assert_close(model.predict(), [[0.5, 0.3, 0.2], [0.4, 0.6, 0]])
    assert list(model.separation.rows) == [1]
    lower, upper = model.conf_int("C:gb").iloc[0]
    assert lower == -np.inf
    assert 0 < upper < 2


def test_bound_of_an_infinite_intercept():
    data = {
        "x": [0.0, -1.0, 2.0, -1.0, -0.0, 1.0, -1.0, 0.0, -1.0, 1.0, 0.0, -1.0, -1.0, 1.0, 0.0],
        "g": list("abbbcbcccbaabca"),
        "y": list("032312111203322"),
    }
    with pytest.warns(gl.SeparationWarning):
        model = fit("y ~ x + g", data)
    lower, upper = model.conf_int("1:(Intercept)").iloc[0]
    X, y = gl.model_matrix("~ x + g", data).to_numpy(), np.array(data["y"], dtype=int)

    def deviance(others):
        logs = special.log_softmax(X @ np.r_[np.zeros(4), upper, others].reshape(4, 4).T, axis=1)
        return -2 * logs[np.arange(len(y)), y].sum()

    assert lower == -np.inf
    assert_close(optimize.minimize(deviance, np.zeros(11)).fun - model.deviance, 3.84146, 1e-3)


def test_coefficient_that_separation_leaves_free_has_no_bound():
    data = {"x": [-2, -1, 1, 2, -2, 2], "z": [0.3, -0.2, 0.1, -0.4, -0.1, 0.2], "y": list("aabbab")}
    with pytest.warns(gl.SeparationWarning):
        model = fit("y ~ x + z", data)
    assert model.deviance == 0
    assert model.conf_int("b:z").iloc[0].tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("party ~ x", {"reference": "pink"}, "'pink' is not an outcome"),
        ("party ~ x", {"subset": "party == 'red'"}, "'red' in every row"),
        ("party ~ x", {"cov_type": "HC3"}, "needs leverages"),
        ("party ~ x + offset(e)", {}, "has none"),
        ("cbind(A, -B) ~ x", {}, "negative counts"),
        ("cbind(A, A) ~ x", {}, "different names"),
        ("x ~ f", {}, "looks like a measurement"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(formula, **options)


def test_limit_on_outcomes():
    with pytest.raises(gl.GlmliteError, match="limit is 500"):
        fit("y ~ 1", {"y": np.arange(501)})
