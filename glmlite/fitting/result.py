"""What a user reads from any fitted model."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats
from glmlite.errors import (
    ConvergenceWarning,
    DataWarning,
    GlmliteError,
    GlmliteWarning,
    SeparationWarning,
    listing,
    plural,
    require_choice,
    type_name,
    warn,
)
from glmlite.fitting.estimates import confidence_intervals, wanted_columns
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.robust import missing_errors
from glmlite.formula.parser import names_in, parse_formula
from glmlite.report import CoefficientTable, Displayed, Facts, NamedFrame, Summary, TitledFrame

SCALES = ["response", "link"]

# The type that pandas gives to text. Looking it up by name each time would slow a small fit.
_TEXT = pd.Index([""]).dtype


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Displayed):
    """Why some estimates are infinite.

    Attributes
    ----------
    coefficients : tuple of str
        The names of the infinite coefficients.
    terms : tuple of str
        The terms to which they belong.
    count : float
        How many observations are separated. A GLM predicts these perfectly; a model of several outcomes rules
        out at least one outcome for each.
    """

    coefficients: tuple[str, ...]
    terms: tuple[str, ...]
    count: float
    _find_rows: Callable[[], Any]

    @property
    def rows(self) -> Any:
        """The index labels of the separated rows."""
        return self._find_rows()

    def _facts(self) -> Facts:
        facts = (
            ("Infinite coefficients", listing(self.coefficients, 20, quote=False)),
            ("Terms", listing(self.terms, 20, quote=False) or "the intercept"),
            ("Separated", f"{plural(self.count, 'observation')} (see .rows)"),
        )
        return Facts("Separation", facts)


class _FreshTable:
    """A field that holds a table or None, and gives out only copies."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: object, owner: type) -> pd.DataFrame | None:
        table = None if model is None else vars(model)[self.name]
        return None if table is None else TitledFrame.of(table.copy(), table.heading, gap=table.gap)

    def __set__(self, model: object, table: pd.DataFrame | None) -> None:
        vars(model)[self.name] = table


@dataclass(frozen=True, eq=False, repr=False)
class Result(Fitted, Displayed):
    """A fitted model. It never changes: each attribute gives a fresh pandas object."""

    _: KW_ONLY
    path: _FreshTable = _FreshTable()
    """For a model that `step` chose, the moves that led to it."""

    title: ClassVar[str]
    _separation_does: ClassVar[str]
    _separation_advice: ClassVar[str]

    @abstractmethod
    def predict(self, data: Any = None, *, type: str = "response") -> Any:
        """Predict for the rows of the fit, or for new ones."""

    @property
    @abstractmethod
    def null_deviance(self) -> float:
        """The deviance of the model with no terms."""

    @property
    @abstractmethod
    def llf(self) -> float:
        """The log-likelihood; NaN for a family that has none."""

    @abstractmethod
    def _header(self) -> list[tuple[str, str]]:
        """The facts about this kind of model that follow the formula."""

    @abstractmethod
    def _footer(self) -> tuple[str, ...]:
        """The summary's lines below the coefficients."""

    @abstractmethod
    def _separated_rows(self) -> Any:
        """The index labels for `Separation.rows`."""

    @property
    def kind(self) -> str:
        """The `assumptions` in words."""
        return self.title.lower()

    @property
    def assumptions(self) -> tuple[object, ...]:
        """What two models must share for one to be nested in the other."""
        return (self.title,)

    @property
    def dispersion(self) -> float:
        """1 where it is fixed, as for the binomial and Poisson families; else Pearson's statistic over `df_resid`."""
        return self.figures.get("dispersion", 1.0)

    @property
    def fixed_dispersion(self) -> bool:
        """Whether the dispersion is 1 by definition, and so is not estimated."""
        return True

    def scaled_deviance(self, deviances: Floats) -> Floats:
        """The deviances of refits as −2 log-likelihood, up to a constant."""
        return deviances / self.dispersion

    def all_figures(self) -> dict[str, float]:
        """`figures`, with every one that a summary or a prediction can need."""
        return {**self.figures, "null_deviance": self.null_deviance, "llf": self.llf}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON that holds no rows and no code, for `load` to open.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced in one step.
        """
        from glmlite.loading import save  # It imports every kind of result.

        save(self, path)

    @cached_property
    def _names(self) -> "pd.Index[str]":
        return pd.Index(list(self.estimates.names), dtype=_TEXT)

    def _by_name(self, values: Floats) -> "pd.Series[float]":
        return pd.Series(values.copy(), self._names.view(), copy=False)

    def _names_where(self, flags: Bools) -> tuple[str, ...]:
        return tuple(self.estimates.names[position] for position in np.flatnonzero(flags))

    @property
    def formula(self) -> str:
        """The formula as it was given or, as in R, with the terms written out if it has a ``.`` for them."""
        given = self.description.formula
        has_dot = "." in given and "." in names_in(parse_formula(given)[1])
        return str(self.expanded) if has_dot else given

    @property
    def short_formula(self) -> str:
        """The formula on one line, cut short if it is long."""
        formula = " ".join(self.description.formula.split())
        return formula if len(formula) <= 300 else f"{formula[:300]} ..."

    @property
    def label(self) -> str:
        """What tells the model apart from others of its kind, in a table's heading."""
        return self.short_formula

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients: NaN where aliased, and ±inf under separation."""
        return self._by_name(self.estimates.values)

    @property
    def bse(self) -> "pd.Series[float]":
        """The standard errors."""
        return self._by_name(self.estimates.errors)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """Each coefficient over its standard error."""
        return self._by_name(self.estimates.statistics)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Two-sided p-values: from t where the dispersion is estimated, and otherwise from z."""
        return self._by_name(self.estimates.p_values(self.estimates.statistics))

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, with NaN for those that are aliased or infinite."""
        matrix = self.estimates.covariance.matrix()
        unknown = ~np.isfinite(self.estimates.values)
        matrix[unknown] = matrix[:, unknown] = np.nan
        return NamedFrame(matrix, self._names.view(), self._names.view(), copy=False)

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
            separation, and penalised under Firth's method. Wald's, as ``confint.default``, is the default with a
            robust covariance.

        Returns
        -------
        pandas.DataFrame
            With the columns ``2.5 %`` and ``97.5 %``.
        """
        return self.intervals_of(wanted_columns(self.estimates, parm), level, method)

    def intervals_of(self, columns: list[int], level: float, method: str | None) -> pd.DataFrame:
        """As `conf_int`, for coefficients by their positions."""
        robust = self.description.robust
        method = method or ("wald" if robust else "profile")
        require_choice("method", method, ["profile", "wald"])
        if method == "profile" and not self.converged:
            raise GlmliteError(
                "The fit did not converge, so there is no maximum to profile from. Mend the fit, or use method='wald'."
            )
        if robust and method == "profile":
            warn(f"Profile intervals ignore the robust covariance ({robust}). Use method='wald' to respect it.")
        with self.computing("Profiling"):
            return confidence_intervals(self.estimates, self.refits if method == "profile" else None, columns, level)

    @property
    def nobs(self) -> float:
        """The number of observations: rows of nonzero weight, each counted by its frequency weight."""
        count = self.description.observations
        return int(count) if count == int(count) else count

    @property
    def df_resid(self) -> float:
        """The observations less the coefficients that are not aliased."""
        return self.nobs - self.solution.rank

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self.solution.deviance

    @property
    def n_parameters(self) -> int:
        """How many parameters AIC and BIC count."""
        return self.solution.rank

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.n_parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's Bayesian information criterion."""
        return float(np.log(self.nobs)) * self.n_parameters - 2 * self.llf

    @property
    def iterations(self) -> int:
        """How many iterations the fit took."""
        return self.solution.iterations

    @property
    def converged(self) -> bool:
        """Whether the iterations reached the estimate."""
        return self.solution.converged

    @property
    def separation(self) -> Separation | None:
        """None, or the coefficients that are infinite and the rows that make them so."""
        if self.solution.recession is None:
            return None
        infinite = np.isinf(self.estimates.values)
        terms = tuple(label for label, columns in self.estimates.terms.items() if infinite[columns].any())
        return Separation(self._names_where(infinite), terms, self.description.rows_separated, self._separated_rows)

    def warnings(self) -> list[tuple[str, type[GlmliteWarning]]]:
        """What the user must know about the estimate itself."""
        found: list[tuple[str, type[GlmliteWarning]]] = []
        if separation := self.separation:
            message = (
                f"Separation: {listing(separation.terms, quote=False) or 'the intercept'} {self._separation_does} for "
                f"{plural(separation.count, 'observation')} (see .separation.rows), so the estimate is infinite for "
                f"{listing(separation.coefficients, quote=False)}. {self._separation_advice}"
            )
            found.append((message, SeparationWarning))
        if not self.converged:
            message = (
                f"The fit did not converge in {plural(self.iterations, 'iteration')}, so these are not the final "
                "estimates. Leave out maxit if you set it, or try another link or a simpler model."
            )
            found.append((message, ConvergenceWarning))
        elif self.solution.boundary:
            message = (
                "The estimate is on the boundary: some fitted means are at the edge of their range. Standard errors "
                "and Wald tests are unreliable there; prefer conf_int() and likelihood-ratio tests."
            )
            found.append((message, ConvergenceWarning))
        if robust := self.description.robust:
            found += [(message, GlmliteWarning) for message in missing_errors(self.estimates, robust)]
        return found

    def _notices(self) -> tuple[str, ...]:
        notices = [*self.description.notices, *self.description.remarks]
        if aliased := self._names_where(self.solution.aliased):
            notices.append(f"Aliased with earlier columns, and so not estimated: {listing(aliased, quote=False)}.")
        return (*notices, *(message for message, _ in self.warnings()))

    def _table(self, title: str, rows: slice) -> CoefficientTable:
        estimates = self.estimates
        columns = (estimates.values, estimates.errors, estimates.statistics, estimates.p_values(estimates.statistics))
        values, errors, statistics, p_values = (column[rows].copy() for column in columns)
        letter = "z" if np.isinf(estimates.df) else "t"
        return CoefficientTable(title, estimates.names[rows], values, errors, statistics, p_values, letter)

    def _tables(self) -> tuple[CoefficientTable, ...]:
        return (self._table("Coefficients", slice(None)),)

    def summary(self) -> Summary:
        """R's report, under a header that says what was fitted. It shows as text, or as HTML in a notebook."""
        description = self.description
        header = [("Formula", " ".join(description.formula.split())), *self._header()]
        if references := {label: level for part in description.parts for label, level in part.references().items()}:
            pairs = (f"{label} = {level}" for label, level in references.items())
            header.append(("Reference levels", listing(pairs, 20, quote=False)))
        if description.robust:
            header.append(("Covariance", description.robust))
        return Summary(self.title, tuple(header), self._notices(), self._tables(), self._footer())

    def _facts(self) -> Facts:
        estimates = self.estimates
        texts = (f"{value:.4g}".replace("nan", "NA").replace("inf", "Inf") for value in estimates.values)
        # A space alone would not show where a name such as "store 12" ends.
        joint = " = " if any(" " in name for name in estimates.names) else " "
        pairs = (f"{name}{joint}{text}" for name, text in zip(estimates.names, texts, strict=True))
        facts = [("Formula", self.short_formula), *self._header()]
        if self.description.robust:
            facts.append(("Covariance", self.description.robust))
        facts.append(("Coefficients", listing(pairs, 10, quote=False) or "none"))
        facts.append(("Deviance", f"{self.deviance:.6g} from {plural(self.nobs, 'observation')}"))
        return Facts(self.title, tuple(facts), self._notices())


Model = TypeVar("Model", bound=Result)


def announced(model: Model) -> Model:
    """Hand a new model to the user, with its notices as warnings."""
    if not model.holds_rows:
        # A Dask frame's files may be gone, or changed, by the time that a summary is asked for.
        model.figures.update(model.all_figures())
    for notice in model.description.notices:
        warn(notice, DataWarning)
    for message, category in model.warnings():
        warn(message, category)
    return model


def require_model(model: object, function: str) -> None:
    """Refuse anything but a fitted model."""
    if not isinstance(model, Result):
        raise GlmliteError(f"{function} needs a fitted model, such as gl.fit returns, not {type_name(model)}.")


def covariance_lines(model: Result) -> list[str]:
    """A line for a robust covariance, or none."""
    robust = model.description.robust
    return [f"Covariance: {robust}"] if robust else []


def describe(model: Result) -> list[str]:
    """The model and its covariance."""
    return [f"Model: {model.label}", *covariance_lines(model)]


def describe_deviances(model: Result) -> list[str]:
    """As `describe`, for a table that shows the deviances of refits."""
    penalty = ["Deviances include Firth's penalty"] if model.solution.penalty else []
    return [*describe(model), *penalty]
