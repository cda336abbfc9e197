"""Families for proportions."""

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats, finite_or_zero
from glmlite.families.base import Family, Working, relative_entropy
from glmlite.families.distribution_links import Logit


class ProportionFamily(Family):
    """The variance μ (1 − μ) and its deviance, computed without forming 1 − μ by subtraction."""

    default_link = "logit"
    mean_range = (0.0, 1.0)
    takes_trials = True

    @property
    def gentle_weights(self) -> bool:
        return type(self.link) is Logit

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 - 2 * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (relative_entropy(y, mu) + relative_entropy(1 - y, 1 - mu))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return (trials * y + 0.5) / (trials + 1)

    def refused(self, y: Floats) -> tuple[Bools, str]:
        rule = "must be 0/1 or a proportion. For counts out of trials, write cbind(successes, failures)"
        return (y < 0) | (y > 1), rule

    def working(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        mu, complement, slope = self.link.probability(eta)
        failures = 1 - y
        deviance = 2 * weights * (relative_entropy(y, mu) + relative_entropy(failures, complement))
        gain = weights if isinstance(self.link, Logit) else weights * slope / (mu * complement)
        return Working(deviance, gain * (y * complement - failures * mu), gain * slope)

    def working_on_trials(self, y: Floats, eta: Floats) -> tuple[float, Floats, Floats] | None:
        if type(self.link) is not Logit:
            return None
        mu = np.exp(eta)
        weight = mu + 1
        mu /= weight
        deviance = 2 * (np.add.reduce(np.log(weight)) - y.dot(eta))
        np.divide(mu, weight, out=weight)
        return deviance, np.subtract(y, mu, out=mu), weight

    def working_in_tails(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        log_mu, log_complement, up, down = self._hazards(eta)
        failures = 1 - y
        deviance = np.where(y > 0, y * (np.log(y) - log_mu), 0.0)
        deviance += np.where(failures > 0, failures * (np.log(failures) - log_complement), 0.0)
        return Working(2 * weights * deviance, weights * (y * up - failures * down), weights * up * down)

    def log_variance_derivative(self, eta: Floats) -> Floats:
        _, _, up, down = self._hazards(eta)
        return up - down

    def _hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return log μ, log(1 − μ), and dμ/dη over each of μ and 1 − μ."""
        log_mu, log_complement, log_slope = self.link.log_probability(eta)
        sign = 1.0 if self.eta_at_bounds[0] < self.eta_at_bounds[1] else -1.0
        up, down = np.exp(log_slope - log_mu), np.exp(log_slope - log_complement)
        return log_mu, log_complement, sign * finite_or_zero(up), sign * finite_or_zero(down)


class Binomial(ProportionFamily):
    """Successes out of trials.

    Parameters
    ----------
    link : str or Link, default "logit"
    """

    fixed_dispersion = True

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        special = scipy.special
        whole = np.round(trials)
        successes = np.round(trials * y)
        failures = whole - successes
        ways = special.gammaln(whole + 1) - special.gammaln(successes + 1) - special.gammaln(failures + 1)
        return np.asarray(weights / trials * (ways + special.xlogy(successes, mu) + special.xlog1py(failures, -mu)))

    def sample(self, mu: Floats, weights: Floats, scale: float, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.binomial(np.round(weights).astype(np.int64), mu), dtype=float)


class QuasiBinomial(ProportionFamily):
    """Proportions whose variance is a multiple of the binomial's.

    Parameters
    ----------
    link : str or Link, default "logit"
    """
