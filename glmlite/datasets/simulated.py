"""Data drawn from known models."""

import numpy as np
import pandas as pd


def batches() -> pd.DataFrame:
    """Simulated faults in 200 batches of a product, the same on every call.

    Nothing here was measured. Faults are drawn from the logistic model ::

        logit P(fault) = 5.0 - 1.0 * (process == "modified") - 0.7 * purity

    Returns
    -------
    pandas.DataFrame
        - ``purity``: an index of the raw material's purity, uniform from 5 to 9, to one decimal.
        - ``process``: ``standard`` (the reference level) or ``modified``, in turn.
        - ``fault``: 1 if the batch was faulty, else 0.

    Examples
    --------
    >>> model = gl.fit("fault ~ process + purity", gl.datasets.batches(), "binomial")
    >>> model.params.round(1).to_dict()
    {'(Intercept)': 4.4, 'processmodified': -1.2, 'purity': -0.6}
    """
    rows = 200
    random = np.random.RandomState(2)  # Unlike Generator's, its stream never changes with numpy.
    purity = random.uniform(5, 9, rows).round(1)
    modified = np.arange(rows) % 2
    log_odds = 5.0 - 1.0 * modified - 0.7 * purity
    fault = random.uniform(size=rows) < 1 / (1 + np.exp(-log_odds))
    process = pd.Categorical(np.where(modified, "modified", "standard"), categories=["standard", "modified"])
    return pd.DataFrame({"purity": purity, "process": process, "fault": fault.astype(np.int64)})
