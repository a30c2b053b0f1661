"""A transmitter and a receiver that are joined by a queue, written from the manual."""

import itertools
import queue
import threading
import time

import numpy as np

AIR = queue.SimpleQueue()


class Sink:
    def __init__(self, sample_rate_hz, carrier_hz, gain_db, delay_s=0):
        self.gain, self.delay_s = 10 ** (gain_db / 20), delay_s
        while not AIR.empty():  # What an earlier test left unheard would delay this one's bursts.
            AIR.get()

    def send(self, pieces):
        samples = self.gain * np.concatenate(list(pieces))
        if self.delay_s:
            threading.Timer(self.delay_s, AIR.put, [samples]).start()
        else:
            AIR.put(samples)
        return 0

    def close(self):
        pass


class Queueing(Sink):
    """Takes each piece shortly before it is due, and counts its samples."""

    taken = 0

    def send(self, pieces):
        for piece in pieces:
            self.taken += len(piece)
            time.sleep(0.005)
        return 0


class Source:
    def __init__(self, sample_rate_hz, lossy=False, dead=False, buffered=0):
        self.rng, self.lossy, self.dead = np.random.default_rng(0), lossy, dead
        self.buffered = buffered

    def stream(self):
        while True:
            time.sleep(0.005)
            for _ in range(0, 0 if AIR.empty() else self.buffered, 4096):
                time.sleep(0.002)
                yield np.zeros(4096, complex)
            sent = np.zeros(0 if self.dead else 4096) if AIR.empty() else AIR.get()
            sent = sent * np.exp(2j * np.pi * 0.003 * np.arange(len(sent)))
            heard = sent + self.rng.normal(0, 0.05, (len(sent), 2)) @ [1, 1j]
            if self.lossy and len(heard) > 50_000:
                yield heard[:40_000]
                yield None
            else:
                yield heard

    def describe(self):
        return {}

    def close(self):
        pass


class Sticky(Sink):
    """Its first attempt to end a tone fails."""

    amplitude, failures = 0, 1

    def hold_tone(self, tone_hz, amplitude):
        if not amplitude and self.failures:
            self.failures -= 1
            raise OSError("the cable moved")
        self.amplitude = amplitude


class Holding(Sticky):
    failures = 0

    def send(self, pieces):
        return 0


class Gappy(Queueing):
    def send(self, pieces):
        return super().send(pieces) + 1


class Stuck(Sink):
    def send(self, pieces):
        for _ in itertools.islice(pieces, 13):
            pass
        time.sleep(1000)
