"""What a user must be warned of in a mixed model's variances. A variance of zero is not among these."""

from collections.abc import Iterator, Sequence

import numpy as np

from glmlite.errors import ConvergenceWarning, GlmliteWarning, listing
from glmlite.fitting.description import Caution
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.solve.densities import better_link

# In standard errors. The gauge is rough, so this is twice the error at which a fit would go on to quadrature.
_FAR_OFF = 1.0


def cautions_on(fitted: HasRandomEffects) -> Iterator[Caution]:
    """Those of a fit."""
    components = fitted.components

    def labels(terms: Sequence[int]) -> str:
        return listing((fitted.random_terms[at].label for at in terms), quote=False)

    if components.unbounded:
        message = (
            f"The variance of {labels(components.unbounded)} runs off towards infinity: with its groups' effects the "
            "model predicts the outcomes perfectly, and the estimates are only where the search stopped. If the "
            "outcome belongs to the group, fit one row for each with gl.fit; else use gl.fit with cluster=."
        )
        yield message, ConvergenceWarning
        return
    if fitted.solution.boundary:
        message = (
            f"Under the {fitted.link.name} link the means of some groups are at the edge of their range, where their "
            f"effects have no peak, so the fit did not converge. {better_link(fitted.family)}"
        )
        yield message, ConvergenceWarning
    elif not components.is_settled:
        message = (
            f"For {labels([0])}, {components.nodes:,} nodes of quadrature are still too few, so the estimates may be "
            f"off. {_too_few_nodes(fitted)}"
        )
        yield message, ConvergenceWarning
    elif components.nodes == 1 and components.laplace_error >= _FAR_OFF:
        message = (
            f"Laplace's approximation puts an estimate about {components.laplace_error:.2g} standard errors from the "
            "true one, as each group says little about its effects. Quadrature mends that for one term such as "
            "(1 | g), so compare with such a model. quadrature=1 accepts the approximation."
        )
        yield message, GlmliteWarning
    if components.undetermined:
        cause = (
            "Separation leaves too few rows to show them."
            if fitted.separation
            else "Groups may be the same in two terms or have fixed effects too, or a slope's variable may take too "
            "few values within them. Simplify the random effects."
        )
        message = f"The data do not determine the variances of {labels(components.undetermined)}: others fit as well."
        yield f"{message} {cause}", GlmliteWarning


def _too_few_nodes(fitted: HasRandomEffects) -> str:
    if np.isfinite(fitted.family.eta_edges).any():
        return (
            f"The {fitted.link.name} link cuts the effects' distribution off at an edge. {better_link(fitted.family)}"
        )
    return "The effects are far from normal given the data. Try a simpler model, or gl.fit with cluster=."
