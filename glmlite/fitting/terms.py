"""Each term's part of a linear predictor, as R's ``predict(type = "terms")`` gives it.

A term with the columns xₜ and the coefficients βₜ contributes (xₜ − x̄ₜ)'βₜ, where x̄ holds the means of the fit's model
matrix, or zeros in a model without an intercept. Then η is the sum of the terms, a constant and the offset.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.design import Design
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.fitting.fitted import F, Fitted
from glmlite.fitting.frames.blocks import PerRow
from glmlite.formula.specification import Specification
from glmlite.solve.solution import Solution

COLUMN_SUMS = "column_sums"
"""The name among the figures of the sums of the design's stored columns."""


def column_sums(block: Block) -> Floats:
    """As in R, prior weights play no part. Only a frequency weight repeats a row."""
    return block.design.crossprod(np.array(block.freq_weights))


def with_parts(fitted: F, *parts: Specification) -> F:
    """The same estimates, with another way to read new rows into the same columns."""
    return replace(fitted, description=replace(fitted.description, parts=parts))


def require_saved(fitted: Fitted, figure: str, use: str, way: str = "Fit the model again, and save it again.") -> None:
    """Refuse a use of a figure that a loaded model's file lacks, as those of format 1 do."""
    if fitted.kept is None and figure not in fitted.figures:
        raise GlmliteError(
            f"{use} needs the data, which a loaded model does not hold: its file lacks the figure. {way}"
        )


@dataclass(frozen=True, eq=False)
class Contributions:
    """Computes each term's part of η for the rows of any block. It holds no rows."""

    solution: Solution
    bounds: Ints
    """Each term's first column in the design, and then the number of columns."""
    in_columns: Callable[[Floats], Floats]
    """As `HasTerms.in_columns`."""
    means: Floats
    """Those of the stored columns."""

    def __call__(self, block: Block) -> Floats:
        """Terms × rows. An aliased coefficient counts as zero, but its term is NaN where η is not estimable."""
        solution, design = self.solution, block.design
        values = replace(solution, null_space=None).evaluate(partial(self._centred, design))
        if null_space := solution.null_space:
            moves = null_space.first_signs(design.times(self.in_columns(null_space.vectors)))
            is_aliased = self._by_term(self.in_columns(solution.aliased.astype(float))) > 0
            values[np.ix_(is_aliased, moves != 0)] = np.nan
        return values

    def _by_term(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)

    def _centred(self, design: Design, vectors: Floats) -> Floats:
        """For each vector of coefficients, terms × rows. A factor's columns stay as codes."""
        layout, coefficients = design.layout, self.in_columns(vectors)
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
    def in_columns(self) -> Callable[[Floats], Floats]:
        """Gives coefficients, along the last axis, as those of the design's columns. It holds no rows."""
        return np.asarray

    def contributions(self) -> Contributions:
        """The terms' parts of η, centred on the rows of this fit."""
        specification = self.specification
        means = np.zeros(specification.width)
        if specification.intercept:
            require_saved(self, COLUMN_SUMS, "type='terms'")
            sums = self._column_sums()
            means = sums / sums[0]
        return Contributions(self.solution, np.array(specification.starts), self.in_columns, means)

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
        """As `per_row`, with a column for each term. New data needs no offset."""
        fitted = self if data is None else with_parts(self, replace(self.specification, offsets=()))
        return fitted.per_row(work, [term.label for term in self.specification.terms], data)

    def constant(self, contributions: Contributions) -> float:
        """What η has besides the terms and the offset: its value at the means of the columns."""
        row = self.row_at(contributions.means)
        return float(replace(self.solution, null_space=None).combinations(row[None])[0])

    def row_at(self, means: Floats) -> Floats:
        """The multipliers of the coefficients that give η at some values of the design's stored columns."""
        return means
