"""Which smooths the user must be told about: those with too few columns, and those that all but separate.

One sign of too few is a smooth that uses nearly all its degrees of freedom. The other is a pattern in the residuals,
which finds a curve that is too quick for the basis to follow at all. The covariates' range is cut into cells that are
finer than the basis. With U the sum of a cell's scores and I its variance, Σ U²/I is at most about χ² on the number
of cells.

I is the larger of the model's variance and the sum of the squared scores, so that neither overdispersion nor a cell
with few events passes for a pattern.
"""

from functools import partial

import numpy as np
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.engine.rows import Block
from glmlite.families import Family
from glmlite.fitting.smooths import HasSmooths
from glmlite.formula.specification import Term
from glmlite.solve.glm.problem import working_at
from glmlite.solve.solution import Solution

_NEARLY_ALL = 0.9
# It is for each smooth, and a model may have many.
_LEVEL = 1e-3
_AT_BOUND, _NO_DOUBT = 1e-7, 1e-10


def too_small(fitted: HasSmooths) -> Floats:
    """1 for each smooth that is so and could be larger, else 0."""
    terms = [term for term in fitted.specification.terms if term.smooth]
    growing = {at: (term, edges) for at, term in enumerate(terms) if (edges := _edges(term)) is not None}
    flags, preparation = np.zeros(len(terms)), fitted.frame.preparation
    scores = partial(_scores, fitted.family, fitted.solution, fitted.dispersion)

    def of_table(table: Table, rows: Ints) -> tuple[Floats, ...]:
        values = preparation.values(table, rows, scores)
        return tuple(_by_cell(term, edges, table, rows, values) for term, edges in growing.values())

    for at, (sums, *variances) in zip(growing, fitted.frame.over_tables(of_table) if growing else (), strict=True):
        columns, variance = fitted.smooths[at][1], np.maximum(*variances)
        is_used = variance > 0
        p_value = scipy.special.chdtrc(is_used.sum(), np.sum(np.square(sums[is_used]) / variance[is_used]))
        is_full = fitted.edf[columns].sum() > _NEARLY_ALL * len(columns) and _is_penalised(terms[at])
        flags[at] = is_full or p_value < _LEVEL
    return flags


def all_but_separating(fitted: HasSmooths) -> Floats:
    """1 for each smooth that Wald's test misses though the deviance leaves no doubt, as it does near separation."""
    optimum, flags = fitted.optimum, np.zeros(len(fitted.smooths))
    eta, problem = optimum.state.point.eta, optimum.finite
    means = fitted.link.inverse(np.array([eta.low, eta.high]))
    bounds = [mean for mean, at in problem.touched_bounds() if np.isinf(at)]
    if not any(np.abs(means - bound).min() < _AT_BOUND for bound in bounds):
        return flags
    table = fitted.smooth_table()
    for at in np.flatnonzero(table.p_value > _LEVEL):
        gain = fitted.refits.without(fitted.smooths[at][1]).deviance - fitted.refits.full.deviance
        flags[at] = scipy.special.chdtrc(table.df[at], gain / fitted.dispersion) < _NO_DOUBT
    return flags


CHECKS = {"too_small": too_small, "all_but_separating": all_but_separating}
"""By the names under which their flags are saved."""


def _edges(term: Term) -> Floats | None:
    return term.smooth.construction.edges if term.smooth and term.smooth.construction else None


def _is_penalised(term: Term) -> bool:
    return bool(term.smooth and term.smooth.construction and len(term.smooth.construction.penalties))


def _scores(family: Family, solution: Solution, dispersion: float, block: Block) -> Floats:
    """Each row's score, and both versions of its variance."""
    if solution.recession:
        block = block.without(solution.recession.signs(block.design) != 0)
    _, score, weight = working_at(family, block, solution.coefficients)
    return np.array([score, dispersion * weight, np.square(score) / block.freq_weights])


def _by_cell(term: Term, edges: Floats, table: Table, rows: Ints, values: Floats) -> Floats:
    """The sums of `_scores`, for a term that is constant within each cell and has the same `by`."""
    assert term.smooth
    shape = (edges.shape[1] - 1,) * len(edges)
    covariates = zip(term.smooth.covariates, edges, strict=True)
    cells = np.ravel_multi_index([own[1:-1].searchsorted(x.read(table)[0, rows]) for x, own in covariates], shape)
    for by in term.variables[1:]:
        reading = by.read(table, rows)[..., rows]
        values = values * (reading if by.levels is None else by.coding(False).entries(reading)) ** np.c_[[1, 2, 2]]
    return np.array([np.bincount(cells, own, np.prod(shape)) for own in values])
