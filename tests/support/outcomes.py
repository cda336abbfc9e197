"""The cases that reference/categorical.R recorded, and what every model of several outcomes must satisfy."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.recorded import FACTORS

import glmlite as gl

# To check a larger sample from categorical.R, name its file in this variable.
_FILE = os.environ.get("CATEGORICAL_REFERENCE", Path(__file__).parents[1] / "reference" / "categorical.json")
_RECORDED = json.loads(Path(_FILE).read_text("utf-8"))
DATA, LONG = pd.DataFrame(_RECORDED["data"]).astype(FACTORS), pd.DataFrame(_RECORDED["long"])


def each_case(model):
    """Parametrise a test by `case`, over R's fits of one kind of model."""
    cases = [case for case in _RECORDED["cases"] if case["model"] == model]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["formula"])


def assert_close(found, expected, tolerance=1e-6):
    assert_allclose(np.array(found, dtype=float), np.array(expected, dtype=float), tolerance, tolerance)


def assert_same_fit(found, expected):
    assert_close(np.r_[found.params, found.bse], np.r_[expected.params, expected.bse])
    assert_close([found.deviance, found.nobs, found.bic], [expected.deviance, expected.nobs, expected.bic])


def assert_as_in_r(fit, case):
    """`fit` takes a formula and options."""
    options = dict(case.get("options", {}))
    model = fit(case["formula"], **options)
    # clm takes 1e5 for the outer cut-points, beyond which the Cauchy distribution has some mass.
    tolerance = 5e-4 if options.get("link") == "cauchit" else 1e-5
    found = {
        "params": lambda: model.params,
        "bse": lambda: model.bse,
        "deviance": lambda: model.deviance,
        "aic": lambda: model.aic,
        "predicted": lambda: model.predict(DATA.dropna().head(3)).sort_index(axis=1, key=_as_in_r),
        "without_last": lambda: gl.drop1(model).loc[case["last"], "Deviance"],
        "conf_int": lambda: model.conf_int().iloc[: len(case["conf_int"])],
        "clustered": lambda: fit(case["formula"], cluster="site", **options).bse,
        "slopes": lambda: gl.avg_slopes(model, "x")[["estimate", "std_error"]],
    }
    assert list(model.params.index) == case.get("names", list(model.params.index))
    for key in found.keys() & case.keys():
        # R interpolates its profiles, and takes the slopes' errors and polr's Hessian from finite differences.
        allowed = {"conf_int": 2e-3, "slopes": 2e-3, "clustered": 2e-4}.get(key, tolerance)
        assert_allclose(found[key](), case[key], allowed, allowed / 10, err_msg=key)


def _as_in_r(labels):
    return labels.str.zfill(9) if labels.str.isdigit().all() else labels


def assert_inference_agrees_with_refits(full, without):
    """The model's terms end with `x`, and `without` is the model with that one left out."""
    gain, df = without.deviance - full.deviance, without.df_resid - full.df_resid
    assert_same_fit(gl.update(full, ". ~ . - x"), without)
    assert_close(gl.anova(without, full).iloc[1][["Df", "Deviance"]], [df, gain])
    assert_close(gl.anova(full).loc["x", ["Df", "Deviance"]], [df, gain])
    assert_close(gl.anova(full).iloc[0]["Resid. Dev"], full.null_deviance)
    for kind in (2, 3):
        assert_close(gl.anova(full, type=kind).loc["x", ["Df", "LR Chisq"]], [df, gain])
    assert_close(gl.drop1(full).loc["x", "AIC"], without.aic)
    assert_close(gl.add1(without, "~ . + x").loc["x", "AIC"], full.aic)
    assert gl.step(full).aic <= min(full.aic, without.aic) + 1e-6
    assert_close(gl.tidy(full)["estimate"], full.params)
    assert_close(gl.glance(full)["deviance"], full.deviance)
    assert_close(gl.avg_predictions(full)["estimate"], full.predict().mean())
    assert len(gl.augment(full)) == len(full.predict())
    copy = pickle.loads(pickle.dumps(full))
    assert str(copy.summary()) == str(full.summary())
    assert_close(copy.conf_int("x"), full.conf_int("x"))
