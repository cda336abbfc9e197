"""What the estimators share: X as a frame, a formula whose variables travel with it, and predictions with no NaN."""

import copy
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from glmlite.arrays import Bools, Floats
from glmlite.data.dask import source_of
from glmlite.data.table import Table, unused_name
from glmlite.data.text import name_label
from glmlite.engine.machine import require_memory
from glmlite.engine.threads import computing
from glmlite.errors import DataError, DataWarning, FormulaError, listing, plural, warn
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.model import Model
from glmlite.fitting.prediction_options import with_neutral_unseen, with_unseen
from glmlite.fitting.result import state_of
from glmlite.formula.binding import caller_names
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.environment import Environment, outside_names
from glmlite.formula.expression import Column, columns_of
from glmlite.formula.parser import Name, parse_formula
from glmlite.formula.roles import bind_roles
from glmlite.formula.schema import FitCall, Options
from glmlite.refusals import require_choice


def _has_names(X: Any) -> bool:
    if hasattr(X, "columns"):
        return not isinstance(X.columns, pd.RangeIndex)
    # One of scipy's sparse formats is a dict too.
    return isinstance(X, dict) and not hasattr(X, "toarray")


def _unnamed(count: int) -> list[str]:
    return [f"x{column}" for column in range(count)]


def _dense(X: Any) -> Any:
    if not hasattr(X, "toarray"):
        return X
    require_memory(2 * np.prod(X.shape, dtype=float), "The sparse X, made dense,", "Pass categories as labels.")
    return X.toarray()


def _frequencies(sample_weight: Any, rows: int) -> Floats | None:
    """Whole weights count rows. Others are relative, so they are given a mean of 1."""
    if sample_weight is None:
        return None
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=float, ensure_all_finite="allow-nan", input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has shape {weights.shape}. Give one weight for each of the {rows} rows of X.")
    positive = weights[weights > 0]
    if (weights < 0).any() or not len(positive):
        raise DataError("sample_weight must have no negative weight, and at least one above zero.")
    return weights if (positive == np.rint(positive)).all() else weights / positive.mean()


def _searched_formulas() -> Iterator[Any]:
    """The formulas of any parameter search that is under way.

    A search sets them only in its workers, where their variables are out of reach, so its clones must bring these.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not str(frame.f_globals.get("__name__")).startswith("sklearn."):
            continue
        for search in (local for local in list(frame.f_locals.values()) if isinstance(local, BaseEstimator)):
            grids = vars(search).get("param_grid") or vars(search).get("param_distributions") or []
            for grid in [grids] if isinstance(grids, Mapping) else grids:
                for parameter, values in grid.items():
                    if parameter.rpartition("__")[2] == "formula" and pd.api.types.is_list_like(values):
                        yield from values


class FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that fits one of glmlite's models to a formula over X."""

    def __init__(self, formula: str, contrasts: dict[str, Any] | None, missing: str, unseen: str | None) -> None:
        self.formula = formula
        self.contrasts = contrasts
        self.missing = missing
        self.unseen = unseen
        self._environment = Environment()
        self._searched_names: set[str] = set()
        self._environment.look_up(self._names())

    def _names(self) -> set[str]:
        """Those whose values travel with the estimator."""
        return (outside_names(self.formula) | self._searched_names) - set(getattr(self, "feature_names_in_", ()))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any estimator."""
        super().set_params(**params)
        self._environment.look_up(self._names())
        return self

    def __sklearn_clone__(self) -> Self:
        clone: Self = super().__sklearn_clone__()
        clone._searched_names = self._searched_names.union(*map(outside_names, _searched_formulas()))
        self._environment.look_up(clone._names())
        clone._environment = copy.copy(self._environment)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_environment": self._environment.detached(self._names())}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _frame(self, X: Any) -> pd.DataFrame:
        """X with names. The columns of an array take those seen in the fit, or else x0, x1 and so on."""
        is_fitted_on_array = hasattr(self, "n_features_in_") and not hasattr(self, "feature_names_in_")
        if _has_names(X) and not is_fitted_on_array:
            return Table.of(X).to_pandas()
        # Beside text in a list, numpy would make text of the numbers too.
        dtype = object if isinstance(X, list | tuple) else None
        array = check_array(_dense(X), dtype=dtype, ensure_all_finite=False)
        if array.shape[1] != getattr(self, "n_features_in_", array.shape[1]):
            raise DataError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        names = getattr(self, "feature_names_in_", _unnamed(array.shape[1]))
        return pd.DataFrame(array, columns=names)

    def _fit(self, model: Model, X: Any, y: Any, sample_weight: Any) -> Any:
        """The fit, not yet announced. The response goes beside X, under a name that `.` then leaves out."""
        require_choice("unseen", self.unseen, [None, "zero", "nan", "raise"])
        for learned in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(learned, None)
        frame = self._frame(X)
        self.n_features_in_: int = frame.shape[1]
        if _has_names(X):
            self.feature_names_in_ = np.array(frame.columns, dtype=object)
        if len(y) != len(frame):
            raise DataError(f"X has {len(frame)} rows, but y has {len(y)}.")
        left, right = parse_formula(self.formula)
        if not isinstance(left, Name | None):
            raise FormulaError(f"The response is the y given to fit, so write the formula as '~ {right.text}'.")
        name = left.name if left else unused_name("y", frame)
        weights = _frequencies(sample_weight, len(frame))
        self._searched_names = set()
        names = {**caller_names(), **self._environment.look_up(self._names())}
        options = Options({} if self.contrasts is None else self.contrasts, self.missing, allows_one_level=True)
        with computing("Fitting"):
            binding = RepeatableBinding(source_of(frame.assign(**{name: y})), names)
            roles = bind_roles(binding, freq_weights=weights)
            try:
                return model.fit(model.frame(FitCall(f"{name_label(name)} ~ {right.text}", binding, roles, options)))
            except DataError as error:
                if self.missing == "raise" and frame.isna().any(axis=None):
                    raise DataError(f"X contains NaN. {error}") from None
                raise

    def _coefficients(self) -> tuple[Floats, Floats]:
        """The intercept and the others, with a row for each linear predictor. One that is aliased counts as zero."""
        check_is_fitted(self, "result_")
        specification = state_of(self.result_, "coef_", Fitted).specification
        values = np.nan_to_num(self.result_.params.to_numpy(), posinf=np.inf, neginf=-np.inf)
        rows = values.reshape(-1, specification.width)
        intercepts, rows = (rows[:, 0], rows[:, 1:]) if specification.intercept else (np.zeros(len(rows)), rows)
        features = list(getattr(self, "feature_names_in_", _unnamed(self.n_features_in_)))
        used = [columns_of(*(own.expression for own in term.variables)) for term in specification.terms]
        columns = {names[0]: at for at, names in enumerate(used) if len(names) == 1}
        # scikit-learn's selectors take a coefficient for each feature to be in the features' order.
        if rows.shape[1] == len(features) and set(columns) == set(features):
            rows = rows[:, [columns[name] for name in features]]
        return intercepts, rows

    def _predict(self, X: Any, scale: str = "response") -> Any:
        """scikit-learn has no place for NaN, so a row that is not estimable is predicted as R would."""
        check_is_fitted(self, "result_")
        frame, own = self._frame(X), state_of(self.result_, "predict", Fitted)
        fitted = own if self.unseen == "raise" else with_unseen(own, as_zero=True)
        predicted = fitted.predict(frame, scale).to_numpy(copy=True)
        features = [each.name for each in own.specification.inputs if isinstance(each, Column)]
        if infinite := [name for name in features if name in frame and frame[name].isin([-np.inf, np.inf]).any()]:
            raise DataError(f"X has infinite values in {listing(infinite)}. Correct or clip them in the pipeline.")
        is_doubtful = _has_nan(predicted)
        if is_doubtful.any() and own.solution.null_space:
            predicted = _as_in_r(fitted).predict(frame, scale).to_numpy(copy=True)
        if unknown := int(_has_nan(predicted).sum()):
            raise DataError(
                f"X has {plural(unknown, 'row')} with a missing value (NaN). Impute values in the pipeline, or use "
                ".result_.predict, which gives NaN."
            )
        is_needed = self.unseen in (None, "nan") or is_doubtful.any()
        is_unseen = (
            _unseen_rows(own, frame, but_neutral=self.unseen is None) if is_needed else np.zeros(len(frame), dtype=bool)
        )
        if self.unseen == "nan":
            predicted[is_unseen] = np.nan
        elif self.unseen is None and is_unseen.any():
            warn(
                f"X has {plural(int(is_unseen.sum()), 'row')} with a level that the fit never saw, which gets zeros in "
                "its factor's columns, as a reference level does. Set a penalty and no contrasts, so that zero is no "
                "effect, or accept this with unseen='zero'.",
                DataWarning,
            )
        if doubtful := int((is_doubtful & ~is_unseen).sum()):
            warn(
                f"X has {plural(doubtful, 'row')} with no estimable prediction, so aliased coefficients count as zero "
                "there. Drop features or merge rare levels, or use .result_.predict, which gives NaN.",
                DataWarning,
            )
        return predicted


def _unseen_rows(fitted: Fitted, frame: pd.DataFrame, *, but_neutral: bool) -> Bools:
    """Those with a level that the fit never saw, which may also be inside an expression."""
    if not any(own.levels or not isinstance(own.expression, Column) for own in fitted.specification.variables):
        return np.zeros(len(frame), dtype=bool)
    marking = with_neutral_unseen(_as_in_r(fitted)) if but_neutral else with_unseen(_as_in_r(fitted), as_zero=False)
    return _has_nan(marking.predict(frame, "response").to_numpy())


def _as_in_r(fitted: Fitted) -> Fitted:
    return replace(fitted, solution=replace(fitted.solution, null_space=None))


def _has_nan(predicted: Floats) -> Bools:
    return np.asarray(np.isnan(np.c_[predicted]).any(axis=1))
