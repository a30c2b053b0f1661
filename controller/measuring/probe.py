"""Time a few uploads and training steps, to turn SNR into seconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import median

from pinchlab.calibration.link.fit import LatencyFit, Timing, fit_latency
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.transport import Arrival

_KEEPS_TIME_S = 0.01


@dataclass(frozen=True)
class Prober:
    meter: Meter
    federation: Federation
    alone: int
    """How many uploads to time by themselves; 0 where their times come from a model."""
    gradients: bool

    def run(self, planner: Planner, snr_db: Mapping[str, float]) -> Planner:
        """Probes every client at once, and then some alone. `snr_db` is as of now."""
        live = sorted(set(self.federation.live) & snr_db.keys(), key=lambda n: (snr_db[n], n))
        # The weakest and the strongest links part the efficiency from the overhead best.
        extremes = [name for pair in zip(live, reversed(live), strict=True) for name in pair]
        # The first task of a process is slow, so compute times need a second.
        arrivals, timings = self.federation.probe(live), []
        for group in [*([name] for name in islice(cycle(extremes), self.alone)), live]:
            for arrival in self.federation.probe(group):
                name, times = arrival.client, (arrival.upload_s, snr_db[arrival.client])
                timing = Timing(
                    name, planner.bits, *times, arrival.compute_s, not self.alone, len(group)
                )
                arrivals.append(arrival)
                timings.append(timing)
                self.meter.emit("probe", vars(timing))

        fit = self._with_padding(fit_latency(timings, planner.link.bandwidth_hz), timings)
        planner = planner.knowing(compute_s=planner.knowledge.compute_s | fit.compute_s)
        if self.alone:
            planner = planner.knowing(link=fit)
            for message in fit.warnings:
                self.meter.warn(message)
        return planner.knowing(gradient_norms=_largest_norms(arrivals) if self.gradients else {})

    def _with_padding(self, fit: LatencyFit, timings: list[Timing]) -> LatencyFit:
        """If clients keep to their padding alone, the rest is the probes' contest for the cores."""
        padded_s = self.federation.mean_compute_s
        overruns_s = [(t.compute_s or 0) - padded_s[t.client] for t in timings if t.together == 1]
        if any(padded_s.values()) and overruns_s and median(overruns_s) < _KEEPS_TIME_S:
            return fit.model_copy(update={"compute_s": padded_s, "compute_sd_s": {}})
        return fit


def _largest_norms(arrivals: list[Arrival]) -> dict[str, float]:
    rising = sorted((arrival.result.gradient_norm or 0.0, arrival.client) for arrival in arrivals)
    return {client: norm for norm, client in rising}
