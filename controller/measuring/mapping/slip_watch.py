"""Says when a pass must stop, before a carriage that has slipped runs out of rail. No I/O."""

import numpy as np

from pinchlab._arrays import Floats
from pinchlab.controller.measuring.comparing import CLIENTS_TO_LOCATE
from pinchlab.controller.measuring.mapping.agreement import is_heard, noise_variance
from pinchlab.controller.measuring.mapping.matching import Match
from pinchlab.controller.measuring.mapping.stretch import with_shallow_fades

_BLOCKAGE_EDGES = 2
"""A blockage spoils the two windows that hold its edges, but a stall spoils them all."""
_STILL_STEPS = 100
_STRIDE_STEPS = 25
_CLEAR_FADES_DB = 1.0
_CLEARLY_MORE = 15.0
_NOISE_MARGIN = 3.0


class SlipWatch:
    """Follows the matches of one window after another in a pass, and says when to stop it."""

    def __init__(self, can_home: bool) -> None:
        self._can_home = can_home
        self._bad_windows = 0
        self._amid_new_fades = False
        self.slip_m: float | None = None
        """The size of the slip, once it is known."""

    def must_stop(self, match: Match) -> bool:
        slipped = match.verdict == "slipped"
        # Of many windows with new fades, one may fit elsewhere by chance.
        if slipped and not self._amid_new_fades:
            self.slip_m = match.shift_m
        self._amid_new_fades = bool((match.agreement.heard & ~match.agreement.same_fades).any())
        # Homing only costs time, but with no switch the mean levels alone must not end a run.
        is_bad = slipped or match.has_new_fades or (match.is_doubtful and self._can_home)
        self._bad_windows = self._bad_windows + 1 if is_bad else 0
        return self.slip_m is not None or self._bad_windows > _BLOCKAGE_EDGES


def shows_a_standstill(level_db: Floats, floor_db: Floats) -> bool:
    """Whether every client's fades end at once, as they do when the motor stalls altogether.

    This needs no earlier pass, so it also guards the first. `level_db` is (steps, clients).
    """
    for first in range(0, len(level_db) - 2 * _STILL_STEPS + 1, _STRIDE_STEPS):
        halves_db = np.split(level_db[first : first + 2 * _STILL_STEPS], 2)
        heard = is_heard(halves_db[0], floor_db) & is_heard(halves_db[1], floor_db)
        fades = [with_shallow_fades(half_db[:, heard]).var(axis=0) for half_db in halves_db]
        # Clients that share a tone read alike, and count once.
        if len(np.unique(fades[0].round(3))) < CLIENTS_TO_LOCATE:
            continue
        for still, moving in ((0, 1), (1, 0)):
            is_noise = fades[still] < _NOISE_MARGIN * noise_variance(halves_db[still][:, heard])
            least = max(_CLEAR_FADES_DB**2, _CLEARLY_MORE * float(np.median(fades[still])))
            if is_noise.all() and np.median(fades[moving]) > least:
                return True
    return False
