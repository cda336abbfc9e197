"""Counts with a part of their own for the zeros, as zero-inflated and hurdle models have.

The count has the mean μ = exp(η₀), and is Poisson or, with θ = exp(η₂), negative binomial. With p = μ / (μ + θ),

    Poisson             y η₀ − μ − log y!
    negative binomial   y log p + θ log(1 − p) + log (Γ(θ + y) / (Γ(θ) y!))

are its log densities. The zero part is η₁.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.data.table import Source
from glmlite.engine.rows import Block
from glmlite.errors import DataWarning, GlmliteError
from glmlite.families import Link, Log, NegativeBinomial, Poisson, as_family, distributions
from glmlite.families.counts import is_whole
from glmlite.families.distributions import Distribution
from glmlite.families.log_gamma import LARGEST_LOG, by_count, log_multichoose
from glmlite.families.taylor import Taylor, bounded_exp, within_reach
from glmlite.fitting.description import OVERDISPERSION, Caution, Extension
from glmlite.fitting.distributional.fit import DistributionalFit, DistributionalResult
from glmlite.fitting.distributional.model import DistributionalModel
from glmlite.fitting.distributional.predictions import Predicting
from glmlite.fitting.estimates import Auxiliary
from glmlite.fitting.frames.response import FamilyResponse, Refuse
from glmlite.formula.schema import Schema
from glmlite.formula.update import PartStyle
from glmlite.report import Part
from glmlite.saving.formulas import Plain, Reader, Writer

COUNT, ZERO, THETA = range(3)
"""The linear predictors."""


def log_count(eta: Floats, y: Floats | None = None) -> Taylor:
    """The count's log density at y, or with None at zero."""
    counts, log_mu = 0.0 if y is None else y, np.minimum(within_reach(eta[COUNT]), LARGEST_LOG)
    mu = bounded_exp(log_mu)
    if len(eta) <= THETA or np.isposinf(eta[THETA, :1]).all():
        constant = 0.0 if y is None else by_count(lambda own: scipy.special.gammaln(own + 1), y)
        return Taylor.of_one(COUNT, counts * log_mu - mu - constant, counts - mu, -mu)
    log_theta = within_reach(eta[THETA, :1])
    theta = bounded_exp(log_theta)
    p, q, log_q = mu / (mu + theta), theta / (mu + theta), -np.log1p(mu / theta)
    slope, curvature = counts * q - theta * p, (counts + theta) * p * q
    cross, at_zero = curvature - theta * p, theta * log_q
    own = Taylor(
        counts * (log_mu - log_theta + log_q) + at_zero,
        {COUNT: slope, THETA: at_zero - slope},
        {(COUNT, COUNT): -curvature, (COUNT, THETA): cross, (THETA, THETA): at_zero + theta * p - cross},
    )
    return own if y is None else own + Taylor.of_one(THETA, *log_multichoose(log_theta, y))


def count_distribution(eta: Floats) -> Distribution:
    """That of the count, before the zero part bears on it."""
    mu = bounded_exp(within_reach(eta[COUNT]))
    if len(eta) <= THETA:
        return distributions.Poisson(mu)
    return distributions.NegativeBinomial(mu, bounded_exp(within_reach(eta[THETA])))


@dataclass(frozen=True)
class CountDensity(Predicting):
    """A kind says how the zero part bears on the count."""

    has_theta: bool

    zero_guesses: ClassVar[tuple[float, float]]
    """For the zero part, where the response is zero and where it is not."""

    @property
    def constants(self) -> tuple[str, ...]:
        return ("Log(theta)",) * self.has_theta

    def guess(self, block: Block) -> Floats:
        guesses = np.zeros((self.predictors, len(block)))
        guesses[COUNT], guesses[ZERO] = np.log(np.maximum(block.y, 0.5)), np.where(block.y == 0, *self.zero_guesses)
        return guesses


@dataclass(frozen=True, eq=False)
class Counts(FamilyResponse):
    """Whole numbers from zero up."""

    def read(self, reading: Any, weights: Floats, refuse: Refuse) -> tuple[Floats, Floats, Floats]:
        y, weights, trials = super().read(reading, weights, refuse)
        if self.is_integer:
            return y, weights, trials
        rule = (
            f"The response {self.variable.label} must be whole counts. For a rate, pass the counts with exposure=; for "
            "amounts with exact zeros, use gl.fit with gl.Tweedie(power=None)"
        )
        refuse(~is_whole(y) & (weights > 0), y, rule)
        return np.rint(y), weights, trials


@dataclass(frozen=True, eq=False, repr=False)
class CountResult(DistributionalResult):
    """A fitted zero-inflated or hurdle model. Its deviance is −2 times its log-likelihood."""

    _state: "CountFit"

    @property
    def theta(self) -> float:
        """The negative binomial's shape; infinite if the counts vary no more than Poisson counts would."""
        return self._theta().value

    @property
    def theta_se(self) -> float:
        """The standard error of `theta`: θ times that of the summary's ``Log(theta)``."""
        return float(self._theta().error or np.nan)

    def _theta(self) -> Auxiliary:
        if not (auxiliary := self._state.auxiliary):
            raise AttributeError("Only a negative binomial fit has a theta.")
        return auxiliary[0]


@dataclass(frozen=True, eq=False, repr=False)
class CountFit(DistributionalFit):
    """Its summary has pscl's layout."""

    density: CountDensity

    result = CountResult
    scales = ("response", "count", "zero", "link")
    style = PartStyle(("count_", "zero_"), repeats_first=True)
    density_class: ClassVar[type[CountDensity]]
    titles: ClassVar[tuple[str, str]]
    """Those of the summary's two tables. The first has a place for the count's distribution."""
    theta_label: ClassVar[str] = "Theta"

    def to_plain(self, writer: Writer) -> Plain:
        return {"has_theta": self.density.has_theta, "response": writer.variable(self.response.variable)}

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        response = Counts(reader.variables[saved["response"]], Poisson())
        return {"density": cls.density_class(saved["has_theta"]), "response": response}

    @property
    def auxiliary(self) -> tuple[Auxiliary, ...]:
        if not self.density.has_theta:
            return ()
        own = self.with_constants
        theta = float(np.exp(own.values[-1]))
        return (Auxiliary("theta", theta, theta * float(own.errors[-1])),)

    @property
    def offset_link(self) -> Link:
        return Log()

    @property
    def ratio_name(self) -> str:
        return "Rate ratio (count) or odds ratio (zero)"

    @property
    def simpler(self) -> str:
        has_theta = self.density.has_theta and not self.at_limits[THETA, 1]
        return "family='negative.binomial'" if has_theta else "family='poisson'"

    @property
    def extension(self) -> Extension:
        return Extension(self.kind, frozenset([OVERDISPERSION] * self.density.has_theta))

    @property
    def _family_name(self) -> str:
        return "negative binomial" if self.density.has_theta else "Poisson"

    @property
    def assumptions_in_words(self) -> str:
        return f"{self.title.lower()}, {self._family_name}"

    def header(self) -> list[tuple[str, str]]:
        return [("Family", self._family_name)]

    def remarks(self) -> tuple[str, ...]:
        expanded = self.expanded
        if not (expanded.style.is_one_for_all and (offsets := expanded.offsets[ZERO])):
            return super().remarks()
        shared = (
            f"With no bar, {' + '.join(offsets)} is in both parts. For the count alone, write the zero part after |."
        )
        return (*super().remarks(), shared)

    def tables(self) -> tuple[Part, ...]:
        count, zero = self.titles
        name = "negbin" if self.density.has_theta else "poisson"
        of_count = self.table_of(count.format(name), COUNT, *range(THETA, self.density.predictors))
        return of_count, self.table_of(zero, ZERO)

    def footer(self) -> tuple[str, ...]:
        return (
            *(f"{self.theta_label} = {round(own.value, 4):g}" for own in self.auxiliary),
            f"Number of Newton iterations: {self.solution.iterations}",
            *self.likelihood_lines(),
        )

    def warnings(self) -> list[Caution]:
        found = super().warnings()
        if self.density.has_theta and self.at_limits[THETA, 1]:
            message = "The counts vary no more than Poisson counts would, so theta is infinite. Use family='poisson'."
            found.append((message, DataWarning))
        return found


@dataclass(frozen=True, eq=False)
class CountModel(DistributionalModel):
    """The settings of a zero-inflated or hurdle model."""

    family: Any

    fitted: ClassVar[type[CountFit]]
    changeable = ("family",)
    arguments = (*DistributionalModel.arguments, "exposure")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.density  # This refuses any other family.

    @property
    def density(self) -> CountDensity:
        family = as_family(self.family)
        has_theta = isinstance(family, NegativeBinomial) and family.theta is None
        if not ((has_theta or type(family) is Poisson) and isinstance(family.link, Log)):
            raise GlmliteError(
                f"A {self.fitted.title.lower()} takes family='poisson' or 'negative.binomial', with the log link and "
                f"an estimated theta, not {family.description} with the {family.link.name} link."
            )
        return self.fitted.density_class(has_theta)

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        return Counts.of(schema, Poisson(), source.head)
