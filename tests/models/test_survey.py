"""Survey designs against survey's svyglm, and the design's degrees of freedom in all that follows a fit."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support.recorded import dependent

import glmlite as gl

RECORDED, DATA = dependent()
AFTER, DESIGN = RECORDED["after"], gl.Survey(weights="w", cluster="id", strata="region")


def fit(formula="hit ~ x + g", data=DATA, survey=DESIGN, **options):
    return gl.fit(formula, data, "quasibinomial", survey=survey, **options)


@pytest.mark.parametrize("case", RECORDED["survey"], ids=lambda case: case["formula"])
def test_as_svyglm(case):
    model = gl.fit(case["formula"], DATA, case["family"], survey=gl.Survey(**case["design"]), subset=case["subset"])
    assert list(model.params.index) == list(case["params"]) and model.df_resid == case["df"]
    expected = [list(case["params"].values()), case["bse"], case["lower"]]
    assert_allclose([model.params, model.bse, model.conf_int().iloc[:, 0]], expected, rtol=1e-7, atol=1e-9)
    assert model.deviance == pytest.approx(case["deviance"])


def test_what_follows_as_in_r():
    model = fit()
    test, slope, means = gl.wald_test(model, "g"), gl.avg_slopes(model, "x"), gl.emmeans(model, "g", type="link")
    assert_allclose([test.statistic, test.df, test.df_resid, test.pvalue], AFTER["joint"])
    assert_allclose(slope[["estimate", "std_error", "conf_low"]].iloc[0], AFTER["slope"], atol=5e-5)
    assert_allclose([means["estimate"], means["conf_low"]], [AFTER["means"], AFTER["means_low"]])
    assert model.dispersion == pytest.approx(AFTER["dispersion"]) and model.nobs == len(DATA)


def test_every_interval_has_the_designs_degrees_of_freedom():
    model = fit(survey=gl.Survey(weights="w", cluster="clinic", strata="region"))
    tables = [gl.tidy(model, conf_int=True), gl.delta_method(model, "x / gb"), gl.avg_slopes(model)]
    tables += [
        gl.avg_comparisons(model),
        gl.elasticities(model, "x"),
        gl.avg_slopes(model, "x", by="g", contrast="consec"),
    ]
    tables += [gl.pairwise(model, "g", type="link", adjust="none"), gl.avg_predictions(model, type="link")]
    assert model.df_resid == 12 - 4 - 3
    for table in tables:
        assert_allclose((table["conf_high"] - table["estimate"]) / table["std_error"], stats.t.ppf(0.975, 5))
        assert_allclose(table["p_value"], 2 * stats.t.sf(table["statistic"].abs(), 5))
    rows = model.predict_interval(type="link")
    assert_allclose((rows["upper"] - rows["fit"]) / rows["se"], stats.t.ppf(0.975, 5))


def test_every_table_of_terms_has_the_same_f_test():
    model, smaller = fit(), fit("hit ~ x")
    tables = [
        gl.anova(model),
        gl.anova(model, type=2),
        gl.anova(smaller, model),
        gl.drop1(model),
        gl.add1(smaller, "g"),
    ]
    for table in tables:
        assert_allclose(table[["F", "Df", "Den. Df", "Pr(>F)"]].iloc[-1], AFTER["joint"])


def test_effects_average_with_the_weights(tmp_path):
    model = fit()
    model.save(tmp_path / "model.json")
    expected = np.average(DATA["hit"], weights=DATA["w"])
    found = [gl.avg_predictions(model), gl.avg_predictions(model, weights="w")]
    found.append(gl.avg_predictions(gl.load(tmp_path / "model.json"), data=DATA))
    assert_allclose([own["estimate"].item() for own in found], expected)


def test_weights_that_other_data_cannot_have_are_announced():
    model = fit(survey=gl.Survey(cluster="clinic", strata="region", fpc="clinics"))
    with pytest.warns(gl.GlmliteWarning, match="count equally"):
        gl.avg_predictions(model, data=DATA)


def test_the_plot_of_effects_averages_with_the_weights():
    model = gl.fit("y ~ x + t", DATA, survey=gl.Survey(weights="exp(2 * x)"))
    figure = gl.plot(model, "effects", variable="t", others="averaged", points=False)
    t, drawn = figure.axes[0].lines[0].get_xydata()[0]
    plt.close(figure)
    assert drawn == pytest.approx(gl.avg_predictions(model, at={"t": t})["estimate"].item())


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_weights_changes_nothing(scale):
    model, other = fit(), fit(data=DATA.assign(w=scale * DATA["w"]))
    assert_allclose([other.params, other.bse], [model.params, model.bse], rtol=1e-9)


def test_a_domain_is_zero_weights_and_not_a_filter():
    inside = DATA["id"] % 3 > 0
    domain, zeros = fit(subset=inside), fit(data=DATA.assign(w=DATA["w"] * inside))
    assert_allclose([*domain.bse, domain.df_resid, domain.nobs], [*zeros.bse, zeros.df_resid, zeros.nobs], rtol=1e-3)
    assert not np.allclose(domain.bse, fit(data=DATA[inside]).bse, rtol=1e-3)
    assert_allclose(gl.update(pickle.loads(pickle.dumps(domain)), ". ~ x").bse, fit("hit ~ x", subset=inside).bse)


def test_arrays_queries_and_update_give_the_same():
    arrays = gl.Survey(weights=DATA["w"], cluster=DATA["id"].astype(str).to_numpy(), strata="~ region")
    others = [fit(survey=arrays), fit(data=pl.from_pandas(DATA).lazy()), gl.update(fit(data=DATA[9:]), data=DATA)]
    others.append(gl.update(fit(survey=None), survey=DESIGN))
    assert_allclose([own.bse for own in others], [fit().bse] * 4)
    assert_allclose(gl.update(fit(), survey=None).bse, fit(survey=None).bse)


def test_a_certain_unit_adds_no_variance_and_a_lonely_one_is_named():
    rows = DATA.assign(region=DATA["region"].astype(str).mask(DATA["id"] == 1, "Capital"))
    with pytest.raises(gl.DataError, match=r"only one sampling unit.*: region = Capital"):
        fit(data=rows)
    certain = gl.Survey(weights="w", cluster="id", strata="region", fpc=np.where(rows["id"] == 1, 1, np.inf))
    assert_allclose(fit(data=rows, survey=certain, subset="id > 1").bse, fit(data=rows.query("id > 1")).bse, rtol=1e-6)
    assert (fit(data=rows, survey=certain).bse > 0).all()


def test_too_few_units_leave_no_tests():
    with pytest.warns(gl.GlmliteWarning, match="no degrees of freedom"):
        model = fit("hit ~ x + g + t", survey=gl.Survey(weights="w", cluster="region"))
    assert model.pvalues.isna().all() and model.conf_int().isna().all(axis=None)
    assert gl.pairwise(model, "g")["p_value"].isna().all() and np.isnan(gl.wald_test(model, "x").pvalue)


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ({"weights": "gappy^2"}, {}, "is missing in"),
        ({"weights": "x"}, {}, "not negative"),
        ({"strata": "region", "fpc": "clinics"}, {}, "less than the number of units"),
        ({"strata": "region", "fpc": "1000 * id"}, {}, "the same throughout a stratum"),
        ({"strata": "region + arm"}, {}, "more strata or fpc than stages"),
        ({}, {"cluster": "id"}, "cannot go with cluster="),
        ({}, {"freq_weights": "n"}, "cannot go with freq_weights="),
        ({}, {"prior": stats.norm()}, "cannot go with a prior"),
        ({"ids": "id"}, {}, "Use cluster="),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(survey=gl.Survey(**design), **options)


def test_the_data_is_not_changed():
    rows = DATA.copy()
    fit(data=rows, survey=gl.Survey(cluster="clinic", strata="region", fpc="clinics"))
    pd.testing.assert_frame_equal(rows, DATA)
