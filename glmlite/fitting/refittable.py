"""A fit's way back to its data: its rows, and the same call again with other terms, rows or settings."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from glmlite.arrays import Ints
from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError
from glmlite.fitting.description import Description
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.pickling import used_by
from glmlite.fitting.model import Training
from glmlite.formula.expression import CallerFunction, Expression, walk
from glmlite.formula.update import ExpandedFormula
from glmlite.solve.optimum import Optimum


class Refittable:
    """The part of every `Fitted` that a loaded model, which has no `kept`, mostly lacks."""

    description: Description
    kept: Training | None

    @property
    def training(self) -> Training:
        if self.kept is None:
            raise GlmliteError(
                "This needs the data, which a loaded model does not hold. Fit the model again; or pass new data to "
                "predict, and use method='wald' for intervals."
            )
        return self.kept

    @property
    def frame(self) -> ModelFrame:
        return self.training.frame

    @property
    def optimum(self) -> Optimum:
        return self.training.optimum

    @property
    def holds_rows(self) -> bool:
        """Whether the rows of the fit are in memory."""
        return self.kept is not None and self.frame.rows_held > 0

    def computing(self, label: str) -> AbstractContextManager[None]:
        """The setting for work on this model."""
        return computing(label, self.frame.threads if self.kept else None)

    @property
    def expanded(self) -> ExpandedFormula:
        """The formula with its terms written out."""
        own = self.description
        return own.design.expanded if own.design else ExpandedFormula.of(own.response, own.parts)

    def refit(self, formula: str, changes: Mapping[str, Any] | None = None, *, required: Sequence[str] = ()) -> Self:
        """Fit another formula, with the `changes` of `update`, without warning of anything.

        The rows are the same, unless one of the `Model.arguments` changes. Rows in which one of the `required`
        variables is missing are left out.
        """
        fitted: Self = self.training.refit(formula, changes or {}, required)
        return fitted

    def refit_on(self, rows: Ints, changes: Mapping[str, Any] | None = None) -> Self:
        """As `refit`, on the rows at some positions in the data, which may repeat. All is learned again from these."""
        fitted: Self = self.training.refit_on(str(self.expanded), rows, changes or {})
        return fitted

    @property
    def sets(self) -> Expression | None:
        """What labels the rows that are fitted together, such as a chooser's, and that resampling must keep whole."""
        roles = self.frame.schema.roles
        return roles.sets or next(iter(roles.keys), None)

    @property
    def set_noun(self) -> str:
        """What one of these is called."""
        return "set"

    @property
    def learns(self) -> bool:
        """Whether the design in a row depends on the other rows, other than by the levels that they have."""
        schema = self.frame.schema
        calls = (node for node in walk(*used_by(schema)) if isinstance(node, CallerFunction))
        return schema.options.learns or not all(call.row_wise for call in calls)

    @property
    def comparable(self) -> Self:
        """The fit whose likelihood is compared with those of other terms, and of which `refits` are sub-models."""
        return self

    @property
    def same_method(self) -> dict[str, Any]:
        """The changes that keep a refit from choosing a method of its own, such as a number of nodes."""
        return {}

    @property
    def comparable_method(self) -> dict[str, Any]:
        """The changes under which a `refit` has a likelihood on the scale of `comparable`."""
        return {}

    @property
    def named_in(self) -> dict[str, set[str]]:
        """For each of its settings that names terms or coefficients, the names that bear on this fit."""
        return {}

    def candidates(self, formula: str) -> Self:
        """As `refit`, for a model that serves only to compare its terms' deviances."""
        return self.refit(formula, {"cov_type": None, **self.comparable_method})
