"""Signs that a column of text is not what its owner takes it for. docs/data.md states each rule."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from glmlite.errors import DataError, listing

# With Unicode's block of currency signs, which has € and ₹.
_CURRENCY = "[$£¥\u20a0-\u20bf]"
# A number as people write it: either decimal mark, grouped thousands, a currency, a per cent sign, brackets.
_NUMBER = re.compile(
    rf"'?[-+−(]?\s*{_CURRENCY}?\s*[-+−]?(?:\d+(?:[.,'’\s]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?"
    rf"\s*(?:%|{_CURRENCY}|[A-Z]{{3}})?[-)]?"
)
# A number and one word or sign. A whole number with a capital or "th" is a code, as room 101A or the 4th grade is.
_WITH_AN_ENDING = re.compile(rf"(?!\d+(?:[A-Z]|th)$)\s*[-+−]?{_CURRENCY}?\d[\d.,\s]*([^\d\s.,_-]\S*)\s*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
# A label of a scale: a bound such as "<5", a range, a grade such as "3a", or a number and words, as in "4 or more".
_SCALE_LABEL = re.compile(
    r"(?:[<>≤≥]=?|under|over|below|above|up to|at least|\w+ than)\s*\d.*|\d+\s*(?:\+|[-–—]\s*\d).*"
    r"|\d[a-e]|\d+\W+[^\W\d].*",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# Compiled on first use, as that takes as long as importing a few modules.
_DATE = (
    rf"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+)?(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\s?\d\d?\2\s?\d\d(?:\d\d)?"
    rf"|\d{{4}}年\d\d?月\d\d?日|{_MONTH}\s+\d\d?\s[\d:]{{8}}\s\d{{4}}"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[-\s]?{_MONTH}[-\s,]*\d\d(?:\d\d)?|{_MONTH}[-\s]\d\d?(?:st|nd|rd|th)?[-\s,]+\d\d(?:\d\d)?)"
    r"(?:[T\s,]+\d\d?:\d\d.*)?"
)
_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"]
_DASHES = {"-", "--", "–", "—"}
_MISSING_MARKS = {"", ".", "?", "n.a.", "n.a", "n/a", "nan", "null", "<na>", *_DASHES, *_SPREADSHEET_ERRORS}
# Among labels these may be categories, as NA is for North America.
_MISSING_AMONG_NUMBERS = {*_MISSING_MARKS, "na", "missing"}
# Room for a scale of 0 to 10 and one more label.
_MOST_SCALE_LEVELS = 12
# So many labels show what a column holds, and matching more would slow a fit with a large factor.
_MOST_EXAMINED = 2000


def folded(label: str) -> str:
    """A label without the differences that a reader would not notice."""
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(label.casefold().split())


def is_plain_number(label: str) -> bool:
    """Whether text is a number that can be read in only one way."""
    return bool(_PLAIN_NUMBER.fullmatch(label))


def why_not_numbers(name: str, levels: Sequence[str]) -> str:
    """The message for labels where numbers are needed."""
    return _misreading(name, levels) or f"{name} holds labels, such as {listing(levels[:3])}, where numbers are needed."


def refuse_misread(name: str, levels: Sequence[str]) -> None:
    """Refuse to make a factor of numbers or dates that were read as text."""
    if not _are_codes_or_scale(levels) and (reason := _misreading(name, levels)):
        raise DataError(f"{reason} If its values are categories, write factor({name}), which keeps every row.")


def _are_codes_or_scale(levels: Sequence[str]) -> bool:
    others = [level.strip() for level in levels if not level.isdecimal()]
    is_short = len(others) < len(levels) <= _MOST_SCALE_LEVELS
    return all(is_short and _SCALE_LABEL.fullmatch(level) and not _NUMBER.fullmatch(level) for level in others)


def _misreading(name: str, levels: Sequence[str]) -> str | None:
    """Why most labels, apart from marks for a missing value, look like dates or numbers, if they do."""
    levels = levels[:_MOST_EXAMINED]
    filled = [level for level in levels if folded(level) not in _MISSING_MARKS]
    is_date = re.compile(_DATE).fullmatch
    dates = dict.fromkeys(level for level in filled if is_date(level.strip()))
    if 2 * len(dates) > len(filled):
        return _dates_as_text(name, list(dates), [level for level in filled if level not in dates])
    if measurements := _with_one_ending(filled):
        return _numbers_as_text(name, measurements)
    others = [level for level in levels if not _NUMBER.fullmatch(level.strip())]
    if 2 * (len(levels) - len(others)) <= len(filled):
        return None
    return _words_among_numbers(name, others) if others else _numbers_as_text(name, levels)


def _with_one_ending(levels: Sequence[str]) -> list[str]:
    """The labels that are a number and then the same text, if these are most of them and more than a scale has."""
    endings = defaultdict(list)
    for found in filter(None, map(_WITH_AN_ENDING.fullmatch, levels)):
        endings[folded(found[1])].append(found[0])
    commonest = max(endings.values(), key=len, default=[])
    return commonest if len(commonest) > max(_MOST_SCALE_LEVELS, len(levels) / 2) else []


def _dates_as_text(name: str, dates: Sequence[str], others: Sequence[str]) -> str:
    also = f", and also {listing(others, 3)}" if others else ""
    return (
        f"{name} holds dates as text, such as {listing(dates[:3])}{also}. "
        "Convert it with pd.to_datetime(..., format=...), which also settles the order of day and month."
    )


def _words_among_numbers(name: str, words: Sequence[str]) -> str:
    """Only a word that means missing is advised for na_values=. Any other may be a real label, as chromosome X is."""
    message = f"{name} holds numbers as text, because of {listing(words)}. Correct any that is a mistake."
    if marks := _marks_among(words, _MISSING_AMONG_NUMBERS):
        return f"{message} If {listing(marks)} means missing, name it in na_values= when reading the file."
    return message


def _marks_among(levels: Sequence[str], marks: set[str]) -> list[str]:
    """The labels that mark a missing value. Beside a label with a plus, as in -, 1+, 2+, a dash is a negative."""
    known = marks - _DASHES if any("+" in level for level in levels) else marks
    return [level for level in levels if folded(level) in known]


def _numbers_as_text(name: str, levels: Sequence[str]) -> str:
    spelled = sorted((level for level in levels if not is_plain_number(level)), key=lambda level: "," not in level)
    if not spelled:
        advice = "Convert it with pd.to_numeric"
    elif "," in spelled[0] and is_plain_number(re.sub("[,.]", "", spelled[0])):
        advice = "Read the file with decimal=',' or thousands=','"
    else:
        advice = "Rewrite these as plain numbers, like -1234.5, and convert it with pd.to_numeric"
    return f"{name} holds numbers as text, such as {listing((spelled or levels)[:3])}. {advice}."


def label_notices(name: str, levels: Sequence[str]) -> list[str]:
    """Warnings about labels that make more levels than was probably meant."""
    # Thousands of plain labels are cleared at once.
    plain = "".join(levels)
    if plain.isascii() and plain.replace("_", "").isalnum():
        lowered = set("\n".join(levels).lower().split("\n"))
        if len(lowered) == len(levels) and lowered.isdisjoint(_MISSING_MARKS):
            return []
    return _spelling_notices(name, levels) + _missing_notices(name, levels)


def _spelling_notices(name: str, levels: Sequence[str]) -> list[str]:
    spellings = defaultdict(list)
    for level in levels:
        key = folded(level)
        spellings[key.rstrip(".") or key].append(level)
    alike = [level for group in spellings.values() if len(group) > 1 for level in group]
    # If cleaning would leave one level, the spelling is the meaning.
    if alike and len(spellings) > 1:
        return [
            f"{name} has labels that differ only in spaces or case, or by a full stop, and each is a level of its own: "
            f"{listing(alike)}. If they mean the same, clean them, as with .str.strip(' .').str.lower()."
        ]
    padded = [level for level in levels if level.strip() not in (level, "")]
    return [f"{name} has labels padded with spaces: {listing(padded)}. Clean them with .str.strip()."] if padded else []


def _missing_notices(name: str, levels: Sequence[str]) -> list[str]:
    marks = _marks_among(levels, _MISSING_MARKS)
    advice = "If it marks a missing value, name it in na_values= when reading the file."
    return [f"{name} has {listing(marks)} as a level. {advice}"] if marks else []
