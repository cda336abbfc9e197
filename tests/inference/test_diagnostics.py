"""Leverage, influence and collinearity."""

import numpy as np
import pytest
from support.after_fit import DATA, assert_close, assert_table, each_case, fitted, separated

import glmlite as gl


def as_in_r(table, expected):
    """The recorded rows, numbered from 1."""
    return table.rename(lambda row: str(row + 1)).loc[expected["index"]]


@each_case("influence")
def test_influence_is_rs(number, expected):
    assert_table(as_in_r(gl.influence(fitted(number)), expected), expected, 1e-4)


@each_case("dfbetas")
def test_dfbetas_are_rs(number, expected):
    assert_table(as_in_r(gl.dfbetas(fitted(number)), expected).dropna(axis=1), expected, 1e-4)


@each_case("vif")
def test_vif_is_cars(number, expected):
    assert_close(gl.vif(fitted(number))["GVIF"], expected)


def test_least_squares_measures_are_those_of_leaving_a_row_out():
    model, without = (gl.fit("amount ~ f + x", data, weights="w") for data in (DATA, DATA.drop(7)))
    scale = model.bse * np.sqrt(without.dispersion / model.dispersion)
    assert_close(gl.dfbetas(model).loc[7], (model.params - without.params) / scale)
    flagged = gl.fit("amount ~ f + x + alone", DATA.assign(alone=DATA.index == 7), weights="w")
    assert_close(gl.influence(model).loc[7, "rstudent"], flagged.tvalues["aloneTRUE"])
    assert_close(gl.influence(flagged).loc[7], [1, np.nan, np.nan, np.nan])


def test_leverages_of_many_rows_sum_to_the_rank():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200_000), "g": rng.integers(0, 30, 200_000), "y": rng.poisson(2, 200_000)}
    assert_close(gl.influence(gl.fit("y ~ x + I(2 * x) + factor(g)", data, "poisson"))["hat"].sum(), 31)


def test_rows_keep_their_labels_and_those_without_weight_have_no_influence():
    data = DATA.rename(lambda row: f"row {row}")
    table = gl.influence(gl.fit("count ~ m", data, "poisson", weights="k"))
    assert table.index.equals(data.dropna(subset="m").index)
    assert (table[data.loc[table.index, "k"] == 0] == 0).all(axis=None)


def test_separated_rows_have_no_influence():
    assert_close(gl.influence(separated())["hat"], [1, 1, 0])


def test_vif_leaves_out_aliased_columns():
    factor = 1 / (1 - DATA["x"].corr(DATA["z"]) ** 2)
    assert_close(gl.vif(gl.fit("amount ~ x + z + I(x + z)", DATA))["GVIF"], [factor, factor, np.nan])


def test_bad_input():
    with pytest.raises(gl.GlmliteError, match="at least two"):
        gl.vif(gl.fit("amount ~ f", DATA))
    with pytest.raises(gl.GlmliteError, match="not a DataFrame"):
        gl.influence(DATA)
