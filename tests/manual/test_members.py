"""A proportion, a test and a summary offer to tab completion only what the manual documents."""

import inspect
import re

import pytest
from manual.test_reference import ENTRIES

import glmlite as gl

EXPORTS = {"to_latex", "to_markdown", "to_excel", "to_html"}


def offered(result):
    return {name for name in dir(result) if not name.startswith("_")}


def documented(kind):
    """The members that the reference lists, and the attributes in the docstring that it shows."""
    attributes = inspect.getdoc(kind).partition("Attributes\n----------\n")[2]
    names = re.findall(r"^(\w[\w, ]*) : ", attributes, re.MULTILINE)
    return {*ENTRIES[f"glmlite.{kind.__name__}"], *", ".join(names).split(", ")}


@pytest.mark.parametrize("prior", [None, "jeffreys"])
def test_proportion(prior):
    rates = gl.proportion([1, 3], 9, prior)
    rates.to_frame()  # Fills what is cached.
    assert offered(rates) == documented(gl.Proportion)


def test_hypothesis_test():
    assert offered(gl.proportion(7, 20).test()) == documented(gl.HypothesisTest)


def test_a_summary_is_only_for_display_and_export():
    assert offered(gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson").summary()) == EXPORTS
