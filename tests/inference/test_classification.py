"""ROC curves, confusion, calibration and measures of fit."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "binary.json").read_text("utf-8"))
BIRTHS = gl.datasets.birthwt()
TRAIN, NEW = BIRTHS.iloc[::2], BIRTHS.iloc[1::2]
MEASURES = list(RECORDED["train"]["measures"])


@pytest.fixture(scope="module")
def model():
    return gl.fit("low ~ lwt + smoke", TRAIN, "binomial")


def figures(model, data=None):
    """Every number that the functions give."""
    curve = gl.roc(model, data)
    tables = (curve.curve, gl.confusion(model, data), gl.calibration(model, data), gl.glance(model, data)[MEASURES])
    return np.r_[curve.auc, curve.lower, gl.hosmer_lemeshow(model, data).statistic, *map(np.ravel, tables)]


@pytest.mark.parametrize(("part", "data", "df"), [("train", None, 3), ("new", NEW, 5)])
def test_agrees_with_r(model, part, data, df):
    recorded, found = RECORDED[part], gl.roc(model, data)
    assert_allclose([found.lower, found.auc, found.upper], recorded["auc"])
    for name in ("sensitivity", "specificity"):
        assert_allclose(found.curve[name], recorded[name], atol=1e-11)
    assert gl.confusion(model, data, threshold=0.3).to_numpy().tolist() == recorded["confusion"]
    for name in ("trials", "events"):
        assert gl.calibration(model, data, bins=5)[name].tolist() == recorded[name]
    test = gl.hosmer_lemeshow(model, data, bins=5)
    assert_allclose([test.statistic, test.df], [recorded["hosmer_lemeshow"], df])
    assert test.pvalue == pytest.approx(stats.chi2.sf(recorded["hosmer_lemeshow"], df))
    assert gl.glance(model, data)[MEASURES].to_dict() == pytest.approx(recorded["measures"])


@pytest.mark.parametrize("seed", range(3))
def test_grouped_and_weighted_rows_count_as_their_trials(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.integers(0, 25, 150), "w": rng.integers(0, 4, 150)})
    rows["y"] = rng.binomial(1, 0.2 + rows["x"] / 40)
    trials = rows.loc[rows.index.repeat(rows["w"])]
    groups = trials.groupby("x")["y"].agg(k="sum", n="size").reset_index()
    expected = figures(gl.fit("y ~ x", trials, "binomial"))
    for formula, data, options in (
        ("y ~ x", rows, {"weights": "w"}),
        ("y ~ x", rows, {"freq_weights": "w"}),
        ("cbind(k, n - k) ~ x", groups, {}),
        ("k / n ~ x", groups, {"weights": "n"}),
    ):
        model = gl.fit(formula, data, "binomial", **options)
        assert_allclose(figures(model), expected, rtol=1e-5)
        assert_allclose(figures(model, data), expected, rtol=1e-5)


@pytest.mark.parametrize("link", ["probit", "cauchit", "loglog", gl.CDFLink(stats.expon())], ids=str)
def test_the_area_is_the_share_of_pairs_ranked_rightly(link):
    model = gl.fit("low ~ lwt + smoke", TRAIN, "binomial", link=link)
    rows = NEW.assign(lwt=NEW["lwt"] * 1.5)
    predicted, events = model.predict(rows).to_numpy().round(12), rows["low"].to_numpy() == 1
    assert gl.roc(model, rows).auc == pytest.approx(
        (np.sign(predicted[events, None] - predicted[~events]).mean() + 1) / 2
    )


def test_probabilities_that_round_to_one_keep_their_order_and_likelihood():
    model = gl.fit("y ~ x", {"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 1, 0, 1, 1]}, "binomial", link="cloglog")
    rows = {"x": [5, 6, 7, 8], "y": [0, 0, 1, 1]}
    assert (model.predict(rows) == 1).all()
    assert gl.roc(model, rows).auc == 1
    log_likelihood = -np.exp(model.predict(rows, type="link")[:2]).sum()
    assert gl.glance(model, rows)["r2_mcfadden"] == pytest.approx(1 - log_likelihood / (4 * np.log(0.5)))


def test_separation_gives_the_limits():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("y ~ x", {"y": [0, 0, 0, 1, 1, 1], "x": range(6)}, "binomial")
    assert gl.roc(model).auc == 1
    assert gl.confusion(model).to_numpy().tolist() == [[3, 0], [0, 3]]
    assert_allclose(gl.glance(model)[MEASURES], [1, 1, 1, 1, 0])


def test_one_outcome_alone_has_no_null_model_to_beat(model):
    rows = NEW[NEW["low"] == 0]
    measures = gl.glance(model, rows)
    assert measures[["r2_mcfadden", "r2_nagelkerke", "r2_tjur"]].isna().all()
    assert measures["brier"] == pytest.approx(np.square(model.predict(rows)).mean())


def test_few_distinct_predictions_get_a_bin_each():
    table = gl.calibration(gl.fit("low ~ factor(race)", BIRTHS, "binomial"))
    assert sorted(table["trials"]) == sorted(BIRTHS["race"].value_counts())
    assert_allclose(table["predicted"], table["observed"])
    assert_allclose(table["lower"], gl.proportion(table["events"], table["trials"], interval="wilson").lower)


def test_labels_name_the_confusion_table():
    rows = BIRTHS.assign(low=np.where(BIRTHS["low"], "yes", "no"))
    table = gl.confusion(gl.fit("low ~ lwt", rows, "binomial"), rows[rows["low"] == "yes"], threshold=0)
    assert table.to_dict("index") == {"no": {"no": 0, "yes": 0}, "yes": {"no": 0, "yes": 59}}


def test_incomplete_new_rows_are_left_out(model):
    holes = pd.concat([NEW, TRAIN[:3].assign(lwt=np.nan), TRAIN[3:6].assign(low=np.nan)])
    assert_allclose(figures(model, holes), figures(model, NEW))


def test_a_matrix_model_takes_a_pair(model):
    train, new = (gl.model_matrix("~ lwt + smoke", rows) for rows in (TRAIN, NEW))
    assert_allclose(figures(gl.fit_matrix(train, TRAIN["low"], "binomial"), (new, NEW["low"])), figures(model, NEW))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: gl.roc(gl.fit("bwt ~ lwt", BIRTHS)), "yes/no"),
        (lambda model: gl.roc(model, NEW[NEW["low"] == 1]), "both outcomes"),
        (lambda model: gl.roc(model, NEW.drop(columns="low")), "'low'"),
        (lambda model: gl.roc(model, NEW[:0]), "no rows"),
        (lambda model: gl.confusion(model, threshold=50), "threshold=50"),
        (lambda model: gl.calibration(model, bins=0), "bins=0"),
        (lambda _: gl.hosmer_lemeshow(gl.fit("low ~ smoke", BIRTHS, "binomial")), "only 2 bins"),
    ],
)
def test_bad_input(model, call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call(model)


def test_clusters_of_copies_count_once():
    rows = BIRTHS.assign(mother=np.arange(len(BIRTHS)))
    copies = pd.concat([rows] * 3, ignore_index=True)
    formulas = "low ~ lwt + smoke", "low ~ age"
    plain = [gl.fit(formula, rows, "binomial") for formula in formulas]
    one = gl.fit(formulas[0], copies, "binomial", cluster="mother")
    for cluster in "mother", None:
        other = gl.fit(formulas[1], copies.sample(frac=1, random_state=0), "binomial", cluster=cluster)
        for test in gl.roc_test(one, other), gl.roc_test(other, one):
            assert_allclose(test.std_error, gl.roc_test(*plain).std_error)
            assert "Obuchowski" in test.name
    assert_allclose(gl.roc(one).std_error, gl.roc(plain[0]).std_error)


def test_the_clustered_error_is_near_the_jackknifes():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(150), 6)
    x, shared = rng.normal(size=(2, 150))[:, group]
    rows = pd.DataFrame({"x": x, "group": group, "y": x + shared + rng.normal(size=900) > 0})
    clustered, plain = (gl.fit("y ~ x", rows, "binomial", cluster=own) for own in ("group", None))
    areas = [gl.roc(plain, rows[group != own]).auc for own in range(150)]
    assert_allclose(gl.roc(clustered).std_error, np.sqrt(149 * np.var(areas)), rtol=0.03)


def test_clusters_that_cannot_be_allowed_for_are_mentioned():
    with pytest.warns(gl.GlmliteWarning, match="as independent"):
        gl.roc(gl.fit("low ~ lwt", TRAIN, "binomial", cluster="age"), NEW)
    with pytest.warns(gl.GlmliteWarning, match="as independent"):
        gl.roc_test(*(gl.fit(f"low ~ {own}", TRAIN, "binomial", cluster=own) for own in ("age", "lwt")))
