"""Everything in the reference that users call has an example, and each example prints what it says it prints."""

import doctest
import inspect
import pkgutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from manual.test_reference import ENTRIES

import glmlite as gl

# Users receive these, and never construct them.
RECEIVED = (
    Exception,
    gl.Result,
    gl.Separation,
    gl.HypothesisTest,
    gl.ROC,
    gl.Proportion,
    gl.Bootstrap,
    gl.CrossValidation,
)


def documented():
    """Each entry of the reference and each listed member. An inherited member goes by the first name that it has."""
    names = {}
    for name, members in ENTRIES.items():
        entry = pkgutil.resolve_name(name)
        names[entry] = name
        for member in members:
            names.setdefault(inspect.getattr_static(entry, member), f"{name}.{member}")
    return {name: item for item, name in names.items()}


def has_example(item):
    section = inspect.cleandoc(item.__doc__ or "").partition("\nExamples\n--------\n")[2]
    return bool(doctest.DocTestParser().get_examples(section))


def is_called_by_users(item):
    if inspect.isclass(item):
        return not issubclass(item, RECEIVED)
    return callable(item) or isinstance(item, classmethod)


DOCUMENTED = documented()


@pytest.fixture
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("figures")
@pytest.mark.parametrize("name", [name for name, item in DOCUMENTED.items() if ">>>" in (item.__doc__ or "")])
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"gl": gl, "np": np, "pd": pd, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, scope, name, None, None)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(example, out=report.append)
    assert not failed, "".join(report)
    assert attempted


def test_everything_that_users_call_has_an_example():
    lacking = [name for name, item in DOCUMENTED.items() if is_called_by_users(item) and not has_example(item)]
    assert not lacking, "No Examples section in " + ", ".join(lacking)
