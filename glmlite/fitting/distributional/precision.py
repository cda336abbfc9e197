"""Proportions around a mean μ = g⁻¹(η₀), with a precision φ = exp(η₁), as beta and beta-binomial models have.

The beta distribution has the shapes a = μφ and b = (1 − μ)φ, and the variance μ(1 − μ) / (1 + φ).
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.table import Source
from glmlite.errors import GlmliteError
from glmlite.families import Binomial, Link
from glmlite.families.distribution_links import DistributionLink, as_link
from glmlite.families.links import WHOLE_LINE
from glmlite.families.taylor import Taylor, bounded_exp, log_chances, within_reach
from glmlite.fitting.capabilities import HasMean
from glmlite.fitting.distributional.fit import DistributionalFit, DistributionalResult
from glmlite.fitting.distributional.model import DistributionalModel
from glmlite.fitting.distributional.predictions import Predicting
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.formula.schema import Schema
from glmlite.formula.update import PartStyle
from glmlite.saving.formulas import Plain, Reader, Writer

MEAN, PRECISION = range(2)
"""The linear predictors."""


def shared_by_rows(values: Floats) -> Floats:
    """The one value, if all rows have it, as a precision often does. What follows from it is then computed once."""
    return values[:1] if (values == values[:1]).all() else values


@dataclass(frozen=True)
class PrecisionDensity(Predicting):
    """A kind says what is drawn around the mean."""

    link: Link

    other_links: ClassVar[tuple[type[Link], ...]] = ()
    """Those that it takes although they let a mean leave its range."""

    def log_prediction(self, scale: str, eta: Floats) -> Taylor:
        return Taylor.of_log(eta, PRECISION) if scale == "precision" else log_chances(self.link, eta, MEAN)[0]

    def parameters(self, eta: Floats) -> tuple[Floats, Floats]:
        """μ and φ."""
        return self.link.inverse(eta[MEAN]), bounded_exp(within_reach(eta[PRECISION]))


@dataclass(frozen=True, eq=False, repr=False)
class _MeanPart(HasMean):
    """The first part alone, as a model of one mean."""

    own_link: Link

    mean_range = (0.0, 1.0)

    @property
    def link(self) -> Link:
        return self.own_link


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionResult(DistributionalResult):
    """A fitted beta or beta-binomial model. Its deviance is −2 times its log-likelihood."""

    _state: "PrecisionFit"

    @property
    def link(self) -> Link:
        """That of the mean. The precision's is the log."""
        return self._state.density.link


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionFit(DistributionalFit):
    """Its coefficients have betareg's names."""

    density: PrecisionDensity

    result = PrecisionResult
    mean_range = (0.0, 1.0)
    scales = ("response", "link", "precision")
    style = PartStyle(("", "(phi)_"))
    density_class: ClassVar[type[PrecisionDensity]]
    response_class: ClassVar[type[FamilyResponse]]

    def to_plain(self, writer: Writer) -> Plain:
        return {"link": writer.link(self.density.link), "response": writer.variable(self.response.variable)}

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        density = cls.density_class(reader.link(saved["link"]))
        return {"density": density, "response": cls.response_class(reader.variables[saved["response"]], Binomial())}

    @property
    def mean_part(self) -> HasMean:
        columns = np.arange(self.description.parts[MEAN].width)
        description = replace(self.description, parts=self.description.parts[:1])
        solution = self.solution.of_first(len(columns))
        return _MeanPart(description, solution, self.covariance.of_columns(columns), {}, self.kept, self.density.link)

    @property
    def offset_link(self) -> Link:
        return self.density.link

    def interval_link(self, scale: str = "response") -> Link:
        return self.density.link if scale == "response" else super().interval_link(scale)

    def for_marginal_means(self, scale: str) -> Fitted:
        return self.mean_part if scale == "link" else self

    @property
    def assumptions_in_words(self) -> str:
        return f"{self.title.lower()}, {self.density.link.name} link"

    def header(self) -> list[tuple[str, str]]:
        return [("Link", f"{self.density.link.name} for the mean, log for the precision")]


@dataclass(frozen=True, eq=False)
class PrecisionModel(DistributionalModel):
    """The settings of a beta or beta-binomial model."""

    link: Any

    fitted: ClassVar[type[PrecisionFit]]
    changeable = ("link",)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.density  # This refuses any other link.

    @property
    def density(self) -> PrecisionDensity:
        link = as_link(self.link)
        is_inside = isinstance(link, DistributionLink) and link.support == WHOLE_LINE
        if not (is_inside or isinstance(link, self.fitted.density_class.other_links)):
            raise GlmliteError(
                f"A {self.fitted.title.lower()} needs a link that keeps every mean strictly between 0 and 1, which "
                f"the {link.name} link does not. Use 'logit', 'probit', 'cloglog', 'loglog' or 'cauchit'."
            )
        return self.fitted.density_class(link)

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        return self.fitted.response_class.of(schema, Binomial(), source.head)
