"""`prior=` as users give it, and what they do with the fit."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support.posteriors import Posterior, negative_binomial_mode

import glmlite as gl

DATA = gl.datasets.birthwt().assign(race=lambda d: d.race.map({1: "a", 2: "b", 3: "c"}))
FORMULA = "low ~ smoke + ht + race"
NORMAL, OFF_CENTRE = stats.norm(0, 0.5), stats.t(3, 0.5, 0.4)


def fit(prior, formula=FORMULA, data=DATA, **others):
    return gl.fit(formula, data, "binomial", prior=prior, **others)


def judge_of(model, priors):
    return Posterior(gl.model_matrix(model).to_numpy(), DATA.low.to_numpy(), "binomial", "logit", priors)


def ratio(judge, model, held, values=0.0):
    """Twice the log posterior that is lost by holding some coefficients."""
    start = model.params.to_numpy(copy=True)
    start[held] = values
    return 2 * (judge.loss(judge.climb(start, held=held)) - judge.loss(model.params.to_numpy()))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (stats.norm(loc=1, scale=2), stats.norm(1, 2)),
        (stats.norm(), stats.t(np.inf, 0, 1)),
        (stats.cauchy(scale=2), stats.t(1, 0, 2)),
        (stats.t(scale=2, df=3), stats.t(3, np.float32(0), np.array(2))),
        (NORMAL, {"smoke": NORMAL, "ht": NORMAL, "race": NORMAL}),
        ({"racec": OFF_CENTRE, "race": NORMAL}, {"raceb": NORMAL, "racec": OFF_CENTRE}),
        ({}, None),
    ],
)
def test_ways_to_write_one_prior(one, other):
    assert_allclose(fit(one).params, fit(other).params)


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs scipy 1.15")
def test_scipys_newer_normal():
    assert_allclose(fit(stats.Normal(mu=1, sigma=0.5)).params, fit(stats.norm(1, 0.5)).params)
    assert_allclose(fit(stats.Normal()).params, fit(stats.norm()).params)
    assert_allclose(fit(0.5 * stats.Normal() + 1).params, fit(stats.norm(1, 0.5)).params)
    with pytest.raises(gl.GlmliteError, match="without its parameters"):
        fit(stats.Normal)
    with pytest.raises(gl.GlmliteError, match="must be a normal, t or Cauchy"):
        fit(stats.Uniform(a=0, b=1))
    with pytest.raises(gl.GlmliteError, match="one number for each"):
        fit(stats.Normal(mu=[0, 1], sigma=1))
    with pytest.raises(gl.GlmliteError, match="must be a positive number"):
        fit(stats.Normal(mu=0, sigma=-1))


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"smok": NORMAL}, "'smok', which is not a term or a coefficient.*Did you mean 'smoke'"),
        ({"race": stats.laplace()}, r"prior\['race'\] is a Laplace.*fit_regularized"),
        (stats.norm, "without its parameters"),
        (stats.gamma(2), "scipy's gamma distribution, and must be a normal, t or Cauchy"),
        (stats.poisson(2), "scipy's poisson distribution"),
        (2.5, "of the type float"),
        ("normal", "of the type str"),
        ([NORMAL, NORMAL], "of the type list"),
        (stats.norm([0, 1], 1), "one number for each"),
        (stats.norm(0, 0), "scale 0"),
        (stats.cauchy(0, -1), "scale -1"),
        (stats.norm(0, np.inf), "scale inf"),
        (stats.norm(np.nan, 1), "location nan"),
        (stats.t(0), "0 degrees of freedom"),
        ({"smoke": NORMAL, " smoke": OFF_CENTRE}, "same coefficients"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(prior)


def test_other_refusals():
    with pytest.raises(gl.GlmliteError, match="cannot go with prior="):
        fit(NORMAL, method="firth")
    with pytest.raises(gl.GlmliteError, match="'raceb', which is ambiguous"):
        fit({"raceb": NORMAL}, "low ~ race + raceb", DATA.assign(raceb=DATA.age))
    with pytest.raises(gl.GlmliteError, match=r"'\(Intercept\)', which is not"):
        fit({"(Intercept)": NORMAL}, "low ~ 0 + race")
    with pytest.raises(gl.GlmliteError, match=r"Use prior=.*stats\.t"):
        gl.fit(FORMULA, DATA, "binomial", **{"prior.scale": 2.5})


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 2, 0]])
@pytest.mark.parametrize("prior", [NORMAL, {"(Intercept)": OFF_CENTRE, "smoke": NORMAL}])
def test_a_matrixs_column_of_ones_is_its_intercept(order, prior):
    X = DATA[["smoke", "ht"]].assign(one=1)[["one", "smoke", "ht"]].iloc[:, order]
    model, expected = gl.fit_matrix(X, DATA.low, "binomial", prior=prior), fit(prior, "low ~ smoke + ht")
    assert_allclose(model.params, expected.params.iloc[order])
    assert model.null_deviance == pytest.approx(expected.null_deviance)


def test_a_python_formula():
    model = fit({"(Intercept)": OFF_CENTRE, "race": NORMAL}, engine="patsy")
    expected = fit({"(Intercept)": OFF_CENTRE, "race": NORMAL}, "low ~ race + smoke + ht")
    assert_allclose(model.params, expected.params)


@pytest.mark.parametrize("prior", [NORMAL, OFF_CENTRE])
def test_intervals_and_tests_profile_the_posterior(prior):
    model = fit({"(Intercept)": prior, "ht": prior, "race": prior})
    judge = judge_of(model, [prior, None, prior, prior, prior])
    intervals = model.conf_int()
    assert "penalised profile" in intervals.to_markdown()
    for column, bounds in enumerate(intervals.to_numpy()):
        assert_allclose([ratio(judge, model, [column], bound) for bound in bounds], stats.chi2.ppf(0.95, 1), rtol=1e-4)
    expected = [ratio(judge, model, held) for held in ([1], [2], [3, 4])]
    assert_allclose(gl.drop1(model, test="Chisq")["LRT"].iloc[1:], expected, rtol=1e-5)
    assert_allclose(gl.anova(model, type=2)["LR Chisq"], expected, rtol=1e-5)
    smaller = gl.update(model, ". ~ . - race")
    for table in (gl.anova(model), gl.anova(smaller, model)):
        assert_allclose(table[["Df", "Deviance", "Resid. Df"]].iloc[-1], [2, expected[2], model.df_resid], rtol=1e-5)
    assert gl.add1(smaller, "~ . + race + age", test="Chisq").loc["race", "LRT"] == pytest.approx(expected[2], rel=1e-5)


def test_a_gaussian_test_is_the_square_of_its_t_value():
    model = gl.fit("bwt ~ smoke + ht", DATA, prior=stats.norm(-50, 100))
    for test in ("Chisq", "Rao", "Wald"):
        table = gl.anova(model, type=2, test=test)
        statistics = table.drop(columns="Df").iloc[:, 0]
        assert_allclose(statistics, model.tvalues.iloc[1:] ** 2, rtol=1e-6)


def test_nested_models_need_the_same_priors():
    larger = fit({"race": OFF_CENTRE})
    table = gl.anova(fit(None, "low ~ smoke + ht"), larger)
    assert table["Deviance"].iloc[1] == pytest.approx(gl.drop1(larger, test="Chisq").loc["race", "LRT"])
    with pytest.raises(gl.GlmliteError, match=r"different priors on smoke \(normal\(0, 0.5\); none\)"):
        gl.anova(fit(NORMAL, "low ~ smoke + ht"), larger)
    with pytest.raises(gl.GlmliteError, match="priors"):
        gl.pool([larger, fit({"race": NORMAL})])


def test_nested_models_with_their_own_theta():
    data, prior = gl.datasets.quine(), stats.norm(0.2, 0.3)
    larger = gl.fit("Days ~ Eth + Sex", data, "negative.binomial", prior=prior)
    X, y = gl.model_matrix(larger).to_numpy(), data.Days.to_numpy()
    one, two = (negative_binomial_mode(X[:, :width], y, prior, np.r_[3, np.zeros(width)])[2] for width in (2, 3))
    table = gl.anova(gl.update(larger, ". ~ Eth"), larger)
    assert table["Deviance"].iloc[1] == pytest.approx(2 * (one - prior.logpdf(0) - two), rel=1e-5)


def test_update_keeps_the_priors_of_the_terms_that_it_has():
    model = fit({"ht": NORMAL, "smoke:ht": OFF_CENTRE}, "low ~ smoke * ht")
    smaller = gl.update(model, ". ~ smoke")
    assert_allclose(smaller.params, fit(None, "low ~ smoke").params)
    assert "Prior" not in str(smaller.summary())
    assert_allclose(gl.update(smaller, ". ~ ht * smoke").params.iloc[[0, 2, 1, 3]], model.params)
    assert_allclose(gl.update(model, prior=None).params, fit(None, "low ~ smoke * ht").params)
    assert_allclose(gl.update(smaller, FORMULA, prior=NORMAL).params, fit(NORMAL).params)
    with pytest.raises(gl.GlmliteError, match="'ht', which is not"):
        gl.update(smaller, prior={"ht": NORMAL})


def test_step_gives_its_choice_the_prior():
    chosen = gl.step(fit(NORMAL, "low ~ smoke + ftv"), "~ . + race + ui")
    assert chosen.path["AIC"].is_monotonic_decreasing and chosen.path["AIC"].iloc[-1] == pytest.approx(chosen.aic)
    assert_allclose(chosen.params, fit(NORMAL, chosen.formula).params)


@pytest.mark.parametrize(("response", "family", "scale"), [("low", "binomial", 0.3), ("bwt", "gaussian", 50)])
def test_tables_of_terms_have_each_models_own_aic_and_degrees_of_freedom(response, family, scale):
    def fitted(terms):
        return gl.fit(f"{response} ~ {terms}", DATA, family, prior=stats.norm(0, scale))

    small, large = fitted("smoke"), fitted("smoke + factor(age)")
    assert gl.drop1(large).loc["factor(age)", "AIC"] == pytest.approx(small.aic)
    assert gl.add1(small, "~ . + factor(age)").loc["factor(age)", "AIC"] == pytest.approx(large.aic)
    assert gl.step(large).aic <= min(small.aic, large.aic)
    assert_allclose(gl.anova(large)["Resid. Df"], [len(DATA) - 1, small.df_resid, large.df_resid], atol=0.01)


def test_a_row_of_add1_does_not_depend_on_the_rest_of_the_scope():
    model = gl.fit("bwt ~ smoke", DATA, prior=stats.norm(20, 100))
    alone, among = (gl.add1(model, scope, test="F").loc["ht"] for scope in ("~ . + ht", "~ . + ht + ui + lwt"))
    assert_allclose(alone[["AIC", "F value"]], among[["AIC", "F value"]], 1e-6)


def test_update_says_when_a_name_is_lost_to_a_new_one():
    with pytest.warns(gl.DataWarning, match="prior= names 'racec'"):
        gl.update(fit({"racec": NORMAL}), contrasts={"race": "contr.sum"})


def test_the_null_model_has_only_the_intercepts_prior():
    assert fit(NORMAL).null_deviance == pytest.approx(fit(None).null_deviance)
    prior = {"(Intercept)": stats.norm(1, 0.1)}
    model, null = fit(prior), fit(prior, "low ~ 1")
    assert_allclose([model.null_deviance, model.llnull, model.df_model], [null.deviance, null.llf, 4])


def test_resampling_keeps_the_prior():
    model = fit({"ht": stats.norm(0, 0.05), "racec": NORMAL})
    assert gl.bootstrap(model, n=20, rng=0).draws["ht"].abs().max() < 0.03
    folds = np.arange(len(DATA)) % 3
    held_out = gl.cross_validate(model, folds=folds).predictions
    expected = gl.update(model, data=DATA[folds > 0]).predict(DATA[folds == 0])
    assert_allclose(held_out[folds == 0], expected, rtol=1e-6)


@pytest.mark.parametrize("cluster", [None, "age"])
def test_a_sandwich_counts_the_prior_as_an_observation(cluster):
    model = fit(stats.norm(1, 0.1))
    X, bread = gl.model_matrix(model).to_numpy(), model.cov_params().to_numpy()
    scores = pd.DataFrame(X * model.resid_response.to_numpy()[:, None])
    sums = scores.groupby(DATA[cluster].to_numpy()).sum().to_numpy() if cluster else scores.to_numpy()
    meat = sums.T @ sums * (len(sums) / (len(sums) - 1) if cluster else 1) + np.diag([0, 100, 100, 100, 100])
    assert_allclose(gl.update(model, cov_type="HC0", cluster=cluster).cov_params(), bread @ meat @ bread, rtol=1e-7)


def test_effects_are_finite_under_separation():
    data = DATA.assign(low=DATA.low.where(DATA.race != "b", 1))
    model = fit(stats.cauchy(0, 2.5), data=data)
    for table in (gl.avg_slopes(model), gl.emmeans(model, "race"), gl.influence(model), gl.dfbetas(model)):
        assert np.isfinite(table.select_dtypes(float).drop(columns="df", errors="ignore")).all(axis=None)
    assert (gl.update(model, cov_type="HC3").bse / model.bse).between(0.45, 1.1).all()


def test_reports_name_the_prior():
    model = fit({"ht": stats.cauchy(0, 2.5), "race": OFF_CENTRE})
    words = "Cauchy(0, 2.5) on ht, t(3, 0.5, 0.4) on race"
    for report in (model.summary(), model, gl.compare(model, fit(None)), gl.anova(model), gl.drop1(model)):
        assert words in " ".join(str(report).split())
        assert "Firth" not in str(report)


@pytest.mark.parametrize("family", ["binomial", "quasibinomial"])
def test_saved_and_pickled(family, tmp_path):
    model = gl.fit(FORMULA, DATA, family, prior={"(Intercept)": NORMAL, "race": OFF_CENTRE})
    model.save(tmp_path / "model.json")
    loaded, unpickled = gl.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    assert str(loaded.summary()) == str(unpickled.summary()) == str(model.summary())
    assert_allclose(loaded.predict_interval(DATA), model.predict_interval())
    assert_allclose(unpickled.conf_int(), model.conf_int())


def test_the_saved_sample_has_its_priors():
    summary = str(gl.load(Path(__file__).parents[1] / "saved" / "v2" / "prior.json").summary())
    assert "normal(1, 5) on (Intercept), t(3, 0, 0.1) on g" in summary


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_dask(family):
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    model, expected = (gl.fit(FORMULA, own, family, prior=OFF_CENTRE, cov_type="HC1") for own in (frame, DATA))
    assert_allclose(model.params, expected.params, rtol=1e-6)
    assert_allclose(model.bse, expected.bse, rtol=1e-6)


def test_a_lost_name_is_told_although_the_new_coefficient_has_an_old_ones_name():
    data = DATA.assign(q1=np.where(DATA["smoke"], "2", "1"), q12=DATA["lwt"])
    with pytest.warns(gl.DataWarning, match="prior= names 'q1'"):
        gl.update(
            gl.fit("low ~ factor(ht) + q1", data.astype({"q1": "category"}), "binomial", prior={"q1": NORMAL}),
            ". ~ . - q1 + q12",
        )
