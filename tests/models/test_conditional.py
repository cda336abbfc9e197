"""fit_conditional against survival's clogit, against enumeration, and on awkward sets."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support.recorded import dependent

import glmlite as gl

RECORDED, DATA = dependent()
FORMULA = "hit ~ x + g + strata(id)"


@pytest.mark.parametrize("case", RECORDED["conditional"], ids=lambda case: case["formula"])
def test_as_clogit(case):
    model = gl.fit_conditional(case["formula"], DATA)
    assert list(model.params.index) == list(case["params"])
    assert_allclose([model.params, model.bse], [list(case["params"].values()), np.ravel(case["bse"])], rtol=1e-7)
    found = [model.llf, model.llnull, model.bic, model._state.all_figures()["score_statistic"]]
    assert_allclose(found, [case[name] for name in ("llf", "llnull", "bic", "score")], rtol=1e-8)


def test_probabilities_and_the_sandwich_by_enumeration():
    model = gl.fit_conditional(FORMULA, DATA, cov_type="HC0")
    design, expected = gl.model_matrix(model), pd.Series(0.0, DATA.index)
    for _, own in DATA.groupby("id"):
        choices = [list(each) for each in combinations(own.index, own["hit"].sum())]
        shares = special.softmax([(design.loc[each] @ model.params).sum() for each in choices])
        for each, share in zip(choices, shares, strict=True):
            expected[each] += share
    assert_allclose(model.fittedvalues, expected, atol=1e-12)
    scores = design.mul(DATA["hit"] - expected, axis=0).groupby(DATA["id"]).sum()
    influence = scores @ gl.update(model, cov_type=None).cov_params()
    assert_allclose(model.cov_params(), influence.T @ influence, rtol=1e-6)


@pytest.mark.parametrize(("rows", "log_odds", "baseline"), [(300, 0.5, 0), (1500, 6.0, -3), (2400, -0.3, 1)])
def test_a_large_table_has_fishers_conditional_odds_ratio(rows, log_odds, baseline):
    rng = np.random.default_rng(rows)
    x = rng.integers(0, 2, rows)
    y = rng.logistic(baseline + log_odds * x) > 0
    model = gl.fit_conditional("y ~ x + strata(one)", {"x": x + 1.7e9, "y": y, "one": np.ones(rows)})
    assert np.exp(model.params["x"]) == pytest.approx(
        stats.contingency.odds_ratio(pd.crosstab(x, y)).statistic, rel=1e-7
    )


def test_swapping_the_outcomes_negates_the_estimate():
    model, other = (
        gl.fit_conditional(f"{own} ~ x + z + strata(clinic, region)", DATA) for own in ("hit", "I(1 - hit)")
    )
    assert_allclose([model.params, model.bse], [-other.params, other.bse], rtol=1e-8)


def test_sets_with_no_information_are_counted_and_change_nothing():
    model, shares = gl.fit_conditional(FORMULA, DATA), DATA.groupby("id")["hit"].mean()
    kept = gl.fit_conditional(FORMULA, DATA[DATA["id"].map(shares) % 1 > 0])
    assert_allclose([model.params, model.bse], [kept.params, kept.bse])
    assert f"{(shares == 0).sum()} sets with no event and 1 set with only events" in str(model.summary())
    assert model.n_sets == kept.n_sets == (shares % 1 > 0).sum()


def test_separation_gives_the_limit():
    rows = DATA.assign(rare=DATA["hit"] * (DATA["z"] > 6000), never=(1 - DATA["hit"]) * (DATA["z"] < 900))
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit_conditional("hit ~ x + rare + never + arm + strata(id)", rows)
    rest = gl.fit_conditional("hit ~ x + strata(id)", rows.query("rare + never == 0"))
    assert_allclose(model.params, [rest.params["x"], np.inf, -np.inf, np.nan], rtol=1e-7)
    assert_allclose([model.bse["x"], model.llf], [rest.bse["x"], rest.llf], rtol=1e-7)
    assert_allclose(model.fittedvalues[model.separation.rows], rows["hit"][model.separation.rows])
    low, high = model.conf_int("rare").to_numpy()[0]
    held = gl.fit_conditional("hit ~ x + strata(id)", rows.query("never == 0"), offset=f"{low} * rare")
    assert high == np.inf and held.deviance - model.deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_separation_in_sets_with_many_events(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"g": np.arange(40) // 10, "z": rng.normal(size=40), "y": rng.random(40) < 0.5})
    rows["x"] = rows["y"] * (rng.random(40) < 0.4) * rng.uniform(1, 2, 40)
    with pytest.warns(gl.SeparationWarning):
        model, whole = (gl.fit_conditional(f"{y} ~ x + z + strata(g)", rows) for y in ("y", "I(z > 0)"))
    assert_allclose(model.params, [np.inf, gl.fit_conditional("y ~ z + strata(g)", rows.query("x == 0")).params["z"]])
    assert whole.params["z"] == np.inf and whole.llf == 0


def test_complete_separation_by_a_threshold_in_each_set():
    rows = DATA.assign(hit=DATA["x"] > DATA["id"] / 24 - 1)
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit_conditional("hit ~ x + strata(id)", rows)
    assert model.params["x"] == np.inf and model.llf == 0


def test_new_sets_have_one_event_unless_their_response_says_otherwise():
    model = gl.fit_conditional("hit ~ x + strata(id)", DATA)
    new = pd.DataFrame({"id": [-1, -2, -1, -1, -1], "x": [0, 5, 1, np.nan, 2]})
    eta = model.params["x"] * np.array([0, 1, 2])
    assert_allclose(model.predict(new)[[0, 2, 4, 1, 3]], [*special.softmax(eta), 1, np.nan])
    assert_allclose(model.predict(new.assign(hit=[1, 0, 1, 0, 0]))[[0, 2, 4]], 1 - special.softmax(-eta))
    assert_allclose(model.predict(new, type="link")[[0, 2, 4]], eta - eta.mean())


def test_the_sets_stay_through_changes_of_the_formula():
    model = gl.fit_conditional("hit ~ . + strata(id)", DATA[["hit", "x", "t", "id"]])
    assert model.formula == "hit ~ x + t + strata(id)"
    assert gl.update(model, ". ~ x").formula == gl.step(model).formula == "hit ~ x + strata(id)"
    other = gl.update(gl.fit_conditional(FORMULA, DATA), ". ~ . - strata(id) + strata(region)")
    assert_allclose(other.params, gl.fit_conditional("hit ~ x + g + strata(region)", DATA).params)


def test_pairwise_gives_odds_ratios_beside_an_aliased_term():
    model = gl.fit_conditional("hit ~ g + arm + strata(id)", DATA)
    assert gl.pairwise(model, "g").loc["a / b", "estimate"] == pytest.approx(np.exp(-model.params["gb"]))


def test_sets_whose_pasted_labels_are_alike_stay_apart():
    rows = DATA.assign(a=np.where(DATA["id"] % 2, 1.1, 1), b=np.where(DATA["id"] % 2, 2, 1.2), long=1e15 + DATA["id"])
    for sets, same in (("a, b", "arm"), ("region, long", "id")):
        model = gl.fit_conditional(f"hit ~ x + strata({sets})", rows)
        assert model.llf == pytest.approx(gl.fit_conditional(f"hit ~ x + strata({same})", rows).llf)
        assert model.predict(rows.assign(region=rows["region"] + 9)).tolist() == pytest.approx(
            model.fittedvalues.tolist()
        )
    assert "(48 groups)" in repr(gl.fit("y ~ x", rows, cluster="a:b:long"))


def test_controls_as_the_event_are_announced():
    with pytest.warns(gl.DataWarning, match="turns every odds ratio over"):
        gl.fit_conditional("status ~ x + strata(id)", DATA.assign(status=np.where(DATA["hit"], "case", "control")))


def test_nothing_is_compared_between_sets():
    model = gl.fit_conditional("hit ~ x + x:arm + x:id + strata(id)", DATA)
    for use in (lambda: gl.pairwise(model, "arm"), lambda: gl.plot(model, "ratio", variable="id")):
        with pytest.raises(gl.GlmliteError, match="is the same throughout each set"):
            use()
    with pytest.raises(gl.FormulaError, match="names the matched sets"):
        gl.update(model, ". ~ . - strata(id)")


def test_a_bootstrap_copies_whole_sets_and_keeps_the_column_that_names_them():
    model = gl.fit_conditional("hit ~ x + x:id + strata(id)", DATA)
    by_weights, by_rows = (gl.bootstrap(model, 4, statistic=own, rng=1) for own in (None, lambda own: own.params))
    assert_allclose(by_weights.draws, by_rows.draws, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("hit ~ x", {}, "names the matched sets"),
        ("hit ~ x * strata(id)", {}, "cannot be in an interaction"),
        ("k ~ x + strata(id)", {}, "whether each row is an event"),
        ("cbind(k, n - k) ~ x + strata(id)", {}, "whether each row is an event"),
        ("hit ~ x + strata(hit)", {}, "none has any information"),
        (FORMULA, {"cluster": "g"}, "clusters of whole sets"),
        (FORMULA, {"freq_weights": "n"}, "Repeat the rows"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.fit_conditional(formula, DATA, **options)


def test_a_set_past_the_limit_is_named():
    with pytest.raises(gl.LimitError, match="The set big has 10,000 rows"):
        gl.fit_conditional(
            "y ~ x + strata(g)", {"y": np.arange(10_000) % 2, "x": np.arange(10_000), "g": ["big"] * 10_000}
        )


def test_fit_names_the_function_to_call():
    with pytest.raises(gl.FormulaError, match=r"gl\.fit_conditional"):
        gl.fit(FORMULA, DATA, "binomial")
