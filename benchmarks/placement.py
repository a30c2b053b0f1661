"""How near the loop's plan comes to the best J under the mock's hidden truth."""

import argparse
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from benchmarks._experiments import Truth, plan_of, starter_run
from pinchlab.controller.records.checkpoints import load_checkpoint

ROUGH = {"rig.physics.scatter_db": 0.5, "rig.physics.reflection_db": 20}
SWEEPS = {
    "the default sweep": {},
    "exactly 10 stops": {"sweep.max_stops": 10},
    "stops until every curve is known to 0.5 dB": {"sweep.precision_db": 0.5},
    "41 stops": {"sweep.min_stops": 41, "sweep.max_stops": 41},
    "the default sweep without the ripple scan": {"sweep.ripple_stops": 0},
}
MULTIPATH = {"rig.physics.multipath_db": 0.5}


class Grade(NamedTuple):
    excess: float
    stops: int
    rig_s: float


def grade(seed: int, changes: Mapping[str, Any], ripple: bool) -> Grade:
    with starter_run(seed, {"rounds": 1, **changes}) as run:
        truth = Truth(run, ripple)
        stops = len({reading["x_m"] for reading in run.table("reading")})
        rig_s = load_checkpoint(run.folder, load_arrays=False)["rig"]["elapsed_s"]
        return Grade(truth.objective(plan_of(run)) / truth.best() - 1, stops, rig_s)


def report(title: str, rigs: int, within: float, changes: Mapping[str, Any], ripple: bool) -> None:
    excess, stops, rig_s = np.array([grade(seed, changes, ripple) for seed in range(rigs)]).T
    print(
        f"{title}: within {within:.0%} on {(excess <= within).sum()} of {rigs}; excess J median "
        f"{np.median(excess):.2%}, worst {excess.max():.2%}; stops median {np.median(stops):.0f}, "
        f"most {stops.max():.0f}; rig time median {np.median(rig_s):.0f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=100)
    parser.add_argument(
        "--wire", action="store_true", help="only the first line, over real drivers"
    )
    options = parser.parse_args()
    uplink = {"uplink": "native" if options.wire else "virtual"}
    report("Default rig, ripple averaged", 20, 0.02, uplink, ripple=False)
    if not options.wire:
        for name, sweep in SWEEPS.items():
            report(f"Rough rig, {name}", options.rigs, 0.03, ROUGH | sweep, True)
        report("Rough rig with fixed multipath", 20, 0.03, ROUGH | MULTIPATH, True)


if __name__ == "__main__":
    main()
