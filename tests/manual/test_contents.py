"""A reader can find every page and every kind of model. mkdocs checks the links within the manual."""

import re
from pathlib import Path

import pytest

import glmlite as gl

ROOT = Path(__file__).parents[2]


def linked(name):
    return {ROOT / path for path in re.findall(r"\]\(([^)#]+)", (ROOT / name).read_text("utf-8"))}


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_lead_to_files(name):
    assert [path for path in linked(name) if not path.exists()] == []


def test_the_readme_lists_every_page():
    # The reference is empty until the site is built.
    assert {page.name for page in set((ROOT / "docs").glob("*.md")) - linked("README.md")} == {"reference.md"}


def test_the_first_page_leads_to_every_fit():
    named = set(re.findall(r"`gl\.(\w+)", (ROOT / "docs" / "index.md").read_text("utf-8")))
    assert {name for name in gl.__all__ if name.startswith("fit")} <= named
