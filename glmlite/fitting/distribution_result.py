"""What a user reads from any model that has a distribution."""

from dataclasses import dataclass

from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class DistributionResult(Result):
    """A fitted model that states the distribution of each row's response."""

    _state: HasDistribution
