"""New responses drawn from a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from glmlite.engine.machine import require_memory
from glmlite.engine.threads import computing
from glmlite.errors import DataError, GlmliteError
from glmlite.families.counts import is_whole
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.frames.blocks import labelled
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.result import Result, state_of
from glmlite.refusals import knows_habits

# A perfect fit has a dispersion of zero, which numpy's samplers cannot take. This is as good as zero.
_LEAST_DISPERSION = 1e-100
# Above this, every float is whole, whether or not it is a count.
_LARGEST_EXACT_INTEGER = 2**53


@knows_habits
def simulate(model: Result, n: int = 1, *, rng: Any = None) -> pd.DataFrame:
    """Draw responses from the fitted distribution of each row.

    Parameters
    ----------
    model : GLMResult
        Its family must have a distribution, which quasi families have not.
    n : int, default 1
        The number of draws.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    pandas.DataFrame
        A column for each draw. A binomial row gives its number of successes. In other families a prior
        weight divides the variance, and a row of weight zero gives NaN.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.simulate(model, 100, rng=0).shape
    (189, 100)
    """
    fitted = state_of(model, "simulate", HasFamily)
    if not (isinstance(n, int | np.integer) and n >= 1):
        raise GlmliteError(f"n={n!r} must be a whole number of draws, from 1 up.")
    generator = generator_of(rng)
    family, solution = fitted.family, fitted.solution
    with computing("Simulating"):
        eta, weights = fitted.observed(
            lambda block: np.array([linear_predictor(solution, block), block.trials]), None, "simulate"
        )
        require_memory(4 * n * len(eta), f"Drawing {n:,} times for {len(eta):,} rows", "Draw in batches.")
        if family.takes_trials and family.fixed_dispersion and not is_whole(weights).all():
            raise DataError(
                "The weights are not whole numbers of trials, so successes cannot be drawn. Pass them as freq_weights=."
            )
        if np.isnan(fitted.dispersion):
            raise DataError("The model has no residual degrees of freedom, so the dispersion to draw with is unknown.")
        drawn = ~np.isnan(eta) & ((weights > 0) | family.takes_trials)
        mu = np.clip(family.link.inverse(eta[drawn]), *family.mean_range)
        draws = np.full((n, len(eta)), np.nan)
        scale = max(fitted.dispersion, _LEAST_DISPERSION)
        draws[:, drawn] = family.sample(np.tile(mu, n), np.tile(weights[drawn], n), scale, generator).reshape(n, -1)
    names = [f"sim_{number + 1}" for number in range(n)]
    table: pd.DataFrame = labelled(draws, fitted.frame.in_memory("simulate").index, names)
    are_counts = (draws == np.rint(draws)).all() and np.abs(draws).max() < _LARGEST_EXACT_INTEGER
    return table.astype(np.int64) if are_counts else table


def generator_of(rng: Any) -> np.random.Generator:
    """A user's `rng`: a seed, a Generator, or None for a fresh one."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise GlmliteError(f"rng={rng!r} must be a whole number from 0 up, or a numpy Generator.") from None
