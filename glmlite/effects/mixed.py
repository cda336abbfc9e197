"""What `random=` asks of an effect: the model that then predicts, and the words that say so."""

from collections.abc import Collection

from glmlite.errors import GlmliteError
from glmlite.fitting.fitted import F, Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.smooths import HasSmooths
from glmlite.refusals import require_choice

_NOTES: dict[bool | str, tuple[str, ...]] = {
    True: (
        "Random effects: each row keeps its own groups' estimates, which the standard errors take as known.",
        "For the population of groups, use random='marginal'.",
    ),
    False: ("Random effects: at zero, which is a typical group.",),
    "marginal": ("Random effects: averaged over their distribution.",),
}


def as_asked(
    fitted: Fitted, random: bool | str | None, *, default: bool, shown: Collection[str] = ()
) -> tuple[Fitted, tuple[str, ...]]:
    """The model that predicts as `random` asks, and the notes on that. A model without random effects has none.

    A smooth's random effect stays if one of its variables is to be `shown`.
    """
    if has(fitted, HasRandomEffects):
        chosen = default if random is None else random
        return fitted.with_random(chosen), _NOTES[chosen]
    if has(fitted, HasSmooths) and (labels := fitted.random_effects_without(shown)):
        require_choice("random", default if random is None else random, [True, False])
        is_kept = default if random is None else random
        return (fitted, ()) if is_kept else (fitted.excluding(labels), _NOTES[False])
    if random is not None:
        raise GlmliteError(f"random= needs {HasRandomEffects.needed}. Leave it out.")
    return fitted, ()


def at_zero(fitted: F) -> F:
    """The model with any random effects at zero, whose predictions need only the fixed effects' columns."""
    return fitted.with_random(False) if has(fitted, HasRandomEffects) else fitted  # type: ignore[return-value]
