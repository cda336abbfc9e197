"""A design matrix that the user built, presented as the terms of a formula."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import DataError, listing
from glmlite.formula.columns import read_column
from glmlite.formula.expression import Apply, Column, Expression, Operand, kernel
from glmlite.formula.labels import name_label, numbered
from glmlite.formula.specification import INTERCEPT
from glmlite.formula.table import Table
from glmlite.formula.values import Matrix, Value, numbers

MATRIX = "<X>"
_COLUMNS = "given columns"
_INDICATOR = re.compile(r".*?\[(.*)\]")


def matrix_table(matrix: Any, names: Sequence[str] | None = None) -> Table:
    """A table that holds a copy of the matrix. One for prediction must have the fit's column `names`."""
    columns, own_names, index = _read(matrix, names)
    if names and own_names and set(names) <= set(own_names):
        columns = columns[[own_names.index(name) for name in names]]
    elif names and (len(columns) != len(names) or (own_names and not _are_default(names))):
        raise DataError(f"X must have the fit's {len(names)} columns: {listing(names)}.")
    is_constant = bool(columns.size) and bool((columns[0] == 1).all())
    suffixes = names or own_names or _default_names(len(columns), is_constant)
    if repeated := [name for name, count in Counter(suffixes).items() if count > 1]:
        raise DataError(f"X has several columns named {listing(repeated)}. Rename them.")
    return Table(pd.DataFrame(index=index), {MATRIX: Matrix(columns, tuple(suffixes))})


def _read(matrix: Any, names: Sequence[str] | None) -> tuple[Floats, Sequence[str] | None, "pd.Index[Any]"]:
    """A copy of the matrix as columns × rows, its own names for the columns if it has any, and its index."""
    plain = _plain(matrix)
    if isinstance(plain, np.ndarray | list | tuple):
        array = _real_copy(plain)
        is_one_row = names is not None and array.shape == (len(names),)
        columns = array[:, None] if is_one_row else np.atleast_2d(array.T)
        return columns, getattr(_description(matrix), "column_names", None), pd.RangeIndex(columns.shape[1])
    table = Table.of(plain.to_frame() if isinstance(plain, pd.Series) else plain)
    frame = table.to_pandas()
    own_names = None if isinstance(frame.columns, pd.RangeIndex) else [str(name) for name in frame.columns]
    read = [numbers(read_column(column, str(name)), f"X's column {name!r}") for name, column in frame.items()]
    return np.reshape(read, (len(read), len(frame))), own_names, table.index


def _description(matrix: Any) -> Any:
    """What patsy or formulaic recorded about a matrix of theirs, or None."""
    return getattr(matrix, "design_info", None) or getattr(matrix, "model_spec", None)


def _plain(matrix: Any) -> Any:
    """Out of formulaic's wrapper, and dense."""
    matrix = getattr(matrix, "__wrapped__", matrix)
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def _real_copy(matrix: Any) -> Floats:
    try:
        array = None if np.iscomplexobj(matrix) else np.array(matrix, dtype=float, order="F")
    except (TypeError, ValueError):
        array = None
    if array is None:
        raise DataError("X must be a rectangle of real numbers. For labels, use gl.fit with a formula.")
    if array.ndim not in (1, 2):
        raise DataError(f"X has shape {array.shape}. It must have rows and columns.")
    if np.ma.is_masked(matrix):
        array[matrix.mask] = np.nan
    return array


def given_response(y: Any) -> Any:
    """The response as a vector, unless it is successes and failures."""
    names = getattr(_description(y), "column_names", ())
    y = _plain(y)
    indicators = [_INDICATOR.fullmatch(name) for name in names]
    if len(names) == 2 and indicators[0] and indicators[1] and _is_one_of_two(np.asarray(y)):
        # patsy and formulaic expand two labels to two columns. Read as successes and failures, they would make
        # the first label the event.
        codes = np.nan_to_num(np.asarray(y)[:, 1], nan=-1).astype(int)
        labels = pd.Categorical.from_codes(codes, pd.Index([indicators[0][1], indicators[1][1]]))
        return pd.Series(labels, y.index) if isinstance(y, pd.DataFrame) else labels
    return y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y


def _is_one_of_two(columns: Floats) -> bool:
    known = columns[~np.isnan(columns).any(axis=1)]
    return bool((np.sort(known, axis=1) == [0, 1]).all())


def _default_names(count: int, has_intercept: bool) -> list[str]:
    names = [f"x{number}" for number in numbered(count)]
    return [INTERCEPT, *names[:-1]] if has_intercept else names


def _are_default(names: Sequence[str]) -> bool:
    return list(names) == _default_names(len(names), names[0] == INTERCEPT)


def matrix_terms(matrix: Any, table: Table) -> tuple[dict[str, Expression], str | None]:
    """An expression for each term, by its label, and the intercept's name if the first column is one."""
    value = table.extras[MATRIX]
    assert isinstance(value, Matrix)
    names = value.suffixes
    intercept = names[0] if value.columns.size and (value.columns[0] == 1).all() else None
    described = _description(matrix)
    slices = getattr(described, "term_name_slices", None) or getattr(described, "term_slices", None)
    slices = slices or {name: slice(position, position + 1) for position, name in enumerate(names)}
    whole = Column("X", MATRIX)
    terms: dict[str, Expression] = {}
    for term, part in slices.items():
        start = max(part.start, 0 if intercept is None else 1)
        if start < part.stop:
            options = {"start": start, "names": list(names[start : part.stop])}
            terms[name_label(str(term) or " ")] = Apply(str(term), _COLUMNS, (whole,), options)
    return terms, intercept


@kernel(_COLUMNS)
def _given_columns(label: str, matrix: Operand, start: int, names: list[str]) -> Value:
    assert isinstance(matrix.value, Matrix)
    return Matrix(matrix.value.columns[start : start + len(names)], tuple(names))


def given_names(expression: Expression) -> tuple[str, ...] | None:
    """The names of the columns, for a term of a given matrix."""
    if isinstance(expression, Apply) and expression.function == _COLUMNS:
        return tuple(expression.options["names"])
    return None
