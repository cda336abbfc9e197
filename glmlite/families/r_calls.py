"""A family or a link as R code, such as ``quasi(link = power(1/3), variance = "mu^2")``. It is read, and never run."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from glmlite.errors import GlmliteError, listing
from glmlite.families.distribution_links import as_link
from glmlite.families.links import Link, Power

_CALL = re.compile(r"\s*(?:([\w.]+):::?)?([\w.]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_KEYWORD = re.compile(r"\s*(?:([\w.]+)\s*=)?(.*)", re.DOTALL)
_QUOTED = re.compile(r"""(["'`])(.*)\1""", re.DOTALL)
_NAMED_POWERS = {1: "identity", 0: "log", 0.5: "sqrt", -1: "inverse", -2: "1/mu^2"}


class RCall(NamedTuple):
    """A function's name, and its arguments as text, each with its keyword if it has one."""

    package: str | None
    name: str
    arguments: list[tuple[str | None, str]]

    @classmethod
    def of(cls, text: str) -> "RCall | None":
        """None if the text is neither a name nor a call."""
        if not (call := _CALL.fullmatch(text)):
            return None
        pieces, depth = [""], 0
        for character in call[3] or "":
            if (depth := depth + (character == "(") - (character == ")")) < 0:
                return None
            if character == "," and not depth:
                pieces.append("")
            else:
                pieces[-1] += character
        found = filter(None, (_KEYWORD.fullmatch(piece) for piece in pieces if piece.strip()))
        return None if depth else cls(call[1], call[2], [(each[1], _unquoted(each[2])) for each in found])

    def matched(self, parameters: Sequence[str]) -> dict[str, str]:
        """The arguments by R's rules: by keyword or its start, and then by position."""
        named: dict[str, str] = {}
        for keyword, text in self.arguments:
            if keyword is not None:
                start = keyword.replace("_", ".")
                names = [start] if start in parameters else [name for name in parameters if name.startswith(start)]
                if len(names) != 1 or names[0] in named:
                    raise GlmliteError(f"{self.name} cannot take {keyword!r} here. It takes {listing(parameters)}.")
                named[names[0]] = text
        left = [name for name in parameters if name not in named]
        positional = [text for keyword, text in self.arguments if keyword is None]
        if len(positional) > len(left):
            raise GlmliteError(f"{self.name} is given too many arguments. It takes {listing(parameters)}.")
        return named | dict(zip(left, positional, strict=False))


def _unquoted(text: str) -> str:
    quoted = _QUOTED.fullmatch(text := text.strip())
    return quoted[2] if quoted else text


def number(text: str, parameter: str) -> float:
    """A number, or a fraction such as 1/3."""
    above, slash, below = text.replace(" ", "").partition("/")
    try:
        return float(above.removesuffix("L")) / (float(below.removesuffix("L")) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise GlmliteError(
            f"{parameter} must be written as a number, not {text!r}. Put a variable's value in with an f-string, or "
            "pass a family such as gl.NegativeBinomial(theta)."
        ) from None


def power_link(exponent: float) -> Link:
    """μ to a power, where 0 stands for the log."""
    return as_link(_NAMED_POWERS[exponent]) if exponent in _NAMED_POWERS else Power(exponent)


def link_in(text: str) -> Link:
    """A link by its name, or as ``make.link("cloglog")`` or ``power(1/3)``."""
    call = RCall.of(text)
    if call and call.name == "power":
        exponent = number(call.matched(["lambda"]).get("lambda", "1"), "lambda")
        if exponent < 0:
            raise GlmliteError(f"R takes {text} for the log link. Write link='log', or link=gl.Power({exponent:g}).")
        return power_link(exponent)
    if call and call.name in ("make.link", "c"):
        return as_link(call.matched(["link"]).get("link", ""))
    return as_link(text)
