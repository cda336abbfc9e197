"""A mixed model's predictions for held-out rows and groups, and Rubin's rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support.mixed_draws import DATA

import glmlite as gl

BINARY = gl.fit_mixed("answer ~ x + (1 | school)", DATA, "binomial")


@pytest.mark.parametrize("fixed", ["x", "ns(x, 2)"])
@pytest.mark.parametrize(
    ("formula", "family", "options", "random"),
    [
        ("answer ~ {} + (1 | school)", "binomial", {"quadrature": 3}, "marginal"),
        ("count ~ {} + (x | school)", "poisson", {"exposure": "t", "freq_weights": "w"}, "marginal"),
        ("y ~ {} + (1 | school/room)", "gaussian", {}, False),
        ("amount ~ {} + (1 | school)", "Gamma", {}, False),
    ],
)
def test_held_out_groups_are_predicted_as_unknown_ones(fixed, formula, family, options, random):
    model, folds = gl.fit_mixed(formula.format(fixed), DATA, family, **options), DATA.index // 80
    found = gl.cross_validate(model, np.array(folds)).predictions
    held_out = DATA.loc[found.index[found.index < 80]]
    expected = gl.update(model, data=DATA[80:]).predict(held_out, random=random)
    assert_allclose(found[held_out.index], expected, rtol=1e-4, atol=1e-5)


def test_groups_that_other_folds_have_keep_their_effects():
    folds = np.arange(len(DATA)) % 2
    expected = gl.update(BINARY, data=DATA[1::2], quadrature=1).predict(DATA[::2])
    assert_allclose(gl.cross_validate(BINARY, folds).predictions[::2], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("terms", "units"),
    [
        ("(1 | school/room)", "12 groups, by school"),
        ("(1 | rater) + (x || school)", "12 groups, by school"),
        ("(1 | rater) + (1 | school:room)", "48 groups, by school:room"),
    ],
)
def test_random_folds_are_of_the_outermost_groups(terms, units):
    assert gl.cross_validate(gl.fit_mixed(f"y ~ x + {terms}", DATA), 2).design == f"2 random folds of {units}"


def test_random_folds_keep_groups_whole_unless_told_otherwise():
    model = gl.fit_mixed("y ~ x + (1 | school)", DATA.assign(x=DATA.x.mask(DATA.index % 7 == 0)))
    by_school, by_row = gl.cross_validate(model, 12), gl.cross_validate(model, 12, cluster=False, rng=0)
    assert_allclose(by_school.predictions, gl.cross_validate(model, "school").predictions)
    assert by_row.design.endswith("rows") and by_row.scores["rmse"] < by_school.scores["rmse"]
    assert "new groups with" in repr(by_school) and not by_school.notices


def test_a_new_row_averages_over_just_the_terms_whose_groups_are_new():
    model = gl.fit_mixed("cbind(hits, 5 - hits) ~ x + (1 | school) + (1 | school:room)", DATA, "binomial")
    row = DATA[:1].assign(room="new", hits=5)
    eta, spread = model.predict(row, type="link", unseen="zero").item(), model.cov_re["school:room"].iloc[0, 0] ** 0.5
    mean = integrate.quad(lambda z: special.expit(eta + spread * z) * stats.norm.pdf(z), -10, 10)[0]
    assert spread > 0.1 and gl.glance(model, row)["deviance"] == pytest.approx(-10 * np.log(mean))
    assert gl.calibration(model, row)["predicted"].item() == pytest.approx(mean)
    with pytest.raises(gl.DataError, match="never saw"):
        gl.glance(gl.update(model, ". ~ . + f"), row.assign(f="new"))


def test_roc_allows_for_the_groups_and_says_what_it_ranks():
    found = gl.roc(BINARY)
    rows = DATA.assign(eta=BINARY.linear_predictor)
    expected = gl.roc(gl.fit("answer ~ eta", rows, "binomial", cluster="school"))
    assert (found.auc, found.std_error) == pytest.approx((expected.auc, expected.std_error))
    for each in (found, gl.roc_test(BINARY, gl.fit("answer ~ x", DATA, "binomial"))):
        assert "Obuchowski" in repr(each) and "estimated from these same rows" in repr(each)
    assert "estimated from these same rows" in gl.confusion(BINARY)._sections()[0].margins.notes[0]
    with pytest.warns(gl.GlmliteWarning, match="takes these rows as independent"):
        assert gl.roc(BINARY, DATA).auc == pytest.approx(found.auc)


def test_pool_gives_each_coefficient_its_own_degrees_of_freedom():
    """In balanced groups, 12 schools leave 11 for the intercept, and the rows leave 227 for a slope within them."""
    rows = DATA.assign(x=DATA.x - DATA.groupby("school").x.transform("mean"))
    model, complete = gl.fit_mixed("y ~ x + (1 | school)", rows), np.array([11, 227])
    assert_allclose(gl.pool([model, model])["df"], complete * (complete + 1) / (complete + 3), rtol=1e-3)
    for changed, trait in (({"formula": ". ~ . + (1 | rater)"}, "random effects"), ({"reml": False}, "method")):
        with pytest.raises(gl.GlmliteError, match=f"differ in their {trait}"):
            gl.pool([model, gl.update(model, **changed)])
