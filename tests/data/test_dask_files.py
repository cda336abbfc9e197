"""A finished fit to a Dask frame needs no files, and never mixes two versions of them."""

import pickle
import shutil

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmlite as gl

ROWS = 300
rng = np.random.default_rng(4)
DATA = pd.DataFrame(
    {
        "y": rng.integers(0, 2, ROWS),
        "x": rng.normal(size=ROWS),
        "z": rng.gamma(3, size=ROWS),
        "g": rng.choice(list("abc"), ROWS),
        "count": rng.negative_binomial(2, 0.4, ROWS),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
        "unused": rng.normal(size=ROWS),
    }
)


def count(start=0):
    """As itertools' own, which Python 3.14 cannot pickle, and so Dask cannot hash."""
    return iter(range(start, 10**9))


def written(data, folder):
    dd.from_pandas(data, 3).to_parquet(folder / "rows")
    return dd.read_parquet(folder / "rows")


def capped(x):
    return np.minimum(x, 1)


FITS = {
    "binomial": lambda d: gl.fit("y ~ capped(x) + g", d, "binomial"),
    "linear probability": lambda d: gl.fit("y ~ x", d, cluster="day"),
    "offset": lambda d: gl.fit("count ~ x + offset(log(z))", d, "negative.binomial"),
    "firth": lambda d: gl.fit("y ~ x", d, "binomial", method="firth"),
    "multinomial": lambda d: gl.fit_multinomial("g ~ x", d),
    "no constants": lambda d: gl.fit_multinomial("g ~ 0 + x", d),
    "ordinal": lambda d: gl.fit_ordinal("ordered(g) ~ x + offset(z / 9)", d),
    "update": lambda d: gl.update(gl.fit_multinomial("g ~ x", d), ". ~ . + z"),
    "step": lambda d: gl.step(gl.fit("z ~ x + y", d)),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_model_outlives_its_files(kind, tmp_path):
    model, expected = FITS[kind](written(DATA, tmp_path)), FITS[kind](DATA)
    shutil.rmtree(tmp_path / "rows")
    restored = pickle.loads(pickle.dumps(model))
    restored.save(tmp_path / "model.json")
    new = DATA.assign(x=DATA.x / 2)
    for each in (model, restored, gl.load(tmp_path / "model.json", functions={"capped": capped})):
        assert str(each.summary()) == str(expected.summary())
        np.testing.assert_allclose(each.predict(new), expected.predict(new))
        np.testing.assert_allclose(each.conf_int(method="wald"), expected.conf_int(method="wald"))
        pd.testing.assert_frame_equal(gl.tidy(each), gl.tidy(expected))
        found = gl.glance(each)
        pd.testing.assert_series_equal(found, gl.glance(expected)[found.index])
    for each in (model, restored):
        with pytest.raises(gl.PartitionError, match="FileNotFoundError"):
            gl.update(each)


def test_a_fit_in_memory_leaves_its_figures_until_they_are_wanted():
    assert not gl.fit("y ~ x", DATA, "binomial")._state.figures and not gl.fit_multinomial("g ~ x", DATA)._state.figures


def one_changed(name, value):
    return DATA.assign(**{name: DATA[name].mask(DATA.index == 250, value)})


CHANGES = {
    "a number": (one_changed("x", DATA.x[250] + 1e-4), "other values in 'x'"),
    "a gap": (one_changed("y", np.nan), "other values in 'y'"),
    "a label": (one_changed("g", "a" if DATA.g[250] == "b" else "b"), "other values in 'g'"),
    "a new level": (one_changed("g", "new"), "other values in 'g'"),
    "a date": (one_changed("day", DATA.day[250] + pd.Timedelta(days=1)), "other values in 'day'"),
    "a column's order": (DATA.assign(y=DATA.y.to_numpy()[::-1]), "pairs the values of .*'y'"),
    "a row": (DATA[:-1], "300 rows in one pass and 299 in another"),
}
USES = [
    gl.drop1,
    gl.update,
    lambda m: m.conf_int(),
    lambda m: gl.avg_predictions(m),
    lambda m: pickle.loads(pickle.dumps(m)).predict(),
]


@pytest.mark.parametrize("change", CHANGES)
def test_files_that_change_after_the_fit(change, tmp_path):
    changed, cause = CHANGES[change]
    model = gl.fit("y ~ x + g + day", written(DATA, tmp_path), "binomial")
    summary, lazy = str(model.summary()), model.predict()
    before = lazy.compute()
    written(changed, tmp_path)
    for use in USES:
        with pytest.raises(gl.PartitionError, match=f"{cause}.*files have changed.*fit again"):
            use(model)
    for values in (lazy, model.resid_deviance.partitions[-1], model.predict_interval()):
        with pytest.raises(gl.PartitionError, match=r"other rows in a partition.*files have changed.*fit again"):
            values.compute()
    assert str(model.summary()) == summary
    written(DATA.assign(unused=0.0), tmp_path)
    pd.testing.assert_series_equal(lazy.compute(), before)


def test_files_that_change_at_any_moment_of_the_fit():
    def fit(last_old_read):
        reads = count(1)
        versions = (DATA, DATA.assign(y=1 - DATA.y))
        frame = dd.from_map(lambda _: versions[next(reads) > last_old_read], [0], meta=DATA[:0])
        gl.fit("y ~ scale(x)", frame, "binomial", subset="y > -mean(y)")
        return next(reads) - 1

    for last_old_read in range(1, fit(np.inf)):
        with pytest.raises(gl.PartitionError, match="other values in 'y'"):
            fit(last_old_read)


def test_a_file_that_is_emptied(tmp_path):
    lazy = gl.fit("y ~ x + z + g + count + day + unused", written(DATA, tmp_path)).fittedvalues
    DATA[:0].rename_axis("__null_dask_index__").to_parquet(tmp_path / "rows" / "part.1.parquet", index=True)
    with pytest.raises(gl.PartitionError, match="other rows in a partition"):
        lazy.compute()


def test_a_frame_that_mixes_its_partitions_is_checked_as_a_whole(tmp_path):
    model = gl.fit("y ~ x", written(DATA, tmp_path).shuffle("count"))
    written(CHANGES["a number"][0], tmp_path)
    with pytest.raises(gl.PartitionError, match="other values in 'x'"):
        model.predict()


def test_the_same_rows_in_other_files_raise_no_alarm(tmp_path):
    model = gl.fit("y ~ x + g", written(DATA, tmp_path), "binomial")
    before = gl.drop1(model)
    written(DATA.sample(frac=1, random_state=1).reset_index(drop=True), tmp_path)
    pd.testing.assert_frame_equal(gl.drop1(model), before)
    np.testing.assert_allclose(model.fittedvalues.sum().compute(), DATA.y.sum())


def ordered_anew(_):
    reads = count()
    return dd.from_map(lambda at: DATA[at : at + 150].sample(frac=1, random_state=next(reads)), [0, 150], meta=DATA[:0])


def rounded_anew(_):
    reads = count()
    return dd.from_map(lambda _: DATA.assign(x=DATA.x + (big := next(reads) / 7) - big), [0], meta=DATA[:0])


@pytest.mark.parametrize(
    "made",
    [
        ordered_anew,
        rounded_anew,
        lambda frame: frame,
        lambda frame: frame[frame.unused < 9],
        lambda frame: frame.shuffle("g"),
        lambda frame: frame.set_index("unused"),
        lambda frame: frame.merge(frame[["unused", "z"]], on="unused"),
    ],
)
def test_the_same_rows_raise_no_alarm(made, tmp_path):
    frame = made(written(DATA, tmp_path))
    model, expected = (gl.fit("y ~ x", data, "binomial") for data in (frame, DATA))
    np.testing.assert_allclose(gl.drop1(model)["Deviance"], gl.drop1(expected)["Deviance"])
    for values in (model.fittedvalues, frame.assign(fit=model.fittedvalues)["fit"]):
        np.testing.assert_allclose(np.sort(values.compute()), np.sort(expected.fittedvalues))


def test_a_seeded_sample_is_the_same_in_every_pass(tmp_path):
    frame = written(DATA, tmp_path).sample(frac=0.5, random_state=1)
    model = gl.fit("y ~ x + z + g", frame, "binomial")
    assert np.isclose(model.null_deviance, gl.fit("y ~ 1", frame, "binomial").deviance)
    assert abs(model.resid_response.sum().compute()) < 1e-6


def test_the_check_reads_nothing_more():
    reads = count()
    model = gl.fit("y ~ x", dd.from_map(lambda at: (next(reads), DATA[at::3])[1], range(3), meta=DATA[:0]))
    before = next(reads)
    model.summary(), model.fittedvalues.head()
    assert next(reads) - before == 2
