"""Which scheme a client uses next, from its SNR, its losses and the antenna's way. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pinchlab.fl_runtime.air.protocol import Scheme

MARGIN_DB = 1.0
_MOVING_MARGIN_DB = 2.0
_STEADY_DB = 1.0
_RISE_DB = 0.7
_FIRST_WAIT, _LONGEST_WAIT = 16, 256


class Forecast(NamedTuple):
    """What the calibration expects of a client, with the antenna where it now is."""

    snr_db: float | None = None
    x_m: float | None = None
    moving: bool = False


@dataclass
class _Ban:
    """A scheme failed at an SNR that should have done, as it will with an echo or phase noise."""

    below_db: float
    wait: int
    left: int
    """Good grants until it is tried again."""


class SchemeChoice:
    def __init__(self, ladder: Sequence[Scheme]) -> None:
        self._ladder = ladder
        self._bans: dict[int, _Ban] = {}
        self._heard_db: float | None = None
        self._then = Forecast()
        self.is_blind = False
        """Nothing came of its last grant."""

    def choose(self, now: Forecast) -> Scheme:
        chosen, snr_db = self._ladder[0], self._snr_db(now)
        if snr_db is None or self.is_blind:
            return chosen
        margin_db = _MOVING_MARGIN_DB if now.moving else MARGIN_DB
        for scheme in self._ladder[1:]:
            ban = self._bans.get(scheme.index)
            if snr_db < scheme.snr_db + margin_db or (ban and ban.left and snr_db < ban.below_db):
                break
            chosen = scheme
        return chosen

    def note_snr(self, snr_db: float | None, then: Forecast) -> None:
        """None if no burst was heard."""
        self.is_blind = snr_db is None
        if snr_db is None:
            return
        if (known_db := self._heard_db) is not None and then.x_m == self._then.x_m:
            snr_db = (snr_db + known_db) / 2 if abs(snr_db - known_db) < _STEADY_DB else snr_db
        self._heard_db, self._then = snr_db, then

    def note_delivery(self, scheme: Scheme, share: float) -> None:
        """Call it after `note_snr`, and only if the losses were the channel's."""
        if self.is_blind or self._heard_db is None:
            return
        slower = self._ladder[max(scheme.index - 1, 0)]
        if scheme.index and share * scheme.bits_per_sample < slower.bits_per_sample:
            if self._heard_db >= scheme.snr_db:
                earlier = self._bans.get(scheme.index)
                wait = min(2 * earlier.wait, _LONGEST_WAIT) if earlier else _FIRST_WAIT
                self._bans[scheme.index] = _Ban(self._heard_db + _RISE_DB, wait, wait)
        elif share:
            if (ban := self._bans.get(scheme.index)) and self._heard_db < ban.below_db:
                del self._bans[scheme.index]
            for ban in self._bans.values():
                ban.left = max(ban.left - 1, 0)

    def _snr_db(self, now: Forecast) -> float | None:
        """The last that was heard, plus what the antenna's move since then should have changed."""
        if self._heard_db is None:
            return now.snr_db
        if now.x_m == self._then.x_m or now.snr_db is None or self._then.snr_db is None:
            return self._heard_db
        return self._heard_db + now.snr_db - self._then.snr_db
