import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from pinchlab._errors import InputError
from pinchlab._warnings.readings import (
    LevelUnsteady,
    LineTakenForDc,
    LineTakenForImage,
    RivalTone,
    SamplesRepeat,
    ToneNearDc,
    ToneUnclaimed,
)
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.lines import threshold
from pinchlab.drivers.radio.spectrum import BadSamples
from tests.drivers.radio.signals import NOISE, RATE, noise, pilot, tone


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def read(samples, hz=100e3, **options):
    return estimate_snr(samples.astype(np.complex64), RATE, [hz], **options)[0]


@pytest.mark.slow
@pytest.mark.parametrize("snr_db", [-10, 10, 40])
def test_the_error_is_near_the_cramer_rao_bound_and_the_stated_uncertainty(rng, snr_db):
    readings = [
        read(tone(rng, 4096, 100e3 + rng.uniform(-20e3, 20e3), snr_db) + noise(rng, 4096))
        for _ in range(250)
    ]
    rmse = np.sqrt(np.mean([(reading.snr_db - snr_db) ** 2 for reading in readings]))
    assert rmse < 1.25 * 4.343 * np.sqrt((1 + 2 / 10 ** (snr_db / 10)) / 4096)
    assert np.median([reading.sd_db for reading in readings]) == pytest.approx(rmse, rel=0.15)


@pytest.mark.slow
@given(
    count=st.integers(256, 20_000),
    hz=st.floats(60e3, 470e3),
    sign=st.sampled_from([-1, 1]),
    offset=st.floats(-20e3, 20e3),
    snr_db=st.floats(0, 55),
)
def test_any_length_tone_and_offset(count, hz, sign, offset, snr_db):
    reading = read(pilot(count, sign * hz + offset, snr_db, seed=count), sign * hz)
    assert (reading.status, reading.warnings) == ("ok", ())
    assert reading.snr_db == pytest.approx(snr_db, abs=4 * reading.sd_db)
    assert reading.tone_hz == pytest.approx(sign * hz + offset, abs=0.3 * RATE / count)
    assert reading.signal_dbfs - reading.noise_dbfs == pytest.approx(reading.snr_db)


def test_levels_are_in_dbfs_and_the_noise_scales_with_its_bandwidth():
    whole, tenth = (read(pilot(), noise_bandwidth_hz=hz) for hz in (None, RATE / 10))
    assert (whole.signal_dbfs, whole.noise_dbfs) == pytest.approx((-40, -60), abs=0.15)
    assert (whole.noise_bandwidth_hz, tenth.noise_bandwidth_hz) == (RATE, RATE / 10)
    assert tenth.snr_db == pytest.approx(whole.snr_db + 10)
    assert read(pilot() * 2048, full_scale=2048) == whole


def band_limited(samples, cutoff_hz):
    taps = signal.firwin(101, cutoff_hz, fs=RATE)
    return signal.lfilter(taps, 1, samples)[200:]


IMPAIRMENTS = {
    "DC spike over the tone": lambda rng, x, n: x + n + 0.2 - 0.1j,
    "IQ image": lambda rng, x, n: x + 0.05 * x.conj() + n,
    "roll-off": lambda rng, x, n: band_limited(x + n, 400e3),
    "a filter over most of the band": lambda rng, x, n: band_limited(x + n, 180e3),
    "a stronger tone nearby": lambda rng, x, n: x + n + tone(rng, len(x), 135e3, 55),
    "a wide signal elsewhere": lambda rng, x, n: (
        x
        + n
        + 30 * np.pad(band_limited(noise(rng, len(x)), 50e3), 100) * tone(rng, len(x), -3e5, 60)
    ),
    "drift": lambda rng, x, n: x * np.exp(40j * np.linspace(-1, 1, len(x)) ** 2) + n,
    "a phase jump": lambda rng, x, n: x * np.where(np.arange(len(x)) < 7000, 1, -1) + n,
    "12 bits": lambda rng, x, n: np.round((x + n) * 2**13) / 2**13,
}


@pytest.mark.parametrize("name", IMPAIRMENTS)
def test_impairments_do_not_move_the_reading(rng, name):
    reading = read(IMPAIRMENTS[name](rng, tone(rng, 16_384, 103_456, 30), noise(rng, 16_384)))
    assert reading.status == "ok"
    assert reading.snr_db == pytest.approx(30, abs=0.3)


@pytest.mark.parametrize(("count", "trials"), [(4096, 20), (200_000, 1)])
@pytest.mark.parametrize("linewidth_hz", [1, 10, 100])
def test_phase_noise_is_not_counted_as_noise(rng, count, trials, linewidth_hz):
    for _ in range(trials):
        reading = read(tone(rng, count, 119e3, 30, linewidth_hz) + noise(rng, count))
        assert reading.snr_db == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("count", [4096, 65_536])
@pytest.mark.parametrize("loop_hz", [700, 3e3, 10e3])
def test_the_pedestal_of_a_phase_locked_loop_is_not_counted_as_noise(rng, count, loop_hz):
    phase = signal.lfilter([1], [1, -np.exp(-2 * np.pi * loop_hz / RATE)], rng.normal(size=count))
    samples = tone(rng, count, 100e3, 30) * np.exp(0.1j * phase / phase.std()) + noise(rng, count)
    assert read(samples).snr_db == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize(("period", "count"), [(1000, 16_384), (4096, 16_384), (5001, 300_000)])
def test_samples_that_loop_are_counted_once(period, count):
    looped = np.resize(pilot(period), count)
    reading = read(looped)
    assert reading.snr_db == read(pilot(period)).snr_db
    assert reading.warnings[0] == SamplesRepeat(period)
    looped[-1] = np.nan
    with pytest.raises(BadSamples):
        read(looped)


@pytest.mark.parametrize(("tones", "count"), [(10, 4096), (100, 4096), (100, 16_384)])
def test_many_tones_with_silent_ones_between(rng, tones, count):
    nominal = (np.arange(tones) - tones // 2 + 0.25) * 800e3 / tones
    actual = nominal + rng.uniform(-1e3, 1e3, tones)
    snrs = rng.uniform(-10, 35, tones)
    snrs[1::4], snrs[2::4] = 40, -np.inf
    pure = sum(tone(rng, count, hz, snr) for hz, snr in zip(actual, snrs, strict=True))
    samples = pure + 0.01 * pure.conj() + 0.05 + noise(rng, count)
    order = rng.permutation(tones)
    readings = estimate_snr(samples, RATE, nominal[order].tolist(), full_scale=4)
    for index, reading in zip(order, readings, strict=True):
        if snrs[index] == -np.inf and reading.status != "no_signal":
            pytest.fail(f"tone {index} is silent, but read {reading}")
        if snrs[index] > -np.inf:
            assert reading.snr_db == pytest.approx(snrs[index], abs=4 * reading.sd_db)
            assert reading.tone_hz == pytest.approx(actual[index], abs=100)


@pytest.mark.parametrize("linewidth_hz", [0, 1, 100])
def test_a_silent_client_beside_a_strong_one_has_no_signal(rng, linewidth_hz):
    for _ in range(30):
        samples = tone(rng, 4096, 101e3, 50, linewidth_hz) + noise(rng, 4096)
        readings = estimate_snr(samples, RATE, [92e3, 100e3, 108e3])
        assert [reading.status for reading in readings] == ["no_signal", "ok", "no_signal"]


def test_an_iq_image_is_not_a_tone(rng):
    strong = tone(rng, 4096, 100e3, 40)
    reading = read(strong + 0.03 * strong.conj() + noise(rng, 4096), -100e3)
    assert reading.status == "no_signal"
    assert isinstance(reading.warnings[0], LineTakenForImage)


def test_a_dc_spike_within_the_search_is_not_a_tone(rng):
    assert read(noise(rng, 4096) + 0.1, 10e3).status == "no_signal"
    assert read(pilot(4096, hz=100), 10e3).warnings[0] == LineTakenForDc()
    assert read(pilot(hz=5e3, snr_db=5) + 0.1, 10e3).snr_db == pytest.approx(5, abs=0.2)


def test_a_tone_asked_for_at_0_hz_is_measured_with_a_warning():
    reading = read(pilot(hz=0), 0)
    assert reading.snr_db == pytest.approx(20, abs=0.15)
    assert reading.warnings[0] == ToneNearDc()


def test_a_tone_that_is_elsewhere_or_not_alone_is_pointed_out(rng):
    assert read(pilot(), -100e3).warnings[0] == ToneUnclaimed(pytest.approx(100e3, abs=0.5))
    assert isinstance(read(pilot() + tone(rng, 16_384, 110e3, 15)).warnings[0], RivalTone)
    assert read(pilot(), 150e3, max_offset_hz=60e3).snr_db == pytest.approx(20, abs=0.15)


def test_a_gain_step_is_pointed_out():
    samples = pilot()
    samples[8192:] *= 10 ** (1 / 20)
    assert read(samples).warnings[0] == LevelUnsteady(pytest.approx(1.0, abs=0.05))


@pytest.mark.parametrize("averages", [1, 2, 10])
def test_the_threshold_is_the_gamma_distributions(averages):
    exact = stats.gamma.isf(1e-7, averages) / averages
    assert threshold(averages, 1e-7) == pytest.approx(exact)


@pytest.mark.slow
@pytest.mark.parametrize("count", [128, 4096])
def test_false_alarms_follow_the_design(rng, count):
    """At a rate high enough to count here. benchmarks/estimator.py counts them at 1e-5."""
    alarms = sum(read(noise(rng, count), false_alarm=0.1).status == "ok" for _ in range(300))
    assert 5 <= alarms <= 40


def test_silent_tones_leave_the_floor_as_it_is(rng):
    tones_hz = ((np.arange(100) - 49.75) * 8e3).tolist()
    levels = [estimate_snr(noise(rng, 4096), RATE, tones_hz)[0].noise_dbfs for _ in range(20)]
    assert np.mean(levels) == pytest.approx(-60, abs=0.08)


def test_the_floor_of_no_signal_is_what_would_have_been_seen(rng):
    silent = read(noise(rng, 4096))
    assert (silent.status, silent.signal_dbfs, silent.tone_hz) == ("no_signal", None, None)
    assert silent.noise_dbfs == pytest.approx(-60, abs=0.3)
    for change_db, status in [(4, "ok"), (-10, "no_signal")]:
        snr_db = silent.snr_db + change_db
        assert {read(pilot(4096, 100e3 + 30 * n, snr_db, n)).status for n in range(9)} == {status}


@pytest.mark.slow
def test_noise_at_a_filters_edge_is_not_a_tone(rng):
    for _ in range(50):
        assert read(band_limited(noise(rng, 4296), 300e3), 300e3).status == "no_signal"


@pytest.mark.parametrize(("over_db", "status"), [(-1, "ok"), (1, "clipped"), (6, "clipped")])
def test_clipping(over_db, status):
    samples = pilot(snr_db=40) * 10 ** ((20 + over_db) / 20)
    assert read(samples.view(np.float32).clip(-1, 1).view(np.complex64)).status == status


@pytest.mark.parametrize("count", [64, 4096, 140_000])
def test_degenerate_samples_give_finite_figures(rng, count):
    for samples, status in [
        (np.zeros(count), "no_signal"),
        (np.full(count, 0.3), "no_signal"),
        (0.5 * np.eye(1, count, count // 2)[0], "no_signal"),
        (tone(rng, count, 250e3, 50), "ok"),
        (noise(rng, count, NOISE * 1e-50), "no_signal"),
    ]:
        reading = read(samples, 250e3)
        assert reading.status == status
        assert np.isfinite([reading.snr_db, reading.noise_dbfs]).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_bad_sample_is_located(value):
    samples = pilot(140_001)
    samples[-1] = value
    with pytest.raises(BadSamples, match="sample 140,000 is"):
        read(samples)


@pytest.mark.parametrize(
    ("count", "tones", "words"),
    [
        (63, [1e5], "a reading needs 64"),
        (4096, [5e5], "outside the band"),
        (4096, [np.nan], "outside the band"),
        (4096, [1e5, 1.05e5], "must be 5,859 Hz apart"),
        (4096, [-4.99e5, 4.99e5], "too close"),
        (4096, [], "1 to 1,000 tones"),
    ],
)
def test_impossible_requests_are_refused(count, tones, words):
    with pytest.raises(InputError, match=words):
        estimate_snr(pilot(count), RATE, tones)


@pytest.mark.slow
@given(st.integers(0, 2**32), st.integers(64, 3000))
def test_no_mixture_of_signals_breaks_the_estimator(seed, count):
    rng = np.random.default_rng(seed)
    time = np.arange(count)
    parts = [
        noise(rng, count),
        noise(rng, count).real,
        np.cumsum(noise(rng, count)),
        np.exp(1j * rng.random() * time**2 / count),
        time % rng.integers(2, 40) == 0,
        rng.choice([-1, 1], count),
        tone(rng, count, 100e3, 60, linewidth_hz=10 ** rng.uniform(-3, 5)),
        np.sign(tone(rng, count, 100e3, 60).real),
    ]
    samples = (10 ** rng.uniform(-8, 0, len(parts)) * (rng.random(len(parts)) < 0.3)) @ parts
    reading = read(samples)
    assert np.isfinite([reading.snr_db, reading.noise_dbfs, reading.sd_db or 0]).all()
