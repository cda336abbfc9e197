"""The schema of a formula that a library reads. As in statsmodels, the library sees only the rows of the subset."""

import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from glmlite.arrays import Floats, Ints
from glmlite.data.columns import label_of
from glmlite.data.dask import is_dask_frame
from glmlite.data.foreign import is_query
from glmlite.data.lazy import column_names
from glmlite.data.levels import Levels
from glmlite.data.misread_text import refuse_misread
from glmlite.data.table import Table
from glmlite.data.values import Factor, Value, as_factor, has_labels, number_columns, numbers, taken
from glmlite.errors import DataError, FormulaError, GlmliteError, listing, plural, type_name
from glmlite.formula.binding import Binding
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Apply, Column, Expression
from glmlite.formula.parser import Name, Node, parse_expression
from glmlite.formula.python.design import PythonDesign, mentioned, names_read
from glmlite.formula.python.expressions import IsKept, LibraryColumns, PandasType
from glmlite.formula.python.libraries import Columns
from glmlite.formula.sample import Sample
from glmlite.formula.schema import FitCall, Schema, learn_terms
from glmlite.formula.terms import Terms

# A column as it is, or as a factor, has a value that depends on no other row.
_PLAIN = re.compile(r"\w+|`[^`]*`|C\(\w+\)")
# A dependence on other rows shows in so many, and more would only slow a large fit.
_TRIAL_ROWS = 2000
# The library computes in single precision where the data has it, and glmlite gives it doubles.
_SINGLE_PRECISION = 1e-6


def learn_with_library(call: FitCall) -> Schema:
    """As `learn`, for an engine other than R's."""
    design, kept = _design(call, call.formula)
    table, notices = call.source.head, call.binding.sample.notices
    if not np.isfinite(numbers(table.column(kept.name), "")).any():
        raise DataError(
            f"{design.engine} found a missing value in every row. A transform such as center spreads one gap to all "
            "rows, so drop the incomplete ones first, with data.dropna(subset=[...])."
        )
    parts = (design.response, *design.terms)
    bound = [_expression(call.binding, design, number, kept) for number in range(len(parts))]
    if bound[0].label in [each.label for each in bound[1:]]:
        raise FormulaError(f"The response {bound[0].label} is on the right side too. Leave it out there.")
    notices += _notices(design, table)
    nodes: list[Node] = [Name(each.label, 0, each.label) for each in bound]
    positions = [frozenset([position]) for position in range(1, len(nodes))]
    terms = Terms(nodes[0], nodes, positions, [], design.intercept is not None, [], [], [])
    options = replace(
        call.options,
        known={each.label: each for each in bound},
        intercept_name=design.intercept or "",
        design=design,
        kept=kept,
        learns=True,
    )
    roles = replace(call.roles, required=(*call.roles.required, kept))
    return learn_terms(replace(call, roles=roles, options=options), [terms])


def complete_rows(call: FitCall, factors: Sequence[str]) -> Column:
    """A column that is missing where the response or one of some factors is."""
    assert call.options.design is not None
    return _design(call, f"{call.options.design.expanded.response} ~ {' + '.join(factors)}")[1]


def table_for(engine: str, formula: str, data: Any, arguments: Sequence[str]) -> Table:
    """The data of a call. Of a query, only the columns that the formula or the `arguments` mention are collected."""
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be a string, such as 'y ~ x', not {type_name(formula)}.")
    if data is None or is_dask_frame(data):
        raise DataError(
            f"engine={engine!r} needs data= with all its rows in memory. For a Dask frame, or for vectors without "
            "data, write the formula in R's syntax."
        )
    columns = mentioned(column_names(data), " ".join([formula, *arguments])) if is_query(data) else None
    return Table.of(data, columns, keep=True)


def _design(call: FitCall, formula: str) -> tuple[PythonDesign, Column]:
    """What the library learns, and a column that is missing in the rows that it does not keep."""
    table, options = call.source.head, call.options
    if options.contrasts:
        raise FormulaError(f"With engine={options.engine!r}, contrasts go in the formula, as in C(group, Sum).")
    wanted = Selection((), call.roles.subset, call.roles.freq_weights).rows(table)
    positions = np.arange(len(table)) if wanted is None else wanted
    if not len(positions):
        raise DataError("No rows are left: the data is empty, or subset or freq_weights leaves every row out.")
    columns = {name: _as_plain(table, name, positions, formula) for name in mentioned(table.names, formula)}
    frame = pd.DataFrame(
        {name: own.reset_index(drop=True) for name, own in columns.items()}, pd.RangeIndex(len(positions))
    )
    frame.index = table.index[positions]
    # Labels show which rows the library kept, and line up a Series of the caller's.
    frame = frame if frame.index.is_unique else frame.reset_index(drop=True)
    # What an earlier fit read keeps its value.
    names = ChainMap(options.design.names if options.design else {}, cast(Any, call.binding.names))
    design = PythonDesign(options.engine, formula, frame, names)
    if table.origin.is_drawn:
        design.require_own_rows()
    gaps = np.full(len(table), np.nan)
    gaps[positions[frame.index.get_indexer(design.response.values.index)]] = 0.0
    with_gaps = [name for name, column in design.frame.drop(design.response.values.index).items() if column.hasnans]
    label = listing(with_gaps, quote=False) or "the formula"
    return design, cast(Column, call.binding.array(pd.Series(gaps, table.index), "kept rows", label))


def _as_plain(table: Table, name: str, rows: Ints, formula: str) -> "pd.Series[Any]":
    """Some rows of a column, in a type that both libraries take for what it is."""
    series = table.series(name).iloc[rows]
    if isinstance(series.dtype, pd.CategoricalDtype):
        # With an empty reference level, the others' coefficients would be differences from the last.
        return series if ".cat." in formula else series.cat.remove_unused_categories()
    content = infer_dtype(series, skipna=True)
    # In pandas, whole numbers as objects are a way to ask for a factor. From a query they are a sum.
    is_asked_for = content == "integer" and isinstance(table.frame, pd.DataFrame)
    if isinstance(series.dtype, np.dtype) and (is_asked_for or series.dtype != object):
        return series
    if content in ("integer", "floating", "decimal"):
        return pd.Series(taken(cast(Any, table.column(name)), rows))
    if content == "boolean" and not series.hasnans:
        return series.astype(bool)
    return series.astype(object).where(series.notna(), None) if content in ("string", "boolean") else series


def _notices(design: PythonDesign, table: Table) -> Iterator[str]:
    """What the library passes over in silence."""
    kept = design.response.values.index
    if undefined := len(design.frame.drop(kept).dropna()):
        yield (
            f"The formula is undefined in {plural(undefined, 'row')} where the data is not missing. "
            "Those rows are left out."
        )
    for factor, levels in {name: own for term in design.terms for name, own in term.levels.items()}.items():
        name, *others = [name for name in names_read((factor,)) if name in design.frame] or [""]
        if not name or others:
            continue
        if name == factor and has_labels(value := table.column(name)) and value.kind == "text":
            try:
                refuse_misread(name, value.levels)
            except DataError as error:
                yield f"{design.engine} takes {name} for a factor. {error}".replace("factor(", "C(")
        column = design.frame[name]
        if column.nunique() == len(levels) and len(lost := set(column.dropna()) - set(column.loc[kept])):
            yield (
                f"{factor} has {listing(sorted(lost, key=str))} only in rows with a missing value, so a coefficient is "
                "aliased, and the others may be against another level. Drop those rows first, with data.dropna."
            )


def _in_r_syntax(binding: Binding, label: str, value: Value, rows: Ints) -> Expression | None:
    """The response as an expression of glmlite's, if its code means the same there, as ``np.log(y)`` does."""
    table = binding.sample.source.head
    try:
        expression = Binding(Sample(table), {}).variable(parse_expression(label), label)
        own, expected = (numbers(each, label)[rows] for each in (expression.evaluate(table), value))
    except GlmliteError:
        return None
    return expression if np.allclose(own, expected, _SINGLE_PRECISION) else None


def _expression(binding: Binding, design: PythonDesign, number: int, kept: Column) -> LibraryColumns:
    """The response, which is number 0, or a term, with its value in the fit's table."""
    part, table = (design.response, *design.terms)[number], binding.sample.source.head
    is_kept = np.isfinite(numbers(table.column(kept.name), ""))
    rows = np.flatnonzero(is_kept)
    columns = [binding.column(name, name) for name in names_read(part.factors) if name in design.frame]
    types = tuple(PandasType.of(own, design.frame[own.name], taken(table.column(own.name), rows)) for own in columns)
    factors = list(_as_factors(design, part, columns))
    operands = (*columns, *factors, IsKept(kept.label, "", (), {"column": kept.name}))
    expression = LibraryColumns(
        (":" if number else " + ").join(part.factors),
        design.engine,
        partial(design.build, number),
        operands,
        (),
        types=types,
        known=tuple(
            Levels.of(own.label, as_factor(own.evaluate(table), own.label), rows).occurring() for own in factors
        ),
        width=part.values.shape[1],
        names=tuple(map(str, part.values.columns)) if number else None,
        levels=None if number else _response_levels(part),
    )
    value = expression.value_of(part.values, rows, is_kept)
    is_plain = all(map(_PLAIN.fullmatch, part.factors)) and design.names.keys().isdisjoint(names_read(part.factors))
    if not is_plain and not _is_row_wise(expression, table, rows, value):
        stored = binding.array(pd.Series(0.0, table.index), expression.label)
        table.extras[cast(Column, stored).name] = value
        expression = replace(expression, operands=(*columns, stored), row_wise=False)
    if not number:
        expression = replace(expression, in_r_syntax=_in_r_syntax(binding, expression.label, value, rows))
    table.computed[expression] = value
    return expression


def _as_factors(design: PythonDesign, part: Columns, columns: Sequence[Column]) -> Iterator[Expression]:
    """Each column that the library takes as a factor, marked as R's ``factor`` is, for effects to find."""
    rows = part.values.index
    for factor, levels in part.levels.items():
        own = [column for column in columns if column.name in names_read((factor,))]
        if len(own) == 1 and design.frame[own[0].name].loc[rows].nunique() <= len(levels):
            yield Apply(own[0].label, "factor", (own[0],), {"ordered": False})


def _response_levels(response: Columns) -> tuple[str, ...] | None:
    if not response.levels:
        return None
    if len(response.factors) > 1:
        raise DataError(f"The response joins {listing(response.factors)}, of which one is labels. Give that one alone.")
    return tuple(map(label_of, response.levels[response.factors[0]]))


def _is_row_wise(expression: LibraryColumns, table: Table, rows: Ints, value: Value) -> bool:
    """Whether some rows alone get the values that they have among all, as they do not in ``I(x - x.mean())``."""
    arguments = expression.arguments(table)
    for some in (rows[len(rows) // 2 :][:_TRIAL_ROWS], rows[::-3][:_TRIAL_ROWS], rows[:1], rows[-1:]):
        try:
            found = _entries(expression.call([argument[some] for argument in arguments], len(some)))
        except GlmliteError:
            return False
        expected = _entries(taken(value, some))
        rounding = _SINGLE_PRECISION * np.abs(expected).max(initial=0.0)
        if found.shape != expected.shape or not (np.abs(found - expected) <= rounding).all():
            return False
    return True


def _entries(value: Value) -> Floats:
    return value.codes.astype(float) if isinstance(value, Factor) else number_columns(value, "")
