"""The ways of clustering that a `cluster` argument names, and each row's cluster in one of them."""

from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.foreign import is_foreign
from glmlite.data.table import Table
from glmlite.data.values import Factor, Value, numbers
from glmlite.errors import FormulaError
from glmlite.formula.parser import Chain, Node, parse_expression

Clusters = list[tuple[str, Any]]
"""Each way of clustering: a name for it, and what the user gave."""

# Each further way doubles the passes over the data.
_MOST_WAYS = 6


def clusters_in(cluster: Any) -> Clusters:
    """The ways in a `cluster` argument."""
    if cluster is None:
        return []
    if isinstance(cluster, str):
        return [("cluster", way) for way in _ways_in(cluster)]
    if isinstance(cluster, pd.DataFrame):
        return [(str(name), column) for name, column in cluster.items()]
    if is_foreign(cluster) and hasattr(cluster, "shape") and hasattr(cluster, "columns"):
        return [(str(name), column.array) for name, column in Table.of(cluster).to_pandas().items()]
    # A long list of scalars is one column of groups.
    is_several = (
        isinstance(cluster, list | tuple)
        and 0 < len(cluster) <= _MOST_WAYS
        and all(isinstance(way, str) or np.ndim(way) for way in cluster)
    )
    if not is_several:
        return [("cluster", cluster)]
    return [(f"cluster {number + 1}", way) for number, each in enumerate(cluster) for _, way in clusters_in(each)]


def _ways_in(text: str) -> list[str]:
    """Read ``~ firm + year`` as two ways, and ``firm:year`` or ``firm^year`` as one. Ids are not for arithmetic."""

    def operands(node: Node, *operators: str) -> list[Node]:
        if isinstance(node, Chain) and all(operator in operators for operator, _ in node.rest):
            return [node.first, *(each for _, each in node.rest)]
        return [node]

    def way(node: Node) -> str:
        crossed = [each.text for part in operands(node, ":", "^") for each in operands(part, ":", "^")]
        return f"interaction({', '.join(crossed)})" if len(crossed) > 1 else node.text

    if not any(sign in text for sign in "~+:^"):
        return [text]
    try:
        return list(map(way, operands(parse_expression(text.strip().removeprefix("~")), "+")))
    except FormulaError:
        # It may be a column's name.
        return [text]


def cluster_ids(value: Value, label: str) -> Any:
    """A 64-bit id for each row, which is the same for equal values in any table."""
    if isinstance(value, Factor):
        return pd.util.hash_array(np.array([*value.levels, ""], dtype=object), categorize=False)[value.codes]
    if isinstance(value, np.ndarray) and value.dtype.kind != "f":
        return pd.util.hash_array(value)
    return pd.util.hash_array(numbers(value, label) + 0.0)  # Adding zero drops the sign of -0.0.


def first_split(sets: Any, values: Any) -> int | None:
    """The position of a row whose value is not that of the rest of its set; None if each set has one value."""
    codes, distinct = pd.factorize(sets)
    of_sets = np.empty(len(distinct), values.dtype)
    of_sets[codes] = values
    differing = np.flatnonzero(of_sets[codes] != values)
    return int(differing[0]) if len(differing) else None
