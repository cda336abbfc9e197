"""The classifier and the regressor."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from glmlite.arrays import TINY, Floats
from glmlite.data.columns import label_of
from glmlite.errors import DataError, GlmliteError, plural, warn
from glmlite.families import Family, Link, Logit, as_family, as_link
from glmlite.fitting.capabilities import HasFamily
from glmlite.fitting.model import Model
from glmlite.models.glm.model import GLM
from glmlite.models.multinomial import MultinomialModel
from glmlite.models.regularized.model import RegularizedModel
from glmlite.sklearn.base import FormulaEstimator

# Scores such as the AUC refuse infinity. No finite linear predictor this large leaves the outcome in doubt.
_MOST_DECISIVE = 1e3


def _model_of(estimator: "GLMClassifier | GLMRegressor", family: Any, rows: int) -> Model:
    link, method, penalty, l1_ratio = estimator.link, estimator.method, estimator.penalty, estimator.l1_ratio
    if penalty is None:
        if l1_ratio != 1:
            warn(f"l1_ratio={l1_ratio!r} does nothing without a penalty. Set penalty= to a number, 'min' or '1se'.")
        return GLM.of(family, link, method)
    if method != "ml":
        raise GlmliteError(f"method={method!r} cannot go with a penalty. Leave out one of them.")
    model = RegularizedModel.of(as_family(family, link), link, penalty=penalty, l1_ratio=l1_ratio)
    # Whole weights may be sizes or days. A row that was both fitted and held out would reward fitting its noise.
    return replace(model, fold_count=min(model.fold_count, max(rows, 2)), deals_counts=False)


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


class GLMClassifier(ClassifierMixin, FormulaEstimator):  # type: ignore[misc]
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
    penalty : float, "min" or "1se", optional
        As for `glmlite.fit_regularized`, with standardised columns. The default is none.
    l1_ratio : float, default 1
        The lasso's share of the penalty.
    unseen : {"zero", "nan", "raise"}, optional
        For a level that the fit never saw, as in ``predict``. The default is ``"zero"``, with a warning where that
        is a reference level.

    Attributes
    ----------
    result_ : GLMResult, RegularizedResult or MultinomialResult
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
        penalty: float | str | None = None,
        l1_ratio: float = 1,
        unseen: str | None = None,
    ) -> None:
        super().__init__(formula, contrasts, missing, unseen)
        self.link = link
        self.method = method
        self.penalty = penalty
        self.l1_ratio = l1_ratio

    @property
    def _takes_many_classes(self) -> bool:
        return isinstance(as_link(self.link), Logit) and self.method == "ml" and self.penalty is None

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
            model = _model_of(self, "binomial", len(y))
        elif self._takes_many_classes:
            model = MultinomialModel()
        else:
            raise DataError(
                "Only binary classification is supported with this link, method or penalty, and y has "
                f"{len(self.classes_)} classes. More than two need link='logit', method='ml' and penalty=None."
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
        probabilities = self.predict_proba(X)
        if unknown := int(np.isnan(probabilities).any(axis=1).sum()):
            raise DataError(
                f"X has {plural(unknown, 'row')} with a level that the fit never saw, and a class cannot be NaN. Use "
                "predict_proba, or unseen='zero'."
            )
        return self.classes_[probabilities.argmax(axis=1)]

    def decision_function(self, X: Any) -> Any:
        """The linear predictor, which is above zero where the second class is the likelier.

        Under a link that is not symmetric, such as cloglog, it is shifted to make that so. With more classes, each has
        a column of log odds against the first. Under separation the values stop at about ±1000.

        Examples
        --------
        >>> from glmlite.sklearn import GLMClassifier
        >>> births = gl.datasets.birthwt()
        >>> classifier = GLMClassifier("~ lwt + smoke").fit(births, births["low"])
        >>> classifier.decision_function(births.head(2)).round(2).tolist()
        [-1.8, -1.44]
        """
        check_is_fitted(self, "result_")
        if len(self.classes_) > 2:
            logs = np.log(np.maximum(self.predict_proba(X), TINY))
            return logs - logs[:, :1]
        even, likelier = self.result_.family.link.link(np.array([0.5, 0.75]))
        return (np.sign(likelier - even) * (self._predict(X, "link") - even)).clip(-_MOST_DECISIVE, _MOST_DECISIVE)

    @property
    def coef_(self) -> Floats:
        """The coefficients of the design's columns, in one row; or in one for each of more than two classes."""
        return self._by_class(self._coefficients()[1])

    @property
    def intercept_(self) -> Floats:
        """One for each row of `coef_`."""
        return self._by_class(self._coefficients()[0])

    def _by_class(self, rows: Floats) -> Floats:
        if len(self.classes_) == 2:
            return rows
        by_class, labels = np.zeros((len(self.classes_), *rows.shape[1:])), list(map(label_of, self.classes_))
        by_class[[labels.index(outcome) for outcome in self.result_.outcomes[1:]]] = rows
        return by_class


class GLMRegressor(RegressorMixin, FormulaEstimator):  # type: ignore[misc]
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
    penalty : float, "min" or "1se", optional
        As for `glmlite.fit_regularized`, with standardised columns. The default is none.
    l1_ratio : float, default 1
        The lasso's share of the penalty.
    unseen : {"zero", "nan", "raise"}, optional
        For a level that the fit never saw, as in ``predict``. The default is ``"zero"``, with a warning where that
        is a reference level.

    Attributes
    ----------
    result_ : GLMResult or RegularizedResult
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
        penalty: float | str | None = None,
        l1_ratio: float = 1,
        unseen: str | None = None,
    ) -> None:
        super().__init__(formula, contrasts, missing, unseen)
        self.family = family
        self.link = link
        self.method = method
        self.penalty = penalty
        self.l1_ratio = l1_ratio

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
        y = column_or_1d(y, warn=True)
        model = _model_of(self, self.family, len(y))
        self.result_ = _with_own_advice(self._fit(model, X, y, sample_weight)).announced()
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

    @property
    def coef_(self) -> Floats:
        """The coefficients of the design's columns."""
        return np.asarray(self._coefficients()[1][0])

    @property
    def intercept_(self) -> float:
        """Zero if the formula has none."""
        return float(self._coefficients()[0][0])
