"""The parametric bootstrap's samples: a mixed model's own rows, with new effects for the groups and new responses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from glmlite.arrays import Floats, Ints
from glmlite.engine.machine import require_memory
from glmlite.errors import DataError, GlmliteError
from glmlite.families.counts import is_whole
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.model_frame import MemoryFrame
from glmlite.fitting.frames.resampled import freq_weights_of, unfolded, with_responses, without_observed
from glmlite.fitting.model import Training
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.formula.parser import parse_formula
from glmlite.inference.simulation import Sampler, takes_weights_as_repeats, whole_trials

# About how many numbers a refit holds for each row, beside its design.
_NUMBERS_IN_A_ROW = 40


@dataclass(frozen=True, eq=False)
class Samples:
    """Frames drawn from a fit."""

    frame: MemoryFrame
    """With a row for each observation, as a row's repeats have responses of their own."""
    sampler: Sampler
    trials: Floats
    """Those in the two columns of a binomial response. The sampler's are these times any prior weights."""

    @classmethod
    def of(cls, fitted: HasRandomEffects) -> "Samples":
        frame = fitted.frame.in_memory("bootstrap")
        if not fitted.converged:
            raise GlmliteError("bootstrap draws from the estimates, but the fit did not converge. Mend the fit first.")
        if takes_weights_as_repeats(fitted) and not np.isin(frame.values(lambda block: block.weights), (0, 1)).all():
            raise DataError(
                f"bootstrap cannot draw from a {fitted.family.name} mixed model with weights=, whose likelihood takes "
                "them as repeats of one response. If they count observations, pass them as freq_weights=; or use "
                "model.conf_int()."
            )
        if (repeats := freq_weights_of(frame)) is not None:
            if not is_whole(repeats).all():
                raise DataError(
                    "bootstrap draws a response for each observation that freq_weights count, so these must be whole "
                    "numbers."
                )
            count = round(repeats.sum())
            needed = count * (_NUMBERS_IN_A_ROW + 2 * frame.layout.width)
            require_memory(needed, f"Drawing {count:,} responses", "Count them as cbind(successes, failures).")
            frame = unfolded(frame, np.rint(repeats).astype(np.intp))
        frame = without_observed(frame)
        sampler = Sampler.of(fitted, frame, "new")
        if not fitted.family.takes_trials:
            return cls(frame, sampler, sampler.weights)
        # The likelihood takes a weighted row for so many times its trials, so a draw must vary as little.
        counted = whole_trials(frame.values(lambda block: block.weights))
        return cls(frame, replace(sampler, weights=counted), sampler.weights)

    def draw(self, rng: np.random.Generator) -> MemoryFrame:
        sampler, frame = self.sampler, self.frame
        (drawn,) = sampler.draw(1, rng)
        if np.isnan(drawn[sampler.is_drawn]).any():
            raise DataError(sampler.why_impossible)
        # The other rows have no weight, so any value will do.
        drawn = np.where(sampler.is_drawn, drawn, 0.0)
        if not sampler.family.takes_trials:
            return with_responses(frame, drawn[None])
        counted = np.maximum(sampler.weights, 1)
        if len(frame.response.variable.suffixes) == 1:
            return with_responses(frame, drawn[None] / counted)
        return with_responses(frame, np.array([drawn, counted - drawn]) * self.trials / counted)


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
