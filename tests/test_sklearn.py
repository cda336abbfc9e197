"""The estimators inside scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import glmlite as gl
from glmlite.sklearn import GLMClassifier, GLMRegressor

BATCHES = gl.datasets.batches()
X, Y = BATCHES[["process", "purity"]], BATCHES["fault"]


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
