"""What a distributional model tells the solver: one observation's log density, with its derivatives.

Linear predictors are (k, rows), with their offsets, and are ±∞ where they have run off to a limit.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.engine.rows import Block
from glmlite.errors import LimitError
from glmlite.families.taylor import Taylor

# A sum over a row's outcomes ends when this much probability is left, and is refused after so many.
_LEFT_OVER, _MOST_OUTCOMES = 1e-10, 10_000


class Density(ABC):
    """A distribution for each row, given a few linear predictors. It holds no rows."""

    parts = 2
    """How many of its linear predictors have terms."""
    plain_side = 0
    """+1 or −1, if the second linear predictor leaves a GLM at that end."""

    @property
    def constants(self) -> tuple[str, ...]:
        """The names of the linear predictors after those, each of which is the same in every row."""
        return ()

    @property
    def predictors(self) -> int:
        return self.parts + len(self.constants)

    @property
    def is_concave(self) -> bool:
        """Whether the log density is concave in the linear predictors, whatever the response."""
        return False

    @property
    def rivalling(self) -> Sequence[int]:
        """The linear predictors that may explain the same rows in other ways, and so are varied to find other peaks."""
        return range(1, self.predictors)

    @abstractmethod
    def log_density(self, block: Block, eta: Floats) -> Taylor:
        """That of one observation in each row."""

    @abstractmethod
    def guess(self, block: Block) -> Floats:
        """Linear predictors that roughly suit each row's response. The start is their least squares."""

    @abstractmethod
    def sides(self, block: Block) -> Floats:
        """For each margin, +1 or −1 where a move that way always makes the response likelier, and else 0."""

    @property
    def margins(self) -> Floats:
        """The combinations of the linear predictors that have limits, margins × k. The first k are these themselves."""
        return np.eye(self.predictors)

    def informed(self, block: Block) -> Bools:
        """The margins on which each row's log density depends."""
        return np.ones((1, len(block)), dtype=bool)

    def idle(self, limits: Floats) -> Bools:
        """The margins that no longer matter, where others are at the `limits`: +1, −1 or, if finite, 0."""
        return np.zeros(limits.shape, dtype=bool)

    def in_the_limit(self, eta: Floats, limits: Floats) -> Floats:
        """The linear predictors, where some margins are at the `limits`."""
        own = limits[: len(eta)]
        return np.where(own == 0, eta, np.copysign(np.inf, own))

    def weights(self, block: Block) -> Floats:
        """What multiplies each row's log density."""
        return block.total_weights

    def supposing(self, block: Block, outcome: int) -> tuple[Block, Bools]:
        """The block with one count in every row, and the rows that can have it."""
        return replace(block, y=np.full(len(block), float(outcome))), np.ones(len(block), dtype=bool)

    def expected_hessian(self, block: Block, eta: Floats) -> dict[tuple[int, int], Floats]:
        """Minus the variance of the gradient, as a sum over the counts that each row can have."""
        total, left = np.zeros((len(eta), *eta.shape)), np.ones(len(block))
        rows = np.flatnonzero(block.total_weights > 0)
        for outcome in range(_MOST_OUTCOMES):
            supposed, is_possible = self.supposing(block.take(rows), outcome)
            own = self.log_density(supposed, eta[:, rows])
            chance = np.where(is_possible, np.exp(own.value), 0.0)
            gradient = np.array(np.broadcast_arrays(*(own.gradient.get(at, 0.0) for at in range(len(eta)))))
            total[..., rows] -= chance * gradient * gradient[:, None]
            left[rows] -= chance
            if not len(rows := rows[is_possible & (left[rows] > _LEFT_OVER)]):
                return {(one, other): total[one, other] for one in range(len(eta)) for other in range(one, len(eta))}
        raise LimitError(
            f"Rao's test sums over the counts that a row can have, up to {_MOST_OUTCOMES:,}, and this model's go "
            "further. Use test='Chisq'."
        )
