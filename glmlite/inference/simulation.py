"""New responses drawn from a fitted model.

A mixed model's groups get the effects b = R u, where RR' is the term's covariance and u is standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import generator_of
from glmlite.arrays import Floats
from glmlite.engine.design import RandomRows
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.engine.threads import computing
from glmlite.errors import GlmliteError, plural, warn
from glmlite.families import Family
from glmlite.families.distributions import Distribution
from glmlite.families.mixtures import given_eta
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.blocks import labelled
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.response_distribution import as_counts, drawn
from glmlite.fitting.result import Result, state_of
from glmlite.refusals import knows_habits, require_choice
from glmlite.report import NamedFrame


@knows_habits
def simulate(model: Result, n: int = 1, *, random: bool | str | None = None, rng: Any = None) -> pd.DataFrame:
    """Draw responses from the fitted distribution of each row.

    Parameters
    ----------
    model : fitted model
        It must have a distribution, which quasi families have not.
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
        weight divides the variance, and a row of weight zero gives NaN. A model of several outcomes gives the label of
        one for each row, or each chooser. In a mixed logit, each person gets new tastes in each draw.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.simulate(model, 100, rng=0).shape
    (189, 100)
    """
    fitted = state_of(model, "simulate", Fitted)
    if not fitted.outcomes:
        state_of(model, "simulate", HasDistribution)
    if not (isinstance(n, int | np.integer) and n >= 1):
        raise GlmliteError(f"n={n!r} must be a whole number of draws, from 1 up.")
    if random is not None:
        if not has(fitted, HasRandomEffects):
            raise GlmliteError("random= is for a model from gl.fit_mixed. Leave it out.")
        require_choice("random", random, ["new", True, False])
    generator, names = generator_of(rng), (f"sim_{number + 1}" for number in range(n))
    if not has(fitted, HasDistribution):
        fitted.frame.in_memory("simulate")
        return _outcomes(fitted, n, generator).set_axis(list(names), axis=1)
    with computing("Simulating"):
        rows = fitted.response_rows("simulate")
        sampler, count = Sampler.of(fitted, rows, "new" if random is None else random), len(rows.index)
        require_memory(8 * n * count, f"Drawing {n:,} times for {count:,} rows", "Draw in batches.")
        draws = sampler.draw(n, generator)
    if impossible := int(np.isnan(draws[:, sampler.distribution.is_defined]).sum()):
        warn(f"simulate gives NaN for {plural(impossible, 'response')}, where {sampler.why_impossible}.")
    table: pd.DataFrame = labelled(as_counts(draws), rows.index, list(names))
    return table


def _outcomes(fitted: Fitted, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """One of the outcomes' labels for each row of its predictions, n times."""
    index, labels = fitted.fittedvalues.index, pd.CategoricalDtype(list(fitted.outcomes))
    require_memory(n * (len(index) + 100), f"Drawing {n:,} times", "Draw in batches.")

    def drawn_from(probabilities: Floats) -> pd.Categorical:
        ends = probabilities.cumsum(axis=1)
        codes = (ends <= rng.random((len(ends), 1)) * ends[:, -1:]).sum(axis=1)
        return pd.Categorical.from_codes(np.where(np.isnan(ends[:, -1]), -1, codes), dtype=labels)

    with fitted.computing("Simulating"):
        return NamedFrame(dict(enumerate(map(drawn_from, fitted.drawn_probabilities(n, rng)))), index)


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
    """Draws the response in each of some rows."""

    distribution: Distribution
    """Without the effects that are drawn."""

    @staticmethod
    def of(fitted: HasDistribution, rows: ResponseRows, random: bool | str = "new") -> "Sampler":
        """`random` is as for `simulate`."""
        if not has(fitted, HasRandomEffects):
            return Sampler(rows.distribution(fitted.block_distribution))
        own = fitted.with_random(random is True).block_distribution
        if random is True:
            return Sampler(rows.distribution(own))
        eta, effects = rows.values(partial(linear_predictor, own.solution)), _new_effects(fitted, rows.blocks)
        given = partial(given_eta, own.family, weights=rows.values(own.weights), scale=own.dispersion)
        # Any valid η shows which rows have a distribution.
        valid = np.where(np.isnan(eta), np.nan, own.family.link.link(np.array([own.family.middle_mean])))
        return _MixedSampler(given(valid), own.family, given, eta, effects if random else ())

    @property
    def why_impossible(self) -> str:
        return "the model has no distribution"

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Draws × rows, with NaN for a row that has no distribution, or no valid mean in that draw."""
        return drawn(self.distribution, rng, (n, *self.distribution.shape))


@dataclass(frozen=True, eq=False)
class _MixedSampler(Sampler):
    family: Family
    given: Callable[[Floats], Distribution]
    eta: Floats
    effects: tuple[_NewEffects, ...]

    @property
    def why_impossible(self) -> str:
        family = self.family
        return (
            f"the groups' effects gave a mean that the {family.name} family cannot have, which the "
            f"{family.link.name} link allows and the {'logit' if family.takes_trials else 'log'} link would not"
        )

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        eta = np.tile(self.eta, (n, 1))
        for term in self.effects:
            eta += term.draw(n, rng)
        return drawn(self.given(eta), rng, eta.shape)


def _new_effects(fitted: HasRandomEffects, blocks: list[Block]) -> tuple[_NewEffects, ...]:
    by_term = zip(*(block.design.random for block in blocks), strict=True)
    return tuple(
        _NewEffects(RandomRows(*map(np.hstack, zip(*rows, strict=True))), root, len(term.grouping))
        for rows, root, term in zip(by_term, fitted.components.roots, fitted.random_terms, strict=True)
    )
