import datetime
import zipfile
from pathlib import Path

import pytest
from openpyxl import Workbook

from pinchlab._errors import InputError
from pinchlab.calibration.files import workbook
from pinchlab.calibration.files.geometry import read_geometry
from pinchlab.calibration.files.rates import read_rates
from pinchlab.calibration.files.timings import read_timings
from pinchlab.calibration.link.timing import Timing
from tests.calibration.reading import read_files, read_sweep

SWEEP = [["x_m", "client", "snr_db"], [0.5, "007", 12.25], [1.234, 'b, "far"', -3.5]]
WANTED = [(0.5, "007", 12.25), (1.234, 'b, "far"', -3.5)]


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(change=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save("lab.xlsx")
    return Path("lab.xlsx")


def rewrite(path, old, new):
    """What a spreadsheet writes, and openpyxl cannot."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))
    return path


def triples(sweep):
    return [(row.x_m, row.client, row.snr_db) for row in sweep.readings()]


def test_a_table_is_found_among_titles_and_other_sheets():
    def change(book):
        book["Old"].sheet_state = "hidden"
        book["Data"]["C5"].number_format = "000"

    rows = [["Guide 2", datetime.date(2024, 5, 3)], [], []]
    rows += [[None, "Position\n(m)", "Client", "SNR (dB)"], [None, 0.5, 7, "12.25"]]
    path = save(change, Notes=[["Name", "Ana"]], Old=SWEEP, Data=[*rows, [None, *SWEEP[2]]])
    assert triples(read_sweep(path)) == WANTED


def test_every_kind_of_table_can_be_a_sheet():
    save(
        sweep=SWEEP,
        survey=[["client", "u_cm", "r_m"], ["007", 150, None]],
        times=[["client", "bits", "upload_s", "snr_db", "emulated"], ["a", 8, 0.5, 10, True]],
        rates=[["snr_db", "rate_mbps"], [5, 6]],
        grid=[["Freq (GHz)", "0 mm", "5 mm"], [60, -30, -31]],
    )
    assert triples(read_sweep("lab.xlsx#sweep")) == WANTED
    assert read_geometry("lab.xlsx#survey") == {"007": (1.5, None)}
    assert read_timings("lab.xlsx#times", 1e6) == [Timing("a", 8, 0.5, 10, None, True, 1)]
    assert read_rates(Path("lab.xlsx#rates")) == [(5, 6e6)]
    measured = read_files([Path("lab.xlsx#grid")])
    assert (measured.sweep.clients, measured.files) == (("grid",), (Path("lab.xlsx"),))
    with pytest.raises(InputError, match="no sheet Monday among: sweep, survey"):
        read_sweep("lab.xlsx#Monday")


def test_two_sheets_of_readings_are_never_chosen_between():
    rows = [["x_m", "snr_db"], [1, 2]]
    with pytest.raises(InputError, match=r"'lab.xlsx#a' and 'lab.xlsx#b'"):
        read_sweep(save(a=rows, b=rows))
    assert read_files([Path("lab.xlsx#a"), Path("lab.xlsx#b")]).sweep.clients == ("a", "b")


def test_a_formula_gives_its_saved_result():
    path = save(Data=[*SWEEP[:2], [], ["=A2+0.734", *SWEEP[2][1:]]])
    with pytest.raises(
        InputError, match=r"lab.xlsx#Data, cell A4: the formula has no saved result"
    ):
        read_sweep(path)
    assert triples(read_sweep(rewrite(path, b"<v />", b"<v>1.234</v>"))) == WANTED


def test_a_wrongly_stated_size_loses_no_rows():
    assert triples(read_sweep(rewrite(save(Data=SWEEP), b'ref="A1:C3"', b'ref="A1:C2"'))) == WANTED


@pytest.mark.parametrize("cell", ["#DIV/0!", datetime.date(2024, 5, 1), "high"])
def test_a_bad_cell_is_refused_with_its_sheet_and_row(cell):
    with pytest.raises(InputError, match=r"lab.xlsx#Data, line 5, column x_m: expected a number"):
        read_sweep(save(Data=[*SWEEP, [], [cell, "b", 1]]))


def test_what_is_no_workbook_is_refused_with_the_cause():
    Path("old.xls").write_bytes(b"\xd0\xcf\x11\xe0")
    Path("text.xlsx").write_text("x_m,snr_db\n1,2\n")
    rewrite(save(Data=SWEEP), b"</sheetData>", b"")
    causes = {"old.xls": "Save it as .xlsx", "gone.xlsx": "No such file"}
    for name in (*causes, "text.xlsx", "lab.xlsx"):
        with pytest.raises(InputError, match=f"{name}: .*{causes.get(name, 'not a readable')}"):
            read_sweep(name)


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_UNZIPPED_BYTES", "MiB"), ("MAX_CELLS", "cells")]
)
def test_limits_are_named(monkeypatch, limit, cause):
    monkeypatch.setattr(workbook, limit, 8)
    with pytest.raises(InputError, match=f"more than the limit of .* {cause}"):
        read_sweep(save(Data=SWEEP))
