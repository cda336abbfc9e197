"""Saved models: the same after loading, free of rows and code, and refused when damaged."""

import io
import json
import os
import pickle
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmlite as gl
import glmlite.models
from glmlite.formula.expression import KERNELS, import_rarer_functions
from glmlite.loading import kinds
from glmlite.saving.files import _checksum

pytestmark = pytest.mark.filterwarnings("ignore::glmlite.GlmliteWarning")

V1 = Path(__file__).parents[1] / "saved" / "v1"
KINDS = runpy.run_path(str(V1 / "write.py"))
MODELS, FUNCTIONS, predictions = KINDS["MODELS"], KINDS["FUNCTIONS"], KINDS["predictions"]
DATA, NEW = KINDS["simulated"](), KINDS["new_rows"]()


@cache
def fitted(name):
    return MODELS[name](DATA)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    model.save(path)
    return gl.load(path, functions=FUNCTIONS)


def assert_identical(loaded, model):
    assert type(loaded) is type(model)
    assert str(loaded.summary()) == str(model.summary())
    pd.testing.assert_frame_equal(loaded.cov_params(), model.cov_params(), check_exact=True)
    pd.testing.assert_frame_equal(predictions(loaded, NEW), predictions(model, NEW), check_exact=True)


@pytest.mark.parametrize("name", MODELS)
def test_files_of_version_1_still_open(name):
    model = gl.load(V1 / f"{name}.json", functions=FUNCTIONS)
    assert f"{model.summary()}\n" == (V1 / f"{name}.txt").read_text("utf-8")
    expected, found = pd.read_csv(V1 / f"{name}.csv", index_col=0), predictions(model, NEW)
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("file", sorted((V1.parent / "v2").glob("*.csv")), ids=lambda file: file.stem)
def test_files_of_version_2_still_open(file):
    found = runpy.run_path(str(file.parent / "write.py"))["predictions"](gl.load(file.with_suffix(".json")), NEW)
    np.testing.assert_allclose(found, pd.read_csv(file, index_col=0), rtol=1e-9, atol=1e-12)


def test_every_kernel_is_in_a_saved_file():
    """Kernels' names and options are part of the format. Add a model to write.py for a new one."""
    models = [json.loads(file.read_text())["model"] for file in V1.parent.glob("v*/*.json")]
    nodes = [node for model in models for node in model["expressions"]]
    import_rarer_functions()
    # A table of ranks is never saved.
    assert {node["name"] for node in nodes if node["type"] == "function"} == set(KERNELS) - {"rank"}
    constants = {node["value"]["type"] for node in nodes if node["type"] == "constant"}
    assert constants == {"numbers", "factor", "dates", "matrix"}
    own = {name for name, kind in kinds().items() if kind.__module__.startswith("glmlite.")}
    assert {model["kind"] for model in models} == own


def test_every_kind_is_identical_in_a_fresh_process(tmp_path):
    for name in MODELS:
        fitted(name).save(tmp_path / f"{name}.json")
    code = """if True:
        import pickle, runpy, sys, glmlite as gl
        kinds, found = runpy.run_path(sys.argv[1]), {}
        for name in kinds["MODELS"]:
            model = gl.load(f"{sys.argv[2]}/{name}.json", functions=kinds["FUNCTIONS"])
            found[name] = str(model.summary()), kinds["predictions"](model, kinds["new_rows"]())
        sys.stdout.buffer.write(pickle.dumps(found))
    """
    found = pickle.loads(
        subprocess.check_output([sys.executable, "-W", "ignore", "-c", code, V1 / "write.py", tmp_path])
    )
    for name in MODELS:
        assert found[name][0] == str(fitted(name).summary()), name
        pd.testing.assert_frame_equal(found[name][1], predictions(fitted(name), NEW), check_exact=True, obj=name)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_saves_the_same_file(name, path):
    loaded = reloaded(fitted(name), path)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        *(("y", "binomial", link) for link in ("logit", "cauchit", "cloglog", "loglog", "log")),
        *(("amount", "gamma", link) for link in ("inverse", "identity", "sqrt", gl.Power(0.5))),
        ("amount", "inverse.gaussian", None),
        ("y", "quasibinomial", None),
        ("count", gl.NegativeBinomial(np.int64(2)), None),
        ("y", "negative.binomial", None),
    ],
    ids=str,
)
def test_families_and_links(response, family, link, path):
    model = gl.fit(f"{response} ~ x + g", DATA, family, link=link)
    loaded = reloaded(model, path)
    assert loaded.family == model.family
    assert_identical(loaded, model)


@pytest.mark.parametrize("formula", ["amount ~ 0", "amount ~ 1", "amount ~ x + factor(person)"])
def test_the_narrowest_and_widest_designs(formula, path):
    model = gl.fit(formula, DATA)
    assert_identical(reloaded(model, path), model)


def test_the_path_of_step_is_kept(path):
    found, expected = reloaded(fitted("stepped"), path).path, fitted("stepped").path
    pd.testing.assert_frame_equal(found, expected)
    assert repr(found) == repr(expected)


def test_the_file_is_strict_json_without_rows(path):
    sizes = []
    for rows in (600, 6000):
        data = KINDS["simulated"](rows).rename(index=lambda row: f"patient {row}")
        dose = data["z"].to_numpy()  # noqa: F841
        gl.fit('I(y * (g != "c")) ~ x + g + dose', data, "binomial", weights=data["k"], cluster="person").save(path)
        json.loads(text := path.read_text("ascii"), parse_constant=pytest.fail)
        assert "patient" not in text
        assert not any(repr(value) in text for value in data["x"].tolist())
        sizes.append(len(text))
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m.predict(),
        lambda m: m.resid_deviance,
        lambda m: m.conf_int(),
        lambda m: m.separation.rows,
        lambda m: gl.add1(m, "~ . + z"),
        lambda m: gl.avg_slopes(m, "x"),
        lambda m: gl.emmeans(m, "g"),
        *(gl.anova, gl.drop1, gl.step, gl.update, gl.influence, gl.dfbetas, gl.augment, gl.simulate),
        *(gl.roc, gl.confusion, gl.calibration, gl.hosmer_lemeshow, gl.latent_utility, gl.avg_predictions),
    ],
)
def test_what_needs_the_data_says_so(use):
    with pytest.raises(gl.GlmliteError, match="needs the data, which a loaded model does not hold"):
        use(gl.load(V1 / "separated.json"))


def test_what_needs_no_data_works(path):
    model = gl.fit("y ~ x + g", DATA, "binomial")
    loaded = reloaded(model, path)
    for use in (
        gl.tidy,
        gl.vif,
        lambda m: m.conf_int(method="wald"),
        lambda m: gl.wald_test(m, "gb = gc"),
        lambda m: gl.delta_method(m, "exp(x)"),
        lambda m: gl.glance(m, DATA),
        lambda m: gl.roc(m, DATA).auc,
        lambda m: gl.augment(m, NEW),
    ):
        assert str(use(loaded)) == str(use(model))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"capped": None}, "calls capped.*functions="),
        ({"ScaledLog": None}, "your own link ScaledLog"),
        ({"ScaledSquare": KINDS["ScaledSquare"]}, r"your own family ScaledSquare.*ScaledSquare\(\.\.\.\)"),
        ({"ScaledLog": KINDS["ScaledLog"](5)}, "link given as ScaledLog has other values"),
        ({"ScaledSquare": KINDS["ScaledSquare"](5)}, "family given as ScaledSquare has other values"),
    ],
)
def test_own_code_must_be_given_as_it_was(changes, message):
    with pytest.raises(gl.GlmliteError, match=message):
        gl.load(V1 / "own_code.json", functions=FUNCTIONS | changes)


def test_a_truncated_or_altered_file_is_refused_or_unharmed(path):
    whole, rng = (V1 / "separated.json").read_bytes(), np.random.default_rng(8)
    summary = str(gl.load(V1 / "separated.json").summary())
    for at in rng.integers(0, len(whole) - 1, 100):
        path.write_bytes(whole[:at])
        with pytest.raises(gl.GlmliteError, match="damaged"):
            gl.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            assert str(gl.load(path).summary()) == summary
        except gl.GlmliteError as error:
            assert "damaged" in str(error) or "later" in str(error)


@pytest.mark.parametrize("content", [b"[1]", b"{}", b"x,y\n1,2\n", pickle.dumps({}), b"[" * 100_000], ids=range(5))
def test_other_files_are_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(gl.GlmliteError, match="not a saved model"):
        gl.load(path)


def test_edits(path):
    document = json.loads((V1 / "firth.json").read_text())
    path.write_text(json.dumps(document, indent=2, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert gl.load(path).method == "firth"
    path.write_text(json.dumps(document | {"version": 3}))
    with pytest.raises(gl.GlmliteError, match=r"version 3, from a later glmlite.*Upgrade"):
        gl.load(path)
    document["model"]["solution"]["coefficients"]["values"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(gl.GlmliteError, match="changed since it was saved"):
        gl.load(path)
    path.write_text(json.dumps(document | {"sha256": _checksum(document["model"])}))
    with pytest.raises(gl.GlmliteError, match="incomplete"):
        gl.load(path)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_old_file(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    fitted("firth").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fitted("quasi").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_bad_paths(tmp_path):
    for target, message in [(tmp_path, "folder"), (tmp_path / "no" / "m.json", "folder"), (io.StringIO(), "name of a")]:
        with pytest.raises(gl.GlmliteError, match=message):
            fitted("quasi").save(target)
    with pytest.raises(gl.GlmliteError, match="name of a file"):
        gl.load(io.StringIO())


RISK = {"a": 1.0, "b": 2.0, "c": 5.0}
BY_CODE = {1: 0.5, 2: 0.1, 10: 0.9, 11: 0.2}
# The call, the function, the same written otherwise, and another function.
CALLS = {
    "a bend": ("f(x)", lambda x: np.minimum(x, 1), lambda x: -np.maximum(-x, -1), lambda x: np.minimum(x, 1.1)),
    "far from zero": ("f(2000 + z)", lambda x: x > 2003, lambda x: ~(x <= 2003), lambda x: x > 2004),
    "skewed": ("f(exp(5 * x))", lambda x: np.log(x.clip(0.1)), lambda x: np.log2(x.clip(0.1)) * np.log(2), np.log),
    "two arguments": ("f(x, b = z)", lambda a, b: a * b * b, lambda a, b: b**2 * a, lambda a, b: a * a * b),
    "a constant": ("f(x, mean(z))", np.subtract, lambda a, b: a - b, np.add),
    "a matrix": ("f(cbind(x, t))", lambda m: m * m, np.square, lambda m: np.square(m[:, ::-1])),
    "logical": ("f(x > 0)", lambda b: 2.0 * b, lambda b: np.where(b, 2, 0), lambda b: 2.0 * ~b),
    "labels": ("f(g)", lambda g: [RISK[each] for each in g], lambda g: pd.Series(g).map(RISK), lambda g: g == "a"),
    "to labels": ("f(x)", *(lambda x, at=at: np.where(x > at, "high", "low") for at in (0, 0.0, 0.3))),
    "gaps": ("f(ifelse(x > 1, NA, x))", np.nan_to_num, lambda x: np.where(x == x, x, 0), lambda x: x),
    "codes": (
        "f(k + 7 * (k > 2))",
        lambda k: [BY_CODE[each] for each in k],
        lambda k: pd.Series(k).map(BY_CODE),
        np.sin,
    ),
    "failing": ("f(x)", np.tanh, np.tanh, lambda x, other: x),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_function_is_checked(name, path):
    call, f, alike, other = CALLS[name]  # noqa: RUF059
    model = loaded = gl.fit(f"amount ~ {call}", DATA)
    for _ in range(2):
        loaded.save(path)
        loaded = gl.load(path, functions={"f": alike})
        np.testing.assert_allclose(loaded.predict(NEW), model.predict(NEW))
        with pytest.raises(gl.GlmliteError, match=r"given as f has other values in f\(.*functions="):
            gl.load(path, functions={"f": other})


def test_a_function_is_checked_wherever_it_is_called(path):
    f = np.square
    for model in (
        gl.fit("f(amount) ~ x", DATA),
        gl.fit("amount ~ x", DATA, weights="f(t)"),
        gl.fit("amount ~ x", DATA, offset="log(f(t))"),
        gl.fit_ordinal("grade ~ poly(f(x), 2)", DATA),
        gl.fit_choice("chosen ~ x | 1 | f(t)", DATA, chooser="person", alternative="mode"),
    ):
        model.save(path)
        assert gl.load(path, functions={"f": f}).aic == model.aic
        with pytest.raises(gl.GlmliteError, match="given as f"):
            gl.load(path, functions={"f": np.abs})


def test_the_check_of_a_function_puts_no_row_in_the_file(path):
    data = DATA.assign(name=[f"patient {row}" for row in DATA.index], row=DATA.index)

    def f(x, name, row):
        return DATA["z"].to_numpy()[row.astype(int)]

    gl.fit("amount ~ f(x, name, row)", data).save(path)
    text = path.read_text()
    assert "patient" not in text
    assert not any(repr(value) in text for value in [*data["x"], *data["z"]])
    with pytest.raises(gl.GlmliteError, match="given as f"):
        gl.load(path, functions={"f": lambda x, name, row: x})


def test_a_random_function_is_not_refused(path):
    def f(x, rng=np.random.default_rng(1)):  # noqa: B008
        return x + rng.normal(size=len(x))

    (model := gl.fit("amount ~ f(x)", DATA)).save(path)
    assert gl.load(path, functions={"f": f}).aic == model.aic


@pytest.mark.parametrize(
    ("name", "part", "changed"),
    [
        ("ScaledLog", "link", lambda self, mu: 2 * np.log(np.minimum(mu, 50))),
        ("ScaledLog", "inverse", lambda self, eta: np.exp(eta)),
        ("ScaledLog", "slope", lambda self, eta: np.exp(eta / 2)),
        ("ScaledSquare", "variance", lambda self, mu: 3 * mu * np.minimum(mu, 50)),
        ("ScaledSquare", "unit_deviance", lambda self, y, mu: (y - mu) ** 2),
        ("ScaledSquare", "fixed_dispersion", True),
    ],
)
def test_all_that_defines_a_family_or_link_is_checked(name, part, changed, path, monkeypatch):
    fitted("own_code").save(path)
    monkeypatch.setattr(KINDS[name], part, changed)
    with pytest.raises(gl.GlmliteError, match=f"given as {name} has other values for {part}"):
        gl.load(path, functions=FUNCTIONS)


@pytest.mark.parametrize("name", ["own_code", "factors"])
def test_a_file_of_version_1_is_saved_again_as_version_2(name, path):
    old = gl.load(V1 / f"{name}.json", functions=FUNCTIONS)
    assert_identical(reloaded(old, path), old)
    assert json.loads(path.read_text())["version"] == 2
