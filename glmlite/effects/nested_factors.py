"""The combinations of factors' levels that occur, and which factors are nested in others, as sites are in areas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, permutations

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.table import Table
from glmlite.effects.columns import ColumnSummary, Tables, columns_in_terms
from glmlite.fitting.fitted import Fitted
from glmlite.formula.expression import columns_of

# Crossed factors nearly always show as such within this many rows, which saves reading the rest.
_FIRST_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Nest:
    """Where a nested factor's levels occur."""

    outer: tuple[str, ...]
    """The factors that it is nested in, directly or not, with the outermost first."""
    cells: Ints
    """The combinations in the data of these factors' codes and, last, its own."""


def nests_of(fitted: Fitted, summaries: Mapping[str, ColumnSummary]) -> dict[str, Nest]:
    """The nested factors. Of two that merely rename each other, the formula's first is nested in the second."""
    factors = {name: summaries[name] for name in columns_in_terms(fitted) if len(summaries[name].categories) > 1}
    outer: dict[str, set[str]] = {name: set() for name in factors}
    for inner, other in [*_in_formula(fitted, list(factors)), *_in_data(fitted, factors)]:
        if inner not in outer[other]:
            for name in factors:
                if name == inner or inner in outer[name]:
                    outer[name] |= {other, *outer[other]}
    nests = {}
    for name in filter(outer.get, factors):
        ordered = sorted((each for each in factors if each in outer[name]), key=lambda each: len(outer[each]))
        nests[name] = Nest(tuple(ordered), occurring_cells(fitted.frame, [factors[each] for each in (*ordered, name)]))
    return nests


def _in_formula(fitted: Fitted, factors: list[str]) -> Iterator[tuple[str, str]]:
    """Pairs of which the first is only in terms with the second, as b is in ``a / b``."""
    terms = [term for part in fitted.description.parts for term in part.terms]
    read = [[columns_of(variable.expression) for variable in term.variables] for term in terms]
    having = {name: {at for at, columns in enumerate(read) if [name] in columns} for name in factors}
    # A variable such as interaction(a, b) says nothing of how its columns are related.
    mixed = {name for columns in read for own in columns if len(own) > 1 for name in own}
    for inner, other in permutations(factors, 2):
        # Two factors that are in just the same terms are crossed with each other, and neither counts as nested.
        if inner not in mixed and having[inner] < having[other] and list(having.values()).count(having[inner]) == 1:
            yield inner, other


def _in_data(fitted: Fitted, factors: Mapping[str, ColumnSummary]) -> list[tuple[str, str]]:
    """Pairs in which each level of the first occurs with only one level of the second."""
    sizes = {name: len(summary.categories) for name, summary in factors.items()}
    if not (pairs := [(inner, other) for inner, other in permutations(factors, 2) if sizes[inner] >= sizes[other]]):
        return []

    def deciding_cells(table: Table, rows: Ints) -> tuple[list[Ints], ...]:
        codes = {name: summary.codes(table)[rows] for name, summary in factors.items()}
        return tuple([_deciding_cells(codes[inner], codes[other], sizes[inner])] for inner, other in pairs)

    found = (distinct_rows(np.vstack(each)) for each in fitted.frame.over_tables(deciding_cells))
    return list(compress(pairs, (len(cells) and np.diff(cells[:, 0]).all() for cells in found)))


def _deciding_cells(inner: Ints, other: Ints, size: int) -> Ints:
    """Two cells that share their first code, which rule nesting out; or, if there are none such, every cell."""
    partners = np.full(size, -1)
    for rows in (slice(_FIRST_ROWS), slice(None)):
        is_known = (inner[rows] >= 0) & (other[rows] >= 0)
        first, second = inner[rows][is_known], other[rows][is_known]
        partners[first] = second
        if len(clashes := np.flatnonzero(partners[first] != second)):
            code = first[clashes[0]]
            return np.array([[code, partners[code]], [code, second[clashes[0]]]])
    return np.column_stack([np.arange(size), partners])[partners >= 0]


def occurring_cells(tables: Tables, summaries: Sequence[ColumnSummary]) -> Ints:
    """The combinations of some columns' codes in some rows, in order, as cells × columns."""

    def cells(table: Table, rows: Ints) -> list[Ints]:
        codes = np.array([summary.codes(table)[rows] for summary in summaries]).T
        return [distinct_rows(codes[(codes >= 0).all(axis=1)])]

    return distinct_rows(np.vstack(tables.over_tables(cells, [each.column.name for each in summaries])))


def distinct_rows(codes: Ints) -> Ints:
    """A matrix's rows, once each and in order."""
    return codes[np.unique(ranks_of(codes), return_index=True)[1]]


def positions_among(cells: Ints, codes: Ints) -> Ints:
    """For each row of `codes`, the row of `cells` that equals it, or −1."""
    ranks = ranks_of(np.vstack([cells, codes]))
    positions = np.full(len(ranks), -1)
    positions[ranks[: len(cells)]] = np.arange(len(cells))
    return positions[ranks[len(cells) :]]


def ranks_of(codes: Ints) -> Ints:
    """Each row's rank among the distinct rows. Ranking after each column keeps the numbers from overflowing."""
    ranks = np.zeros(len(codes), dtype=np.intp)
    for column in codes.T.astype(np.intp):
        ranks = pd.factorize(ranks * (column.max(initial=0) + 2) + column, sort=True)[0]
    return ranks
