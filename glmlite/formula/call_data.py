"""The data of a call."""

from collections.abc import Iterable, Mapping
from typing import Any

from glmlite.data.dask import source_of
from glmlite.data.table import Source


def source_for(formula: str, data: Any, names: Mapping[str, Any], arguments: Iterable[Any] = ()) -> Source:
    """The rows that a formula is about. `names` are the caller's, and `arguments` the weights and the like."""
    return source_of(data)
