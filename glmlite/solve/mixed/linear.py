"""The likelihood of a linear mixed model, or its restricted likelihood, exactly and from sums that are formed once.

With A = ZΛ/σ, H = I + A'WA and the columns T = [X y], penalised least squares gives U = H⁻¹A'WT, the residuals
E = T − AU, and E'WE + U'U = T'V⁻¹T, where σ²V is the covariance of y. From that come β, G = X'V⁻¹X and the sum of
squares S, and

    2f = log |H| + S/σ² + n log 2πσ² − Σ log w,    to which REML adds    log |G| − p log 2πσ².

The gradient in Λ/σ is that of ½ log |H|, less Σ (Z'We)ⱼ uⱼ' over the groups, for the residual e of y − Xβ over σ
and, under REML, for those of X G^(−½).

T'WT − T'WAU would cancel where the groups explain nearly everything. So T is first written as ZB + E₀, with next to
no penalty on B, and every sum is taken from there.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.engine.design import weighted_products
from glmlite.solve.densities import Responses
from glmlite.solve.mixed.cholesky import Cholesky, Elimination
from glmlite.solve.mixed.design import Blocks
from glmlite.solve.mixed.search import Criterion, Findings, Point
from glmlite.solve.mixed.space import Space

# The ratio of standard deviations that leaves next to no penalty, yet an H that crossed factors can still factor.
_WIDE = 1e3


class Within(NamedTuple):
    """T as ZB + E₀."""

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
    coefficients: Floats
    root: Floats
    """R, with R'R = G⁻¹."""
    effects: Floats
    """U for the columns of XR', and then for y − Xβ."""
    sums: Floats
    """Z'WE for the same."""
    squares: float
    """S."""


@dataclass(frozen=True, eq=False)
class Linear(Criterion):
    """The criterion of some rows, with β profiled out. Its own parameter is log σ²."""

    space: Space
    elimination: Elimination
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
        columns: Floats,
        y: Floats,
        rows: Responses,
        log_scale: float | None,
    ) -> "Linear":
        """For REML, `log_scale` is what log |G| gains from the `columns` being the user's; for ML it is None."""
        design, weights, count = elimination.design, rows.total_weights, float(rows.freq_weights.sum())
        gram = design.gram(weights)
        wide = np.eye(space.width) * _WIDE / np.sqrt(weights.mean())
        cholesky = elimination.factored(gram, wide)
        assert cholesky

        def sums_of(residuals: Floats) -> Floats:
            return np.column_stack([design.sums(weights * column) for column in residuals])

        residuals, effects = np.vstack([columns, y]), np.zeros((design.size, len(columns) + 1))
        for _ in range(2):
            more = wide[0, 0] ** 2 * cholesky.solve(sums_of(residuals))
            effects += more
            for column, own in zip(residuals, more.T, strict=True):
                column -= design.times(own)
        square = weighted_products(residuals, weights) + effects.T @ effects / wide[0, 0] ** 2
        start = np.linalg.lstsq(square[:-1, :-1], square[:-1, -1], rcond=None)[0]
        residuals[-1] -= start @ residuals[:-1]
        effects[:, -1] -= effects[:, :-1] @ start
        within = Within(effects, sums_of(residuals), weighted_products(residuals, weights))
        used = design.size - sum(np.trace(block).sum() for (f, g), block in cholesky.inverse().items() if f == g)
        spare = count - used - len(columns)
        constant = (log_scale or 0.0) - float(rows.freq_weights @ np.log(rows.weights))
        dispersion = within.square[-1, -1] / spare if round(spare) > 0 else np.nan
        products = design.cross_products(weights)
        return cls(
            space, elimination, log_scale is not None, gram, products, within, start, count, constant, dispersion
        )

    def fit(self, loading: Floats, own: float) -> Fit | None:
        """At Λ/σ; None where rounding leaves H or G no factor."""
        design, within = self.elimination.design, self.within
        if not (cholesky := self.elimination.factored(self.gram, loading)):
            return None
        u = cholesky.solve(design.loaded(loading.T, within.sums + self.cross_products @ within.effects))
        shrunk = within.effects - design.loaded(loading, u)
        sums = within.sums + self.cross_products @ shrunk
        # One more step of the solve, since what rounding leaves in u is large beside Z'WE.
        rest = cholesky.solve(design.loaded(loading.T, sums) - u)
        moved = design.loaded(loading, rest)
        u, shrunk, sums = u + rest, shrunk - moved, sums - self.cross_products @ moved
        square = within.square + shrunk.T @ sums + within.sums.T @ shrunk + u.T @ u
        try:
            root = np.linalg.inv(np.linalg.cholesky(square[:-1, :-1]))
        except np.linalg.LinAlgError:
            return None
        coefficients = square[:-1, -1] @ root.T @ root
        combinations = np.eye(len(square))
        combinations[:-1, :-1], combinations[:-1, -1] = root.T, -coefficients
        squares = float(square[-1, -1] - coefficients @ square[:-1, -1])
        return Fit(
            loading, own, cholesky, self.start + coefficients, root, u @ combinations, sums @ combinations, squares
        )

    def at(self, vector: Floats, near: Point | None, accuracy: float) -> Point | None:
        design, (_, loading, own) = self.elimination.design, self.space.split(vector)
        sigma = np.exp(own / 2)
        if not (fit := self.fit(loading / sigma, own)) or fit.squares < 0:
            return None
        restricted = len(fit.root) * self.is_restricted
        count, scaled = self.count - restricted, fit.squares / sigma**2
        log_g = -2 * np.log(fit.root.diagonal()[:restricted]).sum()
        terms = np.array(
            [fit.cholesky.log_determinant, scaled, count * (own + np.log(2 * np.pi)), log_g, self.constant]
        )
        shares = np.r_[np.full(len(fit.root), float(self.is_restricted)), sigma**-2]
        slopes = design.trace_slopes(self.gram, fit.loading, fit.cholesky.inverse())
        slopes -= design.outer(fit.sums * shares, fit.effects)
        gradient = self.space.joined(np.empty(0), slopes / sigma, (count - scaled - (slopes * fit.loading).sum()) / 2)
        if not np.isfinite(terms.sum() + gradient.sum()):
            return None
        return Point(vector, float(terms.sum() / 2), gradient, 64 * EPS * float(np.abs(terms).sum()), 0.0, fit)

    def information(self, point: Point) -> Floats:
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
        return np.asarray((square - pulls.T @ fit.cholesky.solve(pulls)) / (2 * variance))

    def findings(self, point: Point, root: Floats) -> Findings:
        """The fixed effects' covariance holds the variances as they are."""
        fit, sigma = point.state, np.exp(point.state.own / 2)
        gram = {pair: block / sigma**2 for pair, block in self.gram.items()}
        held, slopes = np.zeros((len(fit.root), self.space.size)), self._variance_slopes(point, root)
        return Findings(fit.effects[:, -1] / sigma, gram, fit.cholesky, sigma * fit.root, held, slopes)

    def _variance_slopes(self, point: Point, changes: Floats) -> Floats:
        """For each change in the parameters, that in the covariance of β, in axes in which it is the identity."""
        design, fit, slopes = self.elimination.design, point.state, []
        for change in changes:
            _, loading, own = self.space.split(change)
            moved = design.loaded(loading * np.exp(-fit.own / 2) - fit.loading * own / 2, fit.effects[:, :-1])
            half = fit.sums[:, :-1].T @ moved
            slopes.append(half + half.T + own * np.eye(len(half)))
        return np.reshape(slopes, (len(changes), *fit.root.shape))
