"""A Dask frame as a source of tables. Dask's schedulers run the tasks; only their small results come back."""

import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from glmlite.design import progress
from glmlite.design.merge import merge_all
from glmlite.design.pool import as_worker, thread_count
from glmlite.errors import DataError, GlmliteError, PartitionError
from glmlite.formula.forms import Form
from glmlite.formula.table import Table
from glmlite.formula.values import Value

Result = TypeVar("Result")

_MERGED_AT_ONCE = 8


def is_dask_frame(data: object) -> bool:
    """Whether the data is a Dask DataFrame. Dask is not imported to find out."""
    return hasattr(type(data), "map_partitions") and isinstance(getattr(data, "_meta", None), pd.DataFrame)


def source_of(data: Any) -> "Table | Partitions":
    """Any supported frame, shielded from later changes to the original."""
    return Partitions(data.copy()) if is_dask_frame(data) else Table.of(data, keep=True)


@dataclass(frozen=True, eq=False)
class _Task:
    """Work on one partition, with its columns in their `forms`. Its own name saves Dask from hashing the work."""

    work: Callable[[Table], Any]
    forms: tuple[Form, ...]
    name: str = field(default_factory=lambda: f"glmlite-{uuid.uuid4().hex}")

    def __dask_tokenize__(self) -> str:
        return self.name

    def __call__(self, partition: pd.DataFrame) -> Any:
        return as_worker(self._on_table, Table(partition))

    def _on_table(self, table: Table) -> Any:
        for form in self.forms:
            table.computed[form.name] = form.given_to(table.column(form.name))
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
        return self.form(name).blank

    def form(self, name: str) -> Form:
        """As far as it is known without a pass."""
        return self._partitions.seen.get(name) or Form.of(name, super().column(name))


class Partitions:
    """The partitions of a Dask frame. Each pass reads them anew, so memory does not grow with the data.

    `seen` has the form of each column that a pass has read; None for one that is all missing.
    """

    def __init__(self, frame: Any, seen: Mapping[str, Form | None] | None = None) -> None:
        self.frame = frame
        self.seen = dict(seen or {})
        self.head = _Head(self)
        self._pieces: dict[frozenset[str], Sequence[Any]] = {}
        self._rows: int | None = None

    def extended(self) -> "Partitions":
        return self

    def only(self, columns: Collection[str]) -> "Partitions":
        """A frame of just these columns, of which Dask then reads no others."""
        for name in columns:
            self.head.series(name)
        frame = self.frame[[keys[0] for name, keys in self.head.keys.items() if name in columns]]
        return Partitions(frame, {name: form for name, form in self.seen.items() if name in columns})

    def reduce(self, statistic: Callable[[Table], Result], columns: Collection[str]) -> Result:
        """Merge a statistic of each partition that has rows."""
        assumed = {name: self.head.form(name) for name in columns}
        unseen = [name for name in assumed if name not in self.seen]

        def visit(table: Table) -> tuple[int, tuple[Form | None, ...] | None, Result | None]:
            if not len(table):
                return 0, None, None
            return len(table), tuple(Form.found_in(name, table.column(name)) for name in unseen), statistic(table)

        if (key := frozenset(columns)) not in self._pieces:
            self._pieces[key] = self.only(columns).frame.to_delayed()
        rows, forms, merged = _computed(_tree(_Task(visit, tuple(assumed.values())), self._pieces[key]))
        self._require_same_rows(rows)
        self.seen.update(zip(unseen, forms, strict=True))
        # Dask's own idea of the types comes from the first file, and may have been wrong.
        if statistic is not len and not all(assumed[form.name].holds(form) for form in forms if form):
            return self.reduce(statistic, columns)
        return merged  # type: ignore[no-any-return]

    def _require_same_rows(self, rows: int) -> None:
        if self._rows not in (None, rows):
            raise PartitionError(
                f"The Dask frame had {self._rows:,} rows in one pass and {rows:,} in another. Its files have changed, "
                "or a step that makes it is random. Write it to Parquet or call .persist(), and fit again."
            )
        if not rows:
            raise DataError("The data has no rows. Check the filter or the files that made it.")
        self._rows = rows

    def lazily(self, work: Callable[[Table], Any], columns: Collection[str], like: Any) -> Any:
        """A Dask Series or DataFrame of `work` on each partition. `like` is a result without rows."""

        def guarded(table: Table) -> Any:
            return work(table) if len(table) else like

        return self.only(columns).frame.map_partitions(_Task(guarded, tuple(map(self.head.form, columns))), meta=like)

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitions, (self.frame, self.seen)


def _tree(task: _Task, pieces: Sequence[Any]) -> Any:
    """A task on each piece, merged in a tree of a fixed shape, so that sums do not depend on the workers."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    level = [(task.name, at) for at in range(len(pieces))]
    graph = {key: Task(key, task, TaskRef(piece.key)) for key, piece in zip(level, pieces, strict=True)}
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
    try:
        if hasattr(client, "cancel"):
            return _awaited(client.compute(root))
        # Of a callback's five hooks, the fourth runs after each task.
        pulse = (None, None, None, lambda *_: progress.pulse(), None)
        workers = config.get("num_workers", None) or thread_count()
        return root.compute(num_workers=workers, callbacks=[*Callback.active, pulse])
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
                wait(future, timeout=0.5)
            except TimeoutError:
                progress.pulse()
        return future.result()
    finally:
        future.release()
