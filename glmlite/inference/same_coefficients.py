"""Which coefficients of several models are the same. Names cannot tell: level 2 of q1 is q12, as a column may be."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.threads import map_in_order
from glmlite.fitting.fitted import Fitted

# Two columns are one if their projections differ by less than this share, which leaves room for rounding.
_SAME_COLUMN = 1e-9
# One random projection almost surely tells two columns apart; a few make a near miss as unlikely.
_PROJECTIONS = 3


def coefficient_keys(models: Sequence[Fitted]) -> list[list[Hashable]]:
    """A key for each coefficient of each model, whatever their data. A matrix's columns have only their names."""
    has_matrix = any(fitted.description.matrix_names for fitted in models)
    return [numbered(fitted.estimates.names if has_matrix else fitted.coefficients()) for fitted in models]


def positions_in(larger: Fitted, smaller: Fitted) -> Ints:
    """Where each coefficient of a model is among those of another on the same rows; −1 if it is not."""
    if larger.description.matrix_names or smaller.description.matrix_names:
        return _positions_by_values(larger, smaller)
    own, every = coefficient_keys([smaller, larger])
    positions = {key: position for position, key in enumerate(every)}
    return np.array([positions.get(key, -1) for key in own], dtype=np.intp)


def numbered(keys: Iterable[Hashable]) -> list[Hashable]:
    """Tell equal keys apart by their order, as for the unnamed columns of a ``cbind``."""
    seen: Counter[Hashable] = Counter()
    found: list[Hashable] = []
    for key in keys:
        found.append((key, seen[key]))
        seen[key] += 1
    return found


def _positions_by_values(larger: Fitted, smaller: Fitted) -> Ints:
    """An array's x1 need not be another's x1, so the columns themselves are compared."""
    every, positions = _projections(larger), []
    for own in _projections(smaller):
        gaps = np.linalg.norm(every - own, axis=1)
        positions.append(gaps.argmin() if gaps.min(initial=np.inf) <= _SAME_COLUMN * np.linalg.norm(own) else -1)
    return np.array(positions, dtype=np.intp)


def _projections(fitted: Fitted) -> Floats:
    """The products of each column of the design with some fixed random vectors."""
    frame = fitted.frame.in_memory("This test against a fit to a matrix")
    table, rows = frame.over_tables(lambda table, rows: (table, rows))
    make, parts, _ = frame.preparation.plan(table, rows, to_keep=False)
    vectors = np.random.default_rng(0).standard_normal((_PROJECTIONS, len(rows)))

    def of_part(part: slice) -> Floats:
        design = make(part).design
        return np.array([design.crossprod(vector) + vector.sum() * design.layout.centre for vector in vectors[:, part]])

    return np.asarray(np.sum(list(map_in_order(of_part, parts)), axis=0).T)
