"""Alignment of text in a terminal's columns."""

import unicodedata
from collections.abc import Sequence

_ZERO_WIDTH_CATEGORIES = ("Mn", "Me", "Cf")


def _display_width(text: str) -> int:
    """The columns that text fills: two for a wide character, none for a combining mark."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
        for character in text
        if unicodedata.category(character) not in _ZERO_WIDTH_CATEGORIES
    )


def align_left(cells: Sequence[str]) -> list[str]:
    """Pad cells on the right to one display width."""
    widths = [_display_width(cell) for cell in cells]
    widest = max(widths, default=0)
    return [cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)]


def align_right(cells: Sequence[str]) -> list[str]:
    """Pad ASCII cells on the left to one width."""
    widest = max(map(len, cells), default=0)
    return [cell.rjust(widest) for cell in cells]
