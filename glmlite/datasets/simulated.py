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


def policies() -> pd.DataFrame:
    """Simulated claims on 100,000 motor policies, with thousands of rare vehicle types, the same on every call.

    Nothing here was measured. Claims are Poisson, at a yearly rate of ::

        exp(-2.2 + 0.8 * exp(-(age - 18) / 8) + region's effect + vehicle type's effect)

    The effects are normal, with standard deviations of 0.2 and 0.4.

    Returns
    -------
    pandas.DataFrame
        - ``age``: the driver's, from 18 to 80.
        - ``region``: one of 12.
        - ``vehicle``: one of 3,000 types. The commonest has thousands of policies, and half have ten or fewer.
        - ``years``: the time insured, up to 1.
        - ``claims``: how many were made in that time.

    Examples
    --------
    >>> policies = gl.datasets.policies()
    >>> len(policies), policies["vehicle"].nunique(), int(policies["claims"].sum())
    (100000, 2997, 11504)
    """
    rows, types, regions = 100_000, 3_000, 12
    random = np.random.RandomState(3)
    popularity = 1 / np.arange(3, types + 3)
    vehicle, region = random.choice(types, rows, p=popularity / popularity.sum()), random.randint(regions, size=rows)
    age, years = random.randint(18, 81, rows), random.uniform(0.2, 1.5, rows).clip(max=1).round(2)
    effects = random.normal(0, 0.4, types)[vehicle] + random.normal(0, 0.2, regions)[region]
    claims = random.poisson(years * np.exp(-2.2 + 0.8 * np.exp(-(age - 18) / 8) + effects))
    return pd.DataFrame(
        {
            "age": age.astype(np.int64),
            "region": pd.Categorical.from_codes(region, pd.Index(list("ABCDEFGHIJKL"))),
            "vehicle": pd.Categorical.from_codes(vehicle, pd.Index([f"V{number + 1:04}" for number in range(types)])),
            "years": years,
            "claims": claims.astype(np.int64),
        }
    )
