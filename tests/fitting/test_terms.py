"""Term predictions, partial residuals, a fit's model matrix, and the figures that statsmodels names."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.terms import DATA, NEW, RECORDED

import glmlite as gl

each_case = pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["formula"])
FIRST_FORMAT = Path(__file__).parents[1] / "saved" / "v1"


def fitted(case, data=DATA):
    return gl.fit(case["formula"], data, case["family"], weights=case["weights"], control=gl.Control(epsilon=1e-11))


def reloaded(model, folder):
    model.save(folder / "model.json")
    return gl.load(folder / "model.json")


def assert_as_in_r(model, case):
    terms = model.predict(NEW, type="terms")
    assert list(terms.columns) == case["labels"]
    assert_allclose(terms, case["terms"], rtol=1e-5, atol=1e-7)
    assert terms.attrs["constant"] == pytest.approx(case["constant"], rel=1e-5)
    assert [model.pearson_chi2, model.llnull] == pytest.approx([case["pearson"], case["llnull"]], rel=1e-6)
    assert model.df_model == case["df_model"]
    assert getattr(model, "theta_se", 0) == pytest.approx(case["theta_se"] or 0, rel=1e-3)


@each_case
def test_as_in_r(case, tmp_path):
    model = fitted(case)
    assert_as_in_r(model, case)
    assert_allclose(model.resid_partial[:6], case["partial"], rtol=1e-5, atol=1e-7)
    assert_allclose(gl.model_matrix(model)[:6], case["matrix"], rtol=1e-8, atol=1e-12)
    assert_as_in_r(reloaded(fitted(case), tmp_path), case)
    assert_as_in_r(pickle.loads(pickle.dumps(fitted(case))), case)


@each_case
def test_on_dask(case):
    model, in_memory = fitted(case, dd.from_pandas(DATA, npartitions=2)), fitted(case)
    assert_as_in_r(model, case)
    assert_allclose(model.resid_partial.compute(), in_memory.resid_partial, rtol=1e-5, atol=1e-7)
    assert_allclose(gl.model_matrix(model).compute(), gl.model_matrix(in_memory), atol=1e-9)


@pytest.mark.parametrize("family", ["poisson", "negative.binomial", "gaussian"])
def test_a_dask_fit_has_its_figures_when_its_files_are_gone(family, tmp_path):
    DATA.to_csv(path := tmp_path / "rows.csv", index=False)
    model, expected = (gl.fit("count ~ x + g", rows, family) for rows in (dd.read_csv(path), DATA))
    path.unlink()
    for each in (model, reloaded(model, tmp_path)):
        assert [each.llnull, each.pearson_chi2] == pytest.approx([expected.llnull, expected.pearson_chi2])
        assert_allclose(each.predict(NEW, type="terms"), expected.predict(NEW, type="terms"), rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_terms_of_large_factors_are_those_of_the_matrix(seed):
    rng, n = np.random.default_rng(seed), 4000
    rows = pd.DataFrame({"x": rng.lognormal(size=n), "y": rng.poisson(9, n), "t": rng.uniform(1, 2, n)})
    rows = rows.assign(
        **{name: rng.integers(k, size=n).astype(str) for name, k in zip("abc", (60, 5, 4), strict=True)},
        repeats=rng.integers(0, 4, n),
    ).astype(dict.fromkeys("abc", "category"))
    formula = "y ~ a + b * c + x + x:b + offset(log(t))"
    model = gl.fit(formula, rows, "poisson", freq_weights="repeats", contrasts={"b": "contr.sum"})
    terms, matrix = model.predict(type="terms"), gl.model_matrix(model)
    parts = (matrix - np.average(matrix, axis=0, weights=rows.repeats[matrix.index])) * model.params
    assert_allclose(terms["a"], parts.filter(regex=r"^a").sum(axis=1), atol=1e-10)
    assert_allclose(terms["b:c"], parts.filter(regex=r"^b\d:c").sum(axis=1), atol=1e-10)
    assert_allclose(terms.sum(axis=1) + terms.attrs["constant"] + np.log(rows.t[terms.index]), model.linear_predictor)


def test_frequency_weights_are_repeated_rows():
    weighted = gl.fit("amount ~ x * g", DATA, "Gamma", freq_weights="w")
    repeated = gl.fit("amount ~ x * g", DATA.loc[DATA.index.repeat(DATA.w)], "Gamma")
    assert_allclose(weighted.predict(NEW, type="terms"), repeated.predict(NEW, type="terms"))
    assert [weighted.llnull, weighted.pearson_chi2] == pytest.approx([repeated.llnull, repeated.pearson_chi2])


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_ordinal])
def test_an_aliased_term_is_zero_unless_the_row_is_not_estimable(fit):
    model = fit("w ~ x + twice + z + g", DATA)
    new = NEW.assign(twice=NEW.twice + np.array([0, 1, 0]))
    terms = model.predict(new, type="terms")
    assert_allclose(terms["twice"], [0, np.nan, 0])
    assert_allclose(terms.sum(axis=1, skipna=False) + terms.attrs["constant"], model.predict(new, type="link"))


def test_only_a_term_that_separates_is_infinite():
    rows = DATA.assign(hit=DATA.hit * (DATA.g != "c"))
    with pytest.warns(gl.SeparationWarning):
        terms = gl.fit("hit ~ x + g", rows, "binomial").predict(type="terms")
    assert (terms["g"] == np.where(rows.g == "c", -np.inf, np.inf)).all()
    slope = gl.fit("hit ~ x + g", rows[rows.g != "c"], "binomial").params["x"]
    assert_allclose(terms["x"], slope * (rows.x - rows.x.mean()), rtol=1e-5)


def test_a_given_matrix_has_a_term_for_each_column():
    X = gl.model_matrix("~ x + h", DATA)
    model, by_formula = gl.fit_matrix(X, DATA.hit, "binomial"), gl.fit("hit ~ x + h", DATA, "binomial")
    assert_allclose(model.predict(X.to_numpy()[:4], type="terms"), by_formula.predict(type="terms")[:4])
    assert gl.model_matrix(model).equals(X) and gl.model_matrix(model, X[:3]).equals(X[:3])


def test_new_rows_need_no_offset_for_terms_or_a_matrix():
    model = gl.fit("count ~ scale(x) + g", DATA, "poisson", offset=np.log(DATA.t))
    new = DATA[["x", "g"]][:3].assign(x=[np.nan, *DATA.x[1:3]])
    assert_allclose(model.predict(new, type="terms"), model.predict(type="terms")[:3] * np.c_[[np.nan, 1, 1]])
    assert gl.model_matrix(model, new).equals(gl.model_matrix(model)[1:3])
    assert gl.model_matrix(model, dd.from_pandas(new, npartitions=2)).compute().equals(gl.model_matrix(model)[1:3])


def test_a_model_without_terms_has_no_columns():
    model = gl.fit("count ~ 1", DATA, "poisson")
    assert model.predict(type="terms").shape == model.resid_partial.shape == (len(DATA), 0)
    assert model.predict(type="terms").attrs["constant"] == pytest.approx(np.log(DATA["count"].mean()))
    assert model.llnull == pytest.approx(model.llf) and model.df_model == 0


def test_a_choice_models_matrix_gives_its_utilities():
    trips = gl.datasets.travel_mode()
    model = gl.fit_choice("choice ~ wait | income", trips, chooser="individual", alternative="mode")
    utilities = trips.assign(u=gl.model_matrix(model) @ model.params).pivot(index="individual", columns="mode")["u"]
    assert_allclose(utilities[list(model.outcomes)], model.predict(type="link"))
    assert gl.model_matrix(model, trips).equals(gl.model_matrix(model).sort_index())


@pytest.mark.parametrize("fit", [gl.fit_ordinal, gl.fit_multinomial])
def test_the_null_likelihood_of_several_outcomes(fit):
    model, counts = fit("w ~ x + g", DATA), DATA.w.value_counts()
    assert model.llnull == pytest.approx(counts @ np.log(counts / counts.sum()))
    assert model.df_model == len(model.params) - 3


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("hit ~ x", {"family": "binomial", "method": "firth"}),
        ("cbind(w, count) ~ x", {"family": "binomial", "link": "cloglog", "offset": "t / 9"}),
        ("count ~ x", {"family": gl.NegativeBinomial(2), "weights": "t"}),
        ("count ~ 0 + x", {"family": "negative.binomial", "exposure": "t"}),
        ("amount ~ x", {"family": "Gamma", "link": "log", "exposure": "t", "freq_weights": "w"}),
        ("amount ~ 0 + x", {"family": "gaussian", "weights": "w"}),
        ("count ~ x", {"family": "quasipoisson"}),
    ],
)
def test_the_null_likelihood_is_that_of_a_fit_without_the_terms(formula, options):
    model, null = (gl.fit(each, DATA, **options) for each in (formula, formula.replace("+ x", "").replace("x", "1")))
    assert model.llnull == pytest.approx(null.llf, nan_ok=True) and model.df_model == 1


def test_refusals():
    model = gl.fit("count ~ x", DATA, gl.NegativeBinomial(2))
    with pytest.raises(gl.GlmliteError, match=r"^type='terms' needs a model with one linear predictor"):
        gl.fit_multinomial("w ~ x", DATA).predict(type="terms")
    with pytest.raises(gl.GlmliteError, match="no column for an offset"):
        model.predict(NEW, type="terms", offset=0)
    with pytest.raises(gl.GlmliteError, match="keeps its own contrasts"):
        gl.model_matrix(model, contrasts={"g": "contr.sum"})
    assert not hasattr(model, "theta_se")


def test_a_file_of_the_first_format_says_what_it_lacks():
    model, new = gl.load(FIRST_FORMAT / "firth.json"), pd.read_csv(FIRST_FORMAT / "new_rows.csv")
    for use in (lambda: model.predict(new, type="terms"), lambda: model.pearson_chi2):
        with pytest.raises(gl.GlmliteError, match=r"its file lacks.*save it again"):
            use()
    assert model.llnull == pytest.approx(model.llf - (model.null_deviance - model.deviance) / 2)
    with pytest.raises(gl.GlmliteError, match="its file lacks"):
        _ = gl.load(FIRST_FORMAT / "negative_binomial.json").llnull


def test_a_tweedie_family_gives_its_power():
    assert gl.fit("count ~ x", DATA, gl.Tweedie(1.3)).family.power == 1.3
