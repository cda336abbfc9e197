"""Whether a function of the caller's treats each row on its own, found by trying it on parts of the data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.errors import DataError, GlmliteError
from glmlite.formula.expression import CallerFunction, Constant, Expression, columns_of, walk
from glmlite.formula.forms import Form
from glmlite.formula.table import Source, Table
from glmlite.formula.values import Factor, Matrix, Value, numbers


def tried(call: CallerFunction, source: Source) -> CallerFunction:
    """The call, not `row_wise` if it gives a row another value in other company, as x − mean(x) would."""
    by_row = [not isinstance(operand, Constant) for operand in call.operands]

    def of_rows(arguments: list[Any], rows: Any) -> list[Any]:
        return [argument[rows] if varies else argument for argument, varies in zip(arguments, by_row, strict=True)]

    def trial(table: Table) -> tuple[int, list[tuple[list[Any], Any]], Form | None]:
        if not (count := len(table)):
            return 0, [], None
        arguments = call.arguments(table)
        value = call.call(arguments, count)
        whole = _entries(value)
        ends = np.array([0, count - 1])
        parts = [np.arange(count // 2, count)[:5000], np.arange(count)[::-3][:5000], ends[:1], ends[1:]]
        failures = sum(not _agrees(call, of_rows(arguments, rows), whole[rows]) for rows in parts)
        return failures, [(of_rows(arguments, ends), whole[ends])], Form.found_in(call.label, value)

    failures, samples, form = source.reduce(trial, columns_of(call))
    if not failures and len(samples) > 1:
        # Within a partition a column may be constant, which hides the dependence. So mix the partitions.
        columns = zip(*(arguments for arguments, _ in samples), strict=True)
        mixed = [np.concatenate(each) if varies else each[0] for each, varies in zip(columns, by_row, strict=True)]
        failures = not _agrees(call, mixed, np.concatenate([entries for _, entries in samples]))
    judged = replace(call, row_wise=not failures)
    if form and not isinstance(source, Table):
        # The function is never given the head, which has no rows from which its type could be seen.
        source.head.computed[judged] = form.blank
    return judged


def _entries(value: Value) -> Any:
    if isinstance(value, Factor):
        return value.labels()
    return value.columns.T if isinstance(value, Matrix) else numbers(value, "")


def _agrees(call: CallerFunction, arguments: list[Any], expected: Any) -> bool:
    try:
        found = _entries(call.call(arguments, len(expected)))
    except GlmliteError:
        return False
    if found.shape != expected.shape:
        return False
    if found.dtype == object or expected.dtype == object:
        return bool(((found == expected) | (pd.isna(found) & pd.isna(expected))).all())
    largest = np.nanmax(np.abs(expected), initial=0.0, where=np.isfinite(expected))
    return bool(np.allclose(found, expected, rtol=1e-9, atol=1e-12 * largest, equal_nan=True))


def require_row_wise(*expressions: Expression, use: str) -> None:
    """Refuse a caller's function that would give other values on other rows."""
    for node in walk(*expressions):
        if isinstance(node, CallerFunction) and not node.row_wise:
            raise DataError(
                f"The value of {node.label} in a row depends on the other rows, so it cannot be {use}. Compute it as a "
                f"column beforehand, or pass {node.name} what it needs to know, as in {node.name}(x, mean(x))."
            )
