"""A Dask frame gives what the same rows give in memory, on the local scheduler and on a cluster of processes."""

import io
import os
import pickle
import signal
import sys
from pathlib import Path

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster

import glmlite as gl
from glmlite.data.dask import partitions
from glmlite.engine import progress
from glmlite.fitting.result import Result

ROWS = 1200


def simulated():
    rng, row = np.random.default_rng(8), np.arange(ROWS)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=ROWS),
            "z": rng.gamma(3, size=ROWS),
            "g": rng.choice(["b", "a", "C"], ROWS),
            "late": np.where(row > 1000, "first", rng.choice(["u", "v"], ROWS)),
            "k": rng.choice([1, 2, 10, 100_000], ROWS),
            "w": rng.integers(0, 4, ROWS),
            "site": rng.integers(0, 40, ROWS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
            "unused": rng.normal(size=ROWS),
        }
    )
    eta = 0.5 * frame["x"] + 0.3 * (frame["g"] == "a")
    y = (eta + rng.logistic(size=ROWS) > 0).astype(int)
    return frame.assign(
        y=y,
        never=y * (frame["g"] != "C"),
        count=rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
        amount=rng.gamma(4, np.exp(eta) / 4),
        grade=np.digitize(eta + rng.logistic(size=ROWS), [-1, 0.7]),
        moment=frame["day"] + pd.to_timedelta(3 * (row == ROWS - 1), "h"),
        **{f"{name}_gaps": frame[name].where(row >= 350) for name in ("x", "g", "day")},
    )


DATA = simulated()
# The second is empty, the first has only gaps in some columns, and only the last has one of the levels.
PIECES = [DATA[:300], DATA[:0], DATA[300:700], DATA[700:]]


def of_pieces(pieces):
    """Partitions just as they are given, with the types of the first declared for all."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(piece) for piece in pieces], pieces[0][:0], verify_meta=False)


def written(pieces, folder):
    for number, piece in enumerate(pieces):
        piece.to_parquet(folder / f"{number}.parquet", index=True)
    return dd.read_parquet(folder)


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    return written(PIECES, tmp_path_factory.mktemp("parquet"))


@pytest.fixture(scope="module")
def models(parquet):
    return [gl.fit("y ~ x_gaps + g + z", data, "binomial") for data in (parquet, DATA)]


@pytest.fixture(scope="module")
def cluster():
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Else, 15 seconds after one test kills a worker, the cluster gives up on it if a later test has just killed it too.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=quiet
        ) as started,
    ):
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.fixture(autouse=True)
def tasks_travel_light(monkeypatch):
    """In every test: no work that is sent to a partition holds the frame, a result or rows."""

    class Inspector(cloudpickle.Pickler):
        def persistent_id(self, item):
            assert not isinstance(item, Result | partitions.Partitions | dd.DataFrame)
            assert not isinstance(item, pd.DataFrame | pd.Series | np.ndarray) or max(item.shape, default=0) < 100

    def inspected(task, *arguments, make=partitions._Task.__init__):
        make(task, *arguments)
        Inspector(io.BytesIO()).dump(task)

    monkeypatch.setattr(partitions._Task, "__init__", inspected)


def assert_same(found, expected):
    if isinstance(found, Result):
        assert type(found) is type(expected)
        assert str(found.summary()) == str(expected.summary())
        found, expected = gl.tidy(found), gl.tidy(expected)
    found = found.compute() if dask.is_dask_collection(found) else found
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-6, atol=1e-10)


def capped(x, most):
    return np.minimum(x, most)


def shouted(labels):
    assert len(labels)
    return np.array([label if label is None else label.upper() for label in labels], dtype=object)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x * g + late + I(2 * x)",
        "ns(x_gaps, 3) + bs(z, 5)",
        "poly(x, 3) + scale(z) + cut(z, 3)",
        "cut(z, quantile(z), include.lowest = TRUE) + I(x > median(x)) + I((x - mean(x, trim = 0.1))^2 / sd(x))",
        'interaction(g, late) + relevel(factor(k), "10")',
        "x:as.numeric(factor(late)) + factor(g_gaps, exclude = NULL)",
        'day_gaps + g_gaps + I(day > "2024-05-01")',
        "moment",
        'capped(x, median(x)) + factor(shouted(g_gaps)) + z:I(shouted(late) == "U")',
    ],
)
def test_formulas_learn_from_all_the_data(terms, parquet):
    assert_same(*(gl.fit(f"amount ~ {terms}", data) for data in (parquet, DATA)))


@pytest.mark.filterwarnings("ignore::glmlite.SeparationWarning", "ignore::glmlite.ConvergenceWarning")
@pytest.mark.parametrize(
    ("fit", "formula", "options"),
    [
        (gl.fit, "y ~ x", {"family": "binomial", "weights": "w", "subset": "z > 1"}),
        (gl.fit, "count ~ ns(x, 2)", {"family": "poisson", "offset": "log(z)", "freq_weights": "w"}),
        (gl.fit, "count ~ 0 + x_gaps + offset(log(z))", {"family": "quasipoisson"}),
        (gl.fit, "cbind(count, w) ~ x", {"family": "binomial"}),
        (gl.fit, "count ~ x", {"family": "negative.binomial"}),
        (gl.fit, "y ~ x", {"family": "binomial", "link": "log"}),
        (gl.fit, "never ~ x + g", {"family": "binomial"}),
        (gl.fit, "never ~ x + g", {"family": "binomial", "method": "firth"}),
        (gl.fit, "amount ~ x", {"cov_type": "HC3"}),
        (gl.fit, "amount ~ x", {"cluster": ["site", "day"]}),
        (gl.fit_multinomial, "grade ~ x + late", {"cluster": "site"}),
        (gl.fit_multinomial, 'I(grade * (g != "C")) ~ g', {}),
        (gl.fit_ordinal, "grade ~ x_gaps + g", {}),
    ],
)
def test_kinds_of_fit(fit, formula, options, parquet):
    assert_same(*(fit(formula, data, **options) for data in (parquet, DATA)))


AFTER_THE_FIT = {
    "conf_int": lambda m: m.conf_int("z"),
    "anova": gl.anova,
    "drop1": gl.drop1,
    "step": gl.step,
    "avg_slopes": lambda m: gl.avg_slopes(m, "z"),
    "avg_slopes by": lambda m: gl.avg_slopes(m, "z", by="late"),
    "avg_predictions": lambda m: gl.avg_predictions(m, by="late"),
    "emmeans": lambda m: gl.emmeans(m, "g"),
    "residuals": lambda m: m.resid_pearson,
    "intervals": lambda m: m.predict_interval(),
    "influence": gl.influence,
    "pickle": lambda m: pickle.loads(pickle.dumps(m)).predict(),
}


@pytest.mark.parametrize("name", AFTER_THE_FIT)
def test_after_the_fit(name, models):
    assert_same(*map(AFTER_THE_FIT[name], models))


def test_predictions_are_lazy_and_can_be_assigned(parquet, models):
    on_dask, in_memory = models
    with Callback(start=lambda graph: pytest.fail("It was computed.")):
        scored = parquet.assign(own=on_dask.predict(), new=in_memory.predict(parquet), left=on_dask.resid_response)
    expected = DATA.assign(own=in_memory.predict(), new=in_memory.predict(DATA), left=in_memory.resid_response)
    assert_same(scored[["own", "new", "left"]], expected[["own", "new", "left"]])


def test_csv_files_whose_row_labels_repeat(tmp_path):
    for number, piece in enumerate(PIECES):
        piece[["y", "x_gaps", "late"]].to_csv(tmp_path / f"{number}.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    on_dask, in_memory = (gl.fit("y ~ x_gaps + late", data, "binomial") for data in (frame, DATA))
    assert_same(on_dask, in_memory)
    np.testing.assert_allclose(frame.assign(p=on_dask.fittedvalues)["p"].compute(), in_memory.predict(DATA))


@pytest.mark.parametrize("column", ["k", "g"])
def test_categories_that_each_partition_finds_for_itself(column):
    frame = dd.from_pandas(DATA.sort_values(column, ascending=False), 5, sort=False)
    assert_same(*(gl.fit(f"amount ~ {column}", data.astype({column: "category"})) for data in (frame, DATA)))


def test_stated_categories_keep_their_order(tmp_path):
    stated = DATA.astype({"late": pd.CategoricalDtype(["v", "first", "u"])})
    pieces = [piece.assign(late=piece["late"].cat.remove_unused_categories()) for piece in (stated[:600], stated[600:])]
    assert_same(gl.fit("amount ~ late", written(pieces, tmp_path)), gl.fit("amount ~ late", stated))


@pytest.mark.parametrize(("formula", "options"), [("amount ~ x", {"cluster": "site"}), ("amount ~ factor(k)", {})])
def test_integers_that_a_gap_makes_floats_in_one_file(formula, options, tmp_path):
    gappy = DATA.astype({"site": "Int64", "k": "Int64"})
    gappy.loc[900, ["site", "k"]] = pd.NA
    for number, piece in enumerate([gappy[:600], gappy[600:]]):
        table = pyarrow.Table.from_pandas(piece, preserve_index=False).replace_schema_metadata(None)
        pyarrow.parquet.write_table(table, tmp_path / f"{number}.parquet")
    assert_same(*(gl.fit(formula, data, **options) for data in (dd.read_parquet(tmp_path), gappy)))


def test_columns_of_objects_and_types_that_differ():
    objects = [piece.astype({"g_gaps": object, "day_gaps": object}) for piece in PIECES]
    assert_same(*(gl.fit("amount ~ shouted(g_gaps) + day_gaps", data) for data in (of_pieces(objects), DATA)))
    with pytest.warns(gl.DataWarning, match="fractions"):
        gl.fit("count ~ x", of_pieces([DATA, DATA.assign(count=DATA["count"] + 0.5)]), "poisson")
    with pytest.raises(gl.DataError, match=r"k holds numbers in some partitions and labels, such as 'n\.a\.'"):
        gl.fit("amount ~ k", of_pieces([DATA, DATA.assign(k=DATA["k"].astype(str).replace("2", "n.a."))]))


@pytest.mark.parametrize("seed", range(4))
def test_the_cuts_between_partitions_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    data = DATA.sort_values(rng.choice(["x", "g", "y", "k"]))
    cuts = [0, *np.sort(rng.choice([1, 2, *rng.integers(0, ROWS, 12)], 10)), ROWS]
    frame = of_pieces([data[cuts[at] : cuts[at + 1]] for at in range(11)])
    assert_same(*(gl.fit("y ~ I(x > median(x)) + g + factor(k)", each, "binomial") for each in (frame, data)))


@pytest.mark.parametrize("mixing", [lambda x: x - x.mean(), np.cumsum, lambda x: x / x.max(), np.argsort])
def test_a_function_of_other_rows_is_refused(mixing):
    constant_in_each = of_pieces([piece for _, piece in DATA.groupby("k")])
    for frame in (of_pieces(PIECES), constant_in_each):
        with pytest.raises(gl.DataError, match=r"mixing\(k\) in a row depends on the other rows"):
            gl.fit("amount ~ mixing(k)", frame)


def test_an_incomplete_row_is_left_out_whatever_its_frequency():
    data = pd.DataFrame({"y": [1.0, 3, 2, 5, 4], "x": [1, 2, np.nan, 4, 5], "times": [1, 2, -9, 1, 3]})
    lazy, eager = (gl.fit("y ~ x", frame, freq_weights="times") for frame in (dd.from_pandas(data, 2), data))
    assert_same(lazy.params, eager.params)


def test_dask_may_fuse_the_tasks(parquet):
    with dask.config.set({"optimization.fuse.delayed": True}):
        fused = gl.fit("y ~ x + g", parquet, "binomial")
    assert fused.params.equals(gl.fit("y ~ x + g", parquet, "binomial").params)


def test_only_the_columns_in_use_are_read():
    read = []

    def piece(number, columns=None):
        read.append(set(columns))
        return PIECES[number][columns]

    frame = dd.from_map(piece, range(len(PIECES)), meta=DATA[:0])
    model = gl.fit("y ~ x + g", frame, "binomial", weights="w")
    model.summary(), model.predict(frame).compute(), gl.drop1(model)
    assert set.union(*read) == {"y", "x", "g", "w"}
    assert {"y", "w"} in read


@pytest.mark.parametrize("function", [gl.augment, gl.simulate, gl.roc, gl.confusion, gl.calibration, gl.latent_utility])
def test_what_needs_all_the_rows_is_refused_by_name(function, models):
    with pytest.raises(gl.GlmliteError, match=f"{function.__name__} needs all the rows in memory"):
        function(models[0])


@pytest.mark.parametrize(
    "use",
    [
        lambda frame, m: gl.model_matrix("~ x", frame),
        lambda frame, m: gl.fit_matrix(frame[["x"]], DATA["y"]),
        lambda frame, m: gl.fit_choice("y ~ x", frame, chooser="site", alternative="g"),
        lambda frame, m: gl.fit("y ~ x", frame, weights=frame["w"]),
        lambda frame, m: gl.fit("y ~ x", DATA, weights=frame["w"]),
        lambda frame, m: gl.proportion(frame["y"], 2),
        lambda frame, m: gl.roc(m, frame),
        lambda frame, m: gl.augment(m, frame),
    ],
)
def test_nothing_collects_a_dask_frame(use, parquet, models):
    with Callback(start=lambda graph: pytest.fail("It was computed.")), pytest.raises(gl.DataError, match="Dask"):
        use(parquet, models[1])


def test_data_that_is_empty_or_changes_between_passes(parquet):
    with pytest.raises(gl.DataError, match="no rows"):
        gl.fit("y ~ x", parquet[parquet["z"] < 0])
    lengths = iter(range(100, 200))
    with pytest.raises(gl.PartitionError, match="100 rows in one pass and 101 in another"):
        gl.fit("y ~ x", dd.from_map(lambda _: DATA[: next(lengths)], [0], meta=DATA[:0]))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal(is_terminal, parquet, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    gl.fit("y ~ x", parquet, "binomial")
    assert "Fitting [" in stream.getvalue() if is_terminal else not stream.getvalue()


@pytest.mark.parametrize("scheduler", ["local", "client"])
def test_a_failing_partition_gives_its_cause(scheduler, tmp_path, request):
    if scheduler == "client":
        request.getfixturevalue("client")
    frame = written(PIECES, tmp_path)
    with pytest.raises(gl.DataError, match=r"weights cannot be negative\. Row 1199 has -1"):
        gl.fit("y ~ x", frame, weights="1 - 2 * (moment > day)")
    (tmp_path / "3.parquet").write_bytes(b"not what it was")
    with pytest.raises(gl.PartitionError, match=r"ArrowInvalid.*Parquet") as caught:
        gl.fit("y ~ x", frame)
    assert isinstance(caught.value.__cause__, pyarrow.ArrowInvalid)


def test_on_a_cluster(client, parquet):
    def halved(x):
        return x / 2

    with Callback(start=lambda graph: pytest.fail("The local scheduler ran.")):
        fits = []
        for data in (parquet, DATA):
            fits.append(gl.fit("y ~ ns(x_gaps, 2) + late + halved(z)", data, "binomial", weights="w", cluster="site"))
        assert_same(*fits)
        assert_same(fits[0].predict(parquet), fits[1].predict(DATA))
        assert_same(*(gl.avg_slopes(model, "z") for model in fits))
        assert_same(*(gl.fit_ordinal("grade ~ x + g", data) for data in (parquet, DATA)))


def dying(partition, log, fatal_read):
    """Note who reads the last row, and kill the worker that is so many reads into the fit."""
    if ROWS - 1 in partition.index:
        with Path(log).open("a") as file:
            file.write(f"{os.getpid()}\n")
        if len(Path(log).read_text().split()) == fatal_read:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return partition


@pytest.mark.parametrize(("is_sampled", "fatal_read"), [(False, 4), (True, 1), (True, 3)])
def test_a_worker_killed_in_mid_fit_changes_nothing(is_sampled, fatal_read, client, tmp_path):
    copies = 100 if is_sampled else 1
    pieces = [pd.concat([piece] * copies) for piece in PIECES]
    (tmp_path / "rows").mkdir()
    parquet = written(pieces, tmp_path / "rows")

    def fit(log, fatal_read):
        frame = parquet.map_partitions(dying, str(log), fatal_read, meta=parquet._meta)
        return gl.fit("y ~ x + g + late", frame, "binomial"), list(map(int, log.read_text().split()))

    calm, passes = fit(tmp_path / "calm", None)
    workers = set(client.run(os.getpid).values())
    survivor, readers = fit(tmp_path / "killed", fatal_read)
    victim = readers[fatal_read - 1]
    assert (len(passes) <= 5) == is_sampled and len(readers) > len(passes)
    assert victim in workers and victim not in readers[fatal_read:]
    client.wait_for_workers(2, timeout=30)
    assert victim not in client.run(os.getpid).values()
    pd.testing.assert_frame_equal(gl.tidy(survivor), gl.tidy(calm), check_exact=True)
    assert (survivor.deviance, survivor.nobs) == (calm.deviance, copies * ROWS)
