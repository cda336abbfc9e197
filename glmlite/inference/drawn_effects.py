"""One draw of a mixed model's effects from their distribution given the data, with the parameters taken as known.

For standard normal effects u with η = Xβ + Au, that distribution is about normal around the mode, with the precision
H = A'WA + I. Such a draw is the mode plus H⁻¹(A'√W e + f), for standard normal e and f. It is exact in a linear model.
In any other, Metropolis's steps then give it the true distribution's skew. The groups of one term share no row, so
they all step at once.
"""

from typing import Any

import numpy as np
import scipy

from glmlite.arrays import Floats, finite_or_zero
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.random_effects import HasRandomEffects

# Each step is this many of an effect's conditional standard deviations, at which about half are taken.
_STEP = 2.0
# After these, no bias shows in the residuals of 10,000 pairs of small counts.
_SWEEPS = 25


def drawn_effects(fitted: HasRandomEffects, rows: ResponseRows, rng: np.random.Generator) -> tuple[Floats, ...]:
    """For each term, columns × groups."""
    family, modes, roots = fitted.family, fitted.solution.random_effects, fitted.components.roots
    eta = rows.values(lambda block: linear_predictor(fitted.solution, block))
    y, weights = rows.values(lambda block: np.array([block.y, block.total_weights]))
    # A row that separation fits exactly says nothing of the effects.
    used = np.flatnonzero(np.isfinite(eta) & (weights > 0))
    eta, y, weights = eta[used], y[used], weights[used] / fitted.block_distribution.dispersion
    columns, units = [], []
    for at, (root, own) in enumerate(zip(roots, modes, strict=True)):
        codes, z = map(np.hstack, zip(*(block.design.random[at] for block in rows.blocks), strict=True))
        places, shape = (np.arange(len(used)), codes[used]), (len(used), own.shape[1])
        columns += [scipy.sparse.csr_array((each, places), shape) for each in root.T @ z[:, used]]
        units += list(np.linalg.lstsq(root, own, rcond=None)[0])
    sizes = np.sqrt(finite_or_zero(family.working_in_tails(y, weights, eta).weight))
    steps, spreads = (
        np.split(own, np.cumsum([len(each) for each in units])[:-1]) for own in _normal(columns, sizes, rng)
    )
    units = [mode + step for mode, step in zip(units, steps, strict=True)]
    eta = eta + sum(column @ step for column, step in zip(columns, steps, strict=True))

    def deviances(eta: Floats) -> Floats:
        low, high = family.eta_range
        return np.where((low < eta) & (eta < high), family.working_in_tails(y, weights, eta).deviance, np.inf)

    current = deviances(eta)
    for _ in range(0 if fitted.is_linear else _SWEEPS):
        for column, own, spread in zip(columns, units, spreads, strict=True):
            groups, step = column.indices, _STEP * spread * rng.standard_normal(len(own))
            proposed = deviances(eta + column @ step)
            loss = np.bincount(groups, proposed - current, len(own)) + step * (2 * own + step)
            is_taken = loss < 2 * rng.exponential(size=len(own))
            own += step * is_taken
            eta, current = eta + column @ (step * is_taken), np.where(is_taken[groups], proposed, current)
    ends = np.cumsum([root.shape[1] for root in roots])
    return tuple(root @ np.array(units[end - root.shape[1] : end]) for root, end in zip(roots, ends, strict=True))


def _normal(columns: list[Any], sizes: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The normal draw less the mode, by conjugate gradients; and each effect's spread, given the others."""
    import scipy.sparse.linalg

    design = scipy.sparse.diags(sizes) @ scipy.sparse.hstack(columns, format="csr")
    precision = design.T @ design + scipy.sparse.identity(design.shape[1])
    noise = design.T @ rng.standard_normal(len(sizes)) + rng.standard_normal(design.shape[1])
    variances = 1 / precision.diagonal()
    return scipy.sparse.linalg.cg(precision, noise, rtol=1e-9, M=scipy.sparse.diags(variances))[0], np.sqrt(variances)
