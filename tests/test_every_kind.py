"""Every verb, plot, `save` and `load` on every registered kind of model: each works, or refuses by name."""

import inspect
import pickle
import pkgutil
import re
from functools import cache, partial

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from manual.test_reference import ENTRIES
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support.kinds import Bare, LogisticErrorsModel, WithLink

import glmlite as gl
from glmlite import models
from glmlite.fitting.estimates import Auxiliary
from glmlite.fitting.robust import covariance_type_from
from glmlite.loading import kinds
from glmlite.plots.dispatch import OF_MODELS


def simulated():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"person": np.arange(300) // 3, "mode": np.tile(["bus", "car", "rail"], 100)})
    rows = rows.assign(x=rng.normal(size=300), z=rng.normal(size=300), g=rng.choice(list("abc"), 100).repeat(3))
    rows["utility"] = rows["x"] + (rows["g"] == "b") + rng.logistic(size=300)
    is_best = rows["utility"] == rows.groupby("person")["utility"].transform("max")
    rows["site"] = rows["person"] // 5
    rows["score"] = rows["utility"] + rng.normal(size=20)[rows["site"]]
    rows["share"] = stats.beta.rvs(*6 * special.expit([rows["utility"] / 3, -rows["utility"] / 3]), random_state=rng)
    rows["k"] = rng.binomial(12, rows["share"])
    rows["visits"] = rng.poisson(8 * rows["share"] * rng.gamma(3, 1 / 3, 300)) * (rng.random(300) < 0.7)
    tastes = rows["x"] * rng.normal(1, 2, 20)[rows["site"]] + rng.gumbel(size=300)
    rows["liked"] = tastes == tastes.groupby(rows["person"]).transform("max")
    return rows.assign(y=rows["utility"] > 0, grade=np.digitize(rows["utility"], [-1, 1]), chosen=is_best)


DATA = simulated()
OF_FAMILIES = {"influence", "dfbetas", "simulate", "calibration", "diagnostics", "binned", "partial"}
OF_FAMILIES |= {"quantile_residuals", "dispersion_test", "quantile", "rootogram", "frequencies", "goodness_of_fit"}
OF_BINARY = {"accuracy", "roc", "roc_test", "confusion", "hosmer_lemeshow", "latent_utility", "latent"}
OF_DISTRIBUTIONS = {"simulate", "quantile_residuals", "quantile", "rootogram", "frequencies"}
OF_CELLS = {"dispersion_test", "goodness_of_fit"}
OF_MIXED = {"random_effects"}
OF_PATHS = {"cv", "path"}
OF_SMOOTHS = {"smooths"}
WITH_ERRORS = {"add1", "anova", "bootstrap", "delta_method", "drop1", "pool", "step", "vif", "wald_test"}
WITH_ERRORS |= {"effective_dose"}
OF_OTHERS = OF_FAMILIES | OF_BINARY | OF_MIXED | OF_PATHS | {"proportional_odds"}
NOT_OF_MIXED = (OF_FAMILIES - OF_DISTRIBUTIONS - {"partial"}) | OF_PATHS
NOT_OF_MIXED |= {"hosmer_lemeshow", "proportional_odds"}
NOT_OF_OUTCOMES = (OF_OTHERS - {"simulate", "confusion"}) | {"effective_dose"}
NOT_OF_PARTS = (OF_OTHERS - OF_DISTRIBUTIONS - {"dispersion_test"}) | {"ratio", "effective_dose"}
OF_LIKELIHOODS = OF_DISTRIBUTIONS | {"step", "dispersion_test", "goodness_of_fit"}
OF_LIKELIHOODS |= {"hosmer_lemeshow", "influence", "dfbetas", "diagnostics"}
NOT_OF_EQUATIONS = OF_LIKELIHOODS | OF_MIXED | OF_PATHS | {"proportional_odds"}
OF_SIMPLE_SAMPLES = {"bootstrap", "cross_validate", "roc", "roc_test", "accuracy", "calibration", "binned"}
OF_BASELINES = {"avg_slopes", "avg_comparisons", "avg_predictions", "elasticities", "emmeans", "effects"}
OF_BASELINES |= {"effective_dose"}
OF_CHOOSERS = {"chooser": "person", "alternative": "mode"}
# For each kind, and each variant of one: a fit to some data, and the verbs and plots that it refuses.
KINDS = {
    "glm": (
        partial(gl.fit, "y ~ x + g", family="binomial"),
        OF_MIXED | OF_PATHS | OF_CELLS | {"proportional_odds"},
    ),
    "regularized": (
        partial(gl.fit_regularized, "y ~ x + g", family="binomial", penalty="min", l1_ratio=0.5, folds="site %% 3"),
        OF_MIXED | WITH_ERRORS | OF_CELLS | {"proportional_odds", "influence", "dfbetas", "diagnostics"},
    ),
    "smooth": (
        partial(gl.fit_smooth, 'y ~ x + g + s(person, bs = "cr", k = 4)', family="binomial"),
        OF_MIXED | OF_PATHS | OF_CELLS | {"proportional_odds"},
    ),
    "multinomial": (partial(gl.fit_multinomial, "grade ~ x + g"), NOT_OF_OUTCOMES | {"ratio"}),
    "ordinal": (partial(gl.fit_ordinal, "grade ~ x + g"), NOT_OF_OUTCOMES - {"proportional_odds"}),
    "choice": (
        partial(gl.fit_choice, "chosen ~ x | g", **OF_CHOOSERS),
        NOT_OF_OUTCOMES | {"emmeans", "pairwise", "ratio"},
    ),
    "mixed_logit": (
        partial(gl.fit_choice, "liked ~ x | g", **OF_CHOOSERS, random={"x": "normal"}, panel="site", draws=64),
        NOT_OF_OUTCOMES | {"emmeans", "pairwise", "ratio"},
    ),
    "conditional": (
        partial(gl.fit_conditional, "y ~ x + g + strata(site)"),
        OF_OTHERS | OF_BASELINES | {"cross_validate"},
    ),
    "gee": (
        partial(gl.fit_gee, "y ~ x + g", family="binomial", cluster="site", correlation="exchangeable"),
        NOT_OF_EQUATIONS,
    ),
    "survey": (
        partial(
            gl.fit, "y ~ x + g", family="binomial", survey=gl.Survey(weights="1 + k", cluster="site", strata="site > 9")
        ),
        NOT_OF_EQUATIONS | OF_SIMPLE_SAMPLES,
    ),
    "mixed": (partial(gl.fit_mixed, "I(score > 0) ~ x + g + (1 | site)", family="binomial"), NOT_OF_MIXED),
    "linear mixed": (
        partial(gl.fit_mixed, "score ~ x + g + (1 | site)"),
        NOT_OF_MIXED | OF_BINARY | {"ratio", "rootogram", "frequencies"},
    ),
    "zero_inflated": (partial(gl.fit_zero_inflated, "visits ~ x + g | 1", family="negative.binomial"), NOT_OF_PARTS),
    "hurdle": (partial(gl.fit_hurdle, "visits ~ x + g | g"), NOT_OF_PARTS),
    "beta": (partial(gl.fit_beta, "share ~ x + g | g"), NOT_OF_PARTS | {"dispersion_test", "rootogram", "frequencies"}),
    "beta_binomial": (partial(gl.fit_beta_binomial, "cbind(k, 12 - k) ~ x + g"), NOT_OF_PARTS),
    "with a link": (
        partial(LogisticErrorsModel(WithLink).fit_data, "utility ~ x + g"),
        OF_OTHERS | {"cross_validate", "ratio"},
    ),
    "bare": (
        partial(LogisticErrorsModel(Bare).fit_data, "utility ~ x + g"),
        OF_OTHERS | {"cross_validate", "ratio", "effective_dose"},
    ),
}
for name in KINDS.keys() - {"smooth"}:
    KINDS[name] = KINDS[name][0], KINDS[name][1] | OF_SMOOTHS
MIXED = {"mixed", "linear mixed"}
IN_MEMORY_ONLY = {"choice", "mixed_logit", "conditional", "gee", "survey", *MIXED}
ARGUMENTS = {
    "add1": ["~ . + z"],
    "update": [". ~ . + z"],
    "bootstrap": [5],
    "effective_dose": ["x", 0.5],
    "elasticities": ["x"],
    "emmeans": ["g"],
    "pairwise": ["g"],
    "wald_test": ["g"],
}
FUNCTIONS = [name for name in gl.__all__ if inspect.isfunction(getattr(gl, name))]
VERBS = [
    name for name in FUNCTIONS if not name.startswith("fit") and name not in ("load", "model_matrix", "proportion")
]
PLOTS = [drawer.__name__ for drawer in OF_MODELS]

each_kind = pytest.mark.parametrize("kind", list(dict.fromkeys([*kinds(), *KINDS])))


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@cache
def fitted(kind):
    return KINDS[kind][0](DATA)


@cache
def on_dask(kind):
    return KINDS[kind][0](dd.from_pandas(DATA, npartitions=2))


@cache
def on_fewer_rows(kind):
    return gl.update(fitted(kind), subset="person > 9")


@cache
def smaller(kind):
    return gl.update(fitted(kind), ". ~ . - x")


def run(verb, kind, model):
    if verb in ("pool", "roc_test"):
        return gl.pool([model, on_fewer_rows(kind)]) if verb == "pool" else gl.roc_test(model, smaller(kind))
    arguments = [f"2 * `{model.params.index[1]}`"] if verb == "delta_method" else ARGUMENTS.get(verb, [])
    arguments = [model._state.style.prefix(0) + "g"] if verb == "wald_test" else arguments
    is_random = verb in ("simulate", "bootstrap", "cross_validate", "quantile_residuals", "dispersion_test")
    options = {"rng": 0} if is_random else {}
    return getattr(gl, verb)(model, *arguments, **options | ({"n": 19} if verb == "dispersion_test" else {}))


def numbers_in(found):
    """What a verb gave, as one array."""
    match found:
        case gl.Result():
            found = [*found.params, *(found.bse if found._state.has_errors else ()), found.deviance]
        case gl.HypothesisTest():
            found = [found.statistic, found.pvalue]
        case gl.Bootstrap():
            found = found.table
        case gl.CrossValidation():
            found = found.scores
        case gl.ROC():
            found = [found.auc, found.lower, found.upper]
        case plt.Figure():
            found = [float(ax.has_data()) or np.nan for ax in found.axes]
        case pd.DataFrame() if (found.dtypes == "category").all():
            found = found.apply(lambda labels: labels.cat.codes)
        case pd.DataFrame() if found.select_dtypes("number").empty:
            found = re.findall(r"\d+\.\d+", found.to_csv())
        case pd.DataFrame():
            found = found.select_dtypes("number")
    return np.ravel(np.asarray(found.compute() if hasattr(found, "dask") else found, dtype=float))


def figures_of(model):
    predicted = model.predict(DATA.head(9))
    errors = model.cov_params() if model._state.has_errors else model.penalty_path
    return str(model.summary()), repr(model), errors.to_csv(), predicted.to_csv(), gl.tidy(model).to_csv()


def test_each_entry_of_models_registers_the_kind_of_its_name():
    entries = {entry.name for entry in pkgutil.iter_modules(models.__path__)}
    own = {name: kind.__module__ for name, kind in kinds().items() if kind.__module__.startswith("glmlite.")}
    variants = {"survey": "glm", "mixed_logit": "choice"}
    assert set(own) - set(variants) == entries
    assert all(module.split(".")[2] == variants.get(name, name) for name, module in own.items())


@each_kind
@pytest.mark.parametrize("verb", VERBS)
def test_verb(kind, verb):
    if verb in KINDS[kind][1]:
        with pytest.raises(gl.GlmliteError, match=f"^{verb} (needs|cannot)"):
            run(verb, kind, fitted(kind))
        return
    numbers = numbers_in(run(verb, kind, fitted(kind)))
    # Only a table's row for the model itself has gaps.
    assert np.isfinite(numbers).sum() > 0.7 * len(numbers) and not np.isinf(numbers).any()


@each_kind
@pytest.mark.parametrize("plot", PLOTS)
def test_plot(kind, plot):
    if plot in KINDS[kind][1]:
        with pytest.raises(gl.GlmliteError, match=f"^kind='{plot}' needs"):
            gl.plot(fitted(kind), plot)
    else:
        assert all(ax.has_data() for ax in gl.plot(fitted(kind), plot).axes)


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_refuses_what_is_no_model(verb):
    with pytest.raises(gl.GlmliteError, match=f"^{verb} needs"):
        getattr(gl, verb)(DATA, *ARGUMENTS.get(verb, ["x"] if verb in ("delta_method", "roc_test") else []))


@each_kind
def test_a_result_offers_only_its_documented_members(kind):
    model = fitted(kind)
    documented = {*ENTRIES["glmlite.Result"], *ENTRIES[f"glmlite.{type(model).__name__}"]}
    model.summary(), model._state.has_errors and model.conf_int(), model.params  # These fill what is cached.
    assert {name for name in dir(model) if not name.startswith("_")} == documented
    assert all(
        getattr(model, name) is not None
        for name in documented - {"path", "separation", "theta", "theta_se", "power_se"}
    )


@each_kind
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "site"}], ids=str)
def test_saving_and_pickling(kind, options, tmp_path):
    if options and kind in {*MIXED, "regularized"}:
        with pytest.raises(gl.GlmliteError, match="no robust covariance"):
            gl.update(fitted(kind), **options)
        return
    if options and kind == "survey":
        with pytest.raises(gl.GlmliteError, match="survey= cannot go with"):
            gl.update(fitted(kind), **options)
        return
    model = KINDS[kind][0](DATA, **options)
    model.save(tmp_path / "first.json")
    loaded, unpickled = gl.load(tmp_path / "first.json"), pickle.loads(pickle.dumps(model))
    assert type(loaded) is type(unpickled) is type(model)
    assert figures_of(loaded) == figures_of(unpickled) == figures_of(model)
    assert loaded._state.description.covariance_type == model._state.description.covariance_type
    refitted = gl.drop1 if model._state.has_errors else lambda own: gl.update(own, ". ~ . - x").params
    assert refitted(unpickled).equals(refitted(model))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "first.json").read_bytes()


@each_kind
def test_the_methods(kind):
    model = fitted(kind)
    assert model.predict(DATA).equals(model.fittedvalues)
    assert model.predict(DATA, type="link").shape[0] == model.fittedvalues.shape[0] == model.nobs
    if not model._state.has_errors:
        for method in (model.conf_int, model.cov_params):
            with pytest.raises(gl.GlmliteError, match=f"^{method.__name__} needs standard errors"):
                method()
        return
    lower, upper = model.conf_int().to_numpy()[-len(model.params) :].T
    assert ((lower < model.params) & (model.params < upper)).all()
    assert_allclose(np.diag(model.cov_params()), model.bse**2)


@each_kind
@pytest.mark.parametrize("way", ["loaded", "dask"])
def test_without_rows_in_memory_each_verb_and_plot_gives_the_same_or_says_why_not(kind, way, tmp_path):
    if way == "loaded":
        fitted(kind).save(tmp_path / "model.json")
        model, excuse, needs_no_rows = gl.load(tmp_path / "model.json"), "a loaded model does not", set()
    elif kind in IN_MEMORY_ONLY:
        with pytest.raises(gl.DataError, match=r"^(fit_\w+|survey=) (needs|cannot) .* Dask"):
            on_dask(kind)
        return
    else:
        model, excuse, needs_no_rows = on_dask(kind), "a Dask frame", {"anova", "drop1", "avg_slopes", "emmeans"}
    uses = {verb: partial(run, verb, kind) for verb in VERBS if verb != "plot"}
    uses |= {plot: partial(gl.plot, kind=plot) for plot in PLOTS if plot not in uses}
    # The measures of a binary model are among its figures only where its rows are.
    uses["glance"] = lambda model: gl.glance(model)[:"dispersion"]
    for name in sorted(set(uses) - KINDS[kind][1]):
        try:
            found = numbers_in(uses[name](model))
        except gl.GlmliteError as error:
            assert excuse in str(error), name
            assert name not in {"tidy", "glance", "compare", "vif", "wald_test", "coefficients", *needs_no_rows}
        else:
            assert_allclose(found, numbers_in(uses[name](fitted(kind))), rtol=1e-5, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("kind", [kind for kind, (_, refused) in KINDS.items() if "drop1" not in refused])
def test_tests_of_terms_agree_with_separate_fits(kind):
    model = fitted(kind)
    reduced = smaller(kind)
    if kind in MIXED:
        assert gl.drop1(model).loc["x", "AIC"] == pytest.approx(gl.update(reduced, reml=False).aic)
        return
    x = model._state.style.prefix(0) + "x"
    if not model._state.has_likelihood:
        p_values = [gl.drop1(model).loc[x].iloc[-1], gl.anova(reduced, model).iloc[1, -1], model.pvalues[x]]
        assert p_values == pytest.approx([gl.wald_test(model, x).pvalue] * 3)
        return
    assert gl.drop1(model).loc[x, "Deviance"] == pytest.approx(reduced.deviance)
    if kind == "mixed_logit":
        assert gl.anova(reduced, model)["Df"].iloc[1] == gl.drop1(model).loc[x, "Df"] == 2
        return
    if kind == "smooth":
        assert gl.anova(model).loc[x, "Chi.sq"] == pytest.approx(gl.wald_test(model, x).statistic)
        return
    assert gl.anova(reduced, model, test="Wald")["Chisq"].iloc[1] == pytest.approx(gl.wald_test(model, x).statistic)


def test_a_likelihood_of_ones_own_reaches_its_maximum():
    model, design = fitted("bare"), gl.model_matrix("~ x + g", DATA).to_numpy()

    def deviance(coefficients):
        return -2 * stats.logistic.logpdf(DATA["utility"] - design[:, : len(coefficients)] @ coefficients).sum()

    assert_allclose(model.params, optimize.minimize(deviance, np.zeros(4)).x, atol=1e-5)
    assert model.deviance == pytest.approx(deviance(model.params.to_numpy()))
    assert model.null_deviance == pytest.approx(optimize.minimize(deviance, np.zeros(1)).fun)


def test_an_estimated_auxiliary_parameter_is_counted_and_shown():
    class WithScale(Bare):
        auxiliary = (Auxiliary("sigma", 1.234, 0.1), Auxiliary("power", 2.0, None))

    model = LogisticErrorsModel(WithScale).fit_data("utility ~ x + g", DATA)
    assert model.aic == pytest.approx(fitted("bare").aic + 2)
    assert "sigma: 1.234" in str(model.summary()) and gl.glance(model)["power"] == 2


def test_a_second_part_cannot_be_ignored():
    class TwoParts(LogisticErrorsModel):
        def terms(self, formula, columns):
            return [*super().terms(formula, columns), *super().terms("utility ~ z", columns)]

    with pytest.raises(ValueError, match="too many values"):
        TwoParts(Bare).fit_data("utility ~ x", DATA)


def test_a_models_own_settings_hold_unless_others_are_given():
    fit = partial(LogisticErrorsModel(Bare, cov_type="HC1").fit_data, "utility ~ x", DATA)
    assert "HC1" in repr(fit()) and "HC0" in repr(fit(cov_type="HC0"))


def test_a_kinds_name_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="'glm' is GLMFit already"):
        type("Other", (Bare,), {"kind": "glm"})


def test_an_unknown_covariance_is_not_taken_for_another():
    with pytest.raises(LookupError, match="no covariance"):
        covariance_type_from("Survey design, 12 strata")


def test_a_file_of_an_unknown_kind_is_not_called_damaged(tmp_path, monkeypatch):
    fitted("bare").save(tmp_path / "model.json")
    monkeypatch.delitem(kinds(), "bare")
    with pytest.raises(gl.GlmliteError, match=r"^The model is of the kind 'bare'.*Upgrade"):
        gl.load(tmp_path / "model.json")


def test_terms_do_not_depend_on_the_names_of_the_coefficients():
    class Prefixed(WithLink):
        def coefficient_names(self):
            names, terms = super().coefficient_names()
            return tuple(f"count_{name}" for name in names), terms

    model = LogisticErrorsModel(Prefixed).fit_data("utility ~ x + g", DATA)
    assert_allclose(model.predict(type="terms"), fitted("with a link").predict(type="terms"))
