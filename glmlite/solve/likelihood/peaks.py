"""The multistart search for other peaks of a `Likelihood` that need not be concave.

The likelihood proposes starts and a sample of the rows. Some of the starts descend on that sample, first with any
auxiliary parameters held. The best distinct ends are returned, to be climbed on all the rows.
"""

from dataclasses import replace

import numpy as np

from glmlite.arrays import Floats
from glmlite.engine.layout import View
from glmlite.solve.likelihood.problem import LikelihoodProblem, view_without
from glmlite.solve.newton import Budget, Control, descend
from glmlite.solve.starts import SAME_PEAK, SAMPLING_ERROR, TRIAL_TIGHTENING, best_distinct

# How many starts descend, and for how long. These bound the cost of the search.
_DESCENTS, _TRIAL_ITERATIONS = 16, 40


def other_peaks(problem: LikelihoodProblem, view: View, origin: Floats, deviance: float) -> list[Floats]:
    """Coefficients near peaks that may be higher than the one at `origin`, and that differ from it only in the view."""
    auxiliary = problem.likelihood.auxiliary
    rows, starts = problem.likelihood.other_starts(problem.rows)
    sample = replace(problem, rows=rows)
    starts = _worth_descending(sample, origin + view.expand((starts - origin)[:, view.columns]))
    at_origin = sample.evaluate(origin, False).deviance

    def negligible(drop: float, _: float) -> bool:
        return drop < SAME_PEAK * deviance / TRIAL_TIGHTENING

    def end(start: Floats, stages: list[View]) -> tuple[Floats, float]:
        """Where a descent ends, and the deviance there, which is infinite if it is neither a peak nor below ours."""
        there = np.inf
        for stage in stages:
            if found := descend(sample.objective(stage), start, Budget(Control(), _TRIAL_ITERATIONS), negligible):
                start = found.coefficients
                there = (
                    found.evaluation.deviance if found.converged or found.evaluation.deviance < at_origin else np.inf
                )
        return start, there

    stages = [view_without(view, auxiliary), view] if np.isin(auxiliary, view.columns).any() else [view]
    ends = [end(start, stages) for start in starts]
    is_whole = np.isclose(at_origin, deviance, SAME_PEAK, 0)
    own, margin = (deviance, 0.0) if is_whole else (end(origin, [view])[1], SAMPLING_ERROR * deviance)
    chosen = best_distinct(np.array([there for _, there in ends]), own, own + margin, SAME_PEAK * deviance)
    return [ends[start][0] for start in chosen if np.isfinite(problem.evaluate(ends[start][0], False).deviance)]


def _worth_descending(sample: LikelihoodProblem, starts: Floats) -> Floats:
    """Distinct valid starts. The best tend to share a peak, so some are taken from all along the ranking."""
    starts = np.unique(starts, axis=0)
    deviances = np.array([sample.evaluate(start, False).deviance for start in starts])
    valid = np.argsort(deviances)[: np.count_nonzero(np.isfinite(deviances))]
    if len(valid) > _DESCENTS:
        valid = valid[np.unique(np.geomspace(1, len(valid), _DESCENTS).astype(int) - 1)]
    return starts[valid]
