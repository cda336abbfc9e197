"""Numbers, strings and names as R writes them."""

import math
import re

_RESERVED = re.compile(r"\.|if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA|NA_[a-z]+_")
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"})


def number_label(value: float) -> str:
    """Up to 15 significant digits, and scientific only when that is shorter."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if abs(value) < 1e5 and value == int(value):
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
