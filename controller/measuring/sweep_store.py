"""Where a sweep's readings and their fit are kept while it is being made."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pinchlab._errors import HardwareError, InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.geometry import read_geometry
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.records.folder import set_aside
from pinchlab.controller.settings.experiment import CalibrationSettings

Fitter = Callable[..., Calibration]


def fitter(settings: CalibrationSettings) -> Fitter:
    """The channel fit that an experiment asks for. Its geometry file is read at once."""
    return partial(
        fit_channel,
        model=settings.model,
        loss=settings.loss,
        geometry=read_geometry(settings.geometry) if settings.geometry else None,
        pattern=settings.pattern,
        ceiling=settings.ceiling,
    )


@dataclass
class SweepStore:
    """Fits a sweep and saves it as it grows. What has no path is not saved."""

    fitter: Fitter
    sweep_path: Path | None = None
    calibration_path: Path | None = None
    saves_drafts: bool = False
    """Whether a quick fit is saved after each stop, for the live page to show."""
    interrupted: Sweep | None = None
    """The stops of a sweep that was interrupted, for the next sweep to go on from."""

    def take_interrupted(self) -> Sweep | None:
        interrupted, self.interrupted = self.interrupted, None
        return interrupted

    def save(self, readings: Sweep) -> None:
        if self.sweep_path and len(readings):
            write_sweep(self.sweep_path, readings)
        elif self.sweep_path:
            self.sweep_path.unlink(missing_ok=True)

    def save_with_draft(self, readings: Sweep) -> None:
        self.save(readings)
        if self.saves_drafts and self.calibration_path:
            # The first stops are too few for any fit.
            with suppress(InputError):
                fit_channel(readings, model="guided").save(self.calibration_path)

    def fit(self, readings: Sweep, mapped: bool = False) -> Calibration:
        """Fits the readings, and saves the fit. If `mapped`, even a named model gets a map."""
        try:
            calibration = self.fitter(readings, mapped=mapped)
        except InputError as error:
            if clipped := np.count_nonzero(readings.status == "clipped"):
                raise HardwareError(
                    f"{clipped} of the sweep's {len(readings)} readings were clipped, which leaves "
                    "too few to fit; lower the receiver's gain"
                ) from error
            raise
        if self.calibration_path:
            calibration.save(self.calibration_path)
        return calibration

    def set_sweep_aside(self) -> None:
        """Keeps any earlier sweep under a numbered name."""
        if self.sweep_path:
            set_aside(self.sweep_path)

    def discard(self) -> None:
        """Makes sure that neither a resume nor another run uses what a slip has spoiled."""
        self.set_sweep_aside()
        if self.calibration_path:
            self.calibration_path.unlink(missing_ok=True)
