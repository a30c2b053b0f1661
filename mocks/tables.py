"""Reads the tables that a mock's physics file names: a pinch's pattern, and a recorded room."""

import csv
import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._files import read_text, unguard_cell

_MAX_BYTES = 256 * 2**20
_MAX_TITLE_LINES = 50
_MAX_DB = 300.0
_DECIMAL_COMMA = re.compile(r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$")
_WORD = re.compile(r"[^\W_]+")
_STATUSES = ("ok", "no_signal", "clipped")


@dataclass(frozen=True, eq=False)
class RecordedCurve:
    """One client's SNRs in the link's bandwidth, at rising positions."""

    x_m: Floats
    snr_db: Floats


def read_pattern(path: Path) -> tuple[Floats, Floats]:
    """Return a pattern's angles in degrees, in rising order, and its gains in dB."""
    gains_db: dict[float, float] = {}

    def take(angle: str, gain: str) -> None:
        angle_deg = _number("angle_deg", angle, 0, 180)
        gain_db = _number("gain_db", gain, -_MAX_DB, _MAX_DB)
        if gains_db.setdefault(angle_deg, gain_db) != gain_db:
            raise ValueError(f"the angle {angle_deg:g} has two gains")

    _read_rows(path, take, ("angle_deg", "gain_db"))
    if len(gains_db) < 2:
        raise InputError(f"{path}: a pattern needs at least two angles")
    angles_deg = sorted(gains_db)
    return np.array(angles_deg), np.array([gains_db[angle] for angle in angles_deg])


def read_recording(path: Path, bandwidth_hz: float) -> dict[str, RecordedCurve]:
    """Return each client's curve in a sweep file. A file is read again only if it has changed."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return _read_recording(path, bandwidth_hz, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2)
def _read_recording(
    path: Path, bandwidth_hz: float, _version: tuple[int, int]
) -> dict[str, RecordedCurve]:
    readings: dict[str, array[float]] = {}

    def take(x: str, client: str, snr: str, noise_bandwidth: str, status: str) -> None:
        if client not in readings:
            if not (0 < len(client) <= 100 and client.isprintable()):
                raise ValueError(f"client: expected a name, got {client!r:.40}")
            readings[client] = array("d")
        status = status.lower() or "ok"
        if status not in _STATUSES:
            raise ValueError(f"status: expected one of {', '.join(_STATUSES)}, got {status!r:.40}")
        if status == "clipped":
            return
        unknown_floor = status == "no_signal" and not snr
        snr_db = math.nan if unknown_floor else _number("snr_db", snr, -_MAX_DB, _MAX_DB)
        if noise_bandwidth:
            from_hz = _number("noise_bandwidth_hz", noise_bandwidth, 1e-3, 1e12)
            snr_db += 10 * math.log10(from_hz / bandwidth_hz)
        readings[client].extend((_number("x_m", x, -1e4, 1e4), snr_db))

    _read_rows(path, take, ("x_m", "client", "snr_db"), ("noise_bandwidth_hz", "status"))
    if not readings:
        raise InputError(f"{path}: there are no readings under the headings")
    curves = {}
    for client, pairs in readings.items():
        x_m, snr_db = np.array(pairs).reshape(-1, 2).T
        if np.isnan(snr_db).all():
            raise InputError(f"{path}: {client} has no reading with an SNR that is not clipped")
        places_m, place = np.unique(x_m, return_inverse=True)
        sums_db = np.bincount(place, np.nan_to_num(snr_db, nan=np.nanmin(snr_db)))
        curves[unguard_cell(client)] = RecordedCurve(places_m, sums_db / np.bincount(place))
    return curves


def _read_rows(
    path: Path, take: Callable[..., None], required: Sequence[str], optional: Sequence[str] = ()
) -> None:
    """Pass each row's cells under these headings to `take`, and add the line to its errors.

    An optional column that is missing gives empty cells.
    """
    lines = _lines(read_text(path, _MAX_BYTES))
    heading_line, separator, headings = _find_headings(path, lines, required)
    keys = (*required, *optional)
    if twice := [key for key in keys if headings.count(key) > 1]:
        raise InputError(f"{path}, line {heading_line}: two columns are headed {twice[0]}")
    columns = [headings.index(key) if key in headings else None for key in keys]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells):
                continue
            if len(cells) < len(headings) or any(cells[len(headings) :]):
                raise ValueError(f"expected {len(headings)} cells, got {len(cells)}")
            if separator != ",":
                cells = [_DECIMAL_COMMA.sub(r"\1.\2", cell) for cell in cells]
            take(*["" if column is None else cells[column] for column in columns])
    except (csv.Error, ValueError) as error:
        raise InputError(f"{path}, line {heading_line + rows.line_num}: {error}") from error


def _lines(text: str) -> Iterator[str]:
    """Yield the lines one by one, since a list of millions takes far more memory than the text."""
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _find_headings(
    path: Path, lines: Iterator[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Read up to the line with the required headings. Return its number, separator and cells."""
    for number, line in enumerate(islice(lines, _MAX_TITLE_LINES), 1):
        for separator in ",;\t":
            # Only the words count, so that `SNR (dB)` is snr_db.
            headings = ["_".join(_WORD.findall(cell)) for cell in line.lower().split(separator)]
            if set(required) <= set(headings):
                while not headings[-1]:
                    headings.pop()
                return number, separator, headings
    raise InputError(
        f"{path}: no line has the headings {', '.join(required)}, "
        "separated by commas, semicolons or tabs"
    )


def _number(key: str, cell: str, low: float, high: float) -> float:
    try:
        number = float(cell)
    except ValueError:
        kind = "a number with a decimal point and no commas" if "," in cell else "a number"
        raise ValueError(f"{key}: expected {kind}, got {cell!r:.40}") from None
    if not low <= number <= high:
        raise ValueError(f"{key}: expected {low:g} to {high:g}, got {cell:.40}")
    return number
