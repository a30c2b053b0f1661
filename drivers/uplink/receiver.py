"""The receiver at the feed, as the uplink uses it: the bursts of one transmission at a time."""

import math
import time
from collections.abc import Callable, Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np

from pinchlab._errors import InputError
from pinchlab.drivers.modem.receive import Burst, Demodulator
from pinchlab.drivers.modem.schemes import LADDER
from pinchlab.drivers.radio.faults import blamed_on
from pinchlab.drivers.radio.protocol import Samples
from pinchlab.drivers.radio.radios import LiveRadio, open_local_radio
from pinchlab.drivers.radio.settings import LIVE_KINDS, RadioSettings
from pinchlab.drivers.uplink.tap import Tap
from pinchlab.drivers.uplink.transmitter import signal_samples

_LEAST_LAG_S = 0.3
"""Radios hand samples over in buffers: a HackRF's or an RTL-SDR's holds 0.13 s at 1 MS/s."""
_JUDGED_S = 3.0
_RAIL = 0.99
_CLIPPED_SHARE = 0.01


class UplinkReceiver:
    ladder = LADDER

    def __init__(self, label: str, settings: RadioSettings, radio: LiveRadio, thread: Executor):
        self._label, self._settings, self._radio, self._thread = label, settings, radio, thread
        self.sample_rate_hz = radio.sample_rate_hz
        self._discard = settings.capture_size(self.sample_rate_hz)[0]
        self._tap: Tap | None = None
        self._doubts: dict[str, str] = {}
        self._decoded = 0
        self._decoding_s = 0.0
        self.spoiled = False

    @property
    def received(self) -> int:
        """Samples, since it last began to listen."""
        return self._tap.received if self._tap else 0

    def signal_s(self, scheme: int, packets: int) -> float:
        return signal_samples(LADDER[scheme], packets) / self.sample_rate_hz

    def listen(self) -> None:
        if self._tap is None:
            radio = self._radio
            self._tap = Tap(radio.source, self._thread, self._settings.timeout_s, radio.hint)
            with blamed_on(self._label):
                while self._tap.take()[1] <= self._discard:
                    pass

    def rest(self) -> None:
        if tap := self._tap:
            self._tap = None
            tap.close()

    def hear(
        self, begin: Callable[[], object], is_over: Callable[[], bool]
    ) -> Generator[Burst, None, None]:
        """The end is counted in samples, so neither a lag nor a slow decoder cuts a burst off."""
        self.listen()
        tap = self._tap
        assert tap
        lag = self._discard + round(_LEAST_LAG_S * self.sample_rate_hz)
        demodulator, received, last, self.spoiled = Demodulator(), 0, math.inf, False
        tap.keep(True)
        try:
            begin()
            while received < last:
                if last == math.inf and is_over():
                    last = tap.received + lag
                with blamed_on(self._label):
                    pieces, received = tap.take()
                for piece in pieces:
                    yield from self._decode(demodulator, piece)
            yield from demodulator.flush()
        finally:
            tap.keep(False)

    def doubts(self) -> dict[str, str]:
        doubts, self._doubts = self._doubts, {}
        return {topic: f"{self._label}: {text}" for topic, text in doubts.items()}

    def _decode(self, demodulator: Demodulator, piece: Samples | None) -> list[Burst]:
        if piece is None:
            self.spoiled = True
            self._doubts["lost"] = (
                "the receiver cannot keep up: it lost samples, and the packets in them. "
                "Lower the sample rate, or give its host less to do"
            )
            return demodulator.flush()
        rail = _RAIL * (self._settings.full_scale or 1.0)
        if np.mean(np.abs(piece.view(np.float32)) >= rail) > _CLIPPED_SHARE:
            self._doubts["clipped"] = "bursts are clipped, which costs packets; lower the gain"
        began = time.perf_counter()
        bursts = demodulator.feed(piece)
        self._note_pace(len(piece), time.perf_counter() - began)
        return bursts

    def _note_pace(self, samples: int, took_s: float) -> None:
        self._decoded, self._decoding_s = self._decoded + samples, self._decoding_s + took_s
        heard_s = self._decoded / self.sample_rate_hz
        if max(heard_s, self._decoding_s) >= _JUDGED_S:
            if (load := self._decoding_s / heard_s) > 1:
                self._doubts["slow"] = (
                    f"the receiver cannot keep up: a second of samples takes {load:.1f} s to "
                    "decode. Uploads wait for it, so their times are this host's and not the "
                    "link's. Lower the sample rate, or give the host less to do"
                )
            self._decoded, self._decoding_s = 0, 0.0


@contextmanager
def open_uplink_receiver(
    label: str, settings: RadioSettings, lent: tuple[LiveRadio, Executor] | None = None
) -> Generator[UplinkReceiver, None, None]:
    """`lent` is the radio and its thread, if it is already open for readings."""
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
        receiver = UplinkReceiver(label, settings, *lent)
        stack.callback(receiver.rest)
        yield receiver
