"""Each kernel's one-sided derivative, for differentiation in forward mode.

An operand carries its value x and its slope dx as a column moves in one direction, and f(x) gets the slope f'(x) dx.
So a kink needs no convention here: |x| at 0 rises whichever way x goes. Steps, such as those of `floor`, add nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.data.values import DAY, Dates, truth
from glmlite.formula.expression import KERNELS, Operand
from glmlite.formula.functions.arithmetic import OPERATORS, entries_of, in_one_unit
from glmlite.formula.functions.bases import exponents, spline_of
from glmlite.formula.polynomials import orthonormal, orthonormal_slopes

_LOG_2, _LOG_10 = np.log(2), np.log(10)


@dataclass(frozen=True, eq=False)
class Dual(Operand):
    """Dual numbers: an operand with the slope of each entry, or None if it does not depend on the column."""

    slope: Floats | None = None

    @property
    def slopes(self) -> Floats:
        entries = entries_of(self)
        return np.zeros(entries.shape) if self.slope is None else np.broadcast_to(self.slope, entries.shape)


def times(partial: Any, slope: Any) -> Any:
    """The chain rule, in which a slope of zero gives zero even where the partial derivative is infinite."""
    return np.where(slope == 0, 0.0, partial * slope)


def _product(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    """A factor that passes smoothly through zero hides the other's slope, as in x √x."""
    by_x = np.where((y == 0) & np.isfinite(dy), 0.0, times(y, dx))
    return by_x + np.where((x == 0) & np.isfinite(dx), 0.0, times(x, dy))


def _power(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    return times(times(x ** (y - 1), y), dx) + times(times(np.log(x), x**y), dy)


def _greater(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    return np.where(x == y, np.maximum(dx, dy), np.where((x > y) | np.isnan(y), dx, dy))


def _absolute(x: Any, dx: Any) -> Any:
    return _greater(x, -x, dx, -dx)


def _lesser(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    return -_greater(-x, -y, -dx, -dy)


def _hypot(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    length = np.hypot(x, y)
    return np.where(length == 0, np.hypot(dx, dy), times(x / length, dx) + times(y / length, dy))


def _angle(y: Any, x: Any, dy: Any, dx: Any) -> Any:
    length = np.hypot(x, y)
    return times(x / length / length, dy) - times(y / length / length, dx)


def _log_sum(x: Any, y: Any, dx: Any, dy: Any) -> Any:
    return times(1 / (1 + np.exp(y - x)), dx) + times(1 / (1 + np.exp(x - y)), dy)


def _chained(derivative: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, dx: times(derivative(x), dx)


_SMOOTH: dict[np.ufunc, Callable[[Any], Any]] = {
    **dict.fromkeys([np.positive, np.conjugate], lambda x: 1.0),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: np.pi / 180),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: 180 / np.pi),
    np.negative: lambda x: -1.0,
    np.square: lambda x: 2 * x,
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.cbrt: lambda x: 1 / (3 * np.cbrt(x) ** 2),
    np.reciprocal: lambda x: -1 / x / x,
    np.exp: np.exp,
    np.expm1: np.exp,
    np.exp2: lambda x: _LOG_2 * np.exp2(x),
    np.log: lambda x: 1 / x,
    np.log1p: lambda x: 1 / (1 + x),
    np.log2: lambda x: 1 / (_LOG_2 * x),
    np.log10: lambda x: 1 / (_LOG_10 * x),
    np.sin: np.cos,
    np.cos: lambda x: -np.sin(x),
    np.tan: lambda x: np.cos(x) ** -2,
    np.arcsin: lambda x: 1 / np.sqrt((1 - x) * (1 + x)),
    np.arccos: lambda x: -1 / np.sqrt((1 - x) * (1 + x)),
    np.arctan: lambda x: 1 / (1 + x * x),
    np.sinh: np.cosh,
    np.cosh: np.sinh,
    np.tanh: lambda x: np.cosh(x) ** -2,
    np.arcsinh: lambda x: 1 / np.hypot(1, x),
    np.arccosh: lambda x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    np.arctanh: lambda x: 1 / ((1 - x) * (1 + x)),
}

UFUNC_SLOPES: dict[np.ufunc, Callable[..., Any]] = {
    **{function: _chained(derivative) for function, derivative in _SMOOTH.items()},
    **dict.fromkeys([np.absolute, np.fabs], _absolute),
    **dict.fromkeys([np.maximum, np.fmax], _greater),
    **dict.fromkeys([np.minimum, np.fmin], _lesser),
    **dict.fromkeys([np.power, np.float_power], _power),
    np.add: lambda x, y, dx, dy: dx + dy,
    np.subtract: lambda x, y, dx, dy: dx - dy,
    np.multiply: _product,
    np.divide: lambda x, y, dx, dy: _product(x, 1 / y, dx, times(-1 / y, dy / y)),
    np.remainder: lambda x, y, dx, dy: dx - times(x // y, dy),
    np.fmod: lambda x, y, dx, dy: dx - times(np.rint((x - np.fmod(x, y)) / y), dy),
    np.copysign: lambda x, y, dx, dy: np.copysign(1.0, np.where(y == 0, dy, y)) * _absolute(x, dx),
    np.heaviside: lambda x, y, dx, dy: np.where(x == 0, dy, 0.0),
    np.nextafter: lambda x, y, dx, dy: dx,
    np.hypot: _hypot,
    np.arctan2: _angle,
    np.logaddexp: _log_sum,
    np.logaddexp2: lambda x, y, dx, dy: _log_sum(_LOG_2 * x, _LOG_2 * y, dx, dy),
}
"""Each takes the operands and then their slopes. numpy's other functions of real numbers are made of steps."""


def _ufunc(*operands: Dual, name: str) -> Any:
    rule = UFUNC_SLOPES.get(vars(np)[name])
    return rule and rule(*map(entries_of, operands), *(each.slopes for each in operands))


def _arithmetic(*operands: Dual, operators: list[str]) -> Any:
    def in_same_unit(given: Dual, used: Operand) -> Floats:
        was_days = isinstance(given.value, Dates) and given.value.in_days and not isinstance(used.value, Dates)
        return given.slopes * DAY if was_days else given.slopes

    used = in_one_unit(operands)
    values, slopes = entries_of(used[0]), in_same_unit(operands[0], used[0])
    for operator, given, operand in zip(operators, operands[1:], used[1:], strict=True):
        function, other = OPERATORS[operator], entries_of(operand)
        rule = UFUNC_SLOPES.get(function)
        slopes = rule(values, other, slopes, in_same_unit(given, operand)) if rule else np.zeros(1)
        values = function(values, other)
    return slopes


def _cbind(*operands: Dual, names: list[str]) -> Any:
    return entries_of(Operand(KERNELS["cbind"]("", *map(_as_value, operands), names=names), ""))


def _as_value(operand: Dual) -> Operand:
    """An operand's slopes in the place of its numbers."""
    value: Any = operand.value
    return Operand(replace(value, columns=operand.slopes) if operand.slopes.ndim == 2 else operand.slopes, "")


def _ifelse(test: Dual, yes: Dual, no: Dual) -> Any:
    return np.where(truth(test.value, test.label).codes > 0, yes.slopes, no.slopes)


def _poly(*operands: Dual, degree: int, recurrences: list[Floats] | None) -> Any:
    bases = []
    for position, x in enumerate(operands):
        if recurrences is None:
            basis = x.numbers ** np.arange(degree + 1.0)[:, None]
            slopes = np.arange(1.0, degree + 1)[:, None] * basis[:-1]
        else:
            basis = orthonormal(x.numbers, recurrences[position])
            slopes = orthonormal_slopes(x.numbers, recurrences[position], basis)[1:]
        bases.append((basis[1:], times(slopes, x.slopes)))

    def multiplied(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Any, Any]:
        return left[0] * right[0], _product(left[0], right[0], left[1], right[1])

    columns = []
    for cell in exponents(len(operands), degree):
        factors = [(own[power - 1], rise[power - 1]) for (own, rise), power in zip(bases, cell, strict=True) if power]
        columns.append(reduce(multiplied, factors)[1])
    return np.array(np.broadcast_arrays(*columns))


def _spline(x: Dual, knots: Floats, degree: int, intercept: bool, natural: bool) -> Any:
    slopes = np.ravel(x.slopes)
    # At a knot scipy takes the piece on the right, and a linear spline's slope differs on the left.
    at = np.where((slopes < 0) & np.isin(x.numbers, knots), np.nextafter(x.numbers, -np.inf), x.numbers)
    spline = spline_of(knots, degree, intercept, natural)
    return times(spline(at.clip(knots[0], knots[-1]) if natural else at, 1).T, slopes)


KERNEL_SLOPES: dict[str, Callable[..., Any]] = {
    "exposure": lambda exposure: exposure.slopes / exposure.numbers,
    "arithmetic": _arithmetic,
    "ufunc": _ufunc,
    "cbind": _cbind,
    "ifelse": _ifelse,
    "poly": _poly,
    "spline": _spline,
    "as number": lambda x, whole: None if whole else x.slope,
}
"""Each takes a kernel's operands and options. The rarer functions add theirs. The others give factors, or steps."""
