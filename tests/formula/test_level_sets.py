"""Functions of a factor's levels, contrasts written as calls, and the way out for functions that formulas lack."""

import json
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.recorded import FACTORS

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "level_sets.json").read_text("utf-8"))
d = pd.DataFrame(RECORDED["data"]).astype(FACTORS)


def assert_is_rs(matrix, case):
    assert list(matrix.columns) == case["names"]
    assert_allclose(matrix, case["values"], rtol=1e-10, atol=1e-12)


@pytest.mark.filterwarnings("ignore::glmlite.DataWarning")
@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["formula"])
def test_design_is_rs(case):
    assert_is_rs(gl.model_matrix(f"~ {case['formula']}", d), case)


@pytest.mark.parametrize("case", RECORDED["codings"], ids=lambda case: case["formula"])
def test_a_contrast_may_be_rs_call(case):
    assert_is_rs(gl.model_matrix("~ f", d, {"f": case["formula"]}), case)


@pytest.mark.parametrize(
    "term", ["reorder(f, x)", "unclass(f)", "I(f:h)", "factor(f, levels = rev(levels(f)))", "I(x / sum(z))"]
)
def test_what_is_learned_holds_for_few_rows_in_a_file_and_on_partitions(term, tmp_path):
    rows = d.dropna()
    model = gl.fit(f"z ~ {term}", rows)
    model.save(tmp_path / "model.json")
    assert_allclose(gl.load(tmp_path / "model.json").predict(rows[:2]), model.fittedvalues[:2])
    pd.testing.assert_series_equal(gl.fit(f"z ~ {term}", dd.from_pandas(rows, 3)).params, model.params)


def test_a_sum_counts_frequency_weights():
    repeated = d.loc[d.index.repeat(d["k"])]
    assert_allclose(
        gl.fit("x ~ I(z / sum(z))", d, freq_weights="k").params, gl.fit("x ~ I(z / sum(z))", repeated).params
    )


def test_a_callers_function_goes_first():
    def unclass(x):
        return 2 * x

    assert_allclose(gl.model_matrix("~ 0 + unclass(x)", d).iloc[:, 0], unclass(d["x"]))


@pytest.mark.parametrize(
    ("formula", "options", "way"),
    [
        ("z ~ x + Error(f/o)", {}, r"\(1 \| a/b\) in gl.fit_mixed"),
        ("survival::Surv(z, b) ~ x", {}, "gl.fit_conditional"),
        ("z ~ x + cluster(f)", {}, "cluster= in the fit"),
        ("z ~ gl(2, 12)", {}, "order of the rows"),
        ("z ~ I(1:24)", {}, "order of the rows"),
        ("z ~ x", {"subset": "-c(1, 2)"}, "slice the data"),
        ("z ~ I(x / nlevels(x))", {}, "is no factor"),
        ("z ~ reorder(f)", {}, "a factor and a column of numbers"),
        ("z ~ factor(f, levels = levels(f))", {"data": d[d["f"] != "lo"]}, r"levels\(droplevels\(f\)\)"),
        ("z ~ f", {"contrasts": {"f": "contr.sum(4)"}}, "is for 4 levels, and f has 3"),
        ("z ~ f", {"contrasts": {"f": "contr.treatment(3, base = 0)"}}, "from 1 to 3"),
    ],
)
def test_the_way_out(formula, options, way):
    with pytest.raises(gl.GlmliteError, match=way):
        gl.fit(formula, **{"data": d} | options)


def test_the_way_out_for_unused_levels_works():
    term = "factor(f, levels = rev(levels(droplevels(f))))"
    assert gl.fit(f"z ~ {term}", d[d["f"] != "lo"]).params.index[1] == f"{term}mid"
