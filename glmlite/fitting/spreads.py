"""A mixed model's variance parameters, as its summary and its tables show them."""

from collections.abc import Iterator

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.fitting.random_effects import HasRandomEffects, VarianceParameter
from glmlite.report.mixed import Spread

RESIDUAL = "Residual"


def group_counts(fitted: HasRandomEffects) -> dict[str, int]:
    """How many groups each grouping has."""
    return {term.grouping.name: len(term.grouping) for term in fitted.random_terms}


def aliased_columns(root: Floats) -> Bools:
    """Those of a term that have no effects. Beside a variance of zero they cannot be told, and none is marked."""
    is_zero = ~root.any(axis=1)
    return np.asarray(is_zero & (is_zero.sum() == len(root) - root.shape[1]))


def reported_parameters(fitted: HasRandomEffects) -> Iterator[VarianceParameter]:
    """Its `variance_parameters`, with NaN for those of an aliased column."""
    aliased = list(map(aliased_columns, fitted.components.roots))
    for own in fitted.variance_parameters:
        is_aliased = own.term is not None and aliased[own.term][list(own.columns)].any()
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
