"""Made-up arguments for a function of the caller's, within the range of the real ones. They are no rows of the data."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Factor, Matrix, Value, has_labels, is_logical, is_missing, logical, number_columns
from glmlite.engine.rows import Extent, First
from glmlite.formula.expression import CallerFunction, Constant, computed

# Enough to cover a range, and few enough to keep in a saved file.
SPECIMEN_ROWS = 128
# A label of fewer rows than this, or one among more labels than this, may be someone's name, or a remark.
FEWEST_ROWS, _MOST_LABELS = 5, 8
_MADE_UP_LABELS = ("a", "Bc d", "12")
# The grid comes this close to zero, as a share of the range, for a variable that spans orders of magnitude.
_NEAREST_SHARE = 1e-6


class Range(NamedTuple):
    """What one argument holds. Those of several tables merge."""

    kind: First[str]
    missing: int
    labels: Counter[str]
    columns: tuple[tuple[Extent, int], ...]
    """For each column of numbers, its extent and how many are fractions."""

    @classmethod
    def of(cls, value: Value, rows: Ints) -> "Range":
        missing = int(np.count_nonzero(is_missing(value)[rows]))
        if has_labels(value):
            counts = np.bincount(value.codes[rows].astype(np.intp) + 1, minlength=len(value.levels) + 1)[1:]
            commonest = np.argsort(-counts, kind="stable")[: _MOST_LABELS + 1]
            return cls(First("labels"), missing, Counter({value.levels[at]: int(counts[at]) for at in commonest}), ())
        kind = "logical" if is_logical(value) else "matrix" if isinstance(value, Matrix) else "numbers"
        finite = [column[np.isfinite(column)] for column in number_columns(value, "")[:, rows]]
        columns = tuple((Extent.of(each), int(np.count_nonzero(each % 1))) for each in finite)
        return cls(First(kind), missing, Counter(), columns)

    def specimen(self, position: int) -> Value:
        """Values across the range, the last missing if any was. Each `position` has them in another order."""

        def spread(values: Floats | Ints, column: int = 0) -> Floats:
            rank = np.arange(SPECIMEN_ROWS) * (1 + 38 * (position + column)) % SPECIMEN_ROWS
            chosen = values[rank * len(values) // SPECIMEN_ROWS].astype(float)
            return np.r_[chosen[:-1], np.nan] if self.missing else chosen

        if self.kind.value == "labels":
            common = sorted(label for label, count in self.labels.items() if count >= FEWEST_ROWS)
            labels = tuple(common) if common and len(+self.labels) <= _MOST_LABELS else _MADE_UP_LABELS
            return Factor(np.nan_to_num(spread(np.arange(len(labels))), nan=-1).astype(np.intp), labels, "text")
        columns = [spread(_grid(extent, not fractions), at) for at, (extent, fractions) in enumerate(self.columns)]
        if self.kind.value == "matrix":
            return Matrix(np.array(columns), ("",) * len(columns))
        return logical(columns[0] > 0, np.isnan(columns[0])) if self.kind.value == "logical" else columns[0]


def ranges_of(call: CallerFunction, table: Table, rows: Ints) -> tuple[Range, ...]:
    """Those of the arguments that depend on the row."""
    return tuple(Range.of(computed(each, table), rows) for each in call.operands if not isinstance(each, Constant))


def _grid(extent: Extent, is_whole: bool) -> Floats:
    """Numbers at even steps, and more that crowd towards zero, where most of a skewed variable lies."""
    if extent.low > extent.high:
        return np.array([np.nan])
    # The ends are some rows' values, so they are rounded inwards.
    span = extent.high - extent.low
    low, high = -_rounded_down(-extent.low, span), _rounded_down(extent.high, span)
    nearest, shares = np.clip(0, low, high), np.geomspace(_NEAREST_SHARE, 0.5, SPECIMEN_ROWS // 4)
    sides = [nearest + (end - nearest) * shares for end in (low, high)]
    grid = np.concatenate([np.linspace(low, high, SPECIMEN_ROWS // 2), *sides])
    return np.unique(np.rint(grid) if is_whole else grid)


def _rounded_down(end: float, span: float) -> float:
    """To two digits of the span, or of the number itself if that is finer."""
    if not end:
        return 0.0
    unit = 10 ** (np.floor(np.log10(min(abs(end), span or np.inf))) - 1)
    return float(np.floor(end / unit) * unit)
