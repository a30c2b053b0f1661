"""A spectrum's level is its tone's, and any other trace's is its mean power."""

import numpy as np
import pytest

from pinchlab.calibration.files.remedies import ReadError
from pinchlab.calibration.files.report import ReadLog
from tests.calibration.reading import X_MM, friis_db, read_files

POINTS = np.arange(401)
HERTZ = 27.998e9 + 1e4 * POINTS
TRUE_DB = friis_db(X_MM)


def power(level_db):
    return 10 ** (np.asarray(level_db) / 10)


def tone(centre=200, width=2.0):
    """The shape of an analyser's filter, `width` points wide at 3 dB."""
    return 0.5 ** ((2 * (POINTS - centre) / width) ** 2)


def floor(rng, level_db=-70, averages=20):
    return power(level_db) * rng.gamma(averages, 1 / averages, len(POINTS))


@pytest.fixture
def read(tmp_path):
    def read(powers, heading="Amplitude (dBm)", **options):
        for x, trace in zip(X_MM, powers, strict=True):
            rows = map("{:.0f},{:.3f}\n".format, HERTZ, 10 * np.log10(trace))
            (tmp_path / f"{x:04}mm.csv").write_text(f"Frequency (Hz),{heading}\n" + "".join(rows))
        log = ReadLog()
        return read_files([tmp_path], log, **options), log.trace_levels

    return read


SHAPES = {
    "steady": lambda stop: tone(),
    "drifting": lambda stop: tone(60 + 45 * stop),
    "through a wide filter": lambda stop: tone(width=15),
    "cut short by the start of the span": lambda stop: tone(2, width=7),
    "cut short by the end of the span": lambda stop: tone(395, width=15),
    "with a skirt": lambda stop: np.maximum(tone(), 0.01 / (1 + ((POINTS - 200) / 8) ** 2)),
    "with a weak spur": lambda stop: tone() + 0.01 * tone(300),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("averages", [1, 20])
@pytest.mark.parametrize("heading", ["Amplitude (dBm)", "Power (dBFS)"])
def test_a_tone_gives_its_own_level(read, shape, averages, heading):
    rng = np.random.default_rng(0)
    traces = [
        power(db) * SHAPES[shape](n) + floor(rng, -70, averages) for n, db in enumerate(TRUE_DB)
    ]
    measured, levels = read(traces, heading)
    assert measured.sweep.snr_db == pytest.approx(TRUE_DB, abs=0.05)
    assert (levels.method, levels.under_floor, measured.traces) == ("tone", 0, None)
    assert HERTZ[0] < measured.frequency_hz < HERTZ[-1]


@pytest.mark.parametrize("averages", [1, 20])
def test_a_tone_under_the_floor_is_no_signal_with_a_true_bound(read, averages):
    rng, true_db = np.random.default_rng(1), np.array([-90, -80, -50, -40, -55, -78, -95])
    measured, levels = read([power(db) * tone() + floor(rng, -70, averages) for db in true_db])
    sweep, heard = measured.sweep, true_db > -70
    assert sweep.status.tolist() == np.where(heard, "ok", "no_signal").tolist()
    assert sweep.snr_db[heard] == pytest.approx(true_db[heard], abs=0.5)
    assert np.all((true_db[~heard] < sweep.snr_db[~heard]) & (sweep.snr_db[~heard] < -55))
    assert levels.under_floor == 4


def test_the_floors_power_is_no_part_of_a_weak_tone(read):
    true_db = np.array([-68, -66, -50, -40, -55, -64, -67])
    measured, _ = read([power(db) * tone() + power(-70) for db in true_db])
    assert measured.sweep.snr_db == pytest.approx(true_db, abs=0.01)


def test_a_wide_tone_little_above_a_rough_floor_is_not_averaged(read):
    rng = np.random.default_rng(3)
    traces = [power(db) * tone(width=15) + floor(rng, -52, averages=1) for db in TRUE_DB]
    measured, levels = read(traces)
    assert levels.method == "tone"
    assert measured.sweep.snr_db == pytest.approx(TRUE_DB, abs=0.7)


def test_a_tone_that_never_stands_clear_of_the_floor_is_a_question(read):
    traces = [power(db) * tone() + power(-41) for db in TRUE_DB]
    with pytest.raises(ReadError):
        read(traces)
    assert read(traces, trace="tone")[0].sweep.snr_db == pytest.approx(TRUE_DB, abs=0.01)


BANDS = {
    "two paths": np.abs(1 + 0.99 * np.exp(1j * POINTS / 9)) ** 2,
    "many paths": np.abs(np.fft.fft(np.random.default_rng(2).normal(size=40), 802)[:401]) ** 2,
    "a wide passband": 1 / (1 + ((POINTS - 200) / 60) ** 10) + 1e-6,
    "a narrow passband": 1 / (1 + ((POINTS - 200) / 10) ** 10) + 1e-6,
    "a passband at the start of the span": 1 / (1 + (POINTS / 20) ** 10) + 1e-6,
    "a slope": power(-POINTS / 20),
}


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize("heading", ["S21 (dB)", "Magnitude (dB)", "Power (dBm)"])
def test_fades_and_passbands_are_averaged(read, band, heading):
    measured, levels = read([power(db) * BANDS[band] for db in TRUE_DB], heading)
    wanted = TRUE_DB + 10 * np.log10(BANDS[band].mean())
    assert (levels.method, measured.sweep.snr_db) == ("mean", pytest.approx(wanted, abs=0.01))


def test_a_vnas_narrow_resonance_is_averaged(read):
    assert read([power(db) * tone() + 1e-9 for db in TRUE_DB], "S21 (dB)")[1].method == "mean"


def test_a_spur_in_one_broad_trace_is_a_question(read):
    traces = [power(db + 0 * POINTS) for db in TRUE_DB]
    traces[2] = traces[2] * (1 + 30 * tone())
    with pytest.raises(ReadError, match=r"0580mm\.csv"):
        read(traces)
    assert read(traces, trace="mean")[0].sweep.snr_db[:2] == pytest.approx(TRUE_DB[:2])


def test_one_table_of_every_positions_spectrum(tmp_path):
    rows = [
        f"{x},{hertz:.0f},{10 * np.log10(value):.3f}\n"
        for x, db in zip(X_MM, TRUE_DB, strict=True)
        for hertz, value in zip(HERTZ, power(db) * tone() + power(-70), strict=True)
    ]
    (path := tmp_path / "all.csv").write_text("x_mm,freq_hz,power_dbm\n" + "".join(rows))
    assert read_files([path]).sweep.snr_db == pytest.approx(TRUE_DB, abs=0.01)
