"""The manual's reference page covers the public names, and only names that exist."""

import pkgutil
import re
from pathlib import Path

import pytest

import glmlite as gl
import glmlite.sklearn

PAGE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
ENTRIES = {
    name: re.findall(r"\w+", " ".join(re.findall(r"members:\s+\[(.*?)\]", options, re.DOTALL)))
    for name, options in re.findall(r"^::: (\S+)\n((?: .*\n)*)", PAGE, re.MULTILINE)
}


@pytest.mark.parametrize("module", [gl, gl.datasets, glmlite.sklearn], ids=lambda module: module.__name__)
def test_every_public_name_has_an_entry(module):
    assert {f"{module.__name__}.{name}" for name in module.__all__} - set(ENTRIES) <= {"glmlite.datasets"}


def test_every_member_exists():
    # mkdocstrings passes over an unknown member in silence.
    for name, members in ENTRIES.items():
        documented = pkgutil.resolve_name(name)
        assert [member for member in members if not hasattr(documented, member)] == [], name


def test_the_members_taught_in_getting_started_are_listed():
    guide = (Path(__file__).parents[2] / "docs" / "getting-started.md").read_text("utf-8")
    taught = {name for name in re.findall(r"`(\w+)(?:\(\))?`", guide) if hasattr(gl.GLMResult, name)}
    assert {"params", "predict"} <= taught <= {*ENTRIES["glmlite.Result"], *ENTRIES["glmlite.GLMResult"]}


def test_every_public_name_can_be_used():
    assert all(getattr(gl, name).__doc__ for name in dir(gl))
    assert not hasattr(gl, "glm")
