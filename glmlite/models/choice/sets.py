"""Long data as choice sets: the design of a three-part formula, and blocks of whole sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.table import Table
from glmlite.engine.rows import Block
from glmlite.engine.runs import Runs
from glmlite.errors import DataError
from glmlite.fitting.estimates import Coefficient, coefficients_of
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.formula.expression import Column
from glmlite.formula.specification import INTERCEPT, Specification, Term, Variable
from glmlite.models.choice.likelihood import ChoiceBlock, Conditional, Nested

# A block's linear predictors are held for every coefficient at once.
_BLOCK_ENTRIES = 2**18


def choosers_of(table: Table, column: str) -> tuple[Ints, "pd.Index[Any]"]:
    """Each row's chooser, as a position among their sorted labels, or −1 if it is missing."""
    codes, labels = pd.factorize(table.series(column), sort=True)
    return codes, pd.Index(labels, name=column)


def people_of(frame: MemoryFrame, chooser: str) -> tuple[Ints, "pd.Index[Any]"]:
    """The person of each of a frame's choosers, as a position among the people's sorted labels."""
    table, rows, panel = frame.source, frame.positions, frame.schema.roles.sets
    name = panel.name if isinstance(panel, Column) else chooser
    # A bootstrap's copies of a person have labels of their own, beside the data.
    labels = pd.Series(table.extras[name]) if name in table.extras else table.series(name)
    codes, people = pd.factorize(labels.iloc[rows[Runs.of(choosers_of(table, chooser)[0][rows]).starts]], sort=True)
    return codes, pd.Index(people, name=panel.label if panel else chooser)


@dataclass(frozen=True, eq=False)
class Menu:
    """Who chooses, and among what."""

    chooser: str
    """The column's name."""
    alternative: Variable
    """Its contrasts name the reference."""
    nests: Mapping[str, tuple[str, ...]]
    """Empty for a conditional logit."""

    @property
    def alternatives(self) -> tuple[str, ...]:
        return self.alternative.levels or ()

    @property
    def scaled_nests(self) -> list[str]:
        """Those that have a parameter."""
        return [name for name, members in self.nests.items() if len(members) > 1]

    def _positions_among(self, nests: Sequence[str]) -> Ints:
        positions = {member: position for position, name in enumerate(nests) for member in self.nests[name]}
        return np.array([positions.get(label, len(nests)) for label in self.alternatives])

    @cached_property
    def nest_of(self) -> Ints:
        return self._positions_among(list(self.nests))

    def likelihood(self, width: int) -> Conditional:
        scaled = self.scaled_nests
        return Nested(width, self._positions_among(scaled), len(scaled)) if scaled else Conditional(width)

    def specification(self, parts: Sequence[Specification]) -> Specification:
        """The long design: constants, generic terms, the chooser's terms, then those for each alternative."""
        generic, choosers, specific = parts
        crossed = [(term, False) for term in choosers.terms] + [(term, True) for term in specific.terms]
        constants = [Term((self.alternative,), (False,))] if choosers.intercept else []
        terms = (
            *constants,
            *generic.terms,
            *(Term((self.alternative, *term.variables), (full, *term.full)) for term, full in crossed),
        )
        return Specification(terms, False, generic.offsets)

    def coefficient_names(self, parts: Sequence[Specification]) -> tuple[tuple[str, ...], dict[str, Ints]]:
        """The names as mlogit gives them, and each term's columns."""
        others, every = (self.alternative.coding(full).suffixes for full in (False, True))
        names = [f"{INTERCEPT}:{label}" for label in others] if parts[1].intercept else []
        terms: dict[str, Ints] = {}
        for part, labels in zip(parts, (None, others, every), strict=True):
            for term in part.terms:
                own = [f"{name}:{label}" for name in term.names() for label in labels] if labels else term.names()
                terms[term.label] = len(names) + np.arange(len(own))
                names += own
        return (*names, *(f"iv:{name}" for name in self.scaled_nests)), terms

    def coefficients(self, parts: Sequence[Specification]) -> list[Coefficient]:
        """What each is, in the order of `coefficient_names`. A nest is known by its members."""
        others, every = (self.alternative.coding(full).suffixes for full in (False, True))
        generic, choosers, specific = (
            coefficients_of(replace(part, intercept=False), number) for number, part in enumerate(parts)
        )
        return [
            *(Coefficient(1, outcome=label) for label in others if parts[1].intercept),
            *generic,
            *(own._replace(outcome=label) for own in choosers for label in others),
            *(own._replace(outcome=label) for own in specific for label in every),
            *(Coefficient(None, outcome=frozenset(self.nests[name]), neutral=1.0) for name in self.scaled_nests),
        ]

    def choosers(self, table: Table) -> tuple[Ints, "pd.Index[Any]"]:
        return choosers_of(table, self.chooser)

    def in_order(self, table: Table, rows: Ints) -> Ints:
        """Some rows, by chooser, nest and alternative."""
        choosers, labels = self.choosers(table)
        codes = self.codes(table, rows)
        order = np.lexsort((codes, self.nest_of[codes], choosers[rows]))
        rows, codes = rows[order], codes[order]
        if len(twice := np.flatnonzero((np.diff(choosers[rows]) == 0) & (codes[1:] == codes[:-1]))):
            raise DataError(
                f"{self.chooser} {labels[choosers[rows[twice[0]]]]} has the alternative "
                f"{self.alternatives[codes[twice[0]]]!r} more than once. Drop the extra rows; if people choose several "
                "times, give each occasion its own chooser, and pass the person as cluster= or panel=."
            )
        return rows

    def codes(self, table: Table, rows: Ints) -> Ints:
        """The alternative in each of some rows."""
        return self.alternative.read(table, rows)[rows].astype(np.intp)


@dataclass(frozen=True, eq=False, kw_only=True)
class ChoicePreparation(Preparation):
    """Makes blocks of whole sets, from rows that are `in_order`."""

    menu: Menu

    def in_order(self, table: Table, rows: Ints | None) -> Ints:
        return self.menu.in_order(table, np.arange(len(table)) if rows is None else rows)

    def plan(
        self, table: Table, rows: Ints | None, *, to_keep: bool
    ) -> tuple[Callable[[slice], Block], Sequence[slice], bool]:
        rows = np.arange(len(table)) if rows is None else rows
        make_plain = super().plan(table, rows, to_keep=False)[0]
        choosers = self.menu.choosers(table)[0][rows]
        alternatives = self.menu.codes(table, rows)

        def make(part: slice) -> Block:
            block = make_plain(part)
            own = alternatives[part]
            return ChoiceBlock(
                *(block.design, block.y, block.weights, block.freq_weights, block.trials, block.offset, block.clusters),
                alternatives=own,
                sets=Runs.of(choosers[part]),
                nests=Runs.of(choosers[part], self.menu.nest_of[own]),
            )

        size = max(_BLOCK_ENTRIES // max(self.builder.layout.width, 8), 1024)
        return make, Runs.of(choosers).cut(size), False
