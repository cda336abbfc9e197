"""glmlite's models as scikit-learn estimators. Needs the ``sklearn`` extra."""

from glmlite.sklearn.estimators import GLMClassifier, GLMRegressor

__all__ = ["GLMClassifier", "GLMRegressor"]
