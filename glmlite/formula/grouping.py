"""The groups of a random-effects term: the levels of a variable, or the combinations of several that occur."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from glmlite.arrays import Ints
from glmlite.data.misread_text import label_notices
from glmlite.data.table import Table
from glmlite.data.values import Factor, Value, as_factor, in_order
from glmlite.errors import DataError, listing
from glmlite.formula.expression import Apply, Expression, Operand, computed, kernel
from glmlite.formula.parser import Call, Node

# R's labels have 15 digits, which would merge ids of more that are stored as floats.
_LONG_ID = 1e15


def unfactored(node: Node) -> Node:
    """What a plain ``factor(g)`` after a bar stands for. Groups need no factor, whose levels would be limited."""
    match node:
        case Call(function="factor" | "as.factor", arguments=[(None, inner)]):
            return inner
    return node


def as_groups(label: str, expression: Expression) -> Expression:
    """A variable whose every value is a group. They get no columns, so there may be any number of them."""
    return Apply(label, "groups", (expression,))


@kernel("groups")
def _groups(label: str, x: Operand) -> Value:
    if (
        isinstance(x.value, np.ndarray)
        and x.value.dtype.kind == "f"
        and np.fmax.reduce(np.abs(x.value), initial=0) >= _LONG_ID
    ):
        codes, distinct = pd.factorize(x.value)
        return Factor(codes, tuple(np.format_float_positional(own, trim="-") for own in distinct), "number")
    return as_factor(x.value, label, is_limited=False)


@dataclass(frozen=True, eq=False)
class Grouping:
    """What stands on the right of a bar, as learned."""

    expressions: tuple[Expression, ...]
    """One for each variable, from `as_groups`."""
    levels: tuple[tuple[str, ...], ...]
    """Those of each variable that occur."""
    cells: Ints
    """Each group's level of each variable, variables × groups."""
    unseen: int | None = None
    """The code of a group that the fit never saw, `NO_EFFECT` or `UNKNOWN_EFFECT`; None refuses it."""

    @classmethod
    def learn(
        cls, expressions: Sequence[Expression], table: Table, rows: Ints | None, notices: list[str]
    ) -> "Grouping":
        """The groups of some complete rows, with the first variable varying slowest. Doubtful labels get `notices`."""
        factors = _factors(expressions, table)
        levels = tuple(in_order(compress(factor.levels, factor.used(rows)), factor.kind) for factor in factors)
        for expression, factor, own in zip(expressions, factors, levels, strict=True):
            if factor.kind in ("text", "given"):
                notices += label_notices(expression.label, own)
        if len(factors) == 1:
            return cls(tuple(expressions), levels, np.arange(len(levels[0]))[None])
        keys = _keys(factors, levels)
        occurring = np.sort(pd.unique(keys if rows is None else keys[rows]))
        return cls(tuple(expressions), levels, np.array(np.unravel_index(occurring, list(map(len, levels)))))

    @property
    def name(self) -> str:
        return ":".join(expression.label for expression in self.expressions)

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    @cached_property
    def labels(self) -> list[str]:
        """Each group's, such as ``a:A``."""
        parts = (np.array(own, dtype=object)[codes] for own, codes in zip(self.levels, self.cells, strict=True))
        return list(map(":".join, zip(*parts, strict=True)))

    def read(self, table: Table, rows: Ints | None = None) -> Ints:
        """The code of each row's group. Only `rows` need be in known ones."""
        factors = _factors(self.expressions, table)
        codes = _keys(factors, self.levels)
        if len(factors) > 1:
            codes = pd.Index(np.ravel_multi_index(tuple(self.cells), list(map(len, self.levels)))).get_indexer(codes)
        if self.unseen is not None:
            return np.where(codes < 0, self.unseen, codes)
        if (codes if rows is None else codes[rows]).min(initial=0) < 0:
            new = np.flatnonzero(codes < 0) if rows is None else rows[codes[rows] < 0]
            labels = dict.fromkeys(map(":".join, zip(*(factor.labels()[new] for factor in factors), strict=True)))
            raise DataError(
                f"{self.name} has {listing(labels)}, which the fit never saw. For a new group, predict takes "
                "unseen='zero' for an effect of zero, or unseen='nan'. With random=False or "
                "random='marginal' it needs no groups."
            )
        return codes


def _factors(expressions: Sequence[Expression], table: Table) -> list[Factor]:
    return [as_factor(computed(expression, table), expression.label) for expression in expressions]


def _keys(factors: Sequence[Factor], levels: Sequence[Sequence[str]]) -> Ints:
    """Each row's position among all combinations of some levels; −1 if it has another level, or none."""
    keys: Ints = factors[0].positions_in(levels[0])[factors[0].codes]
    for factor, own in zip(factors[1:], levels[1:], strict=True):
        codes = factor.positions_in(own)[factor.codes]
        keys = np.where((keys < 0) | (codes < 0), -1, keys * len(own) + codes)
    return keys
