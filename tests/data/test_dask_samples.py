"""A large Dask frame is fitted from a sample in a few reads, and gives what the same rows give in memory."""

import gc
import pickle
import warnings
from collections import Counter
from uuid import uuid4

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import glmlite as gl
from glmlite.engine.rows import Block, blocks_in
from glmlite.fitting.frames.partitioned import PartitionedFrame
from glmlite.formula import sampled_rows

ROWS = 120_000
# One partition is empty, and two are tiny.
CUTS = [0, 3, 3, 20_000, 30_000, 75_000, ROWS - 50, ROWS]
RARE = slice(40_000, 40_040)
BINOMIAL = {"family": "binomial"}
# R's own tolerance leaves its standard errors one step old.
EXACT = gl.Control(epsilon=1e-13)


def simulated():
    rng = np.random.default_rng(3)
    x, z = rng.normal(size=(2, ROWS))
    g = rng.choice(["a", "b", "c"], ROWS)
    dummy = np.zeros(ROWS)
    dummy[RARE] = 1
    eta, skewed, size = 0.6 * x - 0.3 * z + 0.4 * (g == "b"), rng.pareto(1.5, ROWS), rng.lognormal(0, 1.5, ROWS)
    y, rare = ((rng.random(ROWS) < expit(eta + low * (1 - dummy) + 0.02 * skewed)) * 1 for low in (-0.5, -7))
    trials = rng.integers(1, 20, ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "level": np.where(dummy, "0 rare", g),
            "dummy": dummy,
            "skewed": skewed,
            "stamp": 1.7e9 + 1e5 * rng.normal(size=ROWS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
            "gaps": np.where(np.arange(ROWS) < 10, np.nan, z),
            "size": size,
            "times": rng.integers(0, 20, ROWS),
            "site": rng.integers(0, 100, ROWS),
            "y": y,
            "rare": rare,
            "label": np.where(rare, "yes", "no"),
            "never": y * (1 - dummy),
            "trials": trials,
            "successes": rng.binomial(trials, expit(eta - 2)),
            "count": rng.poisson(size * np.exp(eta + rng.normal(size=ROWS))),
            "amount": rng.gamma(2, np.exp(eta)),
        }
    )


DATA = simulated()


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """The share of the rows that a million would give."""
    monkeypatch.setattr(sampled_rows, "_ROWS", 8000)


def counted(data, cuts=CUTS):
    """The frame, and how often each of its partitions has been read."""
    reads = Counter()

    def piece(at, _):
        reads[at] += 1
        return data[cuts[at] : cuts[at + 1]]

    # Without a name of its own, Dask would give back an earlier frame of the same rows.
    return dd.from_map(piece, range(len(cuts) - 1), args=[uuid4().hex], meta=data[:0]), reads


def fitted(formula, data, **options):
    """The fit, and the messages of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return gl.fit(formula, data, **options), [str(each.message) for each in caught]


def reads_of_same_fit(formula, data=DATA, **options):
    frame, reads = counted(data)
    found, said = fitted(formula, frame, **options)
    str(found.summary()), gl.glance(found), found.llnull
    most = max(reads.values())
    expected, warned = fitted(formula, data, **options, control=EXACT)
    assert said == warned and found.converged
    finite = np.isfinite(expected.params)
    assert found.params[~finite].equals(expected.params[~finite])
    assert ((found.params - expected.params) / expected.bse)[finite].abs().max() < 1e-4
    np.testing.assert_allclose(found.bse, expected.bse, rtol=2e-4)
    for name in ("deviance", "null_deviance", "aic", "llnull", "nobs", "df_resid", "df_null"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, err_msg=name)
    for name in ("pearson_chi2", "dispersion"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=2e-4, err_msg=name)
    return most


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + g", BINOMIAL),
        ("rare ~ x + z + level", BINOMIAL),
        ("label ~ x + gaps + dummy", BINOMIAL),
        ("rare ~ 0 + g + skewed + stamp + day", BINOMIAL),
        ("y ~ x * level + factor(site)", BINOMIAL),
        ("rare ~ 1", BINOMIAL),
        ("rare ~ x + level", {"family": "binomial", "link": "probit", "freq_weights": "times"}),
        ("y ~ x + level", {"family": "binomial", "link": "cloglog", "weights": "size", "subset": "z < 2"}),
        ("cbind(successes, trials - successes) ~ x + level", BINOMIAL),
        ("count ~ x + level", {"family": "poisson", "exposure": "size"}),
        ("amount ~ x + g", {"family": "poisson"}),
        ("count ~ x + skewed + offset(log(size))", {"family": "quasipoisson"}),
        ("count ~ x + level", {"family": gl.NegativeBinomial(theta=0.5)}),
        ("amount ~ x + level", {"family": "Gamma", "link": "log", "weights": "size"}),
        ("amount ~ x + level + stamp", {"weights": "size", "freq_weights": "times"}),
        ("y ~ x", {}),
        ("I(y * amount) ~ x + g", {"family": gl.Tweedie(power=1.5)}),
        ("rare ~ x + level", {"family": "binomial", "cov_type": "HC3"}),
        ("rare ~ x + g", {"family": "binomial", "cluster": ["site", "times"]}),
        ("y ~ x + level + dummy", BINOMIAL),
        ("never ~ x + level", BINOMIAL),
        ("I(count * (1 - dummy)) ~ x + dummy", {"family": "quasipoisson", "exposure": "size"}),
    ],
)
def test_a_fit_and_its_summary_take_five_reads_at_most(formula, options):
    assert reads_of_same_fit(formula, **options) <= 5


@pytest.mark.parametrize("column", ["rare", "x", "level"])
def test_sorted_files(column):
    assert reads_of_same_fit("rare ~ x + z + level", DATA.sort_values(column), **BINOMIAL) <= 4


def with_one_row(**values):
    """The data with other values in an ordinary row, which the sample is unlikely to have."""
    data = DATA.assign(twin=DATA["x"], above=(DATA["x"] > 0) * 1)
    data.loc[data["x"].sub(0.3).abs().idxmin(), list(values)] = list(values.values())
    return data


def test_a_column_that_is_aliased_only_in_the_sample():
    assert reads_of_same_fit("amount ~ x + twin", with_one_row(twin=0.0)) > 5


def test_rows_that_are_separated_only_in_the_sample():
    data = with_one_row(above=0).assign(side=DATA["x"] > 0)
    data["y"] = data["above"] | data["y"] & ~data["side"]
    frame, reads = counted(data)
    found, expected = (gl.fit("y ~ z + side", each, "binomial") for each in (frame, data))
    assert str(found.summary()) == str(expected.summary()) and found.separation is None
    assert max(reads.values()) > 5


def test_a_likelihood_that_may_have_several_peaks_takes_rs_iterations():
    fits = [gl.fit("y ~ x", data, "binomial", link="cauchit") for data in (counted(DATA)[0], DATA)]
    assert str(fits[0].summary()) == str(fits[1].summary())


def test_a_smaller_frame_takes_rs_iterations():
    data = DATA[:90_000]
    fits = [gl.fit("rare ~ x + g", each, "binomial") for each in (dd.from_pandas(data, 3), data)]
    assert str(fits[0].summary()) == str(fits[1].summary())


def test_the_controls_are_kept_to():
    frame = counted(DATA)[0]
    tight, expected = (gl.fit("rare ~ x + g", data, "binomial", control=EXACT) for data in (frame, DATA))
    np.testing.assert_allclose(tight.bse, expected.bse, rtol=1e-6)
    with pytest.warns(gl.ConvergenceWarning):
        assert gl.fit("rare ~ x + g", frame, "binomial", control=gl.Control(maxit=1)).iterations == 1


def test_a_refused_value_is_named_by_its_own_row():
    with pytest.raises(gl.DataError, match="Row 50000 has 7"):
        gl.fit("y ~ x", counted(DATA.assign(y=DATA["y"].where(DATA.index != 50_000, 7)))[0], "binomial")


def test_what_follows_the_fit():
    found, expected = (gl.fit("rare ~ x + level", data, "binomial") for data in (counted(DATA)[0], DATA))
    for use in (gl.drop1, lambda m: m.conf_int("x"), lambda m: m.predict(DATA[:5], type="terms")):
        pd.testing.assert_frame_equal(pd.DataFrame(use(found)), pd.DataFrame(use(expected)), rtol=1e-4)


def test_no_digit_depends_on_the_scheduler():
    frame, tables = counted(DATA)[0], []
    for settings in ({"scheduler": "sync"}, {"scheduler": "threads", "num_workers": 5}):
        with dask.config.set(settings):
            tables.append(gl.tidy(gl.fit("rare ~ x + level", frame, "binomial")))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("partitions", [1, 7, 90])
def test_the_sample_is_bounded_has_the_rare_rows_and_stands_for_all(partitions, monkeypatch):
    samples = []

    def noted(frame, take=PartitionedFrame.take_sample):
        samples.append(take(frame))
        return samples[-1]

    monkeypatch.setattr(PartitionedFrame, "take_sample", noted)
    data = DATA.sort_values("rare", kind="stable")
    gl.fit("rare ~ dummy + x", counted(data, np.linspace(0, ROWS, partitions + 1).astype(int))[0], "binomial")
    sample = Block.joined(blocks_in(samples[0]))
    assert 4000 < len(sample) <= 8000
    assert sample.freq_weights.sum() == pytest.approx(ROWS, rel=0.05)
    assert sample.y.sum() > 0.5 * data["rare"].sum()
    assert np.count_nonzero(sample.design.dense[1] > 0.5) == 40


def test_no_row_of_the_sample_is_kept(tmp_path):
    dd.from_pandas(DATA, 3).to_parquet(tmp_path / "rows")
    model = gl.fit("rare ~ x + level", dd.read_parquet(tmp_path / "rows"), "binomial")
    model.save(tmp_path / "model.json")
    assert max(len(pickle.dumps(model)), (tmp_path / "model.json").stat().st_size) < 30_000
    assert str(gl.load(tmp_path / "model.json").summary()) == str(model.summary())
    assert pickle.loads(pickle.dumps(model)).resid_pearson.compute().equals(model.resid_pearson.compute())
    frame = model._state.frame
    assert frame.schema.sampled is None and frame.take_sample() is None
    gc.collect()
    assert not any(isinstance(each, Block) and each.design.layout is frame.layout for each in gc.get_objects())
