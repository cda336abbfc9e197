"""A sandwich B M B from its meat, with no variance where there is only noise.

The bread B inverts the information H, and the meat M is the sum of ss' over the scores s of the rows or clusters. At
the exact estimate these add up to zero, so G clusters give a rank of at most G − 1, and a row or cluster that has a
coefficient of its own has no score along it. What is computed there is noise: the part of the scores that one more
Newton step would remove, and rounding. Where M is nearly singular, the meat of that noise is measured too, and a
variance that does not exceed it is unknown.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from glmlite.arrays import EPS, Floats
from glmlite.engine.design import Design
from glmlite.engine.gram import Gram, GramSums
from glmlite.engine.layout import Layout
from glmlite.engine.machine import require_memory
from glmlite.solve.cholesky import InverseGram
from glmlite.solve.covariance import Covariance

# The meat loses about as many digits as the variance inflation has. Past this, it is summed in whitened axes.
_MOST_INFLATION = 1e6
# Whitened rows are dense. That is worth it unless a large factor has most of more columns than this.
_FEW_COLUMNS = 200
# Rounding grows with the root of a sum's length, and blocks keep that below this.
_LONGEST_SUM = 2**16
# Scores that are sorted by sign build up a large partial sum, whose rounding stays.
_CANCELLATION = 1e-8
# The noise is measured unless the meat exceeds a bound on it by this factor, in every direction.
_CLEAR_MARGIN = 1e4
# A score that a Newton step would remove whole must be found short of what it removes, although neither is exact.
STEP_ALLOWANCE = 1.05


class Meat(NamedTuple):
    """The sum of ss' over the units, which are rows or clusters, in the axes of a `Bread`."""

    matrix: Floats
    subtracted: Floats | float
    """The part that clustering in several ways has taken from `matrix`."""
    total: Floats
    """The sum of the scores, over the design's own columns."""
    units: float

    @property
    def unsigned(self) -> Floats:
        """The meat with every part added."""
        return self.matrix + 2 * self.subtracted


class Bread:
    """An inverse information, and the axes in which its meat is summed.

    These are the estimated columns or, if those are nearly collinear, axes in which the information is the identity.
    """

    def __init__(self, inverse: InverseGram) -> None:
        gram, view = inverse.gram, inverse.gram.view
        require_memory(10 * view.width**2, f"A robust covariance of {view.width:,} coefficients", "Fit fewer levels.")
        self.inverse = inverse
        inflation = (np.square(inverse.root).sum(axis=0) * gram.square.diagonal()).max(initial=1.0)
        self.cancellation = float(_CANCELLATION + 10 * EPS * np.sqrt(_LONGEST_SUM * inflation))
        """A cluster's sum below this share of its rows' scores is what rounding leaves of their cancelling."""
        self._is_whitened = inflation > _MOST_INFLATION and len(view) <= max(2 * len(gram.rest), _FEW_COLUMNS)
        self._information = Gram.whole(np.eye(len(view))) if self._is_whitened else gram
        self._axes: Any = None
        if self._is_whitened:
            own = inverse.covariance()
            apart = np.flatnonzero(own.diagonal)
            self._axes = np.vstack([own.root, np.sqrt(own.diagonal) * (apart[:, None] == np.arange(view.width))])
        elif len(view) < view.width:
            self._axes = scipy.sparse.csr_array(view.expand(np.eye(len(view))))

    def square(self, scores: Floats) -> Floats:
        """The sum of ss' over the rows of `scores`."""
        along = scores if self._axes is None else (self._axes @ scores.T).T
        return np.asarray(along.T @ along)

    def row_sums(self, design: Design, weights: Floats) -> GramSums:
        """A block's sums towards X'WX, for `assembled`."""
        if not self._is_whitened:
            return design.gram(weights)
        square = np.zeros((len(self._axes),) * 2)
        for rows in design.slices(len(square)):
            along = design.take(rows).times(self._axes)
            square += along * weights[rows] @ along.T
        return GramSums(square, (), (), ())

    def assembled(self, layout: Layout, sums: GramSums) -> Floats:
        """X'WX in these axes."""
        return (
            sums.dense if self._is_whitened else Gram.assemble(layout, sums).restrict(self._information.view).to_array()
        )

    def around(self, meat: Floats) -> Covariance:
        """B M B for a meat that has no noise to speak of."""
        return self._covariance(*_spectrum(meat, meat.diagonal()))

    def sandwich(self, meat: Meat, noise_of: Callable[[Floats], Floats]) -> Covariance:
        """B M B. `noise_of` gives the meat of the noise, from the Newton step that is left."""
        sizes = meat.unsigned.diagonal().clip(0)
        scales, rows = _spectrum(meat.matrix, sizes)
        # The errors of the sums and of the eigenvalues, as a share of `sizes`.
        rounding = 2 * EPS * (np.abs(scales).max(initial=0.0) + np.sqrt(min(meat.units, _LONGEST_SUM)))
        step = self.inverse.solve(meat.total)
        if np.abs(scales).min(initial=np.inf) > _CLEAR_MARGIN * rounding:
            # Along c the step's noise is at most (c'Hc)(step'H step), and c'Hc / c'Mc at most the trace of HM⁻¹.
            duals = rows / sizes
            trace = (self._information.times(duals) * duals).sum(axis=1) @ (1 / np.abs(scales))
            if _CLEAR_MARGIN * (meat.total @ step) * trace < 1:
                return self._covariance(scales, rows)
        noise = noise_of(step)
        sizes = sizes + noise.diagonal().clip(0)
        # An axis along which all is exactly zero still needs a size, which must be too small to matter to the others.
        information = np.square(self._information.norms())
        sizes = np.where(sizes > 0, sizes, EPS * information * min((sizes / information)[sizes > 0], default=1.0))
        known = self._covariance(*_spectrum(meat.matrix, sizes))
        return known.with_noise(self.around(noise + np.diag(rounding * sizes)))

    def _covariance(self, scales: Floats, rows: Floats) -> Covariance:
        view = self.inverse.gram.view
        root = rows @ self._axes if self._is_whitened else view.expand(self.inverse.solve_in_view(rows))
        return Covariance(root, scales, np.zeros(view.width))


def _spectrum(meat: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Scales and rows a that give the meat as Σ scale · aa', found in units in which `sizes` are 1."""
    norms = np.sqrt(np.where(sizes > 0, sizes, 1.0))
    scales, vectors = np.linalg.eigh(meat / np.outer(norms, norms))
    return scales, vectors.T * norms
