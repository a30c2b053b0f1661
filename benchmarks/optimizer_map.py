"""Planning on maps of `preset: lab`: its J against brute force, and its time and memory."""

import argparse
import time
import tracemalloc
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks._following_instances import mock_planner
from pinchlab.calibration.channel.level_map import LevelMap
from pinchlab.calibration.channel.model import Channel
from pinchlab.calibration.result import Calibration, ClientFit
from pinchlab.controller.optimizer.band import band_of
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings

STEP_M = 0.001
NOISE_DB = 0.1
FIRST_SEED = 7000
STRATEGIES: dict[str, dict[str, Any]] = {"rounds": {}, "FedRAW": {"name": "fedraw"}}


def lab_planner(seed: int, clients: int = 12, **keys: Any) -> Planner:
    """A planner that never follows, whose maps are the room's true SNRs."""
    world = World(MockSettings(seed=seed, clients=clients, preset="lab"))
    snr_db = world.snr_db(np.arange(0, world.length_m + STEP_M / 2, STEP_M))
    fits = {
        name: ClientFit(
            u_m=world.u_m[i],
            r_m=world.r_m[i],
            snr_at_1m_db=world.snr_at_1m_db[i],
            map=LevelMap.of(0.0, STEP_M, snr_db[:, i], NOISE_DB),
        )
        for i, name in enumerate(world.names)
    }
    calibration = Calibration(model="friis", clients=fits)
    channel = Channel(world.bandwidth_hz, dict.fromkeys(world.names), calibration)
    planner = mock_planner(seed, 0.1, clients=clients, **keys)
    return replace(planner, room=replace(planner.room, channel=channel), follower=None)


def brute_force(problem: Problem) -> float:
    """The least J, with q solved at every millimetre and then every 0.05 mm round the best 50."""
    x_m = np.arange(0, problem.length_m, STEP_M)
    values = band_of(problem).sample(problem.times(x_m), "optimal")[1]
    x_m = (x_m[values.argsort()[:50], None] + np.linspace(-STEP_M, STEP_M, 41) / 2).ravel()
    x_m = x_m.clip(0, problem.length_m)
    return float(band_of(problem).sample(problem.times(x_m), "optimal")[1].min())


def seconds_for(planner: Planner) -> tuple[float, float, float]:
    """The time for the search alone, then for the baselines too, and then for `plan_here`."""
    start = time.process_time()
    x_m = planner.plan(baselines=False).x_m
    searched = time.process_time()
    planner.plan()
    compared = time.process_time()
    planner.plan_here(x_m, {})
    return searched - start, compared - start, time.process_time() - compared


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    for shared in (False, True):
        planners = [lab_planner(seed, shared=shared) for seed in seeds]
        search_s, plan_s, here_s = np.median([seconds_for(each) for each in planners], axis=0)
        excess = max(each.plan().objective / brute_force(each.problem) - 1 for each in planners)
        print(
            f"{'shared' if shared else 'dedicated'}, 12 clients: at most {excess:.3%} over brute "
            f"force; search {search_s:.2f} s, with baselines {plan_s:.2f} s, "
            f"plan_here {here_s:.2f} s more (medians)"
        )
        for name, strategy in STRATEGIES.items():
            _, plan_s, here_s = seconds_for(lab_planner(FIRST_SEED, 100, shared=shared, **strategy))
            planner = lab_planner(FIRST_SEED, 100, shared=shared, **strategy)
            tracemalloc.start()
            planner.plan(baselines=False)
            peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"  100 clients, {name}: {plan_s + here_s:.1f} s in all, {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
