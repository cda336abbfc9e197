"""A mixed model's rows, and its criterion for some of the fixed effects.

The GLM without the random effects is fitted first. It finds what is aliased, and which rows are separated, as these
are certain whatever their groups' effects. It also gives the start, the scale of η, and axes in which X is orthonormal.

A large factor stays eliminated, as in `levels.py`, unless very many random effects are crossed with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import EPS, Bools, Floats, Ints, constant, finite_or_zero
from glmlite.engine.design import RandomRows
from glmlite.engine.rows import Block, Extent, blocks_in
from glmlite.engine.threads import map_in_order
from glmlite.families import Family, Gaussian
from glmlite.limits import MOST_CROSSED_EFFECTS
from glmlite.solve.densities import Responses, density_of, own_parameter
from glmlite.solve.glm.driver import GLMOptimum
from glmlite.solve.glm.problem import Problem, working
from glmlite.solve.mixed.axes import Axes
from glmlite.solve.mixed.cholesky import Elimination
from glmlite.solve.mixed.design import Factor
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.levels import Columns, Joint, Nesting
from glmlite.solve.mixed.linear import Linear
from glmlite.solve.mixed.space import Space
from glmlite.solve.mixed.terms import RandomTerms

# A start has standard deviations of at least this many units, since zero is stationary.
_LEAST_START = 0.2
# Residuals below this share of the response are its rounding.
_ROUNDING = 100 * EPS
# A large factor stays eliminated with up to so many crossed effects for each level in a linear model, and in any other
# with up to so many gradients for each level in its Hessian.
_CROSSED_FOR_A_LEVEL, _GRADIENTS_FOR_A_LEVEL = 2.0, 0.5


class Method(NamedTuple):
    """Which likelihood is maximised."""

    reml: bool
    nodes: int | None
    """For each group's integral: 1 for Laplace's approximation, or None for as many as are needed."""


def is_linear(family: Family) -> bool:
    """Whether the likelihood is exact, as that of a linear mixed model."""
    return isinstance(family, Gaussian) and family.is_least_squares


@dataclass(frozen=True, eq=False)
class MixedProblem:
    """A GLM's problem whose blocks have random-effects terms. These must be in memory."""

    glm: Problem
    counts: tuple[int, ...]
    """The number of groups in each term."""

    @cached_property
    def blocks(self) -> list[Block]:
        """With only the rows that are present."""
        blocks = blocks_in(self.glm.rows)
        return [block.take(np.flatnonzero(block.total_weights)) if len(block.absent) else block for block in blocks]

    @cached_property
    def responses(self) -> Responses:
        columns = zip(*((own.y, own.weights, own.freq_weights, own.trials) for own in self.blocks), strict=True)
        return Responses(*map(_joined, columns))

    @cached_property
    def terms(self) -> RandomTerms:
        by_term = zip(*(block.design.random for block in self.blocks), strict=True)
        rows = [RandomRows(*map(_joined, zip(*own, strict=True))) for own in by_term]
        return RandomTerms.of(rows, self.counts)

    @cached_property
    def elimination(self) -> Elimination:
        return Elimination(self.terms.design)

    @property
    def levels(self) -> Ints:
        """The columns of the factor that a GLM eliminates."""
        return self.glm.layout.apart

    @cached_property
    def nesting(self) -> Nesting | None:
        """That of the random factors in it; None unless it stays eliminated."""
        if not len(self.levels):
            return None
        factors = self.terms.design.factors
        nesting = Nesting.of(factors, self._level_codes(self.levels))
        crossed = [factors[at] for at in nesting.crossed]
        if is_linear(self.glm.family):
            work, most = sum(own.size for own in crossed), _CROSSED_FOR_A_LEVEL
        else:
            # One for each effect, and one for each of a group's entries in H.
            work, most = sum(own.size * (len(own.columns) + 3) // 2 for own in crossed), _GRADIENTS_FOR_A_LEVEL
        return nesting if work <= min(most * len(self.levels), MOST_CROSSED_EFFECTS) else None

    def _level_codes(self, columns: Ints) -> Ints:
        """Each row's position among some of the `levels`. A row that is in none of them counts as in the first."""
        layout, at = self.glm.layout, self.glm.layout.diagonal_group
        assert at is not None
        positions = np.zeros(layout.width)
        positions[columns] = np.arange(len(columns))
        of_cells = ((layout.groups[at].coding != 0) @ positions[self.levels]).astype(np.intp)
        return np.asarray(of_cells[_joined([block.design.codes[at] for block in self.blocks])])

    def _columns(self, axes: Axes, elimination: Elimination, rows: Bools | None) -> Columns:
        joint = Joint.plain(elimination)
        if len(axes.levels):
            assert self.nesting
            codes, entries = self._level_codes(axes.levels), axes.of_levels(np.ones((1, len(axes.levels))))
            factor = Factor(codes if rows is None else codes[rows], len(axes.levels), self._times(entries, rows))
            joint = Joint.of(elimination.design, factor, self.nesting)
        return Columns(self._times(axes.dense, rows), joint)

    def setting(self, glm: GLMOptimum, origin: Floats, *, reml: bool) -> "Setting":
        """For the columns that a GLM estimated on top of `origin`."""
        family, rows, elimination, separated = self.glm.family, self.responses, self.elimination, None
        origin = origin + glm.solution.coefficients
        by_block = map_in_order(partial(_working, family, origin), self.blocks)
        eta, scores, weights = map(_joined, zip(*by_block, strict=True))
        if (kept := self._not_separated(glm)) is not None:
            separated = glm.finite.separated.deviance, rows
            rows = Responses(*(column[kept] for column in (rows.y, rows.weights, rows.freq_weights, rows.trials)))
            elimination = Elimination(self.terms.design.take(kept))
            eta, scores, weights = eta[kept], scores[kept], weights[kept]
        # The columns then have a weighted mean square of 1, so that the fixed effects are in units of η too.
        length = float(np.sqrt(weights.sum())) or 1.0
        axes = Axes.of(self.glm.layout, glm.inverse.covariance(), length, eliminates=self.nesting is not None)
        columns = self._columns(axes, elimination, kept)
        pearson = float(np.divide(scores**2, weights, out=np.zeros_like(eta), where=weights > 0).sum())
        count, own = float(rows.freq_weights.sum()), own_parameter(family)
        least = _rounding(family, rows) if own == "dispersion" else 0.0
        # Pearson's residuals vanish in rows that the GLM gives up on. Their deviances do not.
        dispersion = max(pearson / count, glm.solution.deviance / count, least) if own == "dispersion" else 1.0
        unit = float(np.sqrt(max(pearson, dispersion * count) / weights.sum())) if weights.any() else 1.0
        criterion: Laplace | Linear
        if is_linear(family):
            log_scale = -2 * axes.log_volume(glm.inverse.gram.view.columns) if reml else None
            space = Space(0, self.terms.places, own, unit)
            criterion = Linear.of(space, elimination, columns, rows.y - eta, rows, log_scale)
        else:
            space = Space(len(axes), self.terms.places, own, min(unit, _natural_change(self.glm)), len(axes.levels))
            criterion = Laplace(space, columns, eta, density_of(family, rows, separated), elimination)
        spreads = np.nan_to_num(_moment_spreads(elimination, scores, weights, dispersion))
        return Setting(criterion, origin, axes, dispersion, least, spreads.clip(_LEAST_START * space.unit, space.unit))

    def nearest(self, coefficients: Floats, setting: "Setting", glm: GLMOptimum) -> Floats:
        """The fixed effects of a setting whose η is closest to that of some centred coefficients."""
        assert isinstance(setting.criterion, Laplace)
        (away,) = self._times((coefficients - setting.origin)[None], self._not_separated(glm))
        return setting.criterion.columns.least_squares(away)

    def _not_separated(self, glm: GLMOptimum) -> Bools | None:
        recession = glm.solution.recession
        return _joined([recession.signs(block.design) == 0 for block in self.blocks]) if recession else None

    def _times(self, vectors: Floats, rows: Bools | None) -> Floats:
        """The product of X with each of some vectors, in some rows or all."""
        ends = np.cumsum([len(block) for block in self.blocks])
        products = np.empty((len(vectors), ends[-1]))

        def fill(at: int) -> None:
            products[:, ends[at] - len(self.blocks[at]) : ends[at]] = self.blocks[at].design.times(vectors)

        list(map_in_order(fill, range(len(ends))))
        return products if rows is None else products[:, rows]


@dataclass(frozen=True, eq=False)
class Setting:
    """A criterion, whose fixed effects are counted from a GLM's estimate."""

    criterion: Laplace | Linear
    origin: Floats
    axes: Axes
    dispersion: float
    """The GLM's."""
    least_dispersion: float
    """That which the rounding of the responses alone would give."""
    spreads: Floats
    """A first standard deviation for each column of Z."""

    def scaled(self, vector: Floats, factor: float) -> Floats:
        """The vector that multiplies Xβ + Zb by a factor."""
        coefficients, loading, own = self.criterion.space.split(vector)
        origin = self.axes.nearest(self.origin)
        return self.criterion.space.joined(factor * (coefficients + origin) - origin, factor * loading, own)

    def start(self, spreads: Floats | None = None) -> Floats:
        """The vector of the GLM's estimate, with independent random effects."""
        space, criterion, dispersion = self.criterion.space, self.criterion, self.dispersion
        if isinstance(criterion, Linear):
            dispersion = float(
                np.clip(np.nan_to_num(criterion.dispersion, nan=dispersion / 2), self.least_dispersion, dispersion)
            )
        own = space.shape_unit / 2 if space.own == "shape" else np.log(dispersion)
        return space.joined(np.zeros(space.fixed), np.diag(self.spreads if spreads is None else spreads), own)


def _joined(parts: Sequence[Any]) -> Any:
    """The blocks' values along their last axis. A constant column stays one."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if all(part.strides[-1] == 0 and part.size for part in parts):
        return constant(first.flat[0], sum(part.shape[-1] for part in parts)).reshape(*first.shape[:-1], -1)
    return np.concatenate(parts, axis=-1)


def _working(family: Family, coefficients: Floats, block: Block) -> tuple[Floats, Floats, Floats]:
    """Each row's η, score and working weight in a GLM."""
    eta = block.predictor(coefficients)
    _, scores, weights = working(family, block, eta, Extent.of(eta), clamp=False)
    return eta, finite_or_zero(scores), finite_or_zero(weights)


def _rounding(family: Family, rows: Responses) -> float:
    """The dispersion of responses that differ from their means by rounding alone."""
    squares = np.square(_ROUNDING * rows.y) * rows.total_weights / family.variance(rows.y)
    return float(finite_or_zero(squares).sum() / rows.freq_weights.sum()) or _ROUNDING**2


def _natural_change(glm: Problem) -> float:
    """The change in η that multiplies an ordinary mean, or even odds, by e. It is 1 for the log and the logit."""
    low, high = glm.family.means
    means = (
        low + (high - low) * np.array([0.5, np.e / (1 + np.e)]) if high < np.inf else glm.ordinary_mean * np.exp([0, 1])
    )
    return float(np.ptp(glm.family.link.link(means))) or np.inf


def _moment_spreads(elimination: Elimination, scores: Floats, weights: Floats, dispersion: float) -> Floats:
    """For each column of Z, from how far its groups' scores exceed what their information I leads one to expect."""
    design = elimination.design
    gram, sums, spreads = design.gram(weights), design.sums(scores), []
    for f, own in enumerate(design.effects):
        information = gram[f, f].diagonal().T
        excess = np.square(sums[own].reshape(information.shape)) / information - dispersion
        spreads.append(np.sqrt(np.nansum(excess, axis=1).clip(0) / information.sum(axis=1)))
    return np.concatenate(spreads)
