"""A fit's call: as it is first made, on the same rows with what it learned, and anew on other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glmlite.arrays import Ints
from glmlite.data.table import Argument, Source, Table
from glmlite.errors import GlmliteError
from glmlite.fitting.frames.clusters import Clusters, clusters_in
from glmlite.formula.binding import caller_names
from glmlite.formula.call_data import source_for
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.expression import Column, Expression
from glmlite.formula.parser import parse_expression
from glmlite.formula.roles import Roles, bind_roles
from glmlite.formula.schema import FitCall, Options, Schema
from glmlite.refusals import require_choice

_ROLES = ("weights", "freq_weights", "offset", "exposure", "subset", "folds", "time", "survey")
_ADDED_SINCE = " A model keeps its data as it was in the fit. For a column added since, use gl.update with data=."


def first_call(formula: str, data: Any, given: Mapping[str, Any], clusters: Clusters, options: Options) -> FitCall:
    """From a user's arguments. `given` are the weights, the offset and the like."""
    require_choice("engine", options.engine, ["R", "patsy", "formulaic"])
    names = caller_names()
    binding = RepeatableBinding(_source(options.engine, formula, data, names, given, clusters), names)
    return FitCall(formula, binding, _roles(binding, given, clusters), options)


def same_rows_call(
    schema: Schema, source: Source, formula: str, changes: Mapping[str, Any], required: Sequence[str]
) -> FitCall:
    """Another formula, on those of a fit's rows in which the `required` variables are not missing.

    What the fit learned, such as knots, stays.
    """
    roles, options = schema.roles, schema.options
    binding = RepeatableBinding(source.extended(), caller_names(), options.closures)
    binding.sample.freq_weights, binding.missing_advice = roles.freq_weights, _ADDED_SINCE
    also: dict[str, Expression] = {}
    if not options.design:
        also = {own: options.known.get(own) or binding.variable(parse_expression(own), own) for own in required}
    elif required:
        from glmlite.formula.python_schema import complete_rows

        also = {"": complete_rows(FitCall(formula, binding, roles, options), required)}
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
        source = _source(options.engine, formula, changes["data"], names, given, clusters, source)
    binding = RepeatableBinding(source, names, options.closures)
    binding.missing_advice = _ADDED_SINCE if changes.get("data") is None else ""
    head = source.head
    for role in _ROLES:
        if isinstance(text := changes.get(role), str) and (head.origin.is_gathered or text not in head.names):
            binding.forget(parse_expression(text))
    options = replace(
        options,
        contrasts={} if changes.get("contrasts") is None else changes["contrasts"],
        earlier_contrasts={} if "contrasts" in changes else options.earlier_contrasts,
        missing=changes.get("missing", options.missing),
        known=options.known if options.matrix_names is not None else {},
        learns=False,
    )
    return FitCall(formula, binding, _roles(binding, given, clusters), options)


def resampled_call(schema: Schema, table: Table, formula: str, rows: Ints) -> FitCall:
    """The call on just the rows at some positions, whatever its subset would now choose."""
    if schema.options.design:
        schema.options.design.require_own_rows()
    return new_call(schema, table.take(rows), formula, {"subset": None})


def _roles(binding: RepeatableBinding, given: Mapping[str, Any], clusters: Clusters) -> Roles:
    plain = {role: own for role, own in given.items() if role != "survey"}
    roles = bind_roles(binding, **plain, clusters=clusters)
    if given.get("survey") is None:
        return roles
    from glmlite.fitting.survey import bound_survey

    return replace(roles, survey=bound_survey(binding, given["survey"], roles.subset))


def _source(
    engine: str,
    formula: str,
    data: Any,
    names: Mapping[str, Any],
    given: Mapping[str, Any],
    clusters: Clusters,
    instead_of: Source | None = None,
) -> Source:
    arguments = [*(own for role, own in given.items() if role != "survey"), *(way for _, way in clusters)]
    if given.get("survey") is not None:
        from glmlite.fitting.survey import parts_of

        arguments += [each for part in parts_of(given["survey"]).values() for _, each in part]
    beside = [_as_written(each) for each in arguments if each is not None]
    if engine == "R":
        return source_for(formula, data, names, beside, instead_of=instead_of)
    from glmlite.formula.python_schema import table_for

    return table_for(engine, formula, data, [each for each in beside if isinstance(each, str)])


def _as_written(argument: Any) -> Any:
    if not isinstance(argument, Expression):
        return argument
    return None if isinstance(argument, Column) and isinstance(argument.name, Argument) else argument.label
