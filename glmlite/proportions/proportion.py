"""One proportion, or a million: by maximum likelihood, or under a beta prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.threads import computing
from glmlite.errors import DataWarning, GlmliteError, plural, require_level, warn
from glmlite.proportions.counts import Counts
from glmlite.proportions.empirical_prior import FittedPrior, fit_beta_prior
from glmlite.proportions.intervals import INTERVALS, beta_quantile, confidence_bound, exact_p_value
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import Displayed, Exported, Facts, HypothesisTest, NamedFrame, Section

_PRIORS = {"laplace": (1.0, 1.0), "jeffreys": (0.5, 0.5)}
_RELATIONS = {"two-sided": "is", "less": "is at least", "greater": "is at most"}
# A display lists this many items, since there may be millions.
_SHOWN = 5


@knows_habits
def proportion(
    k: Any, n: Any, prior: str | tuple[float, float] | None = None, interval: str | None = None, level: float = 0.95
) -> "Proportion":
    """Estimate the probability of success from k successes in n trials.

    Parameters
    ----------
    k, n : int, array_like or Series
        Successes and trials. Series are matched by their index. An item with a missing count gives NaN.
    prior : {"laplace", "jeffreys", "empirical"} or (a, b), optional
        A beta prior, with density proportional to θ^(a−1) (1−θ)^(b−1). Laplace's is (1, 1) and Jeffreys' is
        (½, ½). The empirical prior is fitted to all the items, and is the one to use for many rare rates.
        Without a prior, the estimate is k / n.
    interval : {"exact", "wilson", "agresti-coull", "wald"}, optional
        The confidence interval, where there is no prior. The default is Clopper and Pearson's exact one.
        With a prior, the interval is the posterior's equal-tailed credible interval.
    level : float, default 0.95

    Returns
    -------
    Proportion

    Examples
    --------
    >>> rate = gl.proportion(7, 20)
    >>> np.round([rate.estimate, rate.lower, rate.upper], 3).tolist()
    [0.35, 0.154, 0.592]
    >>> gl.proportion([0, 1], [100, 3], prior="laplace").estimate.round(3).tolist()
    [0.01, 0.4]
    """
    require_level(level)
    if prior is None:
        interval = "exact" if interval is None else str(interval).lower()
        require_choice("interval", interval, list(INTERVALS))
    elif interval is not None:
        raise GlmliteError(
            f"interval={interval!r} is a confidence interval, and a prior gives a credible one. "
            "Leave out one of the two."
        )
    with np.errstate(all="ignore"):
        counts = Counts.read(k, n)
        fitted = None if prior is None else _beta_prior(prior, counts)
    if fitted and fitted.notice:
        warn(fitted.notice, DataWarning)
    return Proportion(counts, fitted[:2] if fitted else None, interval, level)


def _beta_prior(prior: Any, counts: Counts) -> FittedPrior:
    if isinstance(prior, str):
        name = prior.lower()
        require_choice("prior", name, [*_PRIORS, "empirical"])
        if name in _PRIORS:
            return FittedPrior(*_PRIORS[name])
        if len(counts.trials) < 2:
            raise GlmliteError("An empirical prior is fitted to many items. For one, use prior='jeffreys'.")
        return fit_beta_prior(counts.successes, counts.trials)
    shapes = list(prior) if isinstance(prior, tuple | list | pd.Series | np.ndarray) and np.iterable(prior) else []
    if len(shapes) != 2 or not all(isinstance(shape, Real) and 0 < float(shape) < np.inf for shape in shapes):
        raise GlmliteError(f"prior={prior!r} must be a name, or two positive numbers (a, b).")
    return FittedPrior(float(shapes[0]), float(shapes[1]))


@dataclass(frozen=True, eq=False, repr=False)
class Proportion(Displayed, Exported):
    """Estimated proportions. Values are floats, arrays or Series, as the counts were.

    Attributes
    ----------
    prior : (float, float) or None
        The beta prior's (a, b).
    interval : str or None
        The kind of confidence interval, where there is no prior.
    level : float
    """

    _counts: Counts
    prior: tuple[float, float] | None
    interval: str | None
    level: float

    @cached_property
    def _shapes(self) -> tuple[Floats, Floats]:
        """The posterior's shape parameters: successes and failures, with the prior's added."""
        a, b = self.prior or (0, 0)
        counts = self._counts
        return counts.successes + a, counts.trials - counts.successes + b

    @cached_property
    def _estimate(self) -> Floats:
        a, b = self._shapes
        return np.divide(a, a + b, out=np.full_like(a, np.nan), where=a + b > 0)

    def _bound(self, q: float, items: slice = slice(None)) -> Floats:
        a, b = (shape[items] for shape in self._shapes)
        with computing("Computing intervals"):
            return confidence_bound(a, a + b, self.interval, q) if self.interval else beta_quantile(a, b, q)

    @cached_property
    def _lower(self) -> Floats:
        return self._bound((1 - self.level) / 2)

    @cached_property
    def _upper(self) -> Floats:
        return self._bound((1 + self.level) / 2)

    @property
    def estimate(self) -> Any:
        """The share k / n, or the posterior mean (k + a) / (n + a + b)."""
        return self._counts.like_input(self._estimate, "estimate")

    @property
    def lower(self) -> Any:
        """The interval's lower end."""
        return self._counts.like_input(self._lower, "lower")

    @property
    def upper(self) -> Any:
        """The interval's upper end."""
        return self._counts.like_input(self._upper, "upper")

    @property
    def posterior(self) -> Any:
        """Beta(k + a, n − k + b) as a frozen scipy distribution; None without a prior."""
        return scipy.stats.beta(*map(self._counts.plain, self._shapes)) if self.prior else None

    def predictive(self, trials: Any) -> Any:
        """The distribution of the successes in further trials.

        Parameters
        ----------
        trials : int or array_like

        Returns
        -------
        frozen scipy distribution
            Binomial at the estimate or, with a prior, beta-binomial, which allows for the rate's uncertainty.

        Examples
        --------
        >>> clicks = gl.proportion(0, 100, prior="laplace").predictive(50)
        >>> round(float(clicks.sf(0)), 3)  # The chance of at least one in 50 more views.
        0.331
        """
        counts = self._counts
        further = counts.matched(trials, "trials")
        counts.refuse(np.isnan(further), further, "trials cannot be missing")
        counts.require_whole("trials", further)
        whole = np.rint(further).astype(np.int64).reshape(counts.shape)
        if self.prior:
            return scipy.stats.betabinom(whole, *map(counts.plain, self._shapes))
        return scipy.stats.binom(whole, counts.plain(self._estimate))

    def test(self, p: Any = 0.5, *, alternative: str = "two-sided") -> HypothesisTest:
        """The exact binomial test, as R's ``binom.test``. It uses the counts alone, never the prior.

        Parameters
        ----------
        p : float or array_like, default 0.5
            The probability of success under the hypothesis.
        alternative : {"two-sided", "less", "greater"}, default "two-sided"

        Returns
        -------
        HypothesisTest

        Examples
        --------
        >>> round(gl.proportion(7, 20).test(0.6).pvalue, 3)
        0.037
        """
        counts = self._counts
        alternative = str(alternative).replace(".", "-")
        require_choice("alternative", alternative, list(_RELATIONS))
        null = counts.matched(p, "p")
        counts.refuse(~((null >= 0) & (null <= 1)), null, "p must lie between 0 and 1")
        with computing("Testing"):
            p_values = exact_p_value(counts.successes, counts.trials, null, alternative)
        value = f"{null[0]:g}" if np.ndim(p) == 0 and len(null) else "p"
        hypothesis = f"the probability of success {_RELATIONS[alternative]} {value}"
        return HypothesisTest(
            "Exact binomial test",
            hypothesis,
            counts.like_input(counts.successes, "k"),
            None,
            counts.like_input(p_values, "pvalue"),
        )

    def to_frame(self) -> NamedFrame:
        """A row for each item, with the columns ``k``, ``n``, ``estimate``, ``lower`` and ``upper``.

        With a prior there is also ``weight``, the share n / (n + a + b) that the data gets against its mean.

        Examples
        --------
        >>> gl.proportion([1, 7], 20).to_frame().round(3)
           k   n  estimate  lower  upper
        0  1  20      0.05  0.001  0.249
        1  7  20      0.35  0.154  0.592
        """
        counts = self._counts
        whole: Any = float if np.isnan(counts.trials).any() else np.int64
        columns = {
            "k": counts.successes.astype(whole),
            "n": counts.trials.astype(whole),
            "estimate": self._estimate,
            "lower": self._lower,
            "upper": self._upper,
        }
        if self.prior:
            columns["weight"] = counts.trials / (counts.trials + sum(self.prior))
        notes = [f"Prior: {self._prior_in_words()}", f"Lower and upper: {self._interval_name()}"]
        title = "Proportions" if counts.shape else "Proportion"
        return NamedFrame.of(pd.DataFrame(columns, counts.index, copy=True), [title], notes=notes)

    def _sections(self) -> list[Section]:
        return self.to_frame()._sections()

    def _interval_name(self) -> str:
        kind = f"{INTERVALS[self.interval]} confidence" if self.interval else "credible"
        return f"{100 * self.level:g}% {kind} interval"

    def _prior_in_words(self) -> str:
        if self.prior:
            return f"Beta({self.prior[0]:.4g}, {self.prior[1]:.4g}), so the estimate is the posterior mean"
        return "none, so the estimate is k / n"

    def _facts(self) -> Facts:
        facts = [("Prior", self._prior_in_words()), ("In brackets", self._interval_name()), *self._first_items()]
        count = len(self._counts.trials)
        if count > _SHOWN:
            facts.append(("...", f"{count - _SHOWN:,} more in .to_frame()"))
        return Facts(plural(count, "proportion") if self._counts.shape else "Proportion", tuple(facts))

    def _first_items(self) -> list[tuple[str, str]]:
        """Their labels and values. The intervals of the others are not computed."""
        counts = self._counts
        positions = range(_SHOWN) if counts.shape else ["Estimate"]
        labels = positions if counts.index is None else counts.index[:_SHOWN]
        ends = (self._bound((1 + side * self.level) / 2, slice(_SHOWN)) for side in (-1, 1))
        items = zip(labels, counts.successes, counts.trials, self._estimate, *ends, strict=False)
        return [
            (str(label), f"{estimate:.4g} [{lower:.4g}, {upper:.4g}] from {k:,.0f} of {n:,.0f}")
            for label, k, n, estimate, lower, upper in items
        ]


def counts_of(rates: Proportion) -> Counts:
    """The successes and trials that the estimates came from."""
    return rates._counts


def select_items(rates: Proportion, items: Ints) -> Proportion:
    """The items at these positions, without their labels, under the same prior or kind of interval."""
    counts = rates._counts
    return replace(rates, _counts=Counts(counts.successes[items], counts.trials[items], (len(items),), None))
