"""R's `cut`: numbers as the intervals in which they fall."""

from itertools import pairwise

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.text import numbered
from glmlite.data.values import Value, from_labels, is_logical
from glmlite.errors import listing
from glmlite.formula.expression import Expression, Operand, kernel
from glmlite.formula.functions.registry import Site, binder
from glmlite.limits import MOST_COLUMNS

# So many significant digits tell any two doubles apart.
_MOST_DIGITS = 17


@binder("cut")
def _bind_cut(
    site: Site,
    x: Expression,
    breaks: Expression,
    labels: Expression | None = None,
    include_lowest: Expression | None = None,
    right: Expression | None = None,
    dig_lab: Expression | None = None,
    ordered_result: Expression | None = None,
) -> Expression:
    sample = site.sample
    edges = np.sort(sample.numbers(breaks))
    if len(edges) < 2:
        edges = _even_edges(site, x, sample.whole(breaks, f"In {site.label}, the number of intervals", 2, MOST_COLUMNS))
    if (np.diff(edges) <= 0).any() or np.isnan(np.diff(edges)).any():
        raise site.error(f"the breaks {listing(edges, quote=False)} are not all different. Use fewer.")
    closed_right, closed_ends = sample.flag(right, True), sample.flag(include_lowest, False)
    if labels:
        names = sample.labels(labels)
    else:
        digits = sample.whole(dig_lab, "dig.lab", 1, _MOST_DIGITS) if dig_lab else 3
        names = _interval_labels(edges, closed_right, closed_ends, digits)
    gives_numbers = labels is not None and is_logical(sample.constant(labels)) and names == ["FALSE"]
    if gives_numbers:
        names = list(numbered(len(edges) - 1))
    if len(names) != len(edges) - 1:
        raise site.error(f"there are {len(names)} labels for {len(edges) - 1} intervals.")
    ordered = sample.flag(ordered_result, False)
    cut = site.apply(
        "cut", x, edges=edges, labels=names, closed_right=closed_right, closed_ends=closed_ends, ordered=ordered
    )
    return site.apply("level number", cut) if gives_numbers else cut


def _even_edges(site: Site, x: Expression, count: int) -> Floats:
    """Intervals of equal width, with the outer two stretched by a thousandth of the range, as in R."""
    extent = site.sample.extent(x)
    low, high = extent.low, extent.high
    margin = (high - low or abs(low) or 1.0) / 1000
    edges = np.linspace(low, high, count + 1) if high > low else np.linspace(low - margin, high + margin, count + 1)
    edges[0], edges[-1] = low - margin, high + margin
    return edges


def _interval_labels(edges: Floats, closed_right: bool, closed_ends: bool, least_digits: int) -> list[str]:
    for digits in range(least_digits, _MOST_DIGITS + 1):
        ends = [f"{edge + 0.0:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    if ends[0] == "-Inf" and ends[-1] == "Inf":
        ends[-1] = " Inf"  # R pads the two infinities to one width.
    names = [f"({low},{high}]" if closed_right else f"[{low},{high})" for low, high in pairwise(ends)]
    if closed_ends:
        outermost = 0 if closed_right else -1
        names[outermost] = f"[{names[outermost][1:-1]}]"
    return names


@kernel("cut")
def _cut(
    label: str, x: Operand, edges: Floats, labels: list[str], closed_right: bool, closed_ends: bool, ordered: bool
) -> Value:
    values = x.numbers
    codes = edges.searchsorted(values, "left" if closed_right else "right") - 1
    if closed_ends:
        codes[values == edges[0 if closed_right else -1]] = 0 if closed_right else len(labels) - 1
    return from_labels(np.where(codes < len(labels), codes, -1), labels, "given", ordered)
