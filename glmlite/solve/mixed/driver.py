"""A mixed model's fit, as an `Optimum`. Its deviance is −2 times the log-likelihood, or the REML criterion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.gram import Gram
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError, GlmliteError
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.glm.driver import GLMOptimum, solve
from glmlite.solve.mixed.check import Peak, by_quadrature, checked, gauged
from glmlite.solve.mixed.components import VarianceComponents
from glmlite.solve.mixed.degeneracy import snapped, unbounded_terms, undetermined_terms
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.linear import Linear
from glmlite.solve.mixed.peaks import highest
from glmlite.solve.mixed.problem import Method, MixedProblem, Setting
from glmlite.solve.mixed.quadrature import Quadrature
from glmlite.solve.mixed.search import ROUGH, Criterion, Goal, Minimum, Point
from glmlite.solve.newton import DEFAULT_CONTROL, Budget, Control
from glmlite.solve.optimum import Optimum, Refit, Scores

# A refit starts with standard deviations of at least this many units, since zero is stationary.
_LEAST_RESTART = 0.05
# All the descents of one fit, each of which has a cap of its own.
_MOST_ITERATIONS = 10_000
# The elimination of one factor from another loses as many digits as this share of the dispersion has zeros.
_LEAST_SHARE = 1e-10


class ExactFitError(DataError):
    """The fixed and the random effects leave no residual, so the likelihood has no maximum."""


class Resume(NamedTuple):
    """Where a refit may start."""

    vector: Floats
    """The parameters after the fixed effects."""
    u: Floats


@dataclass(frozen=True, eq=False)
class MixedOptimum(Optimum):
    """The maximum of a mixed model's likelihood."""

    glm: GLMOptimum
    """The fit without the random effects."""
    counts: tuple[int, ...]
    components: VarianceComponents
    resume: Resume

    @cached_property
    def problem(self) -> MixedProblem:
        return MixedProblem(self.glm.problem, self.counts)

    @property
    def rows(self) -> Rows[Block]:
        return self.glm.rows

    @property
    def scores(self) -> Scores:
        raise GlmliteError("A mixed model's rows have no scores of their own, so it has no robust covariance.")

    @property
    def nobs(self) -> float:
        return self.glm.nobs

    def count_separated(self) -> float:
        return self.glm.count_separated()

    @property
    def separated_flags(self) -> Callable[[Block], Floats]:
        return self.glm.separated_flags

    @property
    def is_concave(self) -> bool:
        return False

    def objective(self, view: View) -> None:
        return None

    def refit(self, view: View, origin: Floats) -> Refit:
        whole = self.glm.problem
        glm = solve(whole.with_offset(origin) if origin.any() else whole, Budget(DEFAULT_CONTROL), view)
        setting, criterion, first = self.resumed(glm, origin)
        found = highest(setting, criterion, first, Budget(DEFAULT_CONTROL, _MOST_ITERATIONS), "value")
        coefficients = _coefficients(setting, found.point)
        return Refit(2 * found.point.value, glm.solution.rank, coefficients, glm.solution.recession, found.converged)

    def resumed(self, glm: GLMOptimum, origin: Floats) -> tuple[Setting, Criterion, Point]:
        """The criterion of a GLM's columns under this fit's method, and its point nearest to this estimate."""
        setting = self.problem.setting(glm, origin, reml=self.components.reml)
        criterion, nodes = setting.criterion, self.components.nodes
        vector = criterion.space.with_spreads(
            np.r_[np.zeros(criterion.space.fixed), self.resume.vector], _LEAST_RESTART
        )
        if isinstance(criterion, Linear):
            first = criterion.at(vector, None, ROUGH)
        else:
            criterion = Quadrature.of(criterion, nodes) if nodes > 1 else criterion
            vector[: criterion.space.fixed] = self.problem.nearest(self.solution.coefficients, setting, glm)
            first = criterion.from_guesses(vector, [self.resume.u], ROUGH)
        return setting, criterion, first or _first_point(setting, criterion)

    def score_statistic(self, smaller: Refit, view: View) -> float:
        raise GlmliteError("Rao's test is not available for a mixed model. Use test='Chisq', the likelihood ratio.")

    def on(self, rows: Rows[Block]) -> Self:
        return replace(self, glm=self.glm.on(rows))


def solve_mixed(problem: MixedProblem, method: Method, control: Control) -> MixedOptimum:
    """Find the estimate. Quadrature needs one scalar term, and REML a linear model."""
    glm = solve(problem.glm, Budget(DEFAULT_CONTROL))
    setting = problem.setting(glm, np.zeros(problem.glm.layout.width), reml=method.reml)
    criterion, budget = setting.criterion, Budget(control, _MOST_ITERATIONS)
    is_scalar = isinstance(criterion, Laplace) and criterion.space.width == 1
    goal: Goal = "place" if is_scalar and method.nodes != 1 else "covariance"
    found = highest(setting, criterion, _first_point(setting, criterion), budget, goal)
    _require_residuals(setting, found)
    peak = Peak(found)
    unbounded: tuple[int, ...] = ()
    if isinstance(criterion, Laplace):
        peak, unbounded = _integrated(problem, setting, criterion, found, method.nodes, budget)
    optimum = _optimum(problem, glm, setting, peak, unbounded, budget.used, method.reml)
    vars(optimum)["problem"] = problem
    return optimum


def _integrated(
    problem: MixedProblem, setting: Setting, laplace: Laplace, found: Minimum, nodes: int | None, budget: Budget
) -> tuple[Peak, tuple[int, ...]]:
    """From Laplace's peak to that with so many nodes, and the terms whose variance has no peak."""
    peak, space, layout = Peak(found), laplace.space, problem.glm.layout
    reported = np.eye(space.size)[space.fixed :]
    reported = np.vstack([layout.uncentred(setting.axes).T @ np.eye(space.fixed, space.size), reported])

    def exact() -> Peak:
        return checked(setting, laplace, found, reported, budget)

    if space.width > 1 or budget.left <= 0:
        if nodes is None and found.converged:
            peak = gauged(laplace, problem.terms, found, reported)
        return peak, unbounded_terms(problem.terms, laplace, found.point, None)
    if nodes is None:
        peak = exact()
        return peak, unbounded_terms(problem.terms, laplace, peak.minimum.point, lambda: peak)
    if nodes > 1:
        peak = by_quadrature(setting, laplace, found, nodes, budget) or _no_mode(laplace)
    return peak, unbounded_terms(problem.terms, laplace, peak.minimum.point, exact)


def _require_residuals(setting: Setting, found: Minimum) -> None:
    space, design = setting.criterion.space, setting.criterion.elimination.design
    if space.own == "dispersion":
        dispersion = np.exp(found.point.vector[-1])
        is_unresolved = dispersion < _LEAST_SHARE * setting.dispersion and (design.factors[1:] or not found.converged)
        if is_unresolved or dispersion <= setting.least_dispersion:
            raise ExactFitError


def _first_point(setting: Setting, criterion: Criterion) -> Point:
    """Under a link with an edge, only small effects may be valid."""
    for share in 0.1 ** np.arange(4):
        if point := criterion.at(setting.start(share * setting.spreads), None, ROUGH):
            return point
    if not isinstance(criterion, Laplace):
        raise ExactFitError
    return _no_mode(criterion)


def _no_mode(laplace: Laplace) -> NoReturn:
    family = laplace.density.family
    raise DataError(
        f"Under the {family.link.name} link, the best effects of some groups put their means at the edge of the "
        f"{family.name} family's range, where normal effects have no peak to integrate around. Use the "
        f"{'logit' if family.takes_trials else 'log'} link."
    )


def _coefficients(setting: Setting, point: Point) -> Floats:
    is_profiled = isinstance(setting.criterion, Linear)
    return (
        setting.origin + (point.state.coefficients if is_profiled else point.vector[: len(setting.axes)]) @ setting.axes
    )


def _optimum(
    problem: MixedProblem,
    glm: GLMOptimum,
    setting: Setting,
    peak: Peak,
    unbounded: tuple[int, ...],
    iterations: int,
    reml: bool,
) -> MixedOptimum:
    criterion, terms, point = setting.criterion, problem.terms, peak.minimum.point
    space, design, state, joint = (
        criterion.space,
        criterion.elimination.design,
        point.state,
        peak.minimum.curvature.root(),
    )
    if isinstance(criterion, Linear):
        sigma = np.exp(state.own / 2)
        u, gram, root = (
            state.effects[:, -1] / sigma,
            {key: block / sigma**2 for key, block in criterion.gram.items()},
            sigma * state.root,
        )
        slopes, joint = criterion.variance_slopes(point, joint), np.zeros((len(root), space.size))
    else:
        u, gram, root, slopes = state.trial.u, state.gram, joint[:, : space.fixed], None
    vector, singular = snapped(terms, space, point.vector, gram)
    _, loading, own = space.split(vector)
    spreads = design.between(loading, {(f, g): block for (f, g), block in state.cholesky.inverse().items() if f == g})
    theta = (
        (1 / own**2, 2 * float(np.linalg.norm(joint[:, -1])) / abs(own) ** 3) if space.own == "shape" and own else None
    )
    components = VarianceComponents(
        roots=tuple(transform @ vector[at] for transform, at in zip(terms.transforms, space.roots, strict=False)),
        root_changes=tuple(
            transform @ joint[:, at] for transform, at in zip(terms.transforms, space.roots, strict=False)
        ),
        errors=tuple(
            np.sqrt(np.einsum("ia,abe,ib->ie", transform, terms.own_blocks(term, spreads), transform).clip(0))
            for term, transform in enumerate(terms.transforms)
        ),
        dispersion=float(np.exp(own)) if space.own == "dispersion" else 1.0,
        theta=theta or ((np.inf, np.nan) if space.own == "shape" else None),
        variance_slopes=slopes,
        reml=reml,
        nodes=peak.nodes,
        laplace_error=peak.laplace_error,
        is_settled=peak.is_settled,
        singular=singular,
        undetermined=undetermined_terms(space, peak.minimum),
        unbounded=unbounded,
    )
    solution = replace(
        glm.solution,
        coefficients=_coefficients(setting, point),
        deviance=2 * point.value,
        iterations=iterations,
        converged=peak.minimum.converged and not unbounded,
        boundary=False,
        random_effects=terms.effects(design.loaded(loading, u)),
    )
    view = glm.inverse.gram.view
    root = (root @ setting.axes)[:, view.columns]
    information = replace(Gram.whole(np.linalg.pinv(root.T @ root, hermitian=True)), view=view)
    inverse = InverseGram(information, information.cross, root)
    resume = Resume(point.vector[space.fixed :], u)
    return MixedOptimum(solution, inverse, glm.rms, glm, problem.counts, components, resume)
