"""Up to a limit a model works; past it, it is refused before the memory is asked for."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.errors import LimitError

rng = np.random.default_rng(2)
DATA = pd.DataFrame({"y": rng.normal(size=30), "x": rng.uniform(1, 2, 30)})
SHAPES = [("(", ")"), ("abs(", ")"), ("(0 + ", ")"), ("I(0 + 1 * ", ")"), ("ifelse(x < 0, 1, ", ")"), ("+", "")]


def nested(shape, levels):
    return f"y ~ I({shape[0] * (levels - 1)}x{shape[1] * (levels - 1)})"


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape[0])
def test_nesting_works_up_to_its_limit(shape):
    before = sys.getrecursionlimit()
    assert_allclose(gl.fit(nested(shape, 200), DATA).predict(DATA), gl.fit("y ~ x", DATA).fittedvalues)
    for levels in (201, 50_000):
        with pytest.raises(LimitError, match="200 levels"):
            gl.fit(nested(shape, levels), DATA)
    assert sys.getrecursionlimit() == before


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
