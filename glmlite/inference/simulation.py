"""New responses drawn from a fitted model.

A mixed model's groups get the effects b = R u, where RR' is the term's covariance and u is standard normal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import generator_of
from glmlite.arrays import Floats
from glmlite.engine.design import RandomRows
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.engine.threads import computing
from glmlite.errors import DataError, GlmliteError, plural, warn
from glmlite.families import Family
from glmlite.families.counts import is_whole
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.fitted import has
from glmlite.fitting.frames.blocks import labelled
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.resampled import blocks_of_rows
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.refusals import knows_habits, require_choice

# A perfect fit has a dispersion of zero, which numpy's samplers cannot take. This is as good as zero.
_LEAST_DISPERSION = 1e-100
# Above this, every float is whole, whether or not it is a count.
_LARGEST_EXACT_INTEGER = 2**53


@knows_habits
def simulate(model: Result, n: int = 1, *, random: bool | str | None = None, rng: Any = None) -> pd.DataFrame:
    """Draw responses from the fitted distribution of each row.

    Parameters
    ----------
    model : GLMResult or MixedResult
        Its family must have a distribution, which quasi families have not.
    n : int, default 1
        The number of draws.
    random : {"new", True, False}, optional
        For a mixed model. The default gives the groups new effects in each draw, as lme4 does. As in `predict`, True
        keeps the estimated effects, and False makes them zero.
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
    if random is not None:
        if not has(fitted, HasRandomEffects):
            raise GlmliteError("random= is for a model from gl.fit_mixed. Leave it out.")
        require_choice("random", random, ["new", True, False])
    generator, frame = generator_of(rng), fitted.frame.in_memory("simulate")
    with computing("Simulating"):
        sampler = Sampler.of(fitted, frame, "new" if random is None else random)
        require_memory(6 * n * frame.rows_held, f"Drawing {n:,} times for {frame.rows_held:,} rows", "Draw in batches.")
        draws = sampler.draw(n, generator)
    if impossible := int(np.isnan(draws[:, sampler.is_drawn]).sum()):
        warn(f"simulate gives NaN for {plural(impossible, 'response')}, where {sampler.why_impossible}.")
    table: pd.DataFrame = labelled(draws, frame.index, [f"sim_{number + 1}" for number in range(n)])
    are_counts = (draws == np.rint(draws)).all() and np.abs(draws).max() < _LARGEST_EXACT_INTEGER
    return table.astype(np.int64) if are_counts else table


@dataclass(frozen=True, eq=False)
class _NewEffects:
    """One random-effects term, whose groups' effects are drawn."""

    rows: RandomRows
    root: Floats
    groups: int

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Zb, as draws × rows."""
        total = np.zeros((n, len(self.rows.codes)))
        for loadings in self.root.T @ self.rows.columns:
            total += rng.standard_normal((n, self.groups))[:, self.rows.codes] * loadings
        return total


@dataclass(frozen=True, eq=False)
class Sampler:
    """A fit's distribution of the response in each of a frame's rows."""

    family: Family
    eta: Floats
    """Without the effects that are drawn."""
    weights: Floats
    """A binomial row's trials, or else what divides its variance."""
    dispersion: float
    effects: tuple[_NewEffects, ...]
    is_as_fitted: bool
    """Whether η is the fit's own, which leaves its range by rounding alone."""

    @classmethod
    def of(cls, fitted: HasFamily, frame: MemoryFrame, random: bool | str) -> "Sampler":
        """`random` is as for `simulate`."""
        blocks, family, solution = blocks_of_rows(frame), fitted.family, fitted.solution
        weights = np.concatenate([block.trials for block in blocks])
        if family.takes_trials and family.fixed_dispersion:
            weights = whole_trials(weights)
        if np.isnan(fitted.dispersion):
            raise DataError("The model has no residual degrees of freedom, so the dispersion to draw with is unknown.")
        effects: tuple[_NewEffects, ...] = ()
        if has(fitted, HasRandomEffects):
            solution = fitted.with_random(random is True).solution
            effects = _new_effects(fitted, blocks) if random == "new" else ()
            weights = weights / _mean_weight(blocks) if takes_weights_as_repeats(fitted) else weights
        eta = np.concatenate([linear_predictor(solution, block) for block in blocks])
        dispersion = max(fitted.dispersion, _LEAST_DISPERSION)
        return cls(family, eta, weights, dispersion, effects, solution is fitted.solution)

    @property
    def is_drawn(self) -> Any:
        """Whether each row has a distribution."""
        return ~np.isnan(self.eta) & ((self.weights > 0) | self.family.takes_trials)

    @property
    def why_impossible(self) -> str:
        family = self.family
        return (
            f"the groups' effects gave a mean that the {family.name} family cannot have, which the "
            f"{family.link.name} link allows and the {'logit' if family.takes_trials else 'log'} link would not"
        )

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Draws × rows, with NaN for a row that has no distribution, or no valid mean in that draw."""
        family, eta = self.family, np.tile(self.eta, (n, 1))
        for term in self.effects:
            eta += term.draw(n, rng)
        low, high = family.eta_range
        is_valid = self.is_drawn & (self.is_as_fitted | np.isinf(eta) | ((low < eta) & (eta < high)))
        mu = np.clip(family.link.inverse(eta[is_valid]), *family.mean_range)
        draws = np.full(eta.shape, np.nan)
        try:
            draws[is_valid] = family.sample(
                mu, np.broadcast_to(self.weights, eta.shape)[is_valid], self.dispersion, rng
            )
        except GlmliteError:
            raise
        except ValueError as error:
            raise DataError(
                f"A mean of {mu.max():.3g} is too large to draw from. Check the model for a vast variance."
            ) from error
        return draws


def whole_trials(weights: Floats) -> Floats:
    """A binomial model's weights, as numbers of trials."""
    if not is_whole(weights).all():
        raise DataError(
            "The weights are not whole numbers of trials, so successes cannot be drawn. Pass them as freq_weights=."
        )
    return np.rint(weights)


def _new_effects(fitted: HasRandomEffects, blocks: list[Block]) -> tuple[_NewEffects, ...]:
    by_term = zip(*(block.design.random for block in blocks), strict=True)
    return tuple(
        _NewEffects(RandomRows(*map(np.hstack, zip(*rows, strict=True))), root, len(term.grouping))
        for rows, root, term in zip(by_term, fitted.components.roots, fitted.random_terms, strict=True)
    )


def takes_weights_as_repeats(fitted: HasRandomEffects) -> bool:
    """Whether φ or θ was estimated from log densities times the prior weights, as the gamma's φ is.

    It then describes a row of the mean weight, and not one of weight 1.
    """
    if fitted.fixed_dispersion and not fitted.components.theta:
        return False
    weights = np.array([1.0, 2.0])
    once, twice = fitted.family.log_density(np.ones(2), np.full(2, 0.5), weights, weights, 1.0)
    return bool(np.isclose(twice, 2 * once))


def _mean_weight(blocks: list[Block]) -> float:
    count = sum(block.freq_weights[block.weights > 0].sum() for block in blocks)
    return float(sum(block.total_weights.sum() for block in blocks) / count)
