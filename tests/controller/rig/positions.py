"""Places a scan's readings along the guide."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.rig.scan import Scan


def positions_m(scan: Scan, radio: str, lag_s: float) -> Floats:
    """Where each of a radio's readings was taken, if the radio lags by so much."""
    return np.interp(scan.radios[radio].t_s - lag_s, scan.path_s, scan.path_m)
