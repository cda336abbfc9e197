"""Coefficients, observations and families are the same by what they are, and not by a name or a sum."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import glmlite as gl

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({name: RNG.normal(size=200) for name in ("x", "z", "w")}).assign(
    q1=pd.Categorical(RNG.choice([*"123"], 200)),
    g=RNG.choice([*"uvw"], 200),
    y=RNG.integers(0, 2, 200),
    grade=RNG.integers(0, 3, 200),
    trials=RNG.integers(1, 5, 200),
    amount=RNG.gamma(2, 1, 200),
    firm=RNG.integers(0, 12, 200),
    year=RNG.integers(0, 15, 200),
    q12=lambda data: data["x"],
)
FITS = {
    "glm": lambda right, **options: gl.fit(f"y ~ {right}", DATA, "binomial", **options),
    "firth": lambda right, **options: gl.fit(f"y ~ {right}", DATA, "binomial", method="firth", **options),
    "multinomial": lambda right, **options: gl.fit_multinomial(f"grade ~ {right}", DATA, **options),
    "ordinal": lambda right, **options: gl.fit_ordinal(f"grade ~ {right}", DATA, **options),
}


def p_value(*models, **options):
    return gl.anova(*models, **options).iloc[-1, -1]


@pytest.mark.parametrize("test", ["Wald", "Rao", "Chisq"])
@pytest.mark.parametrize("kind", FITS)
def test_renaming_a_column_changes_no_test(kind, test):
    fit = FITS[kind]
    for smaller, same in (("q1", "q1"), ("q12", "x")):
        expected = p_value(fit(same), fit("q1 + x + z"), test=test)
        assert_allclose(p_value(fit(smaller), fit("q1 + q12 + z"), test=test), expected)
    with pytest.raises(gl.GlmliteError, match=r"q12'.* is not"):
        gl.anova(fit("q12"), fit("q1 + z"), test="Wald")


def test_levels_with_colons_are_not_interactions():
    data = DATA.assign(t=DATA["g"].map({"u": "0", "v": "1:t2", "w": "2:t1"}), s=DATA["g"].map({"u": "a", "v": "b:x"}))
    for factor in ("t", "s"):
        models = [gl.fit(f"amount ~ {right}", data.fillna({"s": "b"})) for right in (factor, f"x * {factor}")]
        table = gl.anova(*models, test="Wald")
        assert_allclose(table.loc[2, "Chisq"], 3 * gl.anova(*models).loc[2, "F"])


@pytest.mark.parametrize("kind", FITS)
def test_tables_keep_coefficients_of_one_name_apart(kind):
    twins, plain = ([FITS[kind](right) for right in (name, "q1", f"q1 + {name}")] for name in ("q12", "x"))
    assert gl.compare(*twins).to_numpy().tolist() == gl.compare(*plain).to_numpy().tolist()
    for table in (gl.vif, lambda model: gl.tidy(model, conf_int=True), lambda model: model.conf_int("q1")):
        assert_allclose(table(twins[2]), table(plain[2]))
    assert_allclose(gl.wald_test(twins[2], "q1").statistic, gl.wald_test(plain[2], "q1").statistic)


def test_compare_joins_an_interaction_in_either_order():
    assert (gl.compare(FITS["glm"]("x * g"), FITS["glm"]("g * x")).nunique(axis=1) == 1).all()


def test_a_forest_plot_shows_a_term_s_own_coefficients():
    model = FITS["glm"]("q1 + q12")
    dots = gl.plot(model, "coefficients", terms="q1").axes[0].lines[0].get_xdata()
    assert_allclose(dots, model.params.iloc[1:3])


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.conf_int("q12"),
        lambda model: gl.wald_test(model, "q12"),
        lambda model: gl.wald_test(model, "q12 = q13"),
        lambda model: gl.delta_method(model, "exp(q12)"),
    ],
)
def test_an_ambiguous_name_is_refused(call):
    with pytest.raises(gl.GlmliteError, match="'q12' is ambiguous: it names 2 coefficients, of q1, q12"):
        call(FITS["glm"]("q1 + q12"))


def test_a_name_of_both_a_term_and_another_s_coefficient_is_refused():
    model = gl.fit("amount ~ q1 + q", DATA.assign(q=pd.Categorical(DATA["y"])))
    with pytest.raises(gl.GlmliteError, match="names a term, and a coefficient of q"):
        gl.wald_test(model, "q1")


def test_the_columns_of_arrays_are_matched_by_their_values():
    X = gl.model_matrix("~ x + z + w", DATA).to_numpy()
    larger = gl.fit_matrix(X, DATA["y"], "binomial")
    for smaller in (gl.fit_matrix(X[:, [0, 3]], DATA["y"], "binomial"), FITS["glm"]("w")):
        assert_allclose(p_value(smaller, larger, test="Wald"), gl.wald_test(larger, ["x1", "x2"]).pvalue)
    with pytest.raises(gl.GlmliteError, match="'x1' is not"):
        gl.anova(gl.fit_matrix(X[:, :2] ** 2, DATA["y"], "binomial"), larger, test="Wald")


def test_a_test_of_coefficients_refuses_what_is_not_one_between_the_models():
    with pytest.raises(gl.GlmliteError, match="same offset"):
        gl.anova(FITS["glm"]("offset(x)"), FITS["glm"]("x + z"), test="Wald")
    with pytest.raises(gl.GlmliteError, match="aliased in the larger"):
        gl.anova(FITS["glm"]("x"), FITS["glm"]("q12 + x + z"), test="Wald")


def test_an_offset_must_be_nested_too():
    assert 0 < p_value(FITS["glm"]("offset(x)"), FITS["glm"]("x + z")) < 1
    with pytest.warns(gl.GlmliteWarning, match="not nested"):
        assert np.isnan(p_value(FITS["glm"]("offset(w)"), FITS["glm"]("x + z")))


def test_a_nest_is_tested_against_one_and_known_by_its_members():
    rng = np.random.default_rng(0)
    trips = pd.DataFrame({"who": np.arange(2000) // 4, "mode": [*"abcd"] * 500, "x": rng.normal(size=2000)})
    utility = 2 * trips["x"] + rng.gumbel(size=2000)
    trips = trips.assign(z=rng.normal(size=2000), chosen=utility == utility.groupby(trips["who"]).transform("max"))

    def fit(right, *pair):
        nests = {"pair": pair, **{mode: [mode] for mode in "abcd" if mode not in pair}} if pair else None
        return gl.fit_choice(f"chosen ~ {right} | z", trips, chooser="who", alternative="mode", nests=nests)

    with pytest.warns(gl.GlmliteWarning, match="outside|not nested"):
        nested = fit("x", "a", "b")
        assert np.isnan(p_value(nested, fit("x + I(x^2)", "a", "c")))
    assert_allclose(p_value(fit("x"), nested, test="Wald"), gl.wald_test(nested, "iv:pair = 1").pvalue)


FRAMES = {
    "pandas": lambda data: data,
    "one label": lambda data: data.set_axis([0] * len(data)),
    "polars": pl.from_pandas,
    "dask": lambda data: dd.from_pandas(data, npartitions=3),
    "dask with repeated labels": lambda data: dd.from_pandas(data, npartitions=2).reset_index(drop=True),
}


def swapped(column):
    return np.roll(DATA[column], 100)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y2 ~ x + z", {"weights": "trials"}),
        ("y ~ x + z", {"weights": "trials2"}),
        ("cbind(y * trials2, (1 - y) * trials2) ~ x + z", {}),
    ],
)
def test_equal_sums_are_not_equal_observations(frame, formula, options):
    data = FRAMES[frame](DATA.assign(y2=swapped("y"), trials2=swapped("trials")))
    with pytest.raises(gl.GlmliteError, match="different rows, responses or weights"):
        gl.anova(gl.fit("y ~ x", data, "binomial", weights="trials"), gl.fit(formula, data, "binomial", **options))


@pytest.mark.parametrize("frame", FRAMES)
def test_other_rows_with_the_same_responses_are_refused(frame):
    data = FRAMES[frame](DATA.assign(y=np.tile(DATA["y"][:100], 2), row=range(200)))
    models = (gl.fit(*pair[:1], data, subset=pair[1]) for pair in (("y ~ x", "row < 100"), ("y ~ x + z", "row >= 100")))
    with pytest.raises(gl.GlmliteError, match=r"different (rows|data)"):
        gl.anova(*models)


@pytest.mark.parametrize(("column", "message"), [("y", "responses"), ("x", "values of 'x'")])
def test_a_column_of_the_same_name_with_other_values_is_refused(column, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.anova(FITS["glm"]("x"), gl.fit("y ~ x + z", DATA.assign(**{column: swapped(column)}), "binomial"))


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("change", [lambda data: data.assign(x=data["x"] * (1 + 1e-15)), lambda data: data[::-1]])
def test_the_same_observations_in_another_form_are_accepted(frame, change):
    smaller = gl.fit("y ~ x + g", DATA, "binomial")
    larger = gl.fit("y ~ x + g + z", FRAMES[frame](change(DATA).reset_index(drop=True)), "binomial")
    assert_allclose(p_value(smaller, larger), p_value(smaller, FITS["glm"]("x + g + z")), 1e-6)


def test_a_response_may_be_spelt_in_two_ways():
    smaller = gl.fit("cbind(y * trials, (1 - y) * trials) ~ 1", DATA, "binomial")
    assert 0 < p_value(smaller, FITS["glm"]("x", weights="trials")) < 1


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (gl.Tweedie(power=1.2), gl.Tweedie(power=1.8), r"power = 1\.2.*power = 1\.8"),
        (gl.Quasi(variance="mu", link="log"), gl.Quasi(variance="mu^2", link="log"), "variance = mu"),
        (gl.NegativeBinomial(theta=2.000001), gl.NegativeBinomial(theta=2.000002), "different kinds"),
        (gl.Poisson(link=gl.Power(0.3331)), gl.Poisson(link=gl.Power(0.3332)), "different kinds"),
    ],
)
def test_families_that_differ_in_a_parameter_are_refused(one, other, message):
    smaller = gl.fit("trials ~ x", DATA, one)
    assert 0 < p_value(smaller, gl.fit("trials ~ x + z", DATA, one)) < 1
    with pytest.raises(gl.GlmliteError, match=message):
        gl.anova(smaller, gl.fit("trials ~ x + z", DATA, other))


def test_ordinal_links_that_differ_in_a_parameter_are_refused():
    links = [gl.CDFLink(scipy.stats.t(df)) for df in (3, 30)]
    with pytest.raises(gl.GlmliteError, match="different kinds"):
        gl.anova(FITS["ordinal"]("x", link=links[0]), FITS["ordinal"]("x + z", link=links[1]))
