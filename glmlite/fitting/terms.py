"""Each term's part of a linear predictor, as R's ``predict(type = "terms")`` gives it.

A term with the columns xₜ and the coefficients βₜ contributes (xₜ − x̄ₜ)'βₜ, where x̄ holds the means of the fit's model
matrix, or zeros in a model without an intercept. Then η is the sum of the terms, a constant and the offset.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.blocks import PerRow
from glmlite.solve.solution import Solution

COLUMN_SUMS = "column_sums"
"""The name among the figures of the sums of the design's stored columns."""


def column_sums(block: Block) -> Floats:
    """As in R, prior weights play no part. Only a frequency weight repeats a row."""
    return block.design.crossprod(np.array(block.freq_weights))


def require_saved(fitted: Fitted, figure: str, use: str) -> None:
    """Refuse a use of a figure that a loaded model's file lacks."""
    if fitted.kept is None and figure not in fitted.figures:
        raise GlmliteError(
            f"{use} needs a figure that this model's file lacks, and a loaded model does not hold the data. Fit the "
            "model again, and save it again."
        )


@dataclass(frozen=True, eq=False)
class Contributions:
    """Computes each term's part of η for the rows of any block. It holds no rows."""

    solution: Solution
    bounds: Ints
    """Each term's first column in the design, and then the number of columns."""
    positions: Ints
    """Those of the terms' coefficients, in the order of their columns."""
    means: Floats
    """Those of the stored columns."""

    def __call__(self, block: Block) -> Floats:
        """Terms × rows. An aliased coefficient counts as zero, but its term is NaN where η is not estimable."""
        solution = self.solution
        values = replace(solution, null_space=None).evaluate(partial(self._centred, block.design))
        if null_space := solution.null_space:
            # The fit's own rows are all orthogonal to the null space, and so is their mean.
            moves = null_space.first_signs(self._centred(block.design, null_space.vectors).sum(axis=-2))
            is_aliased = self._by_term(self._by_column(solution.aliased)) > 0
            values[np.ix_(is_aliased, moves != 0)] = np.nan
        return values

    def _by_column(self, vectors: Any) -> Floats:
        """Coefficients, along the last axis, in the design's columns, with 0 for the intercept."""
        placed = np.zeros((*vectors.shape[:-1], self.bounds[-1]))
        placed[..., self.bounds[0] :] = vectors[..., self.positions]
        return placed

    def _by_term(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)

    def _centred(self, design: Design, vectors: Floats) -> Floats:
        """For each vector of coefficients, terms × rows. A factor's columns stay as codes."""
        layout, coefficients = design.layout, self._by_column(vectors)
        products = np.zeros((*vectors.shape[:-1], len(self.bounds) - 1, len(design)))
        products -= self._by_term(coefficients * self.means)[..., None]
        ends = np.searchsorted(layout.dense, self.bounds)
        for term in np.flatnonzero(np.diff(ends)):
            own = slice(ends[term], ends[term + 1])
            products[..., term, :] += np.dot(coefficients[..., layout.dense[own]], design.dense[own])
        for group, codes, scale in zip(layout.groups, design.codes, design.scales, strict=True):
            owners = np.searchsorted(self.bounds, group.columns, "right") - 1
            for term in np.unique(owners):
                by_cell = (group.coding @ (coefficients[..., group.columns] * (owners == term)).T).T
                products[..., term, :] += by_cell.take(codes, axis=-1) * (1.0 if scale is None else scale)
        return products


class HasTerms(Fitted):
    """Its terms add up to one linear predictor for each row."""

    needed = "a model with one linear predictor, such as a GLM or an ordinal model"

    @property
    def term_positions(self) -> Ints:
        """The coefficient of each of the design's columns, from the first term's on."""
        return np.concatenate([np.empty(0, dtype=np.intp), *self.coefficient_names()[1].values()])

    def contributions(self) -> Contributions:
        """The terms' parts of η, centred on the rows of this fit."""
        specification = self.specification
        if not specification.terms:
            raise GlmliteError("The model has no terms, so it has no parts to show. Use type='link'.")
        means = np.zeros(specification.width)
        if specification.intercept:
            require_saved(self, COLUMN_SUMS, "type='terms'")
            sums = self._column_sums()
            means = sums / sums[0]
        return Contributions(self.solution, np.array(specification.starts), self.term_positions, means)

    def _column_sums(self) -> Floats:
        figures: dict[str, Any] = self.figures
        if COLUMN_SUMS not in figures:
            with self.computing("Computing"):
                figures[COLUMN_SUMS] = self.frame.rows.reduce(column_sums)
        return np.asarray(figures[COLUMN_SUMS])

    def all_figures(self) -> dict[str, float]:
        if self.kept and self.specification.intercept:
            self._column_sums()
        return super().all_figures()

    def by_term(self, work: PerRow, data: Any = None) -> Any:
        """As `per_row`, with a column for each term."""
        return self.per_row(work, [term.label for term in self.specification.terms], data)

    def constant(self, contributions: Contributions) -> float:
        """What η has besides the terms and the offset: its value at the means of the columns."""
        layout, positions = self.solution.layout, contributions.positions
        at_means = np.zeros(layout.width)
        at_means[positions] = contributions.means[contributions.bounds[0] :]
        if positions[0] == 1:
            at_means[0] = 1.0
        else:
            # With no coefficient for an intercept, nothing has taken up the centres of the stored columns.
            at_means += layout.centre
        return float(replace(self.solution, null_space=None).combinations(at_means[None])[0])
