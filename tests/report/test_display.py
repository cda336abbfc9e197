"""What a user sees in a notebook or a terminal: reprs, HTML, warnings and progress."""

import io
import pickle
import re
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import glmlite as gl
from glmlite.engine import progress
from glmlite.report import TitledFrame

BIRTHS = gl.datasets.birthwt()
SEPARATED = "low ~ lwt + factor(ftv)"
LEVELS = ["$5 to $10", "<script>alert(1)</script>", "R&D \"q\" 'r'", r"\(x_1\)"]
OWN_TAGS = {"div", "pre", "table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    """The tags and text of some HTML, and the text that MathJax would look at."""

    def __init__(self, shown):
        super().__init__()
        self.tags, self.text, self.typeset, self.ignoring, self.styles = [], "", "", [], {}
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.styles[tag] = dict(attrs).get("style", "")
        self.ignoring.append({"tex2jax_ignore", "mathjax_ignore"} <= set(dict(attrs).get("class", "").split()))

    def handle_endtag(self, tag):
        self.ignoring.pop()

    def handle_data(self, data):
        self.text += data
        self.typeset += "" if any(self.ignoring) else data


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.integers(0, 2, 300), "x": rng.normal(size=300), "g": rng.choice(LEVELS, 300)})


@pytest.fixture(scope="module")
def model(data):
    return gl.fit("y ~ x + g", data, "binomial")


@pytest.mark.parametrize(
    "show",
    [
        lambda model, data: model.summary(),
        lambda model, data: gl.fit("y ~ 0 + g", data),
        lambda model, data: gl.fit_multinomial("g ~ x", data),
        lambda model, data: gl.fit_multinomial("g ~ x", data).summary(),
        lambda model, data: gl.fit_ordinal("ordered(g) ~ x", data).summary(),
        lambda model, data: gl.tidy(gl.fit("y ~ 0 + g", data)),
        lambda model, data: gl.compare(*[model] * 4, names=LEVELS),
        lambda model, data: gl.emmeans(model, "g"),
        lambda model, data: gl.pairwise(model, "g"),
        lambda model, data: gl.avg_comparisons(model),
        lambda model, data: gl.avg_predictions(model, by="g"),
        lambda model, data: gl.proportion(pd.Series([1, 2, 3, 4], LEVELS), 10),
    ],
)
def test_the_users_text_stays_text(show, model, data):
    shown = show(model, data)
    page = Page(shown)
    assert set(page.tags) <= OWN_TAGS
    assert not page.ignoring
    assert not page.typeset
    assert all(level in page.text and level in repr(shown) for level in LEVELS)


def test_control_characters_in_headings_and_notices_cannot_steer_the_terminal():
    data = BIRTHS.assign(g=np.where(BIRTHS["ftv"] == 6, "z\x1b[2J", "a"))
    with pytest.warns(gl.SeparationWarning):
        separated = gl.fit("low ~ g", data, "binomial")
    for shown in separated, separated.summary(), separated.separation, TitledFrame.of(BIRTHS[:1], ["z\x1b[2J"]):
        assert "\x1b" not in repr(shown)
        assert r"z\x1b[2J" in repr(shown)


def test_a_separated_and_aliased_model_shows_as_in_its_summary():
    with pytest.warns(gl.SeparationWarning):
        separated = gl.fit("low ~ lwt + I(2 * lwt) + factor(ftv)", BIRTHS, "binomial")
    assert "I(2 * lwt) = NA," in repr(separated)
    assert "factor(ftv)6 = -Inf" in repr(separated)
    assert repr(separated.separation).splitlines() == [
        "Separation",
        "Infinite coefficients: factor(ftv)6",
        "Terms:                 factor(ftv)",
        "Separated:             1 observation (see .rows)",
    ]
    assert "factor(ftv)6" in Page(separated.separation).text


def test_a_robust_model_says_so():
    assert re.search(r"Covariance: +HC1", repr(gl.fit("low ~ lwt", BIRTHS, "binomial", cov_type="HC1")))
    assert "Covariance" not in repr(gl.fit("low ~ lwt", BIRTHS, "binomial"))


def test_one_tiny_value_does_not_make_its_column_scientific():
    table = TitledFrame.of(pd.DataFrame({"statistic": [8.89671, -1.25, 1.23456e-9]}), [])
    assert [line.split()[1] for line in repr(table).splitlines()[1:]] == ["8.8967", "-1.25", "1.2346e-09"]


@pytest.mark.parametrize("rows", [0, 1, 60, 61, 120, 121, 2000])
def test_a_long_table_shows_both_ends_as_text_and_all_of_itself_as_html(rows):
    table = TitledFrame.of(pd.DataFrame({"estimate": np.arange(rows) + 0.5}), [])
    text, page = repr(table), Page(table)
    assert re.findall(r"(\d+)\.5", text) == [str(row) for row in range(rows) if not 30 <= row < rows - 30]
    assert (f"[{rows:,} rows" in text) == (rows > 60)
    assert page.tags.count("td") == rows
    assert "position:sticky" in page.styles["thead"]


def test_a_huge_table_says_that_it_is_cut():
    table = TitledFrame.of(pd.DataFrame({"estimate": np.arange(2e6)}), [])
    page = Page(table)
    assert page.tags.count("td") == 5001
    assert "1999999" in page.text
    assert "[2,000,000 rows" in page.text


def test_a_very_long_formula_scrolls():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 61))).add_prefix("variable_")
    formula = "variable_0 ~ " + " + ".join(data.columns[1:])
    assert f'overflow:auto">{formula}</div>' in gl.fit(formula, data).summary()._repr_html_()


def test_pandas_option_shows_every_row():
    with pd.option_context("display.max_rows", None):
        assert len(repr(TitledFrame.of(BIRTHS, [])).splitlines()) == len(BIRTHS) + 1


def test_a_table_keeps_its_display_when_sent_to_a_worker(model):
    table = gl.drop1(model)
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gl.fit(SEPARATED, BIRTHS, "binomial"),
        lambda: gl.fit_ordinal("ordered(race) ~ factor(ptl)", BIRTHS),
        lambda: gl.step(gl.fit("low ~ lwt + age", BIRTHS, "binomial", cov_type="HC0")),
        lambda: gl.fit("low ~ lwt", BIRTHS, "binomial", cov_type="HC0").conf_int(method="profile"),
        lambda: gl.fit("low ~ lwt", BIRTHS).predict({"lwt": [900]}),
        lambda: gl.augment(gl.fit("low ~ lwt", BIRTHS), pd.DataFrame({"lwt": [900]})),
        lambda: gl.proportion([5, 5, 5], 10, prior="empirical"),
        lambda: BIRTHS.pipe((gl.fit, "data"), formula=SEPARATED, family="binomial"),
        lambda: pd.Series([SEPARATED]).apply(gl.fit, data=BIRTHS, family="binomial"),
    ],
)
def test_warnings_point_at_the_users_line(call):
    with pytest.warns(gl.GlmliteWarning) as caught:
        call()
    assert {(each.filename, each.lineno) for each in caught} == {(__file__, call.__code__.co_firstlineno)}


def test_a_piped_fit_finds_the_callers_variables():
    pounds_per_kilogram = 2.2
    piped = BIRTHS.pipe((gl.fit, "data"), formula="bwt ~ I(lwt / pounds_per_kilogram)")
    assert piped.params.iloc[1] == pytest.approx(gl.fit("bwt ~ lwt", BIRTHS).params["lwt"] * pounds_per_kilogram)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_cleared_in_a_terminal_and_absent_from_a_pipe(monkeypatch, is_terminal):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: is_terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    gl.fit("low ~ lwt", BIRTHS, "binomial")
    assert re.fullmatch(r"(\rFitting [^\r\n]*)+\r +\r" if is_terminal else "", stream.getvalue())
