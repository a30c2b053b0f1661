"""An assembled run, taken through its stages: join, home, prepare, train."""

from collections.abc import Callable
from dataclasses import dataclass

from pinchlab.controller.experiment.preparation import Preparation
from pinchlab.controller.experiment.training import Training
from pinchlab.controller.measuring.spot_check import check_position
from pinchlab.controller.records.folder import CHECKPOINT, MODEL
from pinchlab.fl_runtime.learning.task import Task


@dataclass(frozen=True)
class Experiment:
    task: Task
    wait_for_clients: Callable[[], object]
    preparation: Preparation
    training: Training

    def run(self) -> None:
        """Goes on from the folder's checkpoint, if it has one."""
        training, meter, folder = self.training, self.training.meter, self.training.writer.folder
        rig_state = training.restore() if (folder / CHECKPOINT).exists() else None
        meter.begin("join", len(training.standing.planner.room.channel.sources))
        self.wait_for_clients()
        meter.begin("home")
        meter.rig.home()
        if rig_state is None:
            self.preparation.run(training.federation.label_counts)
        elif not meter.rig.restore(rig_state):
            meter.emit("move", {"x_m": meter.rig.move_to(training.standing.x_m)})
            heard = meter.levels("spot_check").heard
            check_position(training.standing.planner.calibration, meter, heard)
        training.run()
        self.task.save_model(folder / MODEL, training.federation.weights)
