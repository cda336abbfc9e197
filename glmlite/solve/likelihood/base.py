"""What a model with a density of its own tells the solver.

Each row has k linear predictors η = Jβ, such as the outcomes' utilities, where J is (k, p). The model gives the
log-likelihood's gradient g, (k,), and minus its Hessian H, (k, k), with respect to η. By the chain rule,

    score = Σ J'g,    information = Σ J'HJ,

summed over the rows. J is never formed: `predictors` is the product with it, and `crossprod` that with its transpose.
A block's predictors and gradient are (k, rows), and those of a stack of vectors are (vectors, k, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Bools, Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Rows
from glmlite.engine.split import SplitRows
from glmlite.solve.likelihood.placement import Placement
from glmlite.solve.solution import Directions

Groups = tuple[Ints, int] | None
"""A group for each row and their number, or None for one group of all."""


class RowDerivatives(NamedTuple):
    """A block's deviance, and the log-likelihood's derivatives with respect to its linear predictors."""

    deviance: float
    gradient: Floats
    hessian_times: Callable[[Floats], Floats]
    """Minus the Hessian, times each of a stack of moves of the linear predictors."""
    information: Callable[[], Gram] | None = None
    """A quick way to minus the Hessian in the coefficients, if there is one."""


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """A likelihood in centred coefficients. Under separation, it is the limit along the directions of `recession`."""

    recession: Directions | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """That of the coefficients."""

    @abstractmethod
    def predictors(self, block: Block, vectors: Floats) -> Floats:
        """The linear predictors, without offsets, for a vector of coefficients or for each of a stack."""

    @abstractmethod
    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        """A gradient in the linear predictors as one in the coefficients, summed within each group."""

    @abstractmethod
    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        """The deviance, which is not finite for invalid coefficients, and its derivatives."""

    @abstractmethod
    def sides(self, block: Block) -> Floats:
        """For each of the `margins`, +1 or −1 if a move that way always makes what was observed likelier, and else 0.

        Separation is looked for only towards these sides, so all are 0 only if the likelihood always has a peak.
        """

    def places(self) -> list[Ints]:
        """As in `Placement`, if each row's predictors depend on that row alone. A large factor is then eliminated."""
        return []

    def placement(self, design: Design) -> Placement:
        """That for a block's design."""
        # A design is all dense if it is small, so one likelihood can meet several.
        if (key := design.layout.apart.tobytes()) not in self._placements:
            self._placements[key] = Placement(design.layout, self.layout.width, self.places())
        return self._placements[key]

    @cached_property
    def _placements(self) -> dict[bytes, Placement]:
        return {}

    def start(self, rows: Rows[Block]) -> Floats:
        """Valid coefficients at which no term has an effect."""
        return np.zeros(self.layout.width)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        """As `predictors`, for the combinations of them that decide rank and separation."""
        return self.predictors(block, vectors)

    @property
    def unit(self) -> float:
        """A large change in a linear predictor."""
        return 1.0

    @property
    def unit_weight(self) -> float:
        """What an observation counts for in the deviance, if that is less than 1. Tolerances are in this unit."""
        return 1.0

    @property
    def auxiliary(self) -> Ints:
        """The coefficients that are in no margin."""
        return np.empty(0, dtype=np.intp)

    @property
    def is_concave(self) -> bool:
        """Whether there is one peak, whatever the data."""
        return True

    @property
    def has_plateaus(self) -> bool:
        """Whether it can be highest in a limit that makes some observations less likely, unlike separation."""
        return False

    def other_starts(self, rows: Rows[Block]) -> tuple[Rows[Block], Floats]:
        """For a likelihood that is not concave: the rows on which to look for other peaks, and a stack of starts."""
        return rows, np.empty((0, self.layout.width))

    def start_holding(self, start: Floats, held: Ints, values: Floats) -> Floats:
        """A start with some coefficients at other values."""
        start = start.copy()
        start[held] = values
        return start

    def expected(self, block: Block, coefficients: Floats) -> Iterator[Block]:
        """Blocks whose information adds up to that expected of this one, whatever its outcomes."""
        yield block

    def run_off(self, block: Block) -> Bools:
        """The margins that are infinite in the limit."""
        if self.recession is None:
            return np.zeros((1, len(block)), dtype=bool)
        return np.asarray(self.recession.first_signs(self.margins(block, self.recession.vectors)) != 0)

    def informing(self, block: Block) -> Bools:
        """The margins on which the likelihood still depends in the limit."""
        return (block.total_weights > 0) & ~self.run_off(block)

    def separated(self, block: Block) -> Bools:
        """The rows in which the limit rules out an outcome."""
        return np.asarray(self.run_off(block).any(axis=0) & (block.total_weights > 0))

    def observations(self, block: Block) -> Floats:
        """How many observations each row adds."""
        return block.total_weights

    def units(self, block: Block) -> tuple[Ints, Floats]:
        """The independent unit to which each row belongs, and how often each unit is repeated."""
        return np.arange(len(block)), block.freq_weights

    def parts(self, block: Block) -> Iterator[Block]:
        """Pieces of a block, short enough to hold their linear predictors for every coefficient that is not apart."""
        empty, placement = (
            self.predictors(block.take(slice(0)), np.zeros(self.layout.width)),
            self.placement(block.design),
        )
        return map(block.take, block.design.slices((len(placement.rest) + len(placement.slots)) * len(empty)))

    def scores(self, block: Block, gradient: Floats, groups: Ints, count: int) -> SplitRows:
        """As `crossprod` within groups, with a large factor's sums sparse."""
        placement = self.placement(block.design)
        if not placement.slots:
            return SplitRows.whole(self.crossprod(block, gradient, (groups, count)).T)

        def of_rows(rows: slice) -> SplitRows:
            part = block.take(rows)
            return placement.rows(part.design, lambda own: (self.predictors(part, own) * gradient[:, rows]).sum(axis=1))

        parts = block.design.slices(len(placement.rest) * len(gradient))
        return SplitRows.stacked(list(map(of_rows, parts))).summed(groups, count)

    def information(self, block: Block, derivatives: RowDerivatives) -> Gram:
        """Minus the Hessian."""
        if derivatives.information:
            return derivatives.information()
        return Gram.whole(self.information_along(block, derivatives, np.eye(self.layout.width)))

    def information_along(self, block: Block, derivatives: RowDerivatives, vectors: Floats) -> Floats:
        """Minus the Hessian, with each of `vectors` as an axis."""
        moves = self.predictors(block, vectors)
        return np.asarray(np.tensordot(moves, derivatives.hessian_times(moves), ([1, 2], [1, 2])))


def grouped_crossprod(design: Design, values: Floats, groups: Groups) -> Floats:
    """X'v for each group."""
    return design.crossprod(values)[None] if groups is None else design.crossprod_by(values, *groups)


def sums_by_code(values: Floats, codes: Ints, count: int, groups: Groups) -> Floats:
    """Groups × `count` codes."""
    members, size = groups or (0, 1)
    return np.bincount(members * count + codes, values, size * count).reshape(size, count).astype(float)
