"""fit_regularized against glmnet, and what a user does with its result."""

import json
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "regularized.json").read_text())
DATA = pd.DataFrame(RECORDED["data"])
TERMS = "x + z + u + g + h"


def fit(formula=f"hit ~ {TERMS}", data=DATA, family="binomial", **options):
    return gl.fit_regularized(formula, data, family, **options)


@pytest.mark.parametrize("case", RECORDED["cases"].values(), ids=RECORDED["cases"])
def test_glmnets_grid_losses_choices_and_coefficients(case):
    model = fit(f"{case['response']} ~ {TERMS}", family=case["family"], **{"folds": "fold"} | case["options"])
    assert len(model.cv) == len(model.penalty_path) == case["count"]
    for column in ("penalty", "loss", "std_error"):
        assert_allclose(model.cv[column][::6], case[column], 2e-5, err_msg=column)
    best = gl.update(model, penalty="min")
    assert (model.penalty, best.penalty) == pytest.approx((case["1se"], case["min"]))
    design, theirs = gl.model_matrix(model), pd.Series(case["params"], best.params.index)
    assert_allclose(design @ best.params, design @ theirs, atol=1e-4)
    # The lasso is indifferent to how the two levels of h split their effect.
    assert_allclose((best.params * design.std())[1:-2], (theirs * design.std())[1:-2], atol=2e-5)
    assert best.params.equals(best.penalty_path.loc[best.penalty].rename(None))


def test_a_new_rule_gives_what_a_new_fit_does():
    first = fit()
    reused, anew = gl.update(first, penalty="min"), fit(penalty="min")
    assert str(reused.summary()) == str(anew.summary()) != str(first.summary())
    assert gl.update(reused, ". ~ . - u").penalty == fit("hit ~ x + z + g + h", penalty="min").penalty


def test_a_given_penalty_has_the_whole_path_with_itself_in_it_and_no_losses():
    model, chosen = fit(penalty=0.03), fit()
    assert model.cv is None and model.penalty_path.index.is_monotonic_decreasing
    assert_allclose(model.penalty_path.drop(0.03), chosen.penalty_path, atol=1e-5)
    assert_allclose(fit(penalty=chosen.penalty).params, chosen.params, atol=1e-8)


def test_no_penalty_is_the_plain_fit():
    model, plain = fit(penalty=0), gl.fit(f"hit ~ {TERMS}", DATA, "binomial")
    assert_allclose(model.params[plain.params.index], plain.params, atol=1e-6)
    assert model.aic == pytest.approx(plain.aic) and model.params["ga"] == 0
    assert_allclose(model.penalty_path.iloc[:-1], fit().penalty_path, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_fit_does_not_depend_on_the_order_of_the_levels(l1_ratio):
    turned = DATA.astype({"g": pd.CategoricalDtype(list("edcba"), ordered=True)})
    one, other = (fit("hit ~ x * g", own, l1_ratio=l1_ratio, penalty=0.01) for own in (DATA, turned))
    assert len(one.params) == 12
    assert_allclose(other.params[one.params.index], one.params, atol=1e-7)


def test_contrasts_and_logical_columns_keep_their_coding():
    model = fit("hit ~ g + C(h, contr.sum) + I(x > 0)", penalty=0.01, contrasts={"g": "contr.treatment"})
    assert list(model.params.index[1:]) == ["gb", "gc", "gd", "ge", "C(h, contr.sum)1", "I(x > 0)TRUE"]


def test_an_unseen_level_gets_no_effect():
    model, row = fit("hit ~ x + g", l1_ratio=0, penalty=0.1), {"x": [1.0], "g": ["new"]}
    assert model.predict(row, type="link", unseen="zero").item() == pytest.approx(model.params.iloc[:2].sum())
    with pytest.raises(gl.DataError, match="new"):
        model.predict(row)


def test_frequency_weights_are_repeated_rows():
    counts = (2 * DATA["w"]).astype(int)
    weighted, repeated = (
        fit(freq_weights=counts, folds="fold"),
        fit(data=DATA.loc[DATA.index.repeat(counts)], folds="fold"),
    )
    assert_allclose(weighted.cv, repeated.cv, 1e-5)
    assert weighted.aic == pytest.approx(repeated.aic)


def test_random_folds_deal_out_the_observations_of_a_table_of_counts():
    table = DATA.groupby(["hit", "g"]).size().mul(40).rename("n").reset_index()
    model = fit("hit ~ g", table, freq_weights="n", penalty="min")
    assert model.cv["loss"].min() == pytest.approx(model.deviance / model.nobs, rel=0.01)


def test_merging_identical_rows_changes_no_loss(monkeypatch):
    data = DATA.loc[DATA.index.repeat(40), ["hit", "g", "h"]]
    merged = fit("hit ~ g + h", data, l1_ratio=0.5).cv
    monkeypatch.setattr("glmlite.fitting.frames.identical_rows.FEWEST_ROWS", 10**9)
    assert_allclose(fit("hit ~ g + h", data, l1_ratio=0.5).cv, merged, 1e-5)


def test_random_folds_are_those_of_cross_validate_and_follow_the_seed():
    model = fit(grid=[0.02], folds=5, rng=7)
    scores = gl.cross_validate(fit(penalty=0.02), 5, rng=7).scores
    assert model.cv["loss"].item() == pytest.approx(scores["deviance"] / len(DATA))
    assert not model.cv.equals(gl.update(model, rng=8).cv)
    drawn = fit(rng=np.random.default_rng(1))
    assert drawn.cv.equals(gl.update(drawn, l1_ratio=1).cv)


def test_cross_validate_predicts_a_level_that_a_fold_lacks():
    rare = DATA.assign(g=["only", *DATA["g"][1:]])
    for formula in ("hit ~ x + g", "hit ~ scale(x) + g"):
        assert gl.cross_validate(fit(formula, rare, penalty=0.02), "fold").predictions.notna().all()
        with pytest.warns(gl.DataWarning, match="leave out 1 prediction"):
            found = gl.cross_validate(fit(formula, rare, penalty=0.02, contrasts={"g": "contr.treatment"}), "fold")
        assert np.isnan(found.predictions[0])


def test_labels_of_folds_follow_the_rows_that_are_used():
    gappy = DATA.assign(x=DATA["x"].mask(DATA.index < 7), name="fold " + DATA["fold"].astype(str))
    expected = fit(data=gappy[7:].query("u > 0.1"), folds="fold").cv
    for folds in ("name", gappy["fold"].to_numpy(), gappy["name"][::-1]):
        assert_allclose(fit(data=gappy, folds=folds, subset="u > 0.1").cv, expected, 1e-6)
    assert "3-fold" in repr(gl.update(fit(folds="fold"), folds=3))


def test_an_unpenalised_factor_has_a_reference_and_a_plain_fit_at_the_start():
    model = fit(unpenalized=["g"], penalty=10)
    plain = gl.fit("hit ~ g", DATA, "binomial")
    assert_allclose(model.params[model.params != 0], plain.params, 1e-6)
    assert model.null_deviance == pytest.approx(plain.null_deviance)
    assert gl.update(model, ". ~ . - g").params.iloc[1:].eq(0).all()


def test_unpenalised_terms_separate_and_are_aliased_as_in_a_glm():
    data = DATA.assign(rare=(DATA.index < 30) * DATA["hit"] * (DATA["u"] > 0.5), twin=DATA["x"])
    with pytest.warns(gl.SeparationWarning, match="Only unpenalised terms"):
        model = fit("hit ~ x + twin + rare + g", data, unpenalized=["rare", "x", "twin"], penalty="min")
    assert model.params["rare"] == np.inf and np.isnan(model.params["twin"])
    assert (model.fittedvalues[data["rare"] > 0] == 1).all() and len(model.separation.rows) == data["rare"].sum()
    assert np.isfinite(model.cv["loss"]).all()


def test_a_fold_learns_nothing_of_its_own_rows():
    data = DATA.assign(
        flag=1.0 * (DATA["fold"] == 1) * (DATA["x"] > 0),
        amount=DATA["amount"] + 500 * (DATA["fold"] == 1) * (DATA["x"] > 0),
    )
    model = fit("amount ~ flag + u", data, "gaussian", unpenalized="flag", folds="fold")
    assert model.cv["loss"].min() > 0.9 * 500**2 * data["flag"].mean()


def test_a_row_that_its_folds_unpenalised_terms_rule_out_does_not_drown_the_loss():
    flag = DATA.index < 10
    data = DATA.assign(flag=flag, count=np.where(flag, 3 * (DATA.index == 0), DATA["count"]))
    with pytest.warns(gl.DataWarning, match="leave out 1 observation"):
        model = fit("count ~ x + flag", data, "poisson", unpenalized="flag", folds="fold")
    assert model.cv["std_error"].max() < 0.7 and model.params["x"] > 0.3


def test_an_impossible_held_out_mean_does_not_rule_out_the_small_penalties():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(size=199), 3.0]
    data = {"x": x, "y": rng.gamma(20, 1 / 20 / np.maximum(1.1 - x, 0.5 * (x > 1)))}
    with pytest.warns(gl.DataWarning, match="leave out 1 observation.*inverse link"):
        model = fit("y ~ x", data, "Gamma", penalty="min")
    assert np.isfinite(model.cv["loss"]).all() and model.penalty < model.cv["penalty"][0] / 10


def test_random_folds_part_a_few_events():
    data = DATA.assign(hit=DATA.index < 2)
    assert all(fit("hit ~ x", data, folds=2, rng=seed, grid=[0.1]).converged for seed in range(6))


def test_a_dot_leaves_out_the_labels_of_the_folds():
    assert list(fit("hit ~ .", DATA[["hit", "x", "fold"]], folds="fold").params.index) == ["(Intercept)", "x"]


def test_update_says_when_an_unpenalised_name_is_lost_to_a_new_one():
    with pytest.warns(gl.DataWarning, match=r"unpenalized= names 'poly\(x, 2\)'"):
        gl.update(fit("hit ~ poly(x, 2) + u", unpenalized="poly(x, 2)", penalty=0.1), ". ~ poly(x, 3) + u")


def test_theta_and_the_coefficients_maximise_the_penalised_likelihood_together():
    quine = gl.datasets.quine()
    model = fit("Days ~ Eth + Age", quine, "negative.binomial", l1_ratio=0, penalty=0.2)
    design = gl.model_matrix(model).to_numpy()

    def objective(values):
        theta, mu = np.exp(values[0]), np.exp(design @ values[1:])
        fit = stats.nbinom.logpmf(quine["Days"], theta, theta / (theta + mu)).mean()
        return 0.1 * np.square(values[1:] * design.std(axis=0)).sum() - fit

    found = optimize.minimize(objective, np.r_[0, 3, np.zeros(6)], tol=1e-12).x
    assert_allclose([np.log(model.theta), *model.params], found, atol=1e-4)
    chosen = gl.update(model, penalty="min")
    assert_allclose(gl.update(model, penalty=chosen.penalty).params, chosen.params, atol=1e-6)
    assert len(chosen.cv) == len(chosen.penalty_path)


def test_the_summary_has_the_penalty_the_loss_and_what_survives_and_no_tests():
    model = fit(folds="fold")
    text, row = str(model.summary()), model.cv.set_index("penalty").loc[model.penalty]
    assert f"{model.penalty:.4g}, lasso, by 5-fold cross-validation (1se)" in text and f"{row['loss']:.3f}"[:-1] in text
    survivors, dropped = text.partition("Nonzero coefficients:")[2].split("Shrunk to zero: ")
    assert all((f"\n{name} " in survivors) == bool(value) for name, value in model.params.items())
    assert "u" in dropped.split(".")[0].split(", ") and model.params["u"] == 0
    assert "Pr(" not in text and "Std. Error" not in text
    assert gl.glance(model)[["cv_loss", "nonzero"]].tolist() == [row["loss"], row["nonzero"]]
    assert model.pvalues.isna().all() and list(gl.tidy(model)) == list(gl.avg_slopes(model)) == ["estimate"]


def test_the_summary_says_when_the_choice_is_at_an_end_of_the_grid():
    assert "still falling" in str(fit(grid=[0.3, 0.2, 0.1], penalty="min").summary())
    assert "infinite penalty" in str(fit("hit ~ u", l1_ratio=0).summary())
    assert "(none)" in str(fit("hit ~ 0 + u", penalty=10).summary())
    assert "still falling" not in str(fit().summary())


def test_levels_stay_text():
    model = fit("hit ~ g", DATA.replace({"b": "<b>$x^$"}), penalty=0.001)
    assert "<b>$" not in model.summary()._repr_html_()
    plt.switch_backend("Agg")
    figure = gl.plot(model, "path")
    figure.canvas.draw()
    assert "g<b>$x^$" in [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    plt.close(figure)


def test_the_plots_show_the_results_own_numbers():
    plt.switch_backend("Agg")
    model = fit()
    points, at_1se, _ = gl.plot(model).axes[0].lines
    assert_allclose(np.transpose(points.get_data()), model.cv[["penalty", "loss"]])
    assert at_1se.get_xdata()[0] == model.penalty
    assert_allclose(gl.plot(model, "path", terms="x").axes[0].lines[0].get_ydata(), model.penalty_path["x"])
    with pytest.raises(gl.GlmliteError, match="needs a penalty that cross-validation chose"):
        gl.plot(fit(penalty=0.1), "cv")
    plt.close("all")


@pytest.mark.parametrize("penalty", [0.02, "min"])
def test_a_saved_or_pickled_model_has_its_path_and_its_losses(penalty, tmp_path):
    model = fit(penalty=penalty, unpenalized="h", folds=DATA["fold"].to_numpy())
    unpickled = pickle.loads(pickle.dumps(model))
    model.save(tmp_path / "model.json")
    for other in (gl.load(tmp_path / "model.json"), unpickled):
        assert other.penalty_path.equals(model.penalty_path) and str(other.cv) == str(model.cv)
    assert gl.update(unpickled, l1_ratio=0.5).params.equals(gl.update(model, l1_ratio=0.5).params)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": -0.1}, r"penalty=-0.1 is negative"),
        ({"penalty": np.nan}, "not a finite number"),
        ({"penalty": "lambda.min"}, "penalty='min'"),
        ({"penalty": "l2"}, "l1_ratio="),
        ({"penalty": [0.1, 0.2]}, "grid="),
        ({"l1_ratio": 1.5}, "l1_ratio=1.5 must be"),
        ({"alpha": 1}, "l1_ratio= for glmnet's alpha.*penalty= for"),
        ({"grid": [0.1, 0]}, "each above zero"),
        ({"folds": 1}, "folds=1 must be"),
        ({"folds": 91}, "more than the fit's 90 observations"),
        ({"folds": np.ones(90)}, "same in every row"),
        ({"folds": "hit"}, r"Without fold \d, hit has one class only"),
        ({"unpenalized": ["xx"]}, "unpenalized names 'xx'"),
        ({"unpenalized": [0, 1]}, "must name terms"),
        ({"unpenalized": ["x", "z", "u", "g", "h"]}, "no penalty to choose"),
        ({"standardize": "no"}, "True or False"),
        ({"subset": "hit == 1"}, "same in every row"),
        ({"cluster": "fold"}, "one label in folds="),
    ],
    ids=str,
)
def test_bad_input_is_named(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(**options)


def test_a_fold_that_has_the_only_events_is_named():
    data = DATA.assign(hit=(DATA["fold"] == 3) & (DATA["x"] > 0))
    with pytest.raises(gl.DataError, match="Without fold 3, hit has one class only"):
        fit(data=data, folds="fold")
