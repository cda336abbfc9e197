"""The score test of an ordinal model's assumption that each term acts alike at every cut-point.

With K outcomes, the larger model gives each of a term's q coefficients a value at each of the K − 1 cut-points. From
its score U and information I at the fit, Rao's statistic U'I⁻¹U is χ² on up to q (K − 2) degrees of freedom.
"""

import numpy as np
import pandas as pd

from glmlite.errors import GlmliteError
from glmlite.fitting.capabilities import HasCutPoints
from glmlite.fitting.display import describe
from glmlite.fitting.result import Result, state_of
from glmlite.inference.significance import note_ignored_covariance, wald_columns
from glmlite.refusals import knows_habits
from glmlite.report import TitledFrame


@knows_habits
def proportional_odds(model: Result) -> pd.DataFrame:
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

    Examples
    --------
    >>> model = gl.fit_ordinal("Sat ~ Infl + Cont", gl.datasets.housing(), freq_weights="Freq")
    >>> gl.proportional_odds(model)["Pr(>Chisq)"].round(2).to_dict()
    {'<all>': 0.45, 'Infl': 0.63, 'Cont': 0.17}
    """
    fitted = state_of(model, "proportional_odds", HasCutPoints)
    if len(fitted.outcomes) < 3 or not fitted.estimates.terms:
        raise GlmliteError("With two outcomes, or no terms, the odds are proportional whatever the data.")
    note_ignored_covariance(fitted, "This test comes", "Fit each cut-point's binary model with gl.fit")
    estimated = {label: own[~fitted.solution.aliased[own]] for label, own in fitted.estimates.terms.items()}
    freed = {"<all>": np.concatenate(list(estimated.values())), **estimated}
    with fitted.computing("Testing"):
        table = pd.DataFrame(wald_columns(fitted.separate_slopes_tests(list(freed.values()))), list(freed))
    return TitledFrame.of(table, ["Score tests of proportional odds", *describe(fitted)], gap="", rows="term")
