"""Random effects beside a fixed factor that stays eliminated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.schools import peak_numbers, schools, with_plain_columns

import glmlite as gl
from glmlite.solve.mixed.level_hessian import inverse_among_levels

pytestmark = pytest.mark.filterwarnings("ignore::glmlite.SeparationWarning")

DATA = schools(64, 36)


def both_ways(formula, data=DATA, **options):
    own, plain = gl.fit_mixed(formula, data, **options), gl.fit_mixed(*with_plain_columns(formula, data), **options)
    assert own._state.covariance.diagonal.any()
    assert not plain._state.covariance.diagonal.any()
    return own, plain


def assert_alike(own, plain, rtol):
    assert (own.converged, own.quadrature, own.singular) == (True, plain.quadrature, plain.singular)
    assert own.llf == pytest.approx(plain.llf, abs=1e-6)
    assert_allclose(own.params, plain.params, rtol, 1e-5)
    assert_allclose(own.bse, plain.bse, rtol)
    for name, covariance in own.cov_re.items():
        assert_allclose(covariance, plain.cov_re[name], rtol, 1e-6)
    for name, errors in own.random_effects_se.items():
        assert_allclose(errors, plain.random_effects_se[name], rtol, 1e-6)
    rows = with_plain_columns("y ~ f", DATA)[1].head(100)
    for random in (False, "marginal"):
        assert_allclose(*(each.predict_interval(rows, random=random) for each in (own, plain)), rtol, 1e-5)


@pytest.mark.parametrize(
    ("random", "options"),
    [
        ("(1 | g)", {}),
        ("(1 | h)", {"weights": "w"}),
        ("(x | g) + (1 | h)", {}),
        ("(1 | g) + (v || h)", {"reml": False}),
    ],
)
def test_a_linear_model_is_that_of_plain_columns(random, options):
    own, plain = both_ways(f"score ~ x + stamp + f + size + {random}", **options)
    assert_alike(own, plain, 1e-5)
    assert_allclose(gl.tidy(own)["df"], gl.tidy(plain)["df"], 1e-5)
    assert_allclose(*(gl.avg_predictions(each, random=False)["conf_low"] for each in (own, plain)), 1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("passed ~ x + stamp + f + size + (1 | g)", {"family": "binomial"}),
        ("passed ~ x + f + (1 | h)", {"family": "binomial", "quadrature": 5}),
        ("passed ~ x + f + (1 | g) + (1 | h)", {"family": "binomial", "link": "probit"}),
        ("visits ~ x + f + (x | h)", {"family": "poisson"}),
        ("visits ~ x + f + (1 | g)", {"family": "negative.binomial"}),
    ],
)
def test_a_generalised_model_is_that_of_plain_columns(formula, options):
    assert_alike(*both_ways(formula, **options), 1e-4)


def test_groups_that_meet_few_levels_leave_the_errors_as_they_are():
    rng, data = np.random.default_rng(1), schools(130, 12)
    data["area"] = np.where(rng.random(len(data)) < 0.9, data.f.cat.codes % 30, rng.integers(0, 30, len(data)))
    data["y"] = rng.random(len(data)) < 1 / (1 + np.exp(rng.normal(0, 1.5, 30)[data.area]))
    own, plain = both_ways("y ~ x + f + (1 | area)", data, family="binomial")
    assert_allclose(own.bse, plain.bse, 1e-4)


def test_the_factors_own_test_is_that_under_sum_contrasts():
    formula = "score ~ x + f + (1 | g) + (1 | h)"
    own, summed = gl.fit_mixed(formula, DATA), gl.fit_mixed(formula, DATA, contrasts={"f": "sum"})
    assert not summed._state.covariance.diagonal.any()
    assert_allclose(gl.anova(own, type=3), gl.anova(summed, type=3), 1e-5)


def test_a_term_before_the_factor_is_tested_as_before_its_plain_columns():
    own, plain = both_ways("score ~ stamp + x + f + (1 | g)", DATA.assign(stamp=DATA.stamp + 1e3 * DATA.f.cat.codes))
    assert_allclose(gl.anova(own, type=1).iloc[:2], gl.anova(plain, type=1).iloc[:2], 1e-5)


def test_profiles_are_those_of_plain_columns():
    own, plain = both_ways("visits ~ x + f + (1 | g)", family="poisson")
    wanted = ["sd_(Intercept)|g", "x", "f3"]
    assert_allclose(own.conf_int(wanted), plain.conf_int(wanted), 1e-4)


def test_a_saved_model_keeps_its_degrees_of_freedom(tmp_path):
    model = gl.fit_mixed("score ~ x + f + (1 | g) + (1 | h)", DATA)
    model.save(tmp_path / "model.json")
    loaded = gl.load(tmp_path / "model.json")
    assert str(loaded.summary()) == str(model.summary())
    assert_allclose(gl.anova(loaded, type=1), gl.anova(model, type=1))


@pytest.mark.parametrize("rank", [0, 4])
def test_a_diagonal_less_a_few_squares_is_found_from_a_few_products(rank):
    rng = np.random.default_rng(0)
    diagonal, ties = rng.uniform(1, 50, 80), rng.normal(0, 0.2, (rank, 80))
    # A group that lies within two levels hides their diagonal.
    ties[:1, 2:] = 0
    matrix, asked = np.diag(diagonal) - ties.T @ ties, []
    rough = rng.uniform(0.8, 1.2, 80) / diagonal
    found = inverse_among_levels(lambda rows: asked.extend(rows) or rows @ matrix, rough, ties * rough)
    assert len(asked) <= rank + 4
    assert_allclose(found.matrix(), np.linalg.inv(matrix), 1e-5, 1e-8)
    assert inverse_among_levels(lambda rows: rows @ (matrix - 2 * np.eye(80)), rough, ties * rough) is None


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | h)"])
@pytest.mark.parametrize(("response", "family"), [("score", "gaussian"), ("visits", "poisson")])
def test_no_matrix_of_levels_by_levels_is_formed(response, family, random, tmp_path):
    data = schools(3000, 6, awkward=False)

    def everything():
        model = gl.fit_mixed(f"{response} ~ x + f + {random}", data, family)
        assert model.converged
        assert "f2999" in str(model.summary())
        assert np.isfinite(model.predict_interval(data, random=False)["se"]).any()
        model.save(tmp_path / "model.json")

    assert peak_numbers(everything) < 3000**2 / 2


def test_a_large_factor_crossed_with_as_many_groups_is_refused():
    data = schools(2100, 4, awkward=False)
    data["other"] = np.random.default_rng(0).integers(0, 2100, len(data))
    with pytest.raises(gl.LimitError, match="2,099 columns is crossed with the groups of other"):
        gl.fit_mixed("visits ~ x + f + (1 | other)", data, "poisson")
