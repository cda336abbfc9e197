"""A fitted discrete choice model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import ConvergenceWarning, GlmliteWarning, listing
from glmlite.fitting.capabilities import HasChoosers
from glmlite.fitting.categorical import CategoricalFit, CategoricalResult
from glmlite.fitting.description import Caution
from glmlite.fitting.estimates import Coefficient
from glmlite.fitting.frames.blocks import PerRow
from glmlite.fitting.frames.new_data import require_inputs
from glmlite.fitting.predictions.probabilities import where_estimable
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import columns_of
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.specification import Specification, Variable
from glmlite.models.choice.likelihood import Conditional, choices
from glmlite.models.choice.sets import ChoicePreparation, Menu
from glmlite.models.choice.shares import ChoicePredictor
from glmlite.report import NamedFrame
from glmlite.saving.formulas import Plain, Reader, Writer
from glmlite.solve.likelihood.ascent import COLLAPSED
from glmlite.solve.solution import Solution

# A λ below this, and below this share of its standard error, is on a likelihood that is flat all the way to 0.
_NEARLY_ZERO = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceResult(CategoricalResult):
    """A fitted conditional or nested logit model, as `fit_choice` returns it. Its observations are the choosers."""


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceFit(CategoricalFit, HasChoosers):
    """Its coefficients are those of the long design, and then each nest's λ."""

    menu: Menu
    event: str | None

    kind = "choice"
    title = "Discrete choice model"
    result: ClassVar[type[ChoiceResult]] = ChoiceResult

    def to_plain(self, writer: Writer) -> Plain:
        menu = self.menu
        alternative = writer.variable(menu.alternative)
        return {
            "nests": list(menu.nests.items()),
            "chooser": menu.chooser,
            "alternative": alternative,
            "event": self.event,
        }

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        nests = {name: tuple(members) for name, members in saved["nests"]}
        menu = Menu(saved["chooser"], reader.variables[saved["alternative"]], nests)
        return {"labels": menu.alternatives, "menu": menu, "event": saved["event"]}

    @property
    def alternative(self) -> Variable:
        return self.menu.alternative

    def choosers(self, table: Table) -> Ints:
        return self.menu.choosers(table)[0]

    @cached_property
    def specification(self) -> Specification:
        return self.menu.specification(self.description.parts)

    @cached_property
    def likelihood(self) -> Conditional:
        return self.menu.likelihood(self.specification.width)

    @property
    def label(self) -> str:
        nests = f", with the nests {listing(self.menu.nests, quote=False)}" if self.menu.scaled_nests else ""
        return self.description.short_formula + nests

    def coefficient_names(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        return self.menu.coefficient_names(self.description.parts)

    def coefficients(self) -> list[Coefficient]:
        return self.menu.coefficients(self.description.parts)

    def probability_predictor(self) -> ChoicePredictor:
        return ChoicePredictor(self.menu, self.description.parts, self.solution)

    def predict_probabilities(self, data: Any) -> Any:
        predictor = self.probability_predictor()
        return self._by_chooser(lambda block: predictor.probabilities(choices(block)), data, absent=0.0)

    @property
    def linear_solution(self) -> Solution:
        """The coefficients that give the utilities."""
        return self.solution

    def predict_link(self, data: Any) -> Any:
        solution, likelihood = self.linear_solution, self.likelihood

        def work(block: Block) -> Floats:
            def times(vectors: Floats) -> Floats:
                return block.design.times(vectors[..., : likelihood.width])

            # An aliased column may only shift all of a chooser's utilities, which leaves them comparable.
            values = replace(solution, null_space=None).evaluate(times) + block.offset
            return where_estimable(likelihood, solution, block, values)

        return self._by_chooser(work, data, absent=np.nan)

    def _rows(self, data: Any) -> tuple[Table, Ints, Ints]:
        """A table, its rows that are to be shown, and those of them that can be predicted, in order."""
        if data is None:
            frame = self.frame.in_memory("predict")
            return frame.source, frame.positions, frame.positions
        predictor = self.probability_predictor()
        table = Table.of(data, [self.menu.chooser, *columns_of(*predictor.inputs, self.menu.alternative.expression)])
        require_inputs(table, *predictor.inputs, self.menu.alternative.expression)
        complete = Selection(predictor.inputs).rows(table)
        is_complete = np.ones(len(table), dtype=bool) if complete is None else np.isin(np.arange(len(table)), complete)
        return table, np.flatnonzero(self.choosers(table) >= 0), predictor.in_order(table, is_complete)

    def _by_chooser(self, work: PerRow, data: Any, absent: float) -> pd.DataFrame:
        """A value of each row, as choosers × alternatives. `absent` is for an alternative that is not on offer."""
        with self.computing("Computing"):
            table, shown, rows = self._rows(data)
            choosers, labels = self.menu.choosers(table)
            require_memory(
                2 * len(labels) * len(self.labels), "A column for each alternative", "Predict fewer choosers."
            )
            values = np.full((len(labels), len(self.labels)), np.nan)
            values[choosers[rows]] = absent
            if len(rows):
                preparation = ChoicePreparation(DesignBuilder.plan(self.specification, len(rows)), menu=self.menu)
                values[choosers[rows], self.menu.codes(table, rows)] = preparation.values(table, rows, work)
        return NamedFrame(values, labels, list(self.labels)).iloc[np.unique(choosers[shown])]

    def data_for_predictions(self, data: Any, function: str) -> pd.DataFrame:
        """A row for each chooser, with the columns that describe choosers."""
        groups = super().data_for_predictions(data, function).groupby(self.menu.chooser, observed=True)
        first = groups.first()
        return first.loc[:, groups.nunique(dropna=False).max() <= 1]

    @property
    def _collapsed(self) -> list[str]:
        """The nests' parameters that go to 0. The likelihood can be flat well before, which shows as a vast error."""
        estimates = self.estimates
        least = np.clip(_NEARLY_ZERO * estimates.errors, COLLAPSED, _NEARLY_ZERO)
        return [estimates.names[at] for at in self.likelihood.auxiliary if abs(estimates.values[at]) < least[at]]

    @property
    def converged(self) -> bool:
        return super().converged and not self._collapsed

    def warnings(self) -> list[Caution]:
        auxiliary, estimates = self.likelihood.auxiliary, self.estimates
        found = super().warnings()
        if outside := [at for at in auxiliary if estimates.values[at] <= 0 or estimates.values[at] > 1]:
            pairs = (f"{estimates.names[at]} = {estimates.values[at]:.3g}" for at in outside)
            message = (
                f"{listing(pairs, quote=False)}: a nest's parameter outside (0, 1] does not agree with choosing the "
                "greatest utility everywhere. Try other nests, or test whether it differs from 1."
            )
            found.append((message, GlmliteWarning))
        if collapsed := self._collapsed:
            message = (
                f"{listing(collapsed, quote=False)} goes to 0: the utilities explain every choice within the nest, so "
                "the likelihood has no peak, and standard errors and intervals are unreliable. Try other nests."
            )
            found = [(text, category) for text, category in found if category is not ConvergenceWarning]
            found.append((message, ConvergenceWarning))
        return found

    @property
    def named_in(self) -> dict[str, set[str]]:
        return {"random": set()}

    @property
    def ratio_name(self) -> str:
        """Within a nest, utilities are divided by its parameter."""
        return "exp(coefficient)" if self.menu.scaled_nests else super().ratio_name

    def header(self) -> list[tuple[str, str]]:
        menu = self.menu
        nests = "; ".join(f"{name}: {listing(members, 12, quote=False)}" for name, members in menu.nests.items())
        reference = self.labels[menu.alternative.coding(False).reference or 0]
        lines = {
            "Model": "nested logit" if menu.scaled_nests else "conditional logit",
            "Choosers": f"{self.nobs:,}, by {menu.chooser}",
            "Alternatives": f"{listing(self.labels, 12, quote=False)}; reference {reference}",
            "Nests": nests,
            "Chosen": self.event,
        }
        return [(label, text) for label, text in lines.items() if text]
