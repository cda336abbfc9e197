"""fit_gee against geepack, against its equations with whole matrices, and on awkward data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support.recorded import dependent

import glmlite as gl

RECORDED, DATA = dependent()


def fit(formula="count ~ x + g", data=DATA, family="poisson", **options):
    return gl.fit_gee(formula, data, family, **{"cluster": "id", "correlation": "ar1", "time": "visit"} | options)


@pytest.mark.parametrize("case", RECORDED["gee"], ids=lambda case: f"{case['correlation']} {case['formula']}")
def test_as_geepack(case):
    model = fit(case["formula"], family=case["family"], correlation=case["correlation"], weights=case["weights"])
    assert list(model.params.index) == list(case["params"])
    assert_allclose((model.params - pd.Series(case["params"])) / model.bse, 0, atol=1e-5)
    assert_allclose(model.bse, case["bse"], rtol=1e-5)
    assert model.correlation == pytest.approx(case["alpha"], abs=1e-6)
    if not case["weights"] and "cbind" not in case["formula"]:
        assert model.dispersion == pytest.approx(case["scale"], rel=1e-6)


def test_terms_in_order_as_geepack():
    assert_allclose(gl.anova(fit(correlation="exchangeable"))["Chisq"], RECORDED["gee_anova"], rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_uneven_times_solve_the_equations_with_whole_matrices(seed):
    rng = np.random.default_rng(seed)
    rows = DATA.assign(time=(DATA["visit"] + rng.uniform(0, 0.9, len(DATA))) * 10.0 ** rng.integers(-4, 8))
    model = fit("k ~ x", rows, time="time")
    unit = rows.sort_values("time").groupby("id")["time"].diff().median()
    rows = rows.assign(mu=model.fittedvalues, r=model.resid_pearson)
    scores, information, of_alpha = [], 0, 0
    for _, own in rows.groupby("id"):
        own = own.sort_values("time")
        lags = np.abs(
            np.subtract.outer(*[np.maximum(own["time"].diff().fillna(0) / unit, 0.1).cumsum().to_numpy()] * 2)
        )
        correlation, r = model.correlation**lags, own["r"].to_numpy()
        design = np.c_[np.ones(len(own)), own["x"]] * np.sqrt(own[["mu"]].to_numpy())
        scores.append(design.T @ np.linalg.solve(correlation, r))
        information += design.T @ np.linalg.solve(correlation, design)
        of_alpha += (lags * correlation * (np.outer(r, r) / model.dispersion - correlation)).sum()
    influence = np.linalg.solve(information, np.transpose(scores))
    assert_allclose(influence.sum(axis=1) / model.bse, 0, atol=1e-5)
    assert_allclose(model.cov_params(), influence @ influence.T, rtol=1e-6)
    assert of_alpha == pytest.approx(0, abs=1e-3)


def test_the_unit_of_time_changes_nothing():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(7 * DATA["visit"], "D")
    model, others = fit(), (days, DATA["visit"] / 10, "factor(visit^3)")
    for other in (fit(time=own) for own in others):
        assert_allclose([*other.params, other.correlation], [*model.params, model.correlation], rtol=1e-9)
    assert "for rows 7 days apart" in str(fit(time=days).summary())


@pytest.mark.parametrize("correlation", ["exchangeable", "ar1"])
def test_the_errors_of_alpha_and_the_scale_are_the_jackknifes(correlation):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"id": np.arange(600) // 4, "visit": np.arange(600) % 4, "x": rng.normal(size=600)})
    rows["y"] = rng.logistic(rows["x"] / 2 + 1.5 * rng.normal(size=150)[rows["id"]]) > 0
    model = fit("y ~ x", rows, "binomial", correlation=correlation)
    others = (gl.update(model, subset=rows["id"] != own) for own in range(150))
    jackknife = np.std([[own.correlation, own.dispersion] for own in others], axis=0) * np.sqrt(149)
    assert model.correlation_se == pytest.approx(jackknife[0], rel=0.04)
    assert model._state.figures["dispersion_se"] == pytest.approx(jackknife[1], rel=0.2)


@pytest.mark.parametrize("correlation", ["exchangeable", "ar1"])
def test_clusters_too_large_for_a_matrix(correlation):
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"id": np.arange(300_000) % 3, "visit": np.arange(300_000) // 3, "x": rng.normal(size=300_000)})
    noise = rng.normal(size=300_003)
    rows["y"] = rows["x"] + noise[3:] + noise[:-3] + (rows["id"] - 1) * (correlation == "exchangeable")
    model = fit("y ~ x", rows, "gaussian", correlation=correlation, cov_type="HC3")
    assert model.params["x"] == pytest.approx(1, abs=0.01)
    assert model.correlation == pytest.approx(0.25 if correlation == "exchangeable" else 0.371, abs=0.02)


def test_a_negative_correlation_in_time():
    rng = np.random.default_rng(3)
    errors = rng.normal(size=(6, 400))
    for visit in range(1, 6):
        errors[visit] = -0.6 * errors[visit - 1] + 0.8 * errors[visit]
    rows = pd.DataFrame({"y": errors.T.ravel(), "id": np.arange(2400) // 6, "visit": np.arange(2400) % 6})
    assert fit("y ~ 1", rows.sample(frac=0.7, random_state=0), "gaussian").correlation == pytest.approx(-0.6, abs=0.05)


def test_an_impossible_correlation_is_held_and_announced():
    rows = pd.DataFrame({"id": [*np.arange(200) // 2, *[100] * 10], "y": [*[1.0, -1.0] * 100, *[0.1] * 10]})
    model = gl.fit_gee("y ~ 1", rows, cluster="id", correlation="exchangeable")
    assert model.correlation == 0 and "cannot have, so it is 0" in str(model.summary())
    rows = rows.assign(y=np.where(rows["id"] == 100, 30.0, rows["id"] % 3))
    with pytest.warns(gl.GlmliteWarning, match="held at 0.95"):
        assert gl.fit_gee("y ~ 1", rows, cluster="id", correlation="exchangeable").correlation == 0.95


def test_two_rows_at_nearly_one_time_do_not_decide_the_fit():
    rng = np.random.default_rng(58)
    rows = pd.DataFrame({"id": np.arange(600) // 6, "x": rng.normal(size=600), "visit": rng.uniform(0, 365, 600)})
    rows["y"] = rows["x"] + rng.normal(size=100)[rows["id"]] + rng.normal(size=600)
    model = fit("y ~ x", rows, "gaussian")
    assert abs(model.params["x"] - 1) < 2 * model.bse["x"] < 0.15


def test_equations_with_no_solution_do_not_converge():
    rng = np.random.default_rng(23)
    rows = pd.DataFrame({"id": np.arange(300) // 5, "x": rng.lognormal(0, 1, 300)})
    rows["y"] = rng.poisson(5 * rows["x"] * rng.gamma(0.5, 2, 60)[rows["id"]])
    with pytest.warns(gl.ConvergenceWarning, match="found no solution"):
        assert not fit("y ~ log(x)", rows, correlation="exchangeable", time=None).converged


def test_independence_is_the_clustered_glm():
    model = fit(correlation="independence", cov_type="HC0")
    plain = gl.fit("count ~ x + g", DATA, "poisson", cluster="id", control=gl.Control(epsilon=1e-14))
    assert_allclose([model.params, model.bse], [plain.params, plain.bse], rtol=1e-6)


def test_aliasing_separation_and_zero_weights_leave_the_other_rows_fit():
    rows = DATA.assign(rare=DATA["hit"] * (DATA["x"] > 1), weight=1.0 * (DATA["g"] != "c"))
    with pytest.warns(gl.SeparationWarning):
        model = fit("hit ~ x + I(2 * x) + rare", rows, "binomial", weights="weight")
    rest = fit("hit ~ x", rows.query("rare == 0 and weight > 0"), "binomial")
    assert np.isnan(model.params["I(2 * x)"]) and model.params["rare"] == np.inf
    assert_allclose([model.params[:2], model.bse[:2]], [rest.params, rest.bse], rtol=1e-5)
    assert_allclose(special.expit(model.linear_predictor), model.fittedvalues)


def test_a_bootstrap_copies_whole_clusters():
    model = fit()
    by_weights, by_rows = (gl.bootstrap(model, 4, statistic=own, rng=1) for own in (None, lambda own: own.params))
    assert_allclose(by_weights.draws, by_rows.draws, atol=1e-6)
    assert_allclose(gl.bootstrap(model, 4, statistic=lambda own: own.params, cluster=False, rng=1).draws, by_rows.draws)
    with pytest.raises(gl.DataError, match="differs between one cluster's rows"):
        gl.bootstrap(model, 4, cluster="g")


def test_nothing_pretends_to_have_a_likelihood():
    model = fit()
    assert np.isnan([model.llf, model.llnull, model.aic, model.bic]).all()
    assert not {"llf", "aic"} & set(gl.glance(model).index) and "AIC" not in gl.drop1(model)
    assert "AIC" not in gl.compare(model).to_csv()
    uses = [lambda: gl.anova(model, test="LRT"), lambda: gl.drop1(model, test="F"), model.distribution]
    uses += [lambda: model.conf_int(method="profile"), lambda: model.predict_interval(kind="observation")]
    for use in [*uses, lambda: gl.bootstrap(model, parametric=True)]:
        with pytest.raises(gl.GlmliteError, match="needs a likelihood"):
            use()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": None}, "needs each row's time"),
        ({"time": "g"}, "is text"),
        ({"time": "visit %/% 2"}, r"id \d+ has several rows in which"),
        ({"cluster": None}, "one way of clustering"),
        ({"cluster": "id + g"}, "one way of clustering"),
        ({"correlation": "unstructured"}, "'exchangeable'"),
        ({"family": "negative.binomial"}, "no likelihood from which to estimate"),
        ({"corstr": "ar1"}, "Use correlation="),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(**options)
