"""Tables that say which file was measured where."""

import re
from pathlib import Path

import numpy as np

from pinchlab.calibration.files.cells import METRES, is_number
from pinchlab.calibration.files.headings import meanings_of
from pinchlab.calibration.files.names import Place
from pinchlab.calibration.files.sweeps import MAX_POSITION_M, POSITION
from pinchlab.calibration.files.table import CLIENT, Table
from pinchlab.calibration.files.touchstone import is_touchstone

FILE = ("file", "filename", "file_name", "path", "file_path", "touchstone", "s2p")


def is_index(table: Table) -> bool:
    """A sweep may name the file that each reading came from, but it also holds levels."""
    if not (file := table.find(FILE)):
        return False
    others = [c for c in table.columns if c != file and c.name not in (*POSITION, *CLIENT)]
    numeric = [column for column in others if any(map(is_number, table.texts(column)))]
    if any(m.marked and m.form in ("level", "loss") for m in meanings_of(numeric).values()):
        return False
    first = _path(table, table.texts(file)[0])
    return not numeric or is_touchstone(first) or first.suffix.lower() == table.path.suffix.lower()


def read_index(table: Table, notes: list[str]) -> dict[Path, Place]:
    """Files are found from the table's own folder."""
    file, position = table.require(FILE, "file"), table.require(POSITION, "x_m")
    x_m, client = table.quantity(position, METRES, MAX_POSITION_M), table.find(CLIENT)
    table.refuse(np.isnan(x_m), "the position is missing", position)
    names = table.names(client) if client else [table.name] * len(x_m)
    if client:
        table.refuse([not name for name in names], "the client is missing", client)
    texts = table.texts(file)
    table.refuse([not text or not text.isprintable() for text in texts], "expected a file", file)
    paths, first = [_path(table, text) for text in texts], dict[Path, int]()
    missing = f"no such file, looking from {table.path.absolute().parent}"
    table.refuse([not path.is_file() for path in paths], missing, file)
    twice = [first.setdefault(path.resolve(), row) != row for row, path in enumerate(paths)]
    table.refuse(twice, "the file is listed twice", file)
    families = {re.sub(r"[\d.,]+", "", text.lower()) for text in texts}
    if not client and (len(families) > 1 or len(set(x_m)) < len(x_m)):
        notes.append(
            f"{table.path}: all the files are taken as one receiver's. "
            "If they are not, add a client column."
        )
    return dict(zip(paths, map(Place, x_m.tolist(), names), strict=True))


def _path(table: Table, cell: str) -> Path:
    return table.path.parent / cell.replace("\\", "/")
