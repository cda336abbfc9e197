"""What average effects ask of a model: its summed predictions, or their slopes in a column, with gradients."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, constant, finite_or_zero
from glmlite.data.table import Table
from glmlite.engine.design import Design
from glmlite.engine.rows import Block, merge_all
from glmlite.engine.threads import map_in_order
from glmlite.fitting.frames.blocks import Preparation
from glmlite.formula.expression import Expression
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Specification
from glmlite.solve.solution import Solution

Slopes: TypeAlias = Mapping[Expression, Floats]
"""The slope in one column of each input that has one, as columns × the rows of a table."""


class Predicted(NamedTuple):
    """Sums over rows, for each outcome: the prediction, and its gradient in the centred coefficients."""

    rows: float
    values: Floats
    gradients: Floats


@dataclass(frozen=True, eq=False)
class DesignSlopes:
    """The slopes in one column of a block's design and offset."""

    design: Design
    offset: Floats
    scale: float
    """The greatest slope of any variable, as a share of that variable's range."""

    def at_estimate(self, solution: Solution, times: Callable[[Floats], Floats]) -> Floats:
        """As `Solution.evaluate`, whose tolerances are for changes as large as the design's own entries."""
        return self.scale * solution.evaluate(lambda vectors: times(vectors) / self.scale)


def summed_slopes(
    preparation: Preparation, table: Table, rows: Ints, slopes: Slopes, work: Callable[[Block, DesignSlopes], Predicted]
) -> Predicted:
    """Sum `work` over the blocks of some rows."""
    builder = preparation.builder
    variables, offsets = builder.specification.all_variables, builder.specification.offsets
    readings = builder.specification.read(table, rows)
    moving = {variable: slopes[variable.expression] for variable in variables if variable.expression in slopes}
    shifts = [slopes[own.expression][0] if own.expression in slopes else constant(0.0, len(table)) for own in offsets]
    scale = (
        max((_relative_slope(readings[variable], own[:, rows]) for variable, own in moving.items()), default=0.0) or 1.0
    )
    make, parts, _ = preparation.plan(table, rows, to_keep=False)

    def of_part(part: slice) -> Predicted:
        at = rows[part]
        offset = builder.specification.summed_offsets([shift[at] for shift in shifts], len(at))
        return work(make(part), DesignSlopes(builder.build_slopes(readings, moving, at), offset, scale))

    return merge_all(map_in_order(of_part, parts))


def _relative_slope(values: Floats | Ints, slopes: Floats) -> float:
    # A few rows give the order of magnitude, and there may be thousands of groups.
    sample = finite_or_zero(values[:, :: values.shape[1] // 1000 + 1].astype(float))
    spans = np.ptp(sample, axis=1)
    return float((np.abs(slopes).max(axis=1) / np.where(spans > 0, spans, np.abs(sample[:, 0]) + 1)).max())


class Predictor(Protocol):
    """A model's prediction. It holds no rows, so it can be sent to where they are."""

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """What it evaluates."""

    def in_order(self, table: Table, is_complete: Bools) -> Ints:
        """The rows of new data that can be predicted, in the order in which `sums` takes them."""

    def sums(self, table: Table, rows: Ints, freq_weights: Expression | None) -> Predicted:
        """Sum over some rows of a table, each repeated by its frequency weight."""

    def slope_sums(self, table: Table, rows: Ints, freq_weights: Expression | None, slopes: Slopes) -> Predicted:
        """As `sums`, for the prediction's slope."""

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        """The sets of rows in which a change of a column is of interest separately; none if just one."""


@dataclass(frozen=True, eq=False)
class RowPredictor:
    """The predictor of a model in which each row is one observation."""

    specification: Specification
    of_block: Callable[[Block], Predicted]
    slopes_of_block: Callable[[Block, DesignSlopes], Predicted]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return self.specification.inputs

    def in_order(self, table: Table, is_complete: Bools) -> Ints:
        return np.flatnonzero(is_complete)

    def sums(self, table: Table, rows: Ints, freq_weights: Expression | None) -> Predicted:
        preparation = self._preparation(rows, freq_weights)
        return merge_all(preparation.visit(table, None if len(rows) == len(table) else rows, self.of_block))

    def slope_sums(self, table: Table, rows: Ints, freq_weights: Expression | None, slopes: Slopes) -> Predicted:
        return summed_slopes(self._preparation(rows, freq_weights), table, rows, slopes, self.slopes_of_block)

    def _preparation(self, rows: Ints, freq_weights: Expression | None) -> Preparation:
        return Preparation(DesignBuilder.plan(self.specification, len(rows)), None, Roles(freq_weights=freq_weights))

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        return {}
