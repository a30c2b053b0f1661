"""Reads the tables that a mock's physics file names."""

import csv
import io
from pathlib import Path

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import InputError
from pinchlab._files import read_text


def read_pattern(path: Path) -> tuple[Floats, Floats]:
    """Return a pattern's angles in degrees, in rising order, and its gains in dB."""
    rows = csv.DictReader(io.StringIO(read_text(path, 2**24)))
    try:
        table = np.array(sorted((float(row["angle_deg"]), float(row["gain_db"])) for row in rows))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: expected the columns angle_deg and gain_db") from error
    return table[:, 0], table[:, 1]
