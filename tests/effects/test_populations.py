"""What average effects are taken over: chosen values, other rows and weights."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import glmlite as gl


def simulated(count=200):
    rng = np.random.default_rng(14)
    data = pd.DataFrame(
        {
            "g": rng.choice(list("abc"), count),
            "k": rng.integers(1, 4, count),
            "b": rng.integers(0, 2, count),
            "flag": rng.random(count) < 0.4,
            "x": rng.lognormal(size=count),
            "n": rng.integers(1, 5, count),
            "w": rng.integers(0, 4, count),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, count), unit="D"),
        }
    )
    return data.assign(y=rng.poisson(1 + data["b"] + np.sqrt(data["x"])), grade=rng.integers(0, 3, count))


DATA = simulated()
FORMULA = "y ~ log(x) * g + factor(k) + b + flag + offset(log(n))"
KINDS = {
    "glm": lambda data, **options: gl.fit(FORMULA, data, "poisson", **options),
    "multinomial": lambda data, **options: gl.fit_multinomial("grade ~ log(x) + g + b", data, **options),
    "ordinal": lambda data, **options: gl.fit_ordinal("grade ~ log(x) + g + b", data, **options),
}
VERBS = [gl.avg_predictions, gl.avg_slopes, gl.avg_comparisons]
TRIPS = gl.datasets.travel_mode()


@pytest.fixture(scope="module")
def model():
    return KINDS["glm"](DATA)


@pytest.fixture(scope="module")
def choices():
    return gl.fit_choice("choice ~ wait + gcost | income", TRIPS, chooser="individual", alternative="mode")


def assert_same(table, other):
    assert list(table.index) == list(other.index)
    np.testing.assert_allclose(table, other, rtol=1e-6, atol=1e-10)


def loaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    return gl.load(tmp_path / "model.json")


@pytest.mark.parametrize("kind", KINDS)
def test_standardised_means_are_those_of_changed_rows(kind):
    model = KINDS[kind](DATA)
    table = gl.avg_predictions(model, at={"g": ["c", "a"], "x": 2}, by="flag")
    assert table.index.names[:3] == ["g", "x", "flag"]
    rows = [DATA[DATA["flag"] == flag].assign(g=g, x=2) for g in "ca" for flag in (False, True)]
    np.testing.assert_allclose(table["estimate"], np.ravel([model.predict(own).mean(axis=0) for own in rows]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("verb", VERBS)
def test_weights_are_repeated_rows(kind, verb):
    model = KINDS[kind](DATA)
    repeated = verb(model, by="flag", data=DATA.loc[DATA.index.repeat(DATA["w"])])
    for weights in ("w", "w / 7", DATA["w"].to_numpy(), DATA["w"][::-1]):
        assert_same(verb(model, by="flag", weights=weights), repeated)


@pytest.mark.parametrize("verb", VERBS)
def test_weights_multiply_frequencies_unless_they_are_the_same(verb):
    counted, expanded = KINDS["glm"](DATA, freq_weights="n"), KINDS["glm"](DATA.loc[DATA.index.repeat(DATA["n"])])
    assert_same(verb(counted, weights="w"), verb(expanded, weights="w"))
    for same in ({"weights": "n"}, {"weights": DATA["n"]}, {"data": DATA}):
        assert_same(verb(counted, **same), verb(expanded))


def test_a_row_keeps_its_weight_when_that_column_is_changed():
    model = gl.fit("y ~ n + x", DATA, "poisson")
    low, high = (np.average(model.predict(DATA.assign(n=n)), weights=DATA["n"]) for n in (1, 3))
    assert gl.avg_predictions(model, at={"n": [1, 3]}, weights="n")["estimate"].tolist() == pytest.approx([low, high])
    assert gl.avg_comparisons(model, "n", values=(1, 3), weights="n")["estimate"].item() == pytest.approx(high - low)


def test_weights_may_be_given_for_just_the_rows_of_the_fit():
    model = gl.fit("y ~ x", DATA.assign(x=DATA["x"].mask(DATA.index % 9 == 0)), "poisson")
    means = model.fittedvalues
    for weights in (1 / means[::-1], 1 / means.to_numpy()):
        assert gl.avg_predictions(model, weights=weights)["estimate"].item() == pytest.approx(1 / (1 / means).mean())


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("convert", [pl.from_pandas, lambda rows: dd.from_pandas(rows, 3)])
def test_any_frame_gives_the_same_effects(model, verb, convert):
    gappy = DATA.assign(x=DATA["x"].mask(DATA.index < 70))
    options = {"at": {"k": [3, 1]}, "by": "g", "weights": "w"}
    assert_same(verb(model, data=convert(gappy), **options), verb(model, data=DATA[70:], **options))
    assert_same(verb(KINDS["glm"](convert(DATA)), **options), verb(model, **options))


@pytest.mark.parametrize(
    "right",
    [
        "g + b * x + flag",
        "relevel(factor(g), 'c') + C(k) + poly(x, 2) + day",
        "factor(k, levels = c(3, 1, 2)) + factor(b)",
    ],
)
def test_a_loaded_model_gives_the_effects_of_the_fit_on_any_rows(right, tmp_path):
    model = gl.fit(f"y ~ {right}", DATA, "poisson")
    rows = DATA.query("b == 1 and g == 'b' and k == 2").drop(columns="y")
    for other in (loaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        for verb in VERBS:
            assert_same(verb(other, data=rows), verb(model, data=rows))


def test_a_column_that_is_set_may_be_absent_or_have_gaps(model, tmp_path):
    at = {"g": "b", "k": [1, 2], "flag": [0, 1], "x": 1.5}
    for own in (model, loaded(model, tmp_path)):
        for rows in (DATA.drop(columns=list(at)), DATA.assign(g="unseen", x=np.nan)):
            assert_same(gl.avg_predictions(own, at=at, data=rows), gl.avg_predictions(model, at=at))


def test_other_rows_may_hold_logicals_for_numbers_and_numbers_for_logicals(model):
    rows = DATA.assign(b=DATA["b"] == 1, flag=DATA["flag"].astype(int), k=DATA["k"].astype(str))
    assert_same(gl.avg_comparisons(model, data=rows), gl.avg_comparisons(model))


def test_values_are_a_pair_or_a_step():
    model = gl.fit("y ~ I(x^2) + day + g", DATA)
    square, day = model.params.iloc[1:3]

    def effect(*arguments, **options):
        (((_, label, *_), estimate),) = gl.avg_comparisons(model, *arguments, **options)["estimate"].items()
        return label, pytest.approx(estimate)

    assert effect("x", values=(3, 1)) == ("1 - 3", -8 * square)
    assert effect("x", values=-0.5) == ("-0.5", (0.25 - DATA["x"].mean()) * square)
    assert effect("x", values=2, at={"x": 1}) == ("+2", 8 * square)
    assert effect("g", values=("c", "b")) == ("b - c", model.params["gb"] - model.params["gc"])
    assert effect("day", values=pd.Timedelta(weeks=2)) == ("+14", 14 * day)
    assert effect("day", values=("2020-03-01", "2020-04-01")) == ("2020-04-01 - 2020-03-01", 31 * day)


def test_a_slope_at_chosen_values_is_not_taken_for_a_step_where_it_is_flat():
    model = gl.fit("y ~ I(x^2)", DATA)
    with warnings.catch_warnings(action="error"):
        slopes = gl.avg_slopes(model, "x", at={"x": 0})["estimate"].item()
    assert slopes == 0
    assert gl.avg_slopes(model, "x", at={"x": 2})["estimate"].item() == pytest.approx(4 * model.params.iloc[1])


def test_a_choice_model_averages_over_other_choosers(choices, tmp_path):
    rows = TRIPS[TRIPS["income"] > 30].drop(columns="choice").sample(frac=1, random_state=0)
    rows.loc[rows.index[0], "wait"] = np.nan
    shares = choices.predict(rows.assign(income=50)).dropna()
    sizes = rows.groupby("individual")["size"].first()[shares.index]
    table = gl.avg_predictions(loaded(choices, tmp_path), data=rows, at={"income": 50}, weights="size")
    np.testing.assert_allclose(table["estimate"], np.average(shares, axis=0, weights=sizes))
    assert f"{len(shares)} choosers of the data given, weighted by size; left out: 1 with missing values" in repr(table)
    assert_same(gl.avg_slopes(choices, data=TRIPS.drop(columns="choice")[::-1]), gl.avg_slopes(choices))


@pytest.mark.parametrize("options", [{"weights": "wait"}, {"by": "mode"}, {"by": "wait", "data": TRIPS}])
def test_a_choosers_rows_stay_together(choices, options):
    with pytest.raises(gl.DataError, match="chooser's alternatives"):
        gl.avg_predictions(choices, **options)


def test_a_heading_says_what_was_averaged_and_held(model):
    heading = gl.avg_slopes(model, "x", at={"b": [0, 1], "g": "a"}, weights="w").heading
    kept = int((DATA["w"] > 0).sum())
    assert heading[2:] == (
        f"Averaged over: {kept} rows of the fit, weighted by w; left out: {len(DATA) - kept} of weight 0",
        "Held at: b = 0, 1; g = a; each row's own offset(log(n))",
    )
    assert gl.emmeans(model, "g", at={"k": [1, 2], "b": 1}, weights="proportional").heading[2:] == (
        "Averaged over: k, flag, weighted as in the data",
        f"Held at: x = {DATA['x'].mean():.4g} (mean); k = 1, 2; b = 1; offsets of 0",
    )


def test_the_users_rows_are_not_changed(model):
    rows = DATA.copy()
    gl.avg_comparisons(model, data=rows, at={"b": 1}, weights=np.ones(len(rows)))
    pd.testing.assert_frame_equal(rows, DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"g": ["a", "z"]}}, "gives g 'z', which the fit never saw"),
        ({"at": {"k": "z"}}, "gives k 'z', which the fit never saw"),
        ({"at": {"xx": 1}}, "'xx' is not a column"),
        ({"at": {"x": []}}, "finite numbers for 'x'"),
        ({"at": {"x": np.inf}}, "finite numbers for 'x'"),
        ({"at": {"x": 0}}, r"log\(x\) is undefined in 200 rows under at="),
        ({"at": {"x": -1}, "data": DATA}, r"log\(x\) is undefined in 200 rows under at="),
        ({"at": {"x": range(1, 10_002)}}, "10,001 groups"),
        ({"at": {"b": 1}, "by": "b"}, "'b' is in both at= and by="),
        ({"at": {"b": 1}, "variable": "b"}, "'b' is both set by at= and varied"),
        ({"at": {"x": 1}, "variable": "x", "values": (1, 2)}, "'x' is both set by at= and varied"),
        ({"values": 2}, "needs the variable"),
        ({"variable": "g", "values": 2}, "g is a factor"),
        ({"variable": "g", "values": ("a", "z")}, "values= gives g 'z'"),
        ({"variable": "x", "values": 0}, "other than zero"),
        ({"variable": "x", "values": (1, 1)}, "two different values"),
        ({"variable": "x", "values": (1, 2, 3)}, "two different values"),
        ({"weights": "w - 1"}, "w - 1, are missing, negative or infinite"),
        ({"weights": DATA["x"].mask(DATA.index == 7)}, "row 7 has nan"),
        ({"weights": "0 * w"}, "No rows are left"),
        ({"weights": [1, 2]}, "length 2"),
        ({"weights": 2}, "a value for each row"),
        ({"weights": "ww"}, "no column 'ww'"),
        ({"data": DATA[:0]}, "no rows"),
        ({"data": DATA.drop(columns="x")}, "no column 'x'"),
        ({"data": DATA.assign(g="z"), "variable": "x"}, "'z', which the fit never saw"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.avg_comparisons(model, **options)
