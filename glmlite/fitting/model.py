"""What a result keeps in order to go back to its data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from glmlite.data.dask.partitions import source_of
from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError, listing
from glmlite.fitting.frame import Observations
from glmlite.fitting.robust import Ways, cluster_roles, require_cov_type
from glmlite.formula.binding import Binding, Roles, bind_roles, caller_names
from glmlite.formula.parser import nesting, parse_expression
from glmlite.formula.sample import Sample
from glmlite.formula.schema import Options
from glmlite.solve.newton import DEFAULT_CONTROL, Control


def checked_control(control: Control | None) -> Control:
    """The given settings, or the defaults."""
    if not isinstance(control, Control | None):
        raise GlmliteError("control must be a gl.Control, such as gl.Control(maxit=50).")
    return control or DEFAULT_CONTROL


@dataclass(frozen=True, eq=False)
class Fitter(ABC):
    """How a kind of model is fitted, apart from its formula and data."""

    given_cov_type: str | None
    control: Control
    is_clustered: bool = field(default=False, kw_only=True)

    @property
    def cov_type(self) -> str | None:
        """The covariance type, which is HC0 by default for clusters."""
        return self.given_cov_type or ("HC0" if self.is_clustered else None)

    @abstractmethod
    def fit(self, formula: str, binding: Binding, roles: Roles, options: Options) -> Any:
        """Fit a formula, without warning of anything."""

    def fit_data(
        self, formula: str, data: Any, contrasts: Mapping[str, Any] | None, missing: str, cluster: Any, **given: Any
    ) -> Any:
        """As `fit`, from the user's arguments. `given` are the weights and the like."""
        with computing("Fitting", self.control.threads):
            binding = Binding(Sample(source_of(data)), caller_names())
            roles = bind_roles(binding, **given, clusters=cluster_roles(cluster))
            fitter = replace(self, is_clustered=bool(roles.clusters))
            return fitter.fit(formula, binding, roles, Options({} if contrasts is None else contrasts, missing))

    def changed(self, **changes: Any) -> Self:
        """The fitter with other settings."""
        if others := set(changes) - {"cov_type", "control"}:
            raise GlmliteError(f"update cannot change {listing(sorted(others))} in this model. Fit it anew.")
        fitter = replace(self, control=checked_control(changes.get("control", self.control)))
        if "cov_type" not in changes:
            return fitter
        # None asks for the model's own covariance, which has no clusters.
        cov_type = require_cov_type(changes["cov_type"], None)
        return replace(fitter, given_cov_type=cov_type, is_clustered=self.is_clustered and cov_type is not None)


@dataclass(frozen=True, eq=False)
class Training:
    """A model's observations, and how it was fitted to them."""

    observations: Observations
    fitter: Fitter

    def refit(self, formula: str, fitter: Fitter, requiring: Sequence[str], clusters: Ways | None = None) -> Any:
        """Fit another formula to those of the same rows in which the variables `requiring` are not missing.

        `clusters`, if given, replace the model's own.
        """
        schema = self.observations.schema
        roles, options = schema.roles, schema.options
        binding = Binding(Sample(self.observations.source.extended(), roles.freq_weights), caller_names())
        with nesting():
            also = {
                label: options.known.get(label) or binding.variable(parse_expression(label), label)
                for label in requiring
            }
            if clusters is not None:
                groups = tuple(binding.argument(given, "cluster", label) for label, given in clusters)
                roles = replace(roles, clusters=groups)
        if fitter.cov_type:
            fitter = replace(fitter, is_clustered=bool(roles.clusters))
            require_cov_type(fitter.cov_type, roles.clusters or None)
        roles = replace(roles, required=(*schema.selection.required, *also.values()))
        return fitter.fit(formula, binding, roles, replace(options, known={**options.known, **also}))
