"""A column is a client only on evidence, rows are pooled only if they agree, and both are told."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from typer.testing import CliRunner

from pinchlab._errors import InputError
from pinchlab.calibration.files.remedies import ReadError, Remedy
from pinchlab.calibration.files.report import ColumnRead, Content, LeftOut, ReadLog, Reason
from pinchlab.controller.cli import calibrate, guide, reading_text
from tests.calibration.reading import X_MM, curves, friis_db, read_files, read_sweep, table

X = np.arange(0, 4001, 200)
ROW = np.arange(len(X))
DESK, DOOR = friis_db(X, 1.0, 20, 0.8), friis_db(X, 3.1, 18, 1.1)
WANTED = friis_db(X_MM).tolist()


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, name="lab.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def columns(**cells):
    rows = (",".join(map(str, row)) for row in zip(*cells.values(), strict=True))
    return save("\n".join([",".join(cells), *rows]))


def remedies_for(*paths, **options):
    with pytest.raises(ReadError) as raised:
        read_files(paths, **options)
    return {advice.remedy for advice in raised.value.advice}


@pytest.mark.parametrize(
    "names", ["desk door", "blossom realm", "alpha gamma", "Lin Max", "007 b", "a b", "rx1 rx2"]
)
@pytest.mark.parametrize("unit", ["", " (dBm)"])
def test_any_names_are_clients_if_their_levels_follow_the_pinch(names, unit):
    first, second = names.split()
    sweep = read_sweep(columns(**{first + unit: DESK, "x_mm": X, second + unit: DOOR}))
    assert curves(sweep) == {first: DESK.tolist(), second: DOOR.tolist()}


def test_noisy_clients_anywhere_along_a_lossy_guide_are_read_with_no_question():
    rng = np.random.default_rng(1)
    for _ in range(40):
        loss_db = rng.uniform(0, 1.5) * X / 1e3
        cells = {
            name: friis_db(X, rng.uniform(0, 4), 25, rng.uniform(0.3, 1.5))
            - loss_db
            + rng.normal(0, 0.5, len(X))
            for name in ("desk", "door")
        }
        assert read_sweep(columns(x_mm=X, **cells)).clients == ("desk", "door")


def test_a_dead_client_is_kept_if_its_name_is_one_of_a_series():
    sweep = read_sweep(columns(x_mm=X, hornA=DESK, hornB=DOOR, hornC=0 * X))
    assert sweep.clients == ("hornA", "hornB", "hornC")


@pytest.mark.parametrize(
    ("heading", "values", "reason"),
    [
        ("X_Value", 3.7 * ROW, "counter"),
        ("seq", ROW + 1, "counter"),
        ("n", 0 * ROW + 3, "constant"),
        ("Ref level (dBm)", 0 * ROW, "constant"),
        ("count", 3 + ROW % 4, "statistic"),
        ("std", DESK / 10, "statistic"),
        ("temperature", DESK, "temperature"),
        ("Humidity (%)", DESK, "other_unit"),
        ("y_cm", DESK, "other_unit"),
        ("operator", ["Ana"] * len(X), "text"),
    ],
)
def test_what_is_plainly_no_client_is_left_out_and_told(heading, values, reason):
    log = ReadLog()
    sweep = read_files([columns(**{heading: values}, x_mm=X, desk=DESK, door=DOOR)], log).sweep
    assert sweep.clients == ("desk", "door")
    assert log.report().files[0].left_out == (LeftOut(heading, reason),)


@pytest.mark.parametrize(
    "values",
    [
        21 + 0.1 * ROW,
        45 + 3 * np.random.default_rng(0).normal(size=len(X)),
        1.3 + 4.1 * ROW,
        1.7e9 + 5 * ROW,
        12.6 - 0.01 * ROW,
        3 + ROW % 4,
        np.random.default_rng(0).uniform(-180, 180, len(X)),
    ],
)
@pytest.mark.parametrize("offset_db", [0, -60])
def test_an_unknown_tools_column_is_a_question(values, offset_db):
    path = columns(x_mm=X, desk=DESK + offset_db, door=DOOR + offset_db, Kanal=values)
    assert remedies_for(path) == {Remedy.KEEP_COLUMN, Remedy.IGNORE_COLUMN}
    assert read_sweep(path, ignore="kanal").clients == ("desk", "door")


def test_a_summary_gives_its_mean():
    spread = {"min": DESK - 1, "25%": DESK - 0.5, "50%": DESK + 0.1, "max": DESK + 1}
    path = columns(x_mm=X, count=3 + ROW % 2, mean=DESK, std=ROW / 9, **spread)
    assert curves(read_sweep(path)) == {"lab": DESK.tolist()}
    path = columns(x_mm=X, desk_mean=DESK, desk_std=ROW / 9, door_mean=DOOR, door_std=ROW / 8)
    assert curves(read_sweep(path)) == {"desk": DESK.tolist(), "door": DOOR.tolist()}


def test_a_steady_power_beside_the_level_is_the_transmitters():
    path = columns(x_mm=X, power_dbm=0 * X + 10, rssi_dbm=DESK)
    assert curves(read_sweep(path)) == {"lab": DESK.tolist()}


def twice(labels, first, second, x=(X, X), heading="which"):
    which = np.repeat(labels, [len(first), len(second)])
    return columns(x_mm=np.r_[x[0], x[1]], **{heading: which}, snr_db=np.r_[first, second])


@pytest.mark.parametrize(
    "case",
    [
        (["co", "cross"], DESK, DESK - 20),
        ([1, 2], DESK, DOOR),
        ([0, 1], DESK, DESK + 1),
        (["A", "B"], DESK, DESK - 0.5 * X / 1e3),
        ([1, 2], DESK[::2], DESK[1::2] + 3, (X[::2], X[1::2])),
        (["near", "far"], DESK[:10], DOOR[5:], (X[:10], X[5:])),
        ([0, 10], DESK[:10], DESK[10:] + 10, (X[:10], X[10:]), "tx_power_dbm"),
    ],
)
def test_a_column_that_splits_the_readings_is_a_question(case):
    path, heading = twice(*case), case[4] if len(case) > 4 else "which"
    assert Remedy.SEPARATE_ROWS in remedies_for(path)
    found = curves(read_sweep(path, columns={"client": heading}))
    assert list(found) == list(map(str, case[0]))
    assert found[str(case[0][1])] == pytest.approx(case[2], abs=1e-3)
    assert read_sweep(path, where={heading: case[0][1]}).snr_db == pytest.approx(case[2])


@pytest.mark.parametrize(("labels", "noise_db"), [([1, 2], 4), (["up", "down"], 0.5)])
def test_repeats_are_pooled(labels, noise_db):
    noise = np.random.default_rng(2).normal(0, noise_db, (2, len(X)))
    log = ReadLog()
    assert len(read_files([twice(labels, *(DESK + noise))], log).sweep) == 2 * len(X)
    assert log.report().files[0].left_out == (LeftOut("which", "repeats"),)


def test_a_column_that_follows_the_level_splits_nothing():
    snr_db = np.tile(DESK, 3) + np.random.default_rng(3).normal(0, 0.7, 3 * len(X))
    modulation = np.where(snr_db > 15, "QAM", "QPSK")
    path = columns(x_mm=np.tile(X, 3), snr_db=snr_db, mcs=snr_db // 3, modulation=modulation)
    assert read_sweep(path).clients == ("lab",)


def test_blocks_whose_titles_name_receivers_are_clients():
    header = '#Parameters = {{f=28; rx={}}}\n#"x / mm"\t"S2,1 [Magnitude in dB]"\n#-----'
    text = "".join(
        table(header.format(u_m), lambda x, u_m=u_m: f"{x}\t{friis_db(x, u_m)}")
        for u_m in (0.3, 0.9)
    )
    wanted = {"rx=0.3": friis_db(X_MM, 0.3).tolist(), "rx=0.9": WANTED}
    assert curves(read_sweep(save(text))) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "time_s,rssi_dbm\n0,{y}\n",
        "rssi_dbm\n{y}\n",
        "sample,Power (dBm),Temp\n1,{y},21\n",
        "Frequency (Hz),Real,Imag\n2.79E+10,{y},0\n2.8E+10,{y},0\n",
        "[Global Parameters]\nFrequency,28e9,Hz\n[Trace]\nTrace 1,,dBm,0,0\nNumberPoints,2\n"
        "XStart,27.9e9,Hz\nXStop,28e9,Hz\n{y},27.9e9\n{y},28e9\n",
        "Type;FSV;\nLevel;0;dBm\nx-Unit;Hz;\ny-Unit;dBm;\nValues;2;\n27.9e9;{y};\n28e9;{y};\n",
        "Trace\nX Axis Units,Hz\nY Axis Units,dBm\nDATA\n27.9e9,{y}\n28e9,{y}\n",
    ],
)
def test_a_folder_with_a_file_at_each_position(text):
    rows = ["file,x_mm,client"]
    for number, x in enumerate(X_MM):
        save(text.format(y=friis_db(x)), f"horn/{x}mm.csv")
        save(text.format(y=friis_db(x)), f"listed/a{number}.csv")
        rows.append(f"a{number}.csv,{x},horn")
    save("\n".join(rows), "listed/index.csv")
    assert curves(read_sweep("horn")) == curves(read_sweep("listed")) == {"horn": WANTED}


def test_a_folder_of_readings_may_name_its_clients():
    for x in X_MM:
        save(f"node,snr_db\na,{friis_db(x)}\nb,{x / 100}\n", f"day/{x}mm.csv")
    assert curves(read_sweep("day")) == {"a": WANTED, "b": [x / 100 for x in X_MM]}


def test_the_only_length_that_changes_is_the_position():
    header = '"h [mm]","xp [mm]","Freq [GHz]","dB(S(2,1)) []"'
    text = table(header, lambda x: f"3,{x},27.9,{friis_db(x)}\n3,{x},28,{friis_db(x)}")
    assert curves(read_sweep(save(text))) == {"lab": WANTED}


@pytest.mark.parametrize("top", ["", "Bench 2\n\n", "Weg;Pegel\n", "# note\n"])
def test_columns_by_number(top):
    text = top + "".join(f"{x};{friis_db(x)}\n".replace(".", ",") for x in X_MM)
    by_number = {"x_mm": 1, "level_dbm": 2}
    assert curves(read_sweep(save(text), columns=by_number)) == {"lab": WANTED}
    with pytest.raises(InputError, match=r"line \d, column .*: expected a number"):
        read_sweep(save(text.replace("-40,253", "oops", 1)), columns=by_number)


@pytest.mark.parametrize("option", [{"where": {"pol": "co"}}, {"ignore": "pol"}, {"keep": "pol"}])
def test_an_option_for_a_column_that_no_table_has_is_refused(option):
    with pytest.raises(InputError, match="pol: no table has such a column"):
        read_sweep(columns(x_mm=X, snr_db=DESK), **option)


def test_many_files_are_told_of_in_a_few_lines_and_in_json():
    for x in X:
        save(f"Freq (GHz),S11 (dB),S21 (dB)\n28,-9,{friis_db(x)}\n", f"horn/{x}mm.csv")
    for commands, more in (
        (calibrate.commands, "--model=friis"),
        (guide.commands, "--length-m=4 --fixed"),
    ):
        text = (
            CliRunner()
            .invoke(commands, ["horn", *more.split()], catch_exceptions=False)
            .stdout.partition("\n\n")[0]
        )
        assert "S21 (dB) as level_db" in text and "S11 (dB)" in text
        assert len(text.splitlines()) == 5
        done = CliRunner().invoke(commands, ["horn", *more.split(), "--json"])
        (files,) = json.loads(done.stdout)["read"]["files"]
        assert (files["count"], len(files["examples"]), files["positions_from"]) == (21, 3, "name")
        assert ColumnRead(**files["columns"][1]) == ColumnRead("S21 (dB)", "level_db")
        assert files["left_out"] == [{"name": "S11 (dB)", "reason": "reflection"}]


def test_every_fact_has_its_words():
    assert set(reading_text.REASONS) == set(get_args(Reason))
    assert set(reading_text.CONTENTS) == set(get_args(Content))
