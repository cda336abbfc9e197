"""How a mixed model is fitted: with one family, by REML, Laplace's approximation or quadrature."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from glmlite import habits
from glmlite.data.table import Table
from glmlite.errors import DataError, FormulaError, GlmliteError, listing
from glmlite.families import Family, Link, Tweedie, as_family
from glmlite.families.counts import FittedNegativeBinomial
from glmlite.fitting.family_model import FamilyModel
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.terms import with_parts
from glmlite.formula.parser import Call, parse_formula
from glmlite.formula.schema import FitCall, Schema
from glmlite.formula.terms import Terms, expand
from glmlite.limits import MOST_NODES
from glmlite.models.mixed.checks import require_estimable, require_narrow, require_one_scalar_term, require_size
from glmlite.models.mixed.result import MixedFit, MixedResult
from glmlite.refusals import knows_habits, require_choice
from glmlite.solve.mixed.driver import ExactFitError, solve_mixed
from glmlite.solve.mixed.problem import Method, MixedProblem, is_linear
from glmlite.solve.newton import Control


@knows_habits
def fit_mixed(
    formula: str,
    data: Any = None,
    family: str | Family | type[Family] = "gaussian",
    *,
    reml: bool | None = None,
    quadrature: int | None = None,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    missing: str = "drop",
    control: Control | None = None,
) -> MixedResult:
    """Fit a model with random effects, as lme4's ``lmer``, ``glmer`` and ``glmer.nb`` do.

    Parameters
    ----------
    formula : str
        With lme4's terms: ``(1 | g)``, correlated slopes ``(x | g)``, independent ones ``(x || g)``, nested groups
        ``(1 | a/b)`` and combinations ``(1 | a:b)``. Terms of different groups may be crossed.
    data : data frame
        pandas, Polars, Arrow or a dict of columns. It is never changed.
    family : str or Family, default "gaussian"
        Any that has a likelihood, with ``"negative.binomial"`` to estimate θ.
    reml : bool, optional
        For the Gaussian family with the identity link, whose default is REML. False gives maximum likelihood.
    quadrature : int, optional
        1 is Laplace's approximation, and more are the nodes of adaptive quadrature, for one scalar term. The default
        is Laplace's. With one scalar term that is checked, and if it is over half a standard error off, the fit goes
        on to as many nodes as it needs.
    link, weights, freq_weights, offset, exposure, subset, contrasts, missing, control
        As for `fit`. A frequency weight repeats a row within its groups.

    Returns
    -------
    MixedResult

    Examples
    --------
    >>> model = gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy())
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 251.41, 'Days': 10.47}
    """
    model = MixedModel(as_family(family, link), link is not None, reml, quadrature)
    given = {"weights": weights, "freq_weights": freq_weights, "offset": offset, "exposure": exposure, "subset": subset}
    result: MixedResult = model.fit_data(formula, data, contrasts=contrasts, missing=missing, control=control, **given)
    return result


@dataclass(frozen=True, eq=False)
class MixedModel(FamilyModel):
    """The settings of a mixed model."""

    reml: bool | None = None
    quadrature: int | None = None

    changeable = ("family", "link", "reml", "quadrature")

    def __post_init__(self) -> None:
        family, nodes = self.family, self.quadrature
        if self.cov_type or self.is_clustered:
            raise GlmliteError(
                "A mixed model has no robust covariance: its random effects describe how the rows depend on each "
                "other. Leave out cov_type and cluster, or pass them to gl.fit without the random effects."
            )
        super().__post_init__()
        require_choice("reml", self.reml, [None, True, False])
        if isinstance(family, Tweedie):
            raise GlmliteError(
                "fit_mixed has no Tweedie family. Use gl.fit with cluster= for the groups, or fit the zeros and the "
                "amounts apart, with family='binomial' and 'Gamma'."
            )
        one = np.ones(1)
        with np.errstate(all="ignore"):
            has_likelihood = not np.isnan(family.log_density(one, one / 2, one, one, 1.0)).all()
        if not has_likelihood:
            raise GlmliteError(
                f"fit_mixed needs a likelihood, which the {family.name} family does not have. For overdispersion, "
                "use 'negative.binomial', or a term (1 | id) with an id for each row."
            )
        if self.reml and not is_linear(family):
            raise GlmliteError("reml=True is for the Gaussian family with the identity link. Leave it out.")
        if nodes is not None and (
            isinstance(nodes, bool) or not (isinstance(nodes, Integral) and 1 <= nodes <= MOST_NODES)
        ):
            raise GlmliteError(
                f"quadrature={nodes!r} must be a number of nodes from 1, for Laplace's approximation, to {MOST_NODES}."
            )
        if is_linear(family) and nodes not in (None, 1):
            raise GlmliteError("A Gaussian model's likelihood is exact, and needs no quadrature. Leave it out.")

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        own = super().changed(changes)
        # Each method belongs to some families only.
        return {"quadrature" if is_linear(own["family"]) else "reml": None} | own

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        terms = expand(formula, *parse_formula(formula), columns, takes_bars=True)
        if not terms.random:
            called = (node.function for node in terms.variables if isinstance(node, Call))
            ways = (way for name in called for way in habits.ways(habits.IN_FORMULAS, name) if "fit_mixed" in way)
            way_out = next(ways, "Add a term such as (1 | g), or use gl.fit.")
            raise FormulaError(f"The formula has no random effects. {way_out}")
        return [terms]

    def schema(self, call: FitCall) -> Schema:
        if not isinstance(call.source, Table):
            raise DataError(
                "fit_mixed cannot take a Dask frame, as each group's rows are needed together at every step. Select "
                "the model's columns and pass frame.compute(), or use gl.fit with cluster=."
            )
        return super().schema(call)

    def fit(self, frame: ModelFrame) -> MixedFit:
        terms, response = frame.specification.random, frame.response
        require_narrow(terms)
        problem = MixedProblem(frame.glm_problem(self.family), tuple(len(term.grouping) for term in terms))
        require_estimable(problem, terms)
        require_one_scalar_term(self.quadrature or 1, problem, terms)
        require_size(problem, terms)
        reml = is_linear(self.family) and self.reml in (None, True)
        try:
            optimum = solve_mixed(problem, Method(reml, self.quadrature and int(self.quadrature)), self.control)
        except ExactFitError:
            raise DataError(
                f"With {listing((term.label for term in terms), quote=False)} the model fits {response.variable.label} "
                "exactly, or all but, which leaves no residual variance. If the response is the same within each "
                "group, fit one row for each with gl.fit."
            ) from None
        components = optimum.components
        family = FittedNegativeBinomial(components.theta[0], self.family.link) if components.theta else self.family
        fitted = MixedFit.of(
            self,
            frame,
            optimum,
            notices=response.notices(frame.responses),
            figures={"theta_se": components.theta[1]} if components.theta else {},
            response=response,
            family=family,
            components=components,
        )
        if not (fitted.converged or components.unbounded or self.control.maxit):
            # The search is stuck at an edge or a spike, whose curvature says nothing of the estimates' errors.
            fitted = replace(fitted, covariance=fitted.covariance.scaled(np.nan))
        pairs = zip(terms, problem.terms.null_spaces, strict=True)
        learned = tuple(replace(term, null_space=null) if len(null) else term for term, null in pairs)
        return with_parts(fitted, replace(frame.specification, random=learned))
