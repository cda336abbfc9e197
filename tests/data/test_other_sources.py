"""What other packages' objects and exported tables bring with them: dictionaries, indexes, totals, expressions."""

import io
from itertools import permutations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
import scipy.sparse

import glmlite as gl

rng = np.random.default_rng(3)
DATA = pd.DataFrame({"y": rng.normal(size=12), "x": rng.normal(size=12), "g": list("bca" * 4)})


def of_categories(*lists):
    parts = [pd.DataFrame({"g": pd.Categorical(own * 3, own), "y": np.arange(3.0 * len(own))}) for own in lists]
    return dd.from_map(lambda at: parts[at], range(len(parts)), meta=parts[0][:0], enforce_metadata=False)


@pytest.mark.parametrize("lists", list(permutations([["low"], ["high"], ["low", "mid", "high"]])))
def test_categories_keep_the_order_of_a_full_partition_wherever_it_is(lists):
    assert list(gl.fit("y ~ g", of_categories(*lists * 4)).params.index) == ["(Intercept)", "gmid", "ghigh"]


@pytest.mark.parametrize("lists", list(permutations([["mid", "low"], ["high"], ["low", "mid", "high"]])))
def test_categories_whose_orders_disagree_are_sorted(lists):
    assert list(gl.fit("y ~ g", of_categories(*lists)).params.index) == ["(Intercept)", "glow", "gmid"]


def dictionary(codes, entries):
    return pa.DictionaryArray.from_arrays(pa.array(codes, "uint8"), pa.array(entries))


DICTIONARIES = {
    "null": pa.array([None, *DATA.g[1:]]).dictionary_encode(null_encoding="encode"),
    "repeats": dictionary([None, 0, 1, 2, 3, 1, *[2, 0, 1] * 2], ["c", "a", "b", "c"]),
    "chunks": pa.chunked_array(
        [dictionary([1, 0, 2], ["c", None, "a"]), dictionary([0, 2, 1] * 3, ["b", "a", "c", None])]
    ),
}


@pytest.mark.parametrize("name", DICTIONARIES)
def test_a_dictionary_may_hold_nulls_and_repeats(name):
    column = DICTIONARIES[name]
    clean = DATA[1:].astype({"g": pd.CategoricalDtype(["c", "a", "b"])})
    columns = {"y": DATA.y.to_numpy(), "g": column}
    in_pandas = DATA.assign(g=pd.arrays.ArrowExtensionArray(column))
    for data in (pa.table(columns), columns, in_pandas):
        pd.testing.assert_series_equal(gl.fit("y ~ g", data).params, gl.fit("y ~ g", clean).params)
    assert np.allclose(gl.fit("y ~ x", DATA, cluster=column).bse, gl.fit("y ~ x", clean, cluster="g").bse)


def test_a_dictionary_of_integers_keeps_their_labels():
    column = pa.array([None, *[1, 100_000] * 5, 1]).dictionary_encode(null_encoding="encode")
    assert gl.fit("y ~ g", {"y": DATA.y, "g": column}).params.index[1] == "g100000"


def with_total(label="Total"):
    table = pd.DataFrame({"dose": [1, 2, 4, 8], "dead": [1, 4, 9, 13]}, index=list("ABCD"))
    table.loc[label] = table.sum()
    return table


@pytest.mark.parametrize(
    "data",
    [
        with_total(),
        with_total("All"),
        with_total().set_axis(pd.MultiIndex.from_arrays([[1, 1, 2, 2, 3], [*"ABAB", "TOTAL"]])),
        with_total().reset_index(),
        pl.from_pandas(with_total().reset_index()),
        pa.table(with_total()),
    ],
)
def test_a_total_is_seen_in_the_rows_names(data):
    with pytest.warns(gl.DataWarning, match="looks like a total"):
        gl.fit("dead ~ dose", data)
    assert gl.fit("dead ~ dose", data, subset="dose < 15").nobs == 4


def test_a_name_that_other_rows_share_is_no_total():
    assert (
        gl.fit("dead ~ dose", with_total().set_axis(pd.Index([None, "Total", "A", "B", "Total"], "string"))).nobs == 5
    )


SOME = DATA.loc[[0, 1, 3, 4, 7, 9], ["y", "x"]]


@pytest.mark.parametrize(
    "data",
    [
        pa.table(SOME),
        pa.table(SOME.rename_axis("patient")),
        pl.from_arrow(pa.table(SOME)),
        pl.read_csv(io.StringIO(SOME.to_csv())),
        pd.read_csv(io.StringIO(SOME.to_csv())),
        dd.from_pandas(pd.read_csv(io.StringIO(SOME.to_csv())), 2),
    ],
)
def test_a_dot_warns_of_a_saved_index(data):
    with pytest.warns(gl.DataWarning, match="was an index"):
        gl.fit("y ~ .", data)
    assert gl.fit("y ~ I(x + 0.5)", data).nobs == 6


def test_a_saved_index_that_the_formula_names_is_meant():
    assert len(gl.fit("y ~ . + patient", pa.table(SOME.rename_axis("patient"))).params) == 3


@pytest.mark.parametrize("argument", ["weights", "freq_weights", "offset", "subset", "cluster"])
@pytest.mark.parametrize(
    "given",
    [
        pl.col("x"),
        pyarrow.compute.field("x"),
        lambda data: data.x,
        DATA.x.abs,
        scipy.sparse.eye(12),
        slice(3),
        pl.LazyFrame(),
    ],
    ids=lambda given: type(given).__name__,
)
def test_an_unreadable_argument_is_named(argument, given):
    with pytest.raises(gl.DataError, match=f"{argument} cannot be read from .* array or a Series"):
        gl.fit("y ~ 1", pl.from_pandas(DATA), **{argument: given})
