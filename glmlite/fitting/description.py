"""The account of a fit: what was fitted to how many rows, and what is amiss with its estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from glmlite.errors import ConvergenceWarning, GlmliteWarning, SeparationWarning, listing, plural
from glmlite.fitting.robust import CovarianceType
from glmlite.formula.roles import Roles
from glmlite.formula.specification import Specification
from glmlite.report import Displayed, Facts
from glmlite.solve.solution import Solution

if TYPE_CHECKING:
    from glmlite.formula.python.design import PythonDesign

Caution = tuple[str, type[GlmliteWarning]]
"""A warning's message and its category."""

# A formula made by a program can fill pages.
_LONGEST_FORMULA = 300


@dataclass(frozen=True, eq=False)
class Description:
    """What was fitted, to how many rows."""

    formula: str
    response: str
    parts: tuple[Specification, ...]
    roles: Roles
    """The weights and frequency weights, with which new rows are scored."""
    observations: float
    rows_missing: int
    rows_separated: float
    covariance_type: CovarianceType
    notices: tuple[str, ...]
    matrix_names: tuple[str, ...] | None = None
    """The columns of X, for a fit to a matrix."""
    remarks: tuple[str, ...] = ()
    """For the summary only; `notices` are warnings too."""
    design: "PythonDesign | None" = None
    """What patsy or formulaic learned, if one of them read the formula."""

    @property
    def robust(self) -> str | None:
        """The covariance in words, unless it is the model's own."""
        return self.covariance_type.label

    @property
    def short_formula(self) -> str:
        """The formula on one line, cut short if it is long."""
        formula = " ".join(self.formula.split())
        return formula if len(formula) <= _LONGEST_FORMULA else f"{formula[:_LONGEST_FORMULA]} ..."


class Extension(NamedTuple):
    """A distribution as a plain one with extras, each of which vanishes at an edge of its range, as θ does at ∞."""

    plain: object
    extras: frozenset[str] = frozenset()
    """What each allows for, in words."""


OVERDISPERSION = "overdispersion"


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


def separation_warning(separation: Separation, does: str, advice: str) -> Caution:
    """What the terms do to the separated observations, and what can be done about it, depend on the kind of model."""
    message = (
        f"Separation: {listing(separation.terms, quote=False) or 'the intercept'} {does} for "
        f"{plural(separation.count, 'observation')} (see .separation.rows), so the estimate is infinite for "
        f"{listing(separation.coefficients, quote=False)}. {advice}"
    )
    return message, SeparationWarning


def convergence_warnings(solution: Solution, *, is_converged: bool) -> list[Caution]:
    """One if the iterations stopped short, or at a boundary."""
    if not is_converged:
        message = (
            f"The fit did not converge in {plural(solution.iterations, 'iteration')}, so these are not the final "
            "estimates. Leave out maxit if you set it, or try another link or a simpler model."
        )
    elif solution.boundary:
        message = (
            "The estimate is on the boundary: some fitted means are at the edge of their range. Standard errors and "
            "Wald tests are unreliable there; prefer conf_int() and likelihood-ratio tests."
        )
    else:
        return []
    return [(message, ConvergenceWarning)]
