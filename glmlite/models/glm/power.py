"""What a user is told of an estimated Tweedie power."""

from collections.abc import Iterator

import numpy as np

from glmlite.solve.glm.power import LEAST_POWER, MOST_POWER, PowerEstimate
from glmlite.solve.glm.tweedie_likelihood import ONE_PEAK_FROM


def power_notices(found: PowerEstimate) -> Iterator[str]:
    """Of a limit, and of a peak that the rounding of the responses may have made."""
    if not found.optimum.solution.converged:
        return
    power = found.optimum.problem.family.options()["power"]
    smooth = max((other for other in found.others if other > power), default=None)
    rival = f"a lower peak is at gl.Tweedie(power={smooth:.4g})" if smooth else None
    if power == LEAST_POWER:
        yield (
            "The likelihood still rises as the power falls towards 1, as it does for whole or rounded numbers and "
            f"for very few rows, so the power is left at {LEAST_POWER} and AIC means little. For counts, use "
            f"family='poisson' or 'negative.binomial'; for amounts, {rival or 'give a power'}."
        )
    elif power >= MOST_POWER:
        yield (
            "The likelihood is highest in the limit of power 2, the gamma distribution, as it can be when there are no "
            "zeros to fit. Use family='Gamma' with link='log', or compare the AIC of gl.Tweedie(power=3)."
        )
    elif power < ONE_PEAK_FROM and rival:
        yield (
            f"The likelihood has several peaks in the power. The highest, at {power:.4g}, takes the responses to "
            f"cluster at multiples of one amount. If that is only their rounding or chance, {rival}."
        )
    elif np.isnan(found.error):
        yield "The likelihood is too flat in the power for that to have a standard error. Give a power."
