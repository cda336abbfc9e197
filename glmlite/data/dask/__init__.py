"""Data that stays in the partitions of a Dask frame. The code for that is imported when one is given."""

from typing import Any

import pandas as pd

from glmlite.data.table import Source, Table


def is_dask_frame(data: object) -> bool:
    """Whether the data is a Dask DataFrame. Dask is not imported to find out."""
    return hasattr(type(data), "map_partitions") and isinstance(getattr(data, "_meta", None), pd.DataFrame)


def source_of(data: Any) -> Source:
    """Any supported frame, shielded from later changes to the original."""
    if not is_dask_frame(data):
        return Table.of(data, keep=True)
    from glmlite.data.dask.partitions import Partitions

    return Partitions(data.copy())
