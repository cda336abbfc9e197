"""Every verb, plot, `save` and `load` on every registered kind of model: each works, or refuses by name."""

import inspect
import pickle
import pkgutil
from functools import cache, partial

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from manual.test_reference import ENTRIES
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support.kinds import Bare, LogisticErrorsModel, WithLink

import glmlite as gl
from glmlite import models
from glmlite.plots.dispatch import OF_MODELS


def simulated():
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"person": np.arange(300) // 3, "mode": np.tile(["bus", "car", "rail"], 100)})
    rows = rows.assign(x=rng.normal(size=300), z=rng.normal(size=300), g=rng.choice(list("abc"), 100).repeat(3))
    rows["utility"] = rows["x"] + (rows["g"] == "b") + rng.logistic(size=300)
    is_best = rows["utility"] == rows.groupby("person")["utility"].transform("max")
    return rows.assign(y=rows["utility"] > 0, grade=np.digitize(rows["utility"], [-1, 1]), chosen=is_best)


DATA = simulated()
OF_FAMILIES = {"influence", "dfbetas", "simulate", "diagnostics", "binned"}
OF_BINARY = {"roc", "confusion", "calibration", "hosmer_lemeshow", "latent_utility", "latent"}
OF_OTHERS = OF_FAMILIES | OF_BINARY | {"proportional_odds"}
# For each kind: a fit to some data, and the verbs and plots that it refuses.
KINDS = {
    "glm": (partial(gl.fit, "y ~ x + g", family="binomial"), {"proportional_odds"}),
    "multinomial": (partial(gl.fit_multinomial, "grade ~ x + g"), OF_OTHERS),
    "ordinal": (partial(gl.fit_ordinal, "grade ~ x + g"), OF_FAMILIES | OF_BINARY),
    "choice": (
        partial(gl.fit_choice, "chosen ~ x | g", chooser="person", alternative="mode"),
        OF_OTHERS | {"emmeans", "pairwise"},
    ),
    "with a link": (partial(LogisticErrorsModel(WithLink).fit_data, "utility ~ x + g"), OF_OTHERS),
    "bare": (partial(LogisticErrorsModel(Bare).fit_data, "utility ~ x + g"), OF_OTHERS),
}
ARGUMENTS = {
    "add1": ["~ . + z"],
    "update": [". ~ . + z"],
    "elasticities": ["x"],
    "emmeans": ["g"],
    "pairwise": ["g"],
    "wald_test": ["g"],
}
VERBS = [
    name
    for name in gl.__all__
    if inspect.isfunction(verb := getattr(gl, name)) and {"model", "models"} & set(inspect.signature(verb).parameters)
]
PLOTS = [drawer.__name__ for drawer in OF_MODELS]

each_kind = pytest.mark.parametrize("kind", list(models.kinds()))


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


def run(verb, model):
    arguments = [f"2 * `{model.params.index[1]}`"] if verb == "delta_method" else ARGUMENTS.get(verb, [])
    return getattr(gl, verb)(model, *arguments)


def figures_of(model):
    predicted = model.predict(DATA.head(9))
    return str(model.summary()), repr(model), model.cov_params().to_csv(), predicted.to_csv(), gl.tidy(model).to_csv()


def test_each_entry_of_models_registers_the_kind_of_its_name():
    entries = {entry.name for entry in pkgutil.iter_modules(models.__path__)}
    own = {name: kind.__module__ for name, kind in models.kinds().items() if kind.__module__.startswith("glmlite.")}
    assert set(own) == entries
    assert all(module.split(".")[2] == name for name, module in own.items())


def test_every_function_of_a_model_is_found():
    assert {"anova", "compare", "plot", "roc", "step"} <= set(VERBS)


@each_kind
@pytest.mark.parametrize("verb", VERBS)
def test_verb(kind, verb):
    if verb in KINDS[kind][1]:
        with pytest.raises(gl.GlmliteError, match=f"^{verb} (needs|cannot)"):
            run(verb, fitted(kind))
        return
    found = run(verb, fitted(kind))
    if isinstance(found, pd.DataFrame | pd.Series) and verb != "compare":
        assert np.isfinite(pd.DataFrame(found).select_dtypes("number").iloc[-1]).all()
    else:
        assert repr(found) and type(found).__module__.startswith(("glmlite", "matplotlib"))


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
        getattr(gl, verb)(DATA, *ARGUMENTS.get(verb, ["x"] if verb == "delta_method" else []))


@each_kind
def test_a_result_offers_only_its_documented_members(kind):
    model = fitted(kind)
    documented = {*ENTRIES["glmlite.Result"], *ENTRIES[f"glmlite.{type(model).__name__}"]}
    model.summary(), model.conf_int(), model.params  # These fill what is cached.
    assert {name for name in dir(model) if not name.startswith("_")} == documented
    assert all(getattr(model, name) is not None for name in documented - {"path", "separation", "theta"})


@each_kind
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "person"}], ids=str)
def test_saving_and_pickling(kind, options, tmp_path):
    model = KINDS[kind][0](DATA, **options)
    model.save(tmp_path / "first.json")
    loaded, unpickled = gl.load(tmp_path / "first.json"), pickle.loads(pickle.dumps(model))
    assert type(loaded) is type(unpickled) is type(model)
    assert figures_of(loaded) == figures_of(unpickled) == figures_of(model)
    assert loaded._state.description.covariance_type == model._state.description.covariance_type
    assert gl.drop1(unpickled).equals(gl.drop1(model))
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "first.json").read_bytes()


@each_kind
def test_a_loaded_model_gives_the_same_or_says_that_it_lacks_the_data(kind, tmp_path):
    fitted(kind).save(tmp_path / "model.json")
    loaded, refused = gl.load(tmp_path / "model.json"), set()
    for verb in sorted(set(VERBS) - KINDS[kind][1] - {"plot", "glance"}):
        try:
            assert repr(run(verb, loaded)) == repr(run(verb, fitted(kind))), verb
        except gl.GlmliteError as error:
            assert "a loaded model does not hold" in str(error), verb
            refused.add(verb)
    assert refused.isdisjoint({"tidy", "compare", "vif", "wald_test", "delta_method"})


@each_kind
def test_dask_gives_the_same_or_is_refused(kind):
    try:
        model = on_dask(kind)
    except gl.DataError as error:
        assert f"fit_{kind} needs" in str(error) and "Dask" in str(error)
    else:
        assert_allclose([model.params, model.bse], [fitted(kind).params, fitted(kind).bse], rtol=1e-6)


@each_kind
def test_tests_of_terms_agree_with_separate_fits(kind):
    model = fitted(kind)
    smaller = gl.update(model, ". ~ . - x")
    assert gl.drop1(model).loc["x", "Deviance"] == pytest.approx(smaller.deviance)
    assert gl.anova(smaller, model, test="Wald")["Chisq"].iloc[1] == pytest.approx(gl.wald_test(model, "x").statistic)


def test_a_likelihood_of_ones_own_reaches_its_maximum():
    model, design = fitted("bare"), gl.model_matrix("~ x + g", DATA).to_numpy()

    def deviance(coefficients):
        return -2 * stats.logistic.logpdf(DATA["utility"] - design[:, : len(coefficients)] @ coefficients).sum()

    assert_allclose(model.params, optimize.minimize(deviance, np.zeros(4)).x, atol=1e-5)
    assert model.deviance == pytest.approx(deviance(model.params.to_numpy()))
    assert model.null_deviance == pytest.approx(optimize.minimize(deviance, np.zeros(1)).fun)
