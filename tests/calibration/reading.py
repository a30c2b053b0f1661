"""Short ways to call the readers, and made-up measurements to give them."""

from pathlib import Path

import numpy as np

from pinchlab.calibration.files.choices import Choices
from pinchlab.calibration.files.measurements import read_measurements

X_MM = (0, 290, 580, 900, 1210, 1570, 1800)


def read_files(paths, log=None, **options):
    return read_measurements([Path(path) for path in paths], Choices.of(**options), log)


def read_sweep(path, **options):
    return read_files([path], **options).sweep


def friis_db(x_mm, u_m=0.9, gain_db=-40.0, r_m=0.5):
    return np.round(gain_db - 10 * np.log10((np.asarray(x_mm) / 1e3 - u_m) ** 2 + r_m**2), 3)


def table(header, row):
    """A table with `row(x_mm)` at each position."""
    return "\n".join([header, *map(row, X_MM)]) + "\n"


def curves(sweep):
    """Each client's levels, in the order of their positions."""
    order = np.argsort(sweep.x_m, kind="stable")
    return {
        name: sweep.snr_db[order][sweep.client[order] == name].round(3).tolist()
        for name in sweep.clients
    }
