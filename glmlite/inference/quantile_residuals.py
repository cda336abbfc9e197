"""Dunn and Smyth's residuals, Φ⁻¹(P(Y < y) + U P(Y = y)) for a uniform U, from the logs of the nearer tail.

A mixed model's estimated effects have followed the noise, so residuals given those are too small. Given one draw of
the effects from their distribution after the data, they are independent and normal again (Waagepetersen, 2006).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arguments import generator_of
from glmlite.arrays import EPS, Floats
from glmlite.errors import DataError, GlmliteError, plural
from glmlite.families.counts import is_whole
from glmlite.families.distributions import Distribution
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import has
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.inference.drawn_effects import drawn_effects
from glmlite.refusals import knows_habits, require_choice


@knows_habits
def quantile_residuals(model: Result, *, random: bool | str | None = None, rng: Any = None) -> "pd.Series[float]":
    """Give each response's place in its fitted distribution as a normal quantile, as ``statmod::qresiduals`` does.

    If the model is right these are standard normal, whatever the family, and however small the counts.

    Parameters
    ----------
    model : fitted model
        It must have a distribution, which quasi families have not.
    random : {"drawn", True, False, "marginal"}, optional
        For a mixed model. The default gives the groups one draw of their effects, given the data. The others are as
        for ``distribution``: True makes the residuals too small, and ``"marginal"`` leaves a group's correlated.
    rng : int or numpy.random.Generator, optional
        A value that has a probability of its own gets a random place within it.

    Returns
    -------
    pandas.Series
        For each row of the fit; NaN where it has no weight. Under frequency weights, that of one of its observations.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool + tension", gl.datasets.warpbreaks(), "poisson")
    >>> round(float(gl.quantile_residuals(model, rng=0).std()), 1)
    2.0
    """
    fitted, generator = state_of(model, "quantile_residuals", HasDistribution), own_stream(rng)
    with fitted.computing("Computing"):
        observed = Observed.of(fitted, "quantile_residuals")
        distribution = distribution_for_residuals(fitted, observed.rows, random, generator)
        found = normal_scores(distribution, observed.y, generator.random(len(observed.y)))
    return pd.Series(found, observed.rows.index, name="resid_quantile")


def own_stream(rng: Any) -> np.random.Generator:
    """Simulated data may have been drawn from the same seed, whose first numbers would then go with the responses."""
    return np.random.default_rng(generator_of(rng).integers(2**32, size=4))


@dataclass(frozen=True, eq=False)
class Observed:
    """A fit's responses, on the scale of their distribution."""

    rows: ResponseRows
    distribution: Distribution
    y: Floats
    """NaN in a row without weight or without a distribution."""
    repeats: Floats
    """The frequency weights, times any prior weights that are not in the distribution; and zero in those rows."""

    @classmethod
    def of(cls, fitted: HasDistribution, function: str) -> "Observed":
        """Refuses fractions where the distribution counts things."""
        rows = fitted.response_rows(function)
        distribution = rows.distribution(fitted.block_distribution)
        weights = rows.values(fitted.multipliers)
        repeats = rows.values(lambda block: block.freq_weights) * distribution.is_defined
        repeats *= weights > 0 if fitted.uses_weights else weights
        y, points = np.where(repeats > 0, rows.values(fitted.observations), np.nan), distribution.points_per_unit
        if not distribution.is_discrete:
            return cls(rows, distribution, y, repeats)
        if fractions := int((~is_whole(y * points) & (repeats > 0)).sum()):
            way_out = (
                "Give proportions their numbers of trials as weights=, or use gl.fit_beta."
                if fitted.trials_response
                else "Fit whole counts, with exposure= for rates and freq_weights= for repeats; a row of weight w is "
                "taken for the mean of w counts."
            )
            raise DataError(
                f"{function} needs responses that the {distribution.name} distribution can have, but the count is a "
                f"fraction in {plural(fractions, 'row')}. {way_out}"
            )
        return cls(rows, distribution, np.rint(y * points) / points, repeats)


def normal_scores(distribution: Distribution, y: Floats, shares: Floats) -> Floats:
    """The residuals, with these shares of each value's own probability counted as below it."""
    shares, mass = shares.clip(EPS, 1 - EPS), distribution.log_mass(y)
    below = np.logaddexp(distribution.log_below(y), mass + np.log(shares))
    scores, is_high = scipy.special.ndtri_exp(np.minimum(below, 0)), below > np.log(0.5)
    above = np.logaddexp(distribution.take(is_high).log_sf(y[is_high]), (mass + np.log1p(-shares))[is_high])
    scores[is_high] = -scipy.special.ndtri_exp(above)
    return np.asarray(scores)


def distribution_for_residuals(
    fitted: HasDistribution, rows: ResponseRows, random: bool | str | None, rng: np.random.Generator
) -> Distribution:
    """`random` is as for `quantile_residuals`."""
    if not has(fitted, HasRandomEffects):
        if random is not None:
            raise GlmliteError("random= is for a model from gl.fit_mixed. Leave it out.")
        return rows.distribution(fitted.block_distribution)
    require_choice("random", random := "drawn" if random is None else random, ["drawn", True, False, "marginal"])
    if random == "drawn":
        solution = replace(fitted.solution, random_effects=drawn_effects(fitted, rows, rng))
        return rows.distribution(replace(fitted.block_distribution, solution=solution))
    chosen = fitted.for_distribution(random)
    return chosen.response_rows("random=").distribution(chosen.block_distribution)
