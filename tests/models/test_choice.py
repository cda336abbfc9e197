"""Conditional logit against survival::clogit, and nested logit against its definition."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize
from support.outcomes import (
    DATA,
    LONG,
    assert_as_in_r,
    assert_close,
    assert_inference_agrees_with_refits,
    assert_same_fit,
    each_case,
)

import glmlite as gl

TRIPS = gl.datasets.travel_mode().rename(columns={"individual": "id", "choice": "chosen"})
NESTS = {"fly": ["air"], "ground": ["train", "bus", "car"]}


def fit(formula, data=LONG, **options):
    return gl.fit_choice(formula, data, **{"chooser": "id", "alternative": "mode", **options})


@each_case("choice")
def test_as_in_r(case):
    shuffled = LONG.sample(frac=1, random_state=0)
    assert_as_in_r(lambda formula, **options: fit(formula, shuffled, **options), case)


def test_names():
    names = ["(Intercept):air", "(Intercept):bus", "cost", "x:air", "x:bus", "wait:air", "wait:bus", "wait:car"]
    assert list(fit("chosen ~ cost | x | wait", reference="car").params.index) == names


def test_inference():
    data = LONG.assign(x=LONG["cost"])
    assert_inference_agrees_with_refits(fit("chosen ~ wait + x", data), fit("chosen ~ wait", data))


def test_choosers_terms_are_a_multinomial_model():
    long = DATA.reset_index(names="id").merge(pd.Series(["blue", "green", "red"], name="mode"), how="cross")
    assert_close(fit("I(party == mode) ~ 0 | x", long).predict(), gl.fit_multinomial("party ~ x", DATA).predict())


def test_polars():
    model = fit("chosen ~ cost | x", pl.from_pandas(LONG))
    assert_close(model.predict(pl.from_pandas(LONG)), fit("chosen ~ cost | x").predict())


def nested_shares(b, data):
    """For air, train, bus and car, from three constants, a price's and a wait's coefficients, and λ."""
    utility = np.r_[0, b[:3]] + (data[["gcost", "wait"]].to_numpy() @ b[3:5]).reshape(-1, 4)
    ground = np.exp(utility[:, 1:] / b[5])
    total = ground.sum(axis=1, keepdims=True)
    odds = np.c_[np.exp(utility[:, 0]), ground * total ** (b[5] - 1)]
    return odds / odds.sum(axis=1, keepdims=True)


def test_nested_logit_and_its_profile():
    model = fit("chosen ~ gcost + wait", TRIPS.sample(frac=1, random_state=0), nests=NESTS)
    estimate, errors = model.params.to_numpy(), model.bse.to_numpy()

    def deviance(b):
        return -2 * np.log(nested_shares(b, TRIPS).ravel()[TRIPS["chosen"] == "yes"]).sum()

    def least_with(scale):
        return optimize.minimize(lambda z: deviance(np.r_[estimate[:5] + z * errors[:5], scale]), np.zeros(5)).fun

    assert_close(model.predict(), nested_shares(estimate, TRIPS))
    assert_close(least_with(estimate[5]), model.deviance)
    assert_close([least_with(end) - model.deviance for end in model.conf_int("iv:ground").iloc[0]], [3.84146] * 2, 1e-3)
    assert (gl.drop1(model, test="Rao")["Rao score"].iloc[1:] > 0).all()


def test_elasticities_and_repricing():
    model = fit("chosen ~ gcost + wait", TRIPS, nests=NESTS)
    dearer = TRIPS.assign(gcost=TRIPS["gcost"] * np.where(TRIPS["mode"] == "bus", 1 + 1e-6, 1))
    expected = np.log(nested_shares(model.params.to_numpy(), dearer).mean(axis=0) / model.predict().mean()) / 1e-6
    assert_close(gl.elasticities(model, "gcost").loc["gcost of bus", "estimate"], expected, 1e-5)
    assert_close(model.predict(dearer), nested_shares(model.params.to_numpy(), dearer))


def test_removed_alternative_gives_its_share_in_proportion():
    model = fit("chosen ~ gcost | income", TRIPS)
    others = model.predict().assign(bus=0.0)
    found = model.predict(TRIPS[TRIPS["mode"] != "bus"].drop(columns="chosen"))
    assert_close(found, others.div(others.sum(axis=1), axis=0))


def test_willingness_to_pay():
    model = fit("chosen ~ cost + wait | 0")
    cost, wait = model.params
    gradient = np.array([-wait / cost**2, 1 / cost])
    expected = [wait / cost, np.sqrt(gradient @ model.cov_params().to_numpy() @ gradient)]
    assert_close(gl.delta_method(model, "wait / cost").iloc[0, :2], expected)


def test_missing_rows():
    # The first traveller did not fly, and the second drove.
    gaps = TRIPS.assign(gcost=TRIPS["gcost"].mask(TRIPS.index.isin([0, 7])))
    with pytest.warns(gl.GlmliteWarning, match="not on offer"):
        model = fit("chosen ~ gcost", gaps)
    assert_same_fit(model, fit("chosen ~ gcost", TRIPS.drop([0, 4, 5, 6, 7])))
    assert model.predict(gaps.head(12))["car"].isna().tolist() == [True, True, False]


def test_what_cancels_within_sets_is_aliased():
    assert np.isnan(fit("chosen ~ cost + x").params["x"])
    assert np.isnan(fit("chosen ~ 1", TRIPS, nests=NESTS).params["iv:ground"])


def test_alternative_that_nobody_chose():
    data = TRIPS[~TRIPS["id"].isin(TRIPS.query("mode == 'bus' and chosen == 'yes'")["id"])]
    with pytest.warns(gl.SeparationWarning):
        model = fit("chosen ~ gcost", data)
    assert model.params["(Intercept):bus"] == -np.inf
    assert_close(model.params.drop("(Intercept):bus"), fit("chosen ~ gcost", data[data["mode"] != "bus"]).params)


@pytest.mark.parametrize("nests", [None, NESTS])
def test_timestamps(nests):
    stamped = TRIPS.assign(income=TRIPS["income"] + 1.7e9, gcost=TRIPS["gcost"] * 1e8)
    found, plain = (fit("chosen ~ gcost + wait | income", data, nests=nests) for data in (stamped, TRIPS))
    assert_close(found.conf_int("income:bus"), plain.conf_int("income:bus"), 1e-5)
    assert_close(gl.drop1(found), gl.drop1(plain))


def test_nest_parameter_outside_its_range():
    with pytest.warns(gl.GlmliteWarning, match=r"iv:private = .* outside \(0, 1\]"):
        fit("chosen ~ gcost + wait", TRIPS, nests={"private": ["air", "car"], "public": ["train", "bus"]})


@pytest.mark.parametrize("digits", [1, 3])
def test_nest_parameter_that_goes_to_zero(digits):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 3)).round(digits)
    # Within the nest the higher x always wins, so the limit is a binary logit on the nest's best.
    gap = x[:, 2] - x[:, :2].max(axis=1)
    is_alone = gap + rng.logistic(size=150) > 0
    ids, modes = np.divmod(np.arange(450), 3)
    chosen = np.where(is_alone, 2, x[:, :2].argmax(axis=1))[ids] == modes
    with pytest.warns(gl.ConvergenceWarning, match="iv:pair goes to 0"):
        model = fit(
            "y ~ x | 0", {"id": ids, "mode": modes, "x": x.ravel(), "y": chosen}, nests={"pair": [0, 1], "one": 2}
        )
    ties = np.sum((x[:, 0] == x[:, 1]) & ~is_alone)
    binary = gl.fit("y ~ 0 + gap", {"y": is_alone, "gap": gap}, "binomial")
    assert_close(model.deviance, binary.deviance + 2 * ties * np.log(2), 1e-4)


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        ("chosen ~ gcost", TRIPS.drop(7), {}, "id 2 has no choice"),
        ("I(wait > 0) ~ gcost", TRIPS.head(8), {}, "id 1, 2 have several choices"),
        ("chosen ~ gcost", pd.concat([TRIPS, TRIPS.head(1)]), {}, "id 1 has the alternative 'air' more than once"),
        ("mode ~ gcost", TRIPS, {}, "must mark"),
        ("chosen ~ gcost | 1 | gcost", TRIPS, {}, "two parts"),
        ("chosen ~ gcost", TRIPS, {"freq_weights": "as.numeric(chosen == 'yes')"}, "same in all the rows"),
        ("chosen ~ gcost", TRIPS, {"cluster": "mode"}, "same in all the rows"),
        ("chosen ~ gcost", TRIPS, {"reference": "ship"}, "not an alternative"),
        ("chosen ~ gcost", TRIPS, {"nests": {"a": ["air", "car"], "b": ["bus"]}}, "leaves out or repeats 'train'"),
        ("chosen ~ gcost", TRIPS, {"nests": {"a": ["air", "car", "bus", "train"]}}, "changes nothing"),
    ],
)
def test_refusals(formula, data, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(formula, data, **options)
