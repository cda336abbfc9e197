"""Signs that a column of text is not what its owner takes it for."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from glmlite.errors import DataError, listing

# A number as people write it: either decimal mark, grouped thousands, a currency, a percent sign, brackets.
_NUMBER = re.compile(
    r"'?[-+−(]?\s*[$€£¥]?\s*[-+−]?(?:\d+(?:[.,'’\s]\d+)*[.,]?|[.,]\d+)(?:[eE][-+]?\d+)?\s*(?:[%$€£¥]|[A-Z]{3})?[-)]?"
)
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
_WITH_UNIT = re.compile(r"[-+]?\d+(?:[.,]\d+)*(?: ?([a-zµ°][^\s\d]{0,9})| ([A-Z][^\s\d]{0,3}))")
# A step of a scale that is no number: "3+", "<5", "1-2", "5 or more", "under 5", stage "2b", "1 (lowest)".
_STEP = re.compile(
    r"(?:[<>≤≥]=?|under|over|below|above|up to|at least|(?:less|more|fewer) than)\s*\d+.*"
    r"|\d+\s*(?:\+|plus\b|(?:[-–—]|to)\s*\d|(?:or|and|&)\s).*|\d[a-e]"
    r"|\d+\s*[-–—(=:.]\s*[^\W\d].*|\d+\s.*\bor\s.*",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+)?(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\s?\d\d?\2\s?\d\d(?:\d\d)?"
    rf"|\d{{4}}年\d\d?月\d\d?日|{_MONTH}\s+\d\d?\s[\d:]{{8}}\s\d{{4}}"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[-\s]?{_MONTH}[-\s,]*\d\d(?:\d\d)?|{_MONTH}[-\s]\d\d?(?:st|nd|rd|th)?[-\s,]+\d\d(?:\d\d)?)"
    r"(?:[T\s,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"]
_BLANKS = {"", "-", "--", "–", "—", ".", "?", "n.a.", "n.a", "n/a", "nan", "null", "<na>", *_SPREADSHEET_ERRORS}
# A scale such as 0, 1, 2, "3+" has about this many levels at most.
_FEW_LEVELS = 12
_MOST_EXAMINED = 2000


def folded(label: str) -> str:
    """A label without the differences that a reader would not notice."""
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(label.casefold().split())


def is_plain_number(label: str) -> bool:
    """Whether text is a number that can be read in only one way."""
    return bool(_PLAIN_NUMBER.fullmatch(label))


def _misreading(name: str, levels: Sequence[str]) -> str | None:
    """Why the labels look like numbers or dates that were read as text, if they do."""
    levels = levels[:_MOST_EXAMINED]
    filled = [level for level in levels if folded(level) not in _BLANKS]
    return _dates_as_text(name, filled) or _numbers_as_text(name, levels, len(filled)) or _quantities(name, filled)


def _dates_as_text(name: str, levels: Sequence[str]) -> str | None:
    dates = dict.fromkeys(level for level in levels if _DATE.fullmatch(level.strip()))
    if 2 * len(dates) <= len(levels):
        return None
    others = [level for level in levels if level not in dates]
    also = f", and also {listing(others, 3)}" if others else ""
    return (
        f"{name} holds dates as text, such as {listing(list(dates)[:3])}{also}. "
        "Convert it with pd.to_datetime(..., format=...), which also settles the order of day and month."
    )


def _numbers_as_text(name: str, levels: Sequence[str], filled: int) -> str | None:
    others = [level for level in levels if not _NUMBER.fullmatch(level.strip())]
    if 2 * (len(levels) - len(others)) <= filled:
        return None
    if others:
        return (
            f"{name} holds numbers as text, because of {listing(others)}. "
            "Correct these, or name them in na_values= when reading the file."
        )
    spelled = sorted((level for level in levels if not is_plain_number(level)), key=lambda level: "," not in level)
    if not spelled:
        advice = "Convert it with pd.to_numeric"
    elif "," in spelled[0]:
        advice = "Read the file with decimal=',' or thousands=','"
    else:
        advice = "Rewrite these as plain numbers, like -1234.5, and convert it with pd.to_numeric"
    return f"{name} holds numbers as text, such as {listing((spelled or levels)[:3])}. {advice}."


def _quantities(name: str, levels: Sequence[str]) -> str | None:
    """A few doses such as "5 mg" are labels. Many values with one unit are measurements."""
    matches = [match for level in levels if (match := _WITH_UNIT.fullmatch(level.strip()))]
    for unit, count in Counter(match[1] or match[2] for match in matches).most_common(1):
        if count > _FEW_LEVELS and 2 * count > len(levels) and unit != "th":
            return (
                f"{name} holds numbers as text, such as {listing(match[0] for match in matches[:3])}. Remove the "
                f"unit {unit!r}, and convert it with pd.to_numeric."
            )
    return None


def why_not_numbers(name: str, levels: Sequence[str]) -> str:
    """The message for labels where numbers are needed."""
    return _misreading(name, levels) or f"{name} holds labels, such as {listing(levels[:3])}, where numbers are needed."


def refuse_misread(name: str, levels: Sequence[str]) -> None:
    """Refuse to make a factor of numbers or dates that were read as text. Plain digit codes are a factor."""
    others = [level for level in levels if not level.isdecimal()]
    if not others:
        return
    if len(others) < len(levels) <= _FEW_LEVELS and all(_STEP.fullmatch(level.strip()) for level in others):
        return
    if reason := _misreading(name, levels):
        raise DataError(f"{reason} If they are meant as categories, write factor({name}).")


def label_notices(name: str, levels: Sequence[str]) -> list[str]:
    """Warnings about labels that make more levels than was probably meant."""
    # Thousands of plain labels are cleared at once.
    plain = "".join(levels)
    if plain.isascii() and plain.replace("_", "").isalnum():
        lowered = set("\n".join(levels).lower().split("\n"))
        if len(lowered) == len(levels) and lowered.isdisjoint(_BLANKS):
            return []
    spellings = defaultdict(list)
    blanks = []
    for level in levels:
        key = folded(level)
        spellings[key.rstrip(".") or key].append(level)
        # Beside "+", a dash is the result of a test.
        if key in _BLANKS and not (key == "-" and "+" in levels):
            blanks.append(level)
    notices = []
    groups = [group for group in spellings.values() if len(group) > 1 and not _are_genotypes(group)]
    if alike := [level for group in groups for level in group]:
        notices.append(
            f"{name} has labels that differ only in spaces or case, or by a full stop, and each is a level of its own: "
            f"{listing(alike)}. If they mean the same, clean them, as with .str.strip(' .').str.lower()."
        )
    elif padded := [level for level in levels if level.strip() not in (level, "")]:
        notices.append(f"{name} has labels padded with spaces: {listing(padded)}. Clean them with .str.strip().")
    if blanks:
        notices.append(
            f"{name} has {listing(blanks)} as a level. "
            "If it marks a missing value, name it in na_values= when reading the file."
        )
    return notices


def _are_genotypes(labels: Sequence[str]) -> bool:
    """As AA, Aa and aa, where case is the meaning."""
    return all(len(label) == 2 and label.isalpha() and label[0].lower() == label[1].lower() for label in labels)
