"""Responses drawn from a mixed model, and the parametric bootstrap."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.mixed_draws import DATA

import glmlite as gl
from glmlite.inference.resampling import units

SLOPES = gl.fit_mixed("y ~ x + (x | school) + (1 | school:room)", DATA, weights="t", offset="t / 2")
BINARY = gl.fit_mixed("answer ~ x + (1 | school)", DATA, "binomial", quadrature=5)


def test_new_effects_give_the_models_own_mean_and_covariance():
    draws = gl.simulate(SLOPES, 20_000, rng=0)[:30].to_numpy()
    rows = DATA[:30]
    z = np.c_[np.ones(30), rows.x]
    school, room = (np.equal.outer(*[np.array(own)] * 2) for own in (rows.school, rows.school + rows.room))
    expected = school * (z @ SLOPES.cov_re["school"].to_numpy() @ z.T) + room * SLOPES.cov_re["school:room"].iloc[0, 0]
    expected += np.diag(SLOPES.dispersion / rows.t)
    spreads = np.sqrt(np.diag(expected))
    assert_allclose((np.cov(draws) - expected) / np.outer(spreads, spreads), 0, atol=0.04)
    assert_allclose(draws.mean(axis=1), SLOPES.predict(random=False)[:30], atol=0.06)


@pytest.mark.parametrize(("random", "as_predicted"), [("new", "marginal"), (True, True), (False, False)])
def test_draws_average_to_the_prediction(random, as_predicted):
    means = gl.simulate(BINARY, 8000, random=random, rng=1).mean(axis=1)
    assert_allclose(means, BINARY.predict(random=as_predicted), atol=0.022)


def test_the_scale_of_a_gamma_models_weights_leaves_the_draws_as_varied_as_the_data():
    model = gl.fit_mixed("amount ~ x + (1 | school)", DATA, "Gamma", link="log", weights="10 * t")
    ratios = gl.simulate(model, 200, random=True, rng=0).div(model.fittedvalues, axis=0)
    assert ratios.var().mean() == pytest.approx((DATA.amount / model.fittedvalues).var(), rel=0.2)
    with pytest.raises(gl.DataError, match="takes them as repeats"):
        gl.bootstrap(model)


def test_random_is_refused_where_it_means_nothing():
    with pytest.raises(gl.GlmliteError, match=r"^random= is for a model from gl\.fit_mixed"):
        gl.simulate(gl.fit("y ~ x", DATA), random=True)
    with pytest.raises(gl.GlmliteError, match="Use one of 'new', True, False"):
        gl.simulate(BINARY, random="marginal")


def test_separated_rows_stay_certain():
    with pytest.warns(gl.SeparationWarning):
        model = gl.fit_mixed("I(answer == 'yes' & f != 'w') ~ x + f + (1 | school)", DATA, "binomial")
    assert (gl.simulate(model, 50, rng=0).any(axis=1) == (DATA.f != "w")).all()
    with pytest.warns(gl.GlmliteWarning, match="5 separated"):
        assert (gl.bootstrap(model, 5, rng=0).draws["fw"] == -np.inf).all()


def test_a_mean_out_of_range_is_not_drawn_from():
    model = gl.fit_mixed("amount ~ 0 + t + (1 | school)", DATA, "Gamma")
    with pytest.warns(gl.GlmliteWarning, match="simulate gives NaN .* inverse link"):
        draws = gl.simulate(model, 20, rng=0)
    assert draws.isna().any(axis=None) and draws.min(axis=None) > 0
    with pytest.raises(gl.GlmliteError, match=r"Every draw failed.*cannot have"):
        gl.bootstrap(model, 3, rng=0)


@pytest.mark.filterwarnings("ignore:Of 30 draws")
@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("y", "gaussian", {"weights": "w"}),
        ("y", "gaussian", {"freq_weights": "w", "reml": False}),
        ("answer", "binomial", {"freq_weights": "w", "link": "probit"}),
        ("cbind(hits, 5 - hits)", "binomial", {"weights": "w"}),
        ("I(hits / 5)", "binomial", {"weights": np.full(len(DATA), 5)}),
        ("count", "poisson", {"exposure": "t", "subset": "rater > 0"}),
        ("count", "negative.binomial", {"exposure": "t"}),
        ("amount", "Gamma", {"weights": "1 * (w > 0)", "link": "log"}),
        ("amount", "inverse.gaussian", {"link": "log"}),
    ],
)
def test_the_draws_lie_around_the_estimates(response, family, options):
    model = gl.fit_mixed(f"{response} ~ x + (1 | school:room)", DATA, family, **options)
    found = gl.bootstrap(model, 30, rng=0)
    assert not found.failed
    assert (abs(found.draws.median() - found.table["estimate"]) < found.table["std_error"]).all()
    assert_allclose(found.table["std_error"]["x"], model.bse["x"], rtol=0.4)


def test_a_draw_is_the_fit_to_its_responses_by_the_same_method():
    fits = []
    found = gl.bootstrap(BINARY, 3, statistic=lambda fit: fits.append(fit) or fit.params, rng=2)
    last = fits[-1]
    rows = DATA.assign(drawn=np.rint(last.fittedvalues + last.resid_response))
    again = gl.fit_mixed("drawn ~ x + (1 | school)", rows, "binomial", quadrature=5)
    assert last.quadrature == 5 and last.llf == pytest.approx(again.llf) != BINARY.llf
    assert_allclose(found.draws.iloc[-1], again.params)
    assert found.draws.equals(gl.bootstrap(BINARY, 3, rng=2).draws.iloc[:, :2])
    assert gl.update(last, ". ~ . - x").llf == pytest.approx(gl.update(again, ". ~ . - x").llf)
    assert last._state.data_for_predictions(None, "augment")["answer"].isna().all() and DATA.answer.notna().all()
    assert gl.glance(last, DATA)["nobs"] == len(DATA)
    for use in (
        lambda: gl.update(last, subset="rater > 0"),
        lambda: gl.update(gl.update(last, ". ~ . + t"), "I(answer == 'no') ~ ."),
    ):
        with pytest.raises(gl.GlmliteError, match="A draw's responses are in no column"):
            use()


def test_a_default_fits_draws_keep_its_number_of_nodes():
    model = gl.fit_mixed("outcome ~ time + (1 | patientID)", gl.datasets.toenail(), "binomial")
    assert model.quadrature > 1
    assert (gl.bootstrap(model, 2, statistic=lambda fit: fit.quadrature).draws == model.quadrature).all(axis=None)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(units, "_WORTH_THREADS", 0)
    one, three = (gl.update(SLOPES, control=gl.Control(threads=threads)) for threads in (1, 3))
    assert gl.bootstrap(one, 8, rng=5).draws.equals(gl.bootstrap(three, 8, rng=5).draws)


def test_singular_draws_are_counted_and_are_no_cause_for_a_warning():
    found = gl.bootstrap(gl.fit_mixed("y ~ x + (t | rater)", DATA), 12, rng=0)
    assert list(found.table.index[2:]) == ["sd_(Intercept)|rater", "sd_t|rater", "cor_t.(Intercept)|rater", "sigma"]
    at_the_edge = ~(found.draws["cor_t.(Intercept)|rater"].abs() < 1 - 1e-12)
    assert found.troubles["singular"].equals(at_the_edge) and found.singular == at_the_edge.sum() > 0
    assert repr(found).startswith("Parametric bootstrap") and "variance of zero" in repr(found)


def test_refusals():
    for cluster in ("school", False):
        with pytest.raises(gl.GlmliteError, match="resamples neither rows nor clusters"):
            gl.bootstrap(BINARY, cluster=cluster)
    with pytest.raises(gl.DataError, match="must be whole"):
        gl.bootstrap(gl.update(BINARY, freq_weights="t"))
    with pytest.warns(gl.ConvergenceWarning):
        stopped = gl.update(BINARY, control=gl.Control(maxit=1))
    with pytest.raises(gl.GlmliteError, match="did not converge"):
        gl.bootstrap(stopped)
