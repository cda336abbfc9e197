"""The user's labels stay text in LaTeX, Excel, terminals and MathJax."""

import io
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from openpyxl.utils.escape import unescape

import glmlite as gl
from glmlite.report import NamedFrame

ENGINES = ["openpyxl", "xlsxwriter"]
STEERING = "a\x1b[2J\r\n\x07\x9b\u202e\u2066z"
SPELLED = r"a\x1b[2J\r\n\x07\x9b\u202e\u2066z"
DERIVED = {
    "itself": lambda table: table,
    "round": lambda table: table.round(2),
    "reset_index": lambda table: table.reset_index(),
    "T": lambda table: table.T,
    "columns": lambda table: table[["estimate"]],
    "joined": lambda table: pd.concat({"one": table, "two": table}),
    "pickled": lambda table: pickle.loads(pickle.dumps(table)),
}
derived = pytest.mark.parametrize("derive", DERIVED.values(), ids=DERIVED)


def data_with(*levels):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.integers(0, 2, 90), "x": rng.normal(size=90), "g": np.resize(levels, 90)})


def everywhere(label):
    """A table with a label in each of the five places where one can be."""
    return NamedFrame([[label, 1.5]], pd.Index([label], name=label), pd.Index([label, "estimate"], name=label))


@pytest.fixture(scope="module")
def table():
    return gl.tidy(gl.fit("y ~ 0 + g", data_with("5% & $up_$", STEERING)))


@derived
def test_what_is_derived_from_a_table_keeps_its_labels_text(table, derive):
    shown = derive(table)
    assert r"5\% \& \$up\_\$" in shown.to_latex()
    assert "5% & $up_$" in shown.to_latex(escape=False)
    assert SPELLED in shown.to_string()
    assert repr(shown).replace("\n", "").isprintable()
    assert shown._repr_html_().startswith('<div class="tex2jax_ignore mathjax_ignore"')
    assert SPELLED in shown._repr_html_()
    assert "mathjax_ignore" in shown.to_html(classes="wide")


@pytest.mark.parametrize(
    ("label", "latex"),
    [
        (r"\input{a_b}", r"\textbackslash{}input\{a\_b\}"),
        ("I(x^2) ~ #1", r"I(x\textasciicircum{}2) \textasciitilde{} \#1"),
        ("Pr(>|z|)", r"Pr(\textgreater{}\textbar{}z\textbar{})"),
        (pd.Interval(0, 5, "left"), "{}[0, 5)"),
        ("a\n\nb", r"a\textbackslash{}n\textbackslash{}nb"),
    ],
)
@pytest.mark.parametrize("export", [lambda table: table, lambda table: table.style.format(precision=2)])
def test_latex_in_every_place(label, latex, export):
    assert export(everywhere(label)).to_latex().count(latex) == 5


def test_latexs_options_name_columns_as_the_table_does(table):
    latex = table.to_latex(columns=["std_error"], formatters={"std_error": lambda _: "$s$"}, caption="5%")
    assert all(part in latex for part in (r"& std\_error \\", r"& $s$ \\", r"\caption{5\%}"))
    assert table.to_latex(escape=True) == table.to_latex()


def test_a_style_escapes_once_and_leaves_what_a_format_made():
    table = everywhere("<b>_")
    style = table.style.highlight_max(subset=["estimate"])
    assert style.to_html().count("&lt;b&gt;_") == style._repr_html_().count("&lt;b&gt;_") == 5
    assert "mathjax_ignore" in style._repr_html_()
    assert table.style.format(escape="html").to_html().count("&lt;b&gt;_") == 5
    assert table.style.format(escape="latex").to_latex().count(r"\_") == 5
    assert "<i>1.5</i>" in table.style.format("<i>{}</i>").to_html()


def cells(workbook):
    return [cell for sheet in openpyxl.load_workbook(workbook) for row in sheet for cell in row]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("label", ["=1+1", "{=1+1}", "#N/A", "mailto:a", "external:a", "<r>&</r>", "007", "=\x1b\r"])
@pytest.mark.parametrize(
    "export", [lambda table: table, lambda table: table.style, lambda table: pd.concat({"a": table}, axis=1).T]
)
def test_excel_in_every_place(engine, label, export):
    export(everywhere(label)).to_excel(workbook := io.BytesIO(), engine=engine)
    written = cells(workbook)
    assert all(cell.data_type not in ("f", "e") and not cell.hyperlink for cell in written)
    assert [unescape(str(cell.value)) for cell in written].count(label) == 4
    assert 1.5 in [cell.value for cell in written]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_users_own_formulas_in_a_workbook_stay(engine):
    own = pd.DataFrame({"total": ["=2+2"]})
    with pd.ExcelWriter(workbook := io.BytesIO(), engine=engine) as writer:
        own.to_excel(writer)
        everywhere("=1+1").to_excel(writer, startrow=3)
        everywhere("=1+1")[["estimate"]].to_excel(writer, sheet_name="Other")
        own.to_excel(writer, startrow=9)
    assert [cell.value for cell in cells(workbook) if cell.data_type == "f"] == ["=2+2"] * 2


@pytest.mark.parametrize("way", ["new", "replace", "overlay"])
def test_excel_when_appending(tmp_path, way):
    everywhere("=1+1").to_excel(path := tmp_path / "tables.xlsx")
    with pd.ExcelWriter(path, mode="a", engine="openpyxl", if_sheet_exists=way) as writer:
        everywhere("=3+3").to_excel(writer)
    assert {cell.data_type for cell in cells(path) if cell.value == "=3+3"} == {"s"}


def test_a_table_is_unchanged_by_its_exports_and_equals_a_plain_one():
    table = everywhere(f"={STEERING}_")
    plain = pd.DataFrame(table, copy=True)
    repr(table), table.to_latex(), table.style.to_latex(), table.to_excel(io.BytesIO(), engine="openpyxl")
    pd.testing.assert_frame_equal(table, plain)


@pytest.mark.parametrize(
    "show",
    [
        lambda data: gl.fit("y ~ g", data).summary(),
        lambda data: gl.fit_multinomial("g ~ x", data),
        lambda data: gl.fit_ordinal("ordered(g) ~ x", data).summary(),
        lambda data: gl.fit("y ~ g", data).conf_int(),
        lambda data: gl.fit("y ~ g", data).cov_params(),
        lambda data: gl.fit_multinomial("g ~ x", data).predict(),
        lambda data: gl.dfbetas(gl.fit("y ~ g", data)),
        lambda data: gl.emmeans(gl.fit("y ~ g", data), "g"),
        lambda data: gl.augment(gl.fit("y ~ g", data)),
        lambda data: gl.confusion(gl.fit("g ~ x", data, "binomial")),
        lambda data: gl.simulate(gl.fit("y ~ x", data.set_index("g"))),
        lambda data: gl.proportion(data.groupby("g")["y"].sum(), 45),
        lambda data: gl.proportion(data.groupby("g")["y"].sum(), 45).to_frame(),
    ],
)
def test_control_characters_are_shown(show):
    shown = show(data_with("A", STEERING))
    with pd.option_context("display.width", 200):
        for text in repr(shown), shown._repr_html_():
            assert SPELLED in text
            assert text.replace("\n", "").isprintable()


def test_control_characters_in_warnings_and_errors():
    data = data_with("A", STEERING)
    with pytest.warns(gl.SeparationWarning) as caught:
        gl.fit("y ~ g", data.assign(y=data["y"] * (data["g"] == "A")), "binomial")
    with pytest.raises(gl.DataError) as raised:
        gl.fit_multinomial("g ~ x", data[data["g"] != "A"])
    for message in str(caught[0].message), str(raised.value), str(gl.FormulaError(STEERING)):
        assert SPELLED in message
        assert message.isprintable()


def test_control_characters_in_a_plot():
    ax = Figure().subplots()
    gl.plot(gl.fit("y ~ g", data_with("A", "a\x1b\u202ez")), "coefficients", ax=ax)
    assert r"ga\x1b\u202ez" in [text.get_text() for text in ax.findobj(Text)]


def test_the_caret_stays_below_the_fault():
    with pytest.raises(gl.FormulaError) as raised:
        gl.fit("y ~ `\x1b` + )", data_with("A"))
    _, excerpt, caret = str(raised.value).splitlines()
    assert excerpt == r"  y ~ `\x1b` + )"
    assert caret.index("^") == excerpt.index(")")


def test_scripts_that_need_joiners_are_left_alone():
    assert repr(everywhere("می\u200cخواهم")).count("می\u200cخواهم") == 5


@pytest.mark.parametrize("rows", [0, 3, 500])
def test_ordinary_columns_of_any_type_show_as_in_pandas(rows):
    columns = {
        "bytes": [b"\xff", None, b"a"],
        "lists": [[1], [2, 3], {}],
        "text": ["a", None, "b"],
        "level": pd.Categorical(["a", None, "b"]),
        "count": pd.array([1, None, 3]),
        "month": pd.period_range("2020-01", periods=3, freq="M"),
        "band": pd.cut([1, 2, 3], 2),
    }
    plain = pd.DataFrame(columns).iloc[np.arange(rows) % 3].set_index(["level", "month"], drop=False)
    assert repr(NamedFrame(plain)) == repr(plain)


def test_both_ends_of_a_long_table_are_spelled():
    assert repr(NamedFrame({"g": ["a"] * 500 + [STEERING]})).count(SPELLED) == 1
