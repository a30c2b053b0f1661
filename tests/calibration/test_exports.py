"""Analysers' exports, and tables with a column for each position."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinchlab._errors import InputError
from tests.calibration.reading import read_files

# At 59 and 61 GHz, S21 is 0.1j and -0.01.
MEAN_DB = 10 * np.log10((0.01 + 0.0001) / 2)
PNA = (
    "!CSV A.01.01\n!Keysight Technologies,N5247B,MY1,A.17\n!Date: Friday, May 3, 2024\n\n"
    "BEGIN CH1_DATA\nFreq(Hz),S11(DB),S11(DEG),S21(DB),S21(DEG)\n"
    "59000000000,-9,5,-20,90\n61000000000,-8,6,-40,180\nEND\n\n"
)
FIELDFOX = (
    "! FILETYPE CSV\n! MODEL N9918A\n! DATA Freq,S21\n! FREQ UNIT GHz\n! DATA UNIT dB\n"
    "BEGIN\n59,-20\n61,-40\nEND\n"
)
ANRITSU = (
    "MS4647B\n!5/3/2024 10:00:00 AM\n!PARAMETER:,S11,S21\n"
    "PNT,FREQ1.GHZ,LOGMAG1,PHASE1.DEG,FREQ2.GHZ,LOGMAG2,PHASE2.DEG\n"
    "1,1,-9,5,59,-20,90\n2,2,-8,6,61,-40,180\n"
)
ENA = (
    '"# Channel 1"\n"# Trace 1"\nFrequency, Formatted Data, Formatted Data\n59e9,-20,0\n61e9,-40,0'
)
WITH_PHASE = {
    "PNA": PNA,
    "PNA, saved by a spreadsheet": PNA.replace("END", "END,,,,").replace("DATA", "DATA,,,,"),
    "R&S": "# Version 1.00\n#\nfreq[Hz];re:Trc1_S21;im:Trc1_S21;\n5.9E10;0;0.1;\n6.1E10;-0.01;0;\n",
    "R&S, commas": "freq[Hz];mag:Trc2_S21;ang:Trc2_S21;\n5,9E10;0,1;90;\n6,1E10;0,01;180;\n",
    "R&S, spaces": "freq[Hz] db:Trc1_S21 ang:Trc1_S21\n59e9 -20 90\n61e9 -40 180\n",
    "Anritsu": ANRITSU,
    "Anritsu, in another order": "!PARAMETER:,S11,S21\nphase2.deg,logmag2,freq1.ghz,freq2.ghz\n"
    "90,-20,1,59\n180,-40,2,61\n",
    "source power": "Freq(Hz),Power(dBm),S21\uff08dB\uff09,S21(°)\n59e9,0,-20,90\n61e9,0,-40,180",
    "Anritsu, tabs": ANRITSU.replace(",", "\t"),
    "no unit": "Frequency,S11_Real,S11_Imaginary,S21_Real,S21_Imaginary\n59e9,1,0,0,.1\n"
    "61e9,1,0,-.01,0",
    "padded": "Freq (Hz), S21 (dB), S21 (deg)\n59e9, -20, 90\n61e9, -40, 180\n",
    "a row of units": "Frequency,S21,S21\nMHz,dB,deg\n59000,-20,90\n61000,-40,180\n",
    "falling, radians": f"f (GHz),S21 (D B),Phase (rad)\n61,-40,{np.pi}\n59,-20,{np.pi / 2}\n",
}
WITHOUT_PHASE = {
    "FieldFox": FIELDFOX,
    "FieldFox, with remarks": FIELDFOX.replace("GHz", "GHz,,ok").replace("dB", "dB,,ok"),
    "PNA, displayed": "BEGIN CH1_DATA\nFreq(Hz),S21 Log Mag(dB)\n59e9,-20\n61e9,-40\nEND\n",
    "ADS": "freq\tdB(S(2,1))\n59.00 GHz\t-20\n61.00 GHz\t-40\n",
    "HFSS, split into words": 'Freq [GHz],"D B(S(2,1)) []"\n59,-20\n61,-40\n',
    "only a unit": "Freq (GHz),dB\n59,-20\n61,-40\n",
    "a loss": "Position,125\nFrequency (GHz),Insertion loss (dB)\n59,20\n61,40\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="a_125mm.csv", **options):
        (tmp_path / name).write_text(text)
        return read_files([tmp_path / name], **options)

    return read


def triples(measured):
    return sorted((row.x_m, row.client, round(row.snr_db, 6)) for row in measured.sweep.readings())


@pytest.mark.parametrize("form", WITH_PHASE | WITHOUT_PHASE)
def test_every_export_gives_the_same_trace(read, form):
    measured, has_phase = read((WITH_PHASE | WITHOUT_PHASE)[form]), form in WITH_PHASE
    assert triples(measured) == [(0.125, "a", round(MEAN_DB, 6))]
    assert (measured.sweep.level, measured.traces.has_phase) == ("relative", has_phase)
    assert measured.traces.frequency_hz == pytest.approx([59e9, 61e9])
    wanted = [0.1j, -0.01] if has_phase else [0.1, 0.01]
    assert measured.traces.transmission[0] == pytest.approx(wanted)


def test_a_trace_with_no_name_is_chosen_by_the_user(read):
    with pytest.raises(InputError, match="no heading names a level"):
        read(ENA)
    measured = read(ENA, columns={"level_db": "Formatted Data"}, frequency_hz=61e9)
    assert triples(measured) == [(0.125, "a", -40)]


def test_an_unread_receiver_is_pointed_out(read):
    assert read(PNA).sweep.notes == ()
    assert "--parameter S21,S31" in read(PNA.replace("S11", "S31")).sweep.notes[0]


def test_a_spectrum_analysers_levels_are_in_dbm(read):
    measured = read(FIELDFOX.replace("S21", "SA Clear-Write").replace("dB", "dBm"))
    assert (measured.sweep.level, measured.sweep.snr_db) == ("dbm", pytest.approx([MEAN_DB]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PNA.replace("END", ""), "line 5: BEGIN has no END"),
        (PNA + PNA.replace("CH1", "CH2"), "line 15: a second channel"),
        ("freq_ghz,S21 (dB)\n59,20-\n61,40-\n", "line 2, column S21 .dB.: expected a number"),
        ("freq_ghz,s21_db\n59,-20\n61,-40\n59,-9\n61,-8\n", "59 GHz comes after a higher one"),
        (PNA + PNA.replace("-20", "-9").replace("-40", "-8"), "start at lines 7 and 17"),
        (PNA.replace("-40", ""), r"line 8, column S21\(DB\): the level is missing"),
        (FIELDFOX.replace("S21", "S11"), "line 6: .*only S11: a reflection"),
        (FIELDFOX.replace("dB", "Degrees"), "line 6: holds no level of S21"),
        (FIELDFOX.replace("! FREQ UNIT GHz\n", ""), "column Freq: the unit is ambiguous"),
        (ANRITSU.replace("!PARAMETER", "!"), "column LOGMAG2: a second level"),
        ("freq_hz,re:S21,im:S21\n1,0,0\n2,0,0\n", "the trace is zero"),
        ("freq_ghz,0,125,250\n59,-20,-21,-22\n", "give each its unit"),
        ("client,0,125,250\na,-20,-21,-22\n", "give each its unit"),
        ("rx,what,0mm,5mm\na,S21,-20,-21\na,phase,5,6\n", "column what: the rows mix S21 and"),
        ("x_m,trace,level_db\n1,S11,-9\n1,S21,-20\n", "column trace: the rows mix S11 and S21"),
        ("Phase (deg),0mm,5mm\na,40,41\n", "no heading names a level"),
        ("pinch_mm,rx 1m,rx 2m\n0,-40,-41\n5,-42,-43\n", "pass --column x_mm=pinch_mm"),
        ("freq_ghz,0mm,5mm\n59,0.01,0.02\n60,0.01,0.03\n", "could be linear"),
        ("x_mm,59GHz,60GHz\n0,40,41\n5,42,43\n", "could be linear"),
        ("client,0mm,125,250mm\na,-20,-21,-22\n", "column 125: expected a position"),
        ("client,0mm,125mm\na,-20,-21\nb,-20,oops\n", "line 3, column 125mm: expected a number"),
        ("x_mm,0,125\na,-20,-21\nb,-20,oops\n", "line 3, column 125: expected a number"),
        ("f_ghz,0mm dB,0mm deg,5mm dB\n59,-20,0,-21\n", "column 5mm dB: .*no column for deg"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(InputError, match=f"a_125mm.csv.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "client,0mm,125mm\n007,-30,-31\nb,-40,-41\n",
        "Title\nReceiver;x = 0 cm;x = 12,5 cm;Remarks\n007;-30;-31,0;fine\nb;-40;-41;\n",
        "rx,Loss at 0 m (dB),Loss at 0.125 m (dB)\n007,30,31\nb,40,41\n",
        "Path loss (dB),0mm,125mm\n007,30,31\nb,40,41\n",
        "Loss \\ x (mm),0,125\n007,30,31\nb,40,41\n",
        "Rx gain (dB),0mm,125mm\n007,-30,-31\nb,-40,-41\n",
        "125mm,0mm,client\n-31,-30,007\n-41,-40,b\n",
        ",0m,0.125m\n007,-30,-31\nb,-40,-41\n",
        "client \\ x (mm),0,125\n007,-30,-31\nb,-40,-41\n",
        "Position (mm),0,125\n007 (dB),-30,-31\n007 phase,5,6\nb (dB),-40,-41\n",
    ],
)
def test_a_row_for_each_receiver(read, text):
    measured = read(text)
    wanted = [(0, "007", -30), (0, "b", -40), (0.125, "007", -31), (0.125, "b", -41)]
    assert (triples(measured), measured.sweep.level) == (wanted, "relative")


@pytest.mark.parametrize(
    "text",
    [
        "Frequency (GHz),0 mm,125 mm\n59,-30,-31\n61,-40,-41\n",
        "Freq (GHz) \\ x (mm),0,125\n59,-30,-31\n61,-40,-41\n",
        "f_ghz,S21 0mm dB,S21 0mm deg,S21 125mm dB,S21 125mm deg\n59,-30,9,-31,9\n61,-40,9,-41,9\n",
        "x_mm,59 GHz,61000MHz\n0,-30,-40\n125,-31,-41\n",
        "x_mm,freq_ghz,s21_db\n0,59,-30\n125,59,-31\n0,61,-40\n125,61,-41\n",
    ],
)
def test_positions_against_frequencies(read, text):
    measured = read(text, "horn.csv", frequency_hz=61e9)
    assert triples(measured) == [(0, "horn", -40), (0.125, "horn", -41)]
    magnitude_db = 20 * np.log10(abs(measured.traces.transmission))
    assert magnitude_db == pytest.approx(np.array([[-30, -40], [-31, -41]]))
    assert read(text, "horn.csv").sweep.snr_db == pytest.approx([-32.596, -33.596], abs=1e-3)


def test_a_sweep_may_note_each_clients_frequency(read):
    measured = read("x_m,client,freq_mhz,power_dbm\n1,a,900,-30\n1,b,901,-40\n1,a,900,-32\n")
    assert triples(measured) == [(1, "a", -32), (1, "a", -30), (1, "b", -40)]
    assert "changes nothing" in read("x_m,snr_db\n1,2\n").sweep_for(60e9).notes[0]


def test_a_hopping_radios_rows_stay_readings(read):
    text = "x_m,freq_mhz,rssi_dbm\n1,2402,-30\n1,2480,-40\n1,2402,-32\n1,2480,-42\n"
    measured = read(text)
    assert measured.sweep.snr_db.tolist() == [-30, -40, -32, -42]
    assert "whatever its frequency" in measured.sweep.notes[0]
    assert read(text, frequency_hz=2480e6).sweep.snr_db == pytest.approx([-40, -42])


def test_a_position_measured_twice_gives_two_readings(read):
    measured = read("f_ghz,5mm,5mm\n59,-30,-31\n61,-40,-41\n", frequency_hz=59e9)
    assert measured.sweep.snr_db == pytest.approx([-30, -31])


def test_a_folder_of_exports_with_its_index(tmp_path):
    (tmp_path / "t1.csv").write_text(PNA)
    (tmp_path / "t2.csv").write_text(FIELDFOX)
    (tmp_path / "where.csv").write_text("file,x_m,client\nt1.csv,1,a\nt2.csv,2,a\n")
    measured = read_files([tmp_path])
    assert triples(measured) == [(x_m, "a", round(MEAN_DB, 6)) for x_m in (1, 2)]
    assert not measured.traces.has_phase
    assert measured.traces.transmission == pytest.approx(np.array([[0.1, 0.01]] * 2))


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([PNA, FIELDFOX, ANRITSU, "rx,0mm,5mm\na,1,2\n", "x_m,1GHz,2GHz\n1,2,3\n"]),
    st.integers(0, 200),
    st.integers(0, 6),
    st.text(',;"!\n .-e1m<', max_size=3),
)
def test_damage_gives_levels_or_a_message(tmp_path_factory, text, at, cut, damage):
    at %= len(text)
    path = tmp_path_factory.getbasetemp() / "1m.csv"
    path.write_text(text[:at] + damage + text[at + cut :])
    try:
        assert len(read_files([path]).sweep)
    except InputError as error:
        assert str(error).startswith(str(path))


@pytest.mark.parametrize("text", ["freq_ghz,0mm,5mm\n59,-30,-31\n", "file,x_mm\npna.csv,5\n"])
def test_namesakes_in_two_folders_are_pointed_out(tmp_path, text):
    for folder in (tmp_path / "a", tmp_path / "b"):
        folder.mkdir()
        (folder / "pna.csv").write_text(PNA)
        (folder / "day.csv").write_text(text)
    sweep = read_files(sorted(tmp_path.glob("*/day.csv"))).sweep
    assert "are taken as one client, day" in " ".join(sweep.notes)
