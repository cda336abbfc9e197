"""The likelihood of a linear mixed model, or its restricted likelihood, exactly and from sums that are formed once.

With A = ZΛ/σ, H = I + A'WA and the columns T = [X y], penalised least squares gives U = H⁻¹A'WT, the residuals
E = T − AU, and E'WE + U'U = T'V⁻¹T, where σ²V is the covariance of y. From that come β, G = X'V⁻¹X and the sum of
squares S, and

    2f = log |H| + S/σ² + n log 2πσ² − Σ log w,    to which REML adds    log |G| − p log 2πσ².

The gradient in Λ/σ is that of ½ log |H|, less Σ (Z'We)ⱼ uⱼ' over the groups, for the residual e of y − Xβ over σ
and, under REML, for those of X G^(−½).

T'WT − T'WAU would cancel where the groups explain nearly everything. So T is first written as ZB + E₀, with next to
no penalty on B, and every sum is taken from there.

The levels of a large factor are no columns of T. They join A with no penalty, as in `levels.py`, and so their part of
log |G| comes with that H's.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.engine.design import weighted_products
from glmlite.solve.covariance import Covariance
from glmlite.solve.densities import Responses
from glmlite.solve.mixed.cholesky import Cholesky, Elimination
from glmlite.solve.mixed.curvature import with_levels
from glmlite.solve.mixed.design import Blocks
from glmlite.solve.mixed.levels import Columns, Joint
from glmlite.solve.mixed.search import Criterion, Findings, Information, Point
from glmlite.solve.mixed.space import Space

# The ratio of standard deviations that leaves next to no penalty, yet an H that crossed factors can still factor.
_WIDE = 1e3
# In standard errors, the step of the central differences that give the slopes of the levels' covariance.
_DIFFERENCE = 3e-4


class Within(NamedTuple):
    """T as ZB + E₀, where Z has the levels too."""

    gram: Blocks
    cross_products: Any
    """These two are Z'WZ."""
    effects: Floats
    """B."""
    sums: Floats
    """Z'WE₀."""
    square: Floats
    """E₀'WE₀."""


class Fit(NamedTuple):
    """Penalised least squares at some parameters."""

    loading: Floats
    """Λ/σ."""
    own: float
    cholesky: Cholesky
    """With the levels."""
    coefficients: Floats
    root: Floats
    """R, with R'R = G⁻¹."""
    effects: Floats
    """U for the columns of XR', and then for y − Xβ."""
    sums: Floats
    """Z'WE for the same."""
    squares: float
    """S."""
    of_levels: Floats
    """The levels' part of U for the columns of X."""


@dataclass(frozen=True, eq=False)
class Linear(Criterion):
    """The criterion of some rows, with β profiled out. Its own parameter is log σ²."""

    space: Space
    elimination: Elimination
    joint: Joint
    is_restricted: bool
    gram: Blocks
    cross_products: Any
    within: Within
    start: Floats
    """The β that has been taken from y already."""
    count: float
    constant: float
    dispersion: float
    """That within the groups, or NaN if they leave no degrees of freedom."""

    is_exact = True

    @classmethod
    def of(
        cls,
        space: Space,
        elimination: Elimination,
        columns: Columns,
        y: Floats,
        rows: Responses,
        log_scale: float | None,
    ) -> "Linear":
        """For REML, `log_scale` is what log |G| gains from the `columns` being the user's; for ML it is None."""
        joint, weights, count = columns.joint, rows.total_weights, float(rows.freq_weights.sum())
        design, random = joint.design, joint.random
        gram = design.gram(weights)
        wide = np.eye(design.columns[-1].stop) * _WIDE / np.sqrt(weights.mean())
        cholesky = joint.elimination.factored(gram, wide)
        assert cholesky

        def sums_of(residuals: Floats) -> Floats:
            return np.column_stack([design.sums(weights * column) for column in residuals])

        residuals, effects = np.vstack([columns.dense, y]), np.zeros((design.size, len(columns.dense) + 1))
        for _ in range(2):
            more = wide[0, 0] ** 2 * cholesky.solve(sums_of(residuals))
            effects += more
            for column, own in zip(residuals, more.T, strict=True):
                column -= design.times(own)
        square = weighted_products(residuals, weights) + effects[random].T @ effects[random] / wide[0, 0] ** 2
        start = np.linalg.lstsq(square[:-1, :-1], square[:-1, -1], rcond=None)[0]
        residuals[-1] -= start @ residuals[:-1]
        effects[:, -1] -= effects[:, :-1] @ start
        products = design.cross_products(weights)
        within = Within(gram, products, effects, sums_of(residuals), weighted_products(residuals, weights))
        inverse = cholesky.inverse()
        left = np.concatenate([inverse[f, f].diagonal().T for f in range(len(design.factors))], axis=None)
        spare = count - (1 - left[random]).sum() - len(columns)
        constant = (log_scale or 0.0) - float(rows.freq_weights @ np.log(rows.weights))
        dispersion = within.square[-1, -1] / spare if round(spare) > 0 else np.nan
        if joint.factor:
            gram, products = elimination.design.gram(weights), elimination.design.cross_products(weights)
        is_restricted = log_scale is not None
        return cls(space, elimination, joint, is_restricted, gram, products, within, start, count, constant, dispersion)

    def fit(self, loading: Floats, own: float) -> Fit | None:
        """At Λ/σ; None where rounding leaves H or G no factor."""
        joint, within = self.joint, self.within
        design, whole, products = joint.design, joint.loading(loading), within.cross_products
        if not (cholesky := joint.elimination.factored(within.gram, whole)):
            return None
        u = cholesky.solve(design.loaded(whole.T, within.sums + products @ within.effects))
        shrunk = within.effects - design.loaded(whole, u)
        sums = within.sums + products @ shrunk
        # One more step of the solve, since what rounding leaves in u is large beside Z'WE.
        slopes = design.loaded(whole.T, sums)
        slopes[joint.random] -= u[joint.random]
        rest = cholesky.solve(slopes)
        moved = design.loaded(whole, rest)
        u, shrunk, sums = u + rest, shrunk - moved, sums - products @ moved
        u, of_levels = u[joint.random], u[joint.levels]
        square = within.square + shrunk.T @ sums + within.sums.T @ shrunk + u.T @ u
        try:
            root = np.linalg.inv(np.linalg.cholesky(square[:-1, :-1]))
        except np.linalg.LinAlgError:
            return None
        coefficients = square[:-1, -1] @ root.T @ root
        combinations = np.eye(len(square))
        combinations[:-1, :-1], combinations[:-1, -1] = root.T, -coefficients
        squares = float(square[-1, -1] - coefficients @ square[:-1, -1])
        coefficients = np.concatenate([of_levels @ combinations[:, -1], self.start + coefficients])
        effects, sums = u @ combinations, sums[joint.random] @ combinations
        return Fit(loading, own, cholesky, coefficients, root, effects, sums, squares, of_levels[:, :-1])

    def _without_levels(self, fit: Fit) -> Cholesky:
        """H itself."""
        cholesky = self.elimination.factored(self.gram, fit.loading) if self.joint.factor else fit.cholesky
        assert cholesky, "It is a part of a positive definite matrix."
        return cholesky

    def _log_determinant(self, fit: Fit) -> tuple[float, Floats]:
        """The logarithm of |H|, under REML with the levels' part of |G|; and the gradient of half of it."""
        if not self.is_restricted:
            own = self._without_levels(fit)
            return own.log_determinant, self.elimination.design.trace_slopes(self.gram, fit.loading, own.inverse())
        joint = self.joint
        slopes = joint.design.trace_slopes(self.within.gram, joint.loading(fit.loading), fit.cholesky.inverse())
        return fit.cholesky.log_determinant, slopes[joint.places][:, joint.places]

    def at(self, vector: Floats, near: Point | None, accuracy: float) -> Point | None:
        design, (_, loading, own) = self.elimination.design, self.space.split(vector)
        sigma = np.exp(own / 2)
        if not (fit := self.fit(loading / sigma, own)) or fit.squares < 0:
            return None
        count, scaled = self.count - len(fit.coefficients) * self.is_restricted, fit.squares / sigma**2
        log_h, slopes = self._log_determinant(fit)
        log_g = -2 * np.log(fit.root.diagonal()).sum() if self.is_restricted else 0.0
        terms = np.array([log_h, scaled, count * (own + np.log(2 * np.pi)), log_g, self.constant])
        shares = np.r_[np.full(len(fit.root), float(self.is_restricted)), sigma**-2]
        slopes -= design.outer(fit.sums * shares, fit.effects)
        gradient = self.space.joined(np.empty(0), slopes / sigma, (count - scaled - (slopes * fit.loading).sum()) / 2)
        if not np.isfinite(terms.sum() + gradient.sum()):
            return None
        return Point(vector, float(terms.sum() / 2), gradient, 64 * EPS * float(np.abs(terms).sum()), 0.0, fit)

    def information(self, point: Point) -> Information:
        """The average information, as in Laplace's approximation, with the residual as the e of log σ²."""
        design, fit = self.elimination.design, point.state
        u, sums, variance = fit.effects[:, -1], fit.sums[:, -1], np.exp(fit.own)
        effects = np.column_stack(
            [
                design.loaded(entry, u) + design.loaded(fit.loading @ entry.T, sums)
                for entry in self.space.entries() / np.sqrt(variance)
            ]
        )
        weighted = np.column_stack([self.cross_products @ effects, sums])
        square = np.empty((self.space.size,) * 2)
        square[:-1] = effects.T @ weighted
        square[-1] = np.r_[square[:-1, -1], fit.squares - u @ u]
        pulls = design.loaded(fit.loading.T, weighted)
        return Information((square - pulls.T @ self._without_levels(fit).solve(pulls)) / (2 * variance))

    def findings(self, point: Point, covariance: Covariance) -> Findings:
        """The fixed effects' covariance holds the variances as they are."""
        fit, sigma = point.state, np.exp(point.state.own / 2)
        gram = {pair: block / sigma**2 for pair, block in self.gram.items()}
        root = sigma * np.hstack([-fit.root @ fit.of_levels.T, fit.root])
        fixed = with_levels(root, self._among_levels(fit) if self.joint.factor else None)
        held, added = np.zeros((len(fixed.root), self.space.size)), (0, len(fixed.root) - len(root))
        slopes = np.pad(self._variance_slopes(point, covariance.root), ((0, 0), added, added))
        of_levels = self._level_slopes(point, covariance.root, len(fixed.root)) if self.joint.factor else None
        return Findings(fit.effects[:, -1] / sigma, gram, self._without_levels(fit), fixed, held, slopes, of_levels)

    def _among_levels(self, fit: Fit) -> Covariance:
        """Their covariance given the other fixed effects."""
        own, sigma = self.joint.covariance(fit.cholesky), np.exp(fit.own / 2)
        return Covariance(sigma * own.root, own.scales, sigma**2 * own.diagonal)

    def _level_slopes(self, point: Point, changes: Floats, rows: int) -> Floats:
        """What `_variance_slopes` leaves out: the changes in the levels' part of the root, and in their diagonal."""
        root = np.exp(point.state.own / 2) * point.state.root

        def at(vector: Floats) -> Floats:
            _, loading, own = self.space.split(vector)
            if not (fit := self.fit(loading * np.exp(-own / 2), own)):
                return np.full((rows + 1, self.joint.count), np.nan)
            levels = self._among_levels(fit)
            return np.vstack([-root @ fit.of_levels.T, levels.root, levels.diagonal])

        slopes = [at(point.vector + step) - at(point.vector - step) for step in _DIFFERENCE * changes]
        return np.reshape(slopes, (len(changes), rows + 1, self.joint.count)) / (2 * _DIFFERENCE)

    def _variance_slopes(self, point: Point, changes: Floats) -> Floats:
        """For each change in the parameters, that in the covariance of β, in axes in which it is the identity."""
        design, fit, slopes = self.elimination.design, point.state, []
        for change in changes:
            _, loading, own = self.space.split(change)
            moved = design.loaded(loading * np.exp(-fit.own / 2) - fit.loading * own / 2, fit.effects[:, :-1])
            half = fit.sums[:, :-1].T @ moved
            slopes.append(half + half.T + own * np.eye(len(half)))
        return np.reshape(slopes, (len(changes), *fit.root.shape))
