"""One step of training, a round or an arrival, as the policy would have it."""

from dataclasses import dataclass
from typing import Any

from pinchlab.controller.experiment.antenna import Antenna
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.experiment.steering import Course, Steering
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.policies.guard import Guard
from pinchlab.controller.policies.history import History
from pinchlab.controller.policies.now import Now
from pinchlab.fl_runtime.federation import Federation, Step


@dataclass
class Stepper:
    meter: Meter
    standing: Standing
    federation: Federation
    antenna: Antenna
    steering: Steering
    policy: Guard
    history: History
    _asked: bool = False
    """Whether the course for the next arrival is set."""

    def step(self) -> Step:
        return self._round() if self.standing.plan.q else self._arrival()

    @property
    def state(self) -> dict[str, Any]:
        course = self.steering.course.model_dump(mode="json") if self._asked else None
        return {"policy": self.policy.saved, "antenna": self.antenna.state, "course": course}

    def restore(self, state: dict[str, Any]) -> None:
        self.policy.restore(state["policy"], self.meter.warn)
        self.antenna.restore(state["antenna"])
        self._asked = state["course"] is not None
        self.steering.course = Course.model_validate(state["course"] or {})

    def _round(self) -> Step:
        federation, standing, now = self.federation, self.standing, self._now()
        with self.steering.travel_charged():
            if not (chosen := self.policy.select(now, self.meter.warn_once)):
                raise self.policy.chose_nobody(now)
            drawn = federation.draw(chosen) if isinstance(chosen, dict) else federation.take(chosen)
            clients = list(drawn)
            self.steering.set_course(clients, self.policy.place(now, clients))
        predicted_s = self.steering.round_s(clients)
        step = federation.run_round(drawn)
        fields = {key: getattr(step, key) for key in ("draws", "weights", "duration_s", "dropped")}
        fields["predicted_s"] = min(predicted_s, federation.deadline_s)
        fields["centre_s"] = min(
            standing.round_s(clients, standing.centre_m), federation.deadline_s
        )
        fields["plan"] = standing.saved.plan_revision
        fields["latency_s"] = {a.client: a.compute_s + a.upload_s for a in step.arrivals}
        self.meter.emit("round", {"round": step.number, **fields})
        self.policy.keep()
        return step

    def _arrival(self) -> Step:
        while not (self._asked and (step := self.federation.next_arrival())):
            self._ask()
        # At once, so that neither the band nor the client is idle through a test of the model.
        self._ask()
        return step

    def _ask(self) -> None:
        self._asked, federation = False, self.federation
        now = self._now()
        with self.steering.travel_charged():
            chosen = list(self.policy.select(now, self.meter.warn_once))
            if not (clients := list(dict.fromkeys([*federation.at_work, *chosen]))):
                raise self.policy.chose_nobody(now)
            self.steering.set_course(chosen, self.policy.place(now, clients))
            self.policy.keep()
        self._asked = True
        federation.employ()

    def _now(self) -> Now:
        federation, standing, plan = self.federation, self.standing, self.standing.plan
        clients = federation.muster()
        return Now(
            step=federation.steps,
            train_s=federation.train_s,
            clients=clients,
            x_m=self.antenna.x_m,
            plan=plan.model_copy(update={"q": dict(plan.q), "allowed_m": list(standing.allowed)}),
            label_counts=dict(federation.label_counts),
            snr_db=lambda x_m: dict(standing.snr_db_at(x_m)),
            upload_s=lambda x_m: dict(standing.air_s_at(x_m)),
            _seed=standing.planner.seed,
            _history=self.history,
            _airtimes=lambda: standing.airtimes,
            _track=self.antenna.track_from_now,
        )
