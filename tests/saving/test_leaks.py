"""Pickles and saved files hold no unused column, and no label of a row that was never given."""

import pickle

import dask
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmlite as gl

ROWS = 180
rng = np.random.default_rng(5)
# The first row, which has every secret label, is removed before any fit.
WHOLE = pd.DataFrame(
    {
        "x": rng.normal(size=ROWS + 1),
        "y": rng.integers(0, 2, ROWS + 1),
        "g": ["SECRET", *rng.choice(list("uvw"), ROWS)],
        "grade": ["SECRET", *rng.choice(["low", "high"], ROWS)],
        "site": ["SECRET", *(f"s{row // 9}" for row in range(ROWS))],
        "person": ["SECRET", *(f"p{row // 3}" for row in range(ROWS))],
        "mode": ["SECRET", *["bus", "car", "rail"] * (ROWS // 3)],
        "chosen": [0, *np.eye(3, dtype=int)[rng.integers(0, 3, ROWS // 3)].ravel()],
        "note": [f"SECRET {row}" for row in range(ROWS + 1)],
    }
)
LABELS = ["g", "grade", "site", "person", "mode"]
CATEGORIES = WHOLE.astype(dict.fromkeys(LABELS, "category"))
DATA = WHOLE[1:]


FRAMES = {
    "slice": lambda: DATA,
    "categories": lambda: CATEGORIES[1:],
    "categorical index": lambda: CATEGORIES.set_index("site", drop=False)[1:],
    "multi-index": lambda: CATEGORIES.set_index(["site", WHOLE.person.rename("who")], drop=False)[1:],
    "text index": lambda: WHOLE.set_index(WHOLE.site.astype("string[pyarrow]").rename("at"))[1:],
    "arrow-backed": lambda: WHOLE.convert_dtypes(dtype_backend="pyarrow")[1:],
    "arrow-backed dictionaries": lambda: pa.table(CATEGORIES).to_pandas(types_mapper=pd.ArrowDtype)[1:],
    "arrow": lambda: pa.table(WHOLE)[1:],
    "arrow dictionaries": lambda: pa.table(CATEGORIES)[1:],
    "polars categorical": lambda: pl.from_pandas(CATEGORIES)[1:],
    "polars enum": lambda: pl.from_pandas(WHOLE).cast({name: pl.Enum(sorted(set(WHOLE[name]))) for name in LABELS})[1:],
}
MODELS = {
    "plain": lambda d: gl.fit("y ~ x + g", d, "binomial", cluster="site"),
    "relevel": lambda d: gl.fit("y ~ relevel(g, 'v') + droplevels(mode) + factor(grade, exclude = NULL)", d),
    "interaction": lambda d: gl.fit("y ~ interaction(g, grade) + C(mode, Sum)", d, cluster="site:mode"),
    "numbers": lambda d: gl.fit("y ~ as.numeric(as.factor(g)) + as.character(mode)", d),
    "response": lambda d: gl.fit("grade ~ x", d, "binomial"),
    "removed": lambda d: gl.fit("y ~ x + note - note", d),
    "update": lambda d: gl.update(gl.fit("y ~ x + g + relevel(note, 'SECRET 1')", d), ". ~ x + g"),
    "step": lambda d: gl.step(gl.fit("y ~ g", d, "binomial"), "~ . + x + is.na(note)"),
    "survey": lambda d: gl.fit("y ~ x", d, survey=gl.Survey(weights="exp(x)", cluster="site", strata="mode")),
    "gee": lambda d: gl.fit_gee("y ~ x + g", d, cluster="site", correlation="exchangeable"),
    "conditional": lambda d: gl.fit_conditional("y ~ x + strata(g, mode)", d),
    "multinomial": lambda d: gl.fit_multinomial("g ~ x + mode", d),
    "ordinal": lambda d: gl.fit_ordinal("ordered(g) ~ x + mode", d),
    "choice": lambda d: gl.fit_choice("chosen ~ x", d, chooser="person", alternative="mode", cluster="site"),
    "mixed": lambda d: gl.fit_mixed("y ~ x + (1 | site) + (1 | g:mode)", d, "binomial"),
    "nested": lambda d: gl.fit_mixed("x ~ y + (grade | site) + (1 | factor(site):person)", d),
    "groups removed": lambda d: gl.update(
        gl.fit_mixed("y ~ x + (1 | g) + (1 | note)", d, "poisson"), ". ~ x + (1 | g)"
    ),
}


def unpickled_clean(model, path, rows=DATA):
    """The model after two pickles, neither of which, nor its saved file, may hold a secret."""
    model.save(path / "model.json")
    assert "SECRET" not in (path / "model.json").read_text()
    restored = model
    for _ in range(2):
        pickled = pickle.dumps(restored)
        assert b"SECRET" not in pickled
        restored = pickle.loads(pickled)
    for other in (restored, gl.load(path / "model.json")):
        assert str(other.summary()) == str(model.summary())
        np.testing.assert_allclose(other.predict(rows), model.predict(rows))
    return restored


def assert_same_rows(restored, model):
    found, expected = dask.compute(restored.fittedvalues, model.fittedvalues)
    np.testing.assert_allclose(found, expected)
    assert list(found.index) == list(expected.index)
    pd.testing.assert_series_equal(gl.update(restored).params, model.params)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("kind", MODELS)
def test_in_memory(kind, frame, tmp_path):
    model = MODELS[kind](FRAMES[frame]())
    assert_same_rows(unpickled_clean(model, tmp_path), model)


def from_files(folder, frame=DATA, **options):
    dd.from_pandas(frame, 2).to_parquet(folder / "rows", **options)
    return dd.read_parquet(folder / "rows")


def from_csv(folder):
    DATA.to_csv(folder / "rows.csv", index=False)
    return dd.read_csv(folder / "rows.csv", blocksize=4000)


DASK_FRAMES = {
    "from_pandas": lambda _: dd.from_pandas(CATEGORIES[1:], 3),
    "filtered": lambda _: (frame := dd.from_pandas(WHOLE, 3))[frame.x != WHOLE.x[0]],
    "persisted": lambda _: dd.from_pandas(CATEGORIES[1:], 3).persist(),
    "parquet": lambda folder: from_files(folder, CATEGORIES[1:]),
    "parquet with filters": lambda folder: (
        from_files(folder, WHOLE.assign(row=WHOLE.index)),
        dd.read_parquet(folder / "rows", filters=[("row", ">", 0)], calculate_divisions=True),
    )[1],
    "parquet in folders": lambda folder: from_files(folder, partition_on=["chosen"]),
    "csv": from_csv,
}


@pytest.mark.parametrize(
    ("kind", "frame"),
    [
        *(("numbers", frame) for frame in DASK_FRAMES),
        *((kind, "from_pandas") for kind in ("plain", "response", "removed", "update", "multinomial", "ordinal")),
        *((kind, "parquet") for kind in ("plain", "removed", "update")),
    ],
)
def test_dask(kind, frame, tmp_path):
    model = MODELS[kind](DASK_FRAMES[frame](tmp_path))
    assert_same_rows(unpickled_clean(model, tmp_path), model)


@pytest.mark.parametrize("made", [lambda _, frame: frame, lambda _, frame: dd.from_pandas(frame, 2), from_files])
def test_a_variable_that_was_left_out_still_chooses_the_rows(made, tmp_path):
    gappy = DATA.assign(note=DATA.note.where(DATA.x > -1))
    model = MODELS["removed"](made(tmp_path, gappy))
    assert model.nobs == (DATA.x > -1).sum()
    assert_same_rows(unpickled_clean(model, tmp_path), model)


@pytest.mark.parametrize(
    "made",
    [
        lambda folder: from_files(folder).merge(WHOLE[["site", "note"]].drop_duplicates("site"), on="site"),
        lambda folder: from_files(folder).astype({"g": CATEGORIES.g.dtype}),
        lambda _: dask.bag.from_sequence(DATA.to_dict("records"), npartitions=2).to_dataframe(DATA[:0]),
    ],
)
def test_a_recipe_that_holds_other_data_is_left_out(made, tmp_path):
    restored = unpickled_clean(gl.fit("y ~ x + g", made(tmp_path)), tmp_path)
    with pytest.raises(gl.GlmliteError, match="needs the data, which the model's pickle left out"):
        gl.drop1(restored)


def test_arrays_beside_the_frame(tmp_path):
    model = gl.fit("y ~ x", DATA, cluster=CATEGORIES.site)
    assert_same_rows(unpickled_clean(model, tmp_path), model)


def test_string_views():
    pytest.importorskip("pyarrow", minversion="18")
    long = WHOLE.assign(g=WHOLE.g + " is too long to be stored in its view")
    views = pa.array(list(long.g), pa.string_view())[1:]
    model = gl.fit("y ~ g", DATA.assign(g=pd.arrays.ArrowExtensionArray(views)))
    assert b"SECRET" not in pickle.dumps(model)


SECRET_NUMBER = 1234.56789


@pytest.mark.parametrize("protocol", [4, 5])
@pytest.mark.parametrize("dtype", ["float64", "Float64", "double[pyarrow]"])
def test_numbers_outside_a_view_or_behind_a_gap(dtype, protocol):
    block = np.c_[WHOLE.y, WHOLE.x, np.full(ROWS + 1, SECRET_NUMBER)]
    block[:2] = SECRET_NUMBER
    frame = pd.DataFrame(block, columns=["y", "x", "z"], copy=False).astype(dtype)[1:]
    model = gl.fit("y ~ x", frame.mask(frame == SECRET_NUMBER))
    assert np.float64(SECRET_NUMBER).tobytes() not in pickle.dumps(model, protocol)


def test_a_column_of_a_matrix_that_was_dropped():
    matrix = pd.DataFrame({"x": DATA.x, "z": np.where(DATA.chosen, SECRET_NUMBER, 0)})
    model = gl.update(gl.fit_matrix(matrix, DATA.y), ". ~ . - z")
    pickled = pickle.dumps(model)
    assert np.float64(SECRET_NUMBER).tobytes() not in pickled
    assert_same_rows(pickle.loads(pickled), model)


def test_a_level_that_no_row_has_keeps_its_place(tmp_path):
    scale = pd.CategoricalDtype(["u", "SECRET", "v", "w"])
    data = DATA.astype({"g": scale})
    model = gl.fit("y ~ as.numeric(g)", data)
    np.testing.assert_allclose(model.params, gl.fit("y ~ g", data.assign(g=data.g.cat.codes + 1)).params)
    later = gl.update(unpickled_clean(gl.fit("y ~ g", data), tmp_path), ". ~ as.numeric(g)")
    pd.testing.assert_series_equal(later.params, model.params)
    new = pd.DataFrame({"g": ["SECRET", "w"]})
    restored = unpickled_clean(model, tmp_path)
    np.testing.assert_allclose(
        restored.predict(new.astype(scale)), model.params.iloc[0] + model.params.iloc[1] * np.r_[2, 4]
    )
    with pytest.raises(gl.DataError, match=r"g has 'SECRET', which the fit never saw\. Its levels are 'u', 'v', 'w'"):
        restored.predict(new)


def test_a_level_that_only_rows_of_frequency_zero_have():
    data = CATEGORIES[1:].assign(times=(DATA.g != "w") * 2)
    assert list(gl.fit("y ~ relevel(g, 'v')", data, freq_weights="times").params.index)[1:] == ['relevel(g, "v")u']


@pytest.mark.filterwarnings("ignore::glmlite.DataWarning")
@pytest.mark.parametrize("test", ["g > 'u'", "g > 'between'", "g > h", "g == 'SECRE'", "g %in% c('secret', 'u')"])
def test_comparisons(test, tmp_path):
    scale = pd.CategoricalDtype(["u", "SECRET", "between", "v", "w"], ordered=True)
    rows = DATA.assign(h=DATA.grade.map({"low": "u", "high": "v"}))
    model = gl.fit(f"y ~ I({test})", rows.astype({"g": scale, "h": scale}))
    assert_same_rows(unpickled_clean(model, tmp_path, rows), model)


def test_a_saved_function_of_peoples_names_holds_none_of_them(tmp_path):
    def initial(names):
        return np.array([int(name[-1]) if name[-1].isdigit() else 0 for name in names])

    data = {"y": np.arange(300.0) % 7, "who": [f"person-{number % 30}" for number in range(300)]}
    gl.fit("y ~ initial(who)", data).save(tmp_path / "model.json")
    assert "person" not in (tmp_path / "model.json").read_text()


def test_a_dask_frame_made_from_lists_leaves_them_out_of_the_pickle():
    parts = [{"y": [1.0, 2, 4], "x": [0, 1, number], "note": ["unused-text"] * 3} for number in (2, 3)]
    model = gl.fit("y ~ x", dd.from_map(pd.DataFrame, parts))
    assert b"unused-text" not in pickle.dumps(model)
