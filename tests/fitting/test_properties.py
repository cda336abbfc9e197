"""What must hold of any fit, however the same data are laid out."""

import pytest
from numpy.testing import assert_allclose
from support.likelihoods import log_likelihood, simulated

import glmlite as gl

MODELS = [
    ("hit", {"family": "binomial", "link": "logit"}),
    ("hit", {"family": "binomial", "link": "cloglog"}),
    ("count", {"family": "poisson", "link": "log"}),
    ("amount", {"family": "Gamma", "link": "log"}),
    ("amount", {"family": "Gamma", "link": "identity"}),
]
OTHERS = [("amount", {}), ("hit", {"family": "binomial", "method": "firth"})]
every_model = pytest.mark.parametrize(("response", "options"), MODELS + OTHERS)


@pytest.fixture(params=range(3))
def data(request):
    return simulated(request.param, rows=150)


def assert_same(model, other, rtol=1e-6):
    assert_allclose(model.params, other.params, rtol=rtol, atol=rtol)
    assert_allclose(model.bse, other.bse, rtol=rtol)


@every_model
def test_row_order(data, response, options):
    formula = f"{response} ~ x + g"
    assert_same(gl.fit(formula, data, **options), gl.fit(formula, data.sample(frac=1, random_state=0), **options))


@every_model
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_rescaling_a_column(data, response, options, scale):
    model, scaled = (gl.fit(f"{response} ~ x + g", rows, **options) for rows in (data, data.assign(x=data.x * scale)))
    assert_allclose(scaled.tvalues, model.tvalues, atol=1e-6)
    assert scaled.params.x * scale == pytest.approx(model.params.x)


@every_model
def test_repeated_rows_are_frequency_weights(data, response, options):
    weighted = gl.fit(f"{response} ~ x + g", data, freq_weights="w", **options)
    repeated = gl.fit(f"{response} ~ x + g", data.loc[data.index.repeat(data.w)], **options)
    assert_same(weighted, repeated)
    assert (weighted.aic, weighted.df_resid) == pytest.approx((repeated.aic, repeated.df_resid))


@every_model
def test_factor_codes_are_dummy_columns(data, response, options, monkeypatch):
    dense = gl.fit(f"{response} ~ x * h + g", data, **options)
    monkeypatch.setattr("glmlite.formula.model_matrix.SMALL_DESIGN", 0)
    assert_same(dense, gl.fit(f"{response} ~ x * h + g", data, **options))


@pytest.mark.parametrize("method", ["ml", "firth"])
@pytest.mark.parametrize("link", ["logit", "probit", "log"])
def test_grouped_and_ungrouped_trials(data, link, method):
    cells = data.groupby(["g", "h"], as_index=False).hit.agg(["sum", "size"]).rename(columns={"sum": "k", "size": "n"})
    options = {"family": "binomial", "link": link, "method": method, "control": gl.Control(epsilon=1e-12)}
    assert_same(gl.fit("cbind(k, n - k) ~ g + h", cells, **options), gl.fit("hit ~ g + h", data, **options), rtol=1e-4)


@pytest.mark.parametrize(("response", "options"), MODELS)
def test_the_score_is_zero_at_the_estimate(data, response, options):
    model = gl.fit(f"{response} ~ x + g", data, weights="w", offset="o", control=gl.Control(epsilon=1e-14), **options)
    y, eta = data[response].to_numpy(), model.linear_predictor.to_numpy()
    above, below = (log_likelihood(**options, y=y, eta=eta + step) for step in (1e-6, -1e-6))
    score = (data.w * (above - below) / 2e-6) @ gl.model_matrix("~ x + g", data)
    assert_allclose(score, 0, atol=1e-4)
