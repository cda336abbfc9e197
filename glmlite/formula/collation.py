"""The order in which R sorts text."""

import unicodedata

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
