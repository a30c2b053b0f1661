"""Files of timed uploads."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.files.cells import HERTZ, METRES, SECONDS
from pinchlab.calibration.files.sweeps import BANDWIDTH, MAX_POSITION_M, POSITION
from pinchlab.calibration.files.table import CLIENT, Table, read_table
from pinchlab.calibration.link.timing import Timing
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.snr import convert_snr_db

_BITS, _BYTES = ("bits", "upload_bits", "size_bits"), ("bytes", "upload_bytes", "size_bytes")
_UPLOAD, _COMPUTE = ("upload", "upload_time"), ("compute", "compute_time")
_MAX_SECONDS = 1e7
_MAX_SNR_DB = 200
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", ""), False)


def read_timings(
    path: Path | str,
    bandwidth_hz: float,
    calibration: Calibration | None = None,
    columns: Mapping[str, str] | None = None,
) -> list[Timing]:
    """Read timed uploads. Where a row has x_m in place of snr_db, the calibration supplies it."""
    known = {*CLIENT, *_BITS, *_BYTES, *_UPLOAD, "snr"}
    table = read_table(Path(path), known, "client, bits, upload_s and snr_db", columns)
    client = table.require(CLIENT, "client")
    size, upload = table.require(_BITS + _BYTES, "bits"), table.require(_UPLOAD, "upload_s")
    names, bits = table.names(client), table.numbers(size)
    upload_s = table.quantity(upload, SECONDS, _MAX_SECONDS)
    timed = ~np.isnan(upload_s)  # a blank is an upload that never finished
    table.refuse(timed & (np.array(names) == ""), "the client is missing", client)
    table.refuse(timed & ~((bits >= 1) & (bits < 1e15)), "expected a size of 1 to 1e15", size)
    table.refuse(upload_s < 1e-9, "a time must be positive", upload)
    if not timed.any():
        raise table.error("no row holds a time", upload)
    compute_s, together, emulated = np.full(len(names), np.nan), np.ones(len(names)), timed & False
    if column := table.find(_COMPUTE):
        compute_s = table.quantity(column, SECONDS, _MAX_SECONDS)
        table.refuse(compute_s < 0, "a time cannot be negative", column)
    if column := table.find(["together"]):
        together = np.nan_to_num(table.numbers(column), nan=1.0)
        table.refuse((together < 1) | (together % 1 != 0), "expected a count from 1 up", column)
    if column := table.find(["emulated"]):
        words = [text.lower() for text in table.texts(column)]
        table.refuse([word not in _TRUTH for word in words], "expected true or false", column)
        emulated = np.array([_TRUTH[word] for word in words])
    snr_db = _snr_db(table, names, timed & ~emulated, bandwidth_hz, calibration)
    return [
        Timing(
            names[row],
            float(bits[row]) * (8 if size.name in _BYTES else 1),
            float(upload_s[row]),
            float(snr_db[row]),
            None if math.isnan(compute_s[row]) else float(compute_s[row]),
            bool(emulated[row]),
            int(together[row]),
        )
        for row in np.flatnonzero(timed)
    ]


def _snr_db(
    table: Table,
    names: list[str],
    needed: np.typing.NDArray[np.bool_],
    bandwidth_hz: float,
    calibration: Calibration | None,
) -> Floats:
    position = table.find(POSITION) if calibration else None
    column = table.find(["snr"]) or position or table.require(["snr"], "snr_db")
    snr_db = np.full(len(names), np.nan)
    if column is not position:
        snr_db = table.numbers(column)
        table.refuse(np.abs(snr_db) > _MAX_SNR_DB, "not an SNR in dB", column)
        if noise := table.find(BANDWIDTH):
            hertz = table.quantity(noise, HERTZ, 1e13)
            table.refuse(~(hertz > 0) & ~np.isnan(snr_db), "expected a positive bandwidth", noise)
            snr_db = convert_snr_db(snr_db, np.where(hertz > 0, hertz, np.nan), bandwidth_hz)
    if calibration and position:
        x_m = table.quantity(position, METRES, MAX_POSITION_M)
        for row in np.flatnonzero(needed & np.isnan(snr_db) & ~np.isnan(x_m)):
            if names[row] not in calibration.clients:
                cause = f"the sweep has no client {names[row]}"
                raise table.error(cause, table.find(CLIENT), int(row))
            snr_db[row] = calibration.snr_db(x_m[row], [names[row]], bandwidth_hz)[0, 0]
    table.refuse(needed & np.isnan(snr_db), "the value is missing", column)
    return snr_db
