"""Where a sandwich has no variance to give, the answer is NaN with a warning; elsewhere it is the sandwich's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl


def simulated(seed=0, rows=240):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=rows) for name in ("x", "z", "w")})
    return data.assign(
        state=np.resize([*"abc"], rows),
        county=np.arange(rows) % 12,
        f=rng.choice([*"pqrs"], rows),
        amount=rng.gamma(2, 1, rows),
        count=rng.poisson(3, rows),
        event=rng.integers(0, 2, rows),
        grade=rng.integers(0, 3, rows),
    )


DATA = simulated()
FITS = {
    "gaussian": lambda right, **options: gl.fit(f"I(1e9 + amount) ~ {right}", DATA, **options),
    "tiny": lambda right, **options: gl.fit(f"I(1e-12 * amount) ~ {right}", DATA, **options),
    "poisson": lambda right, **options: gl.fit(f"count ~ {right}", DATA, "poisson", **options),
    "gamma": lambda right, **options: gl.fit(f"amount ~ {right}", DATA, "Gamma", link="log", **options),
    "cloglog": lambda right, **options: gl.fit(f"event ~ {right}", DATA, "binomial", link="cloglog", **options),
    "firth": lambda right, **options: gl.fit(f"event ~ {right}", DATA, "binomial", method="firth", **options),
    "multinomial": lambda right, **options: gl.fit_multinomial(f"event ~ {right}", DATA, **options),
    "ordinal": lambda right, **options: gl.fit_ordinal(f"event ~ {right}", DATA, link="probit", **options),
}


def by_hand(formula, data, cluster):
    """The clustered covariance of least squares."""
    X = gl.model_matrix(formula, data).to_numpy()
    y = data[formula.split()[0]].to_numpy()
    pulls = np.linalg.pinv(X).T * (y - X @ np.linalg.lstsq(X, y, rcond=None)[0])[:, None]
    sums = pd.DataFrame(pulls).groupby(data[cluster].to_numpy()).sum().to_numpy()
    return sums.T @ sums * len(sums) / (len(sums) - 1)


@pytest.mark.parametrize("cluster", ["state", ["state", "I(state)"]])
@pytest.mark.parametrize("kind", FITS)
def test_clusters_with_coefficients_of_their_own_show_no_variance(kind, cluster):
    with pytest.warns(gl.GlmliteWarning, match="cannot have a clustered standard error"):
        model = FITS[kind]("state * x", cluster=cluster)
    assert model.params.notna().all()
    for unknown in (model.bse, model.pvalues, model.conf_int(), model.cov_params()):
        assert np.isnan(unknown.to_numpy()).all()
    with pytest.warns(gl.GlmliteWarning, match="standard errors are NaN"):
        assert gl.avg_slopes(model, "x")["std_error"].isna().all()


@pytest.mark.parametrize("kind", FITS)
def test_three_clusters_test_two_restrictions_and_no_more(kind):
    model = FITS[kind]("x + f", cluster="state")
    assert model.bse.notna().all()
    pair = [name for name in model.params.index if name.endswith(("fq", "fr"))]
    values, covariance = model.params[pair], model.cov_params().loc[pair, pair]
    assert_allclose(gl.wald_test(model, pair).statistic, values @ np.linalg.solve(covariance, values), 1e-6)
    for p_value in (
        lambda: gl.wald_test(model, "f").pvalue,
        lambda: gl.wald_test(model, ["x", *(f"{name} = 0" for name in pair)]).pvalue,
        lambda: gl.anova(model).loc["f", "Pr(>Chisq)"],
        lambda: gl.anova(model, type=2).loc["f", "Pr(>Chisq)"],
        lambda: gl.anova(gl.update(model, ". ~ x"), model).loc[2, "Pr(>Chisq)"],
        lambda: gl.drop1(model, test="Wald").loc["f", "Pr(>Chisq)"],
        lambda: gl.add1(gl.update(model, ". ~ x"), "f", test="Wald").loc["f", "Pr(>Chisq)"],
    ):
        with pytest.warns(gl.GlmliteWarning, match=r"3 restrictions is NaN.*\(3 groups\)"):
            assert np.isnan(p_value())
    with pytest.raises(gl.GlmliteError, match="full rank"):
        gl.vif(model)


def test_a_choice_model_has_the_same_limit():
    rng = np.random.default_rng(1)
    trips = pd.DataFrame(rng.normal(size=(360, 3)), columns=[*"xzw"]).assign(
        who=np.arange(360) // 3, mode=[*"abc"] * 120
    )
    trips = trips.assign(chosen=np.eye(3)[rng.integers(0, 3, 120)].ravel(), town=trips["who"] % 3)
    model = gl.fit_choice("chosen ~ x + z + w", trips, chooser="who", alternative="mode", cluster="town")
    assert 0 < gl.wald_test(model, ["x", "z"]).pvalue < 1
    with pytest.warns(gl.GlmliteWarning, match="at most G − 1"):
        assert np.isnan(gl.wald_test(model, ["x", "z", "w"]).pvalue)


def test_fixed_effects_for_the_clusters_keep_what_can_be_estimated(tmp_path):
    formula = "amount ~ x + z + factor(county)"
    gl.fit(formula, DATA, cluster="county").save(tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    assert_allclose(model.cov_params(), by_hand(formula, DATA, "county"), 1e-7, 1e-14)
    assert 0 < gl.wald_test(model, ["x", "z"]).pvalue < 1
    with pytest.warns(gl.GlmliteWarning, match="11 restrictions is NaN"):
        assert np.isnan(gl.wald_test(model, "factor(county)").pvalue)
    centres = DATA.groupby("county", as_index=False)[["x", "z"]].mean()
    with pytest.warns(gl.GlmliteWarning, match="standard errors are NaN"):
        assert model.predict_interval(centres)["se"].isna().all()
    assert model.predict_interval(centres.assign(x=1.0))["se"].notna().all()


def test_one_cluster_on_its_own_leaves_the_others_their_errors():
    data = DATA.assign(alone=DATA["county"] == 0)
    with pytest.warns(gl.GlmliteWarning, match="^aloneTRUE cannot have"):
        model = gl.fit("amount ~ 0 + alone", data, cluster="county")
    assert_allclose(model.bse["aloneFALSE"] ** 2, by_hand("amount ~ 0 + alone", data, "county")[0, 0])


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC3"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "Gamma"])
@pytest.mark.parametrize("rows", [240, 30_000])
def test_a_level_whose_rows_are_all_alike_shows_no_variance(family, cov_type, rows):
    data = simulated(rows=rows)
    data["y"] = np.where(data["f"] == "p", 3, 1 + data["count"])
    with pytest.warns(gl.GlmliteWarning, match=r"^\(Intercept\) cannot have"):
        model = gl.fit("y ~ f", data, family, cov_type=cov_type)
    assert model.bse.isna().tolist() == [True, False, False, False]


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cluster": "county"}])
@pytest.mark.parametrize("response", ["0.1 + 0.3 * x", "0 * x", "1e9 + x / 7"])
def test_an_exact_fit_shows_no_variance(response, options):
    with pytest.warns(gl.GlmliteWarning, match=r"^\(Intercept\), x, z cannot have"):
        gl.fit(f"I({response}) ~ x + z", DATA, **options)


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cluster": "I(county %/% 3)"}])
def test_a_variance_that_is_only_small_is_kept(options):
    data = DATA.assign(y=DATA["amount"] * np.where(DATA["state"] == "a", 1e-10, 1))
    errors = (gl.fit(f"{response} ~ 0 + state", data, **options).bse for response in ("y", "amount"))
    assert_allclose(next(errors), next(errors) * [1e-10, 1, 1], 1e-6)


def test_a_joint_test_needs_no_matrix_of_the_largest_factor():
    """Its statistic is the fall in the sum of squares over the dispersion."""
    rng = np.random.default_rng(0)
    levels = 60_000
    data = {"g": np.arange(2 * levels) % levels, "x": rng.normal(size=2 * levels), "y": rng.normal(size=2 * levels)}
    model = gl.fit("y ~ x + factor(g)", data)
    for terms, rest in ((["factor(g)"], "x"), (["x", "factor(g)"], "1")):
        gain = gl.fit(f"y ~ {rest}", data).deviance - model.deviance
        assert_allclose(gl.wald_test(model, terms).statistic, gain / model.dispersion)
    assert_allclose(gl.drop1(model, test="Wald").loc["factor(g)", "Chisq"], gl.wald_test(model, "factor(g)").statistic)


def test_a_joint_test_of_many_levels_needs_little_memory(monkeypatch):
    """That all the means are 1 is tested by their distances from it."""
    y = np.random.default_rng(0).normal(size=20_000)
    model = gl.fit("y ~ factor(g)", {"g": np.arange(20_000) % 10_000, "y": y})
    monkeypatch.setattr("glmlite.engine.machine.memory_allowance", lambda: 2**27)
    expected = 2 * np.square(y.reshape(2, -1).mean(axis=0) - 1).sum() / model.dispersion
    assert_allclose(gl.wald_test(model, ["factor(g)", "(Intercept) = 1"]).statistic, expected)


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cluster": "county"}])
@pytest.mark.parametrize("kind", ["poisson", "multinomial"])
@pytest.mark.parametrize(
    ("far", "near"), [("state * I(1e7 + x)", "state * x"), ("poly(300 + x, 3, raw = TRUE)", "x + I(x^2) + I(x^3)")]
)
def test_nearly_collinear_columns_are_not_taken_for_noise(far, near, kind, options):
    last = (FITS[kind](right, **options).bse.iloc[-1] for right in (far, near))
    assert_allclose(*last, 1e-5)


def test_nearly_collinear_columns_beside_a_large_factor():
    data = simulated(rows=2400).assign(shop=np.arange(2400) // 40)
    last = (gl.fit(f"amount ~ factor(shop) + z * {x}", data, cov_type="HC1").bse.iloc[-1] for x in ("I(1e7 + x)", "x"))
    assert_allclose(*last, 1e-5)
