"""Generalised linear models under the elastic net's penalty."""

from glmlite.models.regularized.calls import fit_regularized
from glmlite.models.regularized.result import RegularizedResult

__all__ = ["RegularizedResult", "fit_regularized"]
