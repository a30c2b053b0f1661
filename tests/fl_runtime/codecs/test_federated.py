"""Codecs in a federation: with every strategy, over both transports, and through faults."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks._light_task import restore, save, take_step
from pinchlab._errors import InputError
from pinchlab._warnings.uplink import CodecMemoryLost
from pinchlab.fl_runtime.codecs.settings import CodecSettings
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.medium import Medium
from pinchlab.fl_runtime.network.roster import Roster
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.settings import StrategySettings
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Order, Refused
from pinchlab.fl_runtime.virtual import VirtualTransport
from tests.fl_runtime.codecs.support import CODECS, name_of, own, packing_of, sealed
from tests.fl_runtime.network.support import PATIENCE_S, Peer, clients, expect, until
from tests.fl_runtime.toys import LAYOUT, NAMES, STRATEGIES, Toy, ToyLearner, ToyTask

START = ToyTask().initial_weights()
GROWING_BYTES = [37, 58, 59, 60]
"""A client's first uploads under that codec."""
every_codec = pytest.mark.parametrize("codec", CODECS, ids=name_of)
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES, ids=name_of)


def sizes(toy, client):
    return [arrival["bytes"] for arrival in toy.logged("arrival") if arrival["client"] == client]


def serve(packing, names=NAMES, digest=LAYOUT.digest, **settings):
    return Server(ServerSettings(**settings), names, digest, LAYOUT.size, recipe=packing.recipe)


@pytest.mark.slow
@every_strategy
@every_codec
def test_every_strategy_ends_near_where_it_would_with_no_codec(strategy, codec):
    def settled(toy):
        toy.run(150)
        return np.mean([toy.run(1) and toy.federation.weights[:5] for _ in range(150)], axis=0)

    plain, packed = settled(Toy(strategy)), settled(Toy(strategy, packing=packing_of(codec)))
    tolerance = 1e-5 if name_of(codec) == "Growing" else 0.25
    assert np.linalg.norm(packed - plain) < tolerance * np.linalg.norm(plain)


@every_strategy
@pytest.mark.parametrize("codec", CODECS[:3], ids=name_of)
def test_a_virtual_run_resumes_bit_for_bit(strategy, codec, tmp_path):
    whole = Toy(strategy, packing=packing_of(codec))
    whole.run(9)
    save(whole.federation, tmp_path / "saved")
    resumed = Toy(strategy, packing=packing_of(codec))
    restore(resumed.federation, tmp_path / "saved")
    assert [s.duration_s for s in resumed.run(15)] == [s.duration_s for s in whole.run(15)]
    assert resumed.federation.weights.tobytes() == whole.federation.weights.tobytes()


@every_codec
def test_q_fedavg_sizes_its_step_by_the_update_as_it_was_trained(codec):
    [plain] = Toy({"name": "qfedavg"}).run(1)
    [packed] = Toy({"name": "qfedavg"}, packing=packing_of(codec)).run(1)
    assert packed.weights == pytest.approx(plain.weights, rel=1e-5)


def test_a_checkpoint_of_another_codec_is_refused(tmp_path):
    save(Toy({}, packing=packing_of(CODECS[0])).federation, tmp_path / "saved")
    with pytest.raises(InputError, match="another codec"):
        restore(Toy({}).federation, tmp_path / "saved")


def test_each_upload_takes_the_time_of_its_own_bytes():
    toy = Toy({}, packing=packing_of(own("Growing")), upload=lambda client, bits: bits / 1000)
    toy.run(20)
    assert sizes(toy, "e")[:4] == GROWING_BYTES
    assert all(each["air_s"] == 8 * each["bytes"] / 1000 for each in toy.logged("arrival"))


def test_probes_and_late_tasks_leave_a_codecs_memory_alone():
    link_s = {"a": 0.1}
    toy = Toy({"deadline_s": 5}, packing=packing_of(own("Growing")), upload=lambda c, _: link_s[c])
    toy.q = {"a": 1.0}
    toy.run(1)
    assert [arrival.bits // 8 for arrival in toy.federation.probe(["a"])] == [58]
    toy.run(1)
    link_s["a"] = 9.0
    assert toy.run(1)[0].dropped == ("a",)
    link_s["a"] = 0.1
    toy.run(2)
    assert sizes(toy, "a") == GROWING_BYTES


@every_codec
def test_a_probe_does_not_change_what_is_learned(codec):
    quiet, probed = (Toy({}, packing=packing_of(codec)) for _ in range(2))
    for _ in range(5):
        quiet.run(1)
        probed.run(1)
        probed.federation.probe(NAMES)
    assert np.array_equal(quiet.federation.weights, probed.federation.weights)


@every_codec
def test_a_client_that_diverges_fails_that_task_alone_and_recovers(codec):
    toy = Toy({"sample_size": 50}, packing=packing_of(codec))
    healthy = toy.learners["c"].train
    toy.learners["c"].train = lambda order: replace(healthy(order), weights=START * np.nan)
    [step] = toy.run(1)
    assert step.dropped == ("c",) and len(step.arrivals) == 5
    assert "NaN" in toy.logged("refused")[0]["reason"]
    toy.learners["c"].train = healthy
    assert toy.run(1)[0].dropped == ()


def train(transport, packing, strategy):
    events, settings = [], StrategySettings(name=strategy, sample_size=3)
    given = ToyTask(compute_s=None), settings, NAMES, 1, lambda *event: events.append(event)
    federation = Federation(transport, *given, packing=packing)
    federation.wait_for_clients(PATIENCE_S)
    for _ in range(20):
        take_step(federation)
    return federation.weights, [(e["client"], e["bytes"]) for k, e in events if k == "arrival"]


@pytest.mark.parametrize("strategy", ["qfedavg", "fedraw"])
@pytest.mark.parametrize("codec", [{"name": "none"}, *CODECS], ids=name_of)
def test_zeromq_counts_what_it_received_and_gives_the_virtual_clocks_model(
    codec, strategy, monkeypatch
):
    received, hear = [], Roster.hear

    def overhear(roster, connection, frames):
        received.extend(len(frame) for frame in frames[1:])
        hear(roster, connection, frames)

    monkeypatch.setattr(Roster, "hear", overhear)
    packing, learners = packing_of(codec), {name: ToyLearner(name) for name in NAMES}
    with serve(packing) as server, clients(server.address, learners, codec=CodecSettings(**codec)):
        real, arrivals = train(server, packing, strategy)
    assert [count for _, count in arrivals] == received[: len(arrivals)]

    # The virtual links deliver the nth real arrival at n seconds.
    turns = {c: iter([n for n, (who, _) in enumerate(arrivals, 1) if who == c]) for c in NAMES}
    medium = Medium(lambda client, bits: next(turns[client], 1000) - transport.clock.now_s())
    transport = VirtualTransport(learners, medium, packing=packing)
    virtual, replayed = train(transport, packing, strategy)
    assert replayed == arrivals
    assert np.array_equal(real, virtual) and not np.array_equal(real, START)


@pytest.mark.slow
def test_a_real_client_keeps_its_memory_until_it_restarts():
    codec = own("Growing")

    def upload(task, used=False):
        server.send(Order("a", task, START, 0))
        count = expect(server, Arrival).bits // 8
        if used:
            server.confirm("a", task)
        return count

    def client():
        return clients(server.address, {"a": ToyLearner("a")}, codec=CodecSettings(**codec))

    with serve(packing_of(codec)) as server:
        with client():
            expect(server, Joined)
            assert [upload(1, used=True), upload(2), upload(3, used=True)] == [37, 58, 58]
            # Dropped as if for a time-out, it joins again.
            server._roster._by_name["a"].deadline_s = 0
            expect(server, Left)
            expect(server, Joined)
            assert upload(5, used=True) == 59
        with client():
            expect(server, Joined, skipping=(Left, Refused))
            server.send(Order("a", 6, START, 0))
            assert expect(server, CodecMemoryLost).clients == ("a",)
            assert expect(server, Arrival).bits // 8 == 37


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        (START, "checksum"),
        (sealed(bytes(12) + b"\xff" * 12), "top_k: decode: it lists 4,294,967,295 values"),
        (sealed(bytes(2**21)), "wrong size"),
        (sealed(b"\xff" * 12 + bytes([2, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0])), "NaN"),
    ],
)
def test_a_bad_payload_on_the_wire_fails_its_task_alone(payload, words, monkeypatch):
    packing, events = packing_of(CODECS[1]), []
    with (
        serve(packing, ["a", "b"]) as server,
        clients(server.address, {"a": ToyLearner("a")}),
        Peer(server.address) as peer,
    ):
        peer.token = peer.hello("b", layout=LAYOUT.digest)["token"]
        peer.tell(peer.data, kind="attach", token=peer.token)
        given = ToyTask(compute_s=None), StrategySettings(), ["a", "b"], 0
        federation = Federation(server, *given, lambda *e: events.append(e), packing=packing)
        federation.wait_for_clients(PATIENCE_S)

        def send(order):
            Server.send(server, order)
            if order.client == "b":
                peer.update(peer.hear(peer.data)["task"], payload)

        monkeypatch.setattr(server, "send", send)
        step = federation.run_round(federation.take(["a", "b"]))
    assert (list(step.weights), step.dropped, federation.live) == (["a"], ("b",), ("a", "b"))
    [refusal] = [fields for kind, fields in events if kind == "refused"]
    assert words in refusal["reason"]


@pytest.mark.parametrize(
    ("here", "words"),
    [
        ({}, "this run has a codec of its own: give --codec FILE.py:Signs"),
        (own("Growing"), "give --codec FILE.py:Signs"),
        (own("Signs", gain=2), "options of codec Signs are not the server's"),
    ],
)
def test_a_client_runs_only_the_codec_that_its_own_user_named(here, words):
    packing, learners = packing_of(own("Signs")), {"a": ToyLearner("a")}
    assert "support" not in packing.recipe.model_dump_json()
    with (
        serve(packing) as server,
        clients(server.address, learners, codec=CodecSettings(**here)) as said,
    ):
        assert words in str(until(lambda: said)[0])
