"""Multinomial, ordinal and choice models against statsmodels, from a data frame to standard errors."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import glmlite as gl
from benchmarks.measure import in_fresh_process, median_seconds, print_table

Answer = tuple[np.ndarray, np.ndarray]
"""The coefficients and their standard errors."""
Contest = tuple[Callable[[], Answer], Callable[[], Answer]]
"""Our fit, and that of statsmodels."""


def _predictors(rows: int, columns: int) -> tuple[pd.DataFrame, str, np.random.Generator]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame, "y ~ " + " + ".join(frame.columns), rng


def _answer(model) -> Answer:
    return np.ravel(model.params, order="F"), np.ravel(model.bse, order="F")


def _multinomial() -> Contest:
    from statsmodels.api import MNLogit, add_constant

    X, formula, rng = _predictors(200_000, 20)
    y = (X.to_numpy() @ rng.normal(0, 0.2, (20, 5)) + rng.gumbel(size=(len(X), 5))).argmax(axis=1)
    frame = X.assign(y=y)
    return (
        lambda: _answer(gl.fit_multinomial(formula, frame)),
        lambda: _answer(MNLogit(y, add_constant(X)).fit(disp=False)),
    )


def _ordinal() -> Contest:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    X, formula, rng = _predictors(50_000, 10)
    y = np.digitize(X.to_numpy() @ rng.normal(0, 0.3, 10) + rng.logistic(size=len(X)), [-1.5, -0.5, 0.5, 1.5])
    frame = X.assign(y=y)

    def slopes(model) -> Answer:
        # statsmodels gives the cut-points as the logs of their gaps.
        values, errors = _answer(model)
        return values[:10], errors[:10]

    return (
        lambda: slopes(gl.fit_ordinal(formula, frame)),
        lambda: slopes(OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=False)),
    )


def _choice() -> Contest:
    from statsmodels.discrete.conditional_models import ConditionalLogit

    choosers, alternatives = 20_000, 4
    X, formula, rng = _predictors(choosers * alternatives, 5)
    utility = (X.to_numpy() @ rng.normal(0, 0.5, 5) + rng.gumbel(size=len(X))).reshape(choosers, alternatives)
    y = (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    person, option = np.divmod(np.arange(len(X)), alternatives)
    frame = X.assign(y=y, person=person, option=option)
    return (
        lambda: _answer(gl.fit_choice(f"{formula} | 0", frame, chooser="person", alternative="option")),
        lambda: _answer(ConditionalLogit(y, X, groups=person).fit(method="newton", disp=False)),
    )


CONTESTS = {
    "multinomial, 200,000 × 20, five classes": (_multinomial, "MNLogit"),
    "ordinal, 50,000 × 10, five classes": (_ordinal, "OrderedModel"),
    "conditional logit, 20,000 choosers × 4 alternatives × 5": (_choice, "ConditionalLogit"),
}


def _row(label: str) -> dict[str, str]:
    contest, peer = CONTESTS[label]
    (ours, (values, errors)), (theirs, (peer_values, peer_errors)) = map(median_seconds, contest())
    gap = np.max(np.abs(values - peer_values) / errors)
    if not (gap < 0.01 and np.allclose(errors, peer_errors, rtol=1e-3, atol=0)):
        raise AssertionError(f"The answers to {label} differ from those of {peer}.")
    return {
        "model": label,
        "glmlite": f"{ours:.3g}",
        "statsmodels": f"{theirs:.3g} ({peer})",
        "ratio": f"{theirs / ours:.1f}",
        "largest gap, in standard errors": f"{gap:.0e}",
    }


def run() -> None:
    """Print the table."""
    print_table("Seconds for models of several outcomes", [in_fresh_process(_row, label) for label in CONTESTS])
