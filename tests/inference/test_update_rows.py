"""`update` with other data, rows or weights is the fit that the changed call would have made."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.after_fit import DATA

import glmlite as gl

FORMULA = "count ~ ns(x, 3) + f + I(z > median(z))"
HALF = DATA.iloc[::2]


def assert_same(found, expected):
    assert list(found.params.index) == list(expected.params.index)
    assert_allclose(found.params, expected.params, rtol=1e-9, atol=1e-12)
    assert_allclose(found.bse, expected.bse, rtol=1e-9)
    assert found.nobs == expected.nobs


@pytest.mark.parametrize("seed", range(25))
def test_any_changes_give_the_changed_call(seed):
    rng = np.random.default_rng(seed)
    choices = {
        "data": [DATA, HALF, DATA[DATA["f"] != "lo"]],
        "subset": [None, "x > quantile(x, 0.2)", "year > 3"],
        "weights": [None, "w", "w / mean(w)"],
        "freq_weights": [None, "times"],
        "offset": [None, "e", "scale(e) / 10"],
        "exposure": [None, "z", "z / mean(z)"],
        "contrasts": [None, {"f": "contr.sum"}],
        "cluster": [None, "site"],
    }
    first = {name: own[rng.integers(len(own))] for name, own in choices.items()}
    names = [rng.choice(["subset", "weights"]), *rng.choice(list(choices), 3)]
    changes = {name: choices[name][rng.integers(len(choices[name]))] for name in names}
    model = gl.fit(FORMULA, family="poisson", **first)
    assert_same(gl.update(model, **changes), gl.fit(FORMULA, family="poisson", **(first | changes)))


@pytest.mark.parametrize(
    "fit",
    [
        lambda data, **more: gl.fit("count ~ poly(x, 2)", data, "negative.binomial", **more),
        lambda data, **more: gl.fit_multinomial("f ~ poly(x, 2)", data, reference="mid", **more),
        lambda data, **more: gl.fit_ordinal("ordered(f) ~ poly(x, 2)", data, link="probit", **more),
    ],
)
def test_every_kind_keeps_its_settings(fit):
    assert_same(gl.update(fit(DATA), data=HALF, subset="year > 3"), fit(HALF, subset="year > 3"))


def test_a_choice_model_on_other_choosers():
    def fit(data):
        return gl.fit_choice("choice ~ scale(wait) | income", data, chooser="individual", alternative="mode")

    trips = gl.datasets.travel_mode()
    assert_same(gl.update(fit(trips), data=trips[:400]), fit(trips[:400]))


def test_rows_come_back_with_a_new_fit_only():
    model = gl.fit("count ~ x + m", DATA, "poisson")
    assert gl.update(model, ". ~ . - m").nobs == model.nobs < len(DATA)
    assert gl.update(model, ". ~ . - m", data=DATA).nobs == len(DATA)


def test_the_callers_constants_keep_their_values_but_a_new_term_reads_them_afresh():
    def doubled(x):
        return 2 * x

    models = []
    for df in (2, 4):
        models.append(gl.fit("count ~ ns(doubled(x), df)", DATA, "poisson"))
        assert len(models[-1].params) == df + 1
    found = gl.update(models[0], ". ~ . + ns(z, df)", data=HALF)
    assert_allclose(found.params, gl.fit("count ~ ns(2 * x, 2) + ns(z, 4)", HALF, "poisson").params)


def test_an_argument_that_is_given_again_reads_the_callers_variables_afresh():
    cut, mine = 3, DATA["w"].to_numpy()
    model = gl.fit("count ~ x", DATA, "poisson", subset="year > cut", weights="mine")
    cut, mine = cut + 3, 1 / mine
    expected = gl.fit("count ~ x", DATA, "poisson", subset="year > 6", weights="1 / w")
    assert_same(gl.update(model, subset="year > cut", weights="mine"), expected)


def test_a_pickled_model_is_updated_where_its_constants_are_gone():
    def fitted(df):
        return gl.fit("count ~ ns(x, df)", DATA, "poisson")

    found = gl.update(pickle.loads(pickle.dumps(fitted(3))), data=HALF)
    assert_allclose(found.params, gl.fit("count ~ ns(x, 3)", HALF, "poisson").params)


def test_arrays_stay_with_their_rows():
    model = gl.fit("count ~ x", DATA, "poisson", weights=DATA["w"].to_numpy())
    assert_same(
        gl.update(model, subset="year > 3"), gl.fit("count ~ x", DATA, "poisson", weights="w", subset="year > 3")
    )
    with pytest.raises(gl.DataError, match=r"weights was an array.*weights= again"):
        gl.update(model, data=DATA[::-1])


def test_a_matrix_takes_a_subset_but_no_data():
    X, kept = gl.model_matrix("~ x", DATA), DATA["year"] > 3
    model = gl.fit_matrix(X, DATA["count"], "poisson")
    assert_same(gl.update(model, subset=kept), gl.fit_matrix(X[kept], DATA["count"][kept], "poisson"))
    with pytest.raises(gl.GlmliteError, match="fit_matrix"):
        gl.update(model, data=X)


def test_a_kind_refuses_an_argument_that_it_lacks():
    with pytest.raises(gl.GlmliteError, match=r"no argument 'weights'. Use freq_weights="):
        gl.update(gl.fit_multinomial("f ~ x", DATA), weights="w")


def test_a_column_that_a_pickle_dropped_is_not_taken_from_the_caller():
    z = np.zeros(len(DATA))  # noqa: F841
    model = pickle.loads(pickle.dumps(gl.fit("count ~ I(x - mean(z))", DATA, "poisson")))
    with pytest.raises(gl.DataError, match="no column 'z'"):
        gl.update(model, subset="x > 1")


def test_a_built_in_function_stays_one():
    model = gl.fit("count ~ center(x)", DATA, "poisson")

    def center(x):
        return 100 * x

    assert_same(gl.update(model, data=DATA), model)


@pytest.mark.parametrize("engine", ["R", "patsy"])
def test_the_callers_arrays_are_not_matched_to_a_draws_rows(engine):
    model, extra = gl.fit("count ~ x", DATA, "poisson", engine=engine), DATA["z"].to_numpy()
    for statistic in (
        lambda fit: gl.avg_predictions(fit, weights=extra)["estimate"],
        lambda fit, extra=extra: gl.update(fit, ". ~ . + extra").params,
    ):
        with pytest.raises(gl.GlmliteError, match=r"Every draw failed.*cannot follow"):
            gl.bootstrap(model, 3, statistic=statistic)
    own = gl.bootstrap(model, 3, statistic=lambda fit: gl.avg_predictions(fit, weights=fit.fittedvalues)["estimate"])
    assert own.failed == 0
