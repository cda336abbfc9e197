"""The account of a fit whose estimates are infinite."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from glmlite.errors import listing, plural
from glmlite.report import Displayed, Facts


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Displayed):
    """Why some estimates are infinite.

    Attributes
    ----------
    coefficients : tuple of str
        The names of the infinite coefficients.
    terms : tuple of str
        The terms to which they belong.
    count : float
        How many observations are separated. A GLM predicts these perfectly; a model of several outcomes rules
        out at least one outcome for each.
    """

    coefficients: tuple[str, ...]
    terms: tuple[str, ...]
    count: float
    _find_rows: Callable[[], Any]

    @property
    def rows(self) -> Any:
        """The index labels of the separated rows."""
        return self._find_rows()

    def _facts(self) -> Facts:
        facts = (
            ("Infinite coefficients", listing(self.coefficients, 20, quote=False)),
            ("Terms", listing(self.terms, 20, quote=False) or "the intercept"),
            ("Separated", f"{plural(self.count, 'observation')} (see .rows)"),
        )
        return Facts("Separation", facts)
