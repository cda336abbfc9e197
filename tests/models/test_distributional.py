"""Zero-inflated, hurdle, beta and beta-binomial models against what reference/distributional.R recorded."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmlite as gl

R = json.loads((Path(__file__).parents[1] / "reference" / "distributional.json").read_text("utf-8"))
DATA = pd.DataFrame(R["data"])
AFTER = {
    "zero_inflated": "small ~ x + g",
    "hurdle": "small ~ x + g | x",
    "beta": "share ~ x + g | x",
    "beta_binomial": "cbind(k, trials - k) ~ x + g",
}
each_kind = pytest.mark.parametrize("kind", AFTER)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def fit(kind, formula=None, data=DATA, **options):
    return getattr(gl, f"fit_{kind}")(formula or AFTER[kind], data, **options)


def numbers(table):
    return table[["estimate", "std_error"]].to_numpy().T


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: f"{case['kind']} {case['formula']} {case['options']}")
def test_the_fit_is_rs(case):
    model = fit(case["kind"], case["formula"], **case["options"])
    assert model.params.index.tolist() == case["names"]
    assert_allclose((model.params - case["params"]) / case["bse"], 0, atol=1e-4)
    assert_allclose(model.bse, case["bse"], rtol=2e-4)
    assert_allclose([model.llf, model.aic], [case["llf"], case["aic"]], rtol=1e-9)
    for scale, values in case["predicted"].items():
        # R can predict one part of a row in which the other has a gap.
        expected = np.where(
            DATA["gappy"].head(4).isna() & ("gappy" in case["formula"]), np.nan, np.array(values, float)
        )
        assert_allclose(model.predict(DATA.head(4), type=scale), expected, rtol=1e-4)
    if "pearson" in case:
        assert_allclose(model.resid_pearson.head(4), case["pearson"], rtol=1e-4)
    if "theta" in case:
        assert_allclose([model.theta, model.theta_se / model.theta], [case["theta"], case["log_theta_se"]], rtol=1e-4)
    for name, option in (("HC0", {"cov_type": "HC0"}), ("clustered", {"cluster": "site"})):
        if name in case:
            assert_allclose(gl.update(model, **option).bse, case[name], rtol=2e-4)
    if "pseudo_r_squared" in case:
        assert f"Pseudo R-squared: {case['pseudo_r_squared']:.4g}\n" in str(model.summary())


@each_kind
def test_effects_and_marginal_means_are_rs(kind):
    model = fit(kind)
    found = {
        "slope": lambda: numbers(gl.avg_slopes(model, "x"))[:, 0],
        "comparisons": lambda: numbers(gl.avg_comparisons(model, "g")),
        "means": lambda: numbers(gl.emmeans(model, "g")),
        "link_means": lambda: numbers(gl.emmeans(model, "g", type="link")),
        "profile": lambda: model.conf_int().head(4),
    }
    for name, expected in R["after"][kind].items():
        assert_allclose(found[name](), expected, rtol=5e-4, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("kind", ["zero_inflated", "hurdle"])
@pytest.mark.parametrize("scale", ["response", "count", "zero", "link"])
def test_a_slope_is_the_limit_of_a_comparison_in_every_part_and_offset(kind, scale):
    model = fit(kind, "small ~ x + t + offset(log(t)) | t + offset(t / 9)", family="negative.binomial")
    slope, step = gl.avg_slopes(model, "t", type=scale), gl.avg_comparisons(model, "t", values=1e-7, type=scale)
    assert_allclose(numbers(slope), numbers(step) / 1e-7, rtol=1e-4)


@each_kind
def test_an_interval_for_the_mean_has_the_error_of_an_average_over_one_row(kind):
    model = fit(kind, cluster="site")
    table, average = model.predict_interval(DATA.head(1)), gl.avg_predictions(model, data=DATA.head(1))
    assert_allclose(table[["fit", "se"]].T, numbers(average))
    assert 0 < table["lower"][0] < table["fit"][0] < table["upper"][0]


@each_kind
def test_the_distribution_gives_the_likelihood_and_the_mean(kind):
    model = fit(kind, **({} if "beta" in kind else {"family": "negative.binomial"}))
    own, y = model.distribution(), DATA[re.search("small|share|k", AFTER[kind])[0]]
    assert (own.logpdf if kind == "beta" else own.logpmf)(y).sum() == pytest.approx(model.llf, rel=1e-11)
    assert_allclose(own.mean() / (DATA["trials"] if kind == "beta_binomial" else 1), model.fittedvalues)
    assert gl.glance(model, DATA)["deviance"] == pytest.approx(model.deviance)


@each_kind
def test_frequency_weights_repeat_rows(kind):
    weighted = fit(kind, freq_weights="w", cov_type="HC1")
    repeated = fit(kind, data=DATA.loc[DATA.index.repeat(DATA["w"])], cov_type="HC1")
    assert_allclose([weighted.params, weighted.bse], [repeated.params, repeated.bse], rtol=1e-7)
    assert (weighted.nobs, weighted.bic) == (repeated.nobs, pytest.approx(repeated.bic))


@each_kind
def test_a_row_of_no_weight_is_left_out(kind):
    weighted, fewer = fit(kind, weights="1 * (w > 1)"), fit(kind, subset="w > 1")
    assert_allclose([*weighted.params, weighted.llf, weighted.nobs], [*fewer.params, fewer.llf, fewer.nobs], rtol=1e-7)


@each_kind
def test_a_column_is_aliased_in_each_part_by_itself(kind):
    left = AFTER[kind].split("~")[0]
    model, plain = fit(kind, f"{left} ~ x + I(2 * x) | I(2 * x)"), fit(kind, f"{left} ~ x | I(2 * x)")
    assert model.params.isna().tolist() == [False, False, True, False, False]
    assert_allclose([*model.params.dropna(), model.aic], [*plain.params, plain.aic], rtol=1e-7)


@each_kind
def test_cross_validation_scores_each_fold_by_a_refit(kind):
    model = fit(kind)
    folds = [(gl.update(model, subset=f"w != {fold}"), DATA[DATA["w"] == fold]) for fold in (1, 2, 3)]
    found = gl.cross_validate(model, "w")
    assert found.scores["deviance"] == pytest.approx(sum(gl.glance(*fold)["deviance"] for fold in folds))
    assert_allclose(found.predictions, pd.concat(refit.predict(rows) for refit, rows in folds).sort_index(), 1e-6)


@each_kind
def test_raos_test_is_near_the_likelihood_ratio(kind):
    model = fit(kind, f"{AFTER[kind].split('~')[0]} ~ x + w | x + w", DATA.query("trials < 100"))
    rao, ratio = (gl.drop1(model, "w", test=test).iloc[1:, -2] for test in ("Rao", "Chisq"))
    assert len(rao) == 2
    assert_allclose(rao, ratio, rtol=0.3, atol=0.02)


def test_trials_can_be_weights():
    as_weights = fit("beta_binomial", "I(k / trials) ~ x + g", weights="trials")
    assert_allclose([*as_weights.params, as_weights.llf], [*fit("beta_binomial").params, fit("beta_binomial").llf])


def test_without_terms_the_beta_binomial_is_the_empirical_prior():
    model = fit("beta_binomial", "cbind(k, trials - k) ~ 1")
    a, b = gl.proportion(DATA["k"], DATA["trials"], prior="empirical").prior
    assert_allclose(model.params, np.log([a / b, a + b]), rtol=1e-5)


def test_an_exposure_is_the_counts_offset_alone():
    model, written = fit("zero_inflated", exposure="t"), fit("zero_inflated", "small ~ x + g + offset(log(t)) | x + g")
    assert_allclose(model.params, written.params)
    assert_allclose(model.predict(DATA, exposure=1) * DATA["t"], model.fittedvalues)
    assert "is in both parts" in str(fit("zero_inflated", "small ~ x + offset(log(t))").summary())


@pytest.mark.parametrize(
    ("kind", "formula", "change", "expected"),
    [
        ("zero_inflated", "small ~ x", ". ~ . + g", "small ~ x + g"),
        ("zero_inflated", "small ~ x", ". ~ . | 1", "small ~ x | 1"),
        ("zero_inflated", "small ~ x | 1", ". ~ . + g", "small ~ x + g | 1"),
        ("hurdle", "small ~ x | x", ". ~ . | . + g", "small ~ x | x + g"),
        ("beta", "share ~ x", ". ~ . | g", "share ~ x | g"),
        ("beta", "share ~ x | g", ". ~ . | 1", "share ~ x"),
    ],
)
def test_update_changes_the_parts_that_it_names(kind, formula, change, expected):
    assert gl.update(fit(kind, formula), change).formula == expected


def test_terms_are_tested_in_each_part():
    model = fit("hurdle", "small ~ x + g")
    table = gl.drop1(model, test="Chisq")
    assert table.index.tolist() == ["<none>", "count_x", "count_g", "zero_x", "zero_g"]
    assert table.loc["zero_g", "AIC"] == pytest.approx(fit("hurdle", "small ~ x + g | x").aic)
    for scope, rows in [("zero_g", ["zero_g"]), (["g"], ["count_g", "zero_g"]), ("~ x | g", ["count_x", "zero_g"])]:
        assert gl.drop1(model, scope).index[1:].tolist() == rows
    assert gl.add1(model, "zero_w").loc["zero_w", "AIC"] == pytest.approx(gl.update(model, ". ~ . | . + w").aic)
    logistic = gl.fit("I(small > 0) ~ x + g", DATA, "binomial")
    assert gl.wald_test(model, "zero_g").statistic == pytest.approx(gl.wald_test(logistic, "g").statistic, rel=1e-4)
    raos = (gl.drop1(own, term, test="Rao").iloc[1, -2] for own, term in ((model, "zero_g"), (logistic, "g")))
    assert_allclose(*raos, rtol=1e-4)
    assert_allclose(gl.vif(model).loc[["zero_x", "zero_g"]], gl.vif(logistic), rtol=1e-4)


def test_a_table_gives_a_counts_terms_the_rows_of_a_glms():
    models = [gl.fit("small ~ g", DATA, "poisson"), fit("zero_inflated", "small ~ g")]
    rows = gl.compare(*models, references=True).index[:8].tolist()
    assert rows == [prefix + name for prefix in ("", "zero_") for name in ("(Intercept)", "ga", "gb", "gc")]


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        (lambda d: gl.fit("small ~ x", d, "poisson"), lambda d: gl.fit("small ~ x", d, "negative.binomial")),
        (lambda d: gl.fit("small ~ x", d, "poisson"), lambda d: fit("zero_inflated", "small ~ x | 1", d)),
        (lambda d: fit("hurdle", "small ~ x + t", d), lambda d: fit("hurdle", "small ~ x + t", d, family="nb")),
        (lambda d: gl.fit(AFTER["beta_binomial"], d, "binomial"), lambda d: fit("beta_binomial", None, d)),
        (
            lambda d: gl.fit_mixed("small ~ x + (1 | w)", d, "poisson"),
            lambda d: gl.fit_mixed("small ~ x + (1 | w)", d, "negative.binomial"),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*ingular")
def test_anova_halves_the_tail_at_a_boundary(smaller, larger):
    smaller, larger = (own(DATA.query("trials < 100").head(90)) for own in (smaller, larger))
    table = gl.anova(larger, smaller)
    assert table.iloc[1, -1] == pytest.approx(stats.chi2.sf(2 * (larger.llf - smaller.llf), 1) / 2, rel=1e-4, abs=0)
    assert "at the boundary" in repr(table)
    with pytest.raises(gl.GlmliteError, match="needs models of one distribution"):
        gl.anova(smaller, larger, test="Wald")


def test_anova_has_no_test_between_extras_that_are_not_nested():
    with pytest.warns(gl.GlmliteWarning, match="not nested"):
        table = gl.anova(gl.fit("small ~ x", DATA, "negative.binomial"), fit("zero_inflated", "small ~ x"))
    assert np.isnan(table.iloc[1, -1])
    with pytest.raises(gl.GlmliteError, match="different kinds"):
        gl.anova(fit("hurdle"), fit("zero_inflated"))


@pytest.mark.parametrize(
    ("kind", "formula", "options", "message"),
    [
        ("beta", "I(k / trials) ~ x", {}, "exactly 0 or 1.*fit_beta_binomial.*quasibinomial"),
        ("beta", "I(100 * share) ~ x", {}, "percentage"),
        ("beta", "cbind(k, trials - k) ~ x", {}, "fit_beta_binomial"),
        ("beta", "g ~ x", {}, "column of shares"),
        ("beta", "share ~ x | g | w", {}, "3 parts"),
        ("beta", "share ~ x", {"link": "identity"}, "strictly between 0 and 1"),
        ("beta", "share ~ I(x == max(x)) | I(x == max(x))", {}, "fits some rows exactly"),
        ("beta_binomial", "share ~ x", {}, "whole numbers.*fit_beta"),
        ("beta_binomial", "I(k > 0) ~ x", {}, "more than one trial"),
        ("hurdle", "I(small / 2) ~ x", {}, "whole counts"),
        ("hurdle", "I(-small) ~ x", {}, "negative"),
        ("zero_inflated", "small ~ x", {"family": "binomial"}, "takes family='poisson' or"),
        ("zero_inflated", "small ~ x + (1 | site)", {}, "random effect"),
    ],
)
def test_refusals(kind, formula, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(kind, formula, **options)


def test_fit_names_the_function_for_a_second_part():
    with pytest.raises(gl.FormulaError, match=r"gl\.fit_zero_inflated or gl\.fit_hurdle.*gl\.fit_beta"):
        gl.fit("small ~ x | g", DATA, "poisson")


def test_a_label_in_a_scope_is_read_whole():
    rows = DATA.assign(count_w=DATA["t"], zero_rate=DATA["site"])
    model = fit("hurdle", "small ~ I(x + log(t)) | 1", rows)
    assert gl.drop1(model, "count_I(x + log(t))").index[1:].tolist() == ["count_I(x + log(t))"]
    assert gl.add1(model, ["zero_rate", "zero_g"]).index[1:].tolist() == ["count_zero_rate", "zero_zero_rate", "zero_g"]
    assert gl.drop1(fit("beta", "share ~ x | g"), "g").index[1:].tolist() == ["(phi)_g"]
    with pytest.raises(gl.FormulaError, match="'count_w' is a column, and also"):
        gl.add1(model, "count_w")


@pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")
@pytest.mark.parametrize("seed", [2, 12, 20, 21])
def test_a_prediction_interval_is_not_swamped_by_a_parameter_near_its_plateau(seed):
    counts = {"y": np.random.default_rng(seed).poisson(20, 300)}
    successes = {"k": np.random.default_rng(seed).binomial(50, 0.4, 200)}
    for model in (fit("hurdle", "y ~ 1", counts, family="nb"), fit("beta_binomial", "cbind(k, 50 - k) ~ 1", successes)):
        bounds = model.predict_interval({"k": [0]}, kind="observation")[["lower", "upper"]].iloc[0]
        assert_allclose(bounds, np.array(model.distribution({"k": [0]}).interval(0.95))[:, 0], atol=1)


@each_kind
def test_a_prediction_interval_widens_with_the_error_of_the_mean(kind):
    model, far = fit(kind, data=DATA.head(120)), pd.DataFrame({"x": [-4.0], "g": "b", "trials": 500})
    assert model.predict_interval(far, kind="observation")["se"][0] > 1.005 * model.distribution(far).std()[0]


def test_weights_count_as_repeats_in_a_rootogram_and_cannot_be_drawn():
    table = DATA["small"].clip(upper=20).value_counts().reset_index()
    weighted, repeated = (
        fit("zero_inflated", "small ~ 1", table, **{role: "count"}) for role in ("weights", "freq_weights")
    )
    bars = ([bar.get_height() for bar in gl.plot(own, "rootogram").axes[0].patches] for own in (weighted, repeated))
    assert_allclose(*bars)
    with pytest.raises(gl.DataError, match="freq_weights="):
        gl.dispersion_test(weighted)


def test_a_share_above_one_is_not_predicted_in_silence():
    model = fit("beta", "share ~ x", link="log")
    far = {"x": [9]}
    for call in (
        lambda: model.predict(far),
        lambda: model.predict_interval(far),
        lambda: gl.avg_predictions(model, at=far),
    ):
        with pytest.warns(gl.GlmliteWarning, match="outside the response's range"):
            call()


def test_a_limit_rules_out_only_what_it_must():
    rows = pd.DataFrame({"y": [1, 1, 0, 1, 2, 3, 0, 2, 4], "g": list("aaaabbbbb")})
    with pytest.warns(gl.SeparationWarning):
        model = fit("hurdle", "y ~ g | 1", rows)
    deviances = [gl.glance(model, {"y": [y], "g": [g]})["deviance"] for y, g in ((2, "a"), (1, "a"), (90, "b"))]
    assert deviances[0] == np.inf and np.isfinite(deviances[1:]).all()


@each_kind
def test_the_unit_of_the_weights_does_not_move_the_estimate(kind):
    options = {} if "beta" in kind else {"family": "nb"}
    rows = DATA.assign(small=DATA["large"] // 500)
    assert_allclose(
        fit(kind, None, rows, weights="1e-10 * w", **options).params,
        fit(kind, None, rows, weights="w", **options).params,
        1e-6,
    )


def test_a_plot_shows_the_response_whatever_the_offsets():
    dots = gl.plot(fit("hurdle", "small ~ x + offset(log(t))")).axes[0].collections[0].get_offsets()[:, 1]
    assert sorted(dots) == sorted(DATA["small"])


def test_rows_whose_mean_is_not_estimable_are_announced_and_never_drawn():
    with pytest.warns(gl.DataWarning, match=f"not estimable for {(DATA['g'] == 'c').sum()} observations"):
        model = fit("hurdle", "I(small * (g != 'c')) ~ x + g | 1")
    with pytest.raises(gl.DataError, match="is not estimable"):
        gl.bootstrap(model, 20, parametric=True)


def test_single_trials_do_not_hide_that_there_is_no_extra_spread():
    with pytest.warns(gl.SeparationWarning, match="^The likelihood.*family='binomial', link='probit'"):
        fit("beta_binomial", "cbind(k, n - k) ~ 1", {"k": [5, 5, 4, 6, 1], "n": [10, 10, 10, 10, 1]}, link="probit")
