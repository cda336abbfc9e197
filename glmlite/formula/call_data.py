"""The data of a call: the frame that was given, the columns of a query that it uses, or the caller's own vectors."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from glmlite.data.columns import is_array, read_object
from glmlite.data.dask import source_of
from glmlite.data.foreign import foreign_column, is_query
from glmlite.data.table import Collected, Origin, Source, Table
from glmlite.errors import DataError, DataWarning, FormulaError, listing, warn
from glmlite.families import Family
from glmlite.families.lookup import kind_named
from glmlite.formula.lookups import column_of, entry_of, key_of
from glmlite.formula.parser import Lookup, Name, Node, names_in, nodes_in, parse_expression, parse_formula, plain_names


def source_for(
    formula: str,
    data: Any,
    names: Mapping[str, Any],
    arguments: Iterable[Any] = (),
    *,
    instead_of: Source | None = None,
) -> Source:
    """The rows that a formula is about. `names` are the caller's, and `arguments` the weights and the like.

    Data that comes `instead_of` an earlier fit's also takes its place in that fit's look-ups, such as ``d$x``.
    """
    arguments = list(arguments)
    texts = [given for given in arguments if isinstance(given, str)]
    if data is None:
        return _gathered(formula, texts, names, [given for given in arguments if isinstance(given, pd.Series)])
    _refuse_family(data)
    earlier = Origin() if instead_of is None else _replacing(instead_of.head.origin)
    if is_query(data):
        return _collected(data, _expressions(formula, texts), names, texts, earlier)
    if isinstance(data, Mapping):
        source: Source = Table.of(data, [name for each in _expressions(formula, texts) for name in plain_names(each)])
    else:
        source = source_of(data)
    if earlier.aliases or any("$" in text or "[" in text for text in (str(formula), *texts)):
        aliases = _aliases_into(data, source.head.names, _expressions(formula, texts), names, earlier)
        own = source.head.origin
        source.head.origin = replace(own, aliases={**own.aliases, **aliases}, replaced=earlier.replaced)
    return source


def _replacing(earlier: Origin) -> Origin:
    """That of data which takes the place of other data, and so of the frames whose look-ups were its own columns."""
    own = (parse_expression(text) for text, column in earlier.aliases.items() if column not in earlier.aliases)
    return Origin(earlier.aliases, replaced=earlier.replaced | {node.frame for node in own if isinstance(node, Lookup)})


def _refuse_family(data: Any) -> None:
    is_named = isinstance(data, str) and kind_named(data) is not None
    if is_named or isinstance(data, Family) or (isinstance(data, type) and issubclass(data, Family)):
        raise DataError(
            "The data comes straight after the formula, and here a family does. Name it, as in "
            f"gl.fit(formula, family={data if is_named else 'binomial'!r})."
        )


def _expressions(formula: str, texts: Iterable[str]) -> list[Node]:
    """The sides of a formula, and the arguments that are expressions. The others may be a column's plain name."""
    nodes = [side for side in parse_formula(formula) if side]
    for text in texts:
        with suppress(FormulaError):
            nodes.append(parse_expression(text))
    return nodes


def _lookups(expressions: Iterable[Node]) -> list[Lookup]:
    return [node for expression in expressions for node in nodes_in(expression) if isinstance(node, Lookup)]


def _aliases_into(
    data: Any, columns: Sequence[str], expressions: list[Node], names: Mapping[str, Any], earlier: Origin
) -> dict[str, str]:
    """The `earlier` aliases, and the column of each look-up into the data itself."""
    aliases = dict(earlier.aliases)
    for node in _lookups(expressions):
        if (names.get(node.frame) is data or node.frame in earlier.replaced) and node.text not in aliases:
            column = column_of(node, names, columns)
            aliases[node.text] = aliases[key_of(node, column)] = column
    return aliases


def _collected(
    query: Any, expressions: list[Node], names: Mapping[str, Any], texts: list[str], earlier: Origin
) -> Table:
    from glmlite.data.lazy import column_names

    aliases = _aliases_into(query, column_names(query), expressions, names, earlier)
    wanted = {*texts, *aliases.values(), *(name for expression in expressions for name in plain_names(expression))}
    table = Collected.of_query(query, None if "." in wanted else wanted)
    table.origin = replace(earlier, aliases=aliases)
    return table


class _Vector(NamedTuple):
    """An array that a call without data mentions as `text`, and the column that it becomes."""

    text: str
    column: str
    values: Any


def _gathered(formula: str, texts: list[str], names: Mapping[str, Any], beside: list["pd.Series[Any]"]) -> Table:
    """A table of the vectors that are as long as the response. Others, such as knots, stay constants."""
    expressions = _expressions(formula, texts)
    if any(isinstance(node, Name) and node.text == "." for each in expressions for node in nodes_in(each)):
        raise FormulaError("The . stands for the other columns of the data, and there is none. Pass data=.")
    vectors, origin = _vectors(expressions, names)
    if not vectors:
        wanted = dict.fromkeys(name for expression in expressions for name in names_in(expression)[::-1])
        raise DataError(
            f"No data was given, and your code has no vector named {listing(wanted) or 'in the formula'}. "
            "Pass data=, straight after the formula."
        )
    first = {*plain_names(expressions[0]), *(node.text for node in _lookups(expressions[:1]))}
    count = max(len(each.values) for each in [own for own in vectors if own.text in first] or vectors)
    vectors = [each for each in vectors if len(each.values) == count]
    labels = _common_index(vectors, [series for series in beside if len(series) == count])
    table = Table(pd.DataFrame(index=pd.RangeIndex(count) if labels is None else labels))
    for text, column, values in vectors:
        if getattr(values, "ndim", 1) > 1:
            table.extras[column] = read_object(values, text)
        else:
            table.frame[column] = _in_rows(values, table.frame.index)
    table.origin = replace(origin, has_labels=labels is not None)
    return table


def _vectors(expressions: list[Node], names: Mapping[str, Any]) -> tuple[list[_Vector], Origin]:
    """Look-ups take their columns' own names, if all are into one frame and no plain name would be the same."""
    plain = dict.fromkeys(name for expression in expressions for name in plain_names(expression)[::-1])
    vectors = [_Vector(name, name, names[name]) for name in plain if _is_vector(names.get(name))]
    entries = [(node, entry_of(node, names)) for node in _lookups(expressions)]
    entries = [(node, entry) for node, entry in entries if _is_vector(entry.values)]
    frames = {node.frame for node, entry in entries if entry.column is not None}
    is_only = len(frames) == 1 and not any(entry.column in plain for _, entry in entries)
    aliases = {}
    for node, entry in entries:
        column = entry.column if is_only and entry.column is not None else entry.key
        aliases[node.text] = aliases[entry.key] = column
        vectors.append(_Vector(node.text, column, entry.values))
    return vectors, Origin(aliases, frames.pop() if is_only else None, is_gathered=True)


def _is_vector(given: Any) -> bool:
    return is_array(given) and not isinstance(given, set | frozenset)


def _common_index(vectors: list[_Vector], beside: list["pd.Series[Any]"]) -> "pd.Index[Any] | None":
    """That of the first Series. Others may have its labels in another order, unless an array has rows too."""
    indexes = {text: values.index for text, _, values in vectors if isinstance(values, pd.Series)}
    if not indexes:
        return beside[0].index if beside else None
    name, first = next(iter(indexes.items()))
    if others := [text for text, index in indexes.items() if not index.equals(first)]:
        difference = f"The index of {listing(others, quote=False)} differs from that of {name}"
        is_reordered = first.is_unique and all(first.isin(indexes[text]).all() for text in others)
        if not is_reordered or not all(isinstance(each.values, pd.Series) for each in vectors):
            raise DataError(
                f"{difference}, so their rows cannot be matched. Put them in one frame, or match rows by position "
                "with .to_numpy()."
            )
        warn(f"{difference}, so rows are matched by label. For positions, use .to_numpy().", DataWarning)
    return first


def _in_rows(values: Any, index: "pd.Index[Any]") -> "pd.Series[Any]":
    """A copy of a vector, with the table's index."""
    if isinstance(values, pd.Series):
        return (values if values.index.equals(index) else values.reindex(index)).copy()
    return pd.Series(foreign_column(values), index, copy=True)
