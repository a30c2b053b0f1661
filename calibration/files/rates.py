"""Tables of a radio's rate against the SNR."""

import re
from pathlib import Path

import numpy as np

from pinchlab.calibration.files.cells import BITS_A_SECOND
from pinchlab.calibration.files.remedies import Remedy
from pinchlab.calibration.files.table_file import TableKind, read_table

_SNR = ("snr", "min_snr", "minimum_snr", "required_snr", "snr_min", "snr_threshold", "threshold")
_RATE = ("rate", "data_rate", "bit_rate", "bitrate", "goodput", "throughput", "phy_rate")
_MAX_SNR_DB = 200
_MAX_RATE_BPS = 1e15


def read_rates(path: Path) -> list[tuple[float, float]]:
    """Each row's least SNR in dB, and its rate in bits a second."""
    table = read_table(path, TableKind({*_SNR, *_RATE}, ("snr_db", "rate_bps")))
    snr, rate = table.require(_SNR, "snr_db"), table.require(_RATE, "rate_bps")
    if snr.unit not in (None, "db"):
        raise table.error("expected an SNR in dB", snr)
    if re.search(r"Bps", rate.heading):
        raise table.error("this may be bytes or bits", rate, advice=[Remedy.WRITE_BITS.advice()])
    snr_db, rate_bps = table.numbers(snr), table.quantity(rate, BITS_A_SECOND, _MAX_RATE_BPS)
    table.refuse(~(np.abs(snr_db) <= _MAX_SNR_DB), "expected an SNR in dB", snr)
    table.refuse(~(rate_bps >= 0), "expected a rate of 0 or more", rate)
    return list(zip(snr_db.tolist(), rate_bps.tolist(), strict=True))
