"""The state of a fitted model, which each kind subclasses and every verb works on. A user sees only its `Result`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeGuard, TypeVar, cast

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats, Ints
from glmlite.engine.layout import View
from glmlite.errors import DataWarning, GlmliteError, GlmliteWarning, plural, warn
from glmlite.families import Identity, Link, Logit
from glmlite.fitting.description import (
    Caution,
    Description,
    Extension,
    Separation,
    convergence_warnings,
    separation_warning,
)
from glmlite.fitting.estimates import Auxiliary, Coefficient, Estimates, coefficients_of, confidence_intervals
from glmlite.fitting.frames.blocks import Labels, PerRow
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.frames.new_data import new_table, per_new_row
from glmlite.fitting.frames.response import response_of
from glmlite.fitting.grounds import Grounds
from glmlite.fitting.model import Model, Training
from glmlite.fitting.predictions.predictor import Predictor
from glmlite.fitting.refittable import Refittable
from glmlite.formula.expression import columns_of
from glmlite.formula.specification import Specification, Variable
from glmlite.formula.update import ExpandedFormula, PartStyle
from glmlite.refusals import require_choice
from glmlite.report import Part, TitledFrame, deviance_footer
from glmlite.solve.covariance import Covariance
from glmlite.solve.optimum import Optimum
from glmlite.solve.refit import Refits
from glmlite.solve.solution import Solution

if TYPE_CHECKING:
    from glmlite.saving.formulas import Plain, Reader, Writer
    from glmlite.solve.prior import Prior

SCALES = ["response", "link"]

KINDS: dict[str, type["Fitted"]] = {}
"""Each kind that has been imported, by the name under which it is saved."""


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Refittable, Grounds, ABC):
    """A fitted model. The defaults suit one design, and a deviance that is −2 times the log-likelihood.

    A subclass that names its `kind` is registered by that alone. One that does not is a capability, which a verb can
    ask for with `has`.
    """

    description: Description
    solution: Solution
    covariance: Covariance
    """That of the centred coefficients."""
    figures: dict[str, float]
    """Numbers that take a pass over the data, kept once they have been asked for."""
    kept: Training | None
    """None in a loaded model."""
    path: TitledFrame | None = field(default=None, kw_only=True)
    """For a model that `step` chose, the moves that led to it."""

    kind: ClassVar[str]
    title: ClassVar[str]
    result: ClassVar[type[Any]]
    """The class that the user gets."""
    separation_does: ClassVar[str] = "gives a perfect prediction"
    separation_advice: ClassVar[str] = "For finite estimates, merge rare levels, or drop the term."
    style: ClassVar[PartStyle] = PartStyle()
    scales: ClassVar[Sequence[str]] = SCALES
    """The types of prediction."""
    default_interval: ClassVar[str] = "profile"
    needed: ClassVar[str] = "a fitted model, such as gl.fit returns"
    needs_likelihood: ClassVar[bool] = False
    """For a capability, whether a kind that inherits it has it only with a likelihood."""
    refusal: ClassVar[str] = "{function} needs {needed}, not {given}."
    """How a verb that asks for this capability refuses anything else."""

    def __init_subclass__(cls) -> None:
        if "kind" not in vars(cls):
            return
        # A class of the same name is the same one, defined again in a notebook.
        if (known := KINDS.get(cls.kind, cls)).__qualname__ != cls.__qualname__:
            raise TypeError(f"The kind {cls.kind!r} is {known.__qualname__} already. Give this one another name.")
        KINDS[cls.kind] = cls

    @staticmethod
    def applies_to(fitted: Any) -> bool:
        """For a capability that a kind has only with some families or data, whether this fit has it."""
        return True

    @classmethod
    def of(
        cls,
        model: Model,
        frame: ModelFrame,
        optimum: Optimum,
        *,
        notices: Sequence[str] = (),
        dispersion: float | None = None,
        figures: Mapping[str, float] | None = None,
        **own: Any,
    ) -> Self:
        """From where a solver ended. `dispersion` is an estimated one, and `own` are the kind's fields."""
        schema, known = frame.schema, dict(figures or {})
        if dispersion is not None:
            known["dispersion"] = dispersion
        estimated = model.covariance_of(schema.roles).estimate(optimum, frame, known.get("dispersion", 1.0))
        description = Description(
            formula=schema.formula,
            response=response_of(schema).label,
            parts=schema.parts,
            roles=schema.roles.for_scoring(),
            observations=optimum.nobs,
            rows_missing=schema.dropped,
            rows_separated=optimum.count_separated() if optimum.solution.recession else 0,
            covariance_type=estimated.type,
            notices=tuple(dict.fromkeys([*schema.notices, *notices])),
            matrix_names=schema.options.matrix_names,
            remarks=estimated.remarks,
            design=schema.options.design,
        )
        training = Training(model, frame, optimum)
        fitted = cls(description, optimum.solution, estimated.covariance, known, training, **own)
        is_own = cls.dispersion is not Fitted.dispersion
        assert fitted.fixed_dispersion or is_own or dispersion is not None, "Give a dispersion that is not fixed."
        return fitted

    def announced(self) -> Any:
        """The result for the user, with its notices as warnings."""
        if not self.holds_rows:
            # A Dask frame's files may be gone, or changed, by the time that a summary is asked for.
            self.figures.update(self.all_figures())
        for notice in self.description.notices:
            warn(notice, DataWarning)
        for message, category in self.warnings():
            warn(message, category)
        return self.as_result()

    def as_result(self) -> Any:
        return self.result(self)

    # Saving.

    def to_plain(self, writer: "Writer") -> "Plain":
        """The kind's own fields, as data for JSON."""
        return {}

    @classmethod
    def fields_from(cls, saved: "Plain", reader: "Reader") -> dict[str, Any]:
        """The inverse of `to_plain`."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """Refits hold the blocks, which a pickle leaves out. Without the rows, it holds none of their scores either."""
        state = {name: value for name, value in vars(self).items() if name != "refits"}
        if self.covariance.sparse is not None and not (self.kept and self.frame.rows_held):
            state.pop("estimates", None)
            state["covariance"] = self.shareable_covariance
        return state

    @property
    def shareable_covariance(self) -> Covariance:
        """The covariance in a form that tells nothing more of any row."""
        from glmlite.solve.rotation import without_scores

        return without_scores(self.covariance) if self.description.robust else self.covariance

    # The estimates.

    @property
    def specification(self) -> Specification:
        """That of the design in the blocks, as `Model.preparation` made it of the formula's parts."""
        (part,) = self.description.parts
        return part

    def coefficient_names(self) -> tuple[tuple[str, ...], dict[str, Ints]]:
        """The coefficients' names, and the positions of each term's. Any others in the solution are `auxiliary`."""
        return self.specification.names, self.specification.term_columns()

    def coefficients(self) -> list[Coefficient]:
        """What each coefficient is, by which it is found in another model."""
        return coefficients_of(self.specification)

    @cached_property
    def logged(self) -> Bools:
        """Which coefficients are logarithms of effects."""
        return np.array([own.is_logged for own in self.coefficients()], dtype=bool)

    @property
    def auxiliary(self) -> tuple[Auxiliary, ...]:
        """The auxiliary parameters that are not among the coefficients."""
        return ()

    @cached_property
    def estimates(self) -> Estimates:
        names, terms = self.coefficient_names()
        df = self.description.covariance_type.reference_df(np.inf if self.fixed_dispersion else self.df_resid)
        values, covariance = self.solution.estimates, self.solution.uncentred(self.covariance)
        if len(names) < len(values):
            values, covariance = values[: len(names)], covariance.of_columns(np.arange(len(names)))
        return Estimates(names, values, covariance, df, terms, self.auxiliary)

    def df_of(self, gradients: Floats) -> Floats | float:
        """The degrees of freedom of the combination of the centred coefficients in each row, or those of them all."""
        own = self.estimates.satterthwaite
        return self.estimates.df if own is None else own.of_each(self.covariance, gradients)

    @property
    def for_tables(self) -> Self:
        """The fit with just the coefficients that a table or a plot of them shows."""
        return self

    def interval_method(self, asked: str | None) -> str:
        return asked or ("wald" if self.description.robust else self.default_interval)

    def intervals_of(self, columns: list[int], level: float, method: str | None) -> pd.DataFrame:
        """As `conf_int`, for coefficients by their positions."""
        self.require_errors("conf_int")
        robust = self.description.robust
        method = self.interval_method(method)
        require_choice("method", method, ["profile", "wald"])
        if method == "profile":
            self.require_likelihood("method='profile'").require_maximum()
        if robust and method == "profile":
            warn(f"Profile intervals ignore the robust covariance ({robust}). Use method='wald' to respect it.")
        with self.computing("Profiling"):
            refits = self.refits if method == "profile" else None
            return confidence_intervals(self.estimates, refits, columns, level, robust, self.design_df)

    def require_maximum(self) -> None:
        """Refuse to profile a fit that did not converge."""
        if not self.converged:
            raise GlmliteError(
                "The fit did not converge, so there is no maximum to profile from. Mend the fit, or use method='wald'."
            )

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def separation(self) -> Separation | None:
        estimates = self.estimates
        if self.solution.recession is None or not (infinite := np.isinf(estimates.values)).any():
            return None
        terms = tuple(label for label, columns in estimates.terms.items() if infinite[columns].any())
        return Separation(estimates.names_where(infinite), terms, self.description.rows_separated, self._separated_rows)

    def _separated_rows(self) -> Any:
        flags = self.per_row(self.training.ended.separated_flags, "separated")
        return flags[flags > 0].index

    # The measures of fit.

    @property
    def nobs(self) -> float:
        count = self.description.observations
        return int(count) if count == int(count) else count

    @property
    def df_resid(self) -> float:
        return self.nobs - self.solution.df

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @property
    def llf(self) -> float:
        return -self.deviance / 2

    @property
    def llnull(self) -> float:
        """The null model's log-likelihood. A kind that estimates a dispersion or the like gives its own."""
        return self.llf - (self.null_deviance - self.deviance) / 2

    @property
    def n_parameters(self) -> float:
        return self.solution.df + sum(own.error is not None for own in self.auxiliary)

    @property
    def aic_df(self) -> float:
        """The degrees of freedom on which a criterion's penalty falls. As in R, they are those that residuals lose."""
        return self.nobs - self.df_resid

    @property
    def df_for_comparisons(self) -> float:
        """Those of the model in a test against another that was fitted apart."""
        return self.solution.df

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * self.n_parameters - 2 * self.llf

    @cached_property
    def _constants(self) -> Ints:
        """The intercepts or cut-points that were estimated."""
        others = [at for at, own in enumerate(self.coefficients()) if own.part is None or own.cell]
        return np.setdiff1d(np.flatnonzero(~self.solution.aliased), others)

    @property
    def null_deviance(self) -> float:
        view = View.of(self.solution.layout, self._constants)
        return self.figure("null_deviance", lambda: self.optimum.deviance_with_only(view))

    @property
    def df_null(self) -> float:
        return self.nobs - len(self._constants)

    @property
    def fixed_dispersion(self) -> bool:
        """Whether the dispersion is 1 by definition, and so is not estimated."""
        return True

    @property
    def dispersion(self) -> float:
        return self.figures.get("dispersion", 1.0)

    def scaled_deviance(self, deviances: Floats) -> Floats:
        """The deviances of refits as −2 log-likelihood, up to a constant."""
        return deviances / self.dispersion

    def aic_deviance(self, deviances: Floats) -> Floats:
        """As `scaled_deviance`, on the scale of `aic` where that has another dispersion than the tests."""
        return self.scaled_deviance(deviances)

    def figure(self, name: str, compute: Callable[[], float]) -> float:
        """One of the `figures`, computed if this is the first time."""
        if name not in self.figures:
            with self.computing("Computing"):
                self.figures[name] = float(compute())
        return self.figures[name]

    def all_figures(self) -> dict[str, float]:
        """`figures`, with every one that a summary or a prediction can need."""
        return {**self.figures, "null_deviance": self.null_deviance, "llf": self.llf}

    # Predictions.

    @abstractmethod
    def predict(self, data: Any, scale: str) -> Any:
        """For new rows or, with None, for those of the fit, on one of the `scales`."""

    @abstractmethod
    def predictor(self, scale: str) -> Predictor:
        """Summed predictions and their gradients, for average effects."""

    @property
    def mean_range(self) -> tuple[float, float]:
        """Where the response's mean lies, whether or not the link keeps it there."""
        return -np.inf, np.inf

    @property
    def offset_link(self) -> Link | None:
        """That of the mean to whose linear predictor an offset adds, if there is one."""
        return None

    def interval_link(self, scale: str = "response") -> Link:
        """The scale on which a prediction's interval is formed, so that it keeps within its range."""
        return Logit() if self.outcomes else Identity()

    def for_marginal_means(self, scale: str) -> "Fitted":
        """What gives them. They are averaged on the scale of its link, if it has one."""
        return self

    @property
    def fittedvalues(self) -> Any:
        return self.predict(None, "response")

    @property
    def outcomes(self) -> tuple[str, ...]:
        """What a prediction has a column for, if it has several."""
        return ()

    def drawn_probabilities(self, n: int, rng: np.random.Generator) -> Iterable[Floats]:
        """With `outcomes`, their probabilities in each of n simulations, given whatever the rows share by chance."""
        return repeat(self.fittedvalues.to_numpy(), n)

    @property
    def neutral_factors(self) -> frozenset[Variable]:
        """Those whose levels are all shrunk towards zero, which is then the model's own guess for an unseen one."""
        return frozenset()

    def per_row(self, work: PerRow, labels: Labels, data: Any = None) -> Any:
        """Compute something for each row of the fit, or of new data."""
        with self.computing("Computing"):
            if data is None:
                return self.frame.per_row(work, labels)
            return per_new_row(data, self.specification, self.description.matrix_names, work, labels)

    def data_for_predictions(self, data: Any, function: str) -> pd.DataFrame:
        """The columns to show beside `predict(data)`: all of new data's, or those that the fit used."""
        if data is not None:
            return new_table(data, self.description.matrix_names).to_pandas()
        frame = self.frame.in_memory(function)
        return frame.source.only(columns_of(*frame.schema.selection.expressions)).to_pandas().iloc[frame.positions]

    # Refits.

    @cached_property
    def refits(self) -> Refits:
        """The model again, on the same blocks, with some coefficients held fixed."""
        return Refits(self.require_likelihood("A test by refits").optimum, self.dispersion)

    def suited_to(self, formula: ExpandedFormula) -> "Fitted":
        """What can `refit` a formula. That is the model itself, unless its kind needs terms that the formula lacks."""
        return self

    # What a user is told.

    @property
    def assumptions(self) -> tuple[object, ...]:
        """What two models must share for one to be nested in the other."""
        return (self.kind,)

    @property
    def extension(self) -> Extension:
        """How it is nested with models under other `assumptions`."""
        return Extension(self.assumptions)

    @property
    def assumptions_in_words(self) -> str:
        return self.title.lower()

    @property
    def penalty_name(self) -> str:
        return "the penalty"

    @property
    def priors(self) -> Sequence["Prior | None"]:
        """That of each coefficient."""
        return [None] * len(self.solution.aliased)

    @property
    def label(self) -> str:
        """What tells the model apart from others of its kind, in a table's heading."""
        return self.description.short_formula

    @property
    def ratio_name(self) -> str:
        """What the exponential of a coefficient is."""
        return "exp(coefficient)"

    def header(self) -> list[tuple[str, str]]:
        """The facts about this kind of model that follow the formula."""
        return []

    def remarks(self) -> tuple[str, ...]:
        """What is said below the header, and is no cause for a warning."""
        return self.description.remarks

    def measures_in_brief(self) -> list[tuple[str, str]]:
        """The facts that follow the coefficients, when a result is the value of a cell."""
        return [("Deviance", f"{self.deviance:.6g} from {plural(self.nobs, 'observation')}")]

    def tables(self) -> tuple[Part, ...]:
        return (self.estimates.table("Coefficients"),)

    def footer(self) -> tuple[str, ...]:
        """The summary's lines below the coefficients."""
        missing = self.description.rows_missing
        deviances = deviance_footer(self.null_deviance, self.df_null, self.deviance, self.df_resid, missing, self.aic)
        auxiliary = (f"{name}: {value:.4g}" for name, value, _ in self.auxiliary)
        return (*deviances, *auxiliary, "", f"Number of Newton iterations: {self.solution.iterations}")

    def separation_warning(self, separation: Separation) -> Caution:
        return separation_warning(separation, self.separation_does, self.separation_advice)

    def warnings(self) -> list[Caution]:
        """What the user must know about the estimate itself."""
        found = convergence_warnings(self.solution, is_converged=self.converged)
        if separation := self.separation:
            found.insert(0, self.separation_warning(separation))
        missing_errors = self.description.covariance_type.missing_errors(self.estimates)
        return found + [(message, GlmliteWarning) for message in missing_errors]


F = TypeVar("F", bound=Fitted)


def has(fitted: object, capability: Callable[..., F]) -> TypeGuard[F]:
    """Whether a fit has a capability, such as `HasMean`."""
    own = cast(type[Fitted], capability)  # mypy takes no abstract class as a `type`.
    return isinstance(fitted, own) and own.applies_to(fitted) and (fitted.has_likelihood or not own.needs_likelihood)
