"""How a binary model ranks and classifies: the ROC curve, a test between two, and confusion.

The area under the curve is the chance that an event is ranked above a non-event, with ties as halves. Its variance is
DeLong's: that of each event's share of non-events below it, over the events' number, plus the same for non-events.
The difference between two areas has the same formula, with each row's difference between its two shares.

With clusters it is Obuchowski's. In each cluster, a and b are the sums of the events' and of the non-events' shares
less the area, each over the number of its kind in all the rows. The variance is k₁ Σ a² + k₀ Σ b² + 2 k Σ a b, where k
is G / (G − 1) for G clusters, and k₁ and k₀ count only those with an event and those with a non-event.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from glmlite.arrays import Floats, Ints
from glmlite.engine.threads import computing
from glmlite.errors import DataError, GlmliteError, warn
from glmlite.fitting.capabilities import IsBinary
from glmlite.fitting.categorical import CategoricalFit
from glmlite.fitting.estimates import normal_quantile
from glmlite.fitting.fitted import Fitted, has
from glmlite.fitting.random_effects import HasRandomEffects
from glmlite.fitting.result import Result, state_of
from glmlite.fitting.robust import Clustered
from glmlite.inference.binary_measures import Placements, RankedTrials, rank, ranked_trials, trials_of, usable_rows
from glmlite.inference.groups import notes_on_groups, outer_groups
from glmlite.inference.held_out import complete_rows, inputs_for, predicted_and_observed
from glmlite.inference.same_rows import row_for_row
from glmlite.refusals import knows_habits
from glmlite.report import Displayed, Facts, HypothesisTest, NamedFrame, Section, format_p_value

# Successes that come from a proportion times its trials are whole only to within rounding.
_WHOLE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class ROC(Displayed):
    """A receiver operating characteristic.

    Attributes
    ----------
    auc, std_error : float
        The area under the curve, and its standard error.
    lower, upper, level : float
        The area's confidence interval.
    curve : pandas.DataFrame
        ``sensitivity`` and ``specificity`` when probabilities from ``threshold`` up count as events.
    method : str
        Whose standard error it is: "DeLong", or "Obuchowski" for clusters.
    notes : tuple of str
        For a mixed model, which predictions were ranked.
    """

    auc: float
    std_error: float
    lower: float
    upper: float
    level: float
    curve: pd.DataFrame
    method: str = "DeLong"
    notes: tuple[str, ...] = ()

    def _facts(self) -> Facts:
        interval = (f"{100 * self.level:g}% interval ({self.method})", f"[{self.lower:.4f}, {self.upper:.4f}]")
        facts = ("Area", f"{self.auc:.4f}"), interval, ("Points in .curve", f"{len(self.curve):,}")
        return Facts("ROC curve", facts, self.notes)


@knows_habits
def roc(model: Result, data: Any = None, *, level: float = 0.95) -> ROC:
    """Compute the ROC curve and its area, with DeLong's interval, as ``pROC`` does.

    On the rows of a fit with clusters or random effects, the interval is Obuchowski's, which allows for them.

    Parameters
    ----------
    model : GLMResult or MixedResult
        A binary model. Grouped and weighted rows count as their trials.
    data : data frame, optional
        New rows, with the response and any weights; or ``(X, y)`` for a model from `fit_matrix`.
    level : float, default 0.95

    Returns
    -------
    ROC

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> round(gl.roc(model).auc, 3)
    0.64
    """
    fitted = state_of(model, "roc", IsBinary).require_no_design("roc")
    with computing("ROC"):
        trials = trials_of(fitted, data, "roc")
        kept = usable_rows(trials, "roc")
        ranked = rank(fitted.link, *trials[:, kept])
        clusters = _one_clustering([ids[kept] for ids in _clusters(fitted, data)], [fitted], "roc")
        placements = _placements(fitted, ranked, "roc")
        auc, error = placements.auc, _std_error(placements, clusters)
        false_negative_rate, specificity = ranked.shares_below()
    lower, upper = np.clip(auc + np.array([-1, 1]) * normal_quantile(level) * error, 0, 1).tolist()
    curve = NamedFrame(
        {
            "threshold": np.r_[ranked.probability[ranked.starts], np.inf],
            "sensitivity": np.maximum(1 - false_negative_rate, 0),
            "specificity": np.minimum(specificity, 1),
        }
    )
    return ROC(
        auc, error, lower, upper, level, curve, _method(clusters), notes_on_groups(fitted, is_own_rows=data is None)
    )


def _placements(fitted: IsBinary, ranked: RankedTrials, function: str) -> Placements:
    if not (ranked.events.any() and ranked.non_events.any()):
        raise DataError(
            f"{function} needs both outcomes, but {fitted.description.response} has only one in these rows."
        )
    return ranked.placements()


def _clusters(fitted: IsBinary, data: Any) -> list[Ints]:
    """Each row's cluster in each way of clustering. Those of new rows are unknown."""
    if data is not None:
        return []
    frame = fitted.frame.in_memory("roc")
    if not frame.schema.roles.clusters:
        return list(outer_groups(fitted).values())
    return list(frame.values(lambda block: np.array(block.clusters)))


def _one_clustering(ways: list[Ints], models: Sequence[IsBinary], function: str) -> Ints | None:
    """The rows' clusters, numbered from 0, if all the `ways` agree on them."""
    codes = [pd.factorize(ids)[0] for ids in ways]
    if codes and all(np.array_equal(own, codes[0]) for own in codes):
        return codes[0]
    if any(isinstance(own.description.covariance_type, Clustered) or has(own, HasRandomEffects) for own in models):
        warn(
            f"{function} takes these rows as independent, so its interval may be too narrow. It allows for clusters "
            "or groups only on the rows of the fit, and in one way of clustering."
        )
    return None


def _method(clusters: Ints | None) -> str:
    return "DeLong" if clusters is None else "Obuchowski"


def _std_error(placements: Placements, clusters: Ints | None) -> float:
    """NaN unless two clusters have events, and two have non-events."""
    if clusters is None:
        return placements.std_error
    sides = ((placements.of_events, placements.events), (placements.of_non_events, placements.non_events))
    a, b = (np.bincount(clusters, counts * (shares - placements.auc)) / counts.sum() for shares, counts in sides)
    sizes = [*(int(np.count_nonzero(np.bincount(clusters, counts))) for _, counts in sides), len(a)]
    if min(sizes) < 2:
        return np.nan
    k1, k0, k = (size / (size - 1) for size in sizes)
    return float(np.sqrt(max(k1 * a @ a + k0 * b @ b + 2 * k * a @ b, 0.0)))


@dataclass(frozen=True, eq=False, repr=False)
class ROCTest(HypothesisTest):
    """A test between two ROC curves' areas, whose `statistic` is z.

    Attributes
    ----------
    aucs : tuple of float
        The two areas.
    difference, std_error : float
        The first less the second, and its standard error.
    lower, upper, level : float
        The difference's confidence interval.
    notes : tuple of str
        For mixed models, which predictions were ranked.
    """

    aucs: tuple[float, float]
    difference: float
    std_error: float
    lower: float
    upper: float
    level: float
    notes: tuple[str, ...] = ()

    def _facts(self) -> Facts:
        facts = {
            "Hypothesis": self.hypothesis,
            "Areas": " and ".join(f"{auc:.4f}" for auc in self.aucs),
            "Difference": f"{self.difference:.4f}",
            f"{100 * self.level:g}% interval": f"[{self.lower:.4f}, {self.upper:.4f}]",
            "z": f"{self.statistic:.5g}",
            "p-value": format_p_value(self.pvalue),
        }
        return Facts(self.name, tuple(facts.items()), self.notes)

    def _sections(self) -> list[Section]:
        names = ["auc_1", "auc_2", "difference", "std_error", "conf_low", "conf_high", "z", "p_value"]
        row = [*self.aucs, self.difference, self.std_error, self.lower, self.upper, self.statistic, self.pvalue]
        heading = [f"{self.name}, with a {100 * self.level:g}% interval", f"Hypothesis: {self.hypothesis}"]
        return NamedFrame.of(pd.DataFrame([row], [""], names), heading, notes=self.notes)._sections()


@knows_habits
def roc_test(model: Result, other: Result, data: Any = None, *, level: float = 0.95) -> ROCTest:
    """Test whether two models' ROC curves have the same area, by DeLong's paired test, as ``pROC::roc.test`` does.

    On the rows of a fit with clusters or random effects, the test is Obuchowski's, which allows for them.

    Parameters
    ----------
    model, other : GLMResult or MixedResult
        Binary models of one response. Without `data`, they must have been fitted to the same rows.
    data : data frame, optional
        New rows, as for `roc`. Those that both models can predict are used.
    level : float, default 0.95

    Returns
    -------
    ROCTest

    Examples
    --------
    >>> births = gl.datasets.birthwt()
    >>> one, other = (gl.fit(formula, births, "binomial") for formula in ("low ~ lwt + smoke", "low ~ age"))
    >>> round(gl.roc_test(one, other).pvalue, 2)
    0.13
    """
    one, another = (state_of(each, "roc_test", IsBinary).require_no_design("roc_test") for each in (model, other))
    pair = one, another
    quantile = normal_quantile(level)
    with computing("ROC"):
        paired, ways = _paired_trials(*pair, data)
        clusters = _one_clustering(ways, pair, "roc_test")
        first, second = (
            _placements(fitted, rank(fitted.link, *trials), "roc_test")
            for fitted, trials in zip(pair, paired, strict=True)
        )
        gaps = first._replace(
            of_events=first.of_events - second.of_events, of_non_events=first.of_non_events - second.of_non_events
        )
        difference, error = gaps.auc, _std_error(gaps, clusters)
        # Models that rank every row alike have no difference, and no error in it.
        z = 0.0 if difference == error == 0 else float(np.divide(difference, error))
    name = f"{_method(clusters)}'s test of two ROC curves"
    test = name, "the areas are equal", z, None, float(2 * scipy.special.ndtr(-abs(z)))
    ends = difference - quantile * error, difference + quantile * error
    notes = dict.fromkeys(note for fitted in pair for note in notes_on_groups(fitted, is_own_rows=data is None))
    return ROCTest(*test, (first.auc, second.auc), difference, error, *ends, level, tuple(notes))


def _paired_trials(one: IsBinary, other: IsBinary, data: Any) -> tuple[list[Floats], list[Ints]]:
    """Each model's `trials_of`, and the `_clusters` of both, row for row."""
    if data is not None and not (one.description.matrix_names or other.description.matrix_names):
        data = complete_rows(data, *(own for fitted in (one, other) for own in inputs_for(fitted, fitted.response)))
    first, second = (trials_of(fitted, data, "roc_test") for fitted in (one, other))
    ways = _clusters(one, data)
    if data is None:
        frames = (fitted.frame.in_memory("roc_test") for fitted in (one, other))
        if (order := row_for_row(*frames)) is None:
            raise GlmliteError(
                "roc_test pairs rows, but the models were fitted to different ones, as when a variable of one has "
                "missing values. Fit both to the same rows, or pass the rows to compare them on as data=."
            )
        second = second[:, order]
        ways += [ids[order] for ids in _clusters(other, data)]
    if first.shape != second.shape or not np.allclose(first[1:], second[1:], _WHOLE, 0):
        raise GlmliteError("roc_test needs models of the same outcome, but their events or their weights differ.")
    kept = usable_rows(np.vstack([np.where(np.isnan(second[0]), np.nan, first[0]), first[1:]]), "roc_test")
    return [first[:, kept], second[:, kept]], [ids[kept] for ids in ways]


@knows_habits
def confusion(model: Result, data: Any = None, *, threshold: float = 0.5) -> pd.DataFrame:
    """Count outcomes by whether they were predicted.

    Parameters
    ----------
    model, data
        As for `roc`; or a model of several outcomes, which predicts the likeliest.
    threshold : float, default 0.5
        A yes/no outcome's event is predicted where its probability is above this.

    Returns
    -------
    pandas.DataFrame
        Observed outcomes in the rows and predicted ones in the columns.

    Examples
    --------
    >>> model = gl.fit("low ~ lwt + smoke", gl.datasets.birthwt(), "binomial")
    >>> gl.confusion(model, threshold=0.3).to_numpy().tolist()
    [[78, 52], [20, 39]]
    """
    if not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
        raise GlmliteError(f"threshold={threshold!r} must be a probability, from 0 to 1.")
    if has(several := state_of(model, "confusion", Fitted), CategoricalFit):
        if threshold != 0.5:
            raise GlmliteError("threshold= is for a yes/no outcome. Leave it out: the likeliest outcome is predicted.")
        with computing("Counting"):
            probabilities, observed = predicted_and_observed(several, data, "confusion")
        is_known = ~np.isnan(probabilities).any(axis=1)
        is_likeliest = probabilities[is_known].argmax(axis=1)[:, None] == np.arange(len(several.outcomes))
        return _crossed(observed[is_known].T @ is_likeliest, several.outcomes)
    fitted = state_of(model, "confusion", IsBinary)
    with computing("Counting"):
        ranked = ranked_trials(fitted, data, "confusion")
    predicted = ranked.probability > threshold
    counts = np.array([[own[~predicted].sum(), own[predicted].sum()] for own in (ranked.non_events, ranked.events)])
    return _crossed(
        counts, fitted.response.variable.levels or (0, 1), notes_on_groups(fitted, is_own_rows=data is None)
    )


def _crossed(counts: Floats, labels: Any, notes: Sequence[str] = ()) -> pd.DataFrame:
    is_whole = np.allclose(counts, np.rint(counts), rtol=0, atol=_WHOLE)
    table = pd.DataFrame(
        np.rint(counts).astype(int) if is_whole else counts,
        pd.Index(labels, name="observed"),
        pd.Index(labels, name="predicted"),
    )
    return NamedFrame.of(table, notes=notes)
