"""A verb changes only what it is asked to, and says so when an argument has no effect."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.after_fit import DATA, births

import glmlite as gl

FITS = {
    "formula": lambda **options: gl.fit("count ~ x", DATA, "poisson", **options),
    "matrix": lambda **options: gl.fit_matrix(DATA[["x"]], DATA["count"], "poisson", **options),
    "multinomial": lambda **options: gl.fit_multinomial("f ~ x", DATA, **options),
    "ordinal": lambda **options: gl.fit_ordinal("ordered(f) ~ x", DATA, **options),
}
SITE, YEAR = DATA["site"], DATA["year"]


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize(
    ("given", "changes"),
    [
        ({"cov_type": "HC1", "cluster": SITE}, {"cluster": YEAR}),
        ({"cov_type": "HC1", "cluster": SITE}, {"cluster": None}),
        ({"cov_type": "HC0", "cluster": SITE}, {"cluster": None}),
        ({"cov_type": "HC1"}, {"cluster": SITE}),
        ({"cluster": SITE}, {"cluster": None}),
        ({"cluster": SITE}, {"cov_type": "HC1"}),
        ({"cluster": SITE}, {"control": gl.Control(maxit=50)}),
    ],
)
def test_update_gives_the_fit_with_only_those_arguments_changed(kind, given, changes):
    updated = gl.update(gl.update(FITS[kind](**given)), **changes)
    assert_allclose(updated.bse, FITS[kind](**given | changes).bse)


def test_update_does_not_give_up_hc3_for_clusters():
    assert "HC3, clustered by" in repr(gl.update(FITS["formula"](cov_type="HC3"), cluster=SITE))


@pytest.mark.parametrize(
    ("link", "changes", "expected"),
    [
        ("probit", {"family": "quasibinomial"}, "probit"),
        ("probit", {"family": gl.QuasiBinomial}, "probit"),
        ("probit", {"family": "quasibinomial", "link": "cloglog"}, "cloglog"),
        ("probit", {"family": "quasibinomial(logit)"}, "logit"),
        ("probit", {"family": gl.QuasiBinomial()}, "logit"),
        ("probit", {"family": "poisson"}, "log"),
        (None, {"family": "gaussian"}, "identity"),
    ],
)
def test_a_family_that_is_only_named_keeps_a_chosen_link(link, changes, expected):
    assert gl.update(gl.update(births(), link=link), **changes).family.link.name == expected


def test_the_path_of_a_search_cannot_be_changed():
    chosen = gl.step(births())
    before, table = chosen.path.copy(), chosen.path
    table.loc[1, "AIC"] = np.nan
    table["note"] = 1
    pd.testing.assert_frame_equal(pd.DataFrame(chosen.path), pd.DataFrame(before))
    assert births().path is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: gl.tidy(model, level=0.9), "conf_int=True"),
        (lambda model: gl.step(model, "~ age", direction="backward"), "terms to keep"),
        (lambda model: gl.add1(model, "~ . + ui + offset(ht)"), r"offset\(ht\) is not used"),
        (lambda model: gl.step(model, "ht ~ . + ui"), "ht is not used"),
        (lambda model: gl.anova(gl.update(model, ". ~ age", cov_type="HC0"), model), "different covariances"),
    ],
)
def test_an_argument_that_has_no_effect_is_named(call, message):
    with pytest.warns(gl.GlmliteWarning, match=message):
        call(births())


def test_a_formula_without_a_dot_warns_that_the_random_effects_go():
    mixed = gl.fit_mixed("Reaction ~ Days + (1 | Subject)", gl.datasets.sleepstudy())
    with pytest.warns(gl.DataWarning, match=r"plain GLM\. To keep them, add \(1 \| Subject\)"):
        assert type(gl.update(mixed, "Reaction ~ 1")) is gl.GLMResult
    assert type(gl.update(mixed, ". ~ . - (1 | Subject)")) is gl.GLMResult


@pytest.mark.parametrize("changes", [{}, {"subset": "age > 20"}])
def test_a_column_added_since_the_fit_needs_the_data_again(changes):
    births = gl.datasets.birthwt()
    model = gl.fit("bwt ~ age", births)
    births["heavy"] = births["lwt"] > 130
    with pytest.raises(gl.DataError, match=r"no column 'heavy'.*gl\.update with data="):
        gl.update(model, ". ~ . + heavy", **changes)
    assert "heavyTRUE" in gl.update(model, ". ~ . + heavy", data=births).params
