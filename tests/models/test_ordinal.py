"""Cumulative link models against ordinal::clm and MASS::polr, and against their definition."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats
from support.outcomes import (
    DATA,
    assert_as_in_r,
    assert_close,
    assert_inference_agrees_with_refits,
    assert_same_fit,
    each_case,
)

import glmlite as gl

STAMPED = DATA.assign(x=1.7e9 + 100 * DATA["x"])


def fit(formula, data=DATA, **options):
    return gl.fit_ordinal(formula, data, **options)


@each_case("ordinal")
def test_as_in_r(case):
    assert_as_in_r(fit, case)


def test_inference():
    options = {"link": "probit", "offset": "e"}
    assert_inference_agrees_with_refits(fit("grade ~ f + x", **options), fit("grade ~ f", **options))


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit"])
def test_two_outcomes_are_a_binomial_model(link):
    found = fit("b ~ x + f", link=link)
    binary = gl.fit("b ~ x + f", DATA, "binomial", link=link, control=gl.Control(epsilon=1e-13))
    assert_close(found.predict()["TRUE"], binary.predict())
    assert_close(found.conf_int("FALSE|TRUE"), -binary.conf_int("(Intercept)").iloc[:, ::-1], 1e-4)
    assert_close(gl.drop1(found, test="Rao"), gl.drop1(binary, test="Rao"), 1e-4)


def test_predictions_follow_the_definition():
    error = stats.t(4)
    model = fit("grade ~ x", link=gl.CDFLink(error), offset="e")
    index = model.params["x"] * DATA["x"] + DATA["e"]
    assert_close(model.predict(DATA, type="link"), index)
    assert_close(
        model.predict(DATA).cumsum(axis=1).iloc[:, :-1], error.cdf(np.add.outer(-index.array, model.params[1:].array))
    )


@pytest.mark.parametrize("link", ["logit", "cloglog", "loglog"])
def test_large_offset_moves_only_its_coefficient(link):
    assert_close(
        fit("grade ~ x", link=link, offset="500 * x").params, fit("grade ~ x", link=link).params - [500, 0, 0, 0]
    )


def test_ways_to_state_the_order():
    labels = ["poor", "fair", "good", "best"]
    data = DATA.assign(word=np.array(labels)[DATA["grade"] // 4])
    stated = data.astype({"word": pd.CategoricalDtype(labels, ordered=True)})
    enum = pl.from_pandas(data).cast({"word": pl.Enum(labels)})
    for model in (
        fit("word ~ x", stated),
        fit("ordered(word, levels = c('poor', 'fair', 'good', 'best')) ~ x", data),
        fit("factor(word, levels = c('poor', 'fair', 'good', 'best')) ~ x", data),
        fit("cut(as.integer(word), 0:4, c('poor', 'fair', 'good', 'best')) ~ x", stated),
        fit("ordered(word) ~ x", enum),
    ):
        assert list(model.params.index) == ["x", "poor|fair", "fair|good", "good|best"]
        assert_same_fit(model, fit("grade ~ x"))


def test_cut_points_replace_the_intercept():
    assert_same_fit(fit("grade ~ 0 + f"), fit("grade ~ f"))
    assert_close(fit("grade ~ I(0 * x + 1) + x").params, np.r_[np.nan, fit("grade ~ x").params])


def test_level_with_only_the_top_outcome():
    is_high = DATA["f"] == "hi"
    with pytest.warns(gl.SeparationWarning, match="fhi"):
        model = fit("grade ~ x + f", DATA.assign(grade=DATA["grade"].mask(is_high, 13)))
    assert model.params["fhi"] == model.conf_int("fhi").iloc[0, 1] == np.inf
    assert_close(model.params.drop("fhi"), fit("grade ~ x + f", DATA[~is_high]).params)
    assert (model.predict()["13"][is_high] == 1).all()


def test_proportional_odds_is_the_score_test():
    model = fit("grade ~ x + z", freq_weights="times")
    x, z, counts = (DATA[name].to_numpy() for name in ("x", "z", "times"))

    def probabilities(b):
        below = special.expit(b[:3] - np.outer(x, b[3:6]) - z[:, None] * b[6])
        return np.diff(below, prepend=0, append=1)

    at = model.params.iloc[[2, 3, 4, 0, 0, 0, 1]].to_numpy()
    slopes = np.array([probabilities(at + step) - probabilities(at - step) for step in 1e-6 * np.eye(7)]) / 2e-6
    relative = slopes / probabilities(at)
    score = relative[:, np.arange(len(x)), DATA["grade"] // 4] @ counts
    statistic = score @ np.linalg.solve(np.einsum("aik,bik,i->ab", relative, slopes, counts), score)
    table = gl.proportional_odds(model)
    assert_close(table.loc["x"], [2, statistic, stats.chi2.sf(statistic, 2)])
    assert table.loc["<all>", "Df"] == 4


def test_timestamps():
    plain, stamped = fit("grade ~ x * f"), fit("grade ~ x * f", STAMPED)
    assert_close(100 * stamped.conf_int("x:f"), plain.conf_int("x:f"), 1e-4)
    assert_close(gl.proportional_odds(stamped).iloc[:2], gl.proportional_odds(plain).iloc[:2], 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit("party ~ x"), r"no stated order.*ordered\(party, levels"),
        (lambda: fit("f ~ x"), r"no stated order.*write ordered\(f\)"),
        (lambda: fit("cbind(A, B) ~ x"), "freq_weights"),
        (lambda: fit("grade ~ x", link="log"), "link of a distribution"),
        (lambda: gl.proportional_odds(fit("b ~ x")), "two outcomes"),
        (lambda: gl.proportional_odds(gl.fit("x ~ z", DATA)), "fit_ordinal"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gl.GlmliteError, match=message):
        call()
