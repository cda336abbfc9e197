"""A fitted model as inference reaches it: its estimates, refits and predictor, and the way back to its data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError
from glmlite.fitting.blocks import Labels, PerRow
from glmlite.fitting.estimates import Estimates
from glmlite.fitting.frame import Observations
from glmlite.fitting.model import Fitter, Training
from glmlite.fitting.predict import Predictor, new_table, per_new_row
from glmlite.fitting.robust import cluster_roles
from glmlite.formula.binding import Roles
from glmlite.formula.expression import columns_of
from glmlite.formula.specification import Specification
from glmlite.formula.update import ExpandedFormula
from glmlite.solve.covariance import Covariance
from glmlite.solve.refit import Refits
from glmlite.solve.solution import Solution


@dataclass(frozen=True, eq=False)
class Description:
    """What was fitted, to how many rows."""

    formula: str
    response: str
    parts: tuple[Specification, ...]
    """One, or the three of a choice model."""
    roles: Roles
    """The weights and frequency weights, with which new rows are scored."""
    observations: float
    rows_missing: int
    rows_separated: float
    robust: str | None
    """The covariance in words, unless it is the model's own."""
    notices: tuple[str, ...]
    matrix_names: tuple[str, ...] | None = None
    """The columns of X, for a fit to a matrix."""
    remarks: tuple[str, ...] = ()
    """For the summary only; `notices` are warnings too."""

    @property
    def specification(self) -> Specification:
        return self.parts[0]


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(ABC):
    """The state of a fitted model. What a user reads is in `Result`."""

    description: Description
    solution: Solution
    covariance: Covariance
    """That of the centred coefficients."""
    figures: dict[str, float]
    """Numbers that take a pass over the data, kept once they have been asked for."""
    kept: Training | None
    """None in a loaded model."""

    @property
    @abstractmethod
    def estimates(self) -> Estimates:
        """Values, covariance, each term's columns and the reference degrees of freedom."""

    @property
    @abstractmethod
    def refits(self) -> Refits:
        """The model again, on the same blocks, with some coefficients held fixed."""

    @abstractmethod
    def predictor(self, scale: str) -> Predictor:
        """The prediction and its gradient, on the response or the link scale."""

    @property
    def outcomes(self) -> tuple[str, ...] | None:
        """What a prediction has a column for, if it has several."""
        return None

    @property
    def theta_is_estimated(self) -> bool:
        """Whether this is a negative binomial model whose θ was fitted too."""
        return "theta_se" in self.figures

    @property
    def training(self) -> Training:
        """The data and the solver's last state."""
        if self.kept is None:
            raise GlmliteError(
                "This needs the data, which a loaded model does not hold. Fit the model again; or pass new data to "
                "predict, and use method='wald' for intervals."
            )
        return self.kept

    @property
    def observations(self) -> Observations:
        return self.training.observations

    @property
    def holds_rows(self) -> bool:
        """Whether the rows of the fit are in memory."""
        return self.kept is not None and self.observations.rows_held > 0

    @property
    def expanded(self) -> ExpandedFormula:
        """The formula with its terms expanded."""
        return ExpandedFormula.of(self.description.response, self.description.parts)

    def refit(
        self, formula: str, *, requiring: Sequence[str] = (), as_candidates: bool = False, **changes: Any
    ) -> Self:
        """Fit another formula to the same rows, without warning of anything.

        Rows in which a variable of `requiring` is missing are left out. With `as_candidates`, only the deviances
        are wanted. `changes` are those of `update`.
        """
        clusters = cluster_roles(changes.pop("cluster")) if "cluster" in changes else None
        fitter = self._candidate_fitter() if as_candidates else self.training.fitter.changed(**changes)
        if clusters is not None:
            fitter = replace(fitter, is_clustered=bool(clusters))
        model: Self = self.training.refit(formula, fitter, requiring, clusters)
        return model

    def _candidate_fitter(self) -> Fitter:
        """The fitter for a model that serves only to compare terms' deviances."""
        return self.training.fitter.changed(cov_type=None)

    def per_row(self, work: PerRow, labels: Labels, data: Any = None) -> Any:
        """Compute something for each row of the fit, or of new data."""
        description = self.description
        with self.computing("Computing"):
            if data is None:
                return self.observations.per_row(work, labels)
            return per_new_row(data, description.specification, description.matrix_names, work, labels)

    def data_for_predictions(self, data: Any, function: str) -> pd.DataFrame:
        """The columns to show beside `predict(data)`: all of new data's, or those that the fit used."""
        if data is not None:
            return new_table(data, self.description.matrix_names).to_pandas()
        observations = self.observations.in_memory(function)
        used = observations.source.only(columns_of(*observations.schema.selection.expressions))
        return used.to_pandas().iloc[observations.positions]

    def computing(self, label: str) -> AbstractContextManager[None]:
        """The setting for work on this model."""
        return computing(label, self.observations.threads if self.kept else None)

    def __getstate__(self) -> dict[str, Any]:
        """Refits hold the blocks, which a pickle leaves out."""
        return {name: value for name, value in vars(self).items() if name != "refits"}

    def _figure(self, name: str, compute: Callable[[], float]) -> float:
        if name not in self.figures:
            with self.computing("Computing"):
                self.figures[name] = float(compute())
        return self.figures[name]
