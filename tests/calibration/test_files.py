import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinchlab._errors import InputError
from pinchlab.calibration.files.geometry import read_geometry
from pinchlab.calibration.files.timings import read_timings
from pinchlab.calibration.link.timing import Timing
from pinchlab.calibration.result import Calibration, ClientFit
from tests.calibration.reading import read_sweep

WANTED = [(0.5, "007", 12.25), (0.5, "b", -3.5), (1.25, "007", 10.0), (1.25, "b", 4.75)]
ROWS = "0.5,007,12.25\n0.5,b,-3.5\n1.25,007,10\n1.25,b,4.75\n"
CLEAN = "x_m,client,snr_db\n" + ROWS
WIDE_ROWS = "0.5,12.25,-3.5\n1.25,10,4.75\n"
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "aligned by spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "title rows": "Position, client and SNR on 3 May\noperator,Ana\nposition,0.5\n,,\n" + CLEAN,
    "comments": "# x_m, then more\n" + CLEAN.replace("1.25,007", "# 9,b,1\n\n,,\n1.25,007"),
    "NumPy's header": "# " + CLEAN,
    "spelled out": "Position (m),Client,SNR [dB]\n" + ROWS,
    "capitals": "X_M,CLIENT,SNR_DB\n" + ROWS,
    "a row of units": "position,client,snr\nm,,dB\n" + ROWS,
    "joined files": CLEAN.replace("1.25,007", "x_m,client,snr_db\n1.25,007"),
    "joined files with byte-order marks": "\ufeff"
    + CLEAN.replace("1.25,007", "\ufeffx_m,client,snr_db\n1.25,007"),
    "joined files with titles": "Monday\n"
    + CLEAN.replace("1.25,007", "Tuesday,,\nnotes,none\nx_m,client,snr_db\n1.25,007"),
    "pandas index": ",x_m,client,snr_db\n"
    + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS.split())),
    "R row names": "x_m,client,snr_db\n"
    + "".join(f'"{n}",{row}\n' for n, row in enumerate(ROWS.split(), 1)),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "blank levels": CLEAN + "2,b,\n2,007,NaN\n3,b,#N/A\n4,b\n",
    "typeset minus, units in cells": CLEAN.replace("-3.5", "\u22123.5 dB"),
    "wide": "x_m,007,b\n" + WIDE_ROWS,
    "wide with remarks": "x_m,007,b,Remarks\n" + WIDE_ROWS.replace("\n", ",fine\n"),
    "units twice": "x_m,client,snr_db\n[m],,[dB]\n" + ROWS,
    "wide with a title": "Sweep by position,rig 2\nx_m,007,b\n" + WIDE_ROWS,
    "wide in cm with an index": "n,x_cm,007,b\n1,50,12.25,-3.5\n2,125,10,4.75\n",
    "wide with units": "Position in mm;007 (dB);b (dB)\n500;12,25;-3,5\n1250;10;4,75\n",
    "wide with suffixes": "x_m,007_snr_db,b_snr_db,temperature\n"
    + WIDE_ROWS.replace("\n", ",21\n"),
    "wide with prefixes": "x_m,SNR 007 [dB],snr_db_b\n" + WIDE_ROWS + "2,,\n",
    "grouped digits": 'x_mm,007,b\n500.0,12.25,-3.5\n"1,250.0",10,4.75\n',
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "lab.csv").write_bytes(text.encode())
        return path

    return save


def triples(sweep):
    return [(row.x_m, row.client, row.snr_db) for row in sweep.readings()]


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_of_a_sweep_reads_the_same(saved, form):
    sweep = read_sweep(saved(SAVED_AS[form]))
    assert (triples(sweep), sweep.level) == (WANTED, "snr")


@pytest.mark.parametrize("place", ["first", "last"])
@pytest.mark.parametrize(
    "cells",
    ["<-67,", "<= -67 dBm,", "-67 dBm,", "-inf,", "-Infinity,", ",no_signal", ",No signal"],
)
def test_a_repeated_header_costs_no_reading(tmp_path, cells, place):
    header = "client,rssi_dbm,status\n"
    heard, faint = "a,-48,\nb,-54,\n", f"c,{cells}\nd,{cells}\n"
    block = faint + heard if place == "first" else heard + faint
    (tmp_path / "0cm.csv").write_text(header + block + header + heard + faint)
    (tmp_path / "50cm.csv").write_text(header + "a,-50,\nb,-51,\nc,-60,\nd,-61,\n")
    readings = list(read_sweep(tmp_path).readings())
    assert sorted(row.client for row in readings) == sorted("abcd" * 3)
    bounds = [row.client for row in readings if row.status == "no_signal"]
    assert sorted(bounds) == ([] if cells == "-67 dBm," else ["c", "c", "d", "d"])


def test_a_mistyped_level_above_a_repeated_header_is_refused(tmp_path):
    header = "client,rssi_dbm\n"
    (tmp_path / "0cm.csv").write_text(f"{header}a,-48\nb,-5O\n{header}a,-48\nb,-50\n")
    (tmp_path / "50cm.csv").write_text(f"{header}a,-50\nb,-51\n")
    with pytest.raises(InputError, match="line 3, column rssi_dbm"):
        read_sweep(tmp_path)


def test_a_client_named_like_a_column_is_no_header(saved):
    assert read_sweep(saved("x_m,client,snr_db\n0,x,1\n0,rx,2\n0,b,3\n")).clients == (
        "x",
        "rx",
        "b",
    )


def test_options_map_other_headings(saved):
    columns = {"x_m": "Weg", "client": "Gerät", "level_dbm": "pegel"}
    sweep = read_sweep(
        saved("Weg,Gerät,Pegel,snr_db\n" + ROWS.replace("\n", ",1\n")), columns=columns
    )
    assert (triples(sweep), sweep.level) == (WANTED, "dbm")


@pytest.mark.parametrize(
    ("heading", "kind", "level_db"),
    [
        ("snr_db", "snr", -50),
        ("RSSI (dBm)", "dbm", -50),
        ("power_dbm", "dbm", -50),
        ("S21 (dB)", "relative", -50),
        ("|S21|", "relative", -50),
        ("path_loss_db", "relative", 50),
    ],
)
def test_a_one_client_file_takes_its_kind_from_the_heading(saved, heading, kind, level_db):
    sweep = read_sweep(saved(f"x_m,{heading}\n1,-50\n"))
    assert (triples(sweep), sweep.level) == ([(1, "lab", level_db)], kind)


def test_bounds_and_statuses(saved):
    text = "x_m,snr_db,status\n1,<-20,\n2,-inf,\n3,,No signal\n4,30,CLIPPED\n5,1,OK\n"
    sweep = read_sweep(saved(text))
    assert sweep.status.tolist() == ["no_signal"] * 3 + ["clipped", "ok"]
    np.testing.assert_array_equal(sweep.snr_db, [-20, math.nan, math.nan, 30, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (ROWS, "found no header"),
        ("x_m,client,snr_db\n", "line 1: no rows"),
        ("x,client,snr_db\n" + ROWS, "line 1, column x: the unit is ambiguous.*x_mm"),
        ("x_m,client,quality\n" + ROWS, "line 1: no heading names a level"),
        ("x_m,who,value\n" + ROWS.replace("007", "a"), "column who: the levels differ"),
        ("x_m,S21\n1,0.02\n", "column S21: the unit is ambiguous"),
        ("x_m,snr_linear\n1,200\n", "in dB, not linear"),
        ("x_m,a power (dBm),b power (dBFS)\n1,2,3\n", "not the same kind"),
        ("x_m,client,client,snr_db\n1,a,a,3\n", "repeats column"),
        (
            "# note\n\n" + CLEAN + "2,b,high\n",
            "line 8, column snr_db: expected a number, got 'high'",
        ),
        (CLEAN + "#DIV/0!,b,1\n", "line 6, column x_m: expected a number"),
        (CLEAN + "2,b,1_0\n", "line 6, column snr_db"),
        (CLEAN + "2,b,inf\n", "line 6, column snr_db: not a level"),
        (CLEAN + "1e999,b,1\n", "line 6, column x_m: over the limit"),
        (CLEAN + "20 cm,b,1\n", "line 6, column x_m: expected a number in m"),
        (CLEAN + ",b,1\n", "line 6, column x_m: the position is missing"),
        (CLEAN + "2,,1\n", "line 6, column client: the client is missing"),
        (CLEAN + "2,b\x1b[2J,1\n", "line 6, column client: a name is"),
        (CLEAN + "2,5,b,1,5\n", "line 6: 5 cells, 3 headings.*decimal commas"),
        (CLEAN + '2,"b,1\n3,b,1\n', "line 6: a quotation mark is never closed"),
        ('x_mm,snr_db\n"1,250",3\n', "line 2, column x_mm: .* decimals or thousands"),
        ("x_mm;snr_db\n1.250;3,5\n", "line 2, column x_mm: .* decimals or thousands"),
        ("x_m,snr_db,status\n1,2,fine\n", "line 2, column status: expected ok"),
        ("x_m,snr_db,noise_bandwidth_hz\n1,2,0\n", "line 2, column noise_bandwidth_hz"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_place(saved, text, message):
    with pytest.raises(InputError, match=f"lab.csv.*{message}"):
        read_sweep(saved(text))


@pytest.mark.slow
@given(st.integers(0, len(CLEAN)), st.text(',;"#\n\r\0 .-e1x<', max_size=6))
def test_damage_gives_a_sweep_or_a_message(tmp_path_factory, at, damage):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes((CLEAN[:at] + damage + CLEAN[at:]).encode())
    try:
        assert np.isfinite(read_sweep(path).x_m).all()
    except InputError as error:
        assert ", line " in str(error)


def test_geometry_may_be_partial(saved):
    text = "Survey\nClient;u (cm);r (mm)\n007;150,5;900\nb;;1200\n"
    assert read_geometry(saved(text)) == {"007": (1.505, 0.9), "b": (None, 1.2)}
    assert read_geometry(saved("client,u_m\na,2\n")) == {"a": (2, None)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client,u_m,r_m\na,1,0\n", "line 2, column r_m: r must be positive"),
        ("client,u_m,r_m\na,1,1\na,2,1\n", "line 3, column client: .*two different"),
        ("client,u_m,r_m\na,1,1\nTotal,1,1\n", "line 3, column client: .*summary row"),
        ("client,u,r\na,1,1\n", "column u: the unit is ambiguous"),
        ("client,height_m\na,1\n", "no column u_m"),
    ],
)
def test_bad_geometry_is_refused_with_its_place(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_geometry(saved(text))


def test_timings_in_other_units_and_bandwidths(saved):
    text = "Client;Bytes;Upload (ms);SNR (dB);noise_bandwidth_khz;compute_s;emulated;together\n"
    text += "007;1000;250,5;20;100;0,1;FALSE;3\nb;1000;;20;100;;;\nb;500;125;20;1000;;yes;\n"
    assert read_timings(saved(text), 1e6) == [
        Timing("007", 8000, 0.2505, 10, 0.1, False, 3),
        Timing("b", 4000, 0.125, 20, None, True, 1),
    ]


def test_timings_take_their_snr_from_the_calibration(saved):
    fit = Calibration(model="friis", clients={"a": ClientFit(u_m=2, r_m=1, snr_at_1m_db=20)})
    path = saved("client,bits,upload_s,x_m\na,1e6,0.5,5\n")
    assert read_timings(path, 1e6, fit)[0].snr_db == pytest.approx(10)
    with pytest.raises(InputError, match="no column snr_db"):
        read_timings(path, 1e6)
    with pytest.raises(InputError, match="line 2, column upload_s: a time must be positive"):
        read_timings(saved("client,bits,upload_s,snr_db\na,1e6,-1,5\n"), 1e6)
