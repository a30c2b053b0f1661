"""The measurement files that a folder stands for."""

from collections.abc import Iterator
from pathlib import Path

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.calibration.files import workbook
from pinchlab.calibration.files.report import ReadLog
from pinchlab.calibration.files.touchstone import is_touchstone

_TABLES = (".csv", ".tsv", *workbook.SUFFIXES)
_PLAIN_TEXT = (".txt", ".dat", ".lvm")


def files_in(folder: Path, log: ReadLog) -> list[Path]:
    """The Touchstone files in and below a folder, or else its tables."""
    files = list(_visible_files(folder))
    touchstone = [file for file in files if is_touchstone(file)]
    tables = [file for file in files if file.suffix.lower() in _TABLES]
    texts = [file for file in files if file.suffix.lower() in _PLAIN_TEXT]
    if not (touchstone or tables or texts):
        raise InputError(f"{folder}: the folder holds no Touchstone files and no tables")
    if touchstone and tables:
        left = name_list([table.name for table in tables])
        log.notes.append(
            f"{folder}: read the Touchstone files, and not {left}. Name a table to use it."
        )
    chosen = touchstone or tables or texts
    log.leave_out(sorted({*tables, *texts} - {*chosen}), "other_format")
    return chosen


def _visible_files(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    for path in entries:
        if path.name.startswith((".", "~$", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in (folder.resolve(), *(p.resolve() for p in folder.parents)):
            yield from _visible_files(path)
