"""The joint uncertainty of a parametric fit.

A standing wave moves every client's level together at a stop, so more clients do not average it
away. The scatter is therefore split into a part common to a place and a part of each client's own,
and both are carried through the fit's own normal equations (a sandwich estimate).
"""

from dataclasses import dataclass

import numpy as np

from pinchlab._arrays import Floats, covariance_root
from pinchlab.calibration.channel.parametric import ParametricFit, eliminate, normal_matrices
from pinchlab.calibration.channel.residuals import Scatter

_SMOOTH_MODES = 3
_JOINT_MODES = 6


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The errors of a fit's parameters, as multiples of independent standard normal numbers.

    `ClientFit` describes the form.
    """

    own: Floats  # (client, 3 numbers, own parameter)
    own_by_shared: Floats  # (client, shared numbers, own parameter)
    shared: Floats  # (shared parameter, shared numbers)
    free: tuple[int, ...]
    common_db: float | None

    @classmethod
    def of_covariance(
        cls, covariance: Floats, free: tuple[int, ...], common_db: float
    ) -> "Uncertainty":
        """From the covariance of each client's own values in turn, and then the shared ones."""
        own, shared = np.split(root := covariance_root(covariance), [len(root) - len(free)])
        alike = own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-300)
        basis = np.linalg.qr(np.vstack([shared, np.linalg.svd(alike)[2][:_JOINT_MODES]]).T)[0]
        own = own.reshape(-1, 3, len(root))
        rest = own - own @ basis @ basis.T
        own_root = covariance_root(rest @ rest.mT)
        return cls(own_root.mT, (own @ basis).mT, shared @ basis, free, common_db)

    def allowing_for(self, fit: ParametricFit, rival: ParametricFit) -> "Uncertainty":
        """Add the step to a richer model that the data could not rule out, as one more sd."""
        free = list(rival.free)
        shared = np.zeros((len(free), self.shared.shape[1] + 1))
        shared[[free.index(index) for index in self.free], :-1] = self.shared
        shared[:, -1] = rival.shared[free] - fit.shared[free]
        step = (rival.values[:3] - fit.values[:3]).T[:, None]
        own_by_shared = np.concatenate([self.own_by_shared, step], axis=1)
        return Uncertainty(self.own, own_by_shared, shared, rival.free, self.common_db)


def propagate(fit: ParametricFit, scatter: Scatter) -> Uncertainty:
    """Carries the readings' scatter through the fit to its parameters."""
    seen, precision = fit.seen, fit.limits.precision
    gradient = fit.gradient()
    prior = precision.T[:, None] * np.eye(len(precision))
    normal = normal_matrices(seen, gradient, scatter.information) + prior
    inverse, answer, complement = eliminate(normal, (fit.limits.low < fit.limits.high).T)

    def by_place(values: Floats) -> Floats:
        table = np.zeros((len(seen.names), len(values), seen.place.max() + 1))
        table[seen.point_client, :, seen.place[seen.first_rows]] = values.T
        return table

    pulls = by_place(seen.by_point(gradient * scatter.information))
    common = _common_share(
        by_place(scatter.error_db[None] / scatter.pooled_sd_db[seen.point_client])[:, 0],
        by_place(seen.by_point(scatter.information)[None] * scatter.counted)[:, 0],
        covariance_root(inverse).mT @ pulls[:, :3],
    )
    # How one sd of error at each point moves the parameters.
    sd_db = scatter.effective_sd_db(common or 0.0)[seen.point_client] * np.sqrt(scatter.variance)
    pulls *= by_place(sd_db[None])
    own = inverse @ pulls[:, :3]
    shared = complement @ (pulls[:, 3:] + answer.mT @ pulls[:, :3])
    alone = 1 - (common or 0.0)
    own_covariance = alone * own @ own.mT + inverse @ prior[:, :3, :3] @ inverse
    from_prior = np.sum(prior[:, 3:, 3:] + answer.mT @ prior[:, :3, :3] @ answer, axis=0)
    root = covariance_root(
        alone * np.sum(shared @ shared.mT, axis=0) + complement @ from_prior @ complement
    )
    shared = np.concatenate([root, np.sqrt(1 - alone) * shared.sum(axis=0)], axis=1)
    own = np.pad(np.sqrt(1 - alone) * own, ((0, 0), (0, 0), (len(root), 0))) + answer @ shared

    # A number for every place would bloat the file. Keep those that move the shared parameters or
    # all curves alike, and fold the rest into each client's own error.
    modes = np.vander(np.linspace(-1, 1, pulls.shape[2]), _SMOOTH_MODES if common else 0)
    basis = np.linalg.qr(np.hstack([shared.T, np.pad(modes, ((len(root), 0), (0, 0)))]))[0]
    rest = own - own @ basis @ basis.T
    own_root = covariance_root(own_covariance + rest @ rest.mT)
    typical_db = float(np.median(scatter.pooled_sd_db))
    return Uncertainty(
        own_root.mT,
        (own @ basis).mT,
        shared @ basis,
        fit.free,
        None if common is None else typical_db * common**0.5,
    )


def _common_share(errors: Floats, weight: Floats, whitened: Floats) -> float | None:
    """The correlation of two clients' errors at one place; None if too few share a place.

    Each client's fit has absorbed a different part of the common error. The divisor allows for it.
    """
    present = weight > 0
    if np.sum(present.sum(axis=0) > 1) < 4:
        return None
    hats = whitened * (present / np.sqrt(np.where(present, weight, 1)))[:, None]
    stacked = hats.reshape(-1, hats.shape[2])
    total = np.diag(present.sum(axis=0)) - stacked.T @ stacked
    each = present.sum() - 2 * np.sum(hats**2) + np.sum((hats @ hats.mT) ** 2)
    pairs, squares = np.sum(total**2) - each, np.sum(errors**2)
    if pairs < 1 or each < 1 or not squares:
        return None
    products = np.sum(errors.sum(axis=0) ** 2) - squares
    return float(np.clip(products / pairs / (squares / each), 0, 1))
