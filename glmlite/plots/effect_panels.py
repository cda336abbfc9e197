"""What an effect plot shows: its panels, their curves, and what was done with the other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.errors import GlmliteError, listing, require_choice
from glmlite.families import DistributionLink, Identity, Log, Logit
from glmlite.formula.expression import columns_of
from glmlite.inference.grid import Grid
from glmlite.inference.grid_means import sets_exposure
from glmlite.models.choice_result import ChoiceResult
from glmlite.models.glm_result import GLMResult
from glmlite.models.result import Result
from glmlite.plots.canvas import Canvas
from glmlite.plots.curves import Population, held, term_columns
from glmlite.plots.text import shortened
from glmlite.plots.variables import Variable

_MOST_GROUPS = 8
_MOST_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Panel:
    """One column's effect."""

    variable: Variable
    values: Sequence[Any]
    is_discrete: bool
    target: str
    """The alternative whose attribute changes, in a choice model."""
    rows: Bools
    """The rows in which the column changes."""
    curves: Floats
    """The estimate and its two bounds × groups × values × outcomes."""


class Effects:
    """Computes panels under one request's settings."""

    def __init__(
        self,
        model: Result,
        canvas: Canvas,
        asked: Sequence[str],
        by: str | None,
        at: Mapping[str, Any] | None,
        others: str | None,
    ) -> None:
        self.model = model
        self.canvas = canvas
        self.grid = Grid.of(model, at)
        self.chosen = self.grid.chosen
        self.asked = list(map(self.grid.name_of, asked))
        self.by = None if by is None else self.variable(by)
        self.groups = self._groups(self.by) if self.by else []
        link = model.family.link if isinstance(model, GLMResult) else Logit()
        if others is None:
            # Under a link such as the inverse, a changed row can have no valid mean, which would ruin an average.
            is_valid = isinstance(link, DistributionLink | Log | Identity)
            others = "averaged" if isinstance(model, ChoiceResult) or (is_valid and not self._parts_nest()) else "held"
        require_choice("others", others, ["averaged", "held"])
        if others == "held" and isinstance(model, ChoiceResult):
            raise GlmliteError("A choice model's shares are averaged over its choosers. Leave out others=.")
        self.population = Population.of(model) if others == "averaged" else None
        offsets = [offset.expression for offset in model.description.specification.offsets]
        is_exposure = isinstance(link, Log) and not {*columns_of(*offsets)} & {*term_columns(model)}
        can_leave_out = isinstance(model, GLMResult) and (is_exposure or others == "held")
        self.is_without_offset = bool(offsets) and can_leave_out and not sets_exposure(self.grid)
        if self.by and self.population and self.population.targets(self.by.name):
            raise GlmliteError(f"by={by!r} differs between a chooser's alternatives. Name a column about the chooser.")

    def _parts_nest(self) -> bool:
        """Whether changing the columns in each row would, for instance, move a site to an area that lacks it."""
        changed = {*(self.asked or self.grid.profiles), *self.chosen, *([self.by.name] if self.by else [])}
        for inner, nest in self.grid.found_nests.items():
            sizes = {name: len(self.grid.profiles[name].categories) for name in (*nest.outer, inner)}
            if changed & set(sizes) and len(nest.cells) < prod(sizes.values()):
                return True
        return False

    def variable(self, name: str) -> Variable:
        if (column := self.grid.name_of(name)) not in (known := term_columns(self.model)):
            raise GlmliteError(f"{name!r} is in no term, so it has no effect to plot. Use one of {listing(known, 12)}.")
        return Variable.read(self.model, self.grid.profiles[column])

    def _is_discrete(self, variable: Variable) -> bool:
        return bool(variable.profile.levels) or (variable.profile.has_two_values and variable.name not in self.chosen)

    def _groups(self, by: Variable) -> Sequence[Any]:
        if not (self._is_discrete(by) or by.name in self.chosen):
            return list(np.unique(np.nanquantile(by.values, [0.1, 0.5, 0.9], method="nearest")))
        if len(groups := self.grid.values[by.name]) > _MOST_GROUPS:
            raise GlmliteError(
                f"by={by.name!r} makes {len(groups):,} groups, and a plot can tell {_MOST_GROUPS} apart. Choose some, "
                f"as in at={{{by.name!r}: {list(groups[:2])}}}."
            )
        return groups

    def targets(self, variable: Variable, alternative: str | None) -> list[tuple[str, Bools]]:
        """The sets of rows in which a column is changed, each for a panel."""
        model = self.model
        if not (isinstance(model, ChoiceResult) and self.population and self.population.targets(variable.name)):
            return [("", np.ones(len(variable.values), dtype=bool))]
        observations = model.observations.in_memory("plot")
        codes = model.menu.codes(observations.source, observations.positions)
        every = [(label, codes == code) for code, label in enumerate(model.outcomes)]
        if alternative is not None:
            return [every[model.outcomes.index(alternative)]]
        return [(label, rows) for label, rows in every if np.ptp(variable.values[rows]) > 0] or every

    def _values(self, variable: Variable, rows: Bools) -> Sequence[Any]:
        values, profile = self.grid.values[variable.name], variable.profile
        if not self._is_discrete(variable):
            own = list(map(variable.number, values)) if variable.name in self.chosen else variable.values[rows]
            is_spread = np.nanmin(own) < np.nanmax(own)
            low, high = (np.nanmin(own), np.nanmax(own)) if is_spread else (profile.low, profile.high)
            return list(np.linspace(low, high, 51 if self.population else 101))
        if len(values) <= _MOST_LEVELS or variable.name in self.chosen:
            return values
        self.canvas.note(f"Of the {len(values):,} levels of {variable.name}, these {_MOST_LEVELS} have the most rows.")
        counts = np.bincount(variable.values[~np.isnan(variable.values)].astype(np.intp))
        return [values[code] for code in np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])]

    def panel(self, variable: Variable, target: str, rows: Bools, level: float) -> Panel:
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
            curves = held(grid, level)
        curves = np.where(np.isfinite(curves), curves, np.nan).reshape(3, len(self.groups) or 1, len(values), -1)
        return Panel(variable, values, self._is_discrete(variable), target, rows, curves)

    def note_others(self, varied: Sequence[str]) -> None:
        """Say what was done with the columns that a panel does not show."""
        shown = {*(varied if len(varied) == 1 else ()), *([self.by.name] if self.by else [])}
        columns = term_columns(self.model) if self.is_without_offset else list(self.grid.profiles)
        others = [name for name in columns if name not in shown]
        values = self.grid.values
        set_ones = [name for name in others if name in self.chosen or not self.population]
        fixed = [name for name in set_ones if len(values[name]) == 1]
        settings = [
            f"{shortened(name)} = {Variable.read(self.model, self.grid.profiles[name]).text(values[name][0])}"
            for name in fixed[:6]
        ]
        balanced = [shortened(name) for name in set_ones if name not in fixed]
        parts = []
        if fixed:
            parts.append(f"held at {listing([*settings, *fixed[6:]], quote=False)}")
        if balanced:
            parts.append(f"balanced over {listing(balanced, quote=False)}")
        if self.population and len(set_ones) < len(others):
            units = "choosers" if isinstance(self.model, ChoiceResult) else "rows"
            sample = "a sample of " if self.population.is_sample else ""
            parts.append(f"averaged over {sample}the {units} of the fit")
        if parts:
            self.canvas.note(f"Other variables: {'; '.join(parts)}.")
