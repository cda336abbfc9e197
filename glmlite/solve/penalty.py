"""Penalties, which wrap any objective.

A penalised fit minimises D(β) + P(β), where P is −2 times a log prior. As for the deviance D, its score is minus half
its gradient, and half its Hessian adds to the information. For a ridge, P = λ β'β, these are −λβ and λI.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.solve.cholesky import InverseGram, invert
from glmlite.solve.newton import Evaluation, Objective


class Penalty(ABC):
    """A term that is added to the deviance."""

    @abstractmethod
    def evaluate(self, coefficients: Floats, information: Gram) -> tuple[float, Floats]:
        """Its value and its score at some centred coefficients, where the likelihood has this `information`."""

    @abstractmethod
    def add_to(self, information: Gram, coefficients: Floats) -> Gram:
        """The information with the penalty's curvature there, which gives the steps and the standard errors.

        A large factor's columns may be `apart` in it, and theirs then goes on its `diagonal`.
        """

    @property
    def is_convex(self) -> bool:
        """Whether it adds no peak to those of the likelihood."""
        return True

    def other_starts(self, view: View, rms: Floats, origin: Floats) -> list[Floats]:
        """Coefficients near peaks other than the one at `origin`, and that differ from it only in the view."""
        return []

    def on(self, rows: Rows[Block]) -> Self:
        """As `Optimum.on`, for a penalty that depends on the rows."""
        return self


@dataclass(frozen=True, eq=False)
class Penalised:
    """An objective over a view's columns, plus a penalty."""

    objective: Objective
    view: View
    penalty: Penalty

    def __call__(self, coefficients: Floats, curvature: bool, /) -> Evaluation | None:
        if (here := self.objective(coefficients, True)) is None:
            return None
        assert here.gram
        value, score = self.penalty.evaluate(coefficients, here.gram)
        total = Evaluation(
            here.deviance + value, here.score + score, None, self.penalty.add_to(here.gram, coefficients)
        )
        return total._replace(inverse=partial(self.inverse, coefficients, here, total))

    def inverse(self, coefficients: Floats, own: Evaluation, total: Evaluation) -> InverseGram:
        """What gives the next step, from the evaluations without the penalty and with it."""
        assert own.inverse
        assert total.gram
        # The objective can go back to its rows for an accurate inverse, but only for that of its own information.
        return (None if total.gram is own.gram else invert(total.gram.restrict(self.view), np.inf)) or own.inverse()
