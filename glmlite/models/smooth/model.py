"""How a model with smooths is fitted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.data.columns import read_object
from glmlite.data.values import numbers
from glmlite.errors import GlmliteError
from glmlite.fitting.family_model import FamilyModel
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.formula.schema import variable_label
from glmlite.formula.smooths.calls import operands_of, with_smooths
from glmlite.formula.specification import Construction, Specification
from glmlite.formula.terms import Terms
from glmlite.models.smooth.result import SmoothFit
from glmlite.solve.glm.driver import GLMOptimum
from glmlite.solve.smooth.driver import solve_smooth
from glmlite.solve.smooth.freedom import degrees_of_freedom
from glmlite.solve.smooth.smoothed import Penalties
from glmlite.solve.smooth.spread import POWERS

_NOT_REML = {
    "GCV.Cp": "Its criterion often has several minima, and at times gives a curve that is far too rough",
    "GACV.Cp": "Its criterion often has several minima, and at times gives a curve that is far too rough",
    "ML": "It takes no account of the unpenalised coefficients, and so smooths too much",
}


@dataclass(frozen=True, eq=False)
class SmoothModel(FamilyModel):
    """The settings of a generalised additive model."""

    method: str = "REML"
    knots: Mapping[str, Floats] = field(default_factory=dict)
    are_knots_inherited: bool = False
    """Whether they came from an earlier fit, and so may be for smooths that the formula no longer has."""

    changeable = ("family", "link", "method", "knots")
    has_leverage = True

    def __post_init__(self) -> None:
        super().__post_init__()
        # bam's name for the same criterion.
        if str(self.method).upper() not in ("REML", "FREML"):
            why = _NOT_REML.get(str(self.method), "It is not one that glmlite has")
            raise GlmliteError(
                f"method={self.method!r} is not offered. {why}. fit_smooth chooses the smoothness by REML, so leave "
                'method out; and to compare with mgcv, pass method = "REML" there.'
            )

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        knots = given_knots(changes["knots"]) if "knots" in changes else self.knots
        return super().changed(changes) | {"knots": knots, "are_knots_inherited": "knots" not in changes}

    def terms(self, formula: str, columns: list[str]) -> list[Terms]:
        (plain,) = super().terms(formula, columns)
        terms = with_smooths(formula, plain, self.knots)
        smoothed = {node.text for own in terms.smooths for node in own.variables}
        if not self.are_knots_inherited and (stray := next(iter(self.knots.keys() - smoothed), None)):
            raise GlmliteError(f"knots names {stray!r}, which is in no smooth. Use the name that the formula has.")
        return [terms]

    def read_by(self, variable: str) -> list[str]:
        return operands_of(variable)

    def notices_of(self, optimum: GLMOptimum) -> Iterator[str]:
        yield from super().notices_of(optimum)
        if self.estimates_power and (power := optimum.problem.family.options()["power"]) in POWERS:
            instead = "'quasipoisson'" if power == POWERS[0] else "'Gamma' with link='log', if there are no zeros"
            yield f"The Tweedie power is at the end of its range, {power}. Consider family={instead}."

    def fit(self, frame: ModelFrame) -> SmoothFit:
        specification, response = frame.specification, frame.response
        constructions = specification.constructions
        penalties = Penalties(frame.layout, _diagonals(specification, constructions))
        problem, notices = frame.glm_problem(self.family), response.notices(frame.responses)
        optimum = solve_smooth(problem, penalties, self.control)
        family, smoothness = optimum.problem.family, optimum.smoothness
        figures = {"reml": smoothness.criterion - sum(own.log_volume for own in constructions)}
        figures |= {"reml_dispersion": smoothness.dispersion}
        if self.estimates_theta or self.estimates_power:
            figures["theta_se" if self.estimates_theta else "power_se"] = smoothness.own_error
        edf, test_df = degrees_of_freedom(optimum)
        return SmoothFit.of(
            self,
            frame,
            optimum,
            notices=[*notices, *self.notices_of(optimum)],
            dispersion=None if family.fixed_dispersion else optimum.dispersion(),
            figures=figures,
            response=response,
            family=family,
            has_intercept=True,  # As in mgcv, the null model has one in any case.
            edf=edf,
            test_df=test_df,
        )


def given_knots(knots: Any) -> dict[str, Floats]:
    """A user's, under the labels that the variables have."""
    if not isinstance(knots, Mapping | None):
        raise GlmliteError("knots must be a dict such as {'hour': [0, 24]}.")
    found = {}
    for name, given in (knots or {}).items():
        values = numbers(read_object(given, f"knots for {name}"), f"knots for {name}")
        if not np.isfinite(values).all():
            raise GlmliteError(f"knots for {name} must be finite numbers.")
        found[variable_label(str(name))] = np.array(values, dtype=float)
    return found


def _diagonals(specification: Specification, constructions: list[Construction]) -> Floats:
    """Each penalty over the whole design, in which the smooths come last."""
    own = scipy.linalg.block_diag(np.empty((0, 0)), *(each.penalties for each in constructions))
    return np.pad(own, ((0, 0), (specification.width - own.shape[1], 0)))
