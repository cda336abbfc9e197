"""Formulas that patsy or formulaic read: the library's own matrix, and every verb as under R's syntax."""

import pickle

import duckdb
import formulaic
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.after_fit import DATA

import glmlite as gl

pytestmark = pytest.mark.parametrize("engine", ["patsy", "formulaic"])

ROWS = DATA.assign(
    day=pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(DATA["site"] * 17, unit="D"),
    word=DATA["f"].astype(str),
    said=np.where(DATA["yes"] == 1, "yes", "no"),
    code=DATA["year"] % 3 * 10,
).set_axis(DATA.index[::-1] // 2)
KNOTS = [1.5, 2.0]


def halved(x):
    return x / 2


def matrices(engine, formula, data):
    data = data.reset_index(drop=True)
    if engine == "patsy":
        return patsy.dmatrices(formula, data, return_type="dataframe")
    return formulaic.model_matrix(formula, data, context=globals())


@pytest.mark.parametrize(
    "formula",
    [
        "count ~ C(code) * center(x) + np.log(z)",
        "count ~ 0 + word + word:halved(x) + m",
        "count ~ bs(z, knots=KNOTS) + C(f, Treatment('mid')) + Q('my var')",
        "count ~ word:b + C(day.dt.quarter) + I(x ** 2)",
        "count ~ C(word.str.upper(), Sum) + m.fillna(0) + I((x > 1) & (z < 2))",
        "count ~ 1",
    ],
)
def test_the_fit_is_that_to_the_librarys_matrix(engine, formula):
    y, X = (pd.DataFrame(np.asarray(each), each.index, each.columns) for each in matrices(engine, formula, ROWS))
    model, expected = gl.fit(formula, ROWS, "poisson", engine=engine), gl.fit_matrix(X, y, "poisson")
    assert list(model.params.index) == list(X.columns)
    assert_allclose(model.params, expected.params, rtol=1e-8)
    assert model.formula == formula
    some = np.asarray(X.index)[::-5]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict(ROWS.iloc[some]), expected.fittedvalues[some])
    assert_allclose(gl.update(model).deviance, model.deviance)


@pytest.mark.parametrize(
    "verb",
    [
        lambda model: gl.avg_slopes(model, ["x", "z", "code"])[["estimate", "std_error"]],
        lambda model: gl.avg_comparisons(model, ["x", "code"], by="b")[["estimate", "std_error"]],
        lambda model: gl.emmeans(model, "code")[["estimate", "std_error"]],
        lambda model: np.sort(gl.anova(model, type=2).iloc[:, 0]),
        lambda model: np.sort(gl.drop1(model)["AIC"]),
        lambda model: gl.anova(gl.update(model, ". ~ . - m"), model)["Deviance"][1:],
        lambda model: np.sort(gl.add1(gl.update(model, ". ~ . - m", data=ROWS), "~ . + k + b")["AIC"]),
        lambda model: gl.step(model).aic,
        lambda model: gl.update(model, subset="year > 3").predict(ROWS),
        lambda model: gl.glance(model, ROWS[::2]),
        lambda model: gl.cross_validate(model, np.arange(len(ROWS)) % 3).predictions,
        lambda model: gl.bootstrap(model, 3, statistic=lambda fit: gl.update(fit, ". ~ . - m").deviance, rng=0).draws,
        lambda model: [model.null_deviance, model.df_null, model.nobs],
    ],
)
def test_verbs_agree_with_the_same_model_in_rs_syntax(engine, verb):
    options = {"family": "binomial", "weights": "w", "subset": "site > 2", "offset": "e"}
    python = gl.fit("said ~ C(code) * center(x) + np.log(z) + m", ROWS, **options, engine=engine)
    own = gl.fit("said ~ factor(code) * I(x - mean(x)) + log(z) + m", ROWS, **options)
    assert_allclose(np.asarray(verb(python), float), np.asarray(verb(own), float), rtol=1e-5, atol=1e-9)


def test_a_slope_at_the_ends_of_a_spline_is_taken_from_inside(engine):
    python, own = (
        gl.fit("count ~ bs(x, df=5)", ROWS, "poisson", engine=engine),
        gl.fit("count ~ bs(x, df=5)", ROWS, "poisson"),
    )
    assert_allclose(gl.avg_slopes(python)["estimate"], gl.avg_slopes(own)["estimate"], rtol=1e-5)
    with pytest.raises(gl.FormulaError, match=r"could not compute bs"):
        python.predict({"x": [100.0]})


def test_the_second_label_is_the_event(engine):
    expected = gl.fit("yes ~ x", ROWS, "binomial").params
    for response in ("said", "C(said)", "I(yes > 0)", "yes + I(1 - yes)"):
        assert_allclose(gl.fit(f"{response} ~ x", ROWS, "binomial", engine=engine).params, expected)


def test_models_of_several_outcomes(engine):
    assert_allclose(gl.fit_multinomial("f ~ x", ROWS, engine=engine).params, gl.fit_multinomial("f ~ x", ROWS).params)
    assert_allclose(gl.fit_ordinal("o ~ x", ROWS, engine=engine).params, gl.fit_ordinal("o ~ x", ROWS).params)
    assert_allclose(gl.fit_ordinal("code ~ x", ROWS, engine=engine).params, gl.fit_ordinal("code ~ x", ROWS).params)
    with pytest.raises(gl.GlmliteError, match="order"):
        gl.fit_ordinal("word ~ x", ROWS, engine=engine)
    with pytest.raises(gl.FormulaError, match="cut-points"):
        gl.fit_ordinal("o ~ 0 + x", ROWS, engine=engine)


def test_a_level_outside_the_subset_is_unknown(engine):
    model = gl.fit("count ~ word + x", ROWS, "poisson", subset="word != 'hi'", engine=engine)
    assert len(model.params) == 3
    assert len(gl.avg_comparisons(pickle.loads(pickle.dumps(model)))) == 2
    assert len(gl.anova(gl.update(model, ". ~ . - x"), model)) == 2
    with pytest.raises(gl.GlmliteError, match=r"'hi'.*unseen="):
        model.predict(ROWS)
    assert model.predict(ROWS, unseen="nan").isna().equals(ROWS["word"] == "hi")


def test_a_level_that_one_fold_has_is_not_predicted(engine):
    model = gl.fit("count ~ C(code) + x", ROWS.assign(code=[7, *ROWS["code"][1:]]), "poisson", engine=engine)
    with pytest.warns(gl.DataWarning, match="leave out 1 prediction"):
        assert gl.cross_validate(model, 4, rng=0).predictions.isna().tolist() == [True] + [False] * (len(ROWS) - 1)


def test_missing_values(engine):
    model = gl.fit("count ~ m + word", ROWS, "poisson", engine=engine)
    assert f"({ROWS['m'].isna().sum()} observations deleted" in str(model.summary())
    assert model.predict(ROWS).isna().equals(ROWS["m"].isna())
    with pytest.raises(gl.DataError, match="missing: m in"):
        gl.fit("count ~ m + x", ROWS, engine=engine, missing="raise")
    with pytest.warns(gl.DataWarning, match=f"undefined in {(ROWS['x'] < 1).sum()} rows"):
        gl.fit("count ~ np.sqrt(x - 1)", ROWS, engine=engine)


def test_a_term_that_depends_on_other_rows_fits_but_is_not_carried_over(engine):
    model = gl.fit("count ~ I(x - x.mean()) + z", ROWS, "poisson", engine=engine)
    expected = gl.fit("count ~ I(x - mean(x)) + z", ROWS, "poisson")
    assert_allclose(gl.avg_slopes(pickle.loads(pickle.dumps(model)), "z"), gl.avg_slopes(expected, "z"))
    with pytest.raises(gl.DataError, match=r"depends on the other rows.*center"):
        model.predict(ROWS)


def test_a_vector_of_the_callers_is_not_taken_for_new_rows(engine):
    dose = ROWS["x"].to_numpy()
    model = gl.fit("count ~ dose", ROWS, "poisson", engine=engine)
    assert_allclose(model.params, gl.fit("count ~ x", ROWS, "poisson").params)
    with pytest.raises(gl.DataError, match="dose"):
        model.predict(ROWS.assign(dose=dose[::-1]))
    with pytest.raises(gl.DataError, match="cannot follow its rows"):
        model._state.refit_on(np.arange(len(ROWS))[::-1])


def test_a_constant_keeps_its_value(engine):
    cut = 1
    first = gl.fit("count ~ I(x > cut)", ROWS, "poisson", engine=engine)
    cut += 1
    assert_allclose(first.predict(ROWS), first.fittedvalues)
    assert_allclose(gl.update(first, data=ROWS).params, first.params)
    with pytest.raises(gl.GlmliteError, match="cut had other values"):
        gl.anova(first, gl.fit("count ~ I(x > cut) + z", ROWS, "poisson", engine=engine))


def test_later_changes_to_the_callers_objects_change_nothing(engine):
    other, settings, knots = ROWS.copy(), {"shift": 1.0}, [1.5]
    formula = "count ~ I(x - other.x.mean()) + I(np.exp(z - settings['shift'])) + I(x > knots[0])"
    model = gl.fit(formula, ROWS, engine=engine)
    other["x"], settings["shift"], knots[0] = other["x"] + 10, 2.0, 0.0
    assert_allclose(model.predict(ROWS), model.fittedvalues)


def test_a_missing_value_in_new_data_is_not_taken_for_one(engine):
    model = gl.fit("count ~ b + I(x > 1)", ROWS, "poisson", engine=engine)
    new = {"b": [True, None, False, True], "x": [2, 2, 2, np.nan]}
    assert_allclose(model.predict(new), gl.fit("count ~ b + I(x > 1)", ROWS, "poisson").predict(new))
    with pytest.raises(gl.DataError, match="'no'"):
        model.predict({"b": ["no"], "x": [2]})


def test_codes_are_matched_as_text_or_as_numbers(engine):
    expected = gl.fit("count ~ factor(code)", ROWS, "poisson").predict({"code": [0, 10, 20]})
    for formula, data in (("count ~ code", ROWS.astype({"code": str})), ("count ~ C(code)", ROWS)):
        model = gl.fit(formula, data, "poisson", engine=engine)
        for codes in ([0, 10, 20], [0.0, 10.0, 20.0], ["0", "10", "20"], pd.Categorical([0, 10, 20])):
            assert_allclose(model.predict({"code": codes}), expected)
        with pytest.raises(gl.DataError, match="'5'"):
            model.predict({"code": [5]})


def test_columns_have_the_types_that_they_have_under_rs_syntax(engine):
    rows = ROWS[["count", "x", "word", "b", "site", "m"]].reset_index(drop=True)
    query = duckdb.from_df(rows).project("count, x::decimal(9, 3) as x, word, b, site::hugeint as site, m")
    for data in (rows.convert_dtypes(), rows.convert_dtypes(dtype_backend="pyarrow"), query):
        model, expected = (gl.fit("count ~ x + word + b + site + m", data, engine=each) for each in (engine, "R"))
        assert model.df_model == expected.df_model
        assert_allclose(model.predict(data), expected.predict(data))


def test_an_empty_level_is_no_reference(engine):
    model = gl.fit("count ~ f", ROWS, "poisson", subset="f != 'lo'", engine=engine)
    assert_allclose(model.params, gl.fit("count ~ f", ROWS, "poisson", subset="f != 'lo'").params)


def test_what_the_library_passes_over_is_said(engine):
    with pytest.warns(gl.DataWarning, match=r"takes x for a factor.*n\.a\."):
        gl.fit("count ~ x", ROWS.assign(x=["n.a.", *ROWS["x"][1:].astype(str)]), engine=engine)
    with pytest.warns(gl.DataWarning, match="'hi' only in rows with a missing value"):
        gl.fit("count ~ word + z", ROWS.assign(z=np.where(ROWS["word"] == "hi", np.nan, ROWS["z"])), engine="patsy")


def test_marginal_means_undo_a_logarithm(engine):
    python, own = (gl.fit("np.log(count + 1) ~ f", ROWS, engine=each) for each in (engine, "R"))
    assert_allclose(gl.emmeans(python, "f"), gl.emmeans(own, "f"))


def test_partial_residuals_are_drawn_by_level_and_across_gaps(engine):
    plt.switch_backend("Agg")
    levels, curve = gl.plot(gl.fit("count ~ word + I(np.exp(x) ** 2)", ROWS, engine=engine), "partial").axes
    assert {label.get_text() for label in levels.get_xticklabels()} == set(ROWS["word"])
    assert np.diff(curve.lines[0].get_xdata()).max() < np.ptp(ROWS["x"]) / 300
    plt.close("all")


def test_other_frames(engine):
    rows = ROWS[["count", "x", "word", "z"]]
    expected = gl.fit("count ~ x + word", rows, engine=engine, weights="z").params
    for data in (pl.from_pandas(rows), pl.from_pandas(rows).lazy(), duckdb.from_df(rows), rows.to_dict("list")):
        assert_allclose(gl.fit("count ~ x + word", data, engine=engine, weights="z").params, expected)


def test_a_pickle_holds_no_unused_column_or_variable(engine):
    df, other = "Lovelace", ROWS.assign(name="Lovelace")
    model = gl.fit("count ~ bs(x, df=4) + I(z - other.z.mean())", other, engine=engine)
    assert df.encode() not in pickle.dumps(model)


def test_an_imported_transform_does_not_stop_a_pickle(engine):
    center = patsy.center  # noqa: F841
    for each in ("R", "patsy"):
        model = gl.fit("count ~ center(x)", ROWS, engine=each)
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(ROWS), model.fittedvalues)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda engine: gl.fit("count ~ nothing", ROWS, engine=engine), "could not read.*nothing"),
        (lambda engine: gl.fit("~ x", ROWS, engine=engine), "could not read"),
        (lambda engine: gl.fit("count ~ f", ROWS, engine=engine).predict(ROWS, unseen="zero"), "unseen='zero' needs"),
        (lambda engine: gl.fit("count ~ x", engine=engine), "needs data="),
        (lambda engine: gl.fit("count ~ f", ROWS, engine=engine, contrasts={"f": "contr.sum"}), "C.group, Sum"),
        (lambda engine: gl.fit("count ~ center(m)", ROWS, engine=engine), "dropna"),
        (lambda engine: gl.fit("count ~ x", ROWS, engine=engine).save("model.json"), "save cannot.*pickle"),
        (lambda engine: gl.fit("count ~ x", ROWS, engine=engine.upper()), "Use one of 'R'"),
    ],
)
def test_bad_input(engine, call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call(engine)
