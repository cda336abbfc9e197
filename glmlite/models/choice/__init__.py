"""Conditional, nested and mixed logit models of discrete choice."""

from glmlite.models.choice.mixed.result import MixedLogitResult
from glmlite.models.choice.model import fit_choice
from glmlite.models.choice.result import ChoiceResult

__all__ = ["ChoiceResult", "MixedLogitResult", "fit_choice"]
