"""From a homed carriage to a parked one: calibrate, time the link, optimize, and move."""

from dataclasses import replace

from pinchlab.calibration.latency import LatencyFit
from pinchlab.controller.experiment.calibrating import calibrate
from pinchlab.controller.experiment.lab import Lab
from pinchlab.controller.stages.park import Parked, park
from pinchlab.controller.stages.pilot import run_pilots
from pinchlab.controller.stages.planner import Knowledge, Planner
from pinchlab.controller.stages.probe import probe

_SAFE_RATIO = (
    "nu/omega was not estimated: the safe default is in use. "
    "Set optimizer.nu_over_omega to pilot to estimate it."
)


def prepare(lab: Lab) -> tuple[Planner, Parked]:
    settings, federation = lab.settings, lab.federation
    knowledge = Knowledge(label_counts=federation.label_counts, compute_s=federation.mean_compute_s)
    planner = calibrate(lab, lab.planner(knowledge))
    link = (planner.calibration.latency if planner.calibration else None) or LatencyFit()
    if efficiency := settings.calibration.efficiency:
        link = LatencyFit(efficiency=efficiency, overhead_s=link.overhead_s)
    planner = planner.knowing(link=link)

    # The virtual clock charges known times, so it has only gradients to find out.
    if settings.uplink_in_use != "virtual" or settings.optimizer.c == "gradients":
        planner = _probed(lab, planner)
    if settings.strategy.synchronous:
        planner = _with_ratio(lab, planner)
    lab.meter.begin("optimize")
    parked = park(lab.meter, planner, planner.with_uncertainty(planner.plan()))
    if parked.surprise:
        lab.writer.warn(f"the SNRs differ from the calibration: {parked.surprise}")
    return planner, parked


def _probed(lab: Lab, planner: Planner) -> Planner:
    """Probes near the final position, where uploads are quickest and most like the run's own."""
    lab.meter.begin("probe")
    x_m = lab.rig.move_to(planner.plan(baselines=False).x_m)
    lab.emulate(planner, x_m, lab.meter.levels("probe", lab.settings.sweep.readings).snr_db)
    planner = probe(lab.meter, lab.federation, planner, lab.link.snr_db)
    if planner.calibration and planner.knowledge.link.uploads:
        timed = planner.calibration.model_copy(update={"latency": planner.knowledge.link})
        return replace(planner, calibration=timed)
    return planner


def _with_ratio(lab: Lab, planner: Planner) -> Planner:
    ratio = lab.settings.optimizer.nu_over_omega
    if isinstance(ratio, float):
        return planner.knowing(nu_over_omega=ratio)
    if lab.settings.sampling == "uniform":
        return planner
    if ratio == "safe":
        return planner.knowing(notes=(_SAFE_RATIO,))
    lab.meter.begin("pilot")
    return run_pilots(planner, lab.task, lab.cancel)
