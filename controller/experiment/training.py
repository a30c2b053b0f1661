"""The training loop of a run: steps, tests, the watch on the rig, and checkpoints."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field

from pinchlab._arrays import nearest_allowed
from pinchlab._errors import HardwareError, Interrupted
from pinchlab._settings import Settings, validate
from pinchlab.controller.experiment.adapting import Moment, Watch, WatchState
from pinchlab.controller.experiment.patrol import PatrolState
from pinchlab.controller.experiment.standing import SavedStanding, Standing
from pinchlab.controller.experiment.stepping import Stepper
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.policies.guard import PolicyError
from pinchlab.controller.records.folder import CHECKPOINT, RunWriter
from pinchlab.controller.records.run import load_run
from pinchlab.controller.records.scores import metrics_of
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.settings.goal import Goal, steps_between_tests
from pinchlab.fl_runtime.federation import AllClientsGone, Federation, Step


class Checkpoint(Settings):
    """What the controller saves beside the federation's own state."""

    seq: int
    standing: SavedStanding
    rig: dict[str, Any]
    odd_uploads: dict[str, list[float]]
    tested_step: int | None
    watch: WatchState = Field(default_factory=WatchState)
    patrol: PatrolState = Field(default_factory=PatrolState)


@dataclass(frozen=True)
class Schedule:
    """Training ends at the first of its limits."""

    steps: int
    train_s: float
    goal: Goal
    test_every: int
    checkpoint_every_s: float

    @classmethod
    def of(cls, settings: ExperimentSettings) -> Self:
        rounds, goal = settings.strategy.synchronous, settings.goal
        return cls(
            steps=settings.steps,
            train_s=settings.time_limit_s or math.inf,
            # A target_accuracy of 0 is no target to report, but it does stop a run.
            goal=replace(goal, level=(goal.level or 0.0) if settings.stop_at_target else None),
            test_every=steps_between_tests(settings.evaluate_every, rounds),
            checkpoint_every_s=settings.checkpoint_every_s,
        )


@dataclass
class Training:
    meter: Meter
    standing: Standing
    federation: Federation
    writer: RunWriter
    schedule: Schedule
    stepper: Stepper
    watch: Watch
    _tested_step: int | None = None
    _score: float | None = None
    _saved_at: float = 0.0

    def restore(self) -> dict[str, Any]:
        """Returns the rig's part of the checkpoint, for when it has been homed."""
        path = self.writer.folder / CHECKPOINT
        extra = self.federation.restore(path)
        if stepper := extra.pop("stepper", None):
            self.stepper.restore(stepper)
        # The first release kept the last score here. The log has every metric, for any new target.
        extra.pop("accuracy", None)
        last_test = load_run(self.writer.folder).last("evaluate")
        self._score = metrics_of(last_test).get(self.schedule.goal.metric)
        saved = validate(extra, Checkpoint, str(path))
        self.standing.restore(saved.standing)
        self.watch.uploads.odd, self.watch.state = saved.odd_uploads, saved.watch
        self.watch.patrol.state = saved.patrol
        self._tested_step = saved.tested_step
        return saved.rig

    def run(self, measured_s: float | None) -> None:
        """`measured_s` is the time that it took to get here, unless this is a resume."""
        self._announce(measured_s)
        self.federation.heed(self.stepper.steering)
        self._saved_at = time.monotonic()
        with self._stopped_safely():
            if self._tested_step is None:
                self._test()
                self._checkpoint()
            while not self._finished():
                step = self._step()
                with self.stepper.steering.travel_charged():
                    self._between_steps(step)
            if self._tested_step != self.federation.steps:
                self._test()
            self._checkpoint()
        # After the checkpoint, so that a run that is lengthened goes on as if it had never ended.
        self._close()

    def _announce(self, measured_s: float | None = None) -> None:
        stage = {"name": "train", "total": self.schedule.steps, "done": self.federation.steps}
        stage["metric"] = self.schedule.goal.metric
        self.writer.emit(
            "stage", stage if measured_s is None else stage | {"measured_s": measured_s}
        )

    def _finished(self) -> bool:
        return (
            self.federation.steps >= self.schedule.steps
            or self.federation.train_s >= self.schedule.train_s
            or self.schedule.goal.is_met(self._score)
        )

    @contextmanager
    def _stopped_safely(self) -> Iterator[None]:
        """Whatever ends training, the carriage stops first."""
        try:
            try:
                yield
            except BaseException:
                self.stepper.antenna.stop()
                raise
        except (AllClientsGone, PolicyError) as error:
            self._checkpoint()
            raise type(error)(f"{error}; the run is checkpointed") from error
        except HardwareError:
            self._checkpoint()
            raise

    def _step(self) -> Step:
        try:
            return self.stepper.step()
        except Interrupted:
            self.stepper.antenna.stop()
            self._checkpoint()
            raise

    def _between_steps(self, step: Step) -> None:
        if step.number % self.schedule.test_every == 0:
            self._test()
        due = time.monotonic() - self._saved_at >= self.schedule.checkpoint_every_s
        if self._adapted(step) or due:
            self._checkpoint()

    def _close(self) -> None:
        federation, watch = self.federation, self.watch
        train_s = federation.train_s
        if self._score is None or not math.isfinite(self._score):
            self.meter.warn(f"{self.schedule.goal.metric} was not a finite number at the last test")
        if self.stepper.antenna.away:
            self.stepper.steering.halt()
        if watch.patrol.on_duty:
            self.meter.rig.move_to(nearest_allowed(self.meter.rig.allowed, self.meter.x_m))
        if watch.every:
            watch.close(federation.steps, train_s)

    def _test(self) -> None:
        federation, metrics = self.federation, self.federation.metrics()
        self._tested_step, self._score = federation.steps, metrics[self.schedule.goal.metric]
        accuracy = metrics.pop("accuracy", None)
        progress = {"step": federation.steps, "train_s": federation.train_s}
        self.writer.emit("evaluate", progress | {"accuracy": accuracy, "metrics": metrics})

    def _adapted(self, step: Step) -> bool:
        limits, train_s = self.schedule, self.federation.train_s
        if not self.watch.every or self._finished() or not self.watch.is_due(step, train_s):
            return False
        now = Moment(step.number, train_s, limits.steps - step.number, limits.train_s - train_s)
        proved_at_m = self.watch.patrol.state.proved_at_m
        if self.watch.patrol.on_duty:
            self.stepper.steering.halt()
        with self._charged():
            parked = not self.watch.patrol.on_duty
            revised = self.watch.attend(now)
            self.stepper.antenna.moved_by_the_rig(parked)
        if revised or self.watch.patrol.state.proved_at_m != proved_at_m:
            self._announce()
        return revised

    @contextmanager
    def _charged(self) -> Iterator[None]:
        """The rig's time counts as training time. A rig with no carriage takes none."""
        rig = self.meter.rig
        began_s = rig.full_scale_s
        yield
        self.federation.idle(rig.full_scale_s - began_s if rig.settings.carriage else 0.0)

    def _checkpoint(self) -> None:
        self.writer.emit("checkpoint", {"step": self.federation.steps})
        self.writer.log.sync()
        checkpoint = Checkpoint(
            seq=self.writer.log.seq,
            standing=self.standing.saved,
            rig=self.meter.rig.state,
            odd_uploads=self.watch.uploads.odd,
            tested_step=self._tested_step,
            watch=self.watch.state,
            patrol=self.watch.patrol.state,
        )
        parts = checkpoint.model_dump(mode="json"), {"stepper": self.stepper.state}
        self.federation.save(self.writer.folder / CHECKPOINT, *parts)
        self._saved_at = time.monotonic()
