"""tidy, glance, augment, compare and the like, of mixed models."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl

R = json.loads((Path(__file__).parents[1] / "reference" / "mixed_report.json").read_text(encoding="utf-8"))
DATA = pd.DataFrame(R["data"])
SHARES = ["icc", "r2_marginal", "r2_conditional"]


@pytest.fixture(scope="module")
def slopes():
    return gl.fit_mixed("y ~ x + (x | g) + (1 | h)", DATA)


@pytest.fixture(scope="module")
def herds():
    return gl.fit_mixed("cbind(incidence, size - incidence) ~ period + (1 | herd)", gl.datasets.cbpp(), "binomial")


@pytest.mark.parametrize("effects", ["fixed", "ran_pars", "ran_vals"])
def test_tidy_is_broom_mixeds(slopes, effects):
    theirs = pd.DataFrame(R["tables"][effects]).drop(columns="effect").rename(columns=lambda own: own.replace(".", "_"))
    ours = gl.tidy(slopes, effects=effects, conf_int=effects == "ran_vals").reset_index()
    pd.testing.assert_frame_equal(pd.DataFrame(ours), theirs, check_dtype=False, rtol=1e-3)


def test_tidy_has_the_intervals_of_conf_int_and_profiles_no_others(herds, monkeypatch):
    intervals, columns = herds.conf_int(level=0.9).to_numpy(), ["conf_low", "conf_high"]
    assert_allclose(gl.tidy(herds, effects=["ran_pars", "fixed"], conf_int=True, level=0.9)[columns], intervals)
    monkeypatch.delattr("glmlite.fitting.random_effects.HasRandomEffects.variance_intervals")
    assert_allclose(gl.tidy(herds, conf_int=True, level=0.9)[columns], intervals[1:])


def test_tidy_exponentiates_effects_and_no_standard_deviation(herds):
    every = ["fixed", "ran_pars", "ran_vals"]
    plain, ratios = (gl.tidy(herds, effects=every, exponentiate=flag)["estimate"] for flag in (False, True))
    assert plain.index.names == ["effect", "group", "level", "term"]
    assert_allclose(ratios, np.where(plain.index.get_level_values(0) == "ran_pars", plain, np.exp(plain)))
    with pytest.raises(gl.GlmliteError, match="are no ratios"):
        gl.tidy(herds, effects="ran_pars", exponentiate=True)


@pytest.mark.parametrize(("effects", "message"), [("ran_par", "ran_pars"), ([], "effects"), ("ran_vals", "fit_mixed")])
def test_tidy_refuses_effects_that_a_model_lacks(effects, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.tidy(gl.fit("y ~ x", DATA), effects=effects)


def test_an_aliased_column_has_no_standard_deviation():
    table = gl.tidy(gl.fit_mixed("y ~ x + (x + I(2 * x) | g)", DATA), effects="ran_pars")
    assert table["estimate"].isna().tolist() == ["I(2 * x)" in term for _, term in table.index]


def test_each_groups_coefficients_are_lme4s(slopes):
    theirs = R["tables"]["coef"]
    assert_allclose(slopes.group_params["g"], np.c_[theirs["(Intercept)"], theirs["x"]], rtol=1e-3)


def test_each_groups_coefficients_predict_its_rows():
    model = gl.fit_mixed("y ~ x + (1 | g) + (0 + z | g)", DATA)
    own = model.group_params["g"].loc[DATA["g"]]
    assert own.columns.tolist() == ["z", "(Intercept)", "x"]
    assert_allclose((own.to_numpy() * np.c_[DATA["z"], np.ones(200), DATA["x"]]).sum(axis=1), model.fittedvalues)


def test_augment_is_broom_mixeds_and_has_no_standard_error(slopes, herds):
    table, theirs = gl.augment(slopes), pd.DataFrame(R["tables"]["augment"])[[".fitted", ".fixed", ".resid"]]
    assert_allclose(table[theirs.columns][:5], theirs, rtol=1e-3)
    assert ".se" not in table
    new = gl.datasets.cbpp()[:3]
    assert_allclose(
        gl.augment(herds, new)[[".fitted", ".fixed"]].T, [herds.predict(new), herds.predict(new, random=False)]
    )


def test_vif_is_cars():
    assert_allclose(gl.vif(gl.fit_mixed("y ~ town + x * z + (1 | g)", DATA))["GVIF"], R["tables"]["vif"], rtol=1e-5)


def test_latent_utility_is_that_of_a_glm_with_the_groups_effects_known():
    model = gl.fit_mixed("yes ~ x + (1 | g)", DATA, "binomial", link="probit")
    known = gl.fit("yes ~ 0", DATA, "binomial", link="probit", offset=model.linear_predictor)
    assert_allclose(gl.latent_utility(model), gl.latent_utility(known))


@pytest.mark.parametrize("case", R["measures"], ids=lambda case: f"{case['formula']}, {case['family']}, {case['link']}")
def test_the_icc_and_r2_are_performances(case, tmp_path):
    model = gl.fit_mixed(case["formula"], DATA, case["family"], link=case["link"], quadrature=1)
    model.save(tmp_path / "model.json")
    figures = gl.glance(model)
    assert figures[SHARES].to_dict() == pytest.approx(case["measures"], rel=1e-3)
    assert figures.equals(gl.glance(gl.load(tmp_path / "model.json")))
    assert ("sigma" in figures) == (case["family"] in ("gaussian", "Gamma"))
    assert not {"null_deviance", "r2_mcfadden", "r2_tjur"} & set(figures.index)


def shares(*arguments, **options):
    return gl.glance(gl.fit_mixed(*arguments, **options))[SHARES].to_numpy()


def test_the_shares_do_not_depend_on_how_the_rows_are_written():
    cells = DATA.groupby(["g", "side"], as_index=False).agg(k=("yes", "sum"), n=("yes", "size"))
    single = shares("yes ~ side + (1 | g)", DATA, "binomial")
    assert_allclose(shares("cbind(k, n - k) ~ side + (1 | g)", cells, "binomial"), single, rtol=1e-4)
    repeated = DATA.loc[DATA.index.repeat(DATA["w"])]
    formula = "count ~ x + (x | g)"
    assert_allclose(shares(formula, DATA, "poisson", freq_weights="w"), shares(formula, repeated, "poisson"), rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_shares_do_not_depend_on_units(seed):
    shift, scale = np.random.default_rng(seed).uniform(2, 50, 2)
    moved = DATA.assign(x=DATA["x"] * scale + shift, w=DATA["w"] * scale)
    for formula, options in [
        ("y ~ x + (x | g)", {"weights": "w"}),
        ("count ~ x + (1 | g)", {"family": "poisson", "exposure": "w"}),
        ("count ~ 1 + (x | g)", {"family": "poisson"}),
    ]:
        assert_allclose(shares(formula, moved, **options), shares(formula, DATA, **options), rtol=1e-4)


def test_independent_slopes_count_in_the_icc():
    model = gl.fit_mixed("y ~ x + (x || g)", DATA)
    groups = model.cov_re["g"].iloc[0, 0] + model.cov_re["g.1"].iloc[0, 0] * np.mean(DATA["x"] ** 2)
    assert gl.glance(model)["icc"] == pytest.approx(groups / (groups + model.dispersion))


def test_singular_and_separated_fits_have_shares():
    assert shares("flat ~ 1 + (1 | g)", DATA).tolist() == [0, 0, 0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gl.SeparationWarning)
        icc, *r2 = shares("I(yes == 1 | h == 'a') ~ I(h == 'a') + (1 | g)", DATA, "binomial")
    assert 0 < icc < 1
    assert r2 == [1, 1]


def test_compare_sets_random_effects_below_the_coefficients():
    data = gl.datasets.sleepstudy()
    mixed = (gl.fit_mixed(f"Reaction ~ Days + (Days {bar} Subject)", data) for bar in ("|", "||"))
    table = gl.compare(gl.fit("Reaction ~ Days", data), *mixed, labels={"Subject": "Driver", "Method": "Fitted by"})
    assert dict(zip(table.index[2:9], table.to_numpy()[2:9].tolist(), strict=True)) == {
        "SD: (Intercept) | Driver": ["", "24.7", "25.1"],
        "SD: Days | Driver": ["", "5.92", "5.99"],
        "Corr: (Intercept), Days | Driver": ["", "0.0656", ""],
        "SD: Residual": ["", "25.6", "25.6"],
        "Observations": ["180", "180", "180"],
        "Groups: Driver": ["", "18", "18"],
        "Fitted by": ["", "REML", "REML"],
    }
    assert table.loc["Deviance"].tolist()[1:] == ["", ""]


def test_compare_chooses_random_effects_by_their_kind(slopes):
    rows = gl.compare(slopes, terms="x", footer=["Groups", "SD"]).index.tolist()
    assert rows == [
        "x",
        "Groups: g",
        "Groups: h",
        "SD: (Intercept) | g",
        "SD: x | g",
        "SD: (Intercept) | h",
        "SD: Residual",
    ]


def test_compare_says_when_likelihoods_cannot_be_compared(slopes, herds):
    def doubts(*models, **options):
        return [note for note in gl.compare(*models, **options).notes if "cannot be compared" in note]

    by_ml, fewer = gl.update(slopes, reml=False), gl.update(slopes, ". ~ . - x")
    assert not doubts(slopes, gl.fit_mixed("y ~ x + (1 | g)", DATA))
    assert not doubts(by_ml, gl.update(fewer, reml=False), gl.fit("y ~ z", DATA))
    assert not doubts(slopes, fewer, footer=["Observations"])
    for other in by_ml, fewer, gl.fit("y ~ x", DATA):
        assert "reml=False" in doubts(slopes, other, omit="x")[0]
    assert "quadrature=7" in doubts(herds, gl.update(herds, quadrature=7))[0]


def test_compare_marks_singular_fits_and_leaves_standard_deviations_as_they_are(herds):
    table = gl.compare(herds, gl.fit_mixed("flat ~ 1 + (1 | g)", DATA), exponentiate=True)
    assert table.loc["SD: (Intercept) | herd"].tolist() == ["0.642", ""]
    assert table.loc["SD: (Intercept) | g"].tolist() == ["", "0"]
    assert "Singular fit (Model 2): (1 | g)" in table.notes
