"""Files as people save them give the clean result or a message; ordinary labels give neither error nor warning."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmlite as gl

ROWS = 40
rng = np.random.default_rng(1)
CLEAN = pd.DataFrame(
    {
        "outcome": rng.choice(["no", "yes"], ROWS),
        "dose": rng.uniform(1, 9, ROWS).round(2),
        "income": rng.integers(1000, 4000, ROWS),
        "group": rng.choice(["north", "south", "west"], ROWS),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D"),
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


def read(text):
    return pd.read_csv(io.StringIO(text))


def fit(data):
    return gl.fit("outcome ~ dose + income + group", data, "binomial")


def with_cell(name, value):
    data = CLEAN.astype({name: object})
    data.loc[3, name] = value
    return data


def saved(data):
    return read(data.to_csv(index=False))


def with_labels(labels):
    return {"y": CLEAN.dose, "v": np.resize(labels, ROWS)}


@pytest.mark.parametrize(
    "text",
    [CSV.replace("\n", "\r\n"), CSV + ",,,,\n\n", f"{HEADER}\n,,,,\n{BODY}", CSV.replace("\n", ",\n"), "\ufeff" + CSV],
    ids=["crlf", "empty last rows", "empty first row", "empty last column", "byte order mark"],
)
def test_harmless_variants_give_the_clean_result(text):
    assert_allclose(fit(read(text)).params, fit(CLEAN).params)


def test_a_spreadsheet_gives_the_clean_result():
    pytest.importorskip("openpyxl")
    CLEAN.to_excel(book := io.BytesIO(), index=False)
    assert_allclose(
        gl.fit("dose ~ day + group", pd.read_excel(book)).params, gl.fit("dose ~ day + group", CLEAN).params
    )


def test_a_number_stored_as_text_among_numbers_is_a_number():
    assert_allclose(fit(with_cell("income", str(CLEAN.income[3]))).params, fit(CLEAN).params)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV.replace(",", ";"), "wrong sep="),
        (CSV.replace(",", "\t"), "wrong sep="),
        ("sep=,\n" + CSV, "skiprows=1"),
        ("Report,,,,\n" + CSV, "skiprows="),
        (f"{HEADER.upper()}\n{BODY}", "'OUTCOME', which differs"),
        (CSV.replace(",", ", "), "' dose', which differs"),
        (CSV + CSV, "because of 'dose'"),
        (HEADER, "no rows"),
    ],
    ids=["semicolons", "tabs", "sep line", "title", "header case", "padding", "two headers", "header only"],
)
def test_a_misread_file_is_explained(text, cause):
    with pytest.raises(gl.GlmliteError, match=cause):
        fit(read(text))


@pytest.mark.parametrize("cell", ["n.a.", "about 5", "#DIV/0!", "<0.5", "5,02", "−5.02", "(5.02)", "5.02-", "5%", "?"])
def test_a_stray_cell_among_numbers_is_shown(cell):
    with pytest.raises(gl.GlmliteError, match="dose holds numbers as text") as caught:
        fit(saved(with_cell("dose", cell)))
    assert repr(cell) in str(caught.value)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["1,5", "2,25"], "decimal=','"),
        (["1,500", "12,250"], "thousands=','"),
        (["$5.00", "$7.50"], "plain numbers"),
        (["0", "1", "2", "1O"], "'1O'"),
        (["0", "1", "2", "about 3"], "'about 3'"),
        (["0", "1", "2", "3 EUR"], "'3 EUR'"),
        (["5%", "10%"], "plain numbers"),
        (["1 500", "12 250"], "plain numbers"),
        (["₹50", "₹75"], "plain numbers"),
        ([f"{50 + step / 2} kg" for step in range(13)], "'50.0 kg'.*plain numbers"),
        ([*(f"{step}kr" for step in range(20)), "free"], "plain numbers"),
        ([f"{step / 4}g" for step in range(20)], "plain numbers"),
        ([f"{step / 4}L" for step in range(20)], "plain numbers"),
        ([f"{step} 900 kr" for step in range(1, 20)], "plain numbers"),
        (["$1,930.00", "$7.50"], "plain numbers"),
    ],
)
def test_numbers_as_text_are_refused_unless_meant(labels, cause):
    with pytest.raises(gl.GlmliteError, match=cause):
        gl.fit("y ~ v", with_labels(labels))
    assert len(gl.fit("y ~ factor(v)", with_labels(labels)).params) == len(labels)


def test_padded_numbers_are_refused():
    with pytest.raises(gl.DataError, match="to_numeric"):
        gl.fit("y ~ v", with_labels(["1", "2", " 3"]))


CHROMOSOMES = [*map(str, range(1, 23)), "X", "Y"]


@pytest.mark.parametrize(
    "labels",
    [
        CHROMOSOMES,
        ["0", "5", "10", "placebo"],
        ["0.5", "1", "none"],
        ["1", "2", "3", "+", "-"],
        [*map(str, range(20)), "20+"],
    ],
    ids=lambda labels: labels[-1],
)
def test_the_advice_keeps_real_labels(labels):
    with pytest.raises(gl.DataError, match=r"write factor\(v\)") as caught:
        gl.fit("y ~ v", with_labels(labels))
    assert repr(labels[-1]) in str(caught.value) and "na_values" not in str(caught.value)
    model = gl.fit("y ~ factor(v)", with_labels(labels))
    assert (model.nobs, len(model.params)) == (ROWS, len(labels))


@pytest.mark.parametrize("test", ["{} == 1", "{} %in% c(1)"])
def test_the_advice_works_in_a_comparison(test):
    data = with_labels(CHROMOSOMES)
    with pytest.raises(gl.DataError, match=r"write factor\(v\)"):
        gl.fit(f"y ~ I({test.format('v')})", data)
    assert_allclose(gl.fit(f"y ~ I({test.format('factor(v)')})", data).params, gl.fit("y ~ I(v == '1')", data).params)


@pytest.mark.parametrize("mark", ["n.a.", "?", "missing", "NA", "#DIV/0!"])
@pytest.mark.parametrize("labels", [CHROMOSOMES, ["0", "1", "2", "3+"], ["1.5", "2.5"]], ids=lambda labels: labels[-1])
def test_only_marks_for_a_missing_value_are_advised_for_na_values(labels, mark):
    with pytest.raises(gl.DataError) as caught:
        gl.fit("y ~ v", with_labels([*labels, mark]))
    assert f"If {mark!r} means missing, name it in na_values=" in str(caught.value)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%a, %B %d, %Y", "%c"]
)
def test_dates_as_text_are_refused(spelling):
    with pytest.raises(gl.GlmliteError, match=r"day holds dates as text.*to_datetime"):
        gl.fit("dose ~ day", CLEAN.assign(day=CLEAN.day.dt.strftime(spelling)))


@pytest.mark.parametrize("label", ["North", "north ", "north.", "ｎorth", "-", " ", "#REF!"])
def test_a_stray_label_is_shown(label):
    with pytest.warns(gl.GlmliteWarning) as caught:
        gl.fit("dose ~ group", with_cell("group", label))
    assert repr(label) in str(caught[0].message)


def test_padding_is_shown_though_it_alone_tells_the_labels_apart():
    with pytest.warns(gl.GlmliteWarning, match="padded with spaces: 'a '"):
        gl.fit("y ~ v", with_labels(["a", "a "]))


def test_a_third_spelling_in_the_response_is_refused():
    with pytest.raises(gl.GlmliteError, match="'no', 'yes', 'Yes'"):
        fit(with_cell("outcome", "Yes"))


@pytest.mark.parametrize("formula", ["dose ~ income", "log(dose) ~ group"])
def test_a_total_row_is_noticed(formula):
    data = read(f"{CSV},{CLEAN.dose.sum():.2f},{CLEAN.income.sum()},Total,\n,,,,\n")
    with pytest.warns(gl.GlmliteWarning, match="Row 40 looks like a total"):
        gl.fit(formula, data)


def test_doubling_doses_are_no_total():
    assert gl.fit("y ~ log(dose)", {"y": CLEAN.dose[:12], "dose": [1, *(2 ** np.arange(11))]}).nobs == 12


def test_columns_shifted_by_a_trailing_separator_are_noticed():
    lines = CLEAN[["dose", "income", "group", "day"]].assign(group=CLEAN.dose**2).to_csv(index=False).splitlines()
    with pytest.warns(gl.GlmliteWarning, match="index_col=False"):
        gl.fit("dose ~ income", read(lines[0] + "\n" + ",\n".join(lines[1:]) + ",\n"))


def test_a_saved_index_is_noticed_in_a_dot():
    with pytest.warns(gl.GlmliteWarning, match="index_col=0"):
        gl.fit("dose ~ .", read(CLEAN[["dose", "income"]].to_csv()))


@pytest.mark.parametrize(
    "labels",
    [
        ["18-24", "25-64", "65+"],
        ["0", "1", "2", "3+"],
        ["1", "2", "3", "4 or more"],
        ["<5", "5", "6", ">6"],
        ["1 (lowest)", "2", "3", "4", "5 (highest)"],
        ["1", "2", "3a", "4"],
        ["01", "02", "10"],
        ["2024-01", "2024-02"],
        ["5 mg", "10 mg"],
        [f"{month} months" for month in range(1, 13)],
        *([f"{number}{ending}" for number in range(4, 20)] for ending in ("th", "_ctrl", "-A", " Main St")),
        ["+", "-"],
        ["-", "1+", "2+"],
        ["-", "++", "+/-"],
        ["--", "-", "+", "++"],
        ["AA", "Aa", "aa"],
        ["1", "2", "3", "4", "5+"],
        ["less than 1", "1", "2", "3 oder mehr"],
        ["EU", "NA", "missing"],
        ["partial", "total"],
        ["none", "some"],
        [f"{age}-{age + 4}" for age in range(0, 90, 5)],
        [f"{room}A" for room in range(101, 121)],
    ],
    ids=lambda labels: labels[-1],
)
def test_ordinary_labels_pass_in_silence(labels):
    assert len(gl.fit("y ~ v", with_labels(labels)).params) == len(labels)


@pytest.mark.parametrize("name", ["dose", "income"])
def test_text_in_a_row_that_is_left_out_is_still_shown(name):
    with pytest.raises(gl.GlmliteError, match=f"{name} holds numbers as text, because of 'unit'"):
        gl.fit(f"outcome ~ {name}", read(f"{HEADER}\n,unit,unit,,\n{BODY}"), "binomial")


def test_a_stated_level_that_pandas_reads_as_missing():
    text = CLEAN.assign(exercise=np.resize(["None", "Some", "Much"], ROWS)).to_csv(index=False)
    formula = 'ordered(exercise, levels = c("None", "Some", "Much")) ~ dose'
    with pytest.warns(gl.GlmliteWarning, match="never 'None'.*keep_default_na"):
        gl.fit_ordinal(formula, pd.read_csv(io.StringIO(text)))
    whole = pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=["NA", ""])
    assert gl.fit_ordinal(formula, whole).nobs == ROWS
