"""Conditional logistic regression, for matched sets."""

from glmlite.models.conditional.model import fit_conditional
from glmlite.models.conditional.result import ConditionalResult

__all__ = ["ConditionalResult", "fit_conditional"]
