"""Checks and conversions of arguments that several functions share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmlite.data.columns import label_of
from glmlite.errors import GlmliteError, listing


def as_list(given: Any) -> list[Any]:
    """An argument that takes one value or several."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def listed_names(given: str | Sequence[str] | None, argument: str) -> list[str]:
    """An argument that names no column, one, or several."""
    names = [] if given is None else as_list(given)
    if isinstance(given, Mapping) or not all(isinstance(name, str) for name in names):
        raise GlmliteError(f"{argument} must be a column's name, or a list of names.")
    return list(dict.fromkeys(names))


def require_count(option: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number in a range."""
    if not (isinstance(value, int | np.integer) and least <= value <= most):
        raise GlmliteError(f"{option}={value!r} must be a whole number from {least} to {most:,}.")


def chosen_reference(reference: Any, labels: tuple[str, ...], noun: str) -> str:
    """The label that `reference=` names, or else the first."""
    label = labels[0] if reference is None else label_of(reference)
    if label not in labels:
        raise GlmliteError(f"reference={reference!r} is not an {noun}. They are {listing(labels, 12)}.")
    return label


def generator_of(rng: Any) -> np.random.Generator:
    """A user's `rng`: a seed, a Generator, or None for a fresh one."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise GlmliteError(f"rng={rng!r} must be a whole number from 0 up, or a numpy Generator.") from None
