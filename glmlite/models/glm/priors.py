"""A user's `prior=`: scipy's distributions as numbers, and the coefficients that each is for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import scipy

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.errors import GlmliteError, listing
from glmlite.fitting.named_columns import NamedColumns
from glmlite.formula.specification import Specification
from glmlite.solve.glm.driver import GLMOptimum
from glmlite.solve.glm.problem import Problem
from glmlite.solve.glm.with_priors import solve_posterior
from glmlite.solve.newton import Budget
from glmlite.solve.prior import Prior, Priors

if TYPE_CHECKING:
    from glmlite.saving.formulas import Plain

_EXAMPLES = "scipy.stats.norm(0, 2.5), scipy.stats.t(3, 0, 2.5) or scipy.stats.cauchy(0, 2.5)"
_DEGREES_OF_FREEDOM = {"norm": np.inf, "cauchy": 1.0, "t": None}
# Within these, a prior's precision and its square are ordinary numbers.
_SCALES = (1e-75, 1e75)


class PlacedPrior(NamedTuple):
    """A prior with the coefficients that it is for."""

    name: str | None
    """As the user wrote it; None for a prior on all but the intercept."""
    prior: Prior
    columns: tuple[int, ...]
    is_on_intercept: bool = False

    def to_plain(self) -> "Plain":
        return {"name": self.name, **self.prior._asdict(), "columns": self.columns, "intercept": self.is_on_intercept}

    @classmethod
    def from_plain(cls, saved: "Plain") -> "PlacedPrior":
        prior = Prior(saved["location"], saved["scale"], saved["df"])
        return cls(saved["name"], prior, tuple(saved["columns"]), saved["intercept"])


@dataclass(frozen=True)
class PlacedPriors:
    """All the priors of a fit."""

    each: tuple[PlacedPrior, ...]
    dispersion: float | None = None
    """That at which they weigh against the data, if it is not to be estimated."""

    def __str__(self) -> str:
        words = (f"{own.prior} on {own.name or 'each coefficient but an intercept'}" for own in self.each)
        return listing(words, 20, quote=False)

    def to_plain(self) -> list["Plain"]:
        return [own.to_plain() for own in self.each]

    @classmethod
    def from_plain(cls, saved: list["Plain"]) -> Self:
        return cls(tuple(map(PlacedPrior.from_plain, saved)))

    def by_coefficient(self, width: int) -> list[Prior | None]:
        """The prior of each of so many coefficients."""
        priors = {column: own.prior for own in self.each for column in own.columns}
        return list(map(priors.get, range(width)))

    def of_null_model(self) -> "PlacedPriors | None":
        """The intercept's, if it has one."""
        kept = tuple(own._replace(columns=(0,)) for own in self.each if own.is_on_intercept)
        return PlacedPriors(kept) if kept else None

    def solve(
        self, problem: Problem, budget: Budget, view: View | None = None, start: Floats | None = None
    ) -> GLMOptimum:
        """A `Solver`, for the posterior mode."""
        priors = Priors.of(problem.layout, self.by_coefficient(problem.layout.width))
        return solve_posterior(
            priors.scaled(self.dispersion or 1.0), problem, budget, view, start, is_scaled=bool(self.dispersion)
        )


@dataclass(frozen=True)
class GivenPrior:
    """The priors by the names that they were given under, with None for one prior on all."""

    priors: Mapping[str | None, Prior]
    is_inherited: bool = False
    """Whether they come from an earlier fit, whose terms and levels this one may lack."""
    dispersion: float | None = None
    """As for `PlacedPriors`."""

    @classmethod
    def of(cls, prior: Any) -> Self | None:
        """From the user's argument."""
        if isinstance(prior, cls):
            return prior
        if not isinstance(prior, Mapping):
            return cls({None: _read(prior, "prior")})
        priors: dict[str | None, Prior] = {str(name): _read(own, f"prior[{name!r}]") for name, own in prior.items()}
        return cls(priors) if priors else None

    def inherited(self) -> Self:
        return replace(self, is_inherited=True)

    def placed(self, specification: Specification, constants: Collection[str]) -> PlacedPriors | None:
        """Those that bear on a design. The first of its `constants` serves as an intercept where it has none."""
        names = specification.names
        intercept = [0] if specification.intercept else [at for at, name in enumerate(names) if name in constants][:1]
        named = NamedColumns(specification, "prior", intercept)
        others = tuple(at for at in range(specification.width) if at not in intercept)
        found = {
            name: others if name is None else named.of(name, must_exist=not self.is_inherited) for name in self.priors
        }
        _refuse_namesakes(found)
        # A coefficient's own prior goes before its term's.
        owners = {at: name for name in sorted(found, key=lambda name: -len(found[name])) for at in found[name]}
        kept = {name: tuple(at for at in columns if owners[at] == name) for name, columns in found.items()}
        each = tuple(
            PlacedPrior(name, self.priors[name], columns, list(columns) == intercept)
            for name, columns in kept.items()
            if columns
        )
        return PlacedPriors(each, self.dispersion) if each else None


def _refuse_namesakes(found: Mapping[str | None, tuple[int, ...]]) -> None:
    first: dict[tuple[int, ...], str | None] = {}
    for name, columns in found.items():
        if columns and (earlier := first.setdefault(columns, name)) != name:
            raise GlmliteError(f"prior names {earlier!r} and {name!r}, which are the same coefficients. Keep one.")


def _read(distribution: Any, label: str) -> Prior:
    """One of scipy's distributions, frozen or of its newer kind."""
    stats = scipy.stats
    if isinstance(distribution, stats.rv_continuous | type) and hasattr(distribution, "logpdf"):
        raise GlmliteError(f"{label} is a distribution without its parameters. Give them, as in {_EXAMPLES}.")
    if hasattr(distribution, "icdf") and _is_normal(distribution):
        return _checked(label, loc=distribution.mean(), scale=distribution.standard_deviation(), df=np.inf)
    name = getattr(getattr(distribution, "dist", None), "name", None)
    if name == "laplace":
        raise GlmliteError(
            f"{label} is a Laplace distribution, whose posterior mode is the lasso and has no standard errors. "
            f"Use gl.fit_regularized, or {_EXAMPLES}."
        )
    if name not in _DEGREES_OF_FREEDOM or type(distribution.dist) is not type(getattr(stats, name)):
        kind = f"scipy's {name} distribution" if isinstance(name, str) else f"of the type {type(distribution).__name__}"
        raise GlmliteError(
            f"{label} is {kind}, and must be a normal, t or Cauchy distribution, such as {_EXAMPLES}. "
            "For some terms only, pass prior={'term': distribution}."
        )
    order = ["df"] * (name == "t") + ["loc", "scale"]
    given = dict(zip(order, distribution.args, strict=False)) | distribution.kwds
    return _checked(label, **({"loc": 0.0, "scale": 1.0, "df": _DEGREES_OF_FREEDOM[name]} | given))


def _is_normal(distribution: Any) -> bool:
    """For scipy's newer kind, whose class a shift or a scale hides. One with invalid parameters has NaN, and passes."""
    shares = np.array([1e-6, 0.01, 0.3, 0.9])
    with np.errstate(all="ignore"):
        scores = [(distribution.icdf(own) - distribution.mean()) / distribution.standard_deviation() for own in shares]
        is_invalid = np.isnan(distribution.median()).any()
    return bool(is_invalid or np.allclose(np.transpose(scores), scipy.special.ndtri(shares), rtol=1e-6))


def _checked(label: str, *, loc: Any, scale: Any, df: Any) -> Prior:
    values = [np.asarray(own)[()] for own in (loc, scale, df)]
    if not all(isinstance(own, Real) for own in values):
        raise GlmliteError(
            f"{label} must have one number for each of its parameters. For priors that differ between coefficients, "
            "pass prior={'name': distribution}."
        )
    prior = Prior(*map(float, values))
    if not _SCALES[0] <= prior.scale <= _SCALES[1]:
        raise GlmliteError(
            f"{label} has the scale {prior.scale:g}, which must be a positive number from {_SCALES[0]:g} to "
            f"{_SCALES[1]:g}. To hold a coefficient fixed, use an offset; to leave it free, give it no prior."
        )
    if not np.isfinite(prior.location):
        raise GlmliteError(f"{label} has the location {prior.location:g}, which must be a finite number, such as 0.")
    if not prior.df > 0:
        raise GlmliteError(f"{label} has {prior.df:g} degrees of freedom, which must be a positive number, such as 3.")
    return prior
