"""Averages all the fits of a series that the data allow, each weighted by its evidence.

Stops that are far apart fit many periods equally well, and one of those may look like a slope.
Averaging over all of them, and over there being no ripple, keeps the intervals right without having
to know the period.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pinchlab._arrays import Floats, covariance_root
from pinchlab.calibration.ripple.periods import Periodogram, scan_step_m
from pinchlab.calibration.ripple.series import NoiseModel, Series
from pinchlab.calibration.ripple.trials import (
    IMAGINARY,
    LOSS,
    PER_M,
    REAL,
    Trials,
    residuals_db,
)

LEAST_STOPS = 8
"""The fewest stops in which a ripple is looked for. With fewer, some period always fits."""

_DRAWS = 2000
_SURE = 0.999
_SURE_WITHOUT_A_SCAN = 0.99999
_SAME_PERIOD = 0.1
_CLOSE_RIVAL = 0.93


@dataclass(frozen=True)
class FittedValue:
    """A fitted value and its sd. The value plus or minus 1.96 sds is a 95% interval."""

    value: float
    sd: float

    @classmethod
    def of(cls, draws: Floats) -> "FittedValue":
        """Summarise posterior draws by their median, and an sd that covers 95% of them."""
        middle = float(np.median(draws))
        return cls(middle, float(np.quantile(np.abs(draws - middle), 0.95)) / 1.96)


@dataclass(frozen=True, eq=False)
class Posterior:
    """All the fits of one series, with the probability of each as its `weight`."""

    series: Series
    fits: Trials
    weight: Floats
    has_ripple: bool
    """Whether the levels follow a wave, though perhaps only an alias of the true one."""
    periodogram: Periodogram | None

    @classmethod
    def of(cls, series: Series, periods_m: tuple[float, float] | None) -> "Posterior":
        """Fit a series.

        If `periods_m` is None, no period is searched, and a ripple counts as noise.
        """
        steady = NoiseModel.steady(series)
        smooth = Trials.without_ripple(series, steady[0]).values
        loss, periodogram = float(smooth[0, LOSS]), None
        noises = [*steady, NoiseModel.of_blurred_ripple(series, loss)]
        parts = [(Trials.without_ripple(series, n), np.ones(1) / len(noises)) for n in noises]
        if periods_m and len(series.x_m) >= LEAST_STOPS:
            periodogram = Periodogram.of(series, residuals_db(series, smooth)[0], loss, periods_m)
        if periodogram and not periodogram.is_slow_variation:
            per_m, cells = periodogram.trials()
            # The prior is flat in log period: 1 to 2 mm is as likely as 10 to 20 mm.
            prior = cells / per_m / np.sum(1 / periodogram.per_m) / len(steady)
            for noise in steady:
                near = Trials.near(series, noise, smooth[0], per_m, periodogram.cell_per_m)
                parts.append((near, prior))
        fits = Trials.concatenate([trials for trials, _ in parts])
        log_prior = np.log(np.concatenate([prior for _, prior in parts]))
        weight = special.softmax(fits.log_evidence + log_prior)
        return cls(series, fits, weight, bool(weight[len(noises) :].sum() > _SURE), periodogram)

    @property
    def best(self) -> Floats:
        """The parameters of the best fit, or of the plain fit if the ripple may be chance."""
        return np.asarray(self.fits.values[self.weight.argmax() if self.has_ripple else 0])

    @property
    def residual_db(self) -> Floats:
        return np.asarray(residuals_db(self.series, self.best[None])[0])

    @cached_property
    def draws(self) -> Floats:
        """Random draws, as (draw, parameter).

        They come in opposite pairs, so that a lone fit is exactly their median.
        """
        rng = np.random.default_rng(0)
        which = np.searchsorted(np.cumsum(self.weight), (np.arange(_DRAWS) + 0.5) / _DRAWS)
        used, index = np.unique(which, return_inverse=True)
        roots = covariance_root(self.fits.covariance[used])[index]
        degrees_of_freedom = self.fits.degrees_of_freedom[which]
        steps = (roots @ rng.standard_normal((*roots.shape[:2], 1)))[:, :, 0]
        steps *= np.sqrt(degrees_of_freedom / rng.chisquare(degrees_of_freedom))[:, None]
        return np.concatenate([self.fits.values[which] + steps, self.fits.values[which] - steps])

    @property
    def echo(self) -> Floats:
        """Draws of the echo's size at the last stop, relative to the direct wave."""
        return np.hypot(self.draws[:, REAL], self.draws[:, IMAGINARY]).clip(1e-6, 0.999)

    @cached_property
    def period_m(self) -> FittedValue | None:
        """The ripple's period, or None unless every other period is ruled out."""
        if not (self.periodogram and self.has_ripple):
            return None
        period_m = 1 / self.best[PER_M]
        scanned = scan_step_m(self.series.x_m) < period_m / 2
        near = np.abs(self.fits.values[:, PER_M] * period_m - 1) < _SAME_PERIOD
        if self.weight @ near < (_SURE if scanned else _SURE_WITHOUT_A_SCAN):
            return None
        # Without a scan, a near tie is settled by the last digits of the positions.
        if not scanned and self.periodogram.rival_share(period_m, _SAME_PERIOD) > _CLOSE_RIVAL:
            return None
        per_m = FittedValue.of(self.draws[:, PER_M])
        return FittedValue(1 / per_m.value, per_m.sd / per_m.value**2)
