"""The uncertainty of a pattern fit.

An echo or a shadow moves a long stretch of one client's means alike, and a wall near the guide
moves every client's. Neither averages away, and the fit absorbs much of both. So a mean's error is
taken to have three parts: scatter as large as the residuals near it, a slow part of its client's
own, and a slower part that all share. They are carried through the normal equations.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.calibration.channel.pattern_fit import PatternFit, spline_terms

_OWN_STRETCH, _COMMON_STRETCH = 0.05, 0.15
"""The shares of the sweep over which a client's own errors, and the common ones, are alike."""
_OWN_SIZE, _COMMON_SIZE = 2.0, 2.5
"""Their sds, as multiples of the residuals' slow part. These were set on simulated rooms."""
_LEAST_PLACE_SD_M = 0.01
"""A spline misses a pattern's finest lobes, which moves a place by about this much."""
_LEAST_SPARE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class PatternErrors:
    """A client's error is one of its own, plus its `answer` to the error of the shared values."""

    fit: PatternFit
    own: Floats  # (client, 3, 3): a covariance
    answer: Floats  # (client, 3, shared)
    shared: Floats  # (shared, shared): a covariance
    spare_share: float
    """The share of the means that the fit's unknowns leave over."""

    @classmethod
    def of(cls, fit: PatternFit) -> Self:
        table, (_, own_prior, shared_prior) = fit.table, fit.priors
        inverse = fit.inverted(*fit.normal_equations()[:2])
        unknowns = np.sum(~fit.held) + len(shared_prior) - np.sum(inverse.shared * shared_prior)
        spare_share = max(1 - unknowns / table.weight.sum(), _LEAST_SPARE_SHARE)
        slow_db = np.sqrt(table.smoothed(table.smoothed(fit.residual_db) ** 2))
        slow_pull = fit.acting_weight * slow_db / np.sqrt(spare_share)
        white_pull = fit.acting_weight * np.sqrt(fit.local_variance / spare_share)
        along = (table.x_m.mean(axis=0) - table.swept_m[0]) / table.span_m
        own_modes = _OWN_SIZE * _modes(along, _OWN_STRETCH)
        common_modes = _COMMON_SIZE * _modes(along, _COMMON_STRETCH)
        own = (inverse.own * own_prior) @ inverse.own
        from_priors = inverse.answer.mT * own_prior @ inverse.answer
        shared, common = shared_prior + from_priors.sum(axis=0), 0.0
        for some, rows in fit.slopes(table.x_m):
            slow = (rows * slow_pull[some, :, None]).mT
            white = (rows * white_pull[some, :, None]).mT
            pulls = np.concatenate([white, slow @ own_modes, slow @ common_modes], axis=2)
            moves = inverse.own[some] @ pulls[:, :3]
            own[some] += moves @ moves.mT
            on_shared = pulls[:, 3:] + inverse.answer[some].mT @ pulls[:, :3]
            apart, together = np.split(on_shared, [-common_modes.shape[1]], axis=2)
            shared += np.sum(apart @ apart.mT, axis=0)
            common += together.sum(axis=0)
        shared += np.inner(common, common)
        return cls(fit, own, inverse.answer, inverse.shared @ shared @ inverse.shared, spare_share)

    def pattern_sd_db(self, angle: Floats, reference: float) -> Floats:
        """The sd of the pattern at these angles, against its level at the `reference` angle."""
        rows = self._pattern_rows(angle) - self._pattern_rows(np.array([reference]))
        return np.asarray(np.sqrt(np.sum(rows @ self.shared * rows, axis=1).clip(min=0)))

    def covariances(self, reference: float) -> Floats:
        """Each client's covariance of (G, u, ln r), with G taken towards the `reference` angle."""
        answer = self.answer.copy()
        answer[:, 0] += self._pattern_rows(np.array([reference]))
        covariances: Floats = self.own + answer @ self.shared @ answer.mT
        least = _LEAST_PLACE_SD_M**2 * ~self.fit.held
        covariances[:, 1, 1] += least[:, 1]
        covariances[:, 2, 2] += least[:, 2] / np.exp(2 * self.fit.own[:, 2])
        return covariances

    def level_sd_db(self, x_m: Floats) -> Floats:
        """The sd (client, X) of the model's level."""
        variance = np.empty((len(self.own), len(x_m)))
        for some, rows in self.fit.slopes(np.broadcast_to(x_m, variance.shape)):
            own, shared = rows[..., :3], rows[..., 3:] + rows[..., :3] @ self.answer[some]
            variance[some] = np.sum(own @ self.own[some] * own, axis=2)
            variance[some] += np.sum(shared @ self.shared * shared, axis=2)
        return np.asarray(np.sqrt(variance.clip(min=0)))

    def _pattern_rows(self, angle: Floats) -> Floats:
        rows = np.zeros((len(angle), len(self.shared)))
        knots, weights = spline_terms(len(self.shared) - 1, angle)
        rows[np.arange(len(angle)), 1 + knots] = weights
        return rows


def _modes(along: Floats, stretch: float) -> Floats:
    """Shapes (place, mode) whose random sum has an sd of 1, and is alike over `stretch`."""
    bumps = np.exp(-(((along[:, None] - np.arange(0, 1 + stretch, stretch)) / stretch) ** 2))
    return np.asarray(bumps / np.linalg.norm(bumps, axis=1, keepdims=True))
