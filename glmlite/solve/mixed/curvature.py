"""What a search knows of its criterion's Hessian.

The levels of a large factor have no coordinates in a chart. They have an inverse Hessian M of their own, with the other
parameters held, and each of the chart's directions takes them along as they would follow. A step among them, −Mg, is
given a coordinate when it is needed. BFGS on these few coordinates is then BFGS on all the parameters.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from glmlite.arrays import Floats, finite_or_zero
from glmlite.solve.covariance import Covariance
from glmlite.solve.mixed.space import Chart
from glmlite.solve.spectra import scaled_spectrum

FLAT, LEAST_CURVATURE = 1e-4, 1e-7
"""Beside the average information, a curvature below the first is none, and below the second it gives no longer step."""
# The least curvature that Powell's damping keeps.
_DAMPING = 0.2
# A step among the levels has its coordinates already if they leave less than this share of it.
_SPANNED = 1e-6


@dataclass(frozen=True, eq=False)
class Curvature:
    """A positive definite matrix over a chart's coordinates. That from a true Hessian keeps its spectrum too."""

    chart: Chart
    matrix: Floats
    half: Floats
    """R, for which R'R is its inverse."""
    values: Floats | None = None
    """The Hessian's eigenvalues, relative to the average information."""
    axes: Floats | None = None
    """Its eigenvectors, in rows, as changes in the coordinates."""
    levels: Covariance | None = None
    """M."""
    spanned: tuple[Floats, ...] = ()
    """The gradients g of the levels whose steps are the first coordinates, made orthonormal under M."""

    @classmethod
    def of(
        cls, chart: Chart, matrix: Floats, levels: Covariance | None, spanned: tuple[Floats, ...] = ()
    ) -> "Curvature":
        """From a matrix that rounding, or a loss that is not convex, may have left short of positive definite."""
        lower, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
        if not failed and np.isfinite(lower).all():
            half = scipy.linalg.lapack.dtrtri(lower, lower=True)[0] if len(lower) else lower
        else:
            norms, values, vectors = scaled_spectrum(finite_or_zero(matrix))
            sizes = np.sqrt(np.maximum(np.abs(values), LEAST_CURVATURE))[:, None]
            root = vectors * norms * sizes
            matrix, half = root.T @ root, vectors / norms / sizes
        return cls(chart, matrix, half, levels=levels, spanned=spanned)

    def with_hessian(self, hessian: Floats) -> "Curvature":
        """The true one, from the Hessian along the rows of `half`."""
        values, vectors = np.linalg.eigh(hessian)
        axes, sizes = vectors.T @ self.half, np.sqrt(np.maximum(np.abs(values), LEAST_CURVATURE))[:, None]
        root = axes @ self.matrix * sizes
        return replace(self, matrix=root.T @ root, half=axes / sizes, values=values, axes=axes)

    def spanning(self, gradient: Floats) -> "Curvature":
        """With coordinates for all of the step that a gradient asks for."""
        if self.levels is None:
            return self
        own = gradient[: len(self.levels.diagonal)]
        whole = own @ self.levels.times(own)
        for known in self.spanned * 2:
            own = own - known * (known @ self.levels.times(own))
        step = self.levels.times(own)
        if not (square := own @ step) > _SPANNED**2 * whole:
            return self
        length, joined = np.linalg.norm(step), scipy.linalg.block_diag
        return replace(
            self,
            chart=self.chart.after(np.pad(step / length, (0, len(gradient) - len(step)))),
            matrix=joined(square / length**2, self.matrix),
            half=joined(length / np.sqrt(square), self.half),
            axes=None if self.axes is None else np.pad(self.axes, ((0, 0), (1, 0))),
            spanned=(own / np.sqrt(square), *self.spanned),
        )

    def updated(self, taken: Floats, change: Floats) -> "Curvature":
        """By BFGS, with Powell's damping, which keeps the matrix positive definite."""
        expected = self.matrix @ taken
        predicted, found = taken @ expected, taken @ change
        if found < _DAMPING * predicted:
            share = (1 - _DAMPING) * predicted / (predicted - found)
            change, found = share * change + (1 - share) * expected, _DAMPING * predicted
        matrix = self.matrix + np.outer(change, change / found) - np.outer(expected, expected / predicted)
        chart = self.chart._replace(values=self.chart.values + taken)
        return self.of(chart, matrix if np.isfinite(matrix).all() else self.matrix, self.levels, self.spanned)

    def covariance(self) -> Covariance:
        """That of the parameters. Directions in which the criterion is flat are left out."""
        if self.values is None or self.axes is None:
            # The first rows of a triangular root are the levels' own, for which M stands.
            half = self.half[len(self.spanned) :]
        else:
            half = self.axes[self.values > FLAT] / np.sqrt(self.values[self.values > FLAT, None])
        root = half @ self.chart.directions
        return with_levels(root, self.levels)

    def flat(self) -> Floats:
        """Those directions."""
        if self.values is None or self.axes is None:
            return self.chart.directions[:0]
        return np.asarray(self.axes[self.values <= FLAT] @ self.chart.directions)


def with_levels(root: Floats, levels: Covariance | None) -> Covariance:
    """The covariance that has a root, and for its first columns the levels' own part too."""
    diagonal = np.zeros(root.shape[1])
    if levels:
        diagonal[: len(levels.diagonal)] = levels.diagonal
        root = np.vstack([root, np.pad(levels.root, ((0, 0), (0, len(diagonal) - len(levels.diagonal))))])
    return Covariance(root, np.ones(len(root)), diagonal)
