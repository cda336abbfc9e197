import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmlite as gl
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.report.mixed import abbreviated

R = json.loads((Path(__file__).parents[1] / "reference" / "mixed_report.json").read_text(encoding="utf-8"))
DATA = pd.DataFrame(R["data"])


def text_of(model):
    return "\n".join(line.rstrip() for line in str(model.summary()).splitlines())


@pytest.mark.parametrize("case", R["summaries"], ids=lambda case: case["formula"])
def test_the_summary_has_lme4s_lines(case):
    lines = text_of(gl.fit_mixed(case["formula"], DATA, **case["options"] or {})).splitlines()
    ours, theirs = "\n".join(lines[lines.index(case["lines"][0]) :][: len(case["lines"])]), "\n".join(case["lines"])
    # R's last digits depend on where its search stopped, and on its numerical derivatives.
    assert re.sub(r"\d", "0", ours) == re.sub(r"\d", "0", theirs)
    numbers = [[float(own) for own in re.findall(r"\d+\.?\d*", text)] for text in (ours, theirs)]
    np.testing.assert_allclose(*numbers, rtol=2e-4)


def test_names_are_shortened_as_in_r():
    names = ["international business", "a b c d e f g h", "Statistics", "Statistical", "élan vital étoile", "x", "x"]
    assert abbreviated(names, 6) == ["intrnb", "abcdefgh", "Sttstcs", "Sttstcl", "élnvté", "x", "x"]


def test_a_summary_fits_no_other_model(monkeypatch):
    model = gl.fit_mixed("count ~ x + (1 | g)", DATA, "poisson")
    monkeypatch.delattr("glmlite.fitting.refittable.Refittable.refit")
    assert not hasattr(HasRandomEffects, "refit")
    assert "Scaled residuals" in text_of(model)
    assert "Log-likelihood" in repr(model)


def test_a_result_shows_its_standard_deviations_and_likelihood():
    shown = repr(gl.fit_mixed("Reaction ~ Days + (Days | Subject)", gl.datasets.sleepstudy()))
    assert "(Intercept) | Subject = 24.74, Days | Subject = 5.922, Residual = 25.59" in shown
    assert "-871.814 (restricted) from 180 observations" in shown
    assert "Deviance" not in shown


def test_a_singular_fit_is_a_fact_that_names_its_term():
    data = DATA.assign(level=DATA["flat"] + DATA["h"].map(ord) / 2)
    assert "Singular fit: (1 | g) has a variance of zero." in text_of(gl.fit_mixed("flat ~ 1 + (1 | g)", data))
    assert "Singular" not in text_of(gl.fit_mixed("level ~ 1 + (1 | h)", data))
    x = np.tile([-1.0, 0, 1], 8)
    steps = np.repeat(np.arange(8.0), 3)
    lines = {"g": steps, "x": x, "y": steps * (2 + x) + np.tile([1, -2, 1], 8) * 0.3 * (-1) ** steps}
    assert "(1 + x | g) has a correlation of ±1." in text_of(gl.fit_mixed("y ~ x + (x | g)", lines))


def test_an_aliased_column_of_a_term_has_no_variance():
    shown = text_of(gl.fit_mixed("y ~ x + (x + I(2 * x) | g)", DATA))
    assert "and so without effects: I(2 * x)." in shown
    assert ["I(2", "*", "x)", "NA", "NA", "NA", "NA"] in [line.split() for line in shown.splitlines()]
    assert "Singular" not in shown


def test_the_summary_says_that_the_fit_went_on_to_quadrature():
    formula, data = "outcome ~ treatment * time + (1 | patientID)", gl.datasets.toenail()
    model = gl.fit_mixed(formula, data, "binomial")
    assert f"standard errors, so the fit went on to quadrature with {model.quadrature} nodes." in text_of(model)
    assert "went on" not in text_of(gl.fit_mixed(formula, data, "binomial", quadrature=9))


def test_theta_and_missing_rows_follow_lme4s_lines():
    model = gl.fit_mixed("count ~ x + (1 | g)", DATA.assign(x=DATA["x"].mask(DATA["id"] < 4)), "negative.binomial")
    assert text_of(model).splitlines()[-2:] == [
        f"Theta: {model.theta:.4g} (Std. Err. {model.theta_se:.4g})",
        "(3 observations deleted due to missingness)",
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gl.GlmliteWarning)
        even = gl.fit_mixed("I(5 + yes) ~ x + (1 | g)", DATA, "negative.binomial")
    assert text_of(even).endswith("Theta: Inf (as for Poisson counts)")


def test_frequency_weights_repeat_rows_and_zero_weights_drop_them():
    data = DATA.assign(w=DATA["w"] - 1)
    weighted = gl.fit_mixed("y ~ x + (1 | g)", data, freq_weights="w")
    assert text_of(weighted) == text_of(gl.fit_mixed("y ~ x + (1 | g)", data.loc[data.index.repeat(data["w"])]))


@pytest.mark.parametrize(("formula", "family"), [("y ~ x + (x | g)", "gaussian"), ("count ~ x + (1 | g)", "poisson")])
def test_a_loaded_or_pickled_model_has_the_same_summary(tmp_path, formula, family):
    model = gl.fit_mixed(formula, DATA, family)
    pickled = pickle.loads(pickle.dumps(model))
    model.save(tmp_path / "model.json")
    for other in gl.load(tmp_path / "model.json"), pickled:
        assert (repr(other), text_of(other)) == (repr(model), text_of(model))


def test_the_residuals_of_a_few_rows_are_shown_but_not_saved(tmp_path):
    model = gl.fit_mixed("y ~ 1 + (1 | g)", {"y": [1, 2, 6, 8, 3, 3.5], "g": list("aabbcc")})
    assert "Scaled residuals" in text_of(model)
    model.save(tmp_path / "model.json")
    assert "quartiles" not in (tmp_path / "model.json").read_text()
    blocks = [block for block in text_of(model).split("\n\n") if not block.startswith("Scaled")]
    assert text_of(gl.load(tmp_path / "model.json")).split("\n\n") == blocks


@pytest.fixture(scope="module")
def marked_up():
    data = DATA.rename(columns={"g": "=<b>g&", "x": "<i>x_$"})
    return gl.fit_mixed("y ~ `<i>x_$` + z + (`<i>x_$` + z | `=<b>g&`)", data)


@pytest.mark.parametrize("writer", ["_repr_html_", "to_html", "to_markdown", "to_latex"])
def test_every_export_has_every_part_and_keeps_labels_as_text(marked_up, writer):
    text = getattr(marked_up.summary(), writer)()
    parts = ["REML criterion", "Scaled residuals", "Random effects", "Residual", "Number of obs: 200", "Fixed effects"]
    places = [text.index(part) for part in [*parts, "Signif. codes", "Correlation of Fixed Effects"]]
    assert places == sorted(places)
    assert "<i>" not in text
    assert "<b>g" not in text


def test_a_spreadsheet_has_the_numbers_and_no_formula(marked_up, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    marked_up.summary().to_excel(tmp_path / "summary.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "summary.xlsx").active.iter_rows() for cell in row]
    numbers = np.array([cell.value for cell in cells if isinstance(cell.value, float)])
    (covariance,) = marked_up.cov_re.values()
    for wanted in (*np.diag(covariance), marked_up.dispersion, -2 * marked_up.llf, *marked_up.params):
        assert np.isclose(numbers, wanted, rtol=1e-12).any()
    assert not any(cell.data_type == "f" for cell in cells)
