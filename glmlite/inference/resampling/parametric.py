"""The parametric bootstrap's samples: a model's own rows, with new responses, and new effects for any groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError, plural
from glmlite.families.counts import is_whole
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.resampled import freq_weights_of, unfolded, with_responses, without_observed
from glmlite.fitting.frames.response_rows import ResponseRows
from glmlite.fitting.model import Training
from glmlite.formula.parser import parse_formula
from glmlite.inference.simulation import Sampler

# About how many numbers a refit holds for each row, beside its design.
_NUMBERS_IN_A_ROW = 40


@dataclass(frozen=True, eq=False)
class Samples:
    """Frames drawn from a fit."""

    frame: MemoryFrame
    """With a row for each observation, as a row's repeats have responses of their own."""
    sampler: Sampler
    trials: Floats | None = None
    """Those of the response, and under them the sampler's, which are these times any prior weights."""

    @classmethod
    def of(cls, fitted: HasDistribution, function: str) -> "Samples":
        frame = fitted.frame.in_memory(function)
        if not fitted.converged:
            raise GlmliteError(
                f"{function} draws from the estimates, but the fit did not converge. Mend the fit first."
            )
        if fitted.takes_weights_as_repeats and not np.isin(frame.values(fitted.multipliers), (0, 1)).all():
            raise DataError(
                f"{function} cannot draw from this model with weights=, whose likelihood takes them as repeats of one "
                "response. If they count observations, pass them as freq_weights=; and for intervals, use "
                "model.conf_int()."
            )
        if (repeats := freq_weights_of(frame)) is not None:
            if not is_whole(repeats).all():
                raise DataError(
                    f"{function} draws a response for each observation that freq_weights count, so these must be "
                    "whole numbers."
                )
            count = round(repeats.sum())
            needed = count * (_NUMBERS_IN_A_ROW + 2 * frame.layout.width)
            require_memory(needed, f"Drawing {count:,} responses", "Count them as cbind(successes, failures).")
            frame = unfolded(frame, np.rint(repeats).astype(np.intp))
        frame = without_observed(frame)
        rows = ResponseRows.of_frame(frame)
        is_used = rows.values(lambda block: block.total_weights) > 0
        if unknown := int((is_used & ~rows.distribution(fitted.block_distribution).is_defined).sum()):
            raise DataError(
                f"{function} draws a response for every row, and the distribution of {plural(unknown, 'row')} is not "
                "estimable. Merge their levels with others."
            )
        if not fitted.trials_response:
            return cls(frame, Sampler.of(fitted, rows))
        trials = counted = rows.values(lambda block: block.trials)
        if fitted.uses_weights:
            # The likelihood takes a weighted row for so many times its trials, so a draw must vary as little.
            counted = rows.values(lambda block: block.weights)
        fitted.require_whole_trials(np.r_[trials, counted])
        return cls(frame, Sampler.of(fitted, rows.with_sizes(counted)), np.rint([trials, counted]))

    def draw(self, rng: np.random.Generator) -> MemoryFrame:
        sampler, frame = self.sampler, self.frame
        (drawn,), is_drawn = sampler.draw(1, rng), sampler.distribution.is_defined
        if np.isnan(drawn[is_drawn]).any():
            raise DataError(sampler.why_impossible)
        # The other rows have no weight, so any value will do.
        drawn = np.where(is_drawn, drawn, 0.0)
        if self.trials is None:
            return with_responses(frame, drawn[None])
        trials, counted = self.trials[0], np.maximum(self.trials[1], 1)
        if len(frame.response.variable.suffixes) == 1:
            return with_responses(frame, drawn[None] / counted)
        return with_responses(frame, np.array([drawn, counted - drawn]) * trials / counted)


def on_drawn_responses(fit: Fitted) -> Fitted:
    """A sample's fit, which can be refitted only in ways that keep its responses."""
    own = fit.training
    return replace(fit, kept=_DrawnTraining(own.model, own.frame, own.ended))


class _DrawnTraining(Training):
    """The responses are in no column, from which a call that is made anew could read them."""

    def refit(self, formula: str, changes: Mapping[str, Any], required: Sequence[str]) -> Any:
        if not changes.keys().isdisjoint(self.model.arguments):
            self._refuse()
        response, _ = parse_formula(formula)
        if response is None or response.text != self.frame.response.variable.label:
            self._refuse()
        return on_drawn_responses(super().refit(formula, changes, required))

    def refit_on(self, formula: str, rows: Ints, changes: Mapping[str, Any]) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise GlmliteError(
            "A draw's responses are in no column, so its fit can be given other terms, but no other response, rows or "
            "weights. For those, put the columns of gl.simulate in the data, and fit each."
        )
