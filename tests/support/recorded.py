"""The cases that reference/formula.R, fit.R and dependent.R recorded."""

import json
from pathlib import Path

import pandas as pd

FACTORS = {
    "f": pd.CategoricalDtype(["lo", "mid", "hi"]),
    "o": pd.CategoricalDtype(["s", "m", "l", "xl"], ordered=True),
}


def load(name):
    """The data, some new rows, and the cases."""
    content = json.loads((Path(__file__).parents[1] / "reference" / name).read_text("utf-8"))
    data, new = (pd.DataFrame(content[part]).astype(FACTORS) for part in ("data", "new"))
    return data, new, content["cases"]


def dependent():
    """What reference/dependent.R recorded, and its data in another order."""
    content = json.loads((Path(__file__).parents[1] / "reference" / "dependent.json").read_text("utf-8"))
    return content, pd.DataFrame(content["data"]).sample(frac=1, random_state=0)
