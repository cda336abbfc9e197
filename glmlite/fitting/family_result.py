"""What a user reads from any model of a family: the family itself, the linear predictor and the residuals."""

from dataclasses import dataclass
from typing import Any

from glmlite.families import Family
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.distribution_result import DistributionResult


@dataclass(frozen=True, eq=False, repr=False)
class FamilyResult(DistributionResult):
    """A fitted model of one response, with a family and a link."""

    _state: HasFamily

    @property
    def family(self) -> Family:
        """The family, with its link."""
        return self._state.family

    @property
    def theta(self) -> float:
        """The negative binomial's shape."""
        if (theta := self._state.theta) is None:
            raise AttributeError("Only a negative binomial fit has a theta.")
        return theta.value

    @property
    def theta_se(self) -> float:
        """The standard error of `theta`, where that was estimated."""
        if (theta := self._state.theta) is None or theta.error is None:
            raise AttributeError("Only a fit that estimates the negative binomial's theta has a theta_se.")
        return theta.error

    @property
    def pearson_chi2(self) -> float:
        """Pearson's statistic: the sum of the squared Pearson residuals, each counted by its frequency weight."""
        return self._state.pearson_statistic()

    @property
    def linear_predictor(self) -> Any:
        """η for each row that was used, with the offset."""
        return self._state.predict(None, "link")

    @property
    def resid_deviance(self) -> Any:
        """The signed root of each row's part of the deviance."""
        return self._state.residuals("deviance")

    @property
    def resid_pearson(self) -> Any:
        """The difference y − μ over its standard deviation at dispersion 1."""
        return self._state.residuals("pearson")

    @property
    def resid_response(self) -> Any:
        """The difference y − μ."""
        return self._state.residuals("response")

    @property
    def resid_working(self) -> Any:
        """The difference y − μ on the link's scale."""
        return self._state.residuals("working")
