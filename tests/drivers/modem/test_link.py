"""Bursts through a channel."""

import math
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.modem_goodput import goodput, ours_for, shannon
from pinchlab._errors import InputError
from pinchlab.drivers.modem.schemes import LADDER, best_scheme, burst_samples
from pinchlab.drivers.modem.transmit import BURST_POWER, modulate
from tests.drivers.modem.channel import Channel
from tests.drivers.modem.support import packets_for, packets_in, receive

each_scheme = pytest.mark.parametrize("scheme", LADDER, ids=lambda scheme: scheme.name)


@each_scheme
def test_a_full_burst_arrives_at_the_working_snr(scheme, rng):
    packets, sign = packets_for(scheme, rng), (-1) ** scheme.index
    samples = modulate(packets, scheme)
    channel = Channel(scheme.snr_db, rng.uniform(0, 3000), 0.02 * sign, 20 * sign)
    [burst] = receive(channel.carry(samples, rng))
    assert sum(got != sent for got, sent in zip(burst.packets, packets, strict=True)) <= 1
    assert (burst.scheme, burst.length) == (scheme, len(samples))
    assert burst.start == pytest.approx(channel.delay, abs=1)
    assert burst.offset == pytest.approx(channel.offset, abs=2e-6)
    assert burst.snr_db == pytest.approx(scheme.snr_db, abs=0.4)
    assert 8 * sum(map(len, packets)) / len(samples) == scheme.bits_per_sample


@pytest.mark.parametrize("scheme", LADDER[::6], ids=lambda scheme: scheme.name)
def test_under_the_threshold_packets_are_lost_and_the_snr_says_why(scheme, rng):
    samples = modulate(packets_for(scheme, rng, 5), scheme)
    [burst] = receive(Channel(scheme.snr_db - 3, 50).carry(samples, rng))
    assert burst.packets == [None] * 5
    assert burst.snr_db == pytest.approx(scheme.snr_db - 3, abs=0.8)


@pytest.mark.slow
def test_a_burst_of_one_packet_works_at_the_fastest_scheme_s_snr(rng):
    scheme = LADDER[-1]
    sent = [packets_for(scheme, rng, 1) for _ in range(40)]
    bursts = receive(
        *(Channel.drawn(scheme.snr_db, rng).carry(modulate(each, scheme), rng) for each in sent)
    )
    assert sum(burst.packets != each for burst, each in zip(bursts, sent, strict=True)) <= 1
    assert min(burst.snr_db for burst in bursts) > scheme.snr_db - 1


@pytest.mark.slow
@pytest.mark.parametrize(("snr_db", "picked_db", "impaired"), [(0, 0, False), (20, 18, True)])
def test_measured_goodput(snr_db, picked_db, impaired, rng):
    modem = ours_for(picked_db)
    assert 0.45 < goodput(modem, snr_db, impaired, (2, 0), rng) / shannon(snr_db) < 0.65
    assert goodput(modem, snr_db - 6, impaired, (1, 0), rng) == 0


def test_the_ladder_reaches_45_percent_of_shannon_s_rate():
    for snr_db in range(21):
        share = best_scheme(snr_db).bits_per_sample / math.log2(1 + 10 ** (snr_db / 10))
        assert 0.45 < share < 1
    assert [best_scheme(scheme.snr_db) for scheme in LADDER] == list(LADDER)
    assert best_scheme(LADDER[0].snr_db - 0.01) is best_scheme(math.nan) is None
    assert sorted(LADDER, key=lambda scheme: scheme.bits_per_sample) == list(LADDER)


@each_scheme
def test_even_zeros_have_the_stated_power_length_and_band(scheme):
    samples = modulate([bytes(scheme.packet_bytes)] * scheme.most_packets, scheme)
    assert samples.dtype == np.complex64
    assert len(samples) == burst_samples(scheme, scheme.most_packets) <= 131_072
    assert np.mean(np.abs(samples) ** 2) == pytest.approx(BURST_POWER, rel=0.005)
    assert np.abs(samples).max() <= 1
    spectrum = np.abs(np.fft.fft(samples)) ** 2
    assert spectrum[np.abs(np.fft.fftfreq(len(samples))) > 0.42].sum() < 0.002 * spectrum.sum()


def test_the_frame_format_stays_as_it_is():
    """Two hosts must agree on it, and a round trip would pass after a change to both ends."""
    samples = modulate([b"first", b"second"], LADDER[6])
    symbols = samples[384:].reshape(4 + 2 * 26, 272)
    np.testing.assert_allclose(symbols[:, :16], symbols[:, -16:], atol=1e-6)
    cells = np.fft.fft(symbols[:, 16:], norm="ortho")[:, np.r_[-104:0, 1:105]].ravel()
    levels = np.rint(np.r_[cells.real, cells.imag] / np.abs(cells[:416]).mean() * 10**0.5)
    assert zlib.crc32(levels.astype(np.int8)) == 0x500D0DC2


@pytest.mark.slow
@settings(max_examples=20)
@given(
    scheme=st.sampled_from(LADDER),
    packets=st.lists(st.binary(max_size=1050), min_size=1, max_size=3),
    delay=st.floats(0, 4000),
    offset=st.floats(-0.09, 0.09),
    ppm=st.floats(-95, 95),
    decades=st.integers(-30, 30),
)
def test_any_packets_at_any_delay_offset_and_level(scheme, packets, delay, offset, ppm, decades):
    channel = Channel(scheme.snr_db + 3, delay, offset, ppm)
    samples = channel.carry(modulate(packets, scheme), np.random.default_rng(0))
    assert packets_in(samples * 10.0**decades) == [packets]


@pytest.mark.parametrize("snr_db", [-1, 8, 20])
@pytest.mark.parametrize(
    ("margin_db", "faults"),
    [
        (1, {"ppm": 95, "offset": -0.085}),
        (1, {"ppm": -95, "offset": 0.085}),
        (4, {"echo": 0.5j, "phase_step": 0.002, "ppm": 20}),
        (4, {"echo": 0.5, "echo_delay": 10}),
        (4, {"echo": 2.0, "echo_delay": 4}),
    ],
    ids=["slow clock", "fast clock", "echo and phase noise", "late echo", "early echo"],
)
def test_impairments_cost_no_more_than_a_margin(snr_db, margin_db, faults, rng):
    scheme = best_scheme(snr_db)
    packets = packets_for(scheme, rng)
    channel = Channel(scheme.snr_db + margin_db, 100.3, **faults)
    assert packets_in(channel.carry(modulate(packets, scheme), rng)) == [packets]


def test_the_antenna_moves_during_a_burst(rng):
    scheme = best_scheme(15)
    packets = packets_for(scheme, rng)
    samples = np.pad(modulate(packets, scheme), (0, 10))
    progress = np.linspace(0, 1, len(samples))
    echo = 0.3 * np.roll(samples, 3) * np.exp(2j * np.pi * 2 * progress)
    moving = (samples + echo) * (1 + progress) * np.exp(40j * progress**2)
    assert packets_in(Channel(scheme.snr_db + 7).carry(moving, rng)) == [packets]


@pytest.mark.parametrize(
    ("packets", "message"),
    [
        ([], "1 to 7 packets, not 0"),
        ([b""] * 8, "not 8"),
        ([bytes(1051)], "1,050 bytes, not 1,051"),
    ],
)
def test_limits_are_refused(packets, message):
    with pytest.raises(InputError, match=message):
        modulate(packets, LADDER[1])
