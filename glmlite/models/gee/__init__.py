"""Generalised estimating equations."""

from glmlite.models.gee.model import fit_gee
from glmlite.models.gee.result import GEEResult

__all__ = ["GEEResult", "fit_gee"]
