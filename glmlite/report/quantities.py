"""What a table's numbers are, where that decides how they are written: p-values, estimates and intervals."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from glmlite.arrays import Floats

P_VALUE, ESTIMATE, ERROR, END = "p-value", "estimate", "standard error", "end of an interval"
_NAMES = {
    P_VALUE: re.compile(r"p_value|Pr\(.*"),
    ESTIMATE: re.compile("estimate"),
    ERROR: re.compile("std_error"),
    END: re.compile(r"conf_low|conf_high|lower|upper|[\d.]+ %"),
}
# Ends that agree to more digits than this differ only by rounding, as in a perfect fit.
_MOST_DIGITS = 12
# An estimate this close to 1 may be a ratio for a very small step.
_NEAR_ONE = 0.01


def quantity_named(name: Hashable) -> str | None:
    """What a column of this name holds in our own tables."""
    return next((quantity for quantity, names in _NAMES.items() if names.fullmatch(str(name))), None)


def digits_of_estimates(frame: pd.DataFrame, quantities: Sequence[str | None]) -> int:
    """The significant digits that show two of each interval's width; or, without one, of a ratio's standard error."""

    def columns(wanted: str) -> list[Floats]:
        found = (column for own, (_, column) in zip(quantities, frame.items(), strict=True) if own == wanted)
        return [column.to_numpy() for column in found if column.dtype == float]

    ends, estimates, errors = map(columns, (END, ESTIMATE, ERROR))
    with np.errstate(all="ignore"):
        if len(ends) == 2:
            sizes, widths = np.abs(ends).max(axis=0), np.abs(ends[1] - ends[0])
        elif estimates and errors:
            sizes, widths = np.where(np.abs(estimates[0] - 1) < _NEAR_ONE, estimates[0], np.nan), errors[0]
        else:
            return 0
        needed = np.floor(np.log10(sizes)) - np.floor(np.log10(widths)) + 2
    return int(needed[needed <= _MOST_DIGITS].max(initial=0))
