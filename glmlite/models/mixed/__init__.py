"""Generalised linear mixed models."""

from glmlite.models.mixed.model import fit_mixed
from glmlite.models.mixed.result import MixedResult

__all__ = ["MixedResult", "fit_mixed"]
