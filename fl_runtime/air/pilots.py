"""Turns the clients' pilot tones on and off, and listens until that has happened in the air."""

import time
from collections.abc import Callable, Mapping, Sequence

from pinchlab._warnings.uplink import PilotFailed, PilotStillOn, PilotUnconfirmed, UplinkWarning
from pinchlab.fl_runtime.air.grants import ANSWER_S
from pinchlab.fl_runtime.air.protocol import Receiver
from pinchlab.fl_runtime.air.station import LONGEST_DELAY_S, Station
from pinchlab.fl_runtime.network import wire

_MARGIN_S = 0.5
_JAMMING_DB = -10.0
"""A tone of this SNR costs the bursts 0.4 dB."""


class PilotSwitch:
    """Asks clients for their pilots. A radio may still queue samples when its client answers."""

    def __init__(
        self,
        receiver: Receiver,
        tones_hz: Mapping[str, float],
        warn: Callable[[UplinkWarning], None],
    ) -> None:
        self._receiver, self._tones_hz, self._warn = receiver, tones_hz, warn

    def switch(self, stations: Sequence[Station], on: bool) -> None:
        """Return once the receiver hears these clients' pilots start, or hears them end."""
        were_on = [station for station in stations if station.is_piloting]
        confirmed = self._ask(stations, on)
        for station in stations:
            station.is_piloting = on and (station.is_piloting or station in confirmed)
        if on:
            self._await_start([station for station in confirmed if station not in were_on])
        else:
            self._await_end(were_on)

    def _ask(self, stations: Sequence[Station], on: bool) -> list[Station]:
        """Send the request, and return the stations that say that they have done it."""
        # One that has yet to answer its last request is not waited for again.
        awaited = [station for station in stations if station.settled.is_set() or not station.turn]
        for station in stations:
            station.ask(wire.PilotTone(on=on))
        until = time.monotonic() + ANSWER_S
        late = [s.name for s in awaited if not s.settled.wait(max(until - time.monotonic(), 0))]
        if late:
            self._warn(PilotUnconfirmed(on, clients=tuple(late)))
        for station in stations:
            if station.answer and (fault := station.answer.fault):
                self._warn(PilotFailed(fault, clients=(station.name,)))
        return [station for station in stations if station.answer and not station.answer.fault]

    def _await_start(self, stations: list[Station]) -> None:
        """Wait for each tone. One out of range is given as long as it took when last heard."""
        began = time.monotonic()
        while stations:
            waited_s, heard = time.monotonic() - began, self._heard(stations)
            for station in stations:
                if station.name in heard:
                    station.pilot_delay_s = min(waited_s, LONGEST_DELAY_S)
            stations = [
                station
                for station in stations
                if station.name not in heard and waited_s < station.pilot_delay_s + _MARGIN_S
            ]

    def _await_end(self, stations: list[Station]) -> None:
        """Wait until no tone is strong enough to jam a burst, and warn of any that stays."""
        began = time.monotonic()
        while stations:
            waited_s, heard = time.monotonic() - began, self._heard(stations)
            stations = [s for s in stations if heard.get(s.name, _JAMMING_DB) > _JAMMING_DB]
            if stations and waited_s > LONGEST_DELAY_S + _MARGIN_S:
                self._warn(PilotStillOn(clients=tuple(station.name for station in stations)))
                return

    def _heard(self, stations: Sequence[Station]) -> dict[str, float]:
        """Return the SNR of each of these clients whose tone is on the air now."""
        snr_db = self._receiver.hear_tones(sorted(set(self._tones_hz.values())))
        tones_hz = {station.name: self._tones_hz[station.name] for station in stations}
        return {name: snr_db[tone_hz] for name, tone_hz in tones_hz.items() if tone_hz in snr_db}
