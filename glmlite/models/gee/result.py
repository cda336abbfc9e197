"""Fitted generalised estimating equations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmlite.errors import ConvergenceWarning, GlmliteWarning, SeparationWarning, plural
from glmlite.fitting.description import Caution
from glmlite.fitting.deviance_fit import DevianceFit, DevianceResult
from glmlite.report import Part
from glmlite.report.dependent import WaldTable, gee_footer
from glmlite.saving.formulas import Plain, Reader, Writer


class Working(NamedTuple):
    """The working correlation, and the clusters from which it was estimated."""

    structure: str
    alpha: float
    error: float
    is_held: bool
    """Whether its own estimate was out of range."""
    lag: str | None
    """Under AR(1), in words, the time over which the correlation is α."""
    clusters: int
    largest: int


@dataclass(frozen=True, eq=False, repr=False)
class GEEResult(DevianceResult):
    """Fitted generalised estimating equations, as `fit_gee` returns them.

    Its `llf`, `aic` and `bic` are NaN. Its deviance takes the rows as independent, and serves for no test.
    """

    _state: "GEEFit"

    @property
    def correlation(self) -> float:
        """The working correlation's α: 0 under independence, and under AR(1) that over the summary's span of time."""
        return self._state.correlation.alpha

    @property
    def correlation_se(self) -> float:
        """The standard error of `correlation`; NaN unless that was estimated."""
        return self._state.correlation.error


@dataclass(frozen=True, eq=False, repr=False)
class GEEFit(DevianceFit):
    """Its dispersion is estimated whatever the family, and no standard error rests on it."""

    correlation: Working

    kind = "gee"
    title = "GEE model"
    result = GEEResult
    has_likelihood = False

    def to_plain(self, writer: Writer) -> Plain:
        return {**super().to_plain(writer), "correlation": self.correlation._asdict()}

    @classmethod
    def fields_from(cls, saved: Plain, reader: Reader) -> dict[str, Any]:
        return {**super().fields_from(saved, reader), "correlation": Working(**saved["correlation"])}

    @property
    def set_noun(self) -> str:
        return "cluster"

    @property
    def assumptions(self) -> tuple[object, ...]:
        return self.kind, self.family, self.correlation.structure

    @property
    def assumptions_in_words(self) -> str:
        return f"{super().assumptions_in_words}, GEE with {self.correlation.structure}"

    def header(self) -> list[tuple[str, str]]:
        own = self.correlation
        value = f", {own.alpha:.4g}" * (own.structure != "independence") + f" for rows {own.lag}" * bool(own.lag)
        return [*super().header(), ("Correlation", own.structure + value)]

    def warnings(self) -> list[Caution]:
        found, own = super().warnings(), self.correlation
        if not self.converged:
            message = (
                f"The estimating equations found no solution in {plural(self.solution.iterations, 'iteration')}, so "
                "these are not estimates. With skewed responses a working correlation may have none. Use "
                "correlation='independence', or leave out maxit if you set it."
            )
            return [*(each for each in found if each[1] is SeparationWarning), (message, ConvergenceWarning)]
        if own.is_held and own.alpha:
            message = (
                f"The residuals give an {own.structure} correlation of 1 or more, so it is held at {own.alpha:g}. The "
                "estimates hold under any working correlation, but compare them with those of independence."
            )
            found.append((message, GlmliteWarning))
        return found

    def remarks(self) -> tuple[str, ...]:
        own, remarks = self.correlation, list(super().remarks())
        if own.structure != "independence" and own.largest == 1:
            remarks.append("No cluster has two rows, so there is no correlation to estimate.")
        elif own.is_held and not own.alpha:
            remarks.append("The residuals give a negative correlation that these clusters cannot have, so it is 0.")
        return tuple(remarks)

    def measures_in_brief(self) -> list[tuple[str, str]]:
        return [("Rows", f"{self.nobs:,}, in {plural(self.correlation.clusters, 'cluster')}")]

    def tables(self) -> tuple[Part, ...]:
        return (WaldTable.of(self.estimates.table("Coefficients")),)

    def footer(self) -> tuple[str, ...]:
        own = self.correlation
        return gee_footer(
            structure=own.structure,
            scale=np.array([self.dispersion, self.figures["dispersion_se"]]),
            alpha=None if own.structure == "independence" else np.array([own.alpha, own.error]),
            clusters=own.clusters,
            largest=own.largest,
            rows_missing=self.description.rows_missing,
        )
