"""`pinchlab modem`, and the pieces that it cuts a file into."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab._errors import InputError
from pinchlab.drivers.modem.file_packets import PIECE_BYTES, FileAssembler, split
from pinchlab.drivers.modem.schemes import best_scheme, burst_samples
from pinchlab.drivers.modem.transmit import modulate
from tests.drivers.commands import json_here, run_here
from tests.drivers.modem.channel import Channel, noise

CONTENT = random.Random(0).randbytes(30_000)
SCHEME = best_scheme(7)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modem")
    (folder / "file").write_bytes(CONTENT)
    result = json_here("modem", "encode", "file", "sent.cf32", "--snr-db", 7, cwd=folder)
    samples = np.fromfile(folder / "sent.cf32", "<c8")
    assert (result["scheme"], result["samples"], result["bursts"]) == (SCHEME.name, len(samples), 2)
    return samples


def joined(packets):
    assembler = FileAssembler()
    for packet in packets:
        assembler.add(packet)
    return assembler


def test_a_file_crosses_a_channel(samples, tmp_path, rng):
    Channel(7, 1234.5, -0.02, 20).carry(samples, rng).tofile(tmp_path / "heard.cf32")
    result = json_here("modem", "decode", "heard.cf32", "back", cwd=tmp_path)
    assert (tmp_path / "back").read_bytes() == CONTENT
    assert (result["bytes"], result["lost_packets"]) == (len(CONTENT), 0)
    assert result["snr_db"] == pytest.approx(7, abs=0.3)
    assert result["offset"] == pytest.approx(-0.02, abs=1e-5)


def test_a_sigmf_recording_of_bytes(samples, tmp_path):
    np.rint(127 * samples.view(np.float32) + 127.5).astype("u1").tofile(tmp_path / "a.sigmf-data")
    (tmp_path / "a.sigmf-meta").write_text(json.dumps({"global": {"core:datatype": "cu8"}}))
    assert "0 lost" in run_here("modem", "decode", "a.sigmf-meta", "back", cwd=tmp_path).stdout
    assert (tmp_path / "back").read_bytes() == CONTENT


def test_lost_packets_are_zeros_in_a_file_of_the_right_size(samples, tmp_path):
    damaged = samples[:-4000].copy()
    damaged[burst_samples(SCHEME, 0) : burst_samples(SCHEME, 2)] = 0
    (tmp_path / "heard.cf32").write_bytes(damaged.tobytes()[:-3])
    done = run_here("modem", "decode", "heard.cf32", "back", "--json", cwd=tmp_path, status=1)
    first, last = 2 * PIECE_BYTES, len(CONTENT) // PIECE_BYTES * PIECE_BYTES
    expected = (bytes(first) + CONTENT[first:last]).ljust(len(CONTENT), b"\0")
    assert (tmp_path / "back").read_bytes() == expected
    assert json.loads(done.stdout)["lost_ranges"] == [[0, first], [last, len(CONTENT)]]
    assert f"3 packets lost: bytes 0 to {first - 1} and {last} to 29999" in done.stderr
    assert "ends inside a sample" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("encode kept out.cf32 --snr-db -9", 2, "--snr-db is -9; the modem needs"),
        ("encode missing kept --snr-db 9", 2, "missing: No such file"),
        ("encode huge kept --snr-db 9", 2, "huge: larger than the limit of 64 MiB"),
        ("encode kept ./kept --snr-db 9", 2, "kept is also the input"),
        ("decode noise.cf32 .", 2, "not a plain file"),
        ("decode missing.cf32 kept", 2, "missing.cf32 does not exist"),
        ("decode empty.cf32 kept", 2, "empty.cf32: it holds no samples"),
        ("decode weak.cf32 kept", 1, f"dB, and {SCHEME.name} needs {SCHEME.snr_db:g} dB"),
        ("decode noise.cf32 kept", 1, "noise.cf32: no burst found"),
        ("decode other.cf32 kept", 1, "not from `pinchlab modem encode`"),
    ],
)
def test_a_failure_says_why_and_overwrites_nothing(arguments, status, message, tmp_path, rng):
    (tmp_path / "kept").write_text("precious")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    (tmp_path / "empty.cf32").touch()
    Channel(0).carry(modulate(split(b"weak"), SCHEME), rng).tofile(tmp_path / "weak.cf32")
    noise(rng, 10_000).tofile(tmp_path / "noise.cf32")
    modulate([b"a packet of some other sender"], SCHEME).tofile(tmp_path / "other.cf32")
    assert message in run_here("modem", *arguments.split(), cwd=tmp_path, status=status).stderr
    assert (tmp_path / "kept").read_text() == "precious"


@given(st.sampled_from([0, 1, PIECE_BYTES, PIECE_BYTES + 1, 5000]), st.randoms())
def test_pieces_join_in_any_order_and_another_file_s_are_left_out(size, shuffler):
    first, *rest = split(CONTENT[:size])
    foreign_packets = [*split(CONTENT[1 : size + 2]), b"", first + b"longer"]
    rest = rest * 2 + foreign_packets
    shuffler.shuffle(rest)
    assembler = joined([first, *rest])
    assert assembler.is_whole()
    assert (assembler.content, assembler.foreign_packets) == (CONTENT[:size], len(foreign_packets))


def test_the_file_s_own_checksum_and_version_are_checked():
    [piece] = split(b"content")
    assert not joined([piece[:-1] + b"?"]).is_whole()
    assert not joined([]).is_whole()
    with pytest.raises(InputError, match="version 2; upgrade"):
        joined([piece[:2] + b"\2" + piece[3:]])
