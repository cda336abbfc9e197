"""Tables, summaries and tests as LaTeX, Markdown, HTML and Excel, with their headings, notes and small p-values."""

import html
import io
import re
import sys

import great_tables
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from markdown_it import MarkdownIt

import glmlite as gl
from glmlite.report import Facts, NamedFrame, NamedSeries, TitledFrame

ENGINES = ["openpyxl", "xlsxwriter"]
RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=300), "g": RNG.choice(list("abc"), 300), "h": RNG.choice(list("uv"), 300)})
DATA["y"] = DATA["x"] + RNG.normal(size=300)
MODEL = gl.fit("y ~ x + g + h", DATA, cov_type="HC0")
ORDINAL = gl.fit_ordinal("Sat ~ Infl", gl.datasets.housing(), freq_weights="Freq")
# Each with words from above it and from below it.
REPORTS = {
    "summary": (MODEL.summary, "Generalised linear model", "Residual deviance"),
    "two tables": (ORDINAL.summary, "Cut-points", "Newton iterations"),
    "anova": (lambda: gl.anova(MODEL), "Analysis of deviance", "HC0"),
    "tidy": (lambda: gl.tidy(MODEL, conf_int=True), "Wald", "HC0"),
    "compare": (lambda: gl.compare(MODEL, statistic="conf_int"), "confidence intervals", "HC0"),
    "means": (lambda: gl.emmeans(MODEL, "g", by="h"), "Marginal means", "HC0"),
    "test": (lambda: gl.wald_test(MODEL, "x"), "Wald test", "Hypothesis: x"),
    "tests": (lambda: gl.proportion([1, 2], 9).test(), "Exact binomial test", "Hypothesis"),
    "proportion": (lambda: gl.proportion(7, 20), "Proportion", "Clopper-Pearson"),
    "series": (lambda: NamedSeries.of(MODEL.params, ["Above"], notes=["Below"]).round(2).iloc[1:], "Above", "Below"),
}


def excel(report, engine="openpyxl", **options):
    """The rows of the sheet at which the file opens."""
    report.to_excel(file := io.BytesIO(), engine=engine, **options)
    return list(openpyxl.load_workbook(file).active.values)


WRITERS = {
    "latex": lambda report, **options: report.to_latex(**options),
    "markdown": lambda report, **options: report.to_markdown(**options),
    "html": lambda report, **options: report.to_html(**options),
    "openpyxl": lambda report, **options: str(excel(report, **options)),
    "xlsxwriter": lambda report, **options: str(excel(report, "xlsxwriter", **options)),
}
each_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def titled(**columns):
    return TitledFrame.of(pd.DataFrame(columns), ["Title", "Remark"], notes=["Footnote"], rows="term")


@each_writer
@pytest.mark.parametrize("name", REPORTS)
def test_headings_and_notes(name, write):
    make, *words = REPORTS[name]
    assert all(word in write(make()) for word in words)
    own = write(make(), heading="My title", notes=["My note"])
    assert own.index("My title") < own.index("My note")


@each_writer
@pytest.mark.parametrize(
    "derive",
    [
        lambda table: table.round(2),
        lambda table: table.loc[[1], ["estimate"]],
        lambda table: table.T,
        lambda table: table.map("{:.1f}".format),
        lambda table: table.sort_values("estimate").head(1).reset_index(),
        lambda table: table.rename(columns=str.title).assign(more=1),
    ],
)
def test_a_derived_table_keeps_its_lines(derive, write):
    assert re.search("Title.*Remark.*Footnote", write(derive(titled(estimate=[1.5, 0.5]))), re.DOTALL)


@pytest.mark.parametrize(
    "change",
    [
        np.exp,
        lambda table: 2**table,
        lambda table: -table,
        lambda table: table.mul(100),
        lambda table: table.apply(lambda column: column * 100),
        lambda table: table.map(lambda cell: cell * 100),
        lambda table: table.transform(lambda column: column * 100),
    ],
)
def test_other_numbers_lose_the_heading(change):
    table = titled(estimate=[1.5])
    assert "Title" not in change(table).to_markdown()
    assert "Title" in table.to_markdown()


@each_writer
@pytest.mark.parametrize("report", [MODEL.summary(), gl.tidy(MODEL), gl.tidy(MODEL).T, gl.wald_test(MODEL, "x")])
def test_small_p_values_are_intact(report, write):
    (found,) = (float(text) for text in re.findall(r"[\d.]+e-\d+", write(report)) if float(text) < 1e-20)
    assert found == pytest.approx(MODEL.pvalues["x"], rel=0.005, abs=0)


@each_writer
def test_small_p_values_survive_rounding_and_formats(write):
    table = titled(estimate=[0.123456, 1e-9], p_value=[1.5e-12, 0.04321])
    assert re.search(r"(<|&lt;|\\textless\{\})0\.001\b.*0\.043\b", write(table.round(3)), re.DOTALL)
    assert re.search(r"0\.12\b.*1\.5e-12.*0\.04\b", write(table, float_format="%.2f"), re.DOTALL)
    assert "1e-09" in write(table.round(2).assign(estimate=table["estimate"]))


def test_latex_in_full():
    table = titled(estimate=[-np.inf, 1.25], p_value=[np.nan, 0.0]).set_axis(["χ² ≥ ±1", "a--b"])
    assert table.to_latex().splitlines() == [
        r"\noindent\begin{minipage}{\linewidth}\raggedright",
        r"{\noindent\bfseries Title\par}",
        r"{\noindent\small Remark\par}",
        r"\smallskip",
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r" & estimate & p\_value \\",
        r"\midrule",
        r"\ensuremath{\chi}\ensuremath{^{2}} \ensuremath{\geq} \ensuremath{\pm}1 & -Inf & NaN \\",
        r"a-{}-b & 1.25 & \textless{}1e-300 \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\par\smallskip",
        r"{\noindent\footnotesize Footnote\par}",
        r"\end{minipage}",
    ]
    assert table.to_latex(heading="", notes="").startswith(r"\begin{tabular}")
    assert "minipage" not in table.to_latex(longtable=True)


def test_latex_needs_only_booktabs():
    means = gl.emmeans(MODEL, "g", by="h")
    assert "multirow" not in means.to_latex() + means.to_latex(columns=["estimate"])
    assert titled(漢=[1]).to_latex().startswith(r"\expandafter\providecommand\csname u8:\detokenize{漢}")
    assert ORDINAL.summary().to_latex(caption="Once", label="once").count(r"\label{once}") == 1


def test_pandas_keywords():
    table = titled(estimate=[1.5, np.nan], name=["a_b", "c"])
    latex = table.to_latex(index=False, header=["E", "N"], decimal=",", na_rep="--", column_format="cc")
    assert all(part in latex for part in ("{cc}", r"E & N \\", r"1,5 & a\_b \\", r"-- & c \\"))
    assert r"\num{1.5}" in table.to_latex(float_format=r"\num{%.1f}")
    page = table.to_html(columns=["estimate"], formatters={"estimate": "{:.0%}".format}, table_id="t", col_space=50)
    assert all(part in page for part in ("150%", 'id="t"', "min-width: 50px"))
    assert "a_b" not in page
    assert excel(table, columns=["name"], index=False, startrow=1, startcol=1)[3] == (None, "name")


@pytest.mark.parametrize("seed", range(20))
def test_any_label_stays_text_in_markdown(seed):
    rng = np.random.default_rng(seed)
    parts = [*"\\`*_[]()<>|$~^#-+=!&;:. ", "a", "1", "<b>", "&amp;", "**", "1. "]
    labels = [" ".join("".join(rng.choice(parts, 6)).split()) for _ in range(30)]
    table = TitledFrame.of(pd.DataFrame({labels[0]: labels}, labels), labels, notes=labels)
    page = MarkdownIt().enable(["table", "strikethrough"]).render(table.to_markdown())
    assert set(re.findall(r"<(\w+)", page)) == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    texts = [html.unescape(text) for text in re.findall(r">([^<>\n]+)</", page)]
    assert texts == [*labels, labels[0], *np.repeat(labels, 2), *labels]


def test_files_are_whole_and_in_utf_8(tmp_path):
    table = NamedFrame.of(pd.DataFrame({"χ²": [1.5]}), ["<β>"])
    assert table.to_html(tmp_path / "t.html") is table.to_markdown(tmp_path / "t.md") is None
    page = (tmp_path / "t.html").read_text("utf-8")
    assert page.startswith("<!DOCTYPE html>")
    assert all(part in page for part in ('<meta charset="utf-8">', "<title>&lt;β&gt;</title>", "χ²", "border-top"))
    assert "<style" not in page
    assert (tmp_path / "t.md").read_text("utf-8") == table.to_markdown() + "\n"
    table.to_html(part := io.StringIO())
    assert part.getvalue() == table.to_html()
    assert "<html" not in part.getvalue()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_spreadsheet_reads_back(engine):
    table = gl.anova(MODEL)
    table.to_excel(file := io.BytesIO(), engine=engine)
    pd.testing.assert_frame_equal(pd.read_excel(file, index_col=0), pd.DataFrame(table), check_dtype=False, atol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_users_own_workbook_keeps_its_layout(engine):
    table = titled(estimate=[1.5])
    with pd.ExcelWriter(file := io.BytesIO(), engine=engine) as writer:
        table.to_excel(writer, "Plain", startrow=1)
        table.to_excel(writer, "Titled", titled=True, notes="=1+1")
    plain, whole = openpyxl.load_workbook(file)
    assert list(plain.values)[1:] == [("term", "estimate"), (0, 1.5)]
    assert plain["A2"].comment.text == "Title\nRemark\nFootnote"
    assert [row[0] for row in whole.values] == ["Title", "Remark", "term", 0, "=1+1"]
    assert whole["A5"].data_type == "s"


@pytest.mark.parametrize("way", ["new", "replace", "overlay"])
def test_appending_a_summary(tmp_path, way):
    titled(estimate=[1.5]).to_excel(path := tmp_path / "tables.xlsx", titled=True)
    with pd.ExcelWriter(path, mode="a", engine="openpyxl", if_sheet_exists=way) as writer:
        MODEL.summary().to_excel(writer)
    column = [row[0] for row in openpyxl.load_workbook(path).worksheets[-1].values]
    assert column[0] == "Generalised linear model"
    assert "(Intercept)" in column


@pytest.mark.parametrize(
    "make",
    [
        gl.tidy,
        gl.compare,
        gl.anova,
        gl.drop1,
        gl.vif,
        lambda model: gl.add1(model, "~ . + x:g"),
        lambda model: gl.delta_method(model, "2 * x"),
        lambda model: model.conf_int().round(2),
        lambda _: gl.proportional_odds(ORDINAL),
    ],
)
def test_terms_are_a_named_column(make):

    table = make(MODEL)
    assert pl.from_pandas(table.reset_index())["term"].to_list() == table.index.tolist()
    assert html.escape(table.index[-1]) in great_tables.GT(table.reset_index(), rowname_col="term").as_raw_html()
    assert not re.search(r"^term", repr(table), re.MULTILINE)


def test_a_test_exports_all_that_it_shows():
    class ZTest(gl.HypothesisTest):
        def _facts(self):
            return Facts(self.name, (("Difference", "0.3"), ("z", "1.5"), ("p-value", "0.134")))

    *above, head, numbers = excel(ZTest("Title", "", 1.5, None, 0.1336))
    assert [row[0] for row in above] == ["Title", "Difference: 0.3"]
    assert (head[1:], numbers[1:]) == (("z", "p_value"), (1.5, 0.1336))


def test_a_heading_must_be_text():
    with pytest.raises(gl.GlmliteError, match="For none, give ''"):
        titled(estimate=[1.5]).to_latex(heading=False)


def with_columns(table):
    table = table.copy()
    table.columns = [f"c{number}" for number in range(table.shape[1])]
    return table


@each_writer
@pytest.mark.parametrize(
    "derive",
    [
        lambda table: table.T,
        lambda table: table.rename(columns={"p_value": "P"}),
        lambda table: table.rename(columns=str.upper).T.rename(str.title).reset_index(),
        lambda table: table.add_prefix("my ").reset_index(),
        lambda table: table.set_axis(["p_value", "estimate"], axis=1),
        with_columns,
    ],
)
def test_p_values_are_known_under_any_name_and_either_way_up(derive, write):
    table = titled(estimate=[1e-9, 0.5], p_value=[1.5e-12, 0.04321])
    for rounded in derive(table).round(3), derive(table.round(3)):
        assert len(re.findall(r"(<|&lt;|\\textless\{\})0\.001\b", write(rounded))) == 1
    formatted = write(derive(table), float_format="%.3f")
    assert "1.5e-12" in formatted
    assert "1e-09" not in formatted


@pytest.mark.parametrize("engine", ENGINES)
def test_a_rounded_p_value_is_a_number_that_shows_as_a_bound(engine):
    titled(p_value=[1e-9, 0.5]).round(3).to_excel(file := io.BytesIO(), engine=engine)
    assert openpyxl.load_workbook(file)["Sheet1"]["B2"].number_format == '[=0]"<0.001";General'
    assert pd.read_excel(file)["p_value"].tolist() == [0, 0.5]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_groups_label_is_beside_its_first_row(engine):
    gl.emmeans(MODEL, "g", by="h").to_excel(file := io.BytesIO(), engine=engine)
    tops = [own.start_cell for sheet in openpyxl.load_workbook(file) for own in sheet.merged_cells.ranges]
    assert [cell.alignment.vertical for cell in tops] == ["top"] * 4


def test_captions_and_column_names_are_text():
    table = titled(estimate=[1.5])
    assert r"\caption[a{]} \& b]{95\% CI}" in table.to_latex(caption=("95% CI", "a] & b"))
    assert r"& 95\% \{CI\} \\" in table.to_latex(header=["95% {CI}"])
    assert r"\caption{$\beta$}" in table.to_latex(caption=r"$\beta$", escape=False)


def test_markdown_without_tabulate(monkeypatch):
    monkeypatch.setitem(sys.modules, "tabulate", None)
    table = titled(estimate=[1.5])
    assert table.to_markdown(tablefmt="pipe") == table.to_markdown()
    assert table.to_markdown(float_format="%.2f") == table.to_markdown(floatfmt=".2f") != table.to_markdown()
    with pytest.raises(gl.GlmliteError, match="pip install tabulate"):
        table.to_markdown(tablefmt="grid")
    with pytest.raises(gl.GlmliteError, match="heading="):
        table.to_markdown(caption="Table 1")


@pytest.mark.parametrize("show", [repr, TitledFrame.to_markdown, lambda table: table.add_prefix("my ").T.to_latex()])
def test_a_ratio_near_one_gets_the_digits_that_it_needs(show):
    table = titled(estimate=[1.0000031], std_error=[7e-7], conf_low=[1.0000017], conf_high=[1.0000045])
    assert re.search(r"1\.0000031.*1\.0000017.*1\.0000045", show(table), re.DOTALL)
    assert "1.0000031" in table[["estimate", "std_error"]].to_markdown()


def test_intervals_export_with_their_kind():
    assert re.search(r"90% confidence intervals.*Wald.*HC0", MODEL.conf_int(level=0.9).to_markdown(), re.DOTALL)
    intervals = gl.fit("y ~ x", DATA).conf_int()
    assert intervals.to_markdown().endswith("Intervals: profile likelihood")
    assert repr(intervals) == repr(pd.DataFrame(intervals).rename_axis(None))


def test_measures_become_named_columns():
    measures = gl.glance(MODEL)
    assert measures.reset_index().columns.tolist() == ["measure", "value"]
    assert measures.rename("own").rename_axis("what").reset_index().columns.tolist() == ["what", "own"]
    assert (measures.name, measures.index.name) == (None, None)
