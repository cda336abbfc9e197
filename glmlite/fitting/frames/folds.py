"""A frame's rows in folds, drawn at random or labelled by the user. Each block has its rows in order of their folds."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints, is_constant
from glmlite.data.table import Table
from glmlite.data.values import as_factor, taken
from glmlite.engine.rows import Block, MemoryRows, Rows
from glmlite.errors import DataError, GlmliteError, LimitError, plural
from glmlite.families.counts import is_whole
from glmlite.fitting.frames.clusters import cluster_ids
from glmlite.fitting.frames.identical_rows import collapse
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.resampled import blocks_of_rows
from glmlite.formula.expression import Expression, computed
from glmlite.limits import MOST_FOLDS

# numpy cannot draw without replacement from more.
_MOST_TO_DEAL = 10**9 - 1


class Folds(NamedTuple):
    """Blocks whose one way of clustering is each row's position among the `names`."""

    rows: Rows[Block]
    names: list[str]


def deal(sizes: int | Ints, folds: int, rng: np.random.Generator) -> Iterator[Ints]:
    """How many of each unit are in each fold. Give the number of units, or how many observations each stands for."""
    if isinstance(sizes, int):
        labels = rng.permutation(sizes) % folds
        yield from ((labels == fold).astype(np.intp) for fold in range(folds))
        return
    left = sizes
    for folds_left in range(folds, 0, -1):
        if (total := int(left.sum())) > _MOST_TO_DEAL:
            dealt = rng.binomial(left, 1 / folds_left)
        else:
            dealt = rng.multivariate_hypergeometric(left, total // folds_left)
        left = left - dealt
        yield dealt


def random_folds(frame: ModelFrame, count: int, seed: int, *, deals_counts: bool) -> Folds:
    """In memory, they depend on the rows and the seed alone. In partitions, each block is dealt by itself."""
    names = [str(number + 1) for number in range(count)]
    if frame.rows_held:
        blocks = blocks_of_rows(frame.in_memory("Folds"))
        return Folds(MemoryRows(_dealt(blocks, count, np.random.default_rng(seed), 0, deals_counts)), names)

    def of_block(block: Block) -> Block:
        # Each pass makes the block anew, and must deal it in the same way.
        rng = np.random.default_rng([seed, len(block), zlib.crc32(block.y.tobytes())])
        # Else the first folds would get the odd rows of every block.
        return _dealt([block], count, rng, int(rng.integers(count)), deals_counts)[0]

    return Folds(frame.rows.map(of_block), names)


def _dealt(
    blocks: Sequence[Block], folds: int, rng: np.random.Generator, shift: int, deals_counts: bool
) -> list[Block]:
    """Whole frequency weights count observations, which may go to different folds. Rows of no weight go to none."""
    freq_weights = np.concatenate([block.freq_weights for block in blocks])
    present = np.flatnonzero(np.concatenate([block.total_weights for block in blocks]))
    are_counts = deals_counts and (freq_weights != 1).any() and is_whole(freq_weights).all()
    sizes = np.rint(freq_weights[present]).astype(np.int64) if are_counts else len(present)
    found = [(np.flatnonzero(counts), counts[counts > 0]) for counts in deal(sizes, folds, rng)]
    found = found[shift:] + found[:shift]
    rows, counts = (np.concatenate(each) for each in zip(*found, strict=True))
    rows, codes = present[rows], np.repeat(np.arange(folds), [len(own) for own, _ in found])
    dealt, start = [], 0
    for block in blocks:
        own = np.flatnonzero((start <= rows) & (rows < start + len(block)))
        repeats = counts[own].astype(float) if are_counts else None
        dealt.append(_in_folds(block, rows[own] - start, codes[own], repeats))
        start += len(block)
    return dealt


def given_folds(frame: ModelFrame, labels: Expression) -> Folds:
    """A fold for each label that a row with some weight has."""

    def distinct(table: Table, rows: Ints) -> list[tuple[Any, str]]:
        value = computed(labels, table)
        ids, first = np.unique(cluster_ids(value, labels.label)[rows], return_index=True)
        names = as_factor(taken(value, rows[first[: MOST_FOLDS + 1]]), labels.label).labels()
        return list(zip(ids.tolist(), map(str, names), strict=False))

    named = dict(sorted(frame.over_tables(distinct)))
    if len(named) < 2:
        raise DataError(f"{labels.label} is the same in every row, which leaves none to fit. Give two or more labels.")
    if len(named) > MOST_FOLDS:
        raise LimitError(f"{labels.label} has more labels than the limit of {MOST_FOLDS:,} folds. Merge them.")
    preparation = replace(frame.preparation, roles=replace(frame.preparation.roles, clusters=(labels,)))
    rows = type(frame)(frame.source, frame.schema, preparation, frame.threads).rows
    return Folds(rows.map(partial(_by_label, np.array(list(named), dtype=np.uint64))), list(named.values()))


def _by_label(ids: Any, block: Block) -> Block:
    present = np.flatnonzero(block.total_weights)
    codes = ids.searchsorted(block.clusters[0][present]).astype(np.int16)
    order = np.argsort(codes, kind="stable")
    return _in_folds(block, present[order], codes[order], None)


def _in_folds(block: Block, rows: Ints, codes: Ints, freq_weights: Floats | None) -> Block:
    """Some rows, with identical ones in a fold merged if that pays. The fold comes first in their order."""
    block = block.take(rows)
    block = replace(block, clusters=(codes,), freq_weights=block.freq_weights if freq_weights is None else freq_weights)
    design = block.design
    scales = (scale for scale in design.scales if scale is not None)
    arrays = [codes, design.dense, *design.codes, *scales, block.y, block.weights, block.trials, block.offset]
    merged = collapse(arrays, None, len(block), None if is_constant(block.freq_weights, 1) else block.freq_weights)
    return replace(block.take(merged[0]), freq_weights=merged[1]) if merged else block


def fold_with_all_variation(folds: Folds) -> str | None:
    """The name of any without which the response is constant. One that has no rows is refused."""
    count = len(folds.names)

    def extents(block: Block) -> list[Floats]:
        parts = np.split(block.y, block.clusters[0].searchsorted(np.arange(1, count)))
        return [np.array([[part.min(initial=np.inf), part.max(initial=-np.inf)] for part in parts])]

    found = np.array(folds.rows.reduce(extents))
    lows, highs = found[..., 0].min(axis=0), found[..., 1].max(axis=0)
    if empty := np.count_nonzero(lows > highs):
        raise GlmliteError(f"folds={count} leaves {plural(int(empty), 'fold')} with no rows. Use fewer.")
    is_constant_without = (np.delete(lows, fold).min() == np.delete(highs, fold).max() for fold in range(count))
    return next(compress(folds.names, is_constant_without), None)
