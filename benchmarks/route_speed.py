"""The time to choose a route for 100 drawn clients, and to plan an antenna that follows."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks._following_instances import airtimes_of, mock_planner, now_of
from pinchlab.controller.optimizer.following.styles import Style
from pinchlab.controller.policies.follow import follow
from pinchlab.drivers.carriage.settings import Motion
from pinchlab.drivers.carriage.track import Track

DRAWN = 100
SPEED_M_PER_S = 0.5
REPEATS = 20
KINDS: dict[str, dict[str, Any]] = {
    "shared band": {},
    "shared band, slow clients": {"compute_s": (1, 100)},
    "dedicated bands": {"shared": False},
    "FedRAW, shared band": {"name": "fedraw"},
}


def timed_s(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def route_ms(**kind: Any) -> float:
    """The slowest call, whichever style the plan may take, and even if it would park."""
    planner = mock_planner(0, SPEED_M_PER_S, clients=DRAWN, **kind)
    plan, airtimes = planner.plan_here(5.0, {}), airtimes_of(planner)
    assert plan.following
    styles = [plan.following.style]
    if plan.mode == "sync":
        styles += [Style(lead=0.25), Style(kind="one_place")]
    times_s = []
    for style in styles:
        following = plan.following.model_copy(update={"follows": True, "style": style})
        track = Track(Motion(speed_m_per_s=SPEED_M_PER_S), plan.x_m)
        now = now_of(plan.model_copy(update={"following": following}), airtimes, track)
        assert follow(now, planner.names)
        times_s += [timed_s(partial(follow, now, planner.names)) for _ in range(REPEATS)]
    return 1000 * max(times_s)


def planning_s(clients: int, **kind: Any) -> tuple[float, float]:
    """The parked plan alone, and what following adds to it."""
    planner = mock_planner(0, SPEED_M_PER_S, clients=clients, **kind)
    parked = replace(planner, follower=None).plan_here
    start = time.perf_counter()
    plan = parked(5.0, {})
    return time.perf_counter() - start, timed_s(partial(planner._with_following, plan))


def main() -> None:
    planning_s(3, shared=False)
    print(f"{'':26} route for {DRAWN} (target 50 ms)   plan, parked + following: N = 12, N = 100")
    for title, kind in KINDS.items():
        plans = "   ".join("{:.2f} + {:.2f} s".format(*planning_s(n, **kind)) for n in (12, 100))
        print(f"{title:26}{route_ms(**kind):12.2f} ms{'':16}{plans}", flush=True)


if __name__ == "__main__":
    main()
