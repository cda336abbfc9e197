"""Cumulative link models for ordered outcomes."""

from glmlite.models.ordinal.model import fit_ordinal
from glmlite.models.ordinal.result import OrdinalResult

__all__ = ["OrdinalResult", "fit_ordinal"]
