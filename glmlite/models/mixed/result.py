"""A fitted mixed model: what the user reads, and the state behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmlite.arguments import as_list
from glmlite.errors import ConvergenceWarning, GlmliteError
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.description import Caution
from glmlite.fitting.distribution_result import DistributionResult
from glmlite.fitting.estimates import interval_table, wanted_columns
from glmlite.fitting.family_result import FamilyResult
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.random_effects import HasRandomEffects, VarianceParameter
from glmlite.fitting.result import Result
from glmlite.models.mixed.cautions import cautions_on
from glmlite.models.mixed.summary import footer_of, keep_figures, measures_of, parts_of, remarks_on
from glmlite.refusals import knows_habits
from glmlite.report import NamedFrame, Part
from glmlite.solve.mixed.components import VarianceComponents

if TYPE_CHECKING:
    from glmlite.fitting.response_distribution import ResponseDistribution
    from glmlite.saving.formulas import Plain, Reader, Writer


@dataclass(frozen=True, eq=False, repr=False)
class MixedResult(FamilyResult):
    """A fitted mixed model, as `fit_mixed` returns it. Its coefficients are the fixed effects."""

    _state: "MixedFit"

    @property
    def cov_re(self) -> dict[str, pd.DataFrame]:
        """The covariance of each term's effects, by the name of its groups, as ``VarCorr``; NaN where aliased."""
        fitted = self._state
        tables: dict[str, pd.DataFrame] = {}
        for name, term, matrix in zip(
            fitted.term_names, fitted.random_terms, fitted.components.covariances, strict=True
        ):
            matrix[term.aliased] = matrix[:, term.aliased] = np.nan
            tables[name] = NamedFrame.of(
                pd.DataFrame(matrix, list(term.design.names), list(term.design.names)), rows="term"
            )
        return tables

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each grouping, the conditional modes of its groups' effects, as ``ranef``."""
        return self._state.by_group(self._state.solution.random_effects)

    @property
    def random_effects_se(self) -> dict[str, pd.DataFrame]:
        """The conditional standard deviations of `random_effects`, with the parameters taken as known."""
        return self._state.by_group(self._state.components.errors)

    @property
    def group_params(self) -> dict[str, pd.DataFrame]:
        """For each grouping, each group's own coefficients: the fixed effects plus its random ones, as ``coef``."""
        fixed = self.params
        tables: dict[str, pd.DataFrame] = {}
        for name, effects in self.random_effects.items():
            # As in lme4, a column that has no fixed effect comes first.
            own = pd.concat([pd.Series(0.0, effects.columns.difference(fixed.index, sort=False)), fixed])
            added = effects.to_numpy() @ (effects.columns.to_numpy()[:, None] == own.index.to_numpy())
            tables[name] = NamedFrame.of(pd.DataFrame(own.to_numpy() + added, effects.index, own.index), rows=name)
        return tables

    @property
    def singular(self) -> bool:
        """Whether a variance is 0, or a correlation ±1. That is an estimate, and no failure to converge."""
        return bool(self._state.components.singular)

    @property
    def reml(self) -> bool:
        """Whether the variances maximise the restricted likelihood, of which `llf` then is."""
        return self._state.components.reml

    @property
    def quadrature(self) -> int:
        """The number of nodes for each group's integral; 1 for Laplace's approximation, or where none is needed."""
        return self._state.components.nodes

    @knows_habits
    def conf_int(
        self, parm: str | Sequence[str] | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Compute confidence intervals for the variance parameters and the fixed effects.

        Parameters
        ----------
        parm : str or list of str, optional
            The coefficients or terms wanted, or parameters such as ``"sd_(Intercept)|g"``, ``"cor_x.(Intercept)|g"``,
            ``"sigma"`` and ``"theta"``. The default is all.
        level : float, default 0.95
        method : {"profile", "wald"}, optional
            The default profiles the likelihood, as lme4's ``confint`` does, also after a fit by REML. Wald's intervals
            are for the fixed effects alone.

        Returns
        -------
        pandas.DataFrame
            With the columns ``2.5 %`` and ``97.5 %``.

        Examples
        --------
        >>> model = gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy())
        >>> model.conf_int("sd_Days|Subject").round(2).to_numpy().tolist()
        [[3.8, 8.75]]
        """
        fitted, estimates = self._state, self._state.estimates
        if isinstance(parm, float) or (parm is None and method == "wald"):
            return super().conf_int(parm, level=level, method=method)
        known = [own for own in fitted.variance_parameters if parm is None or estimates.columns_named(own.name) is None]
        wanted: list[VarianceParameter | int] = [*known, *range(len(estimates.names))]
        if parm is not None:
            names = [own.name for own in known]
            wanted = [
                each
                for name in map(str, as_list(parm))
                for each in [own for own in known if own.name == name] or wanted_columns(estimates, name, names)
            ]
        table = fitted.intervals_of([each for each in wanted if isinstance(each, int)], level, method)
        if not (variances := [each for each in wanted if not isinstance(each, int)]):
            return table
        if method == "wald":
            raise GlmliteError(
                f"{variances[0].name} has no Wald interval, as it is far from normal. Leave out method=."
            )
        bounds, is_fixed = np.empty((len(wanted), 2)), np.array([isinstance(each, int) for each in wanted])
        bounds[is_fixed], bounds[~is_fixed] = table.to_numpy(), fitted.variance_intervals(variances, level)
        labels = [estimates.names[each] if isinstance(each, int) else each.name for each in wanted]
        return interval_table(bounds, labels, level, ["Intervals: profile likelihood"])

    @knows_habits
    def predict(
        self,
        data: Any = None,
        *,
        type: str = "response",
        random: bool | str | list[str] = True,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, offsets included.

        Parameters
        ----------
        data, type, offset, exposure
            As for any result. ``type="terms"`` has the fixed effects alone.
        random : {True, False, "marginal"} or list of str, default True
            With the estimated effects of the row's groups; with effects of zero; or as the mean over the effects'
            distribution, which is the prediction for a group that is not known. The last two need no groups in `data`.
            ``"marginal"`` is on the response scale alone, and a link such as the inverse has no such mean. A list
            names the groupings whose effects are used, as in `random_effects`: ``["a"]`` is ``re.form = ~ (1 | a)``.
        unseen : {"raise", "nan", "zero"}, default "raise"
            For a group or a level that the fit never saw. ``"zero"`` is lme4's ``allow.new.levels``.

        Returns
        -------
        pandas.Series or pandas.DataFrame

        Examples
        --------
        >>> model = gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy())
        >>> model.predict({"Days": [9], "Subject": ["308"]}).round(1).tolist()
        [430.7]
        >>> model.predict({"Days": [9]}, random=False).round(1).tolist()
        [345.6]
        """
        state = self._state
        fitted = state.with_groupings(random) if isinstance(random, list | tuple) else state.with_random(random)
        if type == "terms":
            if random == "marginal":
                raise GlmliteError("type='terms' has the fixed effects alone. Leave out random='marginal'.")
            fitted = self._state.with_random(False)
        return Result(fitted).predict(data, type=type, offset=offset, exposure=exposure, unseen=unseen)

    @knows_habits
    def distribution(
        self,
        data: Any = None,
        *,
        random: bool | str = True,
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> "ResponseDistribution":
        """The distribution of each row's response, with the estimates taken as known.

        Parameters
        ----------
        data, trials, weights, offset, exposure
            As for a GLM.
        random : {True, False, "marginal"}, default True
            Given the estimated effects of the row's groups; given effects of zero; or mixed over the effects'
            distribution, as for a row of a new group.
        unseen : {"raise", "nan", "zero"}, default "raise"
            As for `predict`, but that under ``"zero"`` a new group's effects are mixed over.

        Returns
        -------
        ResponseDistribution

        Examples
        --------
        >>> model = gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy())
        >>> model.distribution({"Days": [9, 9], "Subject": ["308", "new"]}, unseen="zero").std().round(1).tolist()
        [25.6, 65.4]
        """
        result = self._for_distribution(random, admits_unseen=unseen == "zero")
        return result.distribution(
            data, trials=trials, weights=weights, offset=offset, exposure=exposure, unseen=unseen
        )

    def _for_distribution(self, random: bool | str, *, admits_unseen: bool = False) -> DistributionResult:
        self._state.with_random(random)  # This refuses a link under which the mixture has no mean.
        return DistributionResult(self._state.for_distribution(random, admits_unseen=admits_unseen))

    @knows_habits
    def predict_interval(
        self,
        data: Any = None,
        *,
        kind: str = "mean",
        type: str = "response",
        random: bool | str = True,
        level: float = 0.95,
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, with a confidence interval for its mean or a prediction interval for its response.

        Parameters
        ----------
        data, kind, type, trials, weights, offset, exposure, unseen
            As for a GLM.
        random : {False, "marginal"}
            It must be given, as the predictions for single groups have no intervals. Those of ``"marginal"`` allow for
            the error of the variances too, and an observation's is then for a row of a new group.
        level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            The columns ``fit``, ``se``, ``lower`` and ``upper``. In a linear model, each row's interval has its own
            degrees of freedom, by Satterthwaite's method.

        Examples
        --------
        >>> model = gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy())
        >>> model.predict_interval({"Days": [9]}, random=False).iloc[0].round(1).to_dict()
        {'fit': 345.6, 'se': 14.6, 'lower': 314.7, 'upper': 376.5}
        """
        result = (
            DistributionResult(self._state.with_random(random)) if kind == "mean" else self._for_distribution(random)
        )
        options = {"trials": trials, "weights": weights, "offset": offset, "exposure": exposure}
        return result.predict_interval(data, kind=kind, type=type, level=level, unseen=unseen, **options)


@dataclass(frozen=True, eq=False, repr=False)
class MixedFit(HasRandomEffects, IsBinary):
    """Its `family` has θ filled in."""

    kind = "mixed"
    title = "Mixed model"
    result = MixedResult
    separation_advice = "For finite estimates, merge rare levels, drop the term, or give its levels random effects."

    def to_plain(self, writer: "Writer") -> "Plain":
        return {
            "family": writer.family(self.family),
            "response": writer.variable(self.response.variable),
            "components": self.components.to_plain(),
        }

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        family = reader.family(saved["family"])
        components: Plain = {
            name: tuple(own) if isinstance(own, list) else own for name, own in saved["components"].items()
        }
        return {
            "family": family,
            "response": FamilyResponse(reader.variables[saved["response"]], family),
            "components": VarianceComponents(**components),
        }

    def header(self) -> list[tuple[str, str]]:
        return [*super().header(), ("Method", self.method_in_words)]

    def remarks(self) -> tuple[str, ...]:
        return (*super().remarks(), *remarks_on(self))

    def measures_in_brief(self) -> list[tuple[str, str]]:
        return measures_of(self)

    def tables(self) -> tuple[Part, ...]:
        return parts_of(self)

    def footer(self) -> tuple[str, ...]:
        return footer_of(self)

    def all_figures(self) -> dict[str, float]:
        keep_figures(self)
        return super().all_figures()

    def warnings(self) -> list[Caution]:
        found = super().warnings()
        if self.components.unbounded or self.solution.boundary:
            # Their own messages say why the search did not end.
            found = [caution for caution in found if caution[1] is not ConvergenceWarning]
        return [*found, *cautions_on(self)]
