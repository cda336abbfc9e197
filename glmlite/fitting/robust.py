"""The covariances that a fit can be asked for: the model's own, or a sandwich by rows or by clusters."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmlite.errors import GlmliteError, listing
from glmlite.fitting.estimates import Estimates
from glmlite.refusals import require_choice
from glmlite.solve.covariance import NO_VARIANCE, Covariance
from glmlite.solve.optimum import Optimum
from glmlite.solve.sandwich import cluster_sandwich, row_sandwich

_TYPES = ("HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
_GROUPS = r" \(([\d,]+) groups\)"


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
    def estimate(self, optimum: Optimum, clusters: Sequence[str], dispersion: float) -> "Estimated":
        """The covariance of the centred coefficients. `clusters` are the labels of the blocks' ways of clustering."""

    @abstractmethod
    def why_untestable(self) -> str:
        """Why a joint test does not exist, where the covariance of its restrictions is singular."""

    @property
    def most_restrictions(self) -> float:
        """How many it can test at once."""
        return np.inf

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


@dataclass(frozen=True)
class ModelBased(CovarianceType):
    """The inverse information, times the dispersion."""

    @property
    def label(self) -> None:
        return None

    def estimate(self, optimum: Optimum, clusters: Sequence[str], dispersion: float) -> Estimated:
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

    def estimate(self, optimum: Optimum, clusters: Sequence[str], dispersion: float) -> Estimated:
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

    def estimate(self, optimum: Optimum, clusters: Sequence[str], dispersion: float) -> Estimated:
        covariance, counts = cluster_sandwich(optimum, len(clusters))
        ways = " and ".join(f"{label} ({count:,} groups)" for label, count in zip(clusters, counts, strict=True))
        correction = self._correction(optimum, optimum.nobs - 1)
        return Estimated(covariance.scaled(correction), replace(self, ways=ways))

    def why_untestable(self) -> str:
        return (
            f"The covariance ({self.label}) gives some combination of them no positive variance. G clusters can test "
            "at most G − 1 restrictions at once, and none that lies within one cluster. Test fewer, or use more "
            "clusters."
        )

    def _why_unknown(self, names: str) -> str:
        return (
            f"{names} cannot have a clustered standard error: every cluster's score is zero there, as when the "
            "clusters have coefficients of their own, so nothing shows the variance. Use more clusters, or none."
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
    if cov_type in _LEVERAGE_POWERS and is_clustered:
        raise GlmliteError(f"cov_type={cov_type!r} is not available with clusters. Use 'HC0' or 'HC1'.")
    if is_clustered:
        return Clustered(cov_type or "HC0")
    return HC(cov_type) if cov_type else ModelBased()


def covariance_type_from(label: str | None) -> CovarianceType:
    """The inverse of `CovarianceType.label`, which is what a saved model holds."""
    if label is None:
        return ModelBased()
    name, _, ways = label.partition(", clustered by ")
    for known in (*map(HC, _TYPES), *(Clustered(own, ways) for own in _TYPES if own == name)):
        if known.label == label:
            return known
    raise LookupError(f"no covariance {label!r}")
