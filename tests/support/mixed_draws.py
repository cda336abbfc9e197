"""Simulated rows in nested and crossed groups, with a response of each family."""

import numpy as np
import pandas as pd


def simulated(seed=0):
    rng, rows = np.random.default_rng(seed), np.arange(240)
    frame = pd.DataFrame(
        {
            "school": [f"s{row // 20:02}" for row in rows],
            "room": np.array(list("pqrs"))[rows // 5 % 4],
            "rater": rng.integers(0, 8, len(rows)),
            "x": rng.normal(size=len(rows)),
            "t": rng.uniform(1, 3, len(rows)),
            "w": rng.integers(0, 4, len(rows)),
            "f": rng.choice(list("uvw"), len(rows)),
        }
    )
    intercepts, slopes = rng.normal(size=(2, 12)).repeat(20, axis=1)
    eta = intercepts + rng.normal(0, 0.4, 48).repeat(5) + (0.4 + 0.4 * slopes + 0.3 * intercepts) * frame["x"]
    return frame.assign(
        y=eta + rng.normal(size=len(rows)),
        answer=np.where(eta + rng.logistic(size=len(rows)) > 0, "yes", "no"),
        hits=rng.binomial(5, 1 / (1 + np.exp(-eta))),
        count=rng.negative_binomial(2, 2 / (2 + frame["t"] * np.exp(eta / 2))),
        steady=rng.binomial(4, 0.5, len(rows)),
        amount=rng.gamma(5, np.exp(eta / 4) / 5),
    )


DATA = simulated()
