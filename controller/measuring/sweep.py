"""Sweep the guide: even stops first, then more only while they could change the plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._errors import HardwareError, InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.geometry import read_geometry
from pinchlab.calibration.result import Calibration
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.measuring.comparing import CLIENTS_TO_LOCATE, Match, difference
from pinchlab.controller.measuring.meter import Levels, Meter
from pinchlab.controller.measuring.proof import Prover
from pinchlab.controller.measuring.stops import even_stops, first_stops, next_stops, not_yet_made
from pinchlab.controller.settings.experiment import CalibrationSettings, SweepSettings

_STOPS_BETWEEN_FITS = 4
_CANDIDATES = 201
_FAR_SHORT = 2.0
_VAGUE_DB = 1.0
"""A curve with a larger sd is too vague even to say whether the plan could change."""
_RESUME_FALSE_ALARMS = 1e-3
"""High, since one reading a client shows little, and a false alarm costs only time."""


@dataclass(frozen=True)
class Sweeper:
    meter: Meter
    prover: Prover
    settings: SweepSettings
    seed: int
    fit: Callable[[Sweep], Calibration]
    save: Callable[[Sweep], object]
    """Called after every stop, so that nothing measured is ever lost."""
    regret: Callable[[Calibration], float] = lambda _: 0.0

    def worth_keeping(self, earlier: Sweep | None) -> Sweep | None:
        """The stops of an interrupted sweep that need not be made again."""
        if not earlier:
            return None
        clipped_m = set(earlier.x_m[earlier.status == "clipped"].tolist())
        kept = self.meter.sweep_of(
            [each for each in earlier.readings() if each.x_m not in clipped_m]
        )
        return kept if kept and self._still_holds(kept) else None

    def _still_holds(self, earlier: Sweep) -> bool:
        """Homing has undone any slip in an interrupted sweep, so its last stop now shows it."""
        meter, last_m = self.meter, float(earlier.x_m[-1])
        then = self._last_stop(earlier)
        now = self.prover.visit(last_m, then.heard)
        if found := difference(then, now, false_alarms=_RESUME_FALSE_ALARMS):
            meter.warn(
                f"at the interrupted sweep's last stop, {found}: the carriage had slipped, or the "
                "room has changed. Sweeping anew"
            )
            meter.rig.home()
        elif len(now.heard) < CLIENTS_TO_LOCATE or not meter.rig.has_switch:
            meter.warn(
                "with so few clients, or with no home switch, a slip before the interruption may "
                "not show; sweep anew if the motor may have stalled"
            )
        return not found

    def run(self, earlier: Sweep | None = None) -> tuple[Sweep, Calibration]:
        """Goes on from `earlier`, the part of this sweep that was made before an interruption.

        It runs within the prover's `repeat`, and its caller proves the position afterwards.
        """
        settings, rig = self.settings, self.meter.rig
        sweep = earlier or Sweep.of([])
        self.prover.mark()
        self.meter.begin("sweep", settings.max_stops)
        first = first_stops(rig.settings, rig.allowed, settings.min_stops, self.seed)
        for x_m in not_yet_made(first, _visited(sweep)):
            sweep = self._stop_at(x_m, sweep)
        period_m = rig.settings.waveguide.ripple_period_m
        while True:
            calibration, visited = self._fitted(sweep), _visited(sweep)
            candidates = even_stops(rig.allowed, _CANDIDATES, self.seed + len(visited), period_m)
            variance = _variance(calibration, candidates)
            precision_db = float(np.sqrt(variance.mean(axis=0).max(initial=0.0)))
            room = settings.max_stops - len(visited)
            if room <= 0:
                self._judge(calibration, precision_db, len(visited))
            if room <= 0 or (
                precision_db <= (settings.precision_db or _VAGUE_DB)
                and self.regret(calibration) <= settings.regret
            ):
                return sweep, calibration
            count = min(room, _STOPS_BETWEEN_FITS)
            for x_m in next_stops(candidates, variance.sum(axis=1) + 1e-9, visited, count).tolist():
                if not self._safe_to_go(x_m, calibration, sweep):
                    return sweep, self.fit(sweep)
                sweep = self._stop_at(x_m, sweep)

    def _fitted(self, sweep: Sweep) -> Calibration:
        try:
            return self.fit(sweep)
        except InputError as error:
            if clipped := np.count_nonzero(sweep.status == "clipped"):
                raise HardwareError(
                    f"{clipped} of the sweep's {len(sweep)} readings were clipped, which leaves "
                    "too few to fit; lower the receiver's gain"
                ) from error
            raise

    def _stop_at(self, x_m: float, sweep: Sweep) -> Sweep:
        self.meter.move_to(x_m)
        readings = self.meter.read("sweep", 1, self._last_stop(sweep).heard)
        self.prover.trail[x_m] = self.meter.mean_of(readings)
        self.save(sweep := Sweep.merge([sweep, self.meter.sweep_of(readings)]))
        return sweep

    def _last_stop(self, sweep: Sweep) -> Levels:
        return self.meter.mean_of([r for r in sweep.readings() if r.x_m == sweep.x_m[-1]])

    def _safe_to_go(self, x_m: float, calibration: Calibration, sweep: Sweep) -> bool:
        """A carriage that has slipped would run into the end of its rail."""
        if Match.of(calibration, self.meter, self._last_stop(sweep)).surprise:
            return self.prover.prove(calibration)
        return self.prover.before_nearing_home(calibration, x_m)

    def _judge(self, calibration: Calibration, precision_db: float, stops: int) -> None:
        """The targets say when to stop early. Only missing them by far is worth a warning."""
        ended = f"the sweep ended at {stops} stops, short of the precision wanted"
        wanted_db = self.settings.precision_db
        if precision_db > (_FAR_SHORT * wanted_db if wanted_db else _VAGUE_DB):
            self.meter.warn(f"{ended}: the least certain curve has an sd of {precision_db:.2f} dB")
        elif (regret := self.regret(calibration)) > _FAR_SHORT**2 * self.settings.regret:
            self.meter.warn(f"{ended}: misplacing the antenna may cost {regret:.1%} of J")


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
