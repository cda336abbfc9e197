"""The bootstrap: against R, against plain refits of each draw's rows, and where draws go wrong."""

import json
import pickle
import threading
import warnings
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl
from glmlite.engine import progress

R = json.loads((Path(__file__).parents[1] / "reference" / "validation.json").read_text("utf-8"))
BIRTHS = gl.datasets.birthwt()
CHOICE = partial(gl.fit_choice, "choice ~ wait + gcost", chooser="individual", alternative="mode")


def simulated(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=rows), rng.choice(list("abc"), rows)
    mean = np.exp(0.4 * x + 0.3 * (g == "b"))
    data = pd.DataFrame({"x": x, "g": g, "w": rng.uniform(1, 3, rows), "firm": rng.integers(25, size=rows)})
    return data.assign(
        hit=rng.random(rows) < mean / (1 + mean),
        count=rng.negative_binomial(2, 2 / (2 + 3 * mean)),
        amount=rng.gamma(3, mean),
        grade=np.digitize(x + rng.logistic(size=rows), [-1, 1]),
        row=np.arange(rows),
    )


DATA = simulated()


def fits_of(model, n=6, **options):
    fits = []
    gl.bootstrap(model, n, statistic=lambda fit: fits.append(fit) or 0, rng=1, **options)
    return fits[1:]


def test_agrees_with_boot():
    table = gl.bootstrap(gl.fit("low ~ lwt + smoke", BIRTHS, "binomial"), 10_000, rng=0).table
    errors = np.array(R["bootstrap"]["std_error"])
    assert_allclose(table["std_error"], errors, 0.04)
    assert_allclose(
        (table[["conf_low", "conf_high"]] - np.array(R["bootstrap"]["interval"])) / errors[:, None], 0, atol=0.15
    )
    assert table.index.name == "term" and table.columns.tolist() == ["estimate", "std_error", "conf_low", "conf_high"]


FITS = {
    "logit": partial(gl.fit, "hit ~ x + g", family="binomial"),
    "probit": partial(gl.fit, "hit ~ x * g", family="binomial", link="probit"),
    "cauchit": partial(gl.fit, "hit ~ x", family="binomial", link="cauchit"),
    "firth": partial(gl.fit, "hit ~ x + g", family="binomial", method="firth"),
    "trials": partial(gl.fit, "cbind(count, 3) ~ x", family="binomial"),
    "offset": partial(gl.fit, "count ~ x + g + offset(log(w))", family="poisson"),
    "theta": partial(gl.fit, "count ~ x", family="negative.binomial"),
    "gamma": partial(gl.fit, "amount ~ x + g", family="Gamma", weights="w"),
    "scaled": partial(gl.fit, "I(amount * 1e-9) ~ I(1e6 + 1e3 * x) + g", weights="w"),
    "aliased": partial(gl.fit, "amount ~ x + I(2 * x) + g", family="Gamma", link="log"),
    "subset": partial(gl.fit, "amount ~ ifelse(x > 1, NA, x)", subset="w > 1.2", cov_type="HC3"),
    "clusters": partial(gl.fit, "count ~ x + g", family="poisson", cluster="firm"),
    "multinomial": partial(gl.fit_multinomial, "grade ~ x + g"),
    "ordinal": partial(gl.fit_ordinal, "grade ~ x + g"),
}


@pytest.mark.filterwarnings("ignore::glmlite.DataWarning")
@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("rows", [150, 5000])
def test_a_draw_is_a_fit_to_its_rows(name, rows):
    data = simulated(rows)
    model = FITS[name](data)
    draws = gl.bootstrap(model, 3, rng=1).draws
    for fit, drawn in zip(fits_of(model, 3), draws.to_numpy(), strict=True):
        again = FITS[name](data.loc[fit.fittedvalues.index].reset_index(drop=True))
        for found in (drawn, fit.params):
            assert_allclose((found - again.params) / model.bse, 0 * model.params, atol=2e-3)


def test_a_statistic_averages_over_the_drawn_rows():
    model = FITS["logit"](DATA)

    def effects(fit):
        return gl.avg_comparisons(fit, "g")["estimate"]

    found = gl.bootstrap(model, 6, statistic=effects, rng=1)
    assert_allclose(found.table["estimate"], effects(model))
    for fit, drawn in zip(fits_of(model), found.draws.to_numpy(), strict=True):
        rows = DATA.loc[fit.fittedvalues.index].reset_index(drop=True)
        assert_allclose(drawn, effects(FITS["logit"](rows)), atol=1e-9)
        assert_allclose(fit.predict().mean(), rows["hit"].mean())
        assert_allclose(gl.update(fit, ". ~ . - g").params, gl.fit("hit ~ x", rows, "binomial").params)


def test_a_basis_is_kept():
    model = gl.fit("amount ~ ns(x, 3)", DATA)
    basis = np.c_[np.ones(len(DATA)), gl.model_matrix("~ ns(x, 3) - 1", DATA)]
    for fit in fits_of(model):
        rows = fit.fittedvalues.index
        assert_allclose(fit.params, np.linalg.lstsq(basis[rows], DATA["amount"][rows], rcond=None)[0])


def test_frequency_weights_stand_for_observations():
    housing = gl.datasets.housing()
    model = gl.fit("I(Sat == 'High') ~ Cont", housing, "binomial", freq_weights="Freq")
    assert_allclose(gl.bootstrap(model, 2000, rng=0).table["std_error"], model.bse, 0.06)
    for fit, drawn in zip(fits_of(model), gl.bootstrap(model, 6, rng=1).draws.to_numpy(), strict=True):
        assert fit.nobs == gl.glance(fit, housing)["nobs"] == 1681
        assert_allclose(fit.params, drawn, atol=1e-6)
    with pytest.raises(gl.DataError, match="whole numbers"):
        gl.bootstrap(gl.fit("amount ~ x", DATA, freq_weights="w"))


def test_merged_rows_and_rows_without_weight():
    data = simulated(4000).assign(w=lambda rows: (rows["row"] % 4 > 0) * 1.0)
    model = gl.fit("hit ~ g", data, "binomial", weights="w")
    fits = fits_of(model)
    assert {fit.nobs for fit in fits} == {3000}
    assert_allclose(gl.bootstrap(model, 6, rng=1).draws, [fit.params for fit in fits], atol=1e-5)


def test_clusters_are_drawn_whole_and_told_apart():
    copied = DATA.loc[DATA.index.repeat(4)].reset_index(drop=True)
    model = gl.fit("amount ~ x", copied, cluster="row")
    table = gl.bootstrap(model, 1000, rng=0).table
    assert_allclose(table["std_error"], model.bse, 0.1)
    assert "150 clusters, by row" in repr(table)
    assert table.equals(gl.bootstrap(gl.fit("amount ~ x", copied), 1000, cluster=copied["row"], rng=0).table)
    assert_allclose(gl.bootstrap(model, 1000, cluster=False, rng=0).table["std_error"], model.bse / 2, 0.1)
    assert all("(150 groups)" in repr(fit.summary()) for fit in fits_of(model))


def test_choosers_are_drawn_whole():
    trips = gl.datasets.travel_mode()
    model = CHOICE(trips.sample(frac=1, random_state=0))
    for fit, drawn in zip(fits_of(model), gl.bootstrap(model, 6, rng=1).draws.to_numpy(), strict=True):
        assert fit.nobs == len(fit.predict()) == 210
        assert_allclose(fit.params, drawn, 1e-6)
    for fit in fits_of(CHOICE(trips, cluster="income"), 3):
        assert fit.nobs == len(fit.predict()) and f"({trips['income'].nunique()} groups)" in repr(fit.summary())
    with pytest.raises(gl.DataError, match="differs between one chooser's rows"):
        gl.bootstrap(model, cluster="mode")
    assert trips.equals(gl.datasets.travel_mode())


@pytest.mark.parametrize("statistic", [None, lambda fit: fit.params])
@pytest.mark.parametrize("rows", [150, 6000])
def test_an_absent_reference_changes_no_meaning(statistic, rows):
    data = simulated(rows)
    data.loc[:1, "g"] = "0 first"
    data.loc[:1, "amount"] += 100
    with pytest.warns(gl.GlmliteWarning, match="lacked a level"):
        found = gl.bootstrap(gl.fit("amount ~ x + g", data), 40, statistic=statistic, rng=0)
    lacking = found.troubles["deficient"]
    assert found.deficient == lacking.sum() > 0 and "lacked a level" in repr(found)
    assert found.draws[lacking].drop(columns="x").isna().all(axis=None) and found.draws["x"].notna().all()
    assert (found.draws.loc[~lacking, "gb"] < -90).all()


@pytest.mark.parametrize("rows", [150, 6000])
def test_separated_draws_are_counted(rows):
    data = simulated(rows).assign(hit=lambda own: own["hit"].where(own["g"] != "c", False))
    data.loc[data.index[data["g"] == "c"][:2], "hit"] = True
    with pytest.warns(gl.GlmliteWarning, match="separated"):
        found = gl.bootstrap(FITS["logit"](data), 60, rng=0)
    assert found.troubles["separated"].equals(found.draws["gc"] == -np.inf) and found.separated > 2
    assert found.table.loc["gc", "conf_low"] == -np.inf and np.isfinite(found.table["std_error"]).all()


@pytest.mark.parametrize("seed", range(12))
def test_stacks_agree_with_whole_fits_on_awkward_data(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([15, 40, 400])
    data = pd.DataFrame({"x": rng.lognormal(0, 1.5, rows), "rare": np.arange(rows) < 3, "z": rng.normal(size=rows)})
    family, link = [("binomial", "logit"), ("binomial", "cloglog"), ("poisson", "log"), ("poisson", "sqrt")][seed % 4]
    data["y"] = rng.random(rows) < 1 / (1 + np.exp(-3 * data["z"])) if family == "binomial" else rng.poisson(1, rows)
    with warnings.catch_warnings(action="ignore", category=gl.GlmliteWarning):
        model = gl.fit("y ~ x + z + rare", data, family, link=link, control=gl.Control(epsilon=1e-12))
        quick, whole = (gl.bootstrap(model, 30, statistic=own, rng=0) for own in (None, lambda fit: fit.params))
    assert quick.troubles.equals(whole.troubles)
    assert_allclose(quick.draws, whole.draws, 1e-3, 1e-4)


def test_a_seed_gives_the_same_draws_on_any_threads():
    data = simulated(20_000)
    for statistic in (None, lambda fit: fit.bse):
        one, three = (
            gl.bootstrap(FITS["logit"](data, control=gl.Control(threads=threads)), 20, statistic=statistic, rng=3)
            for threads in (1, 3)
        )
        assert one.draws.equals(three.draws)


def test_the_statistic_runs_in_the_callers_thread_and_can_be_interrupted(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "_show", print)
    callers, before = [], threading.active_count()

    def statistic(fit):
        callers.append(threading.current_thread())
        if len(callers) == 5:
            raise KeyboardInterrupt
        return 0

    model = FITS["logit"](simulated(20_000), control=gl.Control(threads=2))
    with pytest.raises(KeyboardInterrupt):
        gl.bootstrap(model, 100_000, statistic=statistic)
    assert set(callers) == {threading.current_thread()} and threading.active_count() == before
    assert "draw 1 of 100000" in capsys.readouterr().out


@pytest.mark.parametrize("statistic", [None, lambda fit: fit.params])
@pytest.mark.parametrize("rare", [-1, 1.5])
def test_an_absent_ordered_outcome_leaves_the_slopes(statistic, rare):
    data = DATA.assign(grade=DATA["grade"].astype(float).mask(DATA["row"] == 3, rare))
    model = FITS["ordinal"](data)
    with pytest.warns(gl.GlmliteWarning, match="lacked a level"):
        found, fits = gl.bootstrap(model, 12, statistic=statistic, rng=1), fits_of(model, 12)
    for fit, drawn in zip(fits, found.draws.to_numpy(), strict=True):
        again = FITS["ordinal"](data.loc[fit.fittedvalues.index])
        assert_allclose(drawn, again.params.reindex(model.params.index), atol=1e-6)


def test_failures_are_counted():
    model = gl.fit("amount ~ x", DATA)

    def statistic(fit):
        return {"<b>": 1 / int(fit.params["x"] >= model.params["x"])}

    with pytest.warns(gl.GlmliteWarning, match="failed .* ZeroDivisionError"):
        found = gl.bootstrap(model, 20, statistic=statistic, rng=0)
    assert 0 < found.failed == found.draws["<b>"].isna().sum() < 20
    assert "&lt;b&gt;" in found._repr_html_() and "failed" in found._repr_html_()
    with pytest.raises(gl.GlmliteError, match="Every draw failed"):
        gl.bootstrap(model, 5, statistic=lambda fit: 1 / (fit is model))


def test_matrices_and_pickles():
    model = gl.fit("amount ~ 0 + x + w", DATA, weights=DATA["w"].to_numpy())
    expected = gl.bootstrap(model, 5, rng=0).draws
    matrix = gl.fit_matrix(DATA[["x", "w"]].to_numpy(), DATA["amount"], weights=DATA["w"])
    for other in (matrix, pickle.loads(pickle.dumps(model))):
        for statistic in (None, lambda fit: fit.params):
            assert_allclose(gl.bootstrap(other, 5, statistic=statistic, rng=0).draws, expected, 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 1}, "n=1"),
        ({"level": 95}, "level=95"),
        ({"rng": "a"}, "rng="),
        ({"statistic": "mean"}, "must be a function"),
        ({"statistic": gl.tidy}, "Pick one"),
        ({"statistic": lambda fit: fit.formula}, "must return numbers"),
        ({"cluster": "firm + g"}, "one way of clustering"),
        ({"cluster": "ifelse(x > 0, NA, firm)"}, "is missing in"),
        ({"cluster": np.ones(150)}, "has 1 cluster"),
        ({"cluster": np.arange(9)}, "length 9"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.bootstrap(gl.fit("amount ~ x", DATA), **options)


@pytest.mark.parametrize("verb", [gl.bootstrap, gl.cross_validate])
def test_resampling_needs_rows_in_memory(verb, tmp_path):
    with pytest.raises(gl.GlmliteError, match=verb.__name__):
        verb(gl.fit("amount ~ x", dd.from_pandas(DATA, npartitions=2)))
    gl.fit("amount ~ x", DATA).save(tmp_path / "model.json")
    with pytest.raises(gl.GlmliteError, match="loaded model"):
        verb(gl.load(tmp_path / "model.json"))
