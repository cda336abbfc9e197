"""The functions of which smooths are made, as kernels with their slopes. Each gives columns × rows.

    cubics        piecewise cubics of one variable, from their heights and slopes at some knots
    thin plate    Σ δᵢ r² log r² + a + b'x of two variables, where r is the distance from knot i
    tensor        combinations of the products of one column from each of several bases

A basis's roughness is β'Sβ, where S = R'R for the `root` R. It is ∫ f″² for a cubic, and δ'Eδ for a thin plate, where
E holds r² log r² between the knots.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from glmlite.arrays import TINY, Floats
from glmlite.data.text import numbered
from glmlite.data.values import Matrix, Value, number_columns
from glmlite.engine.machine import require_memory
from glmlite.engine.threads import map_in_order
from glmlite.formula.expression import Apply, Expression, Operand, kernel
from glmlite.formula.functions.derivatives import KERNEL_SLOPES, Dual, times

# The intermediate arrays of a slice of rows hold about so many numbers, and so stay in the cache.
_SLICE_ENTRIES = 2**18


def row_slices(rows: int, entries: int) -> list[slice]:
    """Ranges of rows, for work that takes so many numbers for each."""
    step = max(_SLICE_ENTRIES // entries, 1)
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


def _in_slices(work: Callable[[slice], Floats], rows: int, width: int, entries: int) -> Floats:
    require_memory(2 * rows * width, f"A smooth of {width:,} columns", "Use a smaller k.")
    columns = np.empty((width, rows))
    for _ in map_in_order(lambda part: np.copyto(columns[:, part], work(part)), row_slices(rows, entries)):
        pass
    return columns


@dataclass(frozen=True, eq=False)
class _Basis:
    """Its fields are its kernel's options."""

    function: ClassVar[str]

    def expression(self, label: str, operands: Sequence[Expression]) -> Expression:
        return Apply(label, self.function, tuple(operands), {own.name: getattr(self, own.name) for own in fields(self)})


@dataclass(frozen=True, eq=False)
class Cubics(_Basis):
    """They go on as straight lines beyond the knots, or repeat if they are `cyclic`."""

    knots: Floats
    heights: Floats
    """Knots × columns."""
    slopes: Floats
    cyclic: bool

    function = "cubics"

    @classmethod
    def cardinal(cls, knots: Floats, *, cyclic: bool) -> Self:
        """The natural or periodic splines whose coefficients are their heights at the knots."""
        heights = np.eye(len(knots) - cyclic)
        heights = np.vstack([heights, heights[: int(cyclic)]])
        spline = scipy.interpolate.CubicSpline(knots - knots[0], heights, bc_type="periodic" if cyclic else "natural")
        return cls(knots, heights, spline(knots - knots[0], 1), cyclic)

    @property
    def width(self) -> int:
        return int(self.heights.shape[1])

    def combined(self, combinations: Floats) -> Self:
        return replace(self, heights=self.heights @ combinations, slopes=self.slopes @ combinations)

    @cached_property
    def _polynomials(self) -> Floats:
        """Pieces × powers × columns, each about its lower knot. The first and the last are the straight ends."""
        gaps, slopes = np.diff(self.knots)[:, None], self.slopes
        chords = np.diff(self.heights, axis=0) / gaps
        pieces = np.zeros((len(self.knots) + 1, 4, self.width))
        pieces[1:, 0], pieces[1:, 1] = self.heights, slopes
        pieces[0] = pieces[1]
        pieces[1:-1, 2] = (3 * chords - 2 * slopes[:-1] - slopes[1:]) / gaps
        pieces[1:-1, 3] = (slopes[:-1] + slopes[1:] - 2 * chords) / gaps**2
        return pieces

    def root(self) -> Floats:
        """On a piece f″ is a straight line, whose mean and half-range give ∫ f″² as a sum of two squares."""
        gaps, pieces = np.diff(self.knots)[:, None], self._polynomials[1:-1]
        half_ranges = 3 * gaps * pieces[:, 3]
        return np.vstack([np.sqrt(gaps) * (2 * pieces[:, 2] + half_ranges), np.sqrt(gaps / 3) * half_ranges])

    def __call__(self, points: Floats, along: int | None = None) -> Floats:
        """At some points, as variables × rows; or the slopes `along` a variable."""
        (x,), pieces = points, self._polynomials
        if along is not None:
            pieces = np.roll(pieces * np.arange(4)[:, None], -1, axis=1)
        table = pieces.reshape(-1, self.width)
        return _in_slices(lambda part: (self._powers(x[part]) @ table).T, len(x), self.width, self.width + 8)

    def _powers(self, x: Floats) -> Any:
        """A sparse matrix, whose row has the four powers of its distance from the knot below, at that piece."""
        knots = self.knots
        if self.cyclic:
            x = np.where((x < knots[0]) | (x > knots[-1]), knots[0] + (x - knots[0]) % (knots[-1] - knots[0]), x)
        piece = knots.searchsorted(x, "right")
        distance = x - np.r_[knots[0], knots][piece]
        powers, places = np.empty((len(x), 4)), np.empty((len(x), 4), np.int32)
        powers[:, 0], places[:, 0] = 1.0, 4 * piece
        for degree in (1, 2, 3):
            np.multiply(powers[:, degree - 1], distance, out=powers[:, degree])
            np.add(places[:, 0], degree, out=places[:, degree])
        pointers = np.arange(0, places.size + 1, 4, dtype=np.int32)
        return scipy.sparse.csr_array((powers.ravel(), places.ravel(), pointers), (len(x), 4 * len(knots) + 4))


@dataclass(frozen=True, eq=False)
class ThinPlate(_Basis):
    """Both its knots and its plane are measured from the `centre`."""

    centre: Floats
    knots: Floats
    """Variables × knots."""
    weights: Floats
    """δ for each knot and then a and b, by columns."""

    function = "thin plate"

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def combined(self, combinations: Floats) -> Self:
        return replace(self, weights=self.weights @ combinations)

    def root(self) -> Floats:
        deltas = self.weights[:-3]
        rough = (self(self.knots + self.centre[:, None]) @ deltas)[:-3, :-3]
        sizes = np.sqrt(np.abs(rough.diagonal()))
        values, vectors = np.linalg.eigh(rough / np.outer(sizes, sizes))
        return np.pad(np.sqrt(np.abs(values))[:, None] * vectors.T * sizes, ((0, 0), (0, 3)))

    def __call__(self, points: Floats, along: int | None = None) -> Floats:
        """As for `Cubics`."""
        centred, deltas, plane = points - self.centre[:, None], self.weights[:-3], self.weights[-3:]

        def work(part: slice) -> Floats:
            own = centred[:, part]
            flat = plane[0] + own.T @ plane[1:] if along is None else plane[1 + along]
            return np.asarray((np.dot(radial(own, self.knots, along), deltas) + flat).T)

        return _in_slices(work, centred.shape[1], self.width, 2 * len(deltas))


def radial(points: Floats, knots: Floats, along: int | None = None) -> Floats:
    """r² log r² for each point and knot, or its slope along a variable."""
    squares = scipy.spatial.distance.cdist(points.T, knots.T, "sqeuclidean")
    logs = np.maximum(squares, TINY)
    np.log(logs, out=logs)
    if along is None:
        return np.asarray(np.multiply(squares, logs, out=logs))
    return np.asarray(2 * (points[along, :, None] - knots[along]) * (logs + 1))


def products(margins: Sequence[Floats]) -> Floats:
    """Each row's products of one column from each margin. The last margin's vary fastest."""
    return reduce(lambda slow, fast: (slow[:, None] * fast).reshape(len(slow) * len(fast), -1), margins)


def _tensor(margins: Sequence[Floats], combinations: Floats) -> Floats:
    entries, width = combinations.shape

    def work(part: slice) -> Floats:
        return combinations.T @ products([own[:, part] for own in margins])

    return _in_slices(work, margins[0].shape[1], width, entries)


@kernel("tensor")
def _tensor_kernel(label: str, *margins: Operand, combinations: Floats) -> Value:
    return _matrix(_tensor([number_columns(own.value, own.label) for own in margins], combinations))


def _tensor_slopes(*margins: Dual, combinations: Floats) -> Any:
    values = [number_columns(own.value, own.label) for own in margins]
    return sum(
        _tensor([*values[:at], own.slopes, *values[at + 1 :]], combinations)
        for at, own in enumerate(margins)
        if own.slope is not None
    )


def _matrix(columns: Floats) -> Matrix:
    return Matrix(columns, numbered(len(columns)))


def _register(basis: type[Cubics | ThinPlate]) -> None:
    def values(label: str, *operands: Operand, **options: Any) -> Value:
        return _matrix(basis(**options)(np.array([x.numbers for x in operands])))

    def slopes(*operands: Dual, **options: Any) -> Any:
        own, points = basis(**options), np.array([x.numbers for x in operands])
        return sum(times(own(points, at), np.ravel(x.slopes)) for at, x in enumerate(operands) if x.slope is not None)

    kernel(basis.function)(values)
    KERNEL_SLOPES[basis.function] = slopes


_register(Cubics)
_register(ThinPlate)
KERNEL_SLOPES["tensor"] = _tensor_slopes
