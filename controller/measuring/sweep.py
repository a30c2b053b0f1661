"""Sweep the guide: even stops first, then more only until the fit is precise enough."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.sweeps import read_geometry
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.stops import even_stops, next_stops
from pinchlab.controller.settings.experiment import CalibrationSettings, SweepSettings

_STOPS_BETWEEN_FITS = 4
_CANDIDATES = 201


@dataclass(frozen=True)
class Sweeper:
    meter: Meter
    settings: SweepSettings
    seed: int
    fit: Callable[[Sweep], Calibration]
    save: Callable[[Sweep], object]
    """Called after every stop, so that nothing measured is ever lost."""
    regret: Callable[[Calibration], float] = lambda _: 0.0

    def run(self, earlier: Sweep | None = None) -> tuple[Sweep, Calibration]:
        """Goes on from `earlier`, the part of this sweep that was made before an interruption."""
        settings, rig = self.settings, self.meter.rig
        period_m = rig.settings.waveguide.ripple_period_m
        sweep = earlier or Sweep.of([])
        self.meter.begin("sweep", settings.max_stops)
        stops = even_stops(rig.allowed, settings.min_stops, self.seed, period_m)
        stops = stops[len(_visited(sweep)) :]
        while True:
            for x_m in stops.tolist():
                rig.move_to(x_m)
                sweep = Sweep.merge([sweep, Sweep.of(self.meter.read("sweep"))])
                self.save(sweep)
            calibration, visited = self.fit(sweep), _visited(sweep)
            candidates = even_stops(rig.allowed, _CANDIDATES, self.seed + len(visited), period_m)
            variance = _variance(calibration, candidates)
            precision_db = float(np.sqrt(variance.mean(axis=0).max(initial=0.0)))
            if (
                precision_db <= settings.precision_db
                and self.regret(calibration) <= settings.regret
            ):
                return sweep, calibration
            if (room := settings.max_stops - len(visited)) <= 0:
                self.meter.warn(
                    f"the sweep ended at {len(visited)} stops, short of the precision wanted "
                    f"(the least certain curve has an sd of {precision_db:.2f} dB)"
                )
                return sweep, calibration
            count = min(room, _STOPS_BETWEEN_FITS)
            stops = next_stops(candidates, variance.sum(axis=1) + 1e-9, visited, count)


def fitter(settings: CalibrationSettings) -> Callable[[Sweep], Calibration]:
    return partial(
        fit_channel,
        model=settings.model,
        loss=settings.loss,
        geometry=read_geometry(settings.geometry) if settings.geometry else None,
        pattern=settings.pattern,
        ceiling=settings.ceiling,
    )


def _visited(sweep: Sweep) -> Floats:
    return np.array(list(dict.fromkeys(sweep.x_m.tolist())))


def _variance(calibration: Calibration, x_m: Floats) -> Floats:
    heard = calibration.heard
    return calibration.snr_sd_db(x_m, heard) ** 2 if heard else np.zeros((len(x_m), 0))
