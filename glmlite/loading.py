"""Models as versioned JSON that holds no rows and no code. docs/saving.md describes the format."""

import os
from collections.abc import Mapping
from typing import Any

from glmlite.errors import GlmliteError
from glmlite.fitting.result import Result
from glmlite.fitting.saved import result_from, result_to
from glmlite.saving.files import damaged, read_document, revived, write_document
from glmlite.saving.migration import migrated


def save(model: Result, path: str | os.PathLike[str]) -> None:
    """Write a model to a file."""
    write_document(result_to(model), path)


def load(path: str | os.PathLike[str], *, functions: Mapping[str, Any] | None = None) -> Any:
    """Open a model that `save` wrote.

    Parameters
    ----------
    path : str or path
    functions : dict, optional
        The file holds no code. Give by name each function of yours that the formula calls, and each `Family` or
        `Link` of your own, as in ``{"winsorise": winsorise}``.

    Returns
    -------
    fitted model
        It summarises and predicts as the original does. What needs the data, such as residuals, says so.

    Raises
    ------
    GlmliteError
        If the file is damaged, is from a later version, or needs a function that was not given or is not the one that
        was fitted.
    """
    if not isinstance(functions, Mapping | None):
        raise GlmliteError("functions must be a dict from names to functions, such as {'winsorise': winsorise}.")
    content, version = read_document(path)
    try:
        return result_from(migrated(revived(content), version), functions or {})
    except GlmliteError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"its model is incomplete ({type(error).__name__}: {error})") from error
