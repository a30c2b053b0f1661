"""The plan in force and what it rests on: recorded as revisions, and restored from them."""

import math
from collections.abc import Iterable

from pinchlab._arrays import Floats, Intervals
from pinchlab._settings import Settings
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.comparing import departures_db
from pinchlab.controller.measuring.meter import Levels
from pinchlab.controller.measuring.park import Parked
from pinchlab.controller.optimizer.baselines import simple_places
from pinchlab.controller.optimizer.following.route import Airtimes
from pinchlab.controller.optimizer.plan import Plan
from pinchlab.controller.optimizer.planner import Knowledge, Planner
from pinchlab.controller.records.folder import CALIBRATION, PLAN, RunWriter, revision_path


class SavedStanding(Settings):
    knowledge: Knowledge
    levels: Levels
    ripple_gain: float | None
    calibration_revision: int | None
    plan_revision: int


class Standing:
    x_m: float
    parked: Parked
    saved: SavedStanding

    def __init__(self, writer: RunWriter, planner: Planner) -> None:
        self._writer = writer
        self.planner = planner
        self.snr_db: dict[str, float] = {}
        self.air_s: dict[str, float] = {}
        """Each client's expected upload of one update, alone on the band."""
        self.offsets_db: dict[str, float] = {}
        """Changes that the calibration lacks, taken to hold all along the guide."""
        self._airtimes: Airtimes | None = None

    @property
    def plan(self) -> Plan:
        return self.parked.plan

    @property
    def allowed(self) -> Intervals:
        return self.planner.room.allowed

    @property
    def centre_m(self) -> float:
        return simple_places(self.planner.problem)["centre"]

    @property
    def airtimes(self) -> Airtimes:
        if self._airtimes is None:
            planner = self.planner
            compute_s = {name: planner.knowledge.compute_s[name] for name in planner.names}
            self._airtimes = Airtimes(
                compute_s,
                lambda x_m: planner.upload_s(self._curves_db(x_m)),
                self.allowed,
                planner.link.shared,
            )
        return self._airtimes

    def snr_db_at(self, x_m: float | None) -> dict[str, float]:
        """As read, at the parking place or for None. Elsewhere, from the curves."""
        if x_m is None or x_m == self.x_m:
            return self.snr_db
        return dict(zip(self.planner.names, self._curves_db(x_m)[0].tolist(), strict=True))

    def air_s_at(self, x_m: float) -> dict[str, float]:
        if x_m == self.x_m:
            return self.air_s
        air_s = self.planner.upload_s(self._curves_db(x_m))[0]
        return dict(zip(self.planner.names, air_s.tolist(), strict=True))

    def upload_s(self, client: str, bits: int, x_m: float | None) -> float:
        if client not in self.snr_db:
            return math.inf
        return float(self.planner.link.upload_s(bits, self.snr_db_at(x_m)[client]))

    def round_s(self, clients: Iterable[str], x_m: float, held_s: float = 0.0) -> float:
        """With the antenna at rest at `x_m`, and no upload begun before `held_s`."""
        compute_s, air_s = self.planner.knowledge.compute_s, self.air_s_at(x_m)
        limit_s = self.planner.upload_limit_s
        times_s = [
            (max(compute_s[name], held_s), min(air_s.get(name, 0.0), limit_s)) for name in clients
        ]
        return self.planner.link.round_s(*zip(*times_s, strict=True))

    def stand_at(self, planner: Planner, x_m: float, levels: Levels) -> None:
        self.planner, self.x_m, self.snr_db = planner, x_m, planner.snr_db(x_m, levels.snr_db)
        latency_s = zip(planner.names, planner.latency_s(x_m, levels.snr_db).tolist(), strict=True)
        self.air_s = {name: t - planner.knowledge.compute_s[name] for name, t in latency_s}
        self.offsets_db = departures_db(planner.calibration, levels, planner.snr_db(x_m, {}))
        self._airtimes = None

    def adopt(self, planner: Planner, parked: Parked) -> None:
        fit, revise = planner.calibration, self._writer.revise
        saved = SavedStanding(
            knowledge=planner.knowledge,
            levels=parked.levels,
            ripple_gain=parked.ripple_gain,
            calibration_revision=revise("calibration", fit) if fit else None,
            plan_revision=revise("plan", parked.plan),
        )
        self._enact(planner, parked, saved)

    def restore(self, saved: SavedStanding) -> None:
        """Any later revision stays in the folder, but is no longer the one in force."""
        folder, planner = self._writer.folder, self.planner.knowing(**dict(saved.knowledge))
        if revision := saved.calibration_revision:
            calibration = Calibration.load(revision_path(folder / CALIBRATION, revision))
            calibration.save(folder / CALIBRATION)
            planner = planner.calibrated(calibration)
        plan = Plan.load(revision_path(folder / PLAN, saved.plan_revision))
        plan.save(folder / PLAN)
        self._enact(planner, Parked(plan, saved.levels, saved.ripple_gain), saved)

    def _curves_db(self, x_m: float | Floats) -> Floats:
        offsets_db = [self.offsets_db.get(name, 0.0) for name in self.planner.names]
        return self.planner.room.channel.snr_db(x_m) + offsets_db

    def _enact(self, planner: Planner, parked: Parked, saved: SavedStanding) -> None:
        self.parked, self.saved, plan = parked, saved, parked.plan
        self.stand_at(planner, plan.x_m, parked.levels)
        if calibration := planner.calibration:
            fields = {"revision": saved.calibration_revision, "model": calibration.model}
            self._writer.emit("calibration", fields)
        shown = {key: getattr(plan, key) for key in ("x_m", "objective", "latency_s", "notes")}
        revision = {"revision": saved.plan_revision, "ripple_gain": parked.ripple_gain}
        self._writer.emit("plan", revision | shown | {"q": plan.q or None})
