"""What resampling takes to be independent: observations, sets such as choosers, or clusters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.values import is_missing
from glmlite.engine import progress
from glmlite.engine.threads import map_in_order, thread_count
from glmlite.errors import DataError, GlmliteError, listing, plural
from glmlite.families.counts import is_whole
from glmlite.fitting.capabilities import HasCutPoints
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.clusters import cluster_ids, clusters_in, first_split
from glmlite.fitting.frames.folds import deal
from glmlite.fitting.frames.model_frame import MemoryFrame, weighted_rows
from glmlite.fitting.frames.resampled import freq_weights_of
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.expression import Expression, computed
from glmlite.formula.sample import Sample

Item = TypeVar("Item")
T = TypeVar("T")

# A fit to fewer rows × columns is mostly the interpreter's work, for which threads would only take turns.
_WORTH_THREADS = 50_000
# Each thread has so many pieces of work in hand, which keeps it busy and few results waiting.
_IN_HAND = 4


@dataclass(frozen=True, eq=False)
class Units:
    """The units of a frame's rows. A count for each unit becomes a frequency weight for each row."""

    noun: str
    """What one is called."""
    by: str | None
    codes: Ints | None
    """Each row's unit; None if every row is its own. Rows that have no weight get one past the last."""
    count: int
    sizes: Ints | None = None
    """How many observations each stands for, if frequency weights say so."""
    scale: Floats | None = None
    """Each row's frequency weight, where a unit is drawn with all that it stands for."""

    @property
    def total(self) -> int:
        return self.count if self.sizes is None else int(self.sizes.sum())

    @property
    def in_words(self) -> str:
        return plural(self.total, self.noun) + (f", by {self.by}" if self.by else "")

    def of_rows(self, counts: Ints) -> Ints:
        """A count for each unit as one for each row."""
        return counts if self.codes is None else np.append(counts, 0)[self.codes]

    def freq_weights(self, counts: Ints) -> Floats:
        return np.asarray(self.of_rows(counts) * (1.0 if self.scale is None else self.scale))

    def sums(self, values: Floats) -> Floats:
        """For each unit, the sum over what it brings to a draw, from a value for one observation in each row."""
        values = values if self.scale is None else values * self.scale
        return values if self.codes is None else np.bincount(self.codes, values).astype(float)

    def draw(self, rng: np.random.Generator) -> Ints:
        """How often each comes in a sample with replacement."""
        if self.sizes is None:
            return np.bincount(rng.integers(self.count, size=self.count), minlength=self.count)
        return rng.multinomial(self.total, self.sizes / self.total)

    def deal(self, folds: int, rng: np.random.Generator) -> Iterator[Ints]:
        """How many of each are in each of some folds, whose sizes differ by one at most."""
        return deal(self.count if self.sizes is None else self.sizes, folds, rng)


def units_of(fitted: Fitted, frame: MemoryFrame, way: Expression | None) -> Units:
    """The clusters of one `way`, or else the fit's sets or rows. Those with fractional frequency weights stay whole."""
    table, positions, schema = frame.source, frame.positions, frame.schema
    freq_weights = freq_weights_of(frame)
    sets = labels_of_rows(fitted.sets, frame) if fitted.sets else None
    if way:
        noun, by, ids = "cluster", way.label, labels_of_rows(way, frame, sets, fitted.set_noun)
    elif sets is not None:
        noun, by, ids = fitted.set_noun, None, sets
    else:
        noun, by, ids = "row", None, positions
    has_weight = np.isin(positions, weighted_rows(table, positions, schema.roles, schema.response))
    found, distinct = pd.factorize(ids[has_weight])
    codes = np.full(len(positions), len(distinct))
    codes[has_weight] = found
    own = None if len(distinct) == len(positions) else codes
    if way or freq_weights is None or not is_whole(freq_weights).all():
        return Units(noun, by, own, len(distinct), scale=freq_weights)
    sizes = np.zeros(len(distinct), dtype=np.int64)
    sizes[found] = np.rint(freq_weights[has_weight])
    return Units("observation" if sets is None else noun, by, own, len(distinct), sizes)


def labels_of_rows(expression: Expression, frame: MemoryFrame, sets: Any = None, noun: str = "set") -> Any:
    """An id for the cluster or the fold of each of the frame's rows, which must keep any `sets` whole."""
    value, label = computed(expression, frame.source), expression.label
    if gaps := int(is_missing(value)[frame.positions].sum()):
        raise DataError(f"{label} is missing in {plural(gaps, 'row')} that the fit used. Give each a label.")
    ids = cluster_ids(value, label)[frame.positions]
    if sets is not None and first_split(sets, ids) is not None:
        raise DataError(f"{label} differs between one {noun}'s rows. Give all of them the same label.")
    return ids


def bound(frame: MemoryFrame, given: Any, role: str, label: str | None = None) -> tuple[MemoryFrame, Expression]:
    """A column's name, an expression or an array as an expression, with a frame whose table can compute it."""
    table = frame.source.extended()
    given = frame.for_all_rows(given)
    expression = Binding(Sample(table, frame.schema.roles.freq_weights), caller_names()).argument(given, role, label)
    return MemoryFrame(table, frame.schema, frame.preparation, frame.threads), expression


def way_of_clustering(frame: MemoryFrame, cluster: Any, way_out: str) -> tuple[MemoryFrame, Expression | None]:
    """The one that `cluster` names, or by default the fit's; and a frame whose table can compute it."""
    if cluster is False:
        return frame, None
    if cluster is None:
        ways = frame.schema.roles.clusters
        labels = [way.label for way in ways]
    else:
        given = clusters_in(cluster)
        labels = [own if isinstance(own, str) else label for label, own in given]
    if len(labels) > 1:
        raise GlmliteError(f"Rows can be resampled by one way of clustering, not by {listing(labels)}. {way_out}")
    if cluster is None:
        return frame, ways[0] if ways else None
    return bound(frame, given[0][1], "cluster", given[0][0])


def fit_again(fitted: Fitted, frame: MemoryFrame, *, with_sandwich: bool = False) -> Fitted:
    """The fit's model on some of its rows, without warning of anything."""
    model = fitted.training.model
    if not with_sandwich:
        model = model.with_settings(None, model.control, is_clustered=False)
    if changes := fitted.same_method:
        model = model.updated(changes, has_clusters=False)
    if has(fitted, HasCutPoints):
        # An outcome that does not occur has no room between two cut-points, so the outcomes are found again.
        schema = replace(frame.schema, response_levels=None)
        frame = MemoryFrame(frame.source, schema, model.preparation(schema, frame.source), frame.threads)
    found: Fitted = model.fit(frame)
    return found


def in_turns(work: Callable[[Item], T], items: Sequence[Item], fitted: Fitted) -> Iterator[T]:
    """As `map_in_order`, with no more than a few results waiting however slowly they are taken. Each is a refit."""
    is_shared = fitted.frame.rows_held * len(fitted.estimates.names) >= _WORTH_THREADS
    size = _IN_HAND * thread_count() if is_shared else 1
    for start in range(0, len(items), size):
        yield from list(map_in_order(work, items[start : start + size]))
        progress.pulse()
