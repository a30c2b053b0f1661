"""What the differences between receivers say of their places.

The standing wave and the guide's loss move every receiver's level alike, so the differences at a
stop are free of both. A *vector* holds each client's own values in turn, then the shared ones, of
which the first is the loss.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.equation import LOSS
from pinchlab.calibration.channel.observations import Ints
from pinchlab.calibration.channel.parametric import ParametricFit
from pinchlab.calibration.channel.residuals import (
    LEAST_SCALE_DB,
    FitLoss,
    robust_sd,
    serial_correlation,
)

_GAIN_SD_DB = 30.0
_UNKNOWN_SCATTER_DB = 1.0
_OUTLIER_SDS = 5.0


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A guided fit, linearised and solved on the differences between the receivers.

    The loss is left as it is, and censored readings are ignored.
    """

    fit: ParametricFit
    stop: Ints
    """By row."""
    trust: Floats
    """By row: under 1 for a reading that disagrees with the other receivers'."""
    step: Floats
    """To the vector that suits the differences best."""
    covariance: Floats
    mean_slopes: Floats
    """(stop, vector): how the receivers' mean level moves."""
    own_db: float | None
    """The scatter that is not shared; None if too few stops have two receivers."""
    own_pattern: float
    """The correlation of that scatter between adjacent stops."""

    @classmethod
    def of(cls, fit: ParametricFit) -> "Contrasts":
        assert fit.free[0] == LOSS
        seen, stop = fit.seen, np.unique(fit.seen.x_m, return_inverse=True)[1]
        residual_db, slopes = seen.level_db - fit.fitted_db(), _slopes(fit)
        trust = _trust(residual_db, stop, np.where(seen.censored, 1e-6, 1.0))

        def apart(values: Floats, weight: Floats) -> Floats:
            return np.asarray(values - mean_by_stop(values, stop, weight)[stop])

        def means_of_slopes(weight: Floats) -> Floats:
            shares = weight / np.bincount(stop, weight)[stop]
            return np.asarray(
                (sparse.csr_array((shares, (stop, np.arange(len(stop))))) @ slopes).toarray()
            )

        weight = (
            trust * FitLoss.suited_to(seen, seen.level_db - apart(residual_db, trust), True).weight
        )
        means = means_of_slopes(weight)
        normal = (slopes.T @ (slopes * weight[:, None])).toarray()
        normal -= means.T @ (means * np.bincount(stop, weight)[:, None])
        pull = slopes.T @ (weight * apart(residual_db, weight))
        step = np.zeros_like(pull)
        # The scatter is what the step leaves, and the step depends a little on the scatter.
        for _ in range(2):
            left_db = apart(residual_db - slopes @ step, weight)
            own_db, own_pattern, sd_db = _own_scatter(fit, stop, left_db, weight)
            step, covariance = _solved(fit, normal / sd_db**2, pull / sd_db**2)
        return cls(fit, stop, trust, step, covariance, means_of_slopes(trust), own_db, own_pattern)


def mean_by_stop(values: Floats, stop: Ints, weight: Floats) -> Floats:
    return np.asarray(np.bincount(stop, weight * values) / np.bincount(stop, weight))


def as_vector(values: Floats) -> Floats:
    """Turns a fit's (parameter, client) array into one vector."""
    return np.concatenate([values[:3].T.ravel(), values[3:, 0]])


def as_values(vector: Floats, clients: int) -> Floats:
    """The inverse of `as_vector`."""
    shared = np.repeat(vector[3 * clients :, None], clients, axis=1)
    return np.concatenate([vector[: 3 * clients].reshape(-1, 3).T, shared])


def _slopes(fit: ParametricFit) -> sparse.csr_array:
    """The derivatives of each row's level by each element of the vector."""
    gradient, client = fit.gradient(), fit.seen.client
    gradient[3] = 0
    rows = np.broadcast_to(np.arange(len(client)), gradient.shape)
    columns = np.arange(len(gradient))[:, None] + 3 * client
    columns[3:] += 3 * (client.max() - client)
    return sparse.csr_array((gradient.ravel(), (rows.ravel(), columns.ravel())))


def _trust(residual_db: Floats, stop: Ints, most: Floats) -> Floats:
    trust, in_company = most, np.bincount(stop)[stop] > 1
    if not in_company.any():
        return trust
    for _ in range(8):
        size_db = np.abs(residual_db - mean_by_stop(residual_db, stop, trust)[stop])
        limit_db = _OUTLIER_SDS * max(robust_sd(size_db[in_company]), LEAST_SCALE_DB)
        trust = most * (limit_db / np.maximum(size_db, limit_db)) ** 2
    return trust


def _solved(fit: ParametricFit, normal: Floats, pull: Floats) -> tuple[Floats, Floats]:
    """The step and its covariance, under the fit's own weak prior."""
    limits, clients = fit.limits, len(fit.seen.names)
    precision, prior = limits.precision.copy(), limits.centre.copy()
    precision[0], prior[0] = _GAIN_SD_DB**-2, fit.values[0]
    precision[3:] *= clients
    free = as_vector(limits.low) < as_vector(limits.high)
    free[3 * clients] = False
    covariance, block = np.zeros_like(normal), np.ix_(free, free)
    covariance[block] = np.linalg.inv((normal + np.diag(as_vector(precision)))[block])
    return covariance @ (pull + as_vector(precision * (prior - fit.values))), covariance


def _own_scatter(
    fit: ParametricFit, stop: Ints, own_db: Floats, weight: Floats
) -> tuple[float | None, float, float]:
    """The scatter that the receivers do not share: its sd, its correlation, and a widened sd.

    The last is for propagating errors, and grows if residuals are few or correlated.
    """
    seen = fit.seen
    receivers = np.bincount(np.unique(stop * len(seen.names) + seen.client) // len(seen.names))
    weight = np.where(receivers[stop] > 1, weight, 0.0)
    spare = weight @ (1 - 1 / np.bincount(stop)[stop]) - seen.unknowns.sum() + 1
    if spare < 3:
        return None, 0.0, _UNKNOWN_SCATTER_DB
    sd_db = max(math.sqrt(weight @ own_db**2 / spare), LEAST_SCALE_DB)
    points = np.split(seen.point_mean(own_db, weight), np.cumsum(np.bincount(seen.point_client)))
    pattern, run = np.mean([serial_correlation(each) for each in points[:-1]], axis=0)
    return sd_db, float(pattern), sd_db * math.sqrt(run) * special.stdtrit(spare, 0.975) / 1.96
