"""Any string gives a design or a GlmliteError."""

import random

import pytest
from support.recorded import load

import glmlite as gl
from glmlite.formula.functions import BINDERS

DATA, _, CASES = load("formula.json")
ATOMS = [
    *["x", "z", "k", "m", "f", "o", "g", "b", "`my var`", ".", "absent", "pi", "T", "FALSE", "NA", "NULL", "Inf"],
    *["0", "1", "2", "3", "-1", "0.5", "1e308", "1e999L", "0x1F", "'lo'", "''", "'\\ud800'", "c(1,2)", "[]", "1:3"],
    *["contr.sum", "Sum", "Treatment('lo')", "Treatment(1e999)", "poly(x,2)", "cbind(x,z)", "c('a',NA)"],
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "**", "%in%", "%%", "%/%", "==", "<", ">=", "&", "|"]
FUNCTIONS = [name for name in BINDERS if name[0].isalpha()] + ["C", "C", "Q", "cbind", "np.log", "np.maximum"]
KEYWORDS = ["df", "knots", "degree", "levels", "labels", "exclude", "ref", "breaks", "base", "na.rm", "x", "how.many"]


def expression(rng, depth):
    roll = rng.random()
    if not depth or roll < 0.2:
        return rng.choice(ATOMS[: 8 if rng.random() < 0.4 else None])
    if roll < 0.4:
        return f"({expression(rng, depth - 1)} {rng.choice(OPERATORS)} {expression(rng, depth - 1)})"
    if roll < 0.45:
        return rng.choice("-!") + expression(rng, depth - 1)
    arguments = [
        (f"{rng.choice(KEYWORDS)}=" if position and rng.random() < 0.2 else "") + expression(rng, depth - 1)
        for position in range(rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 4]))
    ]
    return f"{rng.choice(FUNCTIONS)}({', '.join(arguments)})"


def grammatical(rng):
    return "~ " + expression(rng, rng.choice([1, 1, 2, 3]))


def mistyped(rng):
    text = rng.choice(CASES)["formula"]
    at = rng.randrange(len(text))
    return text[:at] + rng.choice([*"()[],=~'\"`\\#$%.0-é²\0\n ", "", *ATOMS]) + text[at + rng.randrange(3) :]


@pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")
@pytest.mark.parametrize("write", [grammatical, mistyped])
def test_a_design_or_an_error(write):
    rng, built = random.Random(1), 0
    for _ in range(2000):
        try:
            matrix = gl.model_matrix(formula := write(rng), DATA)
        except gl.GlmliteError:
            continue
        assert matrix.notna().all(axis=None), formula
        built += 1
    assert built > 100


@pytest.mark.parametrize("term", ["(" * 5000 + "x" + ")" * 5000, "-" * 5000 + "x", "I(" + "x^" * 5000 + "x)"], ids=len)
def test_deep_nesting_is_refused(term):
    with pytest.raises(gl.LimitError, match="nests too deeply"):
        gl.model_matrix(f"~ {term}", DATA)


def test_a_long_sum_is_not_deep():
    assert list(gl.model_matrix("~ " + " + ".join(["x"] * 5000), DATA)) == ["(Intercept)", "x"]


@pytest.mark.parametrize("term", ["open('made', 'w')", "__import__('os')", "x.__class__", "np.save('made', x)"])
def test_python_is_out_of_reach(term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gl.GlmliteError):
        gl.model_matrix(f"~ {term}", DATA)
    assert not list(tmp_path.iterdir())
