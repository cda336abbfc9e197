"""Which coefficients of several models are the same. Names cannot tell: level 2 of q1 is q12, as a column may be."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import product

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.threads import map_in_order
from glmlite.fitting.result import Result
from glmlite.formula.specification import Term
from glmlite.models.choice.result import ChoiceResult

# Two columns are one if their projections differ by less than this share, which leaves room for rounding.
_SAME_COLUMN = 1e-9
_PROJECTIONS = 3


def identities(models: Sequence[Result]) -> list[list[Hashable]]:
    """A key for each coefficient of each model, whatever their data. A matrix's columns have only their names."""
    has_matrix = any(model.description.matrix_names for model in models)
    return [_numbered(model.estimates.names if has_matrix else _keys(model)) for model in models]


def positions_in(larger: Result, smaller: Result) -> Ints:
    """Where each coefficient of a model is among those of another on the same rows; −1 if it is not."""
    if larger.description.matrix_names or smaller.description.matrix_names:
        return _positions_by_values(larger, smaller)
    own, every = identities([smaller, larger])
    positions = {key: position for position, key in enumerate(every)}
    return np.array([positions.get(key, -1) for key in own], dtype=np.intp)


def nests(model: Result) -> dict[frozenset[str], int]:
    """The coefficient of each of a nested logit's nests, by its members."""
    if not isinstance(model, ChoiceResult):
        return {}
    members = (frozenset(model.menu.nests[name]) for name in model.menu.scaled_nests)
    return dict(zip(members, model.likelihood.auxiliary.tolist(), strict=True))


def _keys(model: Result) -> list[Hashable]:
    """Each coefficient's part, its cell of a term, and its outcome. Intercepts and cut-points keep their names."""
    estimates = model.estimates
    keys: list[Hashable] = list(estimates.names)
    for number, part in enumerate(model.description.parts):
        for term in part.terms:
            columns = estimates.terms[term.label]
            # The outcome comes before the cell in a multinomial model, and after it in a choice model's later parts.
            by_cell = columns.reshape(term.width, -1) if number else columns.reshape(-1, term.width).T
            for cell, name, own in zip(_cells(term), term.names(), by_cell.tolist(), strict=True):
                for column in own:
                    whole = estimates.names[column]
                    keys[column] = (number, cell, whole.removeprefix(name) if number else whole.removesuffix(name))
    for members, column in nests(model).items():
        keys[column] = members
    return keys


def _cells(term: Term) -> list[frozenset[tuple[str, str]]]:
    """The variables' own columns of which each of a term's is the product, in whichever order they are written."""
    labels = [variable.label for variable in term.variables]
    return [frozenset(zip(labels, cell[::-1], strict=True)) for cell in product(*term.suffixes[::-1])]


def _numbered(keys: Iterable[Hashable]) -> list[Hashable]:
    """Tell equal keys apart by their order, as for the unnamed columns of a ``cbind``."""
    seen: Counter[Hashable] = Counter()
    numbered: list[Hashable] = []
    for key in keys:
        numbered.append((key, seen[key]))
        seen[key] += 1
    return numbered


def _positions_by_values(larger: Result, smaller: Result) -> Ints:
    """An array's x1 need not be another's x1, so the columns themselves are compared."""
    every, positions = _projections(larger), []
    for own in _projections(smaller):
        gaps = np.linalg.norm(every - own, axis=1)
        positions.append(gaps.argmin() if gaps.min(initial=np.inf) <= _SAME_COLUMN * np.linalg.norm(own) else -1)
    return np.array(positions, dtype=np.intp)


def _projections(model: Result) -> Floats:
    """The products of each column of a GLM's design with some fixed random vectors."""
    observations = model.observations.in_memory("This test against a fit to a matrix")
    table, rows = observations.over_tables(lambda table, rows: (table, rows))
    make, parts, _ = observations.preparation.plan(table, rows, to_keep=False)
    vectors = np.random.default_rng(0).standard_normal((_PROJECTIONS, len(rows)))

    def of_part(part: slice) -> Floats:
        design = make(part).design
        return np.array([design.crossprod(vector) + vector.sum() * design.layout.centre for vector in vectors[:, part]])

    return np.asarray(np.sum(list(map_in_order(of_part, parts)), axis=0).T)
