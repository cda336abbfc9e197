"""The covariances that a fit can be asked for: the model's own, a sandwich by rows or by clusters, or a survey's."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.errors import GlmliteError, listing
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.refusals import require_choice
from glmlite.solve.covariance import NO_VARIANCE, Covariance
from glmlite.solve.optimum import Optimum
from glmlite.solve.sandwich import cluster_sandwich, row_sandwich

_TYPES = ("HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
LIANG_ZEGER = "Liang-Zeger"
"""The clustered sandwich with no correction at all, as GEE has it."""
_GROUPS = r" \(([\d,]+) groups\)"
_NOT_AS_IN_R = (
    "The working weights differ so much within clusters that vcovCL's correction goes astray, so the standard errors "
    "have Bell and McCaffrey's."
)


class CovarianceType(ABC):
    """A way to estimate the coefficients' covariance, and what a user is told of it."""

    @property
    @abstractmethod
    def label(self) -> str | None:
        """In words; None for the model's own. A saved model holds this, so it is part of the format."""

    @property
    def method(self) -> str:
        """In words, with nothing that depends on the rows."""
        return self.label or "the model's own"

    @abstractmethod
    def estimate(self, optimum: Optimum, frame: ModelFrame, dispersion: float) -> "Estimated":
        """The covariance of the centred coefficients."""

    @abstractmethod
    def why_untestable(self) -> str:
        """Why a joint test does not exist, where the covariance of its restrictions is singular."""

    @property
    def most_restrictions(self) -> float:
        """How many it can test at once."""
        return np.inf

    @property
    def design_df(self) -> float:
        """The degrees of freedom that it gives to every test and interval; infinite unless it is a survey's."""
        return np.inf

    def to_plain(self) -> dict[str, object]:
        """What a saved model holds of it."""
        return {"robust": self.label}

    def reference_df(self, own: float) -> float:
        """The degrees of freedom of t tests, where the model's `own` would be these; infinite for z tests."""
        return own

    def missing_errors(self, estimates: Estimates) -> Iterator[str]:
        """Why some finite coefficients have no standard error, where this covariance is the cause."""
        return iter(())


class Estimated(NamedTuple):
    """A covariance, and its type with what the estimation found out, such as the numbers of clusters."""

    covariance: Covariance
    type: CovarianceType
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelBased(CovarianceType):
    """The inverse information, times the dispersion."""

    @property
    def label(self) -> None:
        return None

    def estimate(self, optimum: Optimum, frame: ModelFrame, dispersion: float) -> Estimated:
        return Estimated(optimum.covariance().scaled(dispersion), self)

    def why_untestable(self) -> str:
        return "The model leaves no residual variation from which to estimate the dispersion."


@dataclass(frozen=True)
class HC(CovarianceType):
    """Robust to heteroskedasticity, as ``sandwich::vcovHC``."""

    name: str

    @property
    def label(self) -> str:
        return f"{self.name}, robust to heteroskedasticity"

    def estimate(self, optimum: Optimum, frame: ModelFrame, dispersion: float) -> Estimated:
        covariance = row_sandwich(optimum, _LEVERAGE_POWERS.get(self.name, 0))
        return Estimated(covariance.scaled(self._correction(optimum, optimum.nobs)), self)

    def _correction(self, optimum: Optimum, count: float) -> float:
        """What HC1 multiplies the covariance by; 1 for the other types."""
        if self.name != "HC1":
            return 1.0
        residual_df = optimum.nobs - optimum.solution.df
        return count / residual_df if residual_df > 0 else np.nan

    def reference_df(self, own: float) -> float:
        """A sandwich holds only in large samples."""
        return np.inf

    def why_untestable(self) -> str:
        return NO_VARIANCE

    def missing_errors(self, estimates: Estimates) -> Iterator[str]:
        variances = estimates.covariance.variances()
        if unknown := estimates.names_where(np.isnan(variances) & np.isfinite(estimates.values)):
            yield self._why_unknown(listing(unknown, quote=False))
        if negative := estimates.names_where(variances < 0):
            yield (
                f"Clustering in several ways gives {listing(negative, quote=False)} a negative variance, and so no "
                "standard error. Cluster only in ways that have many groups."
            )

    def _why_unknown(self, names: str) -> str:
        if self.name in _LEVERAGE_POWERS:
            return (
                f"{names} cannot have an HC2 or HC3 standard error: a row of leverage 1, such as the only row of a "
                "level, or rows that are fitted exactly, have no residual to show their variance. Merge rare levels, "
                "or leave the row out; gl.influence finds it."
            )
        return f"{names} cannot have a robust standard error. {NO_VARIANCE} Merge levels, or leave out cov_type."


@dataclass(frozen=True)
class Clustered(HC):
    """Robust to any dependence within clusters, as ``sandwich::vcovCL``."""

    ways: str = ""
    """Each way of clustering with its number of groups, once these are known."""

    @property
    def label(self) -> str:
        return f"{self.name}, clustered by {self.ways}"

    @property
    def method(self) -> str:
        return re.sub(_GROUPS, "", self.label)

    @property
    def most_restrictions(self) -> float:
        return min(int(count.replace(",", "")) for count in re.findall(_GROUPS, self.ways)) - 1

    def estimate(self, optimum: Optimum, frame: ModelFrame, dispersion: float) -> Estimated:
        clusters, remarks = frame.schema.roles.clusters, []
        if power := _LEVERAGE_POWERS.get(self.name):
            from glmlite.solve.glm.few_clusters import corrected_sandwich

            covariance, counts, is_as_in_r = corrected_sandwich(optimum, len(clusters), power)
            remarks += [] if is_as_in_r else [_NOT_AS_IN_R]
        else:
            covariance, counts = cluster_sandwich(optimum, len(clusters), is_adjusted=self.name != LIANG_ZEGER)
        ways = " and ".join(f"{way.label} ({count:,} groups)" for way, count in zip(clusters, counts, strict=True))
        correction = self._correction(optimum, optimum.nobs - 1)
        return Estimated(covariance.scaled(correction), replace(self, ways=ways), tuple(remarks))

    def why_untestable(self) -> str:
        return (
            f"The covariance ({self.label}) gives some combination of them no positive variance. G clusters can test "
            "at most G − 1 restrictions at once, and none that lies within one cluster. Test fewer, or use more "
            "clusters."
        )

    def _why_unknown(self, names: str) -> str:
        if self.name in _LEVERAGE_POWERS:
            return (
                f"{names} cannot have a clustered {self.name} standard error: one cluster alone decides a part of it, "
                "as when only that one is treated, or has its own coefficient. Use more clusters, or drop the term."
            )
        return (
            f"{names} cannot have a clustered standard error: every cluster's score is zero there, as when the "
            "clusters have coefficients of their own, so nothing shows the variance. Use more clusters, or none."
        )


@dataclass(frozen=True)
class SurveyDesign(CovarianceType):
    """The variance over samples that are drawn by the same design, as ``survey::svyglm``."""

    words: str = ""
    residual_df: float = np.nan
    """The first stage's units less its strata, less the coefficients beyond one. Both come with the estimate."""

    @property
    def label(self) -> str:
        return f"survey design, {self.words}"

    @property
    def method(self) -> str:
        return "survey design"

    @property
    def design_df(self) -> float:
        return self.residual_df if self.residual_df > 0 else np.nan

    def reference_df(self, own: float) -> float:
        return self.design_df

    def to_plain(self) -> dict[str, object]:
        return {**super().to_plain(), "design_df": self.residual_df}

    def estimate(self, optimum: Optimum, frame: ModelFrame, dispersion: float) -> Estimated:
        from glmlite.fitting.stages import FittedDesign
        from glmlite.solve.survey import design_sandwich

        sample = FittedDesign.of(frame.in_memory("A survey design"))
        residual_df = max(sample.df + 1 - optimum.solution.rank, 0)
        return Estimated(design_sandwich(optimum, sample.stages), SurveyDesign(sample.words, residual_df))

    def why_untestable(self) -> str:
        return "The design gives some combination of them no positive variance. Test fewer at once."

    def missing_errors(self, estimates: Estimates) -> Iterator[str]:
        if self.residual_df <= 0:
            yield (
                "The design has too few sampling units for so many coefficients: it leaves no degrees of freedom, and "
                "so no p-values or intervals. Fit fewer terms."
            )
        if unknown := estimates.names_where(~(estimates.errors > 0) & np.isfinite(estimates.values)):
            yield (
                f"The design shows no variance of {listing(unknown, quote=False)}, which is estimated within one "
                "sampling unit, or from strata that were sampled whole. Merge levels, or check fpc."
            )


def checked_cov_type(cov_type: str | None) -> str | None:
    """A user's `cov_type` in capitals, if it is known."""
    if isinstance(cov_type, str) and cov_type.upper() in _TYPES:
        return cov_type.upper()
    if isinstance(cov_type, str) and cov_type.lower() == "cluster":
        raise GlmliteError("For a clustered covariance, leave out cov_type and name the groups, as in cluster='firm'.")
    require_choice("cov_type", cov_type, [None, *_TYPES])
    return cov_type


def covariance_type(cov_type: str | None, *, is_clustered: bool, has_leverage: bool) -> CovarianceType:
    """The covariance that a checked `cov_type` asks for."""
    if cov_type in _LEVERAGE_POWERS and not has_leverage:
        raise GlmliteError(f"cov_type={cov_type!r} needs leverages, which only a GLM has. Use 'HC0' or 'HC1'.")
    if is_clustered:
        return Clustered(cov_type or "HC0")
    return HC(cov_type) if cov_type else ModelBased()


def covariance_type_from(label: str | None, residual_df: float | None = None) -> CovarianceType:
    """The inverse of `CovarianceType.label`, which is what a saved model holds, with a survey's degrees of freedom."""
    if label is None:
        return ModelBased()
    if residual_df is not None:
        return SurveyDesign(label.partition(", ")[2], residual_df)
    name, _, ways = label.partition(", clustered by ")
    for known in (*map(HC, _TYPES), *(Clustered(own, ways) for own in (*_TYPES, LIANG_ZEGER) if own == name)):
        if known.label == label:
            return known
    raise LookupError(f"no covariance {label!r}")
