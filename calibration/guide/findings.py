"""Decides which of a guide's fitted values can be stated, and what to measure for the others."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.calibration.channel.contrasts import mean_by_stop
from pinchlab.calibration.channel.observations import SHORTEST_SWEEP_M, Geometry
from pinchlab.calibration.channel.residuals import serial_correlation
from pinchlab.calibration.channel.verdicts import EVEN_STOPS
from pinchlab.calibration.guide.delay import group_index
from pinchlab.calibration.guide.fit import GuideFit, fit_guide
from pinchlab.calibration.guide.result import Guide
from pinchlab.calibration.ripple.periods import in_step, scan_step_m
from pinchlab.calibration.ripple.posterior import LEAST_STOPS, FittedValue
from pinchlab.calibration.ripple.trials import LOSS
from pinchlab.calibration.ripple.wave import FIELD_DB, depth_db, fading, half_wavelength_m
from pinchlab.calibration.sweep import Sweep
from pinchlab.calibration.traces import Traces

_MAX_LOSS_MARGIN_DB_PER_M = 0.5
_MAX_REFLECTION_SD_DB = 3.0
_USUAL_INDEX = 1.5


def measure_guide(
    sweep: Sweep,
    length_m: float,
    *,
    traces: Traces | None = None,
    geometry: Geometry | None = None,
    carrier_hz: float | None = None,
    band_hz: tuple[float, float] | None = None,
) -> tuple[Guide, GuideFit]:
    """Fit a guide's loss and ripple to a sweep, and return the findings and the fit.

    A `geometry`, even an empty one, says that the receivers stood still. Without one, the receiver
    is a probe that moved with the pinch. With `band_hz`, each level is a mean over that band, and
    only the `traces` can show the ripple.
    """
    if len(sweep) and not -0.01 * length_m <= sweep.x_m.min() <= sweep.x_m.max() <= 1.01 * length_m:
        raise InputError(
            f"the positions run from {sweep.x_m.min():g} to {sweep.x_m.max():g} m, which is not on "
            f"a guide of {length_m:g} m. Measure x from the feed, and check the units"
        )
    if band_hz and carrier_hz and not band_hz[0] <= carrier_hz <= band_hz[1]:
        band = f"{band_hz[0] / 1e9:g} to {band_hz[1] / 1e9:g} GHz"
        raise InputError(f"the carrier of {carrier_hz / 1e9:g} GHz is not in the band of {band}")
    fit = fit_guide(sweep, traces if band_hz else None, geometry, carrier_hz)
    found = _Findings(fit, length_m, notes=[*fit.notes])
    found.state_loss()
    found.note_anomalies(fixed=geometry is not None)
    if band_hz and not traces:
        found.notes.append("The levels are means over a band, which hides the ripple.")
        found.next_steps.append("Give --frequency-hz, to take the levels at one frequency.")
    else:
        found.state_reflection()
        found.state_period(group_index(traces) if traces and geometry is None else None)
    guide = Guide(
        length_m=length_m,
        receivers="riding" if geometry is None else "fixed",
        positions=len(fit.wave.kept),
        carrier_hz=fit.carrier_hz,
        loss_band_hz=None if traces and fit.for_loss is fit.wave else band_hz,
        scatter_db=found.scatter_db,
        notes=tuple(found.notes),
        next_steps=tuple(dict.fromkeys(found.next_steps)),
        **found.values,
    )
    return guide, fit


@dataclass(frozen=True)
class _Findings:
    """Collects the values that a fit supports, notes on those it does not, and next steps."""

    fit: GuideFit
    length_m: float
    notes: list[str]
    next_steps: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    def state(self, name: str, unit: str, estimate: FittedValue) -> None:
        """Record a value and its sd under their keys in `Guide`."""
        self.values[f"{name}{unit}"], self.values[f"{name}_sd{unit}"] = estimate.value, estimate.sd

    @property
    def level_rises(self) -> bool:
        """Whether the level clearly rises away from the feed, which a real guide's cannot."""
        return self.long_enough and self.fit.loss.value + 3 * self.fit.loss.sd < 0

    @property
    def long_enough(self) -> bool:
        return self.fit.wave.posterior.series.span_m >= SHORTEST_SWEEP_M

    @property
    def scatter_db(self) -> float:
        """The rms scatter about the fitted wave, including that between readings of one stop."""
        wave = self.fit.wave
        seen, residual_db = wave.fit.seen, wave.posterior.residual_db
        _, spot = np.unique(seen.client * len(seen.x_m) + wave.contrasts.stop, return_inverse=True)
        apart_db = seen.level_db - mean_by_stop(seen.level_db, spot, np.ones(len(spot)))[spot]
        return math.sqrt(np.mean(residual_db**2) + np.mean(apart_db**2))

    def state_loss(self) -> None:
        """State the loss, or an upper bound on it, or why there is neither."""
        loss, series = self.fit.loss, self.fit.wave.posterior.series
        margin = 1.96 * loss.sd
        if not self.fit.for_loss.settled:
            self.notes.append("The receivers' places could not be fitted, so nor could the loss.")
            self.next_steps.append("Read every receiver at the same stops, or give --geometry.")
        elif self.level_rises:
            self.notes.append(
                f"The level rises along the guide, by {-loss.value:.3g} dB/m, so x does not run "
                "from the feed, or a receiver's distance changed."
            )
            self.next_steps.append(
                "Measure x from the feed. For receivers that stood still, add --fixed."
            )
        elif margin > max(loss.value, _MAX_LOSS_MARGIN_DB_PER_M) or not self.long_enough:
            if self.long_enough:
                self.values["loss_at_most_db_per_m"] = max(loss.value, 0) + margin
            self.notes.append(
                f"These stops, over {series.span_m:.3g} m, cannot tell the loss from zero."
            )
            self.next_steps.append("Measure at 20 or more uneven stops over the whole guide.")
            if np.isnan(self.fit.wave.fit.seen.surveyed).any():
                self.next_steps.append(
                    "Survey the receivers' places, and give them with --geometry."
                )
        else:
            self.state("loss", "_db_per_m", loss)

    def note_anomalies(self, fixed: bool) -> None:
        """Note anything in the data that could bias the loss or its interval."""
        wave = self.fit.wave
        if wave.dropped:
            places = [f"{x_m:.4g}" for x_m in np.unique(wave.fit.seen.x_m)[list(wave.dropped)]]
            self.notes.append(f"Left out as far off the curve: the stops at {name_list(places)} m.")
        own_db = wave.contrasts.own_db or 0
        if wave.contrasts.own_pattern > 0.5 and own_db > 0.1:
            self.notes.append(
                f"The receivers differ from the model in a pattern of {own_db:.1f} dB rms. "
                "An antenna's pattern or a wrong survey would do that, and bias the loss."
            )
        if fixed and (len(wave.fit.seen.names) < 3 or wave.contrasts.own_db is None):
            self.notes.append(
                "The loss rests on the receivers' places, and on antennas with no pattern. Either "
                "can bias it far beyond its interval, and only three receivers can show that."
            )
            self.next_steps.append("Read three receivers at each stop, or let a probe ride along.")
        posterior = self.fit.for_loss.posterior
        if self.fit.for_loss is wave and in_step(posterior.series.x_m, self.fit.periods_m):
            self.notes.append(EVEN_STOPS)
            self.next_steps.append("Add 8 or more stops at uneven places.")
        spread = posterior.series.first_neighbours
        residual_db = posterior.residual_db[spread]
        pattern_sds = serial_correlation(residual_db)[0] * math.sqrt(len(spread))
        if pattern_sds > 3 and residual_db.std() > 0.1:
            self.notes.append(
                f"The levels wander about the fit by {residual_db.std():.1f} dB rms, so the "
                "intervals are too narrow. A joint, a bend or a changing gap would do that."
            )

    def state_reflection(self) -> None:
        """State the ripple's depth and the far end's reflection, as far as they are known."""
        posterior = self.fit.wave.posterior
        series = posterior.series
        beyond_m = self.length_m - series.x_m[-1]
        if self.level_rises or not self.fit.wave.settled:
            return
        if not posterior.has_ripple:
            if self.long_enough and not in_step(series.x_m, self.fit.periods_m):
                self.values["reflection_at_least_db"] = self.weakest_excluded_db()
            return
        self.state("ripple_depth", "_db", FittedValue.of(depth_db(posterior.echo)))
        self.values["ripple_depth_at_m"] = series.x_m[-1]
        if not self.long_enough:
            self.notes.append("Without the loss, the ripple's depth gives no reflection.")
            return
        down_db = -FIELD_DB * np.log(posterior.echo) - 2 * posterior.draws[:, LOSS] * beyond_m
        # The loss is needed to extrapolate to the far end, so without it the bar is higher.
        max_sd_db = _MAX_REFLECTION_SD_DB / (1 if "loss_db_per_m" in self.values else 3)
        reflection = FittedValue.of(down_db)
        if reflection.sd > max_sd_db:
            self.notes.append(
                f"The reflection is known only to ±{1.96 * reflection.sd:.0f} dB, so none is given."
            )
            self.next_steps.append(self.scan_advice(None))
            return
        self.state("reflection", "_db", reflection)
        if self.scatter_db > 0.3 * FIELD_DB * np.median(posterior.echo) / math.sqrt(2):
            self.notes.append(
                "The scatter is large beside the ripple. If backlash or errors in the positions "
                "cause it, the reflection is stronger than it looks."
            )

    def weakest_excluded_db(self) -> float | None:
        """Return how many dB down the reflection must be, given that no ripple was found.

        A stronger one would cause more scatter than was seen, even if rough positions blurred it.
        """
        posterior, loss = self.fit.wave.posterior, self.fit.loss
        x_m = posterior.series.x_m
        power = (FIELD_DB * fading(loss.value + 1.96 * loss.sd, self.length_m - x_m)) ** 2 / 2
        if not power.any():
            return None
        # Only the stops near the far end count, and the fitted line takes two of them.
        count = power.sum() ** 2 / (power @ power)
        seen_share = special.chdtri(max(count - 2, 1), 0.975) / count
        ratio = power.sum() * seen_share / max(len(x_m) * self.scatter_db**2, 1e-6)
        return 10 * math.log10(ratio) if ratio > 1 else None

    def state_period(self, group: FittedValue | None) -> None:
        """State the ripple's period and the guide's indices, or why they are unknown."""
        posterior, carrier_hz = self.fit.wave.posterior, self.fit.carrier_hz
        if group:
            self.state("group_index", "", group)
        if period := posterior.period_m:
            self.state("ripple_period", "_m", period)
            if carrier_hz:
                index = half_wavelength_m(carrier_hz, period.value)
                self.state(
                    "effective_index", "", FittedValue(index, index * period.sd / period.value)
                )
            else:
                self.notes.append(
                    f"With no carrier given, periods under {1e3 * self.fit.periods_m[0]:.2g} mm "
                    "were not tried. Above 100 GHz this one may be an alias of theirs."
                )
                self.next_steps.append("Give --carrier-hz, which also gives the effective index.")
            return
        self.notes.append(self.why_no_period())
        if not carrier_hz:
            self.next_steps.append("Give --carrier-hz, which rules out most periods.")
        self.next_steps.append(self.scan_advice(group))

    def why_no_period(self) -> str:
        posterior = self.fit.wave.posterior
        low_mm, high_mm = (1e3 * each for each in self.fit.periods_m)
        if len(posterior.series.x_m) < LEAST_STOPS:
            return f"Under {LEAST_STOPS} positions cannot show a ripple."
        if not posterior.periodogram:
            return "The stops span too much to try every period; give a part of them."
        if posterior.series.span_m < 2 * self.fit.periods_m[0]:
            return "The stops span under two periods of any ripple at this carrier."
        if posterior.has_ripple:
            return (
                "The levels ripple, but several periods fit them alike: stops more than half a "
                "period apart alias it."
            )
        return (
            f"No ripple with a period of {low_mm:.2g} to {high_mm:.3g} mm stands out. It may be "
            "faint, or blurred by errors in the positions."
        )

    def scan_advice(self, group: FittedValue | None) -> str:
        step_m, carrier_hz = 0.0004, self.fit.carrier_hz
        if carrier_hz:
            step_m = half_wavelength_m(carrier_hz, group.value if group else _USUAL_INDEX) / 8
        step_m = min(step_m, 0.6 * scan_step_m(self.fit.wave.posterior.series.x_m))
        return f"Scan 40 steps of {1e3 * step_m:.2g} mm near the far end, and 40 near the middle."
