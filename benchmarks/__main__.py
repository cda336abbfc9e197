"""Run a benchmark and print its tables as Markdown."""

import argparse

from benchmarks import (
    awkward,
    categorical,
    dependent,
    distributions,
    engine,
    fits,
    inference,
    levels,
    mixed,
    peaks,
    penalties,
    proportions,
    resampling,
    scale,
    smooths,
)
from benchmarks.measure import hardware
from benchmarks.workloads import SHAPES, WORKLOADS

_CONTESTS = {"fits": (WORKLOADS, fits.PEERS), "shapes": (SHAPES, fits.PEERS[:3])}
_OTHERS = {
    "engine": engine.run,
    "proportions": proportions.run,
    "inference": inference.run,
    "levels": levels.run,
    "resampling": resampling.run,
    "peaks": peaks.run,
    "categorical": categorical.run,
    "distributions": distributions.run,
    "mixed": mixed.run,
    "awkward": awkward.run,
    "penalties": penalties.run,
    "smooths": smooths.run,
    "dependent": dependent.run,
    "scale": scale.run,
}


def main() -> None:
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("benchmark", nargs="?", default="fits", choices=[*_CONTESTS, *_OTHERS])
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="for fits and shapes: these workloads alone")
    parser.add_argument("--peers", nargs="*", choices=fits.PEERS, help="for fits and shapes: these peers alone")
    arguments = parser.parse_args()
    print(hardware())
    if arguments.benchmark in _OTHERS:
        _OTHERS[arguments.benchmark]()
        return
    workloads, peers = _CONTESTS[arguments.benchmark]
    if unknown := set(arguments.only or ()) - set(workloads):
        parser.error(f"no workload {', '.join(unknown)}; they are {', '.join(workloads)}")
    chosen = {label: workloads[label] for label in arguments.only or workloads}
    fits.run(chosen, peers if arguments.peers is None else arguments.peers)


if __name__ == "__main__":
    main()
