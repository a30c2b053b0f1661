"""A heading that names a loss, a phase or another port is read as such, or refused."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pinchlab._errors import InputError
from pinchlab.controller.cli.calibrate import commands
from tests.calibration.reading import read_files

CASES = Path(__file__).parent / "cases"


@pytest.fixture
def read(tmp_path):
    def read(headings, *rows, **options):
        lines = [f"{x},{row}" for x, row in enumerate(rows, 1)]
        (path := tmp_path / "lab.csv").write_text("\n".join([f"x_m,{headings}", *lines]))
        return read_files([path], **options).sweep

    return read


def levels(sweep):
    return dict(zip(sweep.client.tolist(), sweep.snr_db.round(6).tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "u_m"), [("path_loss_in_one_word", 1.5), ("vna_columns", 0.8), ("vna_begin_end", 0.8)]
)
def test_a_labs_file_holds_one_client_where_it_stood(name, u_m):
    done = CliRunner().invoke(commands, [str(CASES / f"{name}.csv"), "--json"])
    result = json.loads(done.stdout)
    assert (list(result["clients"]), result["level"]) == ([name], "relative")
    assert result["clients"][name]["u_m"] == pytest.approx(u_m, abs=0.06)


@pytest.mark.parametrize(
    "heading",
    [
        *("pathloss_db", "PathLoss", "PATHLOSSDB", "pathlossdB", "Path Loss [dB]", "PL (dB)"),
        *("PLdB", "loss", "Loss/dB", "Insertion loss (dB)", "insertionLoss", "IL_dB", "FSPL"),
        *("Attenuation (dB)", "att_db", "Dämpfung (dB)", "Streckendaempfung", "S21 loss (dB)"),
        *("-S21 (dB)", "-|S21| (dB)", "Isolation (dB)"),
    ],
)
def test_a_loss_is_negated(read, heading):
    sweep = read(heading, 60)
    assert (levels(sweep), sweep.level) == ({"lab": -60}, "relative")


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("S21 (dB),S21 (°)", "-20,35"),
        ("S21 (°),S21 (dB)", "35,-20"),
        ("∠S21,|S21| (dB)", "35,-20"),
        ("s11_db,s21_db,s12_db,s22_db", "-9,-20,-21,-8"),
        ("S11,S21,S31", "-9,-20,-30"),
        ("S11dB,S11deg,S21dB,S21deg", "-9,1,-20,2"),
        ("dB(S(2_1)),phase(S(2_1))", "-20,35"),
        ('"dB(St(P1_T1,P1_T1)) []","dB(St(P2_T1,P1_T1)) []"', "-9,-20"),
        ('"dB(S(1:1,1:1)) []","dB(S(2:1,1:1)) []","ang_deg(S(2:1,1:1)) [deg]"', "-9,-20,35"),
        ('"re(S(Port2,Port1)) []","im(S(Port2,Port1)) []"', "0.06,-0.08"),
        ('"S1,1 [Magnitude in dB]","S2,1 [Magnitude in dB]"', "-9,-20"),
        ('"S1(1),1(1) [Magnitude in dB]","S2(1),1(1) [Magnitude in dB]"', "-9,-20"),
        ("Real,Imag", "-20,0"),
        ("Real,Imag", "0.1,0"),
        ("S21 Log Mag(dB),S21 Phase(deg)", "-20,35"),
        ("Magnitude (dB),Phase (rad)", "-20,1"),
        ("Gain (dB),Angle", "-20,35"),
        ("S21(REAL),S21(IMAG)", "0.06,-0.08"),
        ("Re(S11),Im(S11),Re(S21),Im(S21)", "0.5,0.5,-0.08,0.06"),
        ("S21 Lin Mag(U)", "0.1"),
        ("S21(MAG),S21(DB)", "0.1,-20"),
        ("Return loss (dB),Insertion loss (dB)", "9,20"),
        ("VSWR,Transmission (dB),Group delay (ns)", "1.3,-20,4"),
        ("S21dB,Cable loss (dB)", "-20,3"),
        ("S21dB,Frequency (GHz),Temperature", "-20,60,21"),
    ],
)
def test_only_the_transmission_is_a_level(read, headings, cells):
    sweep = read(headings, cells)
    assert (levels(sweep), sweep.level) == ({"lab": -20}, "relative")


@pytest.mark.parametrize(
    ("headings", "cells", "wanted"),
    [
        ("a_loss_db,PL b (dB)", "60,70", {"a": -60, "b": -70}),
        ("a,a_phase,b,bPhase", "5,170,6,-20", {"a": 5, "b": 6}),
        ("a S21 (dB),a S11 (dB),b S21 (dB)", "-5,-9,-6", {"a": -5, "b": -6}),
        ("s10,s11,s21", "5,6,7", {"s10": 5, "s11": 6, "s21": 7}),
        ("s11_snr_db,il_snr_db,re_snr_db", "5,6,7", {"s11": 5, "il": 6, "re": 7}),
        ("loss1_db,PL2 (dB),att3_db", "60,70,80", {"1": -60, "2": -70, "3": -80}),
        ("pl1,pl2", "5,6", {"pl1": 5, "pl2": 6}),
        ("rx_dbm,tx_dbm", "-40,10", {"rx": -40}),
        ("Pin (dBm),Pout (dBm),Noise floor (dBm)", "10,-40,-90", {"Pout": -40}),
        ("tx1_dbm,tx2_dbm", "-40,-50", {"tx1": -40, "tx2": -50}),
        ("y_cm,a,b", "30,5,6", {"a": 5, "b": 6}),
        ("a_level_db,cable_loss_db", "-20,3", {"a": -20}),
        ("signal_to_noise_db,noise_db", "5,-90", {"signal_to_noise": 5}),
        ('"dB(S(feed,feed)) []","dB(S(horn,feed)) []"', "-9,-20", {"horn": -20}),
        ("client,pathloss", "a,60", {"a": -60}),
        ("client,S11dB,S21deg,S21dB", "a,-9,5,-20", {"a": -20}),
    ],
)
def test_clients_keep_their_names(read, headings, cells, wanted):
    assert levels(read(headings, cells)) == wanted


@pytest.mark.parametrize(
    ("headings", "cells", "message"),
    [
        ("S11 (dB)", "-9", "only S11: a reflection"),
        ("S11,S22,run", "-9,-8,4", "only S11 and S22: a reflection"),
        ("S12 (dB)", "-20", "pass --parameter S12"),
        ("S21 (deg)", "35", "holds no level of S21"),
        ("Phase", "35", "no heading names a level"),
        ("Return Loss (dB)", "9", "no heading names a level"),
        ("Loss (dB/m)", "1.3", "no heading names a level"),
        ("S21 real", "0.1", "needs one column with its imaginary part"),
        ("power_mw", "0.1", "in dB, not linear"),
        ("a (\N{MICRO SIGN}W)", "12", "in dB, not linear"),
        ("a [mV]", "12", "in dB, not linear"),
        ("level_db,parameter", "-9,S11", "the rows hold S11"),
        ("level_db,quantity", "60,path loss", "the rows hold path loss"),
        ("S21 mag", "3", "may be linear or in dB"),
        ("Insertion loss (dB)", "-20", "their sign is ambiguous"),
        ("loss_db", "<20", "expected a number"),
        ("client,a_dbm,b_dbm", "c,-20,-30", "a second level"),
    ],
)
def test_what_is_no_level_is_refused(read, headings, cells, message):
    with pytest.raises(InputError, match=f"lab.csv, line .*{message}"):
        read(headings, cells)


def test_options_choose_what_a_heading_does_not(read):
    ports = ("S11 (dB),S21 (dB),S31 (dB)", "-9,-20,-30")
    assert levels(read(*ports, parameter="s31")) == {"lab": -30}
    assert levels(read(*ports, parameter="S21,S31")) == {"S21": -20, "S31": -30}
    assert "S11 is a reflection" in " ".join(read(*ports, parameter="S11").notes)
    assert levels(read("IL (dB)", "-20", columns={"level_db": "IL (dB)"})) == {"lab": -20}
    with pytest.raises(InputError, match="no level of S41"):
        read(*ports, parameter="S41")


def test_a_loss_above_a_bound_is_no_signal_and_a_negative_one_is_warned_of(read):
    sweep = read("loss_db", "60", ">90")
    assert (sweep.snr_db.tolist(), sweep.status.tolist()) == ([-60, -90], ["ok", "no_signal"])
    assert "losses are negative" in read("path_loss_db", "-60").notes[0]


def test_remarks_beside_an_snr_are_only_remarks(read):
    assert read("snr_db,remark", "5,temp high", "6,power low").snr_db.tolist() == [5, 6]
