"""Opening a saved model, whose kind is looked up among the entries of `models`."""

import os
import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from glmlite import models
from glmlite.errors import GlmliteError
from glmlite.fitting.fitted import KINDS, Fitted
from glmlite.fitting.saved import fitted_from
from glmlite.refusals import knows_habits
from glmlite.saving.files import damaged, read_document, revived
from glmlite.saving.migration import migrated


def kinds() -> Mapping[str, type[Fitted]]:
    """Every kind, by the name under which it is saved."""
    for entry in pkgutil.iter_modules(models.__path__):
        import_module(f"{models.__name__}.{entry.name}")
    return KINDS


@knows_habits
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

    Examples
    --------
    >>> gl.fit("low ~ lwt", gl.datasets.birthwt(), "binomial").save("model.json")
    >>> gl.load("model.json").predict({"lwt": [100]}).round(3).tolist()
    [0.4]
    """
    if not isinstance(functions, Mapping | None):
        raise GlmliteError("functions must be a dict from names to functions, such as {'winsorise': winsorise}.")
    content, version = read_document(path)
    try:
        fitted = fitted_from(migrated(revived(content), version), kinds(), functions or {})
    except GlmliteError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"its model is incomplete ({type(error).__name__}: {error})") from error
    return fitted.as_result()
