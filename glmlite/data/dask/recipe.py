"""A Dask frame's recipe for a pickle, which may name files but may hold no data."""

import io
import pickle
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
from dask.dataframe.utils import UNKNOWN_CATEGORIES

from glmlite.data.columns import labels_of
from glmlite.data.foreign import is_foreign

Types = list[tuple[Any, Any]]
"""The name and the dtype of each column, or of each level of an index."""


class Recipe(NamedTuple):
    """A pickled Dask frame, unless it holds data or cannot be pickled; and whether its rows are all in memory."""

    pickled: bytes | None
    has_all_rows: bool

    @classmethod
    def of(cls, frame: Any, rows: int, levels: Collection[str]) -> "Recipe":
        """For a frame of so many `rows`. `levels` are the labels that the model holds anyway."""
        pickler = _Inspector(file := io.BytesIO())
        try:
            pickler.dump(frame)
        except (TypeError, pickle.PicklingError):
            return cls(None, False)
        has_labels = not pickler.labels <= {UNKNOWN_CATEGORIES, *levels, *pickler.in_paths}
        is_opaque = any(map(_is_opaque, frame.expr.walk()))
        return cls(None if pickler.rows or has_labels or is_opaque else file.getvalue(), pickler.rows >= rows)


def _is_opaque(step: Any) -> bool:
    """Whether a step may hold data in any form: a ready-made graph, or a source that is not a reader of files."""
    if not type(step).__name__.startswith("FromMap"):
        return type(step).__name__ == "FromGraph"
    reader = getattr(step.func, "func", step.func)
    return not str(getattr(reader, "__module__", "")).startswith(("dask.dataframe.io.", "pandas.io."))


class _Inspector(cloudpickle.Pickler):  # type: ignore[misc]
    """Counts the `rows` of the tables and arrays that it meets, and notes the `labels` of their categories."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.rows = 0
        self.labels: set[str] = set()
        self.in_paths: set[str] = set()
        self._samples: list[Any] = []

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, partial) and getattr(item.func, "__module__", None) == "dask.dataframe.io.csv":
            # Dask keeps the first rows of a CSV file, of which it needs only the types.
            self._samples.append(item.keywords.get("head"))
        elif type(item).__name__ == "PartitionObj":
            # The values of a column that is stored in folders' names, as in year=2024/.
            self.in_paths.update(labels_of(pd.Index(item.keys)))
            return pickle.loads, (pickle.dumps(item),)
        elif isinstance(item, pd.DataFrame | pd.Series):
            self.rows += 0 if any(item is sample for sample in self._samples) else len(item)
            return _emptied(item)
        elif isinstance(item, pd.CategoricalDtype) and item.categories is not None:
            self.labels.update(labels_of(item.categories))
            return pickle.loads, (pickle.dumps(item),)
        elif (isinstance(item, np.ndarray) and item.dtype != object) or (is_foreign(item) and hasattr(item, "shape")):
            self.rows += item.shape[0] if item.shape else 0
        return super().reducer_override(item)


def _emptied(item: "pd.DataFrame | pd.Series[Any]") -> Any:
    """How to build it from its types alone, as an empty slice can keep the whole of a buffer or an index."""
    index = [(name, item.index.get_level_values(at).dtype) for at, name in enumerate(item.index.names)]
    if isinstance(item, pd.Series):
        return _empty_series, (item.name, item.dtype, index)
    return _empty_frame, (list(item.dtypes.items()), index)


def _empty_index(levels: Types) -> "pd.Index[Any]":
    each = [pd.Index([], dtype=dtype, name=name) for name, dtype in levels]
    return each[0] if len(each) == 1 else pd.MultiIndex.from_arrays(each)


def _empty_series(name: Any, dtype: Any, index: Types) -> "pd.Series[Any]":
    return pd.Series([], _empty_index(index), dtype, name)


def _empty_frame(columns: Types, index: Types) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in columns}).set_axis(_empty_index(index))
