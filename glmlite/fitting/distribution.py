"""The capability of a model that states the whole distribution of each row's response.

A kind inherits `HasDistribution`, and gives

    block_distribution    A property: a function from a `Block` to its rows' `Distribution`. It holds no rows. Every
                          block must give the same class, with NaN parameters where a row is not estimable.
    predict_interval      The table of confidence intervals for a prediction, which `HasMean` has already.
    observation_interval  The same for a new observation, which `HasFamily` has.
    trials_response       Only with trials: the `Response` that reads them. Then `block.y` is the proportion,
                          `block.trials` are the trials, and the distribution is that of the successes.
    uses_weights          Only if prior weights change the distribution: true, so that new rows are asked for theirs.

Its `Result` inherits `DistributionResult`, from `fitting/distribution_result.py`, for `distribution` and
`predict_interval`. `simulate`, `quantile_residuals`, `dispersion_test`, the bootstrap and the plots follow. Those that
refit put draws in the place of the frame's response, which must be a dataclass with the field `variable`.

In a block of new rows, `y` means nothing. Without trials, `weights` and `trials` are both the prior weights.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError
from glmlite.families.counts import STORED_TOLERANCE, is_whole
from glmlite.families.distributions import Distribution
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.response import Response
from glmlite.fitting.frames.response_rows import ResponseRows, fitted_sizes, given_sizes, table_in_memory
from glmlite.formula.expression import columns_of

BlockDistribution = Callable[[Block], Distribution]


class HasDistribution(Fitted):
    """Each row's response has a distribution, given the estimates."""

    needed = "a model of a count or a measurement, with its distribution, such as gl.fit gives"
    needs_likelihood = True

    @property
    @abstractmethod
    def block_distribution(self) -> BlockDistribution: ...

    @property
    def trials_response(self) -> Response | None:
        return None

    @property
    def uses_weights(self) -> bool:
        return False

    @property
    @abstractmethod
    def takes_weights_as_repeats(self) -> bool:
        """Whether the likelihood takes a weighted row for repeats of its one response, which a draw cannot imitate."""

    def multipliers(self, block: Block) -> Floats:
        """The prior weights, without any trials that they have in them where they are repeats."""
        return block.weights

    def response_rows(self, function: str, data: Any = None, trials: Any = None, weights: Any = None) -> ResponseRows:
        """Those of the fit or of new data, with their own trials or weights unless others are given."""
        response = self.require_likelihood(function).trials_response
        if trials is not None and not response:
            raise GlmliteError("trials= is for a model of successes out of trials. Leave it out.")
        if weights is not None and (response or not self.uses_weights):
            way_out = "Pass trials= instead" if response else "Leave it out"
            raise GlmliteError(f"weights= does not change this model's distribution. {way_out}.")
        role, given = ("trials", trials) if response else ("weights", weights)
        if data is None:
            frame = self.frame.in_memory(function)
            rows = ResponseRows.of_frame(frame)
            if given is not None:
                sizes = given_sizes(frame.source.extended(), frame.for_all_rows(given), role)
                return rows.with_sizes(sizes[frame.positions])
            if response:
                self.require_whole_trials(rows.values(lambda block: block.trials))
            return rows
        own = self.description
        table = table_in_memory(data, own.matrix_names, list(columns_of(*self.specification.inputs)), function)
        rows = ResponseRows.of_table(table, self.specification)
        if given is not None:
            return rows.with_sizes(given_sizes(table, given, role))
        counts = response.variable if response and len(response.variable.suffixes) == 2 else None
        return (
            rows.with_sizes(fitted_sizes(table, own.roles.weights, counts, role))
            if response or self.uses_weights
            else rows
        )

    def require_whole_trials(self, trials: Floats) -> None:
        if not is_whole(trials).all():
            raise DataError(
                "The weights are not whole numbers of trials, so the successes have no distribution. Pass them as "
                "freq_weights=."
            )

    def observations(self, block: Block) -> Floats:
        """The response on the scale of its distribution."""
        if not self.trials_response:
            return block.y
        successes = block.y * block.trials
        return np.where(is_whole(successes, STORED_TOLERANCE), np.rint(successes), successes)

    # Intervals.

    @abstractmethod
    def predict_interval(self, data: Any, scale: str, level: float) -> Any: ...

    @abstractmethod
    def observation_interval(self, rows: ResponseRows, level: float) -> Floats:
        """The mean of a new observation, its standard deviation and its bounds, with the estimates' error."""
