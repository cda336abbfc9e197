"""A fitted cumulative link model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.families import DistributionLink, Link, Logit
from glmlite.fitting.capabilities import HasCutPoints
from glmlite.fitting.categorical import CategoricalFit, CategoricalResult
from glmlite.fitting.estimates import Coefficient
from glmlite.fitting.predictions.probabilities import where_estimable
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.models.ordinal.likelihood import Ordinal
from glmlite.models.ordinal.parallel_lines import SeparateSlopes
from glmlite.report import CoefficientTable
from glmlite.saving.formulas import Plain, Reader, Writer


@dataclass(frozen=True, eq=False, repr=False)
class OrdinalResult(CategoricalResult):
    """A fitted cumulative link model, as `fit_ordinal` returns it."""

    _state: "OrdinalFit"

    @property
    def link(self) -> Link:
        """The quantile function of the latent error."""
        return self._state.link


@dataclass(frozen=True, eq=False, repr=False)
class OrdinalFit(CategoricalFit, HasCutPoints):
    """Its coefficients are the design's without the intercept, and then the cut-points."""

    link: DistributionLink

    kind = "ordinal"
    title = "Cumulative link model"
    result = OrdinalResult

    def to_plain(self, writer: Writer) -> Plain:
        return {"outcomes": self.labels, "link": writer.link(self.link)}

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        if not isinstance(link := reader.link(saved["link"]), DistributionLink):
            raise LookupError(f"no ordinal model with the {link.name} link")
        return {"labels": tuple(saved["outcomes"]), "link": link}

    @cached_property
    def likelihood(self) -> Ordinal:
        return Ordinal(DesignBuilder.plan(self.specification, 0).layout, len(self.labels), self.link)

    def coefficient_names(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        names, terms = super().coefficient_names()
        cuts = (f"{low}|{high}" for low, high in pairwise(self.labels))
        return (*names[1:], *cuts), {label: columns - 1 for label, columns in terms.items()}

    def coefficients(self) -> list[Coefficient]:
        return [*super().coefficients()[1:], *(Coefficient(0, outcome=cut) for cut in pairwise(self.labels))]

    def predict_link(self, data: Any) -> Any:
        solution, likelihood = self.solution, self.likelihood

        def work(block: Block) -> Floats:
            def times(vectors: Floats) -> Floats:
                return likelihood.index(block, vectors) + (vectors @ solution.layout.centre)[..., None]

            # An aliased column may only shift the cut-points, which leaves the probabilities estimable.
            values = replace(solution, null_space=None).evaluate(times) + block.offset
            return where_estimable(likelihood, solution, block, values)

        return self.per_row(work, "fit", data)

    def separate_slopes_tests(self, freed: Sequence[Ints]) -> list[tuple[float, int]]:
        solution, likelihood = self.solution, self.likelihood
        require_memory(6 * (likelihood.design.width * len(self.labels)) ** 2, "This test", "Merge levels or outcomes.")
        # The design's columns are one on from the coefficients, after its intercept.
        estimated = np.r_[0, np.flatnonzero(~solution.aliased[: likelihood.slopes]) + 1]
        limiting = replace(likelihood, recession=solution.recession)
        slopes = SeparateSlopes.at(self.frame.rows, limiting, solution.coefficients, estimated)
        return [slopes.test(columns + 1) for columns in freed]

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.kind, self.link

    @property
    def assumptions_in_words(self) -> str:
        return f"ordinal, {self.link.name} link"

    @property
    def ratio_name(self) -> str:
        return "Odds ratio" if isinstance(self.link, Logit) else "exp(coefficient)"

    def header(self) -> list[tuple[str, str]]:
        order = " < ".join(self.labels if len(self.labels) <= 12 else [*self.labels[:10], "...", self.labels[-1]])
        return [("Link", self.link.name), ("Outcomes", order)]

    def tables(self) -> tuple[CoefficientTable, ...]:
        slopes, table = self.likelihood.slopes, self.estimates.table
        cuts = table("Cut-points", slice(slopes, None))
        return (table("Coefficients", slice(slopes)), cuts) if slopes else (cuts,)
