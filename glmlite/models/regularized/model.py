"""How a regularized model is fitted: which columns are penalised, and how its penalty is chosen."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from numbers import Integral, Number, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from glmlite.arguments import as_list, generator_of, require_count
from glmlite.arrays import Floats
from glmlite.data.table import Source
from glmlite.errors import DataError, GlmliteError, plural
from glmlite.families import Family
from glmlite.fitting.family_model import FamilyModel, power_needed
from glmlite.fitting.frames.blocks import Preparation
from glmlite.fitting.frames.folds import Folds, fold_with_all_variation, given_folds, random_folds
from glmlite.fitting.frames.model_frame import ModelFrame
from glmlite.fitting.named_columns import NamedColumns
from glmlite.formula.schema import FitCall, Schema
from glmlite.formula.specification import Specification
from glmlite.limits import MOST_FOLDS
from glmlite.models.regularized.result import RegularizedFit
from glmlite.refusals import require_choice
from glmlite.solve.glm.problem import Problem
from glmlite.solve.regularized.choice import Search
from glmlite.solve.regularized.driver import Settings, gathered

# Two events land in one of two folds half of the time, and so in all of these draws once in four thousand.
_MOST_DRAWS = 12


@dataclass(frozen=True, eq=False)
class RegularizedModel(FamilyModel):
    """The settings of the elastic net."""

    penalty: float | str = "1se"
    l1_ratio: float = 1.0
    fold_count: int = 10
    """For random folds. Labels, if there are any, are among the rows' roles."""
    unpenalized: tuple[str, ...] = ()
    is_inherited: bool = False
    """Whether `unpenalized` comes from an earlier formula, whose terms this one may lack."""
    standardize: bool = True
    deals_counts: bool = True
    """Whether the observations that a row's frequency weight counts may go to different folds."""
    seed: int = 0
    grid: Floats | None = None

    changeable = ("family", "link", "penalty", "l1_ratio", "unpenalized", "standardize", "rng", "grid")
    arguments = (*FamilyModel.arguments, "folds")

    @classmethod
    def of(cls, family: Family, link: Any, **settings: Any) -> Self:
        """From the user's arguments."""
        return cls(family, link is not None, **_fields(settings))

    def __post_init__(self) -> None:
        if self.cov_type is not None or self.is_clustered:
            raise GlmliteError(
                "A regularized fit has no standard errors, and so no robust covariance. To keep each cluster's rows "
                "together in cross-validation, give them one label in folds=."
            )
        if self.estimates_power:
            raise power_needed("A regularized fit")
        super().__post_init__()

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        of_family = {name: own for name, own in super().changed(changes).items() if name in ("family", "is_link_given")}
        return of_family | _fields(changes) | {"is_inherited": "unpenalized" not in changes}

    def schema(self, call: FitCall) -> Schema:
        return super().schema(replace(call, options=replace(call.options, is_shrunk=True)))

    def preparation(self, schema: Schema, source: Source) -> Preparation:
        return replace(super().preparation(schema, source), is_shrunk=True)

    def fit(self, frame: ModelFrame) -> RegularizedFit:
        problem, unpenalized = frame.glm_problem(self.family), self._unpenalized(frame.specification)
        settings = self._settings(frame.specification, chain(*unpenalized.values()))
        folds = self._folds(frame, problem) if isinstance(self.penalty, str) else Folds(problem.rows, [])
        search = Search(
            gathered(problem.on(folds.rows)), settings, len(folds.names), self.control, self.estimates_theta
        )
        choice = search.cross_validated(self.penalty) if isinstance(self.penalty, str) else search.at(self.penalty)
        optimum, family = choice.optimum, choice.optimum.problem.family
        return RegularizedFit.of(
            self,
            frame,
            replace(optimum, problem=problem.with_family(family)),
            notices=frame.response.notices(frame.responses),
            figures={"theta_se": np.nan} if self.estimates_theta else {},
            response=frame.response,
            family=family,
            penalty=choice.penalty,
            rule=self.penalty if isinstance(self.penalty, str) else None,
            settings=settings,
            unpenalized=tuple(unpenalized),
            deviations=optimum.rms,
            losses=choice.losses,
            known_path=choice.path,
        )

    def _folds(self, frame: ModelFrame, problem: Problem) -> Folds:
        labels, response, totals = frame.schema.roles.folds, frame.response.variable.label, problem.totals
        if not labels and self.fold_count > totals.observations:
            observations = plural(totals.observations, "observation")
            raise GlmliteError(f"folds={self.fold_count} is more than the fit's {observations}. Use fewer.")
        if totals.y.low == totals.y.high:
            raise DataError(f"{response} is the same in every row, so there is no penalty to choose. Check the data.")
        # Chance may put a few events all in one fold.
        for seed in range(self.seed, self.seed + (1 if labels else _MOST_DRAWS)):
            folds = (
                given_folds(frame, labels)
                if labels
                else random_folds(frame, self.fold_count, seed, deals_counts=self.deals_counts)
            )
            if (name := fold_with_all_variation(folds)) is None:
                return folds
        raise DataError(
            f"Without fold {name}, {response} has one class only, which leaves nothing to fit. Use folds that spread "
            "its other values over two or more, or give penalty= as a number."
        )

    def _unpenalized(self, specification: Specification) -> dict[str, tuple[int, ...]]:
        """The columns of each name that the model has."""
        if not self.unpenalized:
            return {}
        named = NamedColumns(specification, "unpenalized")
        found = {name: named.of(name, must_exist=not self.is_inherited) for name in self.unpenalized}
        return {name: columns for name, columns in found.items() if columns}

    def _settings(self, specification: Specification, free: Iterable[int]) -> Settings:
        is_penalised = np.arange(specification.width) >= specification.intercept
        is_penalised[list(free)] = False
        placed = zip(specification.terms, pairwise(specification.starts), strict=True)
        factors = [ends for term, ends in placed if term.full == (True,) and specification.intercept]
        return Settings(self.l1_ratio, self.standardize, is_penalised, self.grid, factors)


def _fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's fields that some of a user's arguments set."""
    fields: dict[str, Any] = {}
    if "penalty" in given:
        fields["penalty"] = _penalty(given["penalty"])
    if "l1_ratio" in given:
        if not (_is_number(ratio := given["l1_ratio"]) and 0 <= ratio <= 1):
            raise GlmliteError(f"l1_ratio={ratio!r} must be a number from 0, for a ridge, to 1, for the lasso.")
        fields["l1_ratio"] = float(ratio)
    if isinstance(folds := given.get("folds"), Number):
        require_count("folds", folds, 2, MOST_FOLDS)
        fields["fold_count"] = folds
    if "unpenalized" in given:
        names = [] if given["unpenalized"] is None else as_list(given["unpenalized"])
        if not all(isinstance(name, str) for name in names):
            raise GlmliteError("unpenalized must name terms or coefficients, as in unpenalized=['age', 'region'].")
        fields["unpenalized"] = tuple(names)
    if "standardize" in given:
        if not isinstance(given["standardize"], bool | np.bool_):
            raise GlmliteError(f"standardize={given['standardize']!r} must be True or False.")
        fields["standardize"] = bool(given["standardize"])
    if "rng" in given:
        generator = generator_of(rng := given["rng"])
        # A refit has the same folds.
        fields["seed"] = int(rng) if isinstance(rng, Integral) else int(generator.integers(2**63))
    if "grid" in given:
        fields["grid"] = None if given["grid"] is None else _grid(given["grid"])
    return fields


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _penalty(given: Any) -> float | str:
    if isinstance(given, str):
        require_choice("penalty", given, ["1se", "min"])
        return given
    if pd.api.types.is_list_like(given):
        raise GlmliteError("penalty must be one number, '1se' or 'min'. Give several to choose among as grid=.")
    if not (_is_number(given) and 0 <= given < math.inf):
        problem = "is negative" if _is_number(given) and given < 0 else "is not a finite number"
        raise GlmliteError(f"penalty={given!r} {problem}. Use a number from 0 up, or '1se' or 'min'.")
    return float(given)


def _grid(given: Any) -> Floats:
    values = as_list(given)
    if not (values and all(_is_number(value) and 0 < value < math.inf for value in values)):
        raise GlmliteError("grid must be a list of penalties, each above zero, such as np.geomspace(1, 1e-4, 50).")
    return np.unique(np.array(values, dtype=float))[::-1]
