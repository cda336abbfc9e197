"""Where the REML criterion may have a lower minimum than the one in hand.

A curve with a slow wave and a quick one has a minimum for each. So has a variable with an outlier, for the whole range
and for the bulk of the rows, and these can be tens apart in log λ. Each penalty in turn is therefore made very strong,
and then weaker and weaker until it takes nothing more away. The working model descends from each of these starts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.solve.glm.problem import Point
from glmlite.solve.smooth.search import WORKING_DROP, Surface, minimise, own_budget
from glmlite.solve.smooth.smoothed import Penalties, Smoothed

SAME_MINIMUM = 1e-5
"""Minima whose criteria are closer than this are the same."""
# In log λ, from where a penalty balances the data: a very strong one, the step to weaker ones, and the others' range.
_STRONG, _WEAKER, _MODERATE = 12.0, 7.0, (-4.0, 4.0)
# A weaker penalty is another start only if it takes this many degrees of freedom less.
_LEAST_CHANGE = 0.5
# The working model is only near the criterion, so its minima are tried if they are within this, but only so many.
_WORTH_TRYING, _MOST_TRIED = 1.0, 3
# The starts times the multiplications in a factorisation, which keeps their search to a few seconds.
_MOST_WORK = 2e9


@dataclass(frozen=True, eq=False)
class Rivals:
    """Of the minimum at some `logs`, near which the working model is that of the `point`."""

    point: Point
    view: View
    penalties: Penalties
    bounds: Floats
    logs: Floats

    def minima(self, least_deviance: float, residual_df: float | None) -> list[Floats]:
        """The working model's that are about as low. With `residual_df`, its dispersion is free."""

        def criterion(logs: Floats, _: Surface | None) -> Surface | None:
            own = self._at(logs)
            return own if residual_df is None else _Profiled.of(own, self.point.deviance + least_deviance, residual_df)

        by_turns = (own for turn in zip_longest(*map(self._starts, range(len(self.logs)))) for own in turn)
        assert self.point.gram
        work = len(self.point.gram.restrict(self.view).rest) ** 2 * len(self.view)
        starts = [self.logs, *islice((own for own in by_turns if own is not None), int(_MOST_WORK / max(work, 1)))]
        first, *others = (minimise(criterion, own, self.bounds, own_budget(), WORKING_DROP) for own in starts)
        if not first:
            return []
        values, found = [first.surface.value], []
        for other in sorted(filter(None, others), key=lambda own: own.surface.value):
            value = other.surface.value
            if value < values[0] + _WORTH_TRYING and all(abs(value - known) > SAME_MINIMUM for known in values):
                values.append(value)
                found.append(other.parameters)
        return found[:_MOST_TRIED]

    def _at(self, logs: Floats) -> Smoothed | None:
        return Smoothed.of_working_model(self.point, self.view, self.penalties.times(logs), 1.0)

    def _with(self, at: int, log: float) -> Floats:
        return np.where(np.arange(len(self.logs)) == at, log, self.logs.clip(*_MODERATE))

    def _starts(self, at: int) -> Iterator[Floats]:
        """Those for one penalty."""
        taken = np.inf
        for log in np.arange(-_WEAKER, self.bounds[0, at], -_WEAKER):
            if not (own := self._at(start := self._with(at, log))):
                break
            if own.shrinkages[at] < taken - _LEAST_CHANGE:
                yield start
                if (taken := own.shrinkages[at]) < _LEAST_CHANGE:
                    break
        if self.logs[at] < _STRONG:
            yield self._with(at, _STRONG)


@dataclass(frozen=True, eq=False)
class _Profiled:
    """V − ℓₛ − ½ M log φ at its least over φ, where ℓₛ is a normal one's. That φ is Dₚ over the `residual_df`."""

    smoothed: Smoothed
    residual_df: float

    @classmethod
    def of(cls, smoothed: Smoothed | None, deviance: float, residual_df: float) -> "_Profiled | None":
        """From a working model, with the `deviance` that it leaves out."""
        if not (smoothed and (total := smoothed.deviance + deviance) > 0):
            return None
        return cls(replace(smoothed, deviance=total, dispersion=total / residual_df), residual_df)

    @property
    def value(self) -> float:
        return float(self.smoothed.value + self.residual_df * np.log(self.smoothed.dispersion) / 2)

    @property
    def gradient(self) -> Floats:
        return self.smoothed.gradient

    def hessian(self, *, exact: bool) -> Floats:
        own = self.smoothed
        return np.asarray(own.hessian(exact=exact) - np.outer(own.roughness, own.roughness) / self.residual_df / 2)
