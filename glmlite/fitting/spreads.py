"""A mixed model's variance parameters, as its summary and its tables show them."""

from collections.abc import Iterator

import numpy as np

from glmlite.fitting.random_effects import HasRandomEffects, VarianceParameter
from glmlite.report.mixed import Spread

RESIDUAL = "Residual"


def group_counts(fitted: HasRandomEffects) -> dict[str, int]:
    """How many groups each grouping has, with a row of some weight."""
    return {
        term.grouping.name: count for term, count in zip(fitted.random_terms, fitted.components.groups, strict=True)
    }


def reported_parameters(fitted: HasRandomEffects) -> Iterator[VarianceParameter]:
    """Its `variance_parameters`, with NaN for those of an aliased column."""
    for own in fitted.variance_parameters:
        is_aliased = own.term is not None and fitted.random_terms[own.term].aliased[list(own.columns)].any()
        yield own._replace(value=np.nan) if is_aliased else own


def spreads_of(fitted: HasRandomEffects) -> tuple[Spread, ...]:
    """One for each term, and one for the residuals if their variance is estimated."""
    spreads = [
        Spread(groups, names, np.empty(len(names)), np.eye(len(names)))
        for groups, term in zip(fitted.term_names, fitted.random_terms, strict=True)
        for names in [term.design.names]
    ]
    for _, value, term, columns in reported_parameters(fitted):
        if term is not None and len(columns) == 1:
            spreads[term].deviations[columns] = value
        elif term is not None:
            spreads[term].correlations[columns, columns[::-1]] = value
    if not fitted.fixed_dispersion:
        spreads.append(Spread(RESIDUAL, ("",), np.sqrt([fitted.dispersion]), np.eye(1)))
    return tuple(spreads)
