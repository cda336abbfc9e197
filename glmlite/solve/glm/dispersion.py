"""The dispersion φ that is estimated together with a posterior mode.

The priors weigh against D / φ, so the mode depends on φ, and φ is the fixed point of

    φ = X² / (n − edf),

with Pearson's X² and the effective degrees of freedom, the sum of the leverages, both at the mode for that φ. For a
Gaussian response and normal priors this maximises φ's marginal likelihood. Where priors and data conflict there can be
a small fixed point, at which the data prevail, and a large one, at which their effect passes for noise. So it is sought
from both sides, and the one with the lower (D + φ P) / φ + (n − rank) log φ + log det(X'WX + φ Ω) is taken, which is
Laplace's approximation to −2 log marginal likelihood.

With as many coefficients as rows, φ = 0 is a fixed point too, where the fit interpolates. There φ is kept large enough
to leave one residual degree of freedom, as far as the dispersion around a constant mean allows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.solve.glm.modes import find_modes
from glmlite.solve.glm.posterior import Mode, Posterior
from glmlite.solve.newton import Budget, Control
from glmlite.solve.starts import SAME_PEAK

# The shares of the dispersion around a constant mean from which the two searches start.
_ABOVE, _BELOW = 1e4, 1e-6
# An exact fit gets this share, at which priors on equal columns still keep six digits.
_LEAST = 1e-20
# In log φ: where a search ends, and where the second is bound for the end of the first.
_TOLERANCE, _SAME = 1e-9, 0.01
# Strides at most double, so this many cross any range of numbers.
_MOST_STRIDES = 60
# A higher mode moves φ, which may in turn favour another.
_MOST_ROUNDS = 10


class Balance(NamedTuple):
    """A dispersion, with the modes that it gives, the highest first."""

    dispersion: float
    modes: list[Mode]


@dataclass(frozen=True, eq=False)
class DispersionSearch:
    """The `posterior` is that of a dispersion of 1."""

    posterior: Posterior
    rms: Floats
    residual_df: float
    """n − rank."""
    squares: Callable[[Mode], float]
    """Gives X²."""
    total: float
    """The dispersion around a constant mean."""
    budget: Budget

    def find(self, start: Floats) -> Balance:
        """The best fixed point."""
        upper = self._settled(self._searched(_ABOVE * self.total, start))
        lowest = self._searched(_BELOW * self.total, start)
        if abs(np.log(self._estimate(lowest) / upper.dispersion)) < _SAME:
            return upper
        both = (upper, self._settled(lowest))
        return min(both, key=lambda own: (not own.modes[0].converged, self._marginal_deviance(own)))

    def _at(self, dispersion: float) -> Posterior:
        return replace(self.posterior, priors=self.posterior.priors.scaled(dispersion))

    def _fresh_budget(self) -> Budget:
        return Budget(Control(epsilon=self.budget.epsilon), self.budget.cap)

    def _searched(self, dispersion: float, start: Floats) -> Balance:
        budget = self._fresh_budget()
        modes = find_modes(self._at(dispersion), start, self.rms, budget)
        self.budget.used = max(self.budget.used, budget.used)
        return Balance(dispersion, modes)

    def _estimate(self, balance: Balance) -> float:
        """The right side of the equation."""
        mode = balance.modes[0]
        if (residual_df := self.residual_df + mode.shrinkage) <= 0:
            return self.total
        least = min(balance.dispersion / residual_df, self.total) if self.residual_df < 1 else 0.0
        return max(self.squares(mode) / residual_df, least, _LEAST * self.total)

    def _settled(self, balance: Balance) -> Balance:
        """The nearest fixed point whose mode is the highest for its φ."""
        is_concave = self.posterior.problem.family.is_concave and self.posterior.priors.is_convex
        for _ in range(_MOST_ROUNDS):
            followed = self._followed(balance)
            if is_concave:
                return followed
            mode = followed.modes[0]
            balance = self._searched(followed.dispersion, mode.coefficients)
            if mode.deviance - balance.modes[0].deviance <= SAME_PEAK * (mode.deviance + followed.dispersion):
                return Balance(followed.dispersion, [mode, *balance.modes])
        return Balance(balance.dispersion, [replace(balance.modes[0], converged=False)])

    def _followed(self, first: Balance) -> Balance:
        """Follow a mode as φ moves to the nearest fixed point."""
        origin = float(np.log(first.dispersion))
        known = {origin: (first, np.log(self._estimate(first)) - origin)}

        def at(log: float) -> tuple[Balance, float]:
            if log not in known:
                near = known[min(known, key=lambda other: abs(other - log))][0].modes[0].coefficients
                own = Balance(float(np.exp(log)), [self._at(np.exp(log)).climb(near, self._fresh_budget())])
                known[log] = own, np.log(self._estimate(own)) - log
            return known[log]

        found, gap = at(_nearest_root(lambda log: at(log)[1], origin))
        return found if abs(gap) < _SAME else Balance(found.dispersion, [replace(found.modes[0], converged=False)])

    def _marginal_deviance(self, balance: Balance) -> float:
        dispersion, mode = balance.dispersion, balance.modes[0]
        spread = self.residual_df * np.log(dispersion) + mode.ridge_inverse.log_determinant()
        return float(mode.deviance / dispersion + spread)


def _nearest_root(gap_at: Callable[[float], float], here: float) -> float:
    """One step of the fixed-point iteration, and then secant steps until the root is reached or bracketed."""
    stride = gap = gap_at(here)
    for _ in range(_MOST_STRIDES):
        if abs(gap) < _TOLERANCE:
            break
        next_gap = gap_at(there := here + stride)
        if gap * next_gap < 0 and abs(next_gap) >= _TOLERANCE:
            return float(scipy.optimize.brentq(gap_at, here, there, xtol=_TOLERANCE))
        stride *= min(next_gap / (gap - next_gap), 2) if abs(next_gap) < abs(gap) else 2
        here, gap = there, next_gap
    return here
