"""The capability of having penalised smooths: their degrees of freedom, their tests, and predictions without some."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import as_list
from glmlite.arrays import Floats, Ints
from glmlite.data.table import Table
from glmlite.data.values import Matrix, Value, number_columns
from glmlite.engine.split import unit_vectors
from glmlite.errors import GlmliteError, listing, suggestion
from glmlite.fitting.deviance_fit import DevianceFit
from glmlite.fitting.frames.new_data import frame_with
from glmlite.fitting.terms import Contributions, with_parts
from glmlite.formula.expression import Constant, Expression, columns_of, fold
from glmlite.formula.model_matrix import DesignBuilder
from glmlite.formula.specification import Smooth, Term, Variable
from glmlite.report.smooths import SmoothTable
from glmlite.solve.smooth.driver import SmoothOptimum
from glmlite.solve.smooth.freedom import added_for_aic
from glmlite.solve.smooth.significance import SmoothTest, values_test, variance_test

_TESTS = "smooth_tests"


@dataclass(frozen=True, eq=False, repr=False)
class HasSmooths(DevianceFit):
    """Each model has a smoothness of its own, so terms are compared by whole fits, on effective degrees of freedom."""

    edf: Floats
    test_df: Floats
    """These two are for each coefficient, as `solve/smooth/freedom.py` defines them."""

    needed = "a model from gl.fit_smooth"
    default_interval = "wald"

    @property
    def optimum(self) -> SmoothOptimum:
        return cast(SmoothOptimum, super().optimum)

    @property
    def smooths(self) -> list[tuple[Smooth, Ints]]:
        return self.specification.smooths

    @property
    def for_tables(self) -> Self:
        """A smooth's single coefficients mean nothing to a reader."""
        return self._viewed_with(tuple(term for term in self.specification.terms if not term.smooth))

    @property
    def aic_df(self) -> float:
        """The coefficients' degrees of freedom in AIC."""
        return self.figure("aic_df", self._aic_df)

    def _aic_df(self) -> float:
        changes = (
            np.eye(own.penalties.shape[1]) if own.to_mgcv is None else own.to_mgcv
            for own in self.specification.constructions
        )
        added = added_for_aic(self.optimum, scipy.linalg.block_diag(np.empty((0, 0)), *changes))
        return float(np.fmin(self.edf.sum() + added, self.test_df.sum()))

    @property
    def n_parameters(self) -> float:
        """A θ that was given is not counted."""
        is_given = self.theta is not None and self.theta.error is None
        return super().n_parameters - self.solution.df + self.aic_df - is_given

    @property
    def df_for_comparisons(self) -> float:
        """The model's, with the allowances both for the bias of smoothing and for the error in its amount."""
        return float(self.test_df.sum() + self.aic_df - self.edf.sum())

    @property
    def neutral_factors(self) -> frozenset[Variable]:
        random = {own for smooth, _ in self.smooths if smooth.is_random for own in smooth.covariates if own.levels}
        fixed = (term for term in self.specification.terms if not (term.smooth and term.smooth.is_random))
        known = {own.label for term in fixed for own in term.variables}
        return frozenset(own for own in random if own.label not in known)

    def contributions(self) -> Contributions:
        """As in mgcv, no term is centred again, so the constant is the intercept."""
        specification = self.specification
        at_zero = np.eye(1, specification.width)[0] * specification.intercept - self.solution.layout.centre
        return Contributions(self.solution, np.array(specification.starts), self.in_columns, at_zero)

    def smooth_table(self) -> SmoothTable:
        """With each one's test."""
        figures: dict[str, Any] = self.figures
        if _TESTS not in figures:
            with self.computing("Testing"):
                figures[_TESTS] = np.reshape([self._test(*own) for own in self.smooths], (-1, len(SmoothTest._fields)))
        labels = tuple(smooth.label for smooth, _ in self.smooths)
        edf = np.array([self.edf[columns].sum() for _, columns in self.smooths])
        df, statistics, p_values = figures[_TESTS].T
        return SmoothTable(labels, edf, df, statistics, p_values, "Chi.sq" if np.isinf(self.estimates.df) else "F")

    def smooth_frame(self) -> pd.DataFrame:
        own = self.smooth_table()
        columns = {"edf": own.edf, "ref_df": own.df, "statistic": own.statistic, "p_value": own.p_value}
        return pd.DataFrame(columns, list(own.names))

    def _test(self, smooth: Smooth, columns: Ints) -> SmoothTest:
        solution, optimum, construction = self.solution, self.optimum, smooth.construction
        assert construction
        information = optimum.state.point.gram
        assert information
        rank, covariance = float(self.test_df[columns].sum()), self.covariance.of_columns(columns).matrix()
        # The penalty's own part of a sandwich hides that the clusters are too few.
        is_unknown = rank > self.description.covariance_type.most_restrictions or not np.isfinite(covariance).all()
        if is_unknown or solution.infinite[columns].any():
            return SmoothTest(rank, np.nan, np.nan)
        if construction.penalties.any(axis=0).all() and not self.description.robust:
            is_other = np.zeros(len(self.edf), dtype=bool)
            for other, own in self.smooths:
                is_other[own] = other.is_random and other is not smooth
            fit = solution.coefficients, optimum.covariance(), information
            return variance_test(*fit, columns, optimum.priors.precision, is_other, self.dispersion, self.estimates.df)
        square = information.times(unit_vectors(columns, len(self.edf)))[:, columns]
        first = np.eye(len(columns))[0]
        if construction.to_mgcv is not None:
            first = np.asarray(np.linalg.solve(construction.to_mgcv, first), float)
        return values_test(solution.coefficients[columns], covariance, square, first, rank, self.estimates.df)

    def all_figures(self) -> dict[str, float]:
        self.smooth_table()
        return {"aic_df": self.aic_df, **super().all_figures()}

    def smooth_at(self, term: Term, points: Floats) -> tuple[Floats, Floats]:
        """A smooth's values and their standard errors at its covariates × some points, before any `by`."""
        assert term.smooth
        given: dict[Expression, Expression]
        given = {own.expression: Constant(own.label, x) for own, x in zip(term.smooth.covariates, points, strict=True)}
        basis = fold(term.variables[0].expression, given.get, lambda node, own: replace(node, operands=tuple(own)))
        rows = number_columns(basis.evaluate(Table(pd.DataFrame(index=range(points.shape[1])))), term.label).T
        columns = self.specification.term_columns()[term.label]
        return rows @ self.solution.coefficients[columns], np.sqrt(self.covariance.of_columns(columns).of_each(rows))

    def labels_for(self, name: str) -> list[str]:
        """The smooths that have a name as their label, or as the formula writes them."""
        # Spaces do not count, unless they tell two levels apart.
        if any(own.label == name for own, _ in self.smooths):
            return [name]
        plain = _tight(name).replace("'", '"')
        return [own.label for own, _ in self.smooths if plain in (_tight(own.label), _tight(own.text))]

    def labels_named(self, names: str | Sequence[str] | None, argument: str) -> list[str]:
        """As `labels_for`, for an argument in which each name must be a smooth's."""
        found = []
        for name in map(str, [] if names is None else as_list(names)):
            own = self.labels_for(name)
            if not own:
                labels = [smooth.label for smooth, _ in self.smooths]
                raise GlmliteError(
                    f"{argument} names {name!r}, which is not one of the smooths.{suggestion(name, labels)} "
                    f"They are {listing(labels, 12) or 'none'}."
                )
            found += own
        return found

    def random_effects_without(self, names: Collection[str]) -> list[str]:
        """The labels of those whose groups are none of some variables or columns."""
        return [
            smooth.label
            for smooth, _ in self.smooths
            if smooth.is_random
            and all(
                {own.label, *columns_of(own.expression)}.isdisjoint(names) for own in smooth.covariates if own.levels
            )
        ]

    def _viewed_with(self, terms: tuple[Term, ...]) -> Self:
        """It has its own `figures`, so that none that it computes can pass for this fit's."""
        return with_parts(replace(self, figures=dict(self.figures)), replace(self.specification, terms=terms))

    def excluding(self, labels: Collection[str], *, on_own_rows: bool = False) -> Self:
        """The same estimates with some smooths at zero, so that their variables are not needed."""
        specification, centre = self.specification, self.solution.layout.centre

        def zeroed(term: Term, start: int) -> Term:
            zeros, centres = _Zeros(term.label, np.zeros(term.width)), tuple(centre[start : start + term.width])
            variable = Variable(term.label, zeros, suffixes=tuple(map(str, range(term.width))), centre=centres)
            return replace(term, variables=(variable,), full=(False,))

        placed = zip(specification.terms, specification.starts, strict=False)
        terms = tuple(zeroed(term, start) if term.smooth and term.label in labels else term for term, start in placed)
        changed = self._viewed_with(terms)
        if not on_own_rows:
            return changed
        builder = DesignBuilder.plan(changed.specification, self.frame.schema.count)
        return replace(changed, kept=replace(self.training, frame=frame_with(self.frame, builder, self.frame.source)))


class _Zeros(Constant):
    """Its value has an entry for each column."""

    def evaluate(self, table: Table) -> Value:
        return Matrix(np.zeros((len(self.value), len(table))), ("",) * len(self.value))


def _tight(text: str) -> str:
    return text.replace(" ", "")
