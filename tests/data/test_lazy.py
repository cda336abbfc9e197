"""Lazy Polars frames and DuckDB relations."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.data import lazy


@pytest.fixture
def d():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.poisson(3, 80), "x.1": rng.normal(size=80), "z": rng.normal(size=80)})
    return frame.assign(g=rng.choice(list("abc"), 80), **{'the "w"': rng.integers(1, 4, 80)})


@pytest.fixture
def database(d):
    with duckdb.connect() as connection:
        connection.register("given", d)
        connection.sql("create table t as select * from given")
        yield connection


@pytest.fixture(params=["polars", "duckdb"])
def query(request, d, database):
    return pl.from_pandas(d).lazy() if request.param == "polars" else database.table("t")


@pytest.fixture(params=["polars", "duckdb"])
def shuffled(request, d, database):
    """A query that gives its rows in another order each time."""
    if request.param == "duckdb":
        return database.sql("select * from t order by random()")
    rng = np.random.default_rng(1)
    return pl.from_pandas(d).lazy().map_batches(lambda rows: rows[rng.permutation(len(rows))])


@pytest.fixture(params=["polars", "duckdb"])
def with_a_failing_column(request, d, database):
    if request.param == "duckdb":
        return database.sql("select cast(g as integer) as bad, * from t")
    return pl.from_pandas(d).lazy().select(pl.col("g").cast(pl.Int64).alias("bad"), pl.all())


@pytest.mark.parametrize("formula", ["y ~ x.1 + g", "y ~ .", "query$y ~ query[, 2]"])
def test_a_query_gives_the_fit_of_its_rows(d, query, formula):
    model = gl.fit(formula, query, "poisson", weights='the "w"', subset="z > -1")
    predicted, query = model.predict(query), d
    expected = gl.fit(formula, query, "poisson", weights='the "w"', subset="z > -1")
    pd.testing.assert_series_equal(model.params, expected.params)
    for found in (predicted, pickle.loads(pickle.dumps(model)).predict(d)):
        assert_allclose(found, expected.predict(d))


def test_only_the_columns_in_use_are_collected(d, with_a_failing_column):
    assert_allclose(gl.fit("y ~ g", with_a_failing_column).params, gl.fit("y ~ g", d).params)
    assert_allclose(gl.model_matrix("~ g", with_a_failing_column), gl.model_matrix("~ g", d))
    assert_allclose(gl.fit("y ~ g", d).predict(with_a_failing_column), gl.fit("y ~ g", d).fittedvalues)
    with pytest.raises(gl.DataError, match="The query failed"):
        gl.fit("y ~ .", with_a_failing_column)


def test_rows_line_up_in_a_query_without_an_order(d, shuffled):
    model = gl.fit("y ~ x.1", shuffled, offset="z")
    assert_allclose(model.params, gl.fit("y ~ x.1", d, offset="z").params)
    with pytest.raises(gl.DataError, match=r"'g' was not collected.*another order.*Fit anew"):
        gl.update(model, ". ~ . + g")


def test_an_update_collects_another_column_and_takes_no_variable_for_it(d, query):
    z = np.zeros(len(d))  # noqa: F841
    assert_allclose(gl.update(gl.fit("y ~ g", query), ". ~ . + z").params, gl.fit("y ~ g + z", d).params)


def test_a_missing_column_is_sought_among_all(query):
    with pytest.raises(gl.DataError, match=r"no column 'x1'.*'x\.1'"):
        gl.fit("y ~ x1", query)


def test_later_changes_to_the_database_change_no_fit(d, database):
    model = gl.fit("y ~ z", database.table("t"))
    database.sql("update t set z = 0")
    assert_allclose(gl.update(model, ". ~ . + I(z^2)").params, gl.fit("y ~ z + I(z^2)", d).params)
    with pytest.raises(gl.DataError, match="now gives other rows"):
        gl.update(model, ". ~ . + g")
    database.close()
    with pytest.raises(gl.DataError, match="can no longer be run"):
        gl.update(model, ". ~ . + g")
    assert_allclose(pickle.loads(pickle.dumps(model)).fittedvalues, gl.fit("y ~ z", d).fittedvalues)


@pytest.mark.parametrize("has_arrow", [True, False])
def test_duckdbs_types(d, database, monkeypatch, has_arrow):
    monkeypatch.setattr(lazy, "find_spec", lambda name: has_arrow)
    typed = "select y::hugeint as y, g::enum('c', 'b', 'a') as g, if(z > 1, null, z)::decimal(18, 12) as z from t"
    expected = gl.fit('y ~ factor(g, c("c", "b", "a")) + z', d, subset="z <= 1")
    model = gl.fit("y ~ g + z", database.sql(typed))
    assert list(model.params.index) == ["(Intercept)", "gb", "ga", "z"]
    assert_allclose(model.params, expected.params)


def test_a_repeated_name_is_refused(database):
    with pytest.raises(gl.DataError, match="several columns named 'z'"):
        gl.fit("y ~ z", database.sql("select y, z, z + 1 as z from t"))
