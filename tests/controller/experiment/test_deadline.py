"""Runs whose rounds are capped, and runs in which clients never train."""

from collections import Counter

import numpy as np
import pytest

from pinchlab._words import NOTHING
from pinchlab.controller.experiment.final_warnings import untrained_shares
from pinchlab.controller.preflight.forecast import forecast
from pinchlab.controller.reporting.run_data import RunData
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.mocks.physics import World
from tests.controller.experiment.support import QUICK, run_quick

PLACES_M = {"a": 1, "b": 1.5, "c": 2, "d": 7}
ROOM = {
    "rig": {
        "waveguide": {"length_m": 10},
        "link": {"bandwidth_hz": 1e6},
        "clients": [
            {"name": name, "u_m": u_m, "r_m": 1, "snr_at_1m_db": 15}
            for name, u_m in PLACES_M.items()
        ],
    },
    "sweep.method": "auto",
    "sampling": "uniform",
    "strategy.sample_size": 2,
    "rounds": 12,
    "data.partition": "iid",
}


@pytest.mark.parametrize(("access", "deadline_s"), [("dedicated", 0.8), ("shared", 1.2)])
def test_the_gain_under_a_deadline_is_that_over_a_twin_run_at_the_centre(
    experiment, access, deadline_s
):
    changes = ROOM | {"rig.link.access": access, "strategy.deadline_s": deadline_s}
    run = run_quick(experiment, "run", changes)
    twin = run_quick(experiment, "twin", changes | {"placement": "centre"})
    assert all(any(each["dropped"] for each in r.table("round")) for r in (run, twin))
    replay = RunData.of(run).summary.centre_comparison
    assert replay.confirmed
    assert replay.factor == pytest.approx(twin.summary["train_s"] / run.summary["train_s"])


def test_a_client_that_cannot_meet_the_deadline_is_named_before_and_after(experiment):
    changes = ROOM | {"strategy.deadline_s": 0.6, "rounds": 4, "strategy.sample_size": 4}
    [before] = forecast(load_experiment(experiment, QUICK | changes)).warnings
    [after] = run_quick(experiment, changes=changes).summary["warnings"]
    assert "of d (25.0% of the data)" in before
    assert "from d, so the model never learned from 25.0%" in after


def test_a_run_in_which_no_update_arrived_claims_no_gain(experiment):
    run = run_quick(experiment, changes=ROOM | {"strategy.deadline_s": 0.01, "placement": 1.0})
    assert not run.table("arrival")
    assert [claim.value for claim in RunData.of(run).narrative.gains] == [NOTHING]


@pytest.mark.parametrize(
    "changes",
    [
        {"rig.waveguide.loss_db_per_m": 12},
        {"rig.waveguide.loss_db_per_m": 12, "strategy.name": "fedfa", "arrivals": 6},
        {"rig.waveguide.loss_db_per_m": 2, "rig.link.access": "shared", "server.task_timeout_s": 3},
    ],
)
def test_a_centre_that_a_client_cannot_reach_gives_no_ratio(experiment, changes):
    near = {"rig.clients.3.u_m": 1, "rounds": 2}
    run = run_quick(experiment, changes=ROOM | near | changes)
    assert run.table("arrival")
    assert [claim.value for claim in RunData.of(run).narrative.gains] == [NOTHING]


def test_a_lasting_loss_that_makes_a_client_late_moves_the_antenna(experiment):
    clients = [{"name": name, "u_m": u_m, "r_m": 1} for name, u_m in PLACES_M.items()]
    changes = {
        "rig.physics.clients": clients,
        "rig.physics.bandwidth_hz": 5e4,
        "rig.physics.faults": [{"kind": "blockage", "at_s": 30, "clients": ["d"], "db": 5}],
        "sampling": {"a": 0.33, "b": 0.33, "c": 0.33, "d": 0.01},
        "strategy.sample_size": 2,
        "strategy.deadline_s": 40,
        "rounds": 30,
        "adapt.every": 1,
    }
    run = run_quick(experiment, changes=changes)
    slowest_s = [max(plan["latency_s"].values()) for plan in run.table("plan")]
    assert slowest_s[0] < 40 < max(slowest_s)
    assert slowest_s[-1] < 40


def test_a_run_leaves_the_crest_for_a_place_in_the_ripple_where_no_client_is_late(
    experiment, monkeypatch
):
    smooth_db = World.snr_db

    def rippled_db(world, x_m, ripple=True, moved_m=0.0):
        """The last client's ripple is opposite to the others'."""
        wave_db = np.cos(2 * np.pi * np.reshape(x_m, (-1, 1)) / world.ripple_period_m)
        return smooth_db(world, x_m, False, moved_m) + ripple * wave_db * [1, 1, 1, -1]

    monkeypatch.setattr(World, "snr_db", rippled_db)
    clients = [{"name": name, "u_m": u_m, "r_m": 1} for name, u_m in PLACES_M.items()]
    changes = {
        "rig.physics.clients": clients,
        "rig.physics.scatter_db": 0,
        "rig.waveguide.allowed_m": [[1.0, 3.0]],
        "sampling": {"a": 0.333, "b": 0.333, "c": 0.333, "d": 0.001},
        "rounds": 1,
        "sweep.prove_position": False,
    }
    run = run_quick(experiment, changes=changes | {"strategy.deadline_s": 0.8})
    assert max(run.last("plan")["latency_s"].values()) < 0.8


EVEN = {f"c{i}": 0.01 for i in range(100)}


@pytest.mark.parametrize(
    ("shares", "absent", "drawn_in_vain", "tasks", "listed"),
    [
        (dict.fromkeys("abcd", 0.25), ["d"], [], 3, True),
        (EVEN, list(EVEN)[:25], [], 300, True),
        (EVEN, list(EVEN)[:5], [], 300, False),
        (EVEN, list(EVEN)[:2], ["c0", "c1"], 300, True),
        (EVEN, list(EVEN)[:70], [], 30, False),
    ],
)
def test_clients_that_never_trained_are_listed_unless_chance_explains_it(
    shares, absent, drawn_in_vain, tasks, listed
):
    present = [name for name in shares if name not in absent]
    arrived = Counter(dict.fromkeys(present, tasks // len(present)))
    untrained = untrained_shares(shares, arrived, arrived + Counter(drawn_in_vain))
    assert list(untrained) == (absent if listed else [])
