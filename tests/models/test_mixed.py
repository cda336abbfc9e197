"""fit_mixed against R, and the properties that any fit must have."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "mixed_fits.json").read_text("utf-8"))
DATA = pd.DataFrame(RECORDED["data"])


def grouped(seed, groups=20, size=5):
    """Simulated rows with a predictor, an effect b for each group, noise e, and a crossed factor h."""
    rng = np.random.default_rng(seed)
    g, (x, e) = np.repeat(np.arange(groups), size), rng.normal(size=(2, groups * size))
    return pd.DataFrame(
        {"g": g, "h": np.tile(np.arange(size), groups), "x": x, "e": e, "b": rng.normal(size=groups)[g]}
    )


def variances(model):
    return np.concatenate([own.to_numpy().ravel() for own in model.cov_re.values()])


def assert_same(one, other):
    assert one.llf == pytest.approx(other.llf, abs=1e-6)
    assert_allclose(one.params, other.params, 1e-4, 1e-6)
    assert_allclose(one.bse, other.bse, 1e-3)
    assert_allclose(variances(one), variances(other), 1e-3, 1e-6)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: f"{case['family']} {case['formula']}")
def test_the_fit_is_that_of_r(case):
    model = gl.fit_mixed(case["formula"], DATA, case["family"], **case["options"])
    assert model.converged
    assert list(model.params.index) == case["names"]
    assert_allclose((model.params - case["params"]) / case["bse"], 0, atol=1e-3)
    assert_allclose(model.bse, case["bse"], 1e-3)
    assert model.n_parameters == case["npar"]
    assert sorted(model.cov_re) == sorted(case["cov_re"])
    for name, expected in case["cov_re"].items():
        assert_allclose(model.cov_re[name].to_numpy().ravel(), expected, 1e-3, 1e-5)
    if "llf" in case:
        assert model.llf == pytest.approx(case["llf"], abs=1e-5)
        own = model.theta if case["family"].startswith("negative") else model.dispersion**0.5
        assert own == pytest.approx(case["sigma"], rel=1e-4)
    if "df" in case:
        assert_allclose(gl.tidy(model)["df"], case["df"], 1e-4)
        for groups, term, group, mode, error in zip(*case["effects"].values(), strict=True):
            assert model.random_effects[groups].loc[group, term] == pytest.approx(mode, abs=1e-5)
            assert model.random_effects_se[groups].loc[group, term] == pytest.approx(error, rel=1e-4)
    if "bounds" in case:
        bounds = model.conf_int()
        assert list(bounds.index) == list(case["bounds"])
        assert_allclose(bounds, list(case["bounds"].values()), atol=5e-4)


KINDS = [("score", "gaussian"), ("hit", "binomial"), ("count", "negative.binomial"), ("cost", "Gamma")]


@pytest.mark.parametrize(("response", "family"), KINDS)
def test_units_and_the_order_of_rows_do_not_matter(response, family):
    formula = f"{response} ~ x + (x | school) + (1 | rater)"
    plain = gl.fit_mixed(formula, DATA, family, reml=False)
    stamps = DATA.assign(x=1.7e9 + 86_400 * DATA.x).sample(frac=1, random_state=0)
    moved = gl.fit_mixed(formula, stamps, family, reml=False)
    assert moved.llf == pytest.approx(plain.llf, abs=1e-6)
    assert moved.tvalues["x"] == pytest.approx(plain.tvalues["x"], rel=1e-3)
    assert_allclose(moved.fittedvalues.sort_index(), plain.fittedvalues, 1e-4)
    assert moved.singular == plain.singular


@pytest.mark.parametrize(("response", "family"), KINDS)
def test_a_frequency_weight_repeats_a_row_and_a_zero_weight_removes_it(response, family):
    formula, data = f"{response} ~ x + (1 | school/room)", DATA.assign(n=(DATA.w - 1) * (DATA.school != "s03"))
    assert_same(
        gl.fit_mixed(formula, data, family, freq_weights="n"),
        gl.fit_mixed(formula, data.loc[data.index.repeat(data.n)], family),
    )
    assert_same(
        gl.fit_mixed(formula, data, family, weights="1 * (n > 0)"), gl.fit_mixed(formula, data[data.n > 0], family)
    )


def test_identical_rows_that_are_merged_keep_their_groups():
    rows = DATA.loc[DATA.index.repeat(8), ["hit", "f", "school"]]
    assert_same(
        gl.fit_mixed("hit ~ f + (1 | school)", rows, "binomial", quadrature=1),
        gl.fit_mixed("hit ~ f + (1 | school)", DATA.assign(n=8), "binomial", freq_weights="n", quadrature=1),
    )


def test_a_large_fit_does_not_depend_on_the_threads():
    data = grouped(0, 9000, 8).assign(y=lambda d: d.x + d.b + d.e > 0)
    one, two = (gl.fit_mixed("y ~ x + (1 | g)", data, "binomial", control=gl.Control(threads=n)) for n in (1, 2))
    assert one.quadrature > 1
    assert (one.llf, *one.bse) == (two.llf, *two.bse)


@pytest.mark.parametrize(("response", "family"), KINDS[:2])
def test_an_aliased_column_changes_nothing_else(response, family):
    plain = gl.fit_mixed(f"{response} ~ x + (1 | school)", DATA, family)
    aliased = gl.fit_mixed(f"{response} ~ x + I(2 * x) + (1 | school)", DATA, family)
    assert np.isnan(aliased.params.iloc[-1])
    assert_allclose([aliased.llf, *aliased.bse.dropna()], [plain.llf, *plain.bse], 1e-6)


def test_separated_rows_leave_the_fit_of_the_others():
    data = DATA.assign(rare=(DATA.hit == 1) & (DATA.t > 2))
    with pytest.warns(gl.SeparationWarning, match="rare"):
        model = gl.fit_mixed("hit ~ x + rare + (1 | school)", data, "binomial")
    others = gl.fit_mixed("hit ~ x + (1 | school)", data[~data.rare], "binomial")
    assert model.params["rareTRUE"] == np.inf
    assert_allclose(
        [model.llf, *model.params.iloc[:2], *model.bse.iloc[:2]], [others.llf, *others.params, *others.bse], 1e-4
    )
    lower, upper = model.conf_int("rareTRUE").iloc[0]
    assert np.isfinite(lower) and upper == np.inf


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_variance_of_zero_gives_the_glm(family):
    data = pd.DataFrame({"y": np.tile([1, 4, 2, 7, 3], 6), "x": np.tile([0, 1, 0, 2, 2], 6), "g": np.arange(30) // 5})
    model, plain = gl.fit_mixed("y ~ x + (x | g)", data, family), gl.fit("y ~ x", data, family)
    assert model.singular and model.converged
    assert not variances(model).any() and not model.random_effects["g"].to_numpy().any()
    assert_allclose([*model.params, *model.bse], [*plain.params, *plain.bse], 1e-4)
    assert model.conf_int("sd_x|g").iloc[0, 0] == 0


def test_counts_with_no_extra_spread_have_an_infinite_theta():
    data = grouped(1)
    data["y"] = np.random.default_rng(1).binomial(10, special.expit(data.b))
    model = gl.fit_mixed("y ~ x + (1 | g)", data, "negative.binomial")
    assert model.theta == np.inf == model.conf_int("theta").iloc[0, 1]
    assert_same(model, gl.fit_mixed("y ~ x + (1 | g)", data, "poisson"))


@pytest.mark.parametrize("noise", [1e-3, 1e-8])
def test_a_tiny_residual_variance_keeps_its_digits(noise):
    data = grouped(2).assign(y=lambda d: d.b + noise * d.e)
    model, means = gl.fit_mixed("y ~ 1 + (1 | g)", data), data.groupby("g").y.mean()
    within = np.square(data.y - means[data.g].to_numpy()).sum() / 80
    assert_allclose([model.dispersion, variances(model)[0]], [within, means.var() - within / 5], 1e-5)
    assert gl.tidy(model)["df"].iloc[0] == pytest.approx(19, rel=1e-5)


def test_there_may_be_more_groups_than_a_design_may_have_columns():
    data = grouped(3, 100_001, 2).assign(y=lambda d: d.b + d.e)
    assert variances(gl.fit_mixed("y ~ 1 + (1 | factor(g))", data)) == pytest.approx(1, abs=0.03)


def exact_fit(data, link):
    """The maximum of a binary model's likelihood by a fine grid, with its standard errors."""
    grid = np.linspace(-8, 8, 801)
    design, signs = np.c_[np.ones(len(data)), data.x], 2.0 * data.y.to_numpy()[:, None] - 1
    log_cdf = special.log_expit if link == "logit" else special.log_ndtr

    def loss(at):
        logs = log_cdf(signs * ((design @ at[:2])[:, None] + at[2] * grid)).reshape(data.g.nunique(), -1, len(grid))
        return -special.logsumexp(logs.sum(axis=1) + stats.norm.logpdf(grid) + np.log(0.02), axis=1).sum()

    found, steps = optimize.minimize(loss, [0, 0.5, 2]), 1e-3 * np.eye(3)
    hessian = [
        [sum(i * j * loss(found.x + i * a + j * b) for i in (1, -1) for j in (1, -1)) for a in steps] for b in steps
    ]
    return found.x, np.sqrt(np.linalg.inv(np.array(hessian) / 4e-6).diagonal()), -found.fun


@pytest.mark.parametrize(
    ("seed", "size", "spread", "link"), [(0, 2, 5, "logit"), (1, 3, 3, "probit"), (2, 3, 1.5, "logit")]
)
def test_the_default_is_within_half_a_standard_error_of_the_true_maximum(seed, size, spread, link):
    data = grouped(seed, 150, size).assign(y=lambda d: d.x + spread * d.b + 1.7 * d.e > 2)
    model = gl.fit_mixed("y ~ x + (1 | g)", data, "binomial", link=link)
    laplace = gl.update(model, quadrature=1)
    truth, errors, llf = exact_fit(data, link)
    gap, of_laplace = (np.abs(np.r_[own.params, variances(own) ** 0.5] - truth) / errors for own in (model, laplace))
    assert (model.quadrature > 1) == (of_laplace.max() > 0.5) == ("went on" in str(model.summary()))
    if model.quadrature > 1:
        assert gap.max() < 0.01 and model.llf == pytest.approx(llf, abs=2e-3)
        assert_allclose(model.bse, errors[:2], 5e-3)


def test_several_terms_warn_where_laplace_is_far_off_unless_it_is_asked_for():
    formula, nails = "outcome ~ treatment * time + (1 | patientID) + (1 | visit)", gl.datasets.toenail()
    with pytest.warns(gl.GlmliteWarning, match="standard errors from the true one"):
        model = gl.fit_mixed(formula, nails, "binomial")
    assert_same(model, gl.fit_mixed(formula, nails, "binomial", quadrature=1))


@pytest.mark.parametrize("quadrature", [None, 1, 15])
@pytest.mark.parametrize("outcome", ["b > 0", "b + x > 0"])
def test_a_variance_that_runs_off_is_named(outcome, quadrature):
    with pytest.warns(gl.ConvergenceWarning, match=r"\(1 \| g\) runs off") as caught:
        model = gl.fit_mixed(f"I({outcome}) ~ x + (1 | g)", grouped(1), "binomial", quadrature=quadrature)
    assert len(caught) == 1 and not model.converged


def test_of_several_terms_only_the_one_that_runs_off_is_named():
    with pytest.warns(gl.ConvergenceWarning, match=r"of \(1 \| g\) runs off"):
        gl.fit_mixed("I(b > 0) ~ x + (1 | g) + (1 | h)", grouped(0), "binomial")


@pytest.mark.parametrize(
    ("terms", "named"),
    [
        ("(1 | g) + (1 | I(2 * g))", r"\(1 \| g\), \(1 \| I\(2 \* g\)\)"),
        ("factor(h) + (1 | g) + (1 | h)", r"of \(1 \| h\):"),
        ("(I(g > 9) | g)", r"I\(g > 9\)"),
    ],
)
def test_variances_that_the_data_do_not_determine_are_named(terms, named):
    with pytest.warns(gl.GlmliteWarning, match=f"do not determine.*{named}"):
        gl.fit_mixed(f"I(b + e) ~ x + {terms}", grouped(0))


def test_maxit_stops_the_search_with_a_warning():
    with pytest.warns(gl.ConvergenceWarning, match="did not converge in 1 iteration"):
        model = gl.fit_mixed("hit ~ x + (x | school)", DATA, "binomial", control=gl.Control(maxit=1))
    with pytest.raises(gl.GlmliteError, match="no maximum to profile"):
        model.conf_int()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("e ~ x", {}, "no random effects.*gl.fit"),
        ("e ~ x + (1 | g)", {"subset": "g == 3"}, "g has only one group"),
        ("e ~ x + (1 | g)", {"weights": "1 * (g == 3)"}, "g has only one group"),
        ("e ~ x + (1 | g:h)", {}, "g:h has a group for each row"),
        ("exp(e) ~ x + (1 | g:h)", {"family": "Gamma"}, "g:h has a group for each row"),
        ("e ~ x + (factor(g) * x | h)", {}, r"40 columns.*limit is 20.*\(1 \| h:factor\(g\)\)"),
        ("e ~ factor(g) * factor(h) + (1 | g)", {}, "exactly"),
        ("e ~ x + (0 + I(0 * x) | g)", {}, "are zero in every row"),
        ("I(b + x) ~ x + (1 | g)", {}, r"\(1 \| g\) the model fits I\(b \+ x\) exactly"),
        ("I(b + h) ~ (1 | g) + (1 | h)", {}, "exactly"),
        ("exp(b) ~ x + (1 | g)", {"family": "Gamma('log')"}, "exactly"),
        ("h ~ x + (1 | g)", {"family": "quasipoisson"}, "needs a likelihood"),
        ("h ~ x + (1 | g)", {"family": "poisson", "reml": True}, "reml=True is for the Gaussian"),
        ("h ~ x + (x | g)", {"family": "poisson", "quadrature": 5}, "needs one random effect"),
        ("h ~ x + (1 | g)", {"family": "poisson", "quadrature": 0}, "must be a number of nodes"),
        ("h ~ x + (1 | g)", {"family": "poisson", "quadrature": True}, "must be a number of nodes"),
        ("e ~ x + (1 | g)", {"quadrature": 5}, "needs no quadrature"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.fit_mixed(formula, grouped(0), **options)


def test_a_dask_frame_is_refused():
    with pytest.raises(gl.DataError, match="fit_mixed cannot take a Dask frame"):
        gl.fit_mixed("e ~ x + (1 | g)", dd.from_pandas(grouped(0), npartitions=2))


def test_the_limit_is_on_crossed_effects_and_not_on_nested_ones():
    data = grouped(0, 8001, 4).assign(y=lambda d: d.b + d.e, room=lambda d: 2 * d.g + d.h // 2)
    assert len(gl.fit_mixed("y ~ (1 | room) + (1 | g)", data).random_effects["g"]) == 8001
    with pytest.raises(gl.LimitError, match=r"Crossed with room, there are 8,001 effects of g. The limit is 8,000"):
        gl.fit_mixed("y ~ (1 | room) + (1 | g)", data.assign(g=np.roll(data.g, 1)))


@pytest.mark.parametrize("formula", ["score ~ f:rater + rater + f + (1 | school)", "score ~ (0 + h:f + f | school)"])
def test_each_interval_after_reml_is_that_of_its_own_parameter(formula):
    data = DATA.assign(rater=DATA.rater.where(DATA.rater < "d", "a"), h=np.where(DATA.t > 1, "u", "v"))
    by_reml, by_ml = (gl.fit_mixed(formula, data, reml=own) for own in (True, False))
    wanted = list(by_ml.params.index) if ":rater" in formula else [f"sd_{own}|school" for own in by_ml.cov_re["school"]]
    assert_allclose(by_reml.conf_int(wanted), by_ml.conf_int(wanted), atol=1e-4)
    assert np.isnan(by_reml.llnull) and by_ml.llnull <= by_ml.llf + 1e-8


def test_the_gauge_is_laplaces_true_error_where_a_second_term_adds_nothing():
    data = grouped(0, 400, 3).assign(y=lambda d: d.x + 4 * d.b + 1.7 * d.e > 0)
    true = gl.fit_mixed("y ~ x + (1 | g)", data, "binomial")._state.components.laplace_error
    with pytest.warns(gl.GlmliteWarning, match="standard errors from the true one"):
        gauged = gl.fit_mixed("y ~ x + (1 | g) + (1 | I(g %% 2))", data, "binomial")._state.components.laplace_error
    assert gauged == pytest.approx(true, rel=0.2)


def test_a_group_whose_rows_have_no_weight_is_not_counted():
    data = DATA.dropna().assign(id=lambda d: range(len(d)), w=lambda d: 1 * (d.id > 0))
    weighted = gl.fit_mixed("count ~ x + (1 | school) + (1 | id)", data, "poisson", weights="w")
    removed = gl.update(weighted, data=data[data.w > 0])
    assert gl.glance(weighted)["icc"] == pytest.approx(gl.glance(removed)["icc"], rel=1e-4)
    assert f"id, {len(data) - 1};" in str(weighted.summary())


def test_a_row_that_needs_an_aliased_slope_has_no_prediction(tmp_path):
    model = gl.fit_mixed("count ~ (x + twice | school)", DATA.assign(twice=2 * DATA.x), "poisson", quadrature=1)
    plain = gl.fit_mixed("count ~ (x | school)", DATA, "poisson", quadrature=1)
    model.save(tmp_path / "model.json")
    rows = {"x": [0, 1.5, 0], "twice": [0, 3, 5], "school": ["s01"] * 3}
    for own in (model, gl.load(tmp_path / "model.json")):
        assert own.cov_re["school"]["twice"].isna().all() and "without effects: twice" in str(own.summary())
        for random in (True, "marginal"):
            expected = plain.predict(rows, random=random) * [1, 1, np.nan]
            assert_allclose(own.predict(rows, random=random), expected, 1e-4)


def test_ids_of_sixteen_digits_stay_apart_as_floats():
    data = grouped(0).assign(id=lambda d: 1e15 + d.g)
    assert_allclose(*(gl.fit_mixed(f"I(b + e) ~ (1 | {g})", data).llf for g in ("g", "id")))


@pytest.mark.parametrize("family", ["gaussian('inverse')", "Gamma('inverse')", "Gamma('identity')"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_responses_unit_does_not_matter_under_a_power_link(family, unit):
    plain, scaled = (gl.fit_mixed(f"I({own} * cost) ~ x + (1 | school)", DATA, family) for own in (1, unit))
    assert scaled.llf + scaled.nobs * np.log(unit) == pytest.approx(plain.llf, abs=1e-5)
    assert_allclose(scaled.tvalues, plain.tvalues, 1e-3)


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_a_likelihood_that_is_not_concave_does_not_stop_at_a_variance_of_zero(seed):
    data = grouped(seed, 12, 8)
    data["y"] = np.exp(0.1 * data.x + 2.5 * data.b) * np.random.default_rng(0).gamma(4, size=96) / 4
    model = gl.fit_mixed("y ~ x + (1 | g)", data, "inverse.gaussian('log')", quadrature=1)
    assert variances(model)[0] > 1


def test_a_spike_in_laplaces_approximation_gives_way_to_the_expected_information():
    models = []
    for seed in range(8):
        data = grouped(seed, 40, 5)
        noise = np.random.default_rng(seed).standard_cauchy(200)
        data["y"] = data.x * (1 + data.b / 2) + 1.5 * data.b + noise > 1
        models.append(gl.fit_mixed("y ~ x + (x | g)", data, "binomial('cauchit')", quadrature=1))
    assert any("expected information" in str(model.summary()) for model in models)
    assert all(model.converged and model.bse.min() > 0.1 for model in models)


def test_a_group_of_zeros_may_have_a_mean_of_zero_under_the_square_root_link():
    data = grouped(0).assign(y=lambda d: np.random.default_rng(0).poisson((3 + d.b + d.x / 3) ** 2) * (d.g > 0))
    model = gl.fit_mixed("y ~ x + (1 | g)", data, "poisson('sqrt')")
    assert model.converged and model.fittedvalues.min() < 0.05


def test_means_at_the_edge_of_a_link_get_a_better_link_and_no_errors():
    data = grouped(1, 20, 10).assign(y=lambda d: d.e + 1.5 * d.b + d.x / 4 > 1)
    with pytest.warns(gl.ConvergenceWarning, match=r"edge of their range.*Use the logit link"):
        model = gl.fit_mixed("y ~ x + (x | g)", data, "binomial('log')")
    assert model.bse.isna().all() and "Fixed effects" in str(model.summary())


def vast_counts(mean):
    return grouped(0, 30, 10).assign(y=lambda d: np.round(mean * np.exp(0.3 * d.x + 0.7 * d.b + 0.2 * d.e)))


@pytest.mark.parametrize(("term", "family", "mean"), [("1", "negative.binomial", 1e12), ("x", "poisson", 4e8)])
def test_vast_counts_keep_their_standard_errors(term, family, mean):
    large, vast = (gl.fit_mixed(f"y ~ x + ({term} | g)", vast_counts(own), family) for own in (1e6, mean))
    assert_allclose(vast.bse, large.bse, 2e-3)


def test_counts_whose_rounding_would_spoil_the_errors_are_refused():
    with pytest.raises(gl.LimitError, match=r"five digits.*negative\.binomial"):
        gl.fit_mixed("y ~ x + (x | g)", vast_counts(1e11), "poisson")


@pytest.mark.parametrize("step", ["12h", "50ms", "1us"])
def test_a_time_is_the_same_group_in_any_rows(step):
    data = grouped(0).assign(y=lambda d: d.b + d.e, g=lambda d: pd.Timestamp("2020-01-01") + pd.Timedelta(step) * d.g)
    model = gl.fit_mixed("y ~ x + (1 | g)", data)
    assert len(model.random_effects["g"]) == 20
    assert_allclose(model.predict(data.head(1), unseen="zero"), model.fittedvalues.head(1))
