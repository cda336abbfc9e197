"""tidy, glance, augment and compare, and how tables show."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support.after_fit import DATA, assert_close, births, separated

import glmlite as gl


def test_tidy_exponentiates_only_estimates_and_bounds():
    model = births()
    table = gl.tidy(model, conf_int=True, exponentiate=True, level=0.9)
    assert list(table.columns) == ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    expected = np.c_[np.exp(model.params), model.bse, model.tvalues, model.pvalues, np.exp(model.conf_int(level=0.9))]
    assert_close(table, expected)


def test_tidy_under_separation():
    row = gl.tidy(separated(), conf_int=True, exponentiate=True).loc["armc"]
    assert row["estimate"] == row["conf_low"] == 0 < row["conf_high"] < 1
    assert np.isnan(row["p_value"])


def test_glance():
    model = gl.fit("count ~ x", DATA, "negative.binomial")
    figures = gl.glance(model).drop("aicc")
    assert figures.to_dict() == {name: getattr(model, name) for name in figures.index}
    assert "theta" in gl.glance(model)
    assert_close(gl.glance(births())["r2_mcfadden"], 1 - births().deviance / births().null_deviance)


def test_augment_lines_up_with_missing_rows_and_repeated_labels():
    data = DATA.set_axis(DATA.index // 2)
    model = gl.fit("count ~ m + f", data, "poisson")
    table = gl.augment(model)
    pd.testing.assert_series_equal(pd.Series(table["m"]), data["m"].dropna())
    assert_close(table[".fitted"], model.predict(table))
    assert_close(table[[".resid", ".hat"]], np.c_[model.resid_deviance, gl.influence(model)["hat"]])


def test_augment_leaves_new_data_as_it_is():
    new = pd.DataFrame({"m": [5, None], "note": ["a", "b"]})
    table = gl.augment(gl.fit("count ~ m", DATA, "poisson"), new)
    assert list(table.columns) == ["m", "note", ".fitted", ".se", ".linear_predictor"]
    assert table[".fitted"].isna().tolist() == [False, True]
    assert new.shape == (2, 2)


def test_compare():
    table = gl.compare(gl.update(births(), ". ~ age"), births(), separated(), names=["age", "all", "trial"])
    assert table.loc["smoke"].tolist() == ["", "1.05** (0.380)", ""]
    assert table.loc["armc", "trial"] == "-Inf"
    assert table.loc["Observations"].tolist() == ["189", "189", "3"]
    assert table.to_csv().startswith("term,age,all,trial")
    assert gl.compare(births(), exponentiate=True).loc["smoke", "Model 1"] == "2.87** (1.09)"


def test_a_table_is_a_frame_with_a_heading():
    table = gl.drop1(births(), test="Chisq")
    assert repr(table).startswith("Single term deletions\nModel: low ~")
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert repr(table.round(2)) == repr(pd.DataFrame(table).round(2).rename_axis(None))


def test_labels_stay_text_in_html():
    data = DATA.assign(tag=np.where(DATA["b"], "<i>", "<u>")).rename(columns={"x": "<u>x"})
    model = gl.fit("amount ~ tag + `<u>x`", data)
    for shown in (gl.tidy(model), gl.anova(model), gl.emmeans(model, "tag"), gl.wald_test(model, "tag<u>")):
        assert "<u>" not in shown._repr_html_()
        assert "&lt;u&gt;" in shown._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: gl.tidy(model.params), "fitted model"),
        (lambda model: gl.compare([model, model]), r"compare\(\*models\)"),
        (lambda model: gl.compare({"a": model}), r"names=list\(models\)"),
        (lambda model: gl.compare(model.params), "compare needs a fitted model"),
        (lambda model: gl.compare(model, model, names=["a", "a"]), "different name"),
        (lambda model: gl.compare(model, digits=-1), "digits"),
        (lambda model: gl.augment(model, {"age": [20]}), "lwt"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call(births())
