"""Whole runs whose updates cross the mock's radios as samples."""

import os
import signal

import numpy as np
import psutil
import pytest

from pinchlab.calibration.link.model import Link
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.experiment import load_experiment
from pinchlab.drivers.uplink.receiver import UplinkReceiver
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings
from tests.controller.experiment.support import FEDRAW, QUICK, run_quick
from tests.controller.policies.support import assert_same_model, own
from tests.drivers.uplink.support import RADIO

SMALL = QUICK | RADIO
SMALL |= {"rig.physics.clients": 3, "calibration.probes": 2, "rig.radios.feed.timeout_s": 60}
SMALL |= {"codec": {"name": "quantize", "bits": 2}, "rig.physics.length_m": 6}
SMALL |= {"sweep": {"min_stops": 5, "max_stops": 5, "ripple_stops": 0, "prove_position": False}}
FAST_CARRIAGE = {
    "rig.physics.carriage.grbl_settings": {110: 300_000, 120: 50_000},
    "rig.carriage.speed_m_per_s": 4,
    "rig.carriage.acceleration_m_per_s2": 50,
}


def true_db(run, event):
    world = World(MockSettings.model_validate(run.manifest.settings["rig"]["physics"]))
    return world.snr_db(event["x_m"])[0, world.columns[event["client"]]]


def test_a_run_with_dropped_samples_learns_what_the_virtual_clock_does(experiment, monkeypatch):
    changes = SMALL | {"sampling": "uniform"}
    drop_every_s, hear = 0.008, UplinkReceiver.hear

    def hear_one_grant_with_drops(receiver, begin, is_over):
        """The drops come several times a burst, so they cannot all miss it."""
        monkeypatch.setattr(UplinkReceiver, "hear", hear)
        rig.mock.inject("dropped_samples", samples=300, every_s=drop_every_s)
        try:
            yield from hear(receiver, begin, is_over)
        finally:
            rig.mock.clear_faults()

    def drop_once_training_starts(event):
        if event["event"] == "stage" and event["name"] == "train":
            monkeypatch.setattr(UplinkReceiver, "hear", hear_one_grant_with_drops)

    with open_rig(load_experiment(experiment, changes).rig) as rig:
        options = {"observer": drop_once_training_starts, "rig": rig, "report": True}
        run = run_quick(experiment, changes=changes, **options)
    assert (run.summary["outcome"], run.summary["uplink"]) == ("completed", "radio")
    assert_same_model(run, run_quick(experiment, "virtual", changes | {"uplink": "virtual"}))

    uploads = run.table("arrival")
    assert min(each["signal_s"] for each in uploads) > 2 * drop_every_s
    assert sum(each["retries"] for each in uploads if each["step"] == uploads[0]["step"]) > 0
    errors_db = [each["heard_db"] - true_db(run, each) for each in uploads]
    assert np.median(errors_db) == pytest.approx(0, abs=1)
    for each in uploads:
        shannon_s = 8 * each["bytes"] / (1e6 * np.log2(1 + 10 ** (true_db(run, each) / 10)))
        assert shannon_s < each["signal_s"] < each["air_s"] <= each["upload_s"]
    for each in run.table("round"):
        assert each["duration_s"] > sum(a["air_s"] for a in uploads if a["step"] == each["round"])

    fit, plan = run.calibration.latency, run.last("plan")
    assert fit.uploads >= 2 and fit.shared
    parked_db = [r for r in run.table("reading") if r["seq"] < plan["seq"]][-1]["snr_db"]
    for name, latency_s in plan["latency_s"].items():
        fitted_s = Link(1e6, fit).upload_s(8 * uploads[0]["bytes"], parked_db[name] + np.r_[1, -1])
        assert fitted_s[0] - 1e-6 <= latency_s - fit.compute_s[name] <= fitted_s[1] + 1e-6
    report = (run.folder / "report.html").read_text()
    assert "goodput (Mbit/s)" in report and ">the fit<" in report
    assert "as samples through the mock" in report and "another path" not in report


def test_a_route_is_kept_and_the_scheme_follows_the_antenna(experiment):
    body = """
def select(self, now): return ["a", "b"]
def place(self, now, clients):
    return [5.0, 1.0, [("b", 5.0), ("a", 1.0)], [("a", 1.0), ("b", 5.0)]][now.step]
"""
    clients = [
        {"name": name, "u_m": u_m, "r_m": 1, "snr_at_1m_db": 17}
        for name, u_m in {"a": 1, "b": 5}.items()
    ]
    changes = SMALL | FAST_CARRIAGE | own(experiment, body)
    changes |= {"rig.clients": clients, "rounds": 4}
    run = run_quick(experiment, changes=changes)
    arrivals = run.table("arrival")
    assert [each["client"] for each in arrivals[4:]] == ["b", "a", "a", "b"]
    far, near = (each for each in arrivals[:4] if each["client"] == "a")
    assert (far["heard_db"], near["heard_db"]) == pytest.approx((4.7, 17), abs=1.5)
    assert far["signal_s"] > 2 * near["signal_s"]
    assert_same_model(run, run_quick(experiment, "virtual", changes | {"uplink": "virtual"}))


def test_fedraw_follows_and_outlives_a_blockage_and_a_killed_client(experiment):
    changes = SMALL | FAST_CARRIAGE | FEDRAW | {"placement": "follow", "arrivals": 18}
    changes |= {"rig.physics.clients": 4, "strategy.sample_size": 2, "adapt.every": 2}
    arrivals, refusals = [], []

    def meddle(event):
        if event["event"] == "refused" and event["client"]:
            refusals.append(event)
            rig.mock.clear_faults()
        elif event["event"] == "arrival":
            arrivals.append(event)
            if len(arrivals) == 2:
                rig.mock.inject("blockage", clients=["c02"], db=60)
            if len(arrivals) == 9:
                family = psutil.Process().children(recursive=True)
                forked = [p for p in family if p.ppid() != os.getpid()]
                max(forked, key=lambda process: process.pid).send_signal(signal.SIGKILL)

    with open_rig(load_experiment(experiment, changes).rig) as rig:
        run = run_quick(experiment, changes=changes, observer=meddle, rig=rig)
    assert (run.summary["outcome"], run.summary["steps"]) == ("completed", 18)
    assert refusals[0]["client"] == "c02" and "out of the modem's range" in refusals[0]["reason"]
    assert "c02" in [each["client"] for each in arrivals if each["seq"] > refusals[0]["seq"]]
    assert len(run.summary["lost_clients"]) == 1 and run.table("aggregate")
    assert "watch" in [reading["purpose"] for reading in run.table("reading")]
