"""A client's transmitter, which sends bursts of packets and the pilot tone."""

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
from pinchlab.drivers.radio.converter import is_inverted, tuned_hz
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.uplink.device_thread import DeviceThread
from pinchlab.drivers.uplink.gnuradio import GnuRadioSink
from pinchlab.drivers.uplink.pacer import LEAD_S
from pinchlab.drivers.uplink.protocol import IqSink, Outgoing
from pinchlab.drivers.uplink.settings import TransmitterSettings
from pinchlab.drivers.uplink.soapy import SoapySink

MAX_SAMPLES = 2**22
"""The most samples in one transmission."""
_PILOT_AMPLITUDE = math.sqrt(BURST_POWER)
"""Gives the pilot tone the bursts' power, so that its SNR is theirs."""
_PIECE_S = 0.05
_WARM_UP_S = 0.001
_TONE_UNDER_WAY_S = LEAD_S + 2 * _PIECE_S
"""A tone is on the air once a radio has taken this much more of it than its own delay."""
_UNKNOWN_DELAY_S = 0.2
"""For a flowgraph or a plug-in. In a run, the receiver also listens for the tone."""
_CLOSING_S = 3.0

_T = TypeVar("_T")


def burst_sizes(scheme: Scheme, packets: int) -> list[int]:
    """Split a number of packets into bursts, and return the packets in each."""
    whole, rest = divmod(packets, scheme.most_packets)
    sizes = [scheme.most_packets] * whole
    if rest:
        sizes.append(rest)
    return sizes


def signal_samples(scheme: Scheme, packets: int) -> int:
    """Return the total length of the bursts that carry so many packets."""
    return sum(burst_samples(scheme, size) for size in burst_sizes(scheme, packets))


class UplinkTransmitter:
    """Modulates packets, and sends them through a device, flowgraph or plug-in.

    Only its own thread touches the device. Any other thread may close it.
    """

    ladder = LADDER

    def __init__(self, settings: TransmitterSettings) -> None:
        self.sample_rate_hz, self.tone_hz = settings.sample_rate_hz, settings.tone_hz
        self._label, self._timeout_s = f"transmitter {settings.sink}", settings.timeout_s
        self._piece = round(_PIECE_S * self.sample_rate_hz)
        self._inverted = is_inverted(settings.converter, settings.carrier_hz)
        self._thread = DeviceThread(self._rest)
        self._closed, self._pilot_over, self._closing = Event(), Event(), Lock()
        self._pilot_job: Future[int] | None = None
        self._holds_tone = False
        opening = self._thread.submit(lambda: _open_sink(settings))
        with blamed_on(self._label):
            if opening.exception():
                self._thread.finish()
            self._sink = opening.result()
        self.summary = self._sink.summary if isinstance(self._sink, SoapySink) else None
        """What a SoapySDR device has been set to, in words."""

    def send(self, packets: Sequence[bytes], scheme: int, stop: Event) -> int:
        """Transmit packets in a scheme, and return the underruns once the last sample has left."""
        chosen = LADDER[scheme]
        length = signal_samples(chosen, len(packets))
        if length > MAX_SAMPLES:
            raise InputError(f"a transmission holds at most {MAX_SAMPLES:,} samples")
        # Modulate everything first: making one burst can take longer than a radio's queue lasts.
        parts = [np.zeros(round(_WARM_UP_S * self.sample_rate_hz), np.complex64)]
        for first in range(0, len(packets), chosen.most_packets):
            parts.append(modulate(packets[first : first + chosen.most_packets], chosen))
        samples = np.concatenate(parts).conj() if self._inverted else np.concatenate(parts)
        pieces = (samples[at : at + self._piece] for at in range(0, len(samples), self._piece))
        sending = self._submit(lambda: self._sink.send(self._until(stop, pieces)))
        return self._result(sending, 2 * length / self.sample_rate_hz) or 0

    def pilot(self, on: bool) -> None:
        """Turn the pilot tone on or off, and return once that has happened.

        Calling it while the tone is on raises any error that has ended the tone.
        """
        if self.tone_hz is None:
            return
        tone_hz = -self.tone_hz if self._inverted else self.tone_hz
        hold_tone = getattr(self._sink, "hold_tone", None)
        if hold_tone:
            self._switch_tone_generator(hold_tone, tone_hz, on)
        elif self._pilot_job and (self._pilot_job.done() or not on):
            self._end_streamed_tone()
        elif on and not self._pilot_job:
            self._start_streamed_tone(tone_hz)

    def _switch_tone_generator(
        self, hold_tone: Callable[[float, float], object], tone_hz: float, on: bool
    ) -> None:
        if on == self._holds_tone or self._closed.is_set():
            return
        amplitude = _PILOT_AMPLITUDE if on else 0.0
        # If the call fails, the tone may be on, and `close` must try to end it.
        self._holds_tone = True
        self._result(self._submit(lambda: hold_tone(tone_hz, amplitude)))
        self._holds_tone = on

    def _start_streamed_tone(self, tone_hz: float) -> None:
        over, flowing = Event(), Event()
        self._pilot_over = over
        tone = self._tone(tone_hz, flowing)
        self._pilot_job = self._submit(lambda: self._sink.send(self._until(over, tone)))
        self._pilot_job.add_done_callback(lambda _: flowing.set())
        flowing.wait(self._timeout_s)
        if self._pilot_job.done():
            self._end_streamed_tone()

    def _end_streamed_tone(self) -> None:
        self._pilot_over.set()
        job, self._pilot_job = self._pilot_job, None
        if job and self._result(job):
            raise HardwareError(f"{self._label}: the pilot tone had gaps (underruns)")

    def close(self) -> None:
        """Stop sending after the current piece, and close the device.

        One that hangs is abandoned.
        """
        with self._closing:
            if not self._closed.is_set():
                self._closed.set()
                wait([self._thread.submit(self._close_sink)], _CLOSING_S)
                self._thread.finish()

    def _rest(self) -> None:
        if isinstance(self._sink, SoapySink):
            self._sink.rest()

    def _close_sink(self) -> None:
        try:
            if self._holds_tone:
                self._sink.hold_tone(self.tone_hz, 0.0)  # type: ignore[attr-defined]
        finally:
            self._sink.close()

    def _submit(self, work: Callable[[], _T]) -> Future[_T]:
        with self._closing:
            if self._closed.is_set():
                raise HardwareError(f"{self._label}: it is closed")
            return self._thread.submit(work)

    def _result(self, work: Future[_T], expected_s: float = 0.0) -> _T:
        with blamed_on(self._label):
            # Wait twice the time-out, so that the device's own, clearer error comes first.
            if wait([work], expected_s + 2 * self._timeout_s).not_done:
                raise HardwareError("it hangs; check the device's cable and power")
            return work.result()

    def _until(self, stop: Event, pieces: Outgoing) -> Outgoing:
        """Yield the pieces until `stop` is set or the transmitter is closed."""
        for piece in pieces:
            if stop.is_set() or self._closed.is_set():
                return
            yield piece

    def _tone(self, tone_hz: float, flowing: Event) -> Outgoing:
        """Yield an endless tone, and set `flowing` once it must be on the air."""
        turns = tone_hz / self.sample_rate_hz
        wave = _PILOT_AMPLITUDE * np.exp(2j * np.pi * turns * np.arange(self._piece))
        for first in count(0, self._piece):
            yield (wave * np.exp(2j * np.pi * (turns * first % 1))).astype(np.complex64)
            delay_s = self._sink.delay_s if isinstance(self._sink, SoapySink) else _UNKNOWN_DELAY_S
            if first >= (_TONE_UNDER_WAY_S + delay_s) * self.sample_rate_hz:
                flowing.set()


def _open_sink(settings: TransmitterSettings) -> IqSink:
    if settings.kind == "gnuradio":
        return GnuRadioSink(settings)
    if settings.kind == "soapy":
        return SoapySink(settings)
    assert settings.carrier_hz
    asked = settings.model_dump(include={"sample_rate_hz", "gain_db"})
    asked["carrier_hz"] = tuned_hz(settings.converter, settings.carrier_hz)
    sink = load_object(settings.sink)(**asked, **(settings.options or {}))
    if not isinstance(sink, IqSink):
        raise InputError("a transmitter plug-in needs the methods send and close")
    return sink
