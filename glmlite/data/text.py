"""Numbers, strings and names as R writes them, and the order in which it sorts text."""

import math
import re
import unicodedata

_RESERVED = re.compile(r"\.|if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA|NA_[a-z]+_")
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"})
# From here on a whole number may be shorter in scientific form, as 1e+05 is.
_LEAST_SCIENTIFIC = 1e5

# Unicode's default collation, for what is neither a digit nor a letter.
_MARKS = "\t\n\r _-‐–—,;:!¡?¿.·'‘’\"“”«»()[]{}§¶@*/\\&#%‰`´¨^¯°©®+±÷×<=>¬|¦~−≤≥¤¢$£¥€"
_MARK_RANKS = {mark: rank for rank, mark in enumerate(_MARKS)}
# Acute, grave, breve, circumflex, caron, ring, diaeresis, double acute, tilde, dot, stroke, cedilla, ogonek, macron.
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304"
_ACCENT_RANKS = {accent: rank for rank, accent in enumerate(_ACCENTS, start=1)}
# Letters that Unicode does not decompose, but which sort as if it did.
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe", "ß": "ss"}
_EXPANSIONS = str.maketrans(
    {letter: plain + "\u0338" for letter, plain in _STROKED.items()}
    | {letter.upper(): plain.upper() + "\u0338" for letter, plain in _STROKED.items() if letter != "ß"}
)


def number_label(value: float) -> str:
    """Up to 15 significant digits, and scientific only when that is shorter."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if abs(value) < _LEAST_SCIENTIFIC and value == int(value):
        return str(int(value))
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    return min(f"{value:.{decimals}f}", f"{mantissa}e{exponent}", key=len)


def string_label(text: str) -> str:
    """In double quotes."""
    return f'"{text.translate(_ESCAPES)}"'


def name_label(name: str) -> str:
    """In backticks, where R's syntax needs them."""
    if _PLAIN_NAME.fullmatch(name) and not _RESERVED.fullmatch(name):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def numbered(count: int) -> tuple[str, ...]:
    """The labels 1 to `count`."""
    return tuple(map(str, range(1, count + 1)))


class _Weights(dict[int, str]):
    """A translation table from characters to ones that sort as ICU's base characters do."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character.isalnum():
            weight = min(0x3000 + code, 0x10FFFF)
        else:
            weight = _MARK_RANKS.get(character, min(len(_MARKS) + code, 0x2FFF))
        return self.setdefault(code, "" if unicodedata.combining(character) else chr(weight))


_WEIGHTS = _Weights()


def collation_key(text: str) -> tuple[str, list[int], str]:
    """Sort as ICU does: by the characters, then their accents, then their case, lower first."""
    accents: list[int] = []
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text.translate(_EXPANSIONS))
        accents = [_ACCENT_RANKS.get(character, unicodedata.combining(character)) for character in text]
    return text.lower().translate(_WEIGHTS), accents if any(accents) else [], text.swapcase()
