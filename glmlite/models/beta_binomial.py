"""The beta-binomial model: each row's probability is drawn from a beta distribution, and then its successes.

With the shapes a = μφ and b = (1 − μ)φ, and M(a, k) = log (Γ(a + k) / (Γ(a) k!)), k successes in n trials have

    log P(k) = M(a, k) + M(b, n − k) − M(φ, n),    Var k = n μ (1 − μ) (φ + n) / (φ + 1).

This is the binomial as φ → ∞, and all successes or all failures as φ → 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block
from glmlite.errors import DataError
from glmlite.families import Binomial, Link, distributions
from glmlite.families.counts import STORED_TOLERANCE, is_whole
from glmlite.families.distributions import Distribution
from glmlite.families.log_gamma import log_multichoose
from glmlite.families.taylor import Taylor, log_chances
from glmlite.fitting.description import OVERDISPERSION, Extension
from glmlite.fitting.distributional.precision import (
    MEAN,
    PRECISION,
    PrecisionDensity,
    PrecisionFit,
    PrecisionModel,
    PrecisionResult,
    shared_by_rows,
)
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.response import FamilyResponse, Refuse
from glmlite.refusals import knows_habits
from glmlite.report import Part
from glmlite.report.mixed import Figures
from glmlite.report.printout import missingness_lines
from glmlite.solve.distributional.driver import DistributionalOptimum
from glmlite.solve.distributional.problem import DistributionalProblem
from glmlite.solve.newton import Control


class BetaBinomial(PrecisionDensity):
    """As for a binomial GLM, y is the proportion of successes, and a row's weight has its trials in it."""

    plain_side = 1

    def log_density(self, block: Block, eta: Floats) -> Taylor:
        (mean, rest), phi = log_chances(self.link, eta, MEAN), Taylor.of_log(eta, PRECISION)
        log_a, log_b, successes = mean + phi, rest + phi, self.observations(block)
        return (
            log_a.then(*log_multichoose(log_a.value, successes))
            + log_b.then(*log_multichoose(log_b.value, block.trials - successes))
            - phi.then(*log_multichoose(shared_by_rows(phi.value), block.trials))
        )

    def distribution(self, block: Block, eta: Floats) -> Distribution:
        mu, precision = self.parameters(eta)
        # One trial needs no precision, which may not be estimable there.
        return distributions.BetaBinomial(block.trials, mu, np.where(block.trials > 1, precision, 1.0))

    def observations(self, block: Block) -> Floats:
        return np.rint(block.y * block.trials)

    def weights(self, block: Block) -> Floats:
        return block.total_weights / np.maximum(block.trials, 1)

    def supposing(self, block: Block, outcome: int) -> tuple[Block, Bools]:
        return replace(block, y=np.minimum(outcome / block.trials, 1)), outcome <= block.trials

    def guess(self, block: Block) -> Floats:
        shares = (block.y * block.trials + 0.5) / (block.trials + 1)
        return np.array([self.link.link(np.clip(shares, 0.01, 0.99)), np.full(len(block), 2.0)])

    def sides(self, block: Block) -> Floats:
        ends = 1.0 * (block.y == 1) - (block.y == 0)
        return np.array([ends, -np.abs(ends)])

    def informed(self, block: Block) -> Bools:
        return np.array([block.trials > 0, block.trials > 1])

    def idle(self, limits: Floats) -> Bools:
        """A probability of 0 or 1 has no spread."""
        return np.array([np.zeros(limits.shape[1], dtype=bool), limits[MEAN] != 0])


@dataclass(frozen=True, eq=False)
class Successes(FamilyResponse):
    """Whole numbers of successes and of trials."""

    def read(self, reading: Any, weights: Floats, refuse: Refuse) -> tuple[Floats, Floats, Floats]:
        y, weights, trials = super().read(reading, weights, refuse)
        rule = (
            f"The response {self.variable.label} must give whole numbers of successes and trials. Write "
            "cbind(successes, failures), or pass a proportion's trials as weights=. For shares that count nothing, "
            "use gl.fit_beta"
        )
        for counts in (trials, y * trials):
            refuse(~is_whole(counts, STORED_TOLERANCE) & (weights > 0), counts, rule)
        return y, weights, np.rint(trials)


class BetaBinomialFit(PrecisionFit):
    """Its summary has glmmTMB's layout."""

    kind = "beta_binomial"
    title = "Beta-binomial model"
    density_class, response_class = BetaBinomial, Successes
    limits_in_words = (
        ("no successes", "no failures"),
        ("a precision of zero, which gives all successes or all failures,", "no extra spread beyond the binomial's"),
    )

    @property
    def simpler(self) -> str:
        return f"family='binomial', link={self.density.link.name!r}"

    @property
    def trials_response(self) -> FamilyResponse:
        return self.response

    @property
    def extension(self) -> Extension:
        return Extension(Binomial(self.density.link), frozenset([OVERDISPERSION]))

    def for_marginal_means(self, scale: str) -> Fitted:
        """As for glmmTMB, and unlike betareg, they are averaged on the link scale."""
        return self if scale == "precision" else self.mean_part

    def header(self) -> list[tuple[str, str]]:
        return [*super().header(), *([("Event", event)] if (event := self.response.event) else [])]

    def tables(self) -> tuple[Part, ...]:
        criteria = {"AIC": self.aic, "BIC": self.bic, "logLik": self.llf, "-2*log(L)": self.deviance}
        return (
            Figures("", {**criteria, "df.resid": self.df_resid}, 1),
            self.table_of("Conditional model", MEAN),
            self.table_of("Dispersion model", PRECISION),
        )

    def footer(self) -> tuple[str, ...]:
        lines = (
            *missingness_lines(self.description.rows_missing),
            f"Number of Newton iterations: {self.solution.iterations}",
        )
        if (part := self.description.parts[PRECISION]).terms or part.offsets or not part.intercept:
            return lines
        return (f"Dispersion parameter for betabinomial family: {np.exp(self.estimates.values[-1]):.3g}", *lines)


@dataclass(frozen=True, eq=False)
class BetaBinomialModel(PrecisionModel):
    """The settings of a beta-binomial model."""

    fitted = BetaBinomialFit

    def solve(self, problem: DistributionalProblem) -> DistributionalOptimum:
        if not problem.rows.reduce(lambda block: np.count_nonzero((block.trials > 1) * block.total_weights)):
            raise DataError(
                "No row has more than one trial, so nothing shows extra spread. Add up the successes and failures of "
                "each group; or use gl.fit with family='binomial', or gl.fit_mixed with (1 | group)."
            )
        return super().solve(problem)


@knows_habits
def fit_beta_binomial(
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
    """Fit successes that vary more than binomial counts do, as glmmTMB's ``betabinomial`` family does.

    This is the regression form of the empirical prior of `proportion`: each row's probability has a beta distribution
    with the mean μ and the precision φ = a + b.

    Parameters
    ----------
    formula : str
        ``"cbind(successes, failures) ~ mean terms | precision terms"``. The precision has the log link, and is a
        constant if there is no bar.
    data : data frame
    link : str or Link, default "logit"
        That of the mean.
    weights : str, array or Series, optional
        The trials, where the response is a proportion. With ``cbind``, each multiplies its row's log-likelihood.
    freq_weights, offset, subset, contrasts, missing, cluster, control
        As for `fit`. The offset is the mean's.
    cov_type : {"HC0", "HC1"}, optional
        A robust covariance.

    Returns
    -------
    PrecisionResult
        The precision's coefficients and terms are named ``(phi)_z``. Without extra spread, its intercept is ``inf``
        and the mean's part is the binomial GLM's.

    Examples
    --------
    >>> model = gl.fit_beta_binomial("cbind(incidence, size - incidence) ~ 1", gl.datasets.cbpp())
    >>> model.params.round(2).to_dict()
    {'(Intercept)': -2.04, '(phi)_(Intercept)': 1.98}
    """
    result: PrecisionResult = BetaBinomialModel(link).fit_data(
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
