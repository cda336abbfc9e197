"""Generalised linear models."""

from glmlite.models.glm.calls import fit, fit_matrix
from glmlite.models.glm.result import GLMResult

__all__ = ["GLMResult", "fit", "fit_matrix"]
