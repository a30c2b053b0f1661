"""Files of timed uploads."""

import math
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.files.cells import HERTZ, SECONDS
from pinchlab.calibration.files.choices import Choices
from pinchlab.calibration.files.keys import (
    BANDWIDTH,
    BITS,
    BYTES,
    CLIENT,
    COMPUTE,
    EMULATED,
    POSITION,
    TOGETHER,
    UPLOAD,
)
from pinchlab.calibration.files.report import ReadLog
from pinchlab.calibration.files.table import Table, keys_read
from pinchlab.calibration.files.table_file import TableKind, read_table
from pinchlab.calibration.link.timing import Timing
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.snr import convert_snr_db

_KIND = TableKind(
    known={*CLIENT, *BITS, *BYTES, *UPLOAD, "snr"},
    usual=("client", "bits", "upload_s", "snr_db"),
    other_keys={*POSITION, *BANDWIDTH, *COMPUTE, *EMULATED, *TOGETHER},
)
_MAX_SECONDS = 1e7
_MAX_SNR_DB = 200
_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0", ""), False)


def read_timings(
    path: Path | str,
    bandwidth_hz: float,
    calibration: Calibration | None = None,
    choices: Choices | None = None,
    log: ReadLog | None = None,
) -> list[Timing]:
    """Read timed uploads. Where a row has x_m in place of snr_db, the calibration supplies it."""
    table = read_table(Path(path), _KIND, choices and Choices(choices.columns))
    client = table.require(CLIENT, "client")
    size, upload = table.require(BITS + BYTES, "bits"), table.require(UPLOAD, "upload_s")
    bits = table.numbers(size)
    upload_s = table.quantity(upload, SECONDS, _MAX_SECONDS)
    timed = ~np.isnan(upload_s)  # a blank is an upload that never finished
    names = table.clients(needed=timed)
    table.refuse(timed & ~((bits >= 1) & (bits < 1e15)), "expected a size of 1 to 1e15", size)
    table.refuse(upload_s < 1e-9, "a time must be positive", upload)
    if not timed.any():
        raise table.error("no row holds a time", upload)
    compute_s = np.full(len(names), np.nan)
    together = np.ones(len(names))
    emulated = np.zeros(len(names), bool)
    if column := table.find(COMPUTE):
        compute_s = table.quantity(column, SECONDS, _MAX_SECONDS)
        table.refuse(compute_s < 0, "a time cannot be negative", column)
    if column := table.find(TOGETHER):
        together = np.nan_to_num(table.numbers(column), nan=1.0)
        table.refuse((together < 1) | (together % 1 != 0), "expected a count from 1 up", column)
    if column := table.find(EMULATED):
        words = [text.lower() for text in table.texts(column)]
        table.refuse([word not in _TRUTH for word in words], "expected true or false", column)
        emulated = np.array([_TRUTH[word] for word in words])
    snr_db = _snr_db(table, names, timed & ~emulated, bandwidth_hz, calibration)
    if log:
        optional = [["snr"], BANDWIDTH, COMPUTE, TOGETHER, EMULATED]
        if calibration:
            optional.append(POSITION)
        read = keys_read(client, size, upload, *map(table.find, optional))
        log.files[table.path] = table.describe("timings", read)
    return [
        Timing(
            names[row],
            float(bits[row]) * (8 if size.name in BYTES else 1),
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
        x_m = table.metres(position)
        for row in np.flatnonzero(needed & np.isnan(snr_db) & ~np.isnan(x_m)):
            if names[row] not in calibration.clients:
                cause = f"the sweep has no client {names[row]}"
                raise table.error(cause, table.find(CLIENT), int(row))
            snr_db[row] = calibration.snr_db(x_m[row], [names[row]], bandwidth_hz)[0, 0]
    table.refuse(needed & np.isnan(snr_db), "the value is missing", column)
    return snr_db
