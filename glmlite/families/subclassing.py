"""What a user's subclass of a family or a link may change, and when two of them are the same."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.errors import GlmliteError, listing


def refuse_new_formulas(subclass: type, root: type, *formulas: str) -> None:
    """Refuse new `formulas` in a subclass of a built-in class, whose shortcuts would go on using the old ones."""
    parent = next(base for base in subclass.__mro__ if base.__module__.startswith("glmlite."))
    changed = [name for name in formulas if getattr(subclass, name) is not getattr(parent, name)]
    if changed and parent is not root:
        raise GlmliteError(
            f"{subclass.__name__} redefines {listing(changed, quote=False)}, but {parent.__name__} computes with "
            f"shortcuts for its own. Subclass gl.{root.__name__} instead, and define {listing(formulas, quote=False)}."
        )


def refuse_values_for_each_row(owner: object, formula: Callable[[Floats], Floats], mean: float) -> None:
    """Refuse a formula that holds a value for each row, since rows reach it merged, in blocks and in any order."""
    with np.errstate(all="ignore"):
        size = np.size(formula(np.array([mean])))
    if size != 1:
        raise GlmliteError(
            f"{type(owner).__name__} gives {size:,} values for one mean, but a family or link must be the same in "
            "every row. Put what differs between rows in weights= or offset=; for days of exposure, use the cloglog "
            "link with offset(log(days))."
        )


def same_parameters(one: Any, other: Any) -> bool:
    """Whether two families or links are of one class, with equal `options` or, if they state none, attributes."""
    if type(one) is not type(other):
        return False
    own, others = _parameters(one), _parameters(other)
    return own.keys() == others.keys() and all(np.array_equal(own[name], others[name]) for name in own)


def _parameters(piece: Any) -> dict[str, Any]:
    kind = type(piece)
    is_built_in = kind.__module__.startswith("glmlite.")
    held = {
        name: value for name, value in vars(piece).items() if not isinstance(getattr(kind, name, 0), cached_property)
    }
    options: dict[str, Any] = piece.options()
    return options if options or is_built_in else held
