"""What a fit gives inference to stand on, and the refusal of a verb that needs what it lacks."""

from typing import ClassVar, Self

import numpy as np

from glmlite.errors import GlmliteError
from glmlite.fitting.description import Description


class Grounds:
    """The part of every `Fitted` that says whether it has errors, a likelihood, a baseline and a simple sample."""

    description: Description

    has_errors: ClassVar[bool] = True
    """Whether it has standard errors and tests. Without them, its covariance is NaN."""
    has_likelihood: ClassVar[bool] = True
    """Whether it has one, if only a quasi-likelihood, by which refits are compared. Without, its tests are Wald's."""
    has_baseline: ClassVar[bool] = True
    """Whether it estimates a row's own level, and not only its differences from the other rows of its set."""

    @property
    def design_df(self) -> float:
        """A survey's degrees of freedom, which even those tests have that are otherwise z or χ²; else infinite."""
        return self.description.covariance_type.design_df

    @property
    def has_design(self) -> bool:
        """Whether its rows are a survey's."""
        return self.design_df != np.inf

    def require_errors(self, function: str) -> Self:
        """The fit, unless it has no standard errors or tests."""
        if not self.has_errors:
            raise GlmliteError(
                f"{function} needs standard errors or tests, and a regularized fit has none: its coefficients are "
                "shrunk, and chosen by the data. Compare models with gl.cross_validate, or use gl.fit with prior=."
            )
        return self

    def require_likelihood(self, function: str) -> Self:
        """The fit, unless it has no likelihood."""
        if not self.has_likelihood:
            raise GlmliteError(
                f"{function} needs a likelihood, and GEE and surveys have none: they state only the mean. Their tests "
                "and intervals are Wald's, which is the default. For a model of the whole response, use gl.fit_mixed."
            )
        return self

    def require_baseline(self, function: str) -> Self:
        """The fit, unless it estimates only differences."""
        if not self.has_baseline:
            raise GlmliteError(
                f"{function} needs each row's own probability, and the sets' baselines are not estimated. For odds "
                "ratios, use gl.tidy with exponentiate=True, gl.pairwise, or gl.plot(model, 'ratio')."
            )
        return self

    def require_no_design(self, function: str) -> Self:
        """The fit, unless its rows are a survey's."""
        if self.has_design:
            raise GlmliteError(
                f"{function} cannot allow for a survey's design, as it takes the rows for a simple sample. The "
                "standard errors of the summary, of gl.avg_predictions and of the other effects do allow for it."
            )
        return self
