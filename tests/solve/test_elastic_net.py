"""The elastic net's solver: its optimality conditions, and the columns, links and sizes that are hard for it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support.elastic_net import Case, random_case, violations

import glmlite as gl
from glmlite.solve.regularized import descent, driver


def whole_path(case):
    """With the model, and without a ridge's first point, which stands for an infinite penalty."""
    model = case.fit(penalty=1e30)
    return model, model.penalty_path.iloc[1 + (case.options["l1_ratio"] == 0) :]


@pytest.mark.parametrize("seed", range(40))
def test_every_point_of_a_random_path_is_optimal(seed):
    case = random_case(seed)
    model, path = whole_path(case)
    assert len(path) >= 4
    assert violations(case, model, path).max() < 1e-5
    penalty = path.index[len(path) // 2]
    alone = case.fit(penalty=penalty)
    assert violations(case, alone, alone.params.to_frame(penalty).T).max() < 1e-7


@pytest.mark.parametrize("seed", [1, 4, 10])
def test_so_is_one_on_rows_enough_for_codes_and_an_old_curvature(seed):
    case = random_case(seed, rows=6000)
    assert violations(case, *whole_path(case)).max() < 1e-5


def test_the_judge_sees_a_wrong_coefficient():
    case = random_case(1)
    model, path = whole_path(case)
    assert violations(case, model, path.iloc[5:] * 1.001).min() > 1e-5


def pricing(l1_ratio):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.zipf(1.3, 3000) % 150, "b": rng.integers(80, size=3000)}).astype("category")
    data = data.assign(x=rng.normal(size=3000), w=1, o=0.0)
    data["y"] = rng.poisson(np.exp(0.3 * data["x"] + rng.normal(size=150)[data["a"].astype(int)] / 2 - 1))
    return Case("y ~ a + b + x", data, "poisson", {"l1_ratio": l1_ratio, "standardize": True, "unpenalized": []})


@pytest.mark.parametrize("is_unformed", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_large_factors_by_elimination_and_by_conjugate_gradients(l1_ratio, is_unformed, monkeypatch):
    monkeypatch.setattr(descent, "is_cheaper_unformed", lambda layout, rows: is_unformed)
    case = pricing(l1_ratio)
    assert violations(case, *whole_path(case)).max() < 1e-5


def wide(rows=40, columns=600):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return data.assign(y=data["x0"] - data["x1"] + rng.normal(size=rows))


@pytest.mark.parametrize("rows", [40, 700])
def test_a_ridge_and_its_degrees_of_freedom_are_those_of_the_closed_form(rows):
    data = wide(rows)
    model = gl.fit_regularized("y ~ .", data, penalty=3.0, l1_ratio=0)
    x, y = stats.zscore(data.drop(columns="y").to_numpy()), data["y"].to_numpy()
    hat = x @ np.linalg.solve(x.T @ x + rows * 3.0 / y.std() * np.eye(x.shape[1]), x.T) + 1 / rows
    assert_allclose(model.fittedvalues, hat @ y, atol=1e-7)
    assert model.nobs - model.df_resid == pytest.approx(np.trace(hat))


def test_a_penalty_far_below_the_grid_interpolates_with_no_more_columns_than_rows():
    data = wide()
    model = gl.fit_regularized("y ~ .", data, penalty=1e-8)
    assert model.converged and np.count_nonzero(model.params) <= len(data)
    assert_allclose(model.fittedvalues, data["y"], atol=1e-5)


@pytest.mark.parametrize(
    ("family", "inside", "row_score"),
    [
        (gl.Binomial("log"), -1, lambda y, eta: np.where(y, 1, np.exp(eta) / np.expm1(eta))),
        (gl.Poisson("identity"), 1, lambda y, eta: y / eta - 1),
        (gl.Poisson("sqrt"), 1, lambda y, eta: 2 * y / eta - 2 * eta),
    ],
    ids=["log", "identity", "sqrt"],
)
def test_on_a_links_boundary_the_rows_there_take_up_what_the_penalty_does_not(family, inside, row_score):
    rng = np.random.default_rng(2)
    x = stats.zscore(rng.normal(size=(80, 2)))
    y = x[:, 0] > 0.5 * rng.normal(size=80) if family.takes_trials else rng.poisson(np.exp(2 * x[:, 0]))
    model = gl.fit_regularized("y ~ a + b", {"y": y, "a": x[:, 0], "b": x[:, 1]}, family, penalty=0.002)
    design, eta = np.c_[np.ones(80), x], model.linear_predictor.to_numpy()
    assert 0 < (inside * eta).min() < 1e-6 and model.params.all()
    left = design.T @ row_score(y, eta) / 80 - 0.002 * np.sign(model.params.to_numpy()) * [0, 1, 1]
    assert optimize.nnls(-inside * design[inside * eta < 1e-6].T, left)[1] < 1e-6


BIRTHS = gl.datasets.birthwt()


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("shift", [1e4, 1e9])
def test_constant_and_far_shifted_columns_change_no_prediction(shift, l1_ratio):
    plain = gl.fit_regularized("low ~ lwt + age + ht", BIRTHS, "binomial", l1_ratio=l1_ratio, penalty="min")
    awkward = BIRTHS.assign(lwt=BIRTHS["lwt"] * 1e-9, age=BIRTHS["age"] + shift, one=0.1, label="same")
    model = gl.fit_regularized("low ~ lwt + age + ht + one + label", awkward, "binomial", "min", l1_ratio)
    assert_allclose(model.fittedvalues, plain.fittedvalues, atol=1e-8)
    assert (model.params[["one", "labelsame"]] == 0).all()


@pytest.mark.parametrize("l1_ratio", [1, 0.9])
@pytest.mark.parametrize("intercept", ["1", "0"])
def test_twins_share_their_effect(l1_ratio, intercept):
    data = BIRTHS.assign(twin=5 * int(intercept) - 2 * BIRTHS["lwt"])
    model = gl.fit_regularized(f"low ~ {intercept} + lwt + twin + ht", data, "binomial", "min", l1_ratio)
    assert model.params["lwt"] < 0
    assert_allclose(model.penalty_path["lwt"], -2 * model.penalty_path["twin"], atol=1e-9)
    if l1_ratio == 1:
        alone = gl.update(model, ". ~ . - twin")
        assert_allclose(model.fittedvalues, alone.fittedvalues)
        assert_allclose(
            model.penalty_path.iloc[:, 0] * int(intercept) + 5 * int(intercept) * model.penalty_path["twin"],
            alone.penalty_path.iloc[:, 0] * int(intercept),
        )
        assert model.aic == pytest.approx(alone.aic)


@pytest.mark.parametrize("means", [[10, 0], [10, 7, 1, 0]], ids=str)
def test_a_tie_among_balanced_levels_does_not_depend_on_their_order(means):
    def unseen(labels):
        model = gl.fit_regularized("y ~ g", {"g": labels * 20, "y": means * 20}, penalty=0.01)
        assert model.nobs - model.df_resid == len(means)
        return model.predict({"g": ["new"]}, unseen="zero").item()

    labels = list("abcd")[: len(means)]
    assert unseen(labels) == pytest.approx(unseen(labels[::-1]), abs=1e-3)
    assert len(means) > 2 or unseen(labels) == pytest.approx(5)


def test_a_far_shifted_response_converges():
    plain, shifted = (
        gl.fit_regularized("bwt ~ lwt + age + ht", BIRTHS.assign(bwt=BIRTHS["bwt"] + shift), penalty="min")
        for shift in (0, 1e14)
    )
    assert shifted.converged
    assert_allclose(shifted.params[1:], plain.params[1:], 1e-3)


def test_columns_that_swap_their_entries_between_partitions_are_no_twins():
    data = pd.DataFrame(
        {"a": np.r_[np.arange(20) % 3, np.arange(20) % 2], "b": np.r_[np.arange(20) % 2, np.arange(20) % 3]}
    )
    data["y"] = data["b"] + np.sin(np.arange(40))
    assert gl.fit_regularized("y ~ a + b", dd.from_pandas(data, npartitions=2), penalty=0.01).params["b"] > 0.5


def test_without_an_intercept_a_constant_column_serves_as_one():
    own = gl.fit_regularized("low ~ 0 + two + lwt", BIRTHS.assign(two=2.0), "binomial", penalty=0.02)
    assert_allclose(own.fittedvalues, gl.fit_regularized("low ~ lwt", BIRTHS, "binomial", penalty=0.02).fittedvalues)


def test_a_ridge_on_a_weak_signal_has_a_path():
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=20_000)), "y": rng.logistic(size=20_000) < 0.15 * x}
    model = gl.fit_regularized("y ~ x", data, "binomial", "min", l1_ratio=0)
    assert model.params["x"] > 0.8 * gl.fit("y ~ x", data, "binomial").params["x"]


@pytest.mark.parametrize("kept", [0, 2**23], ids=["read in each pass", "read once"])
def test_partitions_give_the_fit_of_the_whole(kept, monkeypatch):
    monkeypatch.setattr(driver, "_WORTH_KEEPING", kept)
    data = BIRTHS.assign(fold=np.arange(189) % 3)
    options = {"folds": "fold", "grid": [0.08, 0.04, 0.02], "penalty": "min", "unpenalized": "age"}
    whole, parted = (
        gl.fit_regularized("low ~ lwt + age + factor(race)", own, "binomial", **options)
        for own in (data, dd.from_pandas(data, npartitions=2))
    )
    assert_allclose(parted.cv, whole.cv, 1e-6)
    assert_allclose(parted.params, whole.params, 1e-7)


def test_random_folds_of_partitions_are_the_same_in_every_pass(monkeypatch):
    def losses():
        parts = dd.from_pandas(BIRTHS, npartitions=3)
        return gl.fit_regularized("low ~ lwt + ht", parts, "binomial", folds=3, grid=[0.05, 0.01]).cv

    read_once = losses()
    monkeypatch.setattr(driver, "_WORTH_KEEPING", 0)
    assert_allclose(losses(), read_once, 1e-6)


def test_the_threads_change_no_digit():
    data = wide(300, 2000)
    one, two = (
        gl.fit_regularized("y ~ .", data, folds=3, grid=[0.3, 0.15, 0.1], control=gl.Control(threads=count))
        for count in (1, 2)
    )
    assert one.cv.equals(two.cv) and one.params.equals(two.params)


def test_a_cap_on_the_steps_is_reported():
    with pytest.warns(gl.ConvergenceWarning, match="did not converge"):
        model = gl.fit_regularized("low ~ lwt + ht", BIRTHS, "binomial", "min", control=gl.Control(maxit=1))
    assert not model.converged
