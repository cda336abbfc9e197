"""Each penalty's loss on the rows that were held out, and the penalty that it chooses, as in ``cv.glmnet``.

A fold's loss mₖ is its rows' deviance over their weight wₖ, under the path of the other rows, read off at the penalties
of the whole. The loss m is the weighted mean of these, and its standard error is √(Σ wₖ (mₖ − m)² / Σ wₖ / (K − 1)).
Where folds have under three observations, each observation takes the place of a fold in that.

A row that cannot tell the penalties apart is left out at all of them, as its loss would drown the others': one that
some penalty gives an impossible mean, and one whose response they all rule out, as when a fold's unpenalised terms
separate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block, Extent
from glmlite.errors import DataError
from glmlite.families import Family, Logit
from glmlite.solve.glm.problem import Problem
from glmlite.solve.regularized.passes import Folded
from glmlite.solve.regularized.path import Path

_FEWEST_IN_A_FOLD = 3
# A mean is kept this far from a bound at which responses lie, so that one row cannot make a loss infinite. The first is
# glmnet's for the logit. Neither may be above the last share of the response's own mean.
_LOGIT_MARGIN, _MARGIN, _MARGIN_SHARE = 1e-5, 1e-10, 0.01
# A loss that falls by this share of its standard error at each point would fall by a tenth of it in the next ten.
_FALLING = 0.01
# So many rows, at every penalty, stay in the cache.
_ROWS_AT_ONCE = 2**10


@dataclass(frozen=True, eq=False)
class Losses:
    """The curve of cross-validation."""

    penalties: Floats
    means: Floats
    errors: Floats
    folds: int
    converged: bool
    """Whether every fit of every fold did."""
    unscored: float
    """How many observations are left out."""

    @property
    def is_still_falling(self) -> bool:
        """Whether the last penalty has the least loss, by a margin that could matter."""
        return (
            len(self.means) > 1
            and self.chosen("min") == len(self.means) - 1
            and bool(self.means[-2] - self.means[-1] > _FALLING * self.errors[-1])
        )

    def chosen(self, rule: str) -> int:
        """The position of the least loss or, for "1se", of the largest penalty within its standard error of that."""
        least = int(self.means.argmin())
        return least if rule == "min" else int(np.argmax(self.means <= self.means[least] + self.errors[least]))


def held_out_losses(problem: Problem, paths: Sequence[Path], penalties: Floats) -> Losses:
    """From the path without each fold."""
    columns = np.flatnonzero(np.any([path.coefficients.any(axis=0) for path in paths], axis=0))
    stacks = [path.at(penalties)[:, columns] for path in paths]
    deviances_of = partial(_deviances, problem.family, _allowed_means(problem), problem.ordinary_mean)

    def of_block(block: Block) -> tuple[Floats, Floats, Floats, float]:
        sums, squares = np.zeros((len(stacks), len(penalties))), np.zeros(len(penalties))
        coefficients, weights, scored = (
            np.zeros((len(penalties), block.design.layout.width)),
            np.zeros(len(stacks)),
            0.0,
        )
        for fold, stack in enumerate(stacks):
            coefficients[:, columns] = stack
            held = block.take(Folded(block).held_out(fold))
            for some in (held.take(slice(at, at + _ROWS_AT_ONCE)) for at in range(0, len(held), _ROWS_AT_ONCE)):
                deviances, is_scored = deviances_of(some, coefficients)
                own = some.total_weights[is_scored]
                sums[fold] += deviances @ own
                squares += np.square(deviances) @ own
                weights[fold] += own.sum()
                scored += some.freq_weights[is_scored].sum()
        return sums, squares, weights, scored

    sums, squares, weights, scored = problem.rows.reduce(of_block)
    sums, weights, total = sums[weights > 0], weights[weights > 0], weights.sum()
    means = np.nan_to_num(sums.sum(axis=0) / total, nan=np.inf, posinf=np.inf)
    if len(weights) < 2 or np.isinf(means).all():
        raise DataError(
            f"No penalty has a finite loss, as the {problem.family.link.name} link cannot predict the rows that are "
            "held out. Use another link, transform the columns that have outliers, or give penalty= as a number."
        )
    if scored >= _FEWEST_IN_A_FOLD * len(paths):
        variances = weights @ np.square(sums / weights[:, None] - means) / total / (len(weights) - 1)
    else:
        variances = np.maximum(squares / total - means**2, 0.0) / (scored - 1)
    converged, unscored = all(path.converged.all() for path in paths), problem.totals.observations - scored
    return Losses(penalties, means, np.sqrt(variances), len(paths), converged, round(float(unscored), 3))


def _deviances(
    family: Family, allowed: tuple[float, float], ordinary_mean: float, block: Block, coefficients: Floats
) -> tuple[Floats, Bools]:
    """Penalties × the rows that are scored, and which rows these are."""
    eta = block.predictor(coefficients)
    mu = family.link.inverse(eta.ravel().clip(*family.eta_range))
    deviances = family.unit_deviance(np.tile(block.y, len(eta)), mu.clip(*allowed)).reshape(eta.shape)
    is_scored = block.total_weights > 0
    if not Extent.of(eta.ravel()).within(family.eta_range):
        is_outside = (eta <= family.eta_range[0]) | (eta >= family.eta_range[1])
        is_scored &= ~(is_outside & ~np.isfinite(deviances)).any(axis=0)
    for bound, limit in zip(family.means, family.eta_at_bounds, strict=True):
        if np.isfinite(bound) and np.isinf(limit):
            gaps = np.abs(mu.reshape(eta.shape)[[0, -1]] - bound)
            is_ruled_out = (gaps < _MARGIN * abs(ordinary_mean - bound)).all(axis=0)
            is_scored &= ~(is_ruled_out & (np.abs(block.y - bound) > gaps[0] / _MARGIN**0.5))
    return deviances if is_scored.all() else deviances[:, is_scored], is_scored


def _allowed_means(problem: Problem) -> tuple[float, float]:
    (low, high), mean = problem.family.mean_range, problem.ordinary_mean
    margin = _LOGIT_MARGIN if isinstance(problem.family.link, Logit) else _MARGIN
    if problem.totals.y.low <= low:
        low += min(margin, _MARGIN_SHARE * (mean - low))
    if problem.totals.y.high >= high:
        high -= min(margin, _MARGIN_SHARE * (high - mean))
    return low, high
