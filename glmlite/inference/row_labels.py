"""The user's own words for the variables, levels, outcomes and rows of a table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glmlite.data.columns import label_of
from glmlite.errors import GlmliteError, listing, suggestion, type_name
from glmlite.fitting.fitted import Fitted
from glmlite.inference.table_rows import Piece, Row, require_one_meaning


@dataclass(frozen=True)
class Labels:
    """Labels by a name, or by a pair of a factor and a level."""

    given: Mapping[Hashable, str]

    @classmethod
    def checked(cls, given: Any, models: Sequence[Fitted], rows: Sequence[Row], footer: Iterable[str]) -> "Labels":
        """Refuse a key that names nothing in any of the models."""
        if not isinstance(given, Mapping):
            raise GlmliteError(f"labels must be a dict, such as {{'lwt': 'Weight'}}, not {type_name(given)}.")
        variables = [variable for fitted in models for part in fitted.description.parts for variable in part.variables]
        levels = [(variable.label, level) for variable in variables for level in variable.levels or ()]
        names = [
            *(piece.variable for row in rows for piece in row.pieces),
            *(name for row in rows for name in (row.term, row.name, *(piece.name for piece in row.pieces)) if name),
            *(outcome for fitted in models for outcome in fitted.outcomes),
            *footer,
        ]
        known, labels = {*names, *levels}, {}
        for key, label in given.items():
            text = tuple(map(label_of, key)) if isinstance(key, tuple) else label_of(key)
            if text not in known:
                raise GlmliteError(f"labels has the key {key!r}, {_what_is_known(text, names, levels)}")
            if not isinstance(label, str):
                raise GlmliteError(f"The label for {key!r} must be text. For a level, use the key (factor, level).")
            if isinstance(text, str):
                require_one_meaning(text, [row for row in rows if text in (row.name, row.term)])
            labels[text] = label
        return cls(labels)  # type: ignore[arg-type]

    def of_name(self, name: str) -> str:
        return self.given.get(name, name)

    def of_level(self, variable: str, level: str) -> str:
        return self.given.get((variable, level), level)

    def of_term(self, row: Row) -> str:
        """That of a row's term, with no level or outcome."""
        names = [piece.variable for piece in row.pieces]
        if row.term not in self.given and len(names) > 1 and any(name in self.given for name in names):
            return " × ".join(map(self.of_name, names))
        return self.of_name(row.term or row.name)

    def of_row(self, row: Row) -> str:
        """The coefficient's name, unless it or some part of it has a label."""
        if row.name in self.given:
            return self.given[row.name]
        if not any(key in self.given for key in (row.term, row.outcome, *_keys(row.pieces))):
            return row.name
        if not row.pieces:
            # Cut-points have the intercept's term, and must still be told apart.
            own = self.of_term(row) if row.is_log else f"{self.of_term(row)}: {row.name}"
        elif row.term in self.given and row.term not in row.variables:
            # The columns of a Python formula's term have only their names.
            unparsed = row.name.removeprefix(str(row.term)) if len(row.pieces) == 1 else ""
            details = ", ".join(filter(None, map(self._detail, row.pieces))) or unparsed
            own = ": ".join(filter(None, [self.of_term(row), details]))
        else:
            own = " × ".join(map(self._of_piece, row.pieces))
        whose = row.outcome if row.term in self.given or not row.prefix else row.prefix.strip("_")
        return own if whose is None else f"{self.of_name(whose)} – {own}"

    def _of_piece(self, piece: Piece) -> str:
        if piece.name in self.given or not any(key in self.given for key in _keys([piece])):
            return self.of_name(piece.name)
        return f"{self.of_name(piece.variable)}: {self._detail(piece)}"

    def _detail(self, piece: Piece) -> str:
        """What tells a variable's columns apart. A contrast's number must not pass for a level."""
        if piece.level is not None:
            return self.of_level(piece.variable, piece.level)
        return piece.suffix if piece.contrast is None else f"contrast {piece.suffix}"


def _keys(pieces: Iterable[Piece]) -> list[Hashable]:
    return [key for piece in pieces for key in (piece.variable, piece.name, (piece.variable, piece.level))]


def _what_is_known(key: str | tuple[str, ...], names: list[str], levels: list[tuple[str, str]]) -> str:
    if isinstance(key, str):
        known = list(dict.fromkeys(names))
        pairs = [pair for pair in levels if pair[1] == key]
        hint = f" For that level, use the key {pairs[0]!r}." if pairs else suggestion(key, known)
        return f"which is not a term, a coefficient or a row of this table.{hint} They are {listing(known, 12)}."
    if own := [level for factor, level in dict.fromkeys(levels) if (factor,) == key[:1]]:
        return f"which is not a level of {key[0]}. They are {listing(own, 12)}."
    factors = listing(dict.fromkeys(factor for factor, _ in levels), 12) or "none"
    return f"which is not a factor and one of its levels. The factors are {factors}."
