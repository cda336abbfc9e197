"""The capability of a model that states the whole distribution of each row's response.

A kind inherits `HasDistribution`, and gives

    block_distribution    A property: a function from a `Block` to its rows' `Distribution`. It holds no rows. It reads
                          the coefficients from `self.solution`, since prediction intervals move them there. Every
                          block must give the same class, with NaN parameters where a row is not estimable.
    predict_interval      The table of confidence intervals for a prediction, which `HasMean` has already.
    trials_response       Only with trials: the `Response` that reads them. Then `block.y` is the proportion,
                          `block.trials` are the trials, and the distribution is that of the successes.
    uses_weights          Only if prior weights change the distribution: true, so that new rows are asked for theirs.

Its `Result` inherits `DistributionResult`, from `fitting/distribution_result.py`, for `distribution` and
`predict_interval`. `simulate`, `quantile_residuals`, `dispersion_test`, the bootstrap and the plots follow. Those that
refit put draws in the place of the frame's response, which must be a dataclass with the field `variable`.

In a block of new rows, `y` means nothing. Without trials, `weights` and `trials` are both the prior weights.

A new observation's distribution is the mixture over the estimates' normal distribution. Here that is a set of points
with exactly its mean and covariance. A kind with one linear predictor does better, in `HasFamily`.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.machine import require_memory
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError
from glmlite.families.counts import is_whole
from glmlite.families.distributions import Distribution
from glmlite.fitting.estimates import upper_share
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.distributed import DistributedRows, fitted_sizes, given_sizes, table_in_memory
from glmlite.fitting.frames.response import Response
from glmlite.formula.expression import columns_of

BlockDistribution = Callable[[Block], Distribution]

# At least so many pairs of opposite points stand for the estimates' distribution.
_FEWEST_PAIRS = 64


class HasDistribution(Fitted):
    """Each row's response has a distribution, given the estimates."""

    needed = "a model of a count or a measurement, with its distribution, such as gl.fit gives"

    @property
    @abstractmethod
    def block_distribution(self) -> BlockDistribution: ...

    @property
    def trials_response(self) -> Response | None:
        return None

    @property
    def uses_weights(self) -> bool:
        return False

    def distributed_rows(
        self, function: str, data: Any = None, trials: Any = None, weights: Any = None
    ) -> DistributedRows:
        """Those of the fit or of new data, with their own trials or weights unless others are given."""
        response = self.trials_response
        if trials is not None and not response:
            raise GlmliteError("trials= is for a model of successes out of trials. Leave it out.")
        if weights is not None and (response or not self.uses_weights):
            way_out = "Pass trials= instead" if response else "Leave it out"
            raise GlmliteError(f"weights= does not change this model's distribution. {way_out}.")
        role, given = ("trials", trials) if response else ("weights", weights)
        if data is None:
            frame = self.frame.in_memory(function)
            rows = DistributedRows.of_frame(frame)
            if given is not None:
                sizes = given_sizes(frame.source.extended(), frame.for_all_rows(given), role)
                return rows.with_sizes(sizes[frame.positions])
            if response:
                self.require_whole_trials(rows.values(lambda block: block.trials))
            return rows
        own = self.description
        table = table_in_memory(data, own.matrix_names, list(columns_of(*self.specification.inputs)), function)
        rows = DistributedRows.of_table(table, self.specification)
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
        # A proportion may have been stored in single precision.
        return np.where(is_whole(successes, 1e-6), np.rint(successes), successes)

    # Intervals.

    @abstractmethod
    def predict_interval(self, data: Any, scale: str, level: float) -> Any: ...

    def observation_interval(self, rows: DistributedRows, level: float) -> Floats:
        """The mean of a new observation, its standard deviation and its bounds, with the estimates' error."""
        from glmlite.families.mixtures import EqualMixture

        share, root = upper_share(level), self._covariance_root()
        pairs = max(_FEWEST_PAIRS, len(root))
        require_memory(16 * pairs * len(rows.index), f"An interval for {len(rows.index):,} rows", "Ask in batches.")
        # Any rotation has the right covariance. A random one makes every combination nearly normal.
        points = np.sqrt(pairs) * np.linalg.qr(np.random.default_rng(0).normal(size=(pairs, len(root))))[0] @ root
        typical = rows.distribution(self.block_distribution)
        parts = [rows.distribution(own.block_distribution) for own in self._moved(np.vstack([points, -points]))]
        mixture = EqualMixture.of(typical, parts)
        return np.array([typical.mean(), np.sqrt(mixture.var()), mixture.ppf(1 - share), mixture.ppf(share)])

    def _covariance_root(self) -> Floats:
        """R, for which R'R is the covariance of the centred coefficients that have one."""
        matrix = np.nan_to_num(self.covariance.matrix(), posinf=0.0, neginf=0.0)
        errors = np.sqrt(np.maximum(np.diag(matrix), 0))
        units = np.where(errors > 0, errors, np.inf)
        sizes, axes = np.linalg.eigh(matrix / units / units[:, None])
        return np.asarray(np.sqrt(np.maximum(sizes, 0))[:, None] * axes.T * errors)

    def _moved(self, steps: Floats) -> Iterator[Self]:
        solution = self.solution
        return (replace(self, solution=replace(solution, coefficients=solution.coefficients + step)) for step in steps)
