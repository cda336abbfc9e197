"""How a model reads its response, and the response of a family: numbers, two labels, or successes and failures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from glmlite.arrays import Bools, Floats
from glmlite.data.misread_text import why_not_numbers
from glmlite.data.table import Table
from glmlite.data.values import LOGICAL_LEVELS
from glmlite.engine.rows import Block, Rows
from glmlite.errors import DataError, FormulaError, listing
from glmlite.families import Binomial, Family, Poisson
from glmlite.families.counts import STORED_TOLERANCE, FittedNegativeBinomial, NegativeBinomial, is_whole
from glmlite.formula.expression import Column
from glmlite.formula.schema import Schema
from glmlite.formula.specification import Variable

Refuse = Callable[[Bools, Floats, str], None]
"""Given which rows break a rule, their values, and the rule, raise an error that shows one of them."""


class Response(Protocol):
    """A model's way of reading its response."""

    @property
    def variable(self) -> Variable: ...

    def read(self, reading: Any, weights: Floats, refuse: Refuse) -> tuple[Floats, Floats, Floats]:
        """y, the prior weights and the trials."""


def response_of(schema: Schema) -> Variable:
    """The left side of a formula, which a model needs."""
    if schema.response is None:
        raise FormulaError("The formula has no response. Put one on the left of the ~, as in y ~ x.")
    return schema.response


@dataclass(frozen=True, eq=False)
class FamilyResponse:
    """Numbers, two labels of which the second is the event, or successes and failures."""

    variable: Variable
    family: Family
    is_integer: bool = False
    """Whether it is a column of integers, which has no fractions to look for."""

    @classmethod
    def of(cls, schema: Schema, family: Family, head: Table) -> "FamilyResponse":
        variable = response_of(schema)
        label, levels = variable.label, variable.levels
        if levels is None:
            if (width := len(variable.suffixes)) > 1 + family.takes_trials:
                raise DataError(
                    f"The response {label} has {width} columns. Only a binomial response has two, "
                    "cbind(successes, failures)."
                )
            column = head.column(variable.expression.name) if isinstance(variable.expression, Column) else None
            return cls(variable, family, isinstance(column, np.ndarray) and column.dtype.kind in "iu")
        if levels != LOGICAL_LEVELS and not family.takes_trials:
            raise DataError(f"The response {why_not_numbers(label, levels)} Two labels need family='binomial'.")
        if len(levels) == 1 and (found := schema.response_levels) and len(found.declared) == 2:
            return cls(Variable(label, variable.expression, found.all()), family)
        if len(levels) != 2:
            raise DataError(
                f"A binomial response needs two labels, but {label} has {len(levels)}: {listing(levels)}. Clean them, "
                f'name the event, as in I({label} == "{levels[-1]}"), or use gl.fit_multinomial or gl.fit_ordinal.'
            )
        return cls(variable, family)

    @property
    def event(self) -> str | None:
        """What is being given a probability, in words."""
        variable = self.variable
        if variable.levels:
            return f"{variable.label} is {variable.levels[1]} (against {variable.levels[0]})"
        return f"the first column of {variable.label}" if len(variable.suffixes) == 2 else None

    def read(self, reading: Any, weights: Floats, refuse: Refuse) -> tuple[Floats, Floats, Floats]:
        """y, the prior weights and the trials, from the variable's values in some rows."""
        label = f"The response {self.variable.label}"
        if reading.ndim == 2 and len(reading) == 2:
            successes, failures = reading.astype(float)
            refuse(successes < 0, successes, f"{label} cannot have negative successes")
            refuse(
                failures < 0, failures, f"{label} cannot have negative failures, which mean more successes than trials"
            )
            trials = successes + failures
            shares = np.divide(successes, trials, out=np.zeros_like(trials), where=trials > 0)
            return shares, weights * trials, trials
        y = reading.astype(float, copy=False).reshape(-1)
        refused, rule = self.family.refused(y)
        if refused.any():
            refuse(refused & (weights > 0), y, f"{label} of the {self.family.name} family {rule}")
            # What is left has no weight, so any valid value will do.
            y = np.where(refused, min(max(0.5, self.family.means[0]), self.family.means[1]), y)
        return y, weights, weights

    @property
    def _may_have_fractions(self) -> bool:
        is_count = isinstance(self.family, Binomial | Poisson | NegativeBinomial | FittedNegativeBinomial)
        return is_count and not (self.variable.levels or self.is_integer)

    def fractions(self, block: Block) -> int:
        """How many of a block's rows have a fraction where the likelihood counts things."""
        y, is_binomial = block.y, isinstance(self.family, Binomial)
        if not self._may_have_fractions or (is_binomial and block.is_binary) or (y == np.rint(y)).all():
            return 0
        counts = y * block.trials if is_binomial else y
        return int(np.count_nonzero(~is_whole(counts, STORED_TOLERANCE) & (block.total_weights > 0)))

    def notices(self, rows: Rows[Block]) -> list[str]:
        """A warning of `fractions`."""
        return self.notices_of(rows.reduce(self.fractions)) if self._may_have_fractions else []

    def notices_of(self, fractions: int) -> list[str]:
        """As `notices`, from their number."""
        label = self.variable.label
        if not fractions:
            return []
        if isinstance(self.family, Binomial):
            return [
                f"{label} does not give whole numbers of successes. For proportions, pass the numbers of trials as "
                "weights=; if there are none, use family='quasibinomial'."
            ]
        return [
            f"{label} has fractions, which counts cannot, so AIC means nothing. "
            "Use family='quasipoisson', or counts with an offset."
        ]
