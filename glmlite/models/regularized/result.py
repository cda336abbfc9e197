"""A fitted elastic net: what the user reads, and the state behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import ConvergenceWarning, DataWarning, plural
from glmlite.fitting.capabilities import HasPenaltyPath, IsBinary
from glmlite.fitting.description import Caution
from glmlite.fitting.family_result import FamilyResult
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.likelihood import (
    LIKELIHOOD_DISPERSION,
    fitted_means,
    log_likelihood,
    null_problem,
    power_with_density,
    tweedie_sums,
    with_own_theta,
)
from glmlite.fitting.model import Training
from glmlite.formula.specification import Variable
from glmlite.models.regularized import summary
from glmlite.report import NamedFrame, Part
from glmlite.solve.glm.tweedie_likelihood import TweedieLikelihood
from glmlite.solve.regularized.driver import ElasticNet, Settings
from glmlite.solve.regularized.held_out import Losses
from glmlite.solve.regularized.optimum import NetOptimum
from glmlite.solve.regularized.path import Path
from glmlite.solve.solution import Solution

if TYPE_CHECKING:
    from glmlite.saving.formulas import Plain, Reader, Writer

# A penalty within this share of a point of the grid is that point.
_SAME_PENALTY = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class RegularizedResult(FamilyResult):
    """A model under the lasso, ridge or elastic net, as `fit_regularized` returns it.

    It has no standard errors: `bse`, `tvalues` and `pvalues` are NaN. Its degrees of freedom are effective ones.
    """

    _state: "RegularizedFit"

    @property
    def penalty(self) -> float:
        """The λ of this fit, as it was given or chosen."""
        return self._state.penalty

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty."""
        return self._state.l1_ratio

    @property
    def penalty_path(self) -> pd.DataFrame:
        """A row of coefficients for each penalty of the grid, from the largest, and for `penalty`."""
        penalties, coefficients = self._state.coefficients_by_penalty()
        return NamedFrame(coefficients, pd.Index(penalties, name="penalty"), self._names.view())

    @property
    def cv(self) -> pd.DataFrame | None:
        """For each ``penalty``, the held-out ``loss``, its ``std_error``, and how many coefficients are ``nonzero``.

        The loss is the deviance for a unit of weight. It is None if `penalty` was given as a number.
        """
        return None if self._state.losses is None else NamedFrame(summary.loss_table(self._state))


@dataclass(frozen=True, eq=False, repr=False)
class RegularizedFit(HasPenaltyPath, IsBinary):
    """Its `family` has θ filled in."""

    penalty: float
    rule: str | None
    """By which cross-validation chose the penalty, if it did."""
    settings: Settings
    unpenalized: Sequence[str]
    """Those of the names that were given which the model has."""
    deviations: Floats
    losses: Losses | None
    known_path: Path | None
    """None until it is needed, where the penalty was not chosen along it."""

    kind = "regularized"
    title = "Regularized generalised linear model"
    result = RegularizedResult
    separation_advice = "Only unpenalised terms can separate. Penalise them, or merge rare levels."

    def to_plain(self, writer: "Writer") -> "Plain":
        path = self.whole_path
        columns = np.flatnonzero(path.coefficients.any(axis=0))
        return {
            "family": writer.family(self.family),
            "response": writer.variable(self.response.variable),
            **{name: getattr(self, name) for name in _SAVED},
            "settings": asdict(self.settings),
            "losses": self.losses and asdict(self.losses),
            "penalty_path": asdict(path) | {"columns": columns, "coefficients": path.coefficients[:, columns]},
        }

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        family, path = reader.family(saved["family"]), dict(saved["penalty_path"])
        coefficients = np.zeros((len(path["penalties"]), len(saved["deviations"])))
        coefficients[:, path.pop("columns")] = path.pop("coefficients")
        return {
            "family": family,
            "response": FamilyResponse(reader.variables[saved["response"]], family),
            **{name: saved[name] for name in _SAVED},
            "settings": Settings(**saved["settings"]),
            "losses": saved["losses"] and Losses(**saved["losses"]),
            "known_path": Path(coefficients=coefficients, **path),
        }

    @property
    def optimum(self) -> NetOptimum:
        return cast(NetOptimum, super().optimum)

    @property
    def l1_ratio(self) -> float:
        return self.settings.l1_ratio

    def _net(self, settings: Settings) -> ElasticNet:
        return ElasticNet(self.optimum.problem, settings, most_steps=self.training.model.control.maxit)

    @cached_property
    def whole_path(self) -> Path:
        if self.known_path:
            return self.known_path
        with self.computing("Fitting"):
            return self._net(
                replace(self.settings, grid=self.losses.penalties) if self.losses else self.settings
            ).path()

    def coefficients_by_penalty(self) -> tuple[Floats, Floats]:
        path, solution = self.whole_path, self.solution
        values = solution.layout.uncentred(path.coefficients)
        is_limit = ~np.isfinite(solution.estimates) & ~self.settings.is_penalised
        values[:, is_limit] = solution.estimates[is_limit]
        above, below = (path.penalties * side > self.penalty * (side + _SAME_PENALTY) for side in (1, -1))
        penalties = np.r_[path.penalties[above], self.penalty, path.penalties[below]]
        return penalties, np.vstack([values[above], solution.estimates, values[below]])

    def refit(self, formula: str, changes: Mapping[str, Any] | None = None, *, required: Sequence[str] = ()) -> Self:
        """Another rule for the same cross-validation needs none of its fits again."""
        changes, path, losses = changes or {}, self.known_path, self.losses
        is_new_rule = changes.keys() == {"penalty"} and isinstance(changes["penalty"], str)
        if not (is_new_rule and path and losses and formula == str(self.expanded)):
            return super().refit(formula, changes, required=required)
        model, rule = self.training.model.updated(changes, has_clusters=False), changes["penalty"]
        optimum = self._net(self.settings).optimum_on(path, at := losses.chosen(rule))
        kept, penalty = Training(model, self.frame, optimum.on(self.frame.rows)), float(path.penalties[at])
        return replace(self, solution=optimum.solution, figures={}, kept=kept, penalty=penalty, rule=rule)

    @property
    def named_in(self) -> dict[str, set[str]]:
        return {"unpenalized": set(self.unpenalized)}

    @property
    def neutral_factors(self) -> frozenset[Variable]:
        specification, is_penalised = self.specification, self.settings.is_penalised & (self.penalty > 0)
        factors = {variable for variable in specification.variables if variable.levels}
        for term, ends in zip(specification.terms, pairwise(specification.starts), strict=True):
            is_shrunk = is_penalised[slice(*ends)].all()
            factors -= {own for own, full in zip(term.variables, term.full, strict=True) if not (full and is_shrunk)}
        return frozenset(factors)

    # The measures of fit.

    @property
    def effective_df(self) -> float:
        return self.figure("effective_df", lambda: self.optimum.effective_df())

    @property
    def df_resid(self) -> float:
        return self.nobs - self.effective_df

    @property
    def n_parameters(self) -> float:
        return self.effective_df + self.family.likelihood_parameters

    @property
    def dispersion(self) -> float:
        if self.fixed_dispersion:
            return 1.0
        return self.pearson_statistic() / self.df_resid if self.df_resid > 0 else np.nan

    def pearson_statistic(self) -> float:
        return self.figure("pearson_chi2", super().pearson_statistic)

    @property
    def null_deviance(self) -> float:
        return self.figure("null_deviance", lambda: self.optimum.null.deviance)

    @property
    def llf(self) -> float:
        return self.figure("llf", lambda: self._log_likelihood(self.solution))

    @property
    def llnull(self) -> float:
        if not self.estimates.has_fitted_auxiliary:
            return self.figure("llnull", lambda: self._log_likelihood(self.optimum.null))
        null = partial(null_problem, family=self.family, intercept=self.specification.intercept)
        return self.figure("llnull", lambda: with_own_theta(null(self.frame.responses)))

    def _log_likelihood(self, solution: Solution) -> float:
        if (power := power_with_density(self.family)) is not None:
            sums = self.frame.rows.reduce(partial(tweedie_sums, power, partial(fitted_means, self.family, solution)))
            peak = TweedieLikelihood(power, sums).highest()
            if solution is self.solution:
                self.figures[LIKELIHOOD_DISPERSION] = peak.dispersion
            return peak.log_likelihood
        totals = self.optimum.problem.totals
        scale = self.family.likelihood_scale(solution.deviance, totals.observations, totals.weight)
        return self.frame.rows.reduce(partial(log_likelihood, self.family, solution, scale))

    def all_figures(self) -> dict[str, float]:
        found = {"effective_df": self.effective_df, "pearson_chi2": self.pearson_statistic(), "llnull": self.llnull}
        return super().all_figures() | found

    # What a user is told.

    def header(self) -> list[tuple[str, str]]:
        return [*super().header(), ("Penalty", summary.penalty_in_words(self, self.rule))]

    @property
    def penalty_name(self) -> str:
        return f"{self.shrinkage_name}, penalty {self.penalty:.4g}"

    @property
    def label(self) -> str:
        return f"{self.description.short_formula} ({self.penalty_name})"

    def remarks(self) -> tuple[str, ...]:
        return (*super().remarks(), *summary.remarks_on_grid(self, self.settings.is_penalised))

    def measures_in_brief(self) -> list[tuple[str, str]]:
        columns = self.specification.width - self.specification.intercept
        nonzero = f"{self.count_nonzero(self.solution.estimates):,} of {columns:,}"
        return [("Nonzero", nonzero), *super().measures_in_brief()]

    def tables(self) -> tuple[Part, ...]:
        return summary.tables(self)

    def footer(self) -> tuple[str, ...]:
        return summary.footer(self)

    def warnings(self) -> list[Caution]:
        found = super().warnings()
        if self.losses and not self.losses.converged:
            message = (
                f"In cross-validation with {plural(self.losses.folds, 'fold')}, some fits did not converge, so the "
                "losses may be off. Leave out maxit if you set it, or try another link."
            )
            found.append((message, ConvergenceWarning))
        if self.losses and self.losses.unscored:
            message = (
                f"The losses leave out {plural(self.losses.unscored, 'observation')} that the other folds cannot "
                f"predict: the {self.link.name} link gives an impossible mean, or an unpenalised term rules the "
                "response out. Use another link, or penalise rare levels."
            )
            found.append((message, DataWarning))
        return found


_SAVED = ("penalty", "rule", "unpenalized", "deviations")
