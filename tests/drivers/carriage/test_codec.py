import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab.drivers.carriage import grbl_codec as codec
from pinchlab.drivers.carriage.grbl_codes import alarm_error, explain_error
from tests.drivers.carriage.support import TRANSCRIPTS, traffic


def decode(*chunks):
    decoder = codec.Decoder()
    return [event for chunk in chunks for event in decoder.feed(chunk)]


def test_all_the_recordings_are_here():
    assert len(TRANSCRIPTS) == 18


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_a_recording_is_read_whole_at_any_split(path):
    data = traffic(path, "<")
    lines = [line for line in data.decode().split("\r\n") if line]
    events = decode(data)
    for line, event in zip(lines, events, strict=True):
        if line.startswith("<"):
            state, position = line[1:].split("|")[:2]
            x = event.machine_x if position.startswith("MPos") else event.work_x
            assert (event.state, x) == (state.split(":")[0], float(position[5:].split(",")[0]))
            assert (event.work_offset_x is not None) == ("WCO" in line)
        elif line.startswith(("error", "ALARM")):
            kind = codec.Error if line.startswith("error") else codec.Alarm
            assert event == kind(int(line[6:]))
        elif re.match(r"\$\d", line):
            assert f"${event.number}={event.value}" == line
        else:
            kinds = {
                "o": codec.Ok,
                "G": codec.WelcomeMessage,
                "[": codec.Feedback,
                "$": codec.Feedback,
            }
            kinds[">"] = codec.StartUpLine
            assert isinstance(event, kinds[line[0]])
    # The decoder's only state is the unfinished line, so cuts within each pair of lines are all.
    whole_lines = data.splitlines(keepends=True)
    for pair in map(b"".join, pairwise(whole_lines)):
        expected = decode(pair)
        assert all(decode(pair[:cut], pair[cut:]) == expected for cut in range(len(pair)))
    for size in (1, 2, 3, 7, 64):
        assert decode(*(data[i : i + size] for i in range(0, len(data), size))) == events


@given(st.lists(st.binary(max_size=700) | st.sampled_from([b"\r\n", b"ok", b"<Idle|MPos:"])))
def test_any_bytes_decode_alike_however_they_arrive(chunks):
    assert decode(*chunks) == decode(b"".join(chunks))


@pytest.mark.parametrize(
    "line",
    [
        b"okok",
        b"ok<Idle|MPos:1.000,0.000,0.000>",
        b"<Idle|MPos:1.000,0.0<Idle|MPos:2.000,0.000,0.000>",
        b"<Idle|MPos:nan,0.000,0.000>",
        b"<Idle|MPos:1.0.0,0.000>",
        b"<Idlf|MPos:1.000,0.000,0.000>",
        b"<Idle|FS:0,0>",
        b"error:",
        b"$2s=1",
        b"o\xeb",
        b"[" + b"x" * 9999 + b"]",
    ],
)
def test_a_damaged_line_is_garbage(line):
    assert [type(event) for event in decode(line + b"\r\n")] == [codec.Garbage]


@pytest.mark.parametrize(
    ("line", "event"),
    [
        (b"<Run|MP\xffGrbl 1.1h ['$' for help]", codec.WelcomeMessage("Grbl", "1.1h")),
        (b"Grbl 3.7 [FluidNC v3.7.8 (wifi) '$' for help]", codec.WelcomeMessage("FluidNC", "3.7")),
        (b"$Grbl/Resolution/X=80.000", codec.Feedback("Grbl/Resolution/X", "80.000")),
        (b">G54G20:ok", codec.StartUpLine("G54G20")),
        (b"<Alarm:11|MPos:1.5|F:0|Pn:XP|New:1>", codec.Status("Alarm", 11, 1.5, None, None, "XP")),
    ],
)
def test_lines_that_the_recordings_lack(line, event):
    assert decode(line + b"\r\n") == [event]


def test_a_report_that_lost_its_line_ending_keeps_the_ok():
    events = decode(b"<Idle|MPos:1.000,0.000,0.000>o", b"k\n")
    assert [type(event) for event in events] == [codec.Status, codec.Ok]


def test_every_grbl_code_has_words_and_a_remedy():
    texts = [str(alarm_error(code, "Grbl")) for code in range(1, 11)]
    texts += ["; ".join(explain_error(code)) for code in (*range(1, 18), *range(20, 39))]
    assert all("; " in text and "particular" not in text for text in texts)
    assert "emergency" in str(alarm_error(10, "GrblHAL"))
    assert "particular" in str(alarm_error(10, "FluidNC"))
