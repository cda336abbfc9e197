"""What a user reads from any fitted model. Each public member here is in the manual."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, type_name
from glmlite.fitting.capabilities import HasCutPoints
from glmlite.fitting.description import Separation
from glmlite.fitting.display import facts_of, summary_of_fit
from glmlite.fitting.estimates import wanted_columns
from glmlite.fitting.fitted import F, Fitted, has
from glmlite.fitting.terms import HasTerms
from glmlite.formula.parser import names_in, parse_formula
from glmlite.refusals import knows_habits, require_arguments, require_choice, way_for
from glmlite.report import Displayed, Facts, NamedFrame, Summary, TitledFrame

# The type that pandas gives to text. Looking it up by name each time would slow a small fit.
_TEXT = pd.Index([""]).dtype


@dataclass(frozen=True, eq=False, repr=False)
class Result(Displayed):
    """A fitted model. It never changes: each attribute gives a fresh pandas object."""

    _state: Fitted

    @knows_habits
    def summary(self) -> Summary:
        """R's report, under a header that says what was fitted. It shows as text, or as HTML in a notebook.

        Examples
        --------
        >>> model = gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial")
        >>> print(model.summary())  # doctest: +ELLIPSIS
        Generalised linear model
        ...
        AIC: 232.69
        ...
        """
        return summary_of_fit(self._state)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                # A member that this fit lacks, such as theta, gives its own reason.
                return object.__getattribute__(self, name)
            verbs = {verb: f"gl.{verb}(model)" for verb in sys.modules["glmlite"].__all__ if verb.islower()}
            raise AttributeError(f"A result has no {name!r}.{way_for(name, dir(self), verbs)}")

    def _facts(self) -> Facts:
        return facts_of(self._state)

    @cached_property
    def _names(self) -> "pd.Index[str]":
        return pd.Index(list(self._state.estimates.names), dtype=_TEXT)

    def _by_name(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values.copy(), self._names.view(), copy=False)

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients: NaN where aliased, and ±inf under separation."""
        return self._by_name(self._state.estimates.values)

    @property
    def bse(self) -> "pd.Series[float]":
        """The standard errors."""
        return self._by_name(self._state.estimates.errors)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """Each coefficient over its standard error."""
        return self._by_name(self._state.estimates.statistics)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Two-sided p-values: from t where the dispersion is estimated and in a survey, and otherwise from z."""
        estimates = self._state.estimates
        return self._by_name(estimates.p_values(estimates.statistics))

    @knows_habits
    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, with NaN for those that are aliased or infinite.

        Examples
        --------
        >>> model = gl.fit("low ~ smoke", gl.datasets.birthwt(), "binomial")
        >>> model.cov_params().round(3).to_numpy().tolist()
        [[0.046, -0.046], [-0.046, 0.102]]
        """
        estimates = self._state.require_errors("cov_params").estimates
        matrix, unknown = estimates.covariance.matrix(), ~np.isfinite(estimates.values)
        matrix[unknown] = matrix[:, unknown] = np.nan
        return NamedFrame.of(pd.DataFrame(matrix, self._names.view(), self._names.view(), copy=False), rows="term")

    @knows_habits
    def conf_int(
        self, parm: str | Sequence[str] | None = None, *, level: float = 0.95, method: str | None = None
    ) -> pd.DataFrame:
        """Compute confidence intervals for the coefficients.

        Parameters
        ----------
        parm : str or list of str, optional
            The coefficients or terms wanted. The default is all.
        level : float, default 0.95
        method : {"profile", "wald"}, optional
            The default inverts the likelihood-ratio test, as R's ``confint``: the interval is one-sided under
            separation, and penalised under Firth's method or a prior. Wald's, as ``confint.default``, is the default
            with a robust covariance, smooths or random tastes. GEE and surveys have no other.

        Returns
        -------
        pandas.DataFrame
            With the columns ``2.5 %`` and ``97.5 %``.

        Examples
        --------
        >>> model = gl.fit("low ~ smoke", gl.datasets.birthwt(), "binomial")
        >>> model.conf_int().loc["smoke"].round(2).to_dict()
        {'2.5 %': 0.08, '97.5 %': 1.34}
        """
        if isinstance(parm, float):
            # statsmodels' first argument.
            require_arguments("conf_int", ["alpha"], ["parm", "level", "method"])
        return self._state.intervals_of(wanted_columns(self._state.estimates, parm), level, method)

    @knows_habits
    def predict(
        self,
        data: Any = None,
        *,
        type: str = "response",
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "raise",
    ) -> Any:
        """Predict each row, offsets included.

        Parameters
        ----------
        data : data frame, optional
            New rows, or a matrix for a model from `fit_matrix`. The default is the rows of the fit.
        type : {"response", "link", "terms"}, default "response"
            ``"link"`` gives a GLM's linear predictor, a multinomial model's log odds against the reference, an
            ordinal model's xβ, and a choice model's utilities. ``"terms"`` splits a GLM's or an ordinal model's into a
            column for each term, centred on the rows of the fit if there is an intercept. These leave out the
            offset, and the constant in the table's ``attrs["constant"]``. A zero-inflated or hurdle model also has
            pscl's ``"count"`` and ``"zero"``, and a beta or beta-binomial model ``"precision"``. A model of several
            outcomes has ``"class"``, for the likeliest.
        offset, exposure : number, array, Series or str, optional
            Each replaces the fit's argument of the same name, so ``exposure=1`` gives rates. Where the fit had no
            such argument, it replaces the fit's offset. A string is a column, or an expression in the columns.
        unseen : {"raise", "nan", "zero"}, default "raise"
            For a row with a level that the fit never saw: an error; NaN; or zeros in the factor's columns, which
            is the reference level under treatment contrasts, and the mean over the levels under the others.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A value for each row given, or a column for each outcome. A choice model gives a row for each chooser.
            NaN where an input is missing or the prediction is not estimable.

        Examples
        --------
        >>> model = gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial")
        >>> model.predict({"lwt": [100, 200]}).round(3).tolist()
        [0.4, 0.14]
        >>> model.predict({"lwt": [100, 200]}, type="terms").round(3).to_dict("list")
        {'lwt': [0.419, -0.987]}
        """
        require_choice("type", type, [*self._state.scales, "terms", *["class"] * bool(self._state.outcomes)])
        if type == "terms":
            if offset is not None or exposure is not None:
                raise GlmliteError("type='terms' has no column for an offset. Leave out offset= and exposure=.")
            return _predict_terms(state_of(self, "type='terms'", HasTerms), data, unseen)
        fitted, data = predicting(self._state, data, offset, exposure, unseen)
        if type == "class":
            return _likeliest(fitted.predict(data, "response"), is_ordered=has(fitted, HasCutPoints))
        return fitted.predict(data, type)

    @property
    def fittedvalues(self) -> Any:
        """The fitted mean, or each outcome's probability, in each row that was used."""
        return self._state.fittedvalues

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._state.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance with only the intercepts or cut-points, if there are any, and the offset."""
        return self._state.null_deviance

    @property
    def df_resid(self) -> float:
        """The observations less the coefficients that are not aliased; if they are shrunk, their effective number.

        A survey has its design's.
        """
        return self._state.df_resid

    @property
    def df_null(self) -> float:
        """The degrees of freedom of the null deviance."""
        return self._state.df_null

    @property
    def df_model(self) -> int:
        """The coefficients that the null model lacks, and that are not aliased: `df_null` less `df_resid`.

        Under a prior, or in a smooth, they count in full here.
        """
        return round(self._state.df_null - self._state.df_resid + self._state.solution.shrinkage)

    @property
    def nobs(self) -> float:
        """The number of observations: rows of nonzero weight, each counted by its frequency weight."""
        return self._state.nobs

    @property
    def dispersion(self) -> float:
        """1 where it is fixed, as for the binomial and Poisson families; else Pearson's statistic over `df_resid`.

        With smooths, that has Fletcher's correction for skewness, as in mgcv; beside an estimated power it is REML's.
        GEE and surveys estimate it for every family, as geepack and survey do.
        """
        return self._state.dispersion

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a family that has none, for GEE and for a survey."""
        return self._state.llf

    @property
    def llnull(self) -> float:
        """The `llf` of the model of `null_deviance`. It has its own dispersion or theta, where these are estimated."""
        return self._state.llnull

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._state.aic

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion."""
        return self._state.bic

    @property
    def n_parameters(self) -> float:
        """How many parameters AIC and BIC count."""
        return self._state.n_parameters

    @property
    def iterations(self) -> int:
        """How many iterations the fit took."""
        return self._state.solution.iterations

    @property
    def converged(self) -> bool:
        """Whether the iterations reached the estimate."""
        return self._state.converged

    @property
    def separation(self) -> Separation | None:
        """None, or the coefficients that are infinite and the rows that make them so."""
        return self._state.separation

    @property
    def formula(self) -> str:
        """The formula as it was given or, as in R, with the terms written out if it has a ``.`` for them."""
        given, design = self._state.description.formula, self._state.description.design
        has_dot = "." in given and not design and "." in names_in(parse_formula(given)[1])
        return str(self._state.expanded) if has_dot else given

    @property
    def path(self) -> pd.DataFrame | None:
        """For a model that `step` chose, the moves that led to it."""
        table = self._state.path
        return None if table is None else TitledFrame.of(table.copy(), table.heading, gap=table.gap, rows="step")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON that holds no rows and no code, for `load` to open.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced in one step.

        Examples
        --------
        >>> gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial").save("model.json")
        >>> gl.load("model.json").formula
        'low ~ lwt'
        """
        from glmlite.fitting.saved import save  # A script that only fits does not wait for this.

        save(self._state, path)


R = TypeVar("R", bound=Result)


def predicting(fitted: F, data: Any, offset: Any, exposure: Any, unseen: str) -> tuple[F, Any]:
    """The model and the data that predict as the options of `Result.predict` ask."""
    require_choice("unseen", unseen, ["raise", "nan", "zero"])
    if offset is None and exposure is None and unseen == "raise":
        return fitted, data
    from glmlite.fitting.prediction_options import with_offsets, with_unseen

    if unseen != "raise":
        if data is None:
            raise GlmliteError("unseen= is for new data: the fit saw every level of its own rows. Leave it out.")
        fitted = with_unseen(fitted, as_zero=unseen == "zero")
    return (fitted, data) if offset is None and exposure is None else with_offsets(fitted, data, offset, exposure)


def _predict_terms(fitted: HasTerms, data: Any, unseen: str) -> Any:
    contributions = fitted.contributions()
    table = predicting(fitted, data, None, None, unseen)[0].by_term(contributions, data)
    if isinstance(table, pd.DataFrame):
        table.attrs["constant"] = fitted.constant(contributions)
    return table


def _likeliest(probabilities: Any, *, is_ordered: bool) -> Any:
    """Each row's likeliest outcome, and of tied ones the first."""
    if hasattr(probabilities, "dask"):
        return probabilities.map_partitions(_likeliest, is_ordered=is_ordered)
    values = probabilities.to_numpy()
    codes = np.where(np.isnan(values).any(axis=1), -1, values.argmax(axis=1))
    return pd.Series(
        pd.Categorical.from_codes(codes, probabilities.columns, is_ordered), probabilities.index, name="class"
    )


def state_of(model: object, function: str, capability: Callable[..., F]) -> F:
    """The state behind a result, if it has the capability that a verb needs. `Fitted` asks for none."""
    state = model._state if isinstance(model, Result) else None
    if not has(state, capability):
        own = cast(type[Fitted], capability)
        if isinstance(state, own) and own.needs_likelihood:
            state.require_likelihood(function)
        raise GlmliteError(own.refusal.format(function=function, needed=own.needed, given=type_name(model)))
    return state


def tested_state_of(model: object, function: str) -> Fitted:
    """As `state_of`, for a verb that needs standard errors or tests."""
    return state_of(model, function, Fitted).require_errors(function)
