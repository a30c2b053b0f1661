"""Fits one series many times at once, each fit near its own period, and gives their evidence."""

from dataclasses import dataclass

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.ripple.series import NoiseModel, Series
from pinchlab.calibration.ripple.wave import FIELD_DB, fading, ripple_db

# The columns of a fit's parameters: the loss, the complex echo at the last stop, the ripple's
# cycles a metre, and from NUISANCE on, one for each column of `Series.nuisance`.
LOSS, REAL, IMAGINARY, PER_M, NUISANCE = range(5)

_ECHO_SD = 0.2
_STRONGEST_ECHO = 0.97
_STEPS = 9
_CELL_SDS = 0.6
"""The width of the normal prior on each cell's frequency. Together they make a flat prior."""


@dataclass(frozen=True, eq=False)
class Trials:
    """A batch of fits. Every array has one row for each."""

    values: Floats
    covariance: Floats
    degrees_of_freedom: Floats
    log_evidence: Floats

    @classmethod
    def concatenate(cls, batches: list["Trials"]) -> "Trials":
        return cls(
            np.concatenate([batch.values for batch in batches]),
            np.concatenate([batch.covariance for batch in batches]),
            np.concatenate([batch.degrees_of_freedom for batch in batches]),
            np.concatenate([batch.log_evidence for batch in batches]),
        )

    @classmethod
    def without_ripple(cls, series: Series, noise: NoiseModel) -> "Trials":
        """Make the one fit that has a loss and no ripple."""
        start = np.zeros((1, NUISANCE + series.nuisance.shape[1]))
        return _fit(series, noise, start, echo_sd=1e-9, per_m_sd=1.0, steps=5)

    @classmethod
    def near(
        cls, series: Series, noise: NoiseModel, smooth: Floats, per_m: Floats, cell_per_m: float
    ) -> "Trials":
        """Make one fit near each frequency in `per_m`, starting from the `smooth` fit's values."""
        start = np.tile(smooth, (len(per_m), 1))
        start[:, PER_M] = per_m
        return _fit(series, noise, start, _ECHO_SD, _CELL_SDS * cell_per_m, _STEPS)


def residuals_db(series: Series, values: Floats) -> Floats:
    return _linearised(series, values)[:, -1]


def _linearised(series: Series, values: Floats) -> Floats:
    """Return (fit, row, stop): the level's derivative by each parameter, and last the residuals."""
    loss, real, imaginary, per_m = values[:, :NUISANCE].T[:, :, None]
    wave = np.exp(2j * np.pi * per_m * series.from_middle_m) * fading(loss, series.from_last_m)
    echo = (real + 1j * imaginary) * wave
    by_wave, by_echo = FIELD_DB * wave / (1 + echo), FIELD_DB * echo / (1 + echo)
    rows = np.empty((len(values), values.shape[1] + 1, len(series.x_m)))
    # A negative loss does not change the echo's fading.
    by_fading = np.where(loss > 0, by_echo.real, 0.0) * 2 * series.from_last_m / FIELD_DB
    rows[:, LOSS] = -series.x_m - by_fading
    rows[:, REAL], rows[:, IMAGINARY] = by_wave.real, -by_wave.imag
    rows[:, PER_M] = -by_echo.imag * 2 * np.pi * series.from_middle_m
    rows[:, NUISANCE:-1] = series.nuisance.T
    rows[:, -1] = series.level_db + loss * series.x_m - ripple_db(echo)
    rows[:, -1] -= values[:, NUISANCE:] @ series.nuisance.T
    return rows


def _fit(
    series: Series, noise: NoiseModel, start: Floats, echo_sd: float, per_m_sd: float, steps: int
) -> Trials:
    """Fit by Gauss-Newton under normal priors, with Laplace's approximation of the evidence."""
    sd = np.ones(start.shape[1])
    sd[:NUISANCE] = min(40 / series.span_m, 30.0), echo_sd, echo_sd, per_m_sd
    centre = np.zeros_like(start)
    centre[:, PER_M] = start[:, PER_M]
    values, identity = start, np.eye(len(sd))
    # The least noise counts as one more reading, so that no fit can claim to be exact.
    count, least = len(series.x_m) + 1, series.least_noise_db**2
    degrees_of_freedom = np.full(len(start), float(count))
    for step in range(steps + 1):
        rows = noise.whiten(_linearised(series, values))
        rows[:, :-1] *= sd[:, None]
        sums, moved = rows @ rows.mT, (values - centre) / sd
        variance = (sums[:, -1, -1] + least) / degrees_of_freedom
        normal = sums[:, :-1, :-1] / variance[:, None, None] + identity
        covariance = np.linalg.inv(normal)
        if step == steps:
            break
        degrees_of_freedom = np.maximum(count - len(sd) + np.trace(covariance, axis1=1, axis2=2), 1)
        downhill = sums[:, :-1, -1] / variance[:, None] - moved
        values = values + sd * (covariance @ downhill[:, :, None])[:, :, 0]
        echo = values[:, REAL:PER_M]
        echo /= np.maximum(np.linalg.norm(echo, axis=1, keepdims=True) / _STRONGEST_ECHO, 1)
    misfit = count * np.log(variance) + degrees_of_freedom + np.sum(moved**2, axis=1)
    log_evidence = (
        -(misfit + np.linalg.slogdet(normal)[1] + np.log(degrees_of_freedom)) / 2 - noise.log_size
    )
    return Trials(values, covariance * np.outer(sd, sd), degrees_of_freedom, log_evidence)
