"""Cross-validation: against R, and against refits that are written out."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from inference.test_bootstrap import BIRTHS, CHOICE, DATA, FITS, R, simulated
from numpy.testing import assert_allclose

import glmlite as gl

FOLDS = np.arange(len(DATA)) % 3
LEARNING = {
    "spline": partial(gl.fit, "count ~ ns(x, 3) + g", family="poisson", exposure="w"),
    "ordinal spline": partial(gl.fit_ordinal, "grade ~ ns(x, 2)", cluster="firm"),
    "mean": partial(gl.fit, "amount ~ I(x > mean(x))", freq_weights="count + 1"),
}


def test_agrees_with_r():
    scores = gl.cross_validate(gl.fit("low ~ lwt + smoke", BIRTHS, "binomial"), 189).scores
    assert_allclose(scores["brier"], R["leave_one_out"], 1e-8)
    gappy = BIRTHS.assign(lwt=BIRTHS["lwt"].mask(BIRTHS["age"] > 31))
    model = gl.fit("bwt ~ ns(age, 3) + lwt", gappy, "Gamma", link="log")
    predictions = gl.cross_validate(model, np.arange(1, 190) % 4).predictions
    assert_allclose(predictions, R["out_of_fold"], 1e-7)
    assert predictions.index.equals(model.fittedvalues.index)


@pytest.mark.parametrize("name", [*(name for name in FITS if name != "subset"), *LEARNING])
def test_each_fold_is_a_whole_refit(name):
    fit = (FITS | LEARNING)[name]
    found = gl.cross_validate(fit(DATA), FOLDS)
    pairs = [(fit(DATA[fold != FOLDS]), DATA[fold == FOLDS]) for fold in range(3)]
    assert_allclose(found.predictions, pd.concat([own.predict(rows) for own, rows in pairs]).sort_index(), 1e-6)
    held_out = sum(gl.glance(own, rows) for own, rows in pairs)
    assert found.scores.index.equals(held_out.index) and found.scores["nobs"] == held_out["nobs"]
    if name != "theta":
        assert_allclose(found.scores["deviance"], held_out["deviance"], 1e-6)


@pytest.mark.parametrize("formula", ["choice ~ wait + gcost", "choice ~ wait + ns(gcost, 2)"])
def test_choosers_stay_whole(formula):
    trips = gl.datasets.travel_mode().sample(frac=1, random_state=0)
    fit, folds = partial(gl.fit_choice, formula, **CHOICE.keywords), trips["individual"].astype(int) % 2
    found = gl.cross_validate(fit(trips), folds)
    pairs = [(fit(trips[folds != fold]), trips[folds == fold]) for fold in range(2)]
    expected = pd.concat([own.predict(rows) for own, rows in pairs]).sort_index()
    pd.testing.assert_frame_equal(found.predictions, expected)
    assert_allclose(found.scores["deviance"], sum(gl.glance(own, rows)["deviance"] for own, rows in pairs))
    assert "210 choosers" in repr(gl.cross_validate(fit(trips), 3, rng=0))
    with pytest.raises(gl.DataError, match="one chooser's rows"):
        gl.cross_validate(fit(trips), "mode")


def test_clusters_stay_whole():
    model = gl.fit("amount ~ x", DATA, cluster="firm")
    assert_allclose(gl.cross_validate(model, 25).predictions, gl.cross_validate(model, "firm").predictions)
    assert "150 rows" in gl.cross_validate(model, cluster=False).design


@pytest.mark.parametrize("formula", ["amount ~ x", "amount ~ ns(x, 2)"])
def test_frequency_weights_are_dealt_as_observations(formula):
    data = DATA.head(15).assign(times=lambda rows: 1 + rows["row"] % 3)
    written_out = gl.cross_validate(gl.fit(formula, data.loc[data.index.repeat(data["times"])]), 30)
    found = gl.cross_validate(gl.fit(formula, data, freq_weights="times"), 30)
    assert_allclose(found.scores, written_out.scores)
    assert_allclose(found.predictions, written_out.predictions.groupby(level=0).mean())


@pytest.mark.parametrize("formula", ["amount ~ x + g", "amount ~ ns(x, 2) + g"])
@pytest.mark.parametrize("level", ["0 first", "z"])
def test_an_unseen_level_is_reported(formula, level):
    data = DATA.assign(g=DATA["g"].mask(DATA["row"].isin([3, 6]), level))
    with pytest.warns(gl.DataWarning, match=f"2 predictions.*'{level}' of g"):
        found = gl.cross_validate(gl.fit(formula, data), FOLDS)
    assert found.predictions.index[found.predictions.isna()].tolist() == [3, 6]
    assert found.scores["nobs"] == 148 and "2 predictions" in repr(found) and "2 predictions" in found._repr_html_()


@pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")
@pytest.mark.parametrize("fit", [gl.fit_multinomial, gl.fit_ordinal])
@pytest.mark.parametrize("right", ["x", "ns(x, 2)"])
@pytest.mark.parametrize("rare", [-1, 1.5, 7])
def test_an_unseen_outcome_has_no_probability(fit, right, rare):
    data = DATA.assign(grade=DATA["grade"].astype(float).mask(DATA["row"].isin([3, 6]), rare))
    found = gl.cross_validate(fit(f"grade ~ {right}", data), FOLDS)
    assert found.scores["deviance"] == np.inf and found.scores["nobs"] == 150 and found.notices
    expected = fit(f"grade ~ {right}", data[FOLDS != 0]).predict(data[FOLDS == 0])
    assert_allclose(found.predictions.loc[expected.index, expected.columns], expected, 1e-5)


def test_a_separated_fold_is_reported():
    data = DATA.assign(hit=DATA["hit"] & ((DATA["g"] != "c") | (FOLDS == 1)))
    with pytest.warns(gl.SeparationWarning, match="without fold 1"):
        assert gl.cross_validate(FITS["logit"](data), FOLDS).scores["deviance"] == np.inf


def test_labels_for_the_rows_used_and_rows_without_weight():
    data = DATA.assign(x=DATA["x"].mask(DATA["row"] < 9), w=DATA["w"].mask(DATA["row"] > 140, 0))
    model = gl.fit("amount ~ x", data, weights="w")
    expected = gl.cross_validate(model, FOLDS).predictions
    for folds in (FOLDS[9:], pd.Series(FOLDS)[:8:-1], list(map(str, FOLDS[9:])), "row %% 3"):
        assert_allclose(gl.cross_validate(model, folds).predictions, expected)
    found = gl.cross_validate(model, 4, rng=0)
    assert found.predictions.notna().sum() == 141 and found.scores["nobs"] == model.nobs


def test_matrices_pickles_and_threads():
    data = simulated(20_000)
    model = gl.fit("hit ~ 0 + x + w", data, "binomial", control=gl.Control(threads=1))
    expected = gl.cross_validate(model, 4, rng=0).predictions
    assert expected.equals(gl.cross_validate(gl.update(model, control=gl.Control(threads=3)), 4, rng=0).predictions)
    for other in (
        gl.fit_matrix(data[["x", "w"]].to_numpy(), data["hit"], "binomial"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_allclose(gl.cross_validate(other, 4, rng=0).predictions, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds=1"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": 151}, "more than the fit's 150 rows"),
        ({"folds": None}, "folds must be"),
        ({"folds": [1, 2]}, "length 2"),
        ({"folds": np.ones(150)}, "same in every row"),
        ({"folds": "ifelse(x > 0, NA, firm)"}, "is missing in"),
        ({"folds": "g"}, "No fold can be predicted"),
        ({"folds": "firm", "rng": 0}, "for random folds"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.cross_validate(gl.fit("amount ~ x + g", DATA), **options)
