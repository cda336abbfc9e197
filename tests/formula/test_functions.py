"""Distributions, conversions, rcs, ave and rank, and the functions that come from Python's formulas."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.recorded import FACTORS

import glmlite as gl
from glmlite.data.dask import source_of
from glmlite.formula.binding import Binding
from glmlite.formula.parser import parse_expression
from glmlite.formula.sample import Sample

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "functions.json").read_text("utf-8"))
d = pd.DataFrame(RECORDED["data"]).astype(FACTORS)
allow_notices = pytest.mark.filterwarnings("ignore::glmlite.DataWarning")


def simulated(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"y": rng.normal(size=rows), "x": rng.lognormal(size=rows), "p": rng.uniform(0.1, 0.9, rows)})
    heaped = frame["x"].where(rng.random(rows) > 0.3, 0.0)
    return frame.assign(g=rng.choice(list("abcd"), rows), k=rng.integers(0, 3, rows), heaped=heaped)


def partitioned(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, 3)


def knots_of(formula, data):
    return Binding(Sample(source_of(data)), {}).variable(parse_expression(formula), formula).options["knots"]


@allow_notices
@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["formula"])
def test_design_is_rs(case):
    matrix = gl.model_matrix(f"~ 0 + z + {case['formula']}", d).iloc[:, 1:]
    # R keeps the columns of levels that no row has.
    expected = pd.DataFrame(case["values"], columns=case["names"]).loc[:, lambda own: own.any()]
    assert list(matrix.columns) == list(expected.columns)
    assert_allclose(matrix, expected, rtol=1e-7 if "1e9" in case["formula"] else 1e-10, atol=1e-13)


@pytest.mark.parametrize("case", RECORDED["knots"], ids=lambda case: case["formula"])
def test_default_knots_are_rmss(case):
    data = {"x": np.array(case["x"], dtype=float)}
    if case["knots"] is None:
        with pytest.raises(gl.FormulaError, match="knots"):
            knots_of(case["formula"], data)
    else:
        assert_allclose(knots_of(case["formula"], data), case["knots"], rtol=1e-10)


def test_a_restricted_spline_is_a_natural_one_even_far_outside():
    data, far = simulated(), {"x": [-1e9, 1e9]}
    natural = gl.fit("y ~ ns(x, knots = c(1, 2), Boundary.knots = c(0.5, 4))", data)
    assert_allclose(gl.fit("y ~ rcs(x, c(0.5, 1, 2, 4))", data).predict(far), natural.predict(far), rtol=1e-9)


@allow_notices
@pytest.mark.parametrize("seed", range(6))
def test_partitions_find_the_same_heaps(seed):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(200) < 0.05, 1.0, rng.normal(1, size=200).clip(0, 2.5))
    for frame in (pd.DataFrame({"x": x}), pd.DataFrame({"x": np.sort(x)})):
        assert_allclose(knots_of("rcs(x)", partitioned(frame)), knots_of("rcs(x)", frame))


def test_rounding_gives_no_twin_knots():
    # Of nine values the fifth is the median and both outer knots.
    with_nine = {"x": np.sqrt(np.arange(9.0))}
    assert len(knots_of("rcs(x, 5)", with_nine)) == 3


def test_fewer_knots_than_asked_for_are_announced():
    with pytest.warns(gl.DataWarning, match="there are 4 knots"):
        gl.model_matrix("~ rcs(k, 5)", d)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("center(x)", lambda x: x - x.mean()),
        ("standardize(x)", lambda x: (x - x.mean()) / x.std(ddof=0)),
        ("standardize(x, center=False, ddof=1)", lambda x: x / x.std()),
        ("standardize(x, rescale=False)", lambda x: x - x.mean()),
        ("np.where(x > 1, x, 0)", lambda x: np.where(x > 1, x, 0)),
        ("numpy.clip(x, 0.5, 2)", lambda x: x.clip(0.5, 2)),
        ("np.clip(x, None, a_max=np.e)", lambda x: x.clip(None, np.e)),
        ("np.clip(x, -np.inf, np.pi)", lambda x: x.clip(None, np.pi)),
        ("np.where(x > 1, np.nan, x)", lambda x: x[x <= 1]),
    ],
)
@allow_notices
def test_pythons_functions(term, expected):
    data = simulated()
    assert_allclose(gl.model_matrix(f"~ 0 + {term}", data).iloc[:, 0], expected(data["x"]))


LEARNED = [
    "rcs(x, 4)", "rcs(heaped)", "I(x / IQR(x))", "center(x)", "standardize(x, ddof=1)", "ave(x, g, k)", "paste(g, k)",
    *(f"ave(x, g, FUN = {name})" for name in ("sum", "min", "max", "sd", "length")),
]  # fmt: skip
IN_MEMORY = ["ave(x, g, FUN = median)", "rank(round(x))", 'rank(x, ties.method = "max")']


@pytest.mark.parametrize("term", LEARNED + IN_MEMORY)
def test_what_is_learned_stays_for_other_rows(term):
    data = simulated()
    model = gl.fit(f"y ~ {term}", data)
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(own.predict(data.iloc[5:8]), model.fittedvalues.iloc[5:8])


@pytest.mark.parametrize("rows", [50, 200])
@pytest.mark.parametrize("term", LEARNED + IN_MEMORY)
def test_frequency_weights_repeat_rows(term, rows):
    data = simulated(rows, rows).assign(n=np.random.default_rng(1).integers(0, 4, rows))
    repeated = data.loc[data.index.repeat(data["n"])]
    assert_allclose(gl.fit(f"y ~ {term}", data, freq_weights="n").params, gl.fit(f"y ~ {term}", repeated).params)


@pytest.mark.parametrize("term", LEARNED)
def test_partitions_give_the_same_fit(term):
    data = simulated().sort_values("x", ignore_index=True)
    assert_allclose(gl.fit(f"y ~ {term}", partitioned(data)).params, gl.fit(f"y ~ {term}", data).params)


@pytest.mark.parametrize("term", IN_MEMORY)
def test_what_needs_all_rows_refuses_partitions(term):
    with pytest.raises(gl.FormulaError, match="Compute it as a column"):
        gl.fit(f"y ~ {term}", partitioned(simulated()))


@pytest.mark.parametrize(
    "term",
    [
        "rcs(p, 5)", "qlogis(p)", "qnorm(p, x, 2, FALSE)", "qnorm(-p, log.p = TRUE)", "qlogis(-p, log.p = TRUE)",
        "plogis(x, p)", "pnorm(x, sd = p)", "pnorm(-40 * p, log.p = TRUE)", "plogis(p, log.p = TRUE)", "c(scale(p))",
        "np.clip(p, 0.3, 0.6)", "np.where(x > 1, p^2, 0)", "standardize(p)", "I(p - ave(p, g))", "as.vector(p)",
    ],
)  # fmt: skip
def test_slopes_are_those_of_the_predictions(term):
    data, step = simulated(), 1e-6
    model = gl.fit(f"y ~ {term}", data)
    above, below = (model.predict(data.assign(p=data["p"] + shift)).mean() for shift in (step, -step))
    assert_allclose(gl.avg_slopes(model, "p")["estimate"], (above - below) / (2 * step), rtol=1e-6)


def test_a_new_value_is_ranked_among_the_fits():
    model = gl.fit("y ~ rank(x)", {"x": [10, 20, 20, 40], "y": [1, 2.5, 2.5, 4]})
    assert_allclose(model.predict({"x": [5, 20, 30, 50, None]}), [0.5, 2.5, 3.5, 4.5, np.nan])
    with pytest.raises(gl.FormulaError, match="avg_comparisons"):
        gl.avg_slopes(model, "x")


def test_ranks_by_the_order_of_rows_stay_with_them():
    with pytest.warns(gl.DataWarning, match="missing in 2 rows, which are ranked last"):
        with_gaps = gl.fit("z ~ rank(m)", d)
    for model in (with_gaps, gl.fit('z ~ rank(k, ties.method = "first")', d)):
        with pytest.raises(gl.DataError, match="order of the rows"):
            model.predict(d.head())


def test_a_group_that_is_new_is_refused_and_one_that_is_missing_has_no_value():
    model = gl.fit("y ~ ave(x, g)", simulated())
    with pytest.raises(gl.DataError, match="g has 'new', which the fit never saw"):
        model.predict({"g": ["a", "new"]})
    assert model.predict({"g": ["a", "new"]}, unseen="nan").isna().tolist() == [False, True]
    with pytest.raises(gl.DataError, match="no value for 'a, 0'"):
        gl.fit("y ~ ave(x, g, k)", simulated().query("g != 'a' or k > 0")).predict({"g": ["a"], "k": [0]})
    assert model.predict({"g": ["a", None]}).isna().tolist() == [False, True]


@pytest.mark.parametrize("term", ["rank(x)", "ave(p, round(x))"])
def test_a_table_that_would_give_away_rows_is_not_saved(term, tmp_path):
    with pytest.raises(gl.DataError, match="holds no rows of the data"):
        gl.fit(f"y ~ {term}", simulated()).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_fresh_process_finds_the_functions_that_are_imported_late(tmp_path):
    model = gl.fit("y ~ rcs(x, 3) + pnorm(p)", simulated())
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    code = "import pickle; print(pickle.load(open('model', 'rb')).predict({'x': [1], 'p': [0]})[0])"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True).stdout
    assert_allclose(float(printed), model.predict({"x": [1], "p": [0]}))


def test_the_callers_own_function_goes_first_unless_it_is_patsys():
    data = simulated()

    def center(x):
        return x - 1

    assert_allclose(gl.model_matrix("~ 0 + center(x)", data).iloc[:, 0], data["x"] - 1)
    center.__module__ = "patsy.state"
    assert_allclose(gl.model_matrix("~ 0 + center(x)", data).iloc[:, 0], data["x"] - data["x"].mean())


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("rcs(x, 2)", "from 3 to"),
        ("rcs(x, c(1, 1, 2, 3))", "finite and different"),
        ("rcs(x, c(1, 2))", "from 3 to"),
        ("rcs(k, 3)", "make it a factor"),
        ("rcs(g, 3)", "g holds|g is"),
        ("pnorm(x, sd = -1)", "must be positive"),
        ("ave(x, g, FUN = cumsum)", "FUN must be one of"),
        ("ave(x, 1)", "a value for each row"),
        ("rank(x, ties.method = 'random')", "ties.method must be"),
        ("c(poly(x, 2))", "one column at a time"),
        ("paste(g, collapse = '')", "cannot take the argument"),
        ("standardize(0 * x)", "constant"),
    ],
)
def test_bad_calls_are_refused(term, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.fit(f"y ~ {term}", simulated())


@pytest.mark.parametrize(
    "term",
    ["factor(g)", "factor(t, exclude = NULL)", 'relevel(t, "c")', "interaction(g, t)", "as.numeric(factor(t))"],
)
def test_a_level_whose_rows_all_have_frequency_zero_is_as_if_absent(term):
    data = pd.DataFrame({"y": [1.0, 2, 3, 4, 6, 9], "t": list("aabbcc"), "n": [1, 2, 0, 0, 1, 3]})
    data["g"] = pd.Categorical(data.t)
    repeated = data.loc[data.index.repeat(data.n)]
    assert_allclose(gl.fit(f"y ~ {term}", data, freq_weights="n").params, gl.fit(f"y ~ {term}", repeated).params)
