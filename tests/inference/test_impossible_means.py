"""A mean that the response cannot have comes with a warning, in any table."""

import numpy as np
import pandas as pd
import pytest

import glmlite as gl

RNG = np.random.default_rng(3)
DATA = pd.DataFrame({"x": RNG.uniform(size=400)})
DATA["size"], DATA["hit"] = RNG.gamma(5, 0.2 / (2 - DATA["x"])), RNG.binomial(1, 0.15 * np.exp(DATA["x"]))
MODELS = {
    "gamma": lambda: gl.fit("size ~ x", DATA, "Gamma"),
    "log-binomial": lambda: gl.fit("hit ~ x", DATA, "binomial", link="log"),
    "linear probability": lambda: gl.fit("hit ~ x", DATA),
}
TABLES = {
    "predictions": lambda model, x: gl.avg_predictions(model, at={"x": [0, x]}),
    "comparisons": lambda model, x: gl.avg_comparisons(model, "x", values=(0, x)),
    "means": lambda model, x: gl.emmeans(model, "x", at={"x": [0, x]}),
    "calibration": lambda model, x: gl.calibration(model, DATA.assign(x=x)),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_only_an_impossible_mean_is_warned_of(make, table):
    model = make()
    table(model, 0.5)
    with pytest.warns(gl.GlmliteWarning, match="outside the response's range") as caught:
        table(model, 10)
    assert len(caught) == 1


def test_the_link_scale_has_no_range():
    assert gl.avg_predictions(MODELS["gamma"](), at={"x": 10}, type="link")["estimate"].item() < 0
