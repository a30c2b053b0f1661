"""Every remedy that a reader suggests is followed, and gives the right result."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook
from typer.testing import CliRunner

import pinchlab
from pinchlab.calibration.files import remedies
from pinchlab.calibration.files.rates import read_rates
from pinchlab.calibration.files.remedies import ReadError, Remedy
from pinchlab.controller.cli.calibrate import commands
from tests.calibration.reading import X_MM, friis_db, table

R = Remedy
HERTZ = np.linspace(27.996e9, 28.004e9, 201)
SWEEP = table("x_mm,level_db", lambda x: f"{x},{friis_db(x)}")
UPLOADS = "".join(f"a,1e6,{1 / 0.6 / np.log2(1 + 10**n):.5f},{10 * n}\n" for n in range(4))
TIMINGS = "client,bits,upload_s,snr_db\n" + UPLOADS
WITH_TIMINGS = "--timings t.csv --bandwidth-hz 1e6"
WITH_GEOMETRY = "s.csv --geometry g.csv"
RATES = "snr_db,rate_mbps\n5,6\n"


@dataclass
class Case:
    """Files that are refused. Each remedy offered must give a client at u = 0.9 m, r = 0.5 m.

    `edits` has the files as they are after each remedy that is not an option.
    `untrue` has the offered options whose condition, such as "if it is in cm", does not hold.
    """

    files: dict
    edits: dict = field(default_factory=dict)
    line: str = "."
    untrue: tuple = ()


def one(text):
    return {"s.csv": text}


def sweep(header, cells, untrue=(), edits=()):
    """A case of one table, whose rows are `cells` with a position x and a level y put in."""

    def row(x):
        y, other = friis_db(x), friis_db(x, gain_db=-60)
        return cells.format(x=x, m=x / 1e3, y=y, other=other, linear=10 ** (y / 20), odd=x % 7)

    return Case(one(table(header, row)), dict.fromkeys(edits, one(SWEEP)), "s.csv", untrue)


def each(name, text):
    """A file at each position. `name` and `text` are functions or templates."""
    return {
        name.format(x=x, n=n): text(x) if callable(text) else text.format(y=friis_db(x))
        for n, x in enumerate(X_MM, 1)
    }


def indexed(files):
    rows = "".join(f'"{name}",{x},a\n' for name, x in zip(files, X_MM, strict=True))
    return {**files, "index.csv": "file,x_mm,client\n" + rows}


def named(name, *remedies_by_name):
    """A case of traces whose names are unclear."""
    files = each(name, TRACE)
    edits = dict.fromkeys(remedies_by_name, each("a_x={x}mm.csv", TRACE))
    return Case(files, {**edits, R.WRITE_INDEX: indexed(files)})


def spectrum(shape_db):
    def text(x):
        level_db = np.maximum(friis_db(x) + shape_db, -150)
        return "freq_hz,power_dbm\n" + "".join(map("{:.0f},{}\n".format, HERTZ, level_db))

    return Case(each("{x}mm.csv", text))


def beside(name, text, line, untrue=(), **edits):
    """A case of a faulty table beside a good sweep."""
    fixed = {R[remedy]: {"s.csv": SWEEP, name: text} for remedy, text in edits.items()}
    return Case({"s.csv": SWEEP, name: text}, fixed, line, untrue)


def rates(text, remedy):
    return Case({"rates.csv": text}, {remedy: {"rates.csv": RATES}}, "rates")


TRACE = "freq_ghz,s21_db\n28,{y}\n29,{y}\n"
TRACES = each("{x}mm.csv", TRACE)
S2P = "# GHz S DB R 50\n28 -9 0 {y} 0 -200 0 -9 0\n29 -9 0 {y} 0 -200 0 -9 0\n"
ROWS = [["x_mm", "level_db"], *([x, friis_db(x)] for x in X_MM)]
OFFSETS = np.arange(201) - 100
GRID = ",".join(f"{x}mm" for x in X_MM) + "\n" + ",".join(map(str, friis_db(X_MM))) + "\n"
NUMBERED_GRID = "client," + GRID.replace("mm", "").replace("\n", "\na,", 1)
CASES = {
    "no unit": sweep(
        "Position,Power (dBm)", "{m},{y}", ("x_cm=Position", "x_mm=Position"), [R.WRITE_UNIT]
    ),
    "no unit, and a row of units": sweep(
        "pos,level\n,dB", "{x},{y}", ("x_m=pos", "x_cm=pos"), [R.WRITE_UNIT]
    ),
    "unknown position": sweep(
        "Weg,level_db", "{m},{y}", edits=[R.ADD_COLUMN, R.PUT_POSITION_IN_NAME]
    ),
    "unknown level": sweep("x_mm,client,Pegel", "{x},a,{y}", edits=[R.ADD_COLUMN]),
    "unknown headings": sweep("Weg,Pegel", "{x},{y}", edits=[R.ADD_HEADER]),
    "no headings": sweep("", "{x},a,{y}", edits=[R.ADD_HEADER]),
    "two levels": sweep("x_mm,power_dbm,rssi_dbm", "{x},{y},{other}"),
    "one heading twice": sweep("x_mm,snr_db,snr_db", "{x},{y},{other}"),
    "both directions": sweep('x_mm,"dB(S(horn,feed))","dB(S(feed,horn))"', "{x},{y},{y}"),
    "one client twice": sweep("x_mm,a_power_dbm,a_rssi_dbm", "{x},{y},{other}"),
    "two kinds": sweep("x_mm,a_power_dbm,b_power_dbfs", "{x},{y},{other}"),
    "two positions": sweep("x_mm,x_mm,level_db", "{x},{x},{y}", edits=[R.REMOVE_COLUMN]),
    "doubtful column": sweep("x_mm,horn,wind", "{x},{y},1{odd}"),
    "polarisation": sweep("x_mm,client,pol,s21_db", "{x},a,co,{y}\n{x},a,cross,{other}"),
    "a column a client, at two powers": sweep(
        "x_mm,tx_dbm,a,b", "{x},10,{y},{y}\n{x},-10,{other},{other}"
    ),
    "mixed quantities": sweep("x_mm,trace,level_db", "{x},S21,{y}\n{x},S31,{other}"),
    "rows of a reflection": sweep("x_mm,trace,level_db", "{x},S11,{y}"),
    "another status": sweep("x_mm,level_db,status", "{x},{y},done"),
    "negative loss": sweep("x_mm,IL (dB)", "{x},{y}", ("path_loss_db=IL (dB)",)),
    "negative loss, meant so": Case(
        one(table("x_mm,IL (dB)", lambda x: f"{x},{-friis_db(x, gain_db=20)}")),
        untrue=("level_db=IL (dB)",),
    ),
    "real part alone": sweep("x_mm,Real", "{x},{y}"),
    "dB and degrees as parts": sweep("x_mm,Real,Imag", "{x},{y},1", ("real=Real",)),
    "a gain as parts": sweep("x_mm,Real,Imag", "{x},-{linear}e3,0.01", ("level_db=Real",)),
    "linear": sweep("x_mm,power_mw", "{x},{linear}", edits=[R.WRITE_DB]),
    "magnitude": sweep("x_mm,S21 mag", "{x},{linear}e3", edits=[R.WRITE_FORM]),
    "another parameter": sweep("x_mm,S12 (dB)", "{x},{y}"),
    "thousands": sweep("x_mm,level_db", '"1,{odd}00",{y}', edits=[R.WRITE_DECIMAL_POINTS]),
    "decimal commas": sweep("x_mm,level_db", "{x},-40,5", edits=[R.WRITE_SEMICOLONS]),
    "maybe linear": Case(
        one(table("x_mm,power", lambda x: f"{x},{friis_db(x, gain_db=20)}")),
        {R.WRITE_DB: one(SWEEP)},
    ),
    "blocks": Case(one(SWEEP + table("x_mm,level_db", lambda x: f"{x},{friis_db(x) - 9}"))),
    "blocks of traces": Case(
        one(
            "freq_ghz,s21_db\n"
            + "".join(f"# xp={x}\n28,{friis_db(x)}\n29,{friis_db(x)}\n" for x in X_MM)
        ),
        untrue=("client=xp", "xp=0", "xp"),
    ),
    "summary": Case(
        one(table("x_mm,client,level_db", lambda x: f"{x},a,{friis_db(x)}") + "900,mean,-38"),
        {R.REMOVE_ROW: one(SWEEP)},
    ),
    "numbers as headings": Case(one(NUMBERED_GRID), {R.WRITE_POSITIONS: one(GRID)}),
    "positions both ways": Case(
        one(table("pinch_mm,rx 1m,rx 2m", lambda x: f"{x},{friis_db(x)},{friis_db(x)}")),
        {R.HEAD_CLIENTS: one("client," + GRID.replace("\n", "\n5,", 1))},
    ),
    "traces with no headings": Case(
        each("{x}mm.csv", "2.79E+10, {y}, 0\n2.80E+10, {y}, 0\n"), {R.ADD_HEADER: TRACES}
    ),
    "traces with no headings, and units in cells of their own": Case(
        each("{x}mm.csv", "2.79E+10,Hz,{y},dBm\n2.80E+10,Hz,{y},dBm\n"), {R.ADD_HEADER: TRACES}
    ),
    "unlabelled trace": Case(
        each("{x}mm.csv", "Frequency,Formatted Data\n28e9,{y}\n29e9,{y}\n"), {R.ADD_COLUMN: TRACES}
    ),
    "frequency with no unit": Case(
        each("{x}mm.csv", TRACE.replace("_ghz", "")), {R.WRITE_UNIT: TRACES}
    ),
    "traces of two polarisations": Case(
        each(
            "{x}mm.csv",
            lambda x: (
                "pol,freq_ghz,s21_db\n"
                + "".join(
                    f"{p},{f},{friis_db(x) - d}\n" for p, d in (("h", 0), ("v", 9)) for f in "89"
                )
            ),
        )
    ),
    "readings that may move": Case(
        each("{x}mm.csv", "lqi,rssi_dbm\n7,{y}\n9,{y}\n"), untrue=("x_m=lqi",)
    ),
    "two sweeps a file": Case(
        each("{x}mm.csv", TRACE + "28,-9\n29,-9\n"), {R.SAVE_ONE_SWEEP: TRACES}
    ),
    "other bands": Case({**TRACES, "0mm.csv": TRACES["0mm.csv"].replace("29,", "30,")}),
    "two tones": spectrum(np.where(OFFSETS == 0, 0, np.where(OFFSETS == 50, -3, -200))),
    "a broad peak": spectrum(np.maximum(-((OFFSETS / 6) ** 2), -60)),
    "a reflection": Case(
        each("{x}mm.s1p", "# GHz S DB R 50\n28 {y} 0\n"),
        {R.SAVE_TRANSMISSION: each("{x}mm.s2p", S2P)},
    ),
    "dB called linear": Case(
        each("{x}mm.s2p", S2P.replace("DB", "RI")), {R.WRITE_OPTION_LINE: each("{x}mm.s2p", S2P)}
    ),
    "numbered receivers": named("rx{n}_{x}mm.csv"),
    "numbered after the position": Case(
        {**each("{x}mm_1.csv", TRACE), **each("{x}mm_2.csv", TRACE)},
        {
            R.MARK_NUMBER: {**each("{x}mm_run1.csv", TRACE), **each("{x}mm_rx2.csv", TRACE)},
            R.WRITE_INDEX: indexed(each("{x}mm_1.csv", TRACE)),
        },
    ),
    "no position in the name": named("trace{n}.csv", R.PUT_POSITION_IN_NAME),
    "two lengths in the name": named("{n}m_{x}mm.csv", R.MARK_POSITION),
    "an index with unknown headings": Case(
        {
            **each("t{n}.csv", TRACE),
            "index.csv": indexed(each("t{n}.csv", TRACE))["index.csv"].replace("x_mm", "Weg (mm)"),
        },
        {R.ADD_COLUMN: indexed(each("t{n}.csv", TRACE))},
    ),
    "an index of sweeps": Case(
        {"s.csv": SWEEP, "index.csv": "file,x_m\ns.csv,1\n"}, {R.PASS_ALONE: one(SWEEP)}
    ),
    "two sheets": Case({"s.xlsx": {"a": ROWS, "b": ROWS}}),
    "an old workbook": Case({"s.xls": ""}, {R.SAVE_AS_XLSX: {"s.xlsx": {"a": ROWS}}}, line="s.xls"),
    "a formula": Case(
        {"s.xlsx": {"a": [*ROWS, ["=A2", -40]]}}, {R.SAVE_RESULTS: {"s.xlsx": {"a": ROWS}}}
    ),
    "geometry with no unit": beside(
        "g.csv",
        "client,u\ns,0.9\n",
        WITH_GEOMETRY,
        ("u_cm=u", "u_mm=u"),
        WRITE_UNIT="client,u_m\ns,.9",
    ),
    "geometry with unknown headings": beside(
        "g.csv", "client,along (cm)\ns,90\n", WITH_GEOMETRY, ADD_COLUMN="client,u_m\ns,.9"
    ),
    "geometry with no headings": beside(
        "g.csv", "s,0.9,0.5\n", WITH_GEOMETRY, ADD_HEADER="client,u_m,r_m\ns,0.9,0.5\n"
    ),
    "geometry on the line": beside(
        "g.csv",
        "client,r_m\ns,0.5\nb,0\n",
        WITH_GEOMETRY,
        WRITE_SMALL_DISTANCE="client,r_m\ns,0.5\nb,0.001\n",
    ),
    "timings with no unit": beside(
        "t.csv",
        TIMINGS.replace("upload_s", "upload_time"),
        WITH_TIMINGS,
        ("upload_ms=upload_time", "upload_us=upload_time"),
        WRITE_UNIT=TIMINGS,
    ),
    "timings with unknown headings": beside(
        "t.csv", TIMINGS.replace("bits", "size"), WITH_TIMINGS, ADD_COLUMN=TIMINGS
    ),
    "timings with no headings": beside("t.csv", UPLOADS, WITH_TIMINGS, ADD_HEADER=TIMINGS),
    "rates with no unit": rates("snr_db,rate\n5,6\n", R.WRITE_UNIT),
    "rates in bytes": rates("snr_db,rate (MBps)\n5,0.75\n", R.WRITE_BITS),
    "rates with unknown headings": rates("snr_db,speed\n5,6\n", R.ADD_COLUMN),
    "rates with no headings": rates("5,6\n", R.ADD_HEADER),
}


def enter(folder, files, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name, content in files.items():
        if isinstance(content, str):
            Path(name).write_text(content)
            continue
        book = Workbook()
        book.remove(book.active)
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(name)


def run(arguments):
    """Run the command, and check its result against the truth."""
    if arguments == ["rates"]:
        assert read_rates(Path("rates.csv")) == [(5, pytest.approx(6e6))]
        return
    arguments = [*arguments, "--json", "--model", "friis"]
    result = json.loads(CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout)
    if "--timings" in arguments:
        assert result["latency"]["efficiency"] == pytest.approx(0.6, rel=0.01)
        return
    first = next(iter(result["clients"].values()))
    assert first["u_m"] == pytest.approx(0.9, abs=0.02)
    if "--ignore" not in arguments:  # a pooled curve's depth need not be either curve's
        assert first["r_m"] == pytest.approx(0.5, abs=0.02)


def refusal(case, folder, monkeypatch):
    enter(folder, case.files, monkeypatch)
    with pytest.raises(ReadError) as raised:
        run(case.line.split())
    return raised.value


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_remedy_works(name, tmp_path, monkeypatch):
    case = CASES[name]
    error = refusal(case, tmp_path / "refused", monkeypatch)
    assert error.advice
    for advice in error.advice:
        monkeypatch.chdir(tmp_path / "refused")
        if advice.options:
            assert shlex.join(advice.options) in str(error)
            if advice.options[-1] not in case.untrue:
                run([*case.line.split(), *advice.options])
        elif advice.remedy is R.CHOOSE_SHEET:
            run([re.search("'(.+)'", advice.text)[1]])
        else:
            enter(tmp_path / advice.remedy.name, case.edits[advice.remedy], monkeypatch)
            run(["."] if case.line == "s.xls" else case.line.split())


@pytest.mark.slow
def test_every_remedy_has_a_case(tmp_path, monkeypatch):
    followed = set()
    for number, case in enumerate(CASES.values()):
        for advice in refusal(case, tmp_path / str(number), monkeypatch).advice:
            if not advice.options or advice.options[-1] not in case.untrue:
                followed.add(advice.remedy)
    assert followed == set(Remedy)


def test_no_reader_words_an_option_to_pass_by_itself():
    for path in Path(remedies.__file__).parent.glob("*.py"):
        if path.name != "remedies.py":
            assert not re.search(r"[Pp]ass (a )?--", path.read_text()), path.name


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("no headings", {"columns": {"x_mm": 1, "client": 2, "level_db": 3}}),
        ("polarisation", {"columns": {"client": ["client", "pol"]}}),
        ("polarisation", {"where": {"pol": "co"}}),
        ("doubtful column", {"ignore": "wind"}),
        ("doubtful column", {"keep": ["wind"]}),
        ("maybe linear", {"level": "relative"}),
        ("two tones", {"trace": "tone"}),
        ("numbered receivers", {"receiver": "horn"}),
    ],
)
def test_python_can_answer_too(name, keywords, tmp_path, monkeypatch):
    refusal(CASES[name], tmp_path / "lab", monkeypatch)
    fitted = pinchlab.calibrate(".", model="friis", **keywords)
    assert next(iter(fitted.clients.values())).u_m == pytest.approx(0.9, abs=0.02)
    assert fitted.read.files
