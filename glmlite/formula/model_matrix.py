"""Builds the model matrix of some rows: dense columns for numbers, and cell codes for large terms with factors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints, constant
from glmlite.engine.design import Design, RandomRows
from glmlite.engine.layout import Group, Layout
from glmlite.formula.specification import Specification, Term, Variable

Readings = Mapping[Any, Any]
"""Each variable's and each grouping's `read` of one table."""

# Codes have a fixed cost for each pass, which a design of this many entries does not repay.
SMALL_DESIGN = 100_000
# A wider design is not small however few its rows, as a dense cross-product grows with the square of the width.
_SMALL_WIDTH = 200
# A pass over codes costs about as much as one over this many columns of numbers.
_FEW_COLUMNS = 3
# A code with more columns than this is kept, however many other codes it must be crossed with.
_MANY_COLUMNS = 16
# Sums are taken for each cell, so a code with more cells than this for each column saves nothing.
_MOST_CELLS_FOR_A_COLUMN = 64
# Small factors share one code, up to this many cells, so that one pass serves them all.
_SHARED_CELLS = 256
# Looking for room only in so many bundles keeps the packing linear in the number of terms.
_RECENT_BUNDLES = 50


@dataclass(frozen=True, eq=False)
class _Piece:
    """The columns of a term that share a multiplier: one column from each of its numeric variables."""

    term: Term
    multiplier: tuple[tuple[Variable, int], ...]
    columns: Ints

    @property
    def factors(self) -> list[Variable]:
        return [variable for variable in self.term.variables if variable.levels is not None]


@dataclass(eq=False)
class _Bundle:
    """Pieces that share one code and one multiplier."""

    factors: list[Variable]
    multiplier: tuple[tuple[Variable, int], ...]
    pieces: list[_Piece]

    @property
    def width(self) -> int:
        return sum(len(piece.columns) for piece in self.pieces)

    def codes(self, readings: Readings, rows: slice | Ints) -> Ints:
        cells: Ints = readings[self.factors[-1]][rows].astype(np.intp)
        for factor in self.factors[-2::-1]:
            cells *= _count(factor)
            cells += readings[factor][rows]
        return cells

    def scale(self, readings: Readings, rows: slice | Ints) -> Floats:
        columns: list[Floats] = [readings[variable][column, rows].astype(float) for variable, column in self.multiplier]
        return reduce(np.multiply, columns)


@dataclass(frozen=True, eq=False)
class DesignBuilder:
    """Builds blocks of a specification's design in one layout."""

    specification: Specification
    layout: Layout
    dense_terms: tuple[Term, ...]
    bundles: tuple[_Bundle, ...]

    @classmethod
    def plan(cls, specification: Specification, rows: int, *, centred: bool = True) -> "DesignBuilder":
        """Choose a layout for about this many rows. The centres, and so the coefficients, do not depend on it."""
        placed = list(zip(specification.terms, specification.starts, strict=False))
        is_small = rows * specification.width <= SMALL_DESIGN and specification.width <= _SMALL_WIDTH
        bundles = [] if is_small else _bundle([piece for term, start in placed for piece in _pieces(term, start)])
        coded = {piece.term for bundle in bundles for piece in bundle.pieces}
        centre = np.zeros(specification.width)
        dense = [0] if specification.intercept else []
        for term, start in placed:
            if term not in coded:
                dense += range(start, start + term.width)
            if centred and specification.intercept and all(variable.levels is None for variable in term.variables):
                cells = product(*(variable.centre for variable in term.variables[::-1]))
                centre[start : start + term.width] = list(map(prod, cells))
        layout = Layout(np.array(dense, dtype=np.intp), tuple(map(_group, bundles)), centre, specification.intercept)
        return cls(specification, layout, tuple(term for term, _ in placed if term not in coded), tuple(bundles))

    def build(self, readings: Readings, rows: slice | Ints, count: int, room: Floats | None = None) -> Design:
        """The design of `count` rows, none of which has a missing value. The dense columns may go in `room`."""
        layout = self.layout
        shape = (len(layout.dense), count)
        centre = layout.centre[layout.dense, None]
        dense = np.empty(shape) if room is None else room.reshape(shape)
        start = int(layout.intercept)
        dense[:start] = 1.0
        for term in self.dense_terms:
            end = start + term.width
            np.subtract(_entries(term, readings, rows), centre[start:end], out=dense[start:end])
            start = end
        codes = tuple(bundle.codes(readings, rows) for bundle in self.bundles)
        scales = tuple(bundle.scale(readings, rows) if bundle.multiplier else None for bundle in self.bundles)
        random = tuple(
            RandomRows(readings[term.grouping][rows], term.estimable(_in_full(term.design, readings, rows, count)))
            for term in self.specification.random
        )
        return Design(layout, dense, codes, scales, random)

    def build_slopes(self, readings: Readings, slopes: Readings, rows: Ints) -> Design:
        """The derivative of the design, by the product rule, from the `slopes` of some variables."""
        dense = _slopes_of(self.dense_terms, self.layout.intercept, readings, slopes, rows)
        scales = np.zeros((len(self.bundles), len(rows)))
        for variable, slope in slopes.items():
            changed = {**readings, variable: slope}
            for bundle, scale in zip(self.bundles, scales, strict=True):
                if variable in dict(bundle.multiplier):
                    scale += bundle.scale(changed, rows)
        random = tuple(
            RandomRows(
                readings[term.grouping][rows],
                term.estimable(_slopes_of(term.design.terms, term.design.intercept, readings, slopes, rows)),
            )
            for term in self.specification.random
        )
        codes = tuple(each.codes(readings, rows) for each in self.bundles)
        return Design(self.layout, dense, codes, tuple(scales), random)


def _in_full(specification: Specification, readings: Readings, rows: slice | Ints, count: int) -> Floats:
    """Every column as numbers, uncentred."""
    if not specification.terms:
        return constant(1.0, count)[None]
    ones = np.ones((int(specification.intercept), count))
    return np.vstack([ones, *(_entries(term, readings, rows) for term in specification.terms)])


def _slopes_of(terms: Sequence[Term], intercept: bool, readings: Readings, slopes: Readings, rows: Ints) -> Floats:
    """The derivatives of some terms' columns in full."""
    starts = list(accumulate((term.width for term in terms), initial=int(intercept)))
    columns = np.zeros((starts[-1], len(rows)))
    for variable, slope in slopes.items():
        changed = {**readings, variable: slope}
        for term, start in zip(terms, starts, strict=False):
            if variable in term.variables:
                columns[start : start + term.width] += _entries(term, changed, rows)
    return columns


def _count(factor: Variable) -> int:
    return len(factor.levels or ())


def _cells(factors: list[Variable]) -> int:
    return prod(map(_count, factors))


def _entries(term: Term, readings: Readings, rows: slice | Ints) -> Floats:
    """A term's columns in full, with the first variable's varying fastest."""
    entries = None
    for variable, full in zip(term.variables, term.full, strict=True):
        reading = readings[variable]
        own = reading[:, rows] if variable.levels is None else variable.coding(full).entries(reading[rows])
        if entries is None:
            entries = own
        else:
            entries = np.multiply(own[:, None], entries, dtype=float).reshape(len(own) * len(entries), -1)
    assert entries is not None
    return entries


def _pieces(term: Term, start: int) -> list[_Piece]:
    numeric = [position for position, variable in enumerate(term.variables) if variable.levels is None]
    if len(numeric) == len(term.variables):
        return []
    grid = np.arange(start, start + term.width).reshape(list(map(len, term.suffixes)), order="F")
    pieces = []
    for cell in product(*(range(grid.shape[position]) for position in numeric)):
        chosen = dict(zip(numeric, cell, strict=True))
        columns = grid[tuple(chosen.get(position, slice(None)) for position in range(grid.ndim))]
        multiplier = tuple((term.variables[position], column) for position, column in chosen.items())
        pieces.append(_Piece(term, multiplier, columns.ravel("F")))
    return pieces


def _bundle(pieces: list[_Piece]) -> list[_Bundle]:
    """The bundles of the terms that are worth storing as codes."""
    bundles = _pack(pieces)
    # Each further code is also crossed with every other one.
    few = min(_FEW_COLUMNS + len(bundles) // 2, _MANY_COLUMNS)
    # A term is stored dense if its code has few columns, or far more cells than columns.
    dense = {piece.term for bundle in bundles if bundle.width <= few for piece in bundle.pieces}
    dense |= {
        piece.term
        for piece in pieces
        if _cells(piece.factors) > _MOST_CELLS_FOR_A_COLUMN * len(piece.columns) + _SHARED_CELLS
    }
    for bundle in bundles:
        bundle.pieces = [piece for piece in bundle.pieces if piece.term not in dense]
    return [bundle for bundle in bundles if bundle.pieces]


def _pack(pieces: list[_Piece]) -> list[_Bundle]:
    """Put each piece, largest first, in the first recent bundle that has room for it."""
    bundles: list[_Bundle] = []
    for piece in sorted(pieces, key=lambda piece: -_cells(piece.factors)):
        for bundle in bundles[-_RECENT_BUNDLES:]:
            factors = list(dict.fromkeys(bundle.factors + piece.factors))
            if bundle.multiplier == piece.multiplier and _cells(factors) <= _SHARED_CELLS:
                bundle.factors = factors
                bundle.pieces.append(piece)
                break
        else:
            bundles.append(_Bundle(piece.factors, piece.multiplier, [piece]))
    return bundles


def _group(bundle: _Bundle) -> Group:
    sparse = scipy.sparse
    sizes = list(map(_count, bundle.factors))
    levels = dict(zip(bundle.factors, np.unravel_index(np.arange(prod(sizes)), sizes, order="F"), strict=True))
    codings = []
    for piece in bundle.pieces:
        own = [
            variable.coding(full).sparse()
            for variable, full in zip(piece.term.variables, piece.term.full, strict=True)
            if variable.levels is not None
        ]
        shape = list(map(_count, piece.factors))
        cells = np.ravel_multi_index([levels[factor] for factor in piece.factors], shape, order="F")
        codings.append(sparse.csr_array(reduce(lambda fast, slow: sparse.kron(slow, fast, format="csr"), own))[cells])
    coding = sparse.csr_array(sparse.hstack(codings, format="csr")) if len(codings) > 1 else codings[0]
    return Group(np.concatenate([piece.columns for piece in bundle.pieces]), coding)
