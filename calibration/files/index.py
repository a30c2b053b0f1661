"""Tables that say which file was measured where."""

import re
from pathlib import Path

import numpy as np

from pinchlab.calibration.files.headings import meanings_of
from pinchlab.calibration.files.keys import CLIENT, FILE, POSITION
from pinchlab.calibration.files.names import Place
from pinchlab.calibration.files.remedies import Remedy, with_advice
from pinchlab.calibration.files.report import ReadLog
from pinchlab.calibration.files.table import Table, keys_read
from pinchlab.calibration.files.touchstone import is_touchstone


def is_index(table: Table) -> bool:
    """Whether the table lists files. A sweep may name files too, but it also holds levels."""
    if not (file := table.find(FILE)):
        return False
    others = [c for c in table.columns if c != file and c.name not in (*POSITION, *CLIENT)]
    numeric = [column for column in others if table.has_numbers(column) and not column.from_title]
    for meaning in meanings_of(numeric).values():
        if meaning.evidence != "none" and meaning.form in ("level", "loss") and not meaning.other:
            return False
    first = _path(table, table.texts(file)[0])
    return not numeric or is_touchstone(first) or first.suffix.lower() == table.path.suffix.lower()


def read_index(table: Table, log: ReadLog) -> dict[Path, Place]:
    """Each listed file and its place. The files are found from the table's own folder."""
    file, position = table.require(FILE, "file"), table.require(POSITION, "x_m")
    x_m = table.metres(position)
    table.refuse(np.isnan(x_m), "the position is missing", position)
    names = [name or table.name for name in table.clients()]
    texts = table.texts(file)
    table.refuse([not text or not text.isprintable() for text in texts], "expected a file", file)
    paths = [_path(table, text) for text in texts]
    missing = f"no such file, looking from {table.path.absolute().parent}"
    table.refuse([not path.is_file() for path in paths], missing, file)
    first_row: dict[Path, int] = {}
    twice = [first_row.setdefault(path.resolve(), row) != row for row, path in enumerate(paths)]
    table.refuse(twice, "the file is listed twice", file)
    families = {re.sub(r"[\d.,]+", "", text.lower()) for text in texts}
    if not table.client_columns and (len(families) > 1 or len(set(x_m)) < len(x_m)):
        message = f"{table.path}: all the files are taken as one receiver's, which they may not be"
        log.notes.append(with_advice(message, Remedy.ADD_COLUMN.advice(key="client")) + ".")
    read = keys_read(file, position, *table.client_columns)
    log.files[table.path] = table.describe("index", read)
    return dict(zip(paths, map(Place, x_m.tolist(), names), strict=True))


def _path(table: Table, cell: str) -> Path:
    return table.path.parent / cell.replace("\\", "/")
