"""pinchlab's own sweep.csv, and text in the encodings that labs save."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab._errors import InputError
from pinchlab._files import read_text
from pinchlab.calibration.files.saved_sweep import load_sweep, write_sweep
from pinchlab.calibration.sweep import Reading, Sweep
from tests.calibration.reading import read_sweep

HEADER = "x_m,client,snr_db,noise_bandwidth_hz,status,t_s\n"
AWKWARD = ["mean", "Total", "=1+1", "007", "x_m", "#3", "a;b", "1,5", "NA", "'-x", '"', "END", "Ä"]

names = st.text(min_size=1, max_size=8).filter(lambda n: n.isprintable() and n == n.strip())
numbers = st.floats(-900, 900)
readings = st.builds(
    Reading,
    numbers,
    names | st.sampled_from(AWKWARD),
    numbers,
    st.none() | st.floats(1, 1e9),
    st.sampled_from(["ok", "no_signal", "clipped"]),
    st.none() | numbers,
)


@pytest.mark.slow
@given(st.lists(readings, min_size=1, max_size=5), st.sampled_from(["snr", "dbm", "relative"]))
def test_a_written_sweep_reads_back_exactly(tmp_path_factory, rows, level):
    write_sweep(path := tmp_path_factory.getbasetemp() / "round.csv", Sweep.of(rows, level))
    sweep = load_sweep(path)
    assert (sweep.readings(), sweep.level) == (rows, level)
    assert read_sweep(path).readings() == rows


def test_a_written_sweep_may_be_edited_or_read_with_options(tmp_path):
    rows = [Reading(1, "a", 2), Reading(1, "b", 3)]
    write_sweep(path := tmp_path / "sweep.csv", Sweep.of(rows))
    assert read_sweep(path, where={"client": "b"}).readings() == rows[1:]
    path.write_text(path.read_text() + "# checked\n2,a,<-20,,,\n")
    assert read_sweep(path).readings() == [*rows, Reading(2, "a", -20, status="no_signal")]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("", "line 1"),
        ("x_m,client,snr_db\n1,a,2\n", "line 1"),
        (HEADER + "1,a,2,,ok,\n1,b,2\n", "line 3"),
        (HEADER + "1,a,high,,ok,\n", "line 2"),
        (HEADER + "1,,2,,ok,\n", "line 2"),
        (HEADER + '1,"a,2,,ok,\n', "line 2"),
        (HEADER + "1,a,2,,fine,\n", "reading 1"),
    ],
)
def test_a_damaged_sweep_is_refused_with_its_place(tmp_path, text, place):
    (path := tmp_path / "sweep.csv").write_text(text)
    with pytest.raises(InputError, match=f"sweep.csv.*{place}"):
        load_sweep(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("rows", [1, 300])
def test_text_reads_back_in_each_encoding(tmp_path, encoding, rows):
    for name in ("a", "é", "ÄÖÜ", "°", "€", "Gerät"):
        for text in (f"{name}\n" * rows, "x_m,client\n" + f"0,{name}\n" * rows):
            (path := tmp_path / "text").write_bytes(text.encode(encoding))
            assert read_text(path, 2**20) == text
