"""The capability of a model that states the whole distribution of each row's response.

A kind inherits `HasDistribution`, and gives

    block_distribution    A property: a function from a `Block` to its rows' `Distribution`. It holds no rows. It reads
                          the coefficients from `self.solution`, since prediction intervals move them there. Every
                          block must give the same class, with NaN parameters where a row is not estimable.
    trials_response       Only with trials: the `Response` that reads them. Then `block.y` is the proportion,
                          `block.trials` are the trials, and the distribution is that of the successes.

Its `Result` inherits `DistributionResult`, from `fitting/distribution_result.py`, for `distribution` and
`predict_interval`. `simulate`, `quantile_residuals`, `dispersion_test`, the bootstrap and the plots follow.

In a block of new rows, `y` means nothing. Without trials, `weights` and `trials` are both the prior weights.
"""

from abc import abstractmethod
from collections.abc import Callable

from glmlite.engine.rows import Block
from glmlite.families.distributions import Distribution
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.frames.response import Response

BlockDistribution = Callable[[Block], Distribution]


class HasDistribution(Fitted):
    """Each row's response has a distribution, given the estimates."""

    needed = "a model of the response's distribution, such as gl.fit gives"

    @property
    @abstractmethod
    def block_distribution(self) -> BlockDistribution: ...

    @property
    def trials_response(self) -> Response | None:
        return None
