"""The rows that an effect is averaged over: those of the fit or of other data, each with its weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from glmlite.arguments import as_list
from glmlite.arrays import Bools, Floats, Ints
from glmlite.data.dask import is_dask_frame, source_of
from glmlite.data.table import Argument, Source, Table
from glmlite.data.values import Value, is_missing, numbers
from glmlite.effects.chosen_values import Settings
from glmlite.effects.columns import is_groups
from glmlite.effects.mixed import as_asked
from glmlite.errors import DataError, GlmliteError, plural, warn
from glmlite.fitting.capabilities import HasChoosers
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.new_data import new_table, require_inputs
from glmlite.fitting.predictions.predictor import Predictor
from glmlite.formula.binding import Binding, caller_names
from glmlite.formula.expression import Column, Expression, columns_of, computed
from glmlite.formula.roles import names_in_arguments
from glmlite.formula.sample import Sample

T = TypeVar("T")

# A column of its own, so that a row keeps its weight when the columns that it came from are changed.
_WEIGHTS = Column("weights", Argument("weight in the average"))


@dataclass(frozen=True, eq=False)
class _Weighting:
    """A row counts by its frequency times the weight that was asked for. `arrays` were given beside the data."""

    frequencies: Expression | None = None
    given: Expression | None = None
    arrays: Mapping[str, Value] = field(default_factory=dict)

    @property
    def factors(self) -> list[Expression]:
        return [each for each in (self.frequencies, self.given) if each]

    def applied(self, table: Table, rows: Ints) -> tuple[Table, Ints]:
        """The table with a column of weights, and those of the rows that have any."""
        if not self.factors:
            return table, rows
        table = table.extended()
        table.extras.update(self.arrays)
        weights = np.prod([_checked(table, rows, each) for each in self.factors], axis=0)
        table.extras[_WEIGHTS.name] = weights
        return table, rows[weights[rows] > 0]


def _name(weights: Expression) -> str:
    return (
        f"the array given as {weights.label}"
        if isinstance(weights, Column) and isinstance(weights.name, Argument)
        else weights.label
    )


def _checked(table: Table, rows: Ints, expression: Expression) -> Floats:
    weights = numbers(computed(expression, table), expression.label)
    if len(bad := rows[~((weights[rows] >= 0) & (weights[rows] < np.inf))]):
        raise DataError(
            f"The weights, {_name(expression)}, are missing, negative or infinite in {plural(len(bad), 'row')}: "
            f"row {table.index[bad[:1]].tolist()[0]!r} has {weights[bad[0]]:.10g}. To leave a row out, give it 0."
        )
    return weights


@dataclass(frozen=True, eq=False)
class Population:
    """Rows to average over, and the values to set in them. `other` is None for the rows of the fit."""

    fitted: Fitted
    other: Source | None
    settings: Settings
    weighting: _Weighting
    notes: tuple[str, ...] = ()
    """What was done with any random effects."""

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        data: Any = None,
        weights: Any = None,
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        random: bool | str | None = None,
    ) -> "Population":
        fitted, notes = as_asked(fitted, random, default=True)
        if data is None and fitted.kept is None:
            raise GlmliteError(
                "This needs the data, which a loaded model does not hold. Pass rows to average as data=."
            )
        other = None if data is None else _source(fitted, data, [weights, *as_list(by)])
        settings = Settings.of(fitted, at, None if fitted.holds_rows else other)
        if has(fitted, HasChoosers) and set(settings.names) & set(columns_of(fitted.alternative.expression)):
            raise GlmliteError(
                f"at= cannot set {fitted.alternative.label}, which names the alternatives. Leave it out."
            )
        frequencies = fitted.description.roles.freq_weights
        if other is not None and frequencies and not all(name in other.head for name in columns_of(frequencies)):
            if fitted.has_design and weights is None and isinstance(columns_of(frequencies)[0], Argument):
                warn(
                    "The survey's weights came from fpc or from an array, and so are not in data=, whose rows count "
                    "equally. Pass weights=, or leave out data= to average over the sample."
                )
            frequencies = None
        population = cls(fitted, other, settings, _Weighting(frequencies), notes)
        if weights is not None:
            population = population._weighted(weights)
        if population.weights:
            population.require_whole_sets("The weights differ", lambda table: computed(_WEIGHTS, table))
        return population

    @property
    def source(self) -> Source:
        return self.fitted.frame.source if self.other is None else self.other

    @property
    def in_place_of_fit(self) -> Source | None:
        """The rows that show what a column holds, if those of the fit are not at hand."""
        return None if self.fitted.holds_rows else self.other

    @property
    def weights(self) -> Expression | None:
        """Each row's weight, in the tables of `over_tables`."""
        return _WEIGHTS if self.weighting.factors else None

    def over_tables(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        """Merge a statistic of each table and its rows that have weight. It may read the columns `also`."""
        weighting = self.weighting

        def weighted(table: Table, rows: Ints) -> T | None:
            table, rows = weighting.applied(table, rows)
            return statistic(table, rows) if len(rows) else None

        if (merged := self._over_all_rows(weighted, also)) is None:
            raise DataError("No rows are left to average: each has a missing value, or a weight of zero.")
        return merged

    def _over_all_rows(self, statistic: Callable[[Table, Ints], T], also: Sequence[str] = ()) -> T:
        """As `over_tables`, before the weights are applied."""
        also = [*also, *columns_of(*self.weighting.factors)]
        predictor, settings = self.fitted.predictor("response"), self.settings
        groups = list(filter(is_groups, predictor.inputs))

        def of_table(table: Table, rows: Ints | None = None) -> T:
            # Once they are computed, they outlast any change of their columns.
            for each in groups:
                computed(each, table)
            return statistic(table, _usable_rows(predictor, settings, table) if rows is None else rows)

        if self.other is None:
            return self.fitted.frame.over_tables(of_table, also)
        read = [name for name in columns_of(*predictor.inputs) if name not in settings.names]
        return self.other.reduce(of_table, [*read, *columns_of(*groups), *also])

    def _weighted(self, weights: Any) -> "Population":
        binding = Binding(Sample(source := self.source.extended()), caller_names())
        given = binding.argument(weights if isinstance(weights, str) else self._for_all_rows(weights), "weights")
        arrays = {name: value for name, value in source.head.extras.items() if name not in self.source.head}
        weighting = replace(self.weighting, given=given, arrays=arrays)
        population = replace(self, weighting=weighting)

        def differing(table: Table, rows: Ints) -> int:
            table, _ = weighting.applied(table, rows)
            first, second = (numbers(computed(each, table), each.label)[rows] for each in weighting.factors)
            return int(np.count_nonzero(first != second))

        # Whoever gives the frequency weights again means them, and not their squares.
        return self if weighting.frequencies and not population._over_all_rows(differing) else population

    def _for_all_rows(self, weights: Any) -> Any:
        """An array for just the rows that the fit used, as its fitted values are, spread over all the data's."""
        if np.ndim(weights) == 0:
            raise GlmliteError(f"weights must be a column, an expression, or a value for each row, not {weights!r}.")
        if self.other is not None or not self.fitted.holds_rows:
            return weights
        return self.fitted.frame.in_memory("weights").for_all_rows(weights)

    def require_whole_sets(self, fault: str, values: Callable[[Table], Any]) -> None:
        """In a choice model, refuse what would take some of a chooser's alternatives without the others."""
        if not has(fitted := self.fitted, HasChoosers):
            return

        def splits(table: Table, rows: Ints) -> bool:
            own = values(self.weighting.applied(table, rows)[0])[rows]
            return bool(((np.diff(fitted.choosers(table)[rows]) == 0) & (own[1:] != own[:-1])).any())

        if self._over_all_rows(splits):
            raise DataError(f"{fault} between a chooser's alternatives. Use something that describes the chooser.")

    def described(self, is_kept: Callable[[Table], Bools], also: Sequence[str]) -> str:
        """A heading's line. A row that `is_kept` refuses is in no group."""
        weighting, fitted = self.weighting, self.fitted
        choosers = fitted.choosers if has(fitted, HasChoosers) else None

        def counts(table: Table, rows: Ints) -> Floats:
            table, kept = weighting.applied(table, rows)
            stages = (rows if is_own else np.arange(len(table)), rows, kept, kept[is_kept(table)[kept]])
            return np.array([len(own if choosers is None else np.unique(choosers(table)[own])) for own in stages])

        is_own = self.other is None
        given, complete, weighted, grouped = self._over_all_rows(counts, also)
        text = f"{plural(grouped, 'chooser' if choosers else 'row')} of {'the fit' if is_own else 'the data given'}"
        if weighting.factors:
            text += f", weighted by {' times '.join(map(_name, weighting.factors))}"
        reasons = {"with missing values": given - complete + weighted - grouped, "of weight 0": complete - weighted}
        left_out = [f"{count:,} {reason}" for reason, count in reasons.items() if count]
        return f"Averaged over: {text}" + (f"; left out: {', '.join(left_out)}" if left_out else "")


def _source(fitted: Fitted, data: Any, arguments: list[Any]) -> Source:
    """Other rows. Those in memory are only read, and so need no copy. The `arguments` may name more columns."""
    inputs, frequencies = fitted.predictor("response").inputs, fitted.description.roles.freq_weights
    columns = [*columns_of(*inputs, *filter(None, [frequencies])), *names_in_arguments(arguments)]
    matrix_names = fitted.description.matrix_names
    if matrix_names is None and is_dask_frame(data):
        if has(fitted, HasChoosers):
            raise DataError(
                "A choice model needs each chooser's rows together, so data= takes no Dask frame. Call .compute()."
            )
        source = source_of(data)
    elif not len(source := new_table(data, matrix_names, None if has(fitted, HasChoosers) else columns)):
        raise DataError("data= has no rows. Check the filter that made it.")
    require_inputs(source.head, *inputs)
    return source


def _usable_rows(predictor: Predictor, settings: Settings, table: Table) -> Ints:
    """The rows of other data that can be predicted. A column that is to be set may have gaps, or be absent."""
    table = next(settings.tables(table))
    is_complete = np.ones(len(table), dtype=bool)
    for expression in predictor.inputs:
        is_lost = is_missing(computed(expression, table))
        if set(names := columns_of(expression)) & set(settings.names) and not is_groups(expression):
            # A row that a setting makes undefined stays, to be refused.
            is_lost = is_lost & np.any([is_missing(table.column(name)) for name in names], axis=0)
        is_complete &= ~is_lost
    return predictor.in_order(table, is_complete)
