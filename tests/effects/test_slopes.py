"""Slopes through every kernel and every kind of model."""

import math
import re
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.after_fit import DATA, assert_close

import glmlite as gl
from glmlite.formula.functions.arithmetic import is_ufunc

ESTIMATES = ["estimate", "std_error"]
RANDOM = np.random.default_rng(5)
ROWS = pd.DataFrame({"x": RANDOM.uniform(0.1, 0.9, 40), "z": RANDOM.uniform(0.1, 0.9, 40), "y": RANDOM.normal(size=40)})


def root(values):
    return np.sqrt(values)


def differences(model, data, name="x", step=1e-6):
    """Each row's slope, from its predictions."""
    up, down = (model.predict(data.assign(**{name: data[name] + each})) for each in (step, -step))
    return (up - down) / (2 * step)


def slopes_by_row(model, name="x"):
    return gl.avg_slopes(model, name, by="row")["estimate"].to_numpy()


def takes_numbers(name):
    return is_ufunc(name) and any(each.startswith("d" * vars(np)[name].nin + "->") for each in vars(np)[name].types)


@pytest.mark.filterwarnings("ignore:.*in steps")
@pytest.mark.parametrize("name", sorted(filter(takes_numbers, vars(np))))
def test_every_numpy_function(name):
    first = "1 + x" if "cosh" in name else "x^2"
    arguments = first if vars(np)[name].nin == 1 else "3 * x - 0.2, z + x / 7"
    model = gl.fit(f"y ~ I(z + np.{name}({arguments}))", data := ROWS.assign(row=ROWS.index))
    assert_allclose(slopes_by_row(model), differences(model, data), 1e-5, 1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        "I(-x^2 / (z + x) - 2^x + x^z)", "log(x, 3) + log(5, x + 1)", "I(x %% 0.3 + 2 %% x + x * (x %/% 0.3))",
        "poly(x, 4)", "poly(log(x), 3, raw = TRUE)", "poly(x, z, x * z, degree = 2)", "poly(x, z, degree = 3, raw = T)",
        "bs(x, 5)", "bs(x, knots = 0.5, degree = 2, Boundary.knots = c(0.3, 0.7))", "ns(scale(x), 3)",
        "0 + ns(x, knots = 0.5, intercept = TRUE, Boundary.knots = c(0.3, 0.7))", "cbind(x, z, exp(x))",
        "cbind(poly(x, 2), z)", "exp(poly(x, 2)) + I(poly(z, 2) * x)", "scale(x) * z * log(x)", "poly(x, 2):ns(x, 2)",
        "ifelse(x > z, x^2, z * x)", "ifelse(z > 0.5, poly(x, 1), 1)", "pmin(x, z, 0.7) + pmax(x, z, na.rm = TRUE)",
        "as.numeric(x) + abs(x - z)", "z + offset(x^2) + offset(log(x))", "x:I(z > 0.5)",
    ],
)  # fmt: skip
def test_every_kernel(terms):
    model = gl.fit(f"y ~ {terms}", data := ROWS.assign(row=ROWS.index))
    assert_allclose(slopes_by_row(model), differences(model, data), 1e-5, 1e-7)


def test_a_linear_spline_at_its_knot():
    model = gl.fit("amount ~ bs(site, knots = 10, degree = 1)", DATA)
    assert_close(gl.avg_slopes(model)["estimate"], [differences(model, DATA, "site").mean()], 1e-6)


def test_a_row_without_the_number_has_no_slope():
    data = ROWS.assign(x=ROWS["x"].where(ROWS["x"] > 0.3))
    model = gl.fit("y ~ ifelse(is.na(x), 0, x) + pmax(x, 0, na.rm = TRUE):z", data)
    assert_close(gl.avg_slopes(model, "x")["estimate"], [differences(model, data).mean()], 1e-6)


def test_days_beside_seconds():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA["site"], "D")
    data = DATA.assign(day=days, moment=days + pd.to_timedelta(DATA["z"] * 999, "s"))
    model = gl.fit("amount ~ I(moment - day)", data)
    assert_close(gl.avg_slopes(model, ["moment", "day"])["estimate"] / model.params.iloc[1], [1, -86400], 1e-12)


TRIPS = gl.datasets.travel_mode().rename(columns={"gcost": "x"})
CHOICE = partial(gl.fit_choice, chooser="individual", alternative="mode")
NESTS = {"fly": ["air"], "ground": ["train", "bus", "car"]}
MANY = pd.concat([DATA.assign(x=DATA["x"] + copy / 50) for copy in range(30)], ignore_index=True)
FITS = {
    "probit": (DATA, "yes ~ poly(x, 2) * b + f", partial(gl.fit, family="binomial", link="probit")),
    "rate": (DATA, "count ~ ns(x, 2) + offset(sin(x))", partial(gl.fit, family="poisson", freq_weights="site")),
    "inverse": (DATA, "amount ~ x * z", partial(gl.fit, family="Gamma")),
    "coded": (MANY, "count ~ factor(site) * (x + x:exp(x) + z) + f", gl.fit),
    "multinomial": (DATA, "o ~ poly(x, 2) + b:x", partial(gl.fit_multinomial, reference="m")),
    "ordinal": (DATA, "o ~ x * f + offset(sin(x))", partial(gl.fit_ordinal, link="cloglog", freq_weights="site")),
    "choice": (TRIPS, "choice ~ log(x) + offset(-x / 99) | income | wait:x", CHOICE),
    "nested": (TRIPS, "choice ~ wait + sqrt(x) + offset(-x / 99)", partial(CHOICE, nests=NESTS)),
    "chooser": (TRIPS.assign(x=TRIPS["income"]), "choice ~ wait + wait:x | log(x)", partial(CHOICE, nests=NESTS)),
}


@pytest.mark.filterwarnings("ignore:.*nest's parameter")
@pytest.mark.parametrize("kind", FITS)
def test_a_slope_and_its_error_are_the_limit_of_a_comparison(kind):
    """Adding 1 to `fine` moves x by very little."""
    data, formula, fit = FITS[kind]
    step = 1e-7 * data["x"].std()
    fine = fit(re.sub(r"\bx\b", f"I(fine * {step:.17g})", formula), data.assign(fine=data["x"] / step))
    expected = gl.avg_comparisons(fine, "fine")[ESTIMATES] / step
    assert_allclose(gl.avg_slopes(fit(formula, data), "x")[ESTIMATES], expected, 2e-5, 1e-8)


def test_an_elasticity_is_the_slope_in_the_logarithm_over_the_mean():
    plain = gl.fit("count ~ poly(z, 2) * b", DATA, "poisson")
    fine = gl.fit("count ~ poly(exp(u / 1e7), 2) * b", DATA.assign(u=np.log(DATA["z"]) * 1e7), "poisson")
    expected = 1e7 * gl.avg_comparisons(fine, "u", comparison="lnratio")[ESTIMATES]
    assert_allclose(gl.elasticities(plain, "z")[ESTIMATES], expected, 1e-5)


def test_partitions_give_the_same_slopes():
    formula, data = "count ~ ns(z, 2) * b + root(z) + offset(log(z))", DATA[["count", "z", "b", "f"]]
    whole, parts = (gl.fit(formula, each, "poisson") for each in (data, dd.from_pandas(data, 3)))
    assert_close(gl.avg_slopes(parts, "z", by="f"), gl.avg_slopes(whole, "z", by="f"), 1e-6)
    assert_close(gl.elasticities(parts, "z"), gl.elasticities(whole, "z"), 1e-6)


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_ordinal, gl.fit_multinomial])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_slope_is_missing_only_if_it_is_not_estimable(fit, unit):
    data = DATA.assign(x=DATA["x"] * unit, twice=2 * DATA["x"], z=np.logspace(0, 12, len(DATA)) * unit)
    model = fit("k ~ x + twice + log(z) + log(z^2)", data)
    assert gl.avg_slopes(model, "x")[ESTIMATES].isna().all(axis=None)
    assert_allclose(
        gl.avg_slopes(model, "z")[ESTIMATES], gl.avg_slopes(fit("k ~ x + log(z)", data), "z")[ESTIMATES], 1e-5
    )


SKEWED = np.logspace(-9, 9, 37)


@pytest.mark.parametrize(
    ("function", "term", "x"),
    [
        (np.log, "log(x)", SKEWED),
        (np.vectorize(math.log), "log(x)", SKEWED),
        (np.log1p, "log1p(x)", np.r_[0, SKEWED]),
        (lambda x: x**3, "I(x^3)", SKEWED),
        (lambda x: x**1.5, "I(x^1.5)", np.arange(9.0)),
        (lambda x: np.exp(-x), "exp(-x)", np.logspace(-12, 1, 20)),
        (lambda x: np.exp(-x * x), "exp(-x * x)", np.r_[-1e7, -2, 0, 0.5, 1, 1e7]),
        (lambda x: np.log(x - 999), "log(x - 999)", 999 + np.logspace(-6, 6, 20)),
        (lambda x: np.sin(x), "sin(x)", 5e9 + np.arange(20.0) ** 4),
        (lambda x: np.maximum(x - 10, 0), "pmax(x - 10, 0)", np.r_[1, 9.999, 10, 10.001, 50, 1e7]),
        (lambda x: x * (x // 5), "I(x * floor(x / 5))", np.arange(1.0, 21)),
        (lambda x: x * x + np.sign(x - 3), "I(x^2 + sign(x - 3))", np.r_[0, 1, 2, 3 + 1e-6, 4, 5]),
        (lambda x: np.column_stack([x * x, np.abs(x)]), "cbind(x^2, abs(x))", np.arange(-4.0, 6)),
    ],
)
def test_a_callers_function_has_the_slope_of_the_kernel(function, term, x):
    data = pd.DataFrame({"x": x, "y": np.sqrt(np.arange(len(x))), "row": np.arange(len(x))})
    own, exact = gl.fit("y ~ function(x)", data), gl.fit(f"y ~ {term}", data)
    found, expected = slopes_by_row(own), slopes_by_row(exact)
    assert_allclose(found[expected != 0], expected[expected != 0], 1e-5)
    assert_allclose(found[expected == 0], 0, atol=1e-9 * np.abs(expected).max())


def test_a_callers_function_among_kernels():
    def mixed(first, second, power=1):
        return first[:, 0] * first[:, 1] / second**power

    model = gl.fit("y ~ exp(mixed(poly(x, 2), z + x, power = 2))", data := ROWS.assign(row=ROWS.index))
    assert_allclose(slopes_by_row(model), differences(model, data), 1e-5)


def test_a_small_groups_slope():
    data = pd.DataFrame({"x": [1e-3, 1.5e-3, 2e-3, 20, 60, 100], "g": list("aaabbb"), "y": [1, 2, 1, 9, 210, 1010]})
    model = gl.fit("y ~ I(x^3)", data)
    factors = 3 * (data["x"] ** 2).groupby(data["g"]).mean()
    expected = np.outer(factors, [model.params.iloc[1], model.bse.iloc[1]])
    assert_allclose(gl.avg_slopes(model, by="g")[ESTIMATES], expected, 1e-12)


def bands(values):
    return values // 5


def band_names(values):
    return np.where(values >= 10, "late", "early")


@pytest.mark.parametrize(
    "term",
    [
        "cut(site, 3)", "floor(site / 5)", "ceiling(site / 5)", "round(site, -1)", "I(site %/% 5)", "sign(site - 10)",
        "as.integer(site / 5)", "as.numeric(site >= 10)", "ifelse(site > 10, 1, 0)", "poly(floor(site / 5), 2)",
        "bands(site)", "band_names(site)",
    ],
)  # fmt: skip
def test_steps_have_no_slope(term):
    """Some rows sit exactly on a step."""
    model = gl.fit(f"amount ~ site + {term}", DATA)
    with pytest.warns(gl.GlmliteWarning, match="in steps"):
        assert_close(gl.avg_slopes(model)[ESTIMATES], [[model.params["site"], model.bse["site"]]], 1e-6)
    with pytest.warns(gl.GlmliteWarning, match="in steps"):
        elasticity = (model.params["site"] * DATA["site"]).mean() / model.fittedvalues.mean()
        assert_close(gl.elasticities(model, "site")["estimate"], [elasticity], 1e-6)


@pytest.mark.parametrize(
    ("term", "slopes"),
    [
        ("I(site %% 5)", np.ones(len(DATA))),
        ("I(site * floor(site / 5))", DATA["site"] // 5),
        ("pmax(site - 10, 0)", np.heaviside(DATA["site"] - 10, 0.5)),
        ("ifelse(site > 10, site - 10, 0)", np.heaviside(DATA["site"] - 10, 0.5)),
        ("I((site - 10) * (site >= 10))", np.heaviside(DATA["site"] - 10, 0.5)),
        ("ifelse(site > 10, site, 0)", DATA["site"] > 10),
        ("ifelse(site > 1, log(site - 1), 0)", 1 / (DATA["site"] - 1).replace(0, np.inf)),
        ("abs(site - 10)", np.sign(DATA["site"] - 10)),
        ("abs(pmax(site - 10, 0))", np.heaviside(DATA["site"] - 10, 0.5)),
        ("pmin(site, 10, 10)", np.heaviside(10 - DATA["site"], 0.5)),
        ("ifelse(site == 10, 0, site)", DATA["site"] != 10),
        ("ifelse(site > 5 & site <= 10, site - 5, 0)", np.heaviside(DATA["site"] - 5, 0.5) * (DATA["site"] <= 10)),
        ("I((site - 10)^2)", 2 * (DATA["site"] - 10)),
    ],
)
def test_the_slope_beside_a_jump_and_at_a_kink(term, slopes):
    model = gl.fit(f"amount ~ {term}", DATA)
    assert_close(gl.avg_slopes(model)["estimate"], [model.params.iloc[1] * slopes.mean()], 1e-6)


@pytest.mark.parametrize("orders", [3, 10, 15])
@pytest.mark.parametrize(
    ("term", "least", "derivative"),
    [
        ("log(x)", 1, lambda x: 1 / x),
        ("log(x + 1)", 0, lambda x: 1 / (x + 1)),
        ("sqrt(x)", 1, lambda x: 0.5 / np.sqrt(x)),
        ("I(1 / (x + 1))", 0, lambda x: -1 / (x + 1) ** 2),
        ("log(x - 999)", 1000, lambda x: 1 / (x - 999)),
    ],
)
def test_the_slope_of_a_curve_over_many_orders_of_magnitude(term, least, derivative, orders):
    x = np.logspace(0, orders, len(DATA)) - 1 + least
    model = gl.fit(f"yes ~ {term}", DATA.assign(x=x), "binomial")
    slopes = model.params.iloc[1] * derivative(x) * model.fittedvalues * (1 - model.fittedvalues)
    assert gl.avg_slopes(model)["estimate"].item() == pytest.approx(slopes.mean(), rel=1e-5, abs=0)


def test_each_group_has_a_slope_on_its_own_scale():
    x = np.logspace(0, 8, len(DATA))
    data = DATA.assign(x=x, size=pd.qcut(x, 4, labels=list("abcd")))
    model = gl.fit("amount ~ I(1 / x) + log(x)", data)
    slopes = pd.Series(-model.params.iloc[1] / x**2 + model.params.iloc[2] / x).groupby(data["size"], observed=True)
    np.testing.assert_allclose(gl.avg_slopes(model, by="size")["estimate"], slopes.mean(), 1e-5)


def rising(term, x):
    return gl.fit(f"y ~ {term}", {"x": x, "y": np.sqrt(np.arange(len(x)))})


@pytest.mark.parametrize("richest", 1.1 * 2.0 ** np.arange(18, 30))
@pytest.mark.parametrize(("term", "power", "sign"), [("log(x + 1)", -1, 1), ("I(1 / (x + 1))", -2, -1)])
def test_the_slope_with_zeros_far_below_the_other_rows(term, power, sign, richest):
    x = np.array([0, 0, 2e4, 5e4, 9e4, richest])
    model = rising(term, x)
    assert_close(gl.avg_slopes(model)["estimate"], [sign * model.params.iloc[1] * np.mean((x + 1) ** power)], 1e-5)


@pytest.mark.parametrize(
    ("term", "highest"),
    [("round(x, 2)", 20000.13), ("floor(x)", 3e6), ("floor(log10(x))", 5e6), ("sign(x - 1.23)", 5e6)],
)
def test_steps_over_a_wide_range_have_no_slope(term, highest):
    model = rising(term, [1.23, 20.11, 300.56, 4000.87, 7000.42, 9000.78, highest])
    with pytest.warns(gl.GlmliteWarning, match="in steps"):
        assert gl.avg_slopes(model)["estimate"].item() == 0


@pytest.mark.parametrize("term", ["sqrt(x)", "sqrt(pmax(x - 3, 0))", "I(x^0.9)", "root(x)"])
def test_an_infinite_slope_is_refused(term):
    with pytest.raises(gl.DataError, match="no finite slope in 1 row"):
        gl.avg_slopes(rising(term, np.arange(9)))


@pytest.mark.parametrize(
    ("term", "slope"),
    [
        ("I(x^1.5)", lambda x: 1.5 * np.sqrt(x)),
        ("I(x * sqrt(x))", lambda x: 1.5 * np.sqrt(x)),
        ("I(x^0 + x)", np.ones_like),
        ("I(x^(x + 2))", lambda x: x ** (x + 1) * (x + 2 + x * np.log(x + (x == 0)))),
        ("I((x > 3.5) * sqrt(x))", lambda x: (x > 3.5) / (2 * np.sqrt(x + (x == 0)))),
    ],
)
def test_a_finite_slope_at_the_edge_of_the_domain(term, slope):
    model = rising(term, x := np.arange(6.0))
    assert_close(gl.avg_slopes(model)["estimate"] / model.params.iloc[1], [slope(x).mean()], 1e-12)


def test_an_elasticity_leaves_zero_alone():
    model = rising("sqrt(x)", x := np.arange(9))
    expected = model.params.iloc[1] * np.sqrt(x).mean() / 2 / model.fittedvalues.mean()
    assert_close(gl.elasticities(model, "x")["estimate"], [expected], 1e-12)


def test_the_slope_of_numbers_far_from_zero():
    model = gl.fit("amount ~ x", DATA.assign(x=DATA["x"] + 5e10))
    assert_close(gl.avg_slopes(model)[ESTIMATES], [[model.params["x"], model.bse["x"]]], 1e-6)


def test_the_slope_at_a_jump_is_infinite():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ x", {"y": [0, 0, 0, 1, 1, 1], "x": [1, 2, 3, 3, 4, 5]}, "binomial")
    assert_close(gl.avg_slopes(model)[ESTIMATES], [[np.inf, np.nan]])


@pytest.mark.parametrize("fit", [gl.fit_ordinal, gl.fit_multinomial])
def test_the_slope_of_probabilities_at_a_jump_is_infinite(fit):
    with pytest.warns(gl.SeparationWarning):
        model = fit("y ~ x", {"y": [0, 0, 0, 1, 1, 1], "x": [1, 2, 3, 3, 4, 5]})
    assert_close(gl.avg_slopes(model)[ESTIMATES], [[-np.inf, np.nan], [np.inf, np.nan]])


@pytest.mark.parametrize("fit", [partial(gl.fit, family="binomial"), gl.fit_ordinal, gl.fit_multinomial])
def test_separated_rows_have_no_slope(fit):
    data = DATA.assign(yes=DATA["yes"].where(DATA["f"] != "hi", 0))
    with pytest.warns(gl.SeparationWarning):
        model = fit("yes ~ f + x", data)
    others = gl.fit("yes ~ f + x", data, "binomial", subset="f != 'hi'")
    expected = [*gl.avg_slopes(others, "x", by="f")[ESTIMATES].to_numpy(), [0, np.nan]]
    assert_close(gl.avg_slopes(model, "x", by="f")[ESTIMATES].groupby("f", sort=False).tail(1), expected)
