"""Wrote the files in this folder, from simulated data. They stay as they are, for later releases to open.

For each model there is NAME.json, its summary in NAME.txt, and in NAME.csv its predictions for new_rows.csv. Running
this adds the files of any model that has none.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats

import glmlite as gl

FOLDER = Path(__file__).parent
CUTOFF = pd.Timestamp("2024-06-01")
SHADES = np.array([[1.0, 0.5], [-1.0, 0.5], [0.0, -1.0]])


class ScaledLog(gl.Link):
    mean_range = (0.0, np.inf)

    def __init__(self, unit):
        self.unit = unit

    def link(self, mu):
        return self.unit * np.log(mu)

    def inverse(self, eta):
        return np.exp(eta / self.unit)

    def slope(self, eta):
        return np.exp(eta / self.unit) / self.unit


class ScaledSquare(gl.Family):
    mean_range = (0.0, np.inf)

    def __init__(self, unit, link="log"):
        super().__init__(link)
        self.unit = unit

    def variance(self, mu):
        return self.unit * mu**2

    def unit_deviance(self, y, mu):
        return 2 * ((y - mu) / mu - np.log(y / mu)) / self.unit


def capped(x, most):
    return np.minimum(x, most)


def row_sums(matrix, weights):
    return matrix @ np.ravel(weights)


FUNCTIONS = {"capped": capped, "row_sums": row_sums, "ScaledLog": ScaledLog(2), "ScaledSquare": ScaledSquare(3)}


def simulated(rows=600, seed=8):
    """Each three rows are also one chooser's alternatives."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.gamma(3, size=rows),
            "t": rng.uniform(1, 3, rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "h": rng.choice(["Zürich", "Oslo"], rows),
            "k": rng.integers(1, 5, rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "person": np.arange(rows) // 3,
            "mode": np.resize(["bus", "car", "rail"], rows),
        }
    )
    eta = 0.6 * frame["x"] + 0.4 * (frame["g"] == "b")
    y = (eta + rng.logistic(size=rows) > 0).astype(int)
    utility = eta + rng.gumbel(size=rows)
    return frame.assign(
        gappy=frame["g"].where(np.arange(rows) % 5 != 2),
        y=y,
        answer=np.where(y, "yes", "no"),
        count=rng.negative_binomial(2, 2 / (2 + frame["t"] * np.exp(eta))),
        amount=rng.gamma(4, np.exp(eta / 3) / 4),
        grade=np.digitize(eta + rng.logistic(size=rows), [-0.5, 1]),
        chosen=utility == utility.groupby(frame["person"]).transform("max"),
    )


def matrix(frame):
    return frame[["x", "z"]].assign(one=1.0)


def _on_dask(frame):
    import dask.dataframe as dd

    return gl.fit("y ~ ns(z, 2) + g", dd.from_pandas(frame, 3), "binomial")


MODELS = {
    "bases": lambda d: gl.fit("amount ~ ns(x, 3) + bs(z, 4) + poly(t, 2) + poly(k, 2, raw = TRUE) + scale(day)", d),
    "factors": lambda d: gl.fit(
        'amount ~ relevel(factor(g), "b"):x + interaction(h, k) + cut(z, 3) + factor(gappy, exclude = NULL) '
        "+ as.numeric(factor(mode)):t + as.character(round(t))",
        d,
        "gamma",
        link="log",
    ),
    "logic": lambda d: gl.fit(
        'answer ~ I(x > median(x) & !is.na(gappy) | day < CUTOFF) + I(k %in% c(1, 3)) + I(g %in% c("a")) '
        '+ ifelse(h == "Oslo", log(z), 0) + cbind(as.integer(t), pmin(z, 2))',
        d,
        "binomial",
        link="probit",
    ),
    "contrasts": lambda d: gl.fit(
        "count ~ C(g, Sum) + ordered(k) + mode + offset(log(t))", d, "quasipoisson", contrasts={"mode": SHADES}
    ),
    "own_code": lambda d: gl.fit(
        "amount ~ capped(z, most = 4) + row_sums(cbind(x, t), cbind(1, 2))", d, ScaledSquare(3, ScaledLog(2))
    ),
    "cdf_link": lambda d: gl.fit("cbind(count, k) ~ x", d, "binomial", link=gl.CDFLink(scipy.stats.t(4, scale=2))),
    "tweedie": lambda d: gl.fit("count ~ x", d, gl.Tweedie(1.5, gl.Power(0.25)), weights="t", freq_weights="k"),
    "quasi": lambda d: gl.fit("amount ~ x", d, gl.Quasi("log", "mu^2")),
    "negative_binomial": lambda d: gl.fit("count ~ x + g", d, "negative.binomial", offset="log(t)"),
    "firth": lambda d: gl.fit('I(y * (g != "c")) ~ x + g', d, "binomial", method="firth"),
    "separated": lambda d: gl.fit('I(y * (g != "c")) ~ x + g', d, "binomial"),
    "aliased": lambda d: gl.fit("count ~ x + I(2 * x) + g * h", d, "poisson", subset='g != "c" | h != "Oslo"'),
    "clustered": lambda d: gl.fit("y ~ x + gappy", d, cluster=["person", "day"]),
    "matrix": lambda d: gl.fit_matrix(matrix(d), d["y"], "binomial", cov_type="HC3"),
    "stepped": lambda d: gl.step(gl.fit("y ~ x + z + t + h", d, "binomial")),
    "dask": _on_dask,
    "multinomial": lambda d: gl.fit_multinomial("grade ~ x + g", d),
    "ordinal": lambda d: gl.fit_ordinal("grade ~ x + g", d, link="cloglog"),
    "conditional": lambda d: gl.fit_choice("chosen ~ x | 1 | t", d, chooser="person", alternative="mode"),
    "nested": lambda d: gl.fit_choice(
        "chosen ~ x", d, chooser="person", alternative="mode", nests={"public": ["bus", "rail"], "own": ["car"]}
    ),
}


def new_rows():
    return pd.read_csv(FOLDER / "new_rows.csv", parse_dates=["day"])


def predictions(model, rows):
    if not isinstance(model, gl.GLMResult):
        return model.predict(rows)
    return model.predict_interval(matrix(rows) if model._state.description.matrix_names else rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", gl.GlmliteWarning)
    if not (FOLDER / "new_rows.csv").exists():
        simulated(12, seed=9).round({"x": 3, "z": 3, "t": 3, "amount": 3}).to_csv(FOLDER / "new_rows.csv", index=False)
    for name, fitted in MODELS.items():
        if not (FOLDER / f"{name}.json").exists():
            model = fitted(simulated())
            model.save(FOLDER / f"{name}.json")
            (FOLDER / f"{name}.txt").write_text(f"{model.summary()}\n", "utf-8")
            predictions(model, new_rows()).to_csv(FOLDER / f"{name}.csv")
