"""The tone tracker and its clock, on samples and arrival times that the tests make."""

import numpy as np
import pytest

from pinchlab._warnings.readings import ToneUnclaimed
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.sample_clock import SampleClock
from pinchlab.drivers.radio.spectrum import BadSamples
from pinchlab.drivers.radio.tracking import StreamReader
from tests.drivers.radio.signals import NOISE, RATE, noise, radio, tone

COUNT = 400_000
T_S = np.arange(COUNT) / RATE


@pytest.fixture
def rng():
    return np.random.default_rng(23)


def track(samples, tones_hz, reading_s=0.01, block=4096, lost=(), **keys):
    """Feed samples that arrive on time from 0 s. Blocks in `lost` are marked as lost."""
    reader = StreamReader(radio("tcp://127.0.0.1:1", **keys), RATE, tones_hz, reading_s)
    for number, start in enumerate(range(0, len(samples), block)):
        piece = samples[start : start + block]
        reader.add(None if number in lost else piece, (start + len(piece)) / RATE)
    reader.add(None, 0.0)
    # Later arrivals, which are too short to be read, let the clock decide.
    for after in range(1, 30):
        reader.add(None, 0.0)
        reader.add(samples[:10], len(samples) / RATE + after / 10)
    return reader.take()


def mean_db(snr_db):
    return 10 * np.log10(np.mean(10 ** (snr_db / 10), axis=0))


@pytest.mark.parametrize(
    ("reading_s", "linewidth_hz", "keys"),
    [(0.001, 0, {}), (0.01, 30, {"noise_bandwidth_hz": 2e5, "full_scale": 2.0})],
)
def test_it_reads_what_the_full_estimator_reads(rng, reading_s, linewidth_hz, keys):
    snrs_db = {212_345.0: 25, -90_500.0: 10, 40_250.0: -3}
    samples = noise(rng, COUNT) + 0.01
    for hz, snr_db in snrs_db.items():
        samples += tone(rng, COUNT, hz + 3300, snr_db, linewidth_hz)
    readings = track(samples, list(snrs_db), reading_s, **keys)
    full = [each.snr_db for each in estimate_snr(samples, RATE, list(snrs_db), **keys)]
    narrower_db = 10 * np.log10(RATE / keys.get("noise_bandwidth_hz", RATE))
    assert mean_db(readings.snr_db) == pytest.approx(full, abs=0.1)
    assert mean_db(readings.snr_db) - narrower_db == pytest.approx([25, 10, -3], abs=0.1)
    assert np.diff(readings.t_s)[:-1] == pytest.approx(reading_s)


def test_each_reading_has_the_level_of_its_own_moment(rng):
    def level_db(t_s):
        return 25 + 8 * np.sin(2 * np.pi * 30 * t_s)

    readings = track(noise(rng, COUNT) + tone(rng, COUNT, 1e5, level_db(T_S)), [1e5], 0.001)
    # The level changes by up to 0.15 dB in 0.1 ms.
    assert readings.snr_db[:, 0] == pytest.approx(level_db(readings.t_s), abs=0.2)
    assert len(readings.t_s) > 390


def test_a_neighbour_50_db_stronger_and_its_image_do_not_leak(rng):
    strong = tone(rng, COUNT, 100e3, 50)
    samples = strong + 0.01 * strong.conj() + tone(rng, COUNT, 104e3, 0) + noise(rng, COUNT)
    readings = track(samples, [100e3, 104e3, 96e3, -108e3], 0.001)
    assert mean_db(readings.snr_db[:, :2]) == pytest.approx([50, 0], abs=0.15)
    assert np.all(readings.snr_db[:, 2:] == readings.floor_db)
    assert readings.shortest_s == pytest.approx(0.0025, rel=0.05)


def test_a_strong_neighbours_phase_noise_is_no_signal(rng):
    samples = tone(rng, COUNT, 100e3, 50, linewidth_hz=20) + noise(rng, COUNT)
    readings = track(samples, [100e3, 160e3])
    assert np.all(readings.snr_db[:, 1] == readings.floor_db)


def test_noise_reads_as_the_floor_and_a_tone_just_over_it_is_heard(rng):
    quiet = noise(rng, COUNT)
    readings = track(quiet, np.arange(-390e3, 400e3, 40e3).tolist(), 0.001)
    assert np.mean(readings.snr_db != readings.floor_db) < 5e-4
    assert readings.floor_db < -16
    faint = track(quiet + tone(rng, COUNT, 1e5, readings.floor_db + 6), [1e5], 0.001)
    assert np.mean(faint.snr_db > faint.floor_db) > 0.99


def test_a_tone_that_appears_late_and_drifts_is_followed(rng):
    chirp = np.exp(2j * np.pi * 10e3 * T_S**2)  # It rises by 8 kHz.
    samples = tone(rng, COUNT, 107e3, 15) * chirp * (T_S > 0.1) + noise(rng, COUNT)
    readings = track(samples, [100e3])
    assert np.all(readings.snr_db[readings.t_s < 0.09] == readings.floor_db)
    assert readings.snr_db[readings.t_s > 0.11] == pytest.approx(15, abs=0.2)


def test_clipped_readings_are_nan_and_do_not_spoil_the_noise(rng):
    samples = tone(rng, COUNT, 1e5, np.where(T_S < 0.1, 65, 30)) + noise(rng, COUNT)
    readings = track(samples.view(float).clip(-1, 1).view(complex), [1e5])
    assert np.isnan(readings.snr_db[readings.t_s < 0.1]).all()
    assert readings.snr_db[readings.t_s > 0.16] == pytest.approx(30, abs=0.15)


def test_a_change_of_the_noise_is_followed(rng):
    samples = tone(rng, COUNT, 1e5, 20) + noise(rng, COUNT) * np.where(T_S < 0.15, 1, 2)
    readings = track(samples, [1e5])
    assert readings.snr_db[readings.t_s < 0.09] == pytest.approx(20, abs=0.2)
    assert readings.snr_db[readings.t_s > 0.21] == pytest.approx(20 - 6.02, abs=0.2)
    assert np.diff(readings.t_s).max() < 0.0101


def test_lost_samples_leave_a_gap_in_time(rng):
    samples = tone(rng, COUNT, 1e5, 20 + 50 * T_S) + noise(rng, COUNT)
    readings = track(samples, [1e5], block=10_000, lost=range(20, 25))
    assert not np.any((readings.t_s > 0.196) & (readings.t_s < 0.254))
    assert np.sort(np.diff(readings.t_s))[-2] < 0.0101
    assert readings.snr_db[:, 0] == pytest.approx(20 + 50 * readings.t_s, abs=0.15)


def test_old_samples_are_dropped_and_the_estimators_doubts_are_passed_on(rng):
    samples = tone(rng, COUNT, 1e5, np.where(T_S < 0.1, 40, 20)) + noise(rng, COUNT)
    assert track(samples, [1e5], discard=100_000).snr_db == pytest.approx(20, abs=0.15)
    [(tone_hz, warning)] = track(samples, [-2e5]).warnings
    assert (tone_hz, type(warning)) == (-2e5, ToneUnclaimed)


def test_a_sample_that_is_not_a_number_is_an_error(rng):
    samples = noise(rng, COUNT, NOISE)
    samples[200_000] = np.nan
    with pytest.raises(BadSamples, match="NaN"):
        track(samples, [1e5])


def timing_errors_s(taken_s, arrived_s, sizes):
    """The clock's error at the middle of each piece, whose last sample was taken at `taken_s`."""
    clock = SampleClock(RATE)
    for size, at_s in zip(sizes, np.maximum.accumulate(arrived_s), strict=True):
        clock.note_arrival(int(size), at_s)
        clock.advance()
    middles = np.cumsum(sizes) - sizes / 2
    decided = middles <= clock.decided
    return clock.times_s(middles[decided]) - (taken_s - sizes / 2 / RATE)[decided]


def busy_host_s(rng, count):
    """Delays of 0.1 ms, or of several in half of the cases."""
    return rng.exponential(1e-4, count) + (rng.random(count) < 0.5) * rng.exponential(4e-3, count)


@pytest.mark.parametrize("crystal", [1 - 1e-4, 1 + 1e-4])
def test_block_sizes_jitter_stalls_and_the_crystal_drop_out(rng, crystal):
    sizes = rng.integers(4, 16_000, 1500)
    taken_s = crystal * np.cumsum(sizes) / RATE
    delays_s = busy_host_s(rng, len(sizes))
    delays_s[[400, 900]] = 0.6, 2.5
    errors_s = timing_errors_s(taken_s, taken_s + delays_s, sizes)
    assert np.nanmax(np.abs(errors_s)) < 3e-4
    assert np.mean(np.isnan(errors_s)) < 0.02
    assert len(errors_s) > 1350


def test_a_radio_that_delivers_in_large_bursts_is_timed_as_well(rng):
    sizes = np.full(800, 16_384)
    taken_s = np.cumsum(sizes) / RATE
    arrived_s = np.repeat(taken_s[7::8] + busy_host_s(rng, 100), 8)
    errors_s = timing_errors_s(taken_s, arrived_s, sizes)
    assert np.nanquantile(np.abs(errors_s), 0.95) < 3e-4
    assert np.mean(np.isnan(errors_s)) < 0.1


def test_unmarked_losses_shift_no_sample(rng):
    sizes = np.full(1500, 4096)
    lost_s = np.zeros(1500)
    lost_s[[300, 500, 520, 900]] = 0.003, 0.05, 0.01, 1.5
    taken_s = np.cumsum(sizes / RATE + lost_s)
    delays_s = busy_host_s(rng, 1500)
    delays_s[880] = 1.58  # The stall that made the radio's buffer overflow.
    errors_s = timing_errors_s(taken_s, taken_s + delays_s, sizes)
    assert np.nanmax(np.abs(errors_s)) < 1e-3
    assert np.nanquantile(np.abs(errors_s), 0.99) < 3e-4
    assert np.mean(np.isnan(errors_s)) < 0.05


@pytest.mark.parametrize("pace", [0.8, 0.97, 1.03, 1.5])
def test_a_source_that_is_not_paced_exactly_is_timed_by_its_arrivals(rng, pace):
    sizes = np.full(1500, 8192)
    taken_s = np.cumsum(sizes) / RATE / pace
    errors_s = timing_errors_s(taken_s, taken_s + rng.exponential(1e-4, 1500), sizes)[600:]
    assert np.nanmax(np.abs(errors_s - np.nanmedian(errors_s))) < 7e-4
    assert np.mean(np.isnan(errors_s)) < 0.02
