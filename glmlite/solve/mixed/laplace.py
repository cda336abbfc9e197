"""Laplace's approximation to a mixed model's likelihood, and its gradient.

With η = Xβ + Au, A = ZΛ and standard normal u, the conditional mode solves g = A'r + u = 0. With H = I + A'WA there,

    f = Σρ + ½ u'u + ½ log |H|.

W is the observed information. The mode moves with the parameters, which one more solve allows for. With C = H⁻¹,

    hᵢ = aᵢ'C aᵢ,    c = ½ w′h,    v = C (A'c + g),    t = c − w Av,

    df/dβ = X'(r + t),    df/dΛ = Σⱼ [Z'(r + t)]ⱼ uⱼ' − (Z'r)ⱼ vⱼ' + (Z'WAC)ⱼⱼ,

summed over the groups j. The g in v, and g'Cg/2 − v'g added to f, cancel the leading error of a mode that is not exact.

Where the loss is not convex, H can come near to singular, and f then has spikes. Its H can instead have the expected
information, as in lme4. That changes h, w′ and the last term above, and v stays as it is.

The stand-in for the Hessian is the average information: X'PX for β, and ½ eₐ'P e_b for the entries of Λ, where
P = W − WACA'W and eₐ = Aₐu − AAₐ'r.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from glmlite.arrays import EPS, Floats, finite_or_zero, is_constant
from glmlite.engine.design import weighted_products
from glmlite.limits import MOST_SHARPNESS
from glmlite.solve.covariance import Covariance
from glmlite.solve.densities import Density, Losses
from glmlite.solve.mixed.cholesky import Cholesky, Elimination
from glmlite.solve.mixed.design import Blocks, RandomDesign
from glmlite.solve.mixed.levels import Columns
from glmlite.solve.mixed.search import DIFFERENCE, Criterion, Findings, Information, Point
from glmlite.solve.mixed.space import Space

# A mode that is further than this, in its standard deviations, may be anywhere.
_LOOSEST = 0.3
# Under a link that is steep in the tails, Newton's method can take tens of steps.
_MOST_STEPS = 60
# The shares of a step that are tried. One that two halvings do not mend is out by orders of magnitude.
_CUTS = (1.0, 0.5, *(0.25 ** np.arange(1, 14)))
# A search that has had to cut so many steps below this share is pressing against an edge.
_BLOCKED, _MOST_BLOCKED = 1e-2, 5
# A guess is poor if it loses this much, and 1 for each effect, beside the last mode.
_POOR_GUESS = 20.0
# An old factorisation serves while each step's drop is below this share of the last.
_CONTRACTION = 0.05
# A drop below this that no longer falls is rounding.
_STALLED = 1e-9
# Beyond this `sharpness`, rounding asks for longer differences.
_SHARP = 3e8


class Trial(NamedTuple):
    """The rows at some effects u."""

    u: Floats
    eta: Floats
    losses: Losses
    value: float
    """Σρ + ½ u'u."""


@dataclass(slots=True, eq=False)
class Mode:
    """The conditional mode at some parameters, with H."""

    loading: Floats
    own: float
    trial: Trial
    sums: Floats
    """Z'r."""
    slope: Floats
    """g."""
    gram: Blocks
    cholesky: Cholesky
    drop: float
    """g'Cg."""
    sensitivity: Callable[[Floats], Floats] | None = None
    """The derivative of u along a move of the parameters, here or at a point before."""


class Direct(NamedTuple):
    """What the integral around the mode gives, with the mode and H held: f − ½ log |H|, and its derivatives."""

    value: float
    first: Floats
    """In η."""
    loading: Floats
    own: float
    slope: Floats
    """In the mode."""
    share: Floats | None = None
    """For each group, the derivative of f in log |H|, as a share of ½."""


@dataclass(frozen=True, eq=False)
class Laplace(Criterion):
    """The criterion of some rows."""

    space: Space
    columns: Columns
    offset: Floats
    density: Density
    elimination: Elimination
    is_expected: bool = field(default=False, kw_only=True)
    """Whether log |H| has the expected information in place of W."""

    @property
    def design(self) -> RandomDesign:
        return self.elimination.design

    def at(self, vector: Floats, near: Point | None, accuracy: float) -> Point | None:
        before: Mode | None = near.state if near else None
        guesses = [np.zeros(self.design.size)]
        if near and before:
            guesses.insert(0, before.trial.u)
            if before.sensitivity is not None:
                guesses.insert(0, before.trial.u + before.sensitivity(vector - near.vector))
        return self.from_guesses(vector, guesses, accuracy, before)

    def from_guesses(
        self, vector: Floats, guesses: list[Floats], accuracy: float, before: Mode | None = None
    ) -> Point | None:
        """As `at`, from the first of some values of u that is about as good as the mode `before`, or else the best."""
        coefficients, loading, own = self.space.split(vector)
        fixed = self._fixed_part(coefficients)
        old = before.cholesky if before and self.elimination.crossed else None
        good_enough = before.trial.value + self.design.size + _POOR_GUESS if before else -np.inf
        best = None
        for u in guesses:
            trial = self._trial(fixed, loading, own, u)
            best = trial if trial.value < (best.value if best else np.inf) else best
            if trial.value < good_enough:
                break
        if not (best and (mode := self._mode(fixed, loading, own, best, accuracy, old))):
            return None
        mode.sensitivity = before.sensitivity if before else None
        return self.point(vector, mode)

    def gradient_beside(self, point: Point, step: Floats) -> Floats | None:
        """The mode moves by its derivative, so that no search is needed."""
        vector, before = point.vector + step, point.state
        coefficients, loading, own = self.space.split(vector)
        trial = self._trial(self._fixed_part(coefficients), loading, own, before.trial.u + before.sensitivity(step))
        mode = self._factored(loading, own, trial, self.design.sums(trial.losses.first), trial.losses.second)
        there = self.point(vector, mode) if mode else None
        return there.gradient if there else None

    def sharpness(self, point: Point) -> float:
        """The most information that a group has about its effect, in units. A gradient's rounding grows with it."""
        blocks = (block for (f, g), block in point.state.gram.items() if f == g)
        return max(float(np.abs(block).max()) for block in blocks) * self.space.unit**2

    def difference(self, point: Point) -> float:
        return DIFFERENCE * float(np.sqrt(np.clip(self.sharpness(point), _SHARP, MOST_SHARPNESS) / _SHARP))

    def _fixed_part(self, coefficients: Floats) -> Floats:
        fixed = self.columns.times(coefficients)
        return np.asarray(fixed if is_constant(self.offset, 0) else fixed + self.offset)

    def _trial(self, fixed: Floats, loading: Floats, own: float, u: Floats) -> Trial:
        eta = self.design.times(self.design.loaded(loading, u))
        eta += fixed
        losses = self.density.at(eta, own)
        return Trial(u, eta, losses, float(np.add.reduce(losses.loss) + u.dot(u) / 2))

    def _factored(self, loading: Floats, own: float, trial: Trial, sums: Floats, weights: Floats) -> Mode | None:
        gram = self.design.gram(weights)
        if not (cholesky := self.elimination.factored(gram, loading)):
            return None
        return Mode(loading, own, trial, sums, self.design.loaded(loading.T, sums) + trial.u, gram, cholesky, 0.0)

    def _mode(
        self, fixed: Floats, loading: Floats, own: float, trial: Trial, accuracy: float, old: Cholesky | None
    ) -> Mode | None:
        """By Newton's method. An `old` factorisation, which is worth keeping if it is dense, serves while it can."""
        design, tolerance, last, blocked = self.design, min(accuracy, _LOOSEST) ** 2, np.inf, 0
        for _ in range(_MOST_STEPS):
            sums, weights = design.sums(trial.losses.first), trial.losses.second
            if old:
                slope = design.loaded(loading.T, sums) + trial.u
                drop = float(slope.dot(step := old.solve(slope)))
            if not old or not tolerance < drop < _CONTRACTION * last:
                mode = self._factored(loading, own, trial, sums, weights)
                # Where the loss is not convex, only its convex part can guide a step.
                if not (guide := mode or self._factored(loading, own, trial, sums, weights.clip(0))):
                    return None
                drop = float(guide.slope.dot(step := guide.cholesky.solve(guide.slope)))
                if mode and (drop <= tolerance or _STALLED > drop > last / 4):
                    mode.drop = drop
                    return mode
                old = guide.cholesky if self.elimination.crossed else None
            lower, cut = self._lower(fixed, loading, own, trial, step)
            if not lower or (blocked := blocked + (cut < _BLOCKED)) > _MOST_BLOCKED:
                return None
            trial, last = lower, drop
        return None

    def _lower(
        self, fixed: Floats, loading: Floats, own: float, trial: Trial, step: Floats
    ) -> tuple[Trial | None, float]:
        for cut in _CUTS:
            there = self._trial(fixed, loading, own, trial.u - cut * step)
            if there.value < trial.value or (
                cut == 1 and there.value < trial.value + self.density.rounding(trial.eta, trial.losses)
            ):
                return there, cut
        return None, 0.0

    def direct(self, mode: Mode) -> Direct:
        """Laplace's integral needs the rows at the mode alone."""
        trial = mode.trial
        own = self.density.in_own(trial.eta, mode.own, trial.losses)[0].sum() if self.space.own else 0.0
        value = trial.value + mode.drop / 2
        return Direct(value, trial.losses.first, self.design.outer(mode.sums, trial.u), own, mode.slope)

    def curvature_at(self, mode: Mode) -> tuple[Losses, Blocks, Cholesky]:
        """The weights of log |H| with their derivatives, their Z'WZ, and that H."""
        losses = mode.trial.losses
        if self.is_expected and losses.expected:
            weights, slopes = map(finite_or_zero, losses.expected())
            if cholesky := self.elimination.factored(gram := self.design.gram(weights), mode.loading):
                return Losses(losses.loss, np.zeros_like(weights), weights, lambda: slopes), gram, cholesky
        return losses, mode.gram, mode.cholesky

    def point(self, vector: Floats, mode: Mode) -> Point | None:
        """The value and the gradient, from the mode."""
        design, loading, losses, u = self.design, mode.loading, mode.trial.losses, mode.trial.u
        curved, gram, cholesky = self.curvature_at(mode)
        direct, inverse = self.direct(mode), cholesky.inverse()
        if direct.share is not None:
            inverse = {pair: block * direct.share for pair, block in inverse.items()}
        half_h = design.quadratic_forms(design.between(loading * 0.5**0.5, inverse))
        t = curved.third() * half_h
        v = mode.cholesky.solve(design.loaded(loading.T, design.sums(t)) + direct.slope)
        moves = design.times(design.loaded(loading, v))
        t -= losses.second * moves
        in_loading = design.outer(design.sums(t), u) - design.outer(mode.sums, v)
        in_loading += direct.loading + design.trace_slopes(gram, loading, inverse)
        constant, in_own = self.density.constant(mode.own)
        if self.space.own:
            _, of_first, of_second = self.density.in_own(mode.trial.eta, mode.own, losses)
            of_second = of_second if curved is losses else self.density.in_own(mode.trial.eta, mode.own, curved)[2]
            in_own += direct.own + of_second.dot(half_h) - of_first.dot(moves)
        t += direct.first
        gradient = self.space.joined(self.columns.sums(t), in_loading, in_own)
        value = direct.value + cholesky.log_determinant / 2 - v.dot(mode.slope) + constant
        if not np.isfinite(value + gradient.sum()):
            return None
        rounding = self.density.rounding(mode.trial.eta, losses) + 4 * EPS * abs(constant) + mode.drop
        return Point(vector, float(value), gradient, rounding, float(np.sqrt(mode.drop)), mode)

    def findings(self, point: Point, covariance: Covariance) -> Findings:
        _, gram, cholesky = self.curvature_at(point.state)
        return Findings(point.state.trial.u, gram, cholesky, covariance, covariance.root)

    def coupled(self, point: Point, levels: Covariance) -> Floats:
        """A crossed group ties levels together through its mode, and through its part of H."""
        squares = self.columns.joint.crossed_squares(self.curvature_at(point.state)[0].third())
        return np.vstack([levels.root, squares * levels.diagonal])

    def information(self, point: Point) -> Information:
        """On the way come the mode's derivatives, from which the next search for it starts."""
        space, design, mode, dense = self.space, self.design, point.state, self.columns.dense
        loading, trial, weights, entries = mode.loading, mode.trial, mode.trial.losses.second, space.entries()
        of_effects = [design.loaded(entry, trial.u) for entry in entries]
        of_sums = [design.loaded(entry.T, mode.sums) for entry in entries]
        averaged = np.array(
            [design.times(one - design.loaded(loading, other)) for one, other in zip(of_effects, of_sums, strict=True)]
        )
        # What each parameter does to Z'r with u held, and then Z'W times each e.
        moved = [*dense, *map(design.times, of_effects)]
        changes = [design.sums(weights * column) for column in moved]
        if space.own:
            changes.append(design.sums(self.density.in_own(trial.eta, mode.own, trial.losses)[1]))
        pulls = design.loaded(loading.T, np.column_stack([*changes, *(design.sums(weights * e) for e in averaged)]))
        size = space.size - space.levels
        fixed, random, last = slice(len(dense)), slice(len(dense), len(moved)), slice(size, None)
        pulls[:, random] += np.column_stack(of_sums)
        solved = mode.cholesky.solve(pulls)
        mode.sensitivity = partial(self._moved, solved[:, :size], mode.cholesky, loading, weights)
        matrix = np.zeros((size, size))
        matrix[fixed, fixed] = weighted_products(dense, weights) - pulls[:, fixed].T @ solved[:, fixed]
        matrix[random, random] = (averaged * weights @ averaged.T - pulls[:, last].T @ solved[:, last]) / 2
        if space.own:
            matrix[-1, -1] = self.density.information(trial.eta, mode.own)
        if not space.levels:
            return Information(matrix)
        levels, cross = self._among_levels(weights, loading), np.zeros((size, space.levels))
        for own, column, effects in zip(cross, dense, solved.T, strict=False):
            own[:] = self.columns.by_level(weights * (column - design.times(design.loaded(loading, effects))))
        following = -levels.times(cross)
        return Information(matrix + following @ cross.T, levels, following)

    def _moved(self, solved: Floats, cholesky: Cholesky, loading: Floats, weights: Floats, move: Floats) -> Floats:
        """The mode's change. `solved` has minus that for each parameter but the levels."""
        change = -(solved @ move[self.space.levels :])
        if self.space.levels:
            sums = self.design.sums(weights * self.columns.of_levels(move))
            change -= cholesky.solve(self.design.loaded(loading.T, sums))
        return np.asarray(change)

    def _among_levels(self, weights: Floats, loading: Floats) -> Covariance:
        """The inverse of their X'PX. Where the loss is not convex, the weights may have to count by their size."""
        joint = self.columns.joint
        for own in (weights, np.abs(weights)):
            if cholesky := joint.elimination.factored(joint.design.gram(own), joint.loading(loading)):
                return joint.covariance(cholesky)
        return Covariance(np.empty((0, joint.count)), np.empty(0), np.full(joint.count, 1 / np.abs(weights).sum()))
