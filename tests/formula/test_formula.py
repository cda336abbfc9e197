"""Formulas give R's design matrices, on the data and on new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.recorded import load

import glmlite as gl
from glmlite.data.table import Table
from glmlite.formula import model_matrix
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.complete_cases import Selection
from glmlite.formula.roles import Roles
from glmlite.formula.schema import FitCall, Options, learn

DATA, NEW, CASES = load("formula.json")
# Random formulas earn notices, such as that for a response on both sides.
allow_notices = pytest.mark.filterwarnings("ignore::glmlite.DataWarning")


def sums(matrix):
    return np.sin(np.arange(1, len(matrix) + 1)) @ np.asarray(matrix)


@allow_notices
@pytest.mark.parametrize("small_design", [model_matrix.SMALL_DESIGN, 0], ids=["dense", "codes"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_design_is_rs(case, small_design, monkeypatch):
    monkeypatch.setattr(model_matrix, "SMALL_DESIGN", small_design)
    matrix = gl.model_matrix(case["formula"], DATA, case["contrasts"])
    assert list(matrix.columns) == case["names"]
    assert len(matrix) == case["rows"]
    assert_allclose(sums(matrix), case["sums"], rtol=1e-8, atol=1e-9)


@allow_notices
@pytest.mark.parametrize("case", [case for case in CASES if "new_sums" in case], ids=lambda case: case["formula"])
def test_new_rows_get_rs_design(case):
    binding = RepeatableBinding(Table.of(DATA), {})
    specification = learn(FitCall(case["formula"], binding, Roles(), Options(case["contrasts"] or {}))).parts[0]
    table = Table.of(NEW)
    rows = Selection(specification.inputs).rows(table)
    count = len(NEW) if rows is None else len(rows)
    readings = {variable: variable.read(table, rows) for variable in specification.variables}
    builder = model_matrix.DesignBuilder.plan(specification, count, centred=False)
    design = builder.build(readings, slice(None) if rows is None else rows, count)
    assert_allclose(sums(design.to_array()), case["new_sums"], rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    "term", ["I(x - mean(x))", "cut(x, 3)", "I(x > median(x))", "as.numeric(factor(g))", "ns(x, 3)"]
)
def test_what_was_learned_is_kept_for_prediction(term):
    model = gl.fit(f"z ~ {term}", DATA)
    assert_allclose(model.predict(DATA[:2]), model.fittedvalues[:2])


@pytest.mark.parametrize(
    ("patsy", "r"),
    [
        ("C(k)", "factor(k)"),
        ("C(f, Treatment(reference='hi'))", "relevel(f, 'hi')"),
        ("C(k, Treatment(2))", "relevel(factor(k), '2')"),
        ("C(f, Sum)", "C(f, contr.sum)"),
        ("C(k, levels=[3, 0, 1, 2, 5, 10])", "factor(k, levels = c(3, 0, 1, 2, 5, 10))"),
        ("Q('my var')", "`my var`"),
        ("(x + z + f)**2", "(x + z + f)^2"),
        ("np.log(z) + np.maximum(x, 0)", "log(z) + pmax(x, 0)"),
    ],
)
def test_patsy_spellings(patsy, r):
    assert_allclose(gl.model_matrix(f"~ {patsy}", DATA), gl.model_matrix(f"~ {r}", DATA))


def test_names_of_the_caller():
    def above(values, limit):
        return np.maximum(values - limit, 0)

    x, knot = "a column comes first", 0.5  # noqa: F841
    assert_allclose(gl.model_matrix("~ 0 + above(x, knot)", DATA).iloc[:, 0], above(DATA["x"], knot))


def test_a_column_named_dot():
    data = pd.DataFrame({".": [1.0, 2.0], "x": [3.0, 5.0]})
    assert list(gl.model_matrix("~ 0 + `.`", data)) == ["`.`"]


@pytest.mark.parametrize(
    ("term", "notice"),
    [("x^2", r"write I\(x\^2\)"), ("ifelse(b, f, 0)", r"as.character\(f\)"), ("I(g == 'B')", "case")],
)
def test_traps_get_a_notice(term, notice):
    with pytest.warns(gl.DataWarning, match=notice):
        gl.model_matrix(f"~ {term}", DATA)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ x + + * z", r"~ x \+ \+ \* z\n {10}\^"),
        ("~ absent", "no column 'absent'"),
        ("~ x + (1 | g)", "random effect"),
        ("~ log(g)", "g holds labels"),
        ("~ poly(k, 9)", "distinct values of k"),
        ("~ relevel(f, 'top')", "one of the levels"),
        ("~ bs(k, knots = 20)", "boundary knots"),
        ("~ x:offset(z)", "offset cannot be in an interaction"),
    ],
)
def test_bad_formulas_name_the_fault(formula, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.model_matrix(formula, DATA)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("z ~ x + z * h", "(Intercept) x hb z:hb"),
        ("z ~ . + z + z:h", "(Intercept) x hb gv z:hb"),
        ("z ~ x + z:h", "(Intercept) x z:ha z:hb"),
        ("z ~ z:h + z", "(Intercept) z:hb"),
        ("z ~ z / h", "(Intercept) z:hb"),
        ("z ~ 0 + z + z:h", "z:ha z:hb"),
        ("z ~ z + z:h - z", "(Intercept) z:ha z:hb"),
        ("z ~ z * h * g", "(Intercept) hb gv z:hb z:gv hb:gv z:hb:gv"),
        ("z ~ z + z:h:g", "(Intercept) z:ha:gu z:hb:gu z:ha:gv z:hb:gv"),
        ("z ~ z:x + z:x:h", "(Intercept) z:x z:x:hb"),
    ],
)
@allow_notices
def test_a_response_on_the_right_is_still_a_margin(formula, names):
    """The names are those of R's model.matrix, and a refit keeps them."""
    data = {"z": [1, 3, 2, 5, 4, 7, 6, 9], "x": [2, 1, 4, 3, 6, 5, 9, 7], "h": [*"ab"] * 4, "g": [*"uuvv"] * 2}
    model = gl.fit(formula, data)
    for each in (model, gl.update(model), gl.fit(model.formula, data)):
        assert list(each.params.index) == names.split()
