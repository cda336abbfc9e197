"""Successes and trials as the user gave them: scalars, arrays or Series."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arrays import Bools, Floats
from glmlite.data.columns import read_object
from glmlite.data.values import numbers
from glmlite.errors import DataError, listing, type_name
from glmlite.families.counts import WHOLE_TOLERANCE

# Not far above this, floats cannot tell neighbouring counts apart.
_MOST_TRIALS = 1e15


@dataclass(frozen=True, eq=False)
class Counts:
    """Flat arrays of successes and trials, with NaN in both where either is missing."""

    successes: Floats
    trials: Floats
    shape: tuple[int, ...]
    index: "pd.Index[Any] | None"

    @classmethod
    def read(cls, k: Any, n: Any) -> "Counts":
        """Match the two by index or by position, and check them."""
        labelled = [given for given in (k, n) if isinstance(given, pd.Series)]
        index = labelled[0].index if labelled else None
        successes, trials = _as_array(k, "k", index), _as_array(n, "n", index)
        shape = successes.shape or trials.shape
        if trials.shape not in ((), shape):
            raise DataError(f"k has shape {successes.shape} and n has {trials.shape}. Give one n, or one for each k.")
        successes, trials = (np.broadcast_to(array, shape).ravel() for array in (successes, trials))
        counts = cls(successes, trials, shape, index)
        counts.require_whole("k", successes)
        counts.require_whole("n", trials)
        counts.refuse(successes > trials, successes, "k cannot exceed n, the number of trials")
        unknown = np.isnan(successes + trials)
        successes, trials = (np.where(unknown, np.nan, np.rint(values)) for values in (successes, trials))
        return cls(successes, trials, shape, index)

    def require_whole(self, name: str, values: Floats) -> None:
        self.refuse(values < 0, values, f"{name} cannot be negative")
        self.refuse(values > _MOST_TRIALS, values, f"{name} cannot be above {_MOST_TRIALS:g}")
        is_fraction = np.abs(values - np.rint(values)) > WHOLE_TOLERANCE
        self.refuse(is_fraction, values, f"{name} must be a whole count, not a rate")

    def refuse(self, bad: Bools, values: Floats, rule: str) -> None:
        if bad.any():
            first = int(bad.argmax())
            out_of = f" of {self.trials[first]:.15g}" if values is self.successes else ""
            raise DataError(
                f"{rule}, but {self._holder(first)} {values[first]:.15g}{out_of}. Correct it, or leave it out."
            )

    def _holder(self, item: int) -> str:
        if self.index is not None:
            return f"{self.index[item : item + 1].tolist()[0]!r} has"
        position = tuple(map(int, np.unravel_index(item, self.shape)))
        if not position:
            return "it is"
        return f"position {position if len(position) > 1 else item} has"

    def matched(self, given: Any, name: str) -> Floats:
        """Another argument, with one value or one for each item, as a flat array."""
        array = _as_array(given, name, self.index)
        if array.shape not in ((), self.shape):
            raise DataError(f"{name} has shape {array.shape}. Give one value, or one for each item.")
        return np.broadcast_to(array, self.shape).ravel()

    def plain(self, values: Floats) -> Any:
        """Flat values as a float or an array, in the shape of the input."""
        return values.reshape(self.shape).copy() if self.shape else float(values[0])

    def like_input(self, values: Floats, name: str) -> Any:
        """As `plain`, but a Series if a Series was given."""
        return self.plain(values) if self.index is None else pd.Series(values, self.index, name=name, copy=True)


def _as_array(given: Any, name: str, index: "pd.Index[Any] | None") -> Floats:
    if isinstance(given, pd.DataFrame | Mapping | Set | Iterator):
        raise DataError(f"{name} cannot be {type_name(given)}. Give a number, a list, an array or a Series.")
    if isinstance(given, pd.Series) and index is not None and not given.index.equals(index):
        unmatched = index.symmetric_difference(given.index)
        if len(unmatched) or not given.index.is_unique:
            fault = f"differ in {listing(unmatched, 3)}" if len(unmatched) else "repeat"
            raise DataError(
                f"The labels of {name} and of the other counts {fault}. To match by position, pass .to_numpy()."
            )
        given = given.reindex(index)
    try:
        shape = np.shape(given)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length. Give one number for each item.") from None
    return numbers(read_object(np.ravel(given) if len(shape) > 1 else given, name), name).reshape(shape)
