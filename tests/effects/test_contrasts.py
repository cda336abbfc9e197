"""Contrasts among a table's rows, their adjustments, and proportional marginal means."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import glmlite as gl

ADJUSTMENTS = ["tukey", "holm", "bonferroni", "sidak", "fdr", "mvt"]


def simulated(count=240):
    rng = np.random.default_rng(41)
    g, h = rng.choice(list("abcd"), count, p=[0.4, 0.3, 0.2, 0.1]), rng.choice(list("uv"), count, p=[0.7, 0.3])
    data = pd.DataFrame({"g": g, "h": h, "k": rng.choice(list("pqr"), count), "x": rng.normal(size=count)})
    data["z"], data["n"] = data["x"] + rng.normal(size=count), rng.integers(1, 4, count)
    data["y"] = data["x"] + (g == "b") + rng.normal(size=count)
    return data.assign(hit=(data["y"] > 0.3).astype(int), grade=np.digitize(data["y"], [-0.5, 1]))


DATA = simulated()


@pytest.fixture(scope="module")
def model():
    return gl.fit("hit ~ g + h * x", DATA, "binomial")


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"cluster": "k"}])
def test_two_variables_effects_are_compared_with_their_joint_covariance(options):
    model = gl.fit("y ~ x + z", DATA, **options)
    weights = np.array([0, 1, -1])
    row = gl.avg_slopes(model, contrast="pairwise").loc["x - z"]
    assert row["estimate"] == pytest.approx(weights @ model.params)
    assert row["std_error"] == pytest.approx(np.sqrt(weights @ model.cov_params() @ weights))


def test_a_difference_of_differences_is_the_interaction():
    model = gl.fit("y ~ x * h", DATA)
    row = gl.avg_comparisons(model, "x", by="h", contrast="revpairwise").loc["v - u"]
    assert row[["estimate", "std_error"]].tolist() == pytest.approx([model.params["x:hv"], model.bse["x:hv"]])


@pytest.mark.parametrize("verb", [gl.avg_slopes, gl.avg_comparisons])
def test_a_difference_that_the_formula_makes_zero_is_not_tested(verb):
    model = gl.fit("I(y + 1e6) ~ x + g + z", DATA)
    table = verb(model, "x", by="g", contrast="trt.vs.ctrl")
    assert table["p_value"].isna().all() and (table["std_error"] == 0).all()


@pytest.mark.parametrize("kind", [gl.fit_multinomial, gl.fit_ordinal])
def test_several_outcomes_are_contrasted_one_at_a_time(kind):
    model = kind("grade ~ g + x", DATA)
    at = {"g": list("abcd")}
    table = gl.avg_predictions(model, at=at, contrast="trt.vs.ctrl", adjust="bonferroni")
    plain = gl.avg_comparisons(model, "g").loc["g"]
    assert list(table.index) == list(plain.index)
    np.testing.assert_allclose(table[["estimate", "std_error"]], plain[["estimate", "std_error"]])
    np.testing.assert_allclose(table["p_value"], np.minimum(3 * plain["p_value"], 1))
    means = gl.avg_predictions(model, at=at)["estimate"]
    across = gl.avg_predictions(model, at=at, contrast={"own": np.arange(12)})
    assert across.loc["own", "estimate"] == pytest.approx(np.arange(12) @ means)


def test_the_outcomes_of_a_single_average_are_contrasted_with_each_other():
    model = gl.fit_multinomial("grade ~ 1", DATA)
    low, _, high = DATA["grade"].value_counts(normalize=True).sort_index()
    row = gl.avg_predictions(model, contrast="pairwise").loc["0 - 2"]
    assert row["estimate"] == pytest.approx(low - high)
    assert row["std_error"] == pytest.approx(np.sqrt((low + high - (low - high) ** 2) / len(DATA)))


def test_the_default_adjustments(model):
    def title(verb, contrast, **options):
        return verb(model, contrast=contrast, **options).heading[0]

    for verb, options in ((gl.emmeans, {"factor": "g"}), (gl.avg_predictions, {"by": "g"})):
        assert title(verb, "revpairwise", **options).endswith("Tukey's adjustment for 4 means")
        assert title(verb, "trt.vs.ctrl", **options).endswith("multivariate t adjustment for 3 tests")
        assert title(verb, "consec", **options).endswith("no adjustment")
    assert title(gl.avg_slopes, "pairwise", variable="x", by="g").endswith("no adjustment")


def test_tukeys_adjustment_is_only_for_all_pairs(model):
    with pytest.warns(gl.GlmliteWarning, match="Šidák's is used"):
        table = gl.emmeans(model, "g", contrast="consec", adjust="tukey")
    assert repr(table) == repr(gl.emmeans(model, "g", contrast="consec", adjust="sidak"))


def test_a_table_without_contrasts_is_adjusted_as_it_stands(model):
    plain, table = (gl.avg_slopes(model, adjust=adjust) for adjust in (None, "bonferroni"))
    np.testing.assert_allclose(table["p_value"], np.minimum(5 * plain["p_value"], 1))
    np.testing.assert_allclose(table["conf_high"], gl.avg_slopes(model, level=0.99)["conf_high"])


def test_the_mvt_adjustment_is_the_same_each_time_and_leaves_the_random_state(model):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (gl.emmeans(model, ["g", "h"], contrast="trt.vs.ctrl") for _ in range(2))
    assert first.equals(second)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize("adjust", ["tukey", "bonferroni", "sidak", "mvt"])
def test_an_interval_reaches_zero_at_its_own_p_value(adjust):
    model = gl.fit("y ~ g + x", DATA[:40])
    p_values = gl.pairwise(model, "g", adjust=adjust)["p_value"]
    row = gl.pairwise(model, "g", adjust=adjust, level=1 - p_values.min()).loc[p_values.idxmin()]
    assert min(abs(row["conf_low"]), abs(row["conf_high"])) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("adjust", ADJUSTMENTS)
def test_what_cannot_be_estimated_does_not_count(adjust):
    model = gl.fit("y ~ g * h", DATA.query("g != 'd' or h == 'u'"))
    table = gl.pairwise(model, "g", adjust=adjust)
    known = gl.pairwise(model, "g", at={"g": list("abc")}, adjust=adjust)
    np.testing.assert_allclose(table.loc[known.index], known)
    assert table.drop(known.index).isna().all(axis=None)
    assert gl.avg_predictions(model, at={"g": list("abd")}, contrast={"own": [1, -1, 0]}).notna().all(axis=None)


@pytest.mark.parametrize("adjust", ADJUSTMENTS)
def test_a_separated_level_counts_but_has_no_test(adjust):
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit("hit ~ g", DATA.assign(hit=DATA["hit"].where(DATA["g"] != "d", 0)), "binomial")
    plain, table = (gl.pairwise(model, "g", adjust=own) for own in ("none", adjust))
    has_d = table.index.str.contains("d")
    assert table["p_value"][has_d].isna().all() and np.isinf(table["estimate"][has_d]).all()
    assert (table["p_value"] > plain["p_value"])[~has_d].all()
    assert (table["p_value"] <= 6 * plain["p_value"] * (1 + 1e-12))[~has_d].all()


def test_ratios_are_tested_against_one_and_their_differences_against_zero(model):
    options = {"variable": "h", "comparison": "ratio", "at": {"x": [0, 1]}}
    table = gl.avg_comparisons(model, contrast={"first": [1, 0], "gap": [1, -1]}, **options)
    np.testing.assert_allclose(table.loc["first"], gl.avg_comparisons(model, **options).iloc[0])
    gap = table.loc["gap"]
    assert gap["p_value"] == pytest.approx(2 * stats.norm.sf(abs(gap["estimate"] / gap["std_error"])))


def test_weights_with_labels_go_by_them(model):
    expected = gl.emmeans(model, "g", contrast={"own": [-1, 0, 1, 0]})
    for weights in ({"c": 1, "a": -1}, pd.Series({"c": 1, "a": -1})):
        np.testing.assert_allclose(gl.emmeans(model, "g", contrast={"own": weights}), expected)


def test_polynomials_stay_exact_for_many_levels():
    model = gl.fit("y ~ x + I(x^2)", DATA)
    table = gl.emmeans(model, "x", at={"x": range(20)}, contrast="poly")
    # The quadratic's weights run 57, 39, 23, ..., and their squares add up to 17,556.
    assert table.loc["quadratic", "estimate"] == pytest.approx(17_556 * model.params.iloc[2])
    assert table["estimate"][2:].tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda rows: dd.from_pandas(rows, 3)])
def test_proportional_means_of_factors_alone_are_standardised_means(convert):
    # The cell of v and r is empty, and so has no weight.
    rows = DATA.query("h == 'u' or k != 'r'")
    model = gl.fit("hit ~ g + h * k", convert(rows), "binomial", freq_weights="n")
    table = gl.emmeans(model, "g", weights="proportional", type="link")
    np.testing.assert_allclose(table, gl.avg_predictions(model, at={"g": list("abcd")}, type="link"))


def test_proportional_probabilities_are_standardised_too():
    model = gl.fit_ordinal("grade ~ g + h + k", DATA)
    table = gl.emmeans(model, "g", weights="proportional")
    np.testing.assert_allclose(table, gl.avg_predictions(model, at={"g": list("abcd")}))


def test_nested_factors_are_weighted_and_contrasted_within_their_nests():
    rows = DATA.assign(site=DATA["h"] + DATA["g"]).query("site != 'vd'")
    model = gl.fit("y ~ h + site + k", rows)
    means = gl.emmeans(model, "h", weights="proportional")["estimate"]
    # Each area has its own sites, and the k of all the rows.
    shares = rows["k"].value_counts(normalize=True)
    standardised = sum(share * model.predict(rows.assign(k=k)) for k, share in shares.items())
    np.testing.assert_allclose(means, standardised.groupby(rows["h"]).mean())
    table = gl.emmeans(model, "site", by="h", contrast="consec")
    assert [label for _, label in table.index] == ["ub - ua", "uc - ub", "ud - uc", "vb - va", "vc - vb"]


def test_every_index_level_becomes_a_named_column_of_text():
    rows = DATA.rename(columns={"g": "contrast", "h": "outcome", "x": "estimate"})
    model = gl.fit_multinomial("grade ~ contrast + outcome + estimate", rows)
    for table in (
        gl.avg_predictions(model),
        gl.avg_slopes(model, at={"estimate": [0, 0.5]}, by=["contrast", "outcome"]),
        gl.avg_predictions(model, by="contrast", contrast={"each": [1, -1, 0, 0], "across": range(12)}),
        gl.emmeans(model, "outcome", by="contrast", contrast="consec"),
    ):
        frame = pl.from_pandas(table.reset_index())
        assert frame.dtypes == [pl.String] * table.index.nlevels + [pl.Float64] * 6
        assert frame.columns[: table.index.nlevels] == table.index.names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrast": {"own": [1, -1]}}, "'own' has 2 weights, but there are 4 rows"),
        ({"contrast": {"own": [1, np.nan, 0, 0]}}, "'own' needs a list of finite weights"),
        ({"contrast": {"own": [0, 0, 0, 0]}}, "not all zero"),
        ({"contrast": {"own": "1234"}}, "'own' needs a list"),
        ({"contrast": {"own": {"a": 1, "e": -1}}}, "'own' names 'e'"),
        ({"contrast": [1, -1, 0, 0]}, "dict of one or more labels"),
        ({"contrast": {}}, "dict of one or more labels"),
        ({"contrast": "dunnett"}, "contrast='dunnett' is not known"),
        ({"adjust": "BH"}, "adjust='BH' is not known"),
        ({"contrast": "poly", "at": {"g": "a"}}, "2 or more means"),
        ({"weights": "cells"}, "weights='cells' is not known"),
        ({"weights": DATA["n"]}, "'equal' or 'proportional'"),
        ({"factor": "x", "at": {"x": range(52)}, "contrast": "trt.vs.ctrl"}, "up to 50 tests"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.emmeans(model, **{"factor": "g", **options})


@pytest.mark.parametrize("separated", ["d", "cd"])
def test_separation_does_not_shrink_a_family(separated):
    with pytest.warns(gl.GlmliteWarning):
        fitted = gl.fit("hit ~ g", DATA.assign(hit=DATA["hit"].mask(DATA["g"].isin(list(separated)), 1)), "binomial")
    plain, table = (gl.pairwise(fitted, "g", adjust=own) for own in ("none", "bonferroni"))
    assert "6 tests" in table.heading[0]
    assert table["p_value"].iloc[0] == pytest.approx(6 * plain["p_value"].iloc[0])


def test_computed_values_get_short_labels(model):
    def label(**options):
        return gl.avg_comparisons(model, "x", **options).index[0][1]

    assert label(values=(-0.717314559740424, 0.640430986362575)) == "0.6404 - (-0.7173)"
    assert label(values=(1 / 3, 1 / 3 + 1e-6)) == "0.333334 - 0.333333"
    assert label(values=(-1, 1.23456), comparison="lnor") == "ln(odds(1.23456) / odds(-1))"
    assert label(values=2 / 3) == "+0.6667"
    pairs = gl.avg_predictions(model, at={"x": [1 / 3, -2 / 3]}, contrast="pairwise")
    assert pairs.index.tolist() == ["0.3333 - (-0.6667)"]
