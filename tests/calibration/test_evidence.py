"""A column is a client only on evidence, rows are pooled only if they agree, and both are told."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from typer.testing import CliRunner

from pinchlab._errors import InputError
from pinchlab.calibration.files.geometry import read_geometry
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


@pytest.mark.slow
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


@pytest.mark.parametrize(("stops", "noise_db"), [(7, 2), (21, 2), (21, 0.5), (41, 4)])
def test_far_clients_with_weak_curves_are_read_with_no_question(stops, noise_db):
    rng, x_mm = np.random.default_rng(4), np.linspace(0, 3000, stops)
    for _ in range(10):
        cells = {
            name: friis_db(x_mm, rng.uniform(0, 3), rng.uniform(20, 30), rng.uniform(1, 4))
            + rng.normal(0, noise_db, stops).round(2)
            for name in ("alice", "bob", "carol")
        }
        found = curves(read_sweep(columns(x_cm=x_mm / 10, **cells)))
        assert found == {name: pytest.approx(levels) for name, levels in cells.items()}


@pytest.mark.parametrize(
    ("unit", "near", "far"),
    [
        ("", friis_db(X, 0, 48, 1), friis_db(X, 3, 5)),
        ("", DESK, friis_db(X, 0, 25, 7)),
        (" (dBm)", DESK, DOOR - 60),
        (" (dBm)", DESK - 60, friis_db(X, 2, -45, 6)),
    ],
)
def test_clients_that_differ_greatly_are_read_with_no_question(unit, near, far):
    path = columns(x_mm=X, **{f"near{unit}": near, f"far{unit}": far})
    assert curves(read_sweep(path)) == {"near": pytest.approx(near), "far": pytest.approx(far)}


@pytest.mark.parametrize("word", ["test", "p", "capture", "vna"])
def test_many_files_may_be_counted_after_any_word(word):
    for number, x in enumerate(X_MM, 1):
        save(f"freq_ghz,s21_db\n28,{friis_db(x)}\n", f"horn/{word}{number}_{x}mm.csv")
    assert curves(read_sweep("horn")) == {word: WANTED}


def test_a_client_behind_a_shelf_is_read_with_no_question():
    noise = np.random.default_rng(5).normal(0, 0.3, (2, len(X)))
    path = columns(x_mm=X, desk=DESK + noise[0] - 15 * (X < 2200), door=DOOR + noise[1])
    assert read_sweep(path).clients == ("desk", "door")


@pytest.mark.parametrize(
    "values",
    [
        25 - 0.4 * ROW,
        95 - 0.4 * ROW + np.random.default_rng(0).normal(size=len(X)),
        60 + np.random.default_rng(0).normal(size=len(X)),
        np.random.default_rng(0).integers(3, 8, len(X)),
        15 + 4 * (-1) ** ROW + 0.5,
    ],
    ids=["too smooth", "falls far above", "steady far above", "whole numbers", "too noisy"],
)
def test_a_column_unlike_the_noisy_clients_beside_it_is_a_question(values):
    noise = np.random.default_rng(6).normal(0, 0.7, (2, len(X)))
    path = columns(x_mm=X, Kanal=values, desk=DESK + noise[0], door=DOOR + noise[1])
    assert remedies_for(path) == {Remedy.KEEP_COLUMN, Remedy.IGNORE_COLUMN}
    assert read_sweep(path, keep="Kanal").clients == ("Kanal", "desk", "door")


def test_an_amplifiers_gain_beside_low_levels_is_a_question():
    path = columns(x_mm=X, **{"horn level (dB)": DESK - 60, "AGC gain (dB)": 50 - DESK})
    assert Remedy.IGNORE_COLUMN in remedies_for(path)
    assert read_sweep(path, ignore="AGC gain (dB)").snr_db == pytest.approx(DESK - 60)


def test_a_detectors_voltage_is_no_level():
    assert remedies_for(columns(x_mm=X, voltage=10 ** (DESK / 20))) == {Remedy.WRITE_DB}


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
        ("epoch", 1.7e9 + 5 * ROW, "other_unit"),
        ("pressure", 1013 - 0.3 * ROW, "other_unit"),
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
        95 - 0.4 * ROW,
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
        ([28, 60], DESK, DESK - 7, (X, X), "freq_ghz"),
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


@pytest.mark.parametrize("labels", [("0", "1"), ("co", "cross")])
@pytest.mark.parametrize("repeats", [1, 3])
def test_a_column_that_splits_a_folder_of_readings_is_a_question(labels, repeats):
    for x in X_MM:
        rows = f"{labels[0]},{friis_db(x)}\n{labels[1]},{friis_db(x) - 2}\n"
        save("antenna,rssi_dbm\n" + rows * repeats, f"horn/{x}mm.csv")
    assert remedies_for("horn") == {Remedy.SEPARATE_ROWS, Remedy.CHOOSE_ROWS, Remedy.POOL_ROWS}
    found = curves(read_sweep("horn", columns={"client": "antenna"}))
    assert found[labels[0]] == np.repeat(WANTED, repeats).tolist()
    assert found[labels[1]] == pytest.approx(np.repeat(WANTED, repeats) - 2)


def test_rows_that_some_files_lack_are_not_offered_as_a_choice():
    for x in X_MM:
        save(f"pol,rssi_dbm\nco,{friis_db(x)}\n", f"horn/{x}mm_run1.csv")
        save(f"pol,rssi_dbm\ncross,{friis_db(x) - 20}\n", f"horn/{x}mm_run2.csv")
    assert remedies_for("horn") == {Remedy.SEPARATE_ROWS, Remedy.POOL_ROWS}
    assert curves(read_sweep("horn", columns={"client": "pol"}))["co"] == WANTED


def test_numbered_readings_in_a_folder_are_pooled():
    rng = np.random.default_rng(7)
    for x in X:
        rows = [f"{number},{friis_db(x) + rng.normal(0, 2)}" for number in range(1, 6)]
        save("\n".join(["sample,rssi_dbm", *rows]), f"horn/{x}mm.csv")
    assert len(read_sweep("horn")) == 5 * len(X)


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_each_block_may_have_a_title_above_its_header(separator):
    text = "".join(
        table(f"Receiver {name}\nx_mm,snr_db", lambda x, u_m=u_m: f"{x},{friis_db(x, u_m)}")
        for name, u_m in (("door", 0.3), ("desk", 0.9))
    )
    path = save(text.replace(",", separator))
    assert Remedy.CHOOSE_ROWS in remedies_for(path)
    assert curves(read_sweep(path, where={"block": 2})) == {"lab": WANTED}


@pytest.mark.parametrize(
    "text",
    [
        "```csv\nclient,u_m,r_m\na,0.9,0.5\n```\n",
        "| client | u_m | r_m |\n|:---|---|---:|\n| a | 0.9 | 0.5 |\n",
    ],
)
def test_markdown_around_a_table_is_no_client(text):
    assert read_geometry(save(text)) == {"a": (0.9, 0.5)}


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
        '% freq (GHz),"S-parameter, dB, 11 component (dB)","S-parameter, dB, 21 component (dB)"\n'
        "27.9,-15,{y}\n28,-15,{y}\n",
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


@pytest.mark.slow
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
