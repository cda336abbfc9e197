"""Profile intervals are R's, and invert the likelihood-ratio test where R has none."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support.after_fit import DATA, TRIAL, assert_close, assert_table, births, each_case, fitted, separated

import glmlite as gl

CUT = stats.chi2.ppf(0.95, 1)


@each_case("conf_int")
def test_profile_is_rs(number, expected):
    model = fitted(number)
    table = model.conf_int()
    assert table[model.params.isna()].isna().all(axis=None)
    assert_table(table.dropna(), expected, 2e-4)


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit", "cloglog"])
@pytest.mark.parametrize("level", [0.5, 0.999])
def test_deviance_at_a_bound_rises_by_the_quantile(link, level):
    model = gl.fit("yes ~ f + x", DATA, "binomial", link=link)
    for bound in model.conf_int("x", level=level).iloc[0]:
        held = gl.fit("yes ~ f", DATA, "binomial", link=link, offset=bound * DATA["x"])
        assert_close(held.deviance - model.deviance, stats.chi2.ppf(level, 1), 1e-4)


def test_separation_gives_one_bound():
    lower, upper = separated().conf_int().loc["armc"]

    def deviance(intercept):
        return -2 * stats.binom.logpmf([4, 0], 10, special.expit([intercept, intercept + upper])).sum()

    assert lower == -np.inf
    assert_close(optimize.minimize_scalar(deviance).fun + 2 * stats.binom.logpmf(4, 10, 0.4), CUT, 1e-4)


def test_firth_profiles_the_penalised_likelihood():
    model = gl.fit("cbind(cured, ill) ~ arm", TRIAL, "binomial", method="firth")

    def deviance(intercept, effect):
        # In a saturated model the penalty adds a half to each cell.
        eta = np.array([intercept, intercept + effect])
        return -2 * (special.log_expit(eta) @ [4.5, 0.5] + special.log_expit(-eta) @ [6.5, 10.5])

    least = deviance(*model.params[["(Intercept)", "armc"]])
    for bound in model.conf_int().loc["armc"]:
        assert_close(optimize.minimize_scalar(deviance, args=(bound,)).fun - least, CUT, 1e-4)


def test_a_bound_stays_where_the_means_are_valid():
    with pytest.warns(gl.ConvergenceWarning):
        model = gl.fit("cbind(k, n - k) ~ 1 + x", {"k": [10, 5], "n": [10, 10], "x": [0, 1]}, "binomial", link="log")
    assert_close(model.conf_int("(Intercept)"), [[-CUT / 20, 0]], 1e-3)


def test_a_matrix_gives_the_formulas_intervals():
    data = gl.datasets.birthwt()
    model = gl.fit_matrix(gl.model_matrix("~ age + lwt + factor(race) + smoke", data), data["low"], "binomial")
    pd.testing.assert_frame_equal(model.conf_int(), births().conf_int())


def test_wald_intervals():
    model = births()
    assert_close(model.conf_int(method="wald")["97.5 %"], model.params + stats.norm.ppf(0.975) * model.bse)


def test_a_term_names_its_coefficients():
    assert list(births().conf_int(["factor(race)", "age"]).index) == ["factor(race)2", "factor(race)3", "age"]


@pytest.mark.parametrize(
    ("level", "labels"), [(0.9, ["5 %", "95 %"]), (2 / 3, ["16.7 %", "83.3 %"]), (0.9999, ["0.005 %", "99.995 %"])]
)
def test_labels(level, labels):
    assert list(births().conf_int(level=level, method="wald").columns) == labels


@pytest.mark.parametrize(
    ("options", "message"), [({"level": 95}, "0.95"), ({"parm": "agee"}, "mean 'age'"), ({"method": "bca"}, "profile")]
)
def test_bad_input(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        births().conf_int(**options)


def test_a_fit_that_did_not_converge_is_not_profiled():
    with pytest.warns(gl.ConvergenceWarning):
        model = gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial", control=gl.Control(maxit=1))
    with pytest.raises(gl.GlmliteError, match="did not converge"):
        model.conf_int()
