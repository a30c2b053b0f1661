import numpy as np


class ToneRadio:
    def __init__(self, sample_rate_hz, snr_db=20):
        self.step = 2 * np.pi * 100e3 / sample_rate_hz
        self.amplitude = 0.01 * 10 ** (snr_db / 20)
        self.rng = np.random.default_rng(0)

    def stream(self):
        # Called for each reading: flush the device here, and stop it in a `finally`.
        time = np.arange(4096)
        while True:
            noise = self.rng.normal(scale=0.01 / np.sqrt(2), size=(4096, 2)) @ [1, 1j]
            yield self.amplitude * np.exp(1j * self.step * time) + noise
            time += 4096

    def describe(self):
        return {"model": "tone"}

    def close(self):
        pass
