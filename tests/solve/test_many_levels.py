"""With a large factor eliminated, every answer is that of the dense matrices, and none is as large as they are."""

import json
import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from support.many_levels import both_ways, frame

import glmlite as gl

TERMS = "x + z + a + f"
DATA = frame(210)


def awkward(data):
    """With a level of one row, as the reference too, a separated level, a row's own dummy, and an aliased column."""
    codes = data["f"].cat.codes
    data = data[~(data["f"].duplicated() & codes.isin([0, 7]))].reset_index(drop=True)
    codes = data["f"].cat.codes
    top = data["grade"].where(codes != 9, 2).where((codes != 11) | (data["grade"] != 0), 1)
    changed = {"y": data["y"].where(codes != 9, 1), "grade": top, "inflated": data["inflated"].where(codes != 9, 0)}
    return data.assign(**changed, own=(data.index == 40) * 1.0, of_level=np.sin(codes), year=2e3 + data["x"])


AWKWARD = awkward(DATA)


def answers(model, data):
    def or_refusal(verb):
        try:
            return np.asarray(verb(), dtype=float)
        except gl.GlmliteError:
            return np.array(-1.0)

    found = {
        "params": model.params,
        "bse": model.bse,
        "correlations": model.cov_params() / np.outer(model.bse, model.bse),
        "vif": or_refusal(lambda: gl.vif(model)),
        "effects": or_refusal(lambda: gl.avg_predictions(model, by="a")["std_error"]),
    }
    for term in model._state.estimates.terms:
        found[term] = or_refusal(lambda term=term: gl.wald_test(model, term).statistic)
    if hasattr(model, "predict_interval"):
        found["few rows"] = or_refusal(lambda: model.predict_interval(data.head(9)))
        found["all rows"] = or_refusal(lambda: model.predict_interval(data))
    return found


def assert_same_both_ways(fit, data, rtol=2e-6):
    (eliminated, notices), (dense, dense_notices) = both_ways(lambda: answers(fit(), data))
    assert notices == dense_notices
    for name, own in eliminated.items():
        assert_allclose(own, dense[name], rtol, 1e-6 if name in ("correlations", "params") else 0, err_msg=name)


SANDWICHES = [
    {},
    {"cov_type": "HC0"},
    {"cov_type": "HC3"},
    *({"cluster": way} for way in ("f", "within", "around", "few", "many", ["within", "few"], ["many", "few"])),
    *({"cluster": way, "cov_type": "HC2"} for way in ("f", "within", "around", "many")),
    {"cluster": ["within", "many"], "cov_type": "HC3"},
    {"survey": gl.Survey(weights="w", strata="few")},
    {"survey": gl.Survey(weights="w", strata="around", cluster="within")},
]


@pytest.mark.parametrize("options", SANDWICHES, ids=str)
@pytest.mark.parametrize(
    ("formula", "family", "data"),
    [
        (f"y ~ {TERMS}", "binomial", DATA),
        ("normal ~ f", "gaussian", AWKWARD),
        ("y ~ x + own + f + of_level", "binomial", AWKWARD),
        ("normal ~ year + I(year^2) + own + f", "gaussian", AWKWARD),
        ("counts ~ 0 + a + x:f", "poisson", DATA),
    ],
    ids=["plain", "alone", "separated", "collinear", "slopes"],
)
def test_a_glms_covariances(formula, family, data, options):
    assert_same_both_ways(lambda: gl.fit(formula, data, family, **options), data)


SMALLER = frame(205, 40, 1)
KINDS = {
    "ordinal": lambda data, **options: gl.fit_ordinal(f"grade ~ {TERMS}", data, **options),
    "multinomial": lambda data, **options: gl.fit_multinomial(f"grade ~ {TERMS}", data, **options),
    "zero_inflated": lambda data, **options: gl.fit_zero_inflated(f"inflated ~ {TERMS} | x", data, **options),
    "hurdle": lambda data, **options: gl.fit_hurdle(f"inflated ~ {TERMS}", data, **options),
    "beta": lambda data, **options: gl.fit_beta(f"share ~ {TERMS} | 0 + z + f", data, **options),
    "beta_binomial": lambda data, **options: gl.fit_beta_binomial(f"cbind(s, t) ~ {TERMS}", data, **options),
}


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"cluster": "many"}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_other_likelihoods(kind, options):
    assert_same_both_ways(lambda: KINDS[kind](SMALLER, **options), SMALLER, 1e-5)


@pytest.mark.parametrize("kind", ["ordinal", "multinomial", "hurdle"])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}], ids=str)
def test_other_likelihoods_with_separated_and_aliased_levels(kind, options):
    """In one level the multinomial's reference never occurs, so two of its coefficients run off together."""
    data = awkward(frame(45, 60, 2))
    data = data[~data["f"].isin(["L0000", "L0007"])]
    fit, response = getattr(gl, f"fit_{kind}"), "inflated" if kind == "hurdle" else "grade"
    data = pd.concat([data] * 2, ignore_index=True)
    assert_same_both_ways(lambda: fit(f"{response} ~ x + f + of_level", data, **options), data, 1e-5)


@pytest.mark.parametrize("kind", ["ordinal", "multinomial", "zero_inflated"])
def test_refits_of_other_likelihoods(kind):
    data = frame(66, 40, 3)

    def refits():
        model = KINDS[kind](data)
        tables = [gl.drop1(model, test=test) for test in ("Chisq", "Rao")]
        name = next(name for name in model.params.index if name.endswith("fL0003"))
        return np.r_[*(table.iloc[1:, -2] for table in tables), model.conf_int(name).iloc[0]]

    (eliminated, _), (dense, _) = both_ways(refits)
    assert np.isfinite(eliminated).all()
    assert_allclose(eliminated, dense, 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "within", "correlation": "exchangeable"},
        {"cluster": "within", "correlation": "ar1", "time": "rank", "cov_type": "HC3"},
        {"cluster": "many", "correlation": "independence"},
        {"cluster": "many", "correlation": "exchangeable"},
    ],
    ids=str,
)
@pytest.mark.parametrize("terms", [TERMS, "a + x:f"])
def test_gee(terms, options):
    data = frame(66, 40).assign(rank=lambda own: own.groupby("within").cumcount())
    assert_same_both_ways(lambda: gl.fit_gee(f"counts ~ {terms}", data, "poisson", **options), data)


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cluster": "within"}, {"cluster": "many"}], ids=str)
def test_what_firths_penalty_leaves_in_the_scores_counts_as_noise_alike(options):
    data = pd.concat([AWKWARD, DATA[DATA["f"] == "L0000"].head(3)], ignore_index=True)
    (eliminated, _), (dense, _) = both_ways(
        lambda: gl.fit("y ~ x + f", data, "binomial", method="firth", **options).bse
    )
    assert eliminated.notna().sum() > 100
    assert_allclose(eliminated, dense, 1e-6)


def test_a_prior_in_a_sandwich():
    prior = scipy.stats.norm(0, 2)
    assert_same_both_ways(lambda: gl.fit("y ~ x + z + f", AWKWARD, "binomial", prior=prior, cov_type="HC0"), AWKWARD)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "many"}], ids=str)
def test_a_term_is_tested_together_with_equations(options):
    def tests():
        model = gl.fit(f"y ~ {TERMS}", DATA, "binomial", **options)
        found = [gl.wald_test(model, ["f", "x = ab", implied]) for implied in ("fL0001 = fL0002", "x + fL0003 = ab")]
        found += [gl.wald_test(model, ["a", "fL0001 = fL0002"])]
        with pytest.raises(gl.GlmliteError, match="contradict"):
            gl.wald_test(model, ["f", "fL0001 = 1"])
        return [(test.statistic, test.df) for test in found]

    (eliminated, _), (dense, _) = both_ways(tests)
    assert [df for _, df in eliminated] == [210, 210, 4]
    assert_allclose(eliminated, dense, 1e-6)


@pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")
@pytest.mark.parametrize("options", SANDWICHES, ids=str)
def test_a_saved_sandwich_is_the_same(options, tmp_path):
    model = gl.fit("normal ~ x + own + f", AWKWARD, **options)
    model.save(tmp_path / "model.json")
    assert_allclose(gl.load(tmp_path / "model.json").cov_params(), model.cov_params(), 1e-7, 1e-12)


def test_a_saved_multinomial_is_the_same(tmp_path):
    model = KINDS["multinomial"](SMALLER)
    model.save(tmp_path / "model.json")
    assert gl.load(tmp_path / "model.json").bse.equals(model.bse)


@pytest.mark.parametrize("way", ["few", "many"])
def test_a_saved_sandwich_holds_no_clusters_scores(way, tmp_path):
    """A cluster's one row in a level would give away that row's residual."""
    model = gl.fit("normal ~ f", frame(100, 10), cluster=way)
    model.save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())["model"]["covariance"]
    written = np.abs(np.r_[saved["root"]["values"], saved.get("sparse", {}).get("entries", {}).get("values", [])])
    covariance = model._state.covariance
    scores = np.abs(covariance.sparse[np.flatnonzero(covariance.sparse_scales > 0)].data)
    assert len(scores) > 500
    assert not np.isin(scores.round(12), written.round(12)).any()


def test_a_pickle_of_a_fit_to_files_holds_no_clusters_scores(tmp_path):
    frame(100, 10).to_parquet(tmp_path / "rows.parquet")
    model = gl.fit("normal ~ f", dd.read_parquet(tmp_path / "rows.parquet"), cluster="many")
    errors, covariance, pickled = model.bse, model._state.covariance, pickle.dumps(model)
    scores = covariance.sparse[np.flatnonzero(covariance.sparse_scales > 0)].data
    assert len(scores) > 500
    assert not any(score.tobytes() in pickled for score in scores)
    assert_allclose(pickle.loads(pickled).bse, errors)


LARGE = frame(2500, 20)
STEPS = {
    **{
        str(options): lambda options=options: gl.fit(f"counts ~ {TERMS}", LARGE, "poisson", **options)
        for options in SANDWICHES
        if not ("cov_type" in options and "many" in str(options))
    },
    "gee": lambda: gl.fit_gee(f"counts ~ {TERMS}", LARGE, "poisson", cluster="within", correlation="exchangeable"),
    "ordinal": lambda: KINDS["ordinal"](LARGE, cluster="few"),
    "beta": lambda: gl.fit_beta(f"share ~ {TERMS}", LARGE, cov_type="HC0"),
}


@pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")
@pytest.mark.parametrize("step", STEPS)
def test_no_matrix_of_the_levels_is_formed(step):
    gl.emmeans(gl.fit("y ~ a", DATA, "binomial"), "a")  # Its imports are not to be counted.
    tracemalloc.start()
    try:
        model = STEPS[step]()
        model.summary(), gl.emmeans(model, "a"), gl.wald_test(model, "x")
        if step not in KINDS:
            gl.emmeans(model, "f")
        if "'many'" not in step:
            gl.wald_test(model, "f")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2500**2
