"""The settings that every model of a family has: the family with its link, weights, an offset and an exposure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from glmlite.data.table import Source
from glmlite.errors import GlmliteError
from glmlite.families import CLogLog, Family, Link, Log, NegativeBinomial, Tweedie, as_family
from glmlite.fitting.frames.response import FamilyResponse
from glmlite.fitting.model import Model
from glmlite.formula.schema import Schema
from glmlite.solve.glm.driver import FAR_PAST, GLMOptimum


@dataclass(frozen=True, eq=False)
class FamilyModel(Model):
    """A model of one response, with a family."""

    family: Family
    is_link_given: bool = False
    """Whether the link came in an argument of its own, and so stays when only the family's name changes."""

    changeable: ClassVar[tuple[str, ...]] = ("family", "link")
    arguments = (*Model.arguments, "weights", "offset", "exposure")
    plain: ClassVar[type["FamilyModel"]]
    """The kind that adds nothing to a family. It names itself here, as no kind may import another."""

    @property
    def estimates_theta(self) -> bool:
        return isinstance(self.family, NegativeBinomial) and self.family.theta is None

    @property
    def estimates_power(self) -> bool:
        return isinstance(self.family, Tweedie) and self.family.power is None

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        asked, link = changes.get("family", self.family), changes.get("link")
        if link is None and self.is_link_given and (asked is self.family or _takes_link(asked, self.family.link)):
            link = self.family.link
        others = {name: value for name, value in super().changed(changes).items() if name != "link"}
        return others | {"family": as_family(asked, link), "is_link_given": link is not None}

    def notices_of(self, optimum: GLMOptimum) -> Iterator[str]:
        """Of an estimate at a limit of the family."""
        theta = getattr(optimum.problem.family, "theta", None)
        if self.estimates_theta and optimum.solution.converged and theta == np.inf:
            yield "The counts vary no more than Poisson counts would, so theta is infinite. Use family='poisson'."
        if optimum.has_runaway_means:
            yield (
                f"The likelihood is highest where some fitted means are over {FAR_PAST} times the largest response: it "
                "gives up on those rows to fit the others. Do not predict from it; prefer family='Gamma' with "
                "link='log'."
            )

    def response(self, schema: Schema, source: Source) -> FamilyResponse:
        if schema.roles.exposure and not isinstance(self.family.link, Log | CLogLog):
            raise GlmliteError(
                f"exposure= multiplies a rate, so it needs the log link, or cloglog for a hazard, not the "
                f"{self.family.link.name} link. Set link='log', or pass offset=. For a proportion's trials, "
                "pass weights=."
            )
        return FamilyResponse.of(schema, self.family, source.head)


def power_needed(subject: str) -> GlmliteError:
    """The refusal of `power=None` by a penalised fit, whose coefficients do not maximise the likelihood."""
    return GlmliteError(
        f"{subject} cannot estimate the Tweedie power. Give one, as in gl.Tweedie(power=1.5), or the family of a "
        "plain gl.fit with gl.Tweedie(power=None)."
    )


def _takes_link(family: Any, link: Link) -> bool:
    """Whether a family is only named, and so states no link of its own, and can have this one's means."""
    is_only_named = isinstance(family, type) or (isinstance(family, str) and "(" not in family)
    return is_only_named and (link.mean_range != (0, 1) or as_family(family).takes_trials)
