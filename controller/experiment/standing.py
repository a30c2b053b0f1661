"""The plan in force and what it rests on: recorded as revisions, and restored from them."""

import math
from collections.abc import Iterable

from pinchlab._settings import Settings
from pinchlab.calibration.result import Calibration
from pinchlab.controller.measuring.meter import Levels
from pinchlab.controller.measuring.park import Parked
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
        """Each client's expected upload of a whole model, alone on the band."""

    @property
    def plan(self) -> Plan:
        return self.parked.plan

    def upload_s(self, client: str, bits: int) -> float:
        """The model's time for an upload from where the antenna now stands."""
        if client not in self.snr_db:
            return math.inf
        return float(self.planner.link.upload_s(bits, self.snr_db[client]))

    def round_s(self, clients: Iterable[str]) -> float:
        compute_s = self.planner.knowledge.compute_s
        times_s = [(compute_s[name], self.air_s.get(name, 0.0)) for name in clients]
        return self.planner.link.round_s(*zip(*times_s, strict=True))

    def stand_at(self, planner: Planner, x_m: float, measured_db: dict[str, float]) -> None:
        self.planner, self.x_m, self.snr_db = planner, x_m, planner.snr_db(x_m, measured_db)
        latency_s = zip(planner.names, planner.latency_s(x_m, measured_db).tolist(), strict=True)
        self.air_s = {name: t - planner.knowledge.compute_s[name] for name, t in latency_s}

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

    def _enact(self, planner: Planner, parked: Parked, saved: SavedStanding) -> None:
        self.parked, self.saved, plan = parked, saved, parked.plan
        self.stand_at(planner, plan.x_m, parked.levels.snr_db)
        if calibration := planner.calibration:
            fields = {"revision": saved.calibration_revision, "model": calibration.model}
            self._writer.emit("calibration", fields)
        shown = {key: getattr(plan, key) for key in ("x_m", "objective", "latency_s", "notes")}
        revision = {"revision": saved.plan_revision, "ripple_gain": parked.ripple_gain}
        self._writer.emit("plan", revision | shown | {"q": plan.q or None})
