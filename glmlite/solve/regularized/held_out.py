"""Each penalty's loss on the rows that were held out, and the penalty that it chooses, as in ``cv.glmnet``.

A fold's loss mₖ is its rows' deviance over their weight wₖ, under the path of the other rows, read off at the penalties
of the whole. The loss m is the weighted mean of these, and its standard error is √(Σ wₖ (mₖ − m)² / Σ wₖ / (K − 1)).
Where folds have under three observations, each observation takes the place of a fold in that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.families import Logit
from glmlite.solve.glm.problem import Problem
from glmlite.solve.regularized.passes import Folded
from glmlite.solve.regularized.path import Path
from glmlite.solve.regularized.scaling import Scaling

_FEWEST_IN_A_FOLD = 3
# A mean is kept this far from a bound at which responses lie, so that one row cannot make a loss infinite. The first is
# glmnet's for the logit. Neither may be above the last share of the response's own mean.
_LOGIT_MARGIN, _MARGIN, _MARGIN_SHARE = 1e-5, 1e-10, 0.01
# A loss that falls by this share of its standard error at each point would fall by a tenth of it in the next ten.
_FALLING = 0.01
# So many entries of rows × penalties stay in the cache.
_ENTRIES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Losses:
    """The curve of cross-validation."""

    penalties: Floats
    means: Floats
    errors: Floats
    folds: int
    converged: bool
    """Whether every fit of every fold did."""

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


def held_out_losses(problem: Problem, scaling: Scaling, paths: Sequence[Path], penalties: Floats) -> Losses:
    """From the path without each fold."""
    family, (low, high) = problem.family, _allowed_means(problem)
    columns = np.flatnonzero(np.any([path.coefficients.any(axis=0) for path in paths], axis=0))
    stacks = [path.at(penalties)[:, columns] for path in paths]
    is_grouped = scaling.observations.sum() >= _FEWEST_IN_A_FOLD * len(paths)

    def of_block(block: Block) -> tuple[Floats, Floats]:
        sums, squares = np.zeros((len(stacks), len(penalties))), np.zeros(len(penalties))
        coefficients = np.zeros((len(penalties), block.design.layout.width))
        for fold, stack in enumerate(stacks):
            coefficients[:, columns] = stack
            held = block.take(Folded(block).held_out(fold))
            if not (is_present := held.total_weights > 0).any():
                continue
            held = held if is_present.all() else held.take(np.flatnonzero(is_present))
            count = max(_ENTRIES_AT_ONCE // len(held), 1)
            for some in (slice(start, start + count) for start in range(0, len(penalties), count)):
                eta = held.predictor(coefficients[some])
                mu = family.link.inverse(eta.ravel().clip(*family.eta_range)).clip(low, high)
                deviances = family.unit_deviance(np.tile(held.y, len(eta)), mu).reshape(eta.shape)
                sums[fold, some] = deviances @ held.total_weights
                if not is_grouped:
                    squares[some] += np.square(deviances) @ held.total_weights
        return sums, squares

    sums, squares = problem.rows.reduce(of_block)
    weights, total = scaling.weights, scaling.weights.sum()
    means = np.nan_to_num(sums.sum(axis=0) / total, nan=np.inf, posinf=np.inf)
    if is_grouped:
        variances = weights @ np.square(sums / weights[:, None] - means) / total / (len(paths) - 1)
    else:
        variances = np.maximum(squares / total - means**2, 0.0) / (scaling.observations.sum() - 1)
    return Losses(penalties, means, np.sqrt(variances), len(paths), all(path.converged.all() for path in paths))


def _allowed_means(problem: Problem) -> tuple[float, float]:
    (low, high), mean = problem.family.mean_range, problem.ordinary_mean
    margin = _LOGIT_MARGIN if isinstance(problem.family.link, Logit) else _MARGIN
    if problem.totals.y.low <= low:
        low += min(margin, _MARGIN_SHARE * (mean - low))
    if problem.totals.y.high >= high:
        high -= min(margin, _MARGIN_SHARE * (high - mean))
    return low, high
