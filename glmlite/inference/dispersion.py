"""A test of whether counts vary as much as their model says.

With the mean m and the variance V of its distribution, each row has the excess

    a = [(y − m)² − V − V′ (y − m)] / V

whose mean is the dispersion less 1. The term in V′ = dV/dm, which only a family has, takes out the part that goes with
the error of the mean. The mean excess is referred to

    Poisson     the normal distribution, over its own standard error (Cameron and Trivedi, 1990)
    binomial    a gamma distribution with its first three cumulants, less the part that the leverages take up. For
                n trials, a has the variance 2 (n − 1) / n and the third cumulant 4 (n − 1) (γ² + 2n − 4) / n², where
                γ² = (1 − 2μ)² / (μ (1 − μ)).
    any other   its values in refits to responses drawn from the model, since θ or a group's effect takes up much of
                the excess. So is a binomial's where it is too skewed for the gamma.

Against the variance m + α mᵖ, a Poisson's excess is instead regressed on mᵖ⁻¹, with no intercept.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import generator_of, require_count
from glmlite.arrays import Bools, Floats
from glmlite.engine import progress
from glmlite.errors import DataError, GlmliteError
from glmlite.families import Binomial, Poisson
from glmlite.fitting.capabilities import HasFamily, HasLeverage
from glmlite.fitting.description import OVERDISPERSION
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.inference.diagnostics import influence
from glmlite.inference.quantile_residuals import Observed
from glmlite.inference.resampling.draws import Simulated
from glmlite.inference.resampling.parametric import Samples
from glmlite.inference.resampling.units import in_turns
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import Facts, HypothesisTest, NamedFrame, Section
from glmlite.report.format import format_p_value

_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS = 199, 19, 1_000_000
# Beyond this skewness, three cumulants do not describe the tails.
_MOST_SKEWED = 1.5
# Below this p-value, the printout says what to try next.
_ADVISED_BELOW = 0.05
_HIGHEST_POWER = 10
_ALTERNATIVES = {"greater": "more", "less": "less", "two-sided": "more or less"}


@dataclass(frozen=True, eq=False, repr=False)
class DispersionTest(HypothesisTest):
    """A test of a model's variance. Its `statistic` is z: the excess over its standard deviation under the model.

    Attributes
    ----------
    dispersion : float
        The responses' variance as a multiple of the model's.
    method : str
        Where the p-value comes from.
    advice : str
        What to try next, if the p-value is below 0.05.
    alpha : float or None
        With ``power=``, the α of the variance μ + α μᵖ.
    """

    dispersion: float
    method: str
    advice: str
    alpha: float | None = None

    def _facts(self) -> Facts:
        facts = {
            "Hypothesis": self.hypothesis,
            "Method": self.method,
            "Dispersion": f"{self.dispersion:.4g}",
            **({} if self.alpha is None else {"alpha": f"{self.alpha:.4g}"}),
            "z": f"{self.statistic:.5g}",
            "p-value": format_p_value(self.pvalue),
        }
        return Facts(self.name, tuple(facts.items()), (self.advice,) if self.advice else ())

    def _sections(self) -> list[Section]:
        alpha = {} if self.alpha is None else {"alpha": self.alpha}
        table = pd.DataFrame(
            {"dispersion": self.dispersion, **alpha, "z": self.statistic, "p_value": self.pvalue}, [""]
        )
        heading = [self.name, f"Hypothesis: {self.hypothesis}", f"Method: {self.method}"]
        return NamedFrame.of(table, heading, notes=self._facts().notices)._sections()


@knows_habits
def dispersion_test(
    model: Result, *, alternative: str = "greater", power: float | None = None, n: int | None = None, rng: Any = None
) -> DispersionTest:
    """Test whether counts, or successes in several trials, vary more than the model allows.

    For a Poisson GLM this is ``AER::dispersiontest``. A binomial GLM has a formula too. Any other model is fitted
    again to responses drawn from it, which allows for θ, the zeros' part or the random effects having been estimated.

    Parameters
    ----------
    model : fitted model
    alternative : {"greater", "less", "two-sided"}, default "greater"
    power : float, optional
        For a Poisson GLM, tests α in the variance μ + α μᵖ, as AER's ``trafo``. 2 is the negative binomial's.
    n : int, optional
        The number of draws, which is 199 where they are needed. Given, they are used for any model, as suits a
        Poisson fit with few rows for its coefficients.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    DispersionTest

    Examples
    --------
    >>> test = gl.dispersion_test(gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson"))
    >>> round(test.dispersion, 2), round(test.statistic, 2)
    (3.94, 4.58)
    """
    fitted = state_of(model, "dispersion_test", HasDistribution).require_errors("dispersion_test")
    require_choice("alternative", alternative, list(_ALTERNATIVES))
    if n is not None:
        require_count("n", n, _FEWEST_DRAWS, _MOST_DRAWS)
    if power is not None:
        _require_power(fitted, power, n)
    seed = generator_of(rng).integers(2**32, size=4).tolist()
    with fitted.computing("Testing"):
        observed = _testable(fitted)
        excess = _Excess.of(fitted, observed)
        if power is not None:
            found = _by_regression(excess, power)
        else:
            found = (None if n else _by_formula(fitted, excess)) or _by_draws(fitted, excess, n or _DRAWS, seed)
    tails = {"greater": found.above, "less": found.below, "two-sided": min(2 * found.above, 2 * found.below, 1.0)}
    pvalue, form = float(tails[alternative]), observed.distribution.name
    advice = _advice(fitted, is_over=found.above < found.below) if pvalue < _ADVISED_BELOW else ""
    hypothesis = f"the dispersion is 1, rather than {_ALTERNATIVES[alternative]}"
    if power is not None:
        hypothesis = f"alpha is 0 in the variance mu + alpha * mu^{power:g}, rather than {_ALTERNATIVES[alternative]}"
    name = f"Dispersion test of the {form} model {fitted.label}"
    test = name, hypothesis, float(found.z), None, pvalue
    return DispersionTest(*test, float(found.dispersion), found.method, advice, None if power is None else found.alpha)


def _require_power(fitted: HasDistribution, power: object, n: int | None) -> None:
    if not (isinstance(power, int | float | np.integer | np.floating) and 0 <= power <= _HIGHEST_POWER):
        raise GlmliteError(f"power={power!r} must be a number from 0 to {_HIGHEST_POWER}, such as 2.")
    if n or not (has(fitted, HasLeverage) and isinstance(fitted.family, Poisson)):
        raise GlmliteError("power= is for the regression test of a Poisson GLM, which has no n=. Leave it out.")


def _testable(fitted: HasDistribution) -> Observed:
    if not fitted.fixed_dispersion and not (has(fitted, HasFamily) and fitted.theta):
        raise GlmliteError(
            "dispersion_test needs a model that fixes its variance, as the Poisson and the binomial do. This one "
            "estimates its dispersion, which therefore fits: see model.dispersion, and gl.plot(model, 'quantile')."
        )
    observed = Observed.of(fitted, "dispersion_test")
    distribution, is_used = observed.distribution, observed.repeats > 0
    if not distribution.is_discrete:
        raise GlmliteError(
            f"dispersion_test needs counts, and the {distribution.name} distribution is continuous. Check its fit with "
            "gl.plot(model, 'quantile')."
        )
    if not (is_used & (distribution.support[1] > 1)).any():
        raise GlmliteError(
            "dispersion_test needs several trials in a row, as the mean of a 0/1 response fixes its variance. If rows "
            "come in groups, count each group's successes, or try gl.fit_mixed with a term such as (1 | group)."
        )
    if fitted.trials_response and fitted.uses_weights and observed.rows.values(lambda b: b.weights != b.trials).any():
        raise DataError(
            "dispersion_test cannot tell what weights= mean beside two columns of counts. If they count repeated rows, "
            "pass them as freq_weights=."
        )
    if fitted.df_resid < 1 or not (is_used & (distribution.var() > 0)).any():
        raise DataError("dispersion_test needs residuals, and the model fits every row exactly. Fit fewer terms.")
    return observed


class _Excess(NamedTuple):
    """Of the rows that can show one."""

    values: Floats
    repeats: Floats
    means: Floats
    most: Floats
    """The greatest possible response."""
    is_used: Bools
    """Which of the fit's rows these are."""

    @classmethod
    def of(cls, fitted: HasDistribution, observed: Observed) -> "_Excess":
        distribution = observed.distribution
        means, variances = distribution.mean(), distribution.var()
        most, slopes = np.full(len(means), distribution.support[1]), np.zeros(len(means))
        if has(fitted, HasFamily):
            mu = means / most if fitted.trials_response else means
            slopes = fitted.family.variance_slope(mu) / distribution.points_per_unit
        residuals, is_used = observed.y - means, (observed.repeats > 0) & (variances > 0) & (most > 1)
        values = residuals * (residuals - slopes) / variances - 1
        return cls(values[is_used], observed.repeats[is_used], means[is_used], most[is_used], is_used)

    @property
    def mean(self) -> float:
        return float(self.values @ self.repeats / self.repeats.sum())


class _Found(NamedTuple):
    dispersion: float
    z: float
    above: float
    below: float
    """The probabilities of so large an excess, and of so small a one."""
    method: str
    alpha: float | None = None


def _by_regression(excess: _Excess, power: float) -> _Found:
    x, repeats, special = excess.means ** (power - 1), excess.repeats, scipy.special
    squares = x**2 @ repeats
    alpha = float(x * excess.values @ repeats / squares)
    z = alpha / np.sqrt((excess.values - alpha * x) ** 2 @ repeats / (repeats.sum() - 1) / squares)
    return _Found(1 + excess.mean, z, special.ndtr(-z), special.ndtr(z), "Cameron and Trivedi's regression", alpha)


def _by_formula(fitted: HasDistribution, excess: _Excess) -> _Found | None:
    if not has(fitted, HasLeverage):
        return None
    count, special = excess.repeats.sum(), scipy.special
    if isinstance(fitted.family, Poisson):
        return _by_regression(excess, 1)
    if not isinstance(fitted.family, Binomial):
        return None
    trials, mu = excess.most, excess.means / excess.most
    # The share of a row's variance that lies between its trials, which is all that can show an excess.
    shares, hat = 1 - 1 / trials, influence(fitted.as_result())["hat"].to_numpy()[excess.is_used]
    total = shares @ excess.repeats
    left = 1 - shares * hat @ excess.repeats / total
    third = 4 * shares / trials * ((1 - 2 * mu) ** 2 / (mu * (1 - mu)) + 2 * trials - 4) @ excess.repeats * left
    variance, surplus = 2 * total * left, excess.mean * count + total * (1 - left)
    # With two trials at a probability of a half there is no skew, and the gamma becomes the normal.
    if not (skewness := max(float(third / variance**1.5), 1e-4)) < _MOST_SKEWED:
        return None
    z, shape = surplus / np.sqrt(variance), 4 / skewness**2
    at = max(shape + z * np.sqrt(shape), 0.0)
    tails = special.gammaincc(shape, at), special.gammainc(shape, at)
    return _Found(1 + surplus / (count * left), z, *tails, "Pearson's statistic, by its first three cumulants")


def _by_draws(fitted: HasDistribution, excess: _Excess, n: int, seed: list[int]) -> _Found:
    draws = Simulated(fitted, seed, Samples.of(fitted, "dispersion_test"))

    def of_draw(number: int) -> float:
        fit = draws.fit(number).found
        return np.nan if fit is None else _Excess.of(fit, Observed.of(fit, "dispersion_test")).mean

    each = in_turns(of_draw, range(n), fitted)
    values = np.array([next(each) for _ in progress.counted(range(n), "draw")])
    values = values[np.isfinite(values)]
    if len(values) < n / 2:
        raise DataError(
            f"dispersion_test fits the model to responses drawn from it, and {n - len(values):,} of {n:,} such fits "
            "failed. Fit a simpler model, or look at gl.plot(model, 'quantile')."
        )
    # Draws that tie with the data, as those of small counts can, count against both alternatives.
    is_tied = np.isclose(values, excess.mean, 1e-9, 1e-12)
    above, below = (
        (1 + (own | is_tied).sum()) / (1 + len(values)) for own in (values > excess.mean, values < excess.mean)
    )
    z, failed = (excess.mean - values.mean()) / values.std(ddof=1), n - len(values)
    method = f"refits to {len(values):,} draws from the model" + f", as {failed:,} more failed" * bool(failed)
    return _Found((1 + excess.mean) / (1 + values.mean()), z, above, below, method)


def _advice(fitted: HasDistribution, *, is_over: bool) -> str:
    """What to try next, by what the model has and lacks."""
    has_trials, is_mixed = bool(fitted.trials_response), has(fitted, HasRandomEffects)
    has_spread = OVERDISPERSION in fitted.extension.extras or (has(fitted, HasFamily) and fitted.theta is not None)
    is_plain = has(fitted, HasFamily) and not (has_spread or is_mixed)
    quasi = f"family='quasi{'binomial' if has_trials else 'poisson'}'"
    if not is_over:
        if is_plain:
            return f"The responses vary less than the model says, so its errors are too wide. Try {quasi}."
        return "The responses vary less than the model says. Look for a limit on them, or for too many terms."
    if has_spread:
        way = "Look for outliers or a missing term in gl.plot(model, 'quantile')"
    elif has_trials:
        way = "Try an effect for each row, as in (1 | row)" if is_mixed else f"Try gl.fit_beta_binomial, or {quasi}"
    else:
        way = "Try family='negative.binomial'" + ", or for many zeros gl.fit_zero_inflated" * is_plain
    return f"The variance is too large for this model. {way}."
