"""Beta regression, for shares that are strictly between 0 and 1.

With the shapes a = μφ and b = (1 − μ)φ, Stirling's remainder δ, and r = log(μ / y) and r′ = log((1 − μ) / (1 − y)),

    log f(y) = ½ log(ab / 2πφ) + δ(φ) − δ(a) − δ(b) − K − log y − log(1 − y),    K = a r + b r′.

K is φ times a relative entropy, and is the only large term. Fisher's information follows from the variance of the
logarithms: a² ψ′(a) for log a, b² ψ′(b) for log b, and −φ² ψ′(φ) for log φ.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.misread_text import why_not_numbers
from glmlite.data.table import Source
from glmlite.engine.rows import Block, Extent
from glmlite.errors import DataError
from glmlite.families import Link, Log, distributions
from glmlite.families.distributions import Distribution
from glmlite.families.log_gamma import HALF_LOG_TWO_PI, at_any_size, stirling_remainder
from glmlite.families.taylor import Taylor, bounded_exp, log_chances
from glmlite.fitting.distributional.precision import (
    MEAN,
    PRECISION,
    PrecisionDensity,
    PrecisionFit,
    PrecisionModel,
    PrecisionResult,
    shared_by_rows,
)
from glmlite.fitting.frames.response import FamilyResponse, Refuse, response_of
from glmlite.formula.schema import Schema
from glmlite.refusals import knows_habits
from glmlite.report import Part
from glmlite.solve.distributional.driver import DistributionalOptimum
from glmlite.solve.distributional.problem import DistributionalProblem
from glmlite.solve.newton import Control

# With both shapes beyond this, a row's spread is within a few digits of the rounding of its mean.
_LOG_LARGEST_SHAPE = float(np.log(1e22))
# The start's means stay so far from 0 and 1, since a heavy-tailed link would send them too far out.
_START_MARGIN = 0.01


class Beta(PrecisionDensity):
    """The response is itself the proportion."""

    other_links = (Log,)

    def log_density(self, block: Block, eta: Floats) -> Taylor:
        (mean, rest), phi = log_chances(self.link, eta, MEAN), Taylor.of_log(eta, PRECISION)
        log_a, log_b, log_y, log_other = mean + phi, rest + phi, np.log(block.y), np.log1p(-block.y)
        a, b, ratio, other = (
            np.exp(log_a.value),
            np.exp(log_b.value),
            mean.value - log_y,
            rest.value - log_other,
        )
        # What is added to the two ratios sums to zero, and cancels their first order.
        entropy = a * (ratio + np.expm1(-ratio)) + b * (other + np.expm1(-other))
        rise, fall = mean.gradient[MEAN], rest.gradient[MEAN]
        slope = a * rise * (ratio - other)
        curvature = a * ((mean.hessian[MEAN, MEAN] + rise * rise) * (ratio - other) + rise * (rise - fall))
        is_exact = np.minimum(log_a.value, log_b.value) > _LOG_LARGEST_SHAPE
        large = Taylor(
            np.where(is_exact, np.inf, entropy + log_y + log_other + HALF_LOG_TWO_PI),
            {MEAN: slope, PRECISION: entropy},
            {(MEAN, MEAN): curvature, (MEAN, PRECISION): slope, (PRECISION, PRECISION): entropy},
        )
        of_phi = phi.then(*_small_terms(shared_by_rows(phi.value)))
        return log_a.then(*_small_terms(log_a.value)) + log_b.then(*_small_terms(log_b.value)) - of_phi - large

    def expected_hessian(self, block: Block, eta: Floats) -> dict[tuple[int, int], Floats]:
        mean, rest = log_chances(self.link, eta, MEAN)
        a, b, phi = (bounded_exp(own + eta[PRECISION]) for own in (mean.value, rest.value, 0.0))
        # x² ψ′(x) − x, as the terms in x cancel in all but the mean's information.
        of_a, of_b, of_phi = (0.5 + stirling_remainder(shape)[2] for shape in (a, b, phi))
        rise, fall = mean.gradient[MEAN], rest.gradient[MEAN]
        return {
            (MEAN, MEAN): -(a + of_a) * rise * rise - (b + of_b) * fall * fall,
            (MEAN, PRECISION): -of_a * rise - of_b * fall,
            (PRECISION, PRECISION): of_phi - of_a - of_b,
        }

    def distribution(self, block: Block, eta: Floats) -> Distribution:
        return distributions.Beta(*self.parameters(eta))

    def guess(self, block: Block) -> Floats:
        # Least squares could take the log link's means above 1.
        margin = 0.5 if isinstance(self.link, Log) else _START_MARGIN
        return np.array([self.link.link(np.clip(block.y, margin, 1 - margin)), np.full(len(block), 2.0)])

    def sides(self, block: Block) -> Floats:
        return np.zeros((1, 1))


def _small_terms(log_shape: Floats) -> tuple[Floats, Floats, Floats]:
    """½ log x − δ(x), and its derivatives in log x."""
    value, slope, curvature = at_any_size(stirling_remainder, log_shape)
    return log_shape / 2 - value, 0.5 - slope, -slope - curvature


@dataclass(frozen=True, eq=False)
class Shares(FamilyResponse):
    """Numbers strictly between 0 and 1."""

    def read(self, reading: Any, weights: Floats, refuse: Refuse) -> tuple[Floats, Floats, Floats]:
        label = self.variable.label
        y, is_used = reading.astype(float, copy=False).reshape(-1), weights > 0
        outside = f"The response {label} must be a share between 0 and 1. If it is a percentage, write I({label} / 100)"
        refuse(((y < 0) | (y > 1)) & is_used, y, outside)
        at_an_end = (
            f"The response {label} is exactly 0 or 1, which a beta distribution cannot be. If it is successes over "
            "trials, give the counts to gl.fit_beta_binomial. Otherwise gl.fit with family='quasibinomial' models "
            "its mean"
        )
        refuse(((y == 0) | (y == 1)) & is_used, y, at_an_end)
        return np.where(is_used, y, 0.5), weights, weights


class BetaFit(PrecisionFit):
    """Its summary has betareg's layout."""

    kind = "beta"
    title = "Beta regression"
    density_class, response_class = Beta, Shares

    @property
    def pseudo_r_squared(self) -> float:
        """The squared correlation of the mean's linear predictor with the link of the response."""
        link, eta = self.density.link, self.predictions("link").values

        def sums(block: Block) -> Floats:
            columns = np.array([np.ones(len(block)), eta(block), link.link(block.y)])
            return np.asarray(np.nan_to_num(columns) * block.total_weights @ np.nan_to_num(columns.T))

        def compute() -> float:
            products = self.frame.rows.reduce(sums)
            centred = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
            has_terms = bool(self.description.parts[MEAN].terms)
            return float(centred[0, 1] ** 2 / centred.diagonal().prod()) if has_terms else np.nan

        return self.figure("pseudo_r_squared", compute)

    def all_figures(self) -> dict[str, float]:
        return {**super().all_figures(), "pseudo_r_squared": self.pseudo_r_squared}

    def tables(self) -> tuple[Part, ...]:
        return (
            self.table_of(f"Coefficients (mean model with {self.density.link.name} link)", MEAN),
            self.table_of("Phi coefficients (precision model with log link)", PRECISION),
        )

    def footer(self) -> tuple[str, ...]:
        share = self.pseudo_r_squared
        return (
            "Type of estimator: ML (maximum likelihood)",
            *self.likelihood_lines(),
            *([] if np.isnan(share) else [f"Pseudo R-squared: {share:.4g}"]),
            f"Number of Newton iterations: {self.solution.iterations}",
        )


@dataclass(frozen=True, eq=False)
class BetaModel(PrecisionModel):
    """The settings of a beta regression."""

    fitted = BetaFit

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        variable = response_of(schema)
        if variable.levels or len(variable.suffixes) > 1:
            cause = (
                why_not_numbers(variable.label, variable.levels)
                if variable.levels
                else f"{variable.label} has several."
            )
            raise DataError(
                f"fit_beta needs one column of shares, and the response {cause} For successes and failures, use "
                "gl.fit_beta_binomial; for yes and no, gl.fit with family='binomial'."
            )
        return super().response(schema, source)

    def solve(self, problem: DistributionalProblem) -> DistributionalOptimum:
        """As in betareg, the standard errors are from the expected information."""
        optimum = super().solve(problem)
        if not optimum.solution.converged and _largest_log_shape(self.density, optimum) > _LOG_LARGEST_SHAPE / 2:
            raise DataError(
                "The mean fits some rows exactly, so their precision is infinite and the likelihood has no maximum. "
                "Look for a level with one row or with equal responses, and merge it or leave it out after the bar."
            )
        return optimum.with_expected_information()


def _largest_log_shape(density: PrecisionDensity, optimum: DistributionalOptimum) -> float:
    """That of the smaller shape, over the rows."""
    likelihood, coefficients = optimum.problem.likelihood, optimum.solution.coefficients

    def smaller(block: Block) -> Extent:
        eta = likelihood.eta(block, coefficients)
        mean, rest = log_chances(density.link, eta, MEAN)
        return Extent.of((np.minimum(mean.value, rest.value) + eta[PRECISION])[block.total_weights > 0])

    return optimum.rows.reduce(smaller).high


@knows_habits
def fit_beta(
    formula: str,
    data: Any = None,
    *,
    link: str | Link = "logit",
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    cluster: Any = None,
    control: Control | None = None,
) -> PrecisionResult:
    """Fit shares that are strictly between 0 and 1, as R's ``betareg`` does.

    Parameters
    ----------
    formula : str
        ``"y ~ mean terms | precision terms"``. The precision φ has the log link, and is a constant if there is no
        bar. The variance is μ(1 − μ) / (1 + φ).
    data : data frame
    link : str or Link, default "logit"
        That of the mean.
    weights : str, array or Series, optional
        Each multiplies its row's log-likelihood.
    freq_weights, offset, subset, contrasts, missing, cluster, control
        As for `fit`. The offset is the mean's.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    PrecisionResult
        The precision's coefficients and terms are named ``(phi)_z``.

    Examples
    --------
    >>> plots = {"cover": [0.1, 0.25, 0.2, 0.55, 0.5, 0.85], "rain": [1, 2, 3, 4, 5, 6]}
    >>> gl.fit_beta("cover ~ rain", plots).params.round(2).to_dict()
    {'(Intercept)': -2.79, 'rain': 0.66, '(phi)_(Intercept)': 3.28}
    """
    result: PrecisionResult = BetaModel(link).fit_data(
        formula,
        data,
        weights=weights,
        freq_weights=freq_weights,
        offset=offset,
        subset=subset,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
    )
    return result
