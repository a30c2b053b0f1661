"""The training loop of a run: steps, tests, the watch on the rig, and checkpoints."""

import time
from typing import Any, Self

from pinchlab._errors import HardwareError, Interrupted
from pinchlab._settings import Settings, validate
from pinchlab.controller.experiment.adapting import adapt
from pinchlab.controller.experiment.lab import Lab
from pinchlab.controller.experiment.standing import SavedStanding, Standing
from pinchlab.controller.records.folder import CHECKPOINT, MODEL
from pinchlab.controller.stages.drift import look_for_change, note_uploads
from pinchlab.controller.stages.spot_check import check_position
from pinchlab.fl_runtime.federation import AllClientsGone, Step

_ARRIVALS_BETWEEN_TESTS = 25


class Checkpoint(Settings):
    """What the controller saves beside the federation's own state."""

    seq: int
    standing: SavedStanding
    rig: dict[str, Any]
    odd_uploads: dict[str, list[float]]
    tested_step: int | None
    accuracy: float


class Training:
    def __init__(self, lab: Lab, standing: Standing) -> None:
        self._lab, self._settings, self._federation = lab, lab.settings, lab.federation
        self._standing = standing
        self._odd_uploads: dict[str, list[float]] = {}
        self._tested_step: int | None = None
        self._accuracy = 0.0
        self._saved_at = time.monotonic()
        self._synchronous = lab.settings.strategy.synchronous

    @classmethod
    def resume(cls, lab: Lab) -> Self:
        """Takes the homed carriage back to where the checkpoint left it."""
        path = lab.writer.folder / CHECKPOINT
        saved = validate(lab.federation.restore(path), Checkpoint, str(path))
        training = cls(lab, Standing.restore(lab, saved.standing))
        training._odd_uploads = saved.odd_uploads
        training._tested_step, training._accuracy = saved.tested_step, saved.accuracy
        lab.wait_for_clients()
        lab.meter.begin("home")
        lab.rig.home()
        if not lab.settings.simulated:
            lab.writer.emit("move", {"x_m": lab.rig.move_to(training._standing.plan.x_m)})
            heard = lab.meter.levels("spot_check").heard
            check_position(training._standing.planner.calibration, lab.meter, heard)
        lab.rig.restore(saved.rig)
        return training

    def run(self) -> None:
        settings, federation = self._settings, self._federation
        self._announce()
        if self._tested_step is None:
            self._test()
            self._checkpoint()
        test_every = settings.evaluate_every or (
            1 if self._synchronous else _ARRIVALS_BETWEEN_TESTS
        )
        while not self._finished():
            step = self._step()
            if step.number % test_every == 0:
                self._test()
            adapted = self._watch(step)
            if adapted or time.monotonic() - self._saved_at >= settings.checkpoint_every_s:
                self._checkpoint()
        if self._tested_step != federation.steps:
            self._test()
        self._checkpoint()
        self._lab.task.save_model(self._lab.writer.folder / MODEL, federation.weights)

    def _announce(self) -> None:
        progress = {"total": self._settings.steps, "done": self._federation.steps}
        self._lab.writer.emit("stage", {"name": "train", **progress})

    def _finished(self) -> bool:
        settings, federation = self._settings, self._federation
        return (
            federation.steps >= settings.steps
            or federation.train_s >= (settings.time_limit_s or float("inf"))
            or (settings.stop_at_target and self._accuracy >= (settings.target_accuracy or 0))
        )

    def _step(self) -> Step:
        lab = self._lab
        if lab.rig.mock and self._settings.uplink_in_use == "virtual":
            lab.rig.mock.set_clock(lab.transport.now_s())
        try:
            step = self._federation.step()
        except Interrupted:
            self._checkpoint()
            raise
        except AllClientsGone as error:
            self._checkpoint()
            raise AllClientsGone(f"{error}; the run is checkpointed") from error
        if self._synchronous:
            latency_s = self._standing.latency_s
            lab.writer.emit(
                "round",
                {
                    "round": step.number,
                    "draws": step.draws,
                    "weights": step.weights,
                    "duration_s": step.duration_s,
                    "predicted_s": max(latency_s.get(name, 0.0) for name in step.draws),
                    "plan": self._standing.plan_revision,
                    "latency_s": {a.client: a.compute_s + a.upload_s for a in step.arrivals},
                    "dropped": step.dropped,
                },
            )
        return step

    def _test(self) -> None:
        federation, metrics = self._federation, self._federation.metrics()
        self._tested_step, self._accuracy = federation.steps, metrics.pop("accuracy")
        progress = {"step": federation.steps, "train_s": federation.train_s}
        self._lab.writer.emit(
            "evaluate", progress | {"accuracy": self._accuracy, "metrics": metrics}
        )

    def _watch(self, step: Step) -> bool:
        """Whether the plan was revised. The rig's time counts as training time."""
        lab, standing, settings = self._lab, self._standing, self._settings
        every = settings.adapt.every * (1 if self._synchronous else len(settings.rig.clients))
        if not every or self._finished():
            return False
        odd = settings.uplink_in_use == "native" and note_uploads(
            self._odd_uploads, step.arrivals, standing.planner, standing.latency_s
        )
        if step.number % every and not odd:
            return False
        began_s = lab.rig.elapsed_s
        try:
            reference = standing.parked.levels
            change = look_for_change(lab.meter, standing.planner, reference, self._odd_uploads)
        except HardwareError as error:
            # Training does not need the radios, so it outlives them.
            lab.writer.warn(f"training goes on unwatched: {error}")
            change = None
        if odd or change:
            self._odd_uploads = {}
        if change:
            self._standing = adapt(lab, standing, change)
            self._announce()
        if settings.rig.tones and not settings.offline:
            self._federation.idle(lab.rig.elapsed_s - began_s)
        return change is not None

    def _checkpoint(self) -> None:
        writer = self._lab.writer
        writer.emit("checkpoint", {"step": self._federation.steps})
        writer.log.sync()
        checkpoint = Checkpoint(
            seq=writer.log.seq,
            standing=self._standing.saved(),
            rig=self._lab.rig.state,
            odd_uploads=self._odd_uploads,
            tested_step=self._tested_step,
            accuracy=self._accuracy,
        )
        self._federation.save(writer.folder / CHECKPOINT, checkpoint.model_dump(mode="json"))
        self._saved_at = time.monotonic()
