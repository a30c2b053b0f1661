"""What the planner expects of following, on the true smooth curves of default layouts."""

import argparse
from typing import Any

import numpy as np

from benchmarks._experiments import MLP_BITS
from benchmarks._following_instances import mock_planner

SPEEDS_M_PER_S = (0.1, 0.5)
KINDS: dict[str, dict[str, Any]] = {
    "shared, CNN": {},
    "shared, MLP": {"bits": MLP_BITS},
    "dedicated, CNN": {"shared": False},
    "FedRAW shared, CNN": {"name": "fedraw"},
}


def row(layouts: int, speed_m_per_s: float, **kind: Any) -> str:
    plans = [mock_planner(seed, speed_m_per_s, **kind).plan() for seed in range(layouts)]
    pairs = [(plan, plan.following) for plan in plans if plan.following]
    gains = [each.centre_step_s / plan.step_s for plan, each in pairs]

    def mean(key: str) -> float:
        return float(np.mean([getattr(each, key) for _, each in pairs]))

    text = (
        f"centre {mean('centre_step_s'):.1f} s; parked {mean('parking_gain'):.2f}; "
        f"plan {np.mean(gains):.2f} ({min(gains):.2f} to {max(gains):.2f}); "
        f"no travel {mean('no_travel_gain'):.2f}; follows on {mean('follows') * layouts:.0f}; "
        f"{mean('travel_m_per_h'):.0f} m/h"
    )
    if plans[0].mode == "async":
        alone = [f.centre_step_s / (f.in_place_step_s or f.parked_step_s) for _, f in pairs]
        kept = [f.least_influence * p.objective for p, f in pairs if f.least_influence]
        text += f"; order alone {np.mean(alone):.2f}; least influence {np.mean(kept):.2f} of "
        text += f"parked (least {min(kept):.2f})"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", type=int, default=30)
    layouts = parser.parse_args().layouts
    print(f"Means of {layouts} layouts. Gains are times sooner than the centre, at the same q.")
    print("Targets for 'shared, CNN': 1.25 at 0.1 m/s, and 1.5 at 0.5 m/s.")
    for title, kind in KINDS.items():
        for speed in SPEEDS_M_PER_S:
            print(f"{title}, {speed} m/s: {row(layouts, speed, **kind)}", flush=True)


if __name__ == "__main__":
    main()
