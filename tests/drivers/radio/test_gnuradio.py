from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab._errors import HardwareError, InputError
from pinchlab.drivers.radio.gnuradio import MalformedMessage, decode
from pinchlab.drivers.radio.subscription import MAX_MESSAGE_BYTES
from tests.drivers.commands import run_here
from tests.drivers.radio.signals import pilot, plain_messages, publisher, read_one, tag_header

TRANSCRIPTS = Path(__file__).parent / "transcripts"
TAGGED = (TRANSCRIPTS / "gnuradio_pub_32_tags.bin").read_bytes()
UNTAGGED = (TRANSCRIPTS / "gnuradio_pub_header_no_tags.bin").read_bytes()


@pytest.mark.parametrize("pass_tags", [True, None])
@pytest.mark.parametrize(("frame", "start", "count"), [(TAGGED, 875, 8191), (UNTAGGED, 19, 4096)])
def test_recorded_messages(frame, start, count, pass_tags):
    index, samples = decode(frame, pass_tags)
    assert index == int.from_bytes(frame[3:11], "little")
    assert len(samples) == count
    assert samples.tobytes() == frame[start:]


def test_a_header_cut_anywhere_is_refused():
    for end in range(875):
        with pytest.raises(MalformedMessage):
            decode(TAGGED[:end], pass_tags=True)


@pytest.mark.slow
@given(st.integers(3, 874), st.binary(min_size=1, max_size=8))
def test_damaged_tags_give_a_message_or_a_tail_of_the_frame(at, junk):
    frame = TAGGED[:at] + junk + TAGGED[at + len(junk) :]
    try:
        assert frame.endswith(decode(frame)[1].tobytes())
    except MalformedMessage as error:
        assert "tag" in str(error) or "whole number" in str(error)


def test_tags_are_recognised_when_the_length_does_not_betray_them():
    samples = pilot(100)
    tag = bytes(8) + b"\x02\x00\x08some_key" + b"\x00\x01"
    frame = tag_header(5)[:11] + (1).to_bytes(8, "little") + tag + samples.tobytes()
    assert len(frame) % 8 == 0
    assert np.array_equal(decode(frame)[1], samples)
    with pytest.raises(MalformedMessage, match="pass_tags is false"):
        decode(frame, pass_tags=False)


def test_samples_that_happen_to_open_like_a_header_are_samples():
    frame = tag_header(0)[:3] + pilot(100).tobytes()[3:]
    assert decode(frame)[1].tobytes() == frame


def test_messages_of_any_size_are_joined():
    samples = pilot()
    pieces = np.split(samples, [0, 4, 8, 8199, 8200])
    with publisher(lambda: [[piece.tobytes()] for piece in pieces]) as address:
        assert read_one(address).snr_db == pytest.approx(20, abs=0.15)


def test_a_key_is_compared_whole_and_never_guessed():
    def messages():
        for quiet, loud in zip(*(plain_messages(pilot(snr_db=db)) for db in (5, 35)), strict=True):
            yield [b"cli1", *loud]
            yield [b"cli", *quiet]

    with publisher(messages) as address:
        assert read_one(address, key="cli").snr_db == pytest.approx(5, abs=0.2)
        assert read_one(address, key="cli1").snr_db == pytest.approx(35, abs=0.2)
        with pytest.raises(InputError, match="has keys, such as 'cli1'"):
            read_one(address)
        with pytest.raises(HardwareError, match="with the key 'cl'"):
            read_one(address, key="cl", timeout_s=0.1)


def test_a_gap_restarts_the_capture():
    before, after = pilot(10_000, snr_db=50), pilot()
    frames = [
        [tag_header(0) + before.tobytes()],
        [tag_header(10_001) + after[:6000].tobytes()],
        [tag_header(16_001) + after[6000:].tobytes()],
    ]
    with publisher(lambda: frames) as address:
        assert read_one(address).snr_db == pytest.approx(20, abs=0.15)


def test_after_the_index_goes_back_the_start_up_is_discarded_again():
    start_up, loud = np.full(500, np.nan, "<c8").tobytes(), pilot(10_000, snr_db=50).tobytes()
    restarted = [[tag_header(0) + start_up], [tag_header(500) + pilot().tobytes()]]
    sent = iter([[[tag_header(7000) + loud], *restarted], restarted])
    with publisher(lambda: next(sent)) as address:
        assert read_one(address, discard=500).snr_db == pytest.approx(20, abs=0.15)


def test_the_subscription_outlives_an_oversize_message():
    before = plain_messages(pilot(10_000, snr_db=50))
    sent = iter([[*before, [bytes(MAX_MESSAGE_BYTES + 8)]], plain_messages(pilot())])
    with publisher(lambda: next(sent)) as address:
        assert read_one(address, timeout_s=20).snr_db == pytest.approx(20, abs=0.15)


@pytest.mark.slow
def test_messages_that_are_all_oversize_are_refused_by_name():
    with publisher(lambda: [[bytes(MAX_MESSAGE_BYTES + 8)]]) as address:
        options = ["--sample-rate-hz", "1e6", "--tone-hz", "100e3", "--set", "timeout_s=20"]
        error = " ".join(run_here("snr", address, *options, status=1).stderr.split())
    assert "6 times in one reading" in error
    assert "over the limit of 64 MiB" in error


@pytest.mark.parametrize(
    ("frames", "keys", "words"),
    [
        ([[bytes(12)]], {}, "not a whole number of complex64"),
        ([[bytes(16)]], {"pass_tags": True}, "no tag header"),
        ([[np.full(16_384, np.nan, "<c8").tobytes()]], {}, "sample 0 is NaN"),
        ([[tag_header(99 * n) + bytes(80)] for n in range(30)], {}, "lost 21 times"),
        ([], {"timeout_s": 0.1}, "no samples came"),
    ],
)
def test_a_faulty_stream_is_a_hardware_error_that_names_the_radio(frames, keys, words):
    with (
        publisher(lambda: frames) as address,
        pytest.raises(HardwareError, match=f"radio rx .{address}.*{words}"),
    ):
        read_one(address, **keys)
