"""The `Distribution` base class, which broadcasts, leaves out undefined rows, and finds quantiles and far tails.

A tail that underflows is taken to fall geometrically from where it starts. With the mass p, or with the density f of a
variable t that spans the whole line,

    P(Y ≥ y) ≈ p(y) / (1 − p(y + 1) / p(y))        P(T > t) ≈ f(t) / |d log f / dt|

So far out, this moves a normal quantile by about 1e-4 at most.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from glmlite.arrays import Bools, Floats, Ints
from glmlite.families.distributions.quantiles import continuous_quantiles, whole_quantiles

# Below this, scipy's incomplete functions lose their digits.
_UNDERFLOW = 1e-200
# The step of a central difference of the log density, as a share of the distance to the nearer bound.
_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """One distribution for each row. Arguments broadcast against the rows, and a row with a NaN parameter gives NaN.

    A subclass is a frozen dataclass. Its fields that are arrays or distributions have an entry for each row, and
    any others are shared. It defines the methods with an underscore, which see only rows that are `is_defined`, as
    flat arrays, and only values within the `support`. numpy's warnings are off while they run.

    One that has both a density and a mass, such as Tweedie's at zero, also defines `_log_mass`. Its `_log_density` at
    that point is the same.
    """

    name: ClassVar[str]
    is_discrete: ClassVar[bool] = False

    @property
    def support(self) -> tuple[Floats | float, Floats | float]:
        """The least and the greatest value."""
        return 0.0, np.inf

    @property
    def points_per_unit(self) -> Floats | float:
        """If it is discrete, the reciprocal of the step between its values."""
        return 1.0

    @abstractmethod
    def _log_density(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _sf(self, y: Floats) -> Floats:
        """P(Y > y), with its relative precision where it is small."""

    @abstractmethod
    def _rvs(self, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def _mean(self) -> Floats: ...

    @abstractmethod
    def _var(self) -> Floats: ...

    def _is_valid(self) -> Bools | bool:
        """Which rows' parameters, other than by being NaN, give a distribution."""
        return True

    def _log_mass(self, y: Floats) -> Floats:
        return np.full(len(y), -np.inf)

    def _ppf(self, q: Floats) -> Floats:
        return continuous_quantiles(self, q)

    def _log_cdf(self, y: Floats) -> Floats:
        return self._log_tail(self._cdf(y), y, -1)

    def _log_sf(self, y: Floats) -> Floats:
        return self._log_tail(self._sf(y), y, 1)

    def _log_tail(self, tail: Floats, y: Floats, side: int) -> Floats:
        logs = np.log(tail)
        if (is_far := tail < _UNDERFLOW).any():
            far = self.take(is_far)._far_tail(y[is_far], side)
            logs[is_far] = np.where(np.isnan(far), logs[is_far], far)
        return logs

    def _far_tail(self, y: Floats, side: int) -> Floats:
        """The log of the tail above y, or for a `side` of −1 of that up to y. Here t is the log of a distance."""
        low, high = self.support
        distance = np.where(high - y < y - low, y - high, y - low)
        outer, inner = (self._log_density(y + sign * _STEP * distance) for sign in (1, -1))
        far = self._log_density(y) + np.log(np.abs(distance / (1 + (outer - inner) / (2 * _STEP))))
        return np.where(distance == 0, self._log_mass(y), far)

    # The rows.

    @cached_property
    def _per_row(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray | Distribution)}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(own.shape for own in self._per_row.values()))

    @cached_property
    def is_defined(self) -> Bools:
        """Whether each row has a distribution."""
        with np.errstate(all="ignore"):
            is_defined = np.ones(self.shape, dtype=bool) & self._is_valid()
        for value in (getattr(self, field.name) for field in fields(self)):
            if isinstance(value, Distribution):
                is_defined &= value.is_defined
            elif isinstance(value, np.ndarray | float):
                is_defined &= ~np.isnan(value)
        return np.asarray(is_defined)

    def take(self, rows: Any, shape: tuple[int, ...] | None = None) -> Self:
        """Some of the rows, by any of numpy's indices, after broadcasting to a `shape`."""
        shape = self.shape if shape is None else shape
        taken = {
            name: own.take(rows, shape) if isinstance(own, Distribution) else np.broadcast_to(own, shape)[rows]
            for name, own in self._per_row.items()
        }
        return replace(self, **taken)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several distributions of one class, which differ only in what they hold for each row."""
        first, whole = parts[0], [part.take(...) for part in parts]
        columns: dict[str, Any] = {name: [part._per_row[name] for part in whole] for name in first._per_row}
        for name, own in columns.items():
            columns[name] = cls.joined(own) if isinstance(own[0], Distribution) else np.concatenate(own, axis=-1)
        return replace(first, **columns)

    def placed(self, rows: Ints, count: int) -> Self:
        """Its rows at these positions among so many, of which the others are undefined."""

        def spread(own: Any) -> Any:
            if isinstance(own, Distribution):
                return own.placed(rows, count)
            every = np.full(count, np.nan)
            every[rows] = own
            return every

        return replace(self, **{name: spread(own) for name, own in self._per_row.items()})

    def _where(self, wanted: Bools, found: Floats, compute: Callable[[Self], Floats]) -> Floats:
        """Fill in the entries that are wanted."""
        if wanted.any():
            with np.errstate(all="ignore"):
                found[wanted] = compute(self.take(wanted, wanted.shape))
        return found

    def _at(self, y: ArrayLike, method: str, below: float, above: float, *, is_tail: bool = False) -> Floats:
        """A method within the support, and its constant values outside."""
        low, high = self.support
        values, is_defined = np.broadcast_arrays(np.asarray(y, dtype=float), self.is_defined)
        is_known = is_defined & ~np.isnan(values)
        is_below = (values < low) | (values == -np.inf)
        is_above = (values >= high if is_tail else values > high) | (values == np.inf)
        found = np.where(is_known, np.where(is_below, below, above), np.nan)
        wanted = np.asarray(is_known & ~is_below & ~is_above)
        at = np.floor(values[wanted]) if is_tail and isinstance(self, Discrete) else values[wanted]
        return self._where(wanted, found, lambda own: getattr(own, method)(at))

    # What is asked of it.

    def log_density(self, y: ArrayLike) -> Floats:
        """The log of the density, or of the mass where there is one."""
        return self._at(y, "_log_mass" if self.is_discrete else "_log_density", -np.inf, -np.inf)

    def log_mass(self, y: ArrayLike) -> Floats:
        """The log of P(Y = y)."""
        return self._at(y, "_log_mass", -np.inf, -np.inf)

    def cdf(self, y: ArrayLike) -> Floats:
        """P(Y ≤ y)."""
        return self._at(y, "_cdf", 0.0, 1.0, is_tail=True)

    def sf(self, y: ArrayLike) -> Floats:
        """P(Y > y)."""
        return self._at(y, "_sf", 1.0, 0.0, is_tail=True)

    def log_cdf(self, y: ArrayLike) -> Floats:
        """Finite where `cdf` underflows."""
        return self._at(y, "_log_cdf", -np.inf, 0.0, is_tail=True)

    def log_sf(self, y: ArrayLike) -> Floats:
        """Finite where `sf` underflows."""
        return self._at(y, "_log_sf", 0.0, -np.inf, is_tail=True)

    def log_below(self, y: ArrayLike) -> Floats:
        """The log of P(Y < y). Unless it is discrete, only its least value may have mass."""
        return np.where(np.asarray(y) <= self.support[0], -np.inf, 0.0) + self.log_cdf(y)

    def ppf(self, q: ArrayLike) -> Floats:
        """The least y whose `cdf` reaches q. At 0 and 1, the ends of the `support`."""
        low, high = self.support
        shares, is_defined = np.broadcast_arrays(np.asarray(q, dtype=float), self.is_defined)
        found = np.where(is_defined & (shares == 0), low, np.where(is_defined & (shares == 1), high, np.nan))
        wanted = np.asarray(is_defined & (shares > 0) & (shares < 1))
        return self._where(wanted, found, lambda own: own._ppf(shares[wanted]))

    def rvs(self, rng: np.random.Generator, shape: tuple[int, ...] | None = None) -> Floats:
        """A draw for each row, or for each entry of a `shape` to which the rows broadcast."""
        wanted = np.broadcast_to(self.is_defined, self.shape if shape is None else shape)
        return self._where(wanted, np.full(wanted.shape, np.nan), lambda own: own._rvs(rng))

    def mean(self) -> Floats:
        return self._where(self.is_defined, np.full(self.shape, np.nan), lambda own: own._mean())

    def var(self) -> Floats:
        return self._where(self.is_defined, np.full(self.shape, np.nan), lambda own: own._var())


class FromLogTails(Distribution):
    """One that computes the logs of its tails, and not the tails themselves."""

    @abstractmethod
    def _log_cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _log_sf(self, y: Floats) -> Floats: ...

    def _cdf(self, y: Floats) -> Floats:
        return np.exp(self._log_cdf(y))

    def _sf(self, y: Floats) -> Floats:
        return np.exp(self._log_sf(y))


@dataclass(frozen=True, eq=False)
class Discrete(Distribution):
    """A distribution on the whole numbers, which are all that `_log_density` and the tails are given."""

    is_discrete = True

    def _log_mass(self, y: Floats) -> Floats:
        return np.where(y == np.floor(y), self._log_density(np.floor(y)), -np.inf)

    def _ppf(self, q: Floats) -> Floats:
        return whole_quantiles(self, q)

    def _far_tail(self, y: Floats, side: int) -> Floats:
        start = y + (side > 0)
        first, second = self.log_mass(start), self.log_mass(start + side)
        return np.asarray(first - np.log(-np.expm1(second - first)))

    def log_below(self, y: ArrayLike) -> Floats:
        return self.log_cdf(np.ceil(y) - 1)
