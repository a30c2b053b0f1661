"""What can be known to be wrong with an experiment before any device is opened."""

from pinchlab._errors import PinchlabError
from pinchlab._findings import Finding
from pinchlab.controller.experiment.calibrating import load_saved
from pinchlab.controller.rig.links import stated_curves
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.stages.sweep import fitter
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.network.server import Server
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Setup


def checked_task(settings: ExperimentSettings) -> Task:
    """Reads every file that the experiment names, and builds its model and its strategy."""
    stated_curves(settings.rig)
    load_saved(settings)
    fitter(settings.calibration)
    names = settings.rig.names
    task = Task(settings.task, names, settings.seed)
    task.initial_weights()
    make_strategy(Setup(settings.strategy, task.layout, names, settings.local.learning_rate))
    return task


def check_experiment(settings: ExperimentSettings) -> list[Finding]:
    try:
        layout = checked_task(settings).layout
    except PinchlabError as error:
        return [Finding("experiment", "error", str(error))]
    clients = settings.rig.names
    findings = [
        Finding(
            "experiment", "ok", f"{len(clients)} clients upload {layout.bits / 8e6:.2f} MB each"
        )
    ]
    if settings.uplink_in_use != "virtual":
        try:
            server = Server(settings.server, clients, layout.digest, layout.size)
        except PinchlabError as error:
            return [*findings, Finding("server", "error", str(error), "check the server's keys")]
        server.close(finished=False)
        findings.append(Finding("server", "ok", f"can listen on {settings.server.bind}"))
    return findings
