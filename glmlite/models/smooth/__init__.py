"""Generalised additive models: a GLM with penalised smooths."""

from glmlite.models.smooth.calls import fit_smooth
from glmlite.models.smooth.result import SmoothResult

__all__ = ["SmoothResult", "fit_smooth"]
