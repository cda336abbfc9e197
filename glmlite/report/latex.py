"""Tables as LaTeX that needs no package but booktabs, under any engine."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from glmlite.errors import visible
from glmlite.report.sections import Section
from glmlite.report.spelling import Spelling, spelled_frame, spelled_options

_GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau"
_GREEK += " upsilon varphi chi psi omega"
_CAPITAL_GREEK = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P Sigma T Upsilon Phi X Psi Omega"
_SYMBOLS = "pm mp times div cdot leq geq neq approx sim infty in surd sum partial leftarrow rightarrow mu ast"
_MATHEMATICS = {
    letter: rf"\mathrm{{{name}}}" if len(name) == 1 else rf"\{name}"
    for letters, names in (
        ("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK),
        ("ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ", _CAPITAL_GREEK),
        ("±∓×÷·≤≥≠≈∼∞∈√∑∂←→µ∗", _SYMBOLS),
    )
    for letter, name in zip(letters, names.split(), strict=True)
}
_MATHEMATICS |= {"−": "-", "′": "'"}
_MATHEMATICS |= {mark: f"^{{{plain}}}" for mark, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)}
_MATHEMATICS |= {mark: f"_{{{digit}}}" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")}

# LaTeX knows these, but stops at them in its default font encoding.
_ONLY_IN_T1 = "th TH dh DH dj DJ ng NG guillemotleft guillemotright guilsinglleft guilsinglright"
_ONLY_IN_T1 += " quotesinglbase quotedblbase"
_ESCAPES = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # The default font has other glyphs in the places of these five.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        **{letter: rf"\ensuremath{{{command}}}" for letter, command in _MATHEMATICS.items()},
        **{
            letter: rf"\UseTextSymbol{{T1}}{{\{name}}}"
            for letter, name in zip("þÞðÐđĐŋŊ«»‹›‚„", _ONLY_IN_T1.split(), strict=True)
        },
        **{
            letter: rf"\UseTextAccent{{T1}}{{\k}}{{{base}}}"
            for letter, base in zip("ąĄęĘįĮųŲǫǪ˛", "aAeEiIuUoO ", strict=True)
        },
    }
)
# Two hyphens would be set as a dash, and two apostrophes as a quotation mark.
_LIGATURE = re.compile(r"([-'])(?=\1)")
# Up to here, pdfLaTeX has every character.
_LAST_OF_LATIN_1 = "ÿ"
_TABULAR = re.compile(r"\\begin\{(tabular|longtable)\}.*\\end\{\1\}\n", re.DOTALL)


def latex_text(text: str) -> str:
    """What LaTeX typesets as `text` in a table's cell."""
    escaped = _LIGATURE.sub(r"\1{}", unicodedata.normalize("NFC", visible(text)).translate(_ESCAPES))
    # The command that ends the row before would take a level such as [0,5) for its option.
    return f"{{}}{escaped}" if escaped.lstrip().startswith(("[", "*")) else escaped


def latex_of(sections: Sequence[Section], options: dict[str, Any]) -> str:
    """Each table between its heading and its notes. `options` are those of pandas' ``to_latex``."""
    # The caption and the label are the first table's.
    later = {name: value for name, value in options.items() if name not in ("caption", "label")}
    tables = (_table(section, later if number else options) for number, section in enumerate(sections))
    text = "\\par\\medskip\n".join(tables)
    return _stand_ins(text) + text


def _table(section: Section, options: dict[str, Any]) -> str:
    is_escaped = options.get("escape") is None or options["escape"]
    spelling = _keeping_formats(section, options) if is_escaped else _as_given
    shown, options, figures = section.for_pandas(options)
    labels = "l" * shown.index.nlevels if options.get("index", True) else ""
    defaults = {"column_format": labels + "".join("lr"[flag] for flag in figures), "multirow": False}
    options = {**defaults, **spelled_options(options, spelling), "escape": False}
    options |= _escaped_texts(options) if is_escaped else {}
    table: str = spelled_frame(shown, spelling).to_latex(**options)
    return _TABULAR.sub(lambda found: _in_margins(section, found[0], breaks=found[1] == "longtable"), table)


def _escaped_texts(options: dict[str, Any]) -> dict[str, Any]:
    """The options that hold the user's words: a caption, or a long and a short one, and the columns' names."""
    caption, header = options.get("caption"), options.get("header")
    escaped: dict[str, Any] = {}
    if isinstance(caption, str):
        escaped["caption"] = latex_text(caption)
    elif isinstance(caption, tuple | list):
        # The short one goes between square brackets.
        escaped["caption"] = tuple(latex_text(own).replace("]", "{]}") for own in caption)
    if isinstance(header, tuple | list):
        # pandas takes each for a format string.
        escaped["header"] = [re.sub("[{}]", r"\g<0>\g<0>", latex_text(str(name))) for name in header]
    return escaped


def _as_given(text: str) -> str:
    """The user's labels are LaTeX already, but a bound such as <0.001 is ours."""
    return re.sub(r"^<(?=\d)", r"\\textless{}", text)


def _keeping_formats(section: Section, options: dict[str, Any]) -> Spelling:
    """What the user's `float_format` or `na_rep` wrote is LaTeX already."""
    written = {options.get("na_rep")}
    if options.get("float_format") is not None:
        numbers = Section(section.frame.select_dtypes("float"), section.margins)
        written |= set(numbers.as_text(options).to_numpy().flat) - set(numbers.as_text({}).to_numpy().flat)
    return lambda text: text if text in written else latex_text(text)


def _in_margins(section: Section, tabular: str, *, breaks: bool) -> str:
    """A box, and not a float, so that it can go wherever a tabular can. One that `breaks` over pages has none."""
    if not section.lines:
        return tabular
    heading, notes = (list(map(latex_text, lines)) for lines in (section.margins.heading, section.margins.notes))
    above = [*_paragraphs("bfseries", heading[:1]), *_paragraphs("small", heading[1:]), r"\smallskip"]
    below = [r"\par\smallskip", *_paragraphs("footnotesize", notes)]
    lines = [*(above if heading else []), tabular.rstrip(), *(below if notes else [])]
    if not breaks:
        lines = [r"\noindent\begin{minipage}{\linewidth}\raggedright", *lines, r"\end{minipage}"]
    return "\n".join([*lines, ""])


def _paragraphs(font: str, lines: list[str]) -> list[str]:
    return [rf"{{\noindent\{font} {line}\par}}" for line in lines]


def _stand_ins(text: str) -> str:
    """Lines that make pdfLaTeX show the code of a letter whose script is not set up, where it would stop."""
    letters = sorted({letter for letter in text if letter > _LAST_OF_LATIN_1})
    return "".join(
        rf"\expandafter\providecommand\csname u8:\detokenize{{{letter}}}\endcsname{{[U+{ord(letter):04X}]}}%" + "\n"
        for letter in letters
    )
