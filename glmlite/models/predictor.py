"""What inference asks of a model besides its `Estimates` and its `Refits`: a prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from glmlite.arrays import Bools, Floats, Ints
from glmlite.design.merge import merge_all
from glmlite.design.rows import Block
from glmlite.formula.building import Builder
from glmlite.formula.expression import Expression
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Specification
from glmlite.formula.table import Table
from glmlite.models.new_data import inputs_of
from glmlite.models.preparation import Preparation


class Predicted(NamedTuple):
    """Sums over rows, for each outcome: the prediction, and its gradient in the centred coefficients."""

    rows: float
    values: Floats
    gradients: Floats


class Predictor(Protocol):
    """A model's prediction. It holds no rows, so it can be sent to where they are."""

    @property
    def inputs(self) -> tuple[Expression, ...]:
        """What it evaluates."""

    def sums(self, table: Table, rows: Ints, counts: Expression | None) -> Predicted:
        """Sum over some rows of a table, each repeated by its count."""

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        """The sets of rows in which a change of a column is of interest separately; none if just one."""


@dataclass(frozen=True, eq=False)
class RowPredictor:
    """The predictor of a model in which each row is one observation."""

    specification: Specification
    of_block: Callable[[Block], Predicted]

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return inputs_of(self.specification)

    def sums(self, table: Table, rows: Ints, counts: Expression | None) -> Predicted:
        preparation = Preparation(Builder.plan(self.specification, len(rows)), None, Roles(counts=counts))
        return merge_all(preparation.visit(table, None if len(rows) == len(table) else rows, self.of_block))

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        return {}
