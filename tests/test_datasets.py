import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from glmlite import datasets

RECORDED = json.loads((Path(__file__).parent / "reference" / "datasets.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", RECORDED)
def test_columns_levels_and_values_are_those_of_r(name):
    frame = getattr(datasets, name)()
    assert list(frame) == list(RECORDED[name])
    for label, expected in RECORDED[name].items():
        column = frame[label]
        if expected["levels"]:
            assert list(column.cat.categories) == expected["levels"]
            assert column.cat.ordered == expected["ordered"]
            column = column.cat.codes + 1
        assert column.to_numpy() @ np.arange(1, len(frame) + 1) == pytest.approx(expected["checksum"], rel=1e-13)


@pytest.mark.parametrize("name", datasets.__all__)
def test_each_call_gives_a_fresh_complete_frame(name):
    load = getattr(datasets, name)
    first = load()
    original = first.copy()
    first.iloc[0] = first.iloc[-1]
    pd.testing.assert_frame_equal(load(), original)
    assert original.notna().all(axis=None)


@pytest.mark.parametrize("name", datasets.__all__)
def test_docstring_describes_every_column(name):
    load = getattr(datasets, name)
    assert [column for column in load() if f"``{column}``" not in load.__doc__] == []


def test_each_traveller_takes_one_of_four_modes():
    trips = datasets.travel_mode()
    taken = trips[trips["choice"] == "yes"]
    assert len(trips) == 840
    assert list(taken["individual"]) == list(trips["individual"].cat.categories)
    assert taken["mode"].value_counts().to_dict() == {"air": 58, "train": 63, "bus": 30, "car": 59}


def test_budworm_deaths_by_sex():
    deaths = datasets.budworm().groupby("sex", observed=True)["dead"].agg(list)
    assert deaths.to_dict() == {"F": [0, 2, 6, 10, 12, 16], "M": [1, 4, 9, 13, 18, 20]}


def test_batches_never_change():
    batches = datasets.batches()
    assert list(batches["process"].cat.categories) == ["standard", "modified"]
    assert (len(batches), batches["fault"].sum(), round(batches["purity"].sum(), 1)) == (200, 83, 1374.2)


def test_batches_follow_the_documented_model():
    batches = datasets.batches()
    design = np.column_stack([np.ones(len(batches)), batches["process"] == "modified", batches["purity"]])
    signs = 1 - 2 * batches["fault"].to_numpy()

    def deviance(coefficients):
        return 2 * np.logaddexp(0, signs * (design @ coefficients)).sum()

    truth = np.array([5.0, -1.0, -0.7])
    chi_squared_95_on_3_df = 7.81
    assert deviance(truth) - optimize.minimize(deviance, truth).fun < chi_squared_95_on_3_df
