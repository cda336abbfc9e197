"""What ``s(...)``, ``te(...)`` and ``ti(...)`` ask for: their variables, and each margin's basis and size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.values import Value, as_factor, is_missing, numbers
from glmlite.errors import FormulaError, listing
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.parser import SMOOTHS, Call, Node, error_at, nodes_in, parse_expression, unwrapped
from glmlite.formula.smooths.knots import MOST_POINTS
from glmlite.formula.terms import SmoothCall, Terms

_SETTINGS = {"s": ("k", "bs", "by", "fx", "m"), "te": ("k", "bs", "by", "fx", "m", "d")}
_LEAST_K = {"tp": 3, "cr": 3, "cc": 4}
_OTHER_BASES = {
    "ts": 'bs = "tp"',
    "ds": 'bs = "tp"',
    "gp": 'bs = "tp"',
    "ad": 'bs = "tp" with a larger k',
    "cs": 'bs = "cr"',
    "ps": 'bs = "cr"',
    "bs": 'bs = "cr"',
    "cp": 'bs = "cc"',
    "fs": 'g + s(x, by = g), or s(g, bs = "re") + s(g, x, bs = "re") for shrunk lines',
    "sz": "g + s(x) + s(x, by = ordered(g))",
}
_OTHER_SETTINGS = {
    "sp": "REML chooses each smoothing parameter. For no penalty, write fx = TRUE.",
    "id": "Each smooth has a smoothing parameter of its own. Leave it out.",
    "pc": "Each smooth sums to zero over the rows. Leave it out: the fitted values are the same.",
    "df": "That is the gam package's. Leave it out for REML to choose, or write k = df + 1 with fx = TRUE.",
}


class Margin(NamedTuple):
    """A basis of one variable or two. A plain smooth is its own only margin."""

    variables: tuple[str, ...]
    basis: str
    k: int
    is_fixed: bool
    """Whether it has no penalty."""
    knots: Floats | None
    """Those that the user gave, as variables × knots."""


@dataclass(frozen=True, eq=False)
class Request:
    """A call with its settings evaluated. A random effect has no margins."""

    call: SmoothCall
    margins: tuple[Margin, ...]

    @property
    def label(self) -> str:
        """As mgcv's, before any `by`."""
        return f"{self.call.function}({','.join(node.text for node in self.call.variables)})"

    def error(self, message: str) -> FormulaError:
        return _error(self.call, message)


def with_smooths(source: str, terms: Terms, knots: Mapping[str, Any]) -> Terms:
    """An expanded formula with its smooths set apart from its terms, and their variables among its own."""
    calls = {
        at: _read(source, node, knots)
        for at, node in enumerate(terms.variables)
        if isinstance(node, Call) and node.function in SMOOTHS and node is not terms.response
    }
    variables = {node.text: calls.get(at, node) for at, node in enumerate(terms.variables)}
    smooths = []
    for term in (term for term in terms.terms if term & calls.keys()):
        smooths.append(call := calls[min(term & calls.keys())])
        if len(term) > 1:
            advice = "For a curve in each group, write g + s(x, by = g); for two numbers, te(x, z)."
            raise error_at(source, call.position, f"A smooth cannot be in an interaction. {advice}")
        for node in call.operands:
            variables.setdefault(node.text, node)
    kept = [term for term in terms.terms if not term & calls.keys()]
    return replace(terms, variables=list(variables.values()), terms=kept, smooths=smooths)


def operands_of(variable: str) -> list[str]:
    """A smooth's covariates and its `by`; any other variable itself."""
    node = parse_expression(variable)
    if isinstance(node, Call) and node.function in SMOOTHS:
        return [own.text for own in _read(variable, node, {}).operands]
    return [variable]


def _read(source: str, call: Call, knots: Mapping[str, Any]) -> SmoothCall:
    function = call.function.removeprefix("mgcv::")
    variables = [unwrapped(node) for keyword, node in call.arguments if not keyword]
    settings = {keyword: node for keyword, node in call.arguments if keyword and node.text not in ("NA", "NULL")}
    known = _SETTINGS["s" if function == "s" else "te"]
    if any(
        isinstance(each, Call) and each.function in SMOOTHS for _, node in call.arguments for each in nodes_in(node)
    ):
        raise error_at(source, call.position, "One smooth cannot be inside another. Add them with +.")
    if len(keywords := [keyword for keyword, _ in call.arguments if keyword]) > len(set(keywords)):
        raise error_at(source, call.position, f"{call.text} has an argument twice. Give each once.")
    if function == "t2":
        raise error_at(source, call.position, "glmlite has no t2. Write te, which spans the same surfaces.")
    for keyword in settings.keys() - known:
        advice = _OTHER_SETTINGS.get(keyword, f"Its arguments are {listing(known, quote=False)}.")
        raise error_at(source, call.position, f"In {call.text}: {function} cannot take {keyword!r}. {advice}")
    if len({node.text for node in variables}) < max(len(variables), 1):
        raise error_at(source, call.position, f"{call.text} needs a variable, and each only once, as in s(age).")
    by = unwrapped(settings.pop("by")) if "by" in settings else None
    return SmoothCall(call.text, call.position, function, variables, by, settings, knots)


def request_of(call: SmoothCall, binding: RepeatableBinding, source: str) -> Request:
    """Evaluate a call's settings, among the caller's variables."""
    given = {name: binding.setting(node, source, call.text) for name, node in call.settings.items()}
    names = [node.text for node in call.variables]
    is_tensor = call.function != "s"
    sizes = _whole(call, "d", given["d"]) if "d" in given else [1] * len(names) if is_tensor else [len(names)]
    if sum(sizes) != len(names) or min(sizes) < 1:
        raise _error(call, f"d must add up to the number of variables, {len(names)}.")

    def for_each(name: str, values: list[Any]) -> list[Any]:
        if len(values) not in (1, len(sizes)):
            raise _error(call, f"{name} has {len(values)} values. Give one{', or one for each margin' * is_tensor}.")
        return values * (len(sizes) // len(values))

    bases = for_each("bs", list(as_factor(given["bs"], "bs").labels()) if "bs" in given else [None])
    ks, orders, fixed = (for_each(name, _whole(call, name, given.get(name))) for name in ("k", "m", "fx"))
    if bases == ["re"] and not is_tensor:
        if fixed[0] > 0:
            raise _error(call, "a random effect needs its penalty. For fixed effects, write the factor as a term.")
        return Request(call, ())
    if set(orders) - {-1, 2}:
        raise _error(call, "glmlite penalises the second derivative, which is m = 2. Leave m out.")
    groups = [tuple(names[end - size : end]) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    margins = tuple(_margin(call, *own) for own in zip(groups, bases, ks, fixed, strict=True))
    return Request(call, margins)


def _margin(call: SmoothCall, names: tuple[str, ...], basis: str | None, k: int, fixed: int) -> Margin:
    is_tensor = call.function != "s"
    basis = basis or ("cr" if is_tensor and len(names) == 1 else "tp")
    if basis not in _LEAST_K:
        known = '"tp", "cr" and "cc" as margins' if is_tensor else '"tp", "cr", "cc" and "re"'
        instead = _OTHER_BASES.get(basis, "by = with the factor" if basis == "re" else "one of these")
        raise _error(call, f'glmlite has no basis "{basis}", only {known}. Write {instead}.')
    if len(names) > (2 if basis == "tp" else 1):
        most = "two variables" if basis == "tp" else "one variable"
        raise _error(call, f'bs = "{basis}" takes at most {most}. Write te({", ".join(names)}).')
    least = _LEAST_K[basis] + len(names) - 1
    k = k if k != -1 else 5 ** len(names) if is_tensor else 20 * len(names) - 10
    if not least <= k <= MOST_POINTS:
        line = f" For a straight line, write {' + '.join(names)} as it is." * (k < least)
        raise _error(call, f'k must be from {least} to {MOST_POINTS:,} for bs = "{basis}", not {k}.{line}')
    return Margin(names, basis, k, fixed > 0, _given_knots(call, names))


def _given_knots(call: SmoothCall, names: tuple[str, ...]) -> Floats | None:
    if not (given := [call.knots[name] for name in names if name in call.knots]):
        return None
    if len(given) < len(names) or len(set(map(len, given))) > 1:
        raise _error(call, f"knots must give as many values for {names[0]} as for {names[1]}.")
    return np.array(given)


def _whole(call: SmoothCall, name: str, value: Value | None) -> list[int]:
    """As in mgcv, −1 or NA stands for the default."""
    if value is None:
        return [-1]
    values = np.where(is_missing(value), -1, numbers(value, f"In {call.text}, {name}"))
    if not np.isfinite(values).all() or (values % 1).any():
        raise _error(call, f"{name} must be a whole number.")
    return [int(own) for own in values]


def _error(call: Node, message: str) -> FormulaError:
    return FormulaError(f"In {call.text}: {message}")
