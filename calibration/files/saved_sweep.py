"""The sweep.csv that pinchlab writes, and its strict reader."""

import csv
import io
import math
from pathlib import Path

from pinchlab._errors import InputError
from pinchlab._files import csv_text, read_text, unguard_cell, write_atomically
from pinchlab.calibration.files.cells import is_name
from pinchlab.calibration.files.keys import MAX_BYTES, MAX_LEVEL_DB, MAX_POSITION_M
from pinchlab.calibration.sweep import LEVEL_KEYS, LevelKind, Reading, Sweep


def header_of(level: LevelKind) -> list[str]:
    return ["x_m", "client", LEVEL_KEYS[level], "noise_bandwidth_hz", "status", "t_s"]


def write_sweep(path: Path | str, sweep: Sweep) -> None:
    rows = (
        (
            reading.x_m,
            reading.client,
            None if math.isnan(reading.snr_db) else reading.snr_db,
            reading.noise_bandwidth_hz,
            reading.status,
            reading.t_s,
        )
        for reading in sweep.readings()
    )
    write_atomically(Path(path), csv_text([header_of(sweep.level), *rows]))


def is_saved_sweep(path: Path) -> bool:
    """Whether the file starts with the very header that `write_sweep` writes."""
    try:
        with path.open("rb") as file:
            first_line = file.readline(100).rstrip()
    except OSError:
        return False
    return any(first_line == ",".join(header_of(level)).encode() for level in LEVEL_KEYS)


def load_sweep(path: Path | str) -> Sweep:
    """Read a file that `write_sweep` wrote. Any other layout is refused, and nothing is guessed."""
    rows = csv.reader(io.StringIO(read_text(Path(path), MAX_BYTES), newline=""), strict=True)
    try:
        level = _level_in(next(rows, []))
        readings = [_reading(row) for row in rows if row]
    except (csv.Error, ValueError) as error:
        raise InputError(f"{path}, line {max(rows.line_num, 1)}: {error}") from error
    try:
        return Sweep.of(readings, level)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _level_in(header: list[str]) -> LevelKind:
    for level in LEVEL_KEYS:
        if header == header_of(level):
            return level
    raise ValueError(f"expected the header that pinchlab writes, {','.join(header_of('snr'))}")


def _reading(row: list[str]) -> Reading:
    if len(row) != len(header_of("snr")):
        raise ValueError(f"expected {len(header_of('snr'))} cells, got {len(row)}")
    x_m, client, level, bandwidth_hz, status, t_s = row
    name = unguard_cell(client)
    if not name or not is_name(name) or name != name.strip():
        raise ValueError(f"expected a client's name, got {name[:40]!r}")
    if abs(float(x_m)) > MAX_POSITION_M or abs(float(level or 0)) > MAX_LEVEL_DB:
        raise ValueError("the position or the level is over its limit")
    return Reading(
        float(x_m),
        name,
        float(level) if level else math.nan,
        float(bandwidth_hz) if bandwidth_hz else None,
        status,
        float(t_s) if t_s else None,
    )
