"""glmlite's models as scikit-learn estimators. Needs the ``sklearn`` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from glmlite.errors import DataError, FormulaError, plural
from glmlite.families import Family, Link, Logit, as_link
from glmlite.formula.columns import label_of
from glmlite.formula.labels import name_label
from glmlite.formula.parser import parse_formula
from glmlite.formula.syntax import Name
from glmlite.formula.table import Table
from glmlite.models.glm import fit
from glmlite.models.multinomial import fit_multinomial

__all__ = ["GLMClassifier", "GLMRegressor"]


def _has_names(X: Any) -> bool:
    if hasattr(X, "columns"):
        return not isinstance(X.columns, pd.RangeIndex)
    # One of scipy's sparse formats is a dict too.
    return isinstance(X, dict) and not hasattr(X, "toarray")


class _FormulaEstimator(BaseEstimator):  # type: ignore[misc]
    formula: str
    missing: str
    contrasts: dict[str, Any] | None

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
        array = check_array(X.toarray() if hasattr(X, "toarray") else X, dtype=dtype, ensure_all_finite=False)
        if array.shape[1] != getattr(self, "n_features_in_", array.shape[1]):
            raise DataError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(array.shape[1])])
        return pd.DataFrame(array, columns=names)

    def _training(self, X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        """The arguments of a fit. The response goes beside X, under a name that `.` then leaves out."""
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
        free_name = "<y>" if "y" in frame else "y"
        name = left.name if left else free_name
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return {
            "formula": f"{name_label(name)} ~ {right.text}",
            "data": frame.assign(**{name: y}),
            "freq_weights": weights,
            "missing": self.missing,
            "contrasts": self.contrasts,
        }

    def _predict(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self, "result_")
        predicted = self.result_.predict(self._frame(X), **options).to_numpy(copy=True)
        if unknown := int(np.isnan(np.c_[predicted]).any(axis=1).sum()):
            raise DataError(
                f"X has {plural(unknown, 'row')} with a missing value (NaN), or with no estimable prediction. Impute "
                "values or merge rare levels in the pipeline, or use .result_.predict, which gives NaN."
            )
        return predicted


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
        The fitted model. ``sample_weight`` becomes its frequency weights.
    classes_ : numpy.ndarray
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
        self.formula = formula
        self.link = link
        self.method = method
        self.contrasts = contrasts
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. With two classes, the second is the event."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError(f"y has {len(self.classes_)} class only, and a classifier needs at least two.")
        training = self._training(X, pd.Categorical.from_codes(codes, pd.Index(self.classes_)), sample_weight)
        self.result_: Any
        if len(self.classes_) == 2:
            self.result_ = fit(**training, family="binomial", link=self.link, method=self.method)
        elif isinstance(as_link(self.link), Logit) and self.method == "ml":
            self.result_ = fit_multinomial(**training)
        else:
            raise DataError(f"y has {len(self.classes_)} classes. More than two need link='logit' and method='ml'.")
        return self

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`."""
        predicted = np.clip(self._predict(X), 0, 1)
        if predicted.ndim == 1:
            return np.c_[1 - predicted, predicted]
        # A class whose rows all have no weight is not among the model's outcomes.
        by_outcome = pd.DataFrame(predicted, columns=self.result_.outcomes)
        return by_outcome.reindex(columns=list(map(label_of, self.classes_)), fill_value=0.0).to_numpy(copy=True)

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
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
        The fitted model. ``sample_weight`` becomes its frequency weights.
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
        self.formula = formula
        self.family = family
        self.link = link
        self.method = method
        self.contrasts = contrasts
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        training = self._training(X, column_or_1d(y, warn=True), sample_weight)
        self.result_ = fit(**training, family=self.family, link=self.link, method=self.method)
        return self

    def predict(self, X: Any) -> Any:
        """The mean response."""
        return self._predict(X)
