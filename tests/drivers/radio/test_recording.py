import json
import shutil
import tracemalloc

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab._warnings.readings import RecordingHasGaps
from tests.drivers.radio.signals import RATE, pilot, read_one
from tests.support import public_data, run_cli, run_json


def write_sigmf(folder, values, captures=({},), **top):
    values.tofile(folder / "a.sigmf-data")
    top = {"datatype": "cf32_le", "sample_rate": RATE} | top
    metadata = {"global": {f"core:{key}": value for key, value in top.items()}}
    (folder / "a.sigmf-meta").write_text(json.dumps(metadata | {"captures": captures}))
    return folder / "a.sigmf-meta"


def captures_with_gaps(starts):
    """Five samples are half a cycle of the pilot: the worst of splices."""
    return [
        {"core:sample_start": start, "core:global_index": start + 5 * number}
        for number, start in enumerate(starts)
    ]


def pilot_with_gaps(captures, count, snr_db):
    received = pilot(count + 5 * len(captures), snr_db=snr_db)
    ends = [capture["core:sample_start"] for capture in captures[1:]] + [count]
    return np.concatenate(
        [
            received[capture["core:global_index"] :][: end - capture["core:sample_start"]]
            for capture, end in zip(captures, ends, strict=True)
        ]
    )


@pytest.mark.slow
def test_a_recording_is_read_whole_in_bounded_memory(tmp_path):
    path = tmp_path / "long.cf32"
    with path.open("wb") as file:
        for part in range(20):
            pilot(200_000, snr_db=30 if part == 19 else 10, seed=part).tofile(file)
    tracemalloc.start()
    try:
        whole = read_one(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert whole.snr_db == pytest.approx(10 * np.log10((19 * 10 + 1000) / 20), abs=0.2)
    assert peak_bytes < path.stat().st_size
    assert read_one(path, samples=8192).snr_db == pytest.approx(10, abs=0.2)
    assert read_one(path, discard=3_900_000).snr_db == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(
    ("datatype", "dtype", "scale", "zero"),
    [
        ("cf32_le", "<f4", 1, 0),
        ("cf64_be", ">f8", 1, 0),
        ("ci16_le", "<i2", 2**15, 0),
        ("ci32_be", ">i4", 2**31, 0),
        ("cu16_le", "<u2", 2**15, 2**15),
        ("ci8", "i1", 128, 0),
        ("ci8_le", "i1", 128, 0),
        ("cu8", "u1", 128, 127.5),
        ("cu8_be", "u1", 128, 127.5),
    ],
)
def test_sigmf_datatypes(tmp_path, datatype, dtype, scale, zero):
    values = 50.0 * pilot().view("<f4").astype(float) * scale + zero
    values = values if "f" in dtype else values.round()
    reading = read_one(write_sigmf(tmp_path, values.astype(dtype), datatype=datatype))
    assert (reading.snr_db, reading.signal_dbfs) == pytest.approx((20, -6.02), abs=0.15)


def test_files_written_by_the_sigmf_library(tmp_path):
    sigmf = pytest.importorskip("sigmf")
    pilot().tofile(data := tmp_path / "take.1.sigmf-data")
    top = {"core:datatype": "cf32_le", "core:sample_rate": RATE}
    recording = sigmf.SigMFFile(data_file=data, global_info=top)
    recording.add_capture(0)
    recording.tofile(tmp_path / "take.1.sigmf-meta")
    recording.archive(tmp_path / "packed.sigmf")
    readings = [
        read_one(tmp_path / name, sample_rate_hz=None)
        for name in ("take.1.sigmf-meta", "take.1.sigmf-data", "take.1", "packed.sigmf")
    ]
    assert len(set(readings)) == 1
    assert readings[0].snr_db == pytest.approx(20, abs=0.15)


@pytest.mark.parametrize("snr_db", [0, 40])
@pytest.mark.parametrize(
    ("starts", "measured"),
    [([0, 9000], 16_384), ([0, 10, 16_000], 15_990), (range(0, 16_384, 512), 16_384)],
)
def test_no_segment_spans_a_gap(tmp_path, starts, measured, snr_db):
    captures = captures_with_gaps(starts)
    reading = read_one(write_sigmf(tmp_path, pilot_with_gaps(captures, 16_384, snr_db), captures))
    assert reading.snr_db == pytest.approx(snr_db, abs=0.2)
    [warning] = reading.warnings
    assert warning == RecordingHasGaps(measured, 16_384)


@pytest.mark.slow
def test_gaps_written_by_the_sigmf_library(tmp_path):
    sigmf = pytest.importorskip("sigmf")
    captures = captures_with_gaps([0, 3000, 7000, 12_000])
    pilot_with_gaps(captures, 16_384, 40).tofile(data := tmp_path / "a.sigmf-data")
    top = {"core:datatype": "cf32_le", "core:sample_rate": RATE}
    recording = sigmf.SigMFFile(data_file=data, global_info=top)
    for capture in captures:
        recording.add_capture(capture["core:sample_start"], capture)
    recording.archive(archive := tmp_path / "packed.sigmf")
    whole = run_json("snr", archive, "--tone-hz", "100e3")
    assert whole["snr_db"] == pytest.approx(40, abs=0.2)
    assert "has gaps" in whole["warnings"][0]
    assert read_one(archive, discard=7000, samples=5000).warnings == ()
    assert isinstance(read_one(archive, discard=7000, samples=5001).warnings[0], RecordingHasGaps)

    recording.set_global_field(
        "core:extensions", [{"name": "x", "version": "1.0.0", "optional": False}]
    )
    recording.tofile(tmp_path / "a.sigmf-meta")
    assert "core:extensions" in run_cli("snr", data, "--tone-hz", "100e3", status=2).stderr


def test_stretches_count_by_their_length(tmp_path):
    samples = np.append(pilot(4000, snr_db=30), pilot(4400, snr_db=10, seed=1))
    reading = read_one(write_sigmf(tmp_path, samples, captures_with_gaps([0, 4000])))
    assert reading.snr_db == pytest.approx(10 * np.log10((4e6 + 44e3) / 8400), abs=0.25)


@pytest.mark.parametrize(
    ("first", "second", "has_gap"),
    [
        ({}, {}, False),
        ({"global_index": 70}, {"global_index": 9070, "datetime": "2026-01-01T00:00:01Z"}, False),
        ({"global_index": 70}, {"global_index": 0}, True),
        ({}, {"global_index": 9001}, True),
        ({"datetime": "2026-01-01T00:00:00Z"}, {"datetime": "2026-01-01T00:00:01Z"}, True),
    ],
)
def test_which_captures_follow_on(tmp_path, first, second, has_gap):
    captures = [
        {f"core:{key}": value for key, value in keys.items()}
        for keys in (first, second | {"sample_start": 9000})
    ]
    assert bool(read_one(write_sigmf(tmp_path, pilot(), captures)).warnings) == has_gap


@pytest.mark.parametrize(("offset", "start"), [(0, 1000), (50_000, 51_000), (50_000, 1000)])
def test_samples_before_the_first_capture_are_left_out(tmp_path, offset, start):
    samples = np.append(np.full(1000, np.nan, "<c8"), pilot())
    path = write_sigmf(tmp_path, samples, [{"core:sample_start": start}], offset=offset)
    assert read_one(path, samples=16_384).snr_db == pytest.approx(20, abs=0.15)


@pytest.mark.parametrize(
    "extensions",
    [
        [{"name": "antenna", "optional": True}, {"name": "sdrangel", "optional": False}],
        {"antenna": "optional"},
    ],
)
def test_extensions_that_are_optional_or_known_are_no_obstacle(tmp_path, extensions):
    path = write_sigmf(tmp_path, pilot(), extensions=extensions)
    assert read_one(path).snr_db == pytest.approx(20, abs=0.15)


def test_sdrangels_24_bits_in_32(tmp_path):
    shutil.copy(
        public_data("sdrangel_pluto_772850KHz.sigmf-meta"), path := tmp_path / "a.sigmf-meta"
    )
    for gain, status in [(50, "ok"), (150, "clipped")]:
        values = (gain * pilot().view("<f4")).clip(-1, 1) * (2**23 - 1)
        values.astype("<i4").tofile(tmp_path / "a.sigmf-data")
        reading = read_one(path, 384e3, sample_rate_hz=None)
        assert (reading.status, reading.noise_bandwidth_hz) == (status, 3.84e6)
        assert status == "clipped" or reading.signal_dbfs == pytest.approx(-6.02, abs=0.05)


def test_a_dataset_with_a_header_and_a_trailer(tmp_path):
    (tmp_path / "other.dat").write_bytes(b"\xff" * 44 + pilot().tobytes() + b"\xff" * 9)
    path = write_sigmf(
        tmp_path, np.empty(0), [{"core:header_bytes": 44}], dataset="other.dat", trailing_bytes=9
    )
    assert read_one(path).snr_db == pytest.approx(20, abs=0.15)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sample_rate": 2e6}, "sample_rate_hz is 1,000,000, but the source has 2,000,000"),
        ({"sample_rate": -1}, "global.core:sample_rate"),
        ({"datatype": "rf32_le"}, "a complex type is needed"),
        ({"datatype": "ci16"}, "such as cf32_le"),
        ({"datatype": None}, "global.core:datatype"),
        ({"num_channels": 2}, "only one channel"),
        ({"dataset": "../elsewhere"}, "global.core:dataset"),
        ({"dataset": "gone.dat"}, "gone.dat does not exist"),
        ({"captures": [{"core:frequency": 1e9}, {"core:frequency": 2e9}]}, "differ in core:freq"),
        ({"captures": [{"sdrangel:sample_rate": hz} for hz in (1, 2)]}, "differ in sdrangel"),
        ({"extensions": [{"name": "packed", "optional": False}]}, "requires 'packed'"),
        ({"extensions": {"packed": "1.0.0"}}, "requires 'packed'"),
        ({"captures": [{"core:sample_start": 16_384}]}, "past the last sample"),
        ({"captures": [{}, {"core:global_index": 9000}]}, "captures.1 .* no core:sample_start"),
        ({"captures": [{"core:sample_start": at} for at in (9, 5)]}, "captures.1.*in order"),
        ({"captures": captures_with_gaps(range(0, 16_384, 32))}, "stretches of 32 samples"),
    ],
)
def test_sigmf_that_cannot_be_read(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        read_one(write_sigmf(tmp_path, pilot(), **keys))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.cf32", b"", "there are 0 samples"),
        ("a.cf32", pilot().tobytes()[:-3], "cut short"),
        ("a.cf32", np.append(pilot(), np.complex64("nan")).tobytes(), "sample 16,384 is NaN"),
        ("a.cf32", pilot().astype("<c16").tobytes(), "another format"),
        ("a.cf32", pilot().astype(">c8").tobytes(), "another format"),
        ("a.iq", (pilot().view("<f4") * 3e5).astype("<i2").tobytes(), "another format"),
        ("a.npy", pilot().tobytes(), "not raw complex64"),
        ("a.sigmf-meta", b"{", "not JSON"),
        ("a.sigmf-meta", b"[]", "expected nested keys"),
        ("a.sigmf-data", pilot().tobytes(), "a.sigmf-meta: No such file"),
        ("a.sigmf", b"junk" * 200, "not a whole, uncompressed SigMF archive"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_files_that_cannot_be_read(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        read_one(tmp_path / name)


def test_the_whole_samples_of_a_file_that_is_cut_short_can_be_read(tmp_path):
    (path := tmp_path / "a.cf32").write_bytes(pilot().tobytes()[:-3])
    assert read_one(path, samples=16_383).snr_db == pytest.approx(20, abs=0.15)
    with pytest.raises(InputError, match="holds 16,383 samples, not 16,384"):
        read_one(path, samples=16_384)
