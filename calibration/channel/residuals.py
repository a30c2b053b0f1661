"""The loss that a fit minimises, and what its residuals say about the scatter."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.observations import Flags, Observations

CAUCHY_SDS = 2.385  # 95% as efficient as least squares on Gaussian scatter
OUTLIER_SDS = 4.0
LEAST_SCALE_DB = 0.01
HEAVY_SCATTER_DB = 3.0
LEAST_SPARE = 0.5  # a shared parameter takes a fraction of a degree of freedom from each client
_ASSUMED_SCATTER_DB = 1.0
_SHADOWS = 12
_SD_OF_MEDIAN = 1.4826


@dataclass(frozen=True, eq=False)
class FitLoss:
    """Squares or the Cauchy loss, with a scale for each client and a weight for each row."""

    robust: bool
    scale_db: Floats
    weight: Floats

    @classmethod
    def suited_to(cls, seen: Observations, fitted_db: Floats, robust: bool) -> "FitLoss":
        """The loss whose scales and weights suit this fit's residuals."""
        residual_db = seen.level_db - fitted_db
        scale_db = _scales(seen, residual_db)
        if not robust:
            return cls(False, np.full_like(scale_db, np.median(scale_db)), np.ones_like(fitted_db))
        errors = residual_db / scale_db[seen.client]
        shared = _share_of_the_place(seen, errors, ~seen.censored & (np.abs(errors) < OUTLIER_SDS))
        return cls(True, scale_db, 1 / (1 + shared * (np.bincount(seen.point)[seen.point] - 1)))

    def errors(self, seen: Observations, fitted_db: Floats) -> tuple[Floats, Floats]:
        """Each row's error in scales, and how fast that falls as the fitted level rises.

        A reading under the floor costs -2 ln P(level <= floor). Its error is that cost's root.
        """
        slope = 1 / self.scale_db[seen.client]
        errors = (seen.level_db - fitted_db) * slope
        if seen.censored.any():
            margin = np.clip(errors[seen.censored], -1e4, 8)
            errors[seen.censored] = -np.sqrt(-2 * special.log_ndtr(margin))
            slope[seen.censored] *= _hazard(margin) / -errors[seen.censored]
        return errors, slope

    def cost(self, errors: Floats) -> Floats:
        if self.robust:
            return self.weight * CAUCHY_SDS**2 * np.log1p((errors / CAUCHY_SDS) ** 2)
        return self.weight * errors**2

    def reweighted(self, errors: Floats) -> Floats:
        """The weights at which least squares takes a step down this loss."""
        return self.weight / (1 + (errors / CAUCHY_SDS) ** 2) if self.robust else self.weight


@dataclass(frozen=True, eq=False)
class Scatter:
    """Residuals reduced to points, whose errors are close to independent."""

    outlier: Flags  # by row
    heard: Floats  # by row: the weight of a detected reading that is no outlier
    information: Floats  # by row: its weight in the normal equations, per square dB
    error_db: Floats  # by point: the mean residual, over the root of `variance`
    variance: Floats  # by point: relative to a single reading's
    counted: Flags  # by point: it has a detected reading that is no outlier
    spare: Floats  # by client: degrees of freedom
    sd_db: Floats  # by client: of one reading
    pooled_sd_db: Floats  # by client: the same, helped by the other clients
    pooled_spare: Floats
    neighbours: Floats  # by client: the correlation of adjacent points' errors
    run: Floats  # by client: how many adjacent points count as one

    @classmethod
    def of(
        cls, seen: Observations, fitted_db: Floats, loss: FitLoss, unknowns: Floats
    ) -> "Scatter":
        """Measures the scatter about a fit that has `unknowns` parameters for each client."""
        errors, _ = loss.errors(seen, fitted_db)
        scale_db = loss.scale_db[seen.client]
        outlier = loss.robust & (np.abs(errors) > OUTLIER_SDS)
        detected = ~outlier & ~seen.censored
        margin = np.clip((seen.level_db - fitted_db) / scale_db, -OUTLIER_SDS, 8)[seen.censored]
        information = loss.weight * ~outlier / scale_db**2
        information[seen.censored] *= _hazard(margin) * (_hazard(margin) + margin)
        shared = _share_of_the_place(seen, errors, detected)
        if loss.robust and detected.any():
            # Huber's pseudo-residuals: least squares on them errs as the robust fit does.
            shrink = 1 / (1 + (errors / CAUCHY_SDS) ** 2)
            slope = float(np.mean((shrink * (2 * shrink - 1))[detected]))
            errors = errors * shrink / max(slope, 0.3)
        heard = loss.weight * detected
        counted = seen.by_point(heard) > 0
        variance = shared + (1 - shared) / np.maximum(seen.by_point(~outlier), 1)
        error_db = seen.point_mean(errors * scale_db, heard) / np.sqrt(variance)
        spare = np.maximum(seen.points_by_client(counted) - unknowns, 0)
        square = seen.points_by_client(error_db**2) / np.maximum(spare, LEAST_SPARE)
        square = np.maximum(square, LEAST_SCALE_DB**2)
        pooled, pooled_spare = _pool(square, spare)
        points = seen.points_by_client(counted).astype(int)
        series = np.split(error_db[counted], np.cumsum(points[:-1]))
        neighbours, run = np.array([serial_correlation(errors) for errors in series]).T
        # Heavy scatter is multipath, whose slow part the fit absorbs without leaving a residual.
        # Dense readings do not average that part away, so count only a few as independent.
        run = np.where(pooled > HEAVY_SCATTER_DB**2, np.maximum(run, points / _SHADOWS), run)
        return cls(
            outlier=outlier,
            heard=heard,
            information=information,
            error_db=error_db,
            variance=variance,
            counted=counted,
            spare=spare,
            sd_db=np.sqrt(square),
            pooled_sd_db=np.sqrt(pooled),
            pooled_spare=pooled_spare,
            neighbours=neighbours,
            run=run,
        )

    def effective_sd_db(self, common: float = 0.0) -> Floats:
        """The sd to propagate, widened so that 1.96 of the resulting sds make a 95% interval.

        `common` is the share of the variance that all clients have in common at a stop. Other
        clients tell nothing new about that share.
        """
        spare = 1 / (common**2 / np.maximum(self.spare, 1) + (1 - common**2) / self.pooled_spare)
        spare = np.maximum(spare / self.run, np.minimum(spare, 4))
        widened: Floats = self.pooled_sd_db * np.sqrt(self.run) * special.stdtrit(spare, 0.975)
        return widened / 1.96


def serial_correlation(values: Floats) -> tuple[float, float]:
    """The correlation of neighbours, and the factor by which memory raises a mean's variance."""
    count = len(values)
    if count < 4 or not values.any():
        return 0.0, 1.0
    lags = np.correlate(values, values, "full")[count : count + count // 2] / (values @ values)
    clear = np.logical_and.accumulate(lags > 1.5 / math.sqrt(count))
    return float(lags[0]), 1 + 2 * float(lags[clear].sum())


def robust_sd(errors: Floats) -> float:
    """The sd of errors about 0, estimated from their median size."""
    return _SD_OF_MEDIAN * float(np.median(np.abs(errors)))


def bend_db(x_m: Floats, level_db: Floats) -> float:
    """The rms of a smooth departure from a straight line; 0 if the scatter could have made it."""
    degree = min(4, len(np.unique(x_m)) - 3)
    if degree < 2:
        return 0.0
    shapes = np.linalg.qr(np.vander(x_m - x_m.mean(), degree + 1, increasing=True))[0]
    parts, spare = shapes.T @ level_db, len(x_m) - degree - 1
    bent, rest = parts[2:] @ parts[2:], np.sum((level_db - shapes @ parts) ** 2)
    chance = special.fdtrc(degree - 1, spare, bent / (degree - 1) / max(rest / spare, 1e-12))
    return math.sqrt(bent / len(x_m)) if chance < 0.01 else 0.0


def _hazard(margin: Floats) -> Floats:
    hazard: Floats = math.sqrt(2 / math.pi) / special.erfcx(-margin / math.sqrt(2))
    return hazard


def _scales(seen: Observations, residual_db: Floats) -> Floats:
    """A robust sd for each client, drawn towards the others' where it has few points."""
    points = seen.positions(~seen.censored)
    client, sizes = seen.client[~seen.censored], np.abs(residual_db[~seen.censored])
    counts = np.bincount(client)
    # A fit can pass through as many points as it has unknowns: take the median of the rest.
    rank = np.minimum(counts * (0.5 + 0.5 * seen.unknowns / points), counts - 1).astype(int)
    order = np.argsort(client + sizes / (sizes.max() + 1) / 2)
    middle = sizes[order[np.cumsum(counts) - counts + rank]]
    logs = np.log(np.maximum(_SD_OF_MEDIAN * middle, LEAST_SCALE_DB))
    spare = np.maximum(points - seen.unknowns, 0)
    typical = np.median(logs)
    scale_db: Floats = np.exp(typical + (logs - typical) * spare / (spare + 8))
    return scale_db


def _share_of_the_place(seen: Observations, errors: Floats, used: Flags) -> float:
    """The share of a reading's variance that reading again at the same place does not remove."""
    counts = seen.by_point(used)
    repeats, filled = counts.sum() - np.count_nonzero(counts), counts > 0
    spare = np.count_nonzero(counts) - seen.unknowns.sum()
    if repeats < 3 or spare < 1:
        return 1.0
    means = seen.point_mean(errors, used.astype(float))
    within = np.sum(used * (errors - means[seen.point]) ** 2) / repeats
    between = np.sum(means**2) / spare - within * np.mean(1 / counts[filled])
    return float(np.clip(between / max(between + within, 1e-12), 0.05, 1)) if within else 1.0


def _pool(square: Floats, spare: Floats) -> tuple[Floats, Floats]:
    """Each client's variance and degrees of freedom, after borrowing from clients like it."""
    known = spare >= LEAST_SPARE
    if not known.any():
        return np.full_like(square, _ASSUMED_SCATTER_DB**2), np.full_like(square, 2)
    # Empirical Bayes: variances that differ no more than chance explains are taken as equal.
    excess = np.var(np.log(square[known])) - np.mean(special.polygamma(1, spare[known] / 2))
    borrowed = np.minimum(2 / max(excess, 0.04), spare.sum() - spare)
    typical = np.average(square[known], weights=spare[known])
    if excess > 0.04:
        bias = special.digamma(spare[known] / 2) - np.log(spare[known] / 2)
        typical = min(typical, np.exp(np.mean(np.log(square[known]) - bias)))
    total = np.maximum(spare + borrowed, 1e-9)
    return (spare * square + borrowed * typical) / total, np.maximum(total, 1)
