"""The table of several models that journals print."""

import re

import numpy as np
import pandas as pd
import pytest
from support.after_fit import assert_close, births, separated

import glmlite as gl

DATA = gl.datasets.birthwt().assign(g=lambda data: data["race"].map({1: "a", 2: "b", 3: "c"}))
HOUSING = gl.datasets.housing()
TRIPS = gl.datasets.travel_mode().assign(party=lambda data: np.where(data["size"] > 1, "group", "alone"))
KINDS = {
    "logit": lambda: logit("g * smoke + poly(lwt, 2)"),
    "robust": lambda: gl.fit("low ~ g + lwt", DATA, "poisson", cov_type="HC0"),
    "firth": lambda: logit("g", method="firth"),
    "gamma": lambda: gl.fit("bwt ~ g", DATA, "Gamma", link="log"),
    "matrix": lambda: gl.fit_matrix(gl.model_matrix("~ g", DATA), DATA["low"], "binomial"),
    "multinomial": lambda: gl.fit_multinomial("Sat ~ Cont", HOUSING, freq_weights="Freq"),
    "ordinal": lambda: gl.fit_ordinal("Sat ~ Cont", HOUSING, freq_weights="Freq"),
    "nested": lambda: gl.fit_choice(
        "choice ~ vcost + wait | party",
        TRIPS,
        chooser="individual",
        alternative="mode",
        nests={"fly": ["air"], "ground": ["train", "bus", "car"]},
    ),
}


def logit(right, data=DATA, **options):
    return gl.fit(f"low ~ {right}", data, "binomial", **options)


def ratios(*models, **options):
    return gl.compare(*models, **{"exponentiate": True, "statistic": "conf_int", "footer": [], **options})


def numbers(cells):
    return np.array([re.split(r" \(|, ", cell.rstrip(")")) for cell in cells], dtype=float)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"level": 0.8, "method": "wald"}])
def test_the_cells_are_the_models_own_intervals(kind, options):
    model = KINDS[kind]()
    expected = np.c_[model.params, model.conf_int(**options)]
    table = ratios(model, exponentiate=False, digits=8, **options)
    assert table.index.tolist() == model.params.index.tolist()
    assert_close(numbers(table["Model 1"]), expected, 1e-6)
    is_plain = model.params.index.str.contains(r"\||^iv:")[:, None]
    assert_close(numbers(ratios(model, digits=8, **options)["Model 1"]), np.where(is_plain, expected, np.exp(expected)))


def test_the_heading_and_the_notes_say_what_the_numbers_are():
    table = ratios(logit("g"), KINDS["firth"](), KINDS["robust"](), names=["A", "B", "C"], terms="g", level=0.9)
    assert table.heading == ("Exponentiated coefficients", "90% confidence intervals in brackets")
    assert table.notes == (
        "Estimated with (B): Firth's penalty",
        "Estimates (A, B): Odds ratio",
        "Estimates (C): Rate ratio",
        "Reference level of g: a",
        "Also adjusted for (C): lwt",
        "Intervals (A): profile likelihood",
        "Intervals (B): penalised profile likelihood",
        "Intervals (C): Wald",
        "Covariance (A, B): model-based",
        "Covariance (C): HC0, robust to heteroskedasticity",
    )
    assert repr(table).endswith("\n".join(table.notes))
    titles = [ratios(KINDS[kind]()).heading[0] for kind in ("firth", "robust", "gamma")]
    assert titles == ["Odds ratios", "Rate ratios", "Ratios of means"]
    assert gl.compare(births()).notes == ()
    assert "Not exponentiated: Low|Medium, Medium|High" in ratios(KINDS["ordinal"]()).notes
    assert "Ratios that vary through an interaction: g, smoke" in ratios(logit("g * smoke")).notes
    assert "Baselines, not ratios: g" in ratios(logit("0 + g + smoke")).notes


def test_separation_and_aliasing():
    assert ratios(separated()).loc["armc"].item() == "0 (0, 0.446)"
    assert ratios(separated(), exponentiate=False).loc["armc"].item() == "-Inf (-Inf, -0.807)"
    assert ratios(separated(), method="wald").loc["armc"].item() == "0 (NA)"
    assert "separation" in ratios(separated()).notes[-1]
    assert ratios(logit("lwt + I(2 * lwt)")).loc["I(2 * lwt)"].item() == "NA"


def test_an_intervals_ends_are_told_apart():
    _, lower, upper = numbers(ratios(logit("I(1000 * lwt)"), omit="(Intercept)")["Model 1"])[0]
    assert lower < upper


def test_p_values():
    assert gl.compare(births(), statistic="p_value").loc["smoke"].item() == "1.05 (0.00552)"


def test_a_loaded_model(tmp_path):
    logit("g").save(tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert ratios(loaded, method="wald", references=True).equals(ratios(logit("g"), method="wald", references=True))
    with pytest.raises(gl.GlmliteError, match="method='wald'"):
        ratios(loaded)


def test_each_model_has_its_own_reference_level():
    models = logit("g + smoke"), logit("g", DATA.assign(g=pd.Categorical(DATA["g"], ["b", "a", "c"])))
    table = ratios(*models, references=True, omit="(Intercept)")
    assert table.index.tolist() == ["ga", "gb", "gc", "smoke"]
    assert np.argwhere(table.to_numpy() == "1 (reference)").tolist() == [[0, 0], [1, 1]]
    plain = gl.compare(*models)
    assert plain.loc["gb", "Model 2"] == plain.loc["ga", "Model 1"] == ""
    assert plain.notes == ("Reference level of g (Model 1): a", "Reference level of g (Model 2): b")
    assert gl.compare(models[0], references=True).loc["ga"].item() == "0 (reference)"


def test_other_contrasts_have_no_reference_and_share_no_row():
    data = DATA.assign(g=pd.Categorical(DATA["race"] - 1))
    models = [logit("g", data, contrasts={"g": f"contr.{name}"}) for name in ("treatment", "sum", "helmert", "sum")]
    table = ratios(*models, references=True, terms="g", labels={"g": "G"})
    assert table.index.tolist() == ["G: 0", "G: 1", "G: 2", *["G: contrast 1", "G: contrast 2"] * 2]
    assert (table != "").sum(axis=1).tolist() == [1, 1, 1, 2, 2, 1, 1]


def test_a_python_formula_has_labels_but_no_known_levels():
    model = logit("C(g) + lwt", engine="patsy")
    table = ratios(model, omit="(Intercept)", labels={"C(g)": "G", "C(g)[T.c]": "C", "lwt": "W"})
    assert table.index.tolist() == ["G: [T.b]", "C", "W"]
    with pytest.raises(gl.GlmliteError, match="needs a factor with a reference level"):
        ratios(model, references=True)


def test_reference_levels_for_each_outcome():
    table = ratios(KINDS["multinomial"](), references=True, omit="(Intercept)")
    assert table.index.tolist() == ["Medium:ContLow", "Medium:ContHigh", "High:ContLow", "High:ContHigh"]
    assert "Reference outcome: Low" in table.notes
    table = ratios(KINDS["nested"](), references=True, terms="party", method="wald")
    assert table.index[table["Model 1"] == "1 (reference)"].tolist() == [
        f"partyalone:{mode}" for mode in ("train", "bus", "car")
    ]
    assert "Reference outcome: air" in table.notes


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"smoke": "S"}, ["gb", "gc", "S", "gb × S", "gc × S"]),
        ({"g": "G", ("g", "b"): "B"}, ["G: B", "G: c", "smoke", "G: B × smoke", "G: c × smoke"]),
        ({"gc": "C"}, ["gb", "C", "smoke", "gb:smoke", "C × smoke"]),
        ({"g:smoke": "Both", "gc:smoke": "Last"}, ["gb", "gc", "smoke", "Both: b", "Last"]),
    ],
)
def test_labels(labels, expected):
    model = logit("g * smoke")
    table = gl.compare(model, omit="(Intercept)", labels={**labels, "AIC": "Akaike"}, footer=["AIC", "Observations"])
    assert table.index.tolist() == [*expected, "Akaike", "Observations"]
    assert table.iloc[:5, 0].tolist() == gl.compare(model).iloc[1:6, 0].tolist()


def test_an_outcomes_label():
    table = gl.compare(KINDS["multinomial"](), terms="Cont", labels={"High": "Very", "Cont": "Contact"}, footer=[])
    assert table.index.tolist() == ["Medium – Contact: High", "Very – Contact: High"]


def test_terms_set_the_order():
    table = gl.compare(births(), terms=["smoke", "factor(race)"], omit="factor(race)2", footer=[])
    assert table.index.tolist() == ["smoke", "factor(race)3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"smok": "S"}}, "'smok'.*Did you mean 'smoke'"),
        ({"labels": {("g", "z"): "Z"}}, "not a level of g. They are 'a', 'b', 'c'"),
        ({"labels": {("h", "a"): "A"}}, "The factors are 'g'"),
        ({"labels": {"b": "B"}}, r"use the key \('g', 'b'\)"),
        ({"labels": {"g": {"a": "A"}}}, "must be text"),
        ({"labels": ["Smoked"]}, "must be a dict"),
        ({"labels": {"gb": "B"}}, "'gb' is ambiguous"),
        ({"omit": "gb"}, "'gb' is ambiguous"),
        ({"omit": "Intercept"}, r"omit= has 'Intercept'.*Did you mean '\(Intercept\)'"),
        ({"terms": "smoke", "omit": "smoke"}, "no coefficient"),
        ({"footer": ["Theta"]}, "'Theta', which these models lack"),
        ({"statistic": "conf.int"}, "'conf_int'"),
        ({"level": 0.9}, "need statistic='conf_int'"),
        ({"method": "wald"}, "need statistic='conf_int'"),
        ({"statistic": "conf_int", "level": 95}, "between 0 and 1"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.compare(logit("g + smoke + gb", DATA.assign(gb=DATA["age"])), **options)


def test_different_responses_are_noted():
    assert gl.compare(logit("g"), gl.fit("smoke ~ g", DATA, "binomial")).notes == (
        "Response (Model 1): low",
        "Response (Model 2): smoke",
    )


def test_aicc_is_given_on_request():
    model = logit("g")
    assert gl.compare(model, footer="AICc").loc["AICc"].item() == f"{gl.glance(model)['aicc']:.2f}"
    assert "AICc" not in gl.compare(model).index
