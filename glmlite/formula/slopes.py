"""The slope of a learned expression in one column of the data.

It is the mean of the slopes to the right and to the left, which differ only at a kink. A row that sits on a jump
stays on its own side of it, and factors keep their levels.

Built-in functions are differentiated in forward mode, and a function of the caller's by Richardson extrapolation:
with Δ(h) the change over a step h, the slope on one side is (4 Δ(h/2) − Δ(h)) / h, to second order. Each row's step
is shortened until two estimates agree, so the result depends on no other row. Slopes are columns × rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlite.arrays import EPS, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Factor, Matrix, Value, has_labels, is_missing, number_columns, numbers
from glmlite.errors import FormulaError
from glmlite.formula.expression import (
    KERNELS,
    Apply,
    CallerFunction,
    Column,
    Constant,
    Expression,
    Operand,
    columns_of,
    computed,
    fold,
)
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Dual

# Two branches meet if they differ by less than this share of their sizes, which leaves room for rounded constants.
_CONTINUITY = 1e-9

# Powers of two, so that adding a step is exact. Together they span some 25 orders of magnitude.
_FIRST_STEP, _SHORTENING, _MOST_STEPS = 2.0**-12, 8, 28
# Relative gaps between two estimates: one that ends the search, and the most that is still a slope.
_AGREED, _ROUGH = 1e-7, 1e-3
# A function that works in single precision shows no change below this share of its numbers.
_SINGLE_PRECISION = 1e-6
# In roundings of the arguments: the first step leaves room to be shortened five times, and the last still moves them.
_LEAST_FIRST_STEP, _LEAST_STEP = _SHORTENING**5 * EPS, 4 * EPS
# The rounding error of an estimate, as a share of value / step. Its formula magnifies that of each value.
_ROUNDING = 16 * EPS
# A secant that grows for so many steps in a row has no finite limit.
_GROWING_STEPS = 3
# At a jump the change stays the same, so the secant grows nearly as fast as the step shrinks.
_JUMP_GROWTH = 0.95 * _SHORTENING


def slopes_of(expression: Expression, table: Table, column: Column, span: float) -> Floats | None:
    """The slope as columns × rows; None for a factor. `span` is the column's range."""
    if isinstance(value := computed(expression, table), Factor):
        return None
    start = number_columns(value, expression.label)
    x = np.nan_to_num(numbers(computed(column, table), column.label))

    def towards(direction: float) -> Floats:
        # A comparison may switch where the value is continuous, as at the kink of ifelse(x > 1, x - 1, 0).
        free = _OneSided(table, column.name, direction, span, breaks_ties=True).of(expression)
        slopes = free.slopes.reshape(start.shape)
        gaps = np.abs(number_columns(free.value, free.label) - start)
        is_continuous = (gaps == 0) | (np.isfinite(gaps) & (gaps <= _CONTINUITY * (np.abs(start) + np.abs(x * slopes))))
        if (is_continuous | ~np.isfinite(start)).all():
            return slopes
        held = _OneSided(table, column.name, direction, span, breaks_ties=False).of(expression)
        return np.where(is_continuous, slopes, held.slopes.reshape(start.shape))

    return (towards(1.0) - towards(-1.0)) / 2


@dataclass(frozen=True, eq=False)
class _OneSided:
    """One-sided derivatives in a column. If it `breaks_ties`, a comparison of equal values compares their slopes."""

    table: Table
    name: str
    direction: float
    span: float
    breaks_ties: bool

    def of(self, expression: Expression) -> Dual:
        return fold(expression, self._without_chain_rule, self._by_chain_rule)

    def _without_chain_rule(self, node: Expression) -> Dual | None:
        if self.name not in columns_of(node):
            return Dual(node.evaluate(self.table), node.label)
        if has_labels(value := node.evaluate(self.table)):
            return Dual(value, node.label)
        if not isinstance(node, Apply | CallerFunction):
            return Dual(value, node.label, np.where(is_missing(value), 0.0, self.direction))
        return None

    def _by_chain_rule(self, node: Apply | CallerFunction, operands: list[Dual]) -> Dual:
        dual = self._applied(node, operands) if isinstance(node, Apply) else self._called(node, operands)
        if dual.slope is None or isinstance(dual.value, Matrix):
            return dual
        return Dual(dual.value, node.label, dual.slope.reshape(-1))

    def _applied(self, node: Apply, operands: list[Dual]) -> Dual:
        value = KERNELS[node.function](node.label, *operands, **node.options)
        if all(each.slope is None for each in operands):
            return Dual(value, node.label)
        if node.function == "compare" and self.breaks_ties:
            return Dual(_with_ties_broken(node, value, *operands), node.label)
        rule = None if isinstance(value, Factor) else KERNEL_SLOPES.get(node.function)
        return Dual(value, node.label, rule(*operands, **node.options) if rule else None)

    def _called(self, node: CallerFunction, operands: list[Dual]) -> Dual:
        arguments = node.arguments_from([each.value for each in operands])
        value = node.call(arguments, len(self.table))
        slopes = {at: each.slopes for at, each in enumerate(operands) if each.slope is not None}
        if isinstance(value, Factor) or not slopes:
            return Dual(value, node.label)
        line = Line(node, arguments, slopes, number_columns(value, node.label).astype(float))
        return Dual(value, node.label, line.slope(self.span))


def _with_ties_broken(node: Apply, value: Value, left: Dual, right: Dual) -> Value:
    """A comparison in which the slopes settle a tie."""
    compare = KERNELS["compare"]
    slopes = (Operand(np.zeros(1) if each.slope is None else np.ravel(each.slope), "") for each in (left, right))
    ties, settled = compare(node.label, left, right, operator="=="), compare(node.label, *slopes, **node.options)
    assert isinstance(value, Factor) and isinstance(ties, Factor) and isinstance(settled, Factor)
    return replace(value, codes=np.where((ties.codes > 0) & (settled.codes >= 0), settled.codes, value.codes))


@dataclass(frozen=True, eq=False)
class Line:
    """A function's directional derivative. `slopes` gives the direction, by the positions of the arguments."""

    call: CallerFunction
    arguments: Sequence[Any]
    slopes: dict[int, Floats]
    start: Floats
    """Its value, as columns × rows."""

    def slope(self, span: float) -> Floats:
        """The slope ahead, or that behind where there is a jump or no value ahead. `span` is the column's range."""
        moves = np.any([np.atleast_2d(slope != 0).any(axis=0) for slope in self.slopes.values()], axis=0)
        rows = np.flatnonzero(moves & np.isfinite(self.start).all(axis=0))
        slopes = np.zeros(self.start.shape)
        try:
            slopes[:, rows], jumps_ahead = self._ahead(rows, span)
        except FormulaError:
            # A step has left the function's domain, as it can that of math.log.
            slopes[:, rows], jumps_ahead = np.nan, np.zeros((1, len(rows)), dtype=bool)
        if (is_blocked := np.isnan(slopes[:, rows]).any(axis=0)).any():
            rows, backwards = rows[is_blocked], replace(self, slopes={at: -own for at, own in self.slopes.items()})
            behind, jumps_behind = backwards._ahead(rows, span)
            behind = np.where(np.isnan(behind) & (jumps_behind | jumps_ahead[:, is_blocked]), 0.0, behind)
            slopes[:, rows] = np.where(np.isnan(slopes[:, rows]), -behind, slopes[:, rows])
        return slopes

    def _changes(self, rows: Ints, steps: Floats) -> Floats:
        arguments = [
            argument if isinstance(operand, Constant) else argument[rows]
            for argument, operand in zip(self.arguments, self.call.operands, strict=True)
        ]
        for at, slope in self.slopes.items():
            arguments[at] = arguments[at] + (steps * slope[..., rows]).T
        return number_columns(self.call.call(arguments, len(rows)), self.call.label) - self.start[:, rows]

    def _ahead(self, rows: Ints, span: float) -> tuple[Floats, Any]:
        """The slope in some rows, which is NaN at a jump or an edge of the domain; and where it jumps."""
        # The arguments' size in units of the step. Their rounding limits how short a step can be.
        lengths = [np.abs(self.arguments[at][rows].T / slope[..., rows]) for at, slope in self.slopes.items()]
        length = np.nan_to_num(np.vstack(lengths), posinf=0.0).max(axis=0)
        steps = 2.0 ** np.ceil(np.log2(np.maximum(span * _FIRST_STEP, _LEAST_FIRST_STEP * length)))
        size = np.abs(self.start[:, rows])
        best, steep = np.zeros((2, *size.shape))
        last, secant, growth = np.full((3, *size.shape), np.nan)
        least_gap, is_open = np.full(size.shape, _ROUGH), np.ones(size.shape, dtype=bool)
        whole, half = np.zeros((2, *size.shape))
        for _ in range(_MOST_STEPS):
            if not len(at := np.flatnonzero(is_open.any(axis=0))):
                break
            whole[:, at], half[:, at] = (self._changes(rows[at], share * steps[at]) for share in (1, 0.5))
            estimate = (4 * half - whole) / steps
            gap = np.abs(estimate - last)
            is_flat = is_open & (whole == 0) & (half == 0)
            is_agreed = np.isfinite(gap) & (gap <= _AGREED * np.abs(estimate) + _ROUNDING * size / steps)
            is_better = is_open & ~is_flat & (is_agreed | (gap < least_gap * np.abs(estimate)))
            # Where only rounding parts two estimates, that from the longer step has less of it.
            best = np.where(is_better, np.where(gap <= _AGREED * np.abs(estimate), estimate, last), best)
            least_gap = np.where(is_better, np.where(is_agreed, 0.0, gap / np.abs(estimate)), least_gap)
            best[is_flat & (np.abs(best) * steps > _SINGLE_PRECISION * (size + np.abs(best) * length))] = 0.0
            is_open &= ~is_flat
            growth = np.where(is_open, whole / steps / secant, growth)
            secant = np.where(is_open, whole / steps, secant)
            steep = np.where(is_open, np.where(growth > 1 + _ROUGH, steep + 1, 0), steep)
            last, steps = estimate, steps / _SHORTENING
            is_open &= ~is_agreed & (steps > _LEAST_STEP * length)
        # A secant that keeps growing is at a vertical tangent, or at a jump if the change itself does not shrink.
        is_unsettled = least_gap >= _ROUGH
        is_steep = is_unsettled & (steep >= _GROWING_STEPS)
        jumps = is_steep & (growth > _JUMP_GROWTH)
        is_blocked = jumps | (is_unsettled & ~np.isfinite(whole))
        return np.select([is_blocked, is_steep], [np.nan, secant * np.inf], best), jumps
