import json
import shutil
import tracemalloc

import numpy as np
import pytest

from pinchlab._errors import InputError
from tests.radio.signals import RATE, pilot, read_one
from tests.support import public_data


def write_sigmf(folder, values, captures=({},), **top):
    values.tofile(folder / "a.sigmf-data")
    top = {"datatype": "cf32_le", "sample_rate": RATE} | top
    metadata = {"global": {f"core:{key}": value for key, value in top.items()}}
    (folder / "a.sigmf-meta").write_text(json.dumps(metadata | {"captures": captures}))
    return folder / "a.sigmf-meta"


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
        ("cu8", "u1", 128, 127.5),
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
        ({"datatype": None}, "global.core:datatype"),
        ({"num_channels": 2}, "only one channel"),
        ({"dataset": "../elsewhere"}, "global.core:dataset"),
        ({"dataset": "gone.dat"}, "gone.dat does not exist"),
        ({"captures": [{"core:frequency": 1e9}, {"core:frequency": 2e9}]}, "differ in core:freq"),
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
