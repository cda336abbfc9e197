"""The cases that reference/inference.R recorded."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.recorded import FACTORS

import glmlite as gl

# To check a larger sample from inference.R, name its file in this variable.
_FILE = os.environ.get("INFERENCE_REFERENCE", Path(__file__).parents[1] / "reference" / "inference.json")
RECORDED = json.loads(Path(_FILE).read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"]).astype(FACTORS)


@cache
def fitted(number, cov_type=None, cluster=None):
    case = RECORDED["cases"][number]
    options = dict(case["options"], cov_type=cov_type, cluster=cluster)
    control = gl.Control(epsilon=1e-11, maxit=200)
    return gl.fit(case["formula"], DATA, case["family"], link=case["link"], control=control, **options)


@cache
def births():
    return gl.fit("low ~ age + lwt + factor(race) + smoke", gl.datasets.birthwt(), "binomial")


TRIAL = {"arm": ["a", "b", "c"], "cured": [4, 6, 0], "ill": [6, 4, 10]}


def separated():
    """A fit in which nobody in arm c is cured."""
    with pytest.warns(gl.SeparationWarning):
        return gl.fit("cbind(cured, ill) ~ arm", TRIAL, "binomial")


def each_case(key):
    """Parametrise a test by `number` and `expected`, over the cases in which R could compute `key`."""
    return pytest.mark.parametrize(
        ("number", "expected"),
        [
            pytest.param(number, case[key], id=f"{number}-{case['family']}")
            for number, case in enumerate(RECORDED["cases"])
            if key in case
        ],
    )


def assert_close(found, expected, tolerance=2e-5):
    assert_allclose(np.array(found, dtype=float), np.array(expected, dtype=float), tolerance, tolerance / 10)


def assert_table(found, expected, tolerance=2e-5):
    """The same labels and numbers as a table of R's."""
    assert list(map(str, found.index)) == expected["index"]
    assert list(found.columns) == expected["columns"]
    assert_close(found, expected["data"], tolerance)
