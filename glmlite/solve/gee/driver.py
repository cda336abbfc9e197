"""The solution of the estimating equations, as an `Optimum` that has scores and no objective.

It starts from the GLM, which decides aliasing and separation. Steps of Fisher's scoring for β alternate with Newton's
for α. The errors of α and of the dispersion are sandwiches too, which allow for the error of β (Yan and Fine, 2004).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn, Self

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.engine import progress
from glmlite.engine.gram import Gram
from glmlite.engine.layout import Layout, View
from glmlite.engine.rows import Block, MemoryRows, Rows, merge_all
from glmlite.engine.threads import map_in_order
from glmlite.families import Family
from glmlite.solve.cholesky import InverseGram, invert, invert_by_qr
from glmlite.solve.gee.panel import Order, Part, Residuals, parts_of
from glmlite.solve.glm.driver import GLMOptimum, ProblemOptimum
from glmlite.solve.glm.scores import GLMScores
from glmlite.solve.newton import Budget, Control
from glmlite.solve.optimum import Refit

# Without a user's cap. Convergence is linear, and slow only with few clusters.
_MOST_ITERATIONS = 200
# With R's ε, the step that is left is below a millionth of a standard error.
_TIGHTENING = 1e-4
# Newton's method for α stops at a step of this share of its distance from ±1, which leaves about its square.
_NEAR_ROOT, _MOST_STEPS = 1e-3, 60
# Within the first of an end of its range, α has left it. It is then held at the second, or from below at zero.
_AT_THE_END, _HELD = 1e-9, 0.95
# A negative α may give a row of the largest cluster at most so many times the weight of one in a usual cluster.
_MOST_FAVOUR = 5
_HALVINGS = 30
# Steps that have made the dispersion so many times the plain fit's are diverging.
_DIVERGED = 1e4
# In η, for the slope of a Pearson residual.
_NUDGE = 1e-6


class Association(NamedTuple):
    """The working correlation's α, and the dispersion, each with its standard error."""

    alpha: float
    alpha_error: float
    dispersion: float
    dispersion_error: float
    is_held: bool
    """Whether α's own estimate is no correlation, so that it is held within its range."""


@dataclass(frozen=True, eq=False)
class GEEOptimum(ProblemOptimum):
    """Its scores are those of the whitened rows, by least squares."""

    whitened: Rows[Block]
    whitened_layout: Layout
    association: Association

    @property
    def rows(self) -> Rows[Block]:
        return self.whitened

    @property
    def scores(self) -> GLMScores:
        return GLMScores.of_least_squares(self.whitened_layout, self.solution.coefficients)

    def objective(self, view: View) -> None:
        return None

    def refit(self, view: View, origin: Floats) -> NoReturn:
        raise AssertionError("Estimating equations have no deviance by which to compare refits.")

    def score_statistic(self, smaller: Refit, view: View) -> NoReturn:
        raise AssertionError("Estimating equations have no refits.")

    def on(self, rows: Rows[Block]) -> Self:
        """The whitened rows have served for the covariance by now."""
        return replace(super().on(rows), whitened=MemoryRows([]))


def solve_gee(plain: GLMOptimum, order: Order, layout: Layout, control: Control, *, is_correlated: bool) -> GEEOptimum:
    """`order` has the rows that are present and not separated in the `plain` fit. `layout` is the whitened one."""
    family, view, budget = plain.problem.family, plain.inverse.gram.view, Budget(control, _MOST_ITERATIONS)
    parts, coefficients = parts_of(plain.finite, order, layout), plain.solution.coefficients
    here = _residuals(parts, family, coefficients)
    assert here, "The plain fit's means are valid."
    has_pairs = is_correlated and len(order.clusters.starts) < len(order.rows)
    alpha, is_held, last_drop, share = _first_alpha(here, order) if has_pairs else 0.0, False, np.inf, 1.0
    # The tolerance is in the plain fit's units, which no bad step can inflate.
    first, tolerance, lowest = _dispersion(here), _TIGHTENING * budget.epsilon, _lowest(order)
    rounding = (1e2 * EPS) ** 2 * sum(np.square(own.roots * own.eta).sum() for own in here)
    while True:
        whitened: list[Block] = []  # The last iteration's would otherwise be held beside the new ones.
        before, scale = alpha, _scale(here)
        if has_pairs and scale > 0 and not is_held:
            alpha, is_held = _root(here, alpha, scale, lowest)
        whitened, inverse, score = _least_squares(here, alpha, view)
        step = inverse.solve(score)
        drop = float(step @ score)
        converged = drop <= tolerance * first + rounding / (1 - abs(alpha)) and (alpha - before) ** 2 <= tolerance
        if converged or budget.left <= 0:
            break
        # Steps that grow are swinging about the solution.
        share, last_drop = max(share / 2, 0.1) if drop > last_drop else share, drop
        if (found := _stepped(parts, family, coefficients, share * step, _DIVERGED * first + rounding)) is None:
            break
        coefficients, here = found
        budget.used += 1
        progress.iteration(budget.used, sum(own.deviance for own in here))
    deviance = sum(own.deviance for own in here) + plain.finite.separated.deviance
    solution = replace(
        plain.solution,
        coefficients=coefficients,
        deviance=deviance,
        iterations=budget.used if has_pairs else plain.solution.iterations,
        converged=converged,
    )
    errors = _errors(here, family, whitened, inverse, alpha)
    association = Association(
        alpha, errors[0] if has_pairs and not is_held else np.nan, _dispersion(here), errors[1], is_held
    )
    rows = MemoryRows([replace(own, y=own.y + own.design.times(coefficients)) for own in whitened])
    return GEEOptimum(solution, inverse, plain.rms, plain.problem, rows, layout, association)


def _residuals(parts: list[Part], family: Family, coefficients: Floats) -> list[Residuals] | None:
    found = list(map_in_order(lambda part: part.at(family, part.block.predictor(coefficients)), parts))
    valid = [own for own in found if own and np.isfinite(own.pearson @ own.pearson + own.roots @ own.roots)]
    return valid if len(valid) == len(found) else None


def _stepped(
    parts: list[Part], family: Family, start: Floats, step: Floats, most: float
) -> tuple[Floats, list[Residuals]] | None:
    """The end of a step that is halved until the means are valid, and the dispersion is at `most` so large."""
    for halvings in range(_HALVINGS):
        coefficients = start + step / 2**halvings
        if (there := _residuals(parts, family, coefficients)) and _dispersion(there) <= most:
            return coefficients, there
    return None


def _lowest(order: Order) -> float:
    """The least α. A negative one has no fractional powers, and weights exchangeable rows by 1 / (1 + (n − 1) α)."""
    if order.gaps is not None:
        return 0.0 if (order.gaps % 1).any() else -1.0
    others = order.clusters.sizes - 1
    return float(-(_MOST_FAVOUR - 1) / max(_MOST_FAVOUR * others.max() - np.median(others), 1))


def _squares(here: list[Residuals]) -> float:
    return float(sum(own.part.repeats @ np.square(own.pearson) for own in here))


def _scale(here: list[Residuals]) -> float:
    """The φ of α's equation."""
    return _squares(here) / float(sum(own.part.block.weights @ own.part.repeats for own in here))


def _dispersion(here: list[Residuals]) -> float:
    return _squares(here) / float(sum(own.part.repeats.sum() for own in here))


def _first_alpha(here: list[Residuals], order: Order) -> float:
    """From neighbouring rows. Where gaps are many units long, Newton's method would find nothing near α = 0."""
    if order.gaps is None:
        return 0.0
    pearson, gaps = np.concatenate([own.pearson for own in here]), order.gaps[1:]
    neighbours = np.nan_to_num((pearson[1:] * pearson[:-1])[gaps > 0].mean() / np.square(pearson).mean())
    typical, is_whole = np.median(gaps[gaps > 0]), _lowest(order) < 0
    return float(
        np.clip(neighbours, -0.9, 0.9) if is_whole and typical == 1 else np.clip(neighbours, 0.05, 0.9) ** (1 / typical)
    )


def _root(here: list[Residuals], alpha: float, scale: float, lowest: float) -> tuple[float, bool]:
    """The α that solves its equation, from one nearby, and whether it had to be held within its range."""
    for _ in range(_MOST_STEPS):
        score, curvature, expected, _ = _pair_sums(here, alpha, scale)
        step = score / max(curvature, expected / 2) if expected > 0 else 0.0
        alpha = float(np.clip(alpha + step, lowest + (alpha - lowest) / 8, 1 - (1 - alpha) / 8))
        if min(alpha - lowest, 1 - alpha) < _AT_THE_END:
            return _HELD if step > 0 else 0.0, True
        if abs(step) < _NEAR_ROOT * min(alpha - lowest, 1 - alpha):
            break
    return alpha, False


def _pair_sums(here: list[Residuals], alpha: float, scale: float) -> Floats:
    return merge_all(map_in_order(lambda own: own.pair_terms(alpha, scale) @ own.part.repeats, here))


def _least_squares(here: list[Residuals], alpha: float, view: View) -> tuple[list[Block], InverseGram, Floats]:
    """The whitened rows, the inverse of their X'X, and the score."""

    def of_part(own: Residuals) -> tuple[Block, Gram, Floats]:
        block = own.whitened(alpha)
        return block, block.design.own_gram(block.total_weights), block.design.crossprod(block.total_weights * block.y)

    blocks, squares, scores = zip(*map_in_order(of_part, here), strict=True)
    gram = merge_all(squares).restrict(view)
    inverse = invert(gram) or invert_by_qr(gram, MemoryRows(blocks), lambda block: block.total_weights)
    return list(blocks), inverse, np.sum(scores, axis=0)


def _errors(
    here: list[Residuals], family: Family, whitened: list[Block], inverse: InverseGram, alpha: float
) -> tuple[float, float]:
    """The standard errors of α and of the dispersion, from each cluster's influence on them."""
    scale, dispersion = _scale(here), _dispersion(here)

    def through_beta(own: Residuals) -> Floats:
        """The gradients in β of Σ r² and of P′(α; √m r)."""
        nudges = _NUDGE * (np.abs(own.eta) + (family.eta_range[0] == -np.inf))
        slopes = ((own.part.at(family, own.eta - nudges) or own).pearson - own.pearson) / -nudges
        pairs = np.sqrt(own.part.block.weights) * own.part.correlation.others(alpha, own.paired)
        return own.part.block.design.crossprod(np.array([2 * own.pearson, pairs]) * slopes * own.part.repeats)

    directions = np.array([inverse.solve(own) for own in np.sum(list(map_in_order(through_beta, here)), axis=0)])

    rows = sum(own.part.repeats.sum() for own in here)
    weight = sum(own.part.repeats @ own.part.block.weights for own in here)
    _, curvature, _, products = _pair_sums(here, alpha, scale)

    def squared_influences(pair: tuple[Residuals, Block]) -> Floats:
        (own, block), part = pair, pair[0].part
        of_squares, of_pairs = block.design.times(directions) * block.y
        squares = np.square(own.pearson) + of_squares
        on_scale = (squares - scale * part.block.weights) / weight
        on_alpha = (own.pair_terms(alpha, scale)[0] + (of_pairs - products * on_scale) / scale) / curvature
        clusters = part.correlation.clusters
        by_cluster = clusters.sums(np.array([on_alpha, (squares - dispersion) / rows]))
        return np.square(by_cluster) @ part.repeats[clusters.starts]

    variances = merge_all(map_in_order(squared_influences, list(zip(here, whitened, strict=True))))
    return float(np.sqrt(variances[0])), float(np.sqrt(variances[1]))
