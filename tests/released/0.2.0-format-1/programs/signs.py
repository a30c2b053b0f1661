import numpy as np
import pinchlab


class Signs(pinchlab.Codec):
    """One bit a parameter, with error feedback."""

    def encode(self, update, memory, rng):
        owed = update + memory.get("residual", 0)
        payload = np.abs(owed).mean().tobytes() + np.packbits(owed > 0).tobytes()
        memory["residual"] = owed - self.decode(payload, owed.size)
        return payload

    def decode(self, payload, size):
        scale = np.frombuffer(payload, np.float32, 1)
        signs = np.unpackbits(np.frombuffer(payload[4:], np.uint8), count=size)
        return np.where(signs, scale, -scale)
