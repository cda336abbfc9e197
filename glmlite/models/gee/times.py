"""The order of a cluster's rows in time, and the gaps between them."""

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.levels import Levels
from glmlite.data.values import Factor, as_factor, numbers
from glmlite.engine.runs import Runs
from glmlite.errors import DataError, plural
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.formula.expression import Column, Expression, computed
from glmlite.solve.gee.panel import Order

# Gaps within this share of a step of its multiples are these, as 0.3 − 0.2 is 0.1.
_ROUNDING = 1e-6
# Times whose usual gap is more of the shortest than this are on no grid, but measured to some precision.
_FINEST = 1000
# No gap counts for less than this share of the usual one. Two rows that are next to perfectly correlated would decide
# the whole fit, and leave the sandwich no residual by which to show it.
_CLOSEST = 0.1


def in_order(frame: MemoryFrame, rows: Ints, clusters: Ints, *, by_time: bool) -> tuple[Order, str | None]:
    """Some of the frame's rows, with these clusters; and in words, the time that the gaps take for 1."""
    time, keys = frame.schema.roles.time, pd.factorize(clusters)[0]
    if not (time and by_time):
        order = np.argsort(keys, kind="stable")
        return Order(rows[order], Runs.of(keys[order]), None), None
    times = _times(frame, time)[rows]
    distinct = np.unique(times)
    order = np.argsort(keys * len(distinct) + distinct.searchsorted(times))
    rows, runs, gaps = rows[order], Runs.of(keys[order]), np.diff(times[order], prepend=0.0)
    gaps[runs.starts] = np.nan
    if len(twice := frame.positions[rows[gaps == 0]]):
        (cluster,) = frame.schema.roles.clusters
        who, when = (as_factor(computed(own, frame.source), own.label).labels()[twice[0]] for own in (cluster, time))
        raise DataError(
            f"{cluster.label} {who} has several rows in which {time.label} is {when}, and AR(1) would take them for "
            "the same. Give each a time of its own, or use correlation='exchangeable'."
        )
    known = gaps[gaps > 0]
    shortest, usual = (known.min(), np.median(known)) if len(known) else (1.0, 1.0)
    steps = np.nan_to_num(gaps) / shortest
    is_on_grid = usual <= _FINEST * shortest and np.abs(steps - np.rint(steps)).max(initial=0.0) < _ROUNDING
    unit = shortest if is_on_grid else usual
    gaps = np.nan_to_num(np.maximum(gaps, _CLOSEST * usual) / unit)
    return Order(rows, runs, np.rint(gaps) if is_on_grid else gaps), _apart(unit, time)


def _apart(gap: float, time: Expression) -> str:
    if not isinstance(time, Column) or time.in_days is None:
        return f"{gap:.6g} apart in {time.label}"
    return f"{plural(float(gap), 'day' if time.in_days else 'second')} apart in {time.label}"


def _times(frame: MemoryFrame, time: Expression) -> Floats:
    """Those of the frame's rows. A factor's levels are one step apart."""
    value = computed(time, frame.source)
    if not isinstance(value, Factor):
        times = numbers(value, time.label)[frame.positions].astype(float)
        if np.isinf(times).any():
            raise DataError(f"The time, {time.label}, is infinite in some rows. Correct these, or leave them out.")
        return times
    if value.kind == "text":
        raise DataError(
            f"The time, {time.label}, is text, which has no order in time. Give numbers, dates, or a categorical "
            "whose levels are in order."
        )
    return value.recoded(Levels.of(time.label, value, None).all()).codes[frame.positions].astype(float)
