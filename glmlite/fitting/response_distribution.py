"""The distribution that a user gets, with the names and the broadcasting of a frozen one of scipy's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmlite.arguments import generator_of
from glmlite.arrays import Floats
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, plural, type_name
from glmlite.families.distributions import Distribution
from glmlite.fitting.estimates import upper_share
from glmlite.report import Displayed, Facts

# Above this, every float is whole, whether or not it is a count.
_LARGEST_EXACT_INTEGER = 2**53
_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class ResponseDistribution(Displayed):
    """The distribution of the response in each of some rows, as a result's ``distribution`` gives it.

    Its methods are those of a frozen distribution in ``scipy.stats``, and give arrays whose last axis is the rows.
    So a number is used for every row, an array as long as the rows has a value for each, and a column of values gives
    a table. A row that has a missing input, no weight or no valid mean gives NaN.

    Attributes
    ----------
    index : pandas.Index
        The rows' labels.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
    >>> breaks = model.distribution({"wool": ["A", "B"]})
    >>> breaks.sf([[30], [40]]).round(3).tolist()
    [[0.527, 0.149], [0.049, 0.002]]
    """

    _rows: Distribution
    index: "pd.Index[Any]"
    _response: str

    def _facts(self) -> Facts:
        first, more = self._rows.take(slice(_SHOWN)), ", ..." * (len(self.index) > _SHOWN)
        moments = {"Mean": first.mean(), "Std. deviation": np.sqrt(first.var())}
        facts = [(label, ", ".join(f"{value:.4g}" for value in own) + more) for label, own in moments.items()]
        return Facts(
            f"Distribution of {self._response} in {plural(len(self.index), 'row')}", (("Form", self._rows.name), *facts)
        )

    def _values(self, given: ArrayLike) -> Floats:
        try:
            values = np.asarray(given, dtype=float)
        except (TypeError, ValueError):
            raise GlmliteError(f"A distribution takes numbers, and this {type_name(given)} has others.") from None
        count = len(self.index)
        if values.ndim and count != 1 and values.shape[-1] not in (1, count):
            raise GlmliteError(
                f"There are {values.shape[-1]:,} values for {plural(count, 'row')}. To have every value in every row, "
                "pass them as a column, as in np.arange(10)[:, None]."
            )
        size = values.size * (1 if values.ndim and values.shape[-1] == count else count)
        require_memory(12 * size, f"A table of {size:,} values", "Ask for fewer rows at once.")
        return values

    def logpmf(self, k: ArrayLike) -> Floats:
        """The log of `pmf`.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).logpmf(25).round(2).tolist()
        [-3.16, -2.53]
        """
        if not (self._rows.is_discrete or (self._rows.log_mass(0.0) > -np.inf).any()):
            raise GlmliteError(f"The {self._rows.name} distribution is continuous. Use pdf, or cdf for a probability.")
        return self._rows.log_mass(self._values(k))

    def pmf(self, k: ArrayLike) -> Floats:
        """The probability of exactly k.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).pmf(25).round(3).tolist()
        [0.042, 0.079]
        """
        return np.exp(self.logpmf(k))

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log of `pdf`.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "Gamma")
        >>> model.distribution({"wool": ["A", "B"]}).logpdf(25).round(2).tolist()
        [-3.46, -3.35]
        """
        if self._rows.is_discrete:
            raise GlmliteError(f"The {self._rows.name} distribution is discrete. Use pmf.")
        return self._rows.log_density(self._values(x))

    def pdf(self, x: ArrayLike) -> Floats:
        """The density at x. At a Tweedie distribution's zero, it is the probability.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "Gamma")
        >>> model.distribution({"wool": ["A", "B"]}).pdf(25).round(3).tolist()
        [0.032, 0.035]
        """
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """The probability of x or less.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).cdf(25).round(3).tolist()
        [0.16, 0.532]
        """
        return self._rows.cdf(self._values(x))

    def sf(self, x: ArrayLike) -> Floats:
        """The probability of more than x, which keeps its digits where it is small.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).sf(40).round(3).tolist()
        [0.049, 0.002]
        """
        return self._rows.sf(self._values(x))

    def logcdf(self, x: ArrayLike) -> Floats:
        """The log of `cdf`, which is finite where that underflows.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).logcdf(0).round(1).tolist()
        [-31.0, -25.3]
        """
        return self._rows.log_cdf(self._values(x))

    def logsf(self, x: ArrayLike) -> Floats:
        """The log of `sf`, which is finite where that underflows.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).logsf(1000).round().tolist()
        [-2511.0, -2712.0]
        """
        return self._rows.log_sf(self._values(x))

    def ppf(self, q: ArrayLike) -> Floats:
        """The least value whose `cdf` reaches q. At 0 and 1, the least and the greatest possible value.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).ppf(0.9).tolist()
        [38.0, 32.0]
        """
        shares = self._values(q)
        if ((shares < 0) | (shares > 1)).any():
            raise GlmliteError("ppf takes probabilities from 0 to 1, such as 0.9 for the 90th percentile.")
        return self._rows.ppf(shares)

    def interval(self, confidence: float = 0.95) -> tuple[Floats, Floats]:
        """The quantiles that leave out at most half of the rest on each side, with the estimates taken as known.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).interval(0.9)[1].tolist()
        [40.0, 34.0]
        """
        share = upper_share(confidence)
        return self.ppf(1 - share), self.ppf(share)

    def mean(self) -> Floats:
        """The mean, which with trials is that of the successes.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).mean().round(1).tolist()
        [31.0, 25.3]
        """
        return self._rows.mean()

    def var(self) -> Floats:
        """The variance.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).var().round(1).tolist()
        [31.0, 25.3]
        """
        return self._rows.var()

    def std(self) -> Floats:
        """The standard deviation.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).std().round(1).tolist()
        [5.6, 5.0]
        """
        return np.sqrt(self.var())

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Any = None, *, rng: Any = None) -> Any:
        """Independent draws: one for each row, or an array of a `size` such as ``(1000, rows)``.

        The seed or generator is `rng`, or as in scipy, `random_state`.

        Examples
        --------
        >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), "poisson")
        >>> model.distribution({"wool": ["A", "B"]}).rvs((1000, 2), rng=0).mean(axis=0).round().tolist()
        [31.0, 25.0]
        """
        count = len(self.index)
        shape = (count,) if size is None else tuple(np.atleast_1d(size).tolist())
        if not (shape and all(type(own) is int and own >= 0 for own in shape) and count in (1, shape[-1])):
            raise GlmliteError(
                f"size={size!r} must be whole numbers that end in that of the rows, as in (1000, {count})."
            )
        require_memory(6 * int(np.prod(shape, dtype=float)), f"An array of the size {shape}", "Draw in batches.")
        return as_counts(drawn(self._rows, generator_of(random_state if rng is None else rng), shape))


def drawn(distribution: Distribution, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """As `rvs`, with numpy's refusal of a vast count in our words."""
    try:
        return distribution.rvs(rng, shape)
    except GlmliteError:
        raise
    except ValueError as error:
        largest = np.nanmax(distribution.mean())
        raise DataError(
            f"A mean of {largest:.3g} is too large to draw from. Check the model for a vast variance."
        ) from error


def as_counts(draws: Floats) -> Any:
    """Integers, if every draw is one."""
    are_counts = (draws == np.rint(draws)).all() and np.abs(draws).max(initial=0) < _LARGEST_EXACT_INTEGER
    return draws.astype(np.int64) if are_counts else draws
