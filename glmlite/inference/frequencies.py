"""Observed counts against a model's: how often each occurs, and the tests of the whole fit."""

from typing import Any

import numpy as np
import pandas as pd

from glmlite.arguments import require_count
from glmlite.engine.rows import Block
from glmlite.errors import DataError, GlmliteError, warn
from glmlite.families import Binomial, Poisson
from glmlite.fitting.capabilities import HasLeverage
from glmlite.fitting.display import describe
from glmlite.fitting.distribution import HasDistribution
from glmlite.fitting.fitted import has
from glmlite.fitting.predictions.mean import linear_predictor
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.inference.quantile_residuals import Observed
from glmlite.inference.significance import chi_squared_tail
from glmlite.refusals import knows_habits
from glmlite.report import TitledFrame

_LARGEST_UNASKED, _LARGEST = 100, 10_000
# Cochran's rule: χ² serves while at most this share of the cells expect fewer than so many.
_SMALL_SHARE, _SMALL_COUNT = 0.2, 5


@knows_habits
def frequencies(model: Result, largest: int | None = None) -> pd.DataFrame:
    """Count the rows that have each value of the response, beside how many the model expects.

    Parameters
    ----------
    model : fitted model
        Of counts, or of successes. A mixed model's probabilities are averaged over its random effects.
    largest : int, optional
        The last count in the table. The default is the largest observed, or 100 if that is less.

    Returns
    -------
    pandas.DataFrame
        ``observed`` and ``expected`` for each count from 0. A note has those of all the larger counts.

    Examples
    --------
    >>> model = gl.fit("Days ~ Eth + Age", gl.datasets.quine(), "negative.binomial")
    >>> gl.frequencies(model, 2).round(1).to_dict("list")
    {'observed': [9.0, 4.0, 6.0], 'expected': [6.4, 7.2, 7.4]}
    """
    fitted = state_of(model, "frequencies", HasDistribution)
    if largest is not None:
        require_count("largest", largest, 0, _LARGEST)
    notes = []
    if has(fitted, HasRandomEffects):
        fitted, notes = fitted.for_distribution("marginal"), ["Random effects: averaged over their distribution."]
    with fitted.computing("Counting"):
        observed = Observed.of(fitted, "frequencies")
        is_used = observed.repeats > 0
        distribution, y, repeats = observed.distribution.take(is_used), observed.y[is_used], observed.repeats[is_used]
        if not distribution.is_discrete or np.any(distribution.points_per_unit != 1):
            raise GlmliteError("frequencies needs a model of whole counts, without weights. Use gl.quantile_residuals.")
        last = int(min(y.max(), _LARGEST_UNASKED) if largest is None else largest)
        expected = [np.exp(distribution.log_mass(float(count))) @ repeats for count in range(last + 1)]
        expected_above = distribution.sf(float(last)) @ repeats
    *counts, above = np.bincount(np.minimum(y, last + 1).astype(np.intp), repeats, last + 2)
    if above or expected_above:
        notes.append(f"Above {last:,}: {above:,.6g} observed, {expected_above:,.1f} expected.")
    table = pd.DataFrame({"observed": counts, "expected": expected}, pd.RangeIndex(last + 1, name="count"))
    return TitledFrame.of(table, ["Frequencies of the response's values", *describe(fitted)], notes=notes)


@knows_habits
def goodness_of_fit(model: Result) -> pd.DataFrame:
    """Test a Poisson or binomial model against the saturated one, as ``MASS::loglm`` does for a table.

    Parameters
    ----------
    model : GLMResult
        Each row is a cell. It warns if over a fifth of the cells expect fewer than 5, where χ² is a poor guide.

    Returns
    -------
    pandas.DataFrame
        The deviance and Pearson's statistic, each on the residual degrees of freedom.

    Examples
    --------
    >>> model = gl.fit("Freq ~ Infl * Type * Cont + Sat * (Infl + Type + Cont)", gl.datasets.housing(), "poisson")
    >>> gl.goodness_of_fit(model)["Pr(>Chisq)"].round(3).to_dict()
    {'Likelihood ratio': 0.267, 'Pearson': 0.258}
    """
    fitted = state_of(model, "goodness_of_fit", HasLeverage)
    family, solution = fitted.family, fitted.solution
    if not (isinstance(family, Poisson | Binomial) and family.fixed_dispersion):
        raise GlmliteError(
            "goodness_of_fit needs a Poisson or binomial model. An estimated dispersion or theta takes up any misfit: "
            "see gl.plot(model, 'quantile')."
        )

    def cells(block: Block) -> Any:
        """How many rows there are, how many have several trials, and how many expect few of an outcome."""
        mu = family.link.inverse(linear_predictor(solution, block))
        least = block.weights * (np.minimum(mu, 1 - mu) if family.takes_trials else mu)
        each = np.array([block.weights > 0, block.trials > 1, least < _SMALL_COUNT]) & (block.weights > 0)
        return each @ block.freq_weights

    with fitted.computing("Testing"):
        rows, several, small = fitted.frame.rows.reduce(cells)
        if family.takes_trials and not several:
            raise GlmliteError(
                "goodness_of_fit needs several trials in a row, as the deviance of 0/1 responses says nothing of the "
                "fit. Use gl.hosmer_lemeshow, or count the successes in each cell."
            )
        if fitted.df_resid < 1:
            raise DataError("goodness_of_fit needs residual degrees of freedom, and the model has none. Drop a term.")
        statistics, df = np.array([fitted.deviance, fitted.pearson_statistic()]), np.full(2, fitted.df_resid)
    if small > _SMALL_SHARE * rows:
        warn(
            f"{small:,.0f} of the {rows:,.0f} rows expect fewer than {_SMALL_COUNT} of an outcome, so these p-values "
            "are rough. For one from simulation, use gl.dispersion_test(model, n=999)."
        )
    columns = {"Chisq": statistics, "Df": df, "Pr(>Chisq)": chi_squared_tail(statistics, df)}
    table = pd.DataFrame(columns, ["Likelihood ratio", "Pearson"])
    return TitledFrame.of(table, ["Tests against the saturated model", *describe(fitted)], rows="test")
