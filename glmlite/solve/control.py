"""Settings of the iterations."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from glmlite.errors import GlmliteError


@dataclass(frozen=True, kw_only=True)
class Control:
    """Settings of the iterations, as R's ``glm.control``.

    Parameters
    ----------
    epsilon : float, default 1e-8
        The iterations stop when the deviance changes by less than this fraction.
    maxit : int, optional
        A cap on all iterations together. Without one, R's loop gets 25 and a rescue what it needs.
    threads : int, optional
        The size of the thread pool. The default is the process's CPU allowance. Results do not depend on it.
    """

    epsilon: float = 1e-8
    maxit: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.epsilon, Real) and 0 < self.epsilon < math.inf):
            raise GlmliteError(f"epsilon={self.epsilon!r} must be a small positive number, such as 1e-8.")
        for name in ("maxit", "threads"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
                raise GlmliteError(f"{name}={value!r} must be a whole number from 1 up, or None.")


DEFAULT_CONTROL = Control()


class Budget:
    """The iterations that one fit has used, against its cap."""

    def __init__(self, control: Control, default_cap: int = 2000) -> None:
        self.epsilon = control.epsilon
        self.capped = control.maxit is not None
        self.cap = control.maxit or default_cap
        self.used = 0

    @property
    def left(self) -> int:
        return self.cap - self.used
