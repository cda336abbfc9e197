"""A GLM's log posterior, written out with scipy's densities. It shares no code with glmlite."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": lambda eta: 1 / eta,
    "sqrt": np.square,
    "1/mu^2": lambda eta: eta**-0.5,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
}
# Each family's log-likelihood at dispersion 1, up to a constant, and its variance.
FAMILIES = {
    "gaussian": (lambda y, mu: -((y - mu) ** 2) / 2, np.ones_like),
    "binomial": (lambda y, mu: special.xlogy(y, mu) + special.xlog1py(1 - y, -mu), lambda mu: mu * (1 - mu)),
    "poisson": (lambda y, mu: special.xlogy(y, mu) - mu, lambda mu: mu),
    "Gamma": (lambda y, mu: -y / mu - np.log(mu), np.square),
    "inverse.gaussian": (lambda y, mu: -y / (2 * mu**2) + 1 / mu, lambda mu: mu**3),
}


@dataclass
class Posterior:
    X: np.ndarray
    y: np.ndarray
    family: str
    link: str
    priors: list
    """A frozen distribution or None for each column."""
    weights: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    dispersion: float = 1.0

    def means(self, beta):
        return MEANS[self.link](self.X @ beta + self.offset)

    def log_prior(self, beta):
        total = 0.0
        for prior in {id(own): own for own in self.priors if own}.values():
            total += prior.logpdf(beta[[own is prior for own in self.priors]]).sum()
        return total

    def loss(self, beta):
        """Minus the log posterior."""
        with np.errstate(all="ignore"):
            each = FAMILIES[self.family.removeprefix("quasi")][0](self.y, self.means(beta))
            value = -np.sum(self.weights * each) / self.dispersion - self.log_prior(beta)
        return value if np.isfinite(value) else 1e100

    def pearson(self, beta):
        mu = self.means(beta)
        return np.sum(self.weights * (self.y - mu) ** 2 / FAMILIES[self.family.removeprefix("quasi")][1](mu))

    def climb(self, start, scales=1.0, held=()):
        """The mode above a start, with the `held` coefficients as they are there."""
        axes = np.delete(np.eye(len(start)) * scales, held, axis=0)
        found = optimize.minimize(lambda u: self.loss(start + u @ axes), np.zeros(len(axes)), jac="3-point", tol=1e-8)
        return start + found.x @ axes

    def highest(self, choices):
        """The best of the climbs from every combination of each coefficient's choices."""
        return min((self.climb(np.array(start, float)) for start in itertools.product(*choices)), key=self.loss)

    def errors(self, beta, scales):
        """From second differences."""
        steps = np.diag(2e-3 * scales)
        signs = list(itertools.product((1, -1), repeat=2))
        second = [[sum(s * t * self.loss(beta + s * a + t * b) for s, t in signs) for a in steps] for b in steps]
        return np.sqrt(np.linalg.inv(np.array(second) / 4).diagonal()) * steps.diagonal()


def negative_binomial_mode(X, y, prior, start):
    """The coefficients and θ, with the prior on all but the first column."""

    def loss(point):
        mu, theta = np.exp(X @ point[:-1]), np.exp(point[-1])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + mu)).sum() - prior.logpdf(point[1:-1]).sum()

    found = optimize.minimize(loss, start, jac="3-point", tol=1e-8)
    return found.x[:-1], np.exp(found.x[-1]), found.fun
