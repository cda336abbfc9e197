"""A GLM on row blocks, and one pass over them.

At the coefficients β, (p,), a pass sums the deviance Σ mᵢ d(yᵢ, μᵢ), the score X'Wr and the expected information X'WX,
with the prior weights m and the working weights and residuals of IRLS. A bound is an end of the mean's range. One that
a finite η reaches is a boundary, on which the estimate may lie. One that needs an infinite η allows separation.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from glmlite.arrays import Floats, is_constant
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import Layout, View
from glmlite.engine.rows import Block, Extent, Rows, merge
from glmlite.families import Family, Working
from glmlite.families.links import WHOLE_LINE
from glmlite.solve.cholesky import InverseGram, invert, invert_by_qr
from glmlite.solve.newton import Evaluation, Objective
from glmlite.solve.solution import Directions

# Within this, y − μ keeps ten digits without the care that the tails need.
_MODERATE = (-14.0, 14.0)
R_DEVIANCE_FLOOR = 0.1
"""What R adds to the deviance in its test of convergence, so that an exact fit can pass."""
# Residuals of a millionth of the mean give about this share of its square. A constant response has no other scale.
_LEAST_NULL_DEVIANCE = 1e-12


class Totals(NamedTuple):
    """Sums over the rows that are present."""

    stored: int
    """The number of rows, each of which may stand for several `observations`."""
    observations: float
    weight: float
    weighted_y: float
    y: Extent
    weights: Extent

    @classmethod
    def of(cls, block: Block) -> "Totals":
        y, total_weights, freq_weights = block.y, block.total_weights, block.freq_weights
        if is_constant(total_weights, 1):
            return cls(len(y), len(y), len(y), y.sum(), Extent.of(y), Extent(1.0, 1.0))
        if len(block.absent):
            y, total_weights, freq_weights = (
                np.delete(column, block.absent) for column in (y, total_weights, freq_weights)
            )
        return cls(
            len(y),
            freq_weights.sum(),
            total_weights.sum(),
            (total_weights * y).sum(),
            Extent.of(y),
            Extent.of(total_weights),
        )


class Sums(NamedTuple):
    """What one pass returns. A block with an invalid η gives an infinite deviance and nothing else."""

    deviance: float
    eta: Extent
    score: Floats | None = None
    gram: GramSums | None = None
    weight: float | None = None


class SeparatedSums(NamedTuple):
    """What separated rows still add to the sums, which is nothing unless their responses lie beyond the means."""

    deviance: float
    pearson: float


_NONE_SEPARATED = SeparatedSums(0.0, 0.0)


@dataclass(slots=True, eq=False)
class Point:
    """The deviance and its derivatives at some centred coefficients, or at the starting means if None."""

    coefficients: Floats | None
    clamp: bool
    deviance: float
    eta: Extent
    score: Floats
    gram: Gram | None
    weight: float
    """The sum of the weights in `gram`."""

    def moved(self, step: Floats) -> Floats:
        """The coefficients after a step. From the starting means, the step is the coefficients themselves."""
        return (0.0 if self.coefficients is None else self.coefficients) + step


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows to be fitted, with their family."""

    rows: Rows[Block]
    layout: Layout
    family: Family
    separated: SeparatedSums = _NONE_SEPARATED

    @cached_property
    def totals(self) -> Totals:
        return self.rows.reduce(Totals.of)

    def knowing(self, totals: Totals) -> "Problem":
        """The same problem, spared the pass that would find its totals."""
        vars(self)["totals"] = totals
        return self

    def on(self, rows: Rows[Block]) -> "Problem":
        """The same problem on other blocks of the same observations."""
        return replace(self, rows=rows).knowing(self.totals)

    def with_family(self, family: Family) -> "Problem":
        return replace(self, family=family).knowing(self.totals)

    def without_separated(self, direction: Directions) -> "Problem":
        """The problem with the rows that a direction of recession moves made absent."""
        family, separated = self.family, self.separated

        def at_the_limit(block: Block) -> SeparatedSums:
            signs = direction.signs(block.design)
            moved = (signs != 0) & (block.total_weights > 0)
            y, total_weights, mu = (
                block.y[moved],
                block.total_weights[moved],
                family.link.inverse(signs[moved] * np.inf),
            )
            return SeparatedSums(
                total_weights @ family.unit_deviance(y, mu), total_weights @ (np.square(y - mu) / family.variance(mu))
            )

        if self.has_responses_beyond:
            separated = merge(separated, self.rows.reduce(at_the_limit))
        rows = self.rows.map(lambda block: block.without(direction.signs(block.design) != 0))
        return replace(self, rows=rows, separated=separated)

    @cached_property
    def ordinary_mean(self) -> float:
        """The response's mean, moved inside the range of means if it is not."""
        totals = self.totals
        low, high = self.family.means
        mean = totals.weighted_y / totals.weight if totals.weight else np.nan
        if low < mean < high:
            return float(mean)
        if np.isfinite(low) and np.isfinite(high):
            return (low + high) / 2
        above = max(totals.y.high - low, 0) if totals.weight else 0
        return float(np.nan_to_num(low, neginf=0.0) + above) or 0.5

    def touched_bounds(self) -> list[tuple[float, float]]:
        """Each bound of the mean at which some response lies, with the η that gives it."""
        low, high = self.family.means
        at_low, at_high = self.family.eta_at_bounds
        touched = []
        if self.totals.y.low <= low:
            touched.append((low, at_low))
        if self.totals.y.high >= high:
            touched.append((high, at_high))
        return touched

    @property
    def has_responses_beyond(self) -> bool:
        """Whether some response lies where no mean can, as a negative one does under the log link."""
        low, high = self.family.means
        return self.totals.y.low < low or self.totals.y.high > high

    def reachable_bounds(self) -> list[float]:
        """The touched bounds that a finite η reaches."""
        return [mean for mean, eta in self.touched_bounds() if math.isfinite(eta)]

    @cached_property
    def barrier_boundaries(self) -> list[float]:
        """The boundaries that need a barrier: every response's deviance stays finite there, as a Gaussian's at 0."""
        family, ordinary = self.family, np.array([self.ordinary_mean])
        ends = zip(family.means, family.eta_at_bounds, strict=True)
        return [
            eta
            for mean, eta in ends
            if math.isfinite(eta) and np.isfinite(family.unit_deviance(ordinary, np.array([mean])))
        ]

    @cached_property
    def boundaries(self) -> list[float]:
        """The finite ends of η's range at which the estimate may lie."""
        if self.family.eta_range == WHOLE_LINE:
            return []
        return sorted({*self.barrier_boundaries, *(eta for _, eta in self.touched_bounds() if math.isfinite(eta))})

    @cached_property
    def deviance_floor(self) -> float:
        """What tolerances add to the deviance: R's 0.1, but less where the response's own scale is tiny."""
        family, mean = self.family, self.ordinary_mean
        if family.fixed_dispersion and self.totals.weight >= 1:
            return R_DEVIANCE_FLOOR
        null = self.rows.reduce(
            lambda block: (block.total_weights * family.unit_deviance(block.y, np.full(len(block), mean))).sum()
        )
        least = _LEAST_NULL_DEVIANCE * self.totals.weight * mean**2 / family.variance(np.array([mean]))[0]
        return R_DEVIANCE_FLOOR * float(min(1.0, np.fmax(null, least) or 1.0))

    def negligible(self, drop: float, deviance: float, epsilon: float) -> bool:
        """Whether a drop in deviance is within `epsilon`. Most are so without the pass that finds the floor."""
        return drop <= epsilon * deviance or drop <= epsilon * (deviance + self.deviance_floor)

    def evaluate(
        self, coefficients: Floats | None, *, gram: bool, clamp: bool = False, rough: bool = False
    ) -> Point | None:
        """One pass over the rows; None if the coefficients are invalid.

        With `clamp`, an extreme η is limited as in R. A `rough` X'WX is formed in single precision.
        """
        family = self.family

        def visit(block: Block) -> Sums:
            eta = predictor(family, block, coefficients)
            extent = Extent.of(eta)
            if not extent.within(family.eta_range):
                return Sums(np.inf, extent)
            deviance, score, weight = summed_working(family, block, eta, extent, clamp)
            if coefficients is None:
                score = score + weight * (eta - block.offset)
            if not gram:
                return Sums(deviance, extent, block.design.crossprod(score))
            if family.constant_weights and extent.within(family.link.plain_range):
                weight = block.total_weights
            design = block.design
            return Sums(deviance, extent, design.crossprod(score), design.gram(weight, rough=rough), weight.sum())

        return self.point(coefficients, clamp, self.rows.reduce(visit))

    def point(self, coefficients: Floats | None, clamp: bool, sums: Sums) -> Point | None:
        """The merged sums of a pass as a point, if they are finite."""
        if sums.score is None or not math.isfinite(sums.deviance + np.add.reduce(sums.score) + (sums.weight or 0)):
            return None
        gram = Gram.assemble(self.layout, sums.gram) if sums.gram else None
        deviance = float(sums.deviance) + self.separated.deviance
        return Point(coefficients, clamp, deviance, sums.eta, sums.score, gram, sums.weight or 0.0)

    def inverse(self, point: Point, view: View) -> InverseGram:
        """The inverse of the expected information at a point."""
        with_gram = point if point.gram else self.evaluate(point.coefficients, gram=True, clamp=point.clamp)
        assert with_gram and with_gram.gram
        return self.inverted(with_gram.gram.restrict(view), point.coefficients, point.clamp)

    def inverted(self, gram: Gram, coefficients: Floats | None, clamp: bool = False) -> InverseGram:
        """The inverse of the expected information `gram`, from the rows if it is ill conditioned."""
        family = self.family
        return invert(gram) or invert_by_qr(
            gram, self.rows, lambda block: working_at(family, block, coefficients, clamp).weight
        )

    def scoring_objective(self, view: View) -> Objective:
        """The deviance over a view, with the expected information as its curvature."""

        def evaluation(coefficients: Floats, curvature: bool) -> Evaluation | None:
            if (point := self.evaluate(coefficients, gram=True)) is None:
                return None
            return Evaluation(point.deviance, point.score, partial(self.inverse, point, view), point.gram)

        return evaluation

    def with_offset(self, coefficients: Floats) -> "Problem":
        """The problem with these coefficients' part of η moved into the offset."""
        return replace(self, rows=self.rows.map(lambda block: replace(block, offset=block.predictor(coefficients))))


def predictor(family: Family, block: Block, coefficients: Floats | None) -> Floats:
    """η, or that of the starting means. Absent rows get a harmless value, since theirs may be invalid."""
    if coefficients is None:
        eta = np.array(family.link.link(family.start(block.y, block.trials)))
    else:
        eta = block.predictor(coefficients)
    if len(block.absent):
        eta[block.absent] = family.link.link(np.array([family.middle_mean]))
    return eta


def working(family: Family, block: Block, eta: Floats, extent: Extent, clamp: bool) -> Working:
    """Each row's part in an iteration. Where η is extreme, R clamps it, and we otherwise work in logs."""
    if extent.within(family.link.plain_range):
        return family.working(block.y, block.total_weights, eta)
    if clamp:
        return family.working_at(block.y, block.total_weights, *family.link.clamped(eta))
    return family.working_in_tails(block.y, block.total_weights, eta)


def summed_working(
    family: Family, block: Block, eta: Floats, extent: Extent, clamp: bool
) -> tuple[float, Floats, Floats]:
    """As `working`, with the deviance summed."""
    has_shortcut = family.takes_trials and extent.within(_MODERATE) and block.has_binary_response
    if has_shortcut and (quick := family.working_on_trials(block.y, block.total_weights, eta)):
        return quick
    deviance, score, weight = working(family, block, eta, extent, clamp)
    return deviance.sum(), score, weight


def working_at(family: Family, block: Block, coefficients: Floats | None, clamp: bool = False) -> Working:
    """As `working`, from the coefficients."""
    eta = predictor(family, block, coefficients)
    return working(family, block, eta, Extent.of(eta), clamp)


def sides(family: Family, block: Block) -> Floats:
    """+1 or −1 for rows whose response is a mean that only η = ±∞ gives."""
    signs = np.zeros(len(block))
    at_bounds = (block.y <= family.means[0], block.y >= family.means[1])
    for at_bound, eta in zip(at_bounds, family.eta_at_bounds, strict=True):
        if np.isinf(eta):
            signs += np.sign(eta) * at_bound
    signs[block.absent] = 0.0
    return signs


def present(block: Block) -> Floats:
    """1 for each row that takes part in the fit, else 0."""
    return (block.total_weights > 0).astype(float)
