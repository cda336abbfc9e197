"""A frame's rows, drawn again. What the formula learned stays, so that each coefficient keeps its meaning."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Argument, Table
from glmlite.data.values import Matrix, numbers, taken
from glmlite.engine.rows import Block, blocks_in
from glmlite.fitting.frames.clusters import cluster_ids
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.formula.expression import Column, Expression, columns_of, computed
from glmlite.formula.roles import Roles


def freq_weights_of(frame: MemoryFrame) -> Floats | None:
    """Those of the frame's rows, if it has any."""
    if (expression := frame.schema.roles.freq_weights) is None:
        return None
    return numbers(computed(expression, frame.source), "freq_weights")[frame.positions].astype(float)


def blocks_of_rows(frame: MemoryFrame) -> list[Block]:
    """Blocks that have each of the frame's rows, in order: the fit's own, unless it merged identical ones."""
    own = blocks_in(frame.rows)
    if sum(map(len, own)) == frame.rows_held:
        return own
    return list(frame.preparation.visit(frame.source, frame.positions, lambda block: block))


def reweighted(frame: MemoryFrame, freq_weights: Floats) -> MemoryFrame:
    """The frame with other frequency weights for its rows. No column is read or computed again."""
    table, spread = frame.source.extended(), np.zeros(len(frame.source))
    spread[frame.positions] = freq_weights
    roles = replace(frame.schema.roles, freq_weights=_added(table, "freq_weights", spread))
    return _on(frame, table, np.flatnonzero(spread), roles)


def repeated(frame: MemoryFrame, positions: Ints, copies: Ints, *, are_clusters_copied: bool) -> MemoryFrame:
    """A frame of the data's rows at some positions, each of which is a row of its own however often it comes.

    `copies` numbers each position's repeats from 0. Each copy of a chooser or a set is another, as a cluster's may be.
    """
    source, roles = frame.source, frame.schema.roles
    table = source.take(positions)
    # A caller's function need not give the same values on other rows.
    values = {own: taken(computed(own, source), positions) for own in frame.schema.selection.expressions}

    def told_apart(expression: Expression) -> Floats:
        ids = cluster_ids(values[expression], expression.label)
        return np.asarray(pd.factorize(ids)[0] * (copies.max() + 1) + copies, dtype=float)

    copied = {
        own: _added(table, own.label, told_apart(own))
        for own in (*(roles.clusters if are_clusters_copied else ()), *filter(None, [roles.sets]))
    }
    clusters = tuple(copied.get(way, way) for way in roles.clusters)
    roles = replace(roles, clusters=clusters, sets=roles.sets and copied[roles.sets])
    if roles.keys and isinstance(chooser := roles.keys[0], Column):
        relabelled = table.frame.copy(deep=False)
        relabelled[table.keys[chooser.name][0]] = values[chooser] = told_apart(chooser)
        table = Table(relabelled, table.extras)
    table.origin = replace(source.origin, is_drawn=True)
    table.computed.update(values.items())
    return _on(frame, table, None, roles)


def unfolded(frame: MemoryFrame, repeats: Ints) -> MemoryFrame:
    """The frame with a row for each of the observations that its frequency weights count."""
    positions = np.repeat(frame.positions, repeats)
    each = repeated(frame, positions, np.zeros_like(positions), are_clusters_copied=False)
    return _on(each, each.source, None, replace(each.schema.roles, freq_weights=None))


def without_observed(frame: MemoryFrame) -> MemoryFrame:
    """The frame with NaN in the columns that only its response reads, which could be taken for a draw's own."""
    source, response = frame.source, frame.response.variable.expression
    others = columns_of(*(own for own in frame.schema.selection.expressions if own is not response))
    blanked = source.to_pandas().copy(deep=False)
    for name in set(columns_of(response)).intersection(source.keys).difference(others):
        blanked[source.keys[name][0]] = np.nan
    table = Table(blanked, source.extras, source.origin)
    table.computed.update({own: computed(own, source) for own in frame.schema.selection.expressions})
    return MemoryFrame(table, frame.schema, frame.preparation, frame.threads)


def with_responses(frame: MemoryFrame, columns: Floats) -> MemoryFrame:
    """The frame with other numbers, as columns × its rows, for the value of its response."""
    table, observed = frame.source.extended(), frame.response.variable
    spread = np.full((len(columns), len(table)), np.nan)
    spread[:, frame.positions] = columns
    table.computed[observed.expression] = Matrix(spread, observed.suffixes) if len(columns) > 1 else spread[0]
    variable = replace(observed, levels=None, contrasts=None)
    schema = replace(frame.schema, response=variable, response_levels=None)
    response = replace(frame.response, variable=variable)
    return MemoryFrame(table, schema, replace(frame.preparation, response=response), frame.threads)


def _added(table: Table, label: str, values: Floats) -> Column:
    name = Argument("resampled")
    while name in table:
        name = Argument(f"{name}'")
    table.extras[name] = values
    return Column(label, name)


def _on(frame: MemoryFrame, table: Table, rows: Ints | None, roles: Roles) -> MemoryFrame:
    count = len(table) if rows is None else len(rows)
    selection = replace(frame.schema.selection, freq_weights=roles.freq_weights)
    schema = replace(frame.schema, roles=roles, selection=selection, rows=rows, count=count, dropped=0, notices=())
    return MemoryFrame(table, schema, replace(frame.preparation, roles=roles), frame.threads)
