"""The slope of a learned expression in one column of the data.

It is the mean of the slopes to the right and to the left, which differ only at a kink. A row that sits on a jump
stays on its own side of it, and factors keep their levels.
"""

from dataclasses import dataclass, replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.formula.differences import Line
from glmlite.formula.expression import KERNELS, Apply, CallerFunction, Column, Expression, Operand, columns_of, computed
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Moving
from glmlite.formula.table import Table
from glmlite.formula.values import Factor, Matrix, Value, has_labels, is_missing, number_columns, numbers

# Two branches meet if they differ by less than this share of their sizes, which leaves room for rounded constants.
_MEETING = 1e-9


def slopes_of(expression: Expression, table: Table, column: Column, span: float) -> Floats | None:
    """The slope as columns × rows; None for a factor. `span` is the column's range."""
    if isinstance(value := computed(expression, table), Factor):
        return None
    start = number_columns(value, expression.label)
    x = np.nan_to_num(numbers(computed(column, table), column.label))

    def towards(direction: float) -> Floats:
        # A comparison may turn where the value goes straight on, as at the kink of ifelse(x > 1, x - 1, 0).
        free = _Approach(table, column.name, direction, span, turns=True).of(expression)
        slopes = free.slopes.reshape(start.shape)
        gaps = np.abs(number_columns(free.value, free.label) - start)
        meets = (gaps == 0) | (np.isfinite(gaps) & (gaps <= _MEETING * (np.abs(start) + np.abs(x * slopes))))
        if (meets | ~np.isfinite(start)).all():
            return slopes
        held = _Approach(table, column.name, direction, span, turns=False).of(expression)
        return np.where(meets, slopes, held.slopes.reshape(start.shape))

    return (towards(1.0) - towards(-1.0)) / 2


@dataclass(frozen=True, eq=False)
class _Approach:
    """Values and slopes as a column starts to move. If it `turns`, a comparison of equals goes the way they part."""

    table: Table
    name: str
    direction: float
    span: float
    turns: bool

    def of(self, node: Expression) -> Moving:
        if self.name not in columns_of(node):
            return Moving(node.evaluate(self.table), node.label)
        if has_labels(value := node.evaluate(self.table)):
            return Moving(value, node.label)
        if not isinstance(node, Apply | CallerFunction):
            return Moving(value, node.label, np.where(is_missing(value), 0.0, self.direction))
        # A plain loop keeps the stack short for an expression that nests deeply.
        operands = []
        for operand in node.operands:
            operands.append(self.of(operand))
        moving = self._applied(node, operands) if isinstance(node, Apply) else self._called(node, operands)
        if moving.slope is None or isinstance(moving.value, Matrix):
            return moving
        return Moving(moving.value, node.label, moving.slope.reshape(-1))

    def _applied(self, node: Apply, operands: list[Moving]) -> Moving:
        value = KERNELS[node.function](node.label, *operands, **node.options)
        if all(each.slope is None for each in operands):
            return Moving(value, node.label)
        if node.function == "compare" and self.turns:
            return Moving(_turned(node, value, *operands), node.label)
        rule = None if isinstance(value, Factor) else KERNEL_SLOPES.get(node.function)
        return Moving(value, node.label, rule(*operands, **node.options) if rule else None)

    def _called(self, node: CallerFunction, operands: list[Moving]) -> Moving:
        arguments = node.arguments_from([each.value for each in operands])
        value = node.call(arguments, len(self.table))
        slopes = {at: each.slopes for at, each in enumerate(operands) if each.slope is not None}
        if isinstance(value, Factor) or not slopes:
            return Moving(value, node.label)
        line = Line(node, arguments, slopes, number_columns(value, node.label).astype(float))
        return Moving(value, node.label, line.slope(self.span))


def _turned(node: Apply, value: Value, left: Moving, right: Moving) -> Value:
    """A comparison in which the slopes settle a tie."""
    compare = KERNELS["compare"]
    slopes = (Operand(np.zeros(1) if each.slope is None else np.ravel(each.slope), "") for each in (left, right))
    ties, settled = compare(node.label, left, right, operator="=="), compare(node.label, *slopes, **node.options)
    assert isinstance(value, Factor) and isinstance(ties, Factor) and isinstance(settled, Factor)
    return replace(value, codes=np.where((ties.codes > 0) & (settled.codes >= 0), settled.codes, value.codes))
