"""The mixed logit, against a likelihood that is integrated by quadrature and shares no code with it."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import glmlite as gl
from glmlite.models.choice.mixed import draws, likelihood


def simulated(people=120, seed=0, spread=0.8):
    """People make from two to seven choices, and some sets lack their last alternative."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.integers(2, 8, people))
    rows = pd.DataFrame({"occasion": np.arange(3 * len(person)) // 3, "person": person.repeat(3)})
    rows = rows.assign(
        mode=np.resize(list("abc"), len(rows)), **dict(zip("xpz", rng.normal(size=(3, len(rows))), strict=True))
    )
    rows = rows[(rows["mode"] != "c") | (rng.random(len(rows)) < 0.8)]
    first, second = spread * rng.normal(size=(2, people))[:, rows["person"]]
    utility = (0.7 + first) * rows["x"] - np.exp(0.6 * second + 0.3 * first) * rows["p"] + 0.5 * rows["z"]
    utility += rng.gumbel(size=len(rows))
    return rows.assign(y=utility == utility.groupby(rows["occasion"]).transform("max")).sample(frac=1, random_state=0)


DATA, RANDOM = simulated(), {"x": "normal", "p": "lognormal"}
_POINTS, _WEIGHTS = special.roots_hermitenorm(28)
NODES = np.array(list(product(_POINTS, _POINTS))).T
WEIGHTS = np.outer(_WEIGHTS, _WEIGHTS).ravel() / _WEIGHTS.sum() ** 2


def fit(formula="y ~ x + p + z | 0", data=DATA, **options):
    return gl.fit_choice(
        formula, data, chooser="occasion", alternative="mode", **{"random": RANDOM, "panel": "person"} | options
    )


@cache
def fitted(correlated=False):
    return fit(correlated=correlated)


def at_nodes(theta, rows=DATA):
    """The two tastes at each node, and each row's probability there."""
    root = np.diag(theta[3:]) if len(theta) == 5 else np.array([[theta[3], 0], theta[4:]])
    x, log_p = theta[:2, None] + root @ NODES
    tastes = np.array([x, -np.exp(log_p)])
    utilities = pd.DataFrame(rows[["x", "p"]].to_numpy() @ tastes + theta[2] * rows[["z"]].to_numpy(), rows.index)
    odds = np.exp(utilities - utilities.groupby(rows["occasion"]).transform("max"))
    return tastes, odds / odds.groupby(rows["occasion"]).transform("sum")


def likelihoods(theta):
    """People × nodes."""
    return at_nodes(theta)[1][DATA["y"]].groupby(DATA["person"]).prod().to_numpy() * WEIGHTS


def slopes(function, theta, step=1e-3):
    return np.array([function(theta + own) - function(theta - own) for own in step * np.eye(len(theta))]) / (2 * step)


def scores(theta):
    return slopes(lambda own: np.log(likelihoods(own).sum(axis=1)), theta)


@pytest.mark.parametrize("correlated", [False, True])
def test_the_default_is_the_exact_likelihoods_maximum(correlated):
    model = fitted(correlated)
    theta, spreads = model.params.to_numpy(), ["chol.x:x", "chol.x:p", "chol.p:p"] if correlated else ["sd.x", "sd.p"]
    covariance = -np.linalg.inv(slopes(lambda own: scores(own).sum(axis=1), theta))
    assert list(model.params.index) == ["x", "p", "z", *spreads]
    assert np.abs(covariance @ scores(theta).sum(axis=1) / model.bse).max() < 0.05 and model.simulation_error < 0.1
    assert_allclose(model.bse, np.sqrt(covariance.diagonal()), rtol=0.02)
    assert model.llf == pytest.approx(np.log(likelihoods(theta).sum(axis=1)).sum(), abs=0.05)


def test_the_derivatives_are_those_of_the_simulated_likelihood():
    simulation = fit(correlated=True, draws=50)._state.optimum.simulation
    theta = np.array([0.2, 0.3, 1.0, 0.5, -0.4, 0.9])
    found = simulation.evaluate(theta, curvature=True)
    assert_allclose(found.scores.T, slopes(lambda own: simulation.evaluate(own).logs, theta, 1e-5), atol=1e-7)
    assert_allclose(
        found.information, -slopes(lambda own: simulation.evaluate(own).scores.sum(axis=0), theta, 1e-5), atol=1e-6
    )


def test_neither_memory_nor_order_nor_threads_change_a_digit(monkeypatch):
    model = fit(draws=100)
    assert fit(data=DATA[::-1], draws=100, control=gl.Control(threads=1)).params.tolist() == pytest.approx(
        model.params.tolist(), rel=1e-9
    )
    assert not np.allclose(fit(draws=100, rng=1).params, model.params, rtol=1e-5)
    monkeypatch.setattr(draws, "_MOST_KEPT", 0)
    monkeypatch.setattr(likelihood, "_PIECE_ENTRIES", 100)
    assert_allclose(fit(draws=100).params, model.params, rtol=1e-9)


def test_a_columns_scale_and_sign_change_only_its_own_coefficients():
    model, other = fit(draws=128), fit(data=DATA.assign(x=1e6 * DATA["x"] + 1e9, p=-1e-5 * DATA["p"]), draws=128)
    assert_allclose(other.params * [1e6, 1, 1, 1e6, 1] + [0, np.log(1e-5), 0, 0, 0], model.params, atol=1e-4)
    assert "p negative lognormal" in repr(model) and "p positive lognormal" in repr(other)


def test_expected_tastes_and_the_sandwich_by_quadrature():
    model = fit(cov_type="HC0", draws=1024)
    theta, posterior = model.params.to_numpy(), likelihoods(model.params.to_numpy())
    assert_allclose(model.expected_tastes, posterior @ at_nodes(theta)[0].T / posterior.sum(axis=1)[:, None], atol=0.03)
    influence = gl.update(model, cov_type=None).cov_params().to_numpy() @ scores(theta)
    assert_allclose(model.bse, np.linalg.norm(influence, axis=1), rtol=0.01)


def test_shares_and_elasticities_by_quadrature():
    model, rows = fitted(True), DATA.assign(p=DATA["p"] + 3)

    def shares(theta, factor=1.0):
        changed = rows.assign(p=rows["p"] * np.where(rows["mode"] == "b", factor, 1))
        return ((at_nodes(theta, changed)[1] @ WEIGHTS).groupby(rows["mode"]).sum() / model.nobs).to_numpy()

    def elasticities(theta):
        return np.log(shares(theta, 1.0001) / shares(theta, 1 / 1.0001)) / (2 * np.log(1.0001))

    tables = gl.avg_predictions(model, data=rows), gl.elasticities(gl.update(model, data=rows), "p").loc["p of b"]
    assert_allclose(model.predict(rows).mean(), tables[0]["estimate"])
    for table, exact in zip(tables, (shares, elasticities), strict=True):
        gradients = slopes(exact, model.params.to_numpy()).T
        assert_allclose(table["estimate"], exact(model.params.to_numpy()), rtol=2e-3)
        assert_allclose(
            table["std_error"] ** 2, (gradients @ model.cov_params().to_numpy() @ gradients.T).diagonal(), rtol=0.03
        )


def test_willingness_to_pay_by_quadrature():
    model = fitted(True)

    def ratios(theta):
        x, p = at_nodes(theta, DATA.head())[0]
        return -np.array([x, np.full(len(x), theta[2])]) / p

    table, theta = model.willingness_to_pay("p"), model.params.to_numpy()
    means, gradients = ratios(theta) @ WEIGHTS, slopes(lambda own: ratios(own) @ WEIGHTS, theta).T
    assert_allclose([table["estimate"], table["sd"] ** 2], [means, (ratios(theta) - means[:, None]) ** 2 @ WEIGHTS])
    assert_allclose(
        table["std_error"] ** 2, (gradients @ model.cov_params().to_numpy() @ gradients.T).diagonal(), rtol=1e-4
    )
    assert model.willingness_to_pay("z").loc["x", "estimate"] == pytest.approx(-theta[0] / theta[2])
    with pytest.raises(gl.GlmliteError, match="has no mean"):
        model.willingness_to_pay("x")
    with pytest.warns(gl.GlmliteWarning, match="mean logarithm"):
        gl.delta_method(model, "x / p")


def test_a_spread_is_tested_at_its_boundary():
    model = fit(data=simulated(spread=0.0, seed=2), random={"x": "normal"})
    plain = gl.update(model, random=None)
    gain = plain.deviance - model.deviance
    assert type(plain) is gl.ChoiceResult and 0 <= model.params["sd.x"] < 0.4 and gain > -0.01
    assert gl.anova(plain, model)["Pr(>Chisq)"].iloc[1] == pytest.approx(
        stats.chi2.sf(gain, 1) / 2 if gain > 1e-6 else 1
    )


def test_a_sandwich_does_not_make_a_spread_of_zero_certain():
    model = fit("y ~ x + p + z | 0", simulated(spread=0.0, seed=3), random={"x": "normal", "z": "normal"}, draws=256)
    spread = model.params[["sd.x", "sd.z"]].idxmin()
    assert model.params[spread] < 0.01
    assert gl.update(model, cluster="person").bse[spread] == pytest.approx(model.bse[spread])


def test_a_lognormal_taste_of_the_wrong_sign_has_no_peak():
    with pytest.warns(gl.ConvergenceWarning, match="wrong sign"):
        fit(random={"p": "positive lognormal"}, draws=64)


def test_a_term_goes_with_its_taste():
    model = fit(draws=256)
    without = gl.update(model, ". ~ . - p")
    assert list(without.params.index) == ["x", "z", "sd.x"]
    assert_allclose(gl.drop1(model).loc["p", ["Df", "Deviance"]], [2, without.deviance], rtol=1e-6)


def test_a_logarithm_is_not_taken_for_the_taste():
    model = fitted()
    with pytest.warns(gl.GlmliteWarning, match="Wald's test of p is NaN"):
        assert np.isnan([gl.wald_test(model, "p").pvalue, gl.drop1(model, "p", test="Wald").iloc[1, -1]]).all()
    with pytest.warns(gl.GlmliteWarning, match="mean logarithm"):
        gl.delta_method(model, "exp(z) * x / p")
    assert gl.delta_method(model, "x / exp(p)").notna().all(axis=None)
    assert "p (log)" in gl.compare(gl.update(model, random=None), model).to_csv()


def test_losing_the_last_taste_to_another_reference_is_announced():
    with pytest.warns(gl.DataWarning, match="no longer has"):
        gl.update(fit("y ~ x", random={"(Intercept):b": "normal"}, draws=32), reference="b")


def test_a_profile_bound_is_where_the_likelihood_has_fallen():
    model = fit(draws=256)
    held = fit(f"y ~ x + p + offset({model.conf_int('z', method='profile').iloc[0, 1]} * z) | 0", draws=256)
    assert held.deviance - model.deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.1)


def test_aliasing_and_separation_are_the_conditional_logits():
    rows = DATA.assign(never=~DATA["y"] & (DATA["z"] > 1.5))
    with pytest.warns(gl.SeparationWarning):
        model = fit("y ~ x + p + person + as.numeric(never) | 0", rows, draws=256)
    rest = fit("y ~ x + p | 0", rows[~rows["never"]], draws=256)
    assert_allclose(model.params, np.insert(rest.params, 2, [np.nan, -np.inf]), atol=0.01)
    assert_allclose(model.predict(rows), rest.predict(rows[~rows["never"]]), atol=0.01)
    with pytest.raises(gl.DataError, match="aliased or infinite"):
        fit("y ~ x + person | 0", random={"person": "normal"})


def test_simulated_people_keep_their_tastes():
    rows = DATA.assign(x=1.0 * (DATA["mode"] == "a"))
    rows["y"] = rows["mode"] == np.where((rows["person"] % 2 == 0) ^ (rows["occasion"] % 10 == 0), "a", "b")
    drawn = gl.simulate(fit("y ~ x | 0", rows, random={"x": "normal"}), 20, rng=0) == "a"
    shares = drawn.groupby(rows.groupby("occasion")["person"].first()).mean()
    assert shares.to_numpy().var() > 0.11  # Independent choices would give about 0.06.


def test_a_bootstrap_draws_people():
    model = fit(draws=256)
    by_weights, by_rows = (gl.bootstrap(model, 2, statistic=own, rng=1) for own in (None, lambda own: own.params))
    assert_allclose(by_weights.draws, by_rows.draws, atol=0.02)


def test_tastes_that_decide_every_choice_have_no_peak():
    sides = np.where(DATA["person"] % 2, DATA["x"], -DATA["x"])
    rows = DATA.assign(y=sides == pd.Series(sides, DATA.index).groupby(DATA["occasion"]).transform("max"))
    with pytest.warns(gl.ConvergenceWarning, match="no peak"):
        assert not fit("y ~ x | 0", rows, random={"x": "normal"}).converged


def test_a_sign_in_doubt_is_announced():
    with pytest.warns(gl.DataWarning, match="sign of the lognormal taste"):
        fit("y ~ x + p + sin(9 * z) | 0", random={"sin(9 * z)": "lognormal"}, draws=32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random": {"xx": "normal"}}, "not a coefficient or a term"),
        ({"random": {"x": "n"}}, "Use 'normal' or 'lognormal'"),
        ({"random": ["x"]}, "must be a dict"),
        ({"random": None}, "panel= is for random tastes"),
        ({"panel": "mode"}, "same in all the rows of a chooser"),
        ({"panel": True}, "name of the column"),
        ({"cluster": "occasion"}, "same in all the rows of a person"),
        ({"draws": 3}, "from 16"),
        ({"nests": {"one": ["a", "b"], "two": ["c"]}}, "cannot go with nests"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        fit(**options)
