"""A table with one column changed: to other values, or by a nudge that measures a slope."""

from collections.abc import Callable, Sequence

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.formula.expression import Apply, CallerFunction, Column, Expression, columns_of, computed, walk
from glmlite.formula.table import Table
from glmlite.formula.values import Factor, Matrix, Value, number_columns

# A smooth term moves about as far in each half of a nudge. Past this ratio, one half has crossed a jump.
_UNEVEN = 100


def changed_table(table: Table, name: str, value: Value) -> Table:
    """A table with one column replaced. What was computed from it is forgotten."""
    changed = table.extended()
    changed.extras[name] = value
    changed.computed = {
        key: old
        for key, old in changed.computed.items()
        if not isinstance(key, Expression) or name not in columns_of(key)
    }
    return changed


def nudged_tables(
    table: Table, rows: Ints, name: str, nudged: Callable[[float], Value], variables: Sequence[Expression]
) -> tuple[list[Table], Bools]:
    """The table with a column `nudged` by −1 and by +1, and which of its `variables` have a slope in some of the rows.

    No variable crosses a step: factors, such as the column's `cut`, keep their levels, and numbers never jump.
    """
    factors: dict[object, Value] = {
        each: old
        for each in walk(*variables)
        if isinstance(each, Apply | CallerFunction) and isinstance(old := each.evaluate(table), Factor)
    }
    down, half_down, half_up, up = tables = [changed_table(table, name, nudged(share)) for share in (-1, -0.5, 0.5, 1)]
    for each in tables:
        each.computed |= factors
    has_slope = np.array([isinstance(variable, Column) for variable in variables], dtype=bool)
    for position, variable in enumerate(variables):
        if has_slope[position] or variable in factors:
            continue
        low, half_low, middle, half_high, high = (
            number_columns(computed(variable, each), variable.label).astype(float, copy=False)
            for each in (down, half_down, table, half_up, up)
        )
        fall = np.where(jumps_down := _jumps(middle, half_low, low), 0.0, middle - low)
        rise = np.where(jumps_up := _jumps(middle, half_high, high), 0.0, high - middle)
        if jumps_down.any() or jumps_up.any():
            # Beside a jump, the other side gives the slope.
            suffixes = getattr(computed(variable, table), "suffixes", ("",))
            down.computed[variable] = Matrix(np.where(jumps_down, middle - rise, low), suffixes)
            up.computed[variable] = Matrix(np.where(jumps_up, middle + fall, high), suffixes)
        has_slope[position] = (fall + rise)[:, rows].any()
    return [down, up], has_slope


def _jumps(start: Floats, halfway: Floats, end: Floats) -> Bools:
    first, second = np.abs(halfway - start), np.abs(end - halfway)
    return np.maximum(first, second) > _UNEVEN * np.minimum(first, second)
