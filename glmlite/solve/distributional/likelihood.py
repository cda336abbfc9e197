"""The likelihood of any `Density`, whose linear predictors each take some columns of one design.

With a row's weight w, and the gradient g and the Hessian H of its log density, predictors j and l with the columns
Xⱼ and Xₗ have the score Xⱼ'(w gⱼ) and the information −Xⱼ' diag(w Hⱼₗ) Xₗ.

The design always has a column of ones, and its other columns are centred. A predictor without an intercept puts
back what centring took, through that column.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, pairwise

import numpy as np

from glmlite.arrays import Bools, Floats, Ints, is_constant
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout, View
from glmlite.engine.rows import Block
from glmlite.solve.distributional.density import Density
from glmlite.solve.likelihood.base import Groups, Likelihood, RowDerivatives, grouped_crossprod
from glmlite.solve.likelihood.placement import NO_COEFFICIENT

Pairs = dict[tuple[int, int], Floats]
"""A weight for each row, for each pair of linear predictors."""


@dataclass(frozen=True, eq=False)
class Distributional(Likelihood):
    """Its coefficients are all of the first linear predictor's, then all of the next one's."""

    density: Density
    centre: Floats
    """That of the design's columns."""
    columns: tuple[Ints, ...]
    """Those of each linear predictor in the design. An intercept is column 0, and comes first."""
    mean_weight: float = 1.0

    @property
    def unit_weight(self) -> float:
        return min(self.mean_weight, 1.0)

    @cached_property
    def spans(self) -> list[slice]:
        """Each linear predictor's coefficients."""
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, self.columns)]).tolist())]

    @cached_property
    def layout(self) -> Layout:
        centre = np.concatenate([self.centre[own] * (0 in own[:1]) for own in self.columns])
        spans = [span for span, own in zip(self.spans, self.columns, strict=True) if 0 in own[:1]]
        shifts = np.zeros((len(spans), len(centre)))
        for shift, span in zip(shifts, spans, strict=True):
            shift[span] = centre[span]
        return Layout.of_coefficients(centre, np.array([span.start for span in spans], dtype=np.intp), shifts)

    @cached_property
    def _uncentring(self) -> list[Floats]:
        """For each linear predictor, what a unit of each of its coefficients adds to that of the ones."""
        return [self.centre[own] - self.layout.centre[span] for own, span in zip(self.columns, self.spans, strict=True)]

    @cached_property
    def _is_constant(self) -> list[bool]:
        """Whether each linear predictor has no term, and so needs no product with the design."""
        return [not own.any() for own in self.columns]

    @property
    def is_concave(self) -> bool:
        return self.density.is_concave

    @property
    def has_plateaus(self) -> bool:
        return not self.is_concave

    def predictors(self, block: Block, vectors: Floats) -> Floats:
        return self.times(block.design, vectors)

    def times(self, design: Design, vectors: Floats) -> Floats:
        """As `predictors`, for a design or for its slopes."""
        spread = np.zeros((*vectors.shape[:-1], len(self.columns), len(self.centre)))
        for at, (own, span) in enumerate(zip(self.columns, self.spans, strict=True)):
            spread[..., at, own] = vectors[..., span]
            spread[..., at, 0] += vectors[..., span] @ self._uncentring[at]
        return design.times(spread.reshape(-1, len(self.centre))).reshape(*spread.shape[:-1], len(design))

    def crossprod(self, block: Block, gradient: Floats, groups: Groups = None) -> Floats:
        return self.transposed_times(block.design, gradient, groups)

    def transposed_times(self, design: Design, gradient: Floats, groups: Groups = None) -> Floats:
        """As `crossprod`, for a design or for its slopes."""
        return np.hstack([self._own(at, grouped_crossprod(design, own, groups)) for at, own in enumerate(gradient)])

    def _own(self, predictor: int, sums: Floats) -> Floats:
        """Sums for the design's columns, along the last axis, as those for a linear predictor's coefficients."""
        return np.asarray(sums[..., self.columns[predictor]] + sums[..., :1] * self._uncentring[predictor])

    def limits(self, block: Block) -> Floats:
        """+1 or −1 for each margin that has run off, and else 0."""
        if self.recession is None:
            return np.zeros((len(self.density.margins), 1))
        return self.recession.first_signs(self.margins(block, self.recession.vectors))

    def eta(self, block: Block, coefficients: Floats) -> Floats:
        """The linear predictors with their offsets, in the limit if there is one."""
        eta = self.with_offsets(self.predictors(block, coefficients), block.offset)
        return eta if self.recession is None else self.density.in_the_limit(eta, self.limits(block))

    @staticmethod
    def with_offsets(eta: Floats, offset: Floats) -> Floats:
        """Add, in place, the offset of the first linear predictor or those of the first few."""
        if not is_constant(offset, 0):
            eta[: len(np.atleast_2d(offset))] += offset
        return eta

    def derivatives(self, block: Block, coefficients: Floats) -> RowDerivatives:
        own = self.density.log_density(block, self.eta(block, coefficients))
        if not is_constant(weights := self.density.weights(block), 1):
            own = own.times(weights)
            # A row that has no weight may have no valid density either.
            for values in (own.value, *own.gradient.values(), *own.hessian.values()):
                values[block.absent] = 0.0
        gradient = np.zeros((len(self.columns), len(block)))
        for at, values in own.gradient.items():
            gradient[at] = values

        information = partial(self.square, block.design, own.hessian, -1.0)
        return RowDerivatives(
            -2 * float(own.value.sum()), gradient, lambda moves: -own.hessian_times(moves), information
        )

    def places(self) -> list[Ints]:
        places = np.full((len(self.columns), len(self.centre)), NO_COEFFICIENT)
        for place, own, span in zip(places, self.columns, self.spans, strict=True):
            place[own] = np.r_[span]
        return list(places)

    @cached_property
    def _with_intercepts(self) -> tuple["Distributional", View] | None:
        """If a predictor has no intercept: the likelihood in which each has, and the view that holds these at zero."""
        if not any(own.any() for own in self._uncentring):
            return None
        wider = replace(self, columns=tuple(own if 0 in own[:1] else np.r_[0, own] for own in self.columns))
        held = [span.start for span, own in zip(wider.spans, self.columns, strict=True) if 0 not in own[:1]]
        return wider, View.of(wider.layout, np.delete(np.arange(wider.layout.width), held))

    def square(self, design: Design, pairs: Pairs, factor: float = 1.0) -> Gram:
        """The matrix whose block for each pair of linear predictors is Xⱼ'WXₗ, times a factor."""
        if self._with_intercepts:
            wider, view = self._with_intercepts
            return replace(wider.square(design, pairs, factor).restrict(view), view=View.of(self.layout))
        products = {
            pair: design.crossprod(weights) if self._is_constant[pair[1]] else design.own_gram(weights, signed=True)
            for pair, weights in pairs.items()
        }
        return self.placement(design).joined(products).scaled(factor)

    def square_of_margins(self, block: Block) -> Gram:
        """Σ w aa' over the rows a of the margins that are still `informing`."""
        margins, weights = self.density.margins, self.informing(block) * self.density.weights(block)
        pairs = combinations_with_replacement(range(len(self.columns)), 2)
        shares = {(one, other): margins[:, one] * margins[:, other] for one, other in pairs}
        return self.square(block.design, {pair: own @ weights for pair, own in shares.items() if own.any()})

    def expected_square(self, block: Block, coefficients: Floats) -> Gram:
        """Fisher's information."""
        hessian, weights = (
            self.density.expected_hessian(block, self.eta(block, coefficients)),
            self.density.weights(block),
        )
        pairs = {pair: np.where(weights > 0, own * weights, 0.0) for pair, own in hessian.items()}
        return self.square(block.design, pairs, -1.0)

    def margins(self, block: Block, vectors: Floats) -> Floats:
        moves, margins = self.predictors(block, vectors), self.density.margins
        return moves if len(margins) == len(self.columns) else margins @ moves

    def sides(self, block: Block) -> Floats:
        return self.density.sides(block)

    def informing(self, block: Block) -> Bools:
        limits = self.limits(block)
        is_open = (limits == 0) & ~self.density.idle(limits)
        return np.asarray(is_open & self.density.informed(block) & (block.total_weights > 0))

    def observations(self, block: Block) -> Floats:
        return block.freq_weights * (block.weights > 0)

    def separated(self, block: Block) -> Bools:
        return np.asarray(self.reached(block)[: self.density.parts].any(axis=0))

    def reached(self, block: Block) -> Floats:
        """As `limits`, for the linear predictors alone, in the rows that tell of them."""
        return np.asarray(self.limits(block) * self.density.informed(block) * (block.total_weights > 0))[
            : len(self.columns)
        ]
