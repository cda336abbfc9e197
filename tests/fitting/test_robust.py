"""Robust covariances are sandwich's, and everything after the fit uses them."""

import numpy as np
import pytest
from scipy import stats
from support.after_fit import DATA, assert_close, each_case, fitted

import glmlite as gl


def clustered(cluster="site", data=DATA, **options):
    return gl.fit("count ~ f + x", data, "poisson", cluster=cluster, **options)


@each_case("robust")
def test_errors_are_sandwichs(number, expected):
    options = {"one_way": (None, "site"), "two_way": ("HC1", ("site", "year"))}
    for name, errors in expected.items():
        model = fitted(number, *options.get(name, [name]))
        assert_close(model.bse[model.params.notna()], errors, 1e-4)


@pytest.mark.parametrize(
    "cluster",
    ["site + year", "~ site + year", ["site + year"], DATA[["site", "year"]], [DATA["site"].to_numpy(), "year"]],
)
def test_spellings_of_two_ways(cluster):
    assert_close(clustered(cluster).bse, clustered(["site", "year"]).bse)


@pytest.mark.parametrize("cluster", ["site:year", "site^year", "interaction(site, year)"])
def test_spellings_of_crossed_groups(cluster):
    assert_close(clustered(cluster).bse, clustered(100 * DATA["site"] + DATA["year"]).bse)


def test_three_ways_by_inclusion_and_exclusion():
    ways = {"site": 1, "year": 1, "g": 1, "site:year": -1, "site:g": -1, "year:g": -1, "site:year:g": 1}
    expected = sum(sign * clustered(way).cov_params() for way, sign in ways.items())
    assert_close(clustered(["site", "year", "g"]).cov_params(), expected)


def test_rows_of_weight_zero_and_without_a_cluster_are_absent():
    expected = clustered(data=DATA[DATA["site"] > 3], cov_type="HC1").bse
    assert_close(clustered(weights="site > 3", cov_type="HC1").bse, expected)
    assert_close(clustered(DATA["site"].where(DATA["site"] > 3), cov_type="HC1").bse, expected)


def test_everything_downstream_uses_it():
    model = clustered()
    error, chi_squared = model.bse["x"], model.tvalues["x"] ** 2
    assert "clustered by site (20 groups)" in str(model.summary())
    assert_close(model.conf_int(), model.conf_int(method="wald"))
    assert_close(gl.tidy(model).loc["x", "std_error"], error)
    assert_close(gl.avg_slopes(model, "x", type="link")["std_error"], error)
    assert_close(gl.pairwise(model, "f", type="link")["std_error"].iloc[0], model.bse["fmid"])
    assert_close(model.predict_interval({"f": ["lo"], "x": [0]}, type="link")["se"], model.bse["(Intercept)"])
    assert_close(gl.wald_test(model, "x").statistic, chi_squared)
    smaller = gl.update(model, ". ~ f")
    for table in (
        gl.anova(model),
        gl.anova(model, type=2),
        gl.anova(smaller, model),
        gl.add1(smaller, "x", test="Wald"),
    ):
        assert_close(table["Chisq"].iloc[-1], chi_squared)


def test_tests_are_z_tests():
    model = gl.fit("amount ~ x", DATA, cov_type="HC3")
    assert_close(model.pvalues, 2 * stats.norm.sf(np.abs(model.tvalues)))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: gl.anova(model, test="Chisq"),
        lambda model: gl.drop1(model, test="Rao"),
        lambda model: model.conf_int(method="profile"),
        gl.step,
    ],
)
def test_the_likelihood_does_not_ignore_it_in_silence(call):
    with pytest.warns(gl.GlmliteWarning, match="robust covariance"):
        call(clustered())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "HC3"),
        ({"cluster": np.ones(len(DATA))}, "one group"),
        ({"cluster": "firm"}, "no column"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        clustered(**options)


def test_update_changes_the_clusters():
    plain = gl.fit("count ~ f + x", DATA, "poisson", subset="!is.na(h)")
    clustered = gl.fit("count ~ f + x", DATA, "poisson", cluster="h")
    np.testing.assert_allclose(gl.update(plain, cluster="h").bse, clustered.bse)
    np.testing.assert_allclose(gl.update(plain, cluster=DATA["h"]).bse, clustered.bse)
    np.testing.assert_allclose(gl.update(clustered, cluster=None).bse, plain.bse)


def test_a_negative_variance_is_named():
    with pytest.warns(gl.GlmliteWarning, match="negative variance"):
        model = gl.fit("count ~ f + x + b + z", DATA, "poisson", cluster=["b", "h"])
    assert model.bse.isna().any()


def test_clustered_hc1_has_no_errors_to_give_for_a_saturated_model():
    with pytest.warns(gl.GlmliteWarning, match="cannot have a clustered standard error"):
        model = gl.fit("y ~ x", {"y": [1, 3], "x": [0, 1]}, "poisson", cov_type="HC1", cluster=[0, 1])
    np.testing.assert_allclose(model.params, [0, np.log(3)], atol=1e-7)
    assert not np.isfinite(model.bse).any()


@pytest.mark.parametrize("cov_type", ["HC2", "HC3"])
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_a_row_of_leverage_one_leaves_only_its_own_error_unknown(cov_type, unit, tmp_path):
    data = DATA.assign(amount=DATA["amount"] * unit, kind=["rare", *DATA["f"][1:]])
    with pytest.warns(gl.GlmliteWarning, match="^kindrare cannot have an HC2 or HC3 standard error"):
        gl.fit("amount ~ x + kind", data, cov_type=cov_type).save(tmp_path / "model.json")
    model, others = gl.load(tmp_path / "model.json"), gl.fit("amount ~ x + kind", data[1:], cov_type=cov_type)
    covariance = model.cov_params()
    assert np.isnan(model.bse["kindrare"]) and covariance["kindrare"].isna().all()
    assert_close(covariance.drop(index="kindrare", columns="kindrare") / unit**2, others.cov_params() / unit**2)
    with pytest.warns(gl.GlmliteWarning, match="only row of a level"):
        assert model.predict_interval(data)["se"].isna().tolist() == [True] + [False] * (len(data) - 1)
    with pytest.warns(gl.GlmliteWarning, match="only row of a level"):
        assert np.isnan(gl.wald_test(model, "kindrare = 0").pvalue)
    assert_close(gl.wald_test(model, "x = 0").pvalue, gl.wald_test(others, "x = 0").pvalue)


@pytest.mark.parametrize("origin", [0, 2010, 1e5])
def test_leverage_one_is_found_whatever_the_conditioning(origin):
    """Two rows have an intercept and a slope of their own."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = {"y": rng.normal(size=200), "x": origin + rng.uniform(-10, 10, 200), "g": [*"ss", *"ab" * 99]}
        with pytest.warns(gl.GlmliteWarning, match="leverage 1"):
            model = gl.fit("y ~ x * g", data, cov_type="HC3")
        assert list(model.bse.index[model.bse.isna()]) == ["gs", "x:gs"]
        assert gl.influence(model)["cooks_distance"].isna().tolist() == [True] * 2 + [False] * 198
