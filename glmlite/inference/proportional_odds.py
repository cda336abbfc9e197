"""The test of an ordinal model's one assumption."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glmlite.engine.machine import require_memory
from glmlite.errors import GlmliteError, type_name
from glmlite.fitting.result import describe
from glmlite.inference.statistics import note_ignored_covariance, wald_columns
from glmlite.models.ordinal.fit import OrdinalResult
from glmlite.models.ordinal.likelihood import SeparateSlopes
from glmlite.report import TitledFrame


def proportional_odds(model: OrdinalResult) -> pd.DataFrame:
    """Test whether each term has the same coefficients at every cut-point.

    Rao's score test needs no fit of the larger model, whose cumulative probabilities can cross.

    Parameters
    ----------
    model : OrdinalResult
        With a link other than the logit, this is the test of parallel lines.

    Returns
    -------
    pandas.DataFrame
        ``Df``, ``Chisq`` and ``Pr(>Chisq)`` for all the terms together, and then for each.
    """
    if not isinstance(model, OrdinalResult):
        raise GlmliteError(f"proportional_odds needs a model from gl.fit_ordinal, not {type_name(model)}.")
    if len(model.outcomes) < 3 or not model.estimates.terms:
        raise GlmliteError("With two outcomes, or no terms, the odds are proportional whatever the data.")
    note_ignored_covariance(model, "This test comes", "Fit each cut-point's binary model with gl.fit")
    solution, likelihood = model.solution, model.likelihood
    require_memory(6 * (likelihood.design.width * len(model.outcomes)) ** 2, "This test", "Merge levels or outcomes.")
    estimated = {label: own[~solution.aliased[own]] + 1 for label, own in model.estimates.terms.items()}
    freed = {"<all>": np.concatenate(list(estimated.values())), **estimated}
    with model.computing("Testing"):
        fitted = replace(likelihood, recession=solution.recession)
        slopes = SeparateSlopes.at(model.observations.rows, fitted, solution.coefficients, np.r_[0, freed["<all>"]])
        table = pd.DataFrame(wald_columns([slopes.test(columns) for columns in freed.values()]), list(freed))
    return TitledFrame.of(table, ["Score tests of proportional odds", *describe(model)], gap="")
