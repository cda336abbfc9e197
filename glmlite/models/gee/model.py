"""Fitting generalised estimating equations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmlite.data.table import Table
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import blocks_in
from glmlite.errors import DataError, GlmliteError
from glmlite.families import Family, Link, as_family
from glmlite.fitting.deviance_fit import NO_LIKELIHOOD
from glmlite.fitting.family_model import FamilyModel
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.robust import LIANG_ZEGER, Clustered, CovarianceType
from glmlite.formula.schema import FitCall, Schema
from glmlite.models.gee.result import GEEFit, GEEResult, Working
from glmlite.models.gee.times import in_order
from glmlite.refusals import knows_habits, require_choice
from glmlite.solve.gee.driver import solve_gee
from glmlite.solve.gee.panel import whitened_layout
from glmlite.solve.glm.driver import solve
from glmlite.solve.newton import Budget, Control

_WITHOUT_GEE = "For independence as the working correlation, use gl.fit with cluster=."


@knows_habits
def fit_gee(
    formula: str,
    data: Any,
    family: str | Family | type[Family] = "gaussian",
    *,
    cluster: Any = None,
    correlation: str = "independence",
    time: Any = None,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    cov_type: str | None = None,
    control: Control | None = None,
    engine: str = "R",
) -> GEEResult:
    """Fit the mean of rows that are correlated within clusters, as ``geepack::geeglm`` does.

    The coefficients are those of the population's mean. Their standard errors hold even if the working correlation is
    wrong, given many clusters. There is no likelihood, so tests and intervals are Wald's.

    Parameters
    ----------
    formula, data, family
        As for `fit`. The rows may be in any order.
    cluster : str or array_like
        Each row's cluster, such as its patient. It is required.
    correlation : {"independence", "exchangeable", "ar1"}, default "independence"
        That of two rows of a cluster: none; the same for all; or a power of α, by the time between them.
    time : str or array_like, optional
        Numbers or dates, which "ar1" needs. A factor's levels are taken as equally spaced. Rows that lack it
        are left out under any correlation.
    link, weights, offset, exposure, subset, contrasts, missing, control, engine
        As for `fit`.
    cov_type : {"HC0", "HC1", "HC2", "HC3"}, optional
        A correction for few clusters, as with `fit`'s clusters. "HC2" is Kauermann and Carroll's, and "HC3" is Mancl
        and DeRouen's. The default has none, as in geepack.

    Returns
    -------
    GEEResult

    Examples
    --------
    >>> sleep = gl.datasets.sleepstudy()
    >>> model = gl.fit_gee("Reaction ~ Days", sleep, cluster="Subject", correlation="ar1", time="Days")
    >>> round(model.correlation, 2), round(model.bse["Days"].item(), 2)
    (0.85, 1.45)
    """
    result: GEEResult = GEEModel(as_family(family, link), link is not None, correlation).fit_data(
        formula,
        data,
        weights=weights,
        offset=offset,
        exposure=exposure,
        subset=subset,
        time=time,
        contrasts=contrasts,
        missing=missing,
        cov_type=cov_type,
        cluster=cluster,
        control=control,
        engine=engine,
    )
    return result


@dataclass(frozen=True, eq=False)
class GEEModel(FamilyModel):
    """A family, with a working correlation. Only resampling gives it frequency weights, which repeat whole clusters."""

    correlation: str = "independence"

    changeable = ("family", "link", "correlation")
    arguments = (*(own for own in FamilyModel.arguments if own != "freq_weights"), "time")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("correlation", self.correlation, ["independence", "exchangeable", "ar1"])
        if self.estimates_theta or self.estimates_power:
            raise GlmliteError(
                "fit_gee has no likelihood from which to estimate theta or a power. Give its value, as in "
                "gl.NegativeBinomial(theta=2), or use family='poisson': the standard errors allow for overdispersion."
            )

    @property
    def covariance_type(self) -> CovarianceType:
        return Clustered(self.cov_type or LIANG_ZEGER)

    def schema(self, call: FitCall) -> Schema:
        if not isinstance(call.source, Table):
            raise DataError(
                "fit_gee needs each cluster's rows together, so it takes no Dask frame. Call .compute(). "
                + _WITHOUT_GEE
            )
        if len(call.roles.clusters) != 1:
            raise GlmliteError(
                "fit_gee needs one way of clustering, as in cluster='patient'. For the combinations of two columns, "
                "write cluster='a:b'."
            )
        if self.correlation == "ar1" and not call.roles.time:
            raise GlmliteError(
                "correlation='ar1' needs each row's time, as in time='visit'. It never uses the order of the rows."
            )
        return super().schema(replace(call, roles=replace(call.roles, sets=call.roles.clusters[0])))

    def fit(self, frame: ModelFrame) -> GEEFit:
        plain = solve(frame.glm_problem(self.family), Budget(Control(threads=self.control.threads)))
        if plain.solution.boundary:
            raise DataError(
                f"Some fitted means are at the edge of their range, where the {self.family.link.name} link gives them "
                "an infinite weight. For risk ratios use family='poisson', and for differences family='gaussian'."
            )
        blocks = blocks_in(plain.rows)
        rows = np.flatnonzero(np.concatenate([block.total_weights for block in blocks]))
        if not len(rows):
            raise DataError(
                "The terms predict every row perfectly, which leaves no residuals to correlate. Drop a term; gl.fit "
                "shows which separate the outcomes."
            )
        clusters = np.concatenate([block.clusters[0] for block in blocks])[rows]
        order, lag = in_order(frame.in_memory("fit_gee"), rows, clusters, by_time=self.correlation == "ar1")
        is_correlated = self.correlation != "independence"
        layout = whitened_layout(plain.finite, order, is_correlated=is_correlated)
        what = f"GEE of {len(rows):,} rows and {len(layout.dense):,} columns that vary within clusters"
        require_memory(3 * len(rows) * len(layout.dense), what, _WITHOUT_GEE)
        optimum = solve_gee(plain, order, layout, self.control, is_correlated=is_correlated)
        found, sizes = optimum.association, order.clusters.sizes
        working = Working(
            self.correlation, found.alpha, found.alpha_error, found.is_held, lag, len(sizes), int(sizes.max())
        )
        fitted = GEEFit.of(
            self,
            frame,
            optimum,
            notices=list(self.notices_of(plain)),
            dispersion=found.dispersion,
            figures={**NO_LIKELIHOOD, "dispersion_se": found.dispersion_error},
            response=frame.response,
            family=self.family,
            has_intercept=frame.specification.intercept,
            correlation=working,
        )
        # This lets go of the whitened rows, which are dense.
        return replace(fitted, kept=replace(fitted.training, ended=optimum.on(frame.rows)))
