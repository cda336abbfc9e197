"""Verbs and plots on kinds that predict one mean, but have no family or not even a link. A GLM gives the numbers."""

from dataclasses import dataclass, fields

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import glmlite as gl
from glmlite.fitting.capabilities import HasMean
from glmlite.fitting.fitted import Fitted


@dataclass(frozen=True, eq=False, repr=False)
class WithoutLink(Fitted):
    inner: Fitted

    title = "Model without a link"
    result = gl.Result

    def predict(self, data, scale):
        return self.inner.predict(data, scale)

    def predictor(self, scale):
        return self.inner.predictor(scale)


@dataclass(frozen=True, eq=False, repr=False)
class WithoutFamily(HasMean):
    inner: Fitted

    title = "Model without a family"
    result = gl.Result

    @property
    def link(self):
        return self.inner.link


def as_kind(kind, model):
    state = model._state
    return kind(inner=state, **{field.name: getattr(state, field.name) for field in fields(Fitted)}).as_result()


BREAKS = gl.datasets.warpbreaks()
GLM = gl.fit("breaks ~ wool + tension", BREAKS, "poisson")
NO_LINK, NO_FAMILY = as_kind(WithoutLink, GLM), as_kind(WithoutFamily, GLM)
# The design is balanced, so these are the means over the grid too.
MEANS = gl.avg_predictions(GLM, by="tension")


def test_augment_adds_what_the_kind_can_give():
    plain = gl.augment(NO_LINK)
    assert list(plain) == [*gl.augment(GLM).columns[:3], ".fitted"]
    assert_allclose(plain[".fitted"], GLM.fittedvalues)
    assert_frame_equal(gl.augment(NO_FAMILY), gl.augment(GLM).loc[:, :".linear_predictor"])


def test_marginal_means_average_the_prediction_where_there_is_no_link():
    assert_allclose(gl.emmeans(NO_LINK, "tension"), MEANS)
    pairs = gl.pairwise(NO_LINK, "tension")["estimate"]
    assert_allclose(pairs["L - H"], MEANS.loc["L", "estimate"] - MEANS.loc["H", "estimate"])
    assert_frame_equal(gl.pairwise(NO_FAMILY, "tension"), gl.pairwise(GLM, "tension"))


def test_a_logged_response_is_transformed_back_without_a_link():
    model = gl.fit("log(breaks) ~ wool + tension", BREAKS)
    found, expected = (gl.emmeans(each, "tension")["estimate"] for each in (as_kind(WithoutLink, model), model))
    assert_allclose(found, expected)


@pytest.mark.parametrize("verb", [gl.emmeans, gl.pairwise])
def test_the_link_scale_is_refused_where_there_is_none(verb):
    with pytest.raises(gl.GlmliteError, match=f"{verb.__name__} has no one link scale"):
        verb(NO_LINK, "tension", type="link")


@pytest.mark.parametrize("model", [NO_LINK, NO_FAMILY], ids=["no link", "no family"])
def test_a_partial_f_test_needs_a_family(model):
    assert_frame_equal(gl.anova(model, type=2), gl.anova(GLM, type=2))
    with pytest.raises(gl.GlmliteError, match="An F test of type 2 needs"):
        gl.anova(model, type=2, test="F")


@pytest.mark.parametrize(("model", "others"), [(NO_LINK, "averaged"), (NO_LINK, "held"), (NO_FAMILY, "averaged")])
def test_the_effect_plot_shows_the_mean_over_the_responses(model, others):
    ax = pytest.importorskip("matplotlib.figure").Figure().add_subplot()
    gl.plot(model, ax=ax, variable="tension", others=others)
    assert ax.get_ylabel() == "breaks"
    assert_allclose(ax.lines[0].get_ydata(), MEANS["estimate"])
    assert_allclose(np.sort(ax.collections[0].get_offsets()[:, 1]), np.sort(BREAKS["breaks"]))
