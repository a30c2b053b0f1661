"""Whole runs, held to what their link and their carriage really cost.

A busy host only ever adds time, so runs over sockets are checked from below.
"""

import math
from contextlib import ExitStack, closing

import pytest

from pinchlab._sockets import split_address
from pinchlab.controller.reporting.report import write_report
from pinchlab.fl_runtime.network.share import LearnerFactory
from pinchlab.mocks.physics import World
from pinchlab.mocks.settings import MockSettings
from pinchlab.mocks.uplink import UplinkRelay
from tests.controller.experiment.support import (
    BRIEF,
    FEW_STOPS,
    HASTY_CARRIAGE,
    run_quick,
    start,
    warned,
)
from tests.fl_runtime.network.support import clients

TINY = BRIEF | {"model.hidden": [1], "local.compute_s": 0.05, "calibration.probes": 4}
TINY_BITS = 32 * (784 + 1 + 2 + 10 + 10)
NARROW_HZ = 3e4
TYPED_RIG = {
    "waveguide": {"length_m": 2},
    "link": {"bandwidth_hz": NARROW_HZ},
    "clients": [
        {"name": name, "u_m": 1, "r_m": 1, "snr_at_1m_db": snr_db}
        for name, snr_db in {"a": 20, "b": 12, "c": 6}.items()
    ],
}


def shannon_bps(snr_db):
    return NARROW_HZ * math.log2(1 + 10 ** (snr_db / 10))


TYPED_BPS = {client["name"]: shannon_bps(client["snr_at_1m_db"]) for client in TYPED_RIG["clients"]}


def run_remote(experiment, rates_bps, changes=None, observer=lambda event: None):
    """A real rig's native run. Its clients upload at `rates_bps`, or with None unhindered."""
    with ExitStack() as stack:

        def start_clients(event):
            observer(event)
            if event["event"] != "listen":
                return
            address, routes = event["address"], None
            if rates_bps:
                host, port = split_address(address)
                rates = {name: lambda name=name: rates_bps[name] for name in rates_bps}
                routes = stack.enter_context(
                    closing(UplinkRelay((host, int(port)), rates, 0))
                ).addresses
            stack.enter_context(clients(address, TYPED_BPS, routes, learner_for=LearnerFactory()))

        remote = {"rig": TYPED_RIG, "uplink": "native", "server.remote_clients": "all"}
        changes = TINY | remote | {"placement": 1.0} | (changes or {})
        return run_quick(experiment, changes=changes, observer=start_clients)


def test_the_plan_has_the_efficiency_that_was_timed(experiment):
    physics = {"clients": 3, "efficiency": 0.25, "bandwidth_hz": 2e5, "overhead_s": 0}
    changes = TINY | {"uplink": "native", "rig.physics": physics, "rounds": 1}
    changes |= FEW_STOPS | HASTY_CARRIAGE
    plan = run_quick(experiment, changes=changes).last("plan")
    truth = World(MockSettings(**physics))
    for latency_s, db in zip(plan["latency_s"].values(), truth.snr_db(plan["x_m"])[0], strict=True):
        assert latency_s - 0.05 > 0.8 * truth.upload_s(TINY_BITS, db)


def test_a_paced_upload_takes_as_long_as_its_snr_demands(experiment):
    changes = TINY | {"uplink": "paced", "rig": TYPED_RIG, "placement": 1.0}
    run = run_quick(experiment, changes=changes)
    for arrival in run.table("arrival"):
        assert arrival["upload_s"] > 0.999 * TINY_BITS / TYPED_BPS[arrival["client"]]
    for event in run.table("round"):
        assert event["duration_s"] > 0.999 * event["predicted_s"] > 0.05


def test_a_move_in_training_is_charged_as_training_time(experiment, untrained):
    blocked = {"kind": "blockage", "at_s": 1, "clients": ["c01", "c02"], "db": 12}
    changes = {"rig.physics.faults": [blocked], "rounds": 150, "evaluate_every": 1000}
    run = run_quick(experiment, changes=changes | {"local.steps": 1})
    first, second = (move["x_m"] for move in run.table("move"))
    travel_s = abs(second - first) / run.manifest.settings["rig"]["carriage"]["speed_m_per_s"]
    in_rounds_s = sum(event["duration_s"] for event in run.table("round"))
    assert run.summary["train_s"] - in_rounds_s > travel_s > 5


def test_a_client_whose_uploads_slow_down_is_planned_for(experiment):
    rates_bps = dict(TYPED_BPS)

    def slow_down_in_training(event):
        if event.get("name") == "train":
            rates_bps["b"] = TYPED_BPS["b"] / 3

    run = run_remote(experiment, rates_bps, {"rounds": 5}, slow_down_in_training)
    assert "b's uploads take" in run.table("decision")[0]["trigger"]
    assert run.last("plan")["latency_s"]["b"] > 0.9 * TINY_BITS / rates_bps["b"]


def report_of(run):
    return " ".join(write_report(run.folder).read_text().split())


@pytest.mark.parametrize("rates_bps", [None, TYPED_BPS], ids=["loopback", "radio"])
def test_a_report_says_that_uploads_crossed_the_radio_only_if_they_did(experiment, rates_bps):
    run = run_remote(experiment, rates_bps and {n: bps / 2 for n, bps in rates_bps.items()})
    doubted = any(each["about"] == "path" for each in run.table("warning"))
    report = report_of(run)
    assert doubted == ("probably took another path" in report) == (rates_bps is None)
    assert ("crossed the radio link itself" in report) == (not doubted)


def test_a_route_that_changes_in_training_ends_the_claim(experiment):
    rates_bps = {name: rate_bps / 2 for name, rate_bps in TYPED_BPS.items()}

    def plug_in_a_cable(event):
        if event.get("name") == "train":
            rates_bps["c"] = 1e9

    run = run_remote(experiment, rates_bps, {"rounds": 2, "adapt.every": 0}, plug_in_a_cable)
    assert ["c"] in [each["subject"] for each in warned(run, "uploads_too_fast")]
    assert "crossed the radio link itself" not in report_of(run)


def test_separate_clients_rehearse_a_native_uplink_through_the_mocks_relay(experiment):
    physics = {"clients": 3, "efficiency": 0.25, "bandwidth_hz": 2e5}
    changes = TINY | {"uplink": "native", "rig.physics": physics, "server.remote_clients": "all"}
    changes |= HASTY_CARRIAGE | {"placement": "centre", "sampling": "uniform"}
    processes = []

    def start_clients(event):
        if event["event"] == "listen":
            processes.append(start("client", event["address"], "c01", "c02", "c03", "--once"))

    try:
        run = run_quick(experiment, changes=changes, observer=start_clients)
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    truth = World(MockSettings(**physics))
    snr_db = dict(zip(truth.names, truth.snr_db(run.summary["x_m"])[0], strict=True))
    for arrival in run.table("arrival"):
        assert arrival["upload_s"] > 0.9 * truth.upload_s(TINY_BITS, snr_db[arrival["client"]])
    assert "through a relay held to the mock" in report_of(run)
