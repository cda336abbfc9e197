"""Numbers as R writes them, and text aligned in a terminal's columns."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

from glmlite.arrays import EPS

# The decimal digits that a float always holds. Rounding beyond them changes nothing.
_DOUBLE_DIGITS = 15
# Not far above this, 10 ** decimals overflows.
_MOST_DECIMALS = 300

DEFAULT_DIGITS = 7
"""R's ``digits`` option."""
# As in R's coefficient tables.
_P_VALUE_DIGITS = 3
# R formats the p-values below this apart from the others, so that they alone turn scientific.
_SMALLEST_FIXED_P_VALUE = 1e-4

_ZERO_WIDTH_CATEGORIES = ("Mn", "Me", "Cf")


def format_numbers(values: Iterable[float], digits: int) -> list[str]:
    """Write numbers in one common format, as R's ``format(x, digits=)`` does.

    Parameters
    ----------
    values : iterable of float
        The numbers. NaN is written ``NaN``, and infinities ``Inf`` and ``-Inf``.
    digits : int
        The significant digits that every number keeps, unless the last of them are zeros.

    Returns
    -------
    list of str
        Right-aligned strings of equal width, in scientific notation only if that is narrower.
    """
    numbers = [float(value) + 0.0 for value in values]  # Adding zero drops the sign of -0.0.
    spec, width = _common_format([number for number in numbers if math.isfinite(number)], digits)
    texts = [format(number, spec) if math.isfinite(number) else _non_finite(number) for number in numbers]
    width = max([width, *map(len, texts)])
    return [text.rjust(width) for text in texts]


def format_number(value: float, digits: int = DEFAULT_DIGITS) -> str:
    """Write one number, as `format_numbers` does."""
    return format_numbers([value], digits)[0]


def format_significant(value: float, digits: int) -> str:
    """Write one number as journals do: with its trailing zeros, and whole if it is large. NaN is ``NA``."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else _non_finite(value)
    text = f"{value:#.{digits}g}".replace(".e", "e").rstrip(".")
    return f"{value:.0f}" if "e+" in text and abs(value) < 10**_DOUBLE_DIGITS else text


def format_column(values: Sequence[float], digits: int) -> list[str]:
    """A common format, unless one extreme value would turn the whole column scientific."""
    texts = format_numbers(values, digits)
    return [format_number(value, digits) for value in values] if any("e" in text for text in texts) else texts


def format_p_value(p: float) -> str:
    """Write one p-value as R's coefficient tables do.

    Parameters
    ----------
    p : float
        A probability, or NaN.

    Returns
    -------
    str
        Three significant digits, ``<2e-16`` below machine precision, or ``NA``.
    """
    return "NA" if math.isnan(p) else format_p_values([p])[0]


def format_p_values(p_values: Sequence[float]) -> list[str]:
    """Write a column of p-values, in which the small ones and the others each share a format."""
    texts = ["NaN"] * len(p_values)
    widest = 0
    for low, high in (EPS, _SMALLEST_FIXED_P_VALUE), (_SMALLEST_FIXED_P_VALUE, math.inf):
        rows = [row for row, p in enumerate(p_values) if low <= p < high]
        for row, text in zip(rows, format_numbers((p_values[r] for r in rows), _P_VALUE_DIGITS), strict=True):
            texts[row] = text
            widest = max(widest, len(text))
    negligible = "< 2e-16" if widest >= len("< 2e-16") else "<2e-16"
    return [negligible if p < EPS else text for p, text in zip(p_values, texts, strict=True)]


def decimal_exponent(value: float) -> int:
    """The power of ten of a non-zero number's leading digit."""
    return math.floor(math.log10(abs(value)))


def round_decimals(value: float, decimals: int) -> float:
    """Round as R documents it: to the nearer candidate in floating point, and on a tie to the even one.

    Python's ``round`` compares exact values instead, so it sees fewer ties.
    """
    if not math.isfinite(value) or value == 0 or decimals + decimal_exponent(value) >= _DOUBLE_DIGITS:
        return value
    if decimals > _MOST_DECIMALS:
        return round(value, decimals)
    size = abs(value)
    scale = 10.0**decimals
    units = math.floor(size * scale)
    below, above = units / scale, (units + 1) / scale
    go_down = size - below < above - size or (size - below == above - size and units % 2 == 0)
    return math.copysign(below if go_down else above, value)


def align_left(cells: Sequence[str]) -> list[str]:
    """Pad cells on the right to one display width."""
    widths = [_display_width(cell) for cell in cells]
    widest = max(widths, default=0)
    return [cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)]


def align_right(cells: Sequence[str]) -> list[str]:
    """Pad ASCII cells on the left to one width."""
    widest = max(map(len, cells), default=0)
    return [cell.rjust(widest) for cell in cells]


def _non_finite(number: float) -> str:
    if math.isnan(number):
        return "NaN"
    return "Inf" if number > 0 else "-Inf"


def _common_format(numbers: Sequence[float], digits: int) -> tuple[str, int]:
    """Fixed or scientific, whichever shows `digits` of each number in less room, and its width."""
    if not numbers:
        return "", 0
    decomposed = [_significant_digits_and_exponent(number, digits) for number in numbers]
    decimals = max(0, *(significant - exponent - 1 for significant, exponent in decomposed))
    whole_width = max(_whole_part_width(number, digits) for number in (min(numbers), max(numbers)))
    fixed_width = whole_width + (decimals + 1 if decimals else 0)

    scientific = f".{max(significant for significant, _ in decomposed) - 1}e"
    has_sign = min(numbers) < 0
    has_long_exponent = any(abs(exponent) >= 100 for _, exponent in decomposed)
    scientific_width = has_sign + len(format(1.0, scientific)) + has_long_exponent
    return (f".{decimals}f", fixed_width) if fixed_width <= scientific_width else (scientific, scientific_width)


def _whole_part_width(number: float, digits: int) -> int:
    """R leaves room for the number as it would print alone, where 9.9996 can become 10."""
    decimals = max(0, digits - 1 - decimal_exponent(number)) if abs(number) >= 1 else 0
    return len(f"{number:.{decimals}f}".partition(".")[0])


def _significant_digits_and_exponent(number: float, digits: int) -> tuple[int, int]:
    mantissa, _, exponent = f"{abs(number):.{digits - 1}e}".partition("e")
    return max(1, len(mantissa.replace(".", "").rstrip("0"))), int(exponent)


def _display_width(text: str) -> int:
    """The columns that text fills: two for a wide character, none for a combining mark."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        for character in text
        if unicodedata.category(character) not in _ZERO_WIDTH_CATEGORIES
    )
