"""glmlite's models as scikit-learn estimators. Needs the ``sklearn`` extra."""

import copy
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, check_is_fitted, column_or_1d

from glmlite.arrays import Floats
from glmlite.data.columns import label_of
from glmlite.data.dask import source_of
from glmlite.data.table import Table, unused_name
from glmlite.data.text import name_label
from glmlite.engine.machine import require_memory
from glmlite.engine.threads import computing
from glmlite.errors import DataError, DataWarning, FormulaError, GlmliteError, listing, plural, warn
from glmlite.families import Family, Link, Logit, as_family, as_link
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.fitted import Fitted
from glmlite.fitting.model import Model
from glmlite.fitting.result import state_of
from glmlite.formula.binding import caller_names
from glmlite.formula.closures import RepeatableBinding
from glmlite.formula.environment import Environment, outside_names
from glmlite.formula.expression import Column
from glmlite.formula.parser import Name, parse_formula
from glmlite.formula.roles import bind_roles
from glmlite.formula.schema import FitCall, Options
from glmlite.models.glm.model import GLM
from glmlite.models.multinomial import MultinomialModel

__all__ = ["GLMClassifier", "GLMRegressor"]


def _has_names(X: Any) -> bool:
    if hasattr(X, "columns"):
        return not isinstance(X.columns, pd.RangeIndex)
    # One of scipy's sparse formats is a dict too.
    return isinstance(X, dict) and not hasattr(X, "toarray")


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


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, formula: str, contrasts: dict[str, Any] | None, missing: str) -> None:
        self.formula = formula
        self.contrasts = contrasts
        self.missing = missing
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
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(array.shape[1])])
        return pd.DataFrame(array, columns=names)

    def _fit(self, model: Model, X: Any, y: Any, sample_weight: Any) -> Any:
        """The fit, not yet announced. The response goes beside X, under a name that `.` then leaves out."""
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
        options = Options({} if self.contrasts is None else self.contrasts, self.missing)
        with computing("Fitting"):
            binding = RepeatableBinding(source_of(frame.assign(**{name: y})), names)
            roles = bind_roles(binding, freq_weights=weights)
            try:
                return model.fit(model.frame(FitCall(f"{name_label(name)} ~ {right.text}", binding, roles, options)))
            except DataError as error:
                if self.missing == "raise" and frame.isna().any(axis=None):
                    raise DataError(f"X contains NaN. {error}") from None
                raise

    def _predict(self, X: Any) -> Any:
        """scikit-learn has no place for NaN, so a row that is not estimable is predicted as R would."""
        check_is_fitted(self, "result_")
        frame, fitted = self._frame(X), state_of(self.result_, "predict", Fitted)
        predicted = fitted.predict(frame, "response").to_numpy(copy=True)
        features = [each.name for each in fitted.specification.inputs if isinstance(each, Column)]
        if infinite := [name for name in features if name in frame and frame[name].isin([-np.inf, np.inf]).any()]:
            raise DataError(f"X has infinite values in {listing(infinite)}. Correct or clip them in the pipeline.")
        doubtful = _rows_with_nan(predicted)
        if doubtful and fitted.solution.null_space:
            as_in_r = replace(fitted, solution=replace(fitted.solution, null_space=None))
            predicted = as_in_r.predict(frame, "response").to_numpy(copy=True)
        if unknown := _rows_with_nan(predicted):
            raise DataError(
                f"X has {plural(unknown, 'row')} with a missing value (NaN). Impute values in the pipeline, or use "
                ".result_.predict, which gives NaN."
            )
        if doubtful:
            warn(
                f"X has {plural(doubtful, 'row')} with no estimable prediction, so aliased coefficients count as zero "
                "there. Drop features or merge rare levels, or use .result_.predict, which gives NaN.",
                DataWarning,
            )
        return predicted


def _rows_with_nan(predicted: Floats) -> int:
    return int(np.isnan(np.c_[predicted]).any(axis=1).sum())


def _with_own_advice(fitted: HasFamily) -> HasFamily:
    """The notice on a binomial's fractions advises an argument that only `glmlite.fit` has."""
    description = fitted.description
    if not (description.notices and fitted.family.takes_trials):
        return fitted
    fractions = fitted.response.notices(fitted.frame.responses)
    own = (
        f"{description.response} has fractions, which successes cannot, so AIC means nothing. "
        "Use family='quasibinomial', which gives the same predictions."
    )
    notices = tuple(own if notice in fractions else notice for notice in description.notices)
    return replace(fitted, description=replace(description, notices=notices))


class GLMClassifier(ClassifierMixin, _FormulaEstimator):  # type: ignore[misc]
    """Binomial regression on a formula, or multinomial for more than two classes, as a scikit-learn classifier.

    Parameters
    ----------
    formula : str, default "~ ."
        The right side, over the columns of X. Those of an array are ``x0``, ``x1`` and so on.
    link : str or Link, default "logit"
    method : {"ml", "firth"}, default "ml"
    contrasts : dict, optional
        As for `glmlite.fit`.
    missing : {"raise", "drop"}, default "raise"
        What the fit does with incomplete rows. Prediction always refuses them.

    Attributes
    ----------
    result_ : GLMResult or MultinomialResult
        The fitted model. Its frequency weights are ``sample_weight``, scaled to a mean of 1 unless all are whole.
    classes_ : numpy.ndarray

    Examples
    --------
    >>> from glmlite.sklearn import GLMClassifier
    >>> births = gl.datasets.birthwt()
    >>> classifier = GLMClassifier("~ lwt + smoke").fit(births, births["low"])
    >>> round(classifier.score(births, births["low"]), 2)
    0.68
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        link: str | Link = "logit",
        method: str = "ml",
        contrasts: dict[str, Any] | None = None,
        missing: str = "raise",
    ) -> None:
        super().__init__(formula, contrasts, missing)
        self.link = link
        self.method = method

    @property
    def _takes_many_classes(self) -> bool:
        return isinstance(as_link(self.link), Logit) and self.method == "ml"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(GlmliteError):  # A bad setting is for `fit` to refuse.
            tags.classifier_tags.multi_class = self._takes_many_classes
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. With two classes, the second is the event.

        Examples
        --------
        >>> from glmlite.sklearn import GLMClassifier
        >>> births = gl.datasets.birthwt()
        >>> GLMClassifier("~ lwt").fit(births, births["race"]).classes_.tolist()
        [1, 2, 3]
        """
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError(f"y has {len(self.classes_)} class only, and a classifier needs at least two.")
        model: Model
        if len(self.classes_) == 2:
            model = GLM.of("binomial", self.link, self.method)
        elif self._takes_many_classes:
            model = MultinomialModel()
        else:
            raise DataError(
                f"Only binary classification is supported with this link or method, and y has {len(self.classes_)} "
                "classes. More than two need link='logit' and method='ml'."
            )
        labels = pd.Categorical.from_codes(codes, pd.Index(self.classes_))
        self.result_ = self._fit(model, X, labels, sample_weight).announced()
        return self

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`.

        Examples
        --------
        >>> from glmlite.sklearn import GLMClassifier
        >>> births = gl.datasets.birthwt()
        >>> classifier = GLMClassifier("~ lwt + smoke").fit(births, births["low"])
        >>> classifier.predict_proba(births.head(1)).round(2).tolist()
        [[0.86, 0.14]]
        """
        predicted = np.clip(self._predict(X), 0, 1)
        if predicted.ndim == 1:
            return np.c_[1 - predicted, predicted]
        # A class whose rows all have no weight is not among the model's outcomes.
        by_outcome = pd.DataFrame(predicted, columns=self.result_.outcomes)
        return by_outcome.reindex(columns=list(map(label_of, self.classes_)), fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Any) -> Any:
        """The likeliest class.

        Examples
        --------
        >>> from glmlite.sklearn import GLMClassifier
        >>> births = gl.datasets.birthwt()
        >>> classifier = GLMClassifier("~ lwt + smoke").fit(births, births["low"])
        >>> classifier.predict(births.head(2)).tolist()
        [0, 0]
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class GLMRegressor(RegressorMixin, _FormulaEstimator):  # type: ignore[misc]
    """A generalised linear model on a formula, as a scikit-learn regressor.

    Parameters
    ----------
    formula : str, default "~ ."
        The right side, over the columns of X. It may hold an ``offset()``.
    family : str or Family, default "gaussian"
    link : str or Link, optional
    method : {"ml", "firth"}, default "ml"
    contrasts : dict, optional
        As for `glmlite.fit`.
    missing : {"raise", "drop"}, default "raise"
        What the fit does with incomplete rows. Prediction always refuses them.

    Attributes
    ----------
    result_ : GLMResult
        The fitted model. Its frequency weights are ``sample_weight``, scaled to a mean of 1 unless all are whole.

    Examples
    --------
    >>> from glmlite.sklearn import GLMRegressor
    >>> looms = gl.datasets.warpbreaks()
    >>> regressor = GLMRegressor("~ wool", family="poisson").fit(looms, looms["breaks"])
    >>> round(regressor.result_.aic, 1)
    560.0
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        family: str | Family = "gaussian",
        link: str | Link | None = None,
        method: str = "ml",
        contrasts: dict[str, Any] | None = None,
        missing: str = "raise",
    ) -> None:
        super().__init__(formula, contrasts, missing)
        self.family = family
        self.link = link
        self.method = method

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(GlmliteError):  # A bad setting is for `fit` to refuse.
            tags.target_tags.positive_only = as_family(self.family).mean_range[0] >= 0
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Examples
        --------
        >>> from glmlite.sklearn import GLMRegressor
        >>> looms = gl.datasets.warpbreaks()
        >>> GLMRegressor("~ wool").fit(looms, looms["breaks"]).result_.params.round(1).to_dict()
        {'(Intercept)': 31.0, 'woolB': -5.8}
        """
        model = GLM.of(self.family, self.link, self.method)
        self.result_ = _with_own_advice(self._fit(model, X, column_or_1d(y, warn=True), sample_weight)).announced()
        return self

    def predict(self, X: Any) -> Any:
        """The mean response.

        Examples
        --------
        >>> from glmlite.sklearn import GLMRegressor
        >>> looms = gl.datasets.warpbreaks()
        >>> regressor = GLMRegressor("~ wool", family="poisson").fit(looms, looms["breaks"])
        >>> regressor.predict(looms.head(1)).round(1).tolist()
        [31.0]
        """
        return self._predict(X)
