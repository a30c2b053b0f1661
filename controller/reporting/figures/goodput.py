"""What the modem carried at each SNR, beside Shannon's limit and the fit that the plan used."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pinchlab.calibration.link.model import Link
from pinchlab.controller.records.events import Event
from pinchlab.controller.reporting.figures.style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    legend_above,
    new_figure,
)

_MOST_DOTS = 3000


def draw_goodput(uploads: Sequence[Event], bandwidth_hz: float, fitted: Link | None) -> Figure:
    """Draw each upload's goodput against its SNR. `uploads` are arrivals that crossed the radio."""
    shown = uploads[:: len(uploads) // _MOST_DOTS + 1]
    keys = "heard_db", "bytes", "air_s", "signal_s"
    snr_db, size, air_s, signal_s = np.array([[each[key] for key in keys] for each in shown]).T
    figure, axes = new_figure()
    grid_db = np.linspace(snr_db.min() - 1, snr_db.max() + 1, 300)
    shannon_bps = Link(bandwidth_hz).rate_bps(grid_db)
    axes.plot(grid_db, shannon_bps / 1e6, "--", color=MUTED, label="Shannon's rate")
    for seconds, colour, label in (
        (signal_s, ORANGE, "over its bursts alone"),
        (air_s, BLUE, "over its turn on the band"),
    ):
        dots = axes.scatter(snr_db, 8e-6 * size / seconds, s=10, c=colour, label=label)
        dots.set(linewidth=0, alpha=0.6, rasterized=len(shown) > 500)
    if fitted:
        bits = 8 * float(np.median(size))
        axes.plot(grid_db, bits / fitted.upload_s(bits, grid_db) / 1e6, color=INK, label="the fit")
    axes.set(xlabel="SNR of the bursts (dB)", ylabel="goodput (Mbit/s)", ylim=(0, None))
    legend_above(axes)
    return figure
