"""The sweep.csv that pinchlab writes, and its strict reader."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._files import csv_text, read_text, unguard_cell, write_atomically
from pinchlab.calibration.files.cells import is_name
from pinchlab.calibration.files.keys import MAX_BYTES, MAX_LEVEL_DB, MAX_POSITION_M
from pinchlab.calibration.sweep import LEVEL_KEYS, LevelKind, Sweep

_ROWS_WRITTEN_AT_ONCE, _ROWS_READ_AT_ONCE = 20_000, 1000
_LONGEST_STATUS = len("no_signal")


def header_of(level: LevelKind) -> list[str]:
    return ["x_m", "client", LEVEL_KEYS[level], "noise_bandwidth_hz", "status", "t_s"]


def write_sweep(path: Path | str, sweep: Sweep) -> None:
    header = csv_text([header_of(sweep.level)]).encode()
    write_atomically(Path(path), chain([header], _lines(sweep)))


def _lines(sweep: Sweep) -> Iterator[bytes]:
    """The sweep's rows as sweep.csv holds them, many at a time."""
    names = np.array([csv_text([[name]])[:-1] for name in sweep.clients], object)
    for first in range(0, len(sweep), _ROWS_WRITTEN_AT_ONCE):
        some = slice(first, first + _ROWS_WRITTEN_AT_ONCE)
        x_m, level, bandwidth_hz, t_s = (
            _cells(each[some])
            for each in (sweep.x_m, sweep.snr_db, sweep.noise_bandwidth_hz, sweep.t_s)
        )
        clients, status = names[sweep.client_index[some]].tolist(), sweep.status[some].tolist()
        rows = zip(x_m, clients, level, bandwidth_hz, status, t_s, strict=True)
        yield ("\n".join(map(",".join, rows)) + "\n").encode()


def _cells(values: Floats) -> list[str]:
    """Each number as text, or a blank for NaN. Most repeat, so each is worded once."""
    distinct, index = np.unique(values, return_inverse=True)
    words = np.array([*map(repr, distinct.tolist())], object)
    words[np.isnan(distinct)] = ""
    return list(words[index].tolist())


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
    # A StringIO would take four bytes a character.
    content = io.BytesIO(read_text(Path(path), MAX_BYTES).encode())
    reader = csv.reader(io.TextIOWrapper(content, "utf-8", newline=""), strict=True)
    line, parts = 1, [_columns([])]
    try:
        level = _level_in(next(reader, []))
        while rows := list(islice(reader, _ROWS_READ_AT_ONCE)):
            try:
                parts.append(_columns(rows))
            except ValueError:
                for row in rows:
                    line += 1
                    _columns([row])
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {error}") from error
    try:
        x_m, client, level_db, bandwidth_hz, status, t_s = map(
            np.concatenate, zip(*parts, strict=True)
        )
        return Sweep(x_m, client, level_db, bandwidth_hz, status, t_s, level)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _level_in(header: list[str]) -> LevelKind:
    for level in LEVEL_KEYS:
        if header == header_of(level):
            return level
    raise ValueError(f"expected the header that pinchlab writes, {','.join(header_of('snr'))}")


def _columns(rows: list[list[str]]) -> tuple[NDArray[Any], ...]:
    """These rows as a sweep's columns. Blank rows are left out."""
    width = len(header_of("snr"))
    if wrong := {*map(len, rows)} - {0, width}:
        raise ValueError(f"expected {width} cells, got {min(wrong)}")
    cells = [*chain.from_iterable(rows)]
    x_m, client, level, bandwidth_hz, status, t_s = (cells[first::width] for first in range(width))
    names = {cell: unguard_cell(cell) for cell in {*client}}
    for name in names.values():
        if not name or not is_name(name) or name != name.strip():
            raise ValueError(f"expected a client's name, got {name[:40]!r}")
    if any(len(word) > _LONGEST_STATUS for word in {*status}):
        raise ValueError("status is not ok, no_signal or clipped")
    positions_m, level_db = np.fromiter(map(float, x_m), float, len(x_m)), _numbers(level)
    if np.any(abs(positions_m) > MAX_POSITION_M) or np.any(abs(level_db) > MAX_LEVEL_DB):
        raise ValueError("the position or the level is over its limit")
    clients, statuses = np.array([*map(names.get, client)], str), np.array(status, str)
    return positions_m, clients, level_db, _numbers(bandwidth_hz), statuses, _numbers(t_s)


def _numbers(cells: list[str]) -> Floats:
    """A blank is NaN."""
    if "" in cells:
        cells = [cell or "nan" for cell in cells]
    return np.fromiter(map(float, cells), float, len(cells))
