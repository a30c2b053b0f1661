"""Mock receivers, which publish IQ samples as GNU Radio's ZMQ PUB Sink does, flaws included."""

import time
from collections.abc import Callable
from threading import Event, Thread

import numpy as np
import zmq

from pinchlab._arrays import Floats
from pinchlab._sockets import Context
from pinchlab.mocks.air import BLOCK as _BLOCK
from pinchlab.mocks.air import Samples
from pinchlab.mocks.presets import SAMPLE_RATE_HZ
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import Fault
from pinchlab.mocks.transmitter_server import TransmitterServer

_BLOCK_S = _BLOCK / SAMPLE_RATE_HZ
_IDLE_POLL_MS = 100
_MAX_BACKLOG_S = 0.25
_MAX_OFFSET_HZ = 1000.0
_NOISE_RMS = 10 ** (-50 / 20)
_DC_OVER_NOISE = 3.0
_IMAGE = 10 ** (-40 / 20)
_OVERDRIVEN_RMS = 3.0


class MockReceiver:
    """Makes one radio's samples: its clients' tones, noise, a DC spike and IQ images."""

    def __init__(self, scene: Scene, name: str) -> None:
        world = scene.world
        heard = {
            client: tone for client, tone in world.settings.tones.items() if tone.radio == name
        }
        self._scene = scene
        self._rng = np.random.default_rng([world.settings.seed, *name.encode()])
        self._columns = [world.columns[client] for client in heard]
        # The same signal power stands higher above the noise of a narrower band.
        self._link_to_radio_db = 10 * np.log10(world.bandwidth_hz / SAMPLE_RATE_HZ) - np.array(
            [tone.uplink_offset_db for tone in heard.values()]
        )
        tones_hz = np.array([tone.tone_hz for tone in heard.values()])
        tones_hz += self._rng.uniform(-_MAX_OFFSET_HZ, _MAX_OFFSET_HZ, len(heard))
        self._step = 2 * np.pi * tones_hz / SAMPLE_RATE_HZ
        self._waves = np.exp(1j * np.outer(self._step, np.arange(_BLOCK))).astype(np.complex64)
        self._phase = self._rng.uniform(0, 2 * np.pi, len(heard))
        self._dc = complex(_DC_OVER_NOISE * np.exp(2j * np.pi * self._rng.random()))

        # As in a lab, the gain is set so that the strongest tones together do not clip.
        loudest_db = (world.snr_at_1m_db - 20 * np.log10(world.r_m))[self._columns] + 6
        loudest_db += 20 * np.log10(world.rays.most_gain())
        loudest = np.sum(10 ** ((loudest_db + self._link_to_radio_db) / 20))
        self._noise_rms = min(_NOISE_RMS, float(0.7 / loudest))
        self.begin_reading()

    def begin_reading(self) -> None:
        """Draw new scatter. Levels vary between readings, and are steady within one."""
        sd_db = self._scene.world.settings.scatter_db
        self._scatter_db = self._rng.normal(0, sd_db, len(self._columns))

    def block(
        self,
        x_m: float,
        overdriven: bool = False,
        tone_levels: Floats | None = None,
        sent: Samples | None = None,
    ) -> Samples:
        """Return the next block of samples, with the antenna at `x_m`.

        `tone_levels` scales each client's tone, and `sent` adds transmitted samples.
        """
        snr_db = self._scene.snr_db(x_m)[self._columns] + self._link_to_radio_db + self._scatter_db
        phasors = 10 ** (np.minimum(snr_db, 200) / 20) * np.exp(1j * self._phase)
        self._phase = (self._phase + _BLOCK * self._step) % (2 * np.pi)
        if tone_levels is not None:
            phasors *= tone_levels[self._columns]
        on = phasors != 0
        tones = (phasors[on].astype(np.complex64)[:, None] * self._waves[on]).sum(axis=0)
        if sent is not None:
            tones += sent
        noise = self._rng.standard_normal(2 * _BLOCK, np.float32).view(np.complex64) * 0.5**0.5
        samples = tones + _IMAGE * tones.conj() + noise + self._dc
        gain = _OVERDRIVEN_RMS / float(samples.std()) if overdriven else self._noise_rms
        return np.asarray(np.clip(samples.view(np.float32) * gain, -1, 1).view(np.complex64))


class _Publisher:
    """Publishes one radio's samples. Its XPUB socket acts as a PUB, but reports subscribers."""

    def __init__(self, context: Context, scene: Scene, name: str, x_m: float) -> None:
        self.socket = context.socket(zmq.XPUB)
        self.socket.xpub_verbose = True
        self.address = f"tcp://127.0.0.1:{self.socket.bind_to_random_port('tcp://127.0.0.1')}"
        self.topics: set[bytes] = set()
        self._name = name
        self._scene = scene
        self._receiver = MockReceiver(scene, name)
        self._last_x_m = x_m
        self._since_drop = self._to_drop = 0

    def handle_subscription(self) -> None:
        """Note a subscriber that comes or goes. The first to come starts a new reading."""
        message = self.socket.recv()
        if message[:1] != b"\x01":
            self.topics.discard(message[1:])
            return
        if not self.topics:
            self._receiver.begin_reading()
        self.topics.add(message[1:])
        faults = self._scene.radio_faults(self._name)
        stale = faults.get("stale_samples")
        if stale and "dead_radio" not in faults:
            # The radio's own buffer still holds what it heard where it was last read.
            blocks = [self._receiver.block(self._last_x_m) for _ in range(0, stale.samples, _BLOCK)]
            self.socket.send(np.concatenate(blocks)[-stale.samples :].tobytes())

    def publish(self, x_m: float, tone_levels: Floats, sent: Samples | None) -> None:
        faults = self._scene.radio_faults(self._name)
        if self.topics and "dead_radio" not in faults:
            self._last_x_m = x_m
            block = self._receiver.block(x_m, "clipping" in faults, tone_levels, sent)
            block = self._drop_samples(block, faults.get("dropped_samples"))
            if len(block):
                self.socket.send(block.tobytes())

    def _drop_samples(self, block: Samples, fault: Fault | None) -> Samples:
        """Remove the samples that a fault drops.

        As in a flowgraph's overflow, nothing marks them.
        """
        self._since_drop += len(block)
        if fault and self._since_drop >= fault.every_s * SAMPLE_RATE_HZ:
            self._since_drop, self._to_drop = 0, fault.samples
        kept = block[self._to_drop :]
        self._to_drop = max(self._to_drop - len(block), 0)
        return kept


class MockRadios:
    """All of a rig's radios, on one thread that makes samples only while someone subscribes."""

    def __init__(self, context: Context, scene: Scene, position_m: Callable[[], float]) -> None:
        self._position_m = position_m
        self.transmitters = TransmitterServer(scene)
        self._publishers = {
            name: _Publisher(context, scene, name, position_m())
            for name in scene.world.settings.radios
        }
        self.addresses = {name: each.address for name, each in self._publishers.items()}
        self._closing = Event()
        self._thread = Thread(target=self._run, name="mock-radios", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.transmitters.close()

    def _run(self) -> None:
        by_socket = {each.socket: each for each in self._publishers.values()}
        poller = zmq.Poller()
        for socket in by_socket:
            poller.register(socket, zmq.POLLIN)
        due = 0.0
        while not self._closing.is_set():
            listening = self.transmitters.is_busy or any(each.topics for each in by_socket.values())
            wait_ms = max(0, round(1000 * (due - time.monotonic()))) if listening else _IDLE_POLL_MS
            for socket, _ in poller.poll(wait_ms):
                by_socket[socket].handle_subscription()
            now = time.monotonic()
            due = due if listening else now
            if now >= due - 0.001:
                # A block holds only what was sent before it began, so nothing beats real time.
                x_m = self._position_m()
                sent = self.transmitters.block(x_m, due - _BLOCK_S)
                tone_levels = self.transmitters.tone_levels()
                for publisher in by_socket.values():
                    publisher.publish(x_m, tone_levels, sent)
                # After a busy moment, only a transmission catches up, as from a radio's buffer.
                due = max(due + _BLOCK_S, now - (0 if sent is None else _MAX_BACKLOG_S))
        for socket in by_socket:
            socket.close(linger=0)
