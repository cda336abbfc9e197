"""Chosen values, other rows, weights, contrasts and adjustments, as reference/effects.R recorded them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "effects.json").read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"])


@cache
def model_of(name):
    options = dict(RECORDED["models"][name])
    if options["family"] == "ordinal":
        return gl.fit_ordinal(options["formula"], DATA)
    return gl.fit(data=DATA, control=gl.Control(epsilon=1e-14), **options)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: f"{case['model']} {case['arguments']}")
def test_tables_are_those_of_r(case):
    rows = {"data": DATA.query(case["rows"])} if case["rows"] else {}
    table = getattr(gl, case["verb"])(model_of(case["model"]), **case["arguments"], **rows)
    expected = {name: np.atleast_1d(values) for name, values in case["numbers"].items()}
    if "contrast" in expected:
        labels = [label.replace("x", "") for label in expected.pop("contrast")]
        assert list(table.index.get_level_values("contrast")) == labels
    # marginaleffects takes differences for derivatives, and R's 1 − P leaves a p-value only so many decimals.
    tolerance = 2e-6 if case["verb"] == "emmeans" else 1e-4
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=tolerance, atol=1e-9 * (name == "p_value"), err_msg=name)
