"""A robust covariance as the user meets it: the arguments that ask for one, and what is said of it."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.foreign import is_foreign
from glmlite.data.table import Table
from glmlite.errors import FormulaError, GlmliteError, listing, require_choice
from glmlite.fitting.estimates import Estimates
from glmlite.formula.expression import Expression
from glmlite.formula.parser import Chain, Node, parse_expression
from glmlite.solve.covariance import NO_VARIANCE
from glmlite.solve.sandwich import COVARIANCE_TYPES

Ways = list[tuple[str, Any]]
"""Each way of clustering: a name for it, and what the user gave."""

_MOST_WAYS = 6
_CLUSTERED = ", clustered by "


def require_cov_type(cov_type: str | None, cluster: Any) -> str | None:
    """The covariance type in capitals, if it is known and suits the clusters."""
    if isinstance(cov_type, str) and cov_type.upper() in COVARIANCE_TYPES:
        cov_type = cov_type.upper()
    if isinstance(cov_type, str) and cov_type.lower() == "cluster":
        raise GlmliteError("For a clustered covariance, leave out cov_type and name the groups, as in cluster='firm'.")
    require_choice("cov_type", cov_type, [None, *COVARIANCE_TYPES])
    if cluster is not None and cov_type in ("HC2", "HC3"):
        raise GlmliteError(f"cov_type={cov_type!r} is not available with clusters. Use 'HC0' or 'HC1'.")
    return cov_type


def cluster_roles(cluster: Any) -> Ways:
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
    return [(f"cluster {number + 1}", way) for number, each in enumerate(cluster) for _, way in cluster_roles(each)]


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


def describe_covariance(cov_type: str, groups: Sequence[Expression], counts: Sequence[int]) -> str:
    """The covariance in words."""
    ways = " and ".join(f"{group.label} ({count:,} groups)" for group, count in zip(groups, counts, strict=True))
    return f"{cov_type}{_CLUSTERED}{ways}" if ways else f"{cov_type}, robust to heteroskedasticity"


def why_untestable(robust: str | None) -> str:
    """Why a joint test does not exist, for a covariance as `describe_covariance` gives it."""
    if robust is None:
        return "The model leaves no residual variation from which to estimate the dispersion."
    if _CLUSTERED not in robust:
        return NO_VARIANCE
    return (
        f"The covariance ({robust}) gives some combination of them no positive variance. G clusters can test at most "
        "G − 1 restrictions at once, and none that lies within one cluster. Test fewer, or use more clusters."
    )


def missing_errors(estimates: Estimates, robust: str) -> Iterator[str]:
    """Why a robust covariance leaves some finite coefficients without a standard error."""
    variances = estimates.covariance.variances()
    if unknown := listing(compress(estimates.names, np.isnan(variances) & np.isfinite(estimates.values)), quote=False):
        if _CLUSTERED in robust:
            yield (
                f"{unknown} cannot have a clustered standard error: every cluster's score is zero there, as when the "
                "clusters have coefficients of their own, so nothing shows the variance. Use more clusters, or none."
            )
        elif robust.startswith(("HC2", "HC3")):
            yield (
                f"{unknown} cannot have an HC2 or HC3 standard error: a row of leverage 1, such as the only row of a "
                "level, or rows that are fitted exactly, have no residual to show their variance. Merge rare levels, "
                "or leave the row out; gl.influence finds it."
            )
        else:
            yield f"{unknown} cannot have a robust standard error. {NO_VARIANCE} Merge levels, or leave out cov_type."
    if negative := list(compress(estimates.names, variances < 0)):
        yield (
            f"Clustering in several ways gives {listing(negative, quote=False)} a negative variance, and so no "
            "standard error. Cluster only in ways that have many groups."
        )
