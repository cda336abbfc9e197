"""Everything that a formula learned from its data: enough to rebuild the design on any other rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, constant
from glmlite.data.table import Table
from glmlite.data.values import LOGICAL_LEVELS, as_factor, number_columns, truth
from glmlite.errors import DataError
from glmlite.formula.contrasts import Coding
from glmlite.formula.expression import Expression, computed
from glmlite.formula.grouping import Grouping

INTERCEPT = "(Intercept)"


@dataclass(frozen=True, eq=False)
class Variable:
    """A factor, with `levels` and `contrasts`, or one or more columns of numbers."""

    label: str
    expression: Expression
    levels: tuple[str, ...] | None = None
    contrasts: Coding | None = None
    suffixes: tuple[str, ...] = ("",)
    centre: tuple[float, ...] = (0.0,)
    """About the mean of each column of numbers."""
    prefixed: bool = True
    """Whether the columns' names start with the label."""
    in_formula: bool = True
    """False for an offset that was given as an argument."""
    part: int = 0
    """For an offset in a design that several linear predictors share, the one to which it adds."""

    def coding(self, full: bool) -> Coding:
        """A column for each level if `full`, else the contrasts."""
        assert self.levels is not None
        return Coding(self.levels) if full or self.contrasts is None else self.contrasts

    def read(self, table: Table, rows: Ints | None = None) -> Floats | Ints:
        """Codes into `levels`, or numbers as columns × rows. Only `rows` need hold known levels."""
        value = computed(self.expression, table)
        if self.levels is not None:
            is_number = isinstance(value, np.ndarray) and bool(np.isin(value[~np.isnan(value)], (0, 1)).all())
            stands_for_truth = is_number and self.levels == LOGICAL_LEVELS
            factor = truth(value, self.label) if stands_for_truth else as_factor(value, self.label)
            return factor.recoded(self.levels, self.label, rows).codes
        columns = number_columns(value, self.label)
        if len(columns) != len(self.suffixes):
            raise DataError(f"{self.label} had {len(self.suffixes)} columns in the fit, but has {len(columns)} here.")
        return columns


@dataclass(frozen=True, eq=False)
class Construction:
    """What only a fit needs of a smooth's basis, and so no saved model holds."""

    penalties: Floats
    """Each one's diagonal, penalties × columns."""
    to_mgcv: Floats | None = None
    """Gives mgcv's coefficients, unless they are the same."""
    log_volume: float = 0.0
    """By how much the REML criterion is less in mgcv's coefficients."""
    edges: Floats | None = None
    """If a larger basis is possible: covariates × the edges of cells that are finer than this one can follow."""


@dataclass(frozen=True, eq=False)
class Smooth:
    """What makes a term a smooth. A call with a factor as its `by` gives a term for each level."""

    label: str
    """mgcv's."""
    text: str
    """The call, as the formula has it."""
    is_interaction: bool
    """Whether, as a ``ti``, it has no part in any one covariate alone."""
    covariates: tuple[Variable, ...]
    ranges: Floats | None
    """Each covariate's least and greatest value, or its period. A random effect has none."""
    construction: Construction | None = None

    @property
    def is_random(self) -> bool:
        return self.ranges is None


@dataclass(frozen=True, eq=False)
class Term:
    """The product of some variables. `full` says of each whether it is a factor with a column for each level."""

    variables: tuple[Variable, ...]
    full: tuple[bool, ...]
    smooth: Smooth | None = None
    width: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", prod(map(len, self.suffixes)))

    @property
    def label(self) -> str:
        return self.smooth.label if self.smooth else ":".join(self.written)

    @property
    def written(self) -> tuple[str, ...]:
        """What a formula multiplies to give it."""
        return (self.smooth.text,) if self.smooth else tuple(variable.label for variable in self.variables)

    @property
    def suffixes(self) -> list[tuple[str, ...]]:
        """For each variable, the suffixes of its columns."""
        parts = zip(self.variables, self.full, strict=True)
        return [
            variable.suffixes if variable.levels is None else variable.coding(full).suffixes for variable, full in parts
        ]

    def names(self) -> list[str]:
        """The columns' names. The first variable's vary fastest."""
        if self.smooth:
            return [f"{self.label}.{number + 1}" for number in range(self.width)]
        parts = [
            [variable.label + suffix for suffix in suffixes] if variable.prefixed else list(suffixes)
            for variable, suffixes in zip(self.variables, self.suffixes, strict=True)
        ]
        return parts[0] if len(parts) == 1 else [":".join(cell[::-1]) for cell in product(*parts[::-1])]


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Columns whose coefficients differ between groups, and are drawn from one normal distribution."""

    label: str
    """As a formula writes it, such as ``(1 + x | g)``."""
    design: "Specification"
    grouping: Grouping
    null_space: Floats | None = None
    """If the fit found columns aliased, a row for each, which ends at that column."""

    @property
    def aliased(self) -> Bools:
        """Which columns the earlier ones explain. They have no effects."""
        ends = [np.flatnonzero(vector)[-1] for vector in (() if self.null_space is None else self.null_space)]
        return np.isin(np.arange(self.design.width), ends)

    def estimable(self, columns: Floats) -> Floats:
        """Some rows of the term, with NaN for those that would need the effects of an aliased column."""
        if self.null_space is None:
            return columns
        return np.where((np.abs(self.null_space @ columns) > 1).any(axis=0), np.nan, columns)


@dataclass(frozen=True, eq=False)
class Specification:
    """The right side of a formula, as learned."""

    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Variable, ...]
    intercept_name: str = INTERCEPT
    random: tuple[RandomTerm, ...] = ()
    """Every other member is about the fixed effects alone, unless it says so."""

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """Those that the terms use."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @property
    def all_variables(self) -> tuple[Variable, ...]:
        """With those on the left of the bars."""
        return (*self.variables, *(variable for term in self.random for variable in term.design.variables))

    @property
    def written_variables(self) -> list[Variable]:
        """As `all_variables`, with the covariates of each smooth in place of its basis."""
        bases = {term.variables[0] for term in self.terms if term.smooth}
        covariates = (own for smooth, _ in self.smooths for own in smooth.covariates)
        return [*(own for own in self.all_variables if own not in bases), *covariates]

    @property
    def smooths(self) -> list[tuple[Smooth, Ints]]:
        """Each with its columns. They follow the other terms."""
        placed = zip(self.terms, self.starts, strict=False)
        return [(term.smooth, np.arange(start, start + term.width)) for term, start in placed if term.smooth]

    @property
    def constructions(self) -> list[Construction]:
        """The smooths', unless the model was loaded."""
        return [smooth.construction for smooth, _ in self.smooths if smooth.construction]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """The expressions that a prediction evaluates, with those of the random effects."""
        groups = (expression for term in self.random for expression in term.grouping.expressions)
        return (*(variable.expression for variable in (*self.all_variables, *self.offsets)), *dict.fromkeys(groups))

    def read(self, table: Table, rows: Ints | None) -> dict[Variable | Grouping, Any]:
        """What a design is built from: the reading of every variable and every grouping."""
        sources: list[Variable | Grouping] = [*self.all_variables, *{term.grouping for term in self.random}]
        return {source: source.read(table, rows) for source in sources}

    def summed_offsets(self, values: Sequence[Floats], rows: int) -> Floats:
        """The sum of each offset's values in some rows; parts × rows if any is beyond the first part."""
        by_part: list[list[Floats]] = [[] for _ in range(1 + max((own.part for own in self.offsets), default=0))]
        for offset, own in zip(self.offsets, values, strict=True):
            by_part[offset.part].append(own)
        sums = [sum(own[1:], own[0]) if own else constant(0.0, rows) for own in by_part]
        return sums[0] if len(sums) == 1 else np.array(sums)

    @cached_property
    def starts(self) -> list[int]:
        """Each term's first column, and then the number of columns."""
        return list(accumulate((term.width for term in self.terms), initial=int(self.intercept)))

    @property
    def width(self) -> int:
        return self.starts[-1]

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = tuple(name for term in self.terms for name in term.names())
        return (self.intercept_name, *names) if self.intercept else names

    def term_columns(self) -> dict[str, Ints]:
        """The columns of each term, by its label."""
        return {
            term.label: np.arange(start, start + term.width)
            for term, start in zip(self.terms, self.starts, strict=False)
        }

    def references(self) -> dict[str, str]:
        """The reference level of each factor that has one."""
        contrasted: set[Variable] = set()
        for term in self.terms:
            contrasted.update(variable for variable, full in zip(term.variables, term.full, strict=True) if not full)
        references = {}
        for variable in self.variables:
            reference = variable.contrasts.reference if variable.contrasts else None
            if variable in contrasted and variable.levels and reference is not None:
                references[variable.label] = variable.levels[reference]
        return references


def shared_design(parts: Sequence[Specification]) -> tuple[Specification, tuple[Ints, ...]]:
    """One design with an intercept and every part's terms, each once; and each part's columns in it."""
    terms: dict[object, Term] = {}
    keys = [[(term.label, *term.suffixes) for term in part.terms] for part in parts]
    for part, own in zip(parts, keys, strict=True):
        for key, term in zip(own, part.terms, strict=True):
            terms.setdefault(key, term)
    offsets = tuple(replace(offset, part=at) for at, part in enumerate(parts) for offset in part.offsets)
    shared = Specification(tuple(terms.values()), True, offsets)
    spans = dict(zip(terms, map(range, shared.starts, shared.starts[1:]), strict=True))
    columns = (
        [*range(part.intercept), *(column for key in own for column in spans[key])]
        for part, own in zip(parts, keys, strict=True)
    )
    return shared, tuple(np.array(own, dtype=np.intp) for own in columns)
