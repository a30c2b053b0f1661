"""Where the antenna is during training: parked with the plan, or on its travels, which it logs."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from pinchlab._errors import Interrupted
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.rig.glide import Clock, Glide
from pinchlab.drivers.carriage.settings import CarriageSettings
from pinchlab.drivers.carriage.track import Leg, Track, travel_s

_ROUNDING_S = 1e-6
_SLOW_RATIO = 1.15
_SLOW_S = 1.0


@dataclass
class _Progress:
    away_m: float | None = None
    """The place that stands for its track until `until_s`. None while parked with the plan."""
    until_s: float = math.inf
    rested_s: float = -math.inf
    travelled_m: float = 0.0


class Antenna:
    """Times are on the transport's clock, which the glide keeps too."""

    def __init__(
        self, meter: Meter, standing: Standing, glide: Glide, log_clock: Clock, notice: str
    ) -> None:
        """`notice` is a warning to give if it ever sets off."""
        self._meter, self._standing, self._log_clock = meter, standing, log_clock
        self.glide, self._notice = glide, notice
        self.upload_ended: dict[str, dict[str, float]] = {}
        """When each client's last upload ended, on the log's clock, and where it then was."""
        self._progress = _Progress()

    @property
    def away(self) -> bool:
        return self._progress.away_m is not None

    @property
    def x_m(self) -> float:
        return self.glide.track.at(self.glide.clock()) if self.away else self._standing.x_m

    @property
    def target_m(self) -> float:
        return self.glide.track.target_m if self.away else self._standing.x_m

    @property
    def paper_m(self) -> float | None:
        """Where it is taken to be, if the rig's own carriage is not."""
        return None if self.glide.moves_the_rig else self._progress.away_m

    @property
    def outlook(self) -> tuple[dict[str, float], float | None, bool]:
        """All that `snr_db` rests on, and whether it is moving. Before it has parked, nothing."""
        if not (parked_db := self._standing.snr_db):
            return {}, None, False
        place_m = self._standing.x_m if self._progress.away_m is None else self._progress.away_m
        return parked_db, place_m, self.away and self.glide.moving_s > 0

    @property
    def snr_db(self) -> dict[str, float]:
        """The model's, where it now is."""
        return self._standing.snr_db_at(self._progress.away_m)

    @property
    def travelled_m(self) -> float:
        return self._progress.travelled_m

    @property
    def settle_s(self) -> float:
        motion = self.glide.track.motion
        return motion.settle_s if isinstance(motion, CarriageSettings) else 0.0

    @property
    def unsteady_s(self) -> float:
        """How long it will move or sway for, at least."""
        swaying_s = self._progress.rested_s + self.settle_s - self.glide.clock()
        left_s = self.glide.moving_s or swaying_s
        return left_s if left_s > _ROUNDING_S else 0.0

    def track_from_now(self) -> Track:
        track = self.glide.track
        return track.since(self.glide.clock()) if self.away else Track(track.motion, self.x_m)

    def note_upload(self, client: str) -> None:
        self.upload_ended[client] = {"ended_s": self._log_clock(), "x_m": self.x_m}

    def upload_s(self, client: str, bits: int) -> float:
        """The model's time for an upload from where it now is."""
        return self._standing.upload_s(client, bits, self._progress.away_m)

    def head_for(self, x_m: float) -> None:
        if not self.away:
            self._stand_at(self._standing.x_m)
        if self._notice:
            self._meter.warn_once(self._notice)
        self.glide.head_for(x_m)
        self._progress.until_s = -math.inf

    def brake(self) -> None:
        self.glide.brake()
        self._progress.until_s = -math.inf

    def moved_by_the_rig(self, parked: bool) -> None:
        """Its carriage has been at other work, and is now `parked` with the plan, or elsewhere."""
        if self.glide.moves_the_rig:
            self._stand_at(self._standing.x_m if parked else self._meter.x_m)
            self._progress.away_m = None if parked else self._progress.away_m

    def tick(self, now_s: float) -> float:
        """Brings it up to this time, and says when its links next change."""
        progress, glide = self._progress, self.glide
        if not self.away:
            return math.inf
        ended = self._log_legs()
        if now_s >= progress.until_s:
            progress.until_s, progress.away_m = next(glide.track.slices(now_s))
            glide.pass_through(progress.away_m)
            if not glide.moving_s and progress.away_m == self._standing.x_m:
                progress.away_m = None
        elif ended:
            # A real leg ends when it does, and not when it was expected to.
            progress.until_s = now_s
        return progress.until_s

    def stop(self) -> None:
        """Brings a real carriage to rest. A virtual one stands still with its clock."""
        self.glide.close()
        with suppress(Interrupted):
            self._log_legs()

    @property
    def state(self) -> dict[str, Any]:
        """After a stop in real time, a run goes on from its parking place."""
        if self.glide.real_time:
            return {"progress": {"travelled_m": self.travelled_m}}
        return {"progress": asdict(self._progress), "glide": self.glide.state}

    def restore(self, state: dict[str, Any]) -> None:
        self._progress = _Progress(**state["progress"])
        if "glide" in state:
            self.glide.restore(state["glide"])

    def _stand_at(self, x_m: float) -> None:
        self.glide.stand(x_m)
        self._progress.away_m, self._progress.until_s = x_m, math.inf

    def _log_legs(self) -> bool:
        legs = self.glide.take_legs()
        for leg in legs:
            if leg.to_m != leg.from_m:
                self._log(leg)
        return bool(legs)

    def _log(self, leg: Leg) -> None:
        meter, motion, distance_m = self._meter, self.glide.track.motion, abs(leg.to_m - leg.from_m)
        self._progress.rested_s = leg.ended_s
        self._progress.travelled_m += distance_m
        ahead_s = self._log_clock() - self.glide.clock()
        times = {"began_s": leg.began_s + ahead_s, "ended_s": leg.ended_s + ahead_s}
        meter.emit("travel", leg._asdict() | times)
        took_s, stated_s = leg.ended_s - leg.began_s, travel_s(motion, distance_m)
        if took_s > _SLOW_RATIO * stated_s + _SLOW_S:
            meter.warn_once(
                f"the carriage took {took_s:.1f} s for {distance_m:.2f} m, where its stated speed "
                f"and acceleration give {stated_s:.1f} s. Routes and emulated rates rest on those, "
                "so set carriage.speed_m_per_s and acceleration_m_per_s2 to what it truly does"
            )
