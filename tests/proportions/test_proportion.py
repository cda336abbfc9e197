"""Proportions: R's intervals and tests, exact coverage, priors, and bad counts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmlite as gl

RECORDED = json.loads((Path(__file__).parents[1] / "reference" / "binary.json").read_text("utf-8"))["proportions"]
INTERVALS = ["exact", "wilson", "agresti-coull", "wald"]


def ends(found):
    return [found.lower, found.upper]


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: f"{case['k']} of {case['n']}")
def test_agrees_with_r(case):
    k, n = case["k"], case["n"]
    assert gl.proportion(k, n).estimate == k / n
    assert_allclose(ends(gl.proportion(k, n, level=0.9)), case["exact"], rtol=1e-9)
    assert_allclose(ends(gl.proportion(k, n, interval="wilson", level=0.9)), case["wilson"], atol=1e-11)
    assert_allclose(ends(gl.proportion(k, n, prior="jeffreys", level=0.9)), case["jeffreys"], rtol=1e-9)
    for alternative, p_value in case["p_values"].items():
        assert gl.proportion(k, n).test(case["p"], alternative=alternative).pvalue == pytest.approx(p_value, rel=1e-9)


def test_wald_and_agresti_coull_are_normal_intervals():
    z = stats.norm.ppf(0.975)
    for interval, k, n in (("wald", 7, 20), ("agresti-coull", 7 + z * z / 2, 20 + z * z)):
        expected = stats.norm(k / n, np.sqrt(k * (n - k) / n**3)).interval(0.95)
        assert_allclose(ends(gl.proportion(7, 20, interval=interval)), expected)


def coverage(n, **options):
    """The chance that the interval holds the true rate, for rates across (0, 1)."""
    k, rates = np.arange(n + 1), np.linspace(0.0005, 0.9995, 1000)[:, None]
    found = gl.proportion(k, n, **options)
    return (stats.binom.pmf(k, n, rates) * ((found.lower <= rates) & (rates <= found.upper))).sum(axis=1)


@pytest.mark.parametrize("n", [10, 40, 200])
def test_exact_coverage(n):
    assert coverage(n).min() >= 0.95
    assert coverage(n, level=0.8).min() >= 0.8
    assert coverage(n, interval="wilson").mean() == pytest.approx(0.95, abs=0.005)
    assert coverage(n, interval="agresti-coull").min() > 0.92
    assert coverage(n, prior="jeffreys").mean() == pytest.approx(0.95, abs=0.01)
    # Averaged over its own prior, a credible interval has exactly its level.
    assert coverage(n, prior="laplace").mean() == pytest.approx(0.95, abs=0.001)
    assert coverage(n, interval="wald").min() < 0.1


@pytest.mark.parametrize("p", [0, 0.01, 0.25, 1 / 3, 0.5, 0.77, 1])
def test_two_sided_test_sums_the_outcomes_that_are_no_likelier(p):
    for n in (1, 2, 7, 20, 55):
        chances = stats.binom.pmf(np.arange(n + 1), n, p)
        expected = (chances <= chances[:, None] * (1 + 1e-7)) @ chances
        assert_allclose(gl.proportion(np.arange(n + 1), n).test(p).pvalue, expected, rtol=1e-9)


# At the limit, the binomial distribution of scipy 1.12 is itself off by a few per cent.
@pytest.mark.parametrize(("trials", "excess", "error"), [(10**11, 3 * 10**5, 1e-4), (10**15, 3 * 10**7, 0.05)])
def test_the_largest_counts_can_be_tested(trials, excess, error):
    found = gl.proportion(trials // 2 + excess, trials).test(0.5)
    assert found.pvalue == pytest.approx(2 * stats.norm.sf(excess / np.sqrt(trials / 4)), rel=error)


def test_a_prior_gives_a_posterior_and_a_weight():
    found = gl.proportion([0, 4, 0], [100, 4, 0], prior=(2, 6))
    table = found.to_frame()
    assert_allclose(table["estimate"], [2 / 108, 6 / 12, 2 / 8])
    assert_allclose(table["weight"], [100 / 108, 4 / 12, 0])
    assert_allclose(ends(found), stats.beta([2, 6, 2], [106, 6, 6]).interval(0.95))
    assert_allclose(found.posterior.mean(), found.estimate)
    assert "credible" in repr(found) and "confidence" not in repr(found)


def test_predictive_distributions():
    assert_allclose(gl.proportion(0, 0, prior="laplace").predictive(4).pmf(range(5)), 0.2)
    assert gl.proportion(0, 100, prior="laplace").predictive(50).pmf(0) == pytest.approx(101 / 151)
    assert_allclose(gl.proportion([1, 5], 10).predictive([10, 20]).var(), [0.9, 5])


def simulated(seed, items, most_trials, a, b):
    rng = np.random.default_rng(seed)
    n, rates = rng.integers(0, most_trials, items), rng.beta(a, b, items)
    return rng.binomial(n, rates), n, rates


@pytest.mark.parametrize(
    ("most_trials", "a", "b"), [(5, 0.3, 0.5), (300, 2, 200), (300, 90, 2), (10**5, 3000, 9000), (10**9, 5, 5)]
)
def test_the_empirical_prior_maximises_the_likelihood(most_trials, a, b):
    k, n, _ = simulated(1, 400, most_trials, a, b)

    def loss(logs):
        a, b = np.exp(logs)
        return (special.betaln(a, b) - special.betaln(k + a, n - k + b)).sum()

    best = optimize.minimize(loss, np.log([a, b]), method="Nelder-Mead", options={"maxiter": 100})
    assert_allclose(gl.proportion(k, n, prior="empirical").prior, np.exp(best.x), rtol=2e-3)


def test_huge_counts_give_the_prior_of_the_rates_themselves():
    k, n, _ = simulated(2, 2000, 10**13, 5, 5)
    assert_allclose(
        gl.proportion(k, n, prior="empirical").prior, stats.beta.fit(k / n, floc=0, fscale=1)[:2], rtol=1e-2
    )


def test_the_empirical_prior_beats_jeffreys_on_rare_items():
    k, n, rates = simulated(3, 5000, 100, 2, 200)
    fitted, fixed = (gl.proportion(k, n, prior=prior) for prior in ("empirical", "jeffreys"))
    assert 10 * np.square(fitted.estimate - rates).mean() < np.square(fixed.estimate - rates).mean()
    assert ((fitted.lower < rates) & (rates < fitted.upper)).mean() == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(
    ("k", "n", "notice", "prior"),
    [
        ([0, 0, 0], [10, 0, 30], "Every trial failed", (0.5, 40.5)),
        ([10, 30], [10, 30], "Every trial succeeded", (40.5, 0.5)),
        ([0, 0], [0, 0], "no trials", (0.5, 0.5)),
        ([2, 4, 6], [10, 20, 30], "no more than chance", (12, 48)),
        ([0, 1, 1], [1, 1, 1], "no more than chance", (2, 1)),
        ([0, 0, 0, 5], [5, 5, 5, 5], "only successes or only failures", (0.25, 0.75)),
    ],
)
def test_an_empirical_prior_without_a_maximum(k, n, notice, prior):
    with pytest.warns(gl.DataWarning, match=notice):
        found = gl.proportion(k, n, prior="empirical")
    assert found.prior == prior
    assert np.all((found.lower < found.estimate) & (found.estimate < found.upper))


@pytest.mark.parametrize("interval", INTERVALS)
def test_no_trials_and_missing_counts(interval):
    found = gl.proportion([0, None, 0], [0, 5, None], interval=interval)
    assert np.isnan(found.estimate).all()
    assert_allclose(ends(found), [[0, np.nan, np.nan], [1, np.nan, np.nan]])


def test_results_take_the_form_of_the_counts():
    k, n = pd.Series([1, 2], ["<b>", "c"]), pd.Series([40, 10], ["c", "<b>"])
    found = gl.proportion(k, n)
    k.iloc[0] = 9
    assert found.estimate.to_dict() == {"<b>": 0.1, "c": 0.05}
    assert list(found.test(0.1).pvalue.index) == list(found.to_frame().index) == ["<b>", "c"]
    assert "<b>" not in found._repr_html_()
    assert type(gl.proportion(1, 10).lower) is float
    assert gl.proportion([[1, 2], [3, 4]], 10).upper.shape == (2, 2)
    assert gl.proportion([], []).to_frame().empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gl.proportion(pd.Series([1, -2, -3], list("abc")), 10), "negative.*'b' has -2"),
        (lambda: gl.proportion([1, 0.25], 10), "whole.*position 1 has 0.25"),
        (lambda: gl.proportion([[1, 2], [30, 4]], 10), r"exceed.*position \(1, 0\) has 30 of 10"),
        (lambda: gl.proportion(2**60, 2**61), "cannot be above"),
        (lambda: gl.proportion(1, np.inf), "it is inf"),
        (lambda: gl.proportion("3", 10), "text"),
        (lambda: gl.proportion([[1], [2]], [10, 20]), "one for each k"),
        (lambda: gl.proportion([[1], [2, 3]], 10), "differ in length"),
        (lambda: gl.proportion(pd.DataFrame({"a": [1], "b": [2]}), 10), "DataFrame"),
        (lambda: gl.proportion({"a": 1, "b": 2}, 10), "dict"),
        (lambda: gl.proportion(pd.Series([1], ["a"]), pd.Series([5], ["b"])), "labels"),
        (lambda: gl.proportion(1, 10, prior=(0, 1)), "two positive numbers"),
        (lambda: gl.proportion(1, 10, prior=(1, [1, 2])), "two positive numbers"),
        (lambda: gl.proportion(1, 10, prior="flat"), "'laplace'"),
        (lambda: gl.proportion(1, 10, prior="empirical"), "many items"),
        (lambda: gl.proportion(1, 10, prior="laplace", interval="wilson"), "credible"),
        (lambda: gl.proportion(1, 10, level=95), "level"),
        (lambda: gl.proportion(1, 10).test(2), "between 0 and 1"),
        (lambda: gl.proportion(1, 10).predictive(np.nan), "missing"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()
