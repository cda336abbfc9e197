"""A fit's call made again: on the same rows with what it learned, or anew on other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glmlite.arrays import Ints
from glmlite.data.table import Argument, Source, Table
from glmlite.errors import GlmliteError
from glmlite.fitting.frames.clusters import clusters_in
from glmlite.formula.binding import caller_names
from glmlite.formula.call_data import source_for
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.expression import Column, Expression
from glmlite.formula.parser import parse_expression
from glmlite.formula.roles import bind_roles
from glmlite.formula.schema import FitCall, Schema

_ROLES = ("weights", "freq_weights", "offset", "exposure", "subset")


def same_rows_call(
    schema: Schema, source: Source, formula: str, changes: Mapping[str, Any], required: Sequence[str]
) -> FitCall:
    """Another formula, on those of a fit's rows in which the `required` variables are not missing.

    What the fit learned, such as knots, stays.
    """
    roles, options = schema.roles, schema.options
    binding = RepeatableBinding(source.extended(), caller_names(), options.closures)
    binding.sample.freq_weights = roles.freq_weights
    also = {own: options.known.get(own) or binding.variable(parse_expression(own), own) for own in required}
    if "cluster" in changes:
        ways = clusters_in(changes["cluster"])
        roles = replace(roles, clusters=tuple(binding.argument(given, "cluster", label) for label, given in ways))
    roles = replace(roles, required=(*schema.selection.required, *also.values()))
    return FitCall(formula, binding, roles, replace(options, known={**options.known, **also}))


def new_call(schema: Schema, source: Source, formula: str, changes: Mapping[str, Any]) -> FitCall:
    """The call with some arguments replaced, as if it were made for the first time."""
    roles, options, names = schema.roles, schema.options, caller_names()
    given = {role: changes.get(role, getattr(roles, role)) for role in _ROLES}
    clusters = clusters_in(changes["cluster"]) if "cluster" in changes else [(way.label, way) for way in roles.clusters]
    if changes.get("data") is None:
        source = source.extended()
    elif options.matrix_names is not None:
        raise GlmliteError("update cannot give a fit to a matrix other data. Call gl.fit_matrix, or pass subset=.")
    else:
        beside = (*given.values(), *(way for _, way in clusters))
        source = source_for(formula, changes["data"], names, map(_as_written, beside))
    binding = RepeatableBinding(source, names, options.closures)
    for role in _ROLES:
        if isinstance(text := changes.get(role), str) and text not in source.head.keys:
            binding.forget(parse_expression(text))
    options = replace(
        options,
        contrasts={} if changes.get("contrasts") is None else changes["contrasts"],
        earlier_contrasts={} if "contrasts" in changes else options.earlier_contrasts,
        missing=changes.get("missing", options.missing),
        known=options.known if options.matrix_names is not None else {},
        learns=False,
    )
    return FitCall(formula, binding, bind_roles(binding, **given, clusters=clusters), options)


def resampled_call(schema: Schema, table: Table, formula: str, rows: Ints) -> FitCall:
    """The call on just the rows at some positions, whatever its subset would now choose."""
    return new_call(schema, table.take(rows), formula, {"subset": None})


def _as_written(argument: Any) -> Any:
    if not isinstance(argument, Expression):
        return argument
    return None if isinstance(argument, Column) and isinstance(argument.name, Argument) else argument.label
