"""A mixed model's fit, as an `Optimum`. Its deviance is −2 times the log-likelihood, or the REML criterion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError, GlmliteError, LimitError
from glmlite.limits import MOST_SHARPNESS
from glmlite.solve.covariance import Covariance
from glmlite.solve.densities import better_link, own_parameter
from glmlite.solve.glm.driver import GLMOptimum, solve
from glmlite.solve.mixed.axes import Axes
from glmlite.solve.mixed.check import Peak, by_quadrature, checked, gauged
from glmlite.solve.mixed.components import VarianceComponents
from glmlite.solve.mixed.degeneracy import has_spike, plateau_terms, snapped, unbounded_terms, undetermined_terms
from glmlite.solve.mixed.laplace import Laplace
from glmlite.solve.mixed.linear import Linear
from glmlite.solve.mixed.peaks import from_responses, highest, nearest
from glmlite.solve.mixed.problem import Method, MixedProblem, Setting
from glmlite.solve.mixed.quadrature import Quadrature
from glmlite.solve.mixed.search import ROUGH, Criterion, Goal, Minimum, Point
from glmlite.solve.newton import DEFAULT_CONTROL, Budget, Control
from glmlite.solve.optimum import Optimum, Refit, Scores

# A refit starts with standard deviations of at least this many units, since zero is stationary.
_LEAST_RESTART = 0.05
# All the descents of one fit, each of which has a cap of its own.
_MOST_ITERATIONS = 10_000
# A refit starts near its end, and a profile makes tens of them.
_MOST_IN_A_REFIT = 150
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
    """The maximum of a mixed model's likelihood. Its `inverse` is the GLM's, which has the same columns."""

    glm: GLMOptimum
    """The fit without the random effects."""
    counts: tuple[int, ...]
    components: VarianceComponents
    resume: Resume
    fixed_covariance: Covariance

    def covariance(self) -> Covariance:
        return self.fixed_covariance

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
        return self._refit(view, origin, search=True)

    def refit_nearby(self, view: View, origin: Floats) -> Refit:
        return self._refit(view, origin, search=False)

    def _refit(self, view: View, origin: Floats, *, search: bool) -> Refit:
        whole, budget = self.glm.problem, Budget(DEFAULT_CONTROL, _MOST_IN_A_REFIT)
        glm = solve(whole.with_offset(origin) if origin.any() else whole, Budget(DEFAULT_CONTROL), view)
        setting, criterion, first = self.resumed(glm, origin)
        found = nearest(criterion, first, budget, "value")
        found = highest(setting, criterion, found, budget) if search or not found.converged else found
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
            is_expected = self.components.is_expected
            criterion = Quadrature.of(criterion, nodes) if nodes > 1 else replace(criterion, is_expected=is_expected)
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
    if own_parameter(problem.glm.family) == "dispersion" and glm.nobs <= glm.solution.rank:
        raise ExactFitError
    setting = problem.setting(glm, np.zeros(problem.glm.layout.width), reml=method.reml)
    criterion, budget = setting.criterion, Budget(control, _MOST_ITERATIONS)
    is_scalar = isinstance(criterion, Laplace) and criterion.space.width == 1
    goal: Goal = "place" if is_scalar and method.nodes != 1 else "covariance"
    found = _searched(setting, criterion, budget, goal)
    if isinstance(criterion, Laplace) and budget.left > 0 and has_spike(criterion, found):
        expected = replace(criterion, is_expected=True)
        if (smooth := _searched(setting, expected, budget, goal)).converged:
            criterion, found, setting = expected, smooth, replace(setting, criterion=expected)
    _require_residuals(setting, found)
    peak = Peak(found)
    unbounded: tuple[int, ...] = ()
    if isinstance(criterion, Laplace):
        _require_digits(criterion, found.point)
        peak, unbounded = _integrated(problem, setting, criterion, found, method.nodes, budget)
    optimum = _optimum(problem, glm, setting, peak, unbounded, budget.used)
    vars(optimum)["problem"] = problem
    return optimum


def _searched(setting: Setting, criterion: Criterion, budget: Budget, goal: Goal) -> Minimum:
    return highest(setting, criterion, nearest(criterion, _first_point(setting, criterion), budget, goal), budget)


def _integrated(
    problem: MixedProblem, setting: Setting, laplace: Laplace, found: Minimum, nodes: int | None, budget: Budget
) -> tuple[Peak, tuple[int, ...]]:
    """From Laplace's peak to that with so many nodes, and the terms whose variance has no peak."""
    peak, space = Peak(found), laplace.space

    def exact() -> Peak:
        return checked(setting, laplace, found, budget)

    if space.width > 1 or budget.left <= 0:
        if nodes is None and found.converged:
            peak = gauged(setting, laplace, problem.terms, found)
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
        has_several = len(design.factors) > 1 or len(setting.axes.levels) > 0
        is_unresolved = dispersion < _LEAST_SHARE * setting.dispersion and (has_several or not found.converged)
        if is_unresolved or dispersion <= setting.least_dispersion:
            raise ExactFitError


def _require_digits(laplace: Laplace, point: Point) -> None:
    """Weights are vast at the edge of a link's range too, but that has a message of its own."""
    is_at_edge = laplace.density.is_at_edge(point.state.trial.eta, laplace.space.unit)
    if laplace.sharpness(point) > MOST_SHARPNESS and not is_at_edge:
        raise LimitError(
            "The rows fix some group's effect to over five digits, as counts, trials or weights in the billions do. "
            "Rounding would then spoil the standard errors. Fit such counts with family='negative.binomial', or take "
            "the logarithm or logit of the response and fit a Gaussian model. Scale weights to a mean of 1."
        )


def _first_point(setting: Setting, criterion: Criterion) -> Point:
    """Under a link with an edge, only small effects may be valid."""
    for share in 0.1 ** np.arange(4):
        if point := criterion.at(setting.start(share * setting.spreads), None, ROUGH):
            return point
    if not isinstance(criterion, Laplace):
        raise ExactFitError
    return from_responses(criterion) or _no_mode(criterion)


def _no_mode(laplace: Laplace) -> NoReturn:
    family = laplace.density.family
    cause = f"Under the {family.link.name} link, the effects of some groups have no peak to integrate around"
    if np.isfinite(family.eta_edges).any():
        raise DataError(f"{cause}: their means are at the edge of the family's range. {better_link(family)}")
    raise DataError(f"{cause}. Try another family, such as Gamma('log') for amounts, or a transformed response.")


def _coefficients(setting: Setting, point: Point) -> Floats:
    is_profiled = isinstance(setting.criterion, Linear)
    fixed = point.state.coefficients if is_profiled else point.vector[: len(setting.axes)]
    return setting.origin + setting.axes.coefficients(fixed)


def _optimum(
    problem: MixedProblem, glm: GLMOptimum, setting: Setting, peak: Peak, unbounded: tuple[int, ...], iterations: int
) -> MixedOptimum:
    criterion, minimum, terms = setting.criterion, peak.minimum, problem.terms
    point, space, undetermined = minimum.point, criterion.space, undetermined_terms(criterion.space, minimum)
    found, is_at_edge = criterion.findings(point, minimum.curvature.covariance()), False
    if isinstance(criterion, Laplace):
        is_sound = minimum.converged and peak.is_settled and not undetermined
        is_at_edge = not is_sound and criterion.density.is_at_edge(point.state.trial.eta, space.unit)
        unbounded = unbounded or plateau_terms(criterion, point, undetermined)
    vector, singular = snapped(terms, space, point.vector, found.gram)
    _, loading, own = space.split(vector)
    places = list(zip(terms.transforms, space.roots, strict=False))
    components = VarianceComponents(
        roots=tuple(transform @ vector[at] for transform, at in places),
        root_changes=tuple(transform @ found.joint[:, at] for transform, at in places),
        errors=terms.conditional_errors(loading, found.cholesky.inverse()),
        groups=tuple(int(np.count_nonzero(np.bincount(terms.design.factors[f].codes))) for f in terms.factors),
        dispersion=float(np.exp(own)) if space.own == "dispersion" else 1.0,
        theta=_theta(own, float(np.linalg.norm(found.joint[:, -1]))) if space.own == "shape" else None,
        variance_slopes=found.variance_slopes,
        reml=isinstance(criterion, Linear) and criterion.is_restricted,
        nodes=peak.nodes,
        is_expected=isinstance(criterion, Laplace) and criterion.is_expected and peak.nodes == 1,
        laplace_error=peak.laplace_error,
        is_settled=peak.is_settled,
        singular=singular,
        undetermined=undetermined if peak.is_settled and not is_at_edge else (),
        unbounded=unbounded,
        level_slopes=None if found.level_slopes is None else _level_slopes(setting.axes, found.level_slopes),
    )
    solution = replace(
        glm.solution,
        coefficients=_coefficients(setting, point),
        deviance=2 * point.value,
        iterations=iterations,
        converged=minimum.converged and not (unbounded or is_at_edge),
        boundary=is_at_edge,
        random_effects=terms.effects(terms.design.loaded(loading, found.u)),
    )
    resume, covariance = Resume(point.vector[space.fixed :], found.u), setting.axes.covariance(found.covariance)
    return MixedOptimum(solution, glm.inverse, glm.rms, glm, problem.counts, components, resume, covariance)


def _level_slopes(axes: Axes, slopes: Floats) -> Floats:
    """For the model's coefficients. The last row is of variances."""
    return axes.of_levels(np.hstack([slopes[:, :-1], slopes[:, -1:] * axes.lengths]))


def _theta(t: float, error: float) -> tuple[float, float]:
    """θ = 1/t², with its standard error."""
    return (1 / t**2, 2 * error / abs(t) ** 3) if t else (np.inf, np.nan)
