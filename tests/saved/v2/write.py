"""Wrote the files in this folder, for what format 2 adds, from the simulated data of format 1's.

For each model there is NAME.json, and in NAME.csv its predictions. Running this adds those of any model that has none.
"""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import glmlite as gl

FOLDER = Path(__file__).parent
EARLIER = runpy.run_path(str(FOLDER.parent / "v1" / "write.py"))

MODELS = {
    "functions": lambda d: gl.fit(
        "amount ~ rcs(d$z, 4) + pnorm(x) + qlogis(t / 4) + paste(g, h) + as.logical(k - 1) + ave(x, k)", d
    ),
    "exposure": lambda d: gl.fit("count ~ x", d, "poisson", exposure="t"),
    "prior": lambda d: gl.fit("amount ~ x + g", d, prior={"(Intercept)": stats.norm(1, 5), "g": stats.t(3, 0, 0.1)}),
    "mixed": lambda d: gl.fit_mixed("count ~ z + dummy(h) + (x | g) + (1 | k:h)", d, "negative.binomial", exposure="t"),
    "linear_mixed": lambda d: gl.fit_mixed("log(amount) ~ z + (x || g) + (1 | h/mode)", d),
    "regularized": lambda d: gl.fit_regularized(
        "count ~ x + z + g * h", d, "negative.binomial", "min", 0.5, unpenalized="z", exposure="t"
    ),
    "smooth": lambda d: gl.fit_smooth(
        'count ~ h + s(x, by = h, k = 4) + s(z, t, k = 6) + ti(x, z, bs = c("cr", "cc"), k = 4) + s(g, bs = "re")',
        d,
        "nb",
    ),
    "zero_inflated": lambda d: gl.fit_zero_inflated("I(count * y) ~ x | g + offset(z / 9)", d, "nb", exposure="t"),
    "no_excess_zeros": lambda d: gl.fit_zero_inflated("k ~ x | g", d, "negative.binomial"),
    "hurdle": lambda d: gl.fit_hurdle("count ~ x + g | 0 + z", d, cluster="person"),
    "beta": lambda d: gl.fit_beta("plogis(log(amount)) ~ x + g | z", d, link="cloglog"),
    "beta_binomial": lambda d: gl.fit_beta_binomial("cbind(count, k) ~ x | h", d),
    "survey": lambda d: gl.fit("y ~ x + g", d, "binomial", survey=gl.Survey(weights="t", cluster="person", strata="h")),
    "gee": lambda d: gl.fit_gee("count ~ x + g", d, "poisson", cluster="person", correlation="ar1", time="t"),
    "conditional": lambda d: gl.fit_conditional("y ~ x + g + strata(h, k)", d),
    "mixed_logit": lambda d: gl.fit_choice(
        "chosen ~ x + z",
        d.assign(home=d["person"] // 10),
        chooser="person",
        alternative="mode",
        random={"x": "lognormal", "z": "normal"},
        correlated=True,
        panel="home",
    ),
    "tweedie": lambda d: gl.fit("I(amount * count) ~ x + g", d, gl.Tweedie(power=None)),
}
# These have a factor of 40 levels, which is eliminated.
LARGE = {
    "large_clustered": lambda d: gl.fit("amount ~ x + site", d, cluster="pair"),
    "large_multinomial": lambda d: gl.fit_multinomial("g ~ x + site", d),
    "large_mixed": lambda d: gl.fit_mixed("log(amount) ~ x + site + (1 | room)", d),
}
# This one cannot predict for other rows.
RANKED = 'amount ~ rank(k, ties.method = "first")'


def with_sites(rows=3000):
    rng, site = np.random.default_rng(2), np.arange(rows) % 40
    x, room = rng.normal(size=rows), site + 40 * rng.integers(4, size=rows)
    amount = np.exp(0.3 * x + rng.normal(0, 0.3, 160)[room] + rng.normal(0, 0.5, rows))
    columns = {"x": x, "amount": amount, "g": rng.choice(list("abc"), rows), "room": room, "pair": np.arange(rows) // 2}
    return pd.DataFrame(columns).assign(site=[f"s{own}" for own in site])


def predictions(model, rows):
    if "site" in model.formula:
        errors = gl.tidy(model).select_dtypes("number")
        return errors.assign(f=gl.anova(model).iloc[-1, -2]) if isinstance(model, gl.MixedResult) else errors
    if isinstance(model, gl.RegularizedResult):
        return model.predict(rows).to_frame().assign(loss=model.cv["loss"].min(), end=model.penalty_path.iloc[-1, 1])
    if isinstance(model, gl.ConditionalResult | gl.MixedLogitResult):
        return pd.DataFrame(model.predict(rows)).assign(error=model.bse.iloc[-1])
    if not isinstance(model, gl.MixedResult):
        return model.predict_interval(rows)
    return model.predict_interval(rows, random="marginal").assign(in_group=model.predict(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore", gl.GlmliteWarning)
    for name, fitted in MODELS.items():
        if not (FOLDER / f"{name}.json").exists():
            model = fitted(EARLIER["simulated"]())
            model.save(FOLDER / f"{name}.json")
            predictions(model, EARLIER["new_rows"]()).to_csv(FOLDER / f"{name}.csv")
    for name, fitted in LARGE.items():
        if not (FOLDER / f"{name}.json").exists():
            model = fitted(with_sites())
            model.save(FOLDER / f"{name}.json")
            predictions(model, None).to_csv(FOLDER / f"{name}.csv")
    if not (FOLDER / "ranked.json").exists():
        gl.fit(RANKED, EARLIER["simulated"]()).save(FOLDER / "ranked.json")
