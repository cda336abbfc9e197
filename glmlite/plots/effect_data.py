"""What an effect plot shows: predictions along one column, with the others averaged or held as in `emmeans`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats
from glmlite.data.table import Table
from glmlite.data.values import numbers, taken
from glmlite.effects.columns import changed_table, columns_in_terms
from glmlite.effects.delta import Mean
from glmlite.effects.grid import Grid
from glmlite.effects.grid_means import LinearMeans, mean_predictions, sets_exposure
from glmlite.effects.mixed import at_zero
from glmlite.errors import DataError, GlmliteError, listing
from glmlite.families import DistributionLink, Identity, Log
from glmlite.fitting.capabilities import HasChoosers, HasMean
from glmlite.fitting.estimates import critical_values
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.predictions.mean import bounds_of_mean, on_response_scale
from glmlite.formula.complete_cases import Selection
from glmlite.formula.expression import Expression, columns_of, computed
from glmlite.plots.canvas import Canvas
from glmlite.plots.style import MOST_LEVELS, shortened
from glmlite.plots.variables import PlottedColumn
from glmlite.refusals import require_choice

# Each point of a curve predicts every row, so a larger fit is averaged over a sample of about this many.
_MOST_AVERAGED = 10_000
# There are this many markers by which to tell groups apart.
_MOST_GROUPS = 8


def term_columns(fitted: Fitted) -> list[str]:
    """The columns that have an effect: those in the fixed terms, apart from a choice model's alternatives."""
    fixed = columns_of(fitted.alternative.expression) if has(fitted, HasChoosers) else ()
    return [name for name in columns_in_terms(at_zero(fitted)) if name not in fixed]


@dataclass(frozen=True, eq=False)
class Panel:
    """One column's effect."""

    variable: PlottedColumn
    values: Sequence[Any]
    is_discrete: bool
    target: str
    """The alternative whose attribute changes, in a choice model."""
    rows: Bools
    """The rows in which the column changes."""
    curves: Floats
    """The estimate and its two bounds × groups × values × outcomes."""


@dataclass(frozen=True, eq=False)
class Population:
    """The rows over which predictions are averaged: those of the fit, or a fixed sample of them."""

    fitted: Fitted
    table: Table
    is_sample: bool

    @classmethod
    def of(cls, fitted: Fitted) -> "Population":
        frame = fitted.frame.in_memory("plot")
        source = frame.source
        rows = frame.over_tables(lambda _, rows: rows)
        is_sample = len(rows) > _MOST_AVERAGED
        if is_sample:
            # A chooser's rows stay together.
            units = pd.factorize(fitted.choosers(source)[rows] if has(fitted, HasChoosers) else rows)[0]
            ranks = np.random.default_rng(0).permutation(units.max() + 1)
            rows = rows[ranks[units] < len(ranks) * _MOST_AVERAGED / len(rows)]
        used = source.only(columns_of(*frame.schema.selection.expressions))
        extras = {name: taken(value, rows) for name, value in used.extras.items()}
        return cls(fitted, Table(used.frame.iloc[rows], extras), is_sample)

    @property
    def _freq_weights(self) -> Expression | None:
        return self.fitted.frame.schema.roles.repeats

    def mean_exposure(self) -> float:
        """The mean of exp(offset)."""
        offsets = self.fitted.specification.offsets
        offset = sum((each.read(self.table)[0] for each in offsets), np.zeros(len(self.table)))
        repeats = numbers(computed(self._freq_weights, self.table), "") if self._freq_weights else None
        return float(np.average(np.exp(offset), weights=repeats))

    def targets(self, name: str) -> dict[str, Any]:
        """For an attribute of a choice model's alternatives, the rows of each."""
        return self.fitted.predictor("response").targets(self.table, np.arange(len(self.table)), name)

    def averaged(self, grid: Grid, fixed: Sequence[str], target: str, level: float) -> Floats:
        """As `_held`, with the columns `fixed` at their one value. The last shown column changes only in `target`."""
        predictor = self.fitted.predictor("response")
        names = [*fixed, *grid.shown]
        places = [np.ones(len(self.table), dtype=bool)] * len(names)
        if target:
            places[-1] = self.targets(names[-1])[target]
        means = []
        for values in product(*(grid.values[name] for name in names)):
            table = self.table
            for name, value, where in zip(names, values, places, strict=True):
                table = changed_table(table, name, grid.summaries[name].set_to(value)(self.table.column(name), where))
            if Selection(predictor.inputs).rows(table) is not None:
                raise DataError(f"The formula is undefined in some rows once {names[-1]} changes. Use others='held'.")
            means.append(Mean.of(self.fitted, predictor.sums(table, np.arange(len(table)), self._freq_weights)))
        return _with_bounds(self.fitted, means, level)


class EffectPlan:
    """Computes panels under one request's settings."""

    def __init__(
        self,
        fitted: Fitted,
        canvas: Canvas,
        asked: Sequence[str],
        by: str | None,
        at: Mapping[str, Any] | None,
        others: str | None,
    ) -> None:
        self.fitted = fitted
        self.canvas = canvas
        self.grid = Grid.of(fitted, at)
        self.chosen = self.grid.chosen
        self.asked = list(map(self.grid.name_of, asked))
        self.by = None if by is None else self.variable(by)
        self.groups = self._groups(self.by) if self.by else []
        link = fitted.interval_link()
        if others is None:
            # Under a link such as the inverse, a changed row can have no valid mean, which would ruin an average.
            is_valid = isinstance(link, DistributionLink | Log | Identity)
            others = "averaged" if has(fitted, HasChoosers) or (is_valid and not self._breaks_nesting()) else "held"
        require_choice("others", others, ["averaged", "held"])
        if others == "held" and has(fitted, HasChoosers):
            raise GlmliteError("A choice model's shares are averaged over its choosers. Leave out others=.")
        self.population = Population.of(fitted) if others == "averaged" else None
        offsets = [offset.expression for offset in fitted.specification.offsets]
        # Under a log link an offset that is in no term is an exposure, which divides out of an average.
        is_exposure = isinstance(link, Log) and not {*columns_of(*offsets)} & {*term_columns(fitted)}
        can_leave_out = has(fitted, HasMean) and (is_exposure or others == "held")
        self.is_without_offset = bool(offsets) and can_leave_out and not sets_exposure(self.grid)
        if self.by and self.population and self.population.targets(self.by.name):
            raise GlmliteError(f"by={by!r} differs between a chooser's alternatives. Name a column about the chooser.")

    def _breaks_nesting(self) -> bool:
        """Whether changing the columns in each row would, for instance, move a site to an area that lacks it."""
        changed = {*(self.asked or self.grid.summaries), *self.chosen, *([self.by.name] if self.by else [])}
        for inner, nest in self.grid.found_nests.items():
            sizes = {name: len(self.grid.summaries[name].categories) for name in (*nest.outer, inner)}
            if changed & set(sizes) and len(nest.cells) < prod(sizes.values()):
                return True
        return False

    def variable(self, name: str) -> PlottedColumn:
        if (column := self.grid.name_of(name)) not in (known := term_columns(self.fitted)):
            raise GlmliteError(f"{name!r} is in no term, so it has no effect to plot. Use one of {listing(known, 12)}.")
        return PlottedColumn.read(self.fitted, self.grid.summaries[column])

    def _is_discrete(self, variable: PlottedColumn) -> bool:
        return bool(variable.summary.levels) or (variable.summary.has_two_values and variable.name not in self.chosen)

    def _groups(self, by: PlottedColumn) -> Sequence[Any]:
        """A factor's levels, the values that `at` gives, or a low, a middle and a high number."""
        if not (self._is_discrete(by) or by.name in self.chosen):
            return list(np.unique(np.nanquantile(by.values, [0.1, 0.5, 0.9], method="nearest")))
        if len(groups := self.grid.values[by.name]) > _MOST_GROUPS:
            raise GlmliteError(
                f"by={by.name!r} makes {len(groups):,} groups, and a plot can tell {_MOST_GROUPS} apart. Choose some, "
                f"as in at={{{by.name!r}: {list(groups[:2])}}}."
            )
        return groups

    def targets(self, variable: PlottedColumn, alternative: str | None) -> list[tuple[str, Bools]]:
        """The sets of rows in which a column is changed, each for a panel."""
        fitted = self.fitted
        if not (has(fitted, HasChoosers) and self.population and self.population.targets(variable.name)):
            return [("", np.ones(len(variable.values), dtype=bool))]
        frame = fitted.frame.in_memory("plot")
        codes = fitted.alternative.read(frame.source, frame.positions)[frame.positions]
        every = [(label, codes == code) for code, label in enumerate(fitted.outcomes)]
        if alternative is not None:
            return [every[fitted.outcomes.index(alternative)]]
        return [(label, rows) for label, rows in every if np.ptp(variable.values[rows]) > 0] or every

    def _values(self, variable: PlottedColumn, rows: Bools) -> Sequence[Any]:
        """Where along a column to predict."""
        values, summary = self.grid.values[variable.name], variable.summary
        if not self._is_discrete(variable):
            own = list(map(variable.number, values)) if variable.name in self.chosen else variable.values[rows]
            is_spread = np.nanmin(own) < np.nanmax(own)
            low, high = (np.nanmin(own), np.nanmax(own)) if is_spread else (summary.low, summary.high)
            return list(np.linspace(low, high, 51 if self.population else 101))
        if len(values) <= MOST_LEVELS or variable.name in self.chosen:
            return values
        self.canvas.note(f"Of the {len(values):,} levels of {variable.name}, these {MOST_LEVELS} have the most rows.")
        counts = np.bincount(variable.values[~np.isnan(variable.values)].astype(np.intp))
        return [values[code] for code in np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])]

    def panel(self, variable: PlottedColumn, target: str, rows: Bools, level: float) -> Panel:
        values = self._values(variable, rows)
        shown = ({self.by.name: self.groups} if self.by else {}) | {variable.name: values}
        grid = self.grid.showing(list(shown), shown)
        if self.population:
            fixed = [name for name in self.chosen if name not in shown]
            if several := [name for name in fixed if len(grid.values[name]) > 1]:
                raise GlmliteError(f"When averaging, at= takes one value for {several[0]!r}. For several, add by=.")
            curves = self.population.averaged(grid, fixed, target, level)
            if self.is_without_offset:
                curves /= self.population.mean_exposure()
        else:
            curves = _held(grid, level)
        curves = np.where(np.isfinite(curves), curves, np.nan).reshape(3, len(self.groups) or 1, len(values), -1)
        return Panel(variable, values, self._is_discrete(variable), target, rows, curves)

    def note_others(self, varied: Sequence[str]) -> None:
        """Say what was done with the columns that a panel does not show."""
        shown = {*(varied if len(varied) == 1 else ()), *([self.by.name] if self.by else [])}
        columns = term_columns(self.fitted) if self.is_without_offset else list(self.grid.summaries)
        others = [name for name in columns if name not in shown]
        values = self.grid.values
        set_ones = [name for name in others if name in self.chosen or not self.population]
        fixed = [name for name in set_ones if len(values[name]) == 1]
        settings = [
            f"{shortened(name)} = {PlottedColumn.read(self.fitted, self.grid.summaries[name]).text(values[name][0])}"
            for name in fixed[:6]
        ]
        balanced = [shortened(name) for name in set_ones if name not in fixed]
        parts = []
        if fixed:
            parts.append(f"held at {listing([*settings, *fixed[6:]], quote=False)}")
        if balanced:
            parts.append(f"balanced over {listing(balanced, quote=False)}")
        if self.population and len(set_ones) < len(others):
            units = "choosers" if has(self.fitted, HasChoosers) else "rows"
            sample = "a sample of " if self.population.is_sample else ""
            parts.append(f"averaged over {sample}the {units} of the fit")
        if parts:
            self.canvas.note(f"Other variables: {'; '.join(parts)}.")


def _held(grid: Grid, level: float) -> Floats:
    """The estimate and its two bounds, by each shown column's values and by outcome; NaN where levels never meet."""
    fitted = grid.fitted
    if has(fitted, HasMean):
        means = LinearMeans.over(grid, fitted)
        eta = means.values
        errors = np.where(np.isfinite(eta), np.sqrt(means.variances), np.nan)
        critical = critical_values(level, fitted.df_of(means.gradients))
        estimate, _, lower, upper = on_response_scale(fitted.link, eta, errors, critical)
        found = np.array([estimate, lower, upper])[..., None]
    else:
        found = _with_bounds(fitted, mean_predictions(grid, "response"), level)
    curves = np.full((3, *(len(grid.values[name]) for name in grid.shown), found.shape[-1]), np.nan)
    curves[:, *grid.positions.T] = found
    return curves


def _with_bounds(fitted: Fitted, means: Sequence[Mean], level: float) -> Floats:
    """Intervals by the delta method, formed on the scale of `interval_link` so that they keep within its range."""
    joined = Mean.joined(means)
    errors = np.sqrt(fitted.covariance.of_each(joined.gradients))
    bounds = bounds_of_mean(
        fitted.interval_link(), joined.values, errors, critical_values(level, fitted.df_of(joined.gradients))
    )
    return np.array([joined.values, *bounds]).reshape(3, len(means), -1)
