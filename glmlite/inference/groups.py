"""A mixed model's groups, as the measures of its predictions must allow for them.

A row is scored with the estimated effects of those of its groups that the fit saw. The terms of its other groups add a
normal variable of variance Σ z'RR'z to η, over which its mean is averaged.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.rows import Block
from glmlite.errors import GlmliteError
from glmlite.families import Identity, Link
from glmlite.families.normal_means import NormalMean
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.frames.blocks import PerRow
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.terms import with_parts
from glmlite.formula.unseen import admitting_unseen
from glmlite.solve.mixed.design import parents
from glmlite.solve.solution import Solution


def for_scoring(fitted: HasFamily, data: Any) -> tuple[HasFamily, PerRow]:
    """The model that reads the rows to be scored, and the link of each row's predicted mean."""
    if data is None or not has(fitted, HasRandomEffects):
        return fitted, partial(linear_predictor, fitted.solution)
    own = fitted.specification
    pairs = zip(own.random, admitting_unseen(own, as_zero=False).random, strict=True)
    terms = tuple(replace(term, grouping=admitting.grouping) for term, admitting in pairs)
    return with_parts(fitted, replace(own, random=terms)), HeldOut.of(fitted)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Gives the link of each row's mean, where an effect that is unknown is NaN."""

    solution: Solution
    roots: tuple[Floats, ...]
    link: Link
    mean: NormalMean | None
    """None where the effects leave the mean as it is, or give it no average. They are then taken for zero."""

    @classmethod
    def of(cls, fitted: HasRandomEffects) -> "HeldOut":
        return cls(fitted.solution, fitted.components.roots, fitted.link, _normal_mean(fitted.link))

    @classmethod
    def of_fold(cls, refit: HasRandomEffects) -> "HeldOut":
        """For a refit that may still list the groups that it has no rows of."""
        counts = [len(term.grouping) for term in refit.random_terms]

        def weights(block: Block) -> tuple[Any, ...]:
            pairs = zip(block.design.random, counts, strict=True)
            return tuple(np.bincount(rows.codes, block.total_weights, count) for rows, count in pairs)

        pairs = zip(refit.frame.rows.reduce(weights), refit.solution.random_effects, strict=True)
        effects = tuple(np.where(weight > 0, own, np.nan) for weight, own in pairs)
        return replace(cls.of(refit), solution=replace(refit.solution, random_effects=effects))

    def __call__(self, block: Block) -> Floats:
        eta, variances = self.solution.evaluate(block.design.times) + block.offset, np.zeros(len(block))
        for rows, effects, root in zip(block.design.random, self.solution.random_effects, self.roots, strict=True):
            part = rows.times(effects)
            is_new = np.isnan(part)
            eta += np.where(is_new, 0.0, part)
            variances += is_new * np.square(root.T @ rows.columns).sum(axis=0)
        if self.mean and len(at := np.flatnonzero(variances > 0)):
            averaged = self.link.link(self.mean(eta[at], np.sqrt(variances[at]))[0])
            # A probability rounds to 1 long before η is infinite.
            eta[at] = np.where(np.isfinite(averaged), averaged, eta[at])
        return eta


def _normal_mean(link: Link) -> NormalMean | None:
    try:
        return None if link == Identity() else NormalMean.of(link)
    except GlmliteError:
        return None


def notes_on_groups(fitted: Fitted, *, is_own_rows: bool) -> tuple[str, ...]:
    """What predictions a measure of a mixed model is of; nothing for any other."""
    if not has(fitted, HasRandomEffects):
        return ()
    if is_own_rows:
        return (
            "The predictions have the groups' effects, which were estimated from these same rows, and so look better "
            "than new ones would. gl.cross_validate holds groups out.",
        )
    new = "the mean over the effects' distribution" if _normal_mean(fitted.link) else "effects of zero"
    return (f"Groups that the fit saw are predicted with their estimated effects, and new groups with {new}.",)


def outer_groups(fitted: Fitted) -> dict[str, Ints]:
    """The groups of the fit's rows, in each grouping that is nested in no other. That with the most comes first."""
    if not has(fitted, HasRandomEffects):
        return {}
    frame = fitted.frame.in_memory("Finding the groups")
    outer: dict[str, Ints] = {}
    for grouping in sorted((term.grouping for term in fitted.random_terms), key=len):
        codes = grouping.read(frame.source, frame.positions)[frame.positions]
        if all(parents(codes, len(grouping), coarser) is None for coarser in outer.values()):
            outer[grouping.name] = codes
    return dict(sorted(outer.items(), key=lambda item: -item[1].max()))
