"""The errors and warnings that users see, and the pieces from which their messages are made."""

import re
import sys
import warnings
from collections.abc import Iterable
from numbers import Real
from types import FrameType

# The packages through which a user's call can reach glmlite.
_INTERMEDIATE_PACKAGES = ("glmlite", "sklearn", "joblib", "pandas")
# Controls, line separators, the marks that reorder bidirectional text, and halves of surrogate pairs.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A message, an indented excerpt of the formula, and a caret.
_EXCERPT = re.compile(r"(.*)\n(  .*)\n( +)\^", re.DOTALL)
# The share of their letters that two words must have in common, in order. At difflib's own 0.6, rcs is close to cos.
_CLOSE = 0.8


def visible(text: str) -> str:
    """Spell out the characters that would break a line, reorder it or control a terminal."""
    return text if text.isprintable() else _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


class GlmliteError(ValueError):
    """Bad input. The message names the cause and the way out."""

    def __str__(self) -> str:
        return visible(super().__str__())


class FormulaError(GlmliteError):
    """A formula or expression that cannot be read or evaluated."""

    def __str__(self) -> str:
        """The message may end in two more lines: an excerpt, and a caret below the fault."""
        if not (lines := _EXCERPT.fullmatch(ValueError.__str__(self))):
            return super().__str__()
        message, excerpt, indent = lines.groups()
        return f"{visible(message)}\n{visible(excerpt)}\n{' ' * len(visible(excerpt[: len(indent)]))}^"


class DataError(GlmliteError):
    """Data that the model cannot use as it stands."""


class LimitError(GlmliteError):
    """A model beyond one of the documented limits."""


class PartitionError(GlmliteError):
    """A partition of a Dask frame could not be read or computed."""


class GlmliteWarning(UserWarning):
    """A notice about a fit or its data."""


class DataWarning(GlmliteWarning):
    """The data or the formula may not say what was meant."""


class ConvergenceWarning(GlmliteWarning):
    """The iterations stopped short of the estimate, or it lies on a boundary."""


class SeparationWarning(GlmliteWarning):
    """Some estimates are infinite."""


def user_frame() -> tuple[FrameType, int]:
    """The user's nearest stack frame, and how many calls above the caller it is."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and str(frame.f_globals.get("__package__")).partition(".")[0] in _INTERMEDIATE_PACKAGES:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[GlmliteWarning] = GlmliteWarning) -> None:
    """Issue a warning that points at the user's own line."""
    warnings.warn(visible(message), category, stacklevel=user_frame()[1] + 1)


def listing(items: Iterable[object], most: int = 6, *, quote: bool = True) -> str:
    """Join items for a message, counting those beyond `most`."""
    every = list(items)
    shown = ", ".join(repr(str(item)) if quote else str(item) for item in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def plural(count: float, noun: str) -> str:
    """A count with its noun: "1 row", "12 rows"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known words of which `word` may be a misspelling, or nothing."""
    import difflib  # Only an error needs it.

    word, folded = word.strip().casefold(), {name.strip().casefold(): name for name in known}
    close = difflib.get_close_matches(word, folded, n=2, cutoff=_CLOSE) or [
        other for other in folded if _is_slip(word, other)
    ]
    return f" Did you mean {' or '.join(repr(folded[name]) for name in close[:2])}?" if close else ""


def _is_slip(word: str, other: str) -> bool:
    """For short words: one letter doubled, two that follow each other swapped, or one of at least four mistyped."""
    if len(word) != len(other):
        return abs(len(word) - len(other)) == 1 and [*dict.fromkeys(word)] == [*dict.fromkeys(other)]
    at = [position for position, (one, two) in enumerate(zip(word, other, strict=True)) if one != two]
    return len(word) >= 4 if len(at) == 1 else len(at) == 2 and at[1] - at[0] == 1 and sorted(word) == sorted(other)


def require_level(level: float) -> None:
    """Refuse a confidence level outside (0, 1)."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise GlmliteError(f"level={level!r} must lie between 0 and 1, such as 0.95.")


def type_name(item: object) -> str:
    """An object's type, with its article."""
    name = type(item).__name__
    return f"an {name}" if name[0].lower() in "aeio" else f"a {name}"
