"""Up to a limit a model works; past it, it is refused before the memory is asked for."""

import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.errors import LimitError

rng = np.random.default_rng(2)
DATA = pd.DataFrame({"y": rng.normal(size=30), "x": rng.uniform(1, 2, 30)})
# Each leaves x as it is. The last but one nests to the left.
SHAPES = [
    *[("(", ")"), ("abs(", ")"), ("I(", ")"), ("+", ""), ("(0 + ", ")"), ("I(0 + 1 * ", ")")],
    *[("ifelse(x < 0, 1, ", ")"), ("abs(", " * 1 + 0)"), ("same(", ")")],
]
EVERY_PRECEDENCE = ("(x > 0 | x > 0 & x < 1 + 1 * 1 %% ", ")")


def same(x):
    return x


def nested(shape, levels):
    return f"y ~ I({shape[0] * (levels - 1)}x{shape[1] * (levels - 1)})"


def from_depth(depth, work):
    """Do the work with so many frames above it."""
    return work() if len(list(traceback.walk_stack(sys._getframe()))) >= depth else from_depth(depth, work)


@pytest.fixture
def default_recursion_limit(monkeypatch):
    """Python's default, which some packages raise on import. Setting it again fails the test."""
    set_limit, before = sys.setrecursionlimit, sys.getrecursionlimit()
    set_limit(1000)
    monkeypatch.setattr(sys, "setrecursionlimit", lambda _: pytest.fail("The recursion limit was set."))
    yield
    set_limit(before)


def require_same_as_plain(formula, path):
    model, plain = gl.fit(formula, DATA), gl.fit("y ~ x", DATA)
    assert_allclose(model.predict(DATA), plain.fittedvalues)
    assert_allclose(gl.update(model, ". ~ . + I(x^2)").params, gl.update(plain, ". ~ . + I(x^2)").params)
    assert_allclose(gl.avg_slopes(model).estimate, plain.params["x"])
    model.save(path)
    assert_allclose(gl.load(path, functions={"same": same}).predict(DATA), plain.fittedvalues)


@pytest.mark.usefixtures("default_recursion_limit")
@pytest.mark.parametrize("shape", SHAPES, ids="x".join)
def test_nesting_works_up_to_its_limit(shape, tmp_path):
    from_depth(150, lambda: require_same_as_plain(nested(shape, 200), tmp_path / "model.json"))
    for levels in (201, 50_000):
        with pytest.raises(LimitError, match="200 levels"):
            gl.fit(nested(shape, levels), DATA)


@pytest.mark.usefixtures("default_recursion_limit")
@pytest.mark.parametrize("term", ["I(x" + " + 0 * x" * 3000 + ")", "pmax(x" + ", 0" * 1200 + ")"], ids=["sum", "pmax"])
def test_a_long_chain_is_not_deep(term):
    assert_allclose(gl.fit(f"y ~ {term}", DATA).predict(DATA), gl.fit("y ~ x", DATA).fittedvalues)


@pytest.mark.usefixtures("default_recursion_limit")
@pytest.mark.parametrize(
    "use",
    [
        lambda model, deep: gl.fit(f"y ~ I({deep})", DATA),
        lambda model, deep: gl.fit("y ~ x", DATA, subset=deep),
        lambda model, deep: gl.update(model, f". ~ I({deep})"),
        lambda model, deep: gl.update(model, ". ~ " + "(x + x * x %in% x:" * 200 + "x" + ")^2" * 200),
        lambda model, deep: gl.delta_method(model, deep),
        lambda model, deep: from_depth(800, lambda: gl.fit(nested(("exp(", ")"), 200), DATA)),
    ],
    ids=["term", "subset", "update", "terms", "delta method", "deep caller"],
)
def test_what_exhausts_the_stack_is_refused(use):
    opening, closing = EVERY_PRECEDENCE
    with pytest.raises(LimitError, match="nests too deeply"):
        use(gl.fit("y ~ x", DATA), f"{opening * 199}x{closing * 199}")


def test_no_source_file_sets_the_recursion_limit():
    sources = list(Path(gl.__file__).parent.rglob("*.py"))
    assert sources and not [path for path in sources if "setrecursionlimit" in path.read_text("utf-8")]


@pytest.mark.parametrize(
    "right",
    [" * ".join(f"v{i}" for i in range(40)), ".^5", " + ".join(f"w{i}" for i in range(20_001))],
    ids=["product", "power", "sum"],
)
def test_too_many_terms(right):
    with pytest.raises(LimitError, match="20,000"):
        gl.fit(f"y ~ {right}", DATA.assign(**{f"v{i}": DATA.x for i in range(40)}))


@pytest.mark.parametrize(
    ("right", "cause"),
    [("factor(id)", "id has 100,001 levels"), ("factor(a) * factor(b)", r"largest term is factor\(a\):factor\(b\)")],
)
def test_too_many_columns(right, cause):
    rows = np.arange(100_001)
    with pytest.raises(LimitError, match=cause):
        gl.fit(f"y ~ {right}", {"y": rows % 2, "id": rows, "a": rows % 400, "b": rows % 401})


CAPPED = """
import resource
import numpy as np
import glmlite as gl

rows = np.arange(40_000)
data = {"y": rows % 7, "a": rows % 9000, "b": rows % 9001}
gl.fit("y ~ a", data)
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30, resource.getrlimit(resource.RLIMIT_AS)[1]))
for attempt in (gl.fit, gl.model_matrix):
    try:
        attempt("y ~ factor(a) + factor(b)", data)
    except gl.GlmliteError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Address-space limits are Linux's.")
def test_a_design_beyond_a_memory_cap():
    run = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True)
    fitting, building = run.stdout.splitlines()
    assert "GB of memory" in fitting and "factor(b) (9,000)" in fitting
    assert "GB of memory" in building
