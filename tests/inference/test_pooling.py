"""Rubin's rules: against mice, and on models that must not be pooled."""

import numpy as np
import pandas as pd
import pytest
from inference.test_bootstrap import BIRTHS, DATA, FITS, R
from numpy.testing import assert_allclose

import glmlite as gl

FILLED = [
    BIRTHS.assign(lwt=BIRTHS["lwt"].astype(float).mask(BIRTHS["age"] < 20, 60 + 15 * i + (i - 2) * BIRTHS["bwt"] / 100))
    for i in range(1, 5)
]
NOISY = [DATA.assign(x=DATA["x"] + np.random.default_rng(i).normal(0, 0.3, len(DATA))) for i in range(3)]


@pytest.mark.parametrize(("family", "response"), [("binomial", "low"), ("gaussian", "bwt")])
def test_agrees_with_mice(family, response):
    models = [gl.fit(f"{response} ~ lwt + smoke", data, family) for data in FILLED]
    table = gl.pool(models)
    assert_allclose(table, R["pool"][family], 1e-6)
    assert table.index.name == "term"
    ends = ["estimate", "conf_low", "conf_high"]
    assert_allclose(gl.pool(iter(models), exponentiate=True)[ends][1:], np.exp(table[ends][1:]))


@pytest.mark.parametrize("name", ["clusters", "theta", "aliased", "multinomial", "ordinal"])
def test_any_kind_with_its_own_covariance(name, tmp_path):
    models = [FITS[name](data) for data in NOISY]
    values, errors = np.array([own.params for own in models]), np.array([own.bse for own in models])
    models[1].save(tmp_path / "model.json")
    table = gl.pool([models[0], gl.load(tmp_path / "model.json"), models[2]])
    assert_allclose(table["std_error"] ** 2, np.mean(errors**2, axis=0) + 4 / 3 * values.var(axis=0, ddof=1))


def test_coefficients_are_matched_by_what_they_are():
    expected = gl.pool([gl.fit("amount ~ x * g", data) for data in NOISY[:2]])
    reordered = NOISY[1].assign(g=pd.Categorical(DATA["g"], list("acb")))
    assert_allclose(gl.pool([gl.fit("amount ~ x * g", NOISY[0]), gl.fit("amount ~ g * x", reordered)]), expected)


@pytest.mark.parametrize(
    "term", ["ns(w, 3) + x", "poly(w, 2) + x", "poly(x, 2, raw = TRUE)", "ns(x, knots = 0, Boundary.knots = c(-4, 4))"]
)
def test_a_basis_that_all_share(term, tmp_path):
    gl.fit(f"amount ~ {term}", NOISY[0]).save(tmp_path / "model.json")
    models = [gl.load(tmp_path / "model.json"), gl.fit(f"amount ~ {term}", NOISY[1][::-1])]
    assert_allclose(gl.pool(models)["estimate"], (models[0].params + models[1].params) / 2)


@pytest.mark.parametrize("term", ["ns(x, 3)", "poly(x, 2)", "scale(x)", "I(x - mean(x))", "ns(x, knots = 0)"])
def test_a_basis_that_each_learned(term):
    with pytest.raises(gl.GlmliteError, match="other knots or constants in model 2"):
        gl.pool([gl.fit(f"amount ~ {term}", data) for data in NOISY])


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_a_basis_that_a_library_learned(engine):
    table = gl.pool([gl.fit("amount ~ x + C(g) + center(w)", data, engine=engine) for data in NOISY])
    assert_allclose(table.loc["x"], gl.pool([gl.fit("amount ~ x + g + w", data) for data in NOISY]).loc["x"])
    with pytest.raises(gl.GlmliteError, match="other knots or constants in model 2"):
        gl.pool([gl.fit("amount ~ center(x)", data, engine=engine) for data in NOISY])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("amount ~ x + g + w", {}, "has 'w'"),
        ("w ~ x + g", {}, "response"),
        ("amount ~ x + g", {"family": "Gamma"}, "kind"),
        ("amount ~ x + g + offset(w)", {}, "offsets"),
        ("amount ~ x + g", {"cov_type": "HC1"}, "covariance"),
        ("amount ~ x + g", {"contrasts": {"g": "contr.sum"}}, "levels or contrasts"),
        ("amount ~ x + g", {"subset": "g != 'a'"}, "levels or contrasts"),
        ("amount ~ x + g", {"weights": "g != 'a'"}, "aliased in only some"),
    ],
)
def test_other_models_are_refused(formula, options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.pool([gl.fit("amount ~ x + g", DATA), gl.fit(formula, DATA, **options)])


def test_too_few_models_and_separation():
    model = FITS["logit"](DATA)
    for given, message in ((model, "a list of fitted models"), ([model], "two or more"), ([model, 3], "not an int")):
        with pytest.raises(gl.GlmliteError, match=message):
            gl.pool(given)
    with pytest.warns(gl.SeparationWarning):
        separated = FITS["logit"](DATA.assign(hit=DATA["hit"] & (DATA["g"] != "c")))
    with pytest.warns(gl.SeparationWarning, match="gc infinite in some"):
        assert gl.pool([model, separated])["p_value"].isna().tolist() == [False, False, False, True]


def test_every_way_of_clustering_must_be_shared():
    births = gl.datasets.birthwt()
    one, two = (gl.fit("low ~ smoke", births, "binomial", cluster=ways) for ways in ("age", "age + lwt"))
    with pytest.raises(gl.GlmliteError, match="differ in their covariance"):
        gl.pool([one, two])
    assert len(gl.pool([two, gl.update(two, subset="age > 20")])) == 2
