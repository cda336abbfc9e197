"""The expressions that accompany a formula: weights, an offset, an exposure, a subset, clusters and folds."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from glmlite.data.table import Argument
from glmlite.data.values import Value
from glmlite.errors import DataError, FormulaError
from glmlite.formula.binding import Binding
from glmlite.formula.expression import Apply, Column, Expression, Operand, kernel
from glmlite.formula.parser import names_in, parse_expression


@dataclass(frozen=True, eq=False)
class Roles:
    """The expressions that accompany a formula. `required` are others that a row must have to be used."""

    weights: Expression | None = None
    freq_weights: Expression | None = None
    offset: Expression | None = None
    subset: Expression | None = None
    clusters: tuple[Expression, ...] = ()
    required: tuple[Expression, ...] = ()
    keys: tuple[Expression, ...] = ()
    """A choice model's chooser and alternative."""
    exposure: Expression | None = None
    folds: Expression | None = None
    """Each row's fold, for a model that cross-validates itself."""

    def offsets(self) -> list[Expression]:
        """The offset, and then the one that the exposure makes."""
        return [each for each in (self.offset, self.exposure and log_of(self.exposure)) if each]

    def for_scoring(self) -> "Roles":
        """Those that say how much a row counts."""
        return Roles(self.weights, self.freq_weights)


def bind_roles(
    binding: Binding,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    folds: Any = None,
    clusters: Sequence[tuple[str, Any]] = (),
) -> Roles:
    """Bind the accompanying arguments. From here on, what the binding learns respects the frequency weights.

    Each is as a user gives it, or the expression that it was in an earlier fit.
    """

    def bound(given: Any, role: str) -> Expression | None:
        return None if given is None else _bound(binding, given, role)

    freq_weights = binding.sample.freq_weights = bound(freq_weights, "freq_weights")
    return Roles(
        bound(weights, "weights"),
        freq_weights,
        bound(offset, "offset"),
        bound(subset, "subset"),
        tuple(_bound(binding, given, "cluster", label) for label, given in clusters),
        exposure=bound(exposure, "exposure"),
        # A number of folds labels no row.
        folds=None if isinstance(folds, Number) else bound(folds, "folds"),
    )


def _bound(binding: Binding, given: Any, role: str, label: str | None = None) -> Expression:
    if not isinstance(given, Expression):
        return binding.argument(given, role, label)
    if not isinstance(given, Column):
        return binding.variable(parse_expression(given.label), given.label)
    if given.name in binding.sample.source.head:
        return binding.column(given.name, given.label)
    if isinstance(given.name, Argument):
        raise DataError(
            f"The fit's {role} was an array, which does not carry over to other data. Pass {role}= again, or None."
        )
    return binding.argument(given.name, role)


def log_of(exposure: Expression) -> Expression:
    """The offset that an exposure makes."""
    return Apply(f"log({exposure.label})", "exposure", (exposure,))


@kernel("exposure")
def _log_exposure(label: str, exposure: Operand) -> Value:
    """A row that is not used may have any exposure, so it is the fit that refuses one of zero or less."""
    return np.asarray(np.log(exposure.numbers))


def names_in_arguments(arguments: Iterable[Any]) -> list[str]:
    """The columns that some arguments may name, as they are or in an expression."""
    names = [each for each in arguments if isinstance(each, str)]
    for text in list(names):
        # A column's plain name need not be an expression.
        with suppress(FormulaError):
            names += names_in(parse_expression(text))
    return names
