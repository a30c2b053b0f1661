"""The receiver on what radios deliver."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.modem_safety import CASES, tally
from pinchlab._errors import InputError
from pinchlab.drivers.modem import header
from pinchlab.drivers.modem.receive import TAIL, Demodulator
from pinchlab.drivers.modem.schemes import LADDER, Scheme, best_scheme, burst_samples
from pinchlab.drivers.modem.transmit import BURST_POWER, modulate
from tests.drivers.modem.channel import Channel, noise, tone
from tests.drivers.modem.support import packets_for, packets_in, receive

SCHEME = best_scheme(12)


@pytest.fixture(scope="module")
def traffic():
    """Bursts back to back, from senders of different strength, offset and scheme."""
    rng, sent, parts = np.random.default_rng(1), [], []
    for scheme, level, offset in [(LADDER[-1], 1, 0.01), (LADDER[5], 0.01, -0.03), (SCHEME, 1, 0)]:
        sent.append(packets_for(scheme, rng, 2))
        parts.append(level * Channel(offset=offset).carry(modulate(sent[-1], scheme), rng, after=0))
    stream = np.concatenate(parts)
    stream += noise(rng, len(stream), 1e-6)
    return sent, stream, receive(stream)


@pytest.fixture
def burst(rng):
    packets = packets_for(SCHEME, rng, 8)
    return packets, Channel(SCHEME.snr_db + 4, offset=0.013).carry(modulate(packets, SCHEME), rng)


def test_bursts_back_to_back(traffic):
    sent, _, bursts = traffic
    assert [burst.packets for burst in bursts] == sent
    assert [burst.start for burst in bursts] == [
        0,
        bursts[0].length,
        sum(b.length for b in bursts[:2]),
    ]


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(st.floats(0, 1), max_size=30))
def test_a_stream_split_anywhere_gives_the_same(traffic, shares):
    _, stream, bursts = traffic
    assert receive(*np.split(stream, sorted(int(s * len(stream)) for s in shares))) == bursts


def test_one_sample_at_a_time_through_a_buffer_that_is_used_again(traffic):
    _, stream, bursts = traffic
    receiver, buffer, heard = Demodulator(), np.zeros(1, np.complex64), []
    for buffer[0] in stream[: bursts[0].length + TAIL]:
        heard.append(receiver.feed(buffer))
    assert heard[-1] == bursts[:1]
    assert not any(heard[:-1])


def test_after_a_flush_the_count_of_samples_goes_on(burst):
    packets, samples = burst
    receiver = Demodulator()
    assert receiver.flush() == receiver.feed(samples[:9000]) == []
    [cut] = receiver.flush()
    [whole] = receiver.feed(samples)
    assert (cut.packets, whole.packets, whole.start) == (packets[:2] + [None] * 6, packets, 9000)
    assert receiver.flush() == []


@pytest.mark.parametrize("kept", [100, 400, 1000, 1400, 2000, 5100, 13_000, 27_000])
def test_a_burst_cut_short_keeps_its_first_packets_and_hides_no_other(burst, kept, rng):
    packets, samples = burst
    others = packets_for(SCHEME, rng, 2)
    *cut, following = receive(samples[:kept], modulate(others, SCHEME))
    assert following.packets == others
    if whole := sum(burst_samples(SCHEME, count) <= kept for count in range(1, 9)):
        assert cut[0].packets == packets[:whole] + [None] * (8 - whole)
        assert cut[0].snr_db == pytest.approx(SCHEME.snr_db + 4, abs=1)


@pytest.mark.parametrize("dropped", [1, 40, 272, 1000, 13 * 272])
def test_dropped_samples_spare_the_packets_before_them(burst, dropped):
    packets, samples = burst
    at = burst_samples(SCHEME, 4) + 1000
    first, second = packets_in(samples[:at], samples[at + dropped :], samples)
    assert (first[:4], second) == (packets[:4], packets)
    assert all(got in (sent, None) for got, sent in zip(first, packets, strict=True))


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e30, 1e300, 3])
def test_bad_samples_lose_only_the_packets_that_they_cover(burst, value):
    packets, samples = burst
    samples = samples.astype(np.complex128)
    samples[burst_samples(SCHEME, 2) : burst_samples(SCHEME, 3)] = value
    samples[[200, 700, 1200, 20_000]] = value
    assert packets_in(samples) == [[*packets[:2], None, *packets[3:]]]


@pytest.mark.parametrize(
    ("frequency", "power_db"),
    [(0, 40), (0.013, -10), (0.2003, -10)],
    ids=["the receiver's DC", "the transmitter's leakage", "a spur"],
)
def test_a_steady_tone(burst, frequency, power_db):
    packets, samples = burst
    power = BURST_POWER * 10 ** (power_db / 10)
    samples = np.pad(samples, (3000, 0))
    assert packets_in(samples + tone(len(samples), frequency, power)) == [packets]


def test_what_is_not_a_burst_gives_nothing(burst, rng):
    _, samples = burst
    count = 50_000
    streams = [
        np.zeros(count),
        np.full(count, np.nan),
        np.ones(count),
        noise(rng, count),
        tone(count, 0.1, 1),
        np.frombuffer(rng.bytes(8 * count), np.complex64),
        np.tile(samples[:384], 20),
        np.tile(np.pad(samples[:384], (0, 3000)), 3),
        samples[1000:],
        samples.conj(),
    ]
    assert [receive(stream) for stream in streams] == [[]] * len(streams)


@pytest.mark.parametrize("case", CASES)
def test_no_wrong_packet_is_delivered(case, rng):
    found = tally(case, [*LADDER[6::3]], rng, packets=4)
    assert found["wrong"] == 0
    assert bool(found["bursts"]) != case.endswith("alone")
    assert (found["right"] == found["packets"]) == (case == "at the working SNR")


@pytest.mark.parametrize(("index", "packets"), [(len(LADDER), 1), (0, 0), (0, 200)])
def test_a_header_out_of_range_is_not_believed(index, packets):
    assert header.decode(header.encode(Scheme(index, 2, 66, 0), packets)) is None


@pytest.mark.slow
def test_memory_does_not_grow_with_the_stream(burst, rng):
    piece, receiver, held = np.concatenate([burst[1], noise(rng, 50_000)]), Demodulator(), []
    tracemalloc.start()
    try:
        for _ in range(10):
            assert len(receiver.feed(piece)) == 1
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[1] < 2 * piece.nbytes


def test_pairs_of_i_and_q_are_refused():
    with pytest.raises(InputError, match=r"one dimension, not of shape \(5, 2\)"):
        Demodulator().feed(np.zeros((5, 2)))
