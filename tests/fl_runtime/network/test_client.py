"""Real clients against the real server, through faults."""

import threading
import time

import numpy as np
import pytest

from benchmarks._cuttable_link import CuttableLink
from pinchlab._errors import InputError
from pinchlab._warnings.uplink import UplinkWarning
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Refused
from tests.fl_runtime.network.support import (
    PATIENCE_S,
    SIZE,
    WEIGHTS,
    AddOne,
    clients,
    expect,
    order,
    serve,
    until,
)

LIVENESS_S = 1.0


def round_trip(server, task):
    server.send(order("a", task))
    arrival = expect(server, Arrival)
    assert arrival.task == task and np.array_equal(arrival.result.weights, WEIGHTS + 1)
    return arrival


def test_a_client_gets_the_whole_order_and_pads_its_training():
    learner = AddOne()
    with serve() as server, clients(server.address, {"a": learner}):
        assert expect(server, Joined) == Joined("a", (3, 4))
        sent_s = server.clock.now_s()
        server.send(order("a", 3, compute_s=0.2, measure=True))
        arrival = expect(server, Arrival, skipping=UplinkWarning)
        assert 0.2 <= arrival.compute_s <= server.clock.now_s() - sent_s - arrival.upload_s
    assert (arrival.result.loss, arrival.result.gradient_norm) == (0.5, 2.0)
    assert [(o.client, o.task, o.seed) for o in learner.orders] == [("a", 3, 7)]


@pytest.mark.parametrize("shares_clock", [True, False])
def test_on_the_servers_host_waiting_for_a_core_is_not_taken_for_upload_time(shares_clock):
    learner = AddOne(lambda order: time.sleep(0.3 * (order.task == 1)))
    with serve() as server, clients(server.address, {"a": learner}, shares_clock=shares_clock):
        expect(server, Joined)
        server.send(order("a", 1))
        until(lambda: learner.orders)
        server.send(order("a", 2))
        sent = time.perf_counter()
        arrival = expect(server, Arrival, skipping=Refused)
    assert arrival.task == 2
    waited_s = learner.began - sent
    assert (arrival.compute_s if shares_clock else arrival.upload_s) >= waited_s - 0.05


def test_a_paced_update_is_held_to_the_rate():
    asked = []

    def paced(client, bits):
        asked.append((client, bits))
        return 0.3

    with serve(paced=paced) as server, clients(server.address, {"a": AddOne()}):
        expect(server, Joined)
        sent_s = server.clock.now_s()
        server.send(order("a", 1))
        assert expect(server, Arrival, skipping=UplinkWarning).upload_s >= 0.3
        assert server.clock.now_s() - sent_s >= 0.3
    assert asked == [("a", 32 * SIZE)]


def test_a_newer_order_cuts_the_padding_of_an_older_one_short():
    learner = AddOne()
    with serve() as server, clients(server.address, {"a": learner}):
        expect(server, Joined)
        server.send(order("a", 1, compute_s=3600))
        until(lambda: learner.orders)
        round_trip(server, 2)


@pytest.mark.slow
def test_liveness_holds_through_slow_training_a_slow_upload_and_a_busy_owner():
    slow_s = 1.5 * LIVENESS_S
    learners = {"a": AddOne(lambda _: time.sleep(slow_s)), "b": AddOne()}
    with (
        serve(liveness_timeout_s=LIVENESS_S) as server,
        CuttableLink(server.address, upstream_bytes_per_s=4 * SIZE / slow_s) as link,
        clients(server.address, learners, routes={"b": link.address}),
    ):
        for _ in learners:
            expect(server, Joined)
        server.send(order("b", 1))
        until(lambda: learners["b"].orders)
        server.send(order("a", 2))
        time.sleep(slow_s)
        arrivals = {a.client: a for a in (expect(server, Arrival) for _ in learners)}
    assert arrivals["a"].compute_s >= slow_s and arrivals["b"].upload_s >= slow_s


@pytest.mark.slow
def test_a_client_that_hangs_is_dropped_and_rejoins_only_once_it_recovers():
    recovered = threading.Event()
    learner = AddOne(lambda _: recovered.wait(PATIENCE_S))
    with serve(task_timeout_s=0.2) as server, clients(server.address, {"a": learner}):
        expect(server, Joined)
        server.send(order("a", 1))
        assert "no update within 0.2 s" in expect(server, Left).reason
        assert server.receive(server.clock.now_s() + 1) is None
        recovered.set()
        expect(server, Joined, skipping=Refused)


def test_an_error_in_training_fails_the_task_but_not_the_client():
    learner = AddOne(lambda order: 1 / (order.task - 1))
    with serve() as server, clients(server.address, {"a": learner}):
        expect(server, Joined)
        server.send(order("a", 1))
        refused = expect(server, Refused)
        assert refused.task == 1 and "ZeroDivisionError" in refused.reason
        round_trip(server, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "with_heartbeats", "words"),
    [("cut", False, "data connection closed"), ("cut", True, "closed"), ("freeze", True, "")],
)
def test_a_client_that_is_cut_off_leaves_and_rejoins(fault, with_heartbeats, words):
    with serve(liveness_timeout_s=LIVENESS_S) as server, CuttableLink(server.address) as link:
        address = link.address if with_heartbeats else server.address
        with clients(address, {"a": AddOne()}, routes={"a": link.address}):
            expect(server, Joined)
            getattr(link, fault)()
            server.send(order("a", 1))
            assert words in expect(server, Left, skipping=Refused).reason
            expect(server, Joined, skipping=Refused)
            round_trip(server, 2)


@pytest.mark.slow
def test_a_client_waits_for_a_server_and_follows_it_from_run_to_run():
    with serve() as server:
        address = server.bound_address
    shares = []

    def learner_for(name, share):
        shares.append(share)
        return AddOne(label_counts=(share["seed"],))

    with clients(address, ["a"], learner_for=learner_for) as said:
        for seed, names in [(1, ["a"]), (2, ["z"]), (3, ["a", "z"])]:
            with serve(names, bind=address, share={"seed": seed}) as server:
                if "a" in names:
                    assert expect(server, Joined).label_counts == (seed,)
                    round_trip(server, 1)
                else:
                    assert "no client named 'a'" in expect(server, Refused).reason
    assert "the run is over" in said and shares[-1] == {"seed": 3}


@pytest.mark.slow
def test_once_waits_through_a_stopped_run_and_returns_after_a_finished_one():
    server = serve()
    with clients(server.address, {"a": AddOne()}, once=True) as said:
        expect(server, Joined)
        server.close(finished=False)
        with serve(bind=server.bound_address) as resumed:
            expect(resumed, Joined)
        until(lambda: "returned" in said)


def test_a_first_refusal_ends_the_client_with_its_cause():
    with serve() as server, clients(server.address, {"a": AddOne(layout_digest="x")}) as said:
        error = until(lambda: said)[-1]
    assert isinstance(error, InputError) and "differ in name, shape or type" in str(error)
