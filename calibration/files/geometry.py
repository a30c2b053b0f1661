"""Files of the clients' surveyed positions."""

import math
from pathlib import Path

import numpy as np

from pinchlab.calibration.files.choices import Choices
from pinchlab.calibration.files.keys import ACROSS, ALONG, CLIENT
from pinchlab.calibration.files.remedies import Remedy
from pinchlab.calibration.files.report import ReadLog
from pinchlab.calibration.files.table import keys_read
from pinchlab.calibration.files.table_file import TableKind, read_table

_KIND = TableKind({*CLIENT, *ALONG, *ACROSS}, ("client", "u_m", "r_m"))


def read_geometry(
    path: Path | str, choices: Choices | None = None, log: ReadLog | None = None
) -> dict[str, tuple[float | None, float | None]]:
    """Surveyed (u_m, r_m) by client. A blank cell or a missing column leaves that to the fit."""
    table = read_table(Path(path), _KIND, choices and Choices(choices.columns))
    client, along, across = table.find(CLIENT), table.find(ALONG), table.find(ACROSS)
    if client is None and len(table.lines) > 1:
        raise table.lacks("client")
    if along is None and across is None:
        raise table.lacks("u_m")
    blank = np.full(len(table.lines), np.nan)
    u_m = table.metres(along) if along else blank
    r_m = table.metres(across) if across else blank
    if across:
        advice = [Remedy.WRITE_SMALL_DISTANCE.advice()]
        table.refuse(r_m < 1e-6, "r must be positive", across, advice)
    geometry: dict[str, tuple[float | None, float | None]] = {}
    for row, name in enumerate(table.clients()):
        place = (_known(u_m[row]), _known(r_m[row]))
        if geometry.setdefault(name, place) != place:
            raise table.error(f"client {name} is given two different positions", client, row)
    if log:
        read = keys_read(*table.client_columns, along, across)
        log.files[table.path] = table.describe("geometry", read)
    return geometry


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
