"""GrantRunner, retries and pilots, over real sockets."""

import queue
import random
from contextlib import suppress
from itertools import groupby
from threading import Event, Timer

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab._errors import HardwareError, InputError
from pinchlab._warnings.uplink import (
    PilotMissing,
    PilotStillOn,
    PilotUnused,
    TransmitterUnderrun,
    UplinkWarning,
)
from pinchlab.fl_runtime.air import grants, pilots
from pinchlab.fl_runtime.air.choice import SchemeChoice, SnrForecast
from pinchlab.fl_runtime.air.packets import Reassembly, seal
from pinchlab.fl_runtime.air.protocol import modem_name
from pinchlab.fl_runtime.air.uplink_sender import UplinkSender
from pinchlab.fl_runtime.transport import Arrival, Joined, Left, Order, Refused
from tests.drivers.uplink.support import (
    LADDER,
    RATE_HZ,
    Air,
    FakeTransmitter,
    on_the_air,
    radio_server,
)
from tests.fl_runtime.network.support import WEIGHTS, AddOne, Peer, clients, expect, order, until


@pytest.mark.slow
@given(st.binary(max_size=3000), st.randoms(use_true_random=False))
def test_any_losses_and_packet_sizes_give_the_same_bytes(payload, rng):
    parts = Reassembly(len(payload))
    for attempt in range(10_000):
        if not (spans := parts.wanted(rng.randint(17, 400), rng.randint(1, 9))):
            break
        for span in spans:
            if attempt > 30 or rng.random() < 0.6:
                packet = seal(payload, span, parts.key)
                assert parts.take(packet) and not parts.take(packet)
    assert parts.is_whole and parts.payload == payload


def test_no_changed_cut_or_foreign_packet_is_taken():
    parts, payload = Reassembly(40), bytes(range(40))
    packet = seal(payload, (4, 20), parts.key)
    bad = [packet[:end] for end in range(len(packet))]
    bad += [packet[:i] + bytes([packet[i] ^ 1]) + packet[i + 1 :] for i in range(len(packet))]
    bad += [seal(payload, (4, 20), Reassembly(40).key), seal(2 * payload, (30, 20), parts.key)]
    assert not any(map(parts.take, bad))
    assert parts.payload == bytes(40) and parts.take(packet)


def test_only_what_was_lost_is_sent_again():
    with on_the_air("a") as rig:
        rng, lost = random.Random(0), []

        def lose_some(name, scheme, packets):
            heard = [packet if rng.random() < 0.7 else None for packet in packets]
            lost.append(heard.count(None))
            return heard

        rig.air.tamper = lose_some
        rig.server.send(order("a", 1))
        arrival = expect(rig.server, Arrival)
    assert np.array_equal(arrival.result.weights, WEIGHTS + 1)
    sent, passage = [packets for _, _, packets in rig.air.log], arrival.passage
    assert (passage.grants, passage.packets) == (len(sent), sum(map(len, sent)))
    assert passage.retries == sum(lost) > 0
    assert sum(len(p) - 16 for packets in sent for p in packets) <= WEIGHTS.nbytes + 445 * sum(lost)
    assert 0 < passage.signal_s < arrival.air_s <= arrival.upload_s


def test_packets_of_an_earlier_task_or_another_client_never_enter():
    with on_the_air("a", "b") as rig:
        for name in "ab":
            rig.server.send(Order(name, 1, WEIGHTS + ord(name), seed=0))
            expect(rig.server, Arrival)
        overheard = [packet for _, _, packets in rig.air.log for packet in packets]
        rig.air.tamper = lambda name, scheme, packets: overheard + packets
        rig.server.send(order("a", 2))
        assert np.array_equal(expect(rig.server, Arrival).result.weights, WEIGHTS + 1)


def test_an_update_that_is_not_the_announced_one_fails(monkeypatch):
    monkeypatch.setattr("pinchlab.fl_runtime.air.uplink_sender.digest_of", lambda _: "0" * 64)
    with on_the_air("a") as rig:
        rig.server.send(order("a", 1))
        assert "not the one that it announced" in expect(rig.server, Refused).reason


@pytest.mark.slow
def test_one_client_at_a_time_in_the_order_of_release():
    with on_the_air(*"abc") as rig:
        for name in "abc":
            rig.server.send(order(name, 1, held=True))
        assert rig.server.receive(rig.server.clock.now_s() + 0.2) is None and not rig.air.log
        for name in "cab":
            rig.server.release(name)
            assert expect(rig.server, Arrival).client == name
        rig.air.log.clear()
        for name in "abc":
            rig.server.send(order(name, 2))
        arrivals = [expect(rig.server, Arrival).client for _ in "abc"]
    assert len(rig.air.log) > 3
    assert [name for name, _ in groupby(name for name, _, _ in rig.air.log)] == arrivals


def test_a_withdrawn_update_gets_no_more_of_the_band():
    with on_the_air("a", "b") as rig:
        withdrawn = Event()
        rig.air.tamper = lambda name, scheme, packets: withdrawn.wait(60) and packets
        rig.server.send(order("a", 1))
        until(lambda: rig.air.log)
        rig.server.withdraw("a")
        rig.server.send(order("b", 1))
        until(lambda: "b" in rig.band._queue)
        withdrawn.set()
        assert expect(rig.server, Arrival).client == "b"
    assert [name for name, _, _ in rig.air.log].count("a") == 1


def test_the_scheme_follows_a_fade_in_mid_upload_and_its_end():
    with on_the_air("a") as rig:
        rig.air.tamper = lambda name, scheme, packets: rig.air.snr_db.update(a=7) or packets
        rig.server.send(order("a", 1))
        assert np.array_equal(expect(rig.server, Arrival).result.weights, WEIGHTS + 1)
        assert [scheme for _, scheme, _ in rig.air.log][:4] == [3, 3, 1, 1]
        rig.air.tamper, rig.air.snr_db["a"] = lambda name, scheme, packets: packets, 20
        rig.server.send(order("a", 2))
        assert expect(rig.server, Arrival).passage.scheme == "s3"


def test_a_scheme_that_fails_at_a_good_snr_is_left_and_tried_ever_more_rarely():
    choice, here, used = SchemeChoice(LADDER), SnrForecast(30.0, 1.0), []
    for _ in range(200):
        used.append((scheme := choice.choose(here)).index)
        choice.note_snr(30.0, here)
        choice.note_delivery(scheme, 0.0 if scheme.index == 3 else 1.0)
    assert set(used) == {2, 3}
    assert [grant for grant, index in enumerate(used) if index == 3] == [0, 17, 50, 115]


def test_the_scheme_anticipates_the_antenna_s_move():
    choice = SchemeChoice(LADDER)
    choice.note_snr(17.0, SnrForecast(22.0, 1.0))
    assert choice.choose(SnrForecast(22.0, 1.0)).index == 3
    assert choice.choose(SnrForecast(12.0, 4.0)).index == 1
    assert choice.choose(SnrForecast(5.0, 1.0)).index == 3
    assert [choice.choose(SnrForecast(21.5, 2.0, moving)).index for moving in (False, True)] == [
        3,
        2,
    ]


@pytest.mark.parametrize(
    ("snr_db", "words"), [(-2, "out of the modem's range"), (-20, "no burst was heard")]
)
def test_out_of_range_fails_the_task_and_frees_the_band(monkeypatch, snr_db, words):
    monkeypatch.setattr(grants, "_LONGEST_EMPTY_S", 0.05)
    with on_the_air("a", "b") as rig:
        rig.air.snr_db["a"] = snr_db
        rig.server.send(order("a", 1))
        refused = expect(rig.server, Refused)
        assert (refused.task, refused.may_pass) == (1, True) and words in refused.reason
        rig.server.send(order("b", 1))
        expect(rig.server, Arrival)


@pytest.mark.parametrize(
    ("underruns", "lost_samples", "words"),
    [(1, False, "transmitter underruns"), (0, True, "loses samples"), (0, False, "strong enough")],
)
def test_a_strong_link_that_carries_nothing_fails_in_words(
    monkeypatch, underruns, lost_samples, words
):
    monkeypatch.setattr(grants, "_LONGEST_EMPTY_S", 0.05)
    with on_the_air("a") as rig:
        rig.air.tamper = lambda name, scheme, packets: [None] * len(packets)
        rig.transmitters["a"].underruns, rig.air.lost_samples = underruns, lost_samples
        rig.server.send(order("a", 1))
        assert words in expect(rig.server, Refused, skipping=UplinkWarning).reason


def test_out_of_range_is_waited_out_while_the_antenna_moves(monkeypatch):
    monkeypatch.setattr(grants, "_LONGEST_EMPTY_S", 0.0)
    with on_the_air("a") as rig:
        rig.air.snr_db["a"] = -20
        rig.band.set_forecasts({"a": -20.0}, 0.0, True)
        rig.server.send(order("a", 1))
        until(lambda: len(rig.air.log) > 30)
        rig.air.snr_db["a"] = 20
        expect(rig.server, Arrival)


def test_an_underrun_and_a_broken_transmitter_are_named():
    with on_the_air("a") as rig:
        rig.transmitters["a"].underruns = 1
        rig.server.send(order("a", 1))
        assert expect(rig.server, TransmitterUnderrun).clients == ("a",)
        expect(rig.server, Arrival, skipping=UplinkWarning)

        def unplugged(*_):
            raise HardwareError("unplugged")

        rig.transmitters["a"].send = unplugged
        rig.server.send(order("a", 2))
        assert expect(rig.server, Refused).reason == "its transmitter failed: unplugged"


def test_a_dead_receiver_ends_the_wait():
    with on_the_air("a") as rig:

        def dead():
            raise HardwareError("no samples came")

        rig.air.listen = dead
        rig.server.send(order("a", 1))
        with pytest.raises(HardwareError, match="no samples came"):
            expect(rig.server, Arrival)


def test_pilots_and_bursts_never_share_the_band():
    with on_the_air("a", "b", "c", tones_hz={"a": 1e3, "b": 2e3}) as rig:
        jammed, transmitters = [], rig.transmitters.values()
        rig.air.tamper = lambda *sent: (
            jammed.append(any(v.piloting for v in transmitters)) or sent[2]
        )
        for task in range(5):
            rig.server.send(order("a", task))
            rig.band.clear_for_reading()
            assert [v.piloting for v in transmitters] == [
                True,
                True,
                False,
            ] and not rig.air.listening
            expect(rig.server, Arrival)
        rig.band.clear_for_reading()
    assert jammed and not any(jammed)
    assert not any(v.piloting for v in transmitters)


def test_an_upload_is_not_charged_for_the_end_of_the_pilots():
    with on_the_air("a", tones_hz={"a": 1e3}) as rig:
        transmitter = rig.transmitters["a"]

        def pilot(on):
            Event().wait(0.3 * (transmitter.piloting and not on))
            transmitter.piloting = on

        transmitter.pilot = pilot
        rig.band.clear_for_reading()
        rig.server.receive(rig.server.clock.now_s())
        assert rig.air.listening and not transmitter.piloting


@pytest.mark.slow
def test_a_pilot_that_radiates_late_is_heard_to_start_and_to_end():
    with on_the_air("a", tones_hz={"a": 1e3}) as rig:
        tones_db = rig.air.tones_db
        rig.transmitters["a"].pilot = lambda on: Timer(
            0.3, tones_db.update, [{1e3: 20 if on else None}]
        ).start()
        rig.band.clear_for_reading()
        assert tones_db.get(1e3) == 20
        rig.band.resume()
        assert tones_db[1e3] is None


@pytest.mark.slow
def test_a_pilot_out_of_range_holds_up_no_reading_and_one_left_on_is_named(monkeypatch):
    monkeypatch.setattr(pilots, "LONGEST_DELAY_S", 0.0)
    monkeypatch.setattr(pilots, "_MARGIN_S", 0.05)
    with on_the_air("a", "b", tones_hz={"a": 1e3, "b": 2e3}) as rig:
        rig.transmitters["a"].pilot = lambda on: None
        rig.transmitters["b"].pilot = lambda on: rig.air.tones_db.update({2e3: 5})
        rig.band.clear_for_reading()
        assert expect(rig.server, PilotStillOn).clients == ("b",)


@pytest.mark.slow
def test_bursts_that_radiate_after_the_client_s_answer_are_waited_for():
    with on_the_air("a") as rig:
        send = rig.transmitters["a"].send
        rig.transmitters["a"].send = lambda *sent: Timer(0.2, send, sent).start() or 0
        hear = rig.air.hear

        def hear_with_a_margin(begin, is_over):
            """As the real receiver does, which goes on for longer than a delay varies."""
            yield from hear(begin, is_over)
            with suppress(queue.Empty):
                yield rig.air.bursts.get(timeout=0.1)

        rig.air.hear = hear_with_a_margin
        rig.server.send(order("a", 1))
        passage = expect(rig.server, Arrival).passage
    assert passage.grants > 1 and passage.retries < passage.packets / 2


def test_a_pilot_that_fails_as_the_run_ends_does_not_end_the_client():
    def pilot(on):
        raise HardwareError("the pilot tone had gaps")

    transmitter, said, ended = FakeTransmitter(Air(), "a"), [], Event()
    transmitter.pilot = pilot
    ended.set()
    UplinkSender(transmitter, None, "", said.append).serve(ended, lambda: False)
    assert said == ["the pilot tone had gaps"]


@pytest.mark.slow
def test_the_pilot_ends_when_the_server_goes_quiet():
    with on_the_air("a", tones_hz={"a": 1e3}) as rig:
        rig.band.clear_for_reading()
        assert rig.transmitters["a"].piloting
        thaw = Event()
        rig.server._soon(thaw.wait)
        try:
            began_s = rig.server.clock.now_s()
            until(lambda: not rig.transmitters["a"].piloting)
            assert rig.server.clock.now_s() - began_s < 15, "it waited for liveness_timeout_s"
        finally:
            thaw.set()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (None, "has no transmitter"),
        ({"sample_rate_hz": 2e4}, "the receiver takes 10,000"),
        ({"tone_hz": 1.9e3}, "would pass for another client's"),
        ({"ladder": LADDER[:2]}, "is not the server's"),
    ],
)
def test_a_client_that_could_not_be_heard_is_refused(changes, words):
    air = Air()
    server, _ = radio_server(air, "ab", {"a": 1e3, "b": 2e3})
    transmitters = {"a": FakeTransmitter(air, "a", **changes)} if changes else {}
    with server, clients(server.address, {"a": AddOne()}, transmitters=transmitters) as said:
        error = until(lambda: said and said[-1])
    assert isinstance(error, InputError) and words in str(error)


def test_a_client_that_lacks_its_pilot_is_named():
    server, _ = radio_server(air := Air(), "a", {"a": -1e3})
    with (
        server,
        clients(server.address, {"a": AddOne()}, transmitters={"a": FakeTransmitter(air, "a")}),
    ):
        assert expect(server, PilotMissing, skipping=Joined).tone_hz == -1000


def test_a_pilot_that_the_receiver_does_not_listen_for_is_named():
    server, _ = radio_server(air := Air(), "a")
    with (
        server,
        clients(
            server.address, {"a": AddOne()}, transmitters={"a": FakeTransmitter(air, "a", 1e3)}
        ),
    ):
        assert expect(server, PilotUnused, skipping=Joined).clients == ("a",)


@pytest.mark.slow
def test_a_peer_cannot_use_the_lan_and_one_that_leaves_frees_the_band():
    server, _ = radio_server(air := Air(), "ab")
    transmitters = {"b": FakeTransmitter(air, "b")}
    with server, clients(server.address, {"b": AddOne()}, transmitters=transmitters):
        expect(server, Joined)
        with Peer(server.address) as peer:
            transmitter = {"sample_rate_hz": RATE_HZ, "modem": modem_name(LADDER)}
            peer.token = peer.hello("a", transmitter=transmitter)["token"]
            for radio in (True, False):
                peer.tell(peer.data, kind="attach", token=peer.token, radio=radio)
            expect(server, Joined)
            server.send(order("a", 1))
            peer.update(peer.hear(peer.data)["task"])
            assert "over the LAN" in expect(server, Refused).reason
            server.send(order("a", 2))
            ready = {"task": peer.hear(peer.data)["task"], "compute_s": 0, "digest": ""}
            peer.tell(peer.data, kind="ready", token=peer.token, bytes=WEIGHTS.nbytes, **ready)
            grant = peer.hear(peer.data)
            assert set(grant) == {"kind", "turn", "task", "key", "scheme", "spans", "payload"}
            server.send(order("b", 2))
        assert expect(server, Left).client == "a"
        assert expect(server, Arrival).client == "b"
