"""A plan with all that it rests on, and the links that it expects. Both are frozen."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pinchlab._arrays import Floats
from pinchlab._warnings.evidence import Mismatch, OffMap
from pinchlab.calibration.setting import Setting
from pinchlab.controller.measuring.comparing import CurveMatch, departures_db
from pinchlab.controller.measuring.levels import Levels
from pinchlab.controller.optimizer.following.route import Airtimes
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.settings.rig import RigSettings


@dataclass(frozen=True, eq=False)
class ExpectedLinks:
    """The SNRs and upload times to expect: as read at one setting, and by the curves elsewhere."""

    planner: Planner
    read_at: Setting
    levels: Levels

    @cached_property
    def snr_db(self) -> dict[str, float]:
        """At `read_at`. The curves stand in for a client that could not be read."""
        return self.planner.snr_db(self.read_at, self.levels.snr_db)

    @cached_property
    def air_s(self) -> dict[str, float]:
        """The time that each client needs at `read_at` to send one update, alone on the band."""
        planner = self.planner
        latency_s = planner.latency_s(self.read_at, self.levels.snr_db).tolist()
        return {
            name: each_s - planner.knowledge.compute_s[name]
            for name, each_s in zip(planner.names, latency_s, strict=True)
        }

    @cached_property
    def offsets_db(self) -> dict[str, float]:
        """How far the reading is off the calibration. That is taken to hold along the guide."""
        by_curves_db = self.planner.snr_db(self.read_at, {})
        return departures_db(self.planner.calibration, self.levels, self.read_at, by_curves_db)

    @cached_property
    def airtimes(self) -> Airtimes:
        """The model with which routes are priced."""
        planner = self.planner
        return Airtimes(
            {name: planner.knowledge.compute_s[name] for name in planner.names},
            lambda x_m: planner.upload_s(self._curves_db(x_m)),
            planner.room.allowed,
            planner.link.shared,
            planner.problem.map,
            planner.problem.knots_m,
        )

    def snr_db_at(self, setting: Setting) -> dict[str, float]:
        if setting == self.read_at:
            return self.snr_db
        return dict(zip(self.planner.names, self._curves_db(setting)[0].tolist(), strict=True))

    def air_s_at(self, setting: Setting) -> dict[str, float]:
        if setting == self.read_at:
            return self.air_s
        air_s = self.planner.upload_s(self._curves_db(setting))[0]
        return dict(zip(self.planner.names, air_s.tolist(), strict=True))

    def upload_s(self, client: str, bits: int, setting: Setting) -> float:
        """The time of an upload of any size. It is infinite for a client that was never heard."""
        if client not in self.snr_db:
            return math.inf
        return float(self.planner.link.upload_s(bits, self.snr_db_at(setting)[client]))

    def snr_db_along(self, client: str, x_m: Floats) -> Floats:
        """One client's SNRs by the calibration. It must be one that was heard."""
        return self._curves_db(x_m)[:, self.planner.names.index(client)]

    def round_s(self, clients: Iterable[str], setting: Setting, wait_s: float = 0.0) -> float:
        """The time of a round at one setting, if no upload may begin in the first `wait_s`."""
        names, air_s = list(clients), self.air_s_at(setting)
        ready_s = [max(self.planner.knowledge.compute_s[name], wait_s) for name in names]
        sending_s = [min(air_s.get(name, 0.0), self.planner.upload_limit_s) for name in names]
        return self.planner.link.round_s(ready_s, sending_s)

    def _curves_db(self, x_m: float | Floats) -> Floats:
        offsets_db = [self.offsets_db.get(name, 0.0) for name in self.planner.names]
        return self.planner.room.channel.snr_db(x_m) + offsets_db


@dataclass(frozen=True, eq=False)
class PlanState:
    """A plan, the planner that made it, and the levels at the place where it parks."""

    planner: Planner
    plan: Plan
    levels: Levels
    ripple_gain: float | None = None
    """J on the smooth curves over J at the ripple's crest, if the crest was sought."""
    search_notes: tuple[str, ...] = ()
    """Those of the plan's notes that tell how its place was found, if it was just found."""
    off_map: OffMap | None = None
    """How the room differed from its map when the antenna parked, if it has just done so."""

    @property
    def parked_at(self) -> Setting:
        return self.plan.x_m

    @cached_property
    def links(self) -> ExpectedLinks:
        return ExpectedLinks(self.planner, self.parked_at, self.levels)

    def match(self, rig: RigSettings) -> CurveMatch:
        """How well the levels at the parking place fit the calibration."""
        return CurveMatch.of(self.levels, self.parked_at, self.planner.calibration, rig)

    def mismatch(self, rig: RigSettings) -> Mismatch | None:
        """How the room refuted the calibration on parking. None if they agree."""
        return self.off_map or self.match(rig).mismatch
