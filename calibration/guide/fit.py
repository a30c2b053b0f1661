"""Fits a guide's loss and standing wave to levels measured along it."""

from dataclasses import dataclass, replace

import numpy as np

from pinchlab._errors import InputError
from pinchlab._words import name_list
from pinchlab.calibration.channel.common import MOST_RECEIVERS, RippleSeparatedFit
from pinchlab.calibration.channel.equation import LOSS
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.channel.observations import Geometry, Observations
from pinchlab.calibration.channel.parametric import fit_parametric
from pinchlab.calibration.channel.residuals import bend_db
from pinchlab.calibration.ripple.periods import plausible_periods_m
from pinchlab.calibration.ripple.posterior import FittedValue
from pinchlab.calibration.sweep import Sweep
from pinchlab.calibration.traces import Traces

MAX_POSITIONS = 20_000

_MIN_POSITIONS = 4
_RIDING_PLACE = (0.0, 1e7)
"""The (u, r) given to a probe that moves with the pinch. So far away, its distance is constant."""
_FIXED_BEND_DB = 1.0


@dataclass(frozen=True, eq=False)
class GuideFit:
    """The fits of one sweep, and the range of ripple periods that was searched."""

    wave: RippleSeparatedFit
    """The fit at one frequency."""
    band: RippleSeparatedFit | None
    """The fit to the mean over a VNA's band, which has less ripple and less multipath."""
    periods_m: tuple[float, float]
    carrier_hz: float | None
    notes: tuple[str, ...]

    @property
    def for_loss(self) -> RippleSeparatedFit:
        """The fit to take the loss from: the band's, if it agrees and is about as precise.

        A narrow band still ripples, and a wide one has a different loss from its carrier.
        """
        if not self.band:
            return self.wave
        band, wave = self.band.loss, self.wave.loss
        alike = abs(band.value - wave.value) < 3 * np.hypot(band.sd, wave.sd)
        return self.band if alike and band.sd < 2 * wave.sd else self.wave

    @property
    def loss(self) -> FittedValue:
        return self.for_loss.loss


def fit_guide(
    sweep: Sweep, traces: Traces | None, geometry: Geometry | None, carrier_hz: float | None
) -> GuideFit:
    """Fit a sweep. `geometry` is None for a probe that moves with the pinch.

    If there are `traces`, their levels replace those of `sweep`.
    """
    notes = [*sweep.notes]
    heard = _usable_readings(sweep, geometry, notes)
    band = None
    if traces:
        traces_db = 20 * np.log10(np.maximum(np.abs(traces.transmission), 1e-15))
        # In dB the ripple averages to exactly 0, where in power it would lift the far end.
        means = _observations(replace(sweep, snr_db=traces_db.mean(axis=1)), heard, geometry)
        band = RippleSeparatedFit.of(fit_parametric(means, (LOSS,), robust=True))
        middle = np.abs(traces.frequency_hz - (carrier_hz or traces.frequency_hz.mean())).argmin()
        carrier_hz = float(traces.frequency_hz[middle])
        sweep = replace(sweep, snr_db=traces_db[:, middle])
    seen = _observations(sweep, heard, geometry)
    periods_m = plausible_periods_m(np.unique(seen.x_m), carrier_hz)
    wave = RippleSeparatedFit.of(fit_parametric(seen, (LOSS,), robust=True)).with_ripple(periods_m)
    if geometry is None:
        _require_riding(wave)
    if band:
        band = band.with_ripple(periods_m)
    return GuideFit(wave, band, periods_m, carrier_hz, tuple(notes))


def _usable_readings(
    sweep: Sweep, geometry: Geometry | None, notes: list[str]
) -> np.typing.NDArray[np.bool_]:
    """Return which readings to fit, and add a note on those that are left out."""
    heard = sweep.status == "ok"
    if not heard.all():
        notes.append(
            f"{np.sum(~heard)} readings were clipped or under the floor, and are left out. If "
            "they were the ripple's crests or troughs, it is deeper than it looks."
        )
    if geometry is not None:
        fits = fit_channel(sweep, model="guided", geometry=geometry).clients
        if silent := [name for name, fit in fits.items() if not fit.has_geometry]:
            notes.append(f"Left out: {name_list(silent)} ({fits[silent[0]].reasons[0]}).")
            heard &= ~np.isin(sweep.client, silent)
    for name in dict.fromkeys(sweep.client[heard].tolist()):
        count = len(np.unique(sweep.x_m[heard & (sweep.client == name)]))
        if count < _MIN_POSITIONS:
            raise InputError(
                f"receiver {name} was read at {count} positions, and the guide's fit needs "
                f"{_MIN_POSITIONS}; measure at 12 or more along the guide"
            )
    if not heard.any():
        raise InputError("no receiver heard a signal")
    return np.asarray(heard)


def _observations(
    sweep: Sweep, heard: np.typing.NDArray[np.bool_], geometry: Geometry | None
) -> Observations:
    level_db = sweep.levels_in(sweep.commonest_bandwidth_hz())
    places = dict.fromkeys(sweep.clients, _RIDING_PLACE) if geometry is None else geometry
    # Observations leave out what is clipped.
    seen = Observations.of(
        replace(sweep, status=np.where(heard, "ok", "clipped")), level_db, places
    )
    seen = seen.of_clients(np.diff(seen.edges) > 0)
    for what, count, most in (
        ("receivers", len(seen.names), MOST_RECEIVERS),
        ("positions", len(np.unique(seen.x_m)), MAX_POSITIONS),
    ):
        if count > most:
            raise InputError(f"{count:,} {what} are more than the limit of {most:,}")
    return seen


def _require_riding(wave: RippleSeparatedFit) -> None:
    """Raise if the levels curve as a fixed receiver's do, which would be mistaken for loss."""
    seen = wave.fit.seen
    for index, name in enumerate(seen.names):
        rows = seen.rows(index)
        bend = bend_db(seen.x_m[rows], seen.level_db[rows])
        if bend > _FIXED_BEND_DB and not (len(seen.names) == 1 and wave.posterior.period_m):
            raise InputError(
                f"the levels of {name} bend away from a straight line by {bend:.1f} dB rms, which "
                "those of a probe that rides with the pinch do not. If the receiver stood still, "
                "add --fixed. If it rode, it may have reached the noise floor, or even stops may "
                "have turned the ripple into a swell"
            )
