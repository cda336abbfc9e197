"""A function of the caller's is saved as its name, made-up arguments, and sums of what it gives for these.

Its values themselves are left out, as a function may look them up in a table of people.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Floats, Ints
from glmlite.data.dask.fingerprint import as_numbers
from glmlite.data.table import Table
from glmlite.data.values import Matrix, Value, taken
from glmlite.errors import GlmliteError
from glmlite.formula.expression import CallerFunction, Column, Constant

# Other machines and libraries round otherwise, some in single precision.
TOLERANCE = 1e-6
# A sum over all the rows would show only the largest values.
_ROWS_IN_A_SUM = 8


@dataclass(frozen=True, eq=False)
class Trial:
    """What a function gave for some arguments: weighted `sums` of its values, and the `sizes` of these."""

    arguments: Sequence[Value]
    sums: Floats
    sizes: Floats

    @classmethod
    def of(cls, call: CallerFunction, arguments: Sequence[Value]) -> "Trial | None":
        """On those arguments that the function takes. None if it takes none, or is random."""
        if _values(call, arguments) is None:
            singles = (_in_rows(arguments, np.array([at])) for at in range(len(arguments[0])))
            rows = [at for at, single in enumerate(singles) if _values(call, single) is not None]
            arguments = _in_rows(arguments, np.array(rows, dtype=np.intp))
        if not len(arguments[0]) or (values := _values(call, arguments)) is None:
            return None
        trial = cls(arguments, *_sums(values))
        return trial if trial.is_passed_by(call) else None

    def is_passed_by(self, call: CallerFunction) -> bool:
        if (values := _values(call, self.arguments)) is None:
            return False
        sums = _sums(values)[0]
        return sums.shape == self.sums.shape and bool((np.abs(sums - self.sums) <= TOLERANCE * self.sizes).all())


@dataclass(frozen=True, eq=False)
class Loaded:
    """A function that was given to `load`, with the trial that it passed, which is saved again as it is."""

    function: Callable[..., Any]
    trial: Trial | None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)


def checked(call: CallerFunction, trial: Trial | None) -> CallerFunction:
    """The call, if its function gives what the fitted one gave."""
    if trial and not trial.is_passed_by(call):
        raise GlmliteError(
            f"The function given as {call.name} has other values in {call.label} than the one that was fitted. Load "
            f"the model with functions={{{call.name!r}: {call.name}}}, defined as it was for the fit."
        )
    return replace(call, function=Loaded(call.function, trial))


def _in_rows(arguments: Sequence[Value], rows: Ints) -> list[Value]:
    return [taken(value, rows) for value in arguments]


def _values(call: CallerFunction, arguments: Sequence[Value]) -> Floats | None:
    """As columns × rows, with labels as numbers; None if the function fails."""
    table = Table(pd.DataFrame(index=range(len(arguments[0]))), {str(at): each for at, each in enumerate(arguments)})
    columns = (Column(call.label, name) for name in table.extras)
    operands = tuple(each if isinstance(each, Constant) else next(columns) for each in call.operands)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            value = replace(call, operands=operands).evaluate(table)
    except GlmliteError:
        return None
    if isinstance(value, Matrix):
        return value.columns
    # True and 1 make different columns in a design, so they are told apart as any labels and numbers are.
    return as_numbers(value)[None]


def _sums(values: Floats) -> tuple[Floats, Floats]:
    """Weighted sums of the finite values and of the places of the others, and what each is measured against."""
    is_finite = np.isfinite(values)
    terms = np.vstack([np.where(is_finite, values, 0), ~is_finite]) * (2 + np.cos(np.arange(values.shape[1])))
    starts = np.arange(0, values.shape[1], _ROWS_IN_A_SUM)
    sums, sizes = (np.add.reduceat(each, starts, axis=1) for each in (terms, np.abs(terms)))
    # Where one way of writing the function gives 0, another may leave rounding.
    return sums, sizes + TOLERANCE * sizes.max(axis=1, keepdims=True)
