"""The rays from a mock's pinch to its clients: the direct one, and three echoes."""

import numpy as np
from numpy.typing import NDArray

from pinchlab._arrays import Floats
from pinchlab.mocks.patterns import ANGLES_DEG, pattern_db
from pinchlab.mocks.presets import LIGHT_M_PER_S, PRESETS
from pinchlab.mocks.settings import MockSettings

_HEIGHT_M = (0.8, 1.2)
_WALL_GAP_M = (0.5, 1.5)
_BACKWARD_COSINES = -np.cos(np.radians(ANGLES_DEG))


class Rays:
    """A room with a floor, a side wall behind the clients, and a wall beyond the guide's far end.

    The guide and the clients are `height_m` above the floor. `side_wall_m` is measured from the
    guide, and `end_wall_m` from the feed. An echo is the ray to a client's mirror image.
    """

    def __init__(
        self, settings: MockSettings, u_m: Floats, r_m: Floats, rng: np.random.Generator
    ) -> None:
        walls, beam, directions = rng.spawn(3)
        self._u_m, self._r_m = u_m, r_m
        widest_m = max(PRESETS[settings.preset].r_m[1], float(r_m.max()))
        longest_m = max(settings.guide_length_m, float(u_m.max()))
        self.height_m = walls.uniform(*_HEIGHT_M)
        self.side_wall_m = widest_m + walls.uniform(*_WALL_GAP_M)
        self.end_wall_m = longest_m + walls.uniform(*_WALL_GAP_M)
        # A reflection from a denser medium turns the field over.
        self._strengths = (1.0, *(-echo for echo in settings.echo_strengths))
        gain_db = pattern_db(settings, beam)
        self._pattern = np.ones_like(ANGLES_DEG) if gain_db is None else 10 ** (gain_db / 20)
        self.is_free_space = gain_db is None and not any(settings.echo_strengths)
        """Whether there is only the direct ray, from an isotropic pinch."""
        towards = directions.normal(size=(len(u_m), 3)).T
        self._moves_towards = towards / np.linalg.norm(towards, axis=0)

    def gain(
        self, x_m: Floats, frequency_hz: Floats | float, moved_m: Floats | float = 0.0
    ) -> NDArray[np.complex64]:
        """Return the sum of the rays, over the direct ray of an isotropic pinch.

        It is (positions, clients), or (frequencies, clients) for one position. `moved_m` is how far
        each client has been moved from its place, in a direction of its own.
        """
        direct_m = np.sqrt((self._u_m[:, None] - x_m) ** 2 + self._r_m[:, None] ** 2)
        turns_per_m = frequency_hz / LIGHT_M_PER_S
        real = imaginary = np.zeros((), np.float32)
        for strength, (u_m, r_m) in zip(self._strengths, self._images(moved_m), strict=True):
            if not strength:
                continue
            behind_m = x_m - u_m[:, None]
            path_m = np.sqrt(behind_m**2 + r_m[:, None] ** 2)
            pattern = np.interp(behind_m / path_m, _BACKWARD_COSINES, strength * self._pattern)
            amplitude = (pattern * direct_m / path_m).astype(np.float32)
            turns = (direct_m - path_m) * turns_per_m
            # Without its whole turns a phase fits single precision, whose sines are far quicker.
            phase = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * np.pi)
            real = real + amplitude * np.cos(phase)
            imaginary = imaginary + amplitude * np.sin(phase)
        return np.asarray(real + 1j * imaginary).T

    def _images(self, moved_m: Floats | float) -> list[tuple[Floats, Floats]]:
        """Return the clients and their three images, each as places along and from the guide."""
        along_m, across_m, up_m = moved_m * self._moves_towards
        u_m, across_m = self._u_m + along_m, self._r_m + across_m
        r_m = np.hypot(across_m, up_m)
        return [
            (u_m, r_m),
            (u_m, np.hypot(across_m, 2 * self.height_m + up_m)),
            (u_m, np.hypot(2 * self.side_wall_m - across_m, up_m)),
            (2 * self.end_wall_m - u_m, r_m),
        ]
