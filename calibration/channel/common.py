"""A guided fit with the standing wave set apart.

The differences between receivers locate them. What is left, averaged over them, is the series that
a riding probe would have read, and the ripple's fit takes it from there.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinchlab._arrays import Floats, covariance_root
from pinchlab.calibration.channel.contrasts import Contrasts, as_values, as_vector, mean_by_stop
from pinchlab.calibration.channel.equation import LOSS
from pinchlab.calibration.channel.observations import Ints
from pinchlab.calibration.channel.parametric import ParametricFit
from pinchlab.calibration.channel.residuals import LEAST_SCALE_DB, robust_sd
from pinchlab.calibration.ripple import trials
from pinchlab.calibration.ripple.posterior import FittedValue, Posterior
from pinchlab.calibration.ripple.series import Series

MOST_RECEIVERS = 64

_OUTLIER_SDS = 7.0
_LEAST_OUTLIER_DB = 1.0
_MOST_DOUBTS = 14
_MOST_PASSES = 10
_SMALL_STRIDE = 0.1

Periods = tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class RippleSeparatedFit:
    """A guided fit whose residuals, as far as the receivers share them, are fitted as ripple."""

    fit: ParametricFit
    contrasts: Contrasts
    posterior: Posterior
    dropped: tuple[int, ...]
    """The stops that lie far off the wave, for all receivers."""
    loadings: Floats
    """The contrasts' error is these times normal numbers. The series' doubts come first."""
    settled: bool = False
    """If not, the receivers' places kept moving, and the intervals mean nothing."""

    @classmethod
    def of(cls, fit: ParametricFit) -> "RippleSeparatedFit":
        """The fit with the shared residuals treated as noise. `with_ripple` then fits them."""
        # The plain fit has bent the receivers' curves to follow the ripple. Unbend them first.
        for _ in range(_MOST_PASSES):
            if (contrasts := Contrasts.of(fit)).own_db is None:
                break
            fit, stride = _moved(fit, as_vector(fit.values) + contrasts.step)
            if stride < 0.02:
                break
        return _settled(fit, (), None)

    def with_ripple(self, periods_m: tuple[float, float]) -> "RippleSeparatedFit":
        """Fits the standing wave, with a period in this range, leaving out stops far off it."""
        found = _settled(self.fit, (), periods_m)
        for _ in range(2):
            if wild := found._wild_stops():
                found = _settled(found.fit, (*found.dropped, *wild), periods_m)
        return found

    @property
    def kept(self) -> Ints:
        """The stops of the series."""
        return np.delete(np.arange(len(self.contrasts.mean_slopes)), self.dropped)

    @property
    def loss(self) -> FittedValue:
        return FittedValue.of(self.posterior.draws[:, trials.LOSS])

    @property
    def vector(self) -> Floats:
        """The likeliest parameter vector whose loss is not negative."""
        return np.asarray(np.median(self._draws, axis=0) - min(self.loss.value, 0) * self._by_loss)

    @property
    def covariance(self) -> Floats:
        """The covariance of the parameter vector.

        The loss has heavy tails where stops alias, so it gets the sd of its 95% interval.
        """
        change = self.loss.sd**2 - self.posterior.draws[:, trials.LOSS].var(ddof=1)
        with_loss = change * np.outer(self._by_loss, self._by_loss)
        rest = self.loadings[:, self.posterior.series.nuisance.shape[1] :]
        return np.asarray(np.cov(self._draws.T) + with_loss + rest @ rest.T)

    def shared_db(self) -> Floats:
        """By row: the receivers' mean residual at its stop. A lone one shares only the wave."""
        contrasts, residual_db = self.contrasts, self.fit.seen.level_db - self.fit.fitted_db()
        shared_db = mean_by_stop(residual_db, contrasts.stop, contrasts.trust)
        if contrasts.own_db is None:
            shared_db[self.kept] -= self.posterior.residual_db
        shared_db[list(self.dropped)] = 0
        return shared_db[contrasts.stop]

    @cached_property
    def _draws(self) -> Floats:
        """(draw, vector), as far as the series tells of it."""
        numbers = self.posterior.draws[:, trials.NUISANCE :]
        centre = as_vector(self.contrasts.fit.values) + self.contrasts.step
        vectors: Floats = centre + numbers @ self.loadings[:, : numbers.shape[1]].T
        vectors[:, 3 * len(self.fit.seen.names)] = self.posterior.draws[:, trials.LOSS]
        return vectors

    @cached_property
    def _by_loss(self) -> Floats:
        """How the vector moves with the loss."""
        losses = self.posterior.draws[:, trials.LOSS]
        steps = losses - losses.mean()
        return np.asarray(steps @ (self._draws - self._draws.mean(axis=0)) / (steps @ steps))

    def _wild_stops(self) -> list[int]:
        size_db = np.abs(self.posterior.residual_db)
        limit_db = max(_OUTLIER_SDS * robust_sd(size_db), _LEAST_OUTLIER_DB)
        # A wild stop drags its neighbours' fit along, so only the worst go at a time.
        wild = (size_db > max(limit_db, size_db.max() / 2)) & (len(size_db) > 8)
        return list(self.kept[wild].tolist())


def _moved(fit: ParametricFit, vector: Floats) -> tuple[ParametricFit, float]:
    """Moves the fit towards `vector`, but no further than its linearisation holds.

    Also returns the length of the whole step, as a multiple of that limit.
    """
    low, high = fit.limits.low, fit.limits.high
    step = np.clip(as_values(vector, len(fit.seen.names)), low, high) - fit.values
    stride = float(np.max(np.abs(step[1:3]) / [[0.15 * fit.seen.span_m], [0.5]]))
    return replace(fit, values=np.clip(fit.values + step / max(stride, 1), low, high)), stride


def _settled(
    fit: ParametricFit, dropped: tuple[int, ...], periods_m: Periods
) -> RippleSeparatedFit:
    """Linearise again at each new answer, until the receivers stop moving."""
    for _ in range(_MOST_PASSES):
        found = _linearised(Contrasts.of(fit), dropped, periods_m)
        fit, stride = _moved(fit, found.vector)
        if stride < (_SMALL_STRIDE if periods_m else 0.02):
            break
    return replace(found, fit=fit, settled=stride < 3 * _SMALL_STRIDE)


def _linearised(
    contrasts: Contrasts, dropped: tuple[int, ...], periods_m: Periods
) -> RippleSeparatedFit:
    fit, stop = contrasts.fit, contrasts.stop
    residual_db = fit.seen.level_db - fit.fitted_db()
    columns = np.unique(fit.seen.x_m), mean_by_stop(residual_db, stop, contrasts.trust)
    x_m, common_db, slopes = (np.delete(c, dropped, 0) for c in (*columns, contrasts.mean_slopes))
    level_db = common_db - slopes @ contrasts.step - fit.shared[LOSS] * x_m
    root = covariance_root(contrasts.covariance)
    padding = np.zeros((max(len(root) - len(x_m), 0), len(root)))
    _, sizes, turn = np.linalg.svd(np.vstack([slopes @ root, padding]), full_matrices=False)
    loadings = root @ turn.T
    least_db = max((contrasts.own_db or 0) / math.sqrt(len(stop) / len(x_m)), LEAST_SCALE_DB)
    doubts = slopes @ loadings[:, : min(np.sum(sizes > 0.05 * least_db), _MOST_DOUBTS)]
    posterior = Posterior.of(Series(x_m, level_db, doubts, least_db), periods_m)
    return RippleSeparatedFit(fit, contrasts, posterior, dropped, loadings)
