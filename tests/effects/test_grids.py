"""Marginal means with nested factors, empty cells and exposures, as reference/grids.R recorded them."""

import json
import tracemalloc
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support.after_fit import assert_close

import glmlite as gl
from glmlite.engine import machine

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "grids.json").read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"])
NUMBERS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def each_case(key):
    cases = [case for case in RECORDED["cases"] if case[key]]
    return pytest.mark.parametrize("case", cases, ids=lambda case: " ".join([case["formula"], "for", *case["factor"]]))


def table_of(function, case):
    kind, formula = case["kind"], case["formula"]
    model = gl.fit_multinomial(formula, DATA) if kind == "multinomial" else gl.fit(formula, DATA, kind)
    return function(model, case["factor"], by=case["by"], at=case["at"] or None)


def indexed(recorded, found):
    """R's table with the same index levels."""
    table = pd.DataFrame(recorded).rename(columns={"grade": "outcome"})
    return table.set_index(found.index.names)[NUMBERS].astype(float)


@each_case("means")
def test_means_are_emmeans(case):
    found = table_of(gl.emmeans, case)
    expected = indexed(case["means"], found)
    if case["kind"] == "multinomial":
        assert_close(found[NUMBERS[:2]], expected.loc[found.index, NUMBERS[:2]])
    else:
        assert sorted(found.index) == sorted(expected.index)
        assert case["by"] or list(found.index) == list(expected.index)
        assert_close(found, expected.loc[found.index])


@each_case("pairs")
def test_pairs_are_emmeans(case):
    found = table_of(gl.pairwise, case)
    expected = indexed(case["pairs"], found)
    assert_close(found, expected, 1e-4)
    if case["factor"] != ["wet"]:  # R writes a number's name before its value.
        assert list(found.index) == list(expected.index)


def mean_within(table, *nests):
    """Average over each column of `nests` in turn, from the last."""
    for depth in range(len(nests), 0, -1):
        table = table.groupby(list(nests[:depth])).mean()
    return table


@pytest.mark.parametrize("fit", [gl.fit_ordinal, gl.fit_multinomial])
def test_probabilities_are_averaged_within_each_nest(fit):
    model = fit("grade ~ area + site + plot", DATA.assign(grade=np.arange(len(DATA)) % 3))
    plots = DATA[["area", "site", "plot"]].drop_duplicates()
    expected = mean_within(model.predict(plots).set_index(pd.MultiIndex.from_frame(plots)), "area", "site")
    assert_close(gl.emmeans(model, "area")["estimate"], expected.to_numpy().ravel())
    assert_close(gl.pairwise(model, "area").loc["east - west", "estimate"], expected.loc["east"] - expected.loc["west"])


def test_nesting_is_judged_over_all_partitions():
    """Within each partition, site is also nested in feed."""
    data = DATA.sort_values(["feed", "site"], ignore_index=True)
    parts = dd.concat([dd.from_pandas(part, 2) for _, part in data.groupby("feed")])
    found, expected = (gl.emmeans(gl.fit("y ~ area + site + feed", each), "area") for each in (parts, data))
    assert_close(found, expected)
    assert "Nested: site in area\n" in repr(found)


def test_a_chosen_site_tells_its_area():
    model = gl.fit("y ~ area + site + feed", DATA)
    expected = model.predict({"area": ["north"] * 2, "site": ["s6"] * 2, "feed": ["hay", "oats"]})
    assert_close(gl.emmeans(model, "feed", at={"site": "s6"})["estimate"], expected)
    assert gl.emmeans(model, "area", at={"site": "s6"})["estimate"].notna().tolist() == [False, True, False]
    with pytest.raises(gl.GlmliteError, match="never occur together"):
        gl.emmeans(model, "feed", at={"site": "s6", "area": "east"})


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_ordinal])
def test_a_mean_over_an_empty_nest_is_not_estimable(fit):
    """North has no dry site."""
    means = gl.emmeans(fit("grade ~ area + wet + site", DATA), "area")["estimate"]
    assert means.isna().groupby("area").all().tolist() == [False, True, False]


def test_each_outcome_has_its_own_family_of_estimable_pairs():
    model = gl.fit_ordinal("grade ~ g * h", DATA)
    assert_close(gl.pairwise(model, "g").dropna(), gl.pairwise(model, "g", at={"g": list("abc")}))
    assert "for 3 means" in repr(gl.pairwise(model, "g"))


def test_an_exposure_that_is_shown_or_chosen_counts():
    model = gl.fit("count ~ g", DATA, "poisson", offset="log(t)")
    per_unit = gl.emmeans(model, "g")["estimate"]
    assert_close(gl.emmeans(model, "g", at={"t": 100})["estimate"], 100 * per_unit)
    assert_close(gl.emmeans(model, "g", by="t")["estimate"], DATA["t"].mean() * per_unit)


def test_a_mean_where_a_term_is_undefined_is_missing():
    model = gl.fit("y ~ cut(t, c(0, 1, 99))", DATA)
    assert gl.emmeans(model, "t", at={"t": [-1, 1, 100]})["estimate"].notna().tolist() == [False, True, False]


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_ordinal])
def test_an_empty_cell_of_a_combined_factor_is_not_estimable(fit):
    combined, crossed = (gl.emmeans(fit(f"grade ~ {terms}", DATA), "g") for terms in ("interaction(g, h)", "g * h"))
    assert_close(combined, crossed)


def test_a_column_cannot_be_chosen_twice():
    with pytest.raises(gl.GlmliteError, match="twice"):
        gl.emmeans(gl.fit("y ~ g + factor(grade)", DATA), "g", at={"grade": 1, "factor(grade)": 2})


@pytest.mark.parametrize("name", ["term", "contrast", "outcome", "estimate", "p_value"])
@pytest.mark.parametrize("fit", [gl.fit, gl.fit_ordinal])
@pytest.mark.parametrize(
    "table",
    [
        lambda model, name: gl.avg_slopes(model, by=name),
        lambda model, name: gl.avg_predictions(model, by=name),
        lambda model, name: gl.emmeans(model, name),
        lambda model, name: gl.pairwise(model, "area", by=name),
    ],
)
def test_a_column_named_like_one_of_the_tables(table, fit, name):
    plain = table(fit("grade ~ area + feed", DATA), "feed").reset_index()
    found = table(fit(f"grade ~ area + {name}", DATA.rename(columns={"feed": name})), name).reset_index()
    assert_close(found[NUMBERS], plain[NUMBERS])
    assert found[f"{name}.1" if name in plain else name].equals(plain["feed"])


@pytest.mark.parametrize("fit", [gl.fit, gl.fit_multinomial])
@pytest.mark.parametrize(
    ("function", "sizes", "message"),
    [
        (gl.emmeans, (5000, 5000), "25,000,000 cells"),
        (gl.emmeans, (600, 600), "360,000 means.*memory"),
        (gl.pairwise, (100, 100), "comparisons.*memory"),
    ],
)
def test_too_large_a_table_is_refused_before_it_is_made(fit, function, sizes, message, monkeypatch):
    model = fit("grade ~ x + u + plot", DATA)
    monkeypatch.setattr(machine, "memory_allowance", lambda: 2**28)
    tracemalloc.start()
    try:
        with pytest.raises(gl.LimitError, match=message):
            function(model, "x", by="u", at={"x": np.arange(sizes[0]), "u": np.arange(sizes[1])})
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
