"""The training loop of a run: steps, tests, the watch on the rig, and checkpoints."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from pinchlab._errors import Interrupted
from pinchlab._settings import Settings, validate
from pinchlab.controller.experiment.adapting import Moment, Watch, WatchState
from pinchlab.controller.experiment.standing import SavedStanding, Standing
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.policies.policy import Now, Policy
from pinchlab.controller.records.folder import CHECKPOINT, RunWriter
from pinchlab.fl_runtime.federation import AllClientsGone, Federation, Step


class Checkpoint(Settings):
    """What the controller saves beside the federation's own state."""

    seq: int
    standing: SavedStanding
    rig: dict[str, Any]
    odd_uploads: dict[str, list[float]]
    tested_step: int | None
    accuracy: float
    watch: WatchState = Field(default_factory=WatchState)


@dataclass(frozen=True)
class Schedule:
    """Training ends at the first of its limits."""

    steps: int
    train_s: float
    accuracy: float
    test_every: int
    checkpoint_every_s: float


@dataclass
class Training:
    meter: Meter
    standing: Standing
    federation: Federation
    writer: RunWriter
    schedule: Schedule
    policy: Policy
    watch: Watch
    _tested_step: int | None = None
    _accuracy: float = 0.0
    _saved_at: float = 0.0

    def restore(self) -> dict[str, Any]:
        """Returns the rig's part of the checkpoint, for when it has been homed."""
        path = self.writer.folder / CHECKPOINT
        saved = validate(self.federation.restore(path), Checkpoint, str(path))
        self.standing.restore(saved.standing)
        self.watch.uploads.odd, self.watch.state = saved.odd_uploads, saved.watch
        self._tested_step, self._accuracy = saved.tested_step, saved.accuracy
        return saved.rig

    def run(self) -> None:
        self._announce()
        self._saved_at = time.monotonic()
        if self._tested_step is None:
            self._test()
            self._checkpoint()
        while not self._finished():
            step = self._step()
            if step.number % self.schedule.test_every == 0:
                self._test()
            due = time.monotonic() - self._saved_at >= self.schedule.checkpoint_every_s
            if self._adapted(step) or due:
                self._checkpoint()
        if self._tested_step != self.federation.steps:
            self._test()
        self._checkpoint()
        # After the checkpoint, so that a run that is lengthened goes on as if it had never ended.
        if self.watch.every:
            self.watch.close()

    def _announce(self) -> None:
        progress = {"total": self.schedule.steps, "done": self.federation.steps}
        self.writer.emit("stage", {"name": "train", **progress})

    def _finished(self) -> bool:
        return (
            self.federation.steps >= self.schedule.steps
            or self.federation.train_s >= self.schedule.train_s
            or self._accuracy >= self.schedule.accuracy
        )

    def _step(self) -> Step:
        try:
            return self._round() if self.standing.plan.q else self.federation.next_arrival()
        except Interrupted:
            self._checkpoint()
            raise
        except AllClientsGone as error:
            self._checkpoint()
            raise AllClientsGone(f"{error}; the run is checkpointed") from error

    def _round(self) -> Step:
        now = Now(self.federation.steps, self.standing.plan)
        drawn = self.federation.draw(self.policy.select(now))
        if (x_m := self.policy.place(now, list(drawn))) != self.standing.x_m:
            with self._charged():
                self.writer.emit("move", {"x_m": self.meter.rig.move_to(x_m)})
                self.standing.stand_at(self.standing.planner, x_m, {})
        step = self.federation.run_round(drawn)
        fields = {key: getattr(step, key) for key in ("draws", "weights", "duration_s", "dropped")}
        fields["predicted_s"] = self.standing.round_s(drawn)
        fields["plan"] = self.standing.saved.plan_revision
        fields["latency_s"] = {a.client: a.compute_s + a.upload_s for a in step.arrivals}
        self.writer.emit("round", {"round": step.number, **fields})
        return step

    def _test(self) -> None:
        federation, metrics = self.federation, self.federation.metrics()
        self._tested_step, self._accuracy = federation.steps, metrics.pop("accuracy")
        progress = {"step": federation.steps, "train_s": federation.train_s}
        self.writer.emit("evaluate", progress | {"accuracy": self._accuracy, "metrics": metrics})

    def _adapted(self, step: Step) -> bool:
        limits, train_s = self.schedule, self.federation.train_s
        if not self.watch.every or self._finished() or not self.watch.is_due(step, train_s):
            return False
        now = Moment(step.number, train_s, limits.steps - step.number, limits.train_s - train_s)
        with self._charged():
            if revised := self.watch.attend(self.policy, now):
                self._announce()
        return revised

    @contextmanager
    def _charged(self) -> Iterator[None]:
        """The rig's time counts as training time. A rig with no carriage takes none."""
        rig = self.meter.rig
        began_s = rig.elapsed_s
        yield
        self.federation.idle(rig.elapsed_s - began_s if rig.settings.carriage else 0.0)

    def _checkpoint(self) -> None:
        self.writer.emit("checkpoint", {"step": self.federation.steps})
        self.writer.log.sync()
        checkpoint = Checkpoint(
            seq=self.writer.log.seq,
            standing=self.standing.saved,
            rig=self.meter.rig.state,
            odd_uploads=self.watch.uploads.odd,
            tested_step=self._tested_step,
            accuracy=self._accuracy,
            watch=self.watch.state,
        )
        self.federation.save(self.writer.folder / CHECKPOINT, checkpoint.model_dump(mode="json"))
        self._saved_at = time.monotonic()
