"""A bounded sample of the complete rows of many tables, which favours the rows that a fit depends on most.

A number's rarity is its squared distance from the mean, in standard deviations. A level's, or a cell's of an
interaction, is the inverse of its share of the rows. A row's size is

    s = (1 + the rarities of its response and weights) (1 + the rarities of its other variables),

which is about its squared residual times its leverage. Each row has a uniform number u, and those with the greatest
s / u are kept, as in priority sampling. If τ is the greatest that is left out, a row's chance was min(1, s / τ), and it
stands for the inverse of that many rows. Samples merge by being thinned again, with the rarities of all their tables,
so an outcome or a level that fills one file is still rare. The numbers u depend only on a partition's position.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.dask.fingerprint import label_numbers
from glmlite.data.dask.partitions import Partition
from glmlite.data.table import Table
from glmlite.data.values import Dates, Factor, Matrix, Value, number_columns, taken
from glmlite.engine.rows import merge
from glmlite.formula.expression import Expression, computed

# A sample has so many rows, or so many for each level and column if that is more, within 64 MB of values.
_ROWS, _ROWS_FOR_A_COLUMN, _MOST_ENTRIES = 60_000, 100, 8_000_000
# A partition gives somewhat more than an equal part of the sample, or this share of its rows if it is a large one.
_SURPLUS, _LEAST_SHARE = 1.25, 1 / 16
# It cannot tell whether what fills it is rare elsewhere, so it gives this many rows at least.
_FEWEST_GIVEN = 1000
# Cells are counted by their hashes, which bounds the counts. Two that collide only seem commoner than they are.
_BUCKETS = 2**14
# With a seed such as 0, the uniform numbers could be those from which the data itself was simulated.
_SEED = 0x5A3D_71C9_E4B2


@dataclass(frozen=True, eq=False)
class _Moments:
    """The mean of each column of one variable, and its sum of squares about that."""

    position: int
    count: int
    means: Floats
    squares: Floats

    @classmethod
    def of(cls, position: int, value: Value) -> "_Moments":
        columns = number_columns(value, "")
        means = columns.mean(axis=1, dtype=float)
        return cls(position, len(value), means, np.array([np.dot(own, own) for own in columns - means[:, None]]))

    def __add__(self, other: "_Moments") -> "_Moments":
        count, gaps = self.count + other.count, other.means - self.means
        squares = self.squares + other.squares + np.square(gaps) * (self.count * other.count / count)
        return _Moments(self.position, count, self.means + gaps * (other.count / count), squares)

    def add_rarity(self, values: Sequence[Value], total: Floats) -> None:
        columns = number_columns(values[self.position], "")
        for column, mean, scale in zip(columns, self.means, self.count / self.squares, strict=True):
            if 0 < scale < np.inf:
                rarity = column - mean
                rarity *= rarity
                rarity *= scale
                total += rarity


@dataclass(frozen=True, eq=False)
class _Cells:
    """How many rows each cell of some factors has."""

    positions: tuple[int, ...]
    counts: Ints

    @classmethod
    def of(cls, positions: tuple[int, ...], values: Sequence[Value]) -> "_Cells":
        return cls(positions, np.bincount(_buckets(positions, values), minlength=_BUCKETS))

    def __add__(self, other: "_Cells") -> "_Cells":
        return _Cells(self.positions, self.counts + other.counts)

    def add_rarity(self, values: Sequence[Value], total: Floats) -> None:
        total += (self.counts.sum() / self.counts.clip(1))[_buckets(self.positions, values)]


def _buckets(positions: tuple[int, ...], values: Sequence[Value]) -> Ints:
    buckets = np.zeros(len(values[0]), dtype=np.intp)
    for at in positions:
        factor = values[at]
        assert isinstance(factor, Factor)
        hashes = label_numbers([f"{at} {level}" for level in factor.levels]) * _BUCKETS
        buckets += hashes.astype(np.intp)[factor.codes]
    return buckets & (_BUCKETS - 1)


class _Spread(NamedTuple):
    """What tells how rare a row is, among all those that a sample stands for."""

    outcomes: tuple[_Moments | _Cells, ...]
    predictors: tuple[_Moments | _Cells, ...]

    @property
    def most_rows(self) -> int:
        measures = (*self.outcomes, *self.predictors)
        numbers = sum(len(own.means) for own in measures if isinstance(own, _Moments))
        levels = [int(np.count_nonzero(own.counts)) for own in measures if isinstance(own, _Cells)]
        return min(max(_ROWS, _ROWS_FOR_A_COLUMN * (numbers + sum(levels))), _MOST_ENTRIES // (numbers + len(levels)))

    def sizes(self, values: Sequence[Value]) -> Floats:
        totals = np.ones((2, len(values[0])))
        for measures, total in zip(self, totals, strict=True):
            for measure in measures:
                measure.add_rarity(values, total)
        return np.asarray(totals[0] * totals[1])


class _Rows(NamedTuple):
    """Some rows' values, their uniform numbers, and the chances with which they have been kept so far."""

    values: tuple[Value, ...]
    uniforms: Floats
    chances: Floats

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        values, uniforms, chances = zip(*parts, strict=True)
        return cls(tuple(map(_joined, zip(*values, strict=True))), np.concatenate(uniforms), np.concatenate(chances))

    def thinned(self, spread: _Spread, most: int) -> "_Rows":
        if (excess := len(self.uniforms) - most) <= 0:
            return self
        sizes = spread.sizes(self.values)
        priorities = sizes / self.uniforms
        threshold = np.partition(priorities, excess - 1)[excess - 1]
        kept = np.flatnonzero(priorities > threshold)
        chances = np.minimum(self.chances[kept], sizes[kept] / threshold)
        return _Rows(tuple(taken(value, kept) for value in self.values), self.uniforms[kept], chances)


def _joined(values: Sequence[Value]) -> Value:
    """One variable's values in several tables, end to end."""
    first = values[0]
    if isinstance(first, Factor):
        factors = [own for own in values if isinstance(own, Factor)]
        levels = tuple(dict.fromkeys(chain.from_iterable(own.levels for own in factors)))
        return replace(first, codes=np.concatenate([own.recoded(levels).codes for own in factors]), levels=levels)
    columns = np.hstack([number_columns(own, "") for own in values])
    return replace(first, columns=columns) if isinstance(first, Matrix) else columns[0]


@dataclass(frozen=True, eq=False)
class SampledRows:
    """A sample of some tables. Its parts are thinned only as they double, to stay linear."""

    parts: list[_Rows]
    spread: _Spread

    def __add__(self, other: "SampledRows") -> "SampledRows":
        both = SampledRows(self.parts + other.parts, merge(self.spread, other.spread))
        is_large = sum(len(part.uniforms) for part in both.parts) > 2 * both.spread.most_rows
        return replace(both, parts=[both.rows()]) if is_large else both

    def rows(self) -> _Rows:
        return _Rows.joined(self.parts).thinned(self.spread, self.spread.most_rows)


class Sampled(NamedTuple):
    """A table that has only the values of some expressions, and how many of the data's rows each row stands for."""

    table: Table
    repeats: Floats


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws the values of some `expressions`, of which the first few are the response and the weights."""

    expressions: tuple[Expression, ...]
    outcomes: int
    terms: tuple[tuple[int, ...], ...]
    """The positions of each term's variables."""

    @classmethod
    def of(
        cls, outcomes: Iterable[Expression], others: Iterable[Expression], terms: Iterable[Iterable[Expression]]
    ) -> "Sampler":
        first = dict.fromkeys(outcomes)
        positions = {own: at for at, own in enumerate(first | dict.fromkeys(others))}
        return cls(tuple(positions), len(first), tuple(tuple(sorted(map(positions.__getitem__, own))) for own in terms))

    def draw(self, table: Table, rows: Ints | None) -> SampledRows | None:
        """From some rows of a partition, none of which has a missing value."""
        assert isinstance(table, Partition)
        if not (count := len(table) if rows is None else len(rows)):
            return None
        whole = (computed(expression, table) for expression in self.expressions)
        plain = (number_columns(own, "")[0] if isinstance(own, Dates) else own for own in whole)
        values = tuple(own if rows is None else taken(own, rows) for own in plain)
        spread = self._spread(values)
        most = spread.most_rows
        quota = min(most, int(max(_SURPLUS * most / table.among, _LEAST_SHARE * count, _FEWEST_GIVEN)))
        uniforms = 1 - np.random.default_rng([_SEED, table.position]).random(count)
        return SampledRows([_Rows(values, uniforms, np.ones(count)).thinned(spread, quota)], spread)

    def _spread(self, values: Sequence[Value]) -> _Spread:
        is_factor = [isinstance(value, Factor) for value in values]
        each = [_Cells.of((at,), values) if is_factor[at] else _Moments.of(at, own) for at, own in enumerate(values)]
        crossed = dict.fromkeys(tuple(at for at in term if is_factor[at]) for term in self.terms)
        cells = [_Cells.of(positions, values) for positions in crossed if len(positions) > 1]
        return _Spread(tuple(each[: self.outcomes]), (*each[self.outcomes :], *cells))

    def finished(self, drawn: SampledRows) -> Sampled:
        rows = drawn.rows()
        table = Table(pd.DataFrame(index=range(len(rows.chances))))
        table.computed.update(zip(self.expressions, rows.values, strict=True))
        return Sampled(table, 1 / rows.chances)
