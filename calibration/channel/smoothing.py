"""The `measured` model: a penalised cubic spline for each client, as stiff as REML finds best."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.observations import Flags, Observations
from pinchlab.calibration.channel.residuals import FitLoss, Scatter
from pinchlab.calibration.result import Curve

_MOST_SEGMENTS = 40
_CURVE_POINTS = 201
_STIFFNESSES = np.geomspace(1e-4, 1e7, 45)[:, None]


@dataclass(frozen=True, eq=False)
class _Spline:
    """One client's penalised cubic spline."""

    first_m: float
    last_m: float
    coefficients: Floats
    spread: Floats  # times its transpose: the coefficients' covariance at unit scatter
    unknowns: float

    @classmethod
    def through(cls, x_m: Floats, level_db: Floats, weight: Floats) -> "_Spline":
        size = min(2 * len(x_m), _MOST_SEGMENTS) + 3
        count = max(int(np.sum(weight > 0.2)), 3)  # an outlier says nothing of the scatter
        basis, mean_db = _basis(x_m, x_m[0], x_m[-1], size), np.average(level_db, weights=weight)
        normal = basis.T @ (weight[:, None] * basis)
        bends = np.diff(np.eye(size), 2, axis=0)
        # In this basis both the data and the penalty are diagonal, so every stiffness is cheap.
        # (SciPy's eigh would do this in one call, but its thread pool fights with NumPy's.)
        whiten = np.linalg.inv(np.linalg.cholesky(normal + bends.T @ bends))
        share, modes = np.linalg.eigh(whiten @ normal @ whiten.T)
        share, modes = share.clip(0, 1), whiten.T @ modes
        seen = modes.T @ (basis.T @ (weight * (level_db - mean_db)))
        divisors = share + _STIFFNESSES * (1 - share)
        squares = weight @ (level_db - mean_db) ** 2 - np.sum(seen**2 / divisors, axis=1)
        unknowns = np.sum(share / divisors, axis=1)
        score = (count - 2) * np.log(np.maximum(squares, 1e-9)) + np.log(divisors).sum(axis=1)
        score -= (size - 2) * np.log(_STIFFNESSES[:, 0])
        best = np.argmin(np.where(unknowns > max(count - 1.5, 2.1), np.inf, score))
        coefficients = modes @ (seen / divisors[best]) + mean_db
        return cls(x_m[0], x_m[-1], coefficients, modes / np.sqrt(divisors[best]), unknowns[best])

    def basis(self, x_m: Floats) -> Floats:
        return _basis(x_m, self.first_m, self.last_m, len(self.coefficients))

    def table(self) -> tuple[Floats, Floats]:
        x_m = np.linspace(self.first_m, self.last_m, _CURVE_POINTS)
        return x_m, self.basis(x_m) @ self.coefficients


def _basis(x_m: Floats, first_m: float, last_m: float, size: int) -> Floats:
    knots = (x_m[:, None] - first_m) / (last_m - first_m) * (size - 3)
    away = np.abs(knots + 1 - np.arange(size))
    wide, narrow = np.maximum(2 - away, 0), np.maximum(1 - away, 0)
    values: Floats = (wide * wide * wide - 4 * narrow * narrow * narrow) / 6
    return values


@dataclass(frozen=True, eq=False)
class SplineFit:
    """A spline for each client, fitted to the observations."""

    seen: Observations
    loss: FitLoss
    targets_db: Floats
    weight: Floats
    splines: tuple[_Spline, ...] = ()

    @property
    def unknowns(self) -> Floats:
        return np.array([spline.unknowns for spline in self.splines])

    def fitted_db(self) -> Floats:
        return np.concatenate(
            [
                np.interp(self.seen.x_m[self.seen.rows(client)], *spline.table())
                for client, spline in enumerate(self.splines)
            ]
        )

    def without(self, held_out: Flags) -> Floats:
        """Every row's level as predicted by a fit that did not see the rows held out."""
        return _solved(replace(self, weight=self.weight * ~held_out)).fitted_db()

    def curves(self, scatter: Scatter) -> list[Curve]:
        seen = self.seen
        # The scatter of a point whose weight is 1.
        unit = seen.points_by_client(scatter.variance * seen.by_point(self.weight))
        unit /= np.bincount(seen.point_client)
        sds_db = scatter.effective_sd_db() * np.sqrt(np.maximum(unit, 1))
        curves = []
        for spline, sd_db in zip(self.splines, sds_db, strict=True):
            x_m, level_db = spline.table()
            band_db = sd_db * np.linalg.norm(spline.basis(x_m) @ spline.spread, axis=1)
            curves.append(
                Curve(
                    x_m=x_m.tolist(),
                    level_db=level_db.round(4).tolist(),
                    sd_db=band_db.round(4).tolist(),
                    correlation_m=(spline.last_m - spline.first_m) / spline.unknowns / 2,
                )
            )
        return curves


def fit_smoothed(seen: Observations, robust: bool) -> SplineFit:
    """Fits a spline to each client's levels, by iteratively reweighted least squares."""
    # A running median starts the robust fit, since a spline would follow a dip.
    fitted_db = np.concatenate(
        [
            ndimage.median_filter(seen.level_db[seen.rows(client)], 5, mode="mirror")
            for client in range(len(seen.names))
        ]
    )
    loss = FitLoss.suited_to(seen, fitted_db, robust)
    loss = replace(loss, scale_db=np.maximum(2 * loss.scale_db, 1.5))
    for _ in range(4 if robust or seen.censored.any() else 1):
        errors, slope = loss.errors(seen, fitted_db)
        certainty = (slope * loss.scale_db[seen.client]) ** 2
        weight = np.maximum(loss.reweighted(errors) * certainty, 1e-6)
        fit = _solved(SplineFit(seen, loss, fitted_db + errors / slope, weight))
        fitted_db = fit.fitted_db()
        loss = FitLoss.suited_to(seen, fitted_db, robust)
        # A spline misses a sharp peak by more than it misses the rest. That is no outlier.
        loss = replace(loss, scale_db=np.maximum(loss.scale_db, 0.5))
    return replace(fit, loss=loss)


def _solved(fit: SplineFit) -> SplineFit:
    seen = fit.seen
    points = np.stack(
        [
            seen.point_mean(seen.x_m, fit.weight),
            seen.point_mean(fit.targets_db, fit.weight),
            seen.by_point(fit.weight),
        ]
    )
    clients = np.split(points, np.cumsum(np.bincount(seen.point_client))[:-1], axis=1)
    return replace(fit, splines=tuple(_Spline.through(*own[:, own[2] > 0]) for own in clients))
