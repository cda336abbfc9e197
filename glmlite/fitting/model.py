"""A kind of model before it meets data: its settings, and the one way from a call to a fit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from glmlite.arrays import Ints
from glmlite.data.table import Source, Table
from glmlite.engine.rows import MemoryRows
from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError
from glmlite.fitting.calls import first_call, new_call, resampled_call, same_rows_call
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.clusters import clusters_in
from glmlite.fitting.frames.model_frame import MemoryFrame, ModelFrame
from glmlite.fitting.frames.response import Response
from glmlite.fitting.robust import CovarianceType, SurveyDesign, checked_cov_type, covariance_type
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.roles import Roles
from glmlite.formula.schema import FitCall, Options, Schema, learn, one_part
from glmlite.formula.terms import Terms
from glmlite.refusals import require_arguments
from glmlite.solve.newton import DEFAULT_CONTROL, Control
from glmlite.solve.optimum import Optimum

if TYPE_CHECKING:
    from glmlite.data.dask.partitions import Partitions

_SETTINGS = ("cov_type", "cluster", "control")


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """The settings of a fit. A kind adds its own as fields, and gives `response` and `fit`."""

    control: Control = DEFAULT_CONTROL
    cov_type: str | None = None
    is_clustered: bool = False

    changeable: ClassVar[tuple[str, ...]] = ()
    """The kind's own settings that `update` may change."""
    arguments: ClassVar[tuple[str, ...]] = ("data", "subset", "freq_weights", "contrasts", "missing")
    """Those of its call that bear on the rows or the design. When `update` changes one, everything is learned again."""
    has_leverage: ClassVar[bool] = False
    """Whether its scores can be corrected for leverage, as HC2 and HC3 need."""

    def __post_init__(self) -> None:
        if not isinstance(self.control, Control):
            raise GlmliteError("control must be a gl.Control, such as gl.Control(maxit=50).")
        _ = self.covariance_type  # This refuses one that the model cannot have.

    @abstractmethod
    def response(self, schema: Schema, source: Source) -> Response:
        """The way to read the formula's left side. This is also the place to refuse a formula."""

    @abstractmethod
    def fit(self, frame: ModelFrame) -> Any:
        """Solve, and give the kind's `Fitted`, without warning of anything."""

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        """The terms of each part of a formula."""
        return one_part(formula, columns)

    def read_by(self, variable: str) -> list[str]:
        """What one of a formula's variables reads from the rows: itself, unless the kind gives it a meaning."""
        return [variable]

    @property
    def starts_from_sample(self) -> bool:
        """Whether its `fit` asks a frame for `take_sample`."""
        return False

    def schema(self, call: FitCall) -> Schema:
        if call.options.engine == "R":
            return learn(call, self.terms)
        from glmlite.formula.python_schema import learn_with_library

        return learn_with_library(call)

    def preparation(self, schema: Schema, source: Source) -> Preparation:
        """The way to make blocks, which by default hold the design of the formula's one part."""
        (part,), response = schema.parts, self.response(schema, source)
        return Preparation(DesignBuilder.plan(part, schema.count), response, schema.roles)

    @property
    def covariance_type(self) -> CovarianceType:
        return covariance_type(self.cov_type, is_clustered=self.is_clustered, has_leverage=self.has_leverage)

    def covariance_of(self, roles: Roles) -> CovarianceType:
        """That for the rows of a call, which may be a survey's."""
        return SurveyDesign() if roles.survey else self.covariance_type

    def frame(self, call: FitCall) -> ModelFrame:
        """The rows of a call, wherever its data is."""
        source = call.source
        is_sampled = not isinstance(source, Table) and self.starts_from_sample
        schema = self.schema(replace(call, is_sampled=True) if is_sampled else call)
        preparation, threads = self.preparation(schema, source), self.control.threads
        if isinstance(source, Table):
            return MemoryFrame(source, schema, preparation, threads)
        from glmlite.fitting.frames.partitioned import PartitionedFrame

        frame = PartitionedFrame(cast("Partitions", source), schema, preparation, threads)
        _ = frame.specimens  # The files may be gone by the time that the model is saved.
        return frame

    def fit_data(
        self,
        formula: str,
        data: Any,
        *,
        contrasts: Mapping[str, Any] | None = None,
        missing: str = "drop",
        engine: str = "R",
        cov_type: str | None = None,
        cluster: Any = None,
        control: Control | None = None,
        **given: Any,
    ) -> Any:
        """The result for a user's arguments, with its warnings. `given` are the weights, the offset and the subset."""
        model, clusters = self, clusters_in(cluster)
        if clusters or cov_type is not None or control is not None:
            cov_type = self.cov_type if cov_type is None else cov_type
            model = self.with_settings(
                cov_type, self.control if control is None else control, is_clustered=bool(clusters)
            )
        with computing("Fitting", model.control.threads):
            options = Options({} if contrasts is None else contrasts, missing, engine=engine)
            fitted = model.fit(model.frame(first_call(formula, data, given, clusters, options)))
        return fitted.announced()

    def with_settings(self, cov_type: str | None, control: Control | None, *, is_clustered: bool, **own: Any) -> Self:
        """The model with the settings that every kind has, as a user gives them."""
        control = DEFAULT_CONTROL if control is None else control
        return replace(self, cov_type=checked_cov_type(cov_type), control=control, is_clustered=is_clustered, **own)

    def updated(self, changes: Mapping[str, Any], *, has_clusters: bool) -> Self:
        """The model with the `changes` of `update`, for rows that have clusters or not."""
        cov_type, control = changes.get("cov_type", self.cov_type), changes.get("control", self.control)
        # cov_type=None asks for the model's own covariance, although the rows keep their clusters.
        is_robust = cov_type is not None or "cluster" in changes or (self.is_clustered and "cov_type" not in changes)
        return self.with_settings(cov_type, control, is_clustered=has_clusters and is_robust, **self.changed(changes))

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The kind's own fields that some changes give other values."""
        return {name: changes[name] for name in self.changeable if name in changes}


@dataclass(frozen=True, eq=False)
class Training:
    """What a fit keeps in order to go back to its data, and a loaded model lacks."""

    model: Model
    frame: ModelFrame
    ended: Optimum
    """A pickle leaves out its blocks, and `optimum` puts them back."""

    @cached_property
    def optimum(self) -> Optimum:
        return self.ended.on(self.frame.rows)

    def refit(self, formula: str, changes: Mapping[str, Any], required: Sequence[str]) -> Any:
        """As `Fitted.refit`."""
        schema, source = self.frame.schema, self.frame.source
        require_arguments(
            "For this model, update", changes, [*self.model.arguments, *self.model.changeable, *_SETTINGS]
        )
        if changes.keys().isdisjoint(self.model.arguments):
            read = [each for own in required for each in self.model.read_by(own)]
            return self._fit(same_rows_call(schema, source, formula, changes, read), changes)
        return self._fit(new_call(schema, source, formula, changes), changes)

    def refit_on(self, formula: str, rows: Ints, changes: Mapping[str, Any]) -> Any:
        """As `Fitted.refit_on`."""
        frame = self.frame.in_memory("A refit on some of the rows")
        return self._fit(resampled_call(frame.schema, frame.source, formula, rows), changes)

    def _fit(self, call: FitCall, changes: Mapping[str, Any]) -> Any:
        model = self.model.updated(changes, has_clusters=bool(call.roles.clusters))
        return model.fit(model.frame(call))

    def __reduce__(self) -> tuple[Any, ...]:
        return Training, (self.model, self.frame, self.ended.on(MemoryRows([])))
