"""Arithmetic, and functions of numbers that act on each row."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from glmlite.data.columns import read_object
from glmlite.data.text import numbered
from glmlite.data.values import Dates, Matrix, Value, as_factor, has_labels, is_logical, logical
from glmlite.errors import FormulaError
from glmlite.formula.expression import Constant, Expression, Operand, kernel
from glmlite.formula.functions.registry import Site, binder
from glmlite.formula.parser import Call
from glmlite.limits import MOST_COLUMNS

OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
# R's names, and numpy's.
_UFUNCS = {
    "log2": "log2", "log10": "log10", "log1p": "log1p", "exp": "exp", "expm1": "expm1", "sqrt": "sqrt",
    "abs": "abs", "sign": "sign", "floor": "floor", "ceiling": "ceil", "trunc": "trunc",
    "sin": "sin", "cos": "cos", "tan": "tan", "tanh": "tanh",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh",
}  # fmt: skip
# As in R, a sequence reaches an end that rounding leaves this share of a step away.
_SEQUENCE_FUZZ = 1e-10
# Ten to a higher power would soon overflow.
_MOST_DIGITS = 300


def is_ufunc(name: str) -> bool:
    """Whether numpy has a function of this name that maps numbers to a number."""
    function = vars(np).get(name)
    return isinstance(function, np.ufunc) and function.nout == 1 and function.signature is None


def entries_of(operand: Operand) -> Any:
    """An operand's numbers, which for a matrix are columns × rows."""
    return operand.value.columns if isinstance(operand.value, Matrix) else operand.numbers


def shaped_like(values: Any, operands: tuple[Operand, ...]) -> Value:
    """Numbers as a matrix, if an operand is one."""
    matrices = [operand.value for operand in operands if isinstance(operand.value, Matrix)]
    return replace(max(matrices, key=lambda matrix: len(matrix.suffixes)), columns=values) if matrices else values


def _require_same_width(label: str, operands: tuple[Operand, ...]) -> None:
    if len({len(operand.value.suffixes) for operand in operands if isinstance(operand.value, Matrix)} - {1}) > 1:
        raise FormulaError(f"In {label}, the matrices have different numbers of columns.")


def in_one_unit(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """Days and seconds cannot be mixed, so where there are both, all count seconds."""
    if len({operand.value.in_days for operand in operands if isinstance(operand.value, Dates)}) < 2:
        return operands
    return tuple(replace(x, value=x.value.seconds) if isinstance(x.value, Dates) else x for x in operands)


@kernel("arithmetic")
def _arithmetic(label: str, *operands: Operand, operators: list[str]) -> Value:
    _require_same_width(label, operands)
    operands = in_one_unit(operands)
    values = entries_of(operands[0])
    for operator, operand in zip(operators, operands[1:], strict=True):
        values = OPERATORS[operator](values, entries_of(operand))
    return shaped_like(values, operands)


@kernel("ufunc")
def _ufunc(label: str, *operands: Operand, name: str) -> Value:
    if not is_ufunc(name) or vars(np)[name].nin != len(operands):
        raise FormulaError(f"In {label}, {name} cannot take {len(operands)} arguments.")
    _require_same_width(label, operands)
    entries = [entries_of(operand) for operand in operands]
    try:
        values = vars(np)[name](*entries)
    except TypeError as error:
        raise FormulaError(f"In {label}, {name} does not work on real numbers.") from error
    if values.dtype.kind == "b" and values.ndim == 1:
        return logical(values, None if name.startswith("is") else np.isnan(sum(np.abs(entry) for entry in entries)))
    return shaped_like(values.astype(float, copy=False), operands)


@binder(*_UFUNCS)
def _elementwise(site: Site, x: Expression) -> Expression:
    return site.apply("ufunc", x, name=_UFUNCS[site.function])


@binder("sinh", "cosh", "acosh", "atanh", maskable=True)
def _hyperbolic(site: Site, x: Expression) -> Expression:
    return site.apply("ufunc", x, name={"acosh": "arccosh", "atanh": "arctanh"}.get(site.function, site.function))


@binder("log")
def _log(site: Site, x: Expression, base: Expression | None = None) -> Expression:
    if base is None:
        return site.apply("ufunc", x, name="log")
    if isinstance(base, Constant) and (value := site.sample.number(base)) in (2, 10):
        return site.apply("ufunc", x, name=f"log{value:.0f}")
    return site.apply("arithmetic", _log(site, x), _log(site, base), operators=["/"])


@binder("round")
def _bind_round(site: Site, x: Expression, digits: Expression | None = None) -> Expression:
    return site.apply(
        "round", x, digits=site.sample.whole(digits, "digits", -_MOST_DIGITS, _MOST_DIGITS) if digits else 0
    )


@kernel("round")
def _round(label: str, x: Operand, digits: int) -> Value:
    """Take the nearer of the two candidates as they are stored, and the even one on a tie, as R does."""
    values = entries_of(x)
    unit = 10.0**digits
    lower = np.floor(values * unit)
    down, up = lower / unit, np.ceil(values * unit) / unit
    nearer_up = (up - values < values - down) | ((up - values == values - down) & (lower % 2 == 1))
    return shaped_like(np.where(nearer_up, up, down), (x,))


@binder("pmin", "pmax")
def _parallel(site: Site, *operands: Expression, na_rm: Expression | None = None) -> Expression:
    extreme = site.function[1:]
    name = f"f{extreme}" if site.sample.flag(na_rm, False) else f"{extreme}imum"
    return reduce(lambda left, right: site.apply("ufunc", left, right, name=name), operands)


@binder("np.clip")
def _clip(site: Site, a: Expression, a_min: Expression | None = None, a_max: Expression | None = None) -> Expression:
    a = site.apply("ufunc", a, a_min, name="maximum") if a_min else a
    return site.apply("ufunc", a, a_max, name="minimum") if a_max else a


@binder("I", "offset")
def _as_is(site: Site, x: Expression) -> Expression:
    return x


@binder("c")
def _combine(site: Site, *operands: Expression) -> Expression:
    if len(operands) == 1 and not isinstance(operands[0], Constant):
        return site.one_column(operands[0])
    values = [Operand(site.sample.constant(operand), operand.label) for operand in operands]
    if any(has_labels(item.value) for item in values):
        labels = np.concatenate([as_factor(item.value, item.label).labels() for item in values])
        return Constant(site.label, read_object(labels, site.label))
    numbers = np.concatenate([item.numbers for item in values])
    if all(is_logical(item.value) for item in values):
        return Constant(site.label, logical(numbers > 0))
    return site.constant(numbers)


@binder("seq")
def sequence(
    site: Site,
    from_: Expression,
    to: Expression,
    by: Expression | None = None,
    length_out: Expression | None = None,
) -> Expression:
    """R's `seq`."""
    first, last = site.sample.number(from_), site.sample.number(to)
    if length_out:
        return site.constant(np.linspace(first, last, site.sample.whole(length_out, "length.out", 1, MOST_COLUMNS)))
    towards_last = 1.0 if last >= first else -1.0
    step = site.sample.number(by) if by else towards_last
    if not 0 <= (steps := np.divide(last - first, step)) < MOST_COLUMNS:
        raise site.error(f"a sequence must reach its end within {MOST_COLUMNS:,} steps.")
    values = first + step * np.arange(int(steps + _SEQUENCE_FUZZ) + 1)
    return site.constant(np.minimum(values, last) if step > 0 else np.maximum(values, last))


def column_names(call: Call) -> list[str]:
    """The names that cbind gives its arguments: a keyword, a plain variable's name, or none."""
    return [keyword or getattr(node, "name", "") for keyword, node in call.arguments]


@kernel("cbind")
def _cbind(label: str, *operands: Operand, names: list[str]) -> Value:
    length = max((len(operand.value) for operand in operands), key=lambda count: count != 1)
    columns = []
    suffixes: list[str] = []
    for operand, name in zip(operands, names, strict=True):
        entries = np.atleast_2d(entries_of(operand))
        columns.append(np.broadcast_to(entries, (len(entries), length)))
        suffixes += operand.value.suffixes if isinstance(operand.value, Matrix) else [name]
    return Matrix(np.vstack(columns), tuple(suffixes) if any(suffixes) else numbered(len(suffixes)))
