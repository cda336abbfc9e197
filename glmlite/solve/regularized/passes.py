"""Passes over the rows that serve several fits at once: that to all the rows, and one for each fold left out.

A fit is a generator, which yields a `Request` whenever it needs the rows, and is sent the `Answer`. The requests of all
the fits share each pass, as two matrix products, so that the rows are read once for them all.

A block's rows are in order of their folds, whose codes are its one way of clustering.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from glmlite.arrays import TINY, Floats, is_constant
from glmlite.engine.layout import Layout
from glmlite.engine.rows import Block, Extent, Rows
from glmlite.engine.threads import map_in_order
from glmlite.families import Family
from glmlite.solve.glm.problem import summed_working
from glmlite.solve.glm.rescue import Deviance, barrier_terms
from glmlite.solve.regularized.curvature import Curvature
from glmlite.solve.regularized.working_set import WorkingSet

T = TypeVar("T")

# A row keeps this share of its expected information, where the observed is less or is negative.
_LEAST_CURVATURE = 1e-6
# Each fit under way holds a matrix of its own. The default's ten folds and the whole go together.
_AT_ONCE = 16
# With fewer columns, a fit's work between passes is the interpreter's, for which threads would only take turns.
_WORTH_THREADS = 100


@dataclass(frozen=True, eq=False)
class Folded:
    """A block, with the stretches of it that each fit uses."""

    block: Block
    _training: dict[int | None, list[tuple[slice, Block]]] = field(default_factory=dict)

    @cached_property
    def _rough(self) -> tuple[Floats, Any]:
        """Each dense column's norm, and the column over that in single precision."""
        dense = self.block.design.dense
        norms = np.sqrt(np.einsum("ij,ij->i", dense, dense)) + TINY
        return norms, np.divide(dense, norms[:, None], out=np.empty(dense.shape, np.float32), casting="same_kind")

    def rough_scores(self, values: Floats) -> Floats:
        """X'v of the dense columns to seven digits. That tells which would enter, and reads half as much memory."""
        (norms, columns), sizes = self._rough, np.abs(values).max(axis=1, keepdims=True, initial=TINY)
        return np.asarray(np.dot(columns, (values / sizes).astype(np.float32).T).T * norms * sizes)

    def held_out(self, fold: int) -> slice:
        return slice(*self.block.clusters[0].searchsorted([fold, fold + 1]))

    def training(self, fold: int | None) -> list[tuple[slice, Block]]:
        """The rows before a fold's and after them."""
        if fold not in self._training:
            size = len(self.block)
            out = slice(size, size) if fold is None else self.held_out(fold)
            parts = (part for part in (slice(0, out.start), slice(out.stop, size)) if part.start < part.stop)
            self._training[fold] = [(part, self.block.take(part)) for part in parts]
        return self._training[fold]


@dataclass(frozen=True, eq=False)
class Stage:
    """The rows and the deviance of a fit. An estimate on a boundary is reached through several."""

    rows: Rows[Folded]
    count: int
    layout: Layout
    family: Family
    barrier: float
    boundaries: list[float]

    @classmethod
    def of(cls, deviance: Deviance) -> "Stage":
        problem = deviance.problem
        return cls(
            problem.rows.map(Folded),
            problem.totals.stored,
            problem.layout,
            problem.family,
            deviance.barrier,
            deviance.boundaries,
        )


class Scores(IntEnum):
    """Which scores a fit wants, beside those of its working set."""

    NONE = 0
    ROUGH = 1
    EXACT = 2


class Request(NamedTuple):
    """Coefficients at which to evaluate a fit. They are zero outside its working set."""

    stage: Stage
    fold: int | None
    coefficients: Floats
    working: WorkingSet
    scores: Scores
    curvature: type[Curvature] | None


class Answer(NamedTuple):
    """The deviance is infinite where the coefficients are invalid. Outside the working set, the score may be NaN."""

    deviance: float
    score: Floats
    curvature: Curvature | None


Fitting: TypeAlias = Generator[Request, Answer, T]


def together(fits: Sequence[Fitting[T]]) -> list[T]:
    """Run some fits to their ends."""
    results: dict[Fitting[T], T] = {}

    def advance(answered: tuple[Fitting[T], Any]) -> tuple[Fitting[T], Request | None]:
        fit, answer = answered
        try:
            return fit, fit.send(answer)
        except StopIteration as end:
            results[fit] = end.value
            return fit, None

    for start in range(0, len(fits), _AT_ONCE):
        answered: list[tuple[Fitting[T], Answer | None]] = [(fit, None) for fit in fits[start : start + _AT_ONCE]]
        widest = 0
        while answered:
            advanced = map_in_order(advance, answered) if widest >= _WORTH_THREADS else map(advance, answered)
            asked = {fit: request for fit, request in advanced if request}
            widest = max((len(request.working.columns) for request in asked.values()), default=0)
            answered = []
            for stage in dict.fromkeys(request.stage for request in asked.values()):
                own = {fit: request for fit, request in asked.items() if request.stage is stage}
                answered += zip(own, _answers(stage, list(own.values())), strict=True)
    return [results[fit] for fit in fits]


def _answers(stage: Stage, requests: Sequence[Request]) -> list[Answer]:
    """One pass."""
    layout, used = stage.layout, WorkingSet.union(stage.layout, [request.working for request in requests])
    others = Scores.NONE if used.is_whole else max(request.scores for request in requests)
    # Only an intercept centres the columns, without which seven digits may be none.
    is_rough = others == Scores.ROUGH and layout.intercept
    coefficients = np.array([request.coefficients[used.columns] for request in requests])
    # The rows may be elsewhere, and what is sent to them must hold none.
    evaluate = partial(_evaluated, stage.family, stage.barrier, stage.boundaries)
    wanted = [(request.fold, request.working, request.curvature) for request in requests]

    def visit(folded: Folded) -> tuple[Floats, Floats, tuple[Any, ...]]:
        whole = folded.block.design
        design = used.design(whole)
        # Each fit's η gives way to its rows' scores.
        values = design.times(coefficients)
        deviances = np.empty(len(wanted))
        curvatures: list[Any] = []
        for at, (fold, working, kind) in enumerate(wanted):
            weights = np.zeros(len(design)) if kind else None
            deviances[at] = evaluate(folded, fold, values[at], weights)
            if kind and weights is not None:
                curvatures.append(kind.of_block(design if working is used else working.design(whole), weights))
            else:
                curvatures.append(None)
        if not is_rough:
            return deviances, (whole if others else design).crossprod(values), tuple(curvatures)
        scores = np.empty((len(values), layout.width))
        scores[:, layout.dense] = folded.rough_scores(values)
        scores[:, used.columns] = design.crossprod(values)
        return deviances, scores, tuple(curvatures)

    deviances, scores, curvatures = stage.rows.reduce(visit)
    answers = []
    for request, deviance, own, sums in zip(requests, deviances, scores, curvatures, strict=True):
        score = np.full(layout.width, np.nan)
        score[slice(None) if others else used.columns] = own
        curvature: Curvature | None = None
        if not np.isfinite(deviance + own.sum()):
            deviance = np.inf
        elif request.curvature:
            curvature = request.curvature(request.working.layout, sums)
        answers.append(Answer(float(deviance), score, curvature))
    return answers


def _evaluated(
    family: Family,
    barrier: float,
    boundaries: list[float],
    folded: Folded,
    fold: int | None,
    values: Floats,
    weights: Floats | None,
) -> float:
    """A fit's deviance in a block. `values` come as Xβ and leave as scores, and any `weights` are filled in."""
    total = 0.0
    for part, block in folded.training(fold):
        eta = values[part]
        if not is_constant(block.offset, 0):
            eta += block.offset
        if len(block.absent):
            eta[block.absent] = family.link.link(np.array([family.middle_mean]))
        if not (extent := Extent.of(eta)).within(family.eta_range):
            return np.inf
        deviance, score, weight = summed_working(family, block, eta, extent, False)
        if weights is not None and not (family.gentle_weights or family.is_least_squares):
            weight = np.maximum(family.observed_weight(eta, score, weight), _LEAST_CURVATURE * weight)
        for boundary in boundaries:
            terms = barrier_terms(barrier * block.total_weights, eta - boundary)
            deviance, score, weight = deviance + terms.deviance.sum(), score + terms.score, weight + terms.weight
        total += deviance
        values[part] = score
        if weights is not None:
            weights[part] = weight
    if fold is not None:
        values[folded.held_out(fold)] = 0.0
    return total
