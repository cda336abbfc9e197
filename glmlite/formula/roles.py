"""The expressions that accompany a formula: weights, an offset, an exposure, a subset, clusters, folds and the like."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from glmlite.data.table import Argument
from glmlite.data.values import Value
from glmlite.errors import DataError, FormulaError, plural
from glmlite.formula.binding import Binding
from glmlite.formula.expression import Apply, Column, Expression, Operand, kernel
from glmlite.formula.parser import names_in, parse_expression


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a survey's rows were drawn. The last three have an expression for each of its first stages."""

    weights: Expression | None
    mean_weight: float
    """That of the subset's rows, by which the weights are divided."""
    units: tuple[Expression, ...]
    strata: tuple[Expression, ...]
    fpc: tuple[Expression, ...]
    are_weights_given: bool = True
    """If not, they come from `fpc`."""

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*filter(None, [self.weights]), *self.units, *self.strata, *self.fpc)

    def in_words(self, units: int, strata: int) -> str:
        """With the first stage's numbers."""
        text = plural(units, "cluster" if self.units else "row")
        if self.units:
            text += f" of {' + '.join(own.label for own in self.units)}"
        if self.strata:
            text += f" in {strata:,} {'stratum' if strata == 1 else 'strata'}"
        if self.weights:
            text += f", weighted by {self.weights.label if self.are_weights_given else 'fpc'}"
        return f"{text}, from a finite population" if self.fpc else text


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
    sets: Expression | None = None
    """The label of the rows that are fitted together: a matched set's, a person's in a panel, or a cluster's in GEE."""
    time: Expression | None = None
    exposure: Expression | None = None
    folds: Expression | None = None
    """Each row's fold, for a model that cross-validates itself."""
    survey: Sampling | None = None

    @property
    def labels(self) -> tuple[Expression, ...]:
        """Those that say which rows go together, and how they were drawn."""
        drawn = self.survey.expressions if self.survey else ()
        return (*self.clusters, *self.keys, *filter(None, [self.sets, self.time]), *drawn)

    @property
    def repeats(self) -> Expression | None:
        """How many each row stands for: its frequency weight, or a survey's sampling weight."""
        return self.survey.weights if self.survey else self.freq_weights

    def offsets(self) -> list[Expression]:
        """The offset, and then the one that the exposure makes."""
        return [each for each in (self.offset, self.exposure and log_of(self.exposure)) if each]

    def for_scoring(self) -> "Roles":
        """Those that say how much a row counts."""
        return Roles(self.weights, self.repeats)


def bind_roles(
    binding: Binding,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    folds: Any = None,
    time: Any = None,
    clusters: Sequence[tuple[str, Any]] = (),
) -> Roles:
    """Bind the accompanying arguments. From here on, what the binding learns respects the frequency weights.

    Each is as a user gives it, or the expression that it was in an earlier fit.
    """

    def bound(given: Any, role: str) -> Expression | None:
        return None if given is None else bound_role(binding, given, role)

    freq_weights = binding.sample.freq_weights = bound(freq_weights, "freq_weights")
    return Roles(
        bound(weights, "weights"),
        freq_weights,
        bound(offset, "offset"),
        bound(subset, "subset"),
        tuple(bound_role(binding, given, "cluster", label) for label, given in clusters),
        time=bound(time, "time"),
        exposure=bound(exposure, "exposure"),
        # A number of folds labels no row.
        folds=None if isinstance(folds, Number) else bound(folds, "folds"),
    )


def bound_role(binding: Binding, given: Any, role: str, label: str | None = None) -> Expression:
    """One argument, as a user gives it or as the expression that it was in an earlier fit."""
    if not isinstance(given, Expression):
        return binding.argument(given, role, label)
    if not isinstance(given, Column):
        return binding.beside(given.label)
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
