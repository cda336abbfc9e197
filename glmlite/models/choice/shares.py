"""A choice model's summed probabilities and their slopes, for average effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import is_missing
from glmlite.engine.rows import merge_all
from glmlite.engine.runs import Runs
from glmlite.fitting.predictions.predictor import DesignSlopes, Predicted, Slopes, summed_slopes
from glmlite.fitting.predictions.probabilities import predicted_gradients, probabilities, slope_sums
from glmlite.formula.expression import Expression, computed
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Specification
from glmlite.models.choice.likelihood import ChoiceBlock, Conditional, choices
from glmlite.models.choice.sets import ChoicePreparation, Menu
from glmlite.solve.solution import Solution


@dataclass(frozen=True, eq=False)
class ChoicePredictor:
    """Predicts each alternative's share of the choosers."""

    menu: Menu
    parts: tuple[Specification, ...]
    solution: Solution

    @property
    def inputs(self) -> tuple[Expression, ...]:
        return tuple(expression for part in self.parts for expression in part.inputs)

    def in_order(self, table: Table, is_complete: Bools) -> Ints:
        """A chooser with a gap in any row is left out."""
        choosers = self.menu.choosers(table)[0]
        is_complete = is_complete & ~is_missing(computed(self.menu.alternative.expression, table))
        return self.menu.in_order(table, np.flatnonzero((choosers >= 0) & ~np.isin(choosers, choosers[~is_complete])))

    @property
    def _likelihood(self) -> Conditional:
        return self.menu.likelihood(self.solution.layout.width - len(self.menu.scaled_nests))

    def probabilities(self, block: ChoiceBlock) -> Floats:
        """That of each row."""
        return np.asarray(probabilities(self._likelihood, self.solution, block)[0])

    def block_sums(self, block: ChoiceBlock) -> Predicted:
        likelihood, outcomes, found = self._likelihood, len(self.menu.alternatives), self.probabilities(block)
        return Predicted(
            likelihood.units(block)[1].sum(),
            np.bincount(block.alternatives, block.freq_weights * found, outcomes).astype(float),
            predicted_gradients(likelihood, self.solution, outcomes, block, found[None]),
        )

    def block_slopes(self, block: ChoiceBlock, slopes: DesignSlopes) -> Predicted:
        found = self.probabilities(block)[None]
        return slope_sums(self._likelihood, self.solution, len(self.menu.alternatives), block, found, slopes)

    def sums(self, table: Table, rows: Ints, freq_weights: Expression | None) -> Predicted:
        preparation = self._preparation(rows, freq_weights)
        return merge_all(preparation.visit(table, rows, lambda block: self.block_sums(choices(block))))

    def slope_sums(self, table: Table, rows: Ints, freq_weights: Expression | None, slopes: Slopes) -> Predicted:
        preparation = self._preparation(rows, freq_weights)
        return summed_slopes(
            preparation, table, rows, slopes, lambda block, own: self.block_slopes(choices(block), own)
        )

    def _preparation(self, rows: Ints, freq_weights: Expression | None) -> ChoicePreparation:
        builder = DesignBuilder.plan(self.menu.specification(self.parts), len(rows))
        return ChoicePreparation(builder, None, Roles(freq_weights=freq_weights), menu=self.menu)

    def targets(self, table: Table, rows: Ints, column: str) -> dict[str, Bools]:
        """A column that differs between a chooser's alternatives is changed in one of them at a time."""
        sets = Runs.of(self.menu.choosers(table)[0][rows])
        values = pd.factorize(table.series(column))[0][rows]
        if (values == values[sets.starts][sets.owners]).all():
            return {}
        codes = self.menu.alternative.read(table, rows)
        return {label: codes == code for code, label in enumerate(self.menu.alternatives)}
