"""What only some kinds of model can do. A kind has a capability by inheriting it, and a verb asks for it with `has`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.rows import Block
from glmlite.errors import DataError, plural, warn
from glmlite.families import (
    CLogLog,
    Family,
    Gamma,
    Gaussian,
    Identity,
    InverseGaussian,
    Link,
    Log,
    Logit,
    NegativeBinomial,
    Poisson,
    Tweedie,
)
from glmlite.fitting.description import OVERDISPERSION, Extension
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.estimates import Auxiliary, critical_values
from glmlite.fitting.fitted import SCALES, Fitted, has
from glmlite.fitting.frames.blocks import PerRow
from glmlite.fitting.frames.new_data import scored_values
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.likelihood import LIKELIHOOD_DISPERSION, power_with_density
from glmlite.fitting.predictions.mean import linear_predictor, mean_predictor, on_response_scale, residuals
from glmlite.fitting.predictions.predictor import Predictor
from glmlite.fitting.terms import HasTerms, require_saved
from glmlite.formula.specification import Variable
from glmlite.refusals import require_choice

if TYPE_CHECKING:
    from glmlite.fitting.predictions.observation import FamilyDistribution
    from glmlite.solve.regularized.held_out import Losses

# An estimate on the boundary gives a mean at the bound only to about ten digits.
ON_THE_BOUND = 1e-9
# A perfect fit has a dispersion of zero, which no distribution can take. This is as good as zero.
_LEAST_DISPERSION = 1e-100


class HasMean(HasTerms):
    """Its prediction is one mean for each row, which a link ties to one linear predictor."""

    needed = "a model of one mean, with a link"

    @property
    @abstractmethod
    def link(self) -> Link: ...

    @property
    def offset_link(self) -> Link:
        return self.link

    def interval_link(self, scale: str = "response") -> Link:
        return self.link if scale == "response" else Identity()

    def predictor(self, scale: str) -> Predictor:
        require_choice("type", scale, SCALES)
        return mean_predictor(self.specification, self.solution, self.interval_link(scale))

    def predict(self, data: Any, scale: str) -> Any:
        predicted = self._predicted(data, scale)
        if scale == "response":
            self.check_means(predicted)
        return predicted

    @property
    def fittedvalues(self) -> Any:
        return self._predicted(None, "response")

    def _predicted(self, data: Any, scale: str) -> Any:
        solution, link = self.solution, self.link

        def work(block: Block) -> Floats:
            eta = linear_predictor(solution, block)
            return eta if scale == "link" else link.inverse(eta)

        return self.per_row(work, "fit", data)

    def predict_interval(self, data: Any, scale: str, level: float) -> Any:
        """As `predict`, with standard errors, and with intervals that are formed on the link scale."""
        lacking: list[Floats] = []
        table = self.per_row(self._interval(scale, level, lacking), ["fit", "se", "lower", "upper"], data)
        if self.description.robust and lacking:
            self.covariance.note_unknown(np.concatenate(lacking))
        if scale == "response":
            self.check_means(table["fit"])
        return table

    def _interval(self, scale: str, level: float, lacking: list[Floats]) -> PerRow:
        """`lacking` gains the kinds of variance that give a finite prediction no standard error."""
        solution, covariance, link = self.solution, self.covariance, self.link
        shared, own_df = self.estimates.critical_value(level), self.estimates.satterthwaite

        def work(block: Block) -> Floats:
            critical = critical_values(level, own_df.of_rows(covariance, block.design)) if own_df else shared
            eta = linear_predictor(solution, block)
            variances = covariance.of_rows(block.design)
            errors = np.where(np.isfinite(eta), np.sqrt(variances), np.nan)
            if (is_lacking := np.isfinite(eta) & np.isnan(errors)).any():
                lacking.append(np.unique(np.sign(variances[is_lacking])))
            if scale == "link":
                return np.array([eta, errors, eta - critical * errors, eta + critical * errors])
            return np.array(on_response_scale(link, eta, errors, critical))

        return work

    def check_means(self, predicted: Any) -> None:
        """Warn of predicted means that the response cannot have."""


@dataclass(frozen=True, eq=False, repr=False)
class HasFamily(HasMean, HasDistribution):
    """Each row's response has a family's variance and deviance around its mean, and so has residuals."""

    response: FamilyResponse
    family: Family

    needed = "a model from gl.fit or gl.fit_matrix"
    needs_likelihood = False

    @property
    def link(self) -> Link:
        return self.family.link

    @property
    def fixed_dispersion(self) -> bool:
        return self.family.fixed_dispersion

    @property
    def mean_range(self) -> tuple[float, float]:
        """A linear probability model's means are probabilities too."""
        return (0.0, 1.0) if self.holds_rows and has(self, IsBinary) else self.family.mean_range

    @property
    def takes_weights_as_repeats(self) -> bool:
        return self.fixed_dispersion and self.estimates.has_fitted_auxiliary

    @property
    def theta(self) -> Auxiliary | None:
        """The negative binomial's shape. Where it was estimated, its standard error is among the `figures`."""
        if not isinstance(self.family, NegativeBinomial) or self.family.theta is None:
            return None
        return Auxiliary("theta", self.family.theta, self.figures.get("theta_se"))

    @property
    def power(self) -> Auxiliary | None:
        """The Tweedie family's, likewise."""
        if not isinstance(self.family, Tweedie) or self.family.power is None:
            return None
        return Auxiliary("power", self.family.power, self.figures.get("power_se"))

    @property
    def auxiliary(self) -> tuple[Auxiliary, ...]:
        return tuple(own for own in (self.theta, self.power) if own)

    @property
    def extension(self) -> Extension:
        if self.solution.penalty:
            return super().extension
        if not self.estimates.has_fitted_auxiliary:
            return Extension(self.family)
        if self.theta:
            return Extension(Poisson(self.link), frozenset([OVERDISPERSION]))
        return Extension((type(self.family), self.link))

    @property
    def ratio_name(self) -> str:
        family = self.family
        if not isinstance(family.link, Log):
            ratios = ((Logit, "Odds ratio"), (CLogLog, "Hazard ratio"))
            return next((name for link, name in ratios if isinstance(family.link, link)), super().ratio_name)
        if family.takes_trials:
            return "Risk ratio"
        return "Ratio of means" if isinstance(family, Gaussian | Gamma | InverseGaussian | Tweedie) else "Rate ratio"

    def header(self) -> list[tuple[str, str]]:
        header = [("Family", f"{self.family.description}, {self.link.name} link")]
        if self.family.takes_trials and self.response.event:
            header.append(("Event", self.response.event))
        return header

    @property
    def block_distribution(self) -> "FamilyDistribution":
        from glmlite.fitting.predictions.observation import FamilyDistribution

        if np.isnan(self.dispersion):
            raise DataError(
                "The model has no residual degrees of freedom, so its dispersion is unknown. Fit fewer terms."
            )
        return FamilyDistribution(self.family, self.solution, max(self.distribution_dispersion, _LEAST_DISPERSION))

    @property
    def distribution_dispersion(self) -> float:
        """Where it sets a Tweedie's chance of a zero, of which Pearson's takes no note, it maximises the likelihood."""
        if not 1 < (power_with_density(self.family) or 0) < 2:
            return self.dispersion
        require_saved(self, LIKELIHOOD_DISPERSION, "A Tweedie's distribution")
        _ = self.llf
        found = self.figures[LIKELIHOOD_DISPERSION]
        return found if np.isfinite(found) else self.dispersion

    @property
    def trials_response(self) -> FamilyResponse | None:
        return self.response if self.family.takes_trials else None

    @property
    def uses_weights(self) -> bool:
        return True

    def require_whole_trials(self, trials: Floats) -> None:
        if self.family.fixed_dispersion:
            super().require_whole_trials(trials)

    def observation_interval(self, rows: ResponseRows, level: float) -> Floats:
        df = np.inf if self.fixed_dispersion and not self.estimates.has_fitted_auxiliary else self.df_resid
        own = self.block_distribution
        if self.distribution_dispersion != self.dispersion:
            # Unlike Pearson's, it has not allowed for the coefficients.
            own = replace(own, dispersion=own.dispersion * self.nobs / self.df_resid)
        return rows.values(partial(own.interval, self.covariance, df, level))

    def residuals(self, kind: str) -> Any:
        """Those of each row: "response", "deviance", "pearson" or "working"."""
        return self.per_row(partial(residuals, kind, self.family, self.solution), f"resid_{kind}")

    def pearson_statistic(self) -> float:
        """The sum of the squared Pearson residuals."""
        family, solution = self.family, self.solution

        def squares(block: Block) -> float:
            each = block.freq_weights * residuals("pearson", family, solution, block) ** 2
            return float(each[block.total_weights > 0].sum())

        return self.frame.rows.reduce(squares)

    def observed(self, work: PerRow, data: Any, function: str) -> Floats:
        """Compute something for each row of the fit, or for each complete row of new data with a response."""
        if data is None:
            return self.frame.in_memory(function).values(work)
        own = self.description
        return scored_values(data, self.specification, own.matrix_names, self.response, own.roles, work)


class HasLeverage(HasFamily):
    """Its last step was a weighted least squares, whose hat matrix shows what leaving out a row would do."""

    needs_likelihood = True

    @property
    @abstractmethod
    def working(self) -> Callable[[Block], tuple[Floats, Floats]]:
        """Gives a block's working weights and residuals in that step. It holds no rows."""


class IsBinary(HasFamily):
    """It gives the probability of a yes/no outcome, if its family or its data make it so."""

    needed = "a model of a yes/no outcome"
    refusal = "{function} needs {needed}. Fit one with gl.fit(..., family='binomial')."

    @staticmethod
    def applies_to(fitted: "IsBinary") -> bool:
        return fitted.family.takes_trials or fitted.is_linear_probability

    @property
    def is_linear_probability(self) -> bool:
        """Whether this is least squares on a response of zeros and ones."""
        is_linear = isinstance(self.family, Gaussian) and isinstance(self.link, Identity)
        return is_linear and bool(self.figure("binary", self.has_binary_response))

    def has_binary_response(self) -> bool:
        """Whether every response is 0 or 1."""
        return not self.frame.responses.reduce(
            lambda block: int(np.count_nonzero(block.y * (1 - block.y) * block.total_weights))
        )

    def all_figures(self) -> dict[str, float]:
        return {**super().all_figures(), "binary": float(self.is_linear_probability)}

    def check_means(self, predicted: Any) -> None:
        """Probabilities that are still to be computed, on a Dask frame, go unchecked."""
        if hasattr(predicted, "dask") or self.link.mean_range == (0, 1):
            return
        outside = int(np.count_nonzero(np.abs(predicted.to_numpy() - 0.5) > 0.5 + ON_THE_BOUND))
        if outside and has(self, IsBinary):
            warn(
                f"The predicted probability is outside [0, 1] in {plural(outside, 'row')}: the {self.link.name} link "
                "does not keep it inside. Use family='binomial' with the logit or probit link for predictions that "
                "far out."
            )


class HasChoosers(Fitted):
    """Its observations are choosers, who have a row for each alternative on offer. These are its `outcomes`."""

    @property
    def set_noun(self) -> str:
        return "chooser"

    @property
    @abstractmethod
    def alternative(self) -> Variable:
        """The factor that names each row's alternative."""

    @abstractmethod
    def choosers(self, table: Table) -> Ints:
        """A code for each row's chooser."""


class HasCutPoints(HasTerms):
    """Its outcomes are ordered, and each term has the same coefficients at every cut-point between them."""

    needed = "a model from gl.fit_ordinal"

    @property
    def in_columns(self) -> Callable[[Floats], Floats]:
        return partial(_with_cut_point, self.specification.width - 1)

    def row_at(self, means: Floats) -> Floats:
        """The cut-points have taken up the centres of the stored columns, and are no part of η."""
        layout = self.solution.layout
        return np.asarray(layout.centre + np.pad(means[1:], (0, layout.width + 1 - len(means))))

    @abstractmethod
    def separate_slopes_tests(self, freed: Sequence[Ints]) -> list[tuple[float, int]]:
        """For each set of coefficients, Rao's statistic for their differing between cut-points, and its df."""


def _with_cut_point(slopes: int, vectors: Floats) -> Floats:
    """A cut-point is subtracted from xβ, so the first, negated, serves as an intercept."""
    return np.concatenate([-vectors[..., slopes : slopes + 1], vectors[..., :slopes]], axis=-1)


class HasPenaltyPath(HasFamily):
    """It is one of a path of fits under falling penalties."""

    needed = "a model from gl.fit_regularized"
    has_errors = False

    penalty: float
    losses: "Losses | None"
    """Those of cross-validation, if it chose the penalty."""
    deviations: Floats
    """Each column's standard deviation."""

    @property
    @abstractmethod
    def l1_ratio(self) -> float: ...

    @abstractmethod
    def coefficients_by_penalty(self) -> tuple[Floats, Floats]:
        """The penalties, with its own among them, and the user's coefficients at each."""

    def count_nonzero(self, coefficients: Floats) -> Any:
        """Along the last axis. As in glmnet, the intercept is not counted."""
        return np.count_nonzero(np.nan_to_num(coefficients[..., int(self.specification.intercept) :]), axis=-1)

    @property
    def loss_name(self) -> str:
        return "mean squared error" if isinstance(self.family, Gaussian) else "mean deviance"

    @property
    def shrinkage_name(self) -> str:
        return {1.0: "lasso", 0.0: "ridge"}.get(self.l1_ratio, f"elastic net with l1_ratio = {self.l1_ratio:g}")
