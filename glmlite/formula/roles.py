"""The expressions that accompany a formula: weights, an offset, a subset and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from glmlite.formula.binding import Binding
from glmlite.formula.expression import Expression


@dataclass(frozen=True, eq=False)
class Roles:
    """The expressions that accompany a formula. `required` are others that a row must have to be used."""

    weights: Expression | None = None
    freq_weights: Expression | None = None
    offset: Expression | None = None
    subset: Expression | None = None
    clusters: tuple[Expression, ...] = ()
    required: tuple[Expression, ...] = ()
    keys: tuple[Expression, ...] = ()
    """A choice model's chooser and alternative."""

    def for_scoring(self) -> "Roles":
        """Those that say how much a row counts."""
        return Roles(self.weights, self.freq_weights)


def bind_roles(
    binding: Binding,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    clusters: Sequence[tuple[str, Any]] = (),
) -> Roles:
    """Bind the accompanying arguments. From here on, what the binding learns respects the frequency weights."""

    def bound(given: Any, role: str) -> Expression | None:
        return None if given is None else binding.argument(given, role)

    freq_weights = binding.sample.freq_weights = bound(freq_weights, "freq_weights")
    return Roles(
        bound(weights, "weights"),
        freq_weights,
        bound(offset, "offset"),
        bound(subset, "subset"),
        tuple(binding.argument(given, "cluster", label) for label, given in clusters),
    )
