"""Lets several clients at one place take turns on one transmitter, with one pilot tone."""

from collections.abc import Iterable, Sequence
from threading import Event, Lock

from pinchlab.drivers.uplink.transmitter import UplinkTransmitter


class TransmitterShare:
    """One client's use of a shared transmitter. The pilot is on while any client wants it."""

    def __init__(
        self, transmitter: UplinkTransmitter, lock: Lock, wanting_pilot: set["TransmitterShare"]
    ) -> None:
        self._transmitter, self._lock, self._wanting_pilot = transmitter, lock, wanting_pilot
        self.ladder, self.tone_hz = transmitter.ladder, transmitter.tone_hz
        self.sample_rate_hz = transmitter.sample_rate_hz

    def send(self, packets: Sequence[bytes], scheme: int, stop: Event) -> int:
        with self._lock:
            # A grant means that no reading is under way, whatever another client last heard.
            self._wanting_pilot.clear()
            self._transmitter.pilot(False)
            return self._transmitter.send(packets, scheme, stop)

    def pilot(self, on: bool) -> None:
        with self._lock:
            if on:
                self._wanting_pilot.add(self)
            else:
                self._wanting_pilot.discard(self)
            self._transmitter.pilot(bool(self._wanting_pilot))


def share(transmitter: UplinkTransmitter, clients: Iterable[str]) -> dict[str, TransmitterShare]:
    """Return each client's share of a transmitter. Each may be used from its own thread."""
    lock = Lock()
    wanting_pilot: set[TransmitterShare] = set()
    return {client: TransmitterShare(transmitter, lock, wanting_pilot) for client in clients}
