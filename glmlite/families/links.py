"""The `Link` base class, and the links that are powers or the logarithm of the mean.

A link g gives η = g(μ). Its `slope` is μ' = dμ/dη, and its `log_slope_derivative` is μ'' / μ', which the observed
information needs. Every method works elementwise, on arrays of any shape.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from glmlite.arrays import EPS, Floats
from glmlite.errors import GlmliteError
from glmlite.families.subclassing import are_alike, refuse_new_formulas

# Open intervals, of means or of linear predictors.
WHOLE_LINE, POSITIVE = (-np.inf, np.inf), (0.0, np.inf)

DIFFERENCE_STEP = 1e-5
"""The relative step of a central difference: near the cube root of EPS, where truncation and rounding balance."""
DERIVATIVE_TOLERANCE = 1e-4
"""The relative error allowed to a derivative from such differences, well above that of a smooth function's."""
# The step is relative to |η| or to this, whichever is larger, so that it does not vanish at η = 0.
_SMALLEST_ETA_SCALE = 1e-2

# A limit at a bound is taken from these two distances. The second is still some tens of rounding errors of 1.
_LIMIT_GAPS = (1e-7, 1e-14)
# Between them, a link that converges even as slowly as a square root changes by less than this. A logarithm doubles.
_LIMIT_TOLERANCE = 1e-3

# Up to this |log μ|, the variance μ² neither overflows nor underflows.
_LARGEST_LOG_MEAN = 340.0


class Link(ABC):
    """A monotone map from the mean μ to the linear predictor η.

    A subclass defines `link`, `inverse` and `slope`, on arrays. The other methods have defaults, which
    a subclass overrides for speed or for accuracy in the tails.

    Attributes
    ----------
    name : str
        What reports call the link.
    mean_range : tuple of float
        The open interval of means that the link can give.
    plain_range : tuple of float
        The linear predictors for which `mean` is accurate and R applies no clamp.
    finite_range : tuple of float
        Those for which μ² neither overflows nor underflows. Beyond them the deviance is extended linearly.

    Examples
    --------
    >>> class Asinh(gl.Link):
    ...     def link(self, mu): return np.arcsinh(mu)
    ...     def inverse(self, eta): return np.sinh(eta)
    ...     def slope(self, eta): return np.cosh(eta)
    >>> gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), gl.Poisson(Asinh())).params.round(2).to_dict()
    {'(Intercept)': 4.13, 'woolB': -0.21}
    """

    mean_range: tuple[float, float] = WHOLE_LINE
    plain_range: tuple[float, float] = WHOLE_LINE
    finite_range: tuple[float, float] = WHOLE_LINE

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        refuse_new_formulas(cls, Link, "link", "inverse", "slope")

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """η for each μ.

        Examples
        --------
        >>> gl.Logit().link(np.array([0.5, 0.9])).round(3).tolist()
        [0.0, 2.197]
        """

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats:
        """μ for each η.

        Examples
        --------
        >>> gl.Logit().inverse(np.array([0.0, 2.0])).round(3).tolist()
        [0.5, 0.881]
        """

    @abstractmethod
    def slope(self, eta: Floats) -> Floats:
        """dμ/dη at each η.

        Examples
        --------
        >>> gl.Logit().slope(np.array([0.0, 2.0])).round(3).tolist()
        [0.25, 0.105]
        """

    def log_slope_derivative(self, eta: Floats) -> Floats:
        """The derivative of log |dμ/dη| with respect to η."""
        step = DIFFERENCE_STEP * np.maximum(np.abs(eta), _SMALLEST_ETA_SCALE)
        return np.log(self.slope(eta + step) / self.slope(eta - step)) / (2 * step)

    def mean(self, eta: Floats) -> tuple[Floats, Floats]:
        """μ and dμ/dη together."""
        return self.inverse(eta), self.slope(eta)

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """μ, 1 − μ and dμ/dη together, with no cancellation in 1 − μ where the link allows."""
        mu, slope = self.mean(eta)
        return mu, 1 - mu, slope

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The logarithms of μ, 1 − μ and |dμ/dη|, for tails in which these underflow."""
        mu, complement, slope = self.probability(eta)
        return np.log(mu), np.log(complement), np.log(np.abs(slope))

    def clamped(self, eta: Floats) -> tuple[Floats, Floats]:
        """μ and dμ/dη as R's iterations see them: kept off the bounds outside `plain_range`."""
        return self.mean(eta)

    def image(self, low: float, high: float) -> tuple[float, float]:
        """η at the two ends of an interval of means."""
        at_low, at_high = self.link(np.array([low, high]))
        return (
            self._limit(low, 1) if np.isnan(at_low) else at_low,
            self._limit(high, -1) if np.isnan(at_high) else at_high,
        )

    def _limit(self, end: float, inward: int) -> float:
        """The limit of η at an end where the formula is 0/0 or ∞/∞. It is infinite if η does not converge."""
        gaps = np.array(_LIMIT_GAPS)
        near, nearer = self.link(end + inward * gaps if np.isfinite(end) else -inward / gaps**2)
        converges = abs(nearer - near) < _LIMIT_TOLERANCE * (1 + abs(near))
        return float(nearer if converges else np.copysign(np.inf, nearer - near))

    def options(self) -> dict[str, Any]:
        """The arguments that rebuild this link.

        Examples
        --------
        >>> gl.Power(0.25).options()
        {'p': 0.25}
        """
        return {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.options().values()))})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Link) and are_alike(self, other, self.link, other.link)

    def __hash__(self) -> int:
        return hash(type(self))


class Identity(Link):
    """η = μ.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), gl.Poisson(gl.Identity()))
    >>> model.params.round(2).to_dict()  # A difference in means.
    {'(Intercept)': 31.04, 'woolB': -5.78}
    """

    def link(self, mu: Floats) -> Floats:
        return mu

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return np.zeros_like(eta)


class Log(Link):
    """η = log μ.

    Examples
    --------
    >>> model = gl.fit("low ~ smoke", gl.datasets.birthwt(), gl.Binomial(gl.Log()))
    >>> round(float(np.exp(model.params["smoke"])), 2)  # The relative risk.
    1.61
    """

    mean_range = POSITIVE
    plain_range = (float(np.log(EPS)), _LARGEST_LOG_MEAN)
    finite_range = (-_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN)

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def mean(self, eta: Floats) -> tuple[Floats, Floats]:
        mu = np.exp(eta)
        return mu, mu

    def probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        mu = np.exp(eta)
        return mu, -np.expm1(eta), mu

    def log_probability(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        return eta, np.log(-np.expm1(eta)), eta

    def clamped(self, eta: Floats) -> tuple[Floats, Floats]:
        mu = np.maximum(np.exp(eta), EPS)
        return mu, mu


class Power(Link):
    """η = μ ** p, for positive μ.

    Parameters
    ----------
    p : float
        The exponent. Its limit at zero is `Log`.

    Examples
    --------
    >>> gl.Power(1 / 3).link(np.array([8.0, 27.0])).round(3).tolist()
    [2.0, 3.0]
    """

    mean_range = POSITIVE

    def __init__(self, p: float) -> None:
        if not isinstance(p, int | float | np.integer | np.floating) or not np.isfinite(p) or p == 0:
            raise GlmliteError(f"Power({p!r}) needs a finite exponent other than 0. For 0, use link='log'.")
        self._p = float(p)

    @property
    def name(self) -> str:
        return f"mu^{self._p:.3g}"

    def link(self, mu: Floats) -> Floats:
        return mu**self._p

    def inverse(self, eta: Floats) -> Floats:
        return eta ** (1 / self._p)

    def slope(self, eta: Floats) -> Floats:
        return eta ** (1 / self._p - 1) / self._p

    def log_slope_derivative(self, eta: Floats) -> Floats:
        return (1 / self._p - 1) / eta

    def options(self) -> dict[str, Any]:
        return {"p": self._p} if type(self) is Power else {}


class Sqrt(Power):
    """η = √μ.

    Examples
    --------
    >>> model = gl.fit("breaks ~ wool", gl.datasets.warpbreaks(), gl.Poisson(gl.Sqrt()))
    >>> model.params.round(2).to_dict()
    {'(Intercept)': 5.57, 'woolB': -0.55}
    """

    name = "sqrt"

    def __init__(self) -> None:
        super().__init__(0.5)


class InverseSquared(Power):
    """η = 1 / μ².

    Examples
    --------
    >>> gl.InverseSquared().link(np.array([0.5, 2.0])).round(3).tolist()
    [4.0, 0.25]
    """

    name = "1/mu^2"

    def __init__(self) -> None:
        super().__init__(-2)


class Inverse(Power):
    """η = 1 / μ, for means of either sign.

    Examples
    --------
    >>> gl.Inverse().link(np.array([-2.0, 4.0])).round(3).tolist()
    [-0.5, 0.25]
    """

    name = "inverse"
    mean_range = WHOLE_LINE

    def __init__(self) -> None:
        super().__init__(-1)

    def mean(self, eta: Floats) -> tuple[Floats, Floats]:
        mu = 1 / eta
        return mu, -mu * mu

    def image(self, low: float, high: float) -> tuple[float, float]:
        return WHOLE_LINE if low < 0 < high else super().image(low, high)
