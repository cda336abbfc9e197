"""The rows of a table of several models: which coefficients share one, and where the reference levels go."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.errors import GlmliteError, listing, suggestion
from glmlite.fitting.capabilities import HasChoosers, HasCutPoints
from glmlite.fitting.fitted import Fitted, has
from glmlite.formula.specification import INTERCEPT, Term, Variable
from glmlite.inference.same_coefficients import numbered

# Two models' contrasts are the same if they agree to this many decimals.
_CONTRAST_DECIMALS = 10


class Piece(NamedTuple):
    """One variable's column, of which a coefficient's column is a product."""

    variable: str
    suffix: str = ""
    level: str | None = None
    """The level that it indicates, if it is an indicator."""
    contrast: Hashable = None
    """The levels and their weights, if it is a factor's column of another kind."""
    position: int = 0

    @property
    def name(self) -> str:
        return self.variable + self.suffix

    @property
    def meaning(self) -> Hashable:
        """The same in any model. The suffix is not: g1 may be a level, a deviation or a Helmert contrast."""
        return self.variable, self.level, self.contrast, self.suffix if self.level is None else None


@dataclass(frozen=True)
class Row:
    """A coefficient of one model, or a reference level."""

    name: str
    term: str | None
    """Its term's label. Intercepts and cut-points have that of the intercept, and a nest's λ has none."""
    pieces: tuple[Piece, ...]
    outcome: str | None
    """The outcome or alternative that it is for."""
    column: int | None
    """Its position among the coefficients; None for a reference level."""
    key: Hashable = None
    """Rows of several models with one key are one row of the table."""
    is_baseline: bool = False
    """Whether it is compared with nothing, as an intercept is."""
    is_log: bool = True
    """False for cut-points and nests, whose exponentials are not ratios."""
    part: int = 0
    prefix: str = ""
    """Its part of the formula, and what that puts before names."""

    @property
    def variables(self) -> frozenset[str]:
        return frozenset(piece.variable for piece in self.pieces)


def rows_of(models: Sequence[Fitted], *, references: bool) -> list[list[Row]]:
    """Each model's coefficients, and then its `references`. A matrix's columns are known only by name."""
    by_name = any(fitted.description.matrix_names for fitted in models)
    every = []
    for fitted in models:
        rows = list(_coefficient_rows(fitted))
        rows += _reference_rows(fitted, rows) if references else []
        keys = numbered(row.name if by_name else row.key for row in rows)
        every.append([replace(row, key=key) for row, key in zip(rows, keys, strict=True)])
    if references and all(row.column is not None for rows in every for row in rows):
        raise GlmliteError("references=True needs a factor with a reference level, in a formula of R's. Leave it out.")
    return every


def _terms(fitted: Fitted) -> dict[str, Term]:
    parts = enumerate(fitted.description.parts)
    return {fitted.style.prefix(at) + term.label: term for at, part in parts for term in part.terms}


def _coefficient_rows(fitted: Fitted) -> Iterator[Row]:
    estimates, terms = fitted.estimates, _terms(fitted)
    label_at = {column: label for label, columns in estimates.terms.items() for column in columns.tolist()}
    choices = {
        label: {each.label: _pieces(each, full) for each, full in zip(term.variables, term.full, strict=True)}
        for label, term in terms.items()
    }
    for column, (name, coefficient) in enumerate(zip(estimates.names, fitted.coefficients(), strict=True)):
        label, suffixes = label_at.get(column), dict(coefficient.cell)
        pieces = tuple(own[suffixes[variable]] for variable, own in choices.get(label or "", {}).items())
        outcome = coefficient.outcome if isinstance(coefficient.outcome, str) else None
        prefix = fitted.style.prefix(at := coefficient.part or 0)
        # A first part's coefficients share their rows with a GLM's, whatever its prefix.
        part = coefficient.part and (coefficient.part, prefix)
        key = (part, frozenset(piece.meaning for piece in pieces), coefficient.outcome)
        if coefficient.part is None:
            yield Row(name, None, (), None, column, key, is_log=False)
        elif coefficient.is_logged:
            yield Row(f"{name} (log)", label, (), None, column, (key, "log"), is_log=False)
        elif not coefficient.cell:
            is_log = not has(fitted, HasCutPoints)
            yield Row(name, prefix + INTERCEPT, (), outcome, column, key, is_log, is_log, at, prefix)
        else:
            is_baseline = label in terms and all(terms[label].full) and all(own.level is not None for own in pieces)
            own = pieces or (Piece(name),)
            yield Row(name, label, own, outcome, column, key if pieces else name, is_baseline, True, at, prefix)


def _pieces(variable: Variable, full: bool) -> dict[str, Piece]:
    """A variable's columns, by their suffixes."""
    label, levels = variable.label, variable.levels
    if levels is None:
        return {own: Piece(label, own) if variable.prefixed else Piece(own) for own in variable.suffixes}
    coding = variable.coding(full)
    if coding.matrix is not None:
        weights = (np.round(coding.matrix, _CONTRAST_DECIMALS) + 0.0).T
        pairs = zip(coding.suffixes, weights, strict=True)
        return {own: Piece(label, own, contrast=(levels, column.tobytes())) for own, column in pairs}
    positions = [position for position in range(len(levels)) if position != coding.reference]
    return {own: Piece(label, own, levels[at], None, at) for own, at in zip(coding.suffixes, positions, strict=True)}


def _reference_rows(fitted: Fitted, rows: list[Row]) -> list[Row]:
    """One for each main effect in treatment contrasts, and each outcome."""
    terms, found = _terms(fitted), []
    for (label, outcome), sibling in {(row.term, row.outcome): row for row in rows if len(row.pieces) == 1}.items():
        if label not in terms or sibling.pieces[0].level is None or sibling.column is None:
            continue
        (variable,), (full,) = terms[label].variables, terms[label].full
        if variable.levels is None or (at := variable.coding(full).reference) is None:
            continue
        piece = Piece(variable.label, variable.levels[at], variable.levels[at], None, at)
        # A multinomial model's names start with the outcome, and a choice model's end with it.
        parts = (piece.name, outcome) if has(fitted, HasChoosers) else (outcome, piece.name)
        name = sibling.prefix + ":".join(part for part in parts if part is not None)
        key = (sibling.part and (sibling.part, sibling.prefix), frozenset([piece.meaning]), outcome)
        found.append(Row(name, label, (piece,), outcome, None, key, part=sibling.part, prefix=sibling.prefix))
    return found


def table_rows(every: list[Row], terms: list[str] | None, omit: list[str]) -> dict[Hashable, Row]:
    """The rows to show, in order, by their keys. `every` has the rows of all the models."""
    first: dict[Hashable, Row] = {}
    for row in every:
        first.setdefault(row.key, row)
    keys = _levels_together(first) if any(row.column is None for row in every) else list(first)
    if terms is not None:
        named = [_keys_named(name, every, "terms") for name in terms]
        keys = [key for own in named for key in keys if key in own]
    left_out = {key for name in omit for key in _keys_named(name, every, "omit")}
    if every and left_out.issuperset(keys):
        raise GlmliteError("terms= and omit= leave no coefficient to show.")
    return {key: first[key] for key in keys if key not in left_out}


def _levels_together(rows: dict[Hashable, Row]) -> list[Hashable]:
    """Each factor's rows in the order of its levels, where the first of them was."""
    groups: dict[Hashable, list[Row]] = {}
    for key, row in rows.items():
        is_level = len(row.pieces) == 1 and row.pieces[0].level is not None
        groups.setdefault((row.variables, row.outcome, row.part) if is_level else key, []).append(row)
    return [row.key for own in groups.values() for row in sorted(own, key=lambda row: [p.position for p in row.pieces])]


def _keys_named(name: str, rows: list[Row], argument: str) -> set[Hashable]:
    named = [row for row in rows if name in (row.name, row.term)]
    if not named:
        known = list(dict.fromkeys([*(row.term for row in rows if row.term), *(row.name for row in rows)]))
        raise GlmliteError(
            f"{argument}= has {name!r}, which is not a term or a coefficient of these models."
            f"{suggestion(name, known)} They are {listing(known, 12)}."
        )
    require_one_meaning(name, named)
    return {row.key for row in named}


def require_one_meaning(name: str, rows: Sequence[Row]) -> None:
    """Refuse a name that the rows of several terms have, as level 2 of q1 and a column q12 do."""
    terms = dict.fromkeys(row.term for row in rows)
    if len(terms) > 1 and len({row.key for row in rows}) > 1:
        raise GlmliteError(f"{name!r} is ambiguous: it names rows of {listing(terms)}. Rename a column or a level.")
