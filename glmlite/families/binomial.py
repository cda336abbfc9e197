"""Families for proportions, with V = μ (1 − μ) and d = 2 [y log(y / μ) + (1 − y) log((1 − y) / (1 − μ))].

In the tails everything comes from logarithms. With the hazard h = μ' / (1 − μ) and the reversed hazard r = μ' / μ,
the score is w [y r − (1 − y) h] and the working weight is w r h.
"""

import numpy as np
import scipy

from glmlite.arrays import Bools, Floats, finite_or_zero
from glmlite.families import distributions
from glmlite.families.base import Family, Working, relative_entropy, weighted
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
        score_factor = weights if isinstance(self.link, Logit) else weights * slope / (mu * complement)
        return Working(deviance, score_factor * (y * complement - failures * mu), score_factor * slope)

    def working_on_trials(self, y: Floats, weights: Floats, eta: Floats) -> tuple[float, Floats, Floats] | None:
        if type(self.link) is not Logit:
            return None
        mu = np.exp(eta)
        weight = mu + 1
        mu /= weight
        deviance = 2 * (np.add.reduce(weighted(np.log(weight), weights)) - weighted(y, weights).dot(eta))
        np.divide(mu, weight, out=weight)
        return deviance, weighted(np.subtract(y, mu, out=mu), weights), weighted(weight, weights)

    def working_in_tails(self, y: Floats, weights: Floats, eta: Floats) -> Working:
        log_mu, log_complement, reversed_hazard, hazard = self.hazards(eta)
        failures = 1 - y
        deviance = np.where(y > 0, y * (np.log(y) - log_mu), 0.0)
        deviance += np.where(failures > 0, failures * (np.log(failures) - log_complement), 0.0)
        score = weights * (y * reversed_hazard - failures * hazard)
        return Working(2 * weights * deviance, score, weights * reversed_hazard * hazard)

    def log_variance_derivative(self, eta: Floats) -> Floats:
        _, _, reversed_hazard, hazard = self.hazards(eta)
        return reversed_hazard - hazard

    def hazards(self, eta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return log μ, log(1 − μ), the reversed hazard and the hazard."""
        log_mu, log_complement, log_slope = self.link.log_probability(eta)
        sign = 1.0 if self.eta_at_bounds[0] < self.eta_at_bounds[1] else -1.0
        reversed_hazard, hazard = np.exp(log_slope - log_mu), np.exp(log_slope - log_complement)
        return log_mu, log_complement, sign * finite_or_zero(reversed_hazard), sign * finite_or_zero(hazard)


class Binomial(ProportionFamily):
    """Successes out of trials.

    Parameters
    ----------
    link : str or Link, default "logit"

    Examples
    --------
    >>> model = gl.fit("cbind(dead, 20 - dead) ~ ldose", gl.datasets.budworm(), gl.Binomial(link="probit"))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': -1.64, 'ldose': 0.6}
    """

    fixed_dispersion = True

    def log_density(self, y: Floats, mu: Floats, weights: Floats, trials: Floats, scale: float) -> Floats:
        special = scipy.special
        whole = np.round(trials)
        successes = np.round(trials * y)
        failures = whole - successes
        log_choose = special.gammaln(whole + 1) - special.gammaln(successes + 1) - special.gammaln(failures + 1)
        log_density = log_choose + special.xlogy(successes, mu) + special.xlog1py(failures, -mu)
        return np.asarray(weights / trials * log_density)

    def distribution(self, mu: Floats, weights: Floats, scale: float) -> distributions.Distribution:
        return distributions.Binomial(np.rint(weights), mu)


class QuasiBinomial(ProportionFamily):
    """Proportions whose variance is a multiple of the binomial's.

    Parameters
    ----------
    link : str or Link, default "logit"

    Examples
    --------
    >>> model = gl.fit("cbind(dead, 20 - dead) ~ ldose", gl.datasets.budworm(), gl.QuasiBinomial())
    >>> round(float(model.dispersion), 2)
    1.48
    """
