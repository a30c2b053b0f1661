"""The gain of a mock's pinch at each angle from the guide's axis. 0° points away from the feed."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.mocks.settings import Beam, MockSettings
from pinchlab.mocks.tables import read_pattern

ANGLES_DEG = np.linspace(0, 180, 1801)
_DRAWN_BEAM_DEG = (30.0, 36.0)


def pattern_db(settings: MockSettings, rng: np.random.Generator) -> Floats | None:
    """Return the gain at each of `ANGLES_DEG`, or None for a pinch that is isotropic."""
    pattern = settings.pinch_pattern
    if pattern == "none":
        return None
    if pattern == "beam":
        beam = settings.beam or Beam()
        return _beam_db(beam, beam.angle_deg or rng.uniform(*_DRAWN_BEAM_DEG))
    return np.interp(ANGLES_DEG, *read_pattern(pattern))


def _beam_db(beam: Beam, peak_deg: float) -> Floats:
    """A forward lobe, its weaker mirror image, and a floor.

    A slow wave of index 1 / cos(peak) radiates sin θ / (1 - cos(peak) cos θ), which is largest at
    the peak. That shape is raised to the power that gives the stated level at broadside.
    """
    angle, peak = np.radians(ANGLES_DEG), np.radians(peak_deg)
    shape = np.sin(angle) * np.sin(peak) / (1 - np.cos(angle) * np.cos(peak))
    lobe_db = beam.broadside_db * np.log(np.maximum(shape, 1e-12)) / np.log(np.sin(peak))
    lobes_db = np.maximum(lobe_db, lobe_db[::-1] + beam.back_db)
    return np.asarray(beam.gain_db + np.maximum(lobes_db, beam.floor_db))
