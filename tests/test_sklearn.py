"""The estimators inside scikit-learn's tools."""

import pickle
import time
import weakref

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks, get_tags

import glmlite as gl
from glmlite.sklearn import GLMClassifier, GLMRegressor

BATCHES = gl.datasets.batches()
X, Y = BATCHES[["process", "purity"]], BATCHES["fault"]


@pytest.fixture
def check_estimator(monkeypatch):
    """scikit-learn 1.6 makes two classes by the first row's label, so its shuffled copy of the data gets other ones."""
    if sklearn.__version__.startswith("1.6."):
        original = estimator_checks._enforce_estimator_tags_y

        def by_the_least_label(estimator, y):
            tags = get_tags(estimator).classifier_tags
            if tags and not tags.multi_class and y.size:
                return np.where(y == y.min(), y, y.min() + 1)
            return original(estimator, y)

        monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_y", by_the_least_label)
    return estimator_checks.check_estimator


def probabilities(**options):
    return gl.fit("fault ~ process + purity", BATCHES, "binomial", **options).predict()


def test_the_classifier_is_the_binomial_fit():
    frame = X.copy()
    fitted = GLMClassifier(link="probit").fit(frame, np.where(Y, "yes", "no"))
    expected = probabilities(link="probit")
    assert_allclose(fitted.predict_proba(X[["purity", "process"]]), np.c_[1 - expected, expected])
    assert (fitted.predict(X) == np.where(expected > 0.5, "yes", "no")).all()
    assert fitted.predict_proba(X[:0]).shape == (0, 2)
    assert frame.equals(X)


def test_sample_weights_are_frequencies():
    weights = np.arange(len(X)) % 3
    assert_allclose(GLMClassifier().fit(X, Y, weights).predict_proba(X)[:, 1], probabilities(weights=weights))


def test_a_pipeline_with_a_redundant_dummy():
    columns = make_column_transformer((OneHotEncoder(), ["process"]), (StandardScaler(), ["purity"]))
    assert_allclose(make_pipeline(columns, GLMClassifier()).fit(X, Y).predict_proba(X)[:, 1], probabilities())


def test_cross_validation_with_the_callers_function():
    def centred(purity):
        return purity - 7

    folds = KFold(3)
    scores = cross_val_score(GLMClassifier("~ process + centred(purity)"), X, Y, cv=folds, scoring="roc_auc")
    expected = [
        gl.roc(gl.fit("fault ~ process + purity", BATCHES.iloc[train], "binomial"), BATCHES.iloc[test]).auc
        for train, test in folds.split(X)
    ]
    assert_allclose(scores, expected)


def test_grid_search_over_formulas_and_links():
    grid = {"formula": ["~ 1", "~ process + purity"], "link": ["logit", gl.CDFLink(stats.t(3))]}
    search = GridSearchCV(GLMClassifier(), grid, cv=3, scoring="neg_log_loss", error_score="raise").fit(X, Y)
    assert search.best_params_["formula"] == "~ process + purity"


def test_the_regressor_clones_and_pickles_with_an_offset():
    claims, terms = gl.datasets.insurance(), "~ Age + offset(log(Holders))"
    fitted = clone(GLMRegressor(terms, family=gl.Poisson())).fit(claims.drop(columns="Claims"), claims["Claims"])
    assert_allclose(
        pickle.loads(pickle.dumps(fitted)).predict(claims), gl.fit(f"Claims {terms}", claims, "poisson").predict()
    )
    with pytest.raises(NotFittedError):
        clone(fitted).predict(claims)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, sparse.dok_array])
def test_columns_without_names_go_by_position(form):
    rng = np.random.default_rng(0)
    matrix, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    fitted, expected = GLMRegressor("~ x0 + x1").fit(form(matrix), y), LinearRegression().fit(matrix, y).predict(matrix)
    assert_allclose(fitted.predict(form(matrix)), expected)
    assert_allclose(fitted.predict(pd.DataFrame(matrix, columns=["a", "b"])), expected)


def test_a_feature_named_y_stays_a_feature():
    fitted = GLMClassifier().fit(X.rename(columns={"purity": "y"}), Y)
    assert list(fitted.result_.params.index) == ["(Intercept)", "processmodified", "y"]


def test_missing_values_are_refused_unless_dropped():
    holes = X.assign(purity=X["purity"].where(X.index > 0))
    with pytest.raises(gl.DataError, match="purity in 1 row"):
        GLMClassifier().fit(holes, Y)
    fitted = GLMClassifier(missing="drop").fit(holes, Y)
    assert fitted.result_.nobs == len(X) - 1
    with pytest.raises(gl.DataError, match="1 row with a missing value"):
        fitted.predict(holes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GLMClassifier().fit(X, Y * 0), "1 class"),
        (lambda: GLMClassifier().fit(X, Y[:50]), "200 rows"),
        (lambda: GLMRegressor("log(y) ~ purity").fit(X, Y), "~ purity"),
        (lambda: GLMRegressor().fit(X, Y).predict(np.ones((2, 3))), "3 features"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()


def test_more_classes_are_a_multinomial_fit():
    births = gl.datasets.birthwt()
    features, race = births[["age", "lwt"]], births["race"] * 5
    classifier = GLMClassifier().fit(features, race)
    expected = gl.fit_multinomial("race ~ age + lwt", births).predict()
    np.testing.assert_allclose(classifier.predict_proba(features), expected)
    assert set(classifier.predict(features)) <= {5, 10, 15}
    unweighted = GLMClassifier().fit(features, race, sample_weight=race != 10).predict_proba(features)
    assert (unweighted[:, 1] == 0).all()
    with pytest.raises(gl.GlmliteError, match="3 classes"):
        GLMClassifier(link="probit").fit(features, race)


def test_numbers_beside_text_in_a_list_stay_numbers():
    rows = [[1, "a"], [2, "b"], [3, "a"], [1, "b"], [2, "a"], [3, "b"]]
    assert list(GLMRegressor().fit(rows, [1, 2, 4, 2, 3, 5]).result_.params.index) == ["(Intercept)", "x0", "x1b"]


@pytest.mark.parametrize(
    "estimator",
    [GLMClassifier(), GLMRegressor(), GLMClassifier(link="probit"), GLMRegressor(family="poisson")],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning", "ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks(estimator, check_estimator):
    outcomes = check_estimator(estimator)
    assert {each["check_name"] for each in outcomes if each["status"] != "passed"} <= {"check_array_api_input"}


def test_a_row_that_is_not_estimable_is_predicted_with_a_warning():
    fitted = GLMRegressor().fit(pd.DataFrame({"a": [1, 2, 3], "b": [2, 4, 6]}), [3, 5, 7])
    new = pd.DataFrame({"a": [4, 4], "b": [8, 0]})
    with pytest.warns(gl.DataWarning, match="1 row with no estimable"):
        assert_allclose(fitted.predict(new), [9, 9])
    assert fitted.result_.predict(new).isna().tolist() == [False, True]
    with pytest.raises(gl.DataError, match="infinite values in 'a'"):
        fitted.predict(new.assign(a=np.inf))


def test_a_sparse_matrix_too_large_to_make_dense():
    with pytest.raises(gl.LimitError, match="sparse X"):
        GLMRegressor().fit(sparse.coo_array((10**6, 10**7)), np.zeros(10**6))


def test_a_binomials_fractions_get_advice_that_the_regressor_can_take():
    with pytest.warns(gl.DataWarning, match="quasibinomial") as caught:
        fitted = GLMRegressor(family="binomial").fit(X, 0.2 + Y / 2)
    assert "weights=" not in f"{[str(each.message) for each in caught]}{fitted.result_.summary()}"
    assert_allclose(GLMRegressor(family="quasibinomial").fit(X, 0.2 + Y / 2).predict(X), fitted.predict(X))


LEARNING = "~ process + ns(purity, 3) + I(purity > median(purity)) + pmax(scale(purity), 1)"


@pytest.mark.parametrize("method", ["ml", "firth"])
def test_the_scale_of_fractional_weights_changes_nothing(method):
    def fit(weights):
        result = GLMClassifier(LEARNING, method=method).fit(X, Y, weights).result_
        return np.r_[result.params, result.bse]

    assert_allclose(fit(np.full(len(X), 1 / len(X))), fit(None))
    weights = np.random.default_rng(0).exponential(size=len(X))
    for scale in 1e-12, 1 / weights.sum(), 1000:
        assert_allclose(fit(scale * weights), fit(weights), rtol=1e-6)


@pytest.mark.parametrize("scale", [1, 1 / 299])
def test_weights_in_whole_ratios_are_repeated_rows(scale):
    counts = np.arange(len(X)) % 4
    rows = X.index.repeat(counts)
    expected = GLMRegressor(LEARNING).fit(X.loc[rows], Y.loc[rows]).predict(X)
    assert_allclose(GLMRegressor(LEARNING).fit(X, Y, counts * scale).predict(X), expected)


def test_adaboost_starts_from_the_unweighted_fit():
    features, classifier = X[["purity"]].to_numpy(), GLMClassifier("~ ns(x0, 3)")
    first = AdaBoostClassifier(classifier, n_estimators=3).fit(features, Y).estimators_[0]
    assert_allclose(first.predict_proba(features), classifier.fit(features, Y).predict_proba(features))


@pytest.mark.parametrize("weights", [-np.ones(200), np.zeros(200), np.ones(3), np.full(200, np.inf)])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        GLMRegressor().fit(X, Y, weights)


def hinge(x, at):
    return np.maximum(x - at, 0)


def hinged(knot):
    return GLMClassifier("~ purity + hinge(purity, knot)")


def written_out(knot):
    return GLMClassifier(f"~ purity + pmax(purity - {knot}, 0)")


def scores(estimator, jobs=None):
    return cross_val_score(estimator, X, Y, cv=6, scoring="neg_log_loss", n_jobs=jobs, error_score="raise")


@pytest.mark.parametrize(
    "carry", [lambda same: same, clone, make_pipeline, lambda estimator: pickle.loads(pickle.dumps(estimator))]
)
def test_a_formula_keeps_the_variables_of_the_place_where_it_was_written(carry):
    knot = 8
    assert_allclose(scores(carry(hinged(knot - 1))), scores(written_out(7)))


def test_a_variable_is_read_at_the_fit():
    estimator = GLMClassifier("~ purity + hinge(purity, knot)")
    for knot in 6.5, 7.5:
        assert_allclose(estimator.fit(X, Y).predict_proba(X), written_out(knot).fit(X, Y).predict_proba(X))
        assert_allclose(scores(estimator), scores(written_out(knot)))


def test_a_variable_may_be_the_fitting_codes_own():
    def unbound():
        return GLMClassifier("~ pmin(purity, cap)")

    cap = 7
    assert_allclose(
        cross_val_score(unbound(), X, Y, error_score="raise"),
        cross_val_score(GLMClassifier(f"~ pmin(purity, {cap})"), X, Y),
    )


def test_variables_and_functions_reach_other_processes():
    low, high = 6.5, 7.5

    def bend(x, at):
        return np.maximum(x - at, 0)

    expected = [scores(written_out(knot)) for knot in (low, high)]
    assert_allclose(scores(make_pipeline(GLMClassifier("~ purity + bend(purity, low)")), jobs=2), expected[0])
    grid = {"glmclassifier__formula": ["~ purity + bend(purity, low)", "~ purity + bend(purity, high)"]}
    options = {"cv": 6, "scoring": "neg_log_loss", "error_score": "raise"}
    search = GridSearchCV(make_pipeline(GLMClassifier()), grid, n_jobs=2, **options).fit(X, Y)
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(expected, axis=1))
    nested = RandomizedSearchCV(make_pipeline(GLMClassifier()), grid, n_iter=2, **options)
    assert_allclose(cross_val_score(nested, X, Y, cv=2, n_jobs=2), cross_val_score(nested, X, Y, cv=2))


def test_an_estimator_holds_no_other_variable():
    def build():
        knot, process, purity, unused = 7, "a secret", ["a private list"], np.ones(3)  # noqa: F841
        return GLMClassifier("~ process + hinge(purity, knot)"), weakref.ref(unused)

    estimator, unused = build()
    assert unused() is None
    assert b"a secret" not in pickle.dumps(estimator)
    pickled = pickle.dumps(estimator.fit(X, Y))
    assert b"a private list" not in pickled
    assert_allclose(clone(pickle.loads(pickled)).fit(X, Y).predict_proba(X), estimator.predict_proba(X))


def test_a_column_may_be_named_like_a_module():
    estimator = pickle.loads(pickle.dumps(GLMRegressor("~ 0 + I(time * rate)")))
    assert_allclose(estimator.fit({time.__name__: [1, 2], "rate": [1, 2]}, [2, 8]).result_.params, [2])


@pytest.mark.parametrize("estimator", [GLMClassifier(penalty=0.01), GLMRegressor(penalty=0.01, l1_ratio=0.5)], ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_with_a_penalty(estimator, check_estimator):
    assert {each["status"] for each in check_estimator(estimator)} <= {"passed", "skipped"}


@pytest.mark.parametrize("penalty", [0.02, "min"])
def test_a_penalty_is_that_of_fit_regularized(penalty):
    fitted = GLMClassifier(penalty=penalty, l1_ratio=0.5).fit(X, Y)
    model = gl.fit_regularized("fault ~ process + purity", BATCHES, "binomial", penalty, 0.5)
    assert_allclose(np.r_[fitted.intercept_, fitted.coef_[0]], model.params)
    assert_allclose(fitted.decision_function(X), model.predict(type="link"))


def test_the_coefficients_give_the_decisions_of_several_classes_and_a_regressors_predictions():
    births = gl.datasets.birthwt()
    features = births[["age", "lwt"]].assign(twin=births["age"])
    classifier, regressor = GLMClassifier().fit(features, births["race"]), GLMRegressor().fit(features, births["bwt"])
    assert_allclose(classifier.decision_function(features), features @ classifier.coef_.T + classifier.intercept_)
    assert_allclose(regressor.predict(features), features @ regressor.coef_ + regressor.intercept_)
    assert not hasattr(GLMRegressor(), "coef_")


def test_a_decision_is_finite_and_has_the_sign_of_the_prediction():
    fitted = GLMClassifier(link="cloglog").fit(X, Y)
    assert ((fitted.decision_function(X) > 0) == fitted.predict(X)).all()
    with pytest.warns(gl.SeparationWarning):
        assert (
            cross_val_score(GLMClassifier(), X, X["purity"] > 7, scoring="roc_auc", error_score="raise") > 0.9
        ).all()


RARE = X.assign(plant=["north"] + ["south"] * 199, line=["new"] + ["a", "b"] * 99 + ["a"])


@pytest.mark.parametrize(
    "options", [{"penalty": 0.01}, {"unseen": "zero"}, {"unseen": "zero", "method": "firth"}], ids=str
)
@pytest.mark.filterwarnings("ignore::glmlite.SeparationWarning")
def test_a_level_that_one_fold_lacks_does_not_fail_a_cross_validation(options):
    scores = cross_val_score(
        GLMClassifier(**options), RARE, Y, cv=KFold(4), scoring="neg_log_loss", error_score="raise"
    )
    assert np.isfinite(scores).all()


def test_what_each_value_of_unseen_does():
    def fitted(**options):
        return GLMClassifier("~ purity + line", **options).fit(RARE[1:], Y[1:])

    with pytest.warns(gl.DataWarning, match="1 row with a level that the fit never saw"):
        assert_allclose(fitted().predict_proba(RARE), fitted(unseen="zero").predict_proba(RARE.replace("new", "a")))
    assert np.isnan(fitted(unseen="nan").predict_proba(RARE[:2])[:, 1]).tolist() == [True, False]
    for unseen in ("raise", "nan"):
        with pytest.raises(gl.DataError, match="level"):
            fitted(unseen=unseen).predict(RARE)


def test_settings_that_cannot_go_with_a_penalty_are_named():
    with pytest.raises(gl.GlmliteError, match="cannot go with a penalty"):
        GLMClassifier(penalty=0.1, method="firth").fit(X, Y)
    with pytest.raises(gl.DataError, match="penalty=None"):
        GLMClassifier(penalty=0.1).fit(X, np.arange(200) % 3)
    with pytest.warns(gl.GlmliteWarning, match="does nothing without a penalty"):
        GLMClassifier(l1_ratio=0).fit(X, Y)


def test_whole_weights_do_not_put_a_row_in_two_folds():
    rng = np.random.default_rng(1)
    noise, y = rng.normal(size=(100, 60)), rng.normal(size=100)
    assert not GLMRegressor(penalty="1se").fit(noise, y, rng.integers(50, 500, 100)).coef_.any()
    assert GLMRegressor(penalty="min").fit(noise[:8], y[:8]).result_.cv is not None


def test_a_coefficient_for_each_feature_is_in_the_features_order():
    features = pd.DataFrame(np.random.default_rng(1).normal(size=(50, 3)), columns=list("abc"))
    fitted = GLMRegressor("~ c + scale(a) + b", penalty=0.2).fit(features, 3 * features["a"])
    assert (fitted.coef_ != 0).tolist() == [True, False, False]


def test_under_a_penalty_only_a_reference_level_is_warned_of():
    with pytest.warns(gl.DataWarning, match="1 row with a level that the fit never saw"):
        GLMClassifier("~ line", penalty=0.01, contrasts={"line": "contr.treatment"}).fit(RARE[1:], Y[1:]).predict(RARE)
