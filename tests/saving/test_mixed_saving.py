"""A mixed model is the same after saving, pickling or copying."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from support.mixed_draws import DATA

import glmlite as gl


def half(x):
    return x / 2


def upper(labels):
    return pd.Series(labels).astype(str).str.upper()


MODELS = {
    "slopes": ("y ~ f + (x | school) + (1 | rater)", "gaussian", {"weights": "t"}),
    "nested": ("y ~ f + ns(x, 2) + (x || school/room)", "gaussian", {"reml": False, "freq_weights": "w"}),
    "quadrature": ("answer ~ f + x + I(2 * x) + (1 | school:room)", "binomial", {"quadrature": 7}),
    "separated": ("I(answer == 'yes' & f != 'w') ~ f + (1 | school)", "binomial", {"link": "probit"}),
    "shape": ("count ~ f + (1 | school)", "negative.binomial", {"exposure": "t"}),
    "singular at the Poisson limit": ("steady ~ f + (x | rater)", "negative.binomial", {}),
    "gamma": ("amount ~ f + (1 | school)", "Gamma", {"link": "log"}),
    "functions": ("y ~ f + (half(x) | upper(school))", "gaussian", {}),
}
NEW = DATA[:30].assign(school=["new"] * 5 + list(DATA.school[5:30]))


def figures_of(model):
    options = ({"unseen": "zero"}, {"unseen": "nan"}, {"random": False}, {"random": "marginal"})
    tables = [
        *(model.predict(NEW, **each) for each in options),
        *(model.predict_interval(NEW, **each) for each in options[2:]),
        *(table for own in (model.cov_re, model.random_effects, model.random_effects_se) for table in own.values()),
        *(model.pvalues, model.conf_int(method="wald"), gl.tidy(model), gl.glance(model, NEW)),
        gl.avg_predictions(model, data=DATA, by="f"),
    ]
    return str(model.summary()), model.singular, repr(float(model.llnull)), [table.to_csv() for table in tables]


@pytest.mark.filterwarnings("ignore::glmlite.SeparationWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_stays_the_same(name, tmp_path):
    formula, family, options = MODELS[name]
    model = gl.fit_mixed(formula, DATA, family, **options)
    unpickled, copied = pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    with warnings.catch_warnings(action="error"):
        model.save(tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json", functions={"half": half, "upper": upper})
    assert figures_of(loaded) == figures_of(unpickled) == figures_of(copied) == figures_of(model)
    assert gl.emmeans(unpickled, "f").equals(gl.emmeans(model, "f"))
    assert gl.update(unpickled, ". ~ . - f").llf == gl.update(model, ". ~ . - f").llf
    if "limit" in name:
        assert loaded.singular and loaded.theta == np.inf


def test_what_needs_the_data_works_after_a_pickle_and_says_so_after_loading(tmp_path):
    model = gl.fit_mixed("y ~ x + (1 | school)", DATA)
    uses = (
        lambda each: each.conf_int(),
        lambda each: each.predict(random="marginal"),
        lambda each: gl.simulate(each, rng=0),
        lambda each: gl.bootstrap(each, 3, rng=0).draws,
        lambda each: gl.cross_validate(each, 3, rng=0).scores,
    )
    expected = [use(model) for use in uses]
    model.save(tmp_path / "model.json")
    unpickled, loaded = pickle.loads(pickle.dumps(model)), gl.load(tmp_path / "model.json")
    for use, own in zip(uses, expected, strict=True):
        assert use(unpickled).equals(own)
        with pytest.raises(gl.GlmliteError, match="a loaded model does not hold"):
            use(loaded)


def test_a_file_has_no_category_of_a_plain_factor_that_the_subset_left_out(tmp_path):
    rows = DATA.assign(school=pd.Categorical(DATA.school.replace("s00", "SECRET")))
    gl.fit_mixed("y ~ x + (1 | factor(school))", rows, subset=DATA.index >= 20).save(tmp_path / "model.json")
    assert "SECRET" not in (tmp_path / "model.json").read_text()


def test_a_null_model_without_an_estimate_does_not_stop_a_save(tmp_path):
    model = gl.fit_mixed("amount ~ 0 + t + (1 | school)", DATA, "Gamma")
    model.save(tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert np.isnan(loaded.llnull) and str(loaded.summary()) == str(model.summary())


@pytest.mark.parametrize("groups", ["school", "school:room"])
@pytest.mark.parametrize("way", [{"subset": "kept"}, {"freq_weights": "1 * kept"}, {"offset": "gappy"}])
def test_a_file_has_no_group_whose_rows_were_all_left_out(groups, way, tmp_path):
    rows = DATA.assign(school=pd.Categorical(DATA.school.replace("s00", "SECRET")), kept=DATA.index >= 20)
    rows["gappy"] = rows.t.where(rows.kept)
    gl.fit_mixed(f"y ~ x + (1 | {groups})", rows, **way).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "s01" in text and "SECRET" not in text
