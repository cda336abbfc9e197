import json
import os
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from glmlite.errors import GlmliteError
from glmlite.report import (
    CoefficientTable,
    Facts,
    Summary,
    format_numbers,
    format_p_value,
    glm_footer,
    theta_footer,
)

REFERENCE = os.environ.get("GLMLITE_REPORT_REFERENCE", Path(__file__).parents[1] / "reference" / "report.json")
RECORDED = json.loads(Path(REFERENCE).read_text(encoding="utf-8"))
NAN, INF = np.nan, np.inf


def floats(texts):
    return np.array([float(text) for text in texts])


def table(rows, title="Coefficients"):
    columns = np.array(list(rows.values()), dtype=float).reshape(-1, 4).T
    return CoefficientTable(title, tuple(rows), *columns, "z")


def lines(*tables):
    return str(Summary("", (), (), tables, ())).splitlines()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("case", RECORDED["tables"])
def test_table_is_printed_as_in_r(case):
    columns = [floats(case[name]) for name in ("estimate", "std_error", "statistic", "p_value")]
    coefficients = CoefficientTable("Coefficients", tuple(case["names"]), *columns, case["statistic_name"])
    assert lines(coefficients)[1:] == case["lines"]


@pytest.mark.parametrize("case", RECORDED["footers"])
def test_footer_is_printed_as_in_r(case):
    numbers = {name: float(text) for name, text in case["numbers"].items()}
    counts = {name: case[name] for name in ("rows_missing", "iterations")}
    assert list(glm_footer(family="poisson", **numbers, **counts)) == case["lines"]


@pytest.mark.parametrize("case", RECORDED["thetas"])
def test_theta_is_printed_as_in_r(case):
    assert list(theta_footer(*floats(case["numbers"]))) == case["lines"]


@pytest.mark.parametrize("case", RECORDED["vectors"])
def test_numbers_are_formatted_as_in_r(case):
    assert format_numbers(floats(case["values"]), case["digits"]) == case["texts"]


@pytest.mark.parametrize(
    ("p", "text"),
    [
        (0, "<2e-16"),
        (3.14159e-5, "3.14e-05"),
        (0.000123456, "0.000123"),
        (0.05, "0.05"),
        (1, "1"),
        (NAN, "NA"),
    ],
)
def test_single_p_value(p, text):
    assert format_p_value(p) == text


def test_whole_summary():
    summary = Summary(
        "Ordinal model",
        (("Formula", "y ~ x"), ("Link", "logit")),
        ("A notice.",),
        (table({"x": (1.5, 0.5, 3, 0.0027)}), table({"a|b": (0.25, 0.5, 0.5, 0.617)}, "Cut-points")),
        ("AIC: 12",),
    )
    assert repr(summary) == str(summary)
    assert str(summary).splitlines() == [
        "Ordinal model",
        "Formula: y ~ x",
        "Link:    logit",
        "A notice.",
        "",
        "Coefficients:",
        "  Estimate Std. Error z value Pr(>|z|)   ",
        "x      1.5        0.5       3   0.0027 **",
        "",
        "Cut-points:",
        "    Estimate Std. Error z value Pr(>|z|)",
        "a|b     0.25       0.50     0.5    0.617",
        "---",
        "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1",
        "",
        "AIC: 12",
    ]


def test_aliased_rows_are_counted_and_differ_from_rows_without_degrees_of_freedom():
    assert lines(table({"a": (1, NAN, NAN, NAN), "b": (NAN,) * 4})) == [
        "Coefficients: (1 not defined because of singularities)",
        "  Estimate Std. Error z value Pr(>|z|)",
        "a        1        NaN     NaN      NaN",
        "b       NA         NA      NA       NA",
    ]


def test_infinite_estimates_leave_other_rows_as_they_were():
    finite = {"a": (1.234567, 0.3, 4.1152, 3.87e-5)}
    infinite = {"b": (INF, NAN, NAN, NAN), "c": (-INF, NAN, NAN, NAN)}
    shown = lines(table(finite | infinite))
    assert shown[:3] == lines(table(finite))[:3]
    assert [line.split() for line in shown[3:5]] == [["b", "Inf", *["NA"] * 3], ["c", "-Inf", *["NA"] * 3]]
    assert lines(table(infinite))[2].split() == ["b", "Inf", "NA", "NA", "NA"]


def test_no_coefficients():
    assert lines(table({})) == ["No Coefficients"]
    assert Page(table({})._repr_html_()).texts == ["No Coefficients"]


def test_extremes_of_floating_point():
    shown = lines(table({"a": (1.5e308, 1e-310, INF, 0)}))
    assert shown[2].split() == ["a", "1.5e+308", "1.0e-310", "Inf", "<2e-16", "***"]


def test_control_characters_cannot_break_a_row():
    assert lines(table({"a\nb\x1b": (1, 2, 0.5, 0.6)}))[2].startswith(r"a\nb\x1b ")


def test_columns_must_match_the_names():
    with pytest.raises(GlmliteError, match="estimate"):
        CoefficientTable("Coefficients", ("a",), *np.ones((4, 2)), "z")


def test_infinite_theta():
    shown = [line.strip() for line in theta_footer(INF, NAN, -10.25) if line]
    assert shown == ["Theta:  Inf", "Std. Err.:  NA", "2 x log-likelihood:  -20.500"]


def test_facts_align_by_display_width():
    facts = Facts("Fit", (("東京", "1"), ("Rows", "2"), ("n", "3")), ("Note.",))
    assert str(facts) == repr(facts) == "Fit\n東京: 1\nRows: 2\nn:    3\nNote."


def test_html_escapes_every_text():
    text = "<b>x & y</b>"
    summary = Summary(text, ((text, text),), (text,), (table({text: (1, 0.1, 10, 0)}, text),), (text,))
    page = Page(summary._repr_html_())
    assert "b" not in page.tags
    assert sum(text in shown for shown in page.texts) == 7
    assert {"Pr(>|z|)", "<2e-16", "***"} <= set(page.texts)


def test_long_html_table_scrolls_and_keeps_its_styles_to_itself():
    html = Summary("Fit", (), (), (table({f"x{i}": (i, 1, i, 0.5) for i in range(2000)}),), ())._repr_html_()
    page = Page(html)
    assert page.tags.count("tr") == 2001
    assert "style" not in page.tags
    assert "max-height" in html
    assert "position:sticky" in html
