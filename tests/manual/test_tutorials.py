"""Each tutorial runs, and its prose says what its code finds."""

import json
import warnings
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

import glmlite as gl

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"
INTERVAL = ["estimate", "conf_low", "conf_high"]


def logistic_regression(found):
    shares = found.people.groupby("group").acts.mean()
    bounds = found.two.conf_int()
    assert bounds.loc["groupB"].iloc[0] < np.log(4) < bounds.loc["groupB"].iloc[1]
    assert 0 < np.log(1 / 2) - bounds.loc["(Intercept)"].iloc[1] < 0.05
    assert (abs(found.model.params - [5, -1, -0.7]) < found.model.bse).all()
    assert found.curves.cloglog[12.0] / found.curves.probit[12.0] == pytest.approx(2, abs=0.1)
    change, most, least = -100 * found.change[INTERVAL].iloc[0]
    return [
        f"from {found.coin.lower:.2f} to {found.coin.upper:.2f}",
        f"here {np.exp(found.two.params['groupB']):.2f}",
        f"which is {shares['B'] / shares['A']:.2f}",
        "{:.2f} and {:.2f}".format(*found.model.params.iloc[1:]),
        f"a fault by {found.ratios.estimate['processmodified']:.2f}",
        f"them by {found.ratios.estimate['purity']:.2f}",
        "a bend (p = {:.2f}) nor a second slope (p = {:.2f})".format(*found.additions["Pr(>Chi)"].iloc[1:]),
        f"about {(found.model.params / found.fits['probit'].params).mean():.1f} times",
        f"within {np.ptp([fit.deviance for fit in found.fits.values()]):.1f} of each other",
        f"{change:.0f} percentage points on average (95% interval {least:.0f} to {most:.0f})",
    ]


def click_through_rates(found):
    error, top, coverage, width = (found.scores[column] for column in found.scores)
    assert 3 * error["Empirical Bayes"] < error["k / n"] < error[["Laplace", "Jeffreys"]].min()
    assert top["k / n"] > top[["Laplace", "Jeffreys"]].max()
    assert 2 * width["Empirical Bayes"] < width.drop("Empirical Bayes").min()
    assert min(found.log_loss, key=found.log_loss.get) == "Empirical Bayes"
    assert found.log_loss["k / n"] == np.inf
    return [
        f"{len(found.unclicked) / len(found.ads):.0%} of the adverts",
        f"the prior's {found.a / (found.a + found.b):.2%}",
        f"equally at {found.a + found.b:.0f} views",
        f"cover {coverage['Empirical Bayes']:.1f}%",
        f"average {top['Empirical Bayes']:.1f}%, against {top['k / n']:.1f}%",
        f"{found.truth.mean():.1%} for all",
    ]


def r_analysis(found):
    # What the tutorial's own R lines print, in R 4.5.
    assert found.ratios.loc["smoke", INTERVAL].tolist() == pytest.approx([2.3618819, 1.0669191, 5.3754333], rel=1e-4)
    assert found.chosen.aic == pytest.approx(213.8516)
    assert found.by_count.params["smoke"] == pytest.approx(0.86620551)
    assert found.firth_ratios.estimate["factor(ptl)3"] == pytest.approx(0.3364799, rel=1e-5)
    assert found.by_count.params["factor(ptl)3"] == -np.inf
    assert gl.vif(found.full).GVIF.max() < 1.6
    others, smokers = found.births.groupby("smoke").low.mean()
    return [
        f"{smokers:.0%} of the smokers' infants, and {others:.0%}",
        f"multiply the odds by {found.ratios.estimate['lwt'] ** 10:.2f}",
        f"p = {found.tests['Pr(>Chi)']['smoke']:.3f}",
        f"(p = {found.interaction['Pr(>Chi)'].iloc[1]:.2f})",
        "drops `{}` and `{}`".format(*found.chosen.path.Step.iloc[1:].str.removeprefix("- ")),
        f"from {found.ratios.estimate['smoke']:.2f} to {found.chosen_ratio:.2f}",
        f"about {found.largest_move:.2f} standard errors",
        "from {1:.3f} to {2:.1f}".format(*found.firth_ratios.loc["factor(ptl)3", INTERVAL]),
        f"smoking is {found.firth_ratios.estimate['smoke']:.2f}",
        "{:.1f} (95% interval {:.1f} to {:.1f})".format(*found.ratios.loc["smoke", INTERVAL]),
        "{:.0f} percentage points ({:.0f} to {:.0f})".format(*100 * found.risk[INTERVAL].iloc[0]),
    ]


def rates_and_choices(found):
    assert min(found.quasi.pvalues["District4"], found.negative_binomial.pvalues["District4"]) > 0.05
    assert found.residuals["<25"].mean() > 0 and found.residuals.loc[">2l"].mean() > 0
    assert found.additions["Pr(>Chi)"].min() > 0.05
    assert list(found.districts.index[found.districts.p_value < 0.05]) == ["1 / 4", "2 / 4", "3 / 4"]
    assert (found.shifts.idxmin(axis=1) == "car").all()
    return [
        f"{found.insurance.Claims.sum():,} claims from {found.insurance.Holders.sum():,}",
        f"{found.by_district.deviance:.1f} on {found.by_district.df_resid:.0f}",
        f"dispersion is {found.quasi.dispersion:.2f}",
        f"{found.rates.deviance:.1f} on {found.rates.df_resid:.0f}",
        f"dispersion is {found.dispersion:.2f}",
        "{:.0%} more often than those in district 1 (95% interval {:.0%} to {:.0%})".format(
            *found.ratios.loc["District4", INTERVAL] - 1
        ),
        f"estimate is {found.nested.params['iv:ground']:.2f}",
        f"p = {found.nesting['Pr(>Chi)'].iloc[1]:.3f}",
        "gain {:.1f} points of share under the conditional logit, and {:.1f}".format(*found.shifts.train),
        f"from {found.elasticity.conf_low.min():.2f} to {found.elasticity.conf_high.max():.2f}",
    ]


def cohort(found):
    fall, most, least = -100 * found.difference[INTERVAL].iloc[0]
    assert (
        least < -100 * found.truth < most and found.ratios.conf_low["drugyes"] < 0.6 < found.ratios.conf_high["drugyes"]
    )
    assert "Table 2" in (found.folder / "table2.html").read_text("utf-8")
    return [
        "{1:.1%} died, against {0:.1%}".format(*found.crude_risks.estimate),
        "{:.2f} (95% interval {:.2f} to {:.2f})".format(*found.ratios.loc["drugyes", INTERVAL]),
        "from {:.1%} to {:.1%}".format(*found.risks.estimate),
        f"{fall:.1f} percentage points ({least:.1f} to {most:.1f}), where the truth is {-100 * found.truth:.1f}",
        "{0:.1f} points in stage I, and {2:.1f} in stage III".format(*-100 * found.by_stage.estimate),
        f"{found.boot.table.std_error.iloc[0]:.4f}, against {found.difference.std_error.iloc[0]:.4f}",
        f"deviance by {found.scores.linear['deviance'] - found.scores.spline['deviance']:.0f}",
    ]


def repeated_measures(found):
    assert found.trial.quadrature > 1 == found.laplace.quadrature
    return [
        f"slow by {found.slopes.params['Days']:.1f} ms",
        f"deviation of {found.slopes.cov_re['Subject'].loc['Days', 'Days'] ** 0.5:.1f} ms",
        f"has {gl.tidy(found.slopes).df['Days']:.0f} degrees",
        f"χ² = {found.tests.Chisq.iloc[1]:.1f}",
        f"(p = {found.tests.iloc[2, -1]:.2f})",
        "from {:.2f} to {:.2f}".format(*found.bounds.loc["cor_Days.(Intercept)|Subject"]),
        f"{found.laplace.params.iloc[0]:.2f} in place of {found.trial.params.iloc[0]:.2f}",
        f"gives p = {found.interaction.iloc[1, -1]:.3f}",
        f"the ICC is {found.icc:.2f}",
        f"risk of {found.typical.estimate.iloc[0]:.1%}, but {found.population.estimate.iloc[0]:.1%}",
        f"share is {found.population.estimate.iloc[1]:.1%}",
    ]


QUOTED = {
    "repeated-measures": repeated_measures,
    "cohort": cohort,
    "logistic-regression": logistic_regression,
    "click-through-rates": click_through_rates,
    "r-analysis": r_analysis,
    "rates-and-choices": rates_and_choices,
}
WARNINGS = {"r-analysis": [gl.SeparationWarning]}


@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_tutorial(path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    cells = json.loads(path.read_text("utf-8"))["cells"]
    assert not any(cell.get("outputs") for cell in cells), "Clear the outputs: the site runs the notebook."

    scope = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for number, cell in enumerate(cells, 1):
            if cell["cell_type"] == "code":
                exec(compile("".join(cell["source"]), f"{path.name}, cell {number}", "exec"), scope)
                for figure in plt.get_fignums():
                    plt.figure(figure).canvas.draw()
                plt.close("all")
    assert [warning.category for warning in caught] == WARNINGS.get(path.stem, []), [str(each) for each in caught]

    text = " ".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    prose = " ".join(text.replace("−", "-").split())
    assert [phrase for phrase in QUOTED[path.stem](SimpleNamespace(**scope)) if phrase not in prose] == []
