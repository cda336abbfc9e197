"""The columns of a design that an argument names, before there is a fit."""

from collections.abc import Sequence

from glmlite.errors import GlmliteError, listing, suggestion
from glmlite.formula.specification import INTERCEPT, Specification


class NamedColumns:
    """The names of a design's terms and coefficients. `intercept` holds the column that serves as one, if any does."""

    def __init__(self, specification: Specification, argument: str, intercept: Sequence[int] = ()) -> None:
        self._argument = argument
        named = [
            *((label, tuple(columns.tolist())) for label, columns in specification.term_columns().items()),
            *((name, (at,)) for at, name in enumerate(specification.names)),
            *((INTERCEPT, (at,)) for at in intercept),
        ]
        self._exact: dict[str, set[tuple[int, ...]]] = {}
        self._respelled: dict[str, set[tuple[int, ...]]] = {}
        for name, columns in named:
            self._exact.setdefault(name, set()).add(columns)
            self._respelled.setdefault(_respelled(name), set()).add(columns)

    def of(self, name: str, *, must_exist: bool) -> tuple[int, ...]:
        meanings = self._exact.get(name) or self._respelled.get(_respelled(name), set())
        if len(meanings) > 1:
            raise GlmliteError(
                f"{self._argument} names {name!r}, which is ambiguous: it is the name of {len(meanings)} terms or "
                "coefficients. Rename a column or a level."
            )
        if must_exist and not meanings:
            raise GlmliteError(
                f"{self._argument} names {name!r}, which is not a term or a coefficient of the model."
                f"{suggestion(name, self._exact)} They are {listing(self._exact, 12)}."
            )
        return next(iter(meanings), ())


def _respelled(name: str) -> str:
    """The same for any spacing, and any order of an interaction's variables, which `update` may change."""
    return ":".join(sorted("".join(name.split()).split(":")))
