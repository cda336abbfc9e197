"""A Dask frame as a source of tables. Dask's schedulers run the tasks; only their small results come back."""

import math
import pickle
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.data.dask.column_types import ColumnType
from glmlite.data.dask.fingerprint import Checksums, Fingerprint, checksum_of
from glmlite.data.table import Table
from glmlite.data.values import Value
from glmlite.engine import progress
from glmlite.engine.rows import merge_all
from glmlite.engine.threads import as_worker, thread_count
from glmlite.errors import DataError, GlmliteError, PartitionError

if TYPE_CHECKING:
    from glmlite.data.dask.recipe import Recipe

T = TypeVar("T")

# The fan-in of the tree of merges. A task holds so many partial results at once.
_MERGED_AT_ONCE = 8
# How often a wait for a cluster stops to refresh the progress line.
_POLL_SECONDS = 0.5


class Partition(Table):
    """The rows at some `position`, `among` so many partitions."""

    def __init__(self, frame: pd.DataFrame, position: int, among: int) -> None:
        super().__init__(frame)
        self.position, self.among = position, among


@dataclass(frozen=True, eq=False)
class _Task:
    """Work on one partition, with its columns in their `types`. Its own name saves Dask from hashing the work."""

    work: Callable[[Table], Any]
    types: tuple[ColumnType, ...]
    name: str = field(default_factory=lambda: f"glmlite-{uuid.uuid4().hex}")

    def __dask_tokenize__(self) -> str:
        return self.name

    def __call__(self, partition: pd.DataFrame, *place: int) -> Any:
        return as_worker(self._on_table, Partition(partition, *place) if place else Table(partition))

    def _on_table(self, table: Table) -> Any:
        for each in self.types:
            table.computed[each.name] = each.given_to(table.column(each.name))
        return self.work(table)


def _merged(*statistics: Any) -> Any:
    return as_worker(merge_all, statistics)


class _Head(Table):
    """A frame's columns without rows. What a column of objects holds is seen only in the partitions."""

    def __init__(self, partitions: "Partitions") -> None:
        super().__init__(partitions.frame._meta)
        self._partitions = partitions

    def column(self, name: str) -> Value:
        if name not in self._partitions.seen and self.series(name).dtype == object:
            self._partitions.reduce(len, [name])
        return self.type_of(name).blank

    def type_of(self, name: str) -> ColumnType:
        """As far as it is known without a pass."""
        return self._partitions.seen.get(name) or ColumnType.of(name, super().column(name))


class Partitions:
    """The partitions of a Dask frame. Each pass reads them anew, so memory does not grow with the data.

    `seen` has the type of each column that a pass has read; None for one that is all missing. Every pass must agree
    with the `fingerprints` of the earlier ones. A pickle has, for the frame, its recipe as bytes or None.
    """

    def __init__(
        self, frame: Any, seen: Mapping[str, ColumnType | None] | None = None, fingerprints: Sequence[Fingerprint] = ()
    ) -> None:
        self._given = frame
        self.seen = dict(seen or {})
        self.fingerprints = tuple(fingerprints)
        self._pieces: dict[frozenset[str], Sequence[Any]] = {}
        self._checksums: dict[frozenset[str], Checksums] = {}

    @cached_property
    def frame(self) -> Any:
        """A recipe is opened only when rows are needed, as that may look for its files."""
        if self._given is None:
            raise GlmliteError(
                "This needs the data, which the model's pickle left out, as the Dask frame held more than the model "
                "used. Fit the model again, to dd.read_parquet of files if its pickle must reach the rows."
            )
        return pickle.loads(self._given) if isinstance(self._given, bytes) else self._given

    @cached_property
    def head(self) -> _Head:
        return _Head(self)

    def extended(self) -> "Partitions":
        return self

    def _frame_of(self, columns: Collection[str]) -> Any:
        """A frame of just these columns, of which Dask then reads no others."""
        for name in columns:
            self.head.series(name)
        return self.frame[[keys[0] for name, keys in self.head.keys.items() if name in columns]]

    def _pass(self, visit: Callable[[Table], Any], columns: Collection[str]) -> Any:
        """Merge `visit` to each partition that has rows."""
        from dask import config

        if (key := frozenset(columns)) not in self._pieces:
            # Tuning joins partitions by how few columns are read, so sample() would draw other rows in each pass.
            with _reading(), config.set({"optimization.tune.active": False}):
                self._pieces[key] = self._frame_of(columns).to_delayed()
        task = _Task(lambda table: visit(table) if len(table) else None, tuple(map(self.head.type_of, columns)))
        return _computed(_tree(task, self._pieces[key]))

    def reduce(self, statistic: Callable[[Table], T], columns: Collection[str]) -> T:
        """Merge a statistic of each partition that has rows."""
        return self._reduce(statistic, columns, is_doubted=False)

    def _reduce(self, statistic: Callable[[Table], T], columns: Collection[str], *, is_doubted: bool) -> T:
        """Known columns get only a checksum, unless that `is_doubted`."""
        assumed = {name: self.head.type_of(name) for name in columns}
        names, unseen = tuple(assumed), [name for name in assumed if name not in self.seen]
        known = next((each.only(names) for each in self.fingerprints if assumed.keys() <= set(each.names)), None)
        scales = None if known is None else known.scales()

        def visit(table: Table) -> tuple[Fingerprint | None, list[Floats], tuple[ColumnType | None, ...], T]:
            own = Fingerprint.of(table, names) if scales is None or is_doubted else None
            types = tuple(ColumnType.found_in(name, table.column(name)) for name in unseen)
            return own, [] if scales is None else [checksum_of(table, names, scales)], types, statistic(table)

        try:
            fingerprint, checksums, types, merged = self._pass(visit, names) or (None, [], (), None)
        except DataError:
            # A value that is refused now, such as a new level, may have come with other files.
            if known:
                known.require_same(self._pass(partial(Fingerprint.of, names=names), names))
            raise
        if known and scales is not None and not is_doubted:
            if not known.has_checksum(np.array([*map(math.fsum, zip(np.zeros(3), *checksums, strict=True))]), scales):
                return self._reduce(statistic, columns, is_doubted=True)
            fingerprint = known
        for earlier in self.fingerprints:
            earlier.require_same(fingerprint)
        if fingerprint is None:
            raise DataError("The data has no rows. Check the filter or the files that made it.")
        if scales is None:
            self.fingerprints = (*(each for each in self.fingerprints if set(each.names) - set(names)), fingerprint)
        elif (count := len(self._pieces[frozenset(names)])) == self.frame.npartitions:
            empty = [np.zeros(3)] * (count - len(checksums))
            self._checksums[frozenset(names)] = Checksums(names, scales, np.array(checksums + empty))
        self.seen.update(zip(unseen, types, strict=True))
        # Dask's own idea of the types comes from the first file, and may have been wrong.
        if statistic is not len and not all(assumed[each.name].holds(each) for each in types if each):
            return self.reduce(statistic, columns)
        return merged  # type: ignore[return-value]

    def lazily(self, work: Callable[[Table], Any], columns: Collection[str], like: Any) -> Any:
        """A Dask Series or DataFrame of `work` on each partition. `like` is a result without rows.

        Each partition is checked as it is computed. Where that cannot be done, all are checked now: a check that
        the result waited for would keep every partition in memory.
        """
        is_stable = bool(self.fingerprints) and _keeps_its_partitions(self.frame)
        if self.fingerprints and not (is_stable and frozenset(columns) in self._checksums):
            self.reduce(len, columns)
        checksums = self._checksums.get(frozenset(columns)) if is_stable else None

        def guarded(table: Table) -> Any:
            if checksums:
                checksums.require_known(table)
            return work(table) if len(table) else like

        return self._frame_of(columns).map_partitions(_Task(guarded, tuple(map(self.head.type_of, columns))), meta=like)

    def recipe(self, columns: Collection[str], levels: Collection[str]) -> "Recipe":
        """That of some columns. `levels` are the labels that it may hold."""
        from glmlite.data.dask.recipe import Recipe

        if self._given is None or isinstance(self._given, bytes):
            return Recipe(self._given, has_all_rows=False)
        return Recipe.of(self._frame_of(columns), self.fingerprints[0].rows, levels)

    def to_pickle(self, recipe: bytes | None, columns: Sequence[str]) -> "Partitions":
        """The partitions behind a recipe, with what is known of some columns."""
        seen = {name: each and each.without_labels() for name, each in self.seen.items() if name in columns}
        return Partitions(recipe, seen, [each.only(columns) for each in self.fingerprints])

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitions, (self._given, self.seen, self.fingerprints)


def _keeps_its_partitions(frame: Any) -> bool:
    """Whether no step mixes partitions. After a shuffle or a merge, a row's partition depends on Dask's plan."""
    from dask.dataframe.dask_expr._expr import Blockwise

    return all(isinstance(step, Blockwise) or not step.dependencies() for step in frame.expr.walk())


def from_frames(frames: Sequence[pd.DataFrame], like: Partitions) -> Partitions:
    """Frames in memory as partitions, with the divisions of those from which they were made."""
    from dask import config
    from dask.dataframe import from_map

    divisions = like.frame.divisions if like.frame.npartitions == len(frames) else None
    with config.set({"dataframe.convert-string": False}):
        meta = frames[0].iloc[:0]
        frame = from_map(pd.DataFrame.copy, frames, meta=meta, divisions=divisions, enforce_metadata=False)
    return Partitions(frame, fingerprints=[like.fingerprints[0].only(())])


def _tree(task: _Task, pieces: Sequence[Any]) -> Any:
    """A task on each piece, merged in a tree of a fixed shape, so that sums do not depend on the workers."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    level = [(task.name, at) for at in range(len(pieces))]
    graph = {key: Task(key, task, TaskRef(pieces[at].key), at, len(pieces)) for at, key in enumerate(level)}
    while len(level) > 1:
        groups = [level[at : at + _MERGED_AT_ONCE] for at in range(0, len(level), _MERGED_AT_ONCE)]
        level = [(f"merge-{task.name}", len(graph) + at) for at in range(len(groups))]
        graph |= {key: Task(key, _merged, *map(TaskRef, group)) for key, group in zip(level, groups, strict=True)}
    # The pieces share one graph.
    return Delayed(level[0], HighLevelGraph.from_collections(task.name, graph, pieces[:1]), layer=task.name)


def _computed(root: Any) -> Any:
    """Run on the current scheduler, keeping the progress line alive."""
    from dask import config
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    client: Any = getattr(get_scheduler(), "__self__", None)
    with _reading():
        if hasattr(client, "cancel"):
            return _awaited(client.compute(root))
        # Of a callback's five hooks, the fourth runs after each task.
        pulse = (None, None, None, lambda *_: progress.pulse(), None)
        workers = config.get("num_workers", None) or thread_count()
        return root.compute(num_workers=workers, callbacks=[*Callback.active, pulse])


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except GlmliteError:
        raise
    except Exception as error:
        raise PartitionError(
            f"A partition of the Dask frame failed with {type(error).__name__}: {str(error).rstrip('. ')}. No result "
            "is given for part of the data: mend that partition or the way it is read, and try again."
        ) from error


def _awaited(future: Any) -> Any:
    from distributed import wait

    try:
        while not future.done():
            try:
                wait(future, timeout=_POLL_SECONDS)
            except TimeoutError:
                progress.pulse()
        return future.result()
    finally:
        future.release()
