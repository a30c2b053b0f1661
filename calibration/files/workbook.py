"""Excel workbooks, as the lines that each sheet would have as CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pinchlab._errors import InputError
from pinchlab.calibration.files.remedies import ReadError, Remedy

SUFFIXES = (".xlsx", ".xlsm")
OTHER_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
MAX_UNZIPPED_BYTES = 128 * 2**20
MAX_CELLS = 2_000_000


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """The file and the sheet in a path such as lab.xlsx#Monday."""
    match = re.fullmatch(r"(.+?\.xls[xm])#(.+)", path.name, re.IGNORECASE)
    return (path.with_name(match[1]), match[2]) if match else (path, None)


def read_sheets(path: Path, only: str | None) -> dict[str, list[str]]:
    """The visible sheets, or the one named. A row's number is its line's."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_UNZIPPED_BYTES:
                limit = MAX_UNZIPPED_BYTES // 2**20
                raise InputError(f"{path}: unzips to more than the limit of {limit} MiB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            return _sheets(path, only)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its parsers' errors through, of many types
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}") from error
        raise ReadError(
            f"{path}: not a readable workbook ({error}). It may be damaged, locked by a password "
            "or of another format",
            Remedy.SAVE_AS_XLSX.advice(),
        ) from error


def _sheets(path: Path, only: str | None) -> dict[str, list[str]]:
    from openpyxl import load_workbook

    with (
        closing(load_workbook(path, read_only=True, keep_links=False)) as typed,
        closing(load_workbook(path, read_only=True, keep_links=False, data_only=True)) as computed,
    ):
        names = [sheet.title for sheet in typed.worksheets if sheet.sheet_state == "visible"]
        if only is not None and only not in typed.sheetnames:
            raise InputError(f"{path}: no sheet {only} among: {', '.join(names)}")
        return {
            name: list(_lines(f"{path}#{name}", typed[name], computed[name]))
            for name in (names if only is None else [only])
        }


def _lines(place: str, typed: Any, computed: Any) -> Iterator[str]:
    for sheet in (typed, computed):
        sheet.reset_dimensions()  # some programs state the size wrongly
    results, reached, cells = computed.iter_rows(), 0, 0
    for number, row in enumerate(typed.iter_rows(), 1):
        if (cells := cells + max(len(row), 1)) > MAX_CELLS:
            raise InputError(f"{place}: more than the limit of {MAX_CELLS:,} cells")
        if formulas := [index for index, cell in enumerate(row) if cell.data_type == "f"]:
            # Results take a second pass through the file, so it is made only for formulas.
            for _ in range(reached, number):
                row = next(results)
            reached = number
            for cell in (row[index] for index in formulas):
                if cell.value is None and cell.data_type == "n":
                    raise ReadError(
                        f"{place}, cell {cell.coordinate}: the formula has no saved result",
                        Remedy.SAVE_RESULTS.advice(),
                    )
        yield ",".join(map(_text, row)) + "\n"


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if type(value) is int and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # shown as 007
    text = " ".join(str(value).splitlines())
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
