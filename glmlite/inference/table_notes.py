"""The lines around a table of several models, which say what its numbers are and where the models differ."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from glmlite.errors import listing
from glmlite.fitting.fitted import Fitted
from glmlite.inference.row_labels import Labels
from glmlite.inference.table_rows import Row

# A note lists this many names, which fill a few lines.
_LISTED = 20


@dataclass(frozen=True)
class Column:
    """A model, with the rows of it that a table shows and those that it leaves out."""

    title: str
    fitted: Fitted
    shown: list[Row]
    hidden: list[Row]

    @classmethod
    def of(cls, title: str, fitted: Fitted, rows: list[Row], keys: Mapping[Hashable, Row]) -> "Column":
        return cls(
            title, fitted, [row for row in rows if row.key in keys], [row for row in rows if row.key not in keys]
        )


def ratio_title(columns: list[Column]) -> str:
    """What the exponentials are, if all the models agree on it."""
    names = {column.fitted.ratio_name for column in columns}
    name = names.pop() if len(names) == 1 else ""
    return re.sub("([Rr]atio)", r"\1s", name) if "ratio" in name.lower() else "Exponentiated coefficients"


def by_model(columns: list[Column], subject: str, texts: Iterable[str]) -> list[str]:
    """One note if the models share their text, else one for each text with its models' titles. None for no text."""
    titles: dict[str, list[str]] = {}
    for column, text in zip(columns, texts, strict=True):
        titles.setdefault(text, []).append(column.title)
    where = {text: "" if len(titles) == 1 else f" ({', '.join(own)})" for text, own in titles.items()}
    return [f"{subject}{where[text]}: {text}" for text in titles if text]


def ratio_notes(columns: list[Column], labels: Labels) -> list[str]:
    """Where an exponentiated row is not the ratio that the title names."""
    names = [column.fitted.ratio_name for column in columns]
    notes = by_model(columns, "Estimates", names) if len(set(names)) > 1 else []
    baselines = (_listed(labels.of_term(row) for row in own.shown if row.is_baseline) for own in columns)
    others = (_listed(labels.of_row(row) for row in own.shown if not row.is_log) for own in columns)
    interacting = (_listed(map(labels.of_name, _interacting(own))) for own in columns)
    return [
        *notes,
        *by_model(columns, "Baselines, not ratios", baselines),
        *by_model(columns, "Not exponentiated", others),
        *by_model(columns, "Ratios that vary through an interaction", interacting),
    ]


def _interacting(column: Column) -> list[str]:
    """The variables that have a row of their own, and are in an interaction too."""
    joined = {
        (row.prefix, name) for row in (*column.shown, *column.hidden) if len(row.pieces) > 1 for name in row.variables
    }
    return [
        row.pieces[0].variable
        for row in column.shown
        if len(row.pieces) == 1 and (row.prefix, *row.variables) in joined
    ]


def coding_notes(columns: list[Column], labels: Labels, *, always: bool) -> list[str]:
    """What the rows are compared with. Reference levels that the models share are given only if `always`."""
    references = [_references(column) for column in columns]
    notes = by_model(columns, "Reference outcome", (labels.of_name(_reference_outcome(own)) for own in columns))
    for variable in dict.fromkeys(name for own in references for name in own):
        users = [(column, own[variable]) for column, own in zip(columns, references, strict=True) if variable in own]
        levels = ["none" if level is None else labels.of_level(variable, level) for _, level in users]
        if len(set(levels)) > 1 or (always and not all(_shows_reference(own, variable) for own, _ in users)):
            notes += by_model([own for own, _ in users], f"Reference level of {labels.of_name(variable)}", levels)
    return notes


def _references(column: Column) -> dict[str, str | None]:
    """The reference level of each factor in the rows shown; None under other contrasts, or with every level."""
    known = {name: level for part in column.fitted.description.parts for name, level in part.references().items()}
    pieces = (piece for row in column.shown for piece in row.pieces)
    return {own.variable: known.get(own.variable) for own in pieces if own.level is not None or own.contrast}


def _shows_reference(column: Column, variable: str) -> bool:
    return any(row.column is None and row.term == variable for row in column.shown)


def contrast_notes(columns: list[Column], labels: Labels) -> list[str]:
    """The factors whose rows do not compare a level with another."""
    pieces = ([piece for row in column.shown for piece in row.pieces if piece.contrast] for column in columns)
    texts = (_listed(labels.of_name(piece.variable) for piece in own) for own in pieces)
    return by_model(columns, "Rows that are contrasts, not levels", texts)


def _reference_outcome(column: Column) -> str:
    """The outcome that lacks a coefficient which all the others have."""
    having: dict[Hashable, set[str]] = {}
    for row in (*column.shown, *column.hidden):
        if row.outcome is not None:
            having.setdefault(row.term, set()).add(row.outcome)
    return next((name for own in having.values() for name in column.fitted.outcomes if name not in own), "")


def adjustment_notes(columns: list[Column], labels: Labels) -> list[str]:
    """The terms of which no row is shown."""

    def hidden_terms(column: Column) -> str:
        shown = {row.term for row in column.shown}
        return _listed(labels.of_term(row) for row in column.hidden if row.pieces and row.term not in shown)

    return by_model(columns, "Also adjusted for", map(hidden_terms, columns))


def _listed(names: Iterable[str]) -> str:
    return listing(dict.fromkeys(names), _LISTED, quote=False)
