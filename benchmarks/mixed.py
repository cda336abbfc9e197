"""The time from a frame and a formula to a mixed model's standard errors, for glmlite, glmmTMB and PyPI's glmm."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

import glmlite as gl
from benchmarks.measure import has_r, in_fresh_process, median_seconds, peak_megabytes, print_table, run_r, write_for_r
from benchmarks.mixed_workloads import WORKLOADS, Workload, crossed, small

_TURNS = 5
# The peers stop earlier than glmlite does. In standard errors; as a share of these; and in log-likelihood.
_SAME_ESTIMATE, _SAME_ERROR, _SAME_LIKELIHOOD = 0.05, 0.01, 0.01


class Answer(NamedTuple):
    """The fixed effects, their standard errors and the log-likelihood."""

    params: np.ndarray
    errors: np.ndarray
    llf: float


def _glmlite(workload: Workload, quadrature: int | None = 1) -> Answer:
    model = gl.fit_mixed(workload.formula, workload.frame, workload.family, quadrature=quadrature)
    return Answer(model.params.to_numpy(), model.bse.to_numpy(), model.llf)


def _in_turns(*calls: Callable[[], object]) -> list[float]:
    """The median time of each, so that a machine whose speed drifts treats them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_TURNS):
        for own, call in zip(times, calls, strict=True):
            if sum(own) < 20:
                own.append(median_seconds(call, least=1, seconds=0.5)[0])
    return list(map(median, times))


def _time_glmlite(name: str) -> tuple[list[float], float, Answer, int]:
    """The times under Laplace's approximation and by default, the default's memory, the answer and its nodes."""
    _glmlite(small())
    workload = WORKLOADS[name]()
    megabytes = peak_megabytes(partial(_glmlite, workload, None))
    nodes = gl.fit_mixed(workload.formula, workload.frame, workload.family).quadrature
    return (
        _in_turns(partial(_glmlite, workload), partial(_glmlite, workload, None)),
        megabytes,
        _glmlite(workload),
        nodes,
    )


def _time_glmm(name: str) -> tuple[float, Answer]:
    import glmm

    frame, formula, family = WORKLOADS[name]()
    # It takes groups only as labels.
    frame = frame.astype({column: str for column in frame if column != "y" and frame[column].dtype.kind == "i"})
    seconds, model = median_seconds(lambda: glmm.fit(frame, formula, family))
    return seconds, Answer(np.asarray(model.beta), np.asarray(model.se), model.loglik)


def _time_glmmtmb(name: str) -> tuple[float, Answer]:
    frame, formula, family = WORKLOADS[name]()
    with tempfile.TemporaryDirectory() as folder:
        write_for_r(frame, Path(folder))
        found = run_r("mixed.R", folder, formula, family)
    return found["seconds"], Answer(np.array(found["params"]), np.array(found["errors"]), found["llf"])


def _check(peer: str, theirs: Answer, ours: Answer) -> None:
    np.testing.assert_allclose((theirs.params - ours.params) / ours.errors, 0, atol=_SAME_ESTIMATE, err_msg=peer)
    np.testing.assert_allclose(theirs.errors, ours.errors, _SAME_ERROR, err_msg=peer)
    np.testing.assert_allclose(theirs.llf, ours.llf, 0, _SAME_LIKELIHOOD, err_msg=peer)


def _contest(name: str, peers: dict[str, Callable[[str], tuple[float, Answer]]]) -> dict[str, str]:
    print(f"timing {name}", file=sys.stderr)
    (laplace, default), megabytes, ours, nodes = in_fresh_process(_time_glmlite, name)
    row = {"Workload": name.replace("_", " "), "glmlite": f"{laplace:.3g}"}
    for peer, timed in peers.items():
        seconds, theirs = in_fresh_process(timed, name)
        _check(peer, theirs, ours)
        row[peer] = f"{seconds:.3g} ({seconds / laplace:.3g})"
    went_on = f", with {nodes} nodes" * (nodes > 1)
    return row | {"The default": f"{default:.3g} ({default / laplace:.2f}){went_on}", "MB": f"{megabytes:,.0f}"}


def _growth(make: Callable[[int], Workload]) -> dict[str, str]:
    once, tenfold = _in_turns(partial(_glmlite, make(1)), partial(_glmlite, make(10)))
    return {"Seconds": f"{tenfold:.3g}", "Ratio": f"{tenfold / once:.1f}"}


def run() -> None:
    """Print the times, with their ratios to glmlite's in brackets. glmmTMB takes some minutes."""
    peers = {"glmmTMB": _time_glmmtmb} if has_r("glmmTMB") else {}
    peers |= {"glmm": _time_glmm} if find_spec("glmm") else {}
    table = [_contest(name, peers) for name in WORKLOADS]
    print_table("Seconds under Laplace's approximation" + " (the answers agree)" * bool(peers), table)
    makers = WORKLOADS | {"crossed, with the same items": partial(crossed, items=300)}
    table = [{"Workload": name.replace("_", " ")} | in_fresh_process(_growth, make) for name, make in makers.items()]
    print_table("Ten times the rows and the groups", table)
