from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinchlab._errors import InputError
from pinchlab.calibration.files.names import places_of


def places(*names, notes=None):
    paths = [Path("/lab/guide", f"{name}.s2p") for name in names]
    return [(p.x_m, p.client) for p in places_of(paths, [] if notes is None else notes)]


@pytest.mark.parametrize(
    ("name", "x_m", "client"),
    [
        ("x=0125mm_hornA", 0.125, "hornA"),
        ("hornA_1.25m", 1.25, "hornA"),
        ("1p25m", 1.25, "guide"),
        ("12,5cm", 0.125, "guide"),
        ("HORN_1P25M", 1.25, "HORN"),
        ("horn A 125 mm", 0.125, "horn A"),
        ("hornA-125mm", 0.125, "hornA"),
        ("hornA - 125mm", 0.125, "hornA"),
        ("hornA_x=-5mm", -0.005, "hornA"),
        ("hornA_-5mm", -0.005, "hornA"),
        ("hornA_minus5mm", -0.005, "hornA"),
        ("hornA_.5m", 0.5, "hornA"),
        ("pos125mmHornA", 0.125, "HornA"),
        ("rx2_25cm", 0.25, "rx2"),
        ("horn_2_125mm", 0.125, "horn_2"),
        ("007_1.25m", 1.25, "007"),
        ("box_125mm", 0.125, "box"),
        ("hornA_60GHz_125mm", 0.125, "hornA"),
        ("hornA_125mm_2.4 GHz", 0.125, "hornA"),
        ("28mmWave_100MHz_10min_5ms_2m", 2, "28mmWave_10min_5ms"),
        ("2024-05-01_hornA_2m", 2, "hornA"),
        ("hornA_20240501_143005_2m", 2, "hornA"),
        ("hornA_20240501_1250mm", 1.25, "hornA"),
        ("hornA_2024-05-01_1250_mm", 1.25, "hornA"),
        ("hornA_01.05.2024_2m", 2, "hornA"),
        ("hornA_run3_2m", 2, "hornA"),
        ("hornA_run_125mm", 0.125, "hornA_run"),
        ("hornA_125mm (2)", 0.125, "hornA"),
        ("gap2mm_125mm", 0.125, "gap2mm"),
        ("y=5mm_125mm", 0.125, "y=5mm"),
        ("guide2m_x125mm", 0.125, "guide2m"),
        ("Gerät_125mm", 0.125, "Gerät"),
    ],
)
def test_a_name_gives_the_position_and_the_receiver(name, x_m, client):
    assert places(name) == [(x_m, client)]


@pytest.mark.parametrize(
    ("names", "clients"),
    [
        ("a/1m a/2m b/1m b/3m", "a a b b"),
        ("1m/a 2m/a 1m/b 3m/b", "a a b b"),
        ("a/a_1m a/a_2m b/b_1m b/b_3m", "a a b b"),
        ("a/pos_1m a/pos_2m a/pos_1m a/pos_3m", "a a a a"),
        ("run1/a_1m run1/a_2m run2/a_1m run2/a_3m", "a a a a"),
        ("ptfe2m_1m ptfe2m_2m ptfe2m_1m ptfe2m_3m", "ptfe2m ptfe2m ptfe2m ptfe2m"),
        ("001_rx1_1.0m 002_rx1_2.0m 003_rx2_1.0m 004_rx1_3.0m", "rx1 rx1 rx2 rx1"),
        ("trace1_a_1m trace2_a_2m trace3_a_1m trace4_a_3m", "trace_a trace_a trace_a trace_a"),
        ("a_1m_14-30-05 a_2m_14-30-55 a_1m_14-31-40 a_3m_14-32-05", "a a a a"),
        ("a_1m_28GHz a_2m_28GHz a_1m_60GHz a_3m_60GHz", "a_28GHz a_28GHz a_60GHz a_60GHz"),
        ("1m_-30deg 2m_-30deg 1m_30deg 3m_30deg", "-30deg -30deg 30deg 30deg"),
        ("-5dBm/1m -5dBm/2m 5dBm/1m 5dBm/3m", "-5dBm -5dBm 5dBm 5dBm"),
        ("1m--30deg 2m--30deg 1m-30deg 3m-30deg", "-30deg -30deg 30deg 30deg"),
    ],
)
def test_names_are_read_together(names, clients):
    assert places(*names.split()) == list(zip([1, 2, 1, 3], clients.split(), strict=True))


def test_a_sheet_is_part_of_the_name():
    names = ["0mm.xlsx#a", "0mm.xlsx#b", "c.xlsx#1.25m"]
    found = places_of([Path("/lab", name) for name in names], [])
    assert [(p.x_m, p.client) for p in found] == [(0, "a"), (0, "b"), (1.25, "c")]


def test_one_numbers_decimal_comma_explains_anothers():
    assert places("1,250m", "1,5m") == [(1.25, "guide"), (1.5, "guide")]


def test_a_choice_between_lengths_and_a_dash_everywhere_are_pointed_out():
    places(*(f"x={x}m_y={y}m" for x in "123" for y in "45"), notes=(notes := []))
    assert "the pinch at x=1m, x=2m and x=3m, and the receivers at 4m and 5m" in notes[0]
    assert places("a -1m", "a -2m", notes=(notes := [])) == [(-1, "a"), (-2, "a")]
    assert "taken as a minus" in notes[0]


def test_repeats_and_lone_receivers_are_pointed_out():
    places("a_1m_run1", "a_2m_run2", "a_3m_run2", "hron_4m_run1", notes=(notes := []))
    assert "only one position: hron" in notes[0]
    assert "run1 and run2" in notes[1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("hornA_125", "holds no position"),
        ("hornA_60GHz", "holds no position"),
        ("hornA_5in", "holds no position"),
        ("gap=2mm", "holds no position"),
        ("2m_125mm", "2m and 125mm could each be"),
        ("1m_5mm 2m_6mm", "could each be"),
        ("horn_1_25m", "ambiguous"),
        ("x0_5m", "ambiguous"),
        ("12_5mm", "ambiguous"),
        ("12_500mm 13_000mm 13_500mm", "ambiguous"),
        ("1m25", "ambiguous"),
        ("1e-3m", "ambiguous"),
        ("horn2.125mm", "ambiguous"),
        ("rx10125mm", "ambiguous"),
        ("x-5mm x5mm", "ambiguous"),
        ("1,250mm", "decimals or thousands"),
        ("1.2.5m", "expected a number"),
        ("a_1m_1 a_1m_2 a_2m_1 a_2m_2", "a repeat or a receiver"),
        ("rx1_100mm rx2_200mm rx3_300mm", "each at one position"),
        ("horn_1_100mm horn_2_2000mm horn_3_300mm", "each at one position"),
        ("desk1_100mm desk2_200mm desk3_300mm", "each at one position"),
        ("a_1m b_2m c_3m", "each at one position"),
        ("rx_pos_1m_pinch_0mm rx_pos_1m_pinch_5mm rx_pos_1m_pinch_9mm", "the pinch at pos_1m,"),
        ("x=1m_z=0mm x=2m_z=5mm x=1m_z=9mm", "the receivers at z=0mm"),
    ],
)
def test_an_ambiguous_name_is_refused(names, message):
    with pytest.raises(InputError, match=rf"\.s2p: .*{message}"):
        places(*names.split())


@pytest.mark.slow
@settings(derandomize=True, max_examples=150)
@given(
    st.lists(st.integers(0, 99_999), min_size=1, max_size=5, unique=True),
    st.sampled_from([("mm", 10, 1), ("cm", 100, 2), ("m", 10_000, 4)]),
    st.sampled_from(".,p"),
    st.sampled_from(["{c}_{x}", "x={x}_{c}", "{c}/{x}", "{x}/{c}", "2025-01-31 {c} {x} 60GHz"]),
)
def test_any_written_position_reads_back(tenths_mm, unit, mark, pattern):
    name, size, decimals = unit
    wanted = [(tenths, client) for tenths in tenths_mm for client in ("rx1", "rx2")]
    numbers = [(f"{t / size:.{decimals}f}".replace(".", mark), c) for t, c in wanted]
    names = [pattern.format(c=client, x=number + name) for number, client in numbers]
    if pattern == "{x}/{c}" and len(tenths_mm) == 1:
        return  # the one folder is shared by all, so it is no part of a name
    assert [(round(x * 1e4), c) for x, c in places(*names)] == wanted
