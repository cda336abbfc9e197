"""A design matrix that the user built, presented as the terms of a formula."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats
from glmlite.data.columns import read_column
from glmlite.data.table import Argument, Table
from glmlite.data.text import name_label, numbered
from glmlite.data.values import Matrix, Value, numbers
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, LimitError, listing
from glmlite.formula.expression import Apply, Column, Expression, Operand, kernel
from glmlite.formula.specification import INTERCEPT
from glmlite.limits import MOST_COLUMNS, MOST_TERMS

MATRIX = Argument("X")
_COLUMNS = "given columns"
_INDICATOR = re.compile(r".*?\[(.*)\]")


def matrix_table(matrix: Any, names: Sequence[str] | None = None) -> Table:
    """A table that holds a copy of the matrix. One for prediction must have the fit's column `names`."""
    _require_room(matrix, is_for_fit=names is None)
    columns, own_names, index = _read(matrix, names)
    counts = Counter(own_names or ())
    if repeated := [name for name in names or counts if counts[name] > 1]:
        raise DataError(f"X has several columns named {listing(repeated)}. Rename them.")
    if names and own_names and set(names) <= set(own_names):
        columns = columns[[own_names.index(name) for name in names]]
    elif names and (len(columns) != len(names) or (own_names and not _are_default(names))):
        raise DataError(f"X must have the fit's {len(names)} columns: {listing(names)}.")
    is_constant = bool(columns.size) and bool((columns[0] == 1).all())
    suffixes = names or own_names or _default_names(len(columns), is_constant)
    return Table(pd.DataFrame(index=index), {MATRIX: Matrix(columns, tuple(suffixes))})


def _require_room(matrix: Any, *, is_for_fit: bool) -> None:
    """Refuse a matrix by its shape alone, since a sparse one may be vast once it is dense."""
    shape: tuple[int, ...] = getattr(matrix, "shape", ())
    if len(shape) != 2 or not isinstance(shape[0], int):
        return
    rows, width = shape
    # Without a description each column is a term, but for the intercept.
    most = MOST_COLUMNS if _description(matrix) else MOST_TERMS + 1
    if is_for_fit and width > most:
        raise LimitError(
            f"X has {width:,} columns, and the limit is {MOST_COLUMNS:,} columns in {MOST_TERMS:,} terms. "
            "For the indicators of a factor, give its labels to gl.fit, which keeps them as codes."
        )
    needed = 2 * rows * width + (6 * width**2 if is_for_fit else 0)
    require_memory(needed, f"A dense X of {rows:,} rows and {width:,} columns", "Use fewer, or gl.fit with a formula.")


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
    found = (getattr(matrix, name, None) for name in ("design_info", "model_spec"))
    # A frame also gives its columns as attributes.
    return next((each for each in found if hasattr(each, "column_names")), None)


def _plain(matrix: Any) -> Any:
    """Out of formulaic's wrapper, and dense."""
    matrix = getattr(matrix, "__wrapped__", matrix)
    if isinstance(matrix, np.ndarray | pd.DataFrame | pd.Series) or not scipy.sparse.issparse(matrix):
        return matrix
    require_memory(2 * math.prod(matrix.shape), f"A dense copy of a matrix of shape {matrix.shape}", "Use fewer rows.")
    return matrix.toarray()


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
    names = _names_of_labels(y)
    y = _plain(y)
    indicators = [_INDICATOR.fullmatch(name) for name in names]
    if len(names) == 2 and indicators[0] and indicators[1] and _is_one_of_two(np.asarray(y)):
        # patsy and formulaic expand two labels to two columns. Read as successes and failures, they would make
        # the first label the event.
        codes = np.nan_to_num(np.asarray(y)[:, 1], nan=-1).astype(int)
        labels = pd.Categorical.from_codes(codes, pd.Index([indicators[0][1], indicators[1][1]]))
        return pd.Series(labels, y.index) if isinstance(y, pd.DataFrame) else labels
    return y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y


def _names_of_labels(y: Any) -> Sequence[str]:
    """The columns' names, if patsy or formulaic made just these columns of a categorical variable."""
    if not (described := _description(y)):
        return ()
    if hasattr(described, "factor_infos"):
        kinds = [factor.type for factor in described.factor_infos.values()]
    else:
        kinds = [kind.value for kind, _ in described.encoder_state.values()]
    names = list(described.column_names)
    return names if kinds == ["categorical"] and list(getattr(y, "columns", names)) == names else ()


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
    whole = Column("X", MATRIX)
    terms: dict[str, Expression] = {}
    start = int(intercept is not None)
    for term, own in _grouped(names[start:], _recorded_terms(matrix)).items():
        # No formula can spell the empty name.
        label = name_label(term or " " * (1 + max(map(len, names))))
        terms[label] = Apply(term, _COLUMNS, (whole,), {"start": start, "names": own})
        start += len(own)
    return terms, intercept


def _recorded_terms(matrix: Any) -> dict[str, str]:
    """The term of each column that patsy or formulaic made, by name: a frame's columns may have moved since."""
    if not (described := _description(matrix)):
        return {}
    slices = getattr(described, "term_name_slices", None) or described.term_slices
    return {name: str(term) for term, part in slices.items() for name in described.column_names[part]}


def _grouped(names: Sequence[str], recorded: dict[str, str]) -> dict[str, list[str]]:
    """Each term's columns, in order. Those of a term that is scattered, or whose name is taken, each stand alone."""
    runs = [(term, list(run)) for term, run in groupby(names, recorded.get)]
    counts, taken = Counter(term for term, _ in runs), set(names)
    groups = {}
    for term, run in runs:
        if term is not None and counts[term] == 1 and (term not in taken or term in run):
            groups[term] = run
        else:
            groups |= {name: [name] for name in run}
    return groups


@kernel(_COLUMNS)
def _given_columns(label: str, matrix: Operand, start: int, names: list[str]) -> Value:
    assert isinstance(matrix.value, Matrix)
    return Matrix(matrix.value.columns[start : start + len(names)], tuple(names))


def given_names(expression: Expression) -> tuple[str, ...] | None:
    """The names of the columns, for a term of a given matrix or of a library's."""
    if isinstance(expression, Apply) and expression.function == _COLUMNS:
        return tuple(expression.options["names"])
    return getattr(expression, "names", None)
