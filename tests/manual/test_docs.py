"""Every Python example in the README and the manual runs, and prints what the page says it prints."""

import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import glmlite as gl

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gl.GlmliteWarning)
            exec(compile(code, str(page), "exec"), scope)
        plt.close("all")
        printed = capsys.readouterr().out
        if shown:
            assert lines(printed) == lines(shown), code
