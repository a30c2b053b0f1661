"""Time a few uploads and training steps, to turn SNR into seconds."""

from collections.abc import Mapping
from itertools import cycle, islice
from statistics import median

from pinchlab.calibration.latency import Timing, fit_latency
from pinchlab.controller.stages.meter import Meter
from pinchlab.controller.stages.planner import Planner
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.transport import Arrival

_KEEPS_TIME_S = 0.01


def probe(
    meter: Meter, federation: Federation, planner: Planner, snr_db: Mapping[str, float]
) -> Planner:
    """Probes every client at once, and on a native uplink some alone. `snr_db` is as of now."""
    settings = planner.settings
    native = settings.uplink_in_use == "native"
    live = sorted(set(federation.live) & snr_db.keys(), key=lambda name: (snr_db[name], name))
    # The weakest and the strongest links part the efficiency from the overhead best.
    extremes = [name for pair in zip(live, reversed(live), strict=True) for name in pair]
    alone = islice(cycle(extremes), settings.calibration.probes if native else 0)
    # The first task of a process is slow, so compute times need a second.
    groups = [live, *([name] for name in alone), live]
    arrivals: list[Arrival] = []
    timings = []
    for number, group in enumerate(groups):
        for arrival in federation.probe(group):
            arrivals.append(arrival)
            timing = Timing(
                arrival.client,
                planner.bits,
                arrival.upload_s,
                snr_db[arrival.client],
                arrival.compute_s,
                emulated=not native,
                together=len(group),
            )
            if number:
                timings.append(timing)
                meter.emit("probe", vars(timing))

    fit = fit_latency(timings, settings.rig.link.bandwidth_hz)
    padded_s = federation.mean_compute_s
    overruns_s = [(t.compute_s or 0) - padded_s[t.client] for t in timings if t.together == 1]
    if settings.local.compute_s and overruns_s and median(overruns_s) < _KEEPS_TIME_S:
        # Alone they keep to their padding, so the rest is only the probes' contest for the cores.
        fit = fit.model_copy(update={"compute_s": padded_s, "compute_sd_s": {}})
    planner = planner.knowing(compute_s=planner.knowledge.compute_s | fit.compute_s)
    if native:
        planner = planner.knowing(link=fit)
        for message in fit.warnings:
            meter.emit("warning", {"message": message})
    if settings.optimizer.c == "gradients":
        norms: dict[str, float] = {}
        for arrival in arrivals:
            norm = arrival.result.gradient_norm or 0.0
            norms[arrival.client] = max(norm, norms.get(arrival.client, 0.0))
        planner = planner.knowing(gradient_norms=norms)
    return planner
