"""The uplink's receiver at the feed, which decodes the bursts of one transmission at a time."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from pinchlab._errors import InputError
from pinchlab._warnings.uplink import (
    BurstsClipped,
    DecoderTooSlow,
    ReceiverLostSamples,
    UplinkWarning,
)
from pinchlab.drivers.modem.kernels import compile_kernels
from pinchlab.drivers.modem.receive import Burst, Demodulator
from pinchlab.drivers.modem.schemes import LADDER
from pinchlab.drivers.radio.capture import capture
from pinchlab.drivers.radio.estimator import estimate_snr
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.radio.protocol import Pieces, Samples
from pinchlab.drivers.radio.radios import LiveRadio, open_local_radio
from pinchlab.drivers.radio.settings import LIVE_KINDS, RadioSettings
from pinchlab.drivers.radio.spectrum import SEGMENT
from pinchlab.drivers.uplink.stream_buffer import StreamBuffer
from pinchlab.drivers.uplink.transmitter import signal_samples

_MIN_LAG_S = 0.3
"""How late samples may arrive. In a flowgraph, an RTL-SDR's buffer holds 0.13 s at 1 MS/s."""
_JUDGED_S = 3.0
"""The time over which the decoder's speed is averaged."""
_CLIP_LEVEL = 0.99
_CLIPPED_SHARE = 0.01


class UplinkReceiver:
    """Streams from a live radio, and demodulates what a client sends during its grant."""

    ladder = LADDER

    def __init__(self, label: str, settings: RadioSettings, radio: LiveRadio, thread: Executor):
        # This takes seconds, which would otherwise count towards the first upload.
        compile_kernels()
        self._label, self._settings, self._radio, self._thread = label, settings, radio, thread
        self.sample_rate_hz = radio.sample_rate_hz
        self._discard = settings.capture_size(self.sample_rate_hz)[0]
        self._buffer: StreamBuffer | None = None
        self._warnings: dict[str, UplinkWarning] = {}
        self._decoded = 0
        self._decoding_s = 0.0
        self.lost_samples = False
        """Whether samples were lost during the last call of `hear`."""

    @property
    def received(self) -> int:
        """The number of samples since `listen` last started the stream."""
        return self._buffer.received if self._buffer else 0

    def signal_s(self, scheme: int, packets: int) -> float:
        """Return the air time of so many packets in a scheme."""
        return signal_samples(LADDER[scheme], packets) / self.sample_rate_hz

    def listen(self) -> None:
        """Start the stream if it is stopped, and return once fresh samples flow."""
        if self._buffer is None:
            radio = self._radio
            self._buffer = StreamBuffer(
                radio.source, self._thread, self._settings.timeout_s, radio.hint
            )
            with blamed_on(self._label):
                while self._buffer.take()[1] <= self._discard:
                    pass

    def stop_listening(self) -> None:
        """Stop the stream, so that the radio is free for SNR readings."""
        buffer, self._buffer = self._buffer, None
        if buffer:
            buffer.close()

    def hear(
        self, begin: Callable[[], object], is_over: Callable[[], bool]
    ) -> Generator[Burst, None, None]:
        """Call `begin`, and yield the bursts sent from then until `is_over` returns true.

        The end is counted in samples, so neither a radio's lag nor a slow decoder cuts off a burst.
        """
        self.listen()
        buffer = self._buffer
        assert buffer
        lag = self._discard + round(_MIN_LAG_S * self.sample_rate_hz)
        demodulator = Demodulator()
        received, last = 0, math.inf
        self.lost_samples = False
        buffer.set_queueing(True)
        try:
            begin()
            while received < last:
                if last == math.inf and is_over():
                    last = buffer.received + lag
                with blamed_on(self._label):
                    pieces, received = buffer.take()
                for piece in pieces:
                    yield from self._decode(demodulator, piece)
            yield from demodulator.flush()
        finally:
            buffer.set_queueing(False)

    def hear_tones(self, tones_hz: Sequence[float]) -> dict[float, float]:
        """Return the SNR of each of these tones that a reading of the next samples finds."""
        self.listen()
        settings, rate_hz = self._settings, self.sample_rate_hz
        count = min(settings.capture_size(rate_hz)[1], 2 * SEGMENT)
        within_s = settings.longest_capture_s(rate_hz)
        with blamed_on(self._label):
            readings = estimate_snr(
                capture(self._next_pieces, 0, count, within_s, self._radio.hint, None),
                rate_hz,
                tones_hz,
                max_offset_hz=settings.max_offset_hz,
                full_scale=settings.full_scale,
            )
        found = zip(tones_hz, readings, strict=True)
        return {hz: reading.snr_db for hz, reading in found if reading.tone_hz is not None}

    def _next_pieces(self) -> Pieces:
        buffer = self._buffer
        assert buffer
        buffer.set_queueing(True)
        try:
            while True:
                yield from buffer.take()[0]
        finally:
            buffer.set_queueing(False)

    def take_warnings(self) -> list[UplinkWarning]:
        """Return the warnings since the last call, one of each kind."""
        warnings, self._warnings = self._warnings, {}
        return list(warnings.values())

    def _warn(self, warning: UplinkWarning) -> None:
        self._warnings[warning.code] = warning

    def _decode(self, demodulator: Demodulator, piece: Samples | None) -> list[Burst]:
        if piece is None:
            self.lost_samples = True
            self._warn(ReceiverLostSamples(self._label))
            return demodulator.flush()
        clip_level = _CLIP_LEVEL * (self._settings.full_scale or 1.0)
        if np.mean(np.abs(piece.view(np.float32)) >= clip_level) > _CLIPPED_SHARE:
            self._warn(BurstsClipped(self._label))
        began = time.perf_counter()
        bursts = demodulator.feed(piece)
        self._check_decoding_speed(len(piece), time.perf_counter() - began)
        return bursts

    def _check_decoding_speed(self, samples: int, took_s: float) -> None:
        self._decoded += samples
        self._decoding_s += took_s
        heard_s = self._decoded / self.sample_rate_hz
        if max(heard_s, self._decoding_s) >= _JUDGED_S:
            load = self._decoding_s / heard_s
            if load > 1:
                self._warn(DecoderTooSlow(self._label, load))
            self._decoded, self._decoding_s = 0, 0.0


@contextmanager
def open_uplink_receiver(
    label: str, settings: RadioSettings, lent: tuple[LiveRadio, Executor] | None = None
) -> Generator[UplinkReceiver, None, None]:
    """Open a radio as the uplink's receiver.

    If the radio is already open for readings, pass it and its thread as `lent`.
    """
    with ExitStack() as stack:
        if lent is None:
            if settings.kind not in LIVE_KINDS:
                raise InputError(f"{label}: give a flowgraph, a SoapySDR device or a plug-in")
            thread = stack.enter_context(ThreadPoolExecutor(1, "receiver"))
            with blamed_on(label):
                radio = thread.submit(open_local_radio, settings).result()
            assert isinstance(radio, LiveRadio)
            stack.callback(thread.submit, radio.close)
            lent = radio, thread
        live_radio, radio_thread = lent
        receiver = UplinkReceiver(label, settings, live_radio, radio_thread)
        stack.callback(receiver.stop_listening)
        yield receiver
