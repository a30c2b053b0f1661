"""Regression with a metric of your own: find a receiver from its SNR at eight antenna positions."""

import numpy as np

STOPS_M = np.linspace(0, 10, 8)


def load(noise_db=0.5):
    """The targets are (u, r): metres along the guide, and away from it."""
    rng = np.random.default_rng(0)
    places_m = rng.uniform([0, 1], [10, 4], size=(4000, 2))
    u_m, r_m = places_m.T[:, :, None]
    snr_db = 20 - 10 * np.log10((STOPS_M - u_m) ** 2 + r_m**2)
    snr_db += rng.normal(scale=noise_db, size=snr_db.shape)
    return (snr_db[:3000], places_m[:3000]), (snr_db[3000:], places_m[3000:])


def miss_m(outputs, targets):
    """Nine in ten of the test set are found within this distance."""
    return (outputs - targets).norm(dim=1).quantile(0.9)
