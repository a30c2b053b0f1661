"""A client's transmitter: bursts and the pilot tone, until it is told to stop or is closed."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from itertools import count
from threading import Event, Lock
from typing import TypeVar

import numpy as np

from pinchlab._errors import HardwareError, InputError
from pinchlab._plugins import load_object
from pinchlab.drivers.modem.schemes import LADDER, Scheme, burst_samples
from pinchlab.drivers.modem.transmit import BURST_POWER, modulate
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.uplink.device_thread import DeviceThread
from pinchlab.drivers.uplink.gnuradio import GnuRadioSink
from pinchlab.drivers.uplink.protocol import IqSink, Outgoing
from pinchlab.drivers.uplink.settings import TransmitterSettings
from pinchlab.drivers.uplink.soapy import SoapySink

MOST_SAMPLES = 2**22
"""In one transmission."""
_PILOT_AMPLITUDE = math.sqrt(BURST_POWER)
"""So that the SNR of the pilot is that of the bursts."""
_PIECE_S = 0.05
_WARM_UP_S = 0.001
_TONE_UNDER_WAY_S = 0.5
"""More than a radio queues, so a tone of which this much was taken is in the air."""
_CLOSING_S = 3.0

_T = TypeVar("_T")


def burst_sizes(scheme: Scheme, packets: int) -> list[int]:
    whole, rest = divmod(packets, scheme.most_packets)
    return [scheme.most_packets] * whole + [rest] * bool(rest)


def signal_samples(scheme: Scheme, packets: int) -> int:
    return sum(burst_samples(scheme, size) for size in burst_sizes(scheme, packets))


class UplinkTransmitter:
    """One thread of its own touches the device. Any other may close it."""

    ladder = LADDER

    def __init__(self, settings: TransmitterSettings) -> None:
        self.sample_rate_hz, self.tone_hz = settings.sample_rate_hz, settings.tone_hz
        self._label, self._timeout_s = f"transmitter {settings.sink}", settings.timeout_s
        self._piece = round(_PIECE_S * self.sample_rate_hz)
        self._thread = DeviceThread()
        self._closed, self._pilot_over, self._closing = Event(), Event(), Lock()
        self._piloting: Future[int] | None = None
        self._holds_tone = False
        opening = self._thread.submit(lambda: _open_sink(settings))
        with blamed_on(self._label):
            if opening.exception():
                self._thread.finish()
            self._sink = opening.result()

    def send(self, packets: Sequence[bytes], scheme: int, stop: Event) -> int:
        """Returns its underruns, once the last sample has left."""
        chosen = LADDER[scheme]
        if (length := signal_samples(chosen, len(packets))) > MOST_SAMPLES:
            raise InputError(f"a transmission holds at most {MOST_SAMPLES:,} samples")
        # All is modulated first: a radio's queue can be shorter than the making of one burst.
        parts = [np.zeros(round(_WARM_UP_S * self.sample_rate_hz), np.complex64)]
        for first in range(0, len(packets), chosen.most_packets):
            parts.append(modulate(packets[first : first + chosen.most_packets], chosen))
        samples = np.concatenate(parts)
        pieces = (samples[at : at + self._piece] for at in range(0, len(samples), self._piece))
        sending = self._begin(lambda: self._sink.send(self._until(stop, pieces)))
        return self._result(sending, 2 * length / self.sample_rate_hz) or 0

    def pilot(self, on: bool) -> None:
        if (tone_hz := self.tone_hz) is None:
            return
        if hold_tone := getattr(self._sink, "hold_tone", None):
            if on != self._holds_tone and not self._closed.is_set():
                # After a failure either way, the tone may be on.
                self._holds_tone = True
                self._result(self._begin(lambda: hold_tone(tone_hz, on * _PILOT_AMPLITUDE)))
                self._holds_tone = on
        elif self._piloting and (self._piloting.done() or not on):
            self._pilot_over.set()
            piloting, self._piloting = self._piloting, None
            if self._result(piloting):
                raise HardwareError(f"{self._label}: the pilot tone had gaps (underruns)")
        elif on and not self._piloting:
            over, flowing = Event(), Event()
            self._pilot_over, tone = over, self._tone(tone_hz, flowing)
            self._piloting = self._begin(lambda: self._sink.send(self._until(over, tone)))
            self._piloting.add_done_callback(lambda _: flowing.set())
            flowing.wait(self._timeout_s)
            if self._piloting.done():
                self.pilot(False)

    def close(self) -> None:
        """Whatever is being sent ends with its next piece. A device that hangs is left behind."""
        with self._closing:
            if not self._closed.is_set():
                self._closed.set()
                wait([self._thread.submit(self._shut)], _CLOSING_S)
                self._thread.finish()

    def _shut(self) -> None:
        try:
            if self._holds_tone:
                self._sink.hold_tone(self.tone_hz, 0.0)  # type: ignore[attr-defined]
        finally:
            self._sink.close()

    def _begin(self, work: Callable[[], _T]) -> Future[_T]:
        with self._closing:
            if self._closed.is_set():
                raise HardwareError(f"{self._label}: it is closed")
            return self._thread.submit(work)

    def _result(self, work: Future[_T], expected_s: float = 0.0) -> _T:
        with blamed_on(self._label):
            # Twice, so that a device's own account of a time-out comes first.
            if wait([work], expected_s + 2 * self._timeout_s).not_done:
                raise HardwareError("it hangs; check the device's cable and power")
            return work.result()

    def _until(self, stop: Event, pieces: Outgoing) -> Outgoing:
        for piece in pieces:
            if stop.is_set() or self._closed.is_set():
                return
            yield piece

    def _tone(self, tone_hz: float, flowing: Event) -> Outgoing:
        turns = tone_hz / self.sample_rate_hz
        wave = _PILOT_AMPLITUDE * np.exp(2j * np.pi * turns * np.arange(self._piece))
        for first in count(0, self._piece):
            yield (wave * np.exp(2j * np.pi * (turns * first % 1))).astype(np.complex64)
            if first >= _TONE_UNDER_WAY_S * self.sample_rate_hz:
                flowing.set()


def _open_sink(settings: TransmitterSettings) -> IqSink:
    if settings.kind == "gnuradio":
        return GnuRadioSink(settings)
    if settings.kind == "soapy":
        return SoapySink(settings)
    asked = settings.model_dump(include={"sample_rate_hz", "carrier_hz", "gain_db"})
    sink = load_object(settings.sink)(**asked, **(settings.options or {}))
    if not isinstance(sink, IqSink):
        raise InputError("a transmitter plug-in needs the methods send and close")
    return sink
