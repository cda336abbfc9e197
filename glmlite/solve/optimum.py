"""What every solver returns. Profiles, tests of terms and sandwiches need nothing else of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.engine.split import SplitRows
from glmlite.errors import ConvergenceWarning, warn
from glmlite.solve.bread import Bread, Squares
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.covariance import Covariance
from glmlite.solve.newton import DEVIANCE_NOISE, Objective
from glmlite.solve.solution import Directions, Solution

# A refit's deviance may be out by this share of the dispersion, which is far below the digits that a test shows.
_REFIT_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Refit:
    """The least deviance of a sub-model, with any penalty, and the centred coefficients that give it."""

    deviance: float
    rank: int
    coefficients: Floats
    recession: Directions | None = None
    converged: bool = True
    penalty: float = 0.0
    shrinkage: float = 0
    """These two are as a `Solution`'s. Only `Refits.full` and `Refits.without` give them."""

    def relied_on(self) -> "Refit":
        """The refit, with a warning if it is unfinished."""
        if not self.converged:
            warn("A refit did not converge, so its deviance may be too high. Try a simpler model.", ConvergenceWarning)
        return self


def ends_a_refit(drop: float, deviance: float, dispersion: float = 1.0) -> bool:
    """Whether a predicted drop in deviance is too small to matter to a test or an interval."""
    return bool(drop <= _REFIT_TOLERANCE * np.fmin(dispersion, abs(deviance)) + DEVIANCE_NOISE * abs(deviance))


class Scores(ABC):
    """Each observation's score at the estimate. It holds no rows, so it can be sent to where they are."""

    @abstractmethod
    def sums(self, block: Block, groups: Ints, count: int) -> SplitRows:
        """The sum within each of `count` groups of a block's rows, groups × coefficients."""

    @abstractmethod
    def removed_by(self, step: Floats, block: Block, groups: Ints, count: int) -> SplitRows:
        """What a Newton step would take from `sums`."""

    @abstractmethod
    def rounding_meat(self, rows: Rows[Block], bread: Bread) -> Squares:
        """The meat that rounding alone gives to clusters whose scores cancel."""

    @abstractmethod
    def sandwich(self, rows: Rows[Block], bread: Bread, leverage_power: int) -> Covariance:
        """That of independent observations, with each squared score over (1 − h) to a power."""


@dataclass(frozen=True, eq=False)
class Optimum(ABC):
    """Where a solver ended, and the way to go on from there."""

    solution: Solution
    inverse: InverseGram
    """That of the information, over the columns that were estimated."""
    rms: Floats
    """The root mean square of each stored column."""

    @property
    @abstractmethod
    def rows(self) -> Rows[Block]:
        """The blocks over which `scores` are summed."""

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @property
    @abstractmethod
    def nobs(self) -> float:
        """The number of observations, separated or not."""

    @abstractmethod
    def count_separated(self) -> float:
        """How many observations the directions of recession move."""

    @property
    @abstractmethod
    def separated_flags(self) -> Callable[[Block], Floats]:
        """Gives 1 for each of a block's rows that these directions move, and 0 for the others. It holds no rows."""

    @property
    @abstractmethod
    def is_concave(self) -> bool:
        """Whether the objective has one peak, so that any descent finds it."""

    @abstractmethod
    def objective(self, view: View) -> Objective | None:
        """The deviance, with any penalty, of what is not separated. None if it has parameters beside these."""

    @abstractmethod
    def refit(self, view: View, origin: Floats) -> Refit:
        """A whole fit of the view's columns on top of `origin`, with rank, separation and all."""

    @abstractmethod
    def score_statistic(self, smaller: Refit, view: View) -> float:
        """Rao's statistic, at dispersion 1, for a sub-model against the model of a view."""

    @abstractmethod
    def on(self, rows: Rows[Block]) -> Self:
        """The same optimum, with these as its blocks. A pickle holds it without any."""

    @property
    def auxiliary(self) -> Ints:
        """The coefficients that multiply no column, such as a nest's λ."""
        return np.empty(0, dtype=np.intp)

    @property
    def reach(self) -> float:
        """In a coefficient's scales, how far an infinite estimate's one bound is sought before that is infinite too."""
        return 4096

    @property
    def rivals(self) -> tuple[Refit, ...]:
        """Lower peaks that the solver met, which an interval holds if they are nearly as high."""
        return ()

    @property
    def hat_inverse(self) -> InverseGram:
        """That of the weighted least squares whose hat matrix gives the leverages."""
        return self.inverse

    def covariance(self) -> Covariance:
        """That of the centred coefficients, at dispersion 1."""
        return self.inverse.covariance()

    def bread(self) -> Bread:
        """That of a sandwich."""
        return Bread(self.inverse)

    def deviance_with_only(self, view: View) -> float:
        """The deviance of a view's columns alone, with no penalty in it."""
        return self.refit(view, np.zeros(view.width)).deviance

    def with_penalty(self, refit: Refit, view: View) -> Refit:
        """A sub-model with its `penalty` and its `shrinkage`."""
        return replace(refit, penalty=self.solution.penalty)

    def refit_nearby(self, view: View, origin: Floats) -> Refit:
        """As `refit`, where the peak nearest to the estimate will do."""
        return self.refit(view, origin)

    def highest(self, warm: Refit, view: View, origin: Floats) -> Refit:
        """The end of a warm descent, or of a whole fit with its search for peaks if that is better."""
        whole = self.refit(view, origin)
        return whole if whole.deviance < warm.deviance else warm

    def warm_start(self, held: Ints, moved: Floats) -> Floats | None:
        """Where a refit may start once the `held` coefficients are as in `moved`; None to solve the information."""
        return None
