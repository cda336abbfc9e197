"""A table with one column changed: to other values, or by a nudge that measures a slope."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.formula.expression import Apply, CallerFunction, Column, Expression, columns_of, computed, walk
from glmlite.formula.table import Table
from glmlite.formula.values import Factor, Matrix, Value, is_logical, number_columns

# A smooth term moves about as far in each half of a nudge. Past this ratio, one half has crossed a jump.
_UNEVEN = 100


class Travel(NamedTuple):
    """How far a nudge moves each variable, summed over each group's rows, and the error in that as a straight line."""

    distance: Floats
    error: Floats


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
    table: Table, members: Sequence[Ints], name: str, nudged: Callable[[float], Value], variables: Sequence[Expression]
) -> tuple[list[Table], Travel]:
    """The table with a column `nudged` by −1 and by +1, and how its `variables` move in each group's rows.

    No variable crosses a step: factors, such as the column's `cut`, keep their levels, and numbers never jump.
    """
    factors: dict[object, Value] = {
        each: old
        for each in walk(*variables)
        if isinstance(each, Apply | CallerFunction) and isinstance(old := each.evaluate(table), Factor)
    }
    held = [changed_table(table, name, nudged(share)) for share in (-0.5, -1, 0.5, 1)]
    free = [each.extended() for each in held]
    for own, loose in zip(held, free, strict=True):
        own.computed |= factors
        loose.computed |= {node: old for node, old in factors.items() if not is_logical(old)}
    down, up = held[1], held[3]
    travel = Travel(*np.zeros((2, len(variables), len(members))))
    for position, variable in enumerate(variables):
        if variable in factors:
            continue
        if isinstance(variable, Column):
            moves = _entries(variable, up) - _entries(variable, down)
            travel.distance[position] = _sizes(moves, members)
            continue
        start = _entries(variable, table)
        has_comparison = any(is_logical(factors[node]) for node in walk(variable) if node in factors)
        (fall, bend_down, jumps_down), (rise, bend_up, jumps_up) = (
            _move(variable, start, held[side], free[side] if has_comparison else []) for side in (slice(2), slice(2, 4))
        )
        # Beside a jump, the other side gives the slope.
        suffixes = getattr(computed(variable, table), "suffixes", ("",))
        down.computed[variable] = Matrix(start + np.where(jumps_down, -rise, fall), suffixes)
        up.computed[variable] = Matrix(start + np.where(jumps_up, -fall, rise), suffixes)
        # The two sides' bends cancel, unless only one side is used. A seeming jump on both may be a sharp curve.
        errors = np.select([jumps_down, jumps_up], [bend_up, bend_down], bend_up - bend_down)
        travel.distance[position], travel.error[position] = _sizes(rise - fall, members), _sizes(errors, members)
    return [down, up], travel


def _sizes(entries: Floats, members: Sequence[Ints]) -> list[float]:
    return [np.abs(entries[:, rows]).sum() for rows in members]


def _entries(variable: Expression, table: Table) -> Floats:
    return number_columns(computed(variable, table), variable.label).astype(float, copy=False)


def _move(
    variable: Expression, start: Floats, held: Sequence[Table], free: Sequence[Table]
) -> tuple[Floats, Floats, Bools]:
    """How far a variable moves in one direction, or 0 where it jumps; how much it bends; and where it jumps.

    The tables are halfway and at the end, with comparisons `held` as they were, and `free` to flip.
    """
    half, whole = (_entries(variable, each) - start for each in held)
    if free:
        # A comparison may flip where the variable goes straight on, as at the kink of ifelse(x > 1, x - 1, 0).
        free_half, free_whole = (_entries(variable, each) - start for each in free)
        is_straight = np.abs(free_whole - 2 * free_half) <= 1e-3 * np.abs(free_whole)
        half, whole = np.where(is_straight & np.isfinite(free_whole), (free_half, free_whole), (half, whole))
    first, second = np.abs(half), np.abs(whole - half)
    jumps = np.isfinite(whole) & (np.maximum(first, second) > _UNEVEN * np.minimum(first, second))
    return np.where(jumps, 0.0, whole), whole - 2 * half, jumps
