"""lme4's syntax for random effects. The names and their order are those of lme4 2.0.6."""

import numpy as np
import pandas as pd
import pytest

import glmlite as gl

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(240, 3)), columns=["y", "x", "t"]).assign(
    a=rng.choice(list("pqrstu"), 240), b=rng.choice([10, 2, 1], 240), c=rng.integers(2, size=240), f=["k", "l"] * 120
)
ONE = "(Intercept)"


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("(1 | a)", {"a": [ONE]}),
        ("(x | a)", {"a": [ONE, "x"]}),
        ("us(1 + x | a)", {"a": [ONE, "x"]}),
        ("(x - 1 | a)", {"a": ["x"]}),
        ("(0 + f | a)", {"a": ["fk", "fl"]}),
        ("(x * t || a)", {"a": [ONE], "a.1": ["x"], "a.2": ["t"], "a.3": ["x:t"]}),
        ("(x || a) + (1 | b)", {"a": [ONE], "a.1": ["x"], "b": [ONE]}),
        ("(1 | b) + (x || a)", {"a": ["x"], "a.1": [ONE], "b": [ONE]}),
        ('(0 + dummy(b) | a) + (0 + dummy(f, "k") | c)', {"a": ["dummy(b)2", "dummy(b)10"], "c": ['dummy(f, "k")']}),
        ("(1 | a:b)", {"a:b": [ONE]}),
        ("(1 | a/b/c)", {"c:b:a": [ONE], "b:a": [ONE], "a": [ONE]}),
        ("(1 | b %in% a)", {"b:a": [ONE]}),
        ("(1 | a * b)", {"a:b": [ONE], "a": [ONE], "b": [ONE]}),
        ("(1 | factor(b)) + (1 | b > 1)", {"factor(b)": [ONE], "b > 1": [ONE]}),
    ],
)
def test_terms_have_lme4s_names_and_survive_being_written_out(terms, expected):
    model = gl.fit_mixed(f"y ~ x + {terms}", DATA)
    for own in (model, gl.update(model, ". ~ . + t")):
        assert [(name, list(table)) for name, table in own.cov_re.items()] == list(expected.items())


def test_groups_are_the_combinations_that_occur_in_the_order_of_their_levels():
    rows = DATA[(DATA.a < "r") & ((DATA.a == "p") | (DATA.b != 2))]
    assert list(gl.fit_mixed("y ~ (1 | a/b)", rows).random_effects["b:a"].index) == [
        "1:p",
        "1:q",
        "2:p",
        "10:p",
        "10:q",
    ]


def test_labels_that_join_to_the_same_text_stay_apart():
    rows = DATA.assign(a=np.where(DATA.c, "u:v", "u"), b=np.where(DATA.f == "k", "w", "v:w"))
    assert len(gl.fit_mixed("y ~ (1 | a:b)", rows).random_effects["a:b"]) == 4


@pytest.mark.parametrize(
    ("change", "left"),
    [(". ~ . - (1 + x | a)", ["b"]), (". ~ . - (1 | b) + (1 | c)", ["a", "c"]), (". ~ .^2", ["a", "b"])],
)
def test_update_finds_a_term_however_it_is_written(change, left):
    assert list(gl.update(gl.fit_mixed("y ~ x + t + (x | a) + (1 | b)", DATA), change).cov_re) == left


def test_a_row_with_no_group_or_no_slope_is_missing():
    rows = DATA.assign(a=DATA.a.mask(DATA.index == 0), t=DATA.t.mask(DATA.index == 1))
    assert list(gl.fit_mixed("y ~ x + (t | a)", rows).fittedvalues.index[:1]) == [2]
    with pytest.raises(gl.DataError, match=r"t in 1 row, a in 1 row[.]"):
        gl.fit_mixed("y ~ x + (t | a)", rows, missing="raise")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + 1 | a", "in parentheses"),
        ("y ~ x:(1 | a)", "cannot be in an interaction"),
        ("y ~ (1 | a | b)", "has one bar"),
        ("y ~ (0 | a)", "needs 1 or some terms"),
        ("y ~ (x | 1)", "a variable after it"),
        ("y ~ (. | a)", "no dot"),
        ("y ~ (offset(t) | a)", "no offset"),
        ("y ~ ar1(0 + f | a)", r"no ar1\(\) covariance"),
        ("y ~ (1 | school)", "no column 'school'"),
    ],
)
def test_a_term_that_cannot_be_read_is_refused(formula, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.fit_mixed(formula, DATA)


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_multinomial, gl.model_matrix])
def test_other_functions_name_the_one_to_call(fit):
    with pytest.raises(gl.FormulaError, match=r"gl\.fit_mixed"):
        fit("c ~ x + (1 | a)", DATA)


def test_dummy_gives_indicators_and_keeps_missing_rows_missing():
    rows = {"f": ["a", "b", None, "c", "b"]}
    assert gl.model_matrix('~ 0 + dummy(f, c("c", "b"))', rows).to_numpy().tolist() == [[0, 0], [0, 1], [1, 0], [0, 1]]
    with pytest.raises(gl.FormulaError, match="must be among 'a', 'b', 'c'"):
        gl.model_matrix('~ dummy(f, "z")', rows)
