"""A habit from R or statsmodels is refused with our way, and each way in the table is real."""

import inspect
import pickle
import re

import pytest
from support.after_fit import DATA

import glmlite as gl
from glmlite import habits
from glmlite.errors import suggestion

MODEL = gl.fit("yes ~ x + f", DATA, "binomial")
MIXED = gl.fit_mixed("Reaction ~ Days + (1 | Subject)", gl.datasets.sleepstudy())
CALLABLES = [
    *(getattr(gl, name) for name in gl.__all__ if inspect.isfunction(getattr(gl, name))),
    *(MODEL.predict, MODEL.predict_interval, MODEL.conf_int, MODEL.summary, MODEL.cov_params, MIXED.predict),
    *(gl.Control, gl.NegativeBinomial, gl.Tweedie),
]


@pytest.mark.parametrize(
    ("call", "way"),
    [
        (lambda: MODEL.predict(newdata=DATA), "Use data="),
        (lambda: MODEL.predict(**{"se.fit": True}), "predict_interval"),
        (lambda: MODEL.predict(which="linear"), "Use type="),
        (lambda: MODEL.predict(type="lp"), "use type='link'"),
        (lambda: MODEL.conf_int(alpha=0.1), "level=0.95 for alpha=0.05"),
        (lambda: MODEL.conf_int(0.1), "level=0.95 for alpha=0.05"),
        (lambda: gl.fit("yes ~ x", DATA, var_weights="w"), "Use weights="),
        (lambda: gl.fit("yes ~ x", DATA, wieghts="w"), "mean 'weights'"),
        (lambda: gl.fit("yes ~ x", DATA, cov_kwds={}), "Use cluster="),
        (lambda: gl.fit_multinomial("f ~ x", DATA, weights="w"), "Use freq_weights="),
        (lambda: gl.fit_ordinal("o ~ x", DATA, method="probit"), "Use link="),
        (lambda: gl.avg_slopes(MODEL, vcov="HC3"), "gl.update"),
        (lambda: gl.update(MODEL, na_action="na.fail"), "Use missing="),
        (lambda: gl.plot(MODEL, "roc", newdata=DATA), "Use data="),
        (lambda: gl.NegativeBinomial(alpha=0.5), "theta=, which is 1 / alpha"),
        (lambda: gl.Control(maxiter=5), "^Control has no argument 'maxiter'. Use maxit="),
        (lambda: gl.fit_mixed("", REML=False), "Use reml="),
        (lambda: gl.fit_mixed("", nAGQ=9), "Use quadrature="),
        (lambda: gl.fit_mixed("", groups="g"), "go in the formula"),
        (lambda: gl.fit_mixed("", re_formula="~x"), "go in the formula"),
        (lambda: gl.fit_mixed("", cluster="g"), "no robust covariance"),
        (lambda: gl.fit_mixed("", cov_type="HC3"), "no robust covariance"),
        (lambda: gl.fit_mixed("", engine="patsy"), "only R's syntax"),
        (lambda: gl.fit("yes ~ x", DATA, nAGQ=9), "for gl.fit_mixed"),
        (lambda: gl.fit("yes ~ x", DATA, groups="f"), "Use cluster="),
        (lambda: gl.update(MIXED, REML=False), "Use reml="),
        (lambda: MIXED.predict(**{"re.form": None}), "Use random="),
        (lambda: MIXED.predict(random="NA"), "use random=False"),
        (lambda: MIXED.predict(**{"allow.new.levels": True}), "Use unseen='zero'"),
        (lambda: gl.update(MIXED, method="ML"), "Use reml=False"),
        (lambda: gl.update(MIXED, fixed="Reaction ~ 1"), "fixed and the random effects together"),
        (lambda: MIXED.predict(level=0), "False for nlme's level 0"),
        (lambda: gl.anova(MIXED, type="marginal"), "use type=3"),
        (lambda: gl.fit_ordinal("o ~ x", DATA, Hess=True), "Leave it out"),
        (lambda: gl.dispersion_test(MODEL, trafo=2), "Use power="),
        (lambda: gl.plot(MIXED, "diagnostics"), "use kind='quantile'"),
        (lambda: gl.fit_mixed("x ~ Error(f)", DATA), r"write \(1 \| a/b\)"),
        (lambda: gl.simulate(MIXED, use_u=True), "Use random="),
        (lambda: gl.bootstrap(MIXED, FUN=len), "Use statistic="),
    ],
)
def test_an_argument(call, way):
    with pytest.raises(gl.GlmliteError, match=way):
        call()


@pytest.mark.parametrize(
    ("owner", "name", "way"),
    [
        (gl, "bayesglm", "prior=scipy.stats.cauchy"),
        (MODEL, "get_margeff", r"gl.avg_slopes\(model\)"),
        (MODEL, "anova", r"gl.anova\(model\)"),
        (MODEL, "parms", "mean 'params'"),
        (MODEL, "theta", "Only a negative binomial"),
        (MIXED, "fe_params", "model.params"),
        (MIXED, "isSingular", "model.singular"),
        (gl, "ranef", "model.random_effects"),
        (gl, "VarCorr", "model.cov_re"),
        (gl, "glmer", "gl.fit_mixed"),
        (gl, "bootMer", "gl.bootstrap"),
        (gl, "dose_p", "gl.effective_dose"),
        (gl, "glmmPQL", "gl.fit_mixed"),
        (gl, "dropterm", "refit=True"),
        (gl, "glm", "gl.fit"),
        (gl, "coef", "model.params"),
        (gl, "predict", "model.predict"),
        (gl, "emeans", "mean 'emmeans'"),
    ],
)
def test_a_name(owner, name, way):
    assert not hasattr(owner, name)
    with pytest.raises(AttributeError, match=way):
        getattr(owner, name)


@pytest.mark.parametrize("function", CALLABLES, ids=lambda function: function.__name__)
def test_every_function_lists_its_arguments_in_a_type_error(function):
    with pytest.raises(TypeError, match=r"has no argument 'zzz'\. It takes"):
        function(*[MODEL] * (function in (gl.update, gl.plot)), zzz=1)


def test_functions_still_travel_to_workers():
    assert pickle.loads(pickle.dumps(gl.fit)) is gl.fit


def test_each_argument_in_the_table_is_offered_by_a_function_that_lacks_the_habit():
    signatures = [set(inspect.signature(function).parameters) for function in CALLABLES]
    for names, way in habits.ARGUMENTS.items():
        for name in names.split():
            assert any(way.partition("=")[0] in own and name not in own for own in signatures), name


def test_each_argument_to_one_function_is_one_that_it_lacks():
    for function, name in (each.split(":") for each in " ".join(habits.OF_ONE_FUNCTION).split()):
        assert name not in inspect.signature(getattr(gl, function)).parameters


def test_each_way_in_the_table_exists_and_no_habit_does():
    tables = (
        habits.ARGUMENTS,
        habits.ELSEWHERE,
        habits.OF_ONE_FUNCTION,
        habits.VALUES,
        habits.MEMBERS,
        habits.FUNCTIONS,
        habits.IN_FORMULAS,
    )
    ways = " ".join(way for table in tables for way in table.values())
    assert set(re.findall(r"\bgl\.(\w+)", ways)) <= set(gl.__all__)
    assert set(re.findall(r"\bmodel\.(\w+)", ways)) <= {
        *dir(MODEL),
        *dir(MIXED),
        *dir(gl.RegularizedResult),
        *dir(gl.SmoothResult),
        *dir(gl.MixedLogitResult),
    }
    assert not set(" ".join(habits.MEMBERS).split()) & {
        *dir(MODEL),
        *dir(MIXED),
        *dir(gl.RegularizedResult),
        *dir(gl.SmoothResult),
        *dir(gl.MixedLogitResult),
    }
    assert not set(" ".join(habits.FUNCTIONS).split()) & set(gl.__all__)


@pytest.mark.parametrize(
    ("typed", "known", "is_close"),
    [
        ("rcs", "cos", False),
        ("logit", "log", False),
        ("bwt", "lwt", False),
        ("s", "ns", False),
        ("nis", "sin", False),
        ("aeg", "age", True),
        ("xx", "x", True),
        ("rase", "race", True),
        ("Smoker", "smoke", True),
    ],
)
def test_a_spelling_is_suggested_only_if_it_is_close(typed, known, is_close):
    assert bool(suggestion(typed, [known])) == is_close
