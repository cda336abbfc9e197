"""`.ci/oldest` tests the very versions that the package says it supports."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def versions(sign, lines):
    found = (re.match(rf"([\w-]+)(?:\[.*\])?{sign}([\d.]+)", line) for line in lines)
    return {each[1]: re.sub(r"(\.0)+$", "", each[2]) for each in found if each}


def test_each_lower_bound_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [line for extra in ("dask", "plot", "sklearn") for line in project["optional-dependencies"][extra]]
    required = [*project["dependencies"], *extras]
    bounds = versions(">=", required)
    pins = versions("==", (ROOT / ".ci" / "oldest.txt").read_text("utf-8").splitlines())
    assert len(bounds) == len(required)
    assert {name: pins.get(name) for name in bounds} == bounds
