"""Binders by R's names, and R's rules for matching arguments to them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmlite.data.table import Table
from glmlite.data.values import Matrix
from glmlite.errors import FormulaError
from glmlite.formula.expression import Apply, Constant, Expression
from glmlite.formula.parser import PYTHON_ADVICE
from glmlite.formula.sample import Sample

Function = TypeVar("Function", bound=Callable[..., Expression])

Arguments = Sequence[tuple[str | None, Expression | None]]
"""Each argument's keyword, if it has one, and its value, which is None for NULL."""

_NO_ROWS = Table(pd.DataFrame())
CELLS = "interaction of labels"
"""The binder that takes the place of ``interaction`` where that only tells groups of rows apart."""


@dataclass(frozen=True)
class Site:
    """One call in a formula: its text, the function's name, and the data."""

    label: str
    function: str
    sample: Sample

    def apply(self, function: str, *operands: Expression, **options: Any) -> Expression:
        """Apply a kernel to rows, or at once if every operand is a constant."""
        applied = Apply(self.label, function, operands, options)
        lengths = {operand.label: len(operand.value) for operand in operands if isinstance(operand, Constant)}
        all_constant = all(isinstance(operand, Constant) for operand in operands)
        longest = max(lengths.values(), default=1) if all_constant else 1
        for label, length in lengths.items():
            if length not in (1, longest):
                raise FormulaError(
                    f"In {self.label}, {label} has {length} values, where one, or one for each row, is needed. "
                    "To match any of several values, use %in%."
                )
        return Constant(self.label, applied.evaluate(_NO_ROWS)) if all_constant else applied

    def one_column(self, x: Expression) -> Expression:
        """An operand that R would string out into one long vector if it had several columns."""
        if isinstance(value := self.sample.typed(x), Matrix) and len(value.suffixes) > 1:
            raise self.error(f"{self.function} takes one column at a time.")
        return x

    def constant(self, values: Any) -> Constant:
        return Constant(self.label, np.atleast_1d(np.asarray(values, dtype=float)))

    def error(self, message: str) -> FormulaError:
        return FormulaError(f"In {self.label}: {message}")


@dataclass(frozen=True)
class Binder:
    """A function whose Python parameters, after the site, are R's: ``na_rm`` for na.rm, and ``*operands`` for `...`."""

    function: Callable[..., Expression]
    signature: inspect.Signature
    maskable: bool = False
    """Whether a function of the caller's with the same name goes first."""

    def gives_way_to(self, names: Mapping[str, Any], name: str) -> bool:
        """Those that were imported for statsmodels' formulas mean what these do, but could not keep what they learn."""
        if not self.maskable or not callable(own := names.get(name)):
            return False
        return str(getattr(own, "__module__", "")).partition(".")[0] not in ("patsy", "formulaic")

    def __call__(self, site: Site, arguments: Arguments) -> Expression:
        parameters = list(self.signature.parameters.values())[1:]
        names = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_POSITIONAL]
        takes_dots = len(names) < len(parameters)
        named, dots = _match(site, arguments, names, takes_dots)
        # NULL is a value only for a parameter that has a default.
        given = [argument for argument in dots if argument is not None]
        required = {parameter.name for parameter in parameters if parameter.default is parameter.empty}
        named = {key: value for key, value in named.items() if value is not None or key not in required}
        try:
            call = self.signature.bind(site, *given, **named)
        except TypeError as error:
            raise site.error(f"{site.function} is {error}.") from None
        if takes_dots and not given:
            raise site.error(f"{site.function} needs an argument.")
        return self.function(*call.args, **call.kwargs)


def _match(
    site: Site, arguments: Arguments, names: list[str], takes_dots: bool
) -> tuple[dict[str, Expression | None], list[Expression | None]]:
    """The argument for each of `names` that has one, by keyword or its start and then by position, and the dots."""
    named: dict[str, Expression | None] = {}
    positional = []
    for keyword, argument in arguments:
        if not keyword or (takes_dots and not names):
            positional.append(argument)
            continue
        key = keyword.lower().replace(".", "_")
        matches = [key] if key in names else [name for name in names if name.startswith(key) and not takes_dots]
        if len(matches) != 1 or matches[0] in named:
            known = ", ".join(name.replace("_", ".") for name in names)
            advice = f" {PYTHON_ADVICE}" if "_" in keyword else ""
            raise site.error(
                f"{site.function} cannot take the argument {keyword!r}. Its arguments are {known}.{advice}"
            )
        named[matches[0]] = argument
    if takes_dots:
        return named, positional
    unnamed = [name for name in names if name not in named]
    if len(positional) > len(unnamed):
        raise site.error(f"{site.function} takes at most {len(names)} arguments.")
    return named | dict(zip(unnamed, positional, strict=False)), []


BINDERS: dict[str, Binder] = {}


def binder(*names: str, maskable: bool = False) -> Callable[[Function], Function]:
    """Register a binder under R's names for it. New ones are `maskable`, since programs may have their own."""

    def register(function: Function) -> Function:
        BINDERS.update(dict.fromkeys(names, Binder(function, inspect.signature(function), maskable)))
        return function

    return register
